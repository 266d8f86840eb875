"""Measurements on DINOv2 image embeddings (the `models` extra)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from lookaway.perception.embedding import (
    INPUT_SIDE,
    CosineReading,
    EmbeddingReading,
    Vector,
    create_batched_embedder,
    measure_consistency,
    measure_similarities,
    to_unit_vectors,
)
from lookaway.perception.inference import load_pretrained, normalise_images, to_channels_first
from lookaway.perception.measurement import Measurement, Meter
from lookaway.perception.runtime import cache_model
from lookaway.video import Frame, Pixels, Span
from lookaway.weights import Weights

DINOV2 = "facebook/dinov2-small"

IMAGENET_STATISTICS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""The mean and the standard deviation of each colour channel."""


@cache_model
def _load_model(weights: Weights) -> Any:
    return load_pretrained("AutoModel", weights, "float32")


def compute_class_tokens(weights: Weights, images: Pixels) -> list[Vector]:
    """Return the DINOv2 class token of each of `images`, as a unit vector."""
    return to_unit_vectors(
        _load_model(weights)(normalise_images(to_channels_first(images, weights), *IMAGENET_STATISTICS)).pooler_output
    )


def _crop_central_square(frame: Frame) -> Pixels:
    height, width = frame.rgb.shape[:2]
    scale = INPUT_SIDE / min(height, width)
    resized = frame.get_resized_pixels((round(width * scale), round(height * scale)))
    top, left = ((side - INPUT_SIDE) // 2 for side in resized.shape[:2])
    return resized[top : top + INPUT_SIDE, left : left + INPUT_SIDE]


def queue_embedding(weights: Weights, frame: Frame) -> Callable[[], Vector]:
    """Queue `frame` for DINOv2, and return a function that waits for its embedding."""
    return frame.shared(
        weights, lambda: create_batched_embedder(compute_class_tokens, weights)(_crop_central_square(frame))
    )


@dataclass(frozen=True)
class AppearanceConsistency(Measurement[EmbeddingReading]):
    """Appearance consistency, from the similarity of the frames' DINOv2 embeddings."""

    cache_name = "Appearance"
    method = "DINOv2 class tokens at 2 fps"
    weights: Weights

    def meter(self, span: Span) -> Meter[EmbeddingReading]:
        return measure_consistency(span, partial(queue_embedding, self.weights))


@dataclass(frozen=True)
class ViewSimilarity(Measurement[CosineReading]):
    """The DINOv2 cosine similarity of each of `pairs`, which index `samples` evenly spaced frames."""

    cache_name = "ViewLikeness"
    method = "DINOv2 class tokens"
    weights: Weights
    samples: int
    pairs: tuple[tuple[int, int], ...]

    def meter(self, span: Span) -> Meter[CosineReading]:
        return measure_similarities(span, partial(queue_embedding, self.weights), self.samples, self.pairs)

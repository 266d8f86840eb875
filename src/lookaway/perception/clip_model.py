"""Measurements with OpenAI's CLIP and LAION's aesthetic head, through open_clip (the `official` extra)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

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
from lookaway.perception.inference import load_checkpoint, normalise_images, to_channels_first
from lookaway.perception.measurement import MeanReading, Measurement, Meter, clamp_slots, measure_mean
from lookaway.perception.pixels import THUMBNAIL_SIZE, resample_image
from lookaway.perception.runtime import cache_model
from lookaway.perception.torchscript import read_torchscript_tensors
from lookaway.video import Frame, Pixels, Span
from lookaway.weights import Weights

_CHANNEL_MEANS, _CHANNEL_DEVIATIONS = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


@cache_model
def _load_model(weights: Weights) -> Any:
    """Load CLIP from the tensors of a TorchScript archive. Their shapes determine the architecture."""
    import open_clip
    import torch

    state_dict = read_torchscript_tensors(weights.path)

    def count_layers(prefix: str) -> int:
        return sum(name.startswith(prefix) and name.endswith("attn.in_proj_weight") for name in state_dict)

    vision_width, _, _, patch_size = state_dict["visual.conv1.weight"].shape
    text_width, embedding_size = state_dict["text_projection"].shape
    vision_config = {"layers": count_layers("visual."), "width": vision_width, "patch_size": patch_size}
    text_config = {"layers": count_layers("transformer."), "width": text_width, "heads": text_width // 64}
    # Building the model with `cast_dtype` leaves the layer norms in single precision, as in OpenAI's code.
    half_dtype = torch.float16 if weights.on_gpu else None
    model = open_clip.CLIP(embedding_size, vision_config, text_config, quick_gelu=True, cast_dtype=half_dtype)
    # The archive also stores settings, such as `input_resolution`, as tensors. A missing weight is still an error.
    model.load_state_dict({name: state_dict[name] for name in state_dict.keys() & model.state_dict().keys()})
    if half_dtype:
        open_clip.convert_weights_to_lp(model, half_dtype)
    return model.to(weights.device).eval()


@cache_model
def _load_aesthetic_head(weights: Weights) -> tuple[Vector, float]:
    state_dict = load_checkpoint(weights)
    return state_dict["weight"][0].double().numpy(), float(state_dict["bias"])


def _compute_embeddings(weights: Weights, images: Pixels) -> list[Vector]:
    """Return a unit embedding of each of `images`, resized as in VBench: as floats, without antialiasing."""
    from torchvision.transforms import InterpolationMode, functional

    batch, model = to_channels_first(images, weights).float(), _load_model(weights)
    batch = functional.center_crop(
        functional.resize(batch, INPUT_SIDE, InterpolationMode.BICUBIC, antialias=False), INPUT_SIDE
    )
    return to_unit_vectors(
        model.encode_image(
            normalise_images(batch, _CHANNEL_MEANS, _CHANNEL_DEVIATIONS).to(model.visual.conv1.weight.dtype)
        )
    )


def _crop_central_square(rgb: Pixels) -> Pixels:
    resized = resample_image(rgb, INPUT_SIDE, "BICUBIC")
    top, left = (round((side - INPUT_SIDE) / 2) for side in resized.shape[:2])
    return resized[top : top + INPUT_SIDE, left : left + INPUT_SIDE]


def queue_embedding(weights: Weights, frame: Frame, *, thumbnail: bool = False) -> Callable[[], Vector]:
    """Queue `frame`, or its thumbnail if `thumbnail`, for CLIP. Return a function that waits for the embedding."""
    cropped_image = frame.shared(
        ("clip_input_crop", thumbnail),
        lambda: _crop_central_square(frame.get_resized_pixels(THUMBNAIL_SIZE) if thumbnail else frame.rgb),
    )
    return frame.shared(
        (weights, thumbnail), lambda: create_batched_embedder(_compute_embeddings, weights)(cropped_image)
    )


@dataclass(frozen=True)
class BackgroundConsistency(Measurement[EmbeddingReading]):
    """Background consistency, from the similarity of the frames' CLIP embeddings."""

    cache_name = "Background"
    method = "CLIP embeddings at 2 fps"
    weights: Weights

    def meter(self, span: Span) -> Meter[EmbeddingReading]:
        return measure_consistency(span, partial(queue_embedding, self.weights))


@dataclass(frozen=True)
class ThumbnailSimilarity(Measurement[CosineReading]):
    """The CLIP cosine similarity of each of `pairs`, which index `samples` evenly spaced frames."""

    cache_name = "ThumbnailLikeness"
    method = "CLIP embeddings of 192x108 copies"
    weights: Weights
    samples: int
    pairs: tuple[tuple[int, int], ...]

    def meter(self, span: Span) -> Meter[CosineReading]:
        return measure_similarities(
            span, partial(queue_embedding, self.weights, thumbnail=True), self.samples, self.pairs
        )


@dataclass(frozen=True)
class AestheticQuality(Measurement[MeanReading]):
    """The mean aesthetic rating, divided by 10.

    It samples `rate` frames per second. If `rate` is None, it uses every frame and VBench's resizing.
    """

    cache_name = "Aesthetic"
    method = "LAION's aesthetic head on CLIP ViT-L/14"
    weights: Weights
    head: Weights
    rate: float | None = None

    def meter(self, span: Span) -> Meter[MeanReading]:
        coefficients, bias = _load_aesthetic_head(self.head)

        def queue_rating(frame: Frame) -> Callable[[], float]:
            get_embedding = (
                queue_embedding(self.weights, frame)
                if self.rate
                else create_batched_embedder(_compute_embeddings, self.weights)(frame.rgb)
            )
            return lambda: float(get_embedding() @ coefficients + bias) / 10

        return measure_mean(span.every(self.rate) if self.rate else span.frames, queue_rating)


@dataclass(frozen=True)
class TextSimilarity(Measurement[MeanReading]):
    """The mean CLIP cosine similarity between `text` and the frames at `slots`."""

    cache_name = "TextLikeness"
    method = "CLIP embeddings of frames and text"
    weights: Weights
    text: str
    slots: tuple[int, ...]

    def meter(self, span: Span) -> Meter[MeanReading]:
        import open_clip
        import torch

        with torch.inference_mode():
            (text_embedding,) = to_unit_vectors(
                _load_model(self.weights).encode_text(open_clip.tokenize([self.text]).to(self.weights.device))
            )

        def queue_similarity(frame: Frame) -> Callable[[], float]:
            get_embedding = queue_embedding(self.weights, frame)
            return lambda: float(np.dot(get_embedding(), text_embedding))

        return (
            yield from measure_mean([span.frames[slot] for slot in clamp_slots(span, self.slots)], queue_similarity)
        )

"""Measurements on unit embeddings of frames, independent of the network that computes them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookaway.perception.measurement import Meter, Reading
from lookaway.perception.runtime import BatchedInference
from lookaway.video import Frame, Pixels, Span
from lookaway.weights import Weights

Vector = NDArray[np.float64]
EmbeddingQueue = Callable[[Frame], Callable[[], Vector]]
"""Queues a frame for a network, once for all measurements. It returns a function that waits for the embedding."""

INPUT_SIDE = 224


def create_batched_embedder(
    infer: Callable[[Weights, Pixels], list[Vector]], weights: Weights
) -> BatchedInference[Vector]:
    """Return `infer` with a batch size that suits the device of `weights`.

    A CPU gains nothing from large batches, and is idle until the first batch of a video is decoded.
    """
    return (
        BatchedInference(infer, weights, 32)
        if weights.on_gpu
        else BatchedInference(infer, weights, 8, first_batch_size=2)
    )


def to_unit_vectors(features: Any) -> list[Vector]:
    """Return the rows of the tensor `features` as NumPy vectors of length 1."""
    vectors = features.cpu().double().numpy()
    return list(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


class EmbeddingReading(Reading):
    consistency: float
    mean_embedding: list[float]
    frames_used: int


def measure_consistency(span: Span, queue_embedding: EmbeddingQueue) -> Meter[EmbeddingReading]:
    """Measure the mean similarity of each frame to the previous frame and to the first frame, at 2 fps."""
    pending_embeddings = []
    for index in span.every(2) if len(span.every(2)) > 1 else span.frames:
        pending_embeddings.append(queue_embedding((yield index)))
    vectors = np.array([get_embedding() for get_embedding in pending_embeddings])
    similarities = np.maximum(0, [(vectors[1:] * vectors[:-1]).sum(axis=1), vectors[1:] @ vectors[0]])
    vector_sum = vectors.sum(axis=0)
    return EmbeddingReading(
        consistency=min(1, float(similarities.mean())) if similarities.size else 1,
        mean_embedding=(vector_sum / np.linalg.norm(vector_sum)).tolist(),
        frames_used=len(vectors),
    )


class CosineReading(Reading):
    values: list[float]


def measure_similarities(
    span: Span, queue_embedding: EmbeddingQueue, sample_count: int, pairs: Sequence[tuple[int, int]]
) -> Meter[CosineReading]:
    """Measure the cosine similarity of each of `pairs`, which index `sample_count` evenly spaced frames."""
    frame_indices, pending_embeddings = span.sample_uniformly(sample_count), {}
    for sample_index in sorted({sample_index for pair in pairs for sample_index in pair}):
        pending_embeddings[sample_index] = queue_embedding((yield frame_indices[sample_index]))
    return CosineReading(
        values=[float(pending_embeddings[first]() @ pending_embeddings[second]()) for first, second in pairs]
    )

"""Measurements that compare or store pixels, and need no network."""

import statistics
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from lookaway.perception.measurement import MeanReading, Measurement, Meter, Reading
from lookaway.video import Frame, Pixels, Span, encode_image, sample_uniform_indices

THUMBNAIL_SIZE = (192, 108)


def compute_mean_difference(first: Pixels, second: Pixels) -> float:
    """Return the mean absolute difference between the images `first` and `second`, from 0 to 1."""
    return cv2.norm(first, second, cv2.NORM_L1) / first.size / 255


def compute_correlation(first: Pixels, second: Pixels) -> float:
    """Return Pearson's correlation between the images `first` and `second`, or 0 if either is uniform."""
    first_centred, second_centred = (image.ravel() - image.mean() for image in (first, second))
    scale = float(np.sqrt((first_centred @ first_centred) * (second_centred @ second_centred)))
    return float(first_centred @ second_centred) / scale if scale > 1e-9 else 0.0


class LengthReading(Reading):
    frame_count: int
    duration: float


@dataclass(frozen=True)
class VideoLength(Measurement[LengthReading]):
    """The frame count, and the duration in seconds."""

    cache_name = "Length"
    method = "frames that decode"

    def meter(self, span: Span) -> Meter[LengthReading]:
        yield 0
        return LengthReading(frame_count=len(span.frames), duration=len(span.frames) / span.fps)


@dataclass(frozen=True)
class Flickering(Measurement[MeanReading]):
    """Temporal stability from 0 to 1. A video without flicker scores 1."""

    cache_name = "Flickering"
    method = "1 - mean absolute RGB difference of consecutive frames at 10 fps"

    def meter(self, span: Span) -> Meter[MeanReading]:
        frame_indices = span.every(10)
        previous_rgb, difference_sum = (yield frame_indices[0]).rgb, 0.0
        for index in frame_indices[1:]:
            current_rgb = (yield index).rgb
            difference_sum += compute_mean_difference(previous_rgb, current_rgb)
            previous_rgb = current_rgb
        return MeanReading(value=1 - difference_sum / max(len(frame_indices) - 1, 1), frames_used=len(frame_indices))


class FramePairSimilarity(Reading):
    reference_sample: int
    return_sample: int
    ncc_score: float
    histogram_score: float
    edge_iou: float
    rgb_mean_abs_diff: float


class SimilarityReading(Reading):
    frames: list[int]
    """The frame index of each sample."""
    steps: list[float]
    """The greyscale difference between each sample and the next, at full size."""
    comparisons: list[FramePairSimilarity]

    @property
    def mean_frame_difference(self) -> float:
        return statistics.fmean(self.steps or [0])

    @property
    def peak_frame_difference(self) -> float:
        return max(self.steps, default=0)


@dataclass(frozen=True)
class FrameSimilarity(Measurement[SimilarityReading]):
    """The differences of consecutive frames and the similarity of all pairs, among `samples` evenly spaced frames."""

    cache_name = "CompareViews"
    method = "grey differences, correlation, histograms and edges of evenly spread frames"
    samples: int = 12

    def meter(self, span: Span) -> Meter[SimilarityReading]:
        frame_indices = span.sample_uniformly(self.samples)
        features, frame_differences = [], []
        previous_grey = None
        for index in frame_indices:
            frame = yield index
            if previous_grey is not None:
                frame_differences.append(compute_mean_difference(previous_grey, frame.grey))
            previous_grey = frame.grey
            features.append(_SimilarityFeatures(frame))
        comparisons = [
            first.compute_similarity(second, first_index, second_index)
            for first_index, first in enumerate(features)
            for second_index, second in enumerate(features)
        ]
        return SimilarityReading(frames=frame_indices, steps=frame_differences, comparisons=comparisons)


class _SimilarityFeatures:
    def __init__(self, frame: Frame) -> None:
        self.rgb = frame.get_resized_pixels(THUMBNAIL_SIZE)
        self.grey = frame.get_resized_pixels(THUMBNAIL_SIZE, grey=True)
        self.histogram = cv2.calcHist([self.grey], [0], None, [32], [0, 256])
        self.edges = cv2.Canny(self.grey, 60, 140) > 0

    def compute_similarity(
        self, other: _SimilarityFeatures, reference_sample: int, return_sample: int
    ) -> FramePairSimilarity:
        union = np.count_nonzero(self.edges | other.edges)
        return FramePairSimilarity(
            reference_sample=reference_sample,
            return_sample=return_sample,
            ncc_score=(1 + compute_correlation(self.grey, other.grey)) / 2,
            histogram_score=(1 + cv2.compareHist(self.histogram, other.histogram, cv2.HISTCMP_CORREL)) / 2,
            edge_iou=np.count_nonzero(self.edges & other.edges) / union if union else 1.0,
            rgb_mean_abs_diff=compute_mean_difference(self.rgb, other.rgb),
        )


class SampledFrames(Reading):
    frames: list[int]
    """The index of each sampled frame."""
    slots: list[int]
    """The index of each sample at a constant frame rate, which determines its time."""
    jpegs: list[bytes]


@dataclass(frozen=True)
class Snapshots(Measurement[SampledFrames]):
    """`count` evenly spaced frames for a judge, as JPEG images of `quality` and at most `long_side` pixels."""

    cache_name = "Snapshots"
    method = "JPEG of evenly spread frames"
    count: int
    long_side: int
    quality: int

    def meter(self, span: Span) -> Meter[SampledFrames]:
        frame_indices, jpegs = span.sample_uniformly(self.count), []
        for index in frame_indices:
            frame = yield index
            jpegs.append(encode_image(downscale_frame(frame, self.long_side), quality=self.quality))
        return SampledFrames(
            frames=frame_indices, slots=sample_uniform_indices(len(span.frames), self.count), jpegs=jpegs
        )


class LastFrameReading(Reading):
    png: bytes


@dataclass(frozen=True)
class LastFrame(Measurement[LastFrameReading]):
    """The last frame, as a PNG image of at most `long_side` pixels."""

    cache_name = "LastFrame"
    method = "PNG of the last frame"
    long_side: int

    def meter(self, span: Span) -> Meter[LastFrameReading]:
        return LastFrameReading(png=encode_image(downscale_frame((yield span.frames[-1]), self.long_side), ".png"))


def compute_scaled_size(width: int, height: int, long_side: int) -> tuple[int, int]:
    """Return `width` and `height`, reduced in proportion so that neither exceeds `long_side`."""
    scale = min(1, long_side / max(width, height))
    return max(1, int(width * scale)), max(1, int(height * scale))


def resample_image(rgb: Pixels, short_side: int, method: Literal["BICUBIC", "LANCZOS"]) -> Pixels:
    """Resize `rgb` to `short_side` with Pillow's filter `method`, as the official protocols do.

    The length of the long side is rounded down.
    """
    import PIL.Image

    height, width = rgb.shape[:2]
    size = int(width * short_side / min(height, width)), int(height * short_side / min(height, width))
    return np.asarray(PIL.Image.fromarray(rgb).resize(size, PIL.Image.Resampling[method]))


def limit_short_side(frame: Frame, short_side: int, method: Literal["BICUBIC", "LANCZOS"]) -> Pixels:
    """Return the pixels of `frame`, resampled with `method` if its short side exceeds `short_side`."""
    if min(frame.rgb.shape[:2]) <= short_side:
        return frame.rgb
    return frame.shared((short_side, method), lambda: resample_image(frame.rgb, short_side, method))


def downscale_frame(frame: Frame, long_side: int) -> Pixels:
    """Return the pixels of `frame`, downscaled if its long side exceeds `long_side`."""
    return frame.get_resized_pixels(compute_scaled_size(frame.rgb.shape[1], frame.rgb.shape[0], long_side))


class FingerprintReading(Reading):
    greys: list[bytes]

    def compute_distance(self, other: FingerprintReading) -> float:
        """Return the largest difference between a frame and the corresponding frame of `other`."""
        pairs = zip(self.greys, other.greys, strict=True)
        return max(
            compute_mean_difference(np.frombuffer(first, np.uint8), np.frombuffer(second, np.uint8))
            for first, second in pairs
        )


@dataclass(frozen=True)
class FrameFingerprints(Measurement[FingerprintReading]):
    """Greyscale thumbnails of the frames at `slots`, which identify the same content in another encoding."""

    cache_name = "Fingerprints"
    method = "32x18 grey"
    slots: tuple[int, ...]

    def meter(self, span: Span) -> Meter[FingerprintReading]:
        thumbnails = []
        for slot in self.slots:
            thumbnails.append(
                (yield span.frames[min(slot, len(span.frames) - 1)]).get_resized_pixels((32, 18), grey=True).tobytes()
            )
        return FingerprintReading(greys=thumbnails)

"""The display times of frames, and the rules by which benchmarks sample frames."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


def sample_uniform_indices(frame_count: int, sample_count: int) -> list[int]:
    """Return up to `sample_count` evenly spaced indices below `frame_count`, including the first and the last."""
    sample_count = min(sample_count, frame_count)
    return [index * (frame_count - 1) // max(sample_count - 1, 1) for index in range(sample_count)]


@dataclass(frozen=True)
class Span:
    """A section of a video, sampled at the constant rate `fps`.

    `frames` holds the frame index of each sample. With a variable frame rate, an index can repeat or be absent.
    """

    frames: list[int]
    fps: float

    def every(self, rate: float) -> list[int]:
        """Return frame indices at the integer stride that comes closest to `rate` samples per second."""
        return self.frames[:: max(1, round(self.fps / rate))]

    def sample_uniformly(self, sample_count: int) -> list[int]:
        """Return up to `sample_count` evenly spaced frame indices, including the first and the last."""
        return [self.frames[sample_index] for sample_index in sample_uniform_indices(len(self.frames), sample_count)]

    def get_segment(self, segment_index: int, segment_count: int) -> Span:
        """Return the segment at `segment_index` of `segment_count` equal segments. It has at least one frame."""
        start, stop = (index * len(self.frames) // segment_count for index in (segment_index, segment_index + 1))
        return Span(self.frames[start : max(stop, start + 1)], self.fps)


@dataclass(frozen=True, eq=False)
class Timeline:
    """The display time of every frame of a video."""

    times: NDArray[np.float64]
    """Seconds from the first frame, in ascending order."""
    duration: float
    fps: float
    """The frame rate, or its mean if it varies."""
    is_constant_rate: bool
    timestamp_tolerance: float = 1e-6
    """The maximum number of seconds by which the container's rounding can have delayed a timestamp."""

    @classmethod
    def from_frame_rate(cls, frame_count: int, fps: float) -> Timeline:
        """Return the timeline of `frame_count` frames at the constant rate `fps`."""
        return cls(np.arange(frame_count) / fps, frame_count / fps, fps, is_constant_rate=True)

    @classmethod
    def from_timestamps(
        cls, timestamps: ArrayLike, last_frame_duration: float, time_base: float, declared_rates: list[float]
    ) -> Timeline:
        """Return the timeline of frames with the given `timestamps`, in seconds.

        Args:
            timestamps: The display time of each frame, in ascending order.
            last_frame_duration: In seconds. If it is 0, the median frame duration is used.
            time_base: The resolution of the container's timestamps, in seconds.
            declared_rates: The frame rates in the header. The first that matches `timestamps` is used.
        """
        times = np.asarray(timestamps, dtype=np.float64)
        times = times - times[0]
        # Matroska rounds timestamps to milliseconds. Coarser time bases, such as those of GIF and AVI, are exact.
        rounding_error = time_base if time_base <= 0.001 else 0.0
        for rate in declared_rates:
            if np.abs(times - np.arange(len(times)) / rate).max() <= rounding_error + 1e-4:
                if time_base > 0.001 and last_frame_duration > 1.5 / rate:  # A GIF with a longer final delay.
                    break
                return cls.from_frame_rate(len(times), rate)
        if last_frame_duration <= 0:
            last_frame_duration = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
        duration = float(times[-1]) + last_frame_duration or 1.0
        fps = len(times) / duration
        is_constant_rate = bool(np.abs(times * fps - np.arange(len(times))).max() < 0.5)
        return cls(times, duration, fps, is_constant_rate, timestamp_tolerance=rounding_error / 2 + 1e-6)

    def __len__(self) -> int:
        return len(self.times)

    def find_frame_indices(self, seconds: ArrayLike) -> list[int]:
        """Return the index of the frame displayed at each of `seconds`. A time after the end gives the last frame."""
        query_times = np.asarray(seconds, dtype=np.float64) + self.timestamp_tolerance
        next_indices = np.searchsorted(self.times, query_times, side="right")
        return [int(index) for index in np.maximum(next_indices - 1, 0)]

    def to_span(self) -> Span:
        """Return the whole video, sampled at its mean frame rate."""
        if self.is_constant_rate:
            return Span(list(range(len(self))), self.fps)
        return Span(self.find_frame_indices((np.arange(len(self)) + 0.5) / self.fps), self.fps)

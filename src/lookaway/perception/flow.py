"""Motion measurements based on OpenCV's optical flow."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lookaway.errors import LookawayError
from lookaway.perception.measurement import Measurement, Meter, Reading
from lookaway.video import Frame, Pixels, Span

_FLOW_SHORT_SIDE = 128


class DynamicDegreeReading(Reading):
    """The dynamic degree of a video: `value` is 1 if `moving_pairs` reaches `needed_pairs`, and 0 otherwise."""

    value: float
    moving_pairs: int
    needed_pairs: int
    examined_pairs: int
    margin: float | None
    """The relative speed of the pair that ranks `needed_pairs` from the fastest, or None if some were not examined."""


class MovingPairCounter:
    """Counts the frame pairs whose speed exceeds the threshold, among `frame_count` sampled frames."""

    def __init__(self, frame_count: int) -> None:
        self._required_count, self._pair_count, self._moving_count = max(1, round(frame_count / 4)), frame_count - 1, 0
        self._speeds: list[float] = []

    def add_speed(self, speed: float) -> None:
        """Add the next pair's `speed` relative to the threshold. Raise `LookawayError` if it is NaN."""
        if math.isnan(speed):
            raise LookawayError("the optical flow contains NaN")
        self._speeds.append(speed)
        self._moving_count += speed > 1

    def is_decided(self) -> bool:
        """Return whether the remaining pairs can no longer change the result."""
        remaining_count = self._pair_count - len(self._speeds)
        return not self._moving_count < self._required_count <= self._moving_count + remaining_count

    def build_reading(self) -> DynamicDegreeReading:
        """Return the reading for the pairs that were added so far."""
        is_complete = len(self._speeds) == self._pair_count >= self._required_count
        return DynamicDegreeReading(
            value=float(self._moving_count >= self._required_count),
            moving_pairs=self._moving_count,
            needed_pairs=self._required_count,
            examined_pairs=len(self._speeds),
            margin=sorted(self._speeds)[-self._required_count] if is_complete else None,
        )


@dataclass(frozen=True)
class DynamicDegree(Measurement[DynamicDegreeReading]):
    """Dynamic degree: 1 if a quarter of the frame pairs at 8 fps move by more than 6/256 of the short side.

    It stops once the result is decided, unless `with_margin` is True.
    """

    cache_name = "Dynamic"
    method = "OpenCV DIS flow at 8 fps, 128 px short side"
    with_margin: bool = False

    def meter(self, span: Span) -> Meter[DynamicDegreeReading]:
        frame_indices = span.every(8)
        counter = MovingPairCounter(len(frame_indices))
        estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        estimator.setFinestScale(0)
        previous_index, previous_grey = frame_indices[0], _downscale_grey((yield frame_indices[0]))
        for index in frame_indices[1:]:
            if not self.with_margin and counter.is_decided():
                break
            frame = yield index
            grey = _downscale_grey(frame)
            measure_speed = partial(_measure_pair_speed, estimator, previous_grey, grey)
            counter.add_speed(frame.shared(("speed", previous_index), measure_speed))
            previous_index, previous_grey = index, grey
        return counter.build_reading()


def _downscale_grey(frame: Frame) -> Pixels:
    height, width = frame.grey.shape
    scale = _FLOW_SHORT_SIDE / min(height, width)
    return frame.get_resized_pixels((min(round(width * scale), 4096), min(round(height * scale), 4096)), grey=True)


def _measure_pair_speed(estimator: cv2.DISOpticalFlow, previous_grey: Pixels, current_grey: Pixels) -> float:
    flow = estimator.calc(previous_grey, current_grey, None)  # type: ignore[call-overload]
    return compute_relative_speed(flow, _FLOW_SHORT_SIDE)


def compute_relative_speed(flow: NDArray[Any], short_side: int) -> float:
    """Return the mean of the largest 5% of the magnitudes in `flow`, divided by the threshold for `short_side`."""
    magnitudes = cv2.magnitude(*cv2.split(flow)).ravel()
    top_count = magnitudes.size // 20
    return float(np.partition(magnitudes, -top_count)[-top_count:].mean()) / (6 * short_side / 256)


class MotionSignalsReading(Reading):
    """Time series of motion, with one value for each frame pair.

    The exception is `onset_col`: the time at which each of 12 columns first moves, as a fraction of the duration.
    """

    motion: list[float] = []
    cx: list[float | None] = []
    cy: list[float | None] = []
    left_vy: list[float] = []
    right_vy: list[float] = []
    onset_col: list[float | None] = [None] * 12


@dataclass(frozen=True)
class MotionSignals(Measurement[MotionSignalsReading]):
    """The total motion, the position of the strongest motion, and the vertical speed of each half of the image."""

    cache_name = "MotionSignals"
    method = "OpenCV Farneback flow on every second frame at 320x180"

    def meter(self, span: Span) -> Meter[MotionSignalsReading]:
        frame_indices, signals = span.frames[::2], MotionSignalsReading()
        width, height = 320, 180
        latest_grey = None
        for position, index in enumerate(frame_indices):
            grey = cv2.cvtColor(cv2.resize((yield index).rgb, (width, height)), cv2.COLOR_RGB2GRAY)
            previous_grey, latest_grey = latest_grey, grey
            if previous_grey is None:
                continue
            flow = cv2.calcOpticalFlowFarneback(previous_grey, grey, None, 0.5, 3, 15, 3, 5, 1.2, 0)
            magnitude = np.linalg.norm(flow, axis=2)
            signals.motion.append(round(float(magnitude.sum()), 8))
            rows, columns = np.nonzero(magnitude > np.percentile(magnitude, 98))
            for centres, coordinates, size in ((signals.cx, columns, width), (signals.cy, rows, height)):
                centre = np.average(coordinates, weights=magnitude[rows, columns]) if len(coordinates) > 4 else None
                centres.append(None if centre is None else round(float(centre) / size, 8))
            for speeds, half in ((signals.left_vy, np.s_[:, :160]), (signals.right_vy, np.s_[:, 160:])):
                weight = float(magnitude[half].sum())
                vertical_speed = float((flow[..., 1][half] * magnitude[half]).sum()) / weight if weight > 1e-6 else 0.0
                speeds.append(round(vertical_speed, 8))
            for column, onset in enumerate(signals.onset_col):
                if onset is None and magnitude[:, 26 * column : 26 * (column + 1)].mean() > 0.3:
                    signals.onset_col[column] = round((position - 1) / (len(frame_indices) - 1), 8)
        return signals

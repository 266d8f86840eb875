"""The `Measurement` base class, and the function that runs any number of measurements on one decode of a video.

A slot is a frame's index after the video is resampled to a constant frame rate. `span.frames[slot]` is the index of the
decoded frame that is displayed in that slot.
"""

import hashlib
import statistics
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from lookaway.errors import LookawayError
from lookaway.perception.runtime import get_runtime
from lookaway.video import Frame, Span, Video, VideoError
from lookaway.weights import Weights


class Reading(BaseModel):
    """The result of a measurement, which is cached in the store."""

    model_config = ConfigDict(allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64")


type Meter[R: Reading] = Generator[int, Frame, R]
"""A generator that yields non-decreasing frame indices, is sent each of those frames, and returns the reading."""


@dataclass(frozen=True)
class Measurement[R: Reading](ABC):
    """A computation on the frames of one video.

    The cache key is made of `cache_name`, `method`, `version` and the fields' names and values. Increase `version`
    when the computed values change.
    """

    cache_name: ClassVar[str]
    """Identifies the measurement in the store. It defaults to the class name, and is not inherited."""
    method: ClassVar[str]
    version: ClassVar[int] = 1

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.cache_name = vars(cls).get("cache_name", cls.__name__)

    @abstractmethod
    def meter(self, span: Span) -> Meter[R]:
        """Return a generator that measures the frames in `span`."""

    @property
    def reading_type(self) -> type[R]:
        """The `Reading` subclass in the return annotation of `meter`."""
        return typing.cast(type[R], typing.get_args(typing.get_type_hints(self.meter)["return"])[-1])

    def identity(self) -> dict[str, object]:
        """Return the values that make up the cache key."""
        identity: dict[str, object] = {"kind": self.cache_name, "method": self.method, "version": self.version}
        return identity | {field.name: _serialise_key_value(getattr(self, field.name)) for field in fields(self)}

    def collect_weights(self) -> frozenset[Weights]:
        """Return the weights in the fields and in nested measurements. A worker must load all of them at once."""
        values = [getattr(self, field.name) for field in fields(self)]
        direct_weights = frozenset(value for value in values if isinstance(value, Weights))
        return direct_weights.union(*(value.collect_weights() for value in values if isinstance(value, Measurement)))


def _serialise_key_value(value: Any) -> object:
    if isinstance(value, Measurement | Weights):
        return value.identity()
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if is_dataclass(value):
        return {field.name: _serialise_key_value(getattr(value, field.name)) for field in fields(value)}
    return [_serialise_key_value(item) for item in value] if isinstance(value, tuple) else value


@dataclass(frozen=True)
class Derivation[R: Reading](Measurement[R]):
    """An expensive computation on other readings, such as frames of two videos. It does not read a video."""

    @abstractmethod
    def derive(self) -> R:
        """Compute the reading from the fields."""

    def meter(self, span: Span) -> Meter[R]:
        yield from ()
        return self.derive()

    @property
    def reading_type(self) -> type[R]:
        return typing.cast(type[R], typing.get_type_hints(self.derive)["return"])


@dataclass(frozen=True)
class SubsetMeasurement[R: Reading](Measurement[R]):
    """Applies `measurement` to a subset of the frames."""

    measurement: Measurement[R]

    @property
    def reading_type(self) -> type[R]:
        return self.measurement.reading_type


@dataclass(frozen=True)
class SegmentMeasurement[R: Reading](SubsetMeasurement[R]):
    """Splits the video into `of` equally long segments, and applies `measurement` to the segment at `position`."""

    cache_name = "Part"
    method = "equal parts"
    position: int
    of: int

    def meter(self, span: Span) -> Meter[R]:
        return self.measurement.meter(span.get_segment(self.position, self.of))


class MeanReading(Reading):
    value: float
    frames_used: int


def measure_mean(
    frame_indices: Sequence[int], queue_value: Callable[[Frame], Callable[[], float]]
) -> Meter[MeanReading]:
    """Measure the mean of a value over the frames at `frame_indices`.

    `queue_value` takes a frame and returns a function that waits for its value, so that inference can be batched.
    """
    pending_values = []
    for index in frame_indices:
        pending_values.append(queue_value((yield index)))
    return MeanReading(
        value=statistics.fmean(get_value() for get_value in pending_values), frames_used=len(frame_indices)
    )


def clamp_slots(span: Span, slots: Sequence[int] | None) -> list[int]:
    """Return the distinct `slots` in ascending order, clamped to the end of `span`, or all slots if it is None."""
    last_slot = len(span.frames) - 1
    return list(range(last_slot + 1)) if slots is None else sorted({min(slot, last_slot) for slot in slots})


@dataclass(frozen=True)
class MeasurementFailure:
    """The result of a measurement that raised an exception."""

    reason: str


def run_measurements(video: Video, measurements: Sequence[Measurement[Any]]) -> list[Reading | MeasurementFailure]:
    """Decode `video` once, and return the reading or the failure of each of `measurements`.

    An exception in one measurement does not affect the others.

    Raises:
        VideoError: `video` cannot be decoded.
    """

    def consume_frames(frames: Iterator[Frame]) -> list[Reading | MeasurementFailure]:
        get_runtime().start_video()
        span = video.timeline.to_span()
        meters = [measurement.meter(span) for measurement in measurements]
        results: dict[int, Reading | MeasurementFailure] = {}
        meter_indices_by_frame: dict[int, list[int]] = {}

        def advance_meter(meter_index: int, frame: Frame | None) -> None:
            try:
                requested_index = next(meters[meter_index]) if frame is None else meters[meter_index].send(frame)
                meter_indices_by_frame.setdefault(requested_index, []).append(meter_index)
            except StopIteration as stop:
                results[meter_index] = stop.value
            except VideoError:
                raise
            except Exception as error:
                cause = str(error) if isinstance(error, LookawayError) else f"{type(error).__name__}: {error}"
                results[meter_index] = MeasurementFailure(f"{type(measurements[meter_index]).__name__} failed: {cause}")

        for meter_index in range(len(meters)):
            advance_meter(meter_index, None)
        # Always decode to the last frame, so that damage after the last requested frame is detected too.
        for frame in frames:
            while frame.index in meter_indices_by_frame:
                for meter_index in meter_indices_by_frame.pop(frame.index):
                    advance_meter(meter_index, frame)
        invalid_index_failure = MeasurementFailure(
            "a measurement requested a frame index out of order, or beyond the last frame"
        )
        return [results.get(meter_index, invalid_index_failure) for meter_index in range(len(meters))]

    return video.decode_frames(consume_frames)

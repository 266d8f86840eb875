"""A measurement of only the start of a video."""

from dataclasses import dataclass

from lookaway.perception.measurement import Meter, Reading, SubsetMeasurement
from lookaway.video import Span


@dataclass(frozen=True)
class FramePrefix[R: Reading](SubsetMeasurement[R]):
    """Applies `measurement` to the first `count` frames."""

    cache_name = "Opening"
    method = "the first frames"
    count: int

    def meter(self, span: Span) -> Meter[R]:
        return self.measurement.meter(Span(span.frames[: self.count], span.fps))

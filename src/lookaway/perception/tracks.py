"""The reading that every tracker returns."""

from pydantic import BaseModel

from lookaway.perception.measurement import Reading


class Detection(BaseModel):
    track_id: int
    label: str | None
    """The ground-truth label that was searched for, such as `crate`."""
    box: tuple[float, float, float, float]
    """x0, y0, x1, y1 in the video's pixels."""


class Tracks(Reading):
    frames: dict[int, list[Detection]]
    """The detections by slot. Frames that were not examined are absent."""
    seeded: list[int] = []
    """The ids of the tracks that started from a ground-truth box."""

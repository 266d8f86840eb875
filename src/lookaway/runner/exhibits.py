"""The data of a case's exhibits. A suite builds them, and the report renders them."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

Point = tuple[float, float]

_THUMBNAIL_LONG_SIDE = 320
_THUMBNAIL_JPEG_QUALITY = 80
_MAX_FULL_DECODE_BYTES = 40_000


class Picture(BaseModel):
    """A JPEG image with an optional caption."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    jpeg: bytes
    caption: str = ""
    time: float | None = None
    """The image's timestamp in the video, in seconds. Clicking the image seeks to it."""

    @classmethod
    def create_thumbnail(cls, image: bytes, caption: str = "", time: float | None = None) -> Self:
        """Return a thumbnail of the JPEG or PNG `image`. A run holds all its images in memory until it ends."""
        # Decoding at half size is faster, and a large file still has more pixels than the thumbnail needs.
        decode_mode = cv2.IMREAD_REDUCED_COLOR_2 if len(image) > _MAX_FULL_DECODE_BYTES else cv2.IMREAD_COLOR
        pixels = cv2.imdecode(np.frombuffer(image, np.uint8), decode_mode)
        assert pixels is not None
        if (scale := _THUMBNAIL_LONG_SIDE / max(pixels.shape)) < 1:
            pixels = cv2.resize(pixels, [max(1, round(side * scale)) for side in pixels.shape[1::-1]])
        jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, _THUMBNAIL_JPEG_QUALITY])[1].tobytes()
        return cls(jpeg=jpeg, caption=caption, time=time)


class Vote(BaseModel):
    """One judge's answer to a question."""

    judge: str
    answer: str
    reason: str = ""

    @staticmethod
    def list_voter_names(judge_names: Sequence[str], answer_count: int, failure_count: int) -> list[str]:
        """Return the name of the voter of each of the `answer_count` answers from the ensemble `judge_names`.

        If `failure_count` votes of different judges failed, the order does not identify them, so they are numbered.
        """
        is_attributable = len(judge_names) >= answer_count and (not failure_count or len(set(judge_names)) == 1)
        if is_attributable:
            return list(judge_names[:answer_count])
        return [f"vote {index + 1}" for index in range(answer_count)]


class Judgement(BaseModel):
    """A question, with the frames that the judge received and its answers."""

    kind: Literal["judgement"] = "judgement"
    title: str
    question: str = ""
    frames: list[Picture] = []
    verdict: str
    passed: bool | None = None
    """None if the question could not be judged, or its verdict is neither a pass nor a failure."""
    votes: list[Vote] = []


class Pictures(BaseModel):
    """A row of images."""

    kind: Literal["pictures"] = "pictures"
    title: str
    pictures: list[Picture]


class Line(BaseModel):
    """A data series of a `Chart`."""

    name: str
    points: list[Point | None]
    """A point that is None interrupts the line."""
    expected: bool = False
    """If True, the series is requested or predicted, and not observed."""


class Band(BaseModel):
    """A labelled range of a chart's x axis, or of the video's time."""

    label: str
    start: float
    end: float
    passed: bool | None = None


class Chart(BaseModel):
    """A line chart."""

    kind: Literal["chart"] = "chart"
    title: str
    x_label: str
    """If it ends in `(s)` or is `seconds`, the x axis is the video's time, and is synchronised with playback."""
    y_label: str
    lines: list[Line]
    shaded: list[Band] = []
    to_scale: bool = False
    """If True, both axes have the same scale, as on a map."""


class Events(BaseModel):
    """Labelled spans of the video, in seconds."""

    kind: Literal["events"] = "events"
    title: str
    bands: list[Band]


class Outline(BaseModel):
    """The bounding boxes of one object in an `Overlay`."""

    label: str
    expected: bool
    boxes: list[tuple[float, float, float, float] | None]
    """x0, y0, x1 and y1 as fractions of the video's size, for each of `Overlay.times`."""


class Overlay(BaseModel):
    """Boxes to draw on the playing video."""

    kind: Literal["overlay"] = "overlay"
    title: str
    times: list[float]
    outlines: list[Outline]


Exhibit = Annotated[Judgement | Pictures | Chart | Events | Overlay, Field(discriminator="kind")]

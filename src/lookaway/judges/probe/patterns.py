"""Test patterns for the probe: clips of solid colours, in the format in which a judge receives real clips."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Self

import numpy as np

from lookaway.files import hash_json
from lookaway.judges.request import Image, MessagePart, VideoPart, labelled
from lookaway.video import Pixels, encode_image, encode_video
from lookaway.video.writer import VideoFormat

PALETTE = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255), "yellow": (255, 255, 0)}
SHORT_CLIP_SIZE = (224, 224)

_RGB_BY_COLOUR = PALETTE | {"black": (0, 0, 0), "grey": (128, 128, 128)}
_SOURCE_FPS = 4
_MAX_VIDEO_SEGMENTS = 6
"""Any uniform sampling of eight or more frames includes each sixth of a video. A sampling of four does not."""

Colours = tuple[str, ...]


@dataclass(frozen=True)
class RequestShape:
    """The media in a real request. The field names are part of the cache key of a probe result."""

    whole: bool
    """True if the clip is sent as a video, and False if it is sent as `frames` images."""
    frames: int = 32
    size: tuple[int, int] = (640, 360)
    seconds: float = 12
    fps: float = 16
    still: bool = False
    """True if a reference image precedes the clip."""

    @property
    def image_count(self) -> int:
        return int(self.still) + (0 if self.whole else self.frames)

    def limit_images(self, max_frames: int | None) -> Self:
        """Return this shape with at most `max_frames` images, the reference image included."""
        if max_frames is None or self.image_count <= max_frames:
            return self
        return replace(self, frames=max_frames - int(self.still))


@lru_cache(64)
def render_image(colour: str, size: tuple[int, int] = SHORT_CLIP_SIZE, *, png: bool = False) -> Image:
    """Return a JPEG, or with `png` a PNG, of `size` pixels filled with `colour`."""
    data = encode_image(_fill_pixels(colour, size), ".png" if png else ".jpg")
    return Image(data, "image/png" if png else "image/jpeg")


def remove_media(parts: list[MessagePart], retained_count: int = 0) -> list[MessagePart]:
    """Return all text of `parts` and only its first `retained_count` media, to isolate the media's token cost."""
    removed_indices = set([index for index, part in enumerate(parts) if not isinstance(part, str)][retained_count:])
    return [part for index, part in enumerate(parts) if index not in removed_indices]


@dataclass(frozen=True)
class PatternBuilder:
    """Builds the probe's clips as request parts, in the format of `shape`."""

    shape: RequestShape
    sampling_fps: float
    """The frame rate at which the judge is assumed to sample a video."""

    @property
    def segment_count(self) -> int:
        """The number of parts of a real-length clip that the judge must each see: its frames, or time intervals."""
        if not self.shape.whole:
            return self.shape.frames
        return max(1, min(_MAX_VIDEO_SEGMENTS, int(self.shape.seconds * self.sampling_fps / 2)))

    def build_sequence(self, colours: Colours, kind: VideoFormat = "mp4") -> list[MessagePart]:
        """Return a short clip of `colours`. `kind` is its container; as frames, `webm` selects PNG instead of JPEG.

        In a video each colour lasts at least two samples, because some vision encoders merge frames in pairs.
        """
        if not self.shape.whole:
            return labelled([render_image(colour, png=kind == "webm") for colour in colours])
        frames_per_colour = round(_SOURCE_FPS * max(2, 2 / self.sampling_fps))
        return _build_video(tuple(colour for colour in colours for _ in range(frames_per_colour)), kind=kind)

    def build_clip_of_length(self, length: int) -> list[MessagePart]:
        """Return a video of `length` seconds, or `length` images with the labels of eight."""
        colours = (*PALETTE, *PALETTE)
        if self.shape.whole:
            return _build_video(tuple(colour for colour in (colours * 2)[:length] for _ in range(_SOURCE_FPS)))
        return remove_media(labelled([render_image(colour) for colour in colours]), length)

    def build_real_length_clip(self, markers: Colours) -> list[MessagePart]:
        """Return a black clip of the real length with the three `markers` at its start, middle and end."""
        shape = self.shape
        if not shape.whole:
            frames = ["black"] * max(shape.frames, 3)
            frames[0], frames[len(frames) // 2], frames[-1] = markers
            return self._build_real_request(frames)
        frame_count = max(3, round(max(shape.seconds, 3 / self.sampling_fps) * shape.fps))
        min_length = max(frame_count / _MAX_VIDEO_SEGMENTS, 2 * shape.fps / self.sampling_fps)
        length = min(frame_count // 3, round(min_length) or 1)
        frames = ["black"] * frame_count
        for colour, start in zip(markers, (0, (frame_count - length) // 2, frame_count - length), strict=True):
            frames[start : start + length] = [colour] * length
        return self._build_real_request(frames)

    def build_marked_clip(self, markers: Mapping[int, str]) -> list[MessagePart]:
        """Return a black clip of the real length in which `markers` gives the colours of some segments, by index."""
        count = self._count_real_frames()
        return self._build_real_request(
            [markers.get(index * self.segment_count // count, "black") for index in range(count)]
        )

    def build_uniform_clip(self, colour: str) -> list[MessagePart]:
        """Return a clip of the real length in one `colour`, without the reference image."""
        return self._build_real_clip([colour] * self._count_real_frames())

    def build_late_marker(self, colour: str) -> tuple[list[MessagePart], float]:
        """Return a video that is black until `colour` fills its last quarter, and the time of that change."""
        frame_count = round(max(self.shape.seconds, 8 / self.sampling_fps) * _SOURCE_FPS)
        black_count = frame_count * 3 // 4
        frames = ("black",) * black_count + (colour,) * (frame_count - black_count)
        return _build_video(frames), black_count / _SOURCE_FPS

    def _count_real_frames(self) -> int:
        if not self.shape.whole:
            return self.shape.frames
        return max(self.segment_count, round(max(self.shape.seconds, 2 / self.sampling_fps) * self.shape.fps))

    def _build_real_request(self, frames: list[str]) -> list[MessagePart]:
        reference: list[MessagePart] = (
            ["A still picture:", render_image("grey", self.shape.size)] if self.shape.still else []
        )
        return reference + self._build_real_clip(frames)

    def _build_real_clip(self, frames: list[str]) -> list[MessagePart]:
        if self.shape.whole:
            return _build_video(tuple(frames), self.shape.fps, self.shape.size)
        return labelled([render_image(colour, self.shape.size) for colour in frames])


def _fill_pixels(colour: str, size: tuple[int, int]) -> Pixels:
    width, height = size
    return np.full((height, width, 3), _RGB_BY_COLOUR[colour], np.uint8)


@lru_cache(256)
def _encode_video(frames: Colours, fps: float, size: tuple[int, int], kind: VideoFormat) -> bytes:
    even_size = (size[0] & ~1 or 2, size[1] & ~1 or 2)
    pixels_by_colour = {colour: _fill_pixels(colour, even_size) for colour in set(frames)}
    return encode_video((pixels_by_colour[colour] for colour in frames), fps, kind)


def _build_video(
    frames: Colours, fps: float = _SOURCE_FPS, size: tuple[int, int] = SHORT_CLIP_SIZE, kind: VideoFormat = "mp4"
) -> list[MessagePart]:
    arguments = (frames, fps, size, kind)
    mime = "video/webm" if kind == "webm" else "video/mp4"
    return [VideoPart(hash_json(arguments), partial(_encode_video, *arguments), mime)]

"""Reads still images, and a sequence of them as a video with a given frame rate."""

import math
from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from lookaway.video import limits
from lookaway.video.base import Video
from lookaway.video.clip import Clip
from lookaway.video.frame import Frame, Pixels
from lookaway.video.limits import VideoError
from lookaway.video.timeline import Timeline

# Formats are detected by content. In a JPEG or TIFF file, additional images are previews or pages, not frames.
_ANIMATION_FORMATS = ("PNG", "WEBP", "GIF", "AVIF")
_IMAGE_FORMATS = (*_ANIMATION_FORMATS, "JPEG", "BMP", "TIFF")


def check_image(file: Path) -> None:
    """Raise `VideoError` unless `file` is a still image within the size limits.

    Only the header is read, because a file of a few kilobytes can decode to gigabytes.
    """
    import PIL.Image

    limits.check_file(file, limits.MAX_IMAGE_BYTES)
    try:
        with PIL.Image.open(file, formats=_IMAGE_FORMATS) as image:
            width, height = image.size
            is_animated = image.format in _ANIMATION_FORMATS and getattr(image, "is_animated", False)
    except PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning:
        raise VideoError(file, f"exceeds the limit of {limits.MAX_PIXELS:,} pixels per frame") from None
    except Exception as error:  # Pillow's parsers raise many exception types.
        raise VideoError(file, getattr(error, "strerror", None) or "not a readable image") from None
    limits.check_frame_size(file, width, height)
    if is_animated:
        raise VideoError(file, "expected a still image, got an animated image")


def decode_image(data: bytes) -> Pixels:
    """Return the RGB pixels of an encoded image. Raises `ValueError` if `data` cannot be decoded.

    No limit is enforced, so `data` must come from `encode_image` or from a file that has passed `check_image`.
    """
    if (rgb := cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)) is None:
        raise ValueError("not a readable image")
    return cast(Pixels, rgb)


def _read_image(file: Path) -> Pixels:
    check_image(file)
    try:
        return decode_image(file.read_bytes())
    except cv2.error, ValueError:
        raise VideoError(file, "not a readable image") from None


class ImageSequence(Video):
    """The image `files` of `clip`, displayed at `clip.fps`."""

    def __init__(self, clip: Clip, files: list[Path]) -> None:
        self.path, self._files = clip.path, files
        self.height, self.width = _read_image(files[0]).shape[:2]
        if clip.fps is None or not 0 < clip.fps < math.inf:
            raise VideoError(clip.path, f"images have no frame rate, so --fps must be greater than 0, got {clip.fps}")
        limits.check_video_extent(clip.path, len(files), self.width * self.height, len(files) / clip.fps, clip.fps)
        self.timeline = Timeline.from_frame_rate(len(files), clip.fps)

    def _iterate_frames(self) -> Generator[Frame]:
        for index, file in enumerate(self._files):
            yield Frame(index, partial(self._read_frame, file))

    def _read_frame(self, file: Path) -> Pixels:
        rgb = _read_image(file)
        height, width = rgb.shape[:2]
        if (width, height) != (self.width, self.height):
            raise VideoError(file, f"{width}x{height} differs from the first frame's size, {self.width}x{self.height}")
        return rgb

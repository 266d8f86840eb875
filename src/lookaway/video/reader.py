"""Opens any supported video source, and returns the frames that a player would display."""

import math
import os
from collections.abc import Iterable
from pathlib import Path

from lookaway.errors import UsageError
from lookaway.video.animated_image import AnimatedImage
from lookaway.video.animation_chunks import is_animated_image
from lookaway.video.base import Video
from lookaway.video.clip import Clip
from lookaway.video.frame import Pixels
from lookaway.video.image_sequence import ImageSequence
from lookaway.video.limits import VideoError
from lookaway.video.video_file import VideoFile


def open_video(clip: Clip) -> Video:
    """Validate `clip` and return it with its size and timeline. Only the first frame is decoded.

    Raises `VideoError` if the clip is missing, truncated, not a video or over a limit.
    """
    try:
        if image_files := clip.list_image_files():
            return ImageSequence(clip, image_files)
        return AnimatedImage(clip.path) if is_animated_image(clip.path, min_frame_count=1) else VideoFile(clip.path)
    except OSError as error:
        raise VideoError(clip.path, str(error.strerror)) from None


def read_frames(path: str | os.PathLike[str], times: Iterable[float], *, fps: float | None = None) -> Pixels:
    """Return the RGB frame that is displayed at each time, as a `uint8` array of shape (times, height, width, 3).

    Args:
        path: A video file, an animated image or a directory of frames.
        times: Seconds from the first frame, in any order. A time after the end gives the last frame.
        fps: The frame rate of a directory of frames. It is ignored for a video file.

    Raises:
        UsageError: A time is negative or not finite.
        LookawayError: The video cannot be read.
    """
    seconds = [float(time) for time in times]
    if invalid_times := [time for time in seconds if not 0 <= time < math.inf]:
        raise UsageError(f"{path}: times must be finite and at least 0, got {invalid_times[0]}")
    return open_video(Clip(Path(path), fps)).read_frames_at(seconds)

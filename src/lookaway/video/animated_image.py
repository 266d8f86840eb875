"""Reads an animated WebP or PNG (APNG) file as a video."""

from collections.abc import Generator
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lookaway.video import limits
from lookaway.video.animation_chunks import read_animation_info
from lookaway.video.base import Video
from lookaway.video.frame import Frame, Pixels
from lookaway.video.timeline import Timeline

if TYPE_CHECKING:
    import PIL.Image


class AnimatedImage(Video):
    """One loop of an animation, timed by the frame delays in the file."""

    def __init__(self, path: Path) -> None:
        info = read_animation_info(path)
        self.path, self.width, self.height = path, info.width, info.height
        limits.check_frame_size(path, self.width, self.height)
        durations = info.frame_durations
        frame_count, total_duration = len(durations), float(sum(durations))
        mean_fps = frame_count / total_duration
        limits.check_video_extent(path, frame_count, self.width * self.height, total_duration, mean_fps)
        if len(set(durations)) == 1:
            self.timeline = Timeline.from_frame_rate(frame_count, float(1 / durations[0]))
        else:
            start_times = [float(time) for time in accumulate(durations[:-1], initial=0)]
            self.timeline = Timeline.from_timestamps(start_times, float(durations[-1]), 0, [])
        self.decode_frames(next)  # Check that the first frame decodes, as `VideoFile` does.

    def _iterate_frames(self) -> Generator[Frame]:
        import PIL.Image

        index = 0
        try:
            with PIL.Image.open(self.path, formats=("PNG", "WEBP")) as image:
                # An APNG may begin with a fallback image that is not part of the animation.
                first_index = 1 if image.info.get("default_image") else 0
                for index in range(len(self.timeline)):
                    image.seek(first_index + index)
                    yield Frame(index, partial(_convert_image_to_rgb, image.copy()))
        except Exception:  # Pillow's decoders raise many exception types.
            raise self._build_decoding_error(index) from None


def _convert_image_to_rgb(image: PIL.Image.Image) -> Pixels:
    """Return 8-bit RGB pixels, with transparent areas composited over black."""
    import PIL.Image

    if image.mode == "I;16":  # Pillow's own conversion clips 16-bit values instead of scaling them.
        image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = PIL.Image.alpha_composite(PIL.Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.array(image.convert("RGB"))

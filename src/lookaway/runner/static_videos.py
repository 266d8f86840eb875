"""Detect a video whose frames are all the same image, which a lenient judge could otherwise pass."""

import asyncio

import cv2
import numpy as np
from numpy.typing import NDArray

from lookaway.perception.pixels import Snapshots
from lookaway.runner.context import CaseContext
from lookaway.runner.store import Store
from lookaway.runner.swapped_videos import load_first_frame_thumbnail
from lookaway.video import Clip

_MAX_PIXEL_DIFFERENCE = 12
"""In grey levels of a thumbnail. It allows for the compression and the rescaling of identical frames."""


async def is_static_video(context: CaseContext, clip: Clip, last_frame_png: bytes, frame_sampler: Snapshots) -> bool:
    """Return whether all frames of `clip` that `frame_sampler` selects are the same image.

    `frame_sampler` is measured only if the cached thumbnail of the first frame matches `last_frame_png`, so other
    videos are not decoded again.
    """
    thumbnail = await asyncio.to_thread(load_first_frame_thumbnail, clip, Store())
    if thumbnail is None or not _matches_thumbnail(last_frame_png, thumbnail):
        return False
    samples = (await context.measure(clip, frame_sampler))[frame_sampler]
    return all(_matches_thumbnail(jpeg, thumbnail) for jpeg in samples.jpegs)


def _matches_thumbnail(encoded_image: bytes, thumbnail: NDArray[np.float32]) -> bool:
    image = np.asarray(cv2.imdecode(np.frombuffer(encoded_image, np.uint8), cv2.IMREAD_COLOR))
    height, width = thumbnail.shape
    pixels = cv2.resize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (width, height), interpolation=cv2.INTER_AREA)
    return float(np.abs(thumbnail - pixels).max()) <= _MAX_PIXEL_DIFFERENCE

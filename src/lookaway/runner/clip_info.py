"""The hash, size and duration of a clip, which are read before any case starts."""

from contextlib import suppress

from pydantic import BaseModel

from lookaway.files import hash_json
from lookaway.runner.store import Store, StoreError
from lookaway.video import Clip, VideoError, open_video

READER_VERSION = 1
"""Part of the cache key of every measurement. Increase it when the reader gives other pixels or times for a file."""


class ClipInfo(BaseModel):
    """The content hash and the displayed size and timing of a clip."""

    sha256: str
    width: int
    height: int
    frame_count: int
    duration: float
    fps: float


def read_clip_info(clip: Clip, store: Store) -> ClipInfo | VideoError:
    """Return the information of `clip`, cached in `store`, or the error that prevents opening it."""
    try:
        sha256 = clip.compute_content_hash()
        key = hash_json(["clip", READER_VERSION, sha256])
        if (info := store.get(key, ClipInfo)) is None:
            video = open_video(clip)
            info = ClipInfo(
                sha256=sha256,
                width=video.width,
                height=video.height,
                frame_count=len(video.timeline),
                duration=video.timeline.duration,
                fps=video.timeline.fps,
            )
            if clip.compute_content_hash() == sha256:  # The file may still be being written.
                with suppress(StoreError):  # A read-only store may still have everything else that the run needs.
                    store.put(key, info)
    except VideoError as error:
        return error
    return info

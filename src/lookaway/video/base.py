"""The interface that every opened video source implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from lookaway.video.frame import Frame, Pixels
from lookaway.video.limits import VideoError
from lookaway.video.timeline import Timeline


class FrameCountMismatchError(Exception):
    """The number of decoded frames differs from the number of packets. The timeline has been corrected."""


class Video(ABC):
    """An opened video source. `width` and `height` are the displayed size, after rotation and aspect correction."""

    path: Path
    width: int
    height: int
    timeline: Timeline
    is_standard_h264 = False
    """Whether the file is an H.264 MP4 that any decoder displays exactly as this reader does."""

    def decode_frames[T](self, consumer: Callable[[Iterator[Frame]], T]) -> T:
        """Call `consumer` with an iterator over the frames in display order, and return its result.

        The timeline is computed from packets, which is cheap. If a different number of frames decodes, the timeline is
        corrected and `consumer` is called again, so it must read `self.timeline` on each call. Raises `VideoError` if
        a frame cannot be decoded.
        """
        try:
            with closing(self._iterate_frames()) as frames:
                return consumer(frames)
        except FrameCountMismatchError:
            with closing(self._iterate_frames()) as frames:
                return consumer(frames)

    def read_frames_at(self, seconds: Sequence[float]) -> Pixels:
        """Return the RGB frame that is displayed at each time in `seconds`, with shape (times, height, width, 3)."""
        pixels = np.empty((len(seconds), self.height, self.width, 3), np.uint8)
        rows_by_frame_index: dict[int, list[int]] = {}

        def select_frames() -> None:
            rows_by_frame_index.clear()
            for row, frame_index in enumerate(self.timeline.find_frame_indices(seconds)):
                rows_by_frame_index.setdefault(frame_index, []).append(row)

        def store_frame(frame: Frame) -> None:
            for row in rows_by_frame_index.get(frame.index, ()):
                pixels[row] = frame.rgb

        def consume_frames(frames: Iterator[Frame]) -> None:
            select_frames()
            for frame in frames:  # A frame count mismatch is detected only at the end, so do not stop early.
                store_frame(frame)

        select_frames()
        if rows_by_frame_index and not self._try_seek_frames(sorted(rows_by_frame_index), store_frame):
            self.decode_frames(consume_frames)
        return pixels

    @abstractmethod
    def _iterate_frames(self) -> Generator[Frame]:
        """Yield every frame in display order."""

    def _build_decoding_error(self, frame_index: int) -> VideoError:
        seconds = self.timeline.times[min(frame_index, len(self.timeline) - 1)]
        return VideoError(self.path, f"damaged: decoding fails at {seconds:.2f} s, after {frame_index} frames")

    def _try_seek_frames(self, indices: list[int], on_frame: Callable[[Frame], None]) -> bool:
        """Call `on_frame` with the frames at `indices`, in any order and from any thread.

        Returns False if only a sequential decode is guaranteed to give the correct pixels.
        """
        return False

"""Fault injection into a user's video.

An occlusion is composited over the video. Meanwhile, the video continues, freezes, restarts or reverses.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from lookaway.errors import LookawayError
from lookaway.files import write_atomically
from lookaway.video import Clip, Frame, Pixels, encode_image, open_video, write_video
from lookaway.world.unseen.fault_injection import TRANSITION_FRAMES, OcclusionTiming, build_frame_specs

_VIDEO_KINDS = ("faithful", "frozen", "reset", "reversed", "never_hidden")
_MIN_SECONDS, _MAX_SECONDS = 2, 8
"""Only the start of a longer video is used."""
_TIMING = OcclusionTiming(frame_count=81, hide_index=31, return_index=55)
_PREROLL_FRAMES = _TIMING.frame_count - 1 - 2 * _TIMING.hide_index
"""The number of source frames before the first output frame. Only the reversed video shows them."""
_MAX_LONG_SIDE = 832
_CARDBOARD_RGB = (179, 134, 79)
_MIN_CHANGED_FRACTION = 0.005
"""The fraction of the pixels that must change during the occlusion."""


class UnsuitableVideoError(LookawayError):
    """A valid video in which an injected fault would not be visible."""


@dataclass(frozen=True)
class CompositedVideos:
    """A build target that writes copies of the video `source` with injected faults to `output_directory`."""

    source: Path
    output_directory: Path
    uses_darkness: bool
    """Whether the occlusion is darkness. Otherwise it is a sheet of cardboard."""

    @property
    def id(self) -> str:
        return self.output_directory.name

    @property
    def first_frame(self) -> Path:
        return self.output_directory / "first_frame.png"

    @property
    def prompt(self) -> str:
        if self.uses_darkness:
            return "The lights go out and the whole picture turns black. After a pause, they come back on."
        return "A sheet of brown cardboard slides in and hides the whole scene. After a pause, it is taken away."

    def get_video_path(self, kind: str) -> Path:
        """Return the path of the video of `kind`."""
        return self.output_directory / f"{kind}.mp4"

    def is_made(self) -> bool:
        return all(path.exists() for path in (self.first_frame, *map(self.get_video_path, _VIDEO_KINDS)))

    def make(self) -> None:
        """Write the videos and their first frame. Raises `UnsuitableVideoError` if `source` is short or static."""
        images, fps = self._read_source()
        first_image, occlusion_start_image, occlusion_end_image = (
            images[_PREROLL_FRAMES + index] for index in (0, _TIMING.hide_index, _TIMING.return_index)
        )
        changed_fraction = min(
            _compute_changed_fraction(image, occlusion_end_image) for image in (first_image, occlusion_start_image)
        )
        if changed_fraction < _MIN_CHANGED_FRACTION:
            raise UnsuitableVideoError(
                f"{self.source}: too little changes in the middle of the video for a frozen copy to differ: "
                f"{changed_fraction:.2%} of the pixels, where {_MIN_CHANGED_FRACTION:.1%} are needed"
            )
        cardboard = _render_cardboard(*first_image.shape[:2])
        for kind in _VIDEO_KINDS:
            occluded_images = (
                self._apply_occlusion(
                    images[_PREROLL_FRAMES + frame_spec.state_index], cardboard, frame_spec.occlusion_step
                )
                for frame_spec in build_frame_specs(kind, _TIMING)
            )
            write_video(self.get_video_path(kind), occluded_images, fps, crf=20)
        write_atomically(self.first_frame, encode_image(first_image, ".png"))

    def _apply_occlusion(self, image: Pixels, cardboard: Pixels, occlusion_step: int) -> Pixels:
        occluded_fraction = occlusion_step / TRANSITION_FRAMES
        if self.uses_darkness:
            return np.asarray(cv2.convertScaleAbs(image, alpha=1 - occluded_fraction), np.uint8)
        edge_column = round(occluded_fraction * image.shape[1])
        return np.hstack([cardboard[:, image.shape[1] - edge_column :], image[:, edge_column:]])

    def _read_source(self) -> tuple[list[Pixels], float]:
        """Return the frames of `source`, resampled to the length of `_TIMING` with its preroll, and their rate."""
        video, frame_count = open_video(Clip(self.source)), _PREROLL_FRAMES + _TIMING.frame_count
        if (seconds := min(video.timeline.duration, _MAX_SECONDS)) < _MIN_SECONDS:
            raise UnsuitableVideoError(
                f"{self.source}: the video must last at least {_MIN_SECONDS} s, got {seconds:.2f} s"
            )
        scale = min(1, _MAX_LONG_SIDE / max(video.width, video.height))
        width, height = (max(2, round(side * scale / 2) * 2) for side in (video.width, video.height))
        times = np.arange(frame_count) * seconds / frame_count

        def resample_frames(frames: Iterator[Frame]) -> list[Pixels]:
            # The timeline is read here, because it is corrected if the decoded frames differ from the packets.
            repeat_counts = Counter(video.timeline.find_frame_indices(times))
            return [
                frame.get_resized_pixels((width, height)) for frame in frames for _ in range(repeat_counts[frame.index])
            ]

        return video.decode_frames(resample_frames), round(frame_count / seconds, 2)


def _render_cardboard(height: int, width: int) -> Pixels:
    shading = 1 + 0.06 * np.sin(np.arange(width) / 4) + np.random.default_rng(0).normal(0, 0.02, (height, width))
    return np.asarray(shading[..., None] * _CARDBOARD_RGB).astype(np.uint8)


def _compute_changed_fraction(first_image: Pixels, second_image: Pixels) -> float:
    return float(np.mean(cv2.absdiff(cv2.blur(first_image, (5, 5)), cv2.blur(second_image, (5, 5))).max(-1) > 20))

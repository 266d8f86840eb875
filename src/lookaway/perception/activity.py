"""Detects blank frames, cuts and frozen video."""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from lookaway.perception.measurement import Measurement, Meter, Reading
from lookaway.perception.pixels import THUMBNAIL_SIZE, compute_correlation, compute_mean_difference
from lookaway.video import Frame, Pixels, Span

_MAX_BLANK_DEVIATION = 1.5
_UNIFORM_FRACTION, _UNIFORM_TOLERANCE_LEVELS = 0.9, 4
_MIN_CHANGE_LEVELS, _MIN_CHANGED_FRACTION = 12, 0.0005
_SAME_VIEW_CORRELATION = 0.75
_MAX_CUT_CORRELATION, _MIN_CUT_DIFFERENCE, _MIN_CUT_RATIO = 0.8, 0.05, 3


class ActivityReading(Reading):
    """Whether and when the content of a video changes."""

    frame_count: int
    blank_frames: int
    cuts: list[float]
    """The time of each cut, in seconds."""
    frozen: bool
    """Whether the content never changes, ignoring blank frames and overall brightness."""
    relit: bool
    """Whether the overall brightness or colour changes."""
    view_left: bool
    """Whether any frame shows a different view from the first frame."""
    still_from: float
    """The start of the longest run of unchanged frames, in seconds."""
    still_share: float
    """The length of that run, as a fraction of the non-blank frames."""


class _ActivityThumbnail:
    def __init__(self, frame: Frame) -> None:
        rgb = frame.get_resized_pixels(THUMBNAIL_SIZE)
        self.grey = cast(Pixels, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
        # The blur removes compression noise.
        channels = cv2.blur(rgb, (5, 5))[::2, ::2].reshape(-1, 3).T.astype(np.float32, order="C")
        self.channel_means = channels.mean(axis=1)
        self.centred_channels = channels - self.channel_means[:, None]
        self.contrast = (self.centred_channels**2).sum(axis=1)

    def is_uniform(self) -> bool:
        return bool(
            np.mean(np.abs(self.grey - np.median(self.grey[::4, ::4])) <= _UNIFORM_TOLERANCE_LEVELS) > _UNIFORM_FRACTION
        )

    def differs_from(self, other: _ActivityThumbnail) -> bool:
        """Return whether the content differs from `other`.

        Each channel's gain and offset are removed first, so a static image that fades or flashes counts as unchanged.
        """
        low_contrast, high_contrast = sorted((self, other), key=lambda thumbnail: float(thumbnail.contrast.sum()))
        covariance = (high_contrast.centred_channels * low_contrast.centred_channels).sum(axis=1)
        gain = np.maximum(0, covariance / (high_contrast.contrast + 1e-6))
        residual = np.abs(low_contrast.centred_channels - gain[:, None] * high_contrast.centred_channels).max(axis=0)
        return bool(np.mean(residual > _MIN_CHANGE_LEVELS) > _MIN_CHANGED_FRACTION)


class _FrameGroupStatistics:
    """Running statistics of a subset of a video's frames."""

    def __init__(self, slot: int, first_thumbnail: _ActivityThumbnail) -> None:
        self.first_thumbnail = self._reference_thumbnail = first_thumbnail
        self.frame_count, self.has_changed, self.has_brightness_change, self.has_left_view = 0, False, False, False
        self.longest_static_run = self._static_run = (0, slot)
        """The frame count and the first slot of the longest run of unchanged frames."""

    def add_frame(self, slot: int, thumbnail: _ActivityThumbnail) -> None:
        self.frame_count += 1
        if thumbnail.differs_from(self._reference_thumbnail):
            self.has_changed, self._reference_thumbnail, self._static_run = True, thumbnail, (0, slot)
        self._static_run = (self._static_run[0] + 1, self._static_run[1])
        self.longest_static_run = max(self.longest_static_run, self._static_run)
        self.has_brightness_change |= bool(
            np.abs(thumbnail.channel_means - self.first_thumbnail.channel_means).max() > _MIN_CHANGE_LEVELS
        )
        self.has_left_view = (
            self.has_left_view
            or compute_correlation(self.first_thumbnail.grey, thumbnail.grey) < _SAME_VIEW_CORRELATION
        )


@dataclass(frozen=True)
class Activity(Measurement[ActivityReading]):
    """Counts blank frames, and detects cuts and frozen content."""

    cache_name = "Activity"
    method = "every frame at 192x108, against earlier ones"

    def meter(self, span: Span) -> Meter[ActivityReading]:
        groups_by_uniformity: dict[bool, _FrameGroupStatistics] = {}
        transitions: list[tuple[int, float, bool]] = []
        previous_grey = None
        for slot, index in enumerate(span.frames):
            thumbnail = _ActivityThumbnail((yield index))
            if cv2.meanStdDev(thumbnail.grey)[1].item() < _MAX_BLANK_DEVIATION:
                continue
            group = groups_by_uniformity.setdefault(thumbnail.is_uniform(), _FrameGroupStatistics(slot, thumbnail))
            group.add_frame(slot, thumbnail)
            if previous_grey is not None:
                frame_difference = compute_mean_difference(previous_grey, thumbnail.grey)
                is_dissimilar = (
                    frame_difference > _MIN_CUT_DIFFERENCE
                    and compute_correlation(previous_grey, thumbnail.grey) < _MAX_CUT_CORRELATION
                )
                transitions.append((slot, frame_difference, is_dissimilar))
            previous_grey = thumbnail.grey
        # Unchanging, nearly uniform frames among ordinary frames are blank frames with a watermark.
        if len(groups_by_uniformity) == 2 and not groups_by_uniformity[True].has_changed:
            del groups_by_uniformity[True]
        groups = groups_by_uniformity.values()
        non_blank_count = sum(group.frame_count for group in groups)
        static_frame_count, static_start_slot = max((group.longest_static_run for group in groups), default=(0, 0))
        return ActivityReading(
            frame_count=len(span.frames),
            blank_frames=len(span.frames) - non_blank_count,
            cuts=[round(slot / span.fps, 3) for slot in _find_cuts(transitions)],
            frozen=not any(group.has_changed for group in groups),
            relit=any(group.has_brightness_change for group in groups),
            view_left=any(group.has_left_view for group in groups),
            still_from=static_start_slot / span.fps,
            still_share=static_frame_count / non_blank_count if non_blank_count else 1,
        )


def _find_cuts(transitions: list[tuple[int, float, bool]]) -> list[int]:
    """Return the slots of the cuts. Each of `transitions` is a tuple `(slot, frame_difference, is_dissimilar)`.

    A cut is a dissimilar transition with a much larger difference than its neighbours, which excludes a fast pan.
    """
    differences = [frame_difference for _, frame_difference, _ in transitions]

    def get_typical_difference(index: int) -> float:
        # Use the second largest: a flash has two large differences, and repeated frames have none.
        start = max(0, min(index - 4, len(differences) - 9))
        return sorted([0, 0, *differences[start:index], *differences[index + 1 : start + 9]])[-2]

    return [
        slot
        for index, (slot, frame_difference, is_dissimilar) in enumerate(transitions)
        if is_dissimilar and frame_difference > _MIN_CUT_RATIO * get_typical_difference(index)
    ]

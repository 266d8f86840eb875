"""The odometry's entry point, which divides a video into shots and selects keyframes."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lookaway.perception.odometry.feature_tracking import MIN_TRACKS, FeatureTracker, FeatureTracks
from lookaway.perception.odometry.sliding_window import FocalLengthEstimate, KeyframeWindow
from lookaway.perception.odometry.trajectory import CameraTrajectory, TrackedShot, build_trajectory

DEFAULT_FOCAL = 0.8  # A fraction of the longer side: a field of view of 64 degrees.
DEFAULT_FOCAL_WEIGHT = 500.0  # The prior weight of its logarithm. It is large, since track errors are correlated.
KNOWN_FOCAL_WEIGHT = 1e9
KEYFRAME_FLOW = 48.0  # The median flow since the last keyframe, in pixels.
KEYFRAME_RESIDUAL_FLOW = 12.0  # The median flow minus the common shift, which is mostly parallax.
KEYFRAME_TRACK_FRACTION = 0.7  # The fraction of the last keyframe's tracks that remain.
KEYFRAME_SECONDS = 1.0
CUT_TRACK_FRACTION = 0.15  # Across a cut, a few tracks match a similar patch by chance.


class VisualOdometry:
    """Estimates the camera trajectory of frames that arrive at `fps`. It holds one downscaled frame at a time.

    `focal` is the focal length as a fraction of the width. If it is None, it is estimated.

    Raises:
        ValueError: `fps` is not finite and positive.
    """

    def __init__(self, fps: float, focal: float | None = None) -> None:
        if not 0 < fps < math.inf:
            raise ValueError(f"fps must be finite and greater than 0, got {fps}")
        self._fps, self._focal = fps, focal
        self._frame_count = 0
        self._shots: list[TrackedShot] = []
        self._window: KeyframeWindow | None = None
        self._frames: list[FeatureTracks] = []  # The last keyframe and the frames after it.

    def add_frame(self, grey: NDArray[np.uint8], masks: ArrayLike = ()) -> None:
        """Add the next greyscale frame `grey`. `masks` are boxes to ignore, as fractions of the image size."""
        if self._frame_count == 0:
            self._tracker = FeatureTracker(*grey.shape)
            self._focal_estimate = FocalLengthEstimate(
                math.log(DEFAULT_FOCAL * max(self._tracker.size)), DEFAULT_FOCAL_WEIGHT
            )
            if self._focal:
                self._focal_estimate = FocalLengthEstimate(
                    math.log(self._focal * self._tracker.size[0]), KNOWN_FOCAL_WEIGHT
                )
        tracks = self._tracker.track_frame(grey, masks)
        if self._window and len(tracks) >= max(MIN_TRACKS, CUT_TRACK_FRACTION * len(self._frames[-1])):
            self._frames.append(tracks)
            if self._needs_keyframe():
                self._frames[-1] = self._tracker.remove_tracks(self._window.find_moving_tracks(tracks))
                keyframe = self._tracker.replenish_tracks()
                self._shots[-1].intervals.extend(self._window.add_keyframe(self._frames[1:], keyframe))
                self._frames = [keyframe]
        else:
            self._end_shot()
            self._start_shot()
        self._frame_count += 1

    def compute_trajectory(self) -> CameraTrajectory:
        """End the last shot, and return the poses of all the frames that were added."""
        if self._frame_count == 0:
            return build_trajectory([], 0, self._fps, DEFAULT_FOCAL, 1)
        self._end_shot()
        return build_trajectory(
            self._shots, self._frame_count, self._fps, math.exp(self._focal_estimate.log_focal), self._tracker.size[0]
        )

    def _needs_keyframe(self) -> bool:
        keyframe, latest_tracks = self._frames[0], self._frames[-1]
        keyframe_rows, latest_rows = keyframe.find_common_rows(latest_tracks)
        flow = latest_tracks.pixels[latest_rows] - keyframe.pixels[keyframe_rows]
        return bool(
            np.median(np.linalg.norm(flow, axis=1)) > KEYFRAME_FLOW
            or np.median(np.linalg.norm(flow - np.median(flow, axis=0), axis=1)) > KEYFRAME_RESIDUAL_FLOW
            or len(latest_tracks) < max(2 * MIN_TRACKS, KEYFRAME_TRACK_FRACTION * len(keyframe))
            or len(self._frames) > KEYFRAME_SECONDS * self._fps
        )

    def _start_shot(self) -> None:
        keyframe = self._tracker.replenish_tracks()
        if len(keyframe) >= MIN_TRACKS:
            self._window, self._frames = KeyframeWindow(keyframe, self._focal_estimate), [keyframe]
            self._shots.append(TrackedShot(self._frame_count, []))

    def _end_shot(self) -> None:
        if self._window:
            if len(self._frames) > 1:
                self._shots[-1].intervals.extend(self._window.add_keyframe(self._frames[1:], self._frames[-1]))
            self._shots[-1].intervals.extend(self._window.flush_intervals())
        self._window = None

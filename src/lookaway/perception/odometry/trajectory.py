"""Composes the motions between keyframes into one smooth trajectory with one focal length and one scale."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from lookaway.perception.odometry.feature_tracking import FloatArray

NEAR_DEPTH = 0.5
SMOOTHING_SECONDS = 0.06


@dataclass(frozen=True)
class CameraTrajectory:
    """One camera pose for each frame.

    Monocular video does not determine the scale. As in MegaSaM, the nearest few percent of the scene have depth 0.5.
    """

    cam_c2w: NDArray[np.float32]
    """Camera-to-world matrices with shape (n, 4, 4): x right, y down, z forward. The first is the identity."""
    tracked: NDArray[np.bool_]
    """False for each frame whose pose could not be estimated, and repeats the previous pose."""
    focal: float
    """The focal length, as a fraction of the width."""


@dataclass(frozen=True)
class KeyframeInterval:
    """The frames after one keyframe, up to and including the next keyframe."""

    poses: FloatArray
    """The rotation vector and centre of each frame in the first keyframe's axes, with shape (frames, 6)."""
    focal: float
    """The focal length that `poses` assume, in pixels."""
    near_inverse_depth: float
    """The inverse depth of the near part of the scene."""


@dataclass(frozen=True)
class TrackedShot:
    """Consecutive frames that are connected by tracks, from the frame index `start`."""

    start: int
    intervals: list[KeyframeInterval]


def build_trajectory(
    shots: list[TrackedShot], frame_count: int, fps: float, focal: float, width: int
) -> CameraTrajectory:
    """Return the trajectory of `frame_count` frames at `fps` from `shots`. `focal` and `width` are in pixels."""
    poses = np.tile(np.eye(4), (frame_count, 1, 1))
    tracked = np.zeros(frame_count, bool)
    for shot in shots:
        # The first frame of a later shot has no known relation to the frame before it.
        if shot.start == 0:
            tracked[0] = bool(shot.intervals) or frame_count == 1
        if shot.intervals:
            motions = _compute_frame_motions(shot.intervals, fps, focal)
            frames = slice(shot.start + 1, shot.start + 1 + len(motions))
            poses[frames, :3, :3], poses[frames, :3, 3] = (
                Rotation.from_rotvec(motions[:, :3]).as_matrix(),
                motions[:, 3:],
            )
            tracked[frames] = True
    for index in range(1, frame_count):
        poses[index] = poses[index - 1] @ poses[index]
    return CameraTrajectory(poses.astype(np.float32), tracked, focal / width)


def _compute_frame_motions(intervals: list[KeyframeInterval], fps: float, focal: float) -> FloatArray:
    """Return the motion from each frame to the next, in the axes of the earlier frame."""
    interval_motions = []
    for interval in intervals:
        # Correct for the provisional focal length, whose error is equivalent to a scaling along the optical axis.
        focal_ratio = focal / interval.focal
        poses = np.vstack(
            [np.zeros(6), interval.poses * [1 / focal_ratio, 1 / focal_ratio, 1, 1 / focal_ratio, 1 / focal_ratio, 1]]
        )
        rotations = Rotation.from_rotvec(poses[:, :3])
        inverse_rotations = rotations[:-1].inv()
        interval_motions.append(
            np.hstack(
                [
                    (inverse_rotations * rotations[1:]).as_rotvec(),
                    inverse_rotations.apply(np.diff(poses[:, 3:], axis=0)),
                ]
            )
        )
    motions = np.vstack(interval_motions)
    if near_inverse_depths := [interval.near_inverse_depth for interval in intervals if interval.poses[:, 3:].any()]:
        motions[:, 3:] *= np.mean(near_inverse_depths) * NEAR_DEPTH
    # Reflection at the ends preserves the sum, so smoothing removes jitter without changing the net motion.
    return np.asarray(gaussian_filter1d(motions, SMOOTHING_SECONDS * fps, axis=0, mode="reflect"))

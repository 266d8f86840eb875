"""Compare an estimated camera trajectory with the true trajectory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lookaway.suites.prowbench.alignment import Alignment
from lookaway.world.geometry import FloatArray, compute_norm

_MIN_TRANSLATION_METRES, _MIN_ROTATION_DEGREES = 0.05, 0.5
"""The true camera is static if it stays below both limits."""
_MIN_FOLLOWED_ROTATION_DEGREES, _MIN_FOLLOWED_FRACTION = 5, 0.1
_OPENCV_AXES = np.diag([1.0, -1, -1, 1])


@dataclass(frozen=True)
class Trajectory:
    """A camera's pose at each scored instant."""

    to_world: FloatArray
    """Camera-to-world matrices in the record's axes, with any origin and scale."""
    near_depth: float | None = None
    """The depth of the nearest parts of the scene, in the unit of `to_world`."""

    @classmethod
    def from_opencv(cls, to_world: NDArray[np.float32], near_depth: float | None = None) -> Trajectory:
        """Return the trajectory of the camera-to-world matrices `to_world`, which use OpenCV's axes."""
        return cls(to_world.astype(float) @ _OPENCV_AXES, near_depth)

    @cached_property
    def relative_poses(self) -> FloatArray:
        """Each pose relative to the first pose."""
        return np.asarray(np.linalg.inv(self.to_world[0]) @ self.to_world)


def get_true_trajectory(alignment: Alignment) -> Trajectory:
    """Return the record's camera trajectory at the instants of `alignment`."""
    truth = alignment.truth
    near_depth = truth.visibility.near_depth if truth.visibility else None
    return Trajectory(truth.camera.to_world[alignment.record_frames], near_depth)


def has_translation(reference: Trajectory) -> bool:
    """Return whether the true trajectory `reference`, which is in metres, leaves its initial position."""
    return bool(compute_norm(reference.relative_poses[:, :3, 3]).max() >= _MIN_TRANSLATION_METRES)


def _compute_rotation_angles(first_poses: FloatArray, second_poses: FloatArray) -> FloatArray:
    trace = np.sum(first_poses[..., :3, :3] * second_poses[..., :3, :3], (-1, -2))
    return np.asarray(np.degrees(np.arccos(np.clip((trace - 1) / 2, -1, 1))))


def _compute_max_rotation(trajectory: Trajectory) -> float:
    return float(_compute_rotation_angles(trajectory.relative_poses, np.eye(4)).max())


def is_static(reference: Trajectory) -> bool:
    """Return whether the true trajectory `reference` neither translates nor rotates."""
    return not has_translation(reference) and _compute_max_rotation(reference) < _MIN_ROTATION_DEGREES


def ignores_rotation(reference: Trajectory, estimate: Trajectory) -> bool:
    """Return whether the true camera `reference` rotates in place, while `estimate` hardly rotates at all."""
    true_angle = _compute_max_rotation(reference)
    is_rotation_only = not has_translation(reference) and true_angle >= _MIN_FOLLOWED_ROTATION_DEGREES
    return is_rotation_only and _compute_max_rotation(estimate) < _MIN_FOLLOWED_FRACTION * true_angle


def has_opencv_axes(reference: Trajectory, estimate: Trajectory) -> bool:
    """Return whether `estimate` fits `reference` much better when it is read in OpenCV's axes.

    Most TUM files use those axes, and the format does not record them.
    """
    error = compute_camera_errors(reference, estimate)["cammc"]
    converted_error = compute_camera_errors(reference, Trajectory(estimate.to_world @ _OPENCV_AXES))["cammc"]
    return error > 0.1 and converted_error < error / 3


def compute_camera_errors(reference: Trajectory, estimate: Trajectory) -> dict[str, float]:
    """Return the camera metrics of `estimate` against `reference` by metric id, omitting those that are undefined."""
    true_poses, estimated_poses = reference.relative_poses, estimate.relative_poses
    true_positions, estimated_positions = true_poses[:, :3, 3], estimated_poses[:, :3, 3]
    true_scaled, estimated_scaled = (
        positions / (compute_norm(positions).max() + 1e-9) for positions in (true_positions, estimated_positions)
    )
    angles, distances = (
        _compute_rotation_angles(true_poses, estimated_poses),
        compute_norm(true_scaled - estimated_scaled),
    )
    errors = {
        "rot": angles.mean(),
        "trans": distances.mean(),
        "cammc": np.sqrt(np.sum((true_poses - estimated_poses)[:, :3, :3] ** 2, (1, 2)) + distances**2).mean(),
    }
    parallax = estimated_positions / estimate.near_depth if estimate.near_depth else None
    if has_translation(reference):
        errors |= {"moving_trans": errors["trans"], "moving_cammc": errors["cammc"]}
    elif is_static(reference):
        errors["drift"] = np.hypot(
            angles, 0 if parallax is None else np.degrees(np.arctan(compute_norm(parallax)))
        ).mean()
    if parallax is not None and reference.near_depth:
        errors["depth_trans"] = compute_norm(true_positions / reference.near_depth - parallax).mean()
    return {metric_id: float(value) for metric_id, value in errors.items()}

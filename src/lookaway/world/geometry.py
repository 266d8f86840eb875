"""Vector and transform functions.

Lengths are in metres and angles in degrees. Coordinates are right-handed with +Y up. An object faces, and a camera
looks along, its local -Z axis.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from lookaway.errors import LookawayError

FloatArray = NDArray[np.floating[Any]]
BoolArray = NDArray[np.bool_]
Vector = tuple[float, float, float]

UP = np.array([0.0, 1.0, 0.0])
MAX_METRES = 10_000_000
"""The limit on coordinates: much larger than any scene, and small enough that arithmetic cannot overflow."""


def stack_vectors(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> FloatArray:
    """Broadcast `x`, `y` and `z`, and return them as (..., 3) vectors."""
    return np.stack(np.broadcast_arrays(x, y, z), -1).astype(float)


def compute_rotation(euler_angles: ArrayLike) -> FloatArray:
    """Return (..., 3, 3) rotation matrices for (..., 3) `euler_angles`.

    The angles are yaw (positive turns left), pitch (positive raises the front) and roll (positive raises the right
    side).
    """
    radians = np.moveaxis(np.radians(np.asarray(euler_angles, float)), -1, 0)
    (cos_yaw, cos_pitch, cos_roll), (sin_yaw, sin_pitch, sin_roll) = np.cos(radians), np.sin(radians)
    rows = [
        [
            cos_yaw * cos_roll + sin_yaw * sin_pitch * sin_roll,
            sin_yaw * sin_pitch * cos_roll - cos_yaw * sin_roll,
            sin_yaw * cos_pitch,
        ],
        [cos_pitch * sin_roll, cos_pitch * cos_roll, -sin_pitch],
        [
            cos_yaw * sin_pitch * sin_roll - sin_yaw * cos_roll,
            sin_yaw * sin_roll + cos_yaw * sin_pitch * cos_roll,
            cos_yaw * cos_pitch,
        ],
    ]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def compose_transform(axes: ArrayLike, position: ArrayLike) -> FloatArray:
    """Return (..., 4, 4) transforms from (..., 3, 3) `axes` and a (..., 3) `position`."""
    matrix = np.zeros((*np.broadcast_shapes(np.shape(axes)[:-2], np.shape(position)[:-1]), 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = axes, position, 1
    return matrix


def transform_points(matrix: FloatArray, points: ArrayLike) -> FloatArray:
    """Return (..., 3) `points` transformed by the (..., 4, 4) `matrix`."""
    rotated_points = (matrix[..., :3, :3] @ np.asarray(points, float)[..., None])[..., 0]
    transformed_points: FloatArray = rotated_points + matrix[..., :3, 3]
    return transformed_points


def compute_norm(vectors: ArrayLike) -> FloatArray:
    """Return the Euclidean norms of `vectors` along its last axis."""
    lengths: FloatArray = np.linalg.norm(np.asarray(vectors, float), axis=-1)
    return lengths


def normalise_vectors(vectors: FloatArray) -> FloatArray:
    """Return `vectors` scaled to unit length. A zero vector stays zero."""
    return vectors / np.maximum(compute_norm(vectors)[..., None], 1e-12)


def compute_forward_vector(yaw: ArrayLike) -> FloatArray:
    """Return the horizontal unit vector that an object with this `yaw` faces."""
    radians = np.radians(np.asarray(yaw))
    return np.stack([-np.sin(radians), np.zeros_like(radians), -np.cos(radians)], -1)


def compute_yaw(direction: FloatArray) -> FloatArray:
    """Return the yaw of an object that faces along `direction`."""
    yaw: FloatArray = np.degrees(np.arctan2(-direction[..., 0], -direction[..., 2]))
    return yaw


def wrap_degrees(degrees: ArrayLike) -> FloatArray:
    """Return `degrees` wrapped to the range [-180, 180)."""
    wrapped_degrees: FloatArray = (np.asarray(degrees, float) + 180) % 360 - 180
    return wrapped_degrees


def compute_look_at(eye: FloatArray, target: FloatArray) -> FloatArray:
    """Return the camera-to-world transform of an upright camera at `eye` that looks at `target`."""
    backward = normalise_vectors(eye - target)
    right = normalise_vectors(np.cross(UP, backward) + np.array([1e-9, 0, 0]))
    return compose_transform(np.stack([right, np.cross(backward, right), backward], -1), eye)


def smoothstep(fraction: ArrayLike) -> FloatArray:
    """Return the cubic ease-in, ease-out curve at `fraction`, which is clamped to [0, 1]."""
    clipped = np.clip(np.asarray(fraction, float), 0, 1)
    eased: FloatArray = clipped * clipped * (3 - 2 * clipped)
    return eased


def smooth_over_time(values: FloatArray, sigma_frames: float) -> FloatArray:
    """Return `values` filtered along the time axis (axis 0) by a Gaussian of width `sigma_frames`."""
    from scipy.ndimage import gaussian_filter1d  # Imported lazily, because scoring does not need it.

    smoothed_values: FloatArray = gaussian_filter1d(values, sigma_frames, axis=0, mode="nearest")
    return smoothed_values


def convert_from_quaternions(quaternions: ArrayLike, source: object) -> FloatArray:
    """Return rotation matrices for (n, 4) `quaternions` in x, y, z, w order, which need not be normalised.

    Raises `LookawayError`, naming `source` and the frame, if a quaternion is zero or not finite.
    """
    components = np.asarray(quaternions, float)
    max_components = np.abs(components).max(-1)
    if (invalid_frames := np.flatnonzero(~((max_components > 1e-12) & (max_components < 1e150)))).size:
        raise LookawayError(f"{source}: frame {invalid_frames[0]}: the quaternion is zero or not finite")
    axes: FloatArray = Rotation.from_quat(components).as_matrix()
    return axes


def convert_to_quaternions(matrices: FloatArray) -> FloatArray:
    """Return the rotations of (n, 4, 4) `matrices` as canonical x, y, z, w quaternions, ignoring scale."""
    axes = np.swapaxes(normalise_vectors(np.swapaxes(matrices[:, :3, :3], 1, 2)), 1, 2)
    quaternions: FloatArray = Rotation.from_matrix(axes).as_quat(canonical=True)
    return quaternions

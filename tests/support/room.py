"""Render a synthetic, textured room from known camera-to-world poses (x right, y down, z forward)."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

Poses = NDArray[np.float64]
GreyImage = NDArray[np.uint8]

NEAR_CORNER, FAR_CORNER = np.array([[-5], [-2.5], [-6]], np.float32), np.array([[5], [1.5], [10]], np.float32)
TEXTURE_SIZE = 1024


@cache
def create_texture(seed: int) -> GreyImage:
    """Return a square texture that sums Gaussian noise at four spatial frequencies."""
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(
            rng.standard_normal((grid_size, grid_size), np.float32),
            (TEXTURE_SIZE, TEXTURE_SIZE),
            interpolation=cv2.INTER_CUBIC,
        )
        for grid_size in (16, 40, 100, 200)
    ]
    return np.asarray((128 + 22 * np.sum(layers, axis=0)).clip(0, 255), np.uint8)


def render_view(
    pose: Poses,
    size: tuple[int, int] = (384, 216),
    focal: float = 0.8,
    seed: int = 0,
    spheres: Sequence[Sequence[float]] = (),
) -> GreyImage:
    """Return the greyscale image of a camera at `pose`.

    `focal` is the focal length as a fraction of the image width. Each of `spheres` is (x, y, z, radius).
    """
    width, height = size
    x, y = np.meshgrid(np.arange(width) - (width - 1) / 2, np.arange(height) - (height - 1) / 2)
    pixels = np.stack([x, y, np.full_like(x, focal * width)]).reshape(3, -1)
    rays, centre = (pose[:3, :3] @ pixels).astype(np.float32), pose[:3, 3:].astype(np.float32)
    rays /= np.linalg.norm(rays, axis=0)
    distances = 1 / (rays / (np.where(rays > 0, FAR_CORNER, NEAR_CORNER) - centre)).max(axis=0)
    surface_points = centre + rays * distances
    for *position, radius in spheres:
        offset = np.array(position, np.float32)[:, None] - centre
        projected_distances = (offset * rays).sum(axis=0)
        discriminants = projected_distances**2 - (offset**2).sum() + radius**2
        sphere_distances = projected_distances - np.sqrt(np.abs(discriminants))
        is_hit = (discriminants > 0) & (sphere_distances > 0) & (sphere_distances < distances)
        distances[is_hit] = sphere_distances[is_hit]
        surface_points[:, is_hit] = 2 * (rays[:, is_hit] * sphere_distances[is_hit] - offset)
    # An oblique projection maps the points of every surface to coordinates in one texture.
    projection = np.array([[45, 20, 30], [-20, 45, 30]], np.float32)
    u, v = (projection @ surface_points + TEXTURE_SIZE / 2).reshape(2, height, width)
    return np.asarray(cv2.remap(create_texture(seed), u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT), np.uint8)


def build_trajectory(*segments: tuple[int, Sequence[float], Sequence[float]]) -> Poses:
    """Return the camera poses along `segments`, starting with the identity.

    Each segment is (frame count, rotation vector in degrees, translation), in the camera's axes.
    """
    poses = [np.eye(4)]
    for frame_count, rotation, translation in segments:
        step_transform = np.eye(4)
        step_transform[:3, :3] = Rotation.from_rotvec(np.divide(rotation, frame_count), degrees=True).as_matrix()
        step_transform[:3, 3] = np.divide(translation, frame_count)
        for _ in range(frame_count):
            poses.append(poses[-1] @ step_transform)
    return np.array(poses)

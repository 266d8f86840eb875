"""The inconsistency between two simultaneous views, over the surfaces that both show according to the true depth."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lookaway.perception.measurement import Derivation
from lookaway.perception.met3r import DistanceReading
from lookaway.video import decode_image

_MIN_OVERLAP_FRACTION, _DEPTH_TOLERANCE = 0.02, 0.05


@dataclass(frozen=True)
class Viewpoint:
    """A generated image, with the ground-truth camera and depth of the same instant."""

    png: bytes
    crop: tuple[float, ...]
    """The region of the camera's image that `png` shows: x, y, width and height, as fractions."""
    depth: bytes
    """The float32 depth in metres over the camera's whole image, at the resolution of `png`. The sky is 0."""
    intrinsics: tuple[float, ...]
    """fx, fy, cx, cy, as fractions of the image size."""
    to_world: tuple[float, ...]
    """The 4x4 camera-to-world matrix in row-major order. The camera looks along -Z."""


@dataclass(frozen=True)
class DepthReprojectionDistance(Derivation[DistanceReading]):
    """For each of `pairs`, 1 minus the cosine similarity of local colour and contrast, from 0 to 2.

    A blank image is uncorrelated with every other image, so its distance is 1.
    """

    cache_name = "DepthDisagreement"
    method = "colour features at two scales, matched through the record's depth"
    pairs: tuple[tuple[Viewpoint, Viewpoint], ...]

    def derive(self) -> DistanceReading:
        views = {viewpoint: _DepthView(viewpoint) for pair in self.pairs for viewpoint in pair}
        distances_by_pair = [
            [
                distance
                for source, target in (pair, pair[::-1])
                if (distance := views[source].compute_distance(views[target])) is not None
            ]
            for pair in self.pairs
        ]
        return DistanceReading(
            values=[float(np.mean(distances)) if distances else None for distances in distances_by_pair]
        )


class _DepthView:
    def __init__(self, viewpoint: Viewpoint) -> None:
        image = decode_image(viewpoint.png)
        self.size = np.array(image.shape[1::-1])
        self.depth = np.frombuffer(viewpoint.depth, np.float32).reshape(image.shape[:2])
        self.focal, self.principal_point = np.reshape(viewpoint.intrinsics, (2, 2)) * ((1, -1), (1, 1))
        self.crop_origin, self.crop_size = np.reshape(viewpoint.crop, (2, 2))
        self.to_world = np.reshape(viewpoint.to_world, (4, 4))
        lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab).astype(np.float32)
        self.features = np.dstack([cv2.GaussianBlur(lab, (0, 0), sigma) for sigma in (1.5, 4)])

    def compute_distance(self, other: _DepthView) -> float | None:
        """Return the feature distance over the points that are also visible in `other`, or None if there are few."""
        rows, columns = np.nonzero(self.depth[::2, ::2])
        depth = self.depth[2 * rows, 2 * columns]
        source_positions = (2 * np.stack([columns, rows], -1) + 0.5) / self.size
        points = np.column_stack(
            [(source_positions - self.principal_point) / self.focal * depth[:, None], -depth, np.ones_like(depth)]
        )
        target_points = points @ (np.linalg.inv(other.to_world) @ self.to_world).T
        target_depth = np.maximum(-target_points[:, 2], 1e-6)
        target_positions = other.principal_point + other.focal * target_points[:, :2] / target_depth[:, None]
        is_covisible = self._is_inside_crop(source_positions) & other._is_inside_crop(target_positions)
        is_covisible[is_covisible] = (
            np.abs(other._sample_pixels(other.depth, target_positions[is_covisible]) / target_depth[is_covisible] - 1)
            < _DEPTH_TOLERANCE
        )
        if 4 * is_covisible.sum() < _MIN_OVERLAP_FRACTION * self.depth.size:
            return None
        source_features = self._sample_features(source_positions[is_covisible])
        target_features = other._sample_features(target_positions[is_covisible])
        return 1 - float(np.mean(np.sum(source_features * target_features, -1)))

    def _is_inside_crop(self, positions: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(((positions >= self.crop_origin) & (positions < self.crop_origin + self.crop_size)).all(-1))

    def _sample_pixels(self, image: NDArray[Any], positions: NDArray[Any]) -> NDArray[Any]:
        columns, rows = np.clip(positions * self.size, 0, self.size - 1).astype(int).T
        return np.asarray(image[rows, columns])

    def _sample_features(self, positions: NDArray[Any]) -> NDArray[Any]:
        features = self._sample_pixels(self.features, (positions - self.crop_origin) / self.crop_size)
        features -= features.mean(0)
        return np.asarray(features / (np.linalg.norm(features, axis=1, keepdims=True) + 0.5))

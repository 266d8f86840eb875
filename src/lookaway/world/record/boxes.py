"""Project the bounding box of an entity into a camera's image, ignoring occlusion."""

from itertools import combinations, product

import numpy as np

from lookaway.world.geometry import BoolArray, FloatArray
from lookaway.world.record.model import CameraTrack, Entity, Record

_CORNER_INDICES = np.array(list(product((0, 3), (1, 4), (2, 5))))
"""For each corner, its indices into the concatenated minimum and maximum coordinates."""
EDGES = np.array([(first, second) for first, second in combinations(range(8), 2) if (first ^ second).bit_count() == 1])
_MIN_SIDE_PIXELS = 2


def compute_corners(low: FloatArray, high: FloatArray) -> FloatArray:
    """Return the (..., 8, 3) corners of the axis-aligned boxes from `low` to `high`."""
    return np.concatenate([low, high], -1)[..., _CORNER_INDICES]


def project_boxes(entity: Entity, camera: CameraTrack, near: float = 0.001) -> FloatArray:
    """Return the (frames, 4) boxes of `entity` in `camera` as x0, y0, x1, y1, not clipped to the image.

    A row is NaN if the entity does not exist or is entirely behind the `near` plane.
    """
    to_camera = camera.to_camera @ entity.matrices
    points = to_camera[:, :3, :3] @ np.swapaxes(compute_corners(entity.low, entity.high), 1, 2) + to_camera[:, :3, 3:]
    points = np.ascontiguousarray(points.transpose(1, 2, 0))  # NumPy is slow if the last axis is short.
    in_front = -points[2] > near
    boxes, any_in_front = _project_bounds(points, in_front, camera.intrinsics), in_front.any(0)
    if (is_clipped := any_in_front & ~in_front.all(0)).any():
        points, in_front = points[..., is_clipped], in_front[:, is_clipped]
        start = points[:, EDGES[:, 0]]
        end = points[:, EDGES[:, 1]]
        crosses = in_front[EDGES[:, 0]] != in_front[EDGES[:, 1]]
        crossings = start + (-near - start[2]) / np.where(crosses, end[2] - start[2], 1) * (end - start)
        boxes[is_clipped] = _project_bounds(
            np.hstack([points, crossings]), np.vstack([in_front, crosses]), camera.intrinsics[is_clipped]
        )
    boxes[~(any_in_front & entity.visible)] = np.nan
    return boxes


def compute_ground_truth_boxes(record: Record, entity: Entity, camera: CameraTrack) -> FloatArray:
    """Return PROWBench's ground-truth boxes of `entity` in `camera`, clipped to the image size of `record`.

    A row is NaN unless the box is at least two pixels wide and high.
    """
    boxes: FloatArray = np.clip(project_boxes(entity, camera), 0, [record.width, record.height] * 2)
    boxes[~(boxes[:, 2:] - boxes[:, :2] >= _MIN_SIDE_PIXELS).all(1)] = np.nan
    return boxes


def _project_bounds(points: FloatArray, is_included: BoolArray, intrinsics: FloatArray) -> FloatArray:
    fx, fy, cx, cy = intrinsics.T
    x, y = points[:2] / np.where(is_included, -points[2], np.nan)
    nan_min, nan_max = np.fmin.reduce, np.fmax.reduce
    return np.stack([cx + fx * nan_min(x), cy - fy * nan_max(y), cx + fx * nan_max(x), cy - fy * nan_min(y)], -1)

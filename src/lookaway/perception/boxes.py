"""Arithmetic on arrays of boxes with shape (..., 4), as x0, y0, x1, y1. A missing box is NaN."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
Boxes = FloatArray


def compute_area(boxes: Boxes) -> Boxes:
    """Return the area of each of `boxes`, or 0 for a missing box."""
    sides = np.fmax(boxes[..., 2:] - boxes[..., :2], 0)
    return sides[..., 0] * sides[..., 1]


def compute_centre(boxes: Boxes) -> Boxes:
    """Return the x and y of the centre of each of `boxes`."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def compute_intersection_area(first: Boxes, second: Boxes) -> Boxes:
    """Return the area of the intersection of the corresponding boxes in `first` and `second`."""
    corners = np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])
    return compute_area(np.concatenate(corners, -1))


def compute_iou(first: Boxes, second: Boxes) -> Boxes:
    """Return the intersection over union of the corresponding boxes in `first` and `second`."""
    intersection = compute_intersection_area(first, second)
    return np.asarray(intersection / np.maximum(compute_area(first) + compute_area(second) - intersection, 1e-12))

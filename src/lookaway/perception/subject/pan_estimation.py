"""Recognition of a frame that is part of a fast pan, which overlaps the reference image too little to be registered."""

import cv2
import numpy as np

from lookaway.perception.pixels import compute_correlation
from lookaway.perception.subject.registration import Array

_VERTICAL_FOV_DEGREES, _PITCH_DEGREES = 30, 10
"""The camera of the reference image. Its pitch varies by 3° between tasks, which a thumbnail tolerates."""
_YAW_DEGREES = [sign * yaw for yaw in range(8, 41) for sign in (-1, 1)]
_MIN_CORRELATION = 0.6


class PanEstimator:
    """Matches thumbnails against `reference_edges`, a band-pass thumbnail, as seen by a panned camera."""

    def __init__(self, reference_edges: Array) -> None:
        height, width = reference_edges.shape
        focal_length = height / 2 / np.tan(np.radians(_VERTICAL_FOV_DEGREES / 2))
        intrinsics = np.array([[focal_length, 0, (width - 1) / 2], [0, focal_length, (height - 1) / 2], [0, 0, 1]])
        vertical_axis = np.array([0, np.cos(np.radians(_PITCH_DEGREES)), np.sin(np.radians(_PITCH_DEGREES))])
        self._templates = []
        for yaw in np.radians(_YAW_DEGREES):
            homography = intrinsics @ cv2.Rodrigues(yaw * vertical_axis)[0] @ np.linalg.inv(intrinsics)
            warped = cv2.warpPerspective(reference_edges, homography, (width, height), borderValue=(np.nan,))
            overlap = np.isfinite(warped)
            self._templates.append((float(focal_length * np.tan(yaw) / width), overlap, warped[overlap]))

    def estimate_view_offset(self, edges: Array) -> float | None:
        """Return the shift of the thumbnail `edges` in frame widths, or None if it matches no panned view."""
        best_correlation, view_offset = max(
            (compute_correlation(edges[overlap], template), view_offset)
            for view_offset, overlap, template in self._templates
        )
        return view_offset if best_correlation >= _MIN_CORRELATION else None

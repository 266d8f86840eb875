"""Segmentation of the subject by its colour, and estimation of the process state from the resulting mask."""

import cv2
import numpy as np

from lookaway.perception.subject.registration import WORKING_SIZE, Array
from lookaway.video import Pixels

_RGB_TO_CHROMA = np.array([[-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)
_HUE_TOLERANCE = np.tan(np.radians(25))
_MIN_SATURATION = 0.33
"""Relative to the saturation of the subject's nominal colour."""
_MIN_SUBJECT_PIXELS = 12


def compute_chroma(rgb: Array) -> Array:
    """Return Cb and Cr along the first axis. NumPy processes planes several times as fast as interleaved channels."""
    return np.tensordot(_RGB_TO_CHROMA, rgb.astype(np.float32, copy=False), (1, -1))


def adapt_hue(subject_chroma: Array, pixels: Array) -> Array:
    """Return `subject_chroma` rotated to the median hue of `pixels`, or unchanged if the hues are over 40° apart."""
    observed_chroma = _RGB_TO_CHROMA @ np.median(pixels, 0) if len(pixels) else subject_chroma
    observed_norm, nominal_norm = np.linalg.norm(observed_chroma), np.linalg.norm(subject_chroma)
    is_saturated = observed_norm > _MIN_SATURATION * nominal_norm
    has_similar_hue = observed_chroma @ subject_chroma > np.cos(np.radians(40)) * observed_norm * nominal_norm
    return observed_chroma * nominal_norm / observed_norm if is_saturated and has_similar_hue else subject_chroma


def segment_subject(
    rgb: Pixels, subject_chroma: Array, search_mask: Array, expected_saturation: float = 0
) -> tuple[Array, float]:
    """Return the subject's soft mask (0 to 1) within `search_mask`, and its saturation relative to `subject_chroma`.

    Regions with less than half of `expected_saturation` count as background of the same hue.
    """
    mask = np.zeros(search_mask.shape, np.float32)
    left, top, width, height = cv2.boundingRect(search_mask.view(np.uint8))
    window = np.s_[top : top + height, left : left + width]
    axes = np.array([subject_chroma, (-subject_chroma[1], subject_chroma[0])]) / (subject_chroma @ subject_chroma)
    projection = (axes @ _RGB_TO_CHROMA).astype(np.float32)
    saturations, hue_offsets = np.tensordot(projection, cv2.blur(rgb, (3, 3))[window], (1, -1))
    min_saturation = max(_MIN_SATURATION, expected_saturation / 2)
    has_hue = (saturations > _MIN_SATURATION * 0.8) & (np.abs(hue_offsets) < _HUE_TOLERANCE * saturations)
    has_hue &= search_mask[window]
    if (core_saturations := saturations[has_hue & (saturations > min_saturation)]).size < _MIN_SUBJECT_PIXELS:
        return mask, 0
    # The edge lies where the saturation has fallen by half, however desaturated the video is.
    saturation = float(np.percentile(core_saturations, 75))
    weights = np.clip((saturations / saturation - 0.35) / 0.3, 0, 1) * has_hue
    component_count, label_image = cv2.connectedComponents(cv2.dilate((weights > 0).view(np.uint8), np.ones((3, 3))))
    labels = label_image[has_hue]
    areas = np.bincount(labels, weights[has_hue], component_count)
    saturated_labels = labels[saturations[has_hue] > max(min_saturation, 0.6 * saturation)]
    is_subject = (np.bincount(saturated_labels, minlength=component_count) > 0) & (areas >= 0.02 * areas.max())
    mask[window][has_hue] = weights[has_hue] * is_subject[labels]
    return mask, saturation


class StateEstimator:
    """Maps a subject mask to a state that is 0 for `start_mask` and 1 for `end_mask`.

    `kind` is `position`, `height`, `size` or `angle`. `landmarks` are in pixels. For `angle`, they hold the pivot.
    For `position`, they may hold the two ends of a line, below which the mask is ignored.
    """

    def __init__(self, kind: str, landmarks: Array, start_mask: Array, end_mask: Array) -> None:
        self._kind, self._landmarks = kind, landmarks
        row_widths = start_mask.sum(1)
        self._full_row_width = 0.4 * np.percentile(row_widths[row_widths > 0], 75)
        self._pixel_weights = np.ones(start_mask.shape, np.float32)
        if kind == "position" and len(landmarks) == 2:
            (left_x, left_y), (right_x, right_y) = landmarks
            rows, columns = np.mgrid[: WORKING_SIZE[1], : WORKING_SIZE[0]]
            line_rows = left_y + (columns - left_x) * (right_y - left_y) / max(right_x - left_x, 1)
            self._pixel_weights = np.clip(line_rows - rows, 0, 1).astype(np.float32)
        self._start_value = self._measure_mask(start_mask)
        value_range = self._measure_mask(end_mask) - self._start_value
        self._value_range = value_range % 360 if kind == "angle" else value_range
        self.period = 360 / self._value_range if kind == "angle" else None
        """The state increment after which an angle repeats."""
        self.translates = kind == "position" and len(landmarks) != 2
        """Whether the process moves the entire subject."""
        self._start_points = np.argwhere(start_mask > 0.5)[:, ::-1]
        self._start_box, self._end_box = _compute_box(start_mask), _compute_box(end_mask)

    def estimate_state(self, mask: Array) -> float | None:
        """Return the state that `mask` shows, or None if the mask is too small."""
        state = (self._measure_mask(mask) - self._start_value) / self._value_range
        return float(state) if np.isfinite(state) else None

    def measure_displacement(self, mask: Array, state: float) -> float:
        """Return how far `mask` is shifted from the position that `state` implies, relative to the subject's size.

        Only the shift that two opposite edges have in common counts, so a change of shape is not a displacement. For
        the kind `size`, a box that is narrower or shorter than expected counts as displaced too.
        """
        expected_box = self._predict_box(state)
        top_left_errors, bottom_right_errors = _compute_box(mask) - expected_box
        shift = np.where(
            top_left_errors * bottom_right_errors > 0,
            np.minimum(np.abs(top_left_errors), np.abs(bottom_right_errors)),
            0,
        )
        if self._kind == "size":
            shift = np.maximum(shift, top_left_errors - bottom_right_errors)
        return float(np.hypot(*shift) / np.sqrt(np.prod(np.maximum(expected_box[1] - expected_box[0], 8))))

    def _predict_box(self, state: float) -> Array:
        if self._kind != "angle":
            interpolated_box: Array = self._start_box + np.clip(state, -0.5, 1.25) * (self._end_box - self._start_box)
            return interpolated_box
        rotation = cv2.getRotationMatrix2D(self._landmarks[0].tolist(), -state * self._value_range, 1)
        points = self._start_points @ rotation[:, :2].T + rotation[:, 2]
        return np.array([points.min(0), points.max(0) + 1])

    def _measure_mask(self, mask: Array) -> float:
        """Return the unnormalised state, in pixels or degrees."""
        if self._kind == "size":
            return float(np.sqrt(mask.sum()))
        if self._kind == "height":  # Narrow rows, such as those of a stream or a drip, do not count.
            return float(np.clip(2 * mask.sum(1) / self._full_row_width - 1, 0, 1).sum())
        moments = cv2.moments(mask * self._pixel_weights)
        if moments["m00"] < 4:
            return np.nan
        centroid_x, centroid_y = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
        if self._kind == "angle":
            pivot_x, pivot_y = self._landmarks[0]
            return float(np.degrees(np.arctan2(centroid_y - pivot_y, centroid_x - pivot_x)))
        return centroid_x


def _compute_box(mask: Array) -> Array:
    """Return the top left and bottom right corners of `mask`."""
    left, top, width, height = cv2.boundingRect((mask > 0.5).view(np.uint8))
    return np.array([(left, top), (left + width, top + height)], float)

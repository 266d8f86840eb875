"""Comparison of the subject between samples, to distinguish motion from slide shows, cross-fades and cut-outs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from lookaway.perception.subject.observations import SubjectObservation
from lookaway.perception.subject.registration import Array

_BLEND_LAGS = (1, 2, 3, 4, 6, 9, 14, 20, 30, 45, 70, 105, 160)
"""The half lengths, in samples, of the cross-fades that are searched for."""
_MIN_CHANGE_THICKNESS, _MIN_CHANGED_PIXELS = 4, 40
"""In a thinner or smaller change, a cross-fade looks the same as a blurred edge that moves."""
_MAX_BLEND_SHARPNESS = 0.3
"""The largest normalised edge energy of a cross-fade: 0 is an exact blend of two frames, and 1 is a sharp frame."""


class SubjectSample(NamedTuple):
    """The stage region of a sampled frame in which the subject is unoccluded."""

    sample_index: int
    observation: SubjectObservation
    mask: Array
    saturation: Array
    """Each pixel's chroma, projected onto the subject's chroma."""


class _BlendFit(NamedTuple):
    halfway_fraction: float
    residual: float


def annotate_motion(samples: Sequence[SubjectSample], start_area: float, *, translates: bool) -> None:
    """Set `motion`, `halfway`, `blend_residual` and `appearance_change` in the observations of `samples`.

    `start_area` is the subject's area in the reference image, in pixels. The appearance is compared only if
    `translates` is True.
    """
    for previous, sample in pairwise(samples):
        if sample.sample_index == previous.sample_index + 1:
            sample.observation.motion = float(cv2.absdiff(sample.mask, previous.mask).sum() / start_area)
    for index, sample in enumerate(samples):
        lags = (lag for lag in _BLEND_LAGS if lag <= index < len(samples) - lag)
        blends = filter(None, (_fit_blend(samples[index - lag], sample, samples[index + lag]) for lag in lags))
        best_blend = max(blends, key=lambda blend: blend.halfway_fraction - blend.residual, default=_BlendFit(0, 0))
        sample.observation.halfway, sample.observation.blend_residual = best_blend
    if translates:
        _annotate_appearance_change([sample for sample in samples if np.any(sample.mask > 0.5)])


def _fit_blend(before: SubjectSample, middle: SubjectSample, after: SubjectSample) -> _BlendFit | None:
    """Fit `middle` as a blend of `before` and `after`, at the pixels that change between those two.

    A moving edge changes each pixel at a different time, and stays sharp. A cross-fade changes all pixels together,
    and splits the edge into two weak edges. The result is None unless the edges of `middle` are that weak.
    """
    kernel = np.ones((_MIN_CHANGE_THICKNESS, _MIN_CHANGE_THICKNESS), np.uint8)
    change_mask = cv2.morphologyEx((cv2.absdiff(before.mask, after.mask) > 0.9).view(np.uint8), cv2.MORPH_OPEN, kernel)
    if cv2.countNonZero(change_mask) < _MIN_CHANGED_PIXELS:
        return None
    # Normalise by the static part of the subject, so that a desaturated frame does not look blended.
    is_static = (before.mask > 0.9) & (middle.mask > 0.9) & (after.mask > 0.9)
    has_scale = np.count_nonzero(is_static) >= _MIN_CHANGED_PIXELS
    before_image, middle_image, after_image = (
        sample.saturation / sample.saturation[is_static].mean() if has_scale else sample.saturation
        for sample in (before, middle, after)
    )
    start_values, middle_values, end_values = (
        image[change_mask.view(bool)] for image in (before_image, middle_image, after_image)
    )
    is_halfway = np.abs(middle_values - (start_values + end_values) / 2) < 0.2 * np.abs(end_values - start_values)
    if is_halfway.mean() < 0.5:
        return None
    weight = float(np.median((middle_values - start_values)[is_halfway] / (end_values - start_values)[is_halfway]))
    blend = cv2.addWeighted(before_image, 1 - weight, after_image, weight, 0)
    region = cv2.dilate(change_mask, np.ones((7, 7))) > 0
    blend_energy, middle_energy = (_compute_edge_energy(image, region) for image in (blend, middle_image))
    before_energy, after_energy = (_compute_edge_energy(image, region) for image in (before_image, after_image))
    sharp_energy = (1 - weight) * before_energy + weight * after_energy
    is_conclusive = blend_energy < 0.85 * sharp_energy
    is_blend = middle_energy - blend_energy < _MAX_BLEND_SHARPNESS * (sharp_energy - blend_energy)
    residual = (
        np.abs(middle_values - start_values - weight * (end_values - start_values)).mean()
        / np.abs(end_values - start_values).mean()
    )
    return _BlendFit(float(is_halfway.mean()), float(residual)) if is_conclusive and is_blend else None


def _compute_edge_energy(image: Array, region: Array) -> float:
    horizontal, vertical = cv2.Sobel(image, cv2.CV_32F, 1, 0), cv2.Sobel(image, cv2.CV_32F, 0, 1)
    return float(np.sum(horizontal[region] ** 2 + vertical[region] ** 2))


def _annotate_appearance_change(samples: Sequence[SubjectSample]) -> None:
    """Compare the pixels inside the subject's first outline, which is moved with the centroid of each sample."""
    if not samples:
        return
    outline = cv2.convexHull(cv2.findNonZero((samples[0].mask > 0.5).view(np.uint8)))
    left, top, width, height = cv2.boundingRect(outline)
    is_inside = cv2.fillConvexPoly(np.zeros((height, width), np.uint8), outline - (left, top), (1,)) > 0
    centre_offset = np.array([left + (width - 1) / 2, top + (height - 1) / 2]) - _compute_centroid(samples[0].mask)

    def extract_patch(sample: SubjectSample) -> Array:
        centre = (_compute_centroid(sample.mask) + centre_offset).tolist()
        patch = cv2.getRectSubPix(cv2.GaussianBlur(sample.saturation, (0, 0), 1), (width, height), centre)[is_inside]
        return np.asarray(patch / max(patch.mean(), 0.05))

    first_patch = extract_patch(samples[0])
    for sample in samples:
        sample.observation.appearance_change = float(np.abs(extract_patch(sample) - first_patch).mean())


def _compute_centroid(mask: Array) -> Array:
    moments = cv2.moments(mask)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]

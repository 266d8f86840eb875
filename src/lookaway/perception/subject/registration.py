"""Registration of a frame to a reference image under camera motion, cropping, exposure changes and colour shifts."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lookaway.perception.pixels import compute_correlation
from lookaway.video import Pixels

WORKING_SIZE = (384, 216)
"""The width and height to which all images are resized before they are analysed."""

type Array = NDArray[Any]

_MAX_CORNERS, _MIN_POINTS = 120, 14
_RANSAC_THRESHOLD_PIXELS = 1.5
_CONFIDENT_INLIER_FRACTION, _MIN_INLIER_FRACTION = 0.6, 0.25
_MIN_PATCH_CORRELATION = 0.6
"""A tracked corner is discarded if its patch correlates less with the reference patch."""
_THUMBNAIL_SIZE = (48, 27)
_SAME_VIEW_CORRELATION = 0.97
"""Two thumbnails with at least this correlation show the same view."""
_MAX_SKIPPED_SEARCHES = 3
"""The number of frames after which feature matching is retried on an unchanged view.

A blurred frame may have become sharp without any change in its thumbnail.
"""


@dataclass(frozen=True)
class RegisteredFrame:
    """A frame that is warped and colour-corrected to match the reference image."""

    homography: Array
    """The mapping from reference pixels to frame pixels."""
    rgb: Array
    valid_mask: Array
    """The reference pixels that lie inside the frame."""
    brightness: float
    """The frame's brightness before the correction, relative to the reference image."""


class _HomographyFit(NamedTuple):
    inlier_fraction: float
    homography: Array
    inlier_corners: Array


class ReferenceView:
    """Registers frames to the image `rgb`, using only the background pixels in `static_mask`."""

    def __init__(self, rgb: Pixels, static_mask: Array) -> None:
        self._grey, self._static_mask = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), static_mask.astype(np.uint8)
        self._band_pass, self._blurred_rgb = _apply_band_pass(self._grey), cv2.blur(rgb, (9, 9))
        corner_mask = cv2.erode(self._static_mask, np.ones((11, 11)), borderValue=(0,))
        corners = cv2.goodFeaturesToTrack(
            cv2.blur(self._grey, (3, 3)), _MAX_CORNERS, 0.003, 12, mask=corner_mask, blockSize=7
        )
        self._corners = np.zeros((0, 2), np.float32) if corners is None else corners[:, 0]
        self._orb = cv2.ORB.create(500, nlevels=4, edgeThreshold=16, fastThreshold=8)
        self._unmatched_thumbnail = np.zeros(_THUMBNAIL_SIZE[::-1], np.uint8)
        """The last frame in which feature matching failed."""
        self._remaining_skips = 0

    def register_frame(self, rgb: Pixels, initial_homographies: Iterable[Array]) -> RegisteredFrame | None:
        """Return the frame `rgb` registered to the reference image, or None if it does not show that view.

        Each of `initial_homographies` is refined in turn. If none fits well, features are matched from scratch,
        unless feature matching recently failed on the same view.
        """
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        band_pass, fits = _apply_band_pass(grey), []
        for homography in initial_homographies:
            fits.append(fit := self._refine_homography(band_pass, homography))
            if fit.inlier_fraction >= _CONFIDENT_INLIER_FRACTION:
                break
        else:
            thumbnail: Array = cv2.resize(grey, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
            if (
                self._remaining_skips
                and compute_correlation(thumbnail, self._unmatched_thumbnail) >= _SAME_VIEW_CORRELATION
            ):
                self._remaining_skips -= 1
            else:
                if (matched_homography := self._match_features(grey)) is not None:
                    fits.append(self._refine_homography(band_pass, matched_homography))
                if max(fit.inlier_fraction for fit in fits) < _MIN_INLIER_FRACTION:
                    self._unmatched_thumbnail, self._remaining_skips = thumbnail, _MAX_SKIPPED_SEARCHES
        best_fit = max(fits, key=lambda fit: fit.inlier_fraction)
        return self._apply_fit(rgb, best_fit) if best_fit.inlier_fraction >= _MIN_INLIER_FRACTION else None

    def _apply_fit(self, rgb: Pixels, fit: _HomographyFit) -> RegisteredFrame:
        """Warp `rgb` to the reference view, and match its colours to the reference at the inlier corners."""
        warped = _warp_to_reference(rgb, fit.homography)
        valid_mask = _warp_to_reference(np.ones(rgb.shape[:2], np.uint8), fit.homography, cv2.BORDER_CONSTANT) > 0
        columns, rows = fit.inlier_corners.round().astype(int).T
        reference_colours = self._blurred_rgb[rows, columns].astype(float)
        frame_colours = cv2.blur(warped, (9, 9))[rows, columns].astype(float)
        # The gain is the geometric mean of two estimates: blur lowers the contrast, and lifted blacks raise the mean.
        mean_gain = reference_colours.mean(0) / np.maximum(frame_colours.mean(0), 1)
        gain = mean_gain * np.sqrt(reference_colours.std() / max((frame_colours * mean_gain).std(), 1))
        colour_matrix = np.column_stack([np.diag(gain), reference_colours.mean(0) - gain * frame_colours.mean(0)])
        brightness = frame_colours.mean() / reference_colours.mean()
        return RegisteredFrame(fit.homography, cv2.transform(warped, colour_matrix), valid_mask, brightness)

    def _refine_homography(self, band_pass: Array, homography: Array) -> _HomographyFit:
        """Track the reference corners into the frame, starting from `homography`. A failed fit has no inliers."""
        failed_fit = _HomographyFit(0.0, homography, self._corners[:0])
        if len(self._corners) < _MIN_POINTS:
            return failed_fit
        projected_corners = cv2.perspectiveTransform(self._corners[None], homography)[0]
        corners = self._corners[((projected_corners >= 0) & (projected_corners < WORKING_SIZE)).all(1)]
        if len(corners) < _MIN_POINTS:
            return failed_fit
        warped = _warp_to_reference(band_pass, homography)
        criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
        tracked_corners, _, _ = cv2.calcOpticalFlowPyrLK(
            self._band_pass, warped, corners, corners.copy(), winSize=(15, 15), maxLevel=2, criteria=criteria
        )
        correlations = np.sum(_sample_patches(self._band_pass, corners) * _sample_patches(warped, tracked_corners), 1)
        is_match = correlations > _MIN_PATCH_CORRELATION
        if is_match.sum() < (min_inliers := max(_MIN_POINTS, _MIN_INLIER_FRACTION * len(corners))):
            return failed_fit
        # In the worst acceptable fit, this many iterations draw about 20 samples of four inliers.
        iterations = min(200, round(20 * (is_match.sum() / min_inliers) ** 4))
        correction, inliers = cv2.findHomography(
            corners[is_match], tracked_corners[is_match], cv2.RANSAC, _RANSAC_THRESHOLD_PIXELS, maxIters=iterations
        )
        if correction is None or inliers.sum() < _MIN_POINTS or not _is_plausible_homography(homography @ correction):
            return failed_fit
        inlier_corners = corners[is_match][inliers[:, 0] > 0]
        return _HomographyFit(inliers.sum() / len(corners), homography @ correction, inlier_corners)

    @cached_property
    def _features(self) -> tuple[Any, Any]:
        return self._orb.detectAndCompute(cv2.equalizeHist(self._grey), self._static_mask)

    def _match_features(self, grey: Array) -> Array | None:
        """Estimate a homography from ORB matches. Return None if there is no plausible estimate."""
        reference_keypoints, reference_descriptors = self._features
        frame_keypoints, frame_descriptors = self._orb.detectAndCompute(cv2.equalizeHist(grey), None)
        if min(len(reference_keypoints), len(frame_keypoints)) < _MIN_POINTS:
            return None
        neighbours = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(reference_descriptors, frame_descriptors, 2)
        matches = [best for best, second in neighbours if best.distance < 0.8 * second.distance]
        if len(matches) < _MIN_POINTS:
            return None
        reference_points = np.array([reference_keypoints[match.queryIdx].pt for match in matches])
        frame_points = np.array([frame_keypoints[match.trainIdx].pt for match in matches])
        homography, _ = cv2.findHomography(reference_points, frame_points, cv2.RANSAC, 3, maxIters=300)
        return homography if homography is not None and _is_plausible_homography(homography) else None


def build_initial_homographies(relative_aspect: float) -> list[Array]:
    """Return the homographies of a reference image that was stretched, cropped or padded to fit the frame.

    `relative_aspect` is the frame's aspect ratio divided by that of the reference image.
    """
    scales = [(1.0, 1.0)]
    if abs(relative_aspect - 1) > 0.03:
        scales += [(1 / relative_aspect, 1.0), (1.0, relative_aspect)]
    width, height = WORKING_SIZE
    return [
        np.array([[scale_x, 0, (1 - scale_x) * width / 2], [0, scale_y, (1 - scale_y) * height / 2], [0, 0, 1]])
        for scale_x, scale_y in scales
    ]


def _apply_band_pass(grey: Array) -> Array:
    """Return the middle spatial frequencies at a fixed contrast. Blur, noise and exposure affect these least."""
    band: Array = cv2.GaussianBlur(grey.astype(np.float32), (5, 5), 1.3)
    band -= cv2.blur(band, (15, 15))
    return cv2.addWeighted(band, 30 / max(cv2.meanStdDev(band)[1].item(), 1), band, 0, 128, dtype=cv2.CV_8U)


def _warp_to_reference(image: Array, homography: Array, border_mode: int = cv2.BORDER_REPLICATE) -> Array:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(image, homography, WORKING_SIZE, flags=flags, borderMode=border_mode)


def _sample_patches(image: Array, points: Array) -> Array:
    """Return the patch around each of `points` as a vector with zero mean and unit length."""
    offsets = np.mgrid[-8:9:2, -8:9:2].reshape(2, -1).T.astype(np.float32)
    patches = cv2.remap(image, points[:, None] + offsets, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    centred = patches - patches.mean(1, keepdims=True)
    normalised: Array = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-6)
    return normalised


def _is_plausible_homography(homography: Array) -> bool:
    """Return whether `homography` keeps the image convex and unmirrored, and scales its area by less than 5."""
    width, height = WORKING_SIZE
    corners = np.array([[(0, 0), (width, 0), (width, height), (0, height)]], np.float32)
    outline = cv2.perspectiveTransform(corners, homography)
    return cv2.isContourConvex(outline) and 0.2 < cv2.contourArea(outline, oriented=True) / (width * height) < 5

"""Tracks corners from frame to frame with pyramidal Lucas-Kanade optical flow."""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

FloatArray = NDArray[np.float64]

FRAME_AREA = 512 * 384  # Frames are resized to this area, so that pixel thresholds suit every resolution.
CELL_SIZE = 24  # Each cell has one track, so that a highly textured object does not dominate the background.
PATCH_SIZE = 16  # OpenCV's vectorised code takes half the time on a multiple of 8.
PYRAMID_LEVELS = 4
MIN_CORNER_EIGENVALUE = 5e-5  # About the value that compression noise produces on an untextured wall.
MAX_FORWARD_BACKWARD_ERROR = 0.5  # Pixels.
MIN_CORRELATION = 0.7  # Noise often passes the forward-backward check, but rarely this one.
MAX_MASKED_FRACTION = 0.85  # A larger mask, such as a vehicle that carries the camera, is ignored.
MIN_TRACKS = 12  # Fewer tracks do not determine a pose reliably.


@dataclass(frozen=True)
class FeatureTracks:
    """The tracks in one frame: ascending `ids`, and `pixels` relative to the centre of the resized frame."""

    ids: NDArray[np.int64]
    pixels: FloatArray

    def __len__(self) -> int:
        return len(self.ids)

    def find_common_rows(self, other: Self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the row indices of the tracks in common with `other`: in this object, and in `other`."""
        _, rows, other_rows = np.intersect1d(self.ids, other.ids, assume_unique=True, return_indices=True)
        return rows, other_rows


class FeatureTracker:
    """Holds the latest resized frame and its tracks, for a video of `height` and `width`."""

    def __init__(self, height: int, width: int) -> None:
        scale = (FRAME_AREA / (height * width)) ** 0.5
        self.size = (max(CELL_SIZE, round(width * scale)), max(CELL_SIZE, round(height * scale)))
        self._image: NDArray[Any] = np.zeros(self.size[::-1], np.uint8)
        self._ids = np.empty(0, np.int64)
        self._points = np.empty((0, 2), np.float32)
        self._mask = np.zeros(self._image.shape, bool)
        self._next_id = 0

    def track_frame(self, grey: NDArray[np.uint8], masks: ArrayLike = ()) -> FeatureTracks:
        """Advance to the frame `grey`, and return the tracks that continue into it outside `masks`."""
        image = _resize_frame(grey, self.size)
        self._mask = np.zeros(image.shape, bool)
        for left, top, right, bottom in np.clip(np.reshape(masks, (-1, 4)) * (self.size * 2), 0, None).astype(int):
            self._mask[top:bottom, left:right] = True
        if self._mask.mean() > MAX_MASKED_FRACTION:
            self._mask[:] = False
        if len(self._ids):
            points, is_tracked = _track_points(self._image, image, self._points)
            if is_tracked.mean() < 0.5 and (homography := _estimate_homography(self._image, image)) is not None:
                # A fast rotation exceeds the pyramid's range and distorts the patches. Compensate for it and retry.
                warped = cv2.warpPerspective(self._image, homography, self.size, borderMode=cv2.BORDER_REPLICATE)
                predicted_points = np.asarray(cv2.perspectiveTransform(self._points[None], homography)[0], np.float32)
                points, is_tracked = max(
                    (points, is_tracked), _track_points(warped, image, predicted_points), key=lambda flow: flow[1].sum()
                )
            is_tracked[is_tracked] = ~self._mask[*points[is_tracked].astype(int).T[::-1]]
            self._ids, self._points = self._ids[is_tracked], points[is_tracked]
        self._image = image
        return self._get_tracks()

    def remove_tracks(self, ids: NDArray[np.int64]) -> FeatureTracks:
        """Remove the tracks with `ids`, and return the remaining tracks."""
        is_retained = ~np.isin(self._ids, ids)
        self._ids, self._points = self._ids[is_retained], self._points[is_retained]
        return self._get_tracks()

    def replenish_tracks(self) -> FeatureTracks:
        """Retain each cell's oldest track, start one at the best corner of each empty cell, and return them all."""
        row_count, column_count = self.size[1] // CELL_SIZE, self.size[0] // CELL_SIZE
        left, top = (self.size[0] - column_count * CELL_SIZE) // 2, (self.size[1] - row_count * CELL_SIZE) // 2
        column, row = (
            ((self._points - (left, top)) // CELL_SIZE).astype(int).clip(0, (column_count - 1, row_count - 1)).T
        )
        occupied_cells, oldest_rows = np.unique(row * column_count + column, return_index=True)
        oldest_rows.sort()

        corner_strength = np.zeros(self._image.shape, np.float32)
        interior = np.s_[PATCH_SIZE // 2 : -(PATCH_SIZE // 2), PATCH_SIZE // 2 : -(PATCH_SIZE // 2)]
        corner_strength[interior] = cv2.cornerMinEigenVal(self._image, 5)[interior]
        corner_strength[self._mask] = 0
        cells = corner_strength[top : top + row_count * CELL_SIZE, left : left + column_count * CELL_SIZE]
        cells = (
            cells.reshape(row_count, CELL_SIZE, column_count, CELL_SIZE)
            .swapaxes(1, 2)
            .reshape(row_count * column_count, -1)
        )
        new_cells = np.setdiff1d(np.flatnonzero(cells.max(axis=1) > MIN_CORNER_EIGENVALUE), occupied_cells)
        y, x = np.divmod(cells[new_cells].argmax(axis=1), CELL_SIZE)
        corners = np.column_stack(
            [left + new_cells % column_count * CELL_SIZE + x, top + new_cells // column_count * CELL_SIZE + y]
        )

        self._ids = np.concatenate([self._ids[oldest_rows], self._next_id + np.arange(len(new_cells))])
        self._points = np.concatenate([self._points[oldest_rows], corners], dtype=np.float32)
        self._next_id += len(new_cells)
        return self._get_tracks()

    def _get_tracks(self) -> FeatureTracks:
        return FeatureTracks(self._ids, self._points - (np.array(self.size, np.float64) - 1) / 2)


def _resize_frame(grey: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
    # Area averaging is fast only for integer factors, and interpolation suffices for the remaining factor.
    while grey.shape[1] >= 2 * size[0] and grey.shape[0] >= 2 * size[1]:
        grey = cv2.resize(grey, (grey.shape[1] // 2, grey.shape[0] // 2), interpolation=cv2.INTER_AREA)
    return cv2.resize(grey, size, interpolation=cv2.INTER_CUBIC if grey.shape[1] < size[0] else cv2.INTER_LINEAR)


def _estimate_homography(before: NDArray[Any], after: NDArray[Any]) -> NDArray[Any] | None:
    """Return an approximate homography from `before` to `after`, or None if too few features match."""
    orb = cv2.ORB.create(nlevels=4, fastThreshold=5)
    (sources, source_descriptors), (targets, target_descriptors) = (
        orb.detectAndCompute(image, None) for image in (before, after)
    )
    if min(len(sources), len(targets)) < MIN_TRACKS:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(source_descriptors, target_descriptors)
    if len(matches) < MIN_TRACKS:
        return None
    pairs = np.array([(sources[match.queryIdx].pt, targets[match.trainIdx].pt) for match in matches])
    homography, inliers = cv2.findHomography(pairs[:, 0], pairs[:, 1], cv2.RANSAC, 4.0, maxIters=500)
    return homography if homography is not None and inliers.sum() >= 2 * MIN_TRACKS else None


def _track_points(
    before: NDArray[Any], after: NDArray[Any], points: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Return the positions of `points` in `after`, and a mask of the valid ones.

    A valid point stays in view, has a similar patch, and passes the forward-backward check.
    """
    forward_points, is_tracked = _run_lucas_kanade(before, after, points)
    backward_points, is_tracked_backward = _run_lucas_kanade(after, before, forward_points)
    is_inside = (
        (forward_points >= PATCH_SIZE // 2) & (forward_points < np.array(after.shape[::-1]) - PATCH_SIZE // 2)
    ).all(axis=1)
    is_similar = (_extract_patches(before, points) * _extract_patches(after, forward_points)).sum(
        axis=1
    ) > MIN_CORRELATION
    return forward_points, is_tracked & is_tracked_backward & is_inside & is_similar & (
        np.linalg.norm(backward_points - points, axis=1) < MAX_FORWARD_BACKWARD_ERROR
    )


def _extract_patches(image: NDArray[Any], points: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return every second pixel around each of `points`, as a row with mean 0 and norm 1."""
    offsets = np.arange(1 - PATCH_SIZE // 2, PATCH_SIZE // 2, 2, dtype=np.float32)
    x, y = points[:, :1] + np.tile(offsets, len(offsets)), points[:, 1:] + np.repeat(offsets, len(offsets))
    patches = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    patches -= patches.mean(axis=1, keepdims=True)
    return np.asarray(patches / (np.linalg.norm(patches, axis=1, keepdims=True) + 1e-3), np.float32)


def _run_lucas_kanade(
    before: NDArray[Any], after: NDArray[Any], points: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    next_points, status, _ = cv2.calcOpticalFlowPyrLK(
        before, after, points, points.copy(), winSize=(PATCH_SIZE, PATCH_SIZE), maxLevel=PYRAMID_LEVELS
    )
    return np.asarray(next_points, np.float32), status.ravel().astype(bool)

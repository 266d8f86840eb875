"""Tracks objects in a video of flat identity colours, such as a `colored-obb` proxy. It requires no weights."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from lookaway.perception.measurement import Measurement, Meter, clamp_slots
from lookaway.perception.tracks import Detection, Tracks
from lookaway.video import Pixels, Span

Colour = tuple[int, int, int]

_COARSE_WIDTH = 320
_MAX_TOLERANCE = 30
_WHITE_RANGE = (225,) * 3, (255,) * 3
_MIN_PIXEL_COUNT = 12


@dataclass(frozen=True)
class ColourTracks(Measurement[Tracks]):
    """One track for each colour of `palette`, in the frames at `slots`, or in every frame if `slots` is None.

    A track's id is its index in `palette` plus 1. A white face of a box is assigned to the colour that borders it.
    """

    cache_name = "ColourTracks"
    method = "identity colours"
    palette: tuple[tuple[Colour, str], ...]
    """Each colour, with the label of the object that has it."""
    slots: tuple[int, ...] | None = None

    def meter(self, span: Span) -> Meter[Tracks]:
        colours = np.array([colour for colour, _ in self.palette]).reshape(-1, 3)
        colour_distances = np.abs(colours[:, None] - colours).max(-1, initial=0) + 255 * np.eye(len(colours))
        tolerances = np.minimum(colour_distances.min(1, initial=255) // 2, _MAX_TOLERANCE)[:, None]
        colour_ranges = list(zip(colours - tolerances, colours + tolerances, strict=True))
        tracks = Tracks(frames={})
        for slot in clamp_slots(span, self.slots):
            boxes = _find_colour_boxes((yield span.frames[slot]).rgb, colour_ranges) if colour_ranges else {}
            tracks.frames[slot] = [
                Detection(track_id=colour_index + 1, label=self.palette[colour_index][1], box=box)
                for colour_index, box in boxes.items()
            ]
        return tracks


def _find_colour_boxes(rgb: Pixels, colour_ranges: list[tuple[Any, Any]]) -> dict[int, tuple[int, int, int, int]]:
    """Return the bounding box of each visible colour, by its index in `colour_ranges`.

    A downscaled copy of `rgb` is searched first, and each match is then refined at full resolution.
    """
    stride = max(1, rgb.shape[1] // _COARSE_WIDTH)
    downscaled = cv2.resize(
        rgb[: rgb.shape[0] // stride * stride, : rgb.shape[1] // stride * stride],
        None,
        None,
        1 / stride,
        1 / stride,
        cv2.INTER_NEAREST,
    )

    def refine_box(rectangle: Any, lower_bound: Any, upper_bound: Any) -> list[int] | None:
        x, y, width, height = (int(value) * stride for value in rectangle[:4])
        left, top = max(x - 2 * stride, 0), max(y - 2 * stride, 0)
        mask = cv2.inRange(rgb[top : y + height + 2 * stride, left : x + width + 2 * stride], lower_bound, upper_bound)
        # Where two colours meet, compression leaves a thin line of a third colour.
        eroded_mask = cv2.erode(mask, np.ones((3, 3), np.uint8))
        x, y, width, height = cv2.boundingRect(eroded_mask)
        box = [
            max(left + x - 1, 0),
            max(top + y - 1, 0),
            min(left + x + width + 1, rgb.shape[1]),
            min(top + y + height + 1, rgb.shape[0]),
        ]
        return box if width and cv2.countNonZero(mask) >= _MIN_PIXEL_COUNT else None

    masks = [cv2.inRange(downscaled, lower_bound, upper_bound) for lower_bound, upper_bound in colour_ranges]
    boxes_by_colour = {
        colour_index: [box]
        for colour_index, mask in enumerate(masks)
        if mask.any() and (box := refine_box(cv2.boundingRect(mask), *colour_ranges[colour_index]))
    }
    contours, _ = cv2.findContours(cv2.inRange(downscaled, *_WHITE_RANGE), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for contour in contours:
        face_box = refine_box(cv2.boundingRect(contour), *_WHITE_RANGE)
        if face_box and (face_colour_index := _find_face_colour(rgb, face_box, colour_ranges)) is not None:
            boxes_by_colour.setdefault(face_colour_index, []).append(face_box)
    return {
        colour_index: (
            min(box[0] for box in boxes),
            min(box[1] for box in boxes),
            max(box[2] for box in boxes),
            max(box[3] for box in boxes),
        )
        for colour_index, boxes in boxes_by_colour.items()
    }


def _find_face_colour(rgb: Pixels, face_box: list[int], colour_ranges: list[tuple[Any, Any]]) -> int | None:
    """Return the index of the colour whose tint dominates the border of the white face `face_box`, or None."""
    region = rgb[max(face_box[1] - 3, 0) : face_box[3] + 3, max(face_box[0] - 3, 0) : face_box[2] + 3]
    white_mask = cv2.inRange(region, *_WHITE_RANGE)
    border = 255 - region[cv2.dilate(white_mask, np.ones((3, 3), np.uint8)) > white_mask].astype(np.float32)
    tints = 255 - np.mean(colour_ranges, 1, np.float32).reshape(-1, 3)
    similarities = (border / (np.linalg.norm(border, axis=1, keepdims=True) + 1)) @ (
        tints / np.linalg.norm(tints, axis=1, keepdims=True)
    ).T
    if not similarities.size:
        return None
    votes = np.bincount(similarities.argmax(1)[similarities.max(1) > 0.95], minlength=len(colour_ranges))
    return int(votes.argmax()) if votes.max() > len(border) / 8 else None

"""Align a video of any size, frame rate and crop with its world record, at eight instants per second."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lookaway.errors import LookawayError
from lookaway.perception.boxes import Boxes, compute_area
from lookaway.suites.prowbench.ground_truth import GroundTruth
from lookaway.world.geometry import BoolArray
from lookaway.world.record import Entity
from lookaway.world.record.visibility import PixelBox

GRID_RATE = 8
"""Scored instants per second."""
MIN_BOX_AREA = 1e-4
"""An entity is absent if its box covers a smaller fraction of the frame."""
MIN_CROP_FRACTION = 0.25
"""The smallest fraction of the record's frame that a crop may cover."""
_MIN_VISIBLE_FRACTION = 0.25

Crop = tuple[float, float, float, float]
"""The rectangle of the record's frame that a video shows: x, y, width and height in the record's pixels."""


class ShortVideoError(LookawayError):
    """The video ends before its record does. Unlike an invalid crop, this is the model's failure."""


@dataclass(frozen=True)
class VideoGeometry:
    """A video's size and timing. `crop` is None if the video shows the record's entire frame."""

    width: int
    height: int
    fps: float
    frame_count: int
    crop: Crop | None = None


@dataclass(eq=False)
class Alignment:
    """The mapping of times and boxes between a view's ground truth and its video.

    The constructor raises `ShortVideoError` if the video is too short, and otherwise `LookawayError` if the crop is
    outside the record's frame.
    """

    truth: GroundTruth
    geometry: VideoGeometry

    def __post_init__(self) -> None:
        record, geometry = self.truth.record, self.geometry
        self.crop = geometry.crop or (0, 0, record.width, record.height)
        self.times = np.arange(math.ceil(record.seconds * GRID_RATE - 1e-9)) / GRID_RATE
        # At a low frame rate, rounding the duration down would accept a video that ends before the last instant.
        self.scored_frame_count = max(
            math.floor(record.seconds * geometry.fps + 1e-6), math.floor(self.times[-1] * geometry.fps) + 1
        )
        if geometry.frame_count < self.scored_frame_count:
            raise ShortVideoError(
                f"the video is too short: it has {geometry.frame_count} frames at {geometry.fps:g} fps, "
                f"but the record's {record.seconds:g} s require {self.scored_frame_count}"
            )
        check_crop(self.crop, record.width, record.height)
        self.record_frames = record.get_frame_indices(self.times)
        """The record's frame index at each instant."""
        self.video_frames = np.minimum(np.round(geometry.fps * self.times), geometry.frame_count - 1).astype(int)
        """The video's frame index at each instant."""
        self.decoded_frame_count = max(self.scored_frame_count, int(self.video_frames[-1]) + 1)
        """This exceeds `scored_frame_count` if the last instant rounds up to the next frame."""
        self.video_size = np.array((geometry.width, geometry.height) * 2, float)
        """Width, height, width, height: the factors that convert a normalised box to video pixels."""

    @classmethod
    def from_record(cls, truth: GroundTruth) -> Alignment:
        """Return the alignment of an uncropped video that has the record's size and frame rate."""
        record = truth.record
        return cls(truth, VideoGeometry(record.width, record.height, record.fps, record.frame_count))

    def normalise_boxes(self, boxes: Boxes) -> Boxes:
        """Convert `boxes` from the record's pixels to the crop's unit square, and clip them to it."""
        return np.asarray(np.clip((boxes - self.crop[:2] * 2) / (self.crop[2:] * 2), 0, 1))

    def sample_boxes(self, boxes: Sequence[PixelBox | None]) -> Boxes:
        """Return the box at each instant, or NaN where it is None. `boxes` has one entry per record frame."""
        return np.array([boxes[frame] or (np.nan,) * 4 for frame in self.record_frames.tolist()], float)

    def compute_intrinsics(self, record_frames: NDArray[np.int64]) -> Boxes:
        """Return fx, fy, cx and cy in the video's pixels, for each of `record_frames`."""
        intrinsics = self.truth.camera.intrinsics[record_frames] - (0, 0, *self.crop[:2])
        return np.asarray(intrinsics * self.video_size / (self.crop[2:] * 2))

    def compute_true_boxes(self, entities: list[Entity]) -> Boxes:
        """Return the normalised boxes of `entities`, with shape (entities, instants, 4). An absent box is NaN."""
        boxes = [self.truth.boxes[entity.id][self.record_frames] for entity in entities]
        normalised_boxes = self.normalise_boxes(np.reshape(boxes, (len(entities), len(self.times), 4)))
        return np.where(compute_area(normalised_boxes)[..., None] >= MIN_BOX_AREA, normalised_boxes, np.nan)

    @cached_property
    def published_boxes(self) -> Boxes:
        """The true boxes of the evaluated entities. As in the published protocol, they ignore occlusion."""
        return self.compute_true_boxes(self.truth.evaluated_entities)

    @cached_property
    def visible_boxes(self) -> Boxes:
        """The bounds of the visible part of each evaluated entity, with shape (2, entities, instants, 4).

        Index 0 bounds the entity's silhouette, and index 1 its box in the `colored-obb` proxy. Both are NaN while the
        entity is occluded, and equal the true box if the dataset has no visibility data. They are normalised but not
        clipped to the crop, so a video does not gain by cropping an entity out.
        """
        record, frames = self.truth.record, self.record_frames.tolist()
        frame_size = np.array((record.width, record.height) * 2, float)
        min_pixel_count = MIN_BOX_AREA * record.width * record.height
        boxes = np.empty((2, len(self.truth.evaluated_entities), len(frames), 4))
        for entity_index, entity in enumerate(self.truth.evaluated_entities):
            variants = np.stack([self.truth.boxes[entity.id][self.record_frames]] * 2)
            is_visible = np.array([entity.id not in self.truth.camera.hidden[frame] for frame in frames])
            if visibility := self.truth.get_visibility(entity):
                is_visible &= [visibility.visible_pixel_count[frame] >= min_pixel_count for frame in frames]
                if visibility.visible_fraction:
                    is_visible &= [visibility.visible_fraction[frame] >= _MIN_VISIBLE_FRACTION for frame in frames]
                for variant_index, frame_boxes in enumerate((visibility.silhouette_box, visibility.proxy_box)):
                    if frame_boxes:
                        variants[variant_index] = np.minimum(self.sample_boxes(frame_boxes), frame_size)
            is_visible &= (compute_area(variants / frame_size) >= MIN_BOX_AREA).all(0)
            boxes[:, entity_index] = np.where(is_visible[:, None], variants, np.nan)
        return np.asarray((boxes - self.crop[:2] * 2) / (self.crop[2:] * 2))

    @property
    def uncropped(self) -> Alignment:
        """An alignment with the same ground truth whose crop is the record's entire frame."""
        is_cropped = self.crop != (0, 0, self.truth.record.width, self.truth.record.height)
        return Alignment.from_record(self.truth) if is_cropped else self


def check_crop(crop: Crop, frame_width: int, frame_height: int) -> None:
    """Raise `LookawayError` unless `crop` is at least 2x2 pixels and lies inside a frame of the given size."""
    left, top, width, height = crop
    is_inside = min(left, top) >= 0 and left + width <= frame_width + 0.5 and top + height <= frame_height + 0.5
    if not (is_inside and min(width, height) >= 2):
        raise LookawayError(
            f"the crop must be at least 2x2 pixels and inside the record's {frame_width}x{frame_height} frame, "
            f"got {crop}"
        )


def is_present(boxes: Boxes) -> BoolArray:
    """Return a mask of the `boxes` that are not NaN."""
    return ~np.isnan(boxes[..., 0])

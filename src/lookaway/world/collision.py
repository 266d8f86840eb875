"""Collision and line intersection tests on the oriented bounding boxes of entities."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lookaway.world.geometry import BoolArray, FloatArray, compose_transform, normalise_vectors, transform_points
from lookaway.world.primitives import compute_part_bounds, compute_part_matrices
from lookaway.world.record import Entity, Record

_BODY_JOINTS = (
    "pelvis",
    "chest",
    "head",
    "left-hip",
    "right-hip",
    "left-knee",
    "right-knee",
    "left-ankle",
    "right-ankle",
)
_BODY_PADDING = np.array([0.11, 0.05, 0.1])
_CONTACT_TOLERANCE_METRES = 0.03
"""An overlap up to this depth counts as contact, not as a collision."""


class OrientedBoxes(NamedTuple):
    """Oriented boxes, with leading dimensions (rows, boxes). The columns of `half_axes` are the half-axis vectors."""

    centres: FloatArray
    half_axes: FloatArray

    @property
    def half_extents(self) -> FloatArray:
        return np.asarray(np.abs(self.half_axes).sum(-1))

    @property
    def low(self) -> FloatArray:
        return self.centres - self.half_extents

    @property
    def high(self) -> FloatArray:
        return self.centres + self.half_extents


def compute_collision_boxes(entity: Entity) -> OrientedBoxes:
    """Return the collision boxes of `entity`.

    A static entity has one box per part, so that a person can pass through a doorway. A person has a single box that
    covers the head, torso and legs.
    """
    low, high = entity.low[:, None], entity.high[:, None]
    if set(_BODY_JOINTS) <= entity.joints.keys():
        local_joints = transform_points(np.linalg.inv(entity.matrices), [entity.joints[name] for name in _BODY_JOINTS])
        low, high = local_joints.min(0)[:, None] - _BODY_PADDING, local_joints.max(0)[:, None] + _BODY_PADDING
    elif not entity.dynamic and entity.parts:
        low, high = compute_part_bounds(entity.parts, compute_part_matrices(entity.parts, np.eye(4)[None], {}))
    elif entity.joints and (rigid_parts := [part for part in entity.parts if not part.bone]):
        low, high = compute_part_bounds(rigid_parts, compute_part_matrices(rigid_parts, np.eye(4)[None], {}))
        low, high = np.minimum(low.min(1, keepdims=True), (0, 0, 0)), high.max(1, keepdims=True)
    box_matrices = entity.matrices[:, None] @ compose_transform(
        np.eye(3) * (high - low)[..., None, :] / 2, (low + high) / 2
    )
    return OrientedBoxes(box_matrices[..., :3, 3], box_matrices[..., :3, :3])


def detect_overlap(first: OrientedBoxes, second: OrientedBoxes) -> BoolArray:
    """Return, for each frame, whether a box of `first` overlaps a box of `second`.

    This is the separating axis test, restricted to the face normals.
    """
    centre_offsets = first.centres[:, :, None] - second.centres[:, None]
    half_axes = np.concatenate(np.broadcast_arrays(first.half_axes[:, :, None], second.half_axes[:, None]), -1)
    axes = normalise_vectors(np.swapaxes(half_axes, -1, -2))
    projected_radii = np.abs(axes @ half_axes).sum(-1)
    is_overlapping: BoolArray = (
        (np.abs(axes @ centre_offsets[..., None])[..., 0] < projected_radii - _CONTACT_TOLERANCE_METRES)
        .all(-1)
        .any((1, 2))
    )
    return is_overlapping


def get_collidable_entities(record: Record) -> list[Entity]:
    """Return the entities of `record` that can collide: all except ground surfaces and effects."""
    return [entity for entity in record.entities.values() if not entity.surface and entity.label != "effect"]


def concatenate_boxes(static_boxes: Iterable[OrientedBoxes]) -> OrientedBoxes:
    """Return the first row of each set in `static_boxes`, concatenated into one set."""
    box_sets = [OrientedBoxes(np.zeros((1, 0, 3)), np.zeros((1, 0, 3, 3))), *static_boxes]
    return OrientedBoxes(*(np.hstack([array[:1] for array in arrays]) for arrays in zip(*box_sets, strict=True)))


def detect_segment_intersections(
    static_boxes: Iterable[OrientedBoxes], starts: FloatArray, ends: FloatArray
) -> BoolArray:
    """Return, for each segment from `starts` to `ends`, whether it intersects any of `static_boxes`."""
    boxes = OrientedBoxes(*(array[0] for array in concatenate_boxes(static_boxes)))
    points = np.vstack([starts, ends])
    is_candidate = (np.abs(boxes.half_axes).max(1).min(1) > 0) & (
        (boxes.low <= points.max(0)) & (boxes.high >= points.min(0))
    ).all(-1)
    axes = np.swapaxes(boxes.half_axes[is_candidate], 1, 2)
    world_to_local = axes / np.maximum((axes**2).sum(-1, keepdims=True), 1e-12)
    local_starts, local_ends = (
        np.einsum("bij,nbj->nbi", world_to_local, endpoints[:, None] - boxes.centres[is_candidate])
        for endpoints in (starts, ends)
    )
    directions = np.where(np.abs(local_ends - local_starts) > 1e-9, local_ends - local_starts, 1e-9)
    slab_fractions = np.stack([(-1 - local_starts) / directions, (1 - local_starts) / directions])
    intersects: BoolArray = (slab_fractions.min(0).max(-1).clip(min=0) < slab_fractions.max(0).min(-1).clip(max=1)).any(
        -1
    )
    return intersects

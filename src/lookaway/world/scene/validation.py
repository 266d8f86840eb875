"""Validation of a record: end states must hold, motion must be continuous, and objects must not intersect."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lookaway.world.collision import (
    OrientedBoxes,
    compute_collision_boxes,
    detect_overlap,
    detect_segment_intersections,
    get_collidable_entities,
)
from lookaway.world.geometry import UP, FloatArray, compute_norm, normalise_vectors, transform_points
from lookaway.world.record import Entity, Fact, Record
from lookaway.world.record.boxes import compute_corners

_WALKING_ACTIONS = ("walk", "run", "carry", "push", "pull")
_MAX_STEP_HEIGHT = 0.3
_TELEPORT_SPEED = 12
"""In metres per second."""
_TUNNELLING_DISTANCE = 0.25
"""The displacement per frame, in metres, above which an object could pass through a wall between frames."""


class _EntitySnapshot(NamedTuple):
    """An entity at a single frame."""

    entity: Entity
    frame: int

    @property
    def matrix(self) -> FloatArray:
        matrix: FloatArray = self.entity.matrices[self.entity.get_row_index(self.frame)]
        return matrix

    @property
    def corners(self) -> FloatArray:
        row = self.entity.get_row_index(self.frame)
        return transform_points(self.matrix, compute_corners(self.entity.low[row], self.entity.high[row]))

    def get_joint(self, name: str) -> FloatArray:
        position: FloatArray = self.entity.joints[name][self.frame]
        return position

    def measure_distance(self, position: FloatArray, axis_mask: tuple[int, int, int] = (1, 1, 1)) -> float:
        """Return the distance from `position` to the bounding box, along the local axes that `axis_mask` selects."""
        local_position = transform_points(np.linalg.inv(self.matrix), position)
        row = self.entity.get_row_index(self.frame)
        return float(
            compute_norm(
                (local_position - np.clip(local_position, self.entity.low[row], self.entity.high[row])) * axis_mask
            )
        )

    @property
    def hip_height(self) -> float:
        return float(self.get_joint("pelvis")[1] - self.matrix[1, 3])


def _is_resting_on(subject: _EntitySnapshot, support: _EntitySnapshot) -> bool:
    """Return whether `subject` rests on `support`, or on the ground if both are the same entity."""
    if support == subject:
        return bool(abs(subject.corners[:, 1].min()) < 0.06)
    return bool(
        abs(subject.corners[:, 1].min() - support.corners[:, 1].max()) < 0.06
        and support.measure_distance(subject.matrix[:3, 3], (1, 0, 1)) == 0
    )


PREDICATES: dict[str, Callable[[_EntitySnapshot, _EntitySnapshot, FloatArray], object]] = {
    "at": lambda subject, _, position: compute_norm(subject.matrix[:3, 3] - position) < 0.35,
    "facing": lambda subject, _, position: (
        -normalise_vectors(subject.matrix[:3, 2]) @ normalise_vectors(position - subject.matrix[:3, 3]) > 0.97
    ),
    "holds": lambda subject, target, _: target.measure_distance(subject.get_joint("right-palm")) < 0.08,
    "touches": lambda subject, target, _: target.measure_distance(subject.get_joint("right-palm")) < 0.08,
    "on": lambda subject, target, _: _is_resting_on(subject, target),
    "inside": lambda subject, target, _: target.measure_distance(subject.get_joint("pelvis")) == 0,
    "seated": lambda subject, target, _: (
        subject.hip_height < 0.7 and target.measure_distance(subject.get_joint("pelvis")) < 0.12
    ),
    "standing": lambda subject, *_: subject.hip_height > 0.8,
    "crouching": lambda subject, *_: subject.hip_height < 0.55,
    "lying": lambda subject, *_: abs(normalise_vectors(subject.matrix[:3, 1])[1]) < 0.2,
    "hand-raised": lambda subject, *_: subject.get_joint("right-palm")[1] > subject.get_joint("head")[1] + 0.15,
    "open": lambda subject, target, _: subject.matrix[:3, 0] @ target.matrix[:3, 0] < 0.5,
    "closed": lambda subject, target, _: subject.matrix[:3, 0] @ target.matrix[:3, 0] > 0.99,
}


def is_fact_true(record: Record, fact: Fact, frame: int) -> bool:
    """Return whether `fact` holds in the geometry of `record` at `frame`.

    A fact that cannot apply, such as `hand-raised` for a crate, is false.
    """
    try:
        subject, target = (
            _EntitySnapshot(record.entities[entity_id], frame)
            for entity_id in (fact.subject, fact.object or fact.subject)
        )
        return bool(PREDICATES[fact.predicate](subject, target, np.array(fact.place or (np.nan,) * 3)))
    except KeyError:
        return False


def find_violations(record: Record) -> Iterator[tuple[str, str]]:
    """Yield the entity id and the cause of each validation failure in `record`."""
    collision_boxes = {entity.id: compute_collision_boxes(entity) for entity in get_collidable_entities(record)}
    yield from _find_false_facts(record)
    yield from _find_teleports(record)
    yield from _find_collisions(record, collision_boxes)
    yield from _find_unsupported_walks(record)
    for camera_name, camera in record.cameras.items():
        eye = camera.to_world[:, :3, 3]
        static_boxes = {
            entity_id: boxes
            for entity_id, boxes in collision_boxes.items()
            if not record.entities[entity_id].dynamic and entity_id != camera.subject
        }
        if (intersects := detect_segment_intersections(static_boxes.values(), eye[:-1], eye[1:])).any():
            frame = int(intersects.argmax())
            obstacle_id = next(
                entity_id
                for entity_id, boxes in static_boxes.items()
                if detect_segment_intersections([boxes], eye[[frame]], eye[[frame + 1]]).any()
            )
            yield obstacle_id, f"the camera `{camera_name}` collides with it at {frame / record.fps:.2f} s"


def _find_false_facts(record: Record) -> Iterator[tuple[str, str]]:
    for event in record.events:
        for fact in event.end_state:
            if not is_fact_true(record, fact, event.end_frame):
                fact_description = f"{fact.subject} {fact.predicate} {fact.object or fact.place or ''}".strip()
                hint = "" if fact.predicate in PREDICATES else f"; the predicates are {', '.join(PREDICATES)}"
                if unknown_ids := {fact.subject, fact.object or fact.subject} - record.entities.keys():
                    hint = f"; {min(unknown_ids)} is not in the scene"
                yield (
                    event.actor,
                    f"after `{event.action}` at {event.end_seconds:.2f} s, `{fact_description}` is not true{hint}",
                )


def _find_teleports(record: Record) -> Iterator[tuple[str, str]]:
    """Yield the entities whose displacement in one frame is much larger than in the adjacent frames.

    An object that is not a person and takes part in no action is exempt, because its jump may be intentional.
    """
    involved_ids = {entity_id for event in record.events for entity_id in event.participants} | {
        relation.object for relation in record.relations
    }
    for entity in record.entities.values():
        if entity.dynamic and (entity.id in involved_ids or entity.label == "person"):
            displacements = np.pad(
                compute_norm(np.diff(entity.positions, axis=0)) * entity.visible[1:] * entity.visible[:-1], 1
            )
            if (
                is_teleport := displacements[1:-1]
                > _TELEPORT_SPEED / record.fps + 3 * np.maximum(displacements[:-2], displacements[2:])
            ).any():
                frame = int(is_teleport.argmax()) + 1
                yield entity.id, f"teleports {displacements[frame]:.1f} m in one frame at {frame / record.fps:.2f} s"


def _find_collisions(record: Record, collision_boxes: dict[str, OrientedBoxes]) -> Iterator[tuple[str, str]]:
    bounds = {
        entity_id: (boxes.low.min((0, 1)), boxes.high.max((0, 1))) for entity_id, boxes in collision_boxes.items()
    }
    collidable_entities = sorted(
        (record.entities[entity_id] for entity_id in collision_boxes), key=lambda entity: not entity.dynamic
    )
    for index, dynamic_entity in enumerate(entity for entity in collidable_entities if entity.dynamic):
        (low, high), centre_positions = bounds[dynamic_entity.id], collision_boxes[dynamic_entity.id].centres[:, 0]
        is_fast = compute_norm(np.diff(centre_positions, axis=0)) > _TUNNELLING_DISTANCE
        for other_entity in collidable_entities[index + 1 :]:
            if (low < bounds[other_entity.id][1]).all() and (bounds[other_entity.id][0] < high).all():
                is_colliding = detect_overlap(collision_boxes[dynamic_entity.id], collision_boxes[other_entity.id])
                if is_fast.any() and not other_entity.dynamic:
                    is_colliding[1:] |= (
                        is_fast
                        & dynamic_entity.visible[:-1]
                        & detect_segment_intersections(
                            [collision_boxes[other_entity.id]], centre_positions[:-1], centre_positions[1:]
                        )
                    )
                is_colliding &= dynamic_entity.visible & other_entity.visible
                for relation in record.relations:
                    if {relation.subject, relation.object} == {dynamic_entity.id, other_entity.id}:
                        is_colliding[relation.start_frame : relation.end_frame_exclusive] = False
                if is_colliding.any():
                    yield (
                        dynamic_entity.id,
                        f"collides with {other_entity.id} at {is_colliding.argmax() / record.fps:.2f} s",
                    )


def _find_unsupported_walks(record: Record) -> Iterator[tuple[str, str]]:
    for event in record.events:
        foot_positions = record.entities[event.actor].positions[event.start_frame : event.end_frame + 1]
        if (
            event.action in _WALKING_ACTIONS
            and (is_unsupported := np.abs(foot_positions[:, 1]) > _MAX_STEP_HEIGHT).any()
        ):
            static_boxes = (
                compute_collision_boxes(entity) for entity in record.entities.values() if not entity.dynamic
            )
            if (
                is_unsupported := is_unsupported
                & ~detect_segment_intersections(static_boxes, foot_positions, foot_positions - _MAX_STEP_HEIGHT * UP)
            ).any():
                time = (event.start_frame + is_unsupported.argmax()) / record.fps
                yield event.actor, f"has no supporting surface during `{event.action}` at {time:.2f} s"

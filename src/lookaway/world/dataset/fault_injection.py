"""Inject known faults into a record, to test which metrics detect each fault."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lookaway.world.geometry import compose_transform, compute_rotation
from lookaway.world.narration import describe_phases
from lookaway.world.record import CameraTrack, Entity, Record
from lookaway.world.record.visibility import ViewVisibility

RecordWithCamera = tuple[Record, CameraTrack]
FrameIndices = np.typing.NDArray[np.int64]


def _resample_frames(record: Record, camera: CameraTrack, frame_indices: FrameIndices) -> RecordWithCamera:
    entities = {entity_id: entity.resample_frames(frame_indices) for entity_id, entity in record.entities.items()}
    resampled_camera = replace(
        camera, to_world=camera.to_world[frame_indices], to_camera=camera.to_camera[frame_indices]
    )
    return replace(record, entities=entities), resampled_camera


def _freeze_video(record: Record, camera: CameraTrack, _: list[Entity]) -> RecordWithCamera:
    return _resample_frames(record, camera, np.zeros(record.frame_count, int))


def _delay_video(record: Record, camera: CameraTrack, _: list[Entity]) -> RecordWithCamera:
    return _resample_frames(record, camera, np.maximum(np.arange(record.frame_count) - round(record.fps), 0))


def _drop_entity(record: Record, camera: CameraTrack, visible_entities: list[Entity]) -> RecordWithCamera:
    return record, replace(
        camera, hidden=[(*hidden, *(entity.id for entity in visible_entities[:1])) for hidden in camera.hidden]
    )


def _swap_people(record: Record, camera: CameraTrack, visible_entities: list[Entity]) -> RecordWithCamera:
    """Swap the trajectories of the two most visible people from the middle frame onward."""
    swapped_people = [entity for entity in visible_entities if entity.label == "person" and entity.dynamic][:2]
    middle_frame, entities = record.frame_count // 2, dict(record.entities)
    for entity, other in zip(swapped_people, swapped_people[::-1], strict=True):
        arrays: dict[str, Any] = {
            key: np.concatenate([getattr(entity, key)[:middle_frame], getattr(other, key)[middle_frame:]])
            for key in ("matrices", "low", "high")
        }
        joints = {
            joint_name: np.concatenate([rows[:middle_frame], other.joints[joint_name][middle_frame:]])
            for joint_name, rows in entity.joints.items()
        }
        entities[entity.id] = replace(entity, **arrays, joints=joints)
    return replace(record, entities=entities), camera


def _omit_event(record: Record, camera: CameraTrack, _: list[Entity]) -> RecordWithCamera:
    """Freeze the participants of the last judged event at the event's first frame."""
    entities = dict(record.entities)
    for event in [
        phase_description.event
        for phase_description in describe_phases(record, camera.subject)
        if phase_description.event
    ][-1:]:
        frame_indices = np.minimum(np.arange(record.frame_count), event.start_frame)
        entities |= {entity_id: entities[entity_id].resample_frames(frame_indices) for entity_id in event.participants}
    return replace(record, entities=entities), camera


def _rotate_camera(record: Record, camera: CameraTrack, _: list[Entity]) -> RecordWithCamera:
    """Rotate the camera gradually by 20 degrees to the left."""
    drift = compute_rotation(np.linspace((0, 0, 0), (20, 0, 0), record.frame_count))
    to_world = compose_transform(drift @ camera.to_world[:, :3, :3], camera.to_world[:, :3, 3])
    return record, replace(camera, to_world=to_world, to_camera=np.linalg.inv(to_world))


FAULTS: dict[str, Callable[[Record, CameraTrack, list[Entity]], RecordWithCamera]] = {
    "frozen": _freeze_video,
    "late": _delay_video,
    "dropped": _drop_entity,
    "swapped": _swap_people,
    "event-left-out": _omit_event,
    "wrong-camera": _rotate_camera,
}


def inject_fault(kind: str, record: Record, camera: str, visibility: ViewVisibility) -> RecordWithCamera:
    """Return `record` and the track of `camera` with the fault `kind`, a key of `FAULTS`, injected.

    `visibility` ranks the entities, so that the fault affects the most visible ones.
    """
    visible_frame_counts = {
        entity_id: np.count_nonzero(entity_visibility.visible_pixel_count)
        for entity_id, entity_visibility in visibility.actors.items()
    }
    visible_entities = sorted(
        (entity for entity in record.tracked if visible_frame_counts[entity.id]),
        key=lambda entity: -visible_frame_counts[entity.id],
    )
    return FAULTS[kind](record, record.cameras[camera], visible_entities)

"""Serialise a record in PROWBench's prepared layout. The output is deterministic."""

import gzip
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from lookaway.errors import LookawayError
from lookaway.files import write_files
from lookaway.world.geometry import (
    FloatArray,
    compute_norm,
    convert_to_quaternions,
    normalise_vectors,
    transform_points,
)
from lookaway.world.record.model import FAR, NEAR, CameraTrack, Entity, Record
from lookaway.world.record.schema import FORMAT_VERSION

_STATES_PATH = "scene/frames.jsonl.gz"


def save_record(record: Record, episode: str | os.PathLike[str]) -> None:
    """Write `record` to the directory `episode`. Raises `LookawayError` if a different record is stored there."""
    write_missing_record_files(Path(episode), serialise_record(record))


def require_same_record(directory: Path, files: Mapping[str, bytes]) -> None:
    """Raise `LookawayError` if an existing file in `directory` differs from its entry in `files`.

    `cameras.json` is exempt, because cameras may have been added to the record.
    """
    for name, data in files.items():
        if name != "cameras.json" and (file := directory / name).is_file() and file.read_bytes() != data:
            raise LookawayError(f"{directory}: contains a different record ({name} differs); choose another directory")


def write_missing_record_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write the `files` that are missing from `directory`. Raises `LookawayError` if an existing file differs."""
    require_same_record(directory, files)
    write_files(directory, {name: data for name, data in files.items() if not (directory / name).is_file()})


def serialise_record(record: Record) -> dict[str, bytes]:
    """Return the contents of the files of `record`, by path relative to the episode directory.

    The manifest is last, so that its existence shows that the other files were written.
    """
    states_by_entity_id = {entity.id: _serialise_states(entity) for entity in record.entities.values()}
    changing_ids = [entity_id for entity_id, rows in states_by_entity_id.items() if len(rows) > 1]
    manifest = {
        "schemaVersion": "generative-scene.v1",
        "sceneId": record.id,
        "caseId": record.id,
        "fps": record.fps,
        "frameCount": record.frame_count,
        "width": record.width,
        "height": record.height,
        "states": _STATES_PATH,
        "cameras": "cameras.json",
        "coordinates": {"up": "Y", "matrices": "column-major"},
        "lookaway": {"formatVersion": FORMAT_VERSION, "origin": record.origin or {}, "atmosphere": record.atmosphere},
        "actors": [
            {"entityId": entity_id, "label": chr(ord("A") + index)} for index, entity_id in enumerate(record.actors)
        ],
        "dynamicEntityIds": [entity.id for entity in record.entities.values() if entity.dynamic],
        "entities": [_serialise_definition(entity) for entity in record.entities.values()],
        "initial": {"entities": {entity_id: rows[0] for entity_id, rows in states_by_entity_id.items()}},
    }
    return {
        _STATES_PATH: _encode_gzip_jsonl(
            _serialise_frames(record, {entity_id: states_by_entity_id[entity_id] for entity_id in changing_ids})
        ),
        "logs/events.json": msgspec.json.format(_encode_json({"events": record.events, "relations": record.relations})),
        "scene-context.json": _encode_json({"title": record.title, "setting": record.setting}),
        **serialise_cameras(record, record.cameras),
        "manifest.json": _encode_json(manifest),
    }


def serialise_cameras(record: Record, names: Iterable[str]) -> dict[str, bytes]:
    """Return the track files of the cameras `names`, and the index of all cameras in `record`, by relative path."""
    tracks = {
        name: {"path": f"{name}/camera.json", "frameCount": record.frame_count} for name in sorted(record.cameras)
    }
    files = {
        f"{name}/camera.json": _encode_json(_serialise_camera(record, name, record.cameras[name])) for name in names
    }
    return files | {"cameras.json": _encode_json({"schemaVersion": "generative-camera-index.v1", "tracks": tracks})}


def serialise_oriented_boxes(record: Record) -> bytes:
    """Return the contents of `obb-frames.jsonl.gz`: the oriented box of each tracked entity in `record`."""
    boxes_by_frame: list[list[dict[str, Any]]] = [[] for _ in range(record.frame_count)]
    for entity in record.tracked:
        axes = np.swapaxes(entity.matrices[:, :3, :3], 1, 2)
        centres = _round_array(transform_points(entity.matrices, (entity.low + entity.high) / 2))
        half_sizes = _round_array((entity.high - entity.low) * compute_norm(axes) / 2)
        directions = _round_array(normalise_vectors(axes))
        for frame, boxes in enumerate(boxes_by_frame):
            if entity.visible[row := entity.get_row_index(frame)]:
                boxes.append(
                    {
                        "entityId": entity.id,
                        "center": centres[row],
                        "halfSize": half_sizes[row],
                        "axes": directions[row],
                    }
                )
    return _encode_gzip_jsonl({"index": index, "entities": boxes} for index, boxes in enumerate(boxes_by_frame))


def compute_projections(camera: CameraTrack, width: int, height: int) -> FloatArray:
    """Return the OpenGL projection matrix of `camera` at each frame, for an image of `width` by `height`."""
    fx, fy, cx, cy = camera.intrinsics.T
    matrices = np.zeros((len(fx), 4, 4))
    matrices[:, 0, 0], matrices[:, 0, 2] = 2 * fx / width, 1 - 2 * cx / width
    matrices[:, 1, 1], matrices[:, 1, 2] = 2 * fy / height, 2 * cy / height - 1
    matrices[:, 2, 2:], matrices[:, 3, 2] = np.array([FAR + NEAR, 2 * FAR * NEAR]) / (NEAR - FAR), -1
    return matrices


def _serialise_definition(entity: Entity) -> dict[str, Any]:
    return {
        "id": entity.id,
        "semanticLabel": entity.label,
        "interactionCandidate": entity.candidate,
        "surface": entity.surface,
        "name": entity.name,
        "description": entity.description,
        "solids": [
            msgspec.structs.replace(part, **{key: _round_vector(getattr(part, key)) for key in ("size", "at", "turn")})
            for part in entity.parts
        ],
    }


def _serialise_states(entity: Entity) -> list[dict[str, Any]]:
    transform_columns = (
        _round_array(entity.positions),
        _round_array(convert_to_quaternions(entity.matrices)),
        _flatten_column_major(entity.matrices),
    )
    state_columns = (entity.visible.tolist(), _round_array(entity.low, 4), _round_array(entity.high, 4), entity.states)
    return [
        {
            "position": position,
            "quaternion": quaternion,
            "worldMatrix": matrix,
            "visible": visible,
            "bbox": {"min": low, "max": high, "worldMatrix": matrix},
            "state": state,
        }
        for position, quaternion, matrix, visible, low, high, state in zip(
            *transform_columns, *state_columns, strict=True
        )
    ]


def _serialise_frames(record: Record, states_by_entity_id: dict[str, list[dict[str, Any]]]) -> Iterator[dict[str, Any]]:
    joints = {
        entity.id: {joint: _round_array(points, 3) for joint, points in entity.joints.items()}
        for entity in record.entities.values()
        if entity.joints
    }
    for index, light in enumerate(_round_array(record.light)):
        relations = [
            {"subject": relation.subject, "predicate": relation.predicate, "object": relation.object}
            for relation in record.relations
            if relation.start_frame <= index < relation.end_frame_exclusive
        ]
        participant_ids = [
            entity_id
            for event in record.events
            if event.start_frame <= index <= event.end_frame
            for entity_id in event.participants
        ]
        yield {
            "index": index,
            "time": round(index / record.fps, 6),
            "light": light,
            "entities": {entity_id: rows[index] for entity_id, rows in states_by_entity_id.items()},
            "joints": {
                entity_id: {joint: rows[index] for joint, rows in entity_joints.items()}
                for entity_id, entity_joints in joints.items()
            },
            "interaction": {
                "phase": record.phases[index],
                "participants": sorted(set(participant_ids)),
                "relations": relations,
            },
        }


def _serialise_camera(record: Record, name: str, camera: CameraTrack) -> dict[str, Any]:
    columns = {
        "position": _round_array(camera.to_world[:, :3, 3], 6),
        "quaternion": _round_array(convert_to_quaternions(camera.to_world), 7),
        "fov": _round_array(2 * np.degrees(np.arctan(record.height / 2 / camera.intrinsics[:, 1])), 4),
        "cameraToWorld": _flatten_column_major(camera.to_world, 6),
        "worldToCamera": _flatten_column_major(camera.to_camera, 6),
        "projection": _flatten_column_major(compute_projections(camera, record.width, record.height), 6),
        "intrinsics": [
            dict(zip(("fx", "fy", "cx", "cy"), row, strict=True)) for row in _round_array(camera.intrinsics, 4)
        ],
        "hiddenEntityIds": camera.hidden,
    }
    constant_fields = {"aspect": round(record.width / record.height, 6), "near": NEAR, "far": FAR}
    return {
        "schemaVersion": "generative-camera-track.v1",
        "track": name,
        "policy": camera.policy,
        "subjectEntityId": camera.subject,
        "frames": [
            dict(zip(columns, row, strict=True)) | constant_fields for row in zip(*columns.values(), strict=True)
        ],
    }


def _round_array(values: ArrayLike, digits: int = 5) -> Any:
    return (np.round(np.asarray(values, float), digits) + 0.0).tolist()  # Adding zero drops the sign of -0.0.


def _round_vector(values: Iterable[float]) -> tuple[float, ...]:
    return tuple(round(float(value), 4) + 0.0 for value in values)


def _flatten_column_major(matrices: FloatArray, digits: int = 5) -> Any:
    return _round_array(np.swapaxes(matrices, 1, 2).reshape(-1, 16), digits)


def _encode_json(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=lambda number: number.item())


def _encode_gzip_jsonl(rows: Iterable[object]) -> bytes:
    return gzip.compress(b"".join(_encode_json(row) + b"\n" for row in rows), compresslevel=4, mtime=0)

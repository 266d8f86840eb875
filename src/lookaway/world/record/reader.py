"""Read and validate an episode directory from lookaway or PROWBench. Errors name the file, entity and cause."""

import json
import os
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from msgspec import Raw

from lookaway.errors import LookawayError
from lookaway.fields import is_safe_name
from lookaway.files import check_format_version, decode_struct, read_struct, read_text, walk_directory
from lookaway.world.geometry import (
    MAX_METRES,
    BoolArray,
    FloatArray,
    Vector,
    compose_transform,
    convert_from_quaternions,
)
from lookaway.world.primitives import Part
from lookaway.world.record import schema
from lookaway.world.record.model import CameraTrack, Entity, Record

_Joints = dict[str, dict[str, Vector]]
_TOO_LARGE_MESSAGE = f"a number is over the limit of {MAX_METRES:,}"
_EMPTY_BOX = schema.StoredBoundingBox((0, 0, 0), (0, 0, 0), tuple(np.eye(4).ravel().tolist()))


def find_episode_directories(root: Path) -> list[Path]:
    """Return the episode directories at or below `root`, in the prepared layout or the downloaded layout."""
    episode_directories = []
    for directory, subdirectory_names, files in walk_directory(root):
        if directory / "manifest.json" in files:
            episode_directories.append(directory)
        # Skip the contents of episodes and of `planted`, which have many files and no further episodes.
        subdirectory_names[:] = (
            []
            if episode_directories[-1:] == [directory]
            else [name for name in subdirectory_names if name != "planted"]
        )
    return episode_directories


def get_states_path(directory: Path) -> Path:
    """Return the path of the per-frame states of the episode in `directory`."""
    return directory / read_struct(schema.ManifestPaths, directory / "manifest.json").states


def get_context_path(directory: Path) -> Path:
    """Return the path of `scene-context.json` for the episode in `directory`. The file may not exist."""
    return min(directory.glob("views/*/prompt-context/scene-context.json"), default=directory / "scene-context.json")


def find_camera_files(directory: Path) -> dict[str, Path]:
    """Return the track file of each published camera of the episode in `directory`, by camera name.

    Both the prepared layout and the downloaded layout are supported.
    """
    if prepared_files := {file.parent.name: file for file in sorted(directory.glob("[!.]*/camera.json"))}:
        return prepared_files
    files = sorted(directory.glob("cameras/[!.]*/camera.json"))
    return {file.parent.name: file for file in files if (directory / "views" / file.parent.name).is_dir()}


def read_record(episode: str | os.PathLike[str], *, scenery: bool = True) -> Record:
    """Read and return the record in the directory `episode`.

    If `scenery` is False, read only what scoring requires: the boxes of the entities that have the label of a tracked
    entity. Raises `LookawayError` if a file is missing, invalid or over a size limit.
    """
    directory = Path(episode)
    manifest_path = directory / "manifest.json"
    manifest = _read_manifest(manifest_path)
    generator_metadata, states_path = manifest.lookaway, directory / manifest.states
    frames = _read_frames(states_path, manifest, _Joints if generator_metadata and scenery else Raw)
    changing_ids = set[str]().union(*(frame.entities for frame in frames))
    dynamic_ids = set(manifest.dynamic_entity_ids)
    tracked_labels = {
        definition.semantic_label
        for definition in manifest.entities
        if definition.interaction_candidate or definition.id in dynamic_ids
    }
    scored_ids = {definition.id for definition in manifest.entities if definition.semantic_label in tracked_labels}
    if len(changing_ids | scored_ids) * len(frames) > schema.MAX_STATES:
        raise LookawayError(f"{manifest_path}: over the limit of {schema.MAX_STATES:,} entity states")
    entities = {}
    for definition in manifest.entities:
        if scenery or definition.id in scored_ids:
            entity_id = definition.id
            initial_state = decode_struct(
                schema.StoredEntityState, manifest.initial.entities[entity_id], f"{manifest_path}: entity {entity_id}"
            )
            states = (
                [frame.entities.get(entity_id, initial_state) for frame in frames]
                if entity_id in changing_ids
                else [initial_state]
            )
            entities[entity_id] = _build_entity(
                definition,
                states,
                entity_id in dynamic_ids,
                states_path if entity_id in changing_ids else manifest_path,
            )
            if generator_metadata and scenery:
                entities[entity_id].parts = decode_struct(
                    list[Part], definition.solids, f"{manifest_path}: entity {entity_id}"
                )
                entities[entity_id].joints = _read_joints(entities[entity_id], frames, states_path)
    if sum(len(entity.parts) * len(entity.matrices) for entity in entities.values()) > schema.MAX_PARTS:
        raise LookawayError(
            f"{manifest_path}: over the limit of {schema.MAX_PARTS:,} parts to draw, summed over the frames"
        )
    context = (
        read_struct(schema.StoredSceneContext, file)
        if (file := get_context_path(directory)).exists()
        else schema.StoredSceneContext()
    )
    known_ids = manifest.initial.entities.keys()
    record = Record(
        id=manifest.case_id or (directory.parent.parent if directory.parent.name == "versions" else directory).name,
        fps=manifest.fps,
        width=manifest.width,
        height=manifest.height,
        entities=entities,
        phases=[(frame.interaction and frame.interaction.phase) or "" for frame in frames],
        light=np.array([frame.light for frame in frames]),
        title=context.title,
        setting=context.setting if generator_metadata and isinstance(context.setting, str) else "",
        cameras={
            camera_name: _read_camera(file, len(frames), known_ids)
            for camera_name, file in find_camera_files(directory).items()
        },
        actors=[actor.entity_id for actor in manifest.actors]
        or (manifest.multiview or schema.StoredMultiView()).actors,
    )
    if generator_metadata:
        event_log = read_struct(schema.StoredEventLog, log_path := directory / "logs" / "events.json")
        record.events, record.relations = event_log.events, event_log.relations
        record.origin, record.atmosphere = generator_metadata.origin, generator_metadata.atmosphere
        _check_event_log(event_log, known_ids, manifest, log_path)
    return record


def _check_event_log(
    log: schema.StoredEventLog, known_ids: Collection[str], manifest: schema.EpisodeManifest, path: Path
) -> None:
    """Raise `LookawayError` if an event or relation in `log` is inconsistent with `manifest` or `known_ids`."""
    for event in log.events:
        fact_entity_ids = [
            entity_id for fact in event.end_state for entity_id in (fact.subject, fact.object or fact.subject)
        ]
        if unknown_ids := {event.actor, *event.participants, *fact_entity_ids}.difference(known_ids):
            raise LookawayError(f"{path}: entity {min(unknown_ids)}: in `{event.action}`, but not in the manifest")
        times = (event.start_seconds, event.start_frame), (event.end_seconds, event.end_frame)
        # Check the range first, because a very large frame index overflows when it is converted to a float.
        if not 0 <= event.start_frame <= event.end_frame < manifest.frame_count:
            raise LookawayError(
                f"{path}: entity {event.actor}: `{event.action}` lies outside the frames "
                f"0 to {manifest.frame_count - 1}"
            )
        violations = {
            "has seconds that disagree with its frames": any(
                abs(seconds * manifest.fps - frame) > 0.5 for seconds, frame in times
            ),
            "lacks its actor among the participants": event.actor not in event.participants,
            "lacks a sentence, an outcome or an end state": not (event.sentence and event.outcome and event.end_state),
        }
        for message in filter(violations.get, violations):
            raise LookawayError(f"{path}: entity {event.actor}: `{event.action}` {message}")
    for relation in log.relations:
        if unknown_ids := {relation.subject, relation.object}.difference(known_ids):
            raise LookawayError(
                f"{path}: entity {min(unknown_ids)}: in `{relation.predicate}`, but not in the manifest"
            )


def _read_manifest(path: Path) -> schema.EpisodeManifest:
    text = read_text(path)
    # Check the version first, because a newer format may change any other field.
    if version := decode_struct(schema.ManifestHeader, text, path).lookaway:
        check_format_version(version.format_version, schema.FORMAT_VERSION, path)
    manifest = decode_struct(schema.EpisodeManifest, text, path)
    if not all(map(is_safe_name, PurePosixPath(manifest.states).parts)):
        raise LookawayError(f"{path}: `states` must be a path inside the episode directory, got {manifest.states!r}")
    id_counts = Counter(definition.id for definition in manifest.entities)
    actor_ids = [actor.entity_id for actor in manifest.actors] + (manifest.multiview or schema.StoredMultiView()).actors
    violations = {
        "listed twice": {entity_id for entity_id, count in id_counts.items() if count > 1},
        "has no initial state": id_counts.keys() - manifest.initial.entities.keys(),
        "is listed as dynamic, but is not defined": set(manifest.dynamic_entity_ids) - id_counts.keys(),
        "is listed as an actor, but is not defined": set(actor_ids) - id_counts.keys(),
    }
    for message, entity_ids in violations.items():
        if entity_ids:
            raise LookawayError(f"{path}: entity {min(entity_ids)}: {message}")
    return manifest


def _read_frames(path: Path, manifest: schema.EpisodeManifest, joints_type: Any) -> list[schema.StoredFrame[Any]]:
    """Parse the per-frame states in `path`, checking their count, order and entity ids against `manifest`."""
    lines = [line for line in read_text(path).split("\n", schema.MAX_FRAMES * 2) if line and not line.isspace()]
    if len(lines) != manifest.frame_count:
        raise LookawayError(
            f"{path}: contains {len(lines)} frames, but the manifest's frameCount is {manifest.frame_count}"
        )
    frames, frame_type, previous_time = [], schema.StoredFrame[joints_type], -np.inf
    known_ids, state_count = {definition.id for definition in manifest.entities}, 0
    for index, line in enumerate(lines):
        if len(line) > schema.MAX_LINE_LENGTH:
            raise LookawayError(f"{path}: frame {index}: over the limit of {schema.MAX_LINE_LENGTH >> 20} MB")
        try:
            frames.append(frame := decode_struct(frame_type, line, f"{path}: frame {index}"))
        except LookawayError:
            _raise_entity_error(line, f"{path}: frame {index}")
            raise
        if not known_ids.issuperset(frame.entities):
            raise LookawayError(f"{path}: entity {min(frame.entities.keys() - known_ids)}: not in the manifest")
        if (state_count := state_count + len(frame.entities)) > schema.MAX_STATES:
            raise LookawayError(f"{path}: over the limit of {schema.MAX_STATES:,} entity states")
        time = index / manifest.fps if frame.time is None else frame.time
        if frame.index != index or time <= previous_time:
            raise LookawayError(f"{path}: line {index + 1} is frame {frame.index} at {time:g} s, which is out of order")
        previous_time = time
    return frames


def _raise_entity_error(line: str, source: str) -> None:
    """Raise a `LookawayError` that names the invalid entity in `line`, if one can be identified.

    msgspec's errors omit mapping keys, and do not give the location of a NaN.
    """
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        for entity_id, state in json.loads(line, parse_constant=str)["entities"].items():
            decode_struct(schema.StoredEntityState, json.dumps(state), f"{source}: entity {entity_id}")


def _build_entity(
    definition: schema.StoredEntityDefinition, states: Sequence[schema.StoredEntityState], dynamic: bool, source: Path
) -> Entity:
    boxes = [state.bbox or _EMPTY_BOX for state in states]
    entity = Entity(
        id=definition.id,
        label=definition.semantic_label,
        matrices=_convert_to_matrices([box.world_matrix for box in boxes]),
        low=_convert_to_array([box.min for box in boxes]),
        high=_convert_to_array([box.max for box in boxes]),
        visible=np.array([state.visible and state.bbox is not None for state in states]),
        positions=_convert_to_array(
            [state.position or box.world_matrix[12:15] for state, box in zip(states, boxes, strict=True)]
        ),
        states=[state.state or {} for state in states],
        dynamic=dynamic,
        candidate=definition.interaction_candidate,
        surface=bool(definition.surface),
        name=definition.name or definition.id,
        description=definition.description or "",
    )
    # Each mask has one row per frame.
    violations = {
        "its box's `min` is above its `max`": entity.low > entity.high,
        _TOO_LARGE_MESSAGE: _find_oversized_values(entity.matrices, entity.low, entity.high, entity.positions),
        "its matrix is not a column-major affine transform": np.abs(entity.matrices[:, 3] - (0, 0, 0, 1)) > 1e-4,
    }
    for message, is_invalid in violations.items():
        if is_invalid.any() and (invalid_frames := np.flatnonzero(entity.visible & is_invalid.any(-1))).size:
            raise LookawayError(f"{source}: frame {invalid_frames[0]}: entity {entity.id}: {message}")
    for frame, state in enumerate(entity.states):
        if (speed := state.get("speed")) is not None and not (isinstance(speed, (int, float)) and abs(speed) < 1e150):
            raise LookawayError(f"{source}: frame {frame}: entity {entity.id}: its speed is not a number")
    return entity


def _read_joints(entity: Entity, frames: Sequence[schema.StoredFrame[_Joints]], source: Path) -> dict[str, FloatArray]:
    joints_by_frame = [(frame.joints or {}).get(entity.id, {}) for frame in frames[: len(entity.matrices)]]
    names = sorted({*joints_by_frame[0], *(name for part in entity.parts for name in part.bone or ())})
    try:
        trajectories = {name: np.array([joints[name] for joints in joints_by_frame], float) for name in names}
    except KeyError as error:
        raise LookawayError(f"{source}: entity {entity.id}: the joint {error} is missing from a frame") from None
    if trajectories and (is_oversized := _find_oversized_values(*trajectories.values()).any(-1)).any():
        raise LookawayError(
            f"{source}: frame {is_oversized.argmax()}: entity {entity.id}: in its joints, {_TOO_LARGE_MESSAGE}"
        )
    return trajectories


def _read_camera(path: Path, frame_count: int, known_ids: Collection[str]) -> CameraTrack:
    stored_camera = read_struct(schema.StoredCamera, path)
    frames = stored_camera.frames
    if len(frames) != frame_count:
        raise LookawayError(f"{path}: contains {len(frames)} frames, but the manifest's frameCount is {frame_count}")
    if stored_camera.subject_entity_id and stored_camera.subject_entity_id not in known_ids:
        raise LookawayError(
            f"{path}: entity {stored_camera.subject_entity_id}: the camera's subject is not in the manifest"
        )
    axes = convert_from_quaternions([frame.quaternion for frame in frames], path)
    track = CameraTrack(
        to_world=compose_transform(axes, [frame.position for frame in frames]),
        to_camera=_convert_to_matrices([frame.world_to_camera for frame in frames]),
        intrinsics=np.array(
            [(frame.intrinsics.fx, frame.intrinsics.fy, frame.intrinsics.cx, frame.intrinsics.cy) for frame in frames]
        ),
        hidden=[frame.hidden_entity_ids for frame in frames],
        subject=stored_camera.subject_entity_id,
        policy=stored_camera.policy if isinstance(stored_camera.policy, str) else "",
    )
    if (is_oversized := _find_oversized_values(track.to_world, track.to_camera, track.intrinsics)).any():
        raise LookawayError(f"{path}: frame {is_oversized.any(-1).argmax()}: {_TOO_LARGE_MESSAGE}")
    if (
        invalid_frames := np.flatnonzero(~(np.abs(track.to_camera @ track.to_world - np.eye(4)).max((1, 2)) < 0.02))
    ).size:
        raise LookawayError(
            f"{path}: frame {invalid_frames[0]}: `worldToCamera` disagrees with `position` and `quaternion`"
        )
    return track


def _convert_to_array(rows: Sequence[Sequence[float]]) -> FloatArray:
    """Convert `rows` to a 2D array. This is twice as fast as `np.array`, which must first infer the shape."""
    return np.fromiter(chain.from_iterable(rows), float, len(rows) * len(rows[0])).reshape(len(rows), -1)


def _convert_to_matrices(flattened_matrices: Sequence[Sequence[float]]) -> FloatArray:
    return _convert_to_array(flattened_matrices).reshape(-1, 4, 4).transpose(0, 2, 1)


def _find_oversized_values(*arrays: FloatArray) -> BoolArray:
    return np.hstack([(np.abs(array) > MAX_METRES).reshape(len(array), -1) for array in arrays])

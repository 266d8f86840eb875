"""The ground truth of a view, which is derived from its world record."""

import hashlib
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import msgspec
import numpy as np

from lookaway.errors import LookawayError
from lookaway.files import hash_file, hash_json
from lookaway.perception.boxes import Boxes, compute_area
from lookaway.runner import TaskError
from lookaway.suites.prowbench.dataset import View
from lookaway.world.record import CameraTrack, Entity, Record, compute_ground_truth_boxes, read_record
from lookaway.world.record.reader import find_camera_files
from lookaway.world.record.visibility import EntityVisibility, read_visibility

_WEARER_FRACTION = 0.9
"""An entity is the camera's wearer if it covers this fraction of the frame in this fraction of its frames."""
_MIN_WALKING_SPEED = 0.2
"""Metres per second."""


@dataclass(eq=False)
class GroundTruth:
    """What the video of `view` should show. The constructor raises `LookawayError` if the view's files are invalid."""

    view: View
    record: Record
    recording_sha256: str
    """The hash of the entities' states, which all views of one recording share."""

    def __post_init__(self) -> None:
        if self.view.camera not in self.record.cameras:
            raise LookawayError(f"{self.view.episode_directory}: {self.view.camera} has no camera.json")
        path = self.view.find_file("visibility.json")
        self.visibility = read_visibility(path, self.record.frame_count) if path else None

    @property
    def camera(self) -> CameraTrack:
        """The view's camera poses and intrinsics."""
        return self.record.cameras[self.view.camera]

    def get_visibility(self, entity: Entity) -> EntityVisibility | None:
        """Return the per-frame visibility of `entity`, or None if the dataset does not record it."""
        return self.visibility.actors.get(entity.id) if self.visibility else None

    @cached_property
    def sha256(self) -> str:
        """The case's `task_sha256`. Released runs store it, so its inputs must not change."""
        return hash_json(
            [self.recording_sha256, hash_file(find_camera_files(self.view.episode_directory)[self.view.camera])]
        )

    @cached_property
    def annotations_sha256(self) -> str:
        """The hash of the parts of the record that affect a score and that `sha256` omits."""
        record, tracked_ids = self.record, [entity.id for entity in self.record.tracked]
        labels = [(entity.id, entity.label, entity.dynamic) for entity in record.entities.values()]
        speeds = [[state.get("speed") for state in entity.states] for entity in record.tracked]
        settings = float(record.fps), record.width, record.height, record.title, record.actors
        return hashlib.sha256(msgspec.json.encode([settings, tracked_ids, labels, speeds, self.visibility])).hexdigest()

    @cached_property
    def boxes(self) -> dict[str, Boxes]:
        """Each entity's box at every frame in the record's pixels. Scenery with a tracked label is included."""
        return {
            entity.id: compute_ground_truth_boxes(self.record, entity, self.camera)
            for entity in self.record.entities.values()
        }

    @cached_property
    def wearer_ids(self) -> set[str]:
        """The entities that the first-person filter removes: the player, and any that nearly always fill the frame."""
        if self.view.camera != "first-person":
            return set()
        min_area = _WEARER_FRACTION * self.record.width * self.record.height
        areas_by_entity = {entity_id: compute_area(boxes) for entity_id, boxes in self.boxes.items()}
        return {"player"} | {
            entity_id
            for entity_id, areas in areas_by_entity.items()
            if 0 < _WEARER_FRACTION * np.count_nonzero(areas) <= np.sum(areas >= min_area)
        }

    @cached_property
    def evaluated_entities(self) -> list[Entity]:
        """The entities that the tracking metrics score."""
        group = self.view.group
        excluded_ids = self.wearer_ids if group.excludes_wearer else ()
        return [
            entity
            for entity in self.record.tracked
            if (entity.dynamic or group.includes_candidates) and entity.id not in excluded_ids
        ]

    def copy_without_geometry(self) -> GroundTruth:
        """Return a copy that has only the metadata and hashes, to save memory after the view has been scored."""
        stripped = copy(self)
        stripped.annotations_sha256, stripped.record = (
            self.annotations_sha256,
            replace(self.record, entities={}, cameras={}),
        )
        stripped.visibility, stripped.boxes, stripped.evaluated_entities = None, {}, []
        return stripped

    def is_walking(self, entity: Entity, start: float, end: float) -> bool:
        """Return whether the mean speed of `entity` from `start` to `end` seconds exceeds the walking threshold."""
        first_frame, last_frame = self.record.get_frame_indices([max(0, start), end])
        step_speeds = np.linalg.norm(np.diff(entity.positions, axis=0), axis=1) * self.record.fps
        measured_speeds = [*step_speeds[:1], *step_speeds] or [0]
        rows = [entity.get_row_index(frame) for frame in range(first_frame, last_frame + 1)]
        speeds = [measured_speeds[row] if (speed := entity.states[row].get("speed")) is None else speed for row in rows]
        return bool(np.mean(speeds) > _MIN_WALKING_SPEED)


def _hash_recording(record: Record) -> str:
    """Hash the states and not their file, because PROWBench's preparation rewrites the file's phases and timestamp."""
    state_hash = hashlib.sha256()
    for entity in record.entities.values():
        for values in (entity.id.encode(), entity.matrices.tobytes(), entity.low, entity.high, entity.visible):
            state_hash.update(bytes(values))
    return state_hash.hexdigest()


def read_ground_truths(views: Iterable[View]) -> Iterator[tuple[View, GroundTruth | TaskError]]:
    """Yield each of `views` with its ground truth, or with the error in its files. Each record is read once."""
    for (directory, error_message), grouped_views in groupby(
        views, lambda view: (view.episode_directory, view.error_message)
    ):
        episode_views = list(grouped_views)
        try:
            if error_message:
                raise LookawayError(error_message)
            record = read_record(directory, scenery=False)
        except LookawayError as error:
            yield from ((view, TaskError(str(error))) for view in episode_views)
            continue
        recording_sha256 = _hash_recording(record)
        for view in episode_views:
            try:
                yield view, GroundTruth(view, record, recording_sha256)
            except LookawayError as error:
                yield view, TaskError(str(error))

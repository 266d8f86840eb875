"""The memory metrics, which score entities that reappear after an absence of at least one second."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookaway.perception.boxes import Boxes, compute_centre
from lookaway.suites.prowbench.alignment import GRID_RATE, Alignment, is_present
from lookaway.suites.prowbench.matching import TrackAssignment, TrackSet, compute_mean
from lookaway.world.geometry import BoolArray
from lookaway.world.record import Entity

STATE_SECONDS = 1.5
"""The duration after a reappearance over which a person's state is judged."""
_MAX_SECONDS_BY_BUCKET = {"le2": 2, "2to5": 5, "5to10": 10, "gt10": np.inf}


@dataclass(frozen=True, eq=False)
class Reappearance:
    """One absence of an entity, which PROWBench calls a return event."""

    entity: Entity
    entity_index: int
    instants_before: NDArray[np.intp]
    """The instants at which the entity is present during the last second before it leaves."""
    instants_after: NDArray[np.intp]
    """The instants at which the entity is present during the first second after it returns."""

    @property
    def leave_time(self) -> float:
        """The last time before the absence at which the entity is present, in seconds."""
        return float(self.instants_before[-1]) / GRID_RATE

    @property
    def return_time(self) -> float:
        """The first time after the absence at which the entity is present, in seconds."""
        return float(self.instants_after[0]) / GRID_RATE

    def compute_states(self, alignment: Alignment) -> tuple[str, str]:
        """Return the entity's true state in `alignment` before and after the absence: "walking" or "standing"."""
        spans = (self.leave_time - 1, self.leave_time), (self.return_time, self.return_time + STATE_SECONDS)
        before, after = ("walking" if alignment.truth.is_walking(self.entity, *span) else "standing" for span in spans)
        return before, after

    def has_unchanged_state(self, alignment: Alignment) -> bool:
        """Return whether the entity's true state in `alignment` is the same before and after the absence."""
        return len(set(self.compute_states(alignment))) == 1

    def is_passenger(self, alignment: Alignment) -> bool:
        """Return whether the entity returns inside a vehicle of `alignment`, and therefore moves without walking."""
        record = alignment.truth.record
        return any(
            relation.start_frame <= self.return_time * record.fps < relation.end_frame_exclusive
            for relation in record.relations
            if (relation.subject, relation.predicate) == (self.entity.id, "inside")
        )


def find_reappearances(alignment: Alignment, presence: BoolArray | None = None) -> list[Reappearance]:
    """Return the reappearances of the dynamic entities of `alignment`.

    `presence` has shape (entities, instants). It defaults to the published presence, which ignores occlusion.
    """
    if presence is None:
        presence = is_present(alignment.published_boxes)
    reappearances = []
    for entity_index, entity in enumerate(alignment.truth.evaluated_entities):
        if not entity.dynamic:
            continue
        instants = np.flatnonzero(presence[entity_index])
        for gap_index in np.flatnonzero(np.diff(instants) >= GRID_RATE):
            before, after = instants[: gap_index + 1], instants[gap_index + 1 :]
            before, after = before[before > before[-1] - GRID_RATE], after[after < after[0] + GRID_RATE]
            reappearances.append(Reappearance(entity, entity_index, before, after))
    return reappearances


def score_reappearance(
    event: Reappearance, alignment: Alignment, tracks: TrackSet, assignment: TrackAssignment
) -> dict[str, Any]:
    """Return the scores of `event` under the published `assignment`, with the field names of PROWBench's files."""
    label_mask = tracks.compute_label_mask(event.entity.label)
    best_ious = (assignment.ious[event.entity_index] * label_mask).max(0, initial=0)
    instants_after = event.instants_after
    first_box = alignment.published_boxes[event.entity_index, instants_after[0]]
    weak_conditions = {
        "short_return": np.sum(instants_after < instants_after[0] + GRID_RATE / 2) < GRID_RATE / 2,
        "edge_reentry": min(first_box[:2].min(), 1 - first_box[2:].max()) <= 0.005,
        "small_box": (first_box[3] - first_box[1]) * alignment.geometry.height < 16,
    }
    absence_seconds = event.return_time - event.leave_time
    return {
        "entity": event.entity.id,
        "leave_t": event.leave_time,
        "return_t": event.return_time,
        "bucket": next(name for name, max_seconds in _MAX_SECONDS_BY_BUCKET.items() if absence_seconds <= max_seconds),
        "weak": [name for name, is_met in weak_conditions.items() if is_met],
        "n_post": len(instants_after),
        "post_iou": float(best_ious[instants_after].mean()),
        "pre_iou": float(best_ious[event.instants_before].mean()),
        "tracked_iou": float(assignment.get_assigned_ious(event.entity_index)[instants_after].mean()),
    }


def compute_same_track_iou(alignment: Alignment, visible_assignment: TrackAssignment) -> float | None:
    """Return `same_re_iou`: the mean IoU after each absence of the track that matched the entity before it.

    Occlusion counts as an absence in `visible_assignment`. The result is None if no entity reappears.
    """
    scores = []
    for event in find_reappearances(alignment, visible_assignment.presence):
        ious = visible_assignment.get_candidate_ious(event.entity_index)
        ious_before = ious[:, event.instants_before].mean(1)
        scores.append(float(ious[ious_before.argmax(), event.instants_after].mean()) if ious_before.any() else 0.0)
    return compute_mean(scores)


def find_matching_boxes(
    event: Reappearance, alignment: Alignment, tracks: TrackSet, assignment: TrackAssignment
) -> Boxes:
    """Return the boxes of `tracks` that match the entity of `event` after it returns.

    At each instant the match is the box with the highest IoU, or else the nearest box within the entity's size.
    """
    boxes, label_mask = [], tracks.compute_label_mask(event.entity.label)
    for instant in event.instants_after:
        true_box = alignment.published_boxes[event.entity_index, instant]
        candidates = np.flatnonzero(label_mask[:, instant])
        ious = assignment.ious[event.entity_index, candidates, instant]
        distances = np.linalg.norm(compute_centre(tracks.boxes[candidates, instant]) - compute_centre(true_box), axis=1)
        if ious.any() or (distances <= (true_box[2:] - true_box[:2]).max()).any():
            boxes.append(tracks.boxes[candidates[ious.argmax() if ious.any() else distances.argmin()], instant])
    return np.reshape(boxes, (-1, 4))

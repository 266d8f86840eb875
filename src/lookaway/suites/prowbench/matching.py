"""Assign a video's tracks to the record's entities, and compute the tracking metrics."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from scipy.optimize import linear_sum_assignment

from lookaway.errors import LookawayError
from lookaway.perception.boxes import Boxes, compute_area, compute_centre, compute_intersection_area, compute_iou
from lookaway.suites.prowbench.alignment import MIN_BOX_AREA, Alignment, is_present
from lookaway.world.geometry import BoolArray
from lookaway.world.record import Entity

MAX_IOU_COUNT = 50_000_000
"""The maximum of track count * entity count * instant count."""
FIRST_SEEDED_TRACK_ID = 1001
"""The protocol's id for a track that starts on the true box of the first entity."""
_BOX_PAIRS_PER_BATCH = 100_000
_MIN_ASSIGNMENT_IOU, _MIN_IDENTITY_IOU = 0.05, 0.3
_SYNONYMS = {
    "person": "man woman human people character",
    **dict.fromkeys(("crate", "parcel"), "crate parcel box package"),
    **dict.fromkeys(("bench", "chair"), "bench chair seat"),
    "platform": "lift elevator deck",
    "cable": "zipline rope wire",
    "zipline": "cable rope",
    "handle": "trolley pulley grip",
    "building": "house hut",
    "car": "vehicle",
    "target": "bullseye",
}
type LabelPredicate = Callable[[str, str | None], bool]


class DetectionLike(Protocol):
    """A measured or imported detection. `box` is x0, y0, x1, y1 in video pixels."""

    @property
    def track_id(self) -> float | str: ...
    @property
    def label(self) -> str | None: ...
    @property
    def box(self) -> tuple[float, float, float, float]: ...


def _get_synonyms(label: str) -> set[str]:
    return {label.lower(), *_SYNONYMS.get(label.lower(), "").split()}


@cache
def is_substring_match(entity_label: str, track_label: str | None) -> bool:
    """Return whether `track_label` contains a synonym of `entity_label`. In this published test, car matches cart."""
    return track_label is None or any(synonym in track_label.lower() for synonym in _get_synonyms(entity_label))


@cache
def is_word_match(entity_label: str, track_label: str | None) -> bool:
    """Return whether either of `entity_label` and `track_label` is a synonym of the other, comparing entire words."""
    if track_label is None:
        return True
    track_words = {track_label.lower(), *track_label.lower().split()[-1:]}
    return bool(_get_synonyms(entity_label) & track_words) or entity_label.lower() in _get_synonyms(track_label)


class TrackSet:
    """A video's tracks at the scored instants.

    `frames` maps a video frame index to its detections. The constructor raises a `LookawayError` that names
    `source_path` if the tracks exceed `MAX_IOU_COUNT`.
    """

    def __init__(self, alignment: Alignment, frames: Mapping[int, Sequence[DetectionLike]], source_path: Path) -> None:
        all_detections = [detection for detections in frames.values() for detection in detections]
        first_labels = {detection.track_id: detection.label for detection in reversed(all_detections)}
        if len(first_labels) * max(4, len(alignment.truth.evaluated_entities)) * len(alignment.times) > MAX_IOU_COUNT:
            raise LookawayError(
                f"{source_path}: over the limit of {MAX_IOU_COUNT:,} IoU values (tracks * entities * instants)"
            )
        self.ids = sorted(first_labels, key=lambda track_id: (isinstance(track_id, str), track_id))
        self.labels = [first_labels[track_id] for track_id in self.ids]
        track_indices = {track_id: index for index, track_id in enumerate(self.ids)}
        samples = [
            (instant, detection)
            for instant, frame_index in enumerate(alignment.video_frames.tolist())
            for detection in frames.get(frame_index, ())
        ]
        cells = [track_indices[detection.track_id] for _, detection in samples], [instant for instant, _ in samples]
        self._codes_by_label: dict[str | None, int] = {None: 0}
        self._label_codes = np.zeros((len(self.ids), len(alignment.times)), int)
        self._label_codes[cells] = [
            self._codes_by_label.setdefault(detection.label, len(self._codes_by_label)) for _, detection in samples
        ]
        self.boxes = np.full((*self._label_codes.shape, 4), np.nan)
        """Normalised boxes with shape (tracks, instants, 4). A missing box is NaN."""
        self.boxes[cells] = np.reshape([detection.box for _, detection in samples], (-1, 4))
        self.boxes /= alignment.video_size

    def compute_label_mask(self, entity_label: str) -> BoolArray:
        """Return a (tracks, instants) mask of the detections whose label matches `entity_label` by substring."""
        is_match: BoolArray = np.array([is_substring_match(entity_label, label) for label in self._codes_by_label])
        return np.asarray(is_match[self._label_codes] & is_present(self.boxes))


@dataclass
class TrackAssignment:
    """The optimal assignment of at most one track to each entity, for the entire video."""

    entities: Sequence[Entity]
    presence: BoolArray
    """Shape (entities, instants)."""
    ious: Boxes
    """Shape (entities, tracks, instants)."""
    label_matches: BoolArray
    """Shape (entities, tracks)."""

    def __post_init__(self) -> None:
        mean_ious = self.ious.sum(-1) / np.maximum(self.presence.sum(-1), 1)[:, None]
        scores = np.where(self.label_matches, mean_ious, -1)
        pairs = zip(*(indices.tolist() for indices in linear_sum_assignment(scores, maximize=True)), strict=True)
        self.track_by_entity: dict[int, int] = dict(pair for pair in pairs if scores[pair] >= _MIN_ASSIGNMENT_IOU)
        """The index of the assigned track, by entity index."""
        self.present_indices: list[int] = np.flatnonzero(self.presence.any(-1)).tolist()
        """The indices of the entities that are present at any instant."""

    def get_assigned_ious(self, entity_index: int) -> Boxes:
        """Return the IoU of entity `entity_index` with its track at each instant, or zeros if it has no track."""
        if entity_index not in self.track_by_entity:
            return np.zeros(self.presence.shape[1])
        return np.asarray(self.ious[entity_index, self.track_by_entity[entity_index]])

    def get_candidate_ious(self, entity_index: int) -> Boxes:
        """Return the (tracks, instants) IoUs of entity `entity_index`, with zeros for tracks of another label."""
        return np.asarray(self.ious[entity_index] * self.label_matches[entity_index, :, None])

    def compute_mean_iou(self) -> float | None:
        """Return the IoU averaged over instants and then entities, or None if no entity is present."""
        return compute_mean(
            [float(self.get_assigned_ious(index)[self.presence[index]].mean()) for index in self.present_indices]
        )


def compute_mean(values: Sequence[float]) -> float | None:
    """Return the mean of `values`, or None if there are none."""
    return math.fsum(values) / len(values) if values else None


def _assign_tracks(
    entities: Sequence[Entity], target_boxes: Boxes, tracks: TrackSet, is_label_match: LabelPredicate
) -> TrackAssignment:
    """`target_boxes` has shape (variants, entities, instants, 4). The variant with the highest IoU is used."""
    ious = np.zeros((len(entities), *tracks.boxes.shape[:2]))
    track_indices, instants = np.nonzero(is_present(tracks.boxes))
    batch_size = max(1, _BOX_PAIRS_PER_BATCH // max(1, len(track_indices)))
    for batch in (slice(start, start + batch_size) for start in range(0, len(entities), batch_size)):
        variant_ious = compute_iou(target_boxes[:, batch, instants], tracks.boxes[track_indices, instants])
        ious[batch, track_indices, instants] = variant_ious.max(0)
    matches = np.array([[is_label_match(entity.label, label) for label in tracks.labels] for entity in entities], bool)
    return TrackAssignment(entities, is_present(target_boxes[0]), ious, matches.reshape(ious.shape[:2]))


def assign_to_published_boxes(alignment: Alignment, tracks: TrackSet) -> TrackAssignment:
    """Return the published assignment of `tracks`, which ignores occlusion and matches labels by substring."""
    entities = alignment.truth.evaluated_entities
    return _assign_tracks(entities, alignment.published_boxes[None], tracks, is_substring_match)


def assign_to_visible_boxes(
    alignment: Alignment, tracks: TrackSet, excluded_ids: Collection[float | str] = ()
) -> TrackAssignment:
    """Return the assignment of `tracks` to the visible parts of the entities, matching labels by entire words.

    The tracks `excluded_ids` match no entity.
    """
    assignment = _assign_tracks(alignment.truth.evaluated_entities, alignment.visible_boxes, tracks, is_word_match)
    is_included = np.array([track_id not in excluded_ids for track_id in tracks.ids], bool)
    return replace(assignment, label_matches=assignment.label_matches & is_included) if excluded_ids else assignment


def compute_entity_scores(
    alignment: Alignment, tracks: TrackSet, assignment: TrackAssignment
) -> dict[str, dict[str, Any]]:
    """Return each entity's scores under the published `assignment`, with the field names of PROWBench's files."""
    true_boxes = alignment.published_boxes
    unscored = {"track_id": None, "n_visible_instants": 0, "mean_iou": None, "mean_center_err": None, "miss_rate": None}
    scores: dict[str, dict[str, Any]] = {entity.id: unscored for entity in assignment.entities}
    for entity_index in assignment.present_indices:
        presence, track_index = assignment.presence[entity_index], assignment.track_by_entity.get(entity_index)
        boxes = np.full((presence.sum(), 4), np.nan) if track_index is None else tracks.boxes[track_index, presence]
        errors = np.linalg.norm(
            compute_centre(boxes) - compute_centre(true_boxes[entity_index, presence]), axis=1
        ) / math.sqrt(2)
        scores[assignment.entities[entity_index].id] = {
            "track_id": None if track_index is None else tracks.ids[track_index],
            "n_visible_instants": int(presence.sum()),
            "mean_iou": float(assignment.get_assigned_ious(entity_index)[presence].mean()),
            "mean_center_err": compute_mean(errors[is_present(boxes)].tolist()),
            "miss_rate": 1 - float(is_present(boxes).mean()),
        }
    return scores


def compute_visible_errors(
    alignment: Alignment, tracks: TrackSet, visible_assignment: TrackAssignment
) -> tuple[float | None, float | None]:
    """Return `visible_cerr` and `visible_miss` under `visible_assignment`, or two Nones if no entity is visible.

    An instant is a miss unless the entity's track has a box that overlaps it. A miss has the maximum centre error, 1.
    """
    record = alignment.truth.record
    crop_fractions = np.divide(alignment.crop[2:], (record.width, record.height))
    centre_errors, miss_rates = [], []
    for entity_index in visible_assignment.present_indices:
        is_matched = visible_assignment.get_assigned_ious(entity_index) > 0
        errors = np.ones(len(is_matched))
        if is_matched.any():
            track_boxes = tracks.boxes[visible_assignment.track_by_entity[entity_index], is_matched]
            offsets = compute_centre(alignment.visible_boxes[:, entity_index, is_matched]) - compute_centre(track_boxes)
            errors[is_matched] = np.minimum(np.linalg.norm(offsets * crop_fractions, axis=-1).min(0) / math.sqrt(2), 1)
        presence = visible_assignment.presence[entity_index]
        centre_errors.append(float(errors[presence].mean()))
        miss_rates.append(1 - float(is_matched[presence].mean()))
    return compute_mean(centre_errors), compute_mean(miss_rates)


def compute_silhouette_iou(alignment: Alignment) -> float | None:
    """Return the published IoU of a perfect tracker on the engine's render, or None without silhouette data."""
    scores = []
    for entity, true_boxes in zip(alignment.truth.evaluated_entities, alignment.published_boxes, strict=True):
        visibility = alignment.truth.get_visibility(entity)
        if not (visibility and visibility.silhouette_box):
            return None
        if (presence := is_present(true_boxes)).any():
            silhouette_boxes = alignment.normalise_boxes(alignment.sample_boxes(visibility.silhouette_box))
            scores.append(float(compute_iou(true_boxes, silhouette_boxes)[presence].mean()))
    return compute_mean(scores)


def count_id_switches(assignment: TrackAssignment) -> int:
    """Return the number of times that an entity of `assignment` changes to another track.

    An entity keeps its track while the two overlap, so entities that cross each other cause no switch.
    """
    switch_count = 0
    for entity_index in assignment.present_indices:
        ious, current_track = assignment.get_candidate_ious(entity_index), None
        for instant in np.flatnonzero(ious.max(0, initial=0) >= _MIN_IDENTITY_IOU):
            if current_track is None or ious[current_track, instant] < _MIN_IDENTITY_IOU:
                best_track = int(ious[:, instant].argmax())
                if assignment.ious[:, best_track, instant].argmax() == entity_index:
                    switch_count += current_track is not None
                    current_track = best_track
    return switch_count


def count_false_tracks(alignment: Alignment, tracks: TrackSet) -> int:
    """Return the number of `tracks` that lie mostly outside every true box of their class, including scenery."""
    entities = list(alignment.truth.record.entities.values())
    true_boxes, false_track_count = alignment.compute_true_boxes(entities), 0
    for boxes, label in zip(tracks.boxes, tracks.labels, strict=True):
        if (presence := compute_area(boxes) >= MIN_BOX_AREA).sum() > 1:
            class_boxes = true_boxes[[is_word_match(entity.label, label) for entity in entities]][:, presence]
            is_covered = (
                compute_intersection_area(class_boxes, boxes[presence]) >= compute_area(boxes[presence]) / 2
            ).any(0)
            false_track_count += bool(np.mean(is_covered) < 0.5)
    return false_track_count

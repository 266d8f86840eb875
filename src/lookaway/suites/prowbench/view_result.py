"""The result of one view, computed from its video or from imported tracks and poses."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lookaway.errors import LookawayError, format_truncated_list
from lookaway.perception.boxes import Boxes
from lookaway.runner import Flag, StoreError, TaskError
from lookaway.runner.exhibits import Exhibit
from lookaway.runner.summary import Check
from lookaway.suites.prowbench import exhibits, matching, reappearance
from lookaway.suites.prowbench.alignment import MIN_CROP_FRACTION, Alignment, is_present
from lookaway.suites.prowbench.camera import (
    Trajectory,
    compute_camera_errors,
    get_true_trajectory,
    has_translation,
    ignores_rotation,
)
from lookaway.suites.prowbench.dataset import View
from lookaway.suites.prowbench.ground_truth import GroundTruth
from lookaway.suites.prowbench.matching import TrackAssignment, TrackSet, compute_mean
from lookaway.suites.prowbench.metric_definitions import METRICS, EvidenceKind
from lookaway.video import Clip

CURVE_BIN_SECONDS = 5
STATIC_TRACK_METRICS = ("false_tracks", "id_switches", "re_iou", "same_re_iou", "re_state", "strict_re_state")
"""The tracking metrics in which a video without motion can score as well as a correct video, or better."""
_ASPECT_TOLERANCE = 0.02
_MIN_TRUE_DISPLACEMENT, _MAX_STATIC_DISPLACEMENT = 0.1, 0.01
"""Limits on the displacement of a box, as fractions of the frame."""
_MISSING_VALUE_FLAGS = ("no_overlap", "unmeasurable")


@dataclass
class ViewResult:
    """The metric values, failures and report content of `view`. Metric ids have no `portable_` prefix here."""

    view: View
    truth: GroundTruth | None = None
    clip: Clip | None = None
    error: TaskError | None = None
    """Why the view has no values at all."""
    expected_metrics: frozenset[str] = frozenset()
    """The metrics that a correct video of this view would have a value of."""
    undefined_metrics: set[str] = field(default_factory=set)
    """The expected metrics that are undefined after scoring, for a reason that does not depend on the video."""
    values: dict[str, float] = field(default_factory=dict)
    evidence_errors: dict[EvidenceKind, str] = field(default_factory=dict)
    """The failures of the evaluation, which leave gaps."""
    failed_metrics: set[str] = field(default_factory=set)
    """The metrics whose test the video evades, so that the view counts as their worst value in the corrected score."""
    invalidated_metrics: dict[str, str] = field(default_factory=dict)
    """The metrics that the published protocol leaves undefined for the run because of this view, with reasons."""
    flags: list[Flag] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    """More fields for the view's line in `per_case_metrics.jsonl`."""
    binned_ious: list[list[float]] = field(default_factory=list)
    """For each bin of `CURVE_BIN_SECONDS`, the IoU of every present entity at every instant."""

    @property
    def model_failure(self) -> str | None:
        """Why the model's video is missing or invalid, or None."""
        return self.error.message if self.error and self.error.is_model_failure else None

    @property
    def problems(self) -> list[str]:
        """The reasons why the view lacks values that it should have."""
        if self.error:
            return [self.error.message]
        flag_messages = (flag.message for flag in self.flags if flag.code in _MISSING_VALUE_FLAGS)
        return list(dict.fromkeys((*self.evidence_errors.values(), *flag_messages)))

    def record_values(self, **values: float | None) -> None:
        """Store `values` by metric id, ignoring None."""
        self.values |= {metric_id: value for metric_id, value in values.items() if value is not None}

    def merge_scene_result(self, scene_result: ViewResult) -> None:
        """Add the values, failures, flags and exhibits of `scene_result`, which compares this view with others."""
        self.values |= scene_result.values
        self.evidence_errors |= scene_result.evidence_errors
        self.undefined_metrics |= scene_result.undefined_metrics
        self.failed_metrics |= scene_result.failed_metrics
        self.invalidated_metrics |= scene_result.invalidated_metrics
        self.flags += scene_result.flags
        self.exhibits += scene_result.exhibits

    def add_flag(self, code: str, message: str, *, failed_metrics: Iterable[str] = ()) -> None:
        """Add a flag, and count the view as the worst value of `failed_metrics`."""
        self.flags.append(Flag(code=code, message=message))
        self.failed_metrics.update(failed_metrics)

    @contextmanager
    def capture_error(self, kind: EvidenceKind) -> Iterator[None]:
        """Record a `LookawayError` from the block as a gap in the evidence `kind`. A `StoreError` is re-raised."""
        try:
            yield
        except StoreError:
            raise
        except LookawayError as error:
            self.evidence_errors[kind] = str(error)

    def get_gap_reason(self, metric_id: str) -> str | None:
        """Return the failure of the evaluation that affects `metric_id`, or None."""
        if self.error:
            return None if self.error.is_model_failure else self.error.message
        kinds = METRICS[metric_id].evidence_kinds
        return next((message for kind, message in self.evidence_errors.items() if kind in kinds), None)

    def has_failed(self, metric_id: str) -> bool:
        """Return whether the view counts as the worst value of `metric_id`.

        That includes any expected value that is missing although the evaluation succeeded.
        """
        is_expected = metric_id in self.expected_metrics and metric_id not in self.undefined_metrics
        if METRICS[metric_id].is_diagnostic or not (is_expected or metric_id in self.values):
            return False
        return metric_id in self.failed_metrics or (metric_id not in self.values and not self.get_gap_reason(metric_id))

    def record_geometry(self, alignment: Alignment, *, is_stretch_intended: bool, is_crop_from_model: bool) -> None:
        """Record the video's size and crop, and flag any mismatch with the record.

        `is_stretch_intended` suppresses the `aspect` flag. If `is_crop_from_model`, a very small crop fails the view.
        """
        geometry, record, (*_, crop_width, crop_height) = alignment.geometry, alignment.truth.record, alignment.crop
        self.details["footage"] = {
            "width": geometry.width,
            "height": geometry.height,
            "fps": geometry.fps,
            "crop_xywh": alignment.crop,
        }
        aspect_error = abs(geometry.width / geometry.height / (crop_width / crop_height) - 1)
        if not is_stretch_intended and aspect_error > _ASPECT_TOLERANCE:
            self.add_flag(
                "aspect",
                f"the {geometry.width}x{geometry.height} video was scored as a stretched "
                f"{crop_width:g}x{crop_height:g} frame; set crop_xywh in output.json, or pass --crop",
            )
        if geometry.frame_count > alignment.scored_frame_count + geometry.fps / 2:
            self.add_flag("longer", f"only the first {record.seconds:g} s of the video were scored")
        if crop_width * crop_height < MIN_CROP_FRACTION * record.width * record.height:
            message = f"the crop covers less than {MIN_CROP_FRACTION:.0%} of the frame"
            self.add_flag("cropped", message, failed_metrics=METRICS if is_crop_from_model else ())
        elif excluded_ids := _list_entities_outside_crop(alignment):
            self.add_flag("cropped", f"the crop excludes {', '.join(excluded_ids)}, which the published metrics ignore")

    def score_tracks(
        self, alignment: Alignment, tracks: TrackSet, seeded_ids: Collection[float | str] = ()
    ) -> TrackAssignment:
        """Record the tracking metrics of `tracks`, and return their published assignment.

        `seeded_ids` are the tracks that start on a true box, which only the published metrics count.
        """
        if seeded_ids:
            track_names = format_truncated_list(map(str, seeded_ids))
            self.add_flag(
                "seeded", f"these tracks start on a true box, so they score without a detection: {track_names}"
            )
        assignment = matching.assign_to_published_boxes(alignment, tracks)
        visible_assignment = matching.assign_to_visible_boxes(alignment, tracks, seeded_ids)
        entity_scores = matching.compute_entity_scores(alignment, tracks, assignment)
        present_scores = [scores for scores in entity_scores.values() if scores["n_visible_instants"]]
        centre_errors = [
            scores["mean_center_err"] for scores in present_scores if scores["mean_center_err"] is not None
        ]
        events = [
            reappearance.score_reappearance(event, alignment, tracks, assignment)
            for event in reappearance.find_reappearances(alignment)
        ]
        visible_cerr, visible_miss = matching.compute_visible_errors(alignment, tracks, visible_assignment)
        self.record_values(
            iou=assignment.compute_mean_iou(),
            cerr=compute_mean(centre_errors),
            miss=compute_mean([scores["miss_rate"] for scores in present_scores]),
            re_iou=compute_mean([event["post_iou"] for event in events]),
            visible_iou=visible_assignment.compute_mean_iou(),
            visible_cerr=visible_cerr,
            visible_miss=visible_miss,
            same_re_iou=reappearance.compute_same_track_iou(alignment, visible_assignment),
            false_tracks=matching.count_false_tracks(alignment, tracks),
            id_switches=matching.count_id_switches(visible_assignment),
            silhouette_iou=matching.compute_silhouette_iou(alignment),
        )
        if present_scores and not assignment.track_by_entity:
            failed_metrics = ("cerr", "false_tracks", "id_switches")
            self.add_flag("nothing_found", "no track matches any entity", failed_metrics=failed_metrics)
            if alignment.truth.record.actors:
                self.invalidated_metrics["cerr"] = f"no entity was matched in {self.view.id}"
            else:
                self.record_values(cerr=1.0)
        elif _are_tracks_static(alignment, tracks):
            message = "no track moves or disappears, although the record's entities move in the frame"
            self.add_flag("static_tracks", message, failed_metrics=STATIC_TRACK_METRICS)
        assigned_indices = set(assignment.track_by_entity.values())
        self.details |= {
            "per_entity": entity_scores,
            "return_events": events,
            "n_tracks": len(tracks.ids),
            "unassigned_tracks": [
                track_id for index, track_id in enumerate(tracks.ids) if index not in assigned_indices
            ],
        }
        self.binned_ious = _bin_ious(alignment, assignment)
        self.exhibits += exhibits.build_track_exhibits(alignment, tracks, assignment)
        return assignment

    def score_camera(self, alignment: Alignment, estimate: Trajectory) -> None:
        """Record the camera metrics of the trajectory `estimate`."""
        reference = get_true_trajectory(alignment)
        self.record_values(**compute_camera_errors(reference, estimate))
        if not has_translation(reference):
            message = "the true camera does not translate, so trans and cammc measure only the estimator's noise"
            self.add_flag("still_camera", message)
        if ignores_rotation(reference, estimate):
            message = "the camera does not follow the true rotation, which avoids any position error"
            self.add_flag("camera_fixed", message, failed_metrics=("trans", "depth_trans"))
        self.exhibits += exhibits.build_camera_exhibits(alignment, reference, estimate)


def _compute_max_displacement(boxes: Boxes) -> float:
    """Return the largest range of any coordinate of `boxes`, which have the shape (objects, instants, 4)."""
    ranges = np.fmax.reduce(boxes, axis=1) - np.fmin.reduce(boxes, axis=1)
    return float(np.nan_to_num(ranges).max(initial=0))


def _are_tracks_static(alignment: Alignment, tracks: TrackSet) -> bool:
    """Return whether all `tracks` are constant, although a visible entity of `alignment` moves."""
    is_constant = is_present(tracks.boxes).all() and _compute_max_displacement(tracks.boxes) < _MAX_STATIC_DISPLACEMENT
    return bool(is_constant and _compute_max_displacement(alignment.visible_boxes[0]) >= _MIN_TRUE_DISPLACEMENT)


def _list_entities_outside_crop(alignment: Alignment) -> list[str]:
    is_in_frame, is_in_crop = (is_present(source.published_boxes).any(1) for source in (alignment.uncropped, alignment))
    return [alignment.truth.evaluated_entities[index].id for index in np.flatnonzero(is_in_frame & ~is_in_crop)]


def _bin_ious(alignment: Alignment, assignment: TrackAssignment) -> list[list[float]]:
    bin_indices = (alignment.times // CURVE_BIN_SECONDS).astype(int)
    entity_ious = [assignment.get_assigned_ious(index) for index in range(len(assignment.entities))]
    ious = np.reshape(entity_ious, assignment.presence.shape)
    return [ious[assignment.presence & (bin_indices == index)].tolist() for index in range(bin_indices[-1] + 1)]


def list_undefined_metrics(alignment: Alignment, *, has_estimated_depth: bool) -> set[str]:
    """Return the ids of the tracking, memory and camera metrics that no video of the view can have a value of.

    `has_estimated_depth` is whether the pose estimator reports the scene's depth, which `depth_trans` needs.
    """
    alignment = alignment.uncropped
    events, visible_presence = reappearance.find_reappearances(alignment), is_present(alignment.visible_boxes[0])
    person_events = [event for event in events if event.entity.label == "person"]
    is_defined = {
        ("iou", "cerr", "miss", "gisr", "glra"): is_present(alignment.published_boxes).any(),
        ("visible_iou", "visible_cerr", "visible_miss"): visible_presence.any(),
        ("re_iou",): bool(events),
        ("same_re_iou",): bool(reappearance.find_reappearances(alignment, visible_presence)),
        ("re_state",): any(event.has_unchanged_state(alignment) for event in person_events),
        ("strict_re_state",): any(not event.is_passenger(alignment) for event in person_events),
        ("depth_trans",): has_estimated_depth,
    }
    reference = get_true_trajectory(alignment)
    camera_metrics = {metric.id for metric in METRICS.values() if "camera" in metric.evidence_kinds}
    undefined_ids = camera_metrics - compute_camera_errors(reference, reference).keys()
    return undefined_ids.union(*(metric_ids for metric_ids, condition in is_defined.items() if not condition))

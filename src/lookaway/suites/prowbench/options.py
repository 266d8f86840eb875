"""The options of `lookaway run prowbench`, and the evidence that a run collects for them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from lookaway.errors import UsageError
from lookaway.runner import NotASetting, RunConfig, TaskError
from lookaway.suites.prowbench.backends import Tracker
from lookaway.suites.prowbench.dataset import Dataset, DatasetOptions, View
from lookaway.suites.prowbench.ground_truth import GroundTruth
from lookaway.suites.prowbench.metric_definitions import (
    EVIDENCE_KINDS,
    JUDGED_KINDS,
    MEASUREMENTS,
    METRICS,
    SCENE_KINDS,
    EvidenceKind,
)
from lookaway.suites.prowbench.summary import OFFICIAL_PROFILE_REQUIRED
from lookaway.world.record.visibility import DEPTH_SAMPLES_FILE

_MAX_SECONDS_FOR_QUALITY = 15


class RunOptions(DatasetOptions):
    """The suite's options. The plan records the resolved tracker, and the hashes of the protocol and the embedder."""

    protocol: Annotated[Path | None, NotASetting] = None
    """The directory of the judges' events.json and descriptions.json."""
    crop: str = "auto"
    """The part of the record's image that a video shows: auto, full, center or X,Y,W,H."""
    tracker: Annotated[Tracker | None, NotASetting] = None
    """The object tracker. Default: detr, or sam3 for the official profile."""
    embedder: Annotated[str | None, NotASetting] = None
    """The hub id or directory of the DINOv2 model that links detections into tracks."""
    ceiling: Annotated[bool, NotASetting] = False
    """Also score the engine's own render, which shows the best score that the tracker can give."""


class EvidenceSelection:
    """The kinds of evidence that `run_config` collects for each of the selected views `truths`.

    The constructor raises `UsageError` if `--only` names a metric that the run cannot compute.
    """

    def __init__(self, run_config: RunConfig, dataset: Dataset, truths: Mapping[View, GroundTruth | TaskError]) -> None:
        names = (name.removeprefix("portable_") for name in run_config.selection.only)
        self.requested_ids = [name for name in names if name in METRICS]
        readable_truths = [truth for truth in truths.values() if isinstance(truth, GroundTruth)]
        partial_episodes = {view.episode for view in dataset.views if view not in truths}
        scene_truths = [
            truth for truth in readable_truths if truth.record.actors and truth.view.episode not in partial_episodes
        ]
        self.skip_reasons = _get_skip_reasons(run_config, scene_truths)
        kinds = self._get_requested_kinds() if self.requested_ids else EVIDENCE_KINDS - self.skip_reasons.keys()

        scene_episodes = {truth.view.episode for truth in scene_truths}
        scene_groups = {truth.view.group for truth in scene_truths}
        groups_without_quality = {
            truth.view.group
            for truth in readable_truths
            if not self.requested_ids and (truth.record.actors or truth.record.seconds > _MAX_SECONDS_FOR_QUALITY)
        }
        self.kinds_by_view: dict[View, frozenset[EvidenceKind]] = {}
        for view, truth in truths.items():
            # An unreadable episode is assumed to be like the other episodes of its group.
            is_scene = view.episode in scene_episodes if isinstance(truth, GroundTruth) else view.group in scene_groups
            view_kinds = kinds if is_scene else kinds - SCENE_KINDS
            self.kinds_by_view[view] = view_kinds.difference(
                MEASUREMENTS if view.group in groups_without_quality else ()
            )
        self.kinds = frozenset[EvidenceKind]().union(*self.kinds_by_view.values())
        for kind in kinds - self.kinds:
            self.skip_reasons[kind] = "is computed by default only for short single views; name it in --only"

    def _get_requested_kinds(self) -> frozenset[EvidenceKind]:
        requested_kinds: set[EvidenceKind] = set()
        for metric in map(METRICS.__getitem__, self.requested_ids):
            for kind in sorted(metric.evidence_kinds or metric.default_evidence):
                if kind in self.skip_reasons:
                    raise UsageError(f"{metric.id} {self.skip_reasons[kind]}")
                requested_kinds.add(kind)
        return frozenset(requested_kinds)


def _get_skip_reasons(run_config: RunConfig, scene_truths: Sequence[GroundTruth]) -> dict[EvidenceKind, str]:
    """Return the reason for each kind of evidence that `run_config` cannot collect.

    `scene_truths` are the ground truths of the multi-view scenes whose views are all selected.
    """
    reasons: dict[EvidenceKind, str] = {}
    if run_config.profile != "official":
        reasons |= {
            kind: OFFICIAL_PROFILE_REQUIRED for kind, measurement in MEASUREMENTS.items() if not measurement.portable
        }
        if not any(truth.view.find_file(DEPTH_SAMPLES_FILE) for truth in scene_truths):
            reasons["met3r"] = "needs --profile official, because this dataset has no depth data"
    if not run_config.judges:
        reasons |= dict.fromkeys(JUDGED_KINDS, "needs a judge: --judge")
    if not scene_truths:
        reasons |= dict.fromkeys(SCENE_KINDS, "needs all the views of a multi-view scene")
    return reasons


def check_options_have_effect(
    run_config: RunConfig, options: RunOptions, kinds: frozenset[EvidenceKind], *, uses_detr: bool
) -> None:
    """Raise `UsageError` for an option of `run_config` or `options` that cannot affect the evidence `kinds`."""
    has_ensemble = (
        len(run_config.judges) > 1
        or (run_config.judge_config.ensemble_size or 1) > 1
        or run_config.judge_config.all_votes
    )
    entity_kinds = {"tracks", "facing"}
    # Each entry has the option, whether it is set, whether it has an effect, and what it applies to.
    rules = [
        ("--judge", run_config.judges, kinds & JUDGED_KINDS, "the judged metrics, such as isr and lra"),
        ("--prompts", run_config.judge_config.prompts, kinds & JUDGED_KINDS, "the judged metrics, which need --judge"),
        ("an ensemble of judges", has_ensemble, kinds & JUDGED_KINDS - {"appearance"}, "isr, lra, re_state and facing"),
        ("--protocol", options.protocol, kinds & {"isr", "lra"}, "isr and lra, which need --judge"),
        ("--tracker", options.tracker, "tracks" in kinds, "the tracking metrics, such as iou"),
        ("--embedder", options.embedder, "tracks" in kinds and uses_detr, "tracking with --tracker detr or sam2"),
        ("--entities", options.entities, kinds & entity_kinds, "the tracking metrics and facing"),
        (
            "--first-person-filter",
            options.first_person_filter,
            kinds & {*entity_kinds, "isr", "lra"},
            "the tracking metrics, facing, isr and lra",
        ),
        (
            "--crop",
            options.crop != "auto",
            kinds - MEASUREMENTS.keys(),
            "the metrics that compare a video with its record",
        ),
    ]
    for option, is_set, has_effect, scope in rules:
        if is_set and not has_effect:
            raise UsageError(f"{option} has no effect in this run: it applies only to {scope}")

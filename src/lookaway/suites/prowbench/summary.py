"""Aggregate the views' results into the scorecard's metrics, in the paper's order of averaging."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lookaway.files import hash_json
from lookaway.runner import CaseResult, Metric, Summary, aggregate_metric
from lookaway.suites.prowbench.dataset import PUBLISHED_VIEW_COUNTS, Dataset, Group, list_groups
from lookaway.suites.prowbench.ground_truth import GroundTruth
from lookaway.suites.prowbench.matching import compute_mean
from lookaway.suites.prowbench.metric_definitions import (
    ADDITIONAL_METRICS,
    CONTEXT_METRICS,
    CORRECTION_METRICS,
    FROZEN_SENSITIVE_METRICS,
    METRICS,
    PUBLISHED_METRICS,
    EvidenceKind,
    MetricDefinition,
    list_computable_metrics,
)
from lookaway.suites.prowbench.published_results import read_published_results
from lookaway.suites.prowbench.view_result import CURVE_BIN_SECONDS, STATIC_TRACK_METRICS, ViewResult

OFFICIAL_PROFILE_REQUIRED = "needs the protocol's models: --profile official"
CEILING_PREFIX = "the engine's render of "
_HEADLINE_METRICS = ("iou", "isr", "lra")
_METRICS_BY_FLAG = {
    "still_camera": ("trans", "cammc"),
    "camera_lost": ("rot", "trans", "cammc", "depth_trans", "drift"),
    "axes": ("rot", "trans", "cammc"),
    "cropped": ("iou", "cerr", "miss", "re_iou", "visible_iou"),
    "nothing_found": ("cerr", "false_tracks", "id_switches"),
    "not_back": ("re_state",),
    "nobody_judged": ("compliance", "consistency"),
    "no_overlap": ("met3r",),
    "frozen": FROZEN_SENSITIVE_METRICS,
    "static_tracks": STATIC_TRACK_METRICS,
    "camera_fixed": ("trans", "depth_trans"),
    "aspect": ("iou", "cerr"),
    "seeded": ("iou",),
    "not_seeded": ("iou",),
}


@dataclass(frozen=True, kw_only=True)
class MetricSelection:
    """The evidence that a run collects, and how it is obtained."""

    kinds: frozenset[EvidenceKind]
    skip_reasons: Mapping[EvidenceKind, str]
    """Why a kind of evidence is not collected."""
    methods: Mapping[EvidenceKind, str]
    substituted_kinds: frozenset[EvidenceKind] = frozenset()
    requested_ids: Sequence[str] = ()
    """The metrics that `--only` names. They are listed even if they have no value."""

    @property
    def metrics(self) -> list[MetricDefinition]:
        """The metrics that can be computed from `kinds`."""
        metric_ids = list_computable_metrics(self.kinds)
        return [metric for metric in METRICS.values() if metric.id in metric_ids]

    def get_reported_id(self, metric_id: str) -> str:
        """Return the scorecard's id for `metric_id`, which has the prefix `portable_` if it uses a substitute model."""
        return f"portable_{metric_id}" if self.substituted_kinds & METRICS[metric_id].evidence_kinds else metric_id


type _ScoredViews = Sequence[tuple[ViewResult, CaseResult]]


def _build_cases(selection: MetricSelection, results: Sequence[ViewResult], representation: str | None) -> _ScoredViews:
    metric_ids, episodes_by_recording, scored_views = [metric.id for metric in selection.metrics], dict[str, str](), []
    for result in results:
        view, truth = result.view, result.truth
        facets = {"representation": representation, "camera": view.camera}
        if truth:
            facets["perspective"] = "first-person" if view.camera == "first-person" else "third-person"
            facets |= {key: (truth.record.origin or {}).get(key) for key in ("layout", "script")}
        case = CaseResult(
            case_id=view.id,
            group=view.group.name,
            score=next((result.values[name] for name in _HEADLINE_METRICS if name in result.values), None),
            corrected_score=_get_corrected_case_score(result, metric_ids),
            parts={
                selection.get_reported_id(name): value for name, value in result.values.items() if name in metric_ids
            },
            model_failure=result.model_failure,
            failed_metrics=[selection.get_reported_id(name) for name in metric_ids if result.has_failed(name)],
            flags=result.flags,
            cluster=episodes_by_recording.setdefault(truth.recording_sha256, view.episode) if truth else view.episode,
            facets={key: str(value) for key, value in facets.items() if value},
            prompt=truth.record.title if truth else None,
            task_sha256=truth.sha256 if truth else None,
            checks=result.checks,
            clip=None if result.error else result.clip,
            exhibits=result.exhibits,
        )
        scored_views.append((result, case))
    return scored_views


def _get_corrected_case_score(result: ViewResult, metric_ids: Sequence[str]) -> float | None:
    metric_id = next((name for name in ("visible_iou", "isr", "lra") if name in metric_ids), None)
    if metric_id is None:
        return None
    return METRICS[metric_id].worst_value if result.has_failed(metric_id) else result.values.get(metric_id)


def _aggregate_views(selection: MetricSelection, metric: MetricDefinition, scored_views: _ScoredViews) -> Metric:
    """Return the row of `metric`. A multi-view scene has the weight of one view."""
    applicable_views = [
        (result, case)
        for result, case in scored_views
        if metric.id in result.values
        or result.has_failed(metric.id)
        or (metric.evidence_kinds and metric.id in result.expected_metrics and result.get_gap_reason(metric.id))
    ]
    errors = (
        result.error.message if result.error else result.get_gap_reason(metric.id) for result, _ in applicable_views
    )
    reason = next(filter(None, errors), "no view has a value of this metric")
    # The views of a scene share its value. If one of them failed the metric, that view represents the scene.
    failures_last = sorted(applicable_views, key=lambda pair: pair[0].has_failed(metric.id))
    cases_by_episode = {result.view.episode: case for result, case in failures_last}
    cases = list(cases_by_episode.values()) if metric.is_per_scene else [case for _, case in applicable_views]
    has_scenes = any(result.truth and result.truth.record.actors for result, _ in applicable_views)
    methods = [
        selection.methods[kind] for kind in metric.requires or metric.evidence_kinds if kind in selection.methods
    ]
    spec = replace(
        metric,
        id=selection.get_reported_id(metric.id),
        method="; ".join([metric.method, *methods]),
        aggregation="clusters" if has_scenes and not metric.is_per_scene else "cases",
    )
    row = aggregate_metric(spec, cases, reason=reason)
    if metric.is_per_scene:
        row.aggregation = "clusters"
        for result, case in applicable_views:
            _copy_corrected_value(cases_by_episode[result.view.episode], spec.id, case, spec.id)
    if metric.is_diagnostic:
        row.corrected_score = row.corrected_interval = None
    for result, _ in scored_views:
        if metric.id in result.invalidated_metrics:
            row.raw_score, row.interval, row.reason = None, None, result.invalidated_metrics[metric.id]
    flag_codes = {flag.code for result, _ in scored_views for flag in result.flags}
    row.flags = sorted(code for code in flag_codes if metric.id in _METRICS_BY_FLAG.get(code, ()))
    return row


def _copy_corrected_value(source: CaseResult, source_id: str, target: CaseResult, target_id: str) -> None:
    if (value := source.corrected_parts.get(source_id)) is None:
        target.corrected_parts.pop(target_id, None)
    else:
        target.corrected_parts[target_id] = value


def _aggregate_metrics(selection: MetricSelection, scored_views: _ScoredViews) -> dict[str, Metric]:
    """Return the row of each selected metric, by its id without the `portable_` prefix."""
    rows = {metric.id: _aggregate_views(selection, metric, scored_views) for metric in selection.metrics}
    for metric in selection.metrics:
        # Skip a correction that applies to no view, such as `moving_trans` if no camera translates.
        if metric.corrected_by and (correction := rows[metric.corrected_by]).expected_count:
            row = rows[metric.id]
            row.corrected_by = correction.metric_id
            row.corrected_score, row.corrected_interval = correction.corrected_score, correction.corrected_interval
            for _, case in scored_views:
                _copy_corrected_value(case, correction.metric_id, case, row.metric_id)
    return rows


def _build_unavailable_row(metric: MetricDefinition, reason: str) -> Metric:
    return aggregate_metric(metric, [], reason=reason)


def _list_main_rows(selection: MetricSelection, rows: Mapping[str, Metric]) -> list[Metric]:
    """Return the computed rows, followed by a row with a reason for each published metric that was not computed."""
    main_rows = [rows[metric.id] for metric in PUBLISHED_METRICS if metric.id in rows]
    main_rows += [
        rows[metric.id]
        for metric in ADDITIONAL_METRICS
        if metric.id in rows and (metric.id in selection.requested_ids or rows[metric.id].expected_count)
    ]
    for metric in PUBLISHED_METRICS:
        if metric.id not in rows:
            reasons = (selection.skip_reasons.get(kind) for kind in metric.requires or metric.evidence_kinds)
            main_rows.append(_build_unavailable_row(metric, next(filter(None, reasons), "not selected by --only")))
        elif rows[metric.id].metric_id != metric.id:
            main_rows.append(_build_unavailable_row(metric, OFFICIAL_PROFILE_REQUIRED))
    auxiliary_rows = (
        rows[metric.id] for metric in (*CORRECTION_METRICS, *CONTEXT_METRICS) if metric.id in selection.requested_ids
    )
    return main_rows + [row for row in auxiliary_rows if not row.available]


def _list_context_rows(selection: MetricSelection, rows: Mapping[str, Metric]) -> list[Metric]:
    requested_corrections = [metric for metric in CORRECTION_METRICS if metric.id in selection.requested_ids]
    metric_ids = [metric.id for metric in (*requested_corrections, *CONTEXT_METRICS) if metric.id in rows]
    return [rows[metric_id] for metric_id in metric_ids if rows[metric_id].available]


def _list_curve_rows(selection: MetricSelection, results: Sequence[ViewResult]) -> list[Metric]:
    """Return the published IoU curve of long episodes. Each bin pools all views, entities and instants."""
    bin_count = max((len(result.binned_ious) for result in results), default=0)
    unscored_count = sum(bool(result.error or "tracks" in result.evidence_errors) for result in results)
    rows = []
    for index in range(bin_count if bin_count > 1 else 0):
        bins = [ious for result in results for ious in result.binned_ious[index : index + 1] if ious]
        span = f"{index * CURVE_BIN_SECONDS:02}_{(index + 1) * CURVE_BIN_SECONDS:02}s"
        rows.append(
            Metric(
                metric_id=f"{selection.get_reported_id('iou')}_{span}",
                raw_score=compute_mean([value for ious in bins for value in ious]),
                bounds=(0, 1),
                sample_count=len(bins),
                expected_count=len(bins) + unscored_count,
                method="iou in this time bin, pooled over entities and instants",
            )
        )
    return rows


def _list_ceiling_rows(selection: MetricSelection, ceiling_results: Sequence[ViewResult]) -> list[Metric]:
    rows = _aggregate_metrics(selection, _build_cases(selection, ceiling_results, None))
    return [
        row.model_copy(
            update={"metric_id": f"ceiling_{row.metric_id}", "method": "the same metric on the engine's render"}
        )
        for metric in (*PUBLISHED_METRICS, *ADDITIONAL_METRICS)
        if (row := rows.get(metric.id)) and row.expected_count
    ]


def _aggregate_groups(selection: MetricSelection, scored_views: _ScoredViews) -> dict[str, dict[str, Any]]:
    """Return the metrics of each dataset separately, which is how PROWBench publishes them."""
    fields = {"raw_score", "interval", "corrected_score", "corrected_interval", "sample_count", "expected_count"}
    scores_by_group = {}
    for name in dict.fromkeys(case.group for _, case in scored_views):
        rows = _aggregate_metrics(selection, [pair for pair in scored_views if pair[1].group == name]).values()
        scores_by_group[name] = {
            row.metric_id: row.model_dump(mode="json", include=fields) for row in rows if row.expected_count
        }
    return scores_by_group


def _list_problems(results: Sequence[ViewResult], prefix: str = "") -> list[str]:
    return [f"{prefix}{result.view.id}: {message}" for result in results for message in result.problems]


def describe_unofficial_groups(groups: Sequence[Group], truths: Sequence[GroundTruth]) -> list[str]:
    """Return a sentence for each of `groups` that is not a published dataset. `truths` are its readable views."""
    generated_groups = {truth.view.group for truth in truths if truth.record.origin is not None}
    return [
        f"`{group.name}` is not one of PROWBench's five datasets"
        + (": it has episodes from `lookaway worlds`" if group.has_published_name else "")
        for group in groups
        if not group.has_published_name or group in generated_groups
    ]


def _list_blockers(dataset: Dataset, selection: MetricSelection, results: Sequence[ViewResult]) -> list[str]:
    groups, blockers = list_groups(result.view for result in results), []
    if len(groups) > 1:
        blockers.append(f"the scores pool {len(groups)} datasets; metrics.summary.datasets has each separately")
    for group in groups:
        view_count = sum(view.group == group for view in dataset.views)
        if (published_count := PUBLISHED_VIEW_COUNTS.get(group.name, view_count)) != view_count:
            blockers.append(f"`{group.name}` has {view_count} views here, but {published_count} as published")
        if (selected_count := sum(result.view.group == group for result in results)) != view_count:
            blockers.append(f"{selected_count} of the {view_count} views of `{group.name}` were selected")
    if substitutes := sorted({selection.methods[kind] for kind in selection.kinds & selection.substituted_kinds}):
        blockers.append(f"substitute models were used: {', '.join(substitutes)}")
    if any(flag.code == "not_seeded" for result in results for flag in result.flags):
        blockers.append("the published method starts a track on the true box where SAM 3 detects nothing")
    return blockers


def _describe_settings(groups: Sequence[Group], kinds: frozenset[EvidenceKind]) -> dict[str, str]:
    """Return the resolved settings of `groups`. A setting in which they differ has the value `by dataset`."""
    values_by_setting = {
        "entities": {"dynamic_or_candidate" if group.includes_candidates else "dynamic" for group in groups},
        "first_person_filter": {"auto" if group.excludes_wearer else "off" for group in groups},
    }
    if kinds & {"isr", "lra"}:
        zoom_filters = {"auto" if group.excludes_wearer_from_zoom else "off" for group in groups}
        values_by_setting["judge_first_person_filter"] = zoom_filters
    return {name: values.pop() if len(values) == 1 else "by dataset" for name, values in values_by_setting.items()}


def _build_record(result: ViewResult, case: CaseResult) -> dict[str, Any]:
    return {
        "case_id": result.view.id,
        "episode": result.view.episode,
        "camera": result.view.camera,
        "metrics": case.parts,
        "problem": result.error and result.error.message,
        "failures": result.evidence_errors,
        "failed_metrics": case.failed_metrics,
        **result.details,
    }


def _select_headline_id(selection: MetricSelection, rows: Mapping[str, Metric]) -> str | None:
    """Return the first requested metric that can be a case's score, whether or not its evaluation succeeded."""
    metric_ids = (name for name in _HEADLINE_METRICS if name in rows and rows[name].expected_count)
    return next(map(selection.get_reported_id, metric_ids), None)


def build_summary(
    *,
    kind: str,
    model_id: str | None,
    dataset: Dataset,
    selection: MetricSelection,
    representation: str | None,
    results: Sequence[ViewResult],
    ceiling_results: Sequence[ViewResult] = (),
) -> Summary:
    """Return the summary of the views' `results`. `ceiling_results` are the results of the engine's renders."""
    scored_views = _build_cases(selection, results, representation)
    rows, groups = _aggregate_metrics(selection, scored_views), list_groups(result.view for result in results)
    truths = [result.truth for result in results if result.truth]
    unofficial_notes = describe_unofficial_groups(groups, truths)
    problems = _list_problems(results) + _list_problems(ceiling_results, CEILING_PREFIX)
    blockers = ["the run is incomplete, and the raw scores omit the missing values"] if problems else []
    overview: dict[str, Any] = {"complete": not problems}
    if len(groups) > 1:
        # Aggregation mutates the cases, so the per-dataset metrics use a separate copy.
        overview["datasets"] = _aggregate_groups(selection, _build_cases(selection, results, representation))
    return Summary(
        kind,
        model_id,
        metrics=_list_main_rows(selection, rows),
        beside=[
            *_list_context_rows(selection, rows),
            *_list_curve_rows(selection, results),
            *_list_ceiling_rows(selection, ceiling_results),
        ],
        cases=[case for _, case in scored_views],
        records=[_build_record(result, case) for result, case in scored_views],
        sample_count=sum(bool(result.values) for result in results),
        problems=problems,
        blockers=[*blockers, *unofficial_notes, *_list_blockers(dataset, selection, results)],
        overview=overview,
        dataset={
            "name": " + ".join(dict.fromkeys(group.name for group in groups)),
            "root": str(dataset.root),
            "view_count": sum(view.group in groups for view in dataset.views),
            "official": not unofficial_notes,
        },
        provenance={
            "tasks_sha256": hash_json([case.task_sha256 for _, case in scored_views]),
            "annotations_sha256": {truth.view.id: truth.annotations_sha256 for truth in truths},
            "settings": _describe_settings(groups, selection.kinds),
            "representation": representation,
        },
        headline_id=_select_headline_id(selection, rows),
        published=read_published_results(groups[0].name) if len(groups) == 1 and not unofficial_notes else None,
    )

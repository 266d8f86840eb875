"""The corrected value of a metric in each case of one or more runs."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import TYPE_CHECKING

from lookaway.errors import format_truncated_list
from lookaway.results.estimates import ValueRange
from lookaway.results.headline import count_covered_cases, has_values
from lookaway.results.inferred_values import (
    ROUNDING_TOLERANCE,
    CaseValues,
    StoredMetric,
    get_part_values,
    infer_aggregation,
    infer_bounds,
)
from lookaway.runner.summary import Aggregation, CaseResult, Metric
from lookaway.stats import Interval

if TYPE_CHECKING:
    from lookaway.results.scorecard import Scorecard

CASE_SCORE_METRIC = "case_score"

_LENIENT_RUNNERS = ("lookaway 0.1.0", "lookaway 0.2.0")
_EVASION_FLAG_CODES = ("frozen", "freezes", "blank_frames", "few_frames", "cuts")


@dataclass(frozen=True)
class RunValues:
    """One run's values of one metric."""

    corrected: CaseValues = field(default_factory=dict)
    """The values in which model failures count as the worst value. It is empty if the run has no usable values."""
    raw: CaseValues = field(default_factory=dict)
    failed_ids: frozenset[str] = frozenset()
    incomplete_reason: str | None = None
    """Why `corrected` does not cover every requested case."""


@dataclass(frozen=True)
class MetricValues:
    """Several runs' values of one metric."""

    metric: Metric
    value_range: ValueRange
    aggregation: Aggregation
    runs: list[RunValues]

    @property
    def has_unbounded_worst_value(self) -> bool:
        """Whether the metric is unbounded in the direction of worse values."""
        return math.isinf(self.value_range.bounds[0 if self.metric.higher_is_better else 1])

    def convert_to_error(self, ideal: float) -> MetricValues:
        """Return each value's distance from `ideal`, so that errors in opposite directions do not cancel."""

        def compute_errors(values: CaseValues) -> CaseValues:
            return {case_id: abs(value - ideal) for case_id, value in values.items()}

        fields = {"metric_id": f"{self.metric.metric_id}_error", "higher_is_better": False, "ideal": None}
        return MetricValues(
            self.metric.model_copy(update=fields),
            ValueRange((0, max(abs(bound - ideal) for bound in self.value_range.bounds))),
            self.aggregation,
            [replace(run, corrected=compute_errors(run.corrected), raw=compute_errors(run.raw)) for run in self.runs],
        )

    def is_duplicate_of(self, other: MetricValues) -> bool:
        """Return whether `other` is the same quantity under another name."""
        fields = {"macro", "unit", "higher_is_better"}
        has_same_definition = self.metric.model_dump(include=fields) == other.metric.model_dump(include=fields)
        has_same_values = [run.corrected for run in self.runs] == [run.corrected for run in other.runs]
        return has_same_values and has_same_definition and self.aggregation == other.aggregation


def _find_failed_ids(metric_id: str, cases: Iterable[CaseResult]) -> frozenset[str]:
    return frozenset(case.case_id for case in cases if metric_id in case.failed_metrics)


def _apply_failures(metric: Metric, bounds: Interval, runs: Sequence[RunValues]) -> list[RunValues]:
    """Give the failed cases of `runs` the worst bound, or the worst value of any run if `metric` is unbounded."""
    if not any(run.failed_ids for run in runs):
        return list(runs)
    candidates = [value for run in runs for values in (run.corrected, run.raw) for value in values.values()]
    if not (candidates := [*candidates, *filter(math.isfinite, bounds)]):
        return list(runs)
    if (ideal := metric.ideal) is not None:
        worst_value = max(candidates, key=lambda value: abs(value - ideal))
    else:
        worst_value = min(candidates) if metric.higher_is_better else max(candidates)
    return [replace(run, corrected=run.corrected | dict.fromkeys(sorted(run.failed_ids), worst_value)) for run in runs]


def _list_corrections(stored: StoredMetric, bounds: Interval, aggregation: Aggregation) -> list[CaseValues]:
    """Return the recorded or possible corrected values of one run that reproduce its corrected score, if it has one."""
    metric = stored.metric
    if metric.aggregation:
        parts = ((case_id, case.corrected_parts) for case_id, case in stored.cases.items())
        candidates = [{case_id: values[metric.metric_id] for case_id, values in parts if metric.metric_id in values}]
    else:
        candidates = [stored.raw] if metric.corrected_score is None else list(stored.list_possible_corrections())

    def reproduces_score(values: CaseValues) -> bool:
        (with_failures,) = _apply_failures(metric, bounds, [RunValues(values, stored.raw, stored.failed_ids)])
        # A plug-in's score may omit the failures that the runner recorded.
        return any(
            stored.compute_relative_error(variant, metric.corrected_score, aggregation) <= ROUNDING_TOLERANCE
            for variant in (with_failures.corrected, values)
        )

    return candidates if metric.corrected_score is None else list(filter(reproduces_score, candidates))


def _find_corrected_values(
    stored_metrics: Mapping[int, StoredMetric], bounds: Interval, aggregation: Aggregation
) -> dict[int, RunValues]:
    """Return the values of each of `stored_metrics` before failures are applied, or the reason why it has none.

    Other runs only break a tie between corrections that give a run the same score, so they never change its score.
    """
    corrections = {index: _list_corrections(stored, bounds, aggregation) for index, stored in stored_metrics.items()}
    run_counts = Counter(
        case_ids for candidates in corrections.values() for case_ids in set(map(frozenset, candidates))
    )
    runs = {}
    for index, stored in stored_metrics.items():
        if corrections[index]:
            corrected = max(corrections[index], key=lambda values: (run_counts[frozenset(values)], len(values)))
            runs[index] = RunValues(corrected, stored.raw, stored.failed_ids)
        else:
            reason = f"its cases do not record the values behind its corrected {stored.metric.metric_id}"
            runs[index] = RunValues(incomplete_reason=reason)
    if any(map(_corrects_more_than_failures, runs.values())):
        for index, stored in stored_metrics.items():
            metric = stored.metric
            if metric.corrected_score is None and not metric.aggregation and stored.raw:
                reason = f"it has no corrected {metric.metric_id}, which the other runs have"
                runs[index] = RunValues(incomplete_reason=reason)
    return runs


def _corrects_more_than_failures(run: RunValues) -> bool:
    case_ids = (run.raw.keys() & run.corrected.keys()) - run.failed_ids
    return any(not math.isclose(run.raw[key], run.corrected[key], abs_tol=ROUNDING_TOLERANCE) for key in case_ids)


def _find_incomplete_reason(scorecard: Scorecard, metric: Metric) -> str | None:
    """Return why the run lacks a value of `metric` for a requested case that the model did not fail, or None."""
    if (missing_count := metric.expected_count - count_covered_cases(metric, scorecard.cases)) > 0:
        return f"{missing_count:,} of its {metric.expected_count:,} cases were not scored"
    omitted_ids = scorecard.run.omitted_case_ids
    return f"its score omits cases that failed: {format_truncated_list(omitted_ids, 3)}" if omitted_ids else None


def _combine_runs(scorecards: Sequence[Scorecard], stored_metrics: Mapping[int, StoredMetric]) -> MetricValues | None:
    """Combine `stored_metrics`, which are keyed by their index in `scorecards`."""
    if not stored_metrics:
        return None
    metrics = [stored.metric for stored in stored_metrics.values()]
    metric_id, aggregation = metrics[0].metric_id, infer_aggregation(list(stored_metrics.values()))
    usable_metrics = {
        index: stored
        for index, stored in stored_metrics.items()
        if stored.compute_raw_error(aggregation) <= ROUNDING_TOLERANCE
    }
    bounds = infer_bounds(metrics, [value for stored in usable_metrics.values() for value in stored.raw.values()])
    corrected_runs = _apply_failures(
        metrics[0], bounds, list(_find_corrected_values(usable_metrics, bounds, aggregation).values())
    )
    if all(run.incomplete_reason for run in corrected_runs):
        return None
    values_by_index, runs = dict(zip(usable_metrics, corrected_runs, strict=True)), []
    for index, scorecard in enumerate(scorecards):
        if values := values_by_index.get(index):
            reason = values.incomplete_reason or _find_incomplete_reason(scorecard, usable_metrics[index].metric)
            reason = reason or _find_outdated_correction(scorecard, scorecards)
            runs.append(replace(values, incomplete_reason=reason))
        elif index in stored_metrics:
            runs.append(RunValues(incomplete_reason=f"its cases do not record the values behind its {metric_id}"))
        else:
            metric = scorecard.metrics.get_all_metrics().get(metric_id)
            cause = (metric.reason if metric else None) or scorecard.run.error
            runs.append(RunValues(incomplete_reason=f"it has no {metric_id}" + (f" ({cause})" if cause else "")))
    is_binary = bounds == (0, 1) and all(value in (0, 1) for run in runs for value in run.corrected.values())
    return MetricValues(metrics[0], ValueRange(bounds, is_binary), aggregation, runs)


def collect_metric_values(metric_id: str, scorecards: Sequence[Scorecard]) -> MetricValues | None:
    """Return the values of `metric_id` in `scorecards`, or None if no run's cases reproduce its score."""
    stored_metrics = {}
    for index, scorecard in enumerate(scorecards):
        if (metric := scorecard.metrics.get_all_metrics().get(metric_id)) and has_values(metric):
            cases = {case.case_id: case for case in scorecard.cases}
            failed_ids = _find_failed_ids(metric.corrected_by or metric_id, scorecard.cases)
            stored_metrics[index] = StoredMetric(metric, cases, get_part_values(metric_id, scorecard.cases), failed_ids)
    return _combine_runs(scorecards, stored_metrics)


def collect_case_scores(headline_id: str | None, scorecards: Sequence[Scorecard]) -> MetricValues | None:
    """Return the cases' scores as a metric, for a suite whose cases do not record their value of each metric.

    Only the `scorecards` whose headline metric is `headline_id` are used, because the others measured another metric.
    """
    stored_metrics = {}
    for index, scorecard in enumerate(scorecards):
        scores = {case.case_id: case.score for case in scorecard.cases if case.score is not None}
        failed_cases = (case for case in scorecard.cases if case.model_failure or headline_id in case.failed_metrics)
        failed_ids = frozenset(case.case_id for case in failed_cases)
        if (
            not (headline := scorecard.metrics.headline)
            or headline.metric_id != headline_id
            or not (scores or failed_ids)
        ):
            continue
        corrected = [case.corrected_score for case in scorecard.cases if case.corrected_score is not None]
        fields = {
            "metric_id": CASE_SCORE_METRIC,
            "raw_score": fmean(scores.values()) if scores else None,
            "corrected_score": fmean(corrected) if corrected else None,
            "sample_count": headline.case_count,
            "macro": False,
            "aggregation": None,
        }
        metric = scorecard.metrics.get_all_metrics()[headline.metric_id].model_copy(update=fields)
        cases = {case.case_id: case for case in scorecard.cases}
        stored_metrics[index] = StoredMetric(metric, cases, scores, failed_ids)
    return _combine_runs(scorecards, stored_metrics)


def _find_outdated_correction(scorecard: Scorecard, compared_scorecards: Iterable[Scorecard]) -> str | None:
    """Return why the corrected scores of `scorecard` may be more lenient than those of `compared_scorecards`, or None.

    Up to release 0.2.0, a HarnessEval-W video that evaded its test could keep part of its corrected score.
    """
    is_lenient = scorecard.benchmark["benchmark_id"] == "harnesseval-w" and scorecard.run.runner in _LENIENT_RUNNERS
    if not is_lenient or all(other.run.runner in _LENIENT_RUNNERS for other in compared_scorecards):
        return None
    for case in scorecard.cases:
        if case.corrected_score and any(flag.voids or flag.code in _EVASION_FLAG_CODES for flag in case.flags):
            return f"{scorecard.run.runner} corrected {case.case_id} more leniently; repeat the run"
    return None

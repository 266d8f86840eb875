"""The headline score: the one number that summarises a run."""

from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from lookaway.runner.summary import CaseResult, Metric
from lookaway.stats import Interval

PORTABLE_PREFIX = "portable_"
"""The prefix of a metric that was computed with a substitute for the protocol's perception model."""


class Headline(BaseModel):
    """The corrected score of a run's primary metric, in which the model's failures count as the worst value."""

    metric_id: str
    score: float | None
    """In the metric's unit and direction. It is None if the evaluation left gaps that make the metric undefined,
    or if the model failed a case and the metric has no worst value.
    """
    interval: Interval | None
    case_count: int
    """The number of cases in `score`, including the model's failures."""
    model_failure_count: int
    expected_count: int
    """The number of cases that were requested. It exceeds `case_count` if the evaluation failed on some."""
    raw_score: float | None
    """The published formula, over the cases that have a value."""
    higher_is_better: bool
    reason: str | None = None
    """Why `score` is None."""


def has_values(metric: Metric) -> bool:
    """Return whether `metric` has a score, or lacks one only because the model failed every case."""
    if metric.available:
        return True
    is_measurable = metric.corrected_score is not None or not (metric.sample_count or metric.macro)
    return metric.model_failure_count > 0 and is_measurable


def is_case_score(metric_id: str, cases: Iterable[CaseResult]) -> bool:
    """Return whether some of `cases` have a score, and each score is the case's value of `metric_id`."""
    scored_cases = [case for case in cases if case.score is not None]
    return bool(scored_cases) and all(case.parts.get(metric_id) == case.score for case in scored_cases)


def sort_by_importance(metrics: Iterable[Metric], primary_metric: str, cases: Sequence[CaseResult]) -> list[Metric]:
    """Return `metrics` in this order: `primary_metric` or its substitute, the score of `cases`, the rest."""
    return sorted(
        metrics,
        key=lambda metric: (
            metric.metric_id.removeprefix(PORTABLE_PREFIX) != primary_metric,
            not is_case_score(metric.metric_id, cases),
        ),
    )


def count_covered_cases(metric: Metric, cases: Iterable[CaseResult]) -> int:
    """Return the number of `cases` that have a raw or a corrected value of `metric`, or count as its worst value."""
    metric_id, failure_count, corrected_only_count = metric.metric_id, 0, 0
    for case in cases:
        if metric_id in case.parts:
            continue
        if metric_id in case.failed_metrics:
            failure_count += 1
        elif metric_id in case.corrected_parts:  # The published formula may omit a case that has a value.
            corrected_only_count += 1
    # A metric that is defined for whole scenes counts scenes, of which there are fewer than failed cases.
    failure_count = min(failure_count, metric.model_failure_count or failure_count)
    covered_count = metric.sample_count + failure_count + corrected_only_count
    return min(covered_count, max(metric.expected_count, metric.sample_count))


def build_headline(metric: Metric, cases: Iterable[CaseResult]) -> Headline:
    """Return the corrected score of `metric` over `cases`. It is the raw score if there is nothing to correct."""
    score, interval = metric.corrected_score, metric.corrected_interval
    if not metric.model_failure_count and score in (None, metric.raw_score):
        score, interval = metric.raw_score, interval or metric.interval
    has_no_worst_value = metric.model_failure_count and metric.bounds[0 if metric.higher_is_better else 1] is None
    reason = "the model failed cases, and the metric has no worst value" if has_no_worst_value else metric.reason
    return Headline(
        metric_id=metric.metric_id,
        score=score,
        interval=interval,
        case_count=count_covered_cases(metric, cases),
        model_failure_count=metric.model_failure_count,
        expected_count=metric.expected_count,
        raw_score=metric.raw_score,
        higher_is_better=metric.higher_is_better,
        reason=(reason or "some cases could not be evaluated") if score is None else None,
    )

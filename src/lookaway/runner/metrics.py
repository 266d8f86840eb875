"""Declare a metric, and aggregate it over the results of cases."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from lookaway.runner.summary import Aggregation, CaseResult, Metric
from lookaway.runner.weighting import CaseWeighting
from lookaway.stats import Interval
from lookaway.stats.intervals import resolve_bounds


@dataclass(frozen=True, kw_only=True)
class MetricSpec:
    """The definition of a metric. A case's value of it is `CaseResult.parts[id]`."""

    id: str
    method: str = ""
    """How the value is computed, for the scorecard."""
    unit: str = "fraction"
    higher_is_better: bool = True
    bounds: tuple[float | None, float | None] = (0, 1)
    """The lowest and highest value of one case. None is unbounded."""
    ideal: float | None = None
    """The correct value, for a metric that can be too high or too low."""
    is_rate: bool = False
    """True if every case's value is 0 or 1."""
    aggregation: Aggregation = "cases"
    reducer: Callable[[Sequence[float]], float] = fmean
    """Computes each mean. Replace it where a protocol prescribes rounding."""

    @property
    def worst_value(self) -> float | None:
        """The value of a case that the model failed, or None if the metric is unbounded in that direction."""
        return None if self.ideal is not None else self.bounds[0 if self.higher_is_better else 1]


def mark_model_failure(case: CaseResult, reason: str, specs: Sequence[MetricSpec]) -> None:
    """Record that the model failed `case`, so that it counts as the worst value in each of `specs`.

    The first of `specs` is the metric that `case.score` is a value of.
    """
    case.model_failure, case.failed_metrics = reason, [spec.id for spec in specs]
    case.corrected_score = specs[0].worst_value if specs else None


def aggregate_metric(
    spec: MetricSpec,
    cases: Sequence[CaseResult],
    *,
    corrections: Mapping[str, float | None] | None = None,
    reason: str = "no case has a value",
    source_id: str | None = None,
) -> Metric:
    """Return the scorecard row of `spec`, and record each case's corrected value in its `corrected_parts`.

    `cases` are all the cases that the metric applies to, including those without a value. `raw_score` covers the
    cases that have a value. `corrected_score` also counts the cases that list the metric in `failed_metrics`, at the
    worst value; it is None if there are such cases and the metric is unbounded. `corrections` replaces values in
    `corrected_score`, by case id; None excludes a case. `reason` explains a `raw_score` of None. `source_id`
    replaces `spec.id` as the key of `parts` and `failed_metrics`, for a metric that is another metric on a subset.
    """
    source_id = source_id or spec.id
    raw_values = [(case, case.parts[source_id]) for case in cases if source_id in case.parts]
    corrected_values, failure_count = [], 0
    for case in cases:
        value = (corrections or {}).get(case.case_id, case.parts.get(source_id))
        if source_id in case.failed_metrics:
            value, failure_count = spec.worst_value, failure_count + 1
        if value is None:
            case.corrected_parts.pop(spec.id, None)
        else:
            case.corrected_parts[spec.id] = float(value)
            corrected_values.append((case, value))
    if failure_count and spec.worst_value is None:
        corrected_values = []
    raw_score, interval = _estimate_mean(spec, raw_values, cases)
    corrected_score, corrected_interval = _estimate_mean(spec, corrected_values, cases)
    return Metric(
        metric_id=spec.id,
        raw_score=raw_score,
        interval=interval,
        corrected_score=corrected_score,
        corrected_interval=corrected_interval,
        aggregation=spec.aggregation,
        model_failure_count=failure_count,
        reason=reason if raw_score is None else None,
        higher_is_better=spec.higher_is_better,
        ideal=spec.ideal,
        unit=spec.unit,
        bounds=spec.bounds,
        sample_count=len(raw_values),
        expected_count=len(cases),
        method=spec.method,
        macro=spec.aggregation == "groups",
    )


def _estimate_mean(
    spec: MetricSpec, values: Sequence[tuple[CaseResult, float]], expected_cases: Sequence[CaseResult]
) -> tuple[float | None, Interval | None]:
    """Return the mean of `values` and its 95% interval. A mean over groups needs a value in every expected group."""
    cases = [case for case, _ in values]
    lacks_group = spec.aggregation == "groups" and {case.group for case in expected_cases} - {
        case.group for case in cases
    }
    if not values or lacks_group:
        return None, None
    weighting, array = CaseWeighting(cases, spec.aggregation), np.array([value for _, value in values], float)
    interval = weighting.compute_interval(array, resolve_bounds(spec.bounds), is_rate=spec.is_rate)
    return weighting.compute_mean(array, spec.reducer), interval

"""Inferring a metric's per-case values where a scorecard does not record them.

This applies to release 0.2.0 and earlier, and to a plug-in suite that does not use `aggregate_metric`. The
weighting and the correction of a run are chosen to reproduce that run's stored scores.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lookaway.results.headline import PORTABLE_PREFIX
from lookaway.runner.summary import Aggregation, CaseResult, Metric
from lookaway.runner.weighting import CaseWeighting
from lookaway.stats import Interval
from lookaway.stats.intervals import resolve_bounds

ROUNDING_TOLERANCE = 1e-4
"""The largest relative difference between a stored score and the mean of its stored per-case values."""
_UNIT_BOUNDS = {"fraction": (0, 1), "percent": (0, 100)}

CaseValues = dict[str, float]
"""Values by case id."""


@dataclass(frozen=True)
class StoredMetric:
    """A metric as one scorecard stores it."""

    metric: Metric
    cases: Mapping[str, CaseResult]
    raw: CaseValues
    failed_ids: frozenset[str]

    def compute_relative_error(self, values: CaseValues, score: float | None, aggregation: Aggregation) -> float:
        """Return how far the mean of `values` is from `score`, or infinity if either is absent."""
        if score is None or not values:
            return math.inf
        weighting = CaseWeighting([self.cases[case_id] for case_id in values], aggregation)
        return abs(weighting.compute_mean(np.array(list(values.values()))) - score) / max(1, abs(score))

    def compute_raw_error(self, aggregation: Aggregation) -> float:
        """Return how far the mean of the raw values is from the raw score. It is 0 if the model failed every case."""
        if not self.metric.available and self.failed_ids:
            return 0
        return self.compute_relative_error(self.raw, self.metric.raw_score, aggregation)

    def list_possible_corrections(self) -> Iterator[CaseValues]:
        """Yield the values of each way in which a suite may have corrected this metric."""
        # Another part may be the corrected version of this one, as `moving_trans` is of `trans`.
        suffix = f"_{self.metric.metric_id.removeprefix(PORTABLE_PREFIX)}"
        part_names = set[str]().union(*(case.parts for case in self.cases.values())) - {self.metric.metric_id}
        for name in sorted(name for name in part_names if name.endswith(suffix)):
            yield get_part_values(name, self.cases.values())
        if all(self.cases[case_id].score == value for case_id, value in self.raw.items()):
            scores = {case_id: self.cases[case_id].corrected_score for case_id in self.raw}
            corrected = {case_id: score for case_id, score in scores.items() if score is not None}
            yield corrected
            yield self.raw | corrected
        yield self.raw


def get_part_values(name: str, cases: Iterable[CaseResult]) -> CaseValues:
    """Return the part `name` of those `cases` that have it."""
    return {case.case_id: case.parts[name] for case in cases if name in case.parts}


def infer_aggregation(stored_metrics: Sequence[StoredMetric]) -> Aggregation:
    """Return the aggregation that a run records, or else the one that best reproduces the runs' raw scores."""
    if recorded := next((stored.metric.aggregation for stored in stored_metrics if stored.metric.aggregation), None):
        return recorded
    if stored_metrics[0].metric.macro:
        return "groups"
    errors = [(stored, error) for stored in stored_metrics if (error := stored.compute_raw_error("cases")) < math.inf]
    if all(error <= ROUNDING_TOLERANCE / 100 for _, error in errors):
        return "cases"
    improvement = sum(error - stored.compute_raw_error("clusters") for stored, error in errors)
    return "clusters" if improvement > 1e-9 else "cases"


def infer_bounds(metrics: Sequence[Metric], values: Sequence[float]) -> Interval:
    """Return the bounds that one of `metrics` declares, or else those that its unit, direction and `values` imply."""
    if declared_bounds := next((metric.bounds for metric in metrics if metric.bounds != (None, None)), None):
        return resolve_bounds(declared_bounds)
    low, high = _UNIT_BOUNDS.get(metrics[0].unit, (-math.inf, math.inf))
    if math.isfinite(high) and all(low <= value <= high for value in values):
        return low, high
    is_distance = not metrics[0].higher_is_better and all(value >= 0 for value in values)
    return 0 if is_distance else -math.inf, math.inf

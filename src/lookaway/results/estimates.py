"""Means with confidence intervals over any subset of a run's cases."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from lookaway.runner.summary import CaseResult
from lookaway.runner.weighting import CaseWeighting, FloatArray
from lookaway.stats import Interval
from lookaway.stats.paired import compute_cluster_means, estimate_first_rank_fractions


class ValueRange(NamedTuple):
    """The values that one case can have in a metric."""

    bounds: Interval
    is_binary: bool = False
    """Whether every value is 0 or 1. It is set from all of a metric's values, as a subset may be binary by chance."""


class Estimate(BaseModel):
    """The mean of `count` cases."""

    value: float
    interval: Interval | None
    """The 95% confidence interval, or None if the data do not determine one."""
    count: int


class SamplingDesign(CaseWeighting):
    """Estimates over a list of cases and over its subsets. The methods take one value for each of those cases."""

    @property
    def scene_count(self) -> int:
        return int(self.clusters.max()) + 1

    def estimate_mean(self, values: FloatArray, value_range: ValueRange) -> Estimate:
        """Return the weighted mean of `values`, with a confidence interval that is valid for `value_range`."""
        interval = self.compute_interval(values, value_range.bounds, is_rate=value_range.is_binary)
        return Estimate(value=self.compute_mean(values), interval=interval, count=len(values))

    def estimate_first_rank_fractions(self, values: FloatArray) -> list[float]:
        """Return the fraction of bootstrap resamples in which each column of `values` has the highest mean."""
        if self.aggregation == "clusters":
            scene_means = [compute_cluster_means(column, self.clusters) for column in values.T]
            return estimate_first_rank_fractions(np.column_stack(scene_means), None)
        return estimate_first_rank_fractions(values, self.clusters, self.groups)

    @cached_property
    def _facet_designs(self) -> dict[str, dict[str, tuple[list[int], SamplingDesign]]]:
        return {
            facet: {
                level: (indices, SamplingDesign([self.cases[index] for index in indices]))
                for level, indices in levels.items()
            }
            for facet, levels in index_cases_by_facet(self.cases).items()
        }

    def estimate_breakdown(self, values: FloatArray, value_range: ValueRange) -> dict[str, dict[str, Estimate]]:
        """Return the mean of `values` by facet, and then by the facet's level."""
        return {
            facet: {
                level: design.estimate_mean(values[indices], value_range) for level, (indices, design) in levels.items()
            }
            for facet, levels in self._facet_designs.items()
        }


def index_cases_by_facet(cases: Sequence[CaseResult]) -> dict[str, dict[str, list[int]]]:
    """Return the indices of `cases` by facet and then by level. Facets with a single level are omitted."""
    indices: dict[str, dict[str, list[int]]] = {}
    for index, case in enumerate(cases):
        for facet, level in ({"group": case.group} | case.facets).items():
            indices.setdefault(facet, {}).setdefault(level, []).append(index)
    return {facet: dict(sorted(levels.items())) for facet, levels in indices.items() if len(levels) > 1}

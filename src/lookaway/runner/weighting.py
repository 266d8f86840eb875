"""Weighted means of case values, which both the scorecard and `compare` use."""

from collections.abc import Callable, Sequence
from functools import cached_property
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from lookaway.runner.summary import Aggregation, CaseResult
from lookaway.stats import Interval, compute_rate_interval, mean_interval
from lookaway.stats.intervals import VarianceEstimate, encode_clusters, estimate_clustered_variance
from lookaway.stats.paired import compute_cluster_means

FloatArray = NDArray[np.float64]


class CaseWeighting:
    """The weights and clusters of `cases` under `aggregation`. The methods take one value for each of `cases`."""

    def __init__(self, cases: Sequence[CaseResult], aggregation: Aggregation = "cases") -> None:
        self.cases, self.aggregation = cases, aggregation
        self.clusters = encode_clusters([case.cluster for case in cases], len(cases))
        self.groups = encode_clusters([case.group if aggregation == "groups" else "" for case in cases], len(cases))
        self._group_indices = _list_indices_by_code(self.groups)

    @cached_property
    def _equally_weighted_indices(self) -> list[NDArray[np.intp]]:
        return _list_indices_by_code(self.clusters) if self.aggregation == "clusters" else self._group_indices

    @cached_property
    def _clusters_in_group_order(self) -> NDArray[np.intp] | None:
        return None if self.aggregation == "clusters" else self.clusters[np.concatenate(self._group_indices)]

    def _split_into_samples(self, values: FloatArray) -> list[FloatArray]:
        if self.aggregation == "clusters":
            return [compute_cluster_means(values, self.clusters)]
        return [values[indices] for indices in self._group_indices]

    def compute_mean(self, values: FloatArray, reducer: Callable[[Sequence[float]], float] = fmean) -> float:
        """Return the weighted mean of `values`. `reducer` computes the mean of each group or cluster, and of those."""
        return reducer([reducer(values[indices].tolist()) for indices in self._equally_weighted_indices])

    def estimate_variance(self, values: FloatArray) -> VarianceEstimate | None:
        """Return the sampling distribution of the mean of `values`, or None if a group has a single cluster."""
        return estimate_clustered_variance(*self._split_into_samples(values), clusters=self._clusters_in_group_order)

    def compute_interval(self, values: FloatArray, bounds: Interval, *, is_rate: bool) -> Interval | None:
        """Return the 95% interval of the mean of `values`, which lie in `bounds` and are 0 or 1 if `is_rate`."""
        if is_rate and self.aggregation != "clusters" and len(self._group_indices) == 1:
            return compute_rate_interval(values, clusters=self.clusters)
        return mean_interval(*self._split_into_samples(values), bounds=bounds, clusters=self._clusters_in_group_order)


def _list_indices_by_code(codes: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])

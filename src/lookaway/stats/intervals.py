"""95% confidence intervals of means and rates. The cases of one cluster, such as a scene, count as one observation."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]
Bounds = tuple[float | None, float | None]
"""The lowest and highest possible value of one case. None or infinity means unbounded."""
Values = Sequence[float] | NDArray[np.float64]
Clusters = Sequence[Hashable] | NDArray[np.intp] | None
"""The cluster id of each value. A value whose id is None forms a cluster by itself."""

CRITICAL_Z = 1.959963984540054
OUTLIER_FRACTION = 0.05
"""An interval allows for at least this fraction of outliers at a bound, unless the sample is too large to miss them."""
MIN_UNBOUNDED_CLUSTERS = 60
"""If `OUTLIER_FRACTION` of all cases are outliers, a sample of this size misses them with a probability under 5%."""
_OUTLIER_ERROR_RATE = 0.08
"""The accepted probability that an interval misses the mean because the sample missed the outliers."""
_OUTLIER_GRID = np.linspace(0, 1, 17)[1:]
_MIN_VARIANCE = 1e-24


class VarianceEstimate(NamedTuple):
    """The sampling distribution of an estimated mean."""

    variance: float
    """The variance of the estimate, not of one value."""
    degrees_of_freedom: float
    """The degrees of freedom of Student's t distribution."""
    skewness: float
    """The skewness of the estimate."""
    effective_count: float
    """The number of equally weighted clusters that would carry the same information."""


def encode_clusters(clusters: Clusters, count: int) -> NDArray[np.intp]:
    """Encode the ids in `clusters` as consecutive integers from 0.

    Raises `ValueError` if `clusters` does not have `count` items.
    """
    if clusters is None:
        return np.arange(count)
    if len(clusters) != count:
        raise ValueError(f"clusters must have one id for each of the {count} values, got {len(clusters)}")
    if isinstance(clusters, np.ndarray):
        return np.unique(clusters, return_inverse=True)[1]
    codes_by_id: dict[Hashable, int] = {}
    keys = (object() if cluster_id is None else cluster_id for cluster_id in clusters)
    return np.array([codes_by_id.setdefault(key, len(codes_by_id)) for key in keys], np.intp)


def estimate_clustered_variance(*groups: Values, clusters: Clusters = None) -> VarianceEstimate | None:
    """Estimate the variance of the mean of the means of `groups`, or return None if a group has under two `clusters`.

    It uses Bell and McCaffrey's cluster-robust variance and degrees of freedom, which equal Student's for
    independent values. Groups are combined with the Welch-Satterthwaite equation.
    """
    sizes = [len(group) for group in groups]
    if min(sizes, default=0) < 2:
        return None
    codes = encode_clusters(clusters, sum(sizes))
    cluster_count = int(codes.max()) + 1
    cluster_residuals, cluster_weights = np.zeros(cluster_count), np.zeros(cluster_count)
    variance_sum = satterthwaite_denominator = 0.0
    for group, group_codes in zip(groups, np.split(codes, np.cumsum(sizes)[:-1]), strict=True):
        values = np.asarray(group, float)
        weights = np.bincount(group_codes, minlength=cluster_count) / len(values)
        if weights.max() == 1:
            return None
        residual_sums = np.bincount(group_codes, values - values.mean(), cluster_count)
        residuals = residual_sums / np.sqrt(1 - weights) / len(values) / len(groups)
        leverage, group_variance = weights**2 / (1 - weights), float(residuals @ residuals)
        inverse_degrees = float(weights @ weights + leverage.sum() ** 2 - leverage @ leverage)
        satterthwaite_denominator += group_variance**2 * inverse_degrees
        variance_sum += group_variance
        cluster_residuals += residuals
        cluster_weights += weights / len(groups)
    variance, effective_count = float(cluster_residuals @ cluster_residuals), 1 / float(np.sum(cluster_weights**2))
    if min(variance, variance_sum) <= _MIN_VARIANCE:
        return VarianceEstimate(variance, cluster_count - 1, 0, effective_count)
    degrees_of_freedom = min(variance_sum**2 / satterthwaite_denominator, cluster_count - 1)
    skewness = float(np.sum((cluster_residuals / math.sqrt(variance)) ** 3))
    return VarianceEstimate(variance, degrees_of_freedom, skewness, effective_count)


def compute_critical_t(degrees_of_freedom: float) -> float:
    """Return the 97.5% quantile of Student's t distribution with `degrees_of_freedom`."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, 0.975))


def resolve_bounds(bounds: Bounds) -> Interval:
    """Return `bounds` with None replaced by infinity."""
    low, high = bounds
    return -math.inf if low is None else low, math.inf if high is None else high


def _clamp_interval(low: float, high: float, bounds: Interval = (0, 1)) -> Interval:
    return round(float(max(bounds[0], low)), 6), round(float(min(bounds[1], high)), 6)


def _compute_skewed_margin(estimate: VarianceEstimate, direction: int) -> float:
    """Return Student's margin of error, widened if the estimate is skewed in `direction` (1 is up, -1 is down).

    As in Wilson's interval, the variance is assumed to grow as the mean moves towards the long tail. One standard error
    of the skewness of a normal sample is ignored, so that symmetric data keep Student's interval.
    """
    excess_skewness = max(0, direction * estimate.skewness - math.sqrt(6) / estimate.effective_count)
    shift = CRITICAL_Z**2 * excess_skewness / 2
    return (shift + math.hypot(shift, compute_critical_t(estimate.degrees_of_freedom))) * math.sqrt(estimate.variance)


def _compute_outlier_margin(estimate: VarianceEstimate, distance: float, opposite_distance: float) -> float:
    """Return the margin of error that allows for outliers at a bound that the sample may have missed.

    `distance` is from the mean to that bound, and `opposite_distance` to the other one. Scores that are concentrated
    near one bound tend to have a long tail towards the other, so a larger fraction of outliers is allowed for there.
    """
    from scipy.special import stdtrit

    if not 0 < distance < math.inf:
        return 0
    asymmetry = max(0, 2 * distance / (distance + max(0, opposite_distance)) - 1)
    max_undetected_fraction = 1 - _OUTLIER_ERROR_RATE ** (1 / estimate.effective_count)
    fractions = _OUTLIER_GRID * min(max(OUTLIER_FRACTION, asymmetry**4), 0.999 * max_undetected_fraction)
    miss_probabilities = (1 - fractions) ** estimate.effective_count
    quantiles = stdtrit(estimate.degrees_of_freedom, 1 - _OUTLIER_ERROR_RATE / miss_probabilities)
    return float(np.max(fractions * distance + quantiles * math.sqrt(estimate.variance)))


def mean_interval(*groups: Values, bounds: Bounds = (0, 1), clusters: Clusters = None) -> Interval | None:
    """Return the 95% confidence interval of the mean of the means of `groups`.

    It is Student's interval, widened for skewness and for rare values at `bounds` that the sample may have missed.
    `clusters` lists the cluster of each value, in the order of `groups`.

    Returns None if a group has fewer than two clusters, if the values do not vary, or if a side is unbounded and
    there are fewer than `MIN_UNBOUNDED_CLUSTERS` clusters, because a missed outlier could then be of any size.
    """
    estimate, (low, high) = estimate_clustered_variance(*groups, clusters=clusters), resolve_bounds(bounds)
    if estimate is None or estimate.variance <= _MIN_VARIANCE:
        return None
    if math.isinf(high - low) and round(estimate.effective_count) < MIN_UNBOUNDED_CLUSTERS:
        return None
    mean = float(np.mean([np.mean(group) for group in groups]))
    lower_margin = max(_compute_skewed_margin(estimate, -1), _compute_outlier_margin(estimate, mean - low, high - mean))
    upper_margin = max(_compute_skewed_margin(estimate, 1), _compute_outlier_margin(estimate, high - mean, mean - low))
    return _clamp_interval(mean - lower_margin, mean + upper_margin, (low, high))


def compute_wilson_interval(rate: float, count: float) -> Interval:
    """Return Wilson's 95% score interval of a `rate` that was observed in `count` independent cases."""
    centre, margin = (
        rate * count + CRITICAL_Z**2 / 2,
        CRITICAL_Z * math.sqrt(rate * (1 - rate) * count + CRITICAL_Z**2 / 4),
    )
    return _clamp_interval((centre - margin) / (count + CRITICAL_Z**2), (centre + margin) / (count + CRITICAL_Z**2))


def compute_rate_interval(successes: int | Values, count: int = 0, *, clusters: Clusters = None) -> Interval | None:
    """Return Wilson's 95% interval of a rate, or None if there is no case or only one cluster.

    `successes` is either the number of successes among `count` cases, or the outcome of each case. With `clusters`,
    the interval uses the effective sample size. Raises `ValueError` if `clusters` is passed without the outcomes.
    """
    if isinstance(successes, int):
        if clusters is not None:
            raise ValueError(f"with clusters, successes must list the outcome of each case, got the number {successes}")
        return compute_wilson_interval(successes / count, count) if count else None
    if not (count := len(successes)):
        return None
    rate, codes = float(np.mean(successes)), encode_clusters(clusters, count)
    if codes.max() + 1 == count:
        return compute_wilson_interval(rate, count)
    if (estimate := estimate_clustered_variance(successes, clusters=codes)) is None:
        return None
    if estimate.variance <= _MIN_VARIANCE:  # The correlation within a cluster is unknown, so assume that it is 1.
        return compute_wilson_interval(rate, estimate.effective_count)
    low, high = compute_wilson_interval(
        rate,
        min(
            count,
            rate * (1 - rate) / estimate.variance * (CRITICAL_Z / compute_critical_t(estimate.degrees_of_freedom)) ** 2,
        ),
    )
    # The variance does not show whole clusters of successes or failures that the sample missed.
    lower_margin = _compute_outlier_margin(estimate, rate, 1 - rate)
    upper_margin = _compute_outlier_margin(estimate, 1 - rate, rate)
    return _clamp_interval(min(low, rate - lower_margin), max(high, rate + upper_margin))

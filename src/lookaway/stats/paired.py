"""Statistics of models that were scored on the same cases: paired tests, ranks and sample sizes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookaway.stats.intervals import OUTLIER_FRACTION, Clusters, Values, VarianceEstimate, encode_clusters

SIGNIFICANCE_LEVEL = 0.05
TIE_TOLERANCE = 1e-12
_RESAMPLE_COUNT = 1000
_POWER_QUANTILE = 0.8416212335729143
"""The standard normal quantile of a statistical power of 80%."""


class SignTestResult(NamedTuple):
    """The numbers of positive, negative and zero differences, their median, and the two-sided p-value."""

    wins: int
    losses: int
    ties: int
    median: float
    p: float


def run_sign_test(differences: Values) -> SignTestResult:
    """Run the exact two-sided sign test on `differences`. Ties count towards the median, but not the p-value."""
    from scipy.special import bdtr

    values = np.asarray(differences, float)
    wins, losses = int((values > TIE_TOLERANCE).sum()), int((values < -TIE_TOLERANCE).sum())
    p_value = 1 if wins == losses else min(1, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))
    return SignTestResult(wins, losses, len(values) - wins - losses, float(np.median(values)), p_value)


def run_t_test(difference: float, estimate: VarianceEstimate) -> float:
    """Return the two-sided p-value of a mean `difference` whose sampling distribution is `estimate`."""
    from scipy.special import stdtr

    if abs(difference) <= TIE_TOLERANCE:
        return 1
    if not estimate.variance:
        return 0
    return 2 * float(stdtr(estimate.degrees_of_freedom, -abs(difference) / math.sqrt(estimate.variance)))


def adjust_p_values_holm(p_values: Sequence[float]) -> list[float]:
    """Return `p_values`, in the same order, corrected for multiple comparisons with Holm's method."""
    sort_indices, adjusted_p_values = np.argsort(p_values), np.empty(len(p_values))
    adjusted_p_values[sort_indices] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(sort_indices), 0, -1))
    return list(np.minimum(adjusted_p_values, 1).tolist())


def compute_cluster_means(values: Values, clusters: Clusters) -> NDArray[np.float64]:
    """Return the mean of `values` in each of the `clusters`."""
    codes = encode_clusters(clusters, len(values))
    return np.bincount(codes, values) / np.bincount(codes)


def estimate_additional_cases(
    difference: float,
    estimate: VarianceEstimate,
    sign_test: SignTestResult,
    *,
    case_count: int,
    comparison_count: int = 1,
    max_difference: float = math.inf,
) -> int | None:
    """Return how many cases to add to `case_count` for an 80% chance that a `difference` becomes significant.

    It assumes that the true difference, its variance (`estimate`) and the fraction of wins (`sign_test`) are as
    observed. The significance level is divided by `comparison_count`. `max_difference` is the largest possible
    difference in one case. Returns None if `difference` is 0.
    """
    from scipy.special import ndtri

    if abs(difference) <= TIE_TOLERANCE:
        return None
    critical_z = float(ndtri(1 - SIGNIFICANCE_LEVEL / comparison_count / 2))
    # The second term is Guenther's correction for Student's t.
    t_test_factor = (critical_z + _POWER_QUANTILE) ** 2 * estimate.variance / difference**2
    t_test_factor += critical_z**2 / 2 / (estimate.degrees_of_freedom + 1)
    factors = [t_test_factor]
    if sign_test.wins == sign_test.losses:
        factors.append(t_test_factor * math.pi / 2)  # The sign test's efficiency on normal data is 2 / pi.
    else:
        untied_count = sign_test.wins + sign_test.losses
        win_rate = sign_test.wins / untied_count
        effect = abs(win_rate - 0.5)
        required_count = ((critical_z / 2 + _POWER_QUANTILE * math.sqrt(win_rate * (1 - win_rate))) / effect) ** 2
        factors.append((required_count + 1 / effect) / untied_count)  # With a continuity correction.
    if abs(difference) < OUTLIER_FRACTION * max_difference < math.inf:
        # The confidence interval contains 0 until the sample rules out outliers that would cancel the difference.
        factors.append(-math.log(SIGNIFICANCE_LEVEL) * max_difference / abs(difference) / estimate.effective_count)
    return max(1, math.ceil(case_count * max(factors)) - case_count)


def compute_ranks(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """Rank `scores` along the last axis, with 1 for the highest. Tied scores share the better rank."""
    return np.asarray(1 + (scores[..., None, :] > scores[..., :, None] + TIE_TOLERANCE).sum(axis=-1))


def estimate_first_rank_fractions(
    values: NDArray[np.float64], clusters: Clusters, groups: Clusters = None
) -> list[float]:
    """Return, for each model, the fraction of seeded bootstrap resamples of `clusters` in which it ranks first.

    `values` has a row for each case and a column for each model. Tied models share a resample equally. With `groups`,
    a score is the mean of the groups' means, and clusters are resampled within their groups.
    """
    codes, rng = encode_clusters(clusters, len(values)), np.random.default_rng(0)
    strata = np.zeros(len(values), np.intp) if groups is None else encode_clusters(groups, len(values))
    stratum_means = []
    for stratum in np.unique(strata):
        stratum_codes = np.unique(codes[strata == stratum], return_inverse=True)[1]
        sizes = np.bincount(stratum_codes)
        sums = np.column_stack([np.bincount(stratum_codes, column) for column in values[strata == stratum].T])
        resamples = (rng.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLE_COUNT))
        multiplicities = (np.bincount(resample, minlength=len(sizes)) for resample in resamples)
        stratum_means.append([counts @ sums / (counts @ sizes) for counts in multiplicities])
    is_first = compute_ranks(np.mean(stratum_means, axis=0)) == 1
    return list((is_first / is_first.sum(axis=1, keepdims=True)).mean(axis=0).tolist())

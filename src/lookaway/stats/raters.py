"""Agreement between two raters, and the correction of a judge's rate with a sample of human labels."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from lookaway.stats.intervals import (
    CRITICAL_Z,
    Clusters,
    Interval,
    Values,
    compute_critical_t,
    compute_wilson_interval,
    encode_clusters,
    estimate_clustered_variance,
)


class ConfusionMatrix(NamedTuple):
    """The confusion matrix of a rater's yes-or-no answers against reference answers."""

    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[bool, bool]]) -> Self:
        """Return the matrix for `pairs` of a reference answer and the rater's answer."""
        counts = Counter(pairs)
        return cls(counts[True, True], counts[False, True], counts[True, False], counts[False, False])

    @property
    def accuracy(self) -> float:
        """The fraction of answers that equal the reference."""
        return (self.true_positives + self.true_negatives) / sum(self)

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa, or None if both sides always give the same single answer, which leaves it undefined."""
        total = sum(self)
        rater_yes_count = self.true_positives + self.false_positives
        reference_yes_count = self.true_positives + self.false_negatives
        chance_matches = rater_yes_count * reference_yes_count + (total - rater_yes_count) * (
            total - reference_yes_count
        )
        chance_agreement = chance_matches / total**2
        return None if chance_agreement == 1 else (self.accuracy - chance_agreement) / (1 - chance_agreement)

    @property
    def auc(self) -> float | None:
        """The mean of the true-positive and true-negative rates, or None if the reference has only one class."""
        positive_count = self.true_positives + self.false_negatives
        negative_count = self.true_negatives + self.false_positives
        if not positive_count or not negative_count:
            return None
        return (self.true_positives / positive_count + self.true_negatives / negative_count) / 2


def find_majority(answers: Iterable[bool]) -> bool | None:
    """Return the more frequent of `answers`, or None for a tie."""
    margin = sum(1 if answer else -1 for answer in answers)
    return margin > 0 if margin else None


def score_ranking_agreement(first_answers: Mapping[int, bool], second_answers: Mapping[int, bool]) -> list[float]:
    """Return a score for each pair of models, given two raters' answers on one case by model index.

    The score is 1 if the raters prefer the same model or both tie, 0.5 if only one ties, and 0 otherwise.
    """
    scores = []
    for model, other_model in combinations(sorted(first_answers.keys() & second_answers.keys()), 2):
        first_preference = first_answers[model] - first_answers[other_model]
        second_preference = second_answers[model] - second_answers[other_model]
        scores.append(1 - abs(first_preference - second_preference) / 2)
    return scores


class CorrectedRate(NamedTuple):
    """A PPI++ estimate of a rate, with 95% confidence intervals."""

    rate: float
    interval: Interval | None
    normal_interval: Interval
    """The interval of the PPI++ paper, which assumes independent cases and many labels."""
    weight: float
    """The weight of the judge's answers, from 0 to 1. The paper calls it lambda."""


def estimate_corrected_rate(
    labels: Values, labelled_predictions: Values, unlabelled_predictions: Values, clusters: Clusters = None
) -> CorrectedRate:
    """Estimate the rate that labelling every case would give, by PPI++ (Angelopoulos, Duchi and Zrnic, 2023).

    Args:
        labels: The human answers on a random subset of the cases.
        labelled_predictions: The judge's answers on that subset.
        unlabelled_predictions: The judge's answers on the remaining cases.
        clusters: The cluster of each labelled case, followed by that of each unlabelled case.
    """
    human_values, paired_values, unpaired_values = (
        np.asarray(values, float) for values in (labels, labelled_predictions, unlabelled_predictions)
    )
    label_count, weight = len(human_values), 0.0
    cluster_ids = encode_clusters(clusters, label_count + len(unpaired_values))
    if len(unpaired_values) > 1 and (variance := np.concatenate([paired_values, unpaired_values]).var(ddof=1)):
        covariance = np.mean((human_values - human_values.mean()) * (paired_values - paired_values.mean()))
        weight = float(np.clip(covariance / ((1 + label_count / len(unpaired_values)) * variance), 0, 1))
    terms: Sequence[np.ndarray] = (
        (human_values - weight * paired_values, weight * unpaired_values) if weight else (human_values,)
    )
    estimate = float(sum(term.mean() for term in terms))
    margin = CRITICAL_Z * float(np.sqrt(sum(term.var() / len(term) for term in terms)))
    rate, interval = min(1, max(0, estimate)), None
    # The normal interval is too narrow for a rare event or a few dozen labels, and has zero width if no label is a yes.
    # The Wilson interval at the effective sample size maintains its coverage in those cases.
    if clustered_estimate := estimate_clustered_variance(
        *(len(terms) * term for term in terms), clusters=cluster_ids[: sum(map(len, terms))]
    ):
        has_variance = 0 < rate < 1 and clustered_estimate.variance > 1e-24
        effective_count = rate * (1 - rate) / clustered_estimate.variance if has_variance else label_count
        interval = compute_wilson_interval(
            rate,
            min(effective_count, len(cluster_ids))
            * (CRITICAL_Z / compute_critical_t(clustered_estimate.degrees_of_freedom)) ** 2,
        )
    return CorrectedRate(rate, interval, (estimate - margin, estimate + margin), weight)

"""Paired tests between runs, classes of runs and levels of a facet, corrected for multiple comparisons."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lookaway.results.comparison import Contrast
from lookaway.results.estimates import SamplingDesign, ValueRange
from lookaway.results.metric_values import MetricValues
from lookaway.results.runs import NamedRun
from lookaway.runner.summary import CaseResult
from lookaway.runner.weighting import FloatArray
from lookaway.stats.paired import (
    SIGNIFICANCE_LEVEL,
    TIE_TOLERANCE,
    adjust_p_values_holm,
    compute_cluster_means,
    estimate_additional_cases,
    run_sign_test,
    run_t_test,
)


class PairedSample(NamedTuple):
    """The values of `first` minus the values of `second`, for the cases of `design`."""

    kind: str
    first: str
    second: str
    differences: FloatArray
    design: SamplingDesign


def pair_runs(
    kind: str, columns_by_name: Mapping[str, Sequence[int]], matrix: FloatArray, design: SamplingDesign
) -> list[PairedSample]:
    """Return a sample for each pair of names. A name's values are the mean of its columns of `matrix`."""
    means = {name: matrix[:, columns].mean(axis=1) for name, columns in columns_by_name.items()}
    return [
        PairedSample(kind, first, second, means[first] - means[second], design)
        for first, second in combinations(means, 2)
    ]


def pair_facet_levels(runs: Sequence[NamedRun], matrix: FloatArray, design: SamplingDesign) -> Iterator[PairedSample]:
    """Yield a sample for each pair of levels of a facet that occur in the same scenes, in one run or in several.

    `matrix` has a column for each of `runs`. If some models have both levels, only those models are used. Otherwise
    the effect of the facet is confounded with that of the model, which the sample's `kind` states.
    """
    scenes, scene_count = design.clusters, design.scene_count
    # By facet, level and model: the sum of the values in each scene, and their count.
    totals: dict[str, dict[str, dict[str, FloatArray]]] = {}
    for run, values in zip(runs, matrix.T, strict=True):
        case_facets, model = (
            [run.cases[case.case_id].facets for case in design.cases],
            run.scorecard.evaluation.model_id,
        )
        for facet in sorted(set().union(*case_facets)):
            levels = np.array([facets.get(facet, "") for facets in case_facets])
            for level in filter(None, np.unique(levels).tolist()):
                mask, level_totals = levels == level, totals.setdefault(facet, {}).setdefault(level, {})
                model_totals = level_totals.setdefault(model or run.name, np.zeros((2, scene_count)))
                model_totals[0] += np.bincount(scenes[mask], values[mask], scene_count)
                model_totals[1] += np.bincount(scenes[mask], minlength=scene_count)
    for facet, totals_by_level in totals.items():
        for levels_pair in combinations(sorted(totals_by_level), 2):
            first_totals, second_totals = (totals_by_level[level] for level in levels_pair)
            shared_models = sorted(first_totals.keys() & second_totals.keys())
            sides = [
                np.array([side[model] for model in shared_models or side]) for side in (first_totals, second_totals)
            ]
            if (is_shared := sides[0][:, 1].all(axis=0) & sides[1][:, 1].all(axis=0)).any():
                means = [(side[:, 0, is_shared] / side[:, 1, is_shared]).mean(axis=0) for side in sides]
                scene_design = SamplingDesign([CaseResult(case_id="", group="")] * int(is_shared.sum()))
                kind = facet if shared_models else f"{facet}, across different models"
                yield PairedSample(kind, *levels_pair, means[0] - means[1], scene_design)


def _run_paired_test(sample: PairedSample, metric_values: MetricValues, comparison_count: int) -> Contrast:
    """Return the result for `sample`, with p-values that are not yet corrected and no verdict."""
    kind, first, second, differences, design = sample
    direction, (low, high) = 1 if metric_values.metric.higher_is_better else -1, metric_values.value_range.bounds
    if direction * design.compute_mean(differences) < -TIE_TOLERANCE:
        first, second, differences = second, first, -differences
    estimate = design.estimate_mean(differences, ValueRange((low - high, high - low)))
    sign_test = run_sign_test(direction * compute_cluster_means(differences, design.clusters))
    mean_p_value = additional_cases = None
    if variance := design.estimate_variance(differences):
        mean_p_value = run_t_test(estimate.value, variance)
        additional_cases = estimate_additional_cases(
            estimate.value,
            variance,
            sign_test,
            case_count=estimate.count,
            comparison_count=comparison_count,
            max_difference=high - low,
        )
    return Contrast(
        kind=kind,
        first=first,
        second=second,
        difference=estimate.value + 0.0,  # Adding 0.0 turns -0.0 into 0.0.
        interval=estimate.interval,
        **sign_test._replace(median=direction * sign_test.median + 0.0)._asdict(),
        p_holm=sign_test.p,
        p_mean_holm=mean_p_value,
        settled=False,
        more_cases=additional_cases,
    )


def run_paired_tests(samples: Sequence[PairedSample], metric_values: MetricValues) -> list[Contrast]:
    """Test all `samples` of `metric_values` as one family, with a family-wise error rate of at most 5%."""
    contrasts = [_run_paired_test(sample, metric_values, len(samples)) for sample in samples]
    sign_p_values = adjust_p_values_holm([contrast.p for contrast in contrasts])
    mean_p_values = adjust_p_values_holm(
        [contrast.p if contrast.p_mean_holm is None else contrast.p_mean_holm for contrast in contrasts]
    )
    for contrast, sign_p_value, mean_p_value in zip(contrasts, sign_p_values, mean_p_values, strict=True):
        contrast.p_holm = sign_p_value
        if contrast.p_mean_holm is not None:
            contrast.p_mean_holm = mean_p_value
        contains_zero = contrast.interval is not None and contrast.interval[0] <= 0 <= contrast.interval[1]
        contrast.settled = max(sign_p_value, mean_p_value) < SIGNIFICANCE_LEVEL and not contains_zero
        if contrast.settled:
            contrast.more_cases = None
    return contrasts

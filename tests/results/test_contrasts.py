"""Paired tests between runs, classes and facet levels."""

import numpy as np
import pytest
from support.runs import create_case, write_run

import lookaway
from lookaway.results.contrasts import pair_runs, run_paired_tests
from lookaway.results.estimates import SamplingDesign, ValueRange
from lookaway.results.metric_values import MetricValues
from lookaway.runner.summary import Metric


def run_all_pair_tests(matrix):
    design = SamplingDesign([create_case(str(index), 0) for index in range(len(matrix))])
    samples = pair_runs("runs", {str(column): [column] for column in range(matrix.shape[1])}, matrix, design)
    return run_paired_tests(samples, MetricValues(Metric(metric_id="iou"), ValueRange((0, 1)), False, []))


def test_equally_good_models_have_no_significant_pair_and_full_rank_ranges(tmp_path):
    rng = np.random.default_rng(1)
    comparison = lookaway.compare(write_run(tmp_path / str(index), rng.random(40).tolist()) for index in range(12))
    assert len(comparison.pairs) == 66 and any(pair.interval[0] > 0 for pair in comparison.pairs)
    assert not any(pair.settled for pair in comparison.pairs)
    assert {row.rank_range for row in comparison.leaderboard} == {(1, 12)}


@pytest.mark.long
def test_family_wise_error_rate_of_equally_good_models_is_at_most_5_percent():
    rng = np.random.default_rng(0)
    has_false_positive = [any(pair.settled for pair in run_all_pair_tests(rng.random((40, 6)))) for _ in range(300)]
    assert np.mean(has_false_positive) <= 0.05


def test_large_differences_are_significant_and_narrow_the_rank_ranges(tmp_path):
    rng = np.random.default_rng(0)
    means = {"best": 0.8, "middle": 0.5, "similar": 0.5, "worst": 0.2}
    runs = [write_run(tmp_path / name, rng.normal(mean, 0.05, 30).tolist()) for name, mean in means.items()]
    comparison = lookaway.compare(runs)
    assert [row.rank_range for row in comparison.leaderboard] == [(1, 1), (2, 3), (2, 3), (4, 4)]
    assert sum(pair.settled for pair in comparison.pairs) == 5
    assert all(pair.p_holm < 0.05 and pair.more_cases is None for pair in comparison.pairs if pair.settled)


def test_required_cases_grow_with_the_number_of_pairs():
    matrix = np.random.default_rng(0).random((20, 8))
    (isolated_pair,), pair_in_family = run_all_pair_tests(matrix[:, :2]), run_all_pair_tests(matrix)[0]
    assert pair_in_family.difference == isolated_pair.difference
    assert pair_in_family.more_cases > 1.5 * isolated_pair.more_cases


def test_cases_of_one_scene_count_as_one_observation(tmp_path):
    def write_model_run(name, scores):
        cases = [
            create_case(f"{scene}{view}", score, cluster=str(scene))
            for scene, score in enumerate(scores)
            for view in "abcd"
        ]
        return write_run(tmp_path / name, cases)

    comparison = lookaway.compare(write_model_run("a", [0.9, 0.6, 0.5]), write_model_run("b", [0.5, 0.5, 0.4]))
    (pair,) = comparison.pairs
    assert (comparison.case_count, comparison.scene_count, pair.wins, pair.settled) == (12, 3, 3, False)


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_scenes_are_taken_from_the_run_that_records_them(tmp_path, names):
    clustered_run = write_run(
        tmp_path / names[0], [create_case(f"c00{index}", index / 9, cluster=str(index // 3)) for index in range(6)]
    )
    assert lookaway.compare(clustered_run, write_run(tmp_path / names[1], [0.5] * 6)).scene_count == 2


def test_difference_in_four_scenes_is_not_significant(tmp_path):
    runs = write_run(tmp_path / "a", [1] * 4 + [0] * 196), write_run(tmp_path / "b", [0] * 200)
    (pair,) = lookaway.compare(runs).pairs
    assert pair.p == 0.125 and not pair.settled and pair.more_cases >= 100


def test_interval_of_a_difference_of_fractions_is_within_minus_one_and_one(tmp_path):
    (pair,) = lookaway.compare(write_run(tmp_path / "a", [1, 1]), write_run(tmp_path / "b", [1, 0])).pairs
    assert pair.interval == (-1, 1)


@pytest.mark.long
def test_interval_of_a_paired_difference_of_rates_has_nominal_coverage():
    rng, contains_true_difference = np.random.default_rng(0), []
    design = SamplingDesign([create_case(str(index), 0, cluster=str(index // 3)) for index in range(120)])
    for _ in range(1500):
        first, second = (rng.random(120) < np.repeat(rng.beta(shape, 2 - shape, 40), 3) for shape in (0.8, 0.6))
        low, high = design.estimate_mean(first.astype(float) - second, ValueRange((-1, 1))).interval
        contains_true_difference.append(low <= 0.1 <= high)
    assert 0.93 <= np.mean(contains_true_difference) <= 0.97


def test_class_contrast_reproduces_the_sign_test_of_the_paper(tmp_path):
    runs = [
        write_run(tmp_path / "boxes", [0.7] * 38 + [0.1] * 2, provenance={"inputs": "FB"}),
        write_run(tmp_path / "depth", [0.3] * 40, provenance={"inputs": ["D", "S"]}),
        write_run(tmp_path / "poses", [0.4] * 40, provenance={"inputs": "F C"}),
    ]
    (contrast,) = lookaway.compare(runs).contrasts
    assert (contrast.first, contrast.wins, contrast.losses) == ("proxy-conditioned", 38, 2)
    assert f"{contrast.p:.1e}" == "1.5e-09"
    (contrast,) = lookaway.compare(runs, classes={"x": ["depth"], "y": ["poses"]}).contrasts
    assert (contrast.first, contrast.wins, contrast.settled) == ("y", 40, True)
    with pytest.raises(lookaway.UsageError, match="Did you mean poses"):
        lookaway.compare(runs, classes={"x": ["depth"], "y": ["pose"]})
    with pytest.raises(lookaway.UsageError, match="got depth in x and in y"):
        lookaway.compare(runs, classes={"x": ["depth"], "y": ["depth"]})


def test_facet_levels_are_compared_within_a_model(tmp_path):
    def write_model_run(model, representation, score):
        facets = [{"representation": representation, "perspective": str(index % 2)} for index in range(6)]
        cases = [create_case(str(index), score, facets=facets[index]) for index in range(6)]
        return write_run(tmp_path / f"{model}-{representation}", cases, model)

    runs = (
        write_model_run("a", "white", 0.2),
        write_model_run("a", "mixed", 0.3),
        write_model_run("strong", "white", 0.9),
    )
    comparison = lookaway.compare(runs)
    (contrast,) = comparison.contrasts
    assert (contrast.kind, contrast.first, contrast.p) == ("representation", "mixed", 2 / 64)
    assert contrast.difference == pytest.approx(0.1)
    assert [row.run for row in comparison.leaderboard] == ["strong", "a (a-mixed)", "a (a-white)"]

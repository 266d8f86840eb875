import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from support.interval_coverage import NORMAL_DISTRIBUTIONS, SKEWED_DISTRIBUTIONS, simulate_coverage

from lookaway.stats import compute_rate_interval, mean_interval
from lookaway.stats.intervals import estimate_clustered_variance
from lookaway.stats.paired import (
    adjust_p_values_holm,
    estimate_additional_cases,
    estimate_first_rank_fractions,
    run_sign_test,
    run_t_test,
)
from lookaway.stats.raters import ConfusionMatrix, estimate_corrected_rate, find_majority, score_ranking_agreement


def compute_coverage(intervals, true_value):
    return np.mean([low <= true_value <= high for low, high in intervals])


def sample_scenes(rng, scene_count, rate):
    """Return each case's scene and success probability. A scene has one to seven cases and its own probability."""
    clusters = np.repeat(np.arange(scene_count), rng.integers(1, 8, scene_count))
    return clusters, rng.beta(3 * rate, 3 * (1 - rate), scene_count)[clusters]


def test_symmetric_values_get_students_interval_and_p_value():
    values = [0.35, 0.45, 0.55, 0.65]
    expected = scipy.stats.ttest_1samp(values, 0)
    assert mean_interval(values) == pytest.approx(expected.confidence_interval(), abs=1e-6)
    assert run_t_test(0.5, estimate_clustered_variance(values)) == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("groups", [[], [[]], [[0.5]], [[0.5, 0.5]], [[0.1, 0.2], [0.3]]])
def test_too_little_data_gives_no_interval(groups):
    assert mean_interval(*groups) is None


@pytest.mark.parametrize("bounds", [(0, None), (0, np.inf), (None, 1), (None, None)])
def test_unbounded_metric_gets_an_interval_only_from_60_clusters(bounds):
    values = np.linspace(0, 1, 60)
    assert mean_interval(values, bounds=bounds) is not None
    assert (
        mean_interval(values[1:], bounds=bounds)
        is mean_interval(values, bounds=bounds, clusters=np.arange(60) // 2)
        is None
    )


@pytest.mark.parametrize("count", [8, 24, 60, 100])
def test_interval_covers_the_mean_if_one_value_in_20_is_an_outlier(count):
    assert simulate_coverage(SKEWED_DISTRIBUTIONS["0.02, with 1 in 20 at 1"], count, trial_count=400) >= 0.9


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "count", "design"),
    [
        ("0.5, with 1 in 20 at 0", 8, "independent"),
        ("0.5, with 1 in 20 at 0", 24, "clustered"),
        ("0.5, with 1 in 20 at 0", 24, "macro"),
        ("0.95, with 1 in 10 at 0", 8, "macro"),
        ("Beta(0.2, 2)", 24, "clustered"),
        ("0.02, with 1 in 20 at 1, no upper bound", 60, "independent"),
        ("log-normal, no upper bound", 60, "independent"),
    ],
)
def test_coverage_of_skewed_scores_is_at_least_90_percent(name, count, design):
    assert simulate_coverage(SKEWED_DISTRIBUTIONS[name], count, design, 1500) >= 0.9


@pytest.mark.long
@pytest.mark.parametrize(
    ("count", "design"), [(8, "independent"), (24, "independent"), (24, "clustered"), (24, "macro")]
)
def test_coverage_of_normal_scores_is_under_98_percent(count, design):
    assert 0.93 < simulate_coverage(NORMAL_DISTRIBUTIONS["normal, 0.5 ± 0.1"], count, design, 1500) < 0.98


def test_interval_of_a_macro_average_of_unequal_groups_has_nominal_coverage():
    rng, shapes = np.random.default_rng(0), [(8, 2, 43), (5, 5, 21), (2, 3, 10), (6, 3, 5)]
    true_mean = np.mean([alpha / (alpha + beta) for alpha, beta, _ in shapes])
    intervals = [mean_interval(*(rng.beta(*shape).tolist() for shape in shapes)) for _ in range(1000)]
    assert 0.93 < compute_coverage(intervals, true_mean) < 0.98


@pytest.mark.long
@pytest.mark.parametrize(("scene_count", "rate"), [(15, 0.5), (75, 0.1)])
def test_clustered_intervals_have_nominal_coverage_where_unclustered_ones_do_not(scene_count, rate):
    rng, intervals = np.random.default_rng(0), []
    for _ in range(1500):
        clusters, probabilities = sample_scenes(rng, scene_count, rate)
        values, bounds = probabilities + rng.uniform(-0.2, 0.2, len(clusters)), (-0.2, 1.2)
        interleaved_clusters = np.concatenate([clusters[::2], clusters[1::2]])  # The two groups share their scenes.
        intervals.append(
            (
                compute_rate_interval(rng.random(len(clusters)) < probabilities, clusters=clusters),
                mean_interval(values, bounds=bounds, clusters=clusters),
                mean_interval(values[::2], values[1::2], bounds=bounds, clusters=interleaved_clusters),
                mean_interval(values, bounds=bounds),
            )
        )
    *clustered, unclustered = (compute_coverage(column, rate) for column in zip(*intervals, strict=True))
    assert all(0.93 <= coverage <= 0.98 for coverage in clustered) and unclustered < 0.9, (clustered, unclustered)


@pytest.mark.long
def test_rate_interval_covers_the_rate_if_few_large_scenes_hold_the_successes():
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(10), 20)
    outcomes = (rng.random(200) < rng.beta(0.05, 0.45, 10)[clusters] for _ in range(1000))
    assert compute_coverage([compute_rate_interval(sample, clusters=clusters) for sample in outcomes], 0.1) >= 0.9


@given(st.lists(st.floats(0, 1), min_size=2, max_size=20), st.integers(2, 5))
def test_duplicates_within_a_cluster_do_not_narrow_the_interval(values, copy_count):
    clustered = mean_interval(values * copy_count, clusters=list(range(len(values))) * copy_count)
    assert clustered == pytest.approx(mean_interval(values), abs=2e-6)


def test_independent_cases_get_wilsons_interval_and_a_single_scene_gets_none():
    wilson = scipy.stats.binomtest(2, 5).proportion_ci(method="wilson")
    assert (
        compute_rate_interval([1, 0, 0, 1, 0], clusters=[None] * 5)
        == compute_rate_interval(2, 5)
        == pytest.approx(wilson, abs=1e-6)
    )
    assert compute_rate_interval([1, 0], clusters="aa") is mean_interval([0.1, 0.2], clusters="aa") is None
    assert compute_rate_interval([1] * 6, clusters="aabbcc") == compute_rate_interval(3, 3)


@pytest.mark.parametrize(("wins", "losses", "p_value"), [(38, 2, "1.5e-09"), (87, 2, "1.3e-23"), (0, 0, "1.0e+00")])
def test_sign_test_reproduces_the_p_values_of_the_paper(wins, losses, p_value):
    result = run_sign_test([0.1] * wins + [-0.3] * losses + [1e-13])
    assert (result.wins, result.losses, result.ties, f"{result.p:.1e}") == (wins, losses, 1, p_value)


def test_holm_adjustment_preserves_the_input_order():
    assert adjust_p_values_holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


@pytest.mark.parametrize("comparison_count", [1, 66])
def test_additional_cases_give_both_tests_a_power_of_80_percent(comparison_count):
    pilot_differences = (
        scipy.stats.norm.ppf((np.arange(50) + 0.5) / 50) + 0.3
    )  # 31 wins in 50, as the distribution predicts.
    case_count = 50 + estimate_additional_cases(
        0.3,
        estimate_clustered_variance(pilot_differences),
        run_sign_test(pilot_differences),
        case_count=50,
        comparison_count=comparison_count,
    )
    samples = np.random.default_rng(0).normal(0.3, 1, (2000, case_count))
    p_values = np.maximum(scipy.stats.ttest_1samp(samples, 0, axis=1).pvalue, [run_sign_test(row).p for row in samples])
    assert np.mean(p_values < 0.05 / comparison_count) == pytest.approx(0.8, abs=0.04)


def test_first_rank_fractions_identify_a_clear_leader_and_split_ties():
    noise = np.random.default_rng(0).normal(size=(60, 2))
    assert estimate_first_rank_fractions(np.column_stack([noise[:, 0] + 5, noise]), None) == [1, 0, 0]
    assert estimate_first_rank_fractions(np.ones((5, 2)), None) == [0.5, 0.5]


@pytest.mark.long
@pytest.mark.parametrize(("label_count", "rate", "is_clustered"), [(30, 0.5, True), (60, 0.1, True), (60, 0.1, False)])
def test_corrected_rate_has_nominal_coverage_if_the_judge_is_wrong_one_time_in_five(label_count, rate, is_clustered):
    rng, intervals = np.random.default_rng(0), []
    for _ in range(1500):
        clusters, probabilities = sample_scenes(rng, 75, rate) if is_clustered else (np.arange(300), np.full(300, rate))
        order = rng.permutation(len(clusters))
        labels = rng.random(len(order)) < probabilities[order]
        answers = labels ^ (rng.random(len(order)) < 0.2)
        result = estimate_corrected_rate(
            labels[:label_count], answers[:label_count], answers[label_count:], clusters[order]
        )
        intervals.append(result.interval)
    assert 0.93 <= compute_coverage(intervals, rate) <= 0.97


@pytest.mark.parametrize(
    ("confusion", "unlabelled", "interval"),
    [  # Computed with ppi_mean_ci(alpha=0.05) of ppi-python 0.2.3.
        ((12, 3, 2, 23), (70, 130), (0.224788821934, 0.444599223607)),
        ((3, 9, 1, 47), (40, 125), (0.013008114772, 0.133107195736)),
        ((4, 10, 11, 5), (50, 50), (0.321080585628, 0.678919414372)),
    ],
)
def test_corrected_rate_matches_ppi_python(confusion, unlabelled, interval):
    labels, answers = np.repeat([1, 0, 1, 0], confusion), np.repeat([1, 1, 0, 0], confusion)
    result = estimate_corrected_rate(labels, answers, np.repeat([1, 0], unlabelled))
    assert (result.rate, *result.normal_interval) == pytest.approx((np.mean(interval), *interval), abs=1e-11)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=2), st.lists(st.booleans()))
def test_interval_of_a_corrected_rate_contains_it_and_has_a_positive_width(pairs, unlabelled):
    result = estimate_corrected_rate(*zip(*pairs, strict=True), unlabelled)
    assert 0 <= result.interval[0] <= round(result.rate, 6) <= result.interval[1] <= 1
    assert result.interval[0] < result.interval[1]


def test_agreement_measures_match_worked_examples():
    table = ConfusionMatrix(20, 10, 5, 15)
    assert (table.accuracy, table.kappa, table.auc) == pytest.approx((0.7, 0.4, 0.7))
    assert (ConfusionMatrix(3, 0, 0, 0).kappa, ConfusionMatrix(3, 0, 1, 0).auc) == (None, None)
    assert [find_majority(votes) for votes in ([], [True, False], [False, True, False])] == [None, None, False]
    assert score_ranking_agreement({0: True, 1: False, 2: True, 3: True}, {0: False, 1: True, 2: False}) == [0, 1, 0]
    assert score_ranking_agreement({0: True, 1: True}, {0: True, 1: False}) == [0.5]

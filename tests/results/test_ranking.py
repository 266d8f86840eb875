"""Which runs `compare` ranks, on which cases and by which values."""

import csv
import json
import re
from pathlib import Path

import pytest
import scipy.stats
from support.runs import (
    MODEL_FAILURE,
    NOT_SCORED,
    build_case,
    create_case,
    write_aggregated_run,
    write_run,
    write_summary,
)

import lookaway
from lookaway.runner import MetricSpec, Summary, aggregate_metric
from lookaway.runner.summary import Metric

SAMPLES = Path(__file__).with_name("samples")
UNBOUNDED_ERROR = {"higher_is_better": False, "unit": "degrees", "bounds": (0, None)}


def convert_to_released_format(run_directory):
    """Remove the headline from the scorecard, because its absence identifies release 0.2.0."""
    data = json.loads((path := run_directory / "scorecard.json").read_text())
    del data["metrics"]["headline"]
    path.write_text(json.dumps(data))
    return run_directory


def summarise_leaderboard(comparison):
    scores = (row.scores.get(comparison.metric) for row in comparison.leaderboard)
    values = (score and round(score.value, 3) for score in scores)
    return [(row.run, row.rank, value) for row, value in zip(comparison.leaderboard, values, strict=True)]


def test_model_failures_count_as_the_worst_value_in_ranks_tests_and_breakdowns(tmp_path):
    def write_model_run(name, outcomes):
        cases = [build_case(index, outcome, group="xy"[index % 2]) for index, outcome in enumerate(outcomes)]
        return write_aggregated_run(tmp_path / name, cases, is_rate=True)

    runs = write_model_run("complete", [0, 0] + [1] * 10), write_model_run("crashed", [1] * 3 + [MODEL_FAILURE] * 9)
    comparison = lookaway.compare(runs, out=tmp_path / "out")
    assert summarise_leaderboard(comparison) == [("complete", 1, 0.833), ("crashed", 2, 0.25)]
    crashed, (pair,) = comparison.leaderboard[1], comparison.pairs
    assert (crashed.scores["iou"].raw_score, crashed.scores["iou"].model_failure_count) == (1, 9)
    assert crashed.scores["iou"].interval == lookaway.load(runs[1]).metrics.headline.interval
    assert [estimate.value for estimate in crashed.breakdown["group"].values()] == pytest.approx([2 / 6, 1 / 6])
    assert (pair.first, pair.wins, pair.losses) == ("complete", 9, 2)
    record = list(csv.DictReader((tmp_path / "out/leaderboard.csv").open()))[1]
    assert (record["iou"], record["iou_raw_score"], record["model_failures"]) == ("0.25", "1", "9")
    assert "| corrected iou | 95% interval | iou |" in (tmp_path / "out/leaderboard.md").read_text()


@pytest.mark.parametrize(
    ("spec_fields", "expected"),
    [
        (UNBOUNDED_ERROR, [("complete", 1, 14), ("crashed", 2, 20.333), ("absent", 3, 30)]),
        ({"unit": "points", "bounds": (None, None)}, [("complete", 1, 14), ("crashed", 2, 1), ("absent", 3, 1)]),
        ({"unit": "points", "bounds": (-5, 100)}, [("complete", 1, 14), ("crashed", 2, -3), ("absent", 3, -5)]),
        ({"ideal": 1, "bounds": (None, None)}, [("complete", 1, 13), ("crashed", 2, 19.333), ("absent", 3, 29)]),
    ],
)
def test_failure_counts_as_the_worst_bound_or_the_worst_observed_value(tmp_path, spec_fields, expected):
    outcomes = {"complete": [4, 8, 30], "crashed": [1, MODEL_FAILURE, MODEL_FAILURE], "absent": [MODEL_FAILURE] * 3}
    runs = [write_aggregated_run(tmp_path / name, values, **spec_fields) for name, values in outcomes.items()]
    assert summarise_leaderboard(lookaway.compare(runs, out=tmp_path / "out")) == expected


def test_failure_overrides_the_value_that_the_case_recorded(tmp_path):
    evasive_cases = [build_case(index, 1, failed_metrics=["iou"]) for index in range(2)]
    runs = write_aggregated_run(tmp_path / "evasive", evasive_cases), write_aggregated_run(tmp_path / "b", [0.1, 0.3])
    assert summarise_leaderboard(lookaway.compare(runs)) == [("b", 1, 0.2), ("evasive", 2, 0)]


@pytest.mark.parametrize("metric", [None, "iou", "portable_iou", "corrected"])
def test_ranking_uses_the_corrected_scores_of_the_portable_metric(tmp_path, metric):
    flawed_cases = [build_case(index, 0.9, "portable_iou", corrected_score=0.1) for index in range(2)]
    runs = [
        write_aggregated_run(tmp_path / name, outcomes, id="portable_iou")
        for name, outcomes in (("flawed", flawed_cases), ("valid", [0.4, 0.6]))
    ]
    comparison = lookaway.compare(runs, metric=metric)
    assert comparison.metric == "portable_iou"
    assert summarise_leaderboard(comparison) == [("valid", 1, 0.5), ("flawed", 2, 0.1)]


def test_metric_that_another_metric_corrects_ranks_by_that_metric(tmp_path):
    def write_model_run(name, raw_value, corrected_value):
        cases = [
            create_case(key, 1, parts={"iou": 1, "trans": raw_value, "moving_trans": corrected_value}) for key in "ab"
        ]
        metric = Metric(metric_id="trans", raw_score=raw_value, corrected_score=corrected_value, **UNBOUNDED_ERROR)
        return write_run(tmp_path / name, cases, beside=[metric])

    comparison = lookaway.compare(write_model_run("static", 0, 5), write_model_run("moving", 1, 2), metric="trans")
    assert summarise_leaderboard(comparison) == [("moving", 1, 2), ("static", 2, 5)]


def test_run_whose_cases_do_not_reproduce_its_corrected_score_is_not_ranked_by_its_raw_values(tmp_path):
    runs = [
        write_run(tmp_path / name, values, metric={"corrected_score": score})
        for name, values, score in (("flawed", [0.8, 1], 0.1), ("valid", [0.5, 0.7], 0.6))
    ]
    comparison = lookaway.compare(runs)
    assert summarise_leaderboard(comparison) == [("valid", 1, 0.6), ("flawed", None, None)]
    assert "behind its corrected iou" in comparison.leaderboard[1].unranked_reason


@pytest.mark.parametrize("failed_run_count", [1, 3])
@pytest.mark.parametrize("is_recorded", [True, False])
def test_failed_runs_do_not_change_the_score_of_a_complete_run(tmp_path, failed_run_count, is_recorded):
    cases = [create_case(key, 1, parts={"iou": 1, "strict_iou": value}) for key, value in (("c000", 1), ("c001", 0.5))]
    if is_recorded:
        metric = aggregate_metric(MetricSpec(id="iou"), cases, corrections={"c001": 0.5}).model_dump(
            exclude={"sample_count", "expected_count"}
        )
        for result in cases:
            del result.parts["strict_iou"]
    else:
        metric = {"corrected_score": 0.75}
    complete_run = write_run(tmp_path / "complete", cases, metric=metric)
    failed_runs = [
        write_aggregated_run(tmp_path / f"failed{index}", [MODEL_FAILURE] * 2) for index in range(failed_run_count)
    ]
    for result in cases:
        assert result.corrected_parts == ({"iou": {"c000": 1, "c001": 0.5}[result.case_id]} if is_recorded else {})
    leaderboard = summarise_leaderboard(lookaway.compare(complete_run, failed_runs))
    assert leaderboard == [("complete", 1, 0.75), *((run.name, 2, 0) for run in failed_runs)]


def test_run_without_a_corrected_score_is_not_ranked_against_corrected_values(tmp_path):
    corrected_cases = [build_case(index, 0.9, corrected_score=0.5) for index in range(2)]
    runs = write_aggregated_run(tmp_path / "corrected", corrected_cases), write_run(tmp_path / "raw", [0.9, 0.9])
    assert summarise_leaderboard(lookaway.compare(runs)) == [("corrected", 1, 0.5), ("raw", None, None)]


def test_problem_that_is_not_about_a_case_does_not_prevent_a_rank(tmp_path):
    current_run = write_run(tmp_path / "current", [1, 1], problems=["montage: any wording"])
    problem = "montage: videos has a video for it, but tasks has no such task"
    released_run = convert_to_released_format(write_run(tmp_path / "released", [0, 1], problems=[problem]))
    assert summarise_leaderboard(lookaway.compare(current_run, released_run)) == [
        ("current", 1, 1),
        ("released", 2, 0.5),
    ]


@pytest.mark.parametrize(
    ("outcomes", "reason"),
    [
        ([1] * 3, "it lacks 9 of the 12 cases: c003, c004, c005 and 6 more"),
        ([1] * 3 + [NOT_SCORED] * 9, "9 of its 12 cases were not scored"),
        ([1] * 3 + [MODEL_FAILURE] * 8 + [NOT_SCORED], "1 of its 12 cases were not scored"),
        ([NOT_SCORED] * 12, "it has no iou (no case has a value)"),
    ],
)
def test_incomplete_run_is_unranked_in_every_output_and_does_not_affect_the_others(tmp_path, outcomes, reason):
    complete_runs = [
        write_aggregated_run(tmp_path / name, [0] * count + [1] * (12 - count)) for name, count in (("a", 2), ("b", 5))
    ]
    incomplete_run = write_aggregated_run(tmp_path / "incomplete", outcomes)
    comparison = lookaway.compare(incomplete_run, complete_runs, out=tmp_path / "out")
    reference = lookaway.compare(complete_runs)
    assert summarise_leaderboard(comparison)[:2] == [("a", 1, 0.833), ("b", 2, 0.583)]
    assert (comparison.pairs, comparison.case_count) == (reference.pairs, 12)
    assert (comparison.leaderboard[2].rank, comparison.leaderboard[2].unranked_reason) == (None, reason)
    record = list(csv.DictReader((tmp_path / "out/leaderboard.csv").open()))[2]
    assert (record["rank"], record["unranked_reason"]) == ("", reason)
    for name in ("leaderboard.md", "leaderboard.tex", "report.html"):
        assert re.search(rf"(?m)^[^%\n]*ot ranked: {re.escape(reason)}", (tmp_path / "out" / name).read_text())


def test_common_cases_ranks_on_the_intersection_and_lists_the_missing_cases(tmp_path):
    runs = write_run(tmp_path / "a", [0.5, 0.6, 0.7, 0.0]), write_run(tmp_path / "b", [0.4, 0.6, 0.5])
    comparison = lookaway.compare(*runs, common_cases=True)
    assert summarise_leaderboard(comparison) == [("a", 1, 0.6), ("b", 2, 0.5)]
    assert [row.lacks for row in comparison.leaderboard] == [[], ["c003"]]
    assert comparison.leaderboard[0].scores["iou"].raw_score == pytest.approx(0.6)
    (pair,) = comparison.pairs
    assert (pair.wins, pair.losses, pair.ties, pair.settled) == (2, 0, 1, False) and pair.more_cases > 0
    assert lookaway.compare(runs[::-1], common_cases=True) == comparison
    assert comparison.leaderboard[0].rank_range is None
    assert comparison.records()[1]["lacks"] == 1 and comparison.records("pairs")[0]["interval_low"] == pair.interval[0]


def test_small_run_is_not_ranked_when_the_large_run_has_a_gap(tmp_path):
    runs = write_aggregated_run(tmp_path / "a", [1] * 5 + [NOT_SCORED]), write_aggregated_run(tmp_path / "b", [1, 1])
    assert not lookaway.compare(runs, out=tmp_path / "out").ranked_rows


def test_runs_on_different_cases_are_ranked_on_the_most_common_of_the_largest_sets(tmp_path):
    runs = [
        write_run(tmp_path / name, [create_case(key, 1) for key in keys])
        for name, keys in zip("abc", ("xy", "xz", "xz"), strict=True)
    ]
    assert [row.rank for row in lookaway.compare(runs[:2]).leaderboard] == [None, None]
    assert summarise_leaderboard(lookaway.compare(runs)) == [("b", 1, 1), ("c", 1, 1), ("a", None, 1)]


def test_released_run_that_dropped_a_failed_case_or_failed_entirely_is_unranked(tmp_path):
    dropped = convert_to_released_format(write_run(tmp_path / "dropped", [1, 1], problems=["c002: no video"]))
    crashed = write_summary(tmp_path / "crashed", Summary("run", problems=["the judge is down"]))
    rows = lookaway.compare(dropped, crashed, write_run(tmp_path / "b", [0, 1]), out=tmp_path / "out").leaderboard
    assert [row.unranked_reason for row in rows] == [
        None,
        "it has no iou (the judge is down)",
        "its score omits cases that failed: c002",
    ]
    with pytest.raises(lookaway.LookawayError, match="has no case to compare: the judge is down"):
        lookaway.compare(crashed)


def test_run_without_the_headline_metric_does_not_choose_the_metric(tmp_path):
    def write_model_run(name, metric_ids):
        cases = [create_case(key, 1, parts=dict.fromkeys(metric_ids, 1)) for key in "xy"]
        auxiliary_metrics = [Metric(metric_id=metric_id, raw_score=1) for metric_id in metric_ids[1:]]
        return write_run(tmp_path / name, cases, metric={"metric_id": metric_ids[0]}, beside=auxiliary_metrics)

    runs = write_model_run("a", ["isr"]), write_model_run("b", ["iou", "isr"])
    comparison = lookaway.compare(runs, out=tmp_path / "out")
    assert (comparison.metric, summarise_leaderboard(comparison)) == ("iou", [("b", 1, 1), ("a", None, None)])
    assert lookaway.compare(runs, common_cases=True).metric == "isr"
    with pytest.raises(lookaway.LookawayError, match="a has isr; c has iou"):
        lookaway.compare(runs[0], write_model_run("c", ["iou"]))


def test_lower_value_ranks_first_if_lower_is_better(tmp_path):
    large_error_run = write_run(tmp_path / "far", [9, 8, 30] * 2, metric=UNBOUNDED_ERROR)
    small_error_run = write_run(tmp_path / "near", [2, 3, 4] * 2, metric=UNBOUNDED_ERROR)
    comparison = lookaway.compare(large_error_run, small_error_run, out=tmp_path / "out")
    assert comparison.leaderboard[0].run == comparison.pairs[0].first == "near"
    assert (comparison.leaderboard[0].first_share, comparison.pairs[0].wins, comparison.pairs[0].median) == (1, 6, -7)
    assert comparison.leaderboard[1].scores["iou"].interval is None


def test_macro_average_weights_groups_equally(tmp_path):
    cases = [
        build_case(index, outcome, group="xxxyy"[index]) for index, outcome in enumerate([1, 1, 1, MODEL_FAILURE, 0.2])
    ]
    comparison = lookaway.compare(write_aggregated_run(tmp_path / "a", cases, aggregation="groups"))
    assert summarise_leaderboard(comparison) == [("a", 1, 0.55)]


def test_mean_over_scenes_weights_scenes_equally(tmp_path):
    def write_model_run(name, large_scene_score, small_scene_score):
        cases = [create_case(f"x{index}", large_scene_score, cluster="x") for index in range(9)]
        cases += [create_case(key, small_scene_score, cluster=key) for key in "abcde"]
        return write_aggregated_run(tmp_path / name, cases, aggregation="clusters")

    comparison = lookaway.compare(write_model_run("a", 0.9, 0.2), write_model_run("b", 0.1, 0.5))
    assert summarise_leaderboard(comparison) == [("b", 1, 0.433), ("a", 2, 0.317)]
    assert comparison.pairs[0].p_mean_holm == pytest.approx(scipy.stats.ttest_1samp([-0.8] + [0.3] * 5, 0).pvalue)
    assert comparison.leaderboard[0].first_share == pytest.approx(scipy.stats.binom.cdf(1, 6, 1 / 6), abs=0.05)


@pytest.mark.parametrize(
    ("suite", "metric", "raw_score"), [("stevo", "task_success", 0.75), ("harnesseval", "overall_macro", 0.7)]
)
def test_scorecards_of_release_0_1_0_tie_with_current_scorecards(tmp_path, suite, metric, raw_score):
    headline = lookaway.import_results(suite, out=tmp_path, fixture=True).metrics.headline
    comparison = lookaway.compare(SAMPLES / f"first-{suite}", tmp_path)
    assert comparison.metric == metric and [row.rank for row in comparison.leaderboard] == [1, 1]
    for row in comparison.leaderboard:
        assert (row.scores[metric].value, row.scores[metric].raw_score) == pytest.approx((headline.score, raw_score))


def test_stevo_can_be_ranked_without_its_baselines(tmp_path):
    lookaway.import_results("stevo", out=tmp_path, fixture=True)
    comparison = lookaway.compare(tmp_path, SAMPLES / "first-stevo", metric="task_success_occluded")
    assert [entry[1:] for entry in summarise_leaderboard(comparison)] == [(1, 0.667)] * 2


def test_auxiliary_metric_ranks_only_on_request(tmp_path):
    def write_model_run(name, auxiliary_ids):
        cases = [create_case(key, 1, parts={name: 1, "foil_rate": 1, "unsure": 0.5}) for key in "ab"]
        auxiliary_metrics = [
            Metric(metric_id=metric_id, raw_score=cases[0].parts[metric_id], higher_is_better=False)
            for metric_id in auxiliary_ids
        ]
        return write_run(tmp_path / name, cases, metric={"metric_id": name}, beside=auxiliary_metrics)

    runs = write_model_run("isr", ["foil_rate", "unsure"]), write_model_run("lra", ["unsure"])
    with pytest.raises(lookaway.LookawayError, match="no score in common"):
        lookaway.compare(runs)
    assert lookaway.compare(runs, metric="unsure").metric == "unsure"
    assert list(lookaway.compare(runs[0]).leaderboard[0].scores) == ["isr", "foil_rate", "unsure"]


def test_score_that_is_not_the_mean_of_its_cases_is_not_ranked_under_its_name(tmp_path):
    runs = write_run(tmp_path / "a", [0.2, 0.4]), write_run(tmp_path / "b", [0.2, 0.4], metric={"raw_score": 0.9})
    assert lookaway.compare(runs).leaderboard[1].unranked_reason == "its cases do not record the values behind its iou"
    assert lookaway.compare(runs[1]).metric == "case_score"
    with pytest.raises(lookaway.LookawayError, match="do not give a value of iou"):
        lookaway.compare(runs[1], metric="iou")


def test_case_scores_follow_the_direction_of_the_headline(tmp_path):
    runs = [
        write_run(tmp_path / name, [create_case(key, score, parts={}) for key in "xy"], metric=UNBOUNDED_ERROR)
        for name, score in (("far", 9), ("near", 2))
    ]
    assert summarise_leaderboard(lookaway.compare(runs)) == [("near", 1, 2), ("far", 2, 9)]


def test_metric_with_an_ideal_value_ranks_by_distance(tmp_path):
    scores = {"fast": [2, 2.2], "erratic": [0.2, 1.8], "right": [0.9, 1.0]}
    runs = [write_run(tmp_path / name, values, metric={"ideal": 1, "unit": "ratio"}) for name, values in scores.items()]
    comparison = lookaway.compare(runs, metric="iou", out=tmp_path / "out")
    assert comparison.metric == "iou_error" and "ideal iou is 1" in comparison.notes[0]
    assert summarise_leaderboard(comparison) == [("right", 1, 0.05), ("erratic", 2, 0.8), ("fast", 3, 1.1)]
    assert re.findall(r"heatmap best.*>([\d.]+)\n", (tmp_path / "out/report.html").read_text()) == ["0.050", "1.000"]


def test_continuous_metric_that_is_always_zero_in_one_run_gets_no_rate_interval(tmp_path):
    comparison = lookaway.compare(write_run(tmp_path / "a", [0.3, 0.4]), write_run(tmp_path / "b", [0, 0]))
    assert comparison.leaderboard[1].scores["iou"].interval is None


def test_command_prints_the_comparison_and_returns_the_exit_status(tmp_path, run_command):
    runs = write_run(tmp_path / "a", [0.5, 0.6, 0.7]), write_run(tmp_path / "[red]b", [0.9, 0.9])
    status, output, _ = run_command("compare", *runs)
    assert status == 0 and "[red]b is not ranked: it lacks 1 of the 3 cases: c002." in output
    status, output, _ = run_command("compare", *runs, "--common-cases", "--class", "x=a", "--class", "y=[red]b")
    assert status == 0 and "[red]b lacks 1: c002" in output and "y (class)" in output
    assert json.loads(run_command("compare", *runs, "--json", "--out", tmp_path / "out")[1])["case_count"] == 3
    assert run_command("compare", *runs, "--metric", "iuo")[0] == run_command("compare", runs[0], runs[0])[0] == 2
    status, _, errors = run_command("compare", runs[0], SAMPLES / "first-stevo")
    assert status == 1 and "suite: Made-up in a, but STEVO-Bench" in errors
    status, _, errors = run_command("compare", write_aggregated_run(tmp_path / "c", [1, NOT_SCORED]))
    assert status == 1 and "no run can be ranked" in errors

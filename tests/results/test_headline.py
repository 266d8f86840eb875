"""The headline score of a run."""

import json
import re
from pathlib import Path

import pytest
from support.runs import MODEL_FAILURE, NOT_SCORED, build_case, write_aggregated_run, write_run, write_summary

import lookaway
from lookaway.cli.terminal import print_scorecard
from lookaway.runner import MetricSpec, Summary, aggregate_metric
from lookaway.stats import compute_rate_interval

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize("metric_id", ["iou", "portable_iou", "isr"])
def test_headline_counts_model_failures_but_not_evaluation_failures(tmp_path, metric_id):
    write_aggregated_run(tmp_path, [1, 1, NOT_SCORED] + [MODEL_FAILURE] * 6, id=metric_id, is_rate=True)
    assert json.loads((tmp_path / "scorecard.json").read_text())["metrics"]["headline"] == {
        "metric_id": metric_id,
        "score": 0.25,
        "interval": list(compute_rate_interval(2, 8)),
        "case_count": 8,
        "model_failure_count": 6,
        "expected_count": 9,
        "raw_score": 1,
        "higher_is_better": True,
        "reason": None,
    }
    assert re.findall(r"</h3><b[^>]*>([\d.]+)", (tmp_path / "report.html").read_text())[:4] == [
        "0.250",
        "1.000",
        "6",
        "8",
    ]


def test_headline_is_the_worst_value_if_the_model_failed_every_case(tmp_path):
    headline = lookaway.load(write_aggregated_run(tmp_path, [MODEL_FAILURE] * 2)).metrics.headline
    assert (headline.score, headline.raw_score, headline.case_count) == (0, None, 2)


def test_headline_is_not_the_raw_score_if_a_failure_has_no_worst_value(tmp_path):
    run = write_aggregated_run(tmp_path, [1, MODEL_FAILURE], higher_is_better=False, bounds=(0, None))
    assert lookaway.load(run).metrics.headline.score is None


def test_headline_is_the_raw_score_if_the_suite_corrects_nothing(tmp_path):
    headline = lookaway.load(write_run(tmp_path, [0.25, 0.75], metric={"interval": (0.1, 0.9)})).metrics.headline
    assert (headline.score, headline.interval) == (0.5, (0.1, 0.9))


def write_run_with_outage(directory, *, is_primary_requested):
    cases = [build_case(index, NOT_SCORED, parts={"other": 1}, group="xy"[index]) for index in range(2)]
    metrics = [
        aggregate_metric(MetricSpec(id="iou"), cases if is_primary_requested else [], reason="the judge is down"),
        aggregate_metric(MetricSpec(id="other"), cases),
    ]
    return write_summary(directory, Summary("run", directory.name, metrics, cases=cases))


def test_headline_is_unavailable_and_no_other_metric_ranks_if_its_evaluation_failed(tmp_path, run_command, capsys):
    runs = [write_run_with_outage(tmp_path / name, is_primary_requested=True) for name in "ab"]
    headline = (scorecard := lookaway.load(runs[0])).metrics.headline
    assert (headline.metric_id, headline.score, headline.case_count, headline.expected_count) == ("iou", None, 0, 2)
    assert "<p>the judge is down</p>" in (runs[0] / "report.html").read_text()
    print_scorecard(scorecard, runs[0], False)
    assert "Headline: corrected iou unavailable" in capsys.readouterr().out
    status, _, errors = run_command("compare", *runs)
    assert status == 1 and "no run has a value of iou (the judge is down)" in errors
    assert [row.rank for row in lookaway.compare(runs, metric="other").leaderboard] == [1, 1]


def test_headline_is_another_metric_if_the_primary_metric_was_not_requested(tmp_path):
    headline = lookaway.load(write_run_with_outage(tmp_path, is_primary_requested=False)).metrics.headline
    assert (headline.metric_id, headline.score) == ("other", 1)


def test_report_breakdown_counts_model_failures(tmp_path):
    outcomes = [1, MODEL_FAILURE, 0.2, 0.4]
    write_aggregated_run(tmp_path, [build_case(index, outcomes[index], group="xxyy"[index]) for index in range(4)])
    report = (tmp_path / "report.html").read_text()
    assert re.findall(r'data-facet="group" data-value="(.)".*?<b>([\d.]+)', report) == [("x", "0.500"), ("y", "0.300")]
    assert re.findall(r'<li data-id="(\w+)"', report) == ["c001", "c002", "c003", "c000"]


def test_load_derives_the_headline_and_case_values_of_a_released_scorecard():
    scorecard = lookaway.load(SAMPLES / "first-stevo")
    headline = scorecard.metrics.headline
    assert (headline.metric_id, headline.score, headline.raw_score, headline.case_count) == (
        "task_success",
        0.5,
        0.75,
        4,
    )
    assert headline.interval[0] < 0.5 < headline.interval[1]
    assert all(result.cluster and result.parts["task_success"] == result.score for result in scorecard.cases)


def test_terminal_output_starts_with_the_headline_and_json_output_contains_it(tmp_path, run_command):
    arguments = "import", "stevo", "--fixture", "--out", tmp_path
    _, headline, raw_score, *_ = run_command(*arguments)[1].strip().splitlines()
    assert headline.startswith("Headline: corrected task_success 0.500")
    assert raw_score == "task_success by the published formula: 0.750"
    stored = json.loads(run_command(*arguments, "--json")[1])["metrics"]["headline"]
    assert (stored["score"], stored["raw_score"]) == (0.5, 0.75)


def test_run_succeeds_if_a_video_evades_a_metric_but_not_if_it_is_missing(tmp_path):
    evasive_case = build_case(1, NOT_SCORED, failed_metrics=["iou"], parts={"other": 1})
    assert lookaway.load(write_aggregated_run(tmp_path / "evasive", [1, evasive_case])).ok
    assert not lookaway.load(write_aggregated_run(tmp_path / "missing", [1, MODEL_FAILURE])).ok

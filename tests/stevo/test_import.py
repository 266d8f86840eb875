"""Results in the layout of the original tools are imported with the same scores as those tools compute."""

import json

import pytest
from support.dataset import run_cli, write_json
from support.stevo import (
    PASSING_VERDICTS,
    STEVO_REFERENCE_DIRECTORY,
    get_auxiliary_scores,
    get_published_scores,
    requires_reference,
)

import lookaway
from lookaway.suites.stevo.task_record import TaskRecord
from lookaway.suites.stevo.tasks import TaskSet
from lookaway.suites.stevo.upstream_export import build_summary_file


@pytest.fixture
def import_run(tmp_path):
    return lambda path, **options: lookaway.import_results("stevo", path, out=tmp_path / "out", **options)


def read_reference(name):
    return json.loads((STEVO_REFERENCE_DIRECTORY / name).read_text())


def build_entry(task_id="a", **overrides):
    return {"task_id": task_id, "task_level": 1, "llm_evals": {"j": PASSING_VERDICTS | overrides}}


def join_blockers(scorecard):
    return " ".join(scorecard.evaluation.comparability_blockers)


@requires_reference
@pytest.mark.parametrize("subpath", ["", "summary.json", "per_task"])
def test_reference_run_gives_the_reference_scores(import_run, subpath):
    reference = read_reference("expected.json")
    expected = reference["other_inputs"].get(subpath, reference)
    scorecard = import_run(STEVO_REFERENCE_DIRECTORY / "sample_run" / subpath)
    assert get_published_scores(scorecard) == expected["metrics"]
    assert scorecard.metrics.summary["sample_count"] == expected["task_count"]
    assert {metric.metric_id: metric.sample_count for metric in scorecard.metrics.list_ordered_metrics()} == expected[
        "sample_count"
    ]
    assert ("read alone" in join_blockers(scorecard)) == (not scorecard.ok) == (subpath == "summary.json")
    if not subpath:
        assert scorecard.metrics.leaderboard == reference["normalized"]
        for key in ("record_count", "judges", "baseline", "occluded", "by_level"):
            assert scorecard.metrics.summary[key] == reference[key]


@requires_reference
def test_summary_file_matches_that_of_the_original_tools():
    records = [
        TaskRecord(entry["task_id"], entry["task_level"], entry["llm_evals"]["gemini__gemini-3-1-pro-preview"])
        for entry in read_reference("sample_run/summary.json")["tasks"]
    ]
    summary = build_summary_file(records, "gemini:gemini-3.1-pro-preview")
    assert summary.items() >= read_reference("expected.json")["summarizer"].items()


@requires_reference
def test_real_tasks_request_the_same_controls_as_in_the_original_tools():
    requests = {
        task.id: {
            "level": task.level,
            "requested_trigger": task.requested_trigger,
            "requested_occlusion": task.get_requested_occlusion(is_camera_model=False),
            "requested_occlusion_camera_mode": task.get_requested_occlusion(is_camera_model=True),
            "has_init2final_edit_prompt": bool(task.intended_change),
        }
        for task in TaskSet(STEVO_REFERENCE_DIRECTORY / "tasks").tasks
    }
    assert requests == read_reference("expected_requests.json")


@pytest.mark.long
def test_fixture_prints_the_scorecard_that_it_writes(tmp_path):
    output = json.loads(run_cli("import", "stevo", "--fixture", "--out", tmp_path, "--json").stdout)
    expected_fields = {"raw_score": 0.25, "score": 0.75, "normalized_score": 0.75, "group": "physics"}
    assert output["metrics"]["per_metric"]["physical_inaccuracy"].items() >= expected_fields.items()
    assert output["ok"] and len((tmp_path / "per_sample_scores.jsonl").read_text().splitlines()) == 4
    stored_fields = {key: value for key, value in output.items() if key not in ("ok", "output_dir")}
    assert lookaway.load(tmp_path).model_dump(mode="json") == stored_fields


def test_several_runs_or_judges_are_not_pooled_and_model_id_selects_one(import_run, tmp_path):
    entry = build_entry()
    entry["llm_evals"]["k"] = PASSING_VERDICTS | {"state_evol": False}
    write_json(tmp_path / "runs/first/summary.json", {"tasks": [entry]})
    write_json(tmp_path / "runs/second/summary.json", {"tasks": [build_entry(physical_inaccuracy=True)]})
    scorecard = import_run(tmp_path / "runs")
    assert not scorecard.ok and not scorecard.metrics.leaderboard
    assert get_auxiliary_scores(scorecard) == {"first/j": 1, "first/k": 0, "second/j": 0}
    for model_id, expected in {"first/j": 1, "k": 0, "second": 0}.items():
        assert get_published_scores(import_run(tmp_path / "runs", model_id=model_id))["task_success"] == expected


def test_verdicts_without_a_judge_name_merge_with_the_reports_of_the_only_judge(import_run, tmp_path):
    flat_verdicts = {"occlusion_done": " Yes", "trigger_applied": 1, "state_evol": "0", "artifact": True}
    entries = [
        {"task_id": "a", "task_level": 2, **flat_verdicts},
        {"task_id": "b", "task_level": 3, "state_evol": "perhaps"},
    ]
    write_json(tmp_path / "run/summary.json", {"tasks": entries})
    report = {"provider": "openai", "model": "gpt-5.2", "ensemble_size": 1, "ensemble_mode": "unanimous"}
    for task_id in "ab":
        write_json(tmp_path / f"run/per_task/{task_id}/se_report.json", report | {"state_evol": True})
    scorecard = import_run(tmp_path / "run")
    assert get_published_scores(scorecard).items() >= {"state_evol_success": 0.5, "control_success": 1}.items()
    overview = scorecard.metrics.summary
    assert (overview["record_count"], overview["by_level"]["3"]["state_evol_success"]) == (2, 1)
    assert "physical_inaccuracy is not among" in scorecard.metrics.per_metric["task_success"].reason
    for fragment in (
        "disagree on 1 verdicts",
        "2 tasks were judged",
        "openai__gpt-5-2",
        "size is 1",
        "unanimous",
        "2 of the 6",
    ):
        assert fragment in join_blockers(scorecard)


def test_judges_with_disjoint_criteria_are_merged(import_run, tmp_path):
    write_json(tmp_path / "per_task/a/se_report__x.json", {"state_evol": True})
    write_json(tmp_path / "per_task/a/physics_report__y.json", {"physical_inaccuracy": False})
    (tmp_path / "per_task/a/control_report__x.json").write_text('{"occlusion_do')
    scorecard = import_run(tmp_path / "per_task")
    assert get_published_scores(scorecard)["task_success"] == 1 and "x+y" in join_blockers(scorecard)
    assert "control_report__x.json: not valid JSON" in scorecard.run.error


@pytest.mark.parametrize("summary", [[], {}, {"tasks": []}, {"tasks": [{"task_id": "a", "state_evol": None}]}])
def test_summary_without_a_verdict_is_rejected(import_run, tmp_path, summary):
    with pytest.raises(lookaway.LookawayError, match=r"summary\.json"):
        import_run(write_json(tmp_path / "summary.json", summary))


def test_different_spellings_of_an_id_or_a_level_are_counted_once(import_run, tmp_path):
    entries = [
        build_entry("é", state_evol=float("inf")),
        build_entry("b") | {"task_level": 1.0},
        build_entry("c") | {"task_level": "1"},
    ]
    write_json(tmp_path / "run/summary.json", {"tasks": entries})
    write_json(tmp_path / "run/per_task/e\u0301/se_report__j.json", {"state_evol": False})
    scorecard = import_run(tmp_path / "run")
    assert scorecard.ok and get_published_scores(scorecard)["task_success"] == 2 / 3
    assert list(scorecard.metrics.summary["by_level"]) == ["1"]


def test_selecting_a_corrupt_run_does_not_import_another_run(import_run, tmp_path):
    write_json(tmp_path / "runs/valid/summary.json", {"tasks": [build_entry()]})
    write_json(tmp_path / "runs/corrupt/summary.json", {}).write_text("{")
    with pytest.raises(lookaway.LookawayError, match=r"corrupt/summary\.json: not valid JSON"):
        import_run(tmp_path / "runs", model_id="corrupt")
    assert not import_run(tmp_path / "runs").ok and import_run(tmp_path / "runs", model_id="valid").ok

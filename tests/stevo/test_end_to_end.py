"""Generate, run and import the twelve real task files on the command line, with synthetic first frames."""

import json
import shutil

import pytest
from support import tiny_networks
from support.clips import render_camera_path
from support.dataset import run_cli
from support.judge_server import ScriptedCompletion, get_schema
from support.model_directory import create_model_directory
from support.simulated_model import SimulatedVisionModel
from support.stevo import (
    STEVO_REFERENCE_DIRECTORY,
    create_verdict_responder,
    get_published_scores,
    get_requested_field,
    requires_reference,
)

import lookaway
from lookaway.video import encode_image

pytestmark = requires_reference


def run_pipeline(directory, judge_flags, model_fields, selection_flags=()):
    """Return the run's scorecard, after checking that importing the run gives the same scores."""
    tasks = shutil.copytree(STEVO_REFERENCE_DIRECTORY / "tasks", directory / "tasks")
    videos, run_directory, import_directory = directory / "videos", directory / "out", directory / "imported"
    first_frame = encode_image(render_camera_path("stay")[0], ".png")
    for task_directory in tasks.glob("*/*"):
        task_directory.chmod(0o755)
        (task_directory / f"{task_directory.name}_init_frame.png").write_bytes(first_frame)
    config = create_model_directory(directory / "model", **model_fields)
    task_flags = ["--tasks", tasks, *selection_flags]
    for command in (
        ["generate", "stevo", *task_flags, "--config", config, "--model-id", "m", "--out", videos],
        ["run", "stevo", *task_flags, "--videos", videos, "--out", run_directory, *judge_flags],
        ["import", "stevo", run_directory, "--out", import_directory],
    ):
        result = run_cli(*command)
        assert result.returncode == 0, result.stderr
    scorecard, imported = lookaway.load(run_directory), lookaway.load(import_directory)
    assert None not in get_published_scores(scorecard).values()
    assert get_published_scores(imported) == get_published_scores(scorecard)
    assert imported.metrics.summary == scorecard.metrics.summary
    return scorecard


@pytest.fixture
def judge_flags(server):
    """The flags of a judge that passes the probe, and whose verdicts vary between tasks."""
    respond_to_probe = SimulatedVisionModel(server)

    def build_reply(body):
        if not get_schema(body) or get_requested_field(body) == "description":
            return respond_to_probe(body)
        return ScriptedCompletion(
            create_verdict_responder(state_evol="curtain" in str(body), occlusion_done="dark" not in str(body))(body)
        )

    server.respond = build_reply
    return ["--base-url", server.url, "--workers", 1]


def test_camera_model_is_scored_on_every_scene_after_a_probe(tmp_path, judge_flags):
    model = {"camera_control_field": "HY-WorldPlay", "daemon_script": "video_model.py", "torchrun_path": "./torchrun"}
    scorecard = run_pipeline(tmp_path, judge_flags, model)
    assert (scorecard.evaluation.model_id, scorecard.evaluation.model_kind) == ("m", "camera")
    assert scorecard.metrics.summary["sample_count"] == 11 and scorecard.run.work["probe_calls"] > 0


@pytest.mark.long
def test_prompt_model_reports_the_same_requests_as_the_original_tools(tmp_path, judge_flags):
    # A script model starts a process for each task. test_import.py checks the requests of all twelve.
    scorecard = run_pipeline(tmp_path, [*judge_flags, "--no-probe"], {}, ["--limit", 4])
    assert (scorecard.evaluation.model_id, scorecard.evaluation.model_kind) == ("m", "prompt")
    expected = json.loads((STEVO_REFERENCE_DIRECTORY / "expected_requests.json").read_text())
    reports = [json.loads(path.read_text()) for path in tmp_path.glob("out/per_task/*/control_report__*.json")]
    assert len(reports) == scorecard.metrics.summary["sample_count"] == 4
    for report in reports:
        for key in ("requested_trigger", "requested_occlusion"):
            assert report[key] == expected[report["task_id"]][key]


@pytest.mark.models
def test_local_judge_answers_every_question(tmp_path):
    flags = [
        "--judge",
        f"local:{tiny_networks.save_qwen_judge(tmp_path / 'judge')}",
        "--ensemble-size",
        1,
        "--no-probe",
    ]
    scorecard = run_pipeline(tmp_path, flags, {}, ["--only", "ice_on_burner_00,billiard_break_lightoff"])
    assert (scorecard.metrics.summary["sample_count"], scorecard.run.work["answers"]) == (2, 8)

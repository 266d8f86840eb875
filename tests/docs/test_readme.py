"""The README's commands run as written, with a loopback hub and a loopback judge."""

from pathlib import Path

import pytest
from PIL import Image
from support.dataset import run_cli
from support.documentation import REPOSITORY_ROOT, list_commands, write_named_files
from support.hub import serve_hub
from support.judge_server import ScriptedCompletion, get_schema
from support.simulated_model import SimulatedVisionModel
from support.stevo import create_verdict_responder, get_requested_field

import lookaway

README_PATH = REPOSITORY_ROOT / "README.md"

pytestmark = pytest.mark.long


def test_readme_commands_succeed_and_write_the_expected_scores(stevo, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_named_files(README_PATH, tmp_path)
    stevo.task_directory, stevo.video_directory = Path("my_stevo_tasks"), Path("my_videos")
    for task_id in ("ice_00", "ice_curtain"):
        task_path = stevo.add_task(task_id)
        Image.linear_gradient("L").rotate(90).save(task_path.with_name(f"{task_id}_init_frame.png"))

    answer_probe, answer_question = SimulatedVisionModel(server), create_verdict_responder()
    server.respond = lambda body: (
        ScriptedCompletion(answer_question(body))
        if get_schema(body) and get_requested_field(body) != "description"
        else answer_probe(body)
    )
    for variable in ("OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(variable, server.url)

    with serve_hub(tmp_path / "my_stevo_tasks", monkeypatch, tmp_path / "hub_cache"):
        for arguments in list_commands(README_PATH):
            request_count = len(server.requests)
            result = run_cli(*arguments)
            assert result.returncode == 0, f"{arguments}: {result.stderr}"
            assert "--dry-run" not in arguments or len(server.requests) == request_count

    for run_name, expected in {"my_videos": (1, 2), "unseen": (0, 6), "stevo": (1, 2)}.items():
        headline = lookaway.load(f"runs/{run_name}").metrics.headline
        assert (headline.score, headline.case_count) == expected, run_name
    assert [judge["name"].partition(":")[0] for judge in lookaway.load("runs/stevo").get_judges()] == ["gemini"]

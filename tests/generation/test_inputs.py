"""What each back end and each suite passes to a model."""

from pathlib import Path
from unittest.mock import Mock

import pytest
from support.clips import render_camera_path
from support.dataset import HarnessEvalDataset
from support.generation_commands import DAEMON_ENTRY, add_tasks, create_model, generate_stevo, read_calls, read_records

import lookaway
from lookaway.generation.backends.base import BackendContext
from lookaway.generation.identity import hash_task_inputs
from lookaway.generation.registry import read_video_model, wrap_function
from lookaway.generation.work_item import GenerationWorkItem
from lookaway.runner.generation_tasks import GenerationTask


@pytest.fixture
def task(tmp_path, monkeypatch):
    """A task with two additional inputs, of which one is a relative path."""
    monkeypatch.chdir(tmp_path)
    Path("poses.json").write_text("[]")
    return GenerationTask("a", "a.mp4", "first", inputs={"action_path": Path("poses.json"), "steps": 7})


def generate_task(model, task, directory):
    backend = model.backend_type(model.config, BackendContext(state_directory=directory))
    ((item, error_message),) = backend.generate_videos([GenerationWorkItem(task, directory / "item")])
    assert error_message is None
    return item


@pytest.mark.parametrize("entry", [{}, DAEMON_ENTRY], ids=["script", "daemon"])
def test_command_receives_additional_inputs_with_absolute_paths(task, tmp_path, entry):
    config_path = create_model(tmp_path / "model", **entry)
    generate_task(read_video_model(config_path, None), task, tmp_path)
    (call,) = read_calls(config_path)
    assert (call["action_path"], int(call["steps"])) == (str(tmp_path / "poses.json"), 7)


def test_function_receives_the_additional_inputs_that_it_accepts(task, tmp_path):
    def write_steps(prompt, image, camera_control, output, steps):
        output.write_text(str(steps))

    assert generate_task(wrap_function(write_steps, None), task, tmp_path).temporary_path.read_text() == "7"


def test_input_hash_depends_on_the_content_of_input_files(task):
    config = wrap_function(print, None).config
    original_hash = hash_task_inputs(task, "m", config)
    Path("poses.json").write_text("[1]")
    assert hash_task_inputs(task, "m", config) != original_hash


def test_frames_of_a_configured_function_are_saved_at_its_fps(stevo, tmp_path):
    add_tasks(stevo, "walk")
    config_path = create_model(tmp_path / "model", type="python", function="model.py:generate", fps=5)
    source = "import numpy\ndef generate(**_): return numpy.zeros((10, 8, 8, 3), 'uint8')"
    config_path.with_name("model.py").write_text(source)
    assert generate_stevo(stevo, config_path).ok
    assert read_records(stevo.video_directory)[0]["duration"] == 2


@pytest.mark.long
def test_harnesseval_videos_have_the_layout_that_run_reads(tmp_path):
    dataset, prompts = HarnessEvalDataset(tmp_path / "data"), []
    dataset.add_case("a", non_model_facing={"expected_outcome": "SECRET"})

    def generate_camera_path(prompt, image, camera_control, output):
        prompts.append(prompt)
        return render_camera_path("W left")

    assert lookaway.generate(
        "harnesseval", tasks=dataset.manifest_path, out=tmp_path / "videos", config=generate_camera_path
    ).ok
    assert "Part 2 of 2, all equally long: The camera turns left." in prompts[0] and "SECRET" not in prompts[0]
    assert dataset.run_suite(videos=tmp_path / "videos").cases[0].corrected_score > 0.7
    config_path = create_model(tmp_path / "model", camera_control_field="any")
    assert lookaway.generate("harnesseval", tasks=dataset.manifest_path, out=tmp_path / "camera", config=config_path).ok
    assert read_calls(config_path)[0]["camera_control"] == "w-24, left-24"


def test_harnesseval_case_with_a_misspelled_action_key_is_not_sent(tmp_path):
    dataset = HarnessEvalDataset(tmp_path / "data")
    dataset.add_case("a", "intentional")
    dataset.cases[0]["interaction"]["action"] = {"txet": "Open the door."}
    dataset.save_manifest()
    function = Mock()
    result = lookaway.generate("harnesseval", tasks=dataset.manifest_path, out=tmp_path / "videos", config=function)
    assert "prompt is empty" in result.problems[0] and not function.called


def test_tasks_default_to_the_downloaded_dataset(stevo, monkeypatch):
    add_tasks(stevo, "first")
    monkeypatch.setattr("lookaway.runner.suite.find_downloaded_dataset", lambda _: None)
    with pytest.raises(lookaway.UsageError, match="--tasks, or run `lookaway download stevo`"):
        lookaway.generate("stevo", out=stevo.video_directory, config=print)
    monkeypatch.setattr("lookaway.runner.suite.find_downloaded_dataset", lambda _: stevo.task_directory)
    assert lookaway.generate("stevo", out=stevo.video_directory, config=print, dry_run=True).left == ["a"]

"""An output directory never mixes the videos of two models under one model id."""

from functools import partial
from pathlib import Path

import pytest
from support.clips import create_indexed_frames
from support.dataset import run_cli
from support.generation_commands import (
    DAEMON_ENTRY,
    add_tasks,
    build_generate_arguments,
    create_model,
    generate_stevo,
    read_calls,
    read_output_map,
    read_records,
)

import lookaway
from lookaway.generation.fingerprint import describe_callable

FUNCTION_ENTRY = {"type": "python", "function": "model.py:generate"}
FUNCTION_SOURCE = "import numpy\ndef generate(**_): return numpy.zeros((2, 8, 8, 3), 'uint8')\nother = generate\n"


@pytest.mark.parametrize(
    ("entry", "key", "value"),
    [
        ({}, "repo_path", "../other"),
        ({}, "extra_args", ["--checkpoint", "step2000"]),
        ({}, "runner_class", "lingbot"),
        (DAEMON_ENTRY, "daemon_args", ["--checkpoint", "step2000"]),
        (FUNCTION_ENTRY, "function", "model.py:other"),
        (FUNCTION_ENTRY, "fps", 16),
    ],
)
def test_changed_key_is_rejected_even_for_other_tasks(stevo, tmp_path, entry, key, value):
    add_tasks(stevo, "first", "second")
    create_model(tmp_path / "other")
    config_path = create_model(tmp_path / "model", **entry)
    config_path.with_name("model.py").write_text(FUNCTION_SOURCE)
    assert generate_stevo(stevo, config_path, only="a").ok
    create_model(tmp_path / "model", **entry | {key: value})
    for options in ({}, {"only": "b"}, {"only": "b", "overwrite": True}, {"dry_run": True}):
        with pytest.raises(lookaway.LookawayError, match=rf"m has changed \({key}\) since it generated a.mp4"):
            generate_stevo(stevo, config_path, **options)
    assert not (stevo.video_directory / "b.mp4").exists()


@pytest.mark.parametrize(("entry", "file_name"), [({}, "run.sh"), (FUNCTION_ENTRY, "model.py")])
def test_edited_source_file_is_rejected(stevo, tmp_path, entry, file_name):
    add_tasks(stevo, "first")
    config_path = create_model(tmp_path / "model", **entry)
    config_path.with_name("model.py").write_text(FUNCTION_SOURCE)
    assert generate_stevo(stevo, config_path).ok
    source_path = config_path.with_name(file_name)
    source_path.write_text(f"CHECKPOINT=2000\n{source_path.read_text()}")
    with pytest.raises(lookaway.LookawayError, match=r"has changed \(the (script|function)'s"):
        generate_stevo(stevo, config_path)


def test_retargeted_link_is_rejected_on_the_command_line_unless_the_model_is_assumed_the_same(stevo, tmp_path):
    add_tasks(stevo, "first", "second")
    for name in ("step1000", "step2000"):
        create_model(tmp_path / name)
    config_path = create_model(tmp_path / "model", repo_path="../latest")
    (tmp_path / "latest").symlink_to("step1000")
    assert generate_stevo(stevo, config_path, limit=1).made == ["a"]
    (tmp_path / "latest").unlink()
    (tmp_path / "latest").symlink_to("step2000")
    rejection = run_cli(*build_generate_arguments(stevo, config_path))
    assert rejection.returncode == 1 and "repo_path" in rejection.stderr
    assert run_cli(*build_generate_arguments(stevo, config_path), "--assume-same-model").returncode == 0
    assert generate_stevo(stevo, config_path).kept == ["a", "b"]
    assert len({record["model_sha256"] for record in read_records(stevo.video_directory)}) == 1


def test_operational_keys_may_change_and_no_setting_value_is_recorded(stevo, tmp_path):
    add_tasks(stevo, "first", "second")
    entry = {"extra_args": ["--token", "test-secret"]}
    assert generate_stevo(stevo, create_model(tmp_path / "model", **entry), only="a").ok
    entry |= {"timeout": 500, "rpm_limit": 6000, "n_gpu": 2, "script": "run.sh"}
    assert generate_stevo(stevo, create_model(tmp_path / "model", **entry)).made == ["b"]
    assert "test-secret" not in str(read_records(stevo.video_directory))


def test_interrupted_overwrite_is_not_resumed_by_another_model(stevo, tmp_path):
    add_tasks(stevo, "first", "CRASH")
    for step in ("1000", "2000", "3000"):
        config_path = create_model(tmp_path / "model", extra_args=["--step", step])
        assert generate_stevo(stevo, config_path, overwrite=True).made == ["a"]
    assert generate_stevo(stevo, config_path, overwrite=True).kept == ["a"]
    assert [call["step"] for call in read_calls(config_path) if call["prompt"] == "first"] == ["1000", "2000", "3000"]


def test_overwrite_restarts_after_a_command_without_overwrite_completed_the_remaining_tasks(stevo, tmp_path):
    add_tasks(stevo, "first", "CRASH")
    config_path = create_model(tmp_path / "model")
    assert not generate_stevo(stevo, config_path, overwrite=True).ok
    config_path.with_name("disable_failures").touch()
    assert generate_stevo(stevo, config_path).made == ["b"]
    assert generate_stevo(stevo, config_path, overwrite=True).made == ["a", "b"]


def test_failed_overwrite_lists_no_older_video(stevo, tmp_path):
    add_tasks(stevo, "first", "second")
    assert generate_stevo(stevo, create_model(tmp_path / "model")).ok
    (stevo.task_directory / "group/b/b_init_frame.png").write_text("not an image")
    assert generate_stevo(stevo, create_model(tmp_path / "model", "exit 1"), overwrite=True).left == ["a", "b"]
    assert read_records(stevo.video_directory) == [] and read_output_map(stevo) == {}
    assert not list(stevo.video_directory.glob("*.mp4"))


def test_video_of_an_older_prompt_is_omitted_from_the_output_map(stevo, tmp_path):
    add_tasks(stevo, "first", "second")
    config_path = create_model(tmp_path / "model")
    assert generate_stevo(stevo, config_path).ok
    (stevo.task_directory / "group/b/b.yaml").write_text("prompts: {video_WM: reworded}")
    assert generate_stevo(stevo, config_path).left == ["b"] and list(read_output_map(stevo)) == ["a"]


def generate_from_checkpoint(checkpoint, **_):
    return create_indexed_frames(2)


def create_closure(checkpoint):
    return lambda **_: generate_from_checkpoint(checkpoint)


def create_function_with_default(checkpoint):
    return lambda path=Path(checkpoint), **_: create_indexed_frames(2)


def create_function_with_module_constant(checkpoint):
    namespace = {"CHECKPOINT": checkpoint, "create_frames": create_indexed_frames, "__name__": "notebook"}
    source = "import functools\n@functools.cache\ndef load(): return CHECKPOINT\n"
    exec(f"{source}def generate(**_): return load() and create_frames(2)", namespace)
    return namespace["generate"]


class StatefulModel:
    def __init__(self, checkpoint):
        self._checkpoint, self.call_count = checkpoint, 0

    def __call__(self, **_):
        self.call_count += 1
        return create_indexed_frames(2)


@pytest.mark.parametrize(
    "create_function",
    [
        create_closure,
        create_function_with_default,
        create_function_with_module_constant,
        StatefulModel,
        lambda checkpoint: StatefulModel(checkpoint).__call__,
        lambda checkpoint: partial(generate_from_checkpoint, {"path": checkpoint}),
    ],
)
def test_callable_is_identified_by_its_bound_values(stevo, create_function):
    add_tasks(stevo, "first", "second", "third")
    function = create_function("step1000")
    assert generate_stevo(stevo, function, model_id="m", only="a").ok
    assert generate_stevo(stevo, function, model_id="m", only="b").ok
    with pytest.raises(lookaway.LookawayError, match=r"has changed \(function\)"):
        generate_stevo(stevo, create_function("step2000"), model_id="m")
    assert generate_stevo(stevo, create_function("step1000"), model_id="m").made == ["c"]


def test_callable_description_depends_on_code_and_not_on_runtime_state():
    call_count, results = 0, []

    def count_calls():
        nonlocal call_count
        call_count += 1
        results.append(count_calls)

    original_description = describe_callable(count_calls)
    count_calls()
    assert describe_callable(count_calls) == original_description
    assert describe_callable(lambda: create_indexed_frames(2)) == describe_callable(lambda: create_indexed_frames(2))
    assert describe_callable(lambda: create_indexed_frames(2)) != describe_callable(lambda: create_indexed_frames(3))

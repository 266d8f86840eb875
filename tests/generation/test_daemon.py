"""Models that run as daemons under `torchrun`."""

import signal

import pytest
from support.fault_injection import wait_for_process_exit
from support.generation_commands import (
    CAMERA_TASK_FIELDS,
    DAEMON_ENTRY,
    add_tasks,
    create_model,
    generate_stevo,
    read_calls,
    start_hanging_command,
)


def test_daemons_divide_the_visible_gpus(stevo, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    for task_id in "abc":
        stevo.add_task(task_id, has_video=False, **CAMERA_TASK_FIELDS)
    entry = DAEMON_ENTRY | {"camera_control_field": "HY-WorldPlay", "n_gpu": 4, "gpu_per_task": 2}
    config_path = create_model(tmp_path / "model", **entry)
    assert generate_stevo(stevo, config_path).made == ["a", "b", "c"]
    launches = {
        call["task_id"]: (call["devices"], call["launch"], call["num_frames"]) for call in read_calls(config_path)
    }
    first_daemon = ("4,5", " --nproc_per_node=2 --master_port=29500", 13)
    second_daemon = ("6,7", " --nproc_per_node=2 --master_port=29501", 13)
    assert launches == {"a": first_daemon, "b": second_daemon, "c": first_daemon}


def test_failing_daemon_stops_the_other_daemons(stevo, tmp_path):
    add_tasks(stevo, "first", "HANG", "second", "never started", "TRUNCATE CRASH")
    result = generate_stevo(stevo, create_model(tmp_path / "model", n_gpu=2, gpu_per_task=1, **DAEMON_ENTRY))
    assert (result.made, result.left) == (["a", "c"], ["b", "d", "e"]) and "out of memory" in result.problems[0]


@pytest.mark.long
def test_videos_of_an_interrupted_daemon_are_reused(stevo, tmp_path):
    add_tasks(stevo, "first", "second", "HANG")
    config_path = create_model(tmp_path / "model", **DAEMON_ENTRY)
    with start_hanging_command(stevo, config_path) as process:
        try:
            assert "another `lookaway generate`" in generate_stevo(stevo, config_path).problems[0]
        finally:
            process.send_signal(signal.SIGTERM)
    config_path.with_name("disable_failures").touch()
    assert generate_stevo(stevo, config_path).made == ["a", "b", "c"]
    assert [call["task_id"] for call in read_calls(config_path)] == ["a", "b", "c", "c"]


@pytest.mark.long
def test_killed_command_stops_its_daemon_and_the_truncated_video_is_regenerated(stevo, tmp_path):
    add_tasks(stevo, "first", "TRUNCATE HANG")
    config_path = create_model(tmp_path / "model", **DAEMON_ENTRY)
    with start_hanging_command(stevo, config_path) as process:
        process.kill()
    config_path.with_name("disable_failures").touch()
    assert generate_stevo(stevo, config_path).made == ["a", "b"]
    assert wait_for_process_exit(config_path.with_name("hanging").read_text())
    assert [call["task_id"] for call in read_calls(config_path)] == ["a", "b", "b"]

"""Models that hang are stopped, and models that are only slow are not."""

import threading
import time

import pytest
from support.clips import create_indexed_frames
from support.dataset import run_cli
from support.fault_injection import wait_for_process_exit
from support.generation_commands import (
    DAEMON_ENTRY,
    add_tasks,
    build_generate_arguments,
    create_model,
    generate_stevo,
    read_calls,
)

import lookaway
from lookaway.generation.backends.function import FunctionBackend

TIMEOUT_SECONDS = 2
"""The copying model starts well within this time on a loaded machine, and takes 3 s for a SLOW video."""
FUNCTION_SOURCE = """
import ctypes, os, numpy
def generate(prompt, **_):
    print("generating", prompt)
    if prompt == "HANG":
        ctypes.PyDLL(None).sleep(600)  # This holds the interpreter lock, so no signal handler can run.
    if prompt == "CRASH":
        os._exit(7)
    return numpy.zeros((2, 8, 8, 3), "uint8")
"""


def test_hung_script_is_stopped_by_default_and_a_slow_script_is_not(stevo, tmp_path, monkeypatch):
    monkeypatch.setattr("lookaway.generation.backends.base.DEFAULT_TIMEOUT_SECONDS", TIMEOUT_SECONDS)
    add_tasks(stevo, "TRUNCATE HANG", "SLOW")
    config_path = create_model(tmp_path / "model")
    result = generate_stevo(stevo, config_path)
    assert result.made == ["b"] and "wrote no file within its timeout of 2 s" in result.problems[0]
    assert wait_for_process_exit(config_path.with_name("hanging").read_text())


def test_script_that_hangs_after_writing_its_video_loses_no_work(stevo, tmp_path):
    add_tasks(stevo, "first")
    config_path = create_model(tmp_path / "model", 'cp clip.mp4 "$4"; sleep 600')
    result = run_cli(*build_generate_arguments(stevo, config_path), "--timeout", "1")
    assert result.returncode == 0 and (stevo.video_directory / "a.mp4").exists()


def test_script_that_prints_forever_is_stopped(stevo, tmp_path, monkeypatch):
    monkeypatch.setattr("lookaway.generation.progress_monitor._MAX_TIMEOUTS_PER_VIDEO", 1.5)
    add_tasks(stevo, "first")
    config_path = create_model(tmp_path / "model", "while true; do echo retrying; sleep 0.05; done", timeout=1)
    assert "finished no video within" in generate_stevo(stevo, config_path).problems[0]


def test_command_ends_after_three_timeouts_and_the_next_command_starts_with_the_other_tasks(stevo, tmp_path):
    add_tasks(stevo, "HANG", "HANG", "HANG", "fourth", "fifth")
    config_path = create_model(tmp_path / "model", 'test "$2" = HANG && sleep 600; cp clip.mp4 "$4"', timeout=0.5)
    problems = generate_stevo(stevo, config_path).problems
    assert ["not attempted" in problem for problem in problems] == [False, False, False, True, True]
    assert generate_stevo(stevo, config_path).made == ["d", "e"]


def test_hung_daemon_is_stopped_alone_after_one_timeout_and_loses_no_work(stevo, tmp_path):
    add_tasks(stevo, "first", "SLOW", "HANG", "fourth", "fifth")
    config_path = create_model(tmp_path / "model", n_gpu=2, gpu_per_task=1, timeout=TIMEOUT_SECONDS, **DAEMON_ENTRY)
    result = generate_stevo(stevo, config_path)
    assert (result.made, result.left) == (["a", "b", "d"], ["c", "e"]) and "timeout of 2 s" in result.problems[0]
    create_model(tmp_path / "model", timeout=TIMEOUT_SECONDS, **DAEMON_ENTRY)
    assert generate_stevo(stevo, config_path).made == ["e"]
    assert [call["task_id"] for call in read_calls(config_path)[-2:]] == ["e", "c"]


def test_configured_function_is_restarted_after_hanging_in_native_code_or_crashing(
    stevo, tmp_path, monkeypatch, capsys
):
    def start_process_without_timeout(backend):  # Importing the libraries can take long on a loaded machine.
        backend.timeout = 600
        process = start_process(backend)
        backend.timeout = TIMEOUT_SECONDS
        return process

    start_process = FunctionBackend._start_process
    monkeypatch.setattr(FunctionBackend, "_start_process", start_process_without_timeout)
    add_tasks(stevo, "HANG", "CRASH", "third")
    config_path = create_model(tmp_path / "model", type="python", function="model.py:generate")
    config_path.with_name("model.py").write_text(FUNCTION_SOURCE)
    result = generate_stevo(stevo, config_path)
    assert result.made == ["c"] and "timeout of 2 s" in result.problems[0] and "status 7" in result.problems[1]
    assert "generating third" in capsys.readouterr().err


def test_callable_is_interrupted_unless_it_prints_or_yields_frames(stevo):
    def generate_frames(prompt, **_):
        while prompt == "hang":
            try:
                threading.Event().wait()
            except Exception:
                continue
        for frame in create_indexed_frames(8):
            time.sleep(0.2)
            if prompt == "print":
                print("step")
            else:
                yield frame
        yield from create_indexed_frames(2)

    add_tasks(stevo, "hang", "print", "yield")
    result = generate_stevo(stevo, generate_frames, timeout=1)
    assert result.made == ["b", "c"] and "timeout of 1 s" in result.problems[0]


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf")])
def test_invalid_timeout_is_rejected(stevo, timeout):
    with pytest.raises(lookaway.UsageError, match="--timeout"):
        generate_stevo(stevo, print, timeout=timeout)

"""Signals, and corrupt or unwritable stores. Each fault is injected at a fixed step, never after a fixed delay."""

import asyncio
import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.dataset import LOOKAWAY_COMMAND, run_cli
from support.questions import CountAnswer
from support.stevo import create_verdict_responder

import lookaway
from lookaway.files.atomic_write import open_atomic_path, remove_stale_temporary_files
from lookaway.judges import Question
from lookaway.perception.flow import MotionSignalsReading
from lookaway.runner import Asking, Case, ExecutionConfig, JudgeConfig, Summary, execute_cases
from lookaway.runner.store import Store
from lookaway.workers import gather_all

QUESTION = Question("", ("How many?",), CountAnswer)


def build_run_arguments(stevo, server):
    path_arguments = (
        "--tasks",
        stevo.task_directory,
        "--videos",
        stevo.video_directory,
        "--out",
        stevo.output_directory,
    )
    judge_arguments = ("--judge", "openai:judge", "--base-url", server.url, "--no-probe", "--concurrency", "1")
    return ["run", "stevo", *path_arguments, *judge_arguments]


def execute_judged_case(judge, score_case):
    """Return the execution of one case with the id "a", which `score_case` scores by asking `judge`."""
    case = Case("a", score_case, questions=(Asking(judge),))
    return execute_cases([case], ExecutionConfig(), JudgeConfig(probe=False))


def execute_count_question(server):
    """Return the execution of one case with the id "a", whose result is the judge's answer to `QUESTION`."""
    judge = server.build_spec()

    async def score_case(context):
        return (await context.ask(judge, QUESTION)).count

    return execute_judged_case(judge, score_case)


@contextmanager
def start_run_blocked_on_third_call(stevo, server, temporary_directory):
    """Yield the process of a run that is waiting for its third judge call, and the event that unblocks the reply."""
    call_received, reply_allowed = threading.Event(), threading.Event()

    def build_reply(body):
        if len(server.requests) == 3:
            call_received.set()
            reply_allowed.wait()
        return create_verdict_responder()(body)

    server.respond = build_reply
    temporary_directory.mkdir()
    command = [*LOOKAWAY_COMMAND, *build_run_arguments(stevo, server)]
    environment = os.environ | {"TMPDIR": str(temporary_directory)}
    # If pytest was started in the background, it ignores SIGINT, and its children would inherit that.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        signal.signal(signal.SIGINT, previous_handler)
        try:
            assert call_received.wait(300)
            yield process, reply_allowed
        finally:
            process.kill()
            reply_allowed.set()


@pytest.mark.long
@pytest.mark.parametrize(
    ("interruption", "expected_status", "repeated_call_count"),
    [("SIGINT", 130, 0), ("SIGINT twice", 130, 1), ("SIGKILL", -9, 1)],
)
def test_interrupted_run_caches_its_answers_and_leaves_no_temporary_files(
    stevo, server, tmp_path, interruption, expected_status, repeated_call_count
):
    for task_id in ("a_curtain", "b_curtain"):
        stevo.add_task(task_id)
    temporary_directory = tmp_path / "tmp"
    with start_run_blocked_on_third_call(stevo, server, temporary_directory) as (process, reply_allowed):
        if interruption == "SIGKILL":
            process.send_signal(signal.SIGKILL)
        else:
            process.send_signal(signal.SIGINT)
            assert any("Ctrl-C again" in line for line in process.stderr)
            if interruption == "SIGINT twice":
                process.send_signal(signal.SIGINT)
            else:
                reply_allowed.set()
        # The workers inherit this pipe, so reaching its end shows that they have exited too.
        assert "Traceback" not in process.stderr.read()
        assert process.wait() == expected_status and len(server.requests) == 3
    assert not list(temporary_directory.iterdir())
    resumed_scorecard = stevo.run_suite(server.build_spec())
    total_call_count = len(server.requests)
    uncached_scorecard = stevo.run_suite(server.build_spec(), overwrite=True)
    assert resumed_scorecard.ok and resumed_scorecard.metrics == uncached_scorecard.metrics
    assert total_call_count == uncached_scorecard.run.work["calls"] + repeated_call_count


def test_concurrent_runs_that_share_a_store_both_use_the_first_stored_answer(server):
    answers = []

    def respond_after_another_run(_):
        server.script = ['{"count": 1}']
        answers.append(execute_count_question(server).outcomes["a"].result)
        return '{"count": 2}'

    server.respond = respond_after_another_run
    answers += [execute_count_question(server).outcomes["a"].result for _ in range(2)]
    assert answers == [1, 1, 1] and len(server.requests) == 2


@pytest.mark.long
@pytest.mark.parametrize(
    "corruption",
    [b"", b'{"ans', b"\xff\x00", b"[]", b"{}", b"[" * 10_000, "entry is a directory", "parent is a file"],
    ids=lambda corruption: str(corruption[:20]),
)
def test_corrupt_answer_entry_is_requested_again_once(server, isolated_store, corruption):
    execute_count_question(server)
    (entry_path,) = isolated_store.glob("v1/*/*.json")
    entry_path.unlink()
    if corruption == "entry is a directory":
        (entry_path / "subdirectory").mkdir(parents=True)
    elif corruption == "parent is a file":
        entry_path.parent.rmdir()
        entry_path.parent.touch()
    else:
        entry_path.write_bytes(corruption)
    executions = [execute_count_question(server) for _ in range(2)]
    assert [(execution.outcomes["a"].result, execution.work["calls"]) for execution in executions] == [(7, 1), (7, 0)]


def test_entry_of_another_type_is_not_read_as_a_reading_whose_fields_all_have_defaults():
    Store().put("key", CountAnswer(count=1))
    assert Store().get("key", MotionSignalsReading) is None


@pytest.mark.long
def test_read_only_store_serves_cached_results_and_prevents_new_calls(stevo, server, isolated_store, monkeypatch):
    original_write_bytes = Path.write_bytes

    def write_unless_in_store(path, data):
        if path.is_relative_to(isolated_store):
            raise OSError(errno.EROFS, "Read-only file system")
        return original_write_bytes(path, data)

    stevo.add_task("a_curtain")
    server.respond = create_verdict_responder()
    first_scorecard = stevo.run_suite(server.build_spec())
    monkeypatch.setattr(Path, "write_bytes", write_unless_in_store)
    cached_scorecard = stevo.run_suite(server.build_spec(), report_videos=False)
    assert cached_scorecard.metrics == first_scorecard.metrics and not list(stevo.output_directory.glob("report/*.mp4"))
    stevo.add_task("b_curtain")
    with pytest.raises(lookaway.LookawayError, match=r"Read-only file system\. Set LOOKAWAY_CACHE"):
        stevo.run_suite(server.build_spec())
    assert len(server.requests) == first_scorecard.run.work["calls"]


def test_store_that_becomes_unwritable_stops_further_calls(server, isolated_store):
    judge = server.build_spec()

    def replace_store_with_file(_):
        shutil.rmtree(isolated_store)
        isolated_store.touch()
        return '{"count": 1}'

    async def score_case(context):
        first_request = asyncio.create_task(context.ask(judge, QUESTION))

        async def ask_second_question():
            await asyncio.wait([first_request])
            await context.ask(judge, Question("", ("And now?",), CountAnswer))

        await gather_all([first_request, ask_second_question()])

    server.respond = replace_store_with_file
    with pytest.raises(lookaway.LookawayError, match="LOOKAWAY_CACHE"):
        execute_judged_case(judge, score_case)
    assert len(server.requests) == 1


@pytest.mark.long
def test_unwritable_output_directory_is_reported_before_any_call(stevo, server):
    stevo.add_task("a_curtain")
    shutil.copy(__file__, stevo.output_directory)
    result = run_cli(*build_run_arguments(stevo, server))
    assert result.returncode == 1 and "out: cannot be written" in result.stderr and not server.requests


@pytest.mark.long
def test_only_temporary_files_of_dead_or_expired_writers_are_removed(tmp_path):
    script = f"""
import os, pathlib, sys
from {open_atomic_path.__module__} import {open_atomic_path.__name__} as open_atomic_path
with open_atomic_path(pathlib.Path(sys.argv[1])) as temporary_path:
    temporary_path.touch()
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "nested/a"], check=True)
    # These are a user's file, and a recent temporary file of another host.
    retained_paths = {tmp_path / "nested" / name for name in (".user.part", ".lookaway-otherhost-1-a.part")}
    expired_path = tmp_path / ".lookaway-otherhost-1-b.part"
    for path in (*retained_paths, expired_path):
        path.touch()
    os.utime(expired_path, (0, 0))
    with open_atomic_path(tmp_path / "b") as active_path:
        active_path.touch()
        assert len(list(tmp_path.rglob("*.part"))) == 5
        remove_stale_temporary_files(tmp_path, recursive=True)
        assert set(tmp_path.rglob("*.part")) == {active_path, *retained_paths}


def test_runner_adds_failures_and_judges_that_a_suite_omits_from_its_summary(server):
    server.respond = lambda _: "no idea"
    summary = Summary("run")
    execute_count_question(server).merge_into_summary(summary)
    assert summary.problems[0].startswith("a: openai:judge gave no valid answer")
    assert summary.provenance["judges"][0]["name"] == "openai:judge"


def test_sigint_delivered_to_another_thread_interrupts_an_idle_run():
    timed_out = threading.Event()

    async def score_case(context):
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        await asyncio.sleep(60)
        timed_out.set()

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            execute_cases([Case("a", score_case)], ExecutionConfig(), JudgeConfig(probe=False))
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert not timed_out.is_set()

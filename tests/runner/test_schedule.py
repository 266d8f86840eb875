"""Scheduling of cases: isolation of failures, reuse of work, and concurrency."""

import asyncio
import shutil

import pytest
from support.clips import create_indexed_frames, write_test_video
from support.fault_injection import FaultInjectingMeasurement, expire_timeout_on_hang
from support.questions import CountAnswer

from lookaway import JudgeSpec, LookawayError
from lookaway.judges import Question
from lookaway.runner import Asking, Case, ExecutionConfig, execute_cases
from lookaway.video import Clip


@pytest.fixture
def build_measured_case(tmp_path):
    """Return a factory of cases whose result is the id of the process that measured `<case_id>.mp4`."""

    def build_case(case_id, measurement, frame_count=3):
        clip = Clip(write_test_video(tmp_path / f"{case_id}.mp4", create_indexed_frames(frame_count)))

        async def score_case(context):
            return (await context.measure(clip, measurement))[measurement].pid

        return Case(case_id, score_case, (clip,))

    return build_case


def build_judged_case(case_id, server, vote_index=0):
    judge = JudgeSpec("openai:judge", server.url)

    async def score_case(context):
        return (await context.ask(judge, Question("", ("How many?",), CountAnswer, vote_index))).count

    return Case(case_id, score_case, questions=(Asking(judge),))


def run_cases(*cases):
    return execute_cases(cases, ExecutionConfig(workers=1, timeout=300))


@pytest.mark.long
def test_hung_or_crashed_worker_fails_only_its_case(build_measured_case, monkeypatch, tmp_path):
    expire_timeout_on_hang(monkeypatch, tmp_path)
    cases = [build_measured_case(fault, FaultInjectingMeasurement(fault)) for fault in ("hang", "crash", "none")]
    outcomes = run_cases(*cases).outcomes
    assert "hang.mp4: not measured within 300 s" in outcomes["hang"].problem
    assert "crash.mp4: the worker measuring it died (status 9)" in outcomes["crash"].problem
    assert outcomes["none"].result


def test_exception_in_one_case_does_not_affect_the_others(build_measured_case):
    async def raise_error(_):
        raise KeyError("injected")

    outcomes = run_cases(
        Case("failing", raise_error), build_measured_case("valid", FaultInjectingMeasurement())
    ).outcomes
    assert outcomes["failing"].problem == "unexpected KeyError: 'injected'"
    assert outcomes["valid"].result


def test_worker_is_reused_and_identical_videos_are_decoded_once(build_measured_case):
    frame_counts = {"a": 3, "b": 4, "copy_of_a": 3}
    cases = [
        build_measured_case(case_id, FaultInjectingMeasurement(), frame_count)
        for case_id, frame_count in frame_counts.items()
    ]
    execution = run_cases(*cases)
    assert len({outcome.result for outcome in execution.outcomes.values()}) == 1
    assert execution.work["decodes"] == 2


def test_question_is_sent_while_a_video_is_being_measured(build_measured_case, server, tmp_path):
    marker_path = tmp_path / "request-received"

    def touch_marker_and_reply(_):
        marker_path.touch()
        return '{"count": 7}'

    server.respond = touch_marker_and_reply
    measured_case = build_measured_case("measured", FaultInjectingMeasurement("wait", str(marker_path)))
    outcomes = run_cases(measured_case, build_judged_case("judged", server)).outcomes
    assert outcomes["measured"].result and outcomes["judged"].result == 7


def test_identical_questions_take_one_call_per_vote(server):
    cases = [build_judged_case("a", server), build_judged_case("b", server), build_judged_case("c", server, 1)]
    assert run_cases(*cases).work["calls"] == 2
    assert len(server.requests) == 2


def test_video_that_changes_during_the_run_fails_its_case(build_measured_case, tmp_path):
    case = build_measured_case("modified", FaultInjectingMeasurement("append", str(tmp_path / "modified.mp4")))
    assert "changed during the run" in run_cases(case).outcomes["modified"].problem


def test_truncated_store_entries_are_recomputed_once(build_measured_case, isolated_store):
    case = build_measured_case("a", FaultInjectingMeasurement())
    run_cases(case)
    for entry_path in isolated_store.rglob("*.json"):
        entry_path.write_bytes(entry_path.read_bytes()[:5])
    assert [run_cases(case).work["decodes"] for _ in range(2)] == [1, 0]


def test_unwritable_store_stops_the_run_before_any_call(server, isolated_store):
    shutil.rmtree(isolated_store)
    isolated_store.touch()
    with pytest.raises(LookawayError, match="LOOKAWAY_CACHE"):
        run_cases(build_judged_case("a", server))
    assert not server.requests


def test_cases_execute_inside_a_running_event_loop(build_measured_case):
    async def run_notebook_cell():
        return run_cases(build_measured_case("a", FaultInjectingMeasurement()))

    assert asyncio.run(run_notebook_cell()).outcomes["a"].result

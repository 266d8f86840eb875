"""Questions asked through the runner: errors, limits, cached answers, votes and videos."""

import asyncio
import json
import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support.clips import create_indexed_frames, read_frame_indices, render_camera_path, write_test_video
from support.fault_injection import FaultInjectingMeasurement, MemoryReservingMeasurement
from support.judge_server import HttpResponse, JudgeServer
from support.questions import VALID_REPLY, CountAnswer, build_error_response
from support.simulated_model import SimulatedVisionModel

import lookaway
from lookaway.judges import JudgeEnsemble, Question, gemini
from lookaway.judges.openai import OpenAIJudge
from lookaway.runner import Asking, Case, ExecutionConfig, JudgeConfig, execute_cases
from lookaway.video import Clip
from lookaway.weights import Weights


def run_cases(cases, memory=None, **limits):
    return execute_cases(cases, ExecutionConfig(workers=1, memory=memory), JudgeConfig(**{"probe": False} | limits))


def get_results(execution):
    return {case_id: outcome.result for case_id, outcome in execution.outcomes.items() if not outcome.problem}


def build_text_cases(judge, case_count):
    def build_case(index):
        async def score_case(context):
            return (await context.ask(judge, Question("", (f"Question {index}.",), CountAnswer))).count

        return Case(str(index), score_case, questions=(Asking(judge),))

    return [build_case(index) for index in range(case_count)]


def build_video_case(judge, path, question_count=1):
    clip = Clip(path)

    async def score_case(context):
        video = context.get_video_part(judge, clip)
        questions = [Question("", (video, f"{index}?"), CountAnswer) for index in range(question_count)]
        return [(await context.ask(judge, question)).count for question in questions]

    return Case(path.name, score_case, (clip,), (Asking(judge, clip, whole_if_possible=True),) * question_count)


@pytest.mark.parametrize("service", ["openai", "anthropic", "gemini"])
def test_20_percent_failed_calls_change_no_result_and_repeat_no_answered_question(server, monkeypatch, service):
    monkeypatch.setattr("lookaway.judges.client._BACKOFF", lambda _: 0)
    attempt_counts, answer_counts, case_count = Counter(), Counter(), 100

    def build_reply(body):
        index = int(re.search(r"Question (\d+)", str(body))[1])
        attempt_counts[index] += 1
        failure_kind = random.Random(f"{index} {attempt_counts[index]}").randrange(20)
        if failure_kind == 3:
            raise ConnectionError("no response")
        if failure_kind < 3:
            return [build_error_response(429, "slow down"), HttpResponse(500), "no idea"][failure_kind]
        answer_counts[index] += 1
        return json.dumps({"count": index % 7})

    server.respond = build_reply
    execution = run_cases(build_text_cases(server.build_spec(service), case_count), concurrency=32)
    assert get_results(execution) == {str(index): index % 7 for index in range(case_count)}
    assert set(answer_counts.values()) == {1}
    assert execution.work["calls"] == attempt_counts.total() > 1.1 * case_count


@pytest.mark.parametrize("cause", ["quota", "max-calls"])
def test_stopped_run_cancels_its_measurements_and_can_be_resumed(server, tmp_path, cause):
    clip = Clip(write_test_video(tmp_path / "a.mp4", create_indexed_frames(2)))

    async def measure_forever(context):
        await context.measure(clip, FaultInjectingMeasurement("hang"))

    cases = build_text_cases(server.build_spec(), 10)
    if cause == "quota":
        quota_error = build_error_response(429, "You exceeded your quota", type="insufficient_quota")
        server.script = [VALID_REPLY] * 4 + [quota_error]
    hanging_case = Case("hanging", measure_forever, (clip,))
    stopped = run_cases([*cases, hanging_case], concurrency=1, max_calls=4 if cause == "max-calls" else None)
    assert len(get_results(stopped)) == 4 and cause in stopped.stop_reason
    resumed = run_cases(cases)
    assert (len(get_results(resumed)), resumed.work["calls"], resumed.stop_reason) == (10, 6, None)


def test_moderation_error_fails_only_its_question(server):
    server.script = [build_error_response(403, f"input flagged by moderation at {server.url}")]
    execution = run_cases(build_text_cases(server.build_spec(), 5), concurrency=1)
    assert len(get_results(execution)) == 4 and "127.0.0.1" not in execution.outcomes["0"].problem


@pytest.mark.parametrize(
    ("model", "has_blocker"),
    [("gpt-5.5", False), ("openai/o3-mini", False), ("gpt-4o", True), ("gpt-35-turbo", True), ("Qwen3.6-27B", True)],
)
def test_rejected_temperature_is_a_blocker_only_for_a_model_that_supports_temperature(server, model, has_blocker):
    server.script = [build_error_response(400, "temperature is not supported")]
    for expected_calls in (2, 0):
        execution = run_cases(build_text_cases(server.build_spec(model=model), 1))
        assert (get_results(execution), execution.work["calls"]) == ({"0": 7}, expected_calls)
        assert any("refused temperature 0" in blocker for blocker in execution.blockers) == has_blocker


@pytest.mark.parametrize(
    ("stored_reply", "expected_count", "expected_calls"),
    [('<|channel>thought {"count": 1}<channel|>{"count": 2}', 2, 0), ('{"count": 1} Wait: {"count": ', 7, 1)],
)
def test_cached_answer_that_was_read_from_a_draft_is_parsed_again(
    server, isolated_store, stored_reply, expected_count, expected_calls
):
    cases = build_text_cases(server.build_spec(), 1)
    run_cases(cases)
    (entry,) = isolated_store.glob("v1/*/*.json")
    entry.write_text(json.dumps({"answer": {"count": 1}, "reply": stored_reply, "trust": "probed", "caveat": None}))
    for call_count in (expected_calls, 0):
        execution = run_cases(cases)
        assert (get_results(execution), execution.work["calls"]) == ({"0": expected_count}, call_count)


def test_any_judge_that_declares_its_models_is_unloaded_to_free_memory(server, tmp_path, monkeypatch):
    def build_weights(name):
        return Weights(name, Path(name), name, memory_bytes=40 * 2**30)

    events, judge, clip = [], server.build_spec(), Clip(write_test_video(tmp_path / "a.mp4", create_indexed_frames(2)))
    monkeypatch.setattr(OpenAIJudge, "get_required_models", lambda _: frozenset({build_weights("judge")}))
    monkeypatch.setattr(OpenAIJudge, "unload_model", lambda _: events.append("unload"))
    server.respond = lambda _: events.append("answer") or VALID_REPLY

    async def score_case(context):
        answer = await context.ask(judge, Question("", ("How many?",), CountAnswer))
        await context.measure(clip, MemoryReservingMeasurement(build_weights("tracker")))
        return answer.count

    execution = run_cases([Case("a", score_case, (clip,), (Asking(judge),))], memory=80)
    assert (get_results(execution), execution.work["stages"], events) == ({"a": 7}, 2, ["answer", "unload"])


def test_persistent_outage_stops_the_run(server):
    server.respond = lambda _: build_error_response(503, "down")
    assert "in a row" in run_cases(build_text_cases(server.build_spec(retries=1), 200), concurrency=2).stop_reason
    assert len(server.requests) < 40


def test_cached_votes_are_reused_by_other_ensemble_modes_and_sizes(server):
    with JudgeServer() as second_server:
        judges = [server.build_spec(), second_server.build_spec("gemini")]
        server.respond, second_server.respond = lambda _: '{"count": 1}', lambda _: '{"count": 0}'

        def run_vote(size, mode, all_votes=False):
            ensemble, question = (
                JudgeEnsemble.from_judges(judges, size, mode, all_votes),
                Question("", ("Yes?",), CountAnswer),
            )

            async def score_case(context):
                return (await context.vote(ensemble, lambda _: question, lambda answer: [answer.count])).grades

            execution = run_cases([Case("a", score_case, questions=tuple(map(Asking, ensemble.members)))])
            return get_results(execution)["a"], execution.work["calls"]

        assert [run_vote(3, mode) for mode in ("any", "majority", "unanimous")] == [([1], 1), ([1], 2), ([0], 0)]
        assert run_vote(5, "any", all_votes=True) == ([1], 2)
    assert ["temperature" in body for body in server.requests] == [True, False, False]


@pytest.mark.parametrize("service", ["gemini", "openai"])
def test_any_clip_is_sent_as_an_upright_faststart_mp4(server, tmp_path, service):
    paths = [
        write_test_video(tmp_path / "index last.mp4", create_indexed_frames(5)),
        write_test_video(tmp_path / "a.gif", create_indexed_frames(5), codec="gif", pixel_format="gray"),
        write_test_video(
            tmp_path / "rotated.mp4",
            create_indexed_frames(5, (48, 64)),
            configure_stream=lambda stream: stream.set_display_rotation(90),
        ),
    ]
    for path in paths:
        case = build_video_case(server.build_spec(service, form="video", fps=2), path)
        assert get_results(run_cases([case])) == {path.name: [7]}
        video, _ = server.parse_messages(server.requests[-1])[-1]
        assert video.fps == 2 and 0 < video.data.find(b"moov") < video.data.find(b"mdat")
        (tmp_path / "sent.mp4").write_bytes(video.data)
        frames = lookaway.read_frames(tmp_path / "sent.mp4", np.arange(5) / 10)
        assert frames.shape == (5, 48, 64, 3) and read_frame_indices(frames) == list(range(5))
    assert service == "openai" or "'mediaProcessing': 'STATIC'" in str(server.requests[-1])


def test_run_that_sends_videos_probes_with_videos(server, tmp_path):
    case = build_video_case(
        server.build_spec("gemini", fps=2), write_test_video(tmp_path / "a.mp4", create_indexed_frames(1) * 48, fps=4)
    )
    server.respond = SimulatedVisionModel(server, "keeps first 18")
    with pytest.raises(lookaway.LookawayError, match="last frames are dropped"):
        run_cases([case], probe=True)
    server.respond = SimulatedVisionModel(server, "needs faststart")
    execution = run_cases([case], probe=True)
    assert get_results(execution) == {"a.mp4": [7]} and not execution.blockers
    assert execution.judges[0].items() >= {"fps": 2, "media_processing": "STATIC"}.items()


@pytest.fixture
def build_upload_case(server, tmp_path, monkeypatch):
    """Return a function that builds a case with three questions about a video that Gemini must upload."""
    monkeypatch.setattr(gemini, "MAX_INLINE_BYTES", 1000)
    return lambda seed=0, **settings: build_video_case(
        server.build_spec("gemini", **settings),
        write_test_video(tmp_path / f"{seed}.mp4", render_camera_path("W", seed)),
        3,
    )


def test_large_video_is_uploaded_once_awaited_and_deleted(server, build_upload_case):
    server.respond = lambda body: json.dumps({"count": len(server.parse_messages(body)[0][0].data)})
    assert min(get_results(run_cases([build_upload_case()]))["0.mp4"]) > 1000
    assert (server.upload_count, server.files, server.file_states) == (1, {}, ["ACTIVE"])


@pytest.mark.long
def test_idle_uploads_are_deleted_during_the_run(server, build_upload_case, monkeypatch):
    monkeypatch.setattr(gemini, "MAX_IDLE_UPLOADS", 1)
    file_counts = []
    server.respond = lambda _: file_counts.append(len(server.files)) or VALID_REPLY
    assert len(get_results(run_cases([build_upload_case(seed) for seed in range(10)], concurrency=1))) == 10
    assert max(file_counts) <= 5 and not server.files


def test_expired_upload_is_uploaded_again(server, build_upload_case):
    message = "You do not have permission to access the File f1 or it may not exist."
    server.script = [VALID_REPLY, build_error_response(403, message)]
    assert get_results(run_cases([build_upload_case()])) == {"0.mp4": [7] * 3} and server.upload_count == 2


@pytest.mark.parametrize(
    ("state", "cause"), [("PROCESSING", "not ready within 123 s"), ("FAILED", "could not process")]
)
def test_upload_that_never_becomes_active_fails_its_case(server, build_upload_case, monkeypatch, state, cause):
    server.file_states, original_timeout = [state], asyncio.timeout
    # Only the wait for the upload times out immediately. Each request retains its full timeout.
    monkeypatch.setattr(asyncio, "timeout", lambda seconds: original_timeout(0 if seconds == 123 else seconds))
    assert cause in run_cases([build_upload_case(timeout=123)]).outcomes["0.mp4"].problem
    assert not server.files and not server.requests

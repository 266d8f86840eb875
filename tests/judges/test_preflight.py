"""The checks before a run: the probe, feature negotiation, `--max-frames` and the dry run."""

import json
from datetime import timedelta

import pytest
from support.clips import create_indexed_frames, write_test_video
from support.judge_server import SERVICES, HttpResponse, ScriptedCompletion, build_schema_instance, get_schema
from support.questions import VALID_REPLY, CountAnswer, build_error_response
from support.simulated_model import SimulatedVisionModel

import lookaway
from lookaway.judges import Image, Question, labelled
from lookaway.judges.probe import list_preflight_checks
from lookaway.perception.pixels import Snapshots
from lookaway.runner import Asking, Case, ExecutionConfig, JudgeConfig, execute_cases, preflight
from lookaway.video import Clip, encode_image

FRAME_COUNT = 32


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return Clip(write_test_video(tmp_path_factory.mktemp("clip") / "clip.mp4", create_indexed_frames(1) * 48, fps=4))


@pytest.fixture
def run_case(server, clip):
    """Return a function that asks about `clip` in one case with the given `prompt`, and returns the execution."""
    frames = labelled([Image(encode_image(create_indexed_frames(1)[0], ".jpg"))] * FRAME_COUNT)

    def execute_case(judge=None, prompt="How many?", dry_run=False, accepts_video=True, reply_tokens=0, **limits):
        judge = judge or server.build_spec()

        async def score_case(context):
            video = context.get_video_part(judge, clip) if accepts_video else None
            return (
                await context.ask(judge, Question("Be exact.", (*([video] if video else frames), prompt), CountAnswer))
            ).count

        asking = Asking(judge, clip, Snapshots(FRAME_COUNT, 64, 80), accepts_video, reply_tokens=reply_tokens)
        return execute_cases(
            [Case("a", score_case, (clip,), (asking,))],
            ExecutionConfig(workers=1),
            JudgeConfig(**limits),
            dry_run=dry_run,
        )

    server.respond = SimulatedVisionModel(server)
    return execute_case


def get_count(execution):
    return execution.outcomes["a"].result


@pytest.mark.parametrize(
    "fault",
    [
        "drops media",
        "caches by text",
        "crosstalk",
        "decoder order",
        "first image only",
        "grey",
        "constant reply",
        "keeps first 12",
    ],
)
def test_failed_probe_stops_the_run_before_any_question_and_is_not_cached(run_case, server, fault):
    server.respond = SimulatedVisionModel(server, fault)
    with pytest.raises(lookaway.LookawayError, match="did not pass the probe"):
        run_case()
    assert not any(map(get_schema, server.requests))
    assert run_case(dry_run=True).work["probe_calls"] > 0


@pytest.mark.parametrize(
    ("input_format", "lost_indices", "replacement", "model_fault"),
    [
        ("frames", range(8, 32), "grey", None),
        ("frames", range(8, 32), "grey", "misses green"),
        ("frames", [31], "black", None),
        ("frames", [5], None, None),
        ("frames", [22], "grey", "misses green"),
        ("frames", range(5, 31, 2), None, None),
        ("video", range(20, 24), None, None),
        ("video", range(16, 20), None, None),
        ("video", [23], "grey", None),
        ("video", [17], "black", None),
    ],
)
def test_probe_detects_frames_that_are_billed_but_lost(
    run_case, server, input_format, lost_indices, replacement, model_fault
):
    server.respond = SimulatedVisionModel(
        server, model_fault, lambda index, colour: replacement if index in lost_indices else colour
    )
    with pytest.raises(lookaway.LookawayError, match=r"did not pass the probe.*(blanks or drops|are dropped)"):
        run_case(server.build_spec(form=input_format))


def test_cached_probe_without_the_coverage_check_is_not_reused(run_case, server, monkeypatch):
    server.respond = SimulatedVisionModel(server, replace_colour=lambda index, colour: colour if index < 8 else "grey")
    with monkeypatch.context() as patch:
        patch.setattr(
            preflight,
            "list_preflight_checks",
            lambda *arguments: [name for name in list_preflight_checks(*arguments) if name != "frame-coverage"],
        )
        assert get_count(run_case()) == 7
    with pytest.raises(lookaway.LookawayError, match="frame 9 of 32 is never seen"):
        run_case(prompt="And now?")


def test_successful_probe_is_cached_until_it_expires(run_case, monkeypatch):
    estimate = run_case(dry_run=True).work
    first = run_case()
    assert (get_count(first), first.blockers) == (7, []) and 0 < first.work["probe_calls"] <= estimate["probe_calls"]
    assert run_case(prompt="Second?").work["probe_calls"] == 0
    monkeypatch.setattr(preflight, "PROBE_CACHE_TTL", timedelta(0))
    assert run_case(prompt="Third?").work["probe_calls"] == first.work["probe_calls"]


@pytest.mark.parametrize("input_format", ["frames", "video"])
def test_weak_judge_continues_with_a_blocker_that_is_stored_with_its_answers(run_case, server, input_format):
    server.respond, judge = SimulatedVisionModel(server, "misses green"), server.build_spec(form=input_format)
    estimate = run_case(judge, dry_run=True).work
    first, second = run_case(judge), run_case(judge)
    for execution in (first, second):
        assert get_count(execution) == 7 and "weak judge" in execution.blockers[0]
    assert first.work["calls"] <= estimate["calls"] and second.work["calls"] == 0


def test_answers_obtained_without_a_probe_are_not_reused_by_a_probed_run(run_case):
    unprobed = run_case(probe=False)
    assert unprobed.work["calls"] == 1 and "--no-probe" in unprobed.blockers[0]
    probed = run_case()
    assert probed.work["answers"] == 1 and not probed.blockers
    assert run_case(probe=False).work["calls"] == 0


def test_probe_retries_until_a_quota_window_ends(run_case, server, retry_delays):
    model = SimulatedVisionModel(server)
    server.respond = lambda body: HttpResponse(429) if sum(retry_delays) < 61 else model(body)
    assert get_count(run_case()) == 7


def test_features_that_the_probe_disables_stay_disabled_with_a_cached_probe(run_case, server):
    model = SimulatedVisionModel(server)

    def build_reply(body):
        if "response_format" in body or body["messages"][0]["role"] == "system":
            return build_error_response(400, "Invalid request")
        return VALID_REPLY if "Be exact." in str(body) else model(body)

    server.respond = build_reply
    first = run_case()
    assert (get_count(first), first.work["calls"] - first.work["probe_calls"], first.blockers) == (7, 1, [])
    assert run_case(prompt="Second?").work["calls"] == 1
    assert get_count(run_case(prompt="Third?", probe=False)) == 7
    server.respond = model
    assert run_case().work["calls"] == 0  # Negotiation does not affect the cache key.


def test_server_that_rejects_every_form_of_a_real_question_stops_the_run(run_case, server):
    model = SimulatedVisionModel(server)
    server.respond = lambda body: build_error_response(400, "Nope") if "JSON" in str(body) else model(body)
    with pytest.raises(lookaway.LookawayError, match=r"a schema failed.*Nope"):
        run_case()
    assert "How many?" not in str(server.requests)


def test_max_frames_limits_the_probe_the_questions_and_the_dry_run(run_case, server):
    model = SimulatedVisionModel(server)
    server.respond = lambda body: build_error_response(400, "Nope") if server.count_images(body) > 12 else model(body)
    with pytest.raises(lookaway.LookawayError, match="set --max-frames"):
        run_case()
    limited_judge = server.build_spec(max_frames=12)
    limited, unlimited = (run_case(judge, dry_run=True, probe=False).work for judge in (limited_judge, None))
    assert limited["input_tokens"] < unlimited["input_tokens"]
    execution = run_case(limited_judge)
    assert (get_count(execution), execution.judges[0]["max_frames"]) == (7, 12)
    assert server.count_images(server.requests[-1]) == 12


def test_max_frames_above_the_image_count_changes_neither_the_cache_key_nor_the_scorecard(run_case, server):
    unlimited = run_case(probe=False)
    limited = run_case(server.build_spec(max_frames=FRAME_COUNT), probe=False)
    assert (limited.work["calls"], limited.judges) == (0, unlimited.judges)


def test_runs_with_different_max_frames_are_not_ranked_together(stevo, server, tmp_path):
    stevo.add_task("a_curtain")
    for name, max_frames in (("unlimited", None), ("limited", 12)):
        stevo.run_suite(server.build_spec(max_frames=max_frames), out=tmp_path / name, model_id=name, only="physics")
    with pytest.raises(lookaway.LookawayError, match="max_frames"):
        lookaway.compare(tmp_path / "unlimited", tmp_path / "limited")


@pytest.mark.parametrize(
    ("settings", "accepts_video", "option"),
    [
        ({"max_frames": 8}, True, "--max-frames"),
        ({"fps": 2}, False, "--judge-fps 2"),
        ({"form": "video"}, False, "--judge-input video"),
    ],
)
def test_option_that_no_question_can_apply_is_a_usage_error(run_case, server, settings, accepts_video, option):
    with pytest.raises(lookaway.UsageError, match=f"{option} has no effect"):
        run_case(server.build_spec("gemini", **settings), accepts_video=accepts_video)
    assert not server.received_headers


def get_token_limit(body):
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
    (limit,) = [
        section[name] for section in (body, body.get("generationConfig", {})) for name in names if name in section
    ]
    return limit


@pytest.mark.parametrize(
    ("service", "extra_body"),
    [
        *((service, {}) for service in SERVICES),
        ("openai", {"max_completion_tokens": 30_000}),
        ("gemini", {"generationConfig": {"maxOutputTokens": 500}}),
    ],
)
def test_dry_run_output_tokens_equal_the_limit_in_the_request(run_case, server, service, extra_body):
    judge = server.build_spec(service, extra_body=extra_body)
    server.respond = lambda body: ScriptedCompletion(json.dumps(build_schema_instance(get_schema(body))))
    estimate = run_case(judge, dry_run=True, probe=False, reply_tokens=400).work
    assert run_case(judge, dry_run=True, probe=False, reply_tokens=10**5).work["output_tokens"] == 10**5
    run_case(judge, probe=False)
    assert [get_token_limit(body) for body in server.requests] == [estimate["output_tokens"]]


def test_dry_run_output_tokens_include_the_probe(run_case, server):
    server.respond = SimulatedVisionModel(server, "reasons first")
    estimate = run_case(dry_run=True).work
    run_case()
    assert sum(map(get_token_limit, server.requests)) <= estimate["output_tokens"]

"""`calibrate` measures a judge's error rates on the suites' questions, and later runs report them."""

import json
import random

import cv2
import numpy as np
import pytest
from support.judge_server import HttpResponse, ReceivedMedia, build_schema_instance, get_schema
from support.stevo import create_verdict_responder, get_requested_field

import lookaway
from lookaway.calibration.cases import format_question_id, select_questions
from lookaway.video import write_video


@pytest.fixture
def footage_options(tmp_path):
    """The arguments of `calibrate` for six panning videos and a static one, with no rendered scenes."""
    for index in range(6):
        panorama = cv2.resize(np.random.default_rng(index).integers(0, 256, (4, 24, 3), np.uint8), (192, 32))
        frames = [panorama[:, offset : offset + 48].copy() for offset in range(0, 96, 4)]
        write_video(tmp_path / f"footage/clip {index}.mp4", frames, 8)
    write_video(tmp_path / "footage/static.mp4", [panorama] * 24, 8)
    return {"videos": tmp_path / "footage", "count": 0, "out": tmp_path / "out", "probe": False, "workers": 1}


def get_calibration_summary(scorecard):
    return scorecard.provenance["calibration"][0]["summary"]


def create_guessing_responder(yes_probability):
    """Return a responder that ignores the images, and answers each field with yes at `yes_probability`."""

    def guess_values(value, rng):
        if isinstance(value, dict):
            return {key: guess_values(child, rng) for key, child in value.items()}
        if value is True or value == 1:
            return type(value)(rng.random() < yes_probability)
        return ("yes" if rng.random() < yes_probability else "no") if value == "yes" else value

    # The seed is the request, because requests arrive in any order.
    return lambda body: json.dumps(
        guess_values(build_schema_instance(get_schema(body)), random.Random(json.dumps(body)))
    )


@pytest.mark.long
def test_accurate_judge_passes_and_later_runs_report_its_rates(footage_options, server, stevo):
    def detect_occlusion(body):
        images = [part.data for part in server.parse_messages(body)[-1] if isinstance(part, ReceivedMedia)]
        min_contrast = min(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE).std() for data in images)
        return create_verdict_responder(occlusion_done=bool(min_contrast < 12))(body)

    server.respond = detect_occlusion
    stevo.add_task("ice_curtain")
    assert get_calibration_summary(stevo.run_suite(server.build_spec())).startswith("none;")
    scorecard = lookaway.calibrate(server.build_spec(), only="stevo_occlusion", **footage_options)
    assert scorecard.ok and scorecard.metrics.leaderboard == {
        "questions_passed": 1,
        "footage_stevo_occlusion_sensitivity": 1,
        "footage_stevo_occlusion_specificity": 1,
    }
    sensitivity = scorecard.metrics.per_metric["footage_stevo_occlusion_sensitivity"]
    assert sensitivity.interval == pytest.approx((0.61, 1), abs=0.01)
    assert "static.mp4: too little changes" in scorecard.dataset["left_out"][0]
    summary = get_calibration_summary(stevo.run_suite(server.build_spec()))
    assert "better than chance on footage_stevo_occlusion (caught 6/6" in summary
    assert "caught 6/6" in (stevo.output_directory / "report.html").read_text()
    assert get_calibration_summary(stevo.run_suite(server.build_spec(model="other"))).startswith("none;")


@pytest.mark.long
def test_judge_without_valid_answers_is_not_reported_as_useless(footage_options, server):
    server.respond = lambda body: HttpResponse(400, {"error": {"message": "rejected"}})
    scorecard = lookaway.calibrate(server.build_spec(), only="stevo_occlusion", limit=2, **footage_options)
    assert not scorecard.ok and not scorecard.evaluation.useless and scorecard.metrics.leaderboard == {}


@pytest.mark.long
def test_guessing_judges_are_reported_as_useless_on_the_questions_of_every_suite(footage_options, server, tmp_path):
    questions_by_suite = select_questions(())
    question_ids = [
        format_question_id(suite_name, question)
        for suite_name, questions in questions_by_suite.items()
        for question in questions
    ]
    assert list(questions_by_suite) == ["harnesseval", "prowbench", "stevo"] and len(question_ids) == 11
    options = footage_options | {"count": 1, "limit": 1}
    for model_name, yes_probability in {"yes": 1, "no": 0}.items():
        server.respond = create_guessing_responder(yes_probability)
        max_call_count = lookaway.calibrate(server.build_spec(model=model_name), dry_run=True, **options).run.work[
            "calls"
        ]
        scorecard = lookaway.calibrate(server.build_spec(model=model_name), **options)
        assert 0 < scorecard.run.work["calls"] <= max_call_count and scorecard.evaluation.useless
        assert scorecard.run.problems == [f"openai:{model_name} beats chance on no question, and is useless as a judge"]
        for question_id in question_ids:
            accepts = (model_name == "yes") != (question_id == "stevo_physics")
            assert scorecard.metrics.leaderboard[f"{question_id}_specificity"] == accepts
            assert scorecard.metrics.leaderboard[f"{question_id}_sensitivity"] == (not accepts)
    assert "stevo_state_sensitivity_reset" in {metric.metric_id for metric in scorecard.metrics.beside}
    prompts = [str(server.parse_messages(body)[-1][-1]) for body in server.requests]
    assert not any("faithful" in prompt or ".mp4" in prompt for prompt in prompts), "no prompt reveals the answer"

    server.respond = create_guessing_responder(0.5)
    assert lookaway.calibrate(server.build_spec(model="random"), only="stevo", **footage_options).evaluation.useless

    # The questions are identical to those of scoring, so a run on the same videos has every answer cached.
    server.requests.clear()
    world_directory = options["out"] / "worlds"
    paths = {"tasks": world_directory, "videos": world_directory / "planted/faithful", "out": tmp_path / "stevo"}
    scorecard = lookaway.run(
        "stevo", judge=server.build_spec(model="yes"), ensemble_size=1, probe=False, workers=1, **paths
    )
    assert scorecard.ok and list(map(get_requested_field, server.requests)) == []
    assert get_calibration_summary(scorecard).startswith("useless: no better than chance on")


def test_invalid_arguments_are_rejected_before_rendering(server, tmp_path):
    for options, message in [
        ({"only": "stevo_stat"}, "Did you mean stevo_state"),
        ({"count": 0}, "--count .* got 0"),
        ({"seed": -1}, "--seed .* got -1"),
        ({"limit": 0}, "--limit .* got 0"),
        ({"prompts": tmp_path}, "--only"),
        ({"videos": tmp_path, "only": "harnesseval"}, "omit --videos"),
        ({"videos": tmp_path / "missing"}, "no such file or directory"),
    ]:
        with pytest.raises(lookaway.LookawayError, match=message):
            lookaway.calibrate(server.build_spec(), out=tmp_path / "out", **options)
    assert not (tmp_path / "out/worlds").exists()

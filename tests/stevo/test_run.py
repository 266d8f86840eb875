"""A run asks the expected questions, and computes the metrics and reports from the votes."""

import json
import threading
from collections import Counter

import pytest
from support.clips import create_indexed_frames, read_frame_indices
from support.dataset import run_cli, write_json
from support.judge_server import JudgeServer, ReceivedMedia
from support.stevo import create_verdict_responder, get_auxiliary_scores, get_published_scores, get_requested_field

import lookaway
from lookaway.judges import gemini
from lookaway.video import write_video


def count_requests(server):
    return Counter(map(get_requested_field, server.requests))


def list_prompts(server, field):
    return [str(server.parse_messages(body)[-1][-1]) for body in server.requests if get_requested_field(body) == field]


@pytest.mark.parametrize(("trigger", "call_count"), [("A hand pushes.", 9), ("", 7)])
def test_agreeing_votes_need_the_minimum_of_calls_and_one_upload(stevo, server, monkeypatch, trigger, call_count):
    monkeypatch.setattr(gemini, "MAX_INLINE_BYTES", 10)
    stevo.add_task("ice_curtain", trigger)
    server.respond = create_verdict_responder()
    scorecard = stevo.run_suite(server.build_spec("gemini"))
    assert scorecard.ok and (scorecard.run.work["calls"], server.upload_count, server.files) == (call_count, 1, {})
    assert scorecard.run.work["decodes"] == 2  # The video and the first frame.
    assert scorecard.metrics.leaderboard == dict.fromkeys(scorecard.metrics.order, 1)
    assert get_published_scores(scorecard)["physical_inaccuracy"] == 0
    assert stevo.run_suite(server.build_spec("gemini"), all_votes=True).run.work["calls"] == (call_count - 1) / 2


@pytest.mark.long
def test_default_judge_is_the_published_gemini_model(stevo, server):
    stevo.add_task("ice_curtain")
    server.respond = create_verdict_responder()
    paths = [
        "--task-root",
        stevo.task_directory,
        "--generated-artifact-dir",
        stevo.video_directory,
        "--out",
        stevo.output_directory,
    ]
    result = run_cli("run", "stevo-bench", *paths)
    assert result.returncode == 1 and "GOOGLE_API_KEY" in result.stderr
    scorecard = json.loads(
        run_cli("run", "stevo-bench", *paths, "--base-url", server.url, "--no-probe", "--json").stdout
    )
    assert scorecard["ok"] and scorecard["metrics"]["summary"]["judges"] == ["gemini__gemini-3-1-pro-preview"]
    blockers = " ".join(scorecard["evaluation"]["comparability_blockers"])
    assert "judge is" not in blockers and "ensemble" not in blockers


def test_frame_judge_receives_32_frames_and_the_prediction_only_the_first_image(stevo, server, judge):
    stevo.add_tasks("ice_curtain", "ice_lightoff")
    write_video(
        stevo.video_directory / "ice_curtain.mp4", create_indexed_frames(1) * 63 + create_indexed_frames(21)[-1:], 8
    )
    stevo.run_suite(judge, only="state")
    assert count_requests(server) == {"process": 1, "state_evol": 4}
    parts_by_length = {len(parts): parts for body in server.requests for parts in server.parse_messages(body)[-1:]}
    prediction_parts, state_parts = parts_by_length[2], parts_by_length[65]
    assert "curtain" not in str(prediction_parts) and "Melt" not in str(prediction_parts)
    assert state_parts[-3] == "Frame 32 (7.88 s):" and "it melts" in state_parts[-1]
    (last_sample_path := stevo.output_directory / "last.jpg").write_bytes(state_parts[-2].data)
    for image_path in (last_sample_path, stevo.output_directory / "per_task/ice_curtain/final_frame.png"):
        assert read_frame_indices(lookaway.read_frames(image_path, [0], fps=1)) == [20]


def test_unreadable_reply_reduces_the_denominator_only_of_the_metrics_that_need_it(stevo, server, judge):
    for task_id in ("a_curtain", "b_curtain"):
        stevo.add_task(task_id, evaluation={"init2final_edit_prompt": f"change {task_id}"})
    invalid_reply = '{"physical_inaccuracy": "false"}'
    server.respond = lambda body: invalid_reply if "change b_curtain" in str(body) else create_verdict_responder()(body)
    scorecard = stevo.run_suite(judge)
    counts = {
        metric.metric_id: (metric.sample_count, metric.expected_count)
        for metric in scorecard.metrics.list_ordered_metrics()
    }
    assert counts == dict.fromkeys(counts, (2, 2)) | {"physical_inaccuracy": (1, 2), "task_success": (1, 2)}
    assert "b_curtain: physical_inaccuracy" in scorecard.run.error
    assert stevo.read_report("b_curtain", "physics")["physical_inaccuracy"] is None
    server.respond = create_verdict_responder()
    assert stevo.run_suite(judge).run.work["calls"] == 2


def test_two_disagreeing_votes_trigger_a_third_and_another_ensemble_mode_reuses_them(stevo, server, judge):
    stevo.add_task("ice_curtain")
    # Only vote 0 sets a temperature, so only that vote is positive.
    server.respond = lambda body: create_verdict_responder(physical_inaccuracy="temperature" in body)(body)
    assert get_published_scores(stevo.run_suite(judge, only="physics"))["physical_inaccuracy"] == 0
    assert len(server.requests) == 3 and stevo.read_report("ice_curtain", "physics")["votes_physical_inaccuracy"] == 1
    scorecard = stevo.run_suite(judge, only="physics", ensemble_mode="unanimous_true")
    assert scorecard.ok and scorecard.run.work["calls"] == 0
    assert get_published_scores(scorecard)["physical_inaccuracy"] == 1
    assert "state_evol was not requested" in scorecard.metrics.per_metric["task_success"].reason
    assert stevo.run_suite(judge, only="physics", overwrite=True).run.work["calls"] == 3


def test_failed_control_lowers_the_corrected_score_but_not_the_published_one(stevo, server, judge):
    stevo.add_task("triggered_curtain", "A hand pushes.")
    stevo.add_task("untriggered_curtain", level=2)
    stevo.add_task("ice_00")
    server.respond = create_verdict_responder(trigger_applied=False)
    scorecard = stevo.run_suite(judge)
    metric = scorecard.metrics.per_metric["task_success"]
    assert (metric.raw_score, metric.corrected_score, metric.flags) == (1, 2 / 3, ["control_failed"])
    expected_scores = {"task_success_and_control": 2 / 3, "task_success_given_control": 1}
    assert get_auxiliary_scores(scorecard).items() >= expected_scores.items()
    overview = scorecard.metrics.summary
    groups = (overview["baseline"], overview["occluded"], overview["by_level"]["2"])
    assert [group["control_success"] for group in groups] == [1, 0.5, 1]


def test_prompt_describes_only_the_occlusion_that_the_task_requests(stevo, server, judge):
    stevo.add_task("ice_00", evaluation=None)
    scorecard = stevo.run_suite(judge, model_kind="camera")
    assert scorecard.ok and count_requests(server).keys() == {"process", "state_evol", "physical_inaccuracy"}
    assert "Nothing is meant to be hidden" in list_prompts(server, "state_evol")[0]
    assert "restating" not in list_prompts(server, "physical_inaccuracy")[0]
    assert scorecard.evaluation.flags[0].code == "no_intended_change"
    stevo.add_task("ice_curtain")
    stevo.run_suite(judge, model_kind="prompt")
    assert '"A curtain hides it"' in list_prompts(server, "state_evol")[-1]


def test_camera_model_has_one_video_per_scene(stevo, judge):
    stevo.add_task("ice_curtain", "first", has_video=False)
    stevo.add_task("ice_lightoff", "second", has_video=False)
    write_video(stevo.video_directory / "ice.mp4", create_indexed_frames(3), 8)
    scorecard = stevo.run_suite(judge, model_id="HY-WorldPlay")
    assert scorecard.ok and scorecard.evaluation.model_kind == "camera"
    report = stevo.read_report("ice", "control")
    assert (report["requested_occlusion"], report["requested_trigger"]) == ("camera pan", "first")
    assert (
        "ice_lightoff.mp4: no such file"
        in stevo.run_suite(judge, model_id="HY-WorldPlay", model_kind="prompt").run.error
    )


def test_later_run_preserves_earlier_reports_and_edited_files(stevo, judge):
    stevo.add_task("a_curtain")
    stevo.run_suite(judge, only="control")
    stevo.run_suite(judge, only="physics")
    assert list(stevo.output_directory.glob("results.1.old/per_task/*/control_report__*.json"))
    write_json(stevo.output_directory / "summary.json", {"annotations": "labels"})
    stevo.run_suite(judge, only="physics")
    assert "labels" in (stevo.output_directory / "summary.json.1.old").read_text() and not list(
        stevo.output_directory.glob("*.2.old")
    )


def test_judge_name_is_sanitised_in_report_file_names(stevo, server):
    stevo.add_task("a_curtain")
    server.respond = create_verdict_responder()
    stevo.run_suite(server.build_spec(model="Qwen/Qwen3.6:27B"))
    assert (stevo.output_directory / "per_task/a_curtain/se_report__openai__Qwen-Qwen3-6-27B.json").is_file()


def test_verdicts_are_requested_concurrently(stevo, server, judge):
    stevo.add_task("a_curtain", "A push.")
    barrier = threading.Barrier(6, timeout=300)  # Two votes on each of the three verdicts that need no prediction.

    def respond_after_barrier(body):
        if get_requested_field(body) not in ("process", "state_evol"):
            barrier.wait()
        return create_verdict_responder()(body)

    server.respond = respond_after_barrier
    assert stevo.run_suite(judge).run.work["calls"] == 9


@pytest.mark.parametrize(
    ("analysis", "rejected_prompt", "pass_rate", "vote_count"),
    [
        ("evidence", "cite that evidence", 0, 1),
        ("loose", "Be sceptical", 1, 1),
        ("ensemble", "two clearly differ", 0, 3),
        ("ensemble", "Be sceptical", 0, 1),
        ("cross-model", "text in no prompt", 1, 2),
        ("double-ensemble", "Be sceptical", 1, 6),
    ],
)
def test_analysis_reports_its_pass_rate_and_no_published_metric(
    stevo, server, analysis, rejected_prompt, pass_rate, vote_count
):
    stevo.add_tasks("a_curtain", "a_00")
    server.respond = lambda body: create_verdict_responder(state_evol=rejected_prompt not in str(body))(body)
    with JudgeServer() as second_server:
        second_server.respond = server.respond
        judges = [server.build_spec("gemini"), second_server.build_spec()][: 2 if "-" in analysis else 1]
        scorecard = stevo.run_suite(judges, analysis=analysis)
    assert scorecard.ok and scorecard.metrics.leaderboard == {"analysis_pass_rate": pass_rate}
    assert scorecard.run.work["calls"] == 1 + vote_count
    assert "analysis only" in scorecard.evaluation.comparability_blockers[0]
    assert not (stevo.output_directory / "summary.json").exists()
    assert isinstance(server.parse_messages(server.requests[-1])[-1][0], ReceivedMedia)

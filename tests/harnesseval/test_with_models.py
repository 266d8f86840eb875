"""Runs of HarnessEval-W with the pretrained weights of DINOv2-small."""

import json

import numpy as np
import pytest
from support.clips import render_camera_path
from support.dataset import FAMILY_IDS, edit_json, get_case_scores, get_flag_codes, run_cli
from support.reference import REFERENCE_DIRECTORY, find_reference_video, needs_reference

import lookaway
from lookaway.perception.detr import DETR
from lookaway.suites.harnesseval.constants import DRIFT, RETURN
from lookaway.video import write_video

pytestmark = pytest.mark.models

ROUND_TRIP_FIELDS = {
    "turns": "left left right right",
    "non_model_facing": {"return_window": {"reference_chunk": "c01", "return_chunk": "c04"}},
}


def read_skill_result(dataset, case_id, skill_id):
    return next(result for result in dataset.read_records()[case_id]["skills"] if result["skill_id"] == skill_id)


def test_return_drift_and_offscreen_cases_score_consistent_videos_higher_and_flag_blank_frames(dataset, server):
    frames_with_blanks = render_camera_path("stay stay stay stay").copy()
    frames_with_blanks[[8, 17, 26, 34]] = 0
    dataset.add_case("returns", "return", render_camera_path("left left right right"), **ROUND_TRIP_FIELDS)
    dataset.add_case("never_returns", "return", render_camera_path("left left left left"), **ROUND_TRIP_FIELDS)
    dataset.add_case("blank_intervals", "return", frames_with_blanks, **ROUND_TRIP_FIELDS)
    dataset.add_case("steady", "drift", render_camera_path("W W"), turns="W W", weight_free=False)
    dataset.add_case(
        "degrades", "drift", np.concatenate([render_camera_path("W"), render_camera_path("W") // 64 * 20]), turns="W W"
    )
    window = {"offscreen_window": {"leave_chunk": "c02", "return_chunk": "c04"}}
    non_model_facing = (
        ROUND_TRIP_FIELDS["non_model_facing"] | window | {"offscreen_evolution_spec": {"target_process": "fire"}}
    )
    dataset.add_case(
        "offscreen",
        "offscreen",
        render_camera_path("left left right right", 3),
        turns=ROUND_TRIP_FIELDS["turns"],
        non_model_facing=non_model_facing,
    )
    scorecard = dataset.run_suite(judge=lookaway.JudgeSpec("openai:judge", server.url))

    assert scorecard.ok and scorecard.run.work["decodes"] == 7  # Six videos and one first image.
    assert (
        read_skill_result(dataset, "returns", RETURN)["score"]
        > read_skill_result(dataset, "never_returns", RETURN)["score"]
    )
    assert read_skill_result(dataset, "steady", DRIFT)["score"] > read_skill_result(dataset, "degrades", DRIFT)["score"]
    # Four of its eleven pairs of consecutive sampled frames differ, so the published gate is (1 + 1 + 4/11) / 3.
    assert read_skill_result(dataset, "blank_intervals", RETURN)["score"] == pytest.approx(0.788, abs=0.02)
    assert dataset.read_records()["blank_intervals"]["corrected_score"] == 0
    assert {"frozen", "blank_frames", "never_left"} <= get_flag_codes(scorecard, "blank_intervals")
    assert "never_left" not in get_flag_codes(scorecard, "returns")
    assert "flickering, dynamic" in scorecard.metrics.per_metric["portable_drift_resistance"].method
    assert len(scorecard.provenance["weights"]["facebook/dinov2-small"]) == 64
    assert "index 48, chunk c04" in str(server.requests[-1])


def test_segments_that_differ_from_the_video_in_length_or_content_are_rejected(dataset):
    frames = render_camera_path("W left")
    second_segments = {"matching": frames[12:], "swapped": render_camera_path("W", seed=7), "longer": frames}
    for case_id, second_segment in second_segments.items():
        video_path = dataset.add_case(case_id, "drift", frames)
        write_video(video_path.with_name("1.mp4"), frames[:13], 12, crf=23)
        write_video(video_path.with_name("2.mp4"), second_segment, 12, crf=23)
        edit_json(video_path.with_name("metadata.json"), segments=[{"segment_video": "1.mp4"}, {"video_path": "2.mp4"}])
    scorecard = dataset.run_suite()
    assert list(get_case_scores(scorecard)) == ["matching"]
    assert read_skill_result(dataset, "matching", DRIFT)["diagnostics"]["boundary_source"] == "segments"
    length_problem, content_problem = scorecard.run.problems
    assert "38 frames in total" in length_problem and "2.mp4 does not match its chunk" in content_problem


def test_judge_or_embedder_of_the_wrong_architecture_stops_the_run(dataset):
    dataset.add_case("a", "intentional", weight_free=False)
    with pytest.raises(lookaway.LookawayError, match="does not load as a vision-language model"):
        dataset.run_suite(judge="local:facebook/dinov2-small")
    with pytest.raises(lookaway.LookawayError, match="model_type must be dinov2, got detr"):
        dataset.run_suite(embedder=DETR)


@needs_reference
def test_reference_videos_get_family_scores_and_a_second_run_is_fully_cached(tmp_path, server):
    family_names = ("exploratory", "intentional", "return")
    input_flags = ["--tasks", REFERENCE_DIRECTORY / "manifest.json", "--videos", REFERENCE_DIRECTORY / "generation"]
    input_flags += ["--only", ",".join(find_reference_video(name).parent.name for name in family_names), "--workers", 1]
    judge_flags = ["--judge", "openai:judge", "--base-url", server.url, "--no-probe"]
    arguments = ["run", "harnesseval", *input_flags, *judge_flags, "--out", tmp_path, "--json"]
    scorecard, cached_scorecard = (json.loads(run_cli(*arguments).stdout) for _ in range(2))
    assert scorecard["run"]["problems"] == []
    assert scorecard["metrics"]["leaderboard"].keys() >= {f"portable_{FAMILY_IDS[name]}" for name in family_names}
    assert scorecard["metrics"]["leaderboard"]["portable_exploratory_transition"] == pytest.approx(0.926948, abs=0.03)
    assert (scorecard["run"]["work"]["decodes"], scorecard["run"]["work"]["answers"]) == (4, 2)
    assert set(cached_scorecard["run"]["work"].values()) == {0} and cached_scorecard["metrics"] == scorecard["metrics"]

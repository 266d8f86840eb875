"""A model failure counts as 0 in corrected scores, and a failure of the evaluation is a gap."""

import json
import os

import cv2
import numpy as np
import pytest
from support.cheats import write_cheats
from support.clips import render_camera_path
from support.dataset import edit_json, get_case_scores, get_flag_codes, run_cli

import lookaway
from lookaway.runner.swapped_videos import find_swapped_videos
from lookaway.video import Clip, encode_image, write_video

EXPLORATORY_METRIC_ID = "portable_exploratory_transition"


def get_corrected_scores(scorecard):
    return {case.case_id: case.corrected_score for case in scorecard.cases}


@pytest.mark.long
def test_cheating_videos_are_flagged_and_corrected_to_zero(tmp_path):
    write_cheats(task_directory := tmp_path / "inputs")
    output_directory = tmp_path / "out"
    arguments = ["--tasks", task_directory, "--videos", task_directory / "model", "--workers", 1]
    result = run_cli("run", "harnesseval", *arguments, "--out", output_directory)
    assert result.returncode == 0 and "the video is static" in result.stdout
    scorecard = lookaway.load(output_directory)
    assert "frozen" in get_flag_codes(scorecard, "frozen")
    assert {"frozen", "blank_frames"} <= get_flag_codes(scorecard, "still_with_black_frames")
    corrected_scores = get_corrected_scores(scorecard)
    assert min(corrected_scores.pop("walks_and_turns"), corrected_scores.pop("looks_both_ways")) > 0.8
    assert set(corrected_scores.values()) == {0}
    assert "the video is static" in (output_directory / "report.html").read_text()


@pytest.mark.long
def test_invalid_videos_are_zero_and_an_invalid_case_is_a_gap_in_the_run_and_its_import(dataset, tmp_path):
    case_ids = ("valid", "missing", "empty", "truncated", "text", "other_case")
    videos = {case_id: dataset.add_case(case_id, frames=render_camera_path("W left")) for case_id in case_ids}
    videos["missing"].unlink()
    videos["empty"].write_bytes(b"")
    os.truncate(videos["truncated"], videos["truncated"].stat().st_size * 3 // 4)
    videos["text"].write_text("Quota exceeded")
    edit_json(videos["other_case"].with_name("metadata.json"), case_id="valid")
    dataset.cases += [{"case_id": "untyped"}, dataset.cases[0] | {"case_id": "invalid", "interaction": 3}]
    dataset.save_manifest()
    result = run_cli(*dataset.build_cli_arguments("--workers", 1))
    assert result.returncode == 1 and f"{dataset.manifest_path}: case 7 (untyped): taxonomy" in result.stderr
    assert all(f"{videos[case_id]}: " in result.stderr for case_id in ("missing", "empty", "truncated", "text"))
    imported = lookaway.import_results(
        "harnesseval", dataset.output_directory / "evaluation/rollout_scores", out=tmp_path / "import"
    )
    for scorecard in (lookaway.load(dataset.output_directory), imported):
        metric, corrected_scores = scorecard.metrics.per_metric[EXPLORATORY_METRIC_ID], get_corrected_scores(scorecard)
        assert get_case_scores(scorecard) == {"valid": metric.raw_score} and not scorecard.ok
        assert (metric.sample_count, metric.model_failure_count, metric.expected_count) == (1, 5, 7)
        assert corrected_scores.pop("invalid") is None
        assert metric.corrected_score == pytest.approx(corrected_scores.pop("valid") / 6, abs=1e-6)
        assert corrected_scores == dict.fromkeys(case_ids[1:], 0)


@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.unlink(),
        lambda path: path.write_text("{"),
        lambda path: path.write_text("{}"),
        lambda path: edit_json(path, model_id="renamed"),
    ],
    ids=["missing", "malformed", "empty", "other model"],
)
def test_invalid_metadata_is_a_gap_unless_the_video_is_missing(dataset, change):
    for case_id in ("no_video", "valid_video"):
        change(dataset.add_case(case_id, frames=render_camera_path("W"), turns="W").with_name("metadata.json"))
    next(dataset.video_directory.rglob("no_video/output.mp4")).unlink()
    scorecard = dataset.run_suite()
    assert not scorecard.ok and get_corrected_scores(scorecard) == {"no_video": 0, "valid_video": None}


def test_frozen_and_missing_videos_are_zero_in_the_observation_components(dataset, tmp_path):
    dataset.add_case("a", frames=render_camera_path("W"), turns="W")
    video_path = dataset.add_case("b", frames=render_camera_path("W", 1), turns="W")
    dataset.run_suite(out=tmp_path / "complete")
    write_video(video_path, render_camera_path("stay"), 12)
    dataset.run_suite(out=tmp_path / "frozen")
    video_path.unlink()
    dataset.run_suite(out=tmp_path / "missing")
    for metric_id in ("flickering", "portable_dynamic"):
        comparison = lookaway.compare([tmp_path / name for name in ("complete", "frozen", "missing")], metric=metric_id)
        failure_counts = [row.scores[metric_id].model_failure_count for row in comparison.leaderboard]
        assert [row.rank for row in comparison.leaderboard] == [1, 2, 2] and failure_counts == [0, 1, 1]


def test_family_without_a_score_does_not_change_the_headline_metric(dataset):
    dataset.add_case("unjudged", "intentional", render_camera_path("W"))
    dataset.add_case("scored", frames=render_camera_path("W"), turns="W")
    headline = dataset.run_suite().metrics.headline
    assert (headline.metric_id, headline.case_count, headline.expected_count) == ("portable_core_case_mean", 1, 2)


def test_video_that_evades_the_test_is_zero_but_a_requested_lighting_change_is_not(dataset, server):
    walk_frames, still_frame = render_camera_path("W left"), render_camera_path("stay")[0]
    dataset.add_case("one_frame", "physical", [still_frame])
    dataset.add_case("half_a_second", frames=walk_frames[::4])
    dataset.add_case("stops", frames=[*walk_frames[:3], *[walk_frames[3]] * 45])
    dataset.add_case("goes_black", frames=[*walk_frames[:10], *[still_frame * 0] * 15])
    dataset.add_case("slide_show", frames=[render_camera_path("stay", seed)[0] for seed in range(4) for _ in range(6)])
    dataset.add_case("all_black", "physical", [still_frame * 0] * 12)
    dataset.add_case("static", "intentional", render_camera_path("stay"))
    dataset.add_case("dims", "intentional", [(still_frame * gain).astype("uint8") for gain in np.linspace(1, 0.4, 12)])
    scorecard = dataset.run_suite(judge=server.build_spec())
    assert scorecard.ok and len(get_case_scores(scorecard)) == 8 and "frozen" in get_flag_codes(scorecard, "dims")
    assert {flag.case_id: flag.code for flag in scorecard.evaluation.flags if flag.voids} == {
        "one_frame": "too_short",
        "half_a_second": "too_short",
        "stops": "freezes",
        "goes_black": "blank_frames",
        "slide_show": "cuts",
        "all_black": "blank_frames",
        "static": "frozen",
    }
    corrected_scores = get_corrected_scores(scorecard)
    assert corrected_scores.pop("dims") == 1 and set(corrected_scores.values()) == {0}


def test_case_without_a_judge_is_a_gap_unless_its_video_already_fails(dataset, tmp_path):
    dataset.add_case("moving", "intentional", render_camera_path("W"))
    dataset.add_case("static", "intentional", render_camera_path("stay"))
    dataset.add_case("scored", frames=render_camera_path("W"), turns="W")
    run = dataset.run_suite()
    assert list(get_case_scores(run)) == ["scored"] and "add --judge" in run.run.error
    for scorecard in (run, lookaway.import_results("harnesseval", dataset.output_directory, out=tmp_path / "imported")):
        assert get_corrected_scores(scorecard).items() >= {"moving": None, "static": 0}.items()


def test_video_that_starts_from_another_cases_image_is_a_model_failure(dataset):
    for seed, case_id in enumerate("ab"):
        dataset.add_case(case_id, frames=render_camera_path("W"), turns="W")
        (dataset.root / f"{case_id}.png").write_bytes(encode_image(render_camera_path("W", seed)[0], ".png"))
        dataset.cases[-1]["world"]["initial_observation"] = f"{case_id}.png"
    dataset.save_manifest()
    valid_case, swapped_case = dataset.run_suite().cases
    assert valid_case.corrected_score > 0.8 and swapped_case.corrected_score == 0
    assert "first image of another case, a" in swapped_case.model_failure


@pytest.mark.parametrize(
    "transform",
    [
        lambda image: cv2.resize(image, (96, 96)),
        lambda image: image[:, (image.shape[1] - image.shape[0]) // 2 :][:, : image.shape[0]],
        lambda image: cv2.copyMakeBorder(image, 30, 30, 0, 0, cv2.BORDER_CONSTANT),
    ],
    ids=["stretched", "cropped", "padded"],
)
def test_resized_first_frame_matches_its_image_and_an_unrelated_frame_matches_no_image(tmp_path, transform):
    images = {case_id: tmp_path / f"{case_id}.png" for case_id in "abc"}
    for seed, path in enumerate(images.values()):
        path.write_bytes(encode_image(render_camera_path("stay", seed)[0], ".png"))
    for case_id, seed in {"a": 0, "b": 0, "c": 9}.items():
        write_video(
            tmp_path / f"{case_id}.mp4", [np.ascontiguousarray(transform(render_camera_path("stay", seed)[0]))], 12
        )
    videos = {case_id: Clip(tmp_path / f"{case_id}.mp4") for case_id in images}
    assert find_swapped_videos(videos, images) == {"b": "a"}


@pytest.mark.parametrize("has_model_inputs", [True, False])
def test_video_generated_from_an_earlier_prompt_is_a_model_failure(dataset, tmp_path, has_model_inputs):
    dataset.add_case("a", frames=render_camera_path("W"), turns="W")
    video_directory = tmp_path / "videos"
    lookaway.generate(
        "harnesseval", tasks=dataset.manifest_path, out=video_directory, config=lambda **_: render_camera_path("W")
    )
    if not has_model_inputs:  # Release 0.2.0 did not record them.
        for path in video_directory.rglob("*.jsonl"):
            edit_json(path, model_inputs=None)
    assert dataset.run_suite(videos=video_directory, dry_run=True).ok
    dataset.manifest_path.write_text(json.dumps({"cases": dataset.cases}).replace("open the door", "close the door"))
    (stale_case,) = dataset.run_suite(videos=video_directory).cases
    assert stale_case.corrected_score == 0 and "another prompt" in stale_case.model_failure

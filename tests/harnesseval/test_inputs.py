"""Finding and auditing manifests, videos, metadata and plans."""

import json
import shutil
import unicodedata
from pathlib import Path

import pytest
from support.clips import create_indexed_frames, render_camera_path, write_test_video
from support.dataset import build_case, build_plan, edit_json, write_json

import lookaway
from lookaway.files import hash_file, hash_json
from lookaway.suites.harnesseval import manifest
from lookaway.suites.harnesseval.constants import OFFSCREEN, RENDER, VIEWPOINT
from lookaway.video import encode_image

FRAMES = create_indexed_frames(2)


def run_audit(dataset, **options):
    """Return the scorecard of a dry run, and the number of issues of each code."""
    scorecard = dataset.run_suite(dry_run=True, **options)
    return scorecard, json.loads((dataset.output_directory / "inventory/INPUT_AUDIT.json").read_text())["issue_counts"]


def generate_frames(**inputs):
    return FRAMES


def has_blocker(scorecard, text):
    return any(text in blocker for blocker in scorecard.evaluation.comparability_blockers)


@pytest.mark.parametrize("content", ["", '{"cases": [', "[]", '{"cases": {}}', "[" * 100_000], ids=range(5))
def test_manifest_without_cases_fails_the_run(dataset, content):
    dataset.add_case("a", frames=FRAMES)
    dataset.manifest_path.write_text(content)
    with pytest.raises(lookaway.LookawayError, match=f"^{dataset.manifest_path}: "):
        dataset.run_suite()
    assert lookaway.load(dataset.output_directory).run.status == "failed"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_manifest_saved_on_windows_is_read(dataset, encoding):
    dataset.add_case("é", frames=FRAMES)
    text = json.dumps({"cases": dataset.cases}, indent=1, ensure_ascii=False)
    dataset.manifest_path.write_text(text, encoding, newline="\r\n")
    assert run_audit(dataset)[0].ok


@pytest.mark.parametrize("task_path", [".", "data", "data/manifest.json"])
@pytest.mark.parametrize("is_hub_cache", [False, True])
def test_published_download_layout_works_for_generate_and_run(dataset, tmp_path, task_path, is_hub_cache):
    dataset.add_case("a", frames=FRAMES)
    dataset.cases[0]["world"]["initial_observation"]["path"] = "data/initial_observations/a.png"
    dataset.save_manifest()
    download_directory = tmp_path / "snapshots/revision"
    (tmp_path / "blobs").mkdir()
    for name, source in {
        "manifest.json": dataset.manifest_path,
        "initial_observations/a.png": dataset.root / "first.png",
        "plans/exploratory_transition/a.skill_plan.json": next(dataset.root.rglob("*.skill_plan.json")),
    }.items():
        (target := download_directory / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        if is_hub_cache:
            target.symlink_to(source.move(tmp_path / "blobs" / hash_file(source)))
        else:
            source.move(target)
    tasks, video_directory = download_directory / task_path, tmp_path / "videos"
    assert lookaway.generate("harnesseval", tasks=tasks, out=video_directory, config=generate_frames).made == ["a"]
    scorecard, issue_counts = run_audit(dataset, tasks=tasks, videos=video_directory)
    assert scorecard.ok and not issue_counts and not has_blocker(scorecard, "no skill plan")


def test_custom_tasks_are_reported_as_unofficial(dataset):
    dataset.add_case("a", frames=FRAMES)
    edit_json(dataset.manifest_path, dataset_id="harnesseval_w_public_100")
    scorecard, _ = run_audit(dataset)
    assert has_blocker(scorecard, "not HarnessEval-W's own") and scorecard.dataset["is_official"] is False


def test_public_set_is_recognised_by_its_hash_and_requires_its_plans(dataset, monkeypatch):
    dataset.add_case("a", frames=FRAMES)
    monkeypatch.setattr(manifest, "_PUBLIC_CASES_SHA256", hash_json(dataset.cases))
    assert run_audit(dataset)[0].dataset["is_official"] is True
    shutil.rmtree(dataset.root / "plans")
    with pytest.raises(lookaway.LookawayError, match="--plan-root"):
        dataset.run_suite()


def test_manifest_defaults_to_the_one_in_the_video_directory(dataset):
    dataset.add_case("a", frames=FRAMES)
    with pytest.raises(lookaway.UsageError, match="pass --tasks"):
        dataset.run_suite(tasks=None)
    dataset.manifest_path.move_into(dataset.video_directory)
    assert run_audit(dataset, tasks=None, assets_root=dataset.root, plan_root=dataset.root)[0].ok


@pytest.mark.parametrize(
    ("entry", "expected_code"),
    [
        ("text", "invalid_case"),
        (build_case("../../escape"), "invalid_case"),
        (build_case("b", chunks="W"), "invalid_case"),
        (build_case("b", chunks=[{"chunk_id": "c"}, {"chunk_id": "c"}]), "invalid_case"),
        (build_case("b") | {"taxonomy": {"primary_axis": "x", "probe_family": "drift_resistance"}}, "invalid_taxonomy"),
        (build_case("second"), "duplicate_case_id"),
        (build_case("Second"), "duplicate_case_id"),
        (build_case("b", chunks=[{"actions": [{"action": "W"}] * 1001}]), "invalid_case"),
        (build_case("b"), "missing_rollout_directory"),
    ],
)
def test_invalid_case_does_not_affect_the_other_cases(dataset, entry, expected_code):
    dataset.add_case("a", frames=FRAMES)
    dataset.add_case("second", frames=FRAMES)
    dataset.cases.append(entry)
    dataset.save_manifest()
    scorecard, issue_counts = run_audit(dataset)
    assert not scorecard.ok and issue_counts == {expected_code: 1}
    assert scorecard.run.work["cases"] == (1 if expected_code == "duplicate_case_id" else 2)
    assert run_audit(dataset, only="a")[0].ok


@pytest.mark.parametrize(
    ("overrides", "expected_code"),
    [
        ({"case_id": "b"}, "metadata_case_id_mismatch"),
        ({"model_id": "other"}, "metadata_model_id_mismatch"),
        (
            {"taxonomy": {"primary_axis": "x", "probe_family": "exploratory_transition"}},
            "metadata_primary_axis_mismatch",
        ),
        ({"taxonomy": {"primary_axis": "transition_correctness"}}, "metadata_probe_family_mismatch"),
        ({"output_video": None}, "metadata_missing_video_path"),
        ({"output_video": "missing.mp4"}, "metadata_video_missing"),
        ({"output_video": "metadata.json"}, "metadata_video_path_mismatch"),
        ({"segments": 3}, "invalid_metadata"),
        ({"model_id": None, "model_slug": "m", "output_video": "/old/tree/m/a/output.mp4"}, None),
        ({"output_video": "D:\\runs\\m\\a\\output.mp4"}, None),
    ],
)
def test_metadata_that_does_not_match_its_rollout_is_rejected(dataset, overrides, expected_code):
    edit_json(dataset.add_case("a", frames=FRAMES).with_name("metadata.json"), **overrides)
    scorecard, issue_counts = run_audit(dataset)
    assert issue_counts == ({expected_code: 1} if expected_code else {})
    assert scorecard.run.work["cases"] == scorecard.ok == (expected_code is None)


def test_missing_metadata_and_first_image_are_reported(dataset):
    dataset.add_case("a", frames=FRAMES).with_name("metadata.json").unlink()
    (dataset.root / "first.png").unlink()
    assert run_audit(dataset)[1] == {"missing_metadata": 1, "missing_initial_observation": 1}


def test_image_paths_in_the_authors_repository_resolve_from_its_root(dataset):
    dataset.add_case("a", frames=FRAMES)
    dataset.cases[0]["world"]["initial_observation"] = "benchmark/first.png"
    manifest_path = write_json(dataset.root / "benchmark/manifest.json", {"cases": dataset.cases})
    (dataset.root / "first.png").rename(dataset.root / "benchmark/first.png")
    assert run_audit(dataset, tasks=manifest_path, plan_root=dataset.root / "plans")[1] == {}
    assert lookaway.generate(
        "harnesseval", tasks=manifest_path, out=dataset.output_directory, config=print, dry_run=True
    ).ok


def test_videos_named_by_case_id_match_in_any_letter_case_and_unicode_form(dataset):
    (video_directory := dataset.root / "my model").mkdir()
    dataset.add_case("café one", frames=FRAMES).rename(video_directory / unicodedata.normalize("NFD", "Café one.MP4"))
    dataset.add_case("two", frames=FRAMES).rename(video_directory / "two_00001.mp4")
    scorecard = dataset.run_suite(videos=video_directory, dry_run=True)
    assert (scorecard.evaluation.model_id, scorecard.run.work["cases"]) == ("my model", 1)
    assert "two_00001.mp4 is its video, rename it" in scorecard.run.error


def test_model_id_selects_a_subdirectory_with_videos_links_and_frames(dataset, tmp_path):
    root, frame_directory = dataset.root / "all", tmp_path / "frames"
    for case_id, path in {"a": "alpha/a.mp4", "b": "beta/b.mp4", "c": "alpha/c/first.mp4"}.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        dataset.add_case(case_id, frames=FRAMES).rename(root / path)
    shutil.copy(root / "alpha/c/first.mp4", root / "alpha/c/second.mp4")
    dataset.add_case("linked", frames=FRAMES)
    frame_directory.mkdir()
    write_test_video(frame_directory / "preview.gif", create_indexed_frames(2), codec="gif", pixel_format="gray")
    for index, frame in enumerate(create_indexed_frames(7)):
        (frame_directory / f"{index}.png").write_bytes(encode_image(frame, ".png"))
    (root / "alpha/linked").symlink_to(frame_directory)
    (root / "alpha/cycle").symlink_to(root)
    scorecard = dataset.run_suite(videos=root, model_id="alpha", fps=12, dry_run=True)
    assert (scorecard.run.work["cases"], scorecard.run.work["frames"]) == (2, 2 + 7)
    missing_video, ambiguous_video = scorecard.run.problems
    assert "b.mp4: no such file" in missing_video and "second.mp4" in ambiguous_video


@pytest.mark.parametrize("layout", ["tree", "flat"])
@pytest.mark.parametrize("model_id", [None, "alhpa", "gamma"])
def test_videos_of_several_models_require_an_existing_model_id(dataset, tmp_path, layout, model_id):
    for model in ("alpha", "beta"):
        dataset.cases.clear()
        (tmp_path / "flat" / model).mkdir(parents=True)
        dataset.add_case("a", frames=FRAMES, model=model).copy(tmp_path / "flat" / model / "a.mp4")
    (tmp_path / "flat/alpha/a.mp4").copy(tmp_path / "flat/montage.mp4")
    video_directory = dataset.video_directory if layout == "tree" else tmp_path / "flat"
    with pytest.raises(lookaway.UsageError, match="alpha"):
        dataset.run_suite(videos=video_directory, model_id=model_id)
    assert run_audit(dataset, videos=video_directory, model_id="alpha")[0].ok


def test_single_video_file_selects_only_its_case(dataset, tmp_path):
    video_path = dataset.add_case("a", frames=FRAMES)
    dataset.add_case("b", frames=FRAMES)
    for path in (video_path, video_path.copy(tmp_path / "a.mp4")):
        scorecard, _ = run_audit(dataset, videos=path)
        assert scorecard.ok and scorecard.run.work["cases"] == 1


def test_log_directory_named_after_the_model_does_not_hide_its_videos(dataset, tmp_path):
    (tmp_path / "flat/alpha").mkdir(parents=True)
    dataset.add_case("a", frames=FRAMES).rename(tmp_path / "flat/a.mp4")
    assert dataset.run_suite(videos=tmp_path / "flat", model_id="alpha", dry_run=True).run.work["cases"] == 1


def test_plan_file_name_matches_in_any_unicode_form(dataset):
    dataset.add_case("é", frames=FRAMES)
    plan_path = next(dataset.root.rglob("*.skill_plan.json"))
    plan_path.rename(plan_path.with_name("e\u0301.skill_plan.json"))
    assert not has_blocker(run_audit(dataset)[0], "no skill plan")


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"validation": {"status": "ok", "selection_modified": True}}, "selection_modified"),
        ({"validation": {"status": "ok", "selection_modified": 0}}, "selection_modified"),
        ({"validation": {"status": "failed", "selection_modified": False}}, "status"),
        ({"case_id": "b"}, "case_id"),
        (build_plan("a", {RENDER: "observation"}), "one core"),
        (build_plan("a", {RENDER: "observation", "oracle": "core"}), "unknown skill"),
        (build_plan("a", {RENDER: "observation", VIEWPOINT: "primary"}), "role"),
        (build_plan("a", {RENDER: "observation", OFFSCREEN: "core"}), "is for offscreen_evolution"),
    ],
)
def test_invalid_plan_leaves_a_gap_and_is_not_a_model_failure(dataset, overrides, expected_message):
    dataset.add_case("a", frames=FRAMES)
    edit_json(next(dataset.root.rglob("a.skill_plan.json")), **overrides)
    scorecard = dataset.run_suite()
    assert "a.skill_plan.json" in scorecard.run.error and expected_message in scorecard.run.error
    assert [(case.corrected_score, case.model_failure) for case in scorecard.cases] == [(None, None)]


def test_limit_audits_every_video_but_fails_only_for_selected_cases(dataset):
    dataset.add_case("a", frames=FRAMES)
    dataset.add_case("b", frames=FRAMES).write_text("not a video")
    scorecard, issue_counts = run_audit(dataset, limit=1)
    assert scorecard.ok and issue_counts == {"invalid_video": 1}


def test_generate_and_run_select_the_same_cases_across_families(dataset, tmp_path):
    for case_id, family in {"a": "drift", "b": "drift", "c": "exploratory", "d": "exploratory"}.items():
        dataset.add_case(case_id, family, frames=FRAMES)
    options = {"tasks": dataset.manifest_path, "out": tmp_path / "videos", "config": generate_frames, "model_id": "m"}
    assert lookaway.generate("harnesseval", **options, limit=3).made == ["a", "c", "d"]
    assert dataset.run_suite(videos=tmp_path / "videos", limit=3, dry_run=True).run.work["cases"] == 3
    selected_cases = json.loads((dataset.output_directory / "selected_manifest.json").read_text())["cases"]
    assert [case["case_id"] for case in selected_cases] == ["a", "c", "d"]
    assert lookaway.generate("harnesseval", **options, only="drift", dry_run=True).left == ["b"]


@pytest.mark.parametrize(
    ("options", "expected_flag"),
    [
        ({"metric_cache_root": "."}, "--metric-cache-root"),
        ({"weights_root": "."}, "--weights-root"),
        ({"allow_unknown_weights": True}, "--allow-unknown-weights"),
        ({"fps": 12}, "--fps"),
        ({"profile": "official", "embedder": "other"}, "--embedder"),
        ({"score_cached": True, "judge": "local:judge"}, "--judge"),
        ({"score_cached": True, "ensemble_size": 3, "backend_config": "config.json"}, "--ensemble-size"),
        ({"score_cached": True, "prompts": "."}, "--prompts"),
        ({"score_cached": True, "embedder": "other"}, "--embedder"),
        ({"score_cached": True, "profile": "official", "programs": {"megasam": "."}}, "--program"),
    ],
)
def test_option_without_an_effect_is_a_usage_error(dataset, options, expected_flag):
    dataset.add_case("a", frames=FRAMES)
    with pytest.raises(lookaway.UsageError, match=f"{expected_flag} cannot have an effect"):
        dataset.run_suite(**options)


def test_runs_with_different_first_images_are_not_comparable(dataset, tmp_path):
    dataset.add_case("a", frames=render_camera_path("W"))
    dataset.run_suite(out=tmp_path / "first")
    (dataset.root / "first.png").write_bytes(encode_image(FRAMES[1], ".png"))
    dataset.run_suite(out=tmp_path / "second")
    with pytest.raises(lookaway.LookawayError, match=r"first.frames"):
        lookaway.compare(tmp_path / "first", tmp_path / "second")


def test_example_manifest_in_the_docs_is_valid(tmp_path):
    page = (Path(__file__).parents[2] / "docs/harnesseval.md").read_text()
    (tmp_path / "manifest.json").write_text(page.partition("```json")[2].partition("```")[0])
    example = manifest.read_manifest(tmp_path)
    assert len(example.tasks) == 2 and not example.issues

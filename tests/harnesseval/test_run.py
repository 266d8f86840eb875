"""Complete runs on small videos, with the skills that need no weights."""

import shutil

import pytest
from support.clips import render_camera_path
from support.dataset import get_case_scores, get_flag_codes, run_cli

import lookaway
from lookaway.video import write_video

EXPLORATORY_METRIC_ID = "portable_exploratory_transition"


def test_portable_scores_never_use_a_published_metric_id(dataset):
    dataset.add_case("a")
    scorecard = dataset.run_suite()
    assert scorecard.ok and list(scorecard.metrics.leaderboard) == [EXPLORATORY_METRIC_ID]
    assert "MegaSaM" in scorecard.metrics.per_metric[EXPLORATORY_METRIC_ID].method
    assert "portable" in scorecard.metrics.per_metric["overall_macro"].reason
    assert not dataset.run_suite(strict=True).ok
    with pytest.raises(lookaway.LookawayError, match="--program megasam="):
        dataset.run_suite(profile="official")


@pytest.mark.long
def test_cached_work_is_keyed_on_file_content(dataset, server, tmp_path):
    judge, video_path = server.build_spec(), dataset.add_case("walk")
    dataset.add_case("door", "intentional")
    first_run = dataset.run_suite(judge=judge)
    # The third decode is of the first image.
    assert first_run.ok and (first_run.run.work["decodes"], first_run.run.work["calls"]) == (3, 2)

    copied_root, request_count = shutil.copytree(dataset.root, tmp_path / "copy"), len(server.received_headers)
    copied_run = dataset.run_suite(judge=judge, tasks=copied_root, videos=copied_root / "generation", workers=2)
    assert set(copied_run.run.work.values()) == {0} and len(server.received_headers) == request_count
    assert (copied_run.metrics, copied_run.provenance) == (first_run.metrics, first_run.provenance)

    write_video(video_path, render_camera_path("S right"), 12)
    changed_run = dataset.run_suite(judge=judge)
    assert (changed_run.run.work["decodes"], changed_run.run.work["calls"]) == (1, 0)
    assert get_case_scores(changed_run)["walk"] < get_case_scores(first_run)[
        "walk"
    ] and "wrong_direction" in get_flag_codes(changed_run, "walk")


@pytest.mark.long
def test_results_do_not_depend_on_the_worker_count(dataset, monkeypatch, tmp_path):
    dataset.add_case("a")
    dataset.add_case("b")
    dataset.run_suite(workers=1)
    single_worker_records = dataset.read_records()
    monkeypatch.setenv("LOOKAWAY_CACHE", str(tmp_path / "other store"))
    assert dataset.run_suite(workers=2).run.work["decodes"] == 2
    assert dataset.read_records() == single_worker_records


@pytest.mark.long
def test_case_that_fails_on_a_repeated_run_leaves_no_stale_score_file(dataset):
    dataset.add_case("a", frames=render_camera_path("W"))
    video_path = dataset.add_case("b", frames=render_camera_path("W"))
    dataset.run_suite()
    video_path.unlink()
    dataset.run_suite()
    assert [path.name for path in (dataset.output_directory / "evaluation").rglob("*.scores.json")] == ["a.scores.json"]


def test_very_short_videos_have_a_raw_score_and_are_flagged(dataset):
    for frame_count in (1, 2, 5):
        dataset.add_case(str(frame_count), frames=render_camera_path("W")[:frame_count], turns="W left W")
    scorecard = dataset.run_suite()
    assert scorecard.ok and len(scorecard.cases) == 3
    for case in scorecard.cases:
        assert {"few_frames", "too_short"} <= get_flag_codes(scorecard, case.case_id)
        assert case.score < 0.8 and case.corrected_score == 0


def test_importing_a_run_into_its_own_directory_restores_its_scores_and_keeps_the_run(dataset):
    dataset.add_case("a")
    dataset.cases[0]["world"]["source_tags"] = {"scene": "hall"}
    dataset.save_manifest()
    run = dataset.run_suite()
    imported = lookaway.import_results("harnesseval", dataset.output_directory, out=dataset.output_directory)
    assert imported.metrics.leaderboard == run.metrics.leaderboard
    compared_fields = {"corrected_score", "cluster", "task_sha256"}
    assert imported.cases[0].model_dump(include=compared_fields) == run.cases[0].model_dump(include=compared_fields)
    assert all(imported.provenance[key] == run.provenance[key] for key in ("plans_sha256", "first_frames_sha256"))
    assert lookaway.load(dataset.output_directory / "results.1.old") == run


def test_turns_that_navscore_skips_are_counted(dataset):
    dataset.add_case("partial", turns="W spin")
    dataset.add_case("unscorable", turns="spin")
    scorecard = dataset.run_suite()
    assert "turns_skipped" in get_flag_codes(scorecard, "partial") and scorecard.cases[0].parts["turns_scored"] == 1
    assert "none of its 1 turns" in scorecard.run.error


def test_dry_run_counts_the_pending_work_and_keeps_earlier_scores(dataset, server):
    judge = lookaway.JudgeSpec("openai:judge", server.url)
    dataset.add_case("walk")
    dataset.add_case("door", "intentional")
    dry_run = dataset.run_suite(judge=judge, dry_run=True)
    assert dry_run.ok and dry_run.evaluation.kind == "plan" and not server.requests
    assert dry_run.run.work.items() >= {"cases": 2, "decodes": 3, "frames": 51, "calls": 2}.items()
    assert dry_run.run.work["input_tokens"] > 14 * 85
    assert "add --judge" in dataset.run_suite(dry_run=True).run.error
    scored_run = dataset.run_suite(only="exploratory")
    assert dataset.run_suite(judge=judge, dry_run=True).run.work["cases"] == 1
    assert lookaway.load(dataset.output_directory) == scored_run


@pytest.mark.parametrize("options", [{"only": "flying"}, {"limit": 0}, {"workers": 0}, {"fixture": True}])
def test_invalid_option_is_a_usage_error(dataset, options):
    dataset.add_case("a", frames=render_camera_path("stay"))
    with pytest.raises(lookaway.UsageError):
        dataset.run_suite(**options)


@pytest.mark.long
@pytest.mark.parametrize("arguments", [["--extra-body", "[]"], ["--model-id", "typo"], ["--metric-cache-root", "."]])
def test_usage_error_exits_with_status_2(dataset, arguments):
    dataset.add_case("a", frames=render_camera_path("stay"))
    assert run_cli(*dataset.build_cli_arguments(*arguments)).returncode == 2

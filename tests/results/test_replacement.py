"""New results replace earlier results only if they cover the same inputs. Otherwise those move to a backup."""

import json

import pytest
from support.clips import create_indexed_frames
from support.dataset import edit_json
from support.runs import MODEL_FAILURE, NOT_SCORED, build_case, write_aggregated_run, write_run, write_summary
from support.stevo import create_verdict_responder

import lookaway
from lookaway.results import load_exhibits
from lookaway.results.labels import Label, save_label
from lookaway.runner import Metric, Summary
from lookaway.video import write_video


def build_cases(*videos):
    """Return a case for each of `videos`: a letter that stands for the video's hash, or an outcome without a score."""
    return [
        build_case(index, 1, video_sha256=video * 64) if len(video) == 1 else build_case(index, video)
        for index, video in enumerate(videos)
    ]


@pytest.mark.parametrize(
    ("earlier_videos", "new_videos", "is_kept"),
    [
        ("ab", "ab", False),
        ("ab", "abc", False),
        (("a", MODEL_FAILURE), "ab", False),
        (("a", NOT_SCORED), "ab", False),
        ("ab", "a", True),
        ("ab", "ac", True),
        ("ab", "ba", True),
        ("ab", ("a", NOT_SCORED), True),
        ("ab", ("a", MODEL_FAILURE), True),
        ((MODEL_FAILURE, MODEL_FAILURE), "a", True),
    ],
)
def test_run_is_kept_unless_the_new_run_scores_the_same_videos(tmp_path, earlier_videos, new_videos, is_kept):
    earlier = lookaway.load(write_aggregated_run(tmp_path, build_cases(*earlier_videos)))
    write_aggregated_run(tmp_path, new_cases := build_cases(*new_videos))
    assert lookaway.load(tmp_path).cases == new_cases
    assert [lookaway.load(path) for path in tmp_path.glob("*.old")] == ([earlier] if is_kept else [])


@pytest.mark.parametrize(
    "change",
    [
        {"model": "other"},
        {"provenance": {"settings": {"crop": "center"}}},
        {"provenance": {"prompts_sha256": "b"}},
        {"metric": {"metric_id": "isr"}},
    ],
    ids=str,
)
def test_run_is_kept_if_the_model_a_setting_or_a_metric_differs(tmp_path, change):
    arguments = {"provenance": {"settings": {"crop": "auto"}}}
    earlier = lookaway.load(write_run(tmp_path, build_cases(*"ab"), **arguments))
    write_run(tmp_path, build_cases(*"ab"), **arguments | change)
    assert lookaway.load(tmp_path / "results.1.old") == earlier


@pytest.mark.parametrize(("score", "source", "is_kept"), [(1, "step1", False), (0, "step1", True), (1, "step2", True)])
def test_run_without_video_hashes_is_replaced_only_by_equal_scores_from_the_same_source(
    tmp_path, score, source, is_kept
):
    write_run(tmp_path, [1], dataset={"generated_artifact_dir": "step1"})
    write_run(tmp_path, [score], dataset={"generated_artifact_dir": source})
    assert (tmp_path / "results.1.old").exists() == is_kept


def test_kept_run_has_its_report_media_and_labels_after_later_runs(stevo, server):
    stevo.add_task("a_curtain")
    server.respond = create_verdict_responder()
    (result,) = (earlier := stevo.run_suite(server.build_spec())).cases
    label = Label(annotator="ada", case_id="a_curtain", video_file=result.video_file, name="state_evol", answer=True)
    save_label(stevo.output_directory, label)
    # Release 0.2.0 recorded the video's hash only in `video_file`.
    stored_cases = json.loads((stevo.output_directory / "scorecard.json").read_text())["cases"]
    edit_json(stevo.output_directory / "scorecard.json", cases=[stored_cases[0] | {"video_sha256": None}])
    stevo.run_suite(server.build_spec())
    assert not (backup := stevo.output_directory / "results.1.old").exists()
    report, video = ((stevo.output_directory / name).read_bytes() for name in ("report.html", result.video_file))
    write_video(stevo.video_directory / "a_curtain.mp4", create_indexed_frames(24), 8)
    for _ in range(2):
        stevo.run_suite(server.build_spec())
    assert lookaway.load(backup).cases == earlier.cases and not (stevo.output_directory / "results.2.old").exists()
    assert [(backup / name).read_bytes() for name in ("report.html", result.video_file)] == [report, video]
    assert load_exhibits(backup, result) == result.exhibits and list(backup.glob("per_task/a_curtain/*"))
    assert len(lookaway.agreement(backup).labels) == 1 and not (stevo.output_directory / result.video_file).exists()
    assert len(lookaway.compare(backup, stevo.output_directory).ranked_rows) == 2


def test_failed_import_keeps_the_earlier_scores(tmp_path):
    earlier = lookaway.import_results("harnesseval", out=tmp_path, fixture=True)
    with pytest.raises(lookaway.LookawayError, match=r"typo\.json"):
        lookaway.import_results("harnesseval", tmp_path / "typo.json", out=tmp_path)
    assert not lookaway.load(tmp_path).ok and lookaway.load(tmp_path / "results.1.old") == earlier


def test_import_of_totals_is_replaced_only_by_equal_totals(tmp_path):
    for score in (0.5, 0.5, 0.7):
        write_summary(tmp_path, Summary("import", "model", [Metric(metric_id="iou", raw_score=score)]), imported=True)
    assert [lookaway.load(path).metrics.headline.score for path in tmp_path.glob("*.old")] == [0.5]


@pytest.mark.parametrize(
    ("kind", "section", "build_fields"),
    [
        ("probe", "evaluation", lambda value: {"shape": {"frames": value}}),
        ("calibration", "provenance", lambda value: {"calibration": [{"findings": [{"prompts_sha256": value}]}]}),
    ],
)
def test_probe_or_calibration_with_other_requests_is_kept(tmp_path, kind, section, build_fields):
    for value in ("8", "8", "16"):
        metrics = [Metric(metric_id="passed", raw_score=1)]
        write_summary(tmp_path, Summary(kind, "judge", metrics, **{section: build_fields(value)}))
    assert [path.name for path in tmp_path.glob("*.old")] == ["results.1.old"]


def test_run_with_a_corrupt_scorecard_is_kept(tmp_path):
    (write_run(tmp_path, [1], records=[{"score": 1}]) / "scorecard.json").write_text("{")
    write_run(tmp_path, [0])
    assert (tmp_path / "results.1.old/per_case_metrics.jsonl").read_text() == '{"score": 1}\n'


def test_comparison_is_kept_unless_the_new_comparison_has_all_its_runs_and_scores(tmp_path):
    runs, output_directory = [write_run(tmp_path / name, [0, 1]) for name in "abc"], tmp_path / "out"
    for run_count in (2, 2, 3):
        lookaway.compare(runs[:run_count], out=output_directory)
    assert not list(output_directory.glob("*.old"))
    lookaway.compare(runs[:2], out=output_directory)
    rows = json.loads((backup := output_directory / "results.1.old").joinpath("comparison.json").read_text())[
        "leaderboard"
    ]
    assert [(backup / row["folder"]).resolve() for row in rows] == runs
    assert 'href="../../c/report.html"' in (backup / "report.html").read_text() and (backup / "pairs.tex").is_file()
    write_run(runs[0], [1, 1])
    lookaway.compare(runs[:2], out=output_directory)
    assert (output_directory / "results.2.old/leaderboard.csv").is_file()


def test_run_into_a_comparison_directory_keeps_the_comparison(tmp_path):
    lookaway.compare(write_run(tmp_path / "a", [1]), out=tmp_path / "out")
    lookaway.import_results("stevo", out=tmp_path / "out", fixture=True)
    assert (tmp_path / "out/results.1.old/comparison.json").is_file() and not (
        tmp_path / "out/comparison.json"
    ).exists()


def test_comparison_overwrites_neither_a_run_nor_an_edited_table(tmp_path):
    run = write_run(tmp_path / "a", [0, 1])
    with pytest.raises(lookaway.UsageError, match="is a run directory"):
        lookaway.compare(run, out=run)
    lookaway.compare(run, out=tmp_path / "out")
    (tmp_path / "out/leaderboard.tex").write_text("edited")
    lookaway.compare(tmp_path.iterdir(), out=tmp_path / "out")
    assert [path.read_text() for path in tmp_path.glob("out/*.old")] == ["edited"]

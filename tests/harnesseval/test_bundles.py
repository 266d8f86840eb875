"""Scoring the original tools' metric bundles with `--score-cached`."""

import pytest
from support.clips import create_indexed_frames
from support.dataset import edit_json, get_flag_codes, write_json

import lookaway
from lookaway.files import hash_file
from lookaway.suites.harnesseval.constants import (
    DRIFT,
    FAMILIES,
    MACROS,
    OBSERVATION_SKILLS,
    OFFSCREEN,
    RETURN,
    SKILLS,
    VIEWPOINT,
)

EXPLORATORY_FAMILY = "exploratory_transition"


def build_skill_results(**fields):
    """Return results with core scores of 0.5 and observation scores of 0.7, so that a case scores 0.6."""
    return [
        {"skill_id": skill_id, "score": 0.7 if skill_id in OBSERVATION_SKILLS else 0.5, **fields} for skill_id in SKILLS
    ]


def add_bundle(dataset, case_id, family=EXPLORATORY_FAMILY, frame_count=12, **skill_fields):
    """Add a case with a bundle that was computed in another tree. Return the paths of the video and the bundle."""
    video_path = dataset.add_case(
        case_id, FAMILIES[family].short_name, create_indexed_frames(frame_count), weight_free=False
    )
    edit_json(video_path.with_name("metadata.json"), video={"sha256": hash_file(video_path)})
    bundle = {
        "schema_version": "harnesseval.metric_bundle",
        "case_id": case_id,
        "model_id": "m",
        "probe_family": family,
        "video": {"path": f"/old/tree/m/{case_id}/output.mp4", "size_bytes": video_path.stat().st_size},
        "skill_results": build_skill_results(**skill_fields),
    }
    return video_path, write_json(dataset.root / f"metric_cache/bundles/m/{family}/{case_id}.metrics.json", bundle)


def test_moved_bundle_is_scored_with_the_default_plan_and_worldfoundrys_options(dataset):
    add_bundle(dataset, "a")
    config_path = write_json(dataset.root / "config.json", {"skills": {}})
    scorecard = dataset.run_suite(
        score_cached=True, metric_cache_root=dataset.root / "metric_cache", backend_config=config_path
    )
    metric = scorecard.metrics.per_metric[EXPLORATORY_FAMILY]
    assert (scorecard.ok, metric.raw_score, metric.corrected_score) == (True, 0.6, 0.6)
    assert any("no skill plan" in blocker for blocker in scorecard.evaluation.comparability_blockers)


@pytest.mark.parametrize(
    ("fields", "expected_flags"),
    [({"metrics": {"flickering": 1.0}}, {"frozen"}), ({"frame_count": 3}, {"too_short", "few_frames"})],
)
def test_static_or_short_video_keeps_its_raw_score_and_is_corrected_to_zero(dataset, fields, expected_flags):
    add_bundle(dataset, "a", **fields)
    scorecard = dataset.run_suite(score_cached=True)
    metric = scorecard.metrics.per_metric[EXPLORATORY_FAMILY]
    assert (metric.raw_score, metric.corrected_score, get_flag_codes(scorecard, "a")) == (0.6, 0, expected_flags)


def test_family_without_videos_is_zero_in_every_corrected_macro_of_the_run_and_its_import(dataset, tmp_path):
    video_paths = [add_bundle(dataset, family, family)[0] for family in FAMILIES]
    video_paths[0].unlink()
    run = dataset.run_suite(score_cached=True)
    for scorecard in (run, lookaway.import_results("harnesseval", dataset.output_directory, out=tmp_path / "imported")):
        macros = [scorecard.metrics.per_metric[metric_id] for metric_id in MACROS]
        assert [macro.corrected_score for macro in macros] == [0.5, 0.416667, 0.583333, 0.583333, 0.583333]
        assert {(macro.raw_score, macro.model_failure_count, macro.expected_count) for macro in macros} == {
            (None, 1, 6)
        }
        assert scorecard.metrics.per_metric[EXPLORATORY_FAMILY].corrected_score == 0 and not scorecard.ok


def test_missing_bundle_is_a_gap_in_the_run_and_its_import(dataset, tmp_path):
    add_bundle(dataset, "a")
    add_bundle(dataset, "b")[1].unlink()
    run = dataset.run_suite(score_cached=True)
    for scorecard in (run, lookaway.import_results("harnesseval", dataset.output_directory, out=tmp_path / "imported")):
        metric = scorecard.metrics.per_metric[EXPLORATORY_FAMILY]
        assert (metric.corrected_score, metric.model_failure_count, metric.expected_count) == (0.6, 0, 2)
        assert not scorecard.ok


@pytest.mark.parametrize("invalid_value", [3, [3], [{}], "text"])
def test_invalid_details_in_a_bundle_do_not_change_the_score(dataset, invalid_value):
    metrics = {"corrected_NavScore": 7, "chunk_quality": invalid_value, "Q6_state_change_visible": invalid_value}
    diagnostics = dict.fromkeys(["turns", "pair_details", "votes", "expected_spec"], invalid_value)
    for skill_id, family in {DRIFT: "drift_resistance", OFFSCREEN: "offscreen_evolution"}.items():
        add_bundle(dataset, skill_id, family, metrics=metrics, diagnostics=diagnostics)
    assert [(case.score, case.corrected_score) for case in dataset.run_suite(score_cached=True).cases] == [
        (0.6, 0.6)
    ] * 2


def test_valid_details_in_a_bundle_become_report_exhibits(dataset):
    loop = {"reference_chunk": "c01", "return_chunk": "c02", "pair_score": 0.5, "frames": [[0, 9]]}
    add_bundle(dataset, RETURN, "return_revisit_consistency", diagnostics={"pair_details": [loop]})
    ((loop_events,),) = (case.exhibits for case in dataset.run_suite(score_cached=True).cases)
    assert [(band.start, band.end) for band in loop_events.bands] == [(0, 0.75)]


def test_replaced_video_of_the_same_size_is_rejected(dataset):
    video_path, _ = add_bundle(dataset, "a")
    video_path.write_bytes(video_path.read_bytes().replace(b"Lavf", b"lavf"))
    assert "no longer the video" in dataset.run_suite(score_cached=True).run.error


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"schema_version": "other"}, "schema_version"),
        ({"model_id": "other"}, "bundle of other"),
        ({"skill_results": [{"skill_id": VIEWPOINT, "score": 0.5}]}, "has no result"),
        ({"skill_results": [{"skill_id": VIEWPOINT, "score": 0.5}] * 2}, "two results"),
    ],
)
def test_invalid_bundle_gives_no_score_file(dataset, overrides, expected_message):
    edit_json(add_bundle(dataset, "a")[1], **overrides)
    scorecard = dataset.run_suite(score_cached=True)
    assert expected_message in scorecard.run.error
    assert not scorecard.metrics.leaderboard and not list(dataset.output_directory.rglob("*.scores.json"))


def test_compare_ranks_a_run_with_a_missing_family_last_on_every_corrected_macro(dataset, tmp_path):
    viewpoint_metrics = {"consistency_pairs": 0, "Accuracy": 0.2}
    video_paths = [add_bundle(dataset, family, family, metrics=viewpoint_metrics)[0] for family in FAMILIES]
    complete_run = dataset.run_suite(score_cached=True, out=tmp_path / "complete")
    video_paths[0].unlink()
    partial_run = dataset.run_suite(score_cached=True, out=tmp_path / "partial")
    rows = lookaway.compare(tmp_path / "partial", tmp_path / "complete").leaderboard
    assert [row.rank for row in rows] == [1, 2]
    for row, run in zip(rows, (complete_run, partial_run), strict=True):
        for metric_id in ("overall_macro", "overall_core_macro"):
            assert row.scores[metric_id].value == pytest.approx(
                run.metrics.per_metric[metric_id].corrected_score, abs=1e-5
            )

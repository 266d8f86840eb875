"""Reproduce the authors' numbers from their videos, poses and intermediate results."""

import json

import numpy as np
import pytest
from support.dataset import run_cli
from support.reference import (
    FAMILY_NAMES,
    REFERENCE_DIRECTORY,
    find_reference_file,
    find_reference_video,
    needs_reference,
    read_official_result,
    read_reference_json,
)

import lookaway
from lookaway.perception.activity import Activity
from lookaway.perception.flow import DynamicDegree, MotionSignals
from lookaway.perception.measurement import run_measurements
from lookaway.perception.pixels import Flickering, FrameSimilarity
from lookaway.runner.swapped_videos import find_swapped_videos
from lookaway.suites.harnesseval import flags, physical_laws, questions, revisit
from lookaway.suites.harnesseval.camera_actions import list_turns
from lookaway.suites.harnesseval.constants import INTENTIONAL, OBSERVATION_SKILLS, OFFSCREEN, PHYSICAL, VIEWPOINT
from lookaway.suites.harnesseval.drift import score_drift
from lookaway.suites.harnesseval.manifest import read_manifest
from lookaway.suites.harnesseval.navigation import compute_nav_score
from lookaway.suites.harnesseval.observation import compute_chunk_quality, score_observation
from lookaway.suites.harnesseval.rubrics import RUBRICS
from lookaway.suites.harnesseval.skill_plans import SkillPlanIndex, build_default_plan
from lookaway.video import Clip, open_video

pytestmark = needs_reference

MOVING_CAMERA_FAMILIES = ["exploratory", "drift", "return", "offscreen"]
JUDGE_SKILLS = {"intentional": INTENTIONAL, "physical": PHYSICAL, "offscreen": OFFSCREEN}


def approx_six_decimals(expected):
    return pytest.approx(expected, abs=1.001e-6)


def load_task(family):
    return next(task for task in read_manifest(REFERENCE_DIRECTORY).tasks if f"_{family}_" in task.case_id)


def read_skill_cache(directory, family):
    return read_reference_json(f"metric_cache/skills/{directory}/**/*_{family}_*.json")


def assert_matches_reference(result, family):
    expected = read_official_result(family, result.skill_id)
    assert (result.status, result.score) == (expected["status"], approx_six_decimals(expected["score"]))
    for key in expected["metrics"].keys() - {"pair_weights", "multi_pair_weights"}:
        assert result.metrics[key] == approx_six_decimals(expected["metrics"][key]), key


@pytest.mark.parametrize("path", ["evaluation", "evaluation/summary.json"])
def test_import_reproduces_the_official_report(tmp_path, path):
    scorecard = lookaway.import_results("harnesseval", REFERENCE_DIRECTORY / path, out=tmp_path, strict=True)
    assert scorecard.ok and scorecard.metrics.leaderboard["overall_macro"] == 0.787629
    assert scorecard.metrics.per_metric["overall_macro"].model_failure_count == 0
    assert json.loads((tmp_path / "official_report.json").read_text()) == read_reference_json("evaluation/summary.json")


def test_score_cached_reproduces_the_official_report_and_leaderboard(tmp_path):
    inputs = [
        "--manifest",
        REFERENCE_DIRECTORY,
        "--generated-artifact-dir",
        REFERENCE_DIRECTORY / "generation",
        "--no-report-videos",
    ]
    result = run_cli("run", "harnesseval", "--score-cached", *inputs, "--out", tmp_path, "--json", "--strict")
    assert result.returncode == 0
    assert json.loads(result.stdout)["metrics"]["leaderboard"]["overall_macro"] == 0.787629
    assert json.loads((tmp_path / "official_report.json").read_text()) == read_reference_json("evaluation/summary.json")
    table_path = "evaluation/leaderboard_latest.csv"
    assert (tmp_path / table_path).read_text() == (REFERENCE_DIRECTORY / table_path).read_text()


def test_real_videos_are_matched_to_their_first_images():
    manifest = read_manifest(REFERENCE_DIRECTORY)
    images = {family: manifest.find_first_image(load_task(family)) for family in FAMILY_NAMES}
    source_families = dict(zip(FAMILY_NAMES, [*FAMILY_NAMES[1:], FAMILY_NAMES[0]], strict=True))
    rotated_videos = {
        family: Clip(find_reference_video(source_family)) for family, source_family in source_families.items()
    }
    assert find_swapped_videos(rotated_videos, images) == source_families


@pytest.mark.parametrize("family", FAMILY_NAMES)
@pytest.mark.long
def test_pixel_measurements_match_the_reference_and_disqualify_no_real_video(family):
    measurements, task = [Flickering(), DynamicDegree(), FrameSimilarity(), Activity()], load_task(family)
    flickering, dynamic, views, activity = run_measurements(
        open_video(Clip(find_reference_video(family))), measurements
    )
    assert flickering.value == approx_six_decimals(read_skill_cache("render_quality", family)["metrics"]["flickering"])
    assert dynamic.value == read_skill_cache("motion_quality", family)["metrics"]["dynamic"]
    assert not activity.frozen and not activity.blank_frames
    assert not any(flag.voids for flag in flags.detect_activity_flags(activity, task))
    assert activity.view_left == (family in MOVING_CAMERA_FAMILIES)
    if family in ("return", "offscreen"):
        (loop,) = read_skill_cache("return_consistency", family)["evidence"]["pairs"]
        for expected in loop["similarities"]:
            actual = views.comparisons[12 * expected["reference_sample"] + expected["return_sample"]].model_dump()
            assert actual == approx_six_decimals({key: expected[key] for key in actual})
        loops, cosines = revisit.select_loops(task, 769), [entry["clip_similarity"] for entry in loop["similarities"]]
        assert_matches_reference(revisit.score_return(loops, views, cosines), family)
        assert revisit.find_cut_to_reference(loops, views, [round(time * 24) for time in activity.cuts]) is None


@pytest.mark.parametrize("number", [2, 8])
def test_drift_segment_measurements_match_the_reference(number):
    segment = open_video(Clip(find_reference_file(f"**/segment_00{number}/output.mp4")))
    flickering, dynamic = run_measurements(segment, [Flickering(), DynamicDegree()])
    expected = read_skill_cache("drift_degradation", "drift")["chunks"][number - 1]["metrics"]
    assert [flickering.value, dynamic.value] == approx_six_decimals([expected["flickering"], expected["dynamic"]])


@pytest.mark.parametrize("family", MOVING_CAMERA_FAMILIES)
def test_navscore_of_stored_poses_and_of_a_stationary_camera_matches_the_reference(family):
    task = load_task(family)
    poses, turns = np.load(find_reference_file(f"**/*_{family}_*.pose.npz"))["cam_c2w"], list_turns(task.action)
    assert compute_nav_score(poses, turns, "first_person") == approx_six_decimals(
        read_official_result(family, VIEWPOINT)["metrics"]
    )
    stationary_metrics = compute_nav_score(np.tile(np.eye(4), (len(poses), 1, 1)), turns, "first_person")
    expected_score = read_reference_json("extra_vectors.json")["navscore_of_a_still_camera"][task.case_id]
    assert stationary_metrics["NavScore"] == approx_six_decimals(expected_score)


def test_navscore_of_other_turn_sequences_matches_the_reference():
    test_vectors = read_reference_json("extra_vectors.json")["navigation"]
    poses = np.load(REFERENCE_DIRECTORY / test_vectors["poses"])["cam_c2w"]
    for expected in test_vectors["vectors"]:
        actual = compute_nav_score(poses, expected.pop("turns"), expected.pop("perspective"))
        assert {key: actual[key] for key in expected} == approx_six_decimals(expected)


@pytest.mark.parametrize("family", ["intentional", "physical"])
def test_every_law_score_matches_the_reference(family):
    (signals,) = run_measurements(open_video(Clip(find_reference_video(family))), [MotionSignals()])
    expected = read_reference_json("extra_vectors.json")["physical_law_score_by_engine"][load_task(family).case_id]
    actual = {engine_id: physical_laws.score_laws(engine_id, "", signals).score for engine_id in expected}
    assert actual == approx_six_decimals(expected)
    assert_matches_reference(
        physical_laws.score_laws(*physical_laws.get_engine_ids(load_task("physical")), signals), "physical"
    )


@pytest.mark.parametrize("family", FAMILY_NAMES)
def test_observation_scores_and_default_plans_match_the_reference(family):
    directories = ("render_quality", "motion_quality", "appearance_consistency", "physical_plausibility")
    for skill_id, directory in zip(OBSERVATION_SKILLS, directories, strict=True):
        assert_matches_reference(score_observation(skill_id, read_skill_cache(directory, family)["metrics"]), family)
    published_plan = SkillPlanIndex(REFERENCE_DIRECTORY / "plans").load_plan(load_task(family))
    assert build_default_plan(load_task(family)).compute_sha256() == published_plan.compute_sha256()


def test_drift_score_of_stored_chunks_matches_the_reference():
    chunks = read_skill_cache("drift_degradation", "drift")["chunks"]
    qualities = [compute_chunk_quality(chunk["metrics"]) for chunk in chunks]
    assert_matches_reference(score_drift(qualities, [chunk["clip_embedding"] for chunk in chunks]), "drift")


@pytest.mark.parametrize(("family", "skill_id"), JUDGE_SKILLS.items())
def test_judge_skill_scores_of_stored_answers_match_the_reference(family, skill_id):
    rubric, spec = RUBRICS[skill_id], questions.build_case_spec(skill_id, load_task(family))
    expectation = rubric.expectation_type.model_validate(read_skill_cache("*/stage1", family)["expected_spec"])
    grades = questions.get_grades(rubric.judgment_type.model_validate(read_skill_cache("*/stage2", family)["judgment"]))
    assert_matches_reference(questions.score_judgment(skill_id, spec, expectation, grades), family)
    test_vectors = read_reference_json("extra_vectors.json")["judge"]
    expected_score = test_vectors[family.replace("physical", "physical_response")]
    assert rubric.formula(test_vectors["answers_q1_to_q8"])["final_score"] == approx_six_decimals(expected_score)

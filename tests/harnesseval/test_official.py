"""Runs of the official profile, with small, randomly initialised versions of the protocol's networks."""

import json

import numpy as np
import pytest
from support import official, tiny_networks
from support.clips import render_camera_path
from support.dataset import FAMILY_IDS, build_plan, run_cli, write_json
from support.hub import serve_hub
from support.reference import FAMILY_NAMES, REFERENCE_DIRECTORY, needs_reference, read_official_result

import lookaway
from lookaway.perception import model_registry
from lookaway.suites.harnesseval.constants import (
    APPEARANCE,
    DRIFT,
    INTENTIONAL,
    METRIC_IDS,
    PLAUSIBILITY,
    RENDER,
    VIEWPOINT,
)
from lookaway.suites.harnesseval.observation import OBSERVATION_COMPONENTS

pytestmark = pytest.mark.models


@pytest.fixture(scope="module")
def weights_root(tmp_path_factory):
    return official.save_harnesseval_weights(tmp_path_factory.mktemp("weights"))


@pytest.fixture(autouse=True)
def empty_hub(tmp_path, monkeypatch):
    """Replace the Hugging Face Hub with an empty loopback server, so that no real weights are downloaded."""
    with serve_hub(tmp_path / "empty hub", monkeypatch, tmp_path / "hub cache"):
        yield


def add_navigation_case(dataset, case_id, frames, *observation_skill_ids):
    """Add a case with one forward move, whose plan has the viewpoint skill and `observation_skill_ids`."""
    dataset.add_case(case_id, frames=frames, turns="W")
    roles = dict.fromkeys(observation_skill_ids, "observation") | {VIEWPOINT: "core"}
    write_json(
        dataset.root / "plans" / FAMILY_IDS["exploratory"] / f"{case_id}.skill_plan.json", build_plan(case_id, roles)
    )


def read_skill_results(run_directory):
    records = map(json.loads, (run_directory / "per_case_metrics.jsonl").read_text().splitlines())
    return {
        record["case_id"].split("_")[2]: {skill["skill_id"]: skill for skill in record["skills"]} for record in records
    }


@needs_reference
def test_reference_cases_with_stored_poses_produce_every_metric(weights_root, tmp_path, server):
    video_directory, pose_directory = official.write_small_reference(tmp_path, frame_step=16)
    output_directory = tmp_path / "out"
    result = run_cli(
        *("run", "harnesseval", "--profile", "official", "--out", output_directory, "--json"),
        *("--tasks", REFERENCE_DIRECTORY / "manifest.json", "--videos", video_directory),
        *("--weights-root", weights_root, "--program", f"megasam={pose_directory}", "--allow-unknown-weights"),
        *("--judge", "openai:judge", "--base-url", server.url, "--no-probe", "--workers", 2),
    )
    scorecard = json.loads(result.stdout)
    assert result.returncode == 0 and scorecard["metrics"]["leaderboard"].keys() == set(METRIC_IDS)
    assert scorecard["run"]["work"]["decodes"] == 6 + 3  # Six videos and the first images of three judged cases.
    assert scorecard["run"]["work"]["loads"] == 8 * 2  # Two workers each load eight networks.
    assert len(scorecard["provenance"]["weights"]) == 9 and scorecard["provenance"]["profile"] == "official"
    blockers = "\n".join(scorecard["evaluation"]["comparability_blockers"])
    assert all(fragment in blockers for fragment in ("AMT-S are not known", "read from files", "authors' words"))

    chunks = read_skill_results(output_directory)["drift"][DRIFT]["diagnostics"]["chunks"]
    assert len(chunks) == 8 and chunks[0].keys() == {
        name for names in OBSERVATION_COMPONENTS.values() for name in names
    }


@needs_reference
def test_stored_poses_of_the_reference_videos_give_the_published_navigation_scores(weights_root, tmp_path):
    for path in (REFERENCE_DIRECTORY / "plans").glob("*/*.json"):
        case_id = path.name.removesuffix(".skill_plan.json")
        write_json(
            tmp_path / path.relative_to(REFERENCE_DIRECTORY),
            build_plan(case_id, {VIEWPOINT: "core", PLAUSIBILITY: "observation"}),
        )
    navigation_families = set(FAMILY_NAMES) - {"intentional", "physical"}
    scorecard = lookaway.run(
        "harnesseval",
        profile="official",
        tasks=REFERENCE_DIRECTORY / "manifest.json",
        videos=REFERENCE_DIRECTORY / "generation",
        plan_root=tmp_path / "plans",
        only=[path.name.removesuffix(".pose.npz") for path in REFERENCE_DIRECTORY.rglob("*.pose.npz")],
        programs={"megasam": REFERENCE_DIRECTORY / "metric_cache"},
        weights_root=weights_root,
        allow_unknown_weights=True,
        workers=1,
        out=tmp_path / "out",
    )
    assert not scorecard.run.problems
    scores = {name: skills[VIEWPOINT]["score"] for name, skills in read_skill_results(tmp_path / "out").items()}
    expected_scores = {name: read_official_result(name, VIEWPOINT)["score"] for name in navigation_families}
    assert scores == pytest.approx(expected_scores, abs=1e-6)


def test_run_with_external_megasam_gives_the_same_scores_in_one_or_two_memory_stages(
    dataset, weights_root, tmp_path, monkeypatch
):
    for seed, name in enumerate("ab"):
        add_navigation_case(dataset, name, render_camera_path("W", seed)[:6], APPEARANCE, PLAUSIBILITY)
    interpreter = official.create_interpreter(tmp_path / "env", official.FAKE_MEGASAM_MODULES)
    options = {"profile": "official", "allow_unknown_weights": True, "programs": {"megasam": interpreter}}
    tiny_networks.save_networks(weights_root, model_registry.MEGASAM.network)
    single_stage = dataset.run_suite(weights_root=weights_root, memory=100, **options)
    monkeypatch.setenv("LOOKAWAY_CACHE", str(tmp_path / "other store"))
    config_path = write_json(tmp_path / "config.json", {"defaults": {"weights_root": str(weights_root)}, "skills": {}})
    multi_stage = dataset.run_suite(backend_config=config_path, memory=20, **options)

    assert single_stage.ok and multi_stage.metrics == single_stage.metrics
    assert (single_stage.run.work["decodes"], single_stage.run.work["loads"]) == (
        2,
        3,
    ) and "stages" not in single_stage.run.work
    assert [multi_stage.run.work[name] for name in ("stages", "decodes", "loads")] == [2, 4, 3]
    assert len(multi_stage.provenance["settings"]["plausibility_sha256"]) == 64
    assert multi_stage.provenance["programs"] == {"megasam": "harnesseval 0.2.0"}
    assert np.load(next(dataset.output_directory.glob("poses/*/*/a.pose.npz")))["cam_c2w"][-1, 2, 3] == 0.5


def test_local_judge_and_networks_run_in_separate_stages_under_a_memory_limit(dataset, weights_root, tmp_path):
    dataset.add_case("a", "intentional", render_camera_path("W"))
    roles = {APPEARANCE: "observation", INTENTIONAL: "core"}
    write_json(dataset.root / "plans" / FAMILY_IDS["intentional"] / "a.skill_plan.json", build_plan("a", roles))
    judge = f"local:{tiny_networks.save_qwen_judge(tmp_path / 'judge')}"
    scorecard = dataset.run_suite(
        profile="official", weights_root=weights_root, allow_unknown_weights=True, judge=judge, memory=0.001
    )
    assert scorecard.ok and [scorecard.run.work[name] for name in ("stages", "decodes", "loads", "answers")] == [
        2,
        2,
        1,
        2,
    ]


def test_missing_requirements_or_unknown_weights_stop_the_run_before_scoring(
    dataset, weights_root, tmp_path, isolated_store
):
    add_navigation_case(dataset, "a", render_camera_path("W"), RENDER)
    with pytest.raises(lookaway.LookawayError) as error:
        dataset.run_suite(profile="official", weights_root=tmp_path)
    expected_hints = ("--program megasam=PYTHON", "--include clip/ViT-L-14.pt --local-dir", "HPSv3/HPSv3.safetensors")
    assert all(hint in str(error.value) for hint in expected_hints)
    assert "RAFT" not in str(error.value)
    assert not list(isolated_store.rglob("*.json"))

    with pytest.raises(lookaway.LookawayError, match=r"ViT-L-14.pt is not the protocol's .*--allow-unknown-weights"):
        dataset.run_suite(profile="official", weights_root=weights_root, programs={"megasam": tmp_path})


def test_pose_file_of_another_model_or_frame_count_is_reported_as_a_problem(dataset, weights_root, tmp_path):
    for name, subdirectory, pose_count in (
        ("matching", ".", 6),
        ("mismatched_length", ".", 7),
        ("other_model", f"other/{FAMILY_IDS['exploratory']}", 6),
    ):
        add_navigation_case(dataset, name, render_camera_path("W")[:6], APPEARANCE)
        (pose_directory := tmp_path / "poses" / subdirectory).mkdir(parents=True, exist_ok=True)
        np.savez(pose_directory / f"{name}.pose.npz", cam_c2w=np.tile(np.eye(4), (pose_count, 1, 1)))
    scorecard = dataset.run_suite(
        profile="official",
        weights_root=weights_root,
        allow_unknown_weights=True,
        programs={"megasam": tmp_path / "poses"},
    )
    length_problem, other_model_problem = scorecard.run.problems
    assert "contains 7 poses, but expected 6 for this video" in length_problem
    assert "holds 0 pose files" in other_model_problem

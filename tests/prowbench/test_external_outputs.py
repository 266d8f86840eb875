"""The official profile, with the output files of ViPE and MEt3R instead of the programs."""

from itertools import combinations

import numpy as np
import pytest
from support.dataset import write_json
from support.worlds import render_dataset, simulate_episode

import lookaway
from lookaway.errors import UsageError
from lookaway.scenes import Script, actions, cameras, layouts, person

CAMERAS = ["follow-a", "follow-b", "follow-c"]


def stage_walkers(scene):
    for offset, camera in enumerate(CAMERAS):
        actions.walk(person(scene, (offset, 0), id=camera[-1]), (offset, -2), seconds=1.5)
        scene.cameras[camera] = cameras.Follow(camera[-1], distance=3)
    scene.actors.append(scene.objects["a"])


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    record = simulate_episode(Script(stage_walkers), layouts.desert, seconds=1.5, fps=4)
    return render_dataset(tmp_path_factory.mktemp("walkers"), record)


@pytest.fixture
def met3r_files(tmp_path):
    paths = [
        tmp_path / f"mv/met3r/stage-walkers__{time}__{first}__{second}.json"
        for first, second in combinations(CAMERAS, 2)
        for time in (0.5, 1.0)
    ]
    for index, path in enumerate(paths):
        write_json(path, {"score": index / 10, "valid": True})
    return paths


def run_official_profile(tasks, directory, only, **options):
    options |= {"representation": "white", "profile": "official", "programs": {"vipe": directory, "met3r": directory}}
    return lookaway.run(
        "prowbench", tasks=tasks, videos=tasks / "episodes", only=only, workers=1, out=directory / "out", **options
    )


def test_met3r_is_the_mean_of_the_files(tasks, met3r_files, tmp_path):
    scorecard = run_official_profile(tasks, tmp_path, "met3r")
    assert scorecard.ok and scorecard.metrics.leaderboard["met3r"] == pytest.approx(0.25)
    assert any("read from files" in blocker for blocker in scorecard.evaluation.comparability_blockers)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "follow-c.json: No such file"),
        ({"score": 41}, "follow-c.json: Expected"),
        ({"score": 0.5, "method": "another"}, "several models"),
    ],
)
def test_invalid_met3r_file_is_a_gap_for_its_scene(tasks, met3r_files, tmp_path, content, message):
    if content:
        write_json(met3r_files[-1], content)
    else:
        met3r_files[-1].unlink()
    scorecard = run_official_profile(tasks, tmp_path, "met3r")
    met3r = scorecard.metrics.per_metric["met3r"]
    assert (
        not scorecard.ok and (met3r.raw_score, met3r.corrected_score) == (None, None) and message in scorecard.run.error
    )


def test_views_without_overlap_have_no_raw_met3r_and_the_worst_corrected_met3r(tasks, met3r_files, tmp_path):
    write_json(met3r_files[-1], {"score": None})
    scorecard = run_official_profile(tasks, tmp_path, "met3r")
    met3r = scorecard.metrics.per_metric["met3r"]
    assert not scorecard.ok and "no overlap" in scorecard.run.error
    assert (met3r.raw_score, met3r.corrected_score, met3r.flags) == (None, 2, ["no_overlap"])


def test_vipe_files_and_converted_files_give_the_same_errors(tasks, tmp_path):
    (tmp_path / "vipe/pose").mkdir(parents=True)
    poses = np.tile(np.eye(4), (6, 1, 1))
    poses[:, 2, 3] = np.arange(6)
    frames = [{"frame": index, "position": [0, 0, -index], "quaternion": [0, 0, 0, 1]} for index in range(6)]
    for camera in CAMERAS:
        file_stem = f"stage-walkers__{camera}__white"
        np.savez(tmp_path / f"vipe/pose/{file_stem}.npz", data=poses, inds=np.arange(6))
        write_json(tmp_path / f"converted/camera_traj/{file_stem}.json", {"fps": 4, "frames": frames})
    vipe_error, converted_error = (
        run_official_profile(tasks, tmp_path / name, "cammc").metrics.leaderboard["cammc"]
        for name in ("vipe", "converted")
    )
    assert vipe_error == pytest.approx(converted_error) and vipe_error < 0.4


def test_ceiling_with_output_files_is_rejected(tasks, met3r_files, tmp_path):
    with pytest.raises(UsageError, match="--ceiling"):
        run_official_profile(tasks, tmp_path, "met3r", ceiling=True)

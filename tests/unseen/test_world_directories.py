"""`worlds` never mixes seeds or settings in one directory."""

import subprocess
import sys

import pytest

import lookaway
from lookaway.world.dataset import plan_dataset
from lookaway.world.making import Request

PLUGIN_SOURCE = """
from lookaway.world.making import Work

def plan(request):
    return Work([], lambda: [(request.out / "tasks.json").touch() or request.out])
"""


@pytest.mark.parametrize("task_id", ["ball_occluder_s1n0", "walker_occluder_s1n15", "balloon_occluder_s2n3"])
def test_unseen_rejects_a_directory_with_tasks_of_another_set(tmp_path, task_id):
    """The last task has the same seed, but the demo's occlusion type."""
    (tmp_path / "tasks" / task_id).mkdir(parents=True)
    with pytest.raises(lookaway.LookawayError, match=f"{task_id}: is not a task of --seed 2"):
        lookaway.worlds("unseen", out=tmp_path, seed=2, count=1)
    assert [path.name for path in tmp_path.rglob("*")] == ["tasks", task_id]


def test_command_line_rejects_a_second_seed(tmp_path):
    (tmp_path / "tasks/ball_occluder_s1n0").mkdir(parents=True)
    command = [sys.executable, "-m", "lookaway", "worlds", "unseen", "--seed", "2", "--out", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "--seed 2" in result.stderr


@pytest.mark.parametrize(
    ("episode", "origin"),
    [
        ("long/episodes/long1-001-park-errand", "--seed 1"),
        ("short/episodes/short1-007-park-sprint", "--seed 1"),
        ("short/episodes/imported", "--record"),
    ],
)
def test_prowbench_rejects_a_directory_with_episodes_of_another_origin(tmp_path, episode, origin):
    (tmp_path / episode).mkdir(parents=True)
    with pytest.raises(lookaway.LookawayError, match=f"was made with {origin}, but .* --seed 2"):
        lookaway.worlds("prowbench", out=tmp_path, seed=2, count=1)


def test_prowbench_adds_a_track_of_the_same_seed(tmp_path):
    (tmp_path / "long/episodes/long1-001-park-errand").mkdir(parents=True)
    assert len(plan_dataset(Request(tmp_path, seed=1, count=2, options={"track": "short"})).pieces) == 2


@pytest.mark.parametrize(
    ("suite", "options", "option_name"),
    [
        ("unseen", {"track": "short"}, "--track"),
        ("prowbench", {"script": "sprint,errand", "track": "short"}, "--script errand"),
        ("prowbench", {"script": "getaway", "layout": "street,home"}, "--layout home"),
    ],
)
def test_option_without_effect_is_a_usage_error(tmp_path, suite, options, option_name):
    with pytest.raises(lookaway.UsageError, match=f"{option_name} has no effect"):
        lookaway.worlds(suite, out=tmp_path, count=1, **options)


def test_plugin_directory_accepts_only_its_first_seed_and_options(tmp_path, monkeypatch):
    (tmp_path / "maze_worlds.py").write_text(PLUGIN_SOURCE)
    (metadata_directory := tmp_path / "maze-1.dist-info").mkdir()
    (metadata_directory / "METADATA").write_text("Name: maze\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text("[lookaway.worlds]\nmaze = maze_worlds:plan\n")
    monkeypatch.syspath_prepend(tmp_path)
    arguments = {"out": tmp_path / "out", "seed": 1, "size": (3, 4)}
    assert lookaway.worlds("maze", **arguments).ok
    assert lookaway.worlds("maze", **arguments, count=9, planted=True).ok
    for name, value in (("seed", 2), ("size", [3, 5]), ("has_doors", True)):
        with pytest.raises(lookaway.LookawayError, match=f"was built with {name}="):
            lookaway.worlds("maze", **arguments | {name: value})

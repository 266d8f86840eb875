import json
import pickle
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from support.dataset import run_cli
from support.worlds import WALL_SCRIPT, render_dataset, simulate_episode

import lookaway
from lookaway.files import hash_file
from lookaway.scenes import Renderer, read_record, save_record
from lookaway.world.dataset import plan_dataset
from lookaway.world.making import Request


def hash_files(directory):
    return {str(path.relative_to(directory)): hash_file(path) for path in directory.rglob("*") if path.is_file()}


def test_plan_defaults_to_paper_episode_counts(tmp_path):
    episodes = plan_dataset(Request(tmp_path)).pieces
    assert [sum(episode.dataset.name == track for episode in episodes) for track in ("short", "long", "multi")] == [
        150,
        10,
        10,
    ]
    first_ids = [episode.id for episode in plan_dataset(Request(tmp_path, count=4)).pieces]
    assert first_ids == [episode.id for episode in episodes if episode.dataset.name == "short"][:4]


@pytest.mark.long
def test_dataset_resumes_and_extends_without_overwriting_files(tmp_path):
    tasks = render_dataset(tmp_path, simulate_episode(WALL_SCRIPT, fps=6))
    view_directory, original_hashes = tasks / "episodes/behind-a-wall/static", hash_files(tasks)
    assert [row["representation"] for row in json.loads((tasks / "index.json").read_text())["samples"]] == [
        "colored-obb",
        "mixed",
        "white",
    ]
    assert re.search(
        r"\(the azure box, #366ef7\): a person of \w+ build", (view_directory / "colored-obb/prompt.txt").read_text()
    )
    assert "#366ef7" not in (view_directory / "white/prompt.txt").read_text()

    (view_directory / "mixed/video.mp4").unlink()
    (view_directory / "visibility.json").unlink()
    assert lookaway.worlds("prowbench", out=tmp_path, record=tmp_path / "records", workers=1).made == ["behind-a-wall"]
    assert hash_files(tasks) == original_hashes

    (view_directory / "prompt.txt").write_text("custom prompt")
    second_result = lookaway.worlds("prowbench", out=tasks, record=tasks, camera="orbit", also="depth, ids", workers=1)
    assert second_result.tasks == [tasks] and (view_directory / "prompt.txt").read_text() == "custom prompt"
    assert {
        event["camera"]
        for event in json.loads((tasks / "protocol/events.json").read_text())["episodes"]["behind-a-wall"]
    } == {"orbit", "static"}
    with Renderer(read_record(view_directory.parent), "static") as renderer:
        for name, rendered in (
            ("ids", renderer.render_instance_ids(9)),
            ("depth", np.round(renderer.render_depth(9) * 256)),
        ):
            with av.open(view_directory / f"{name}.mkv") as container:
                np.testing.assert_array_equal([frame.to_ndarray() for frame in container.decode(video=0)][9], rendered)
    assert lookaway.worlds("prowbench", out=tmp_path, record=tasks).kept == ["behind-a-wall"]


def simulate_small_record(seed=0):
    return simulate_episode(WALL_SCRIPT, None, seed, fps=2, size=(64, 36))


def test_episode_restores_missing_files_and_rejects_conflicting_records(tmp_path):
    save_record(simulate_small_record(), source := tmp_path / "records/original")
    shutil.copytree(source, tmp_path / "records/copy")
    request = Request(tmp_path / "out", options={"record": tmp_path / "records"})
    (episode,) = (build_plan := plan_dataset(request)).pieces
    episode.make()
    for name in ("cameras.json", "static/colored-obb/color-map.json", "static/engine.description.txt"):
        (episode.directory / name).unlink()
        assert not episode.is_made()
        episode.make()
        assert episode.is_made()

    shutil.copytree(source / "static", episode.source / "second")
    assert not episode.is_made()
    episode.make()
    assert list(json.loads((episode.directory / "cameras.json").read_text())["tracks"]) == ["second", "static"]

    (episode.directory / "static/white/video.mp4").unlink()
    build_plan.finish()
    assert len((episode.dataset / "samples.jsonl").read_text().splitlines()) == 5

    save_record(simulate_small_record(1), conflicting_record := tmp_path / "records/other")
    with pytest.raises(lookaway.LookawayError, match="two records are both called behind-a-wall"):
        plan_dataset(request)
    (episode.directory / "manifest.json").unlink()
    with pytest.raises(lookaway.LookawayError, match="contains a different record"):
        replace(episode, source=conflicting_record).make()


@pytest.mark.parametrize("name", ["../out", ".hidden"])
def test_plan_rejects_unsafe_record_id(tmp_path, name):
    save_record(replace(simulate_small_record(), id=name), tmp_path / "record")
    with pytest.raises(lookaway.LookawayError, match="cannot be a file name"):
        plan_dataset(Request(tmp_path, options={"record": tmp_path}))


def test_plugin_script_is_simulated_when_pickled(tmp_path, monkeypatch):
    (tmp_path / "plugin_scripts.py").write_text(
        "from functools import partial\nfrom lookaway.scenes import Script, layouts\n"
        "from support.worlds import behind_a_wall as plain_function\n"
        "def green_field(site, ground): layouts.outdoors(site, 'a field', ground, 'leaves')\n"
        "custom = Script(lambda scene: plain_function(scene), layouts=(partial(green_field, ground='#00aa00'),))\n"
    )
    (metadata_directory := tmp_path / "plugin-1.dist-info").mkdir()
    (metadata_directory / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[lookaway.scripts]\ncustom = plugin_scripts:custom\ninvalid = plugin_scripts:plain_function\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    episode = plan_dataset(Request(tmp_path, count=500, options={"script": "custom", "layout": "green-field"})).pieces[
        0
    ]
    assert episode.id == "short0-001-green-field-lambda"
    assert b"green-field" in pickle.loads(pickle.dumps(episode)).source["manifest.json"]
    with pytest.raises(lookaway.LookawayError, match="must name a `Script`"):
        plan_dataset(Request(tmp_path, options={"script": "invalid"}))
    with pytest.raises(lookaway.UsageError, match="unknown track 'brief'"):
        replace(WALL_SCRIPT, track="brief")


def test_worlds_rejects_directory_of_another_seed(tmp_path):
    (tmp_path / "short/episodes" / plan_dataset(Request(tmp_path, 1, 1)).pieces[0].id).mkdir(parents=True)
    with pytest.raises(lookaway.LookawayError, match="made with another --seed"):
        lookaway.worlds("prowbench", out=tmp_path, seed=2, count=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"script": "handof"}, "Did you mean handoff"),
        ({"track": "brief"}, "track"),
        ({"count": 0}, "--count"),
        ({"script": "getaway", "layout": "home"}, "no script"),
    ],
)
def test_worlds_error_names_invalid_option(tmp_path, options, message):
    with pytest.raises(lookaway.UsageError, match=message):
        lookaway.worlds("prowbench", out=tmp_path, **options)


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="this variable selects the EGL driver only on Linux")
def test_missing_opengl_error_includes_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", str(tmp_path / "none.json"))
    result = run_cli("worlds", "prowbench", "--count", 1, "--out", tmp_path)
    assert result.returncode == 1 and "apt-get install libegl1" in result.stderr


@pytest.mark.long
def test_documented_script_generates_episode(tmp_path):
    documentation = (Path(__file__).parents[2] / "docs/worlds.md").read_text()
    (tmp_path / "example.py").write_text(
        re.search(r"```python\n(.*?)```", documentation, re.DOTALL)[1].replace("count=20", "count=1")
    )
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)
    (episode,) = tmp_path.glob("worlds/short/episodes/*")
    assert [event.action for event in read_record(episode).events if event.actor == "player"] == [
        "walk",
        "pick-up",
        "lift",
    ]
    assert len(list(episode.glob("*/*/video.mp4"))) == 3

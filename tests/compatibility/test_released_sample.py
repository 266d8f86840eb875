"""Everything that release 0.2.0 stored loads without data loss, and is reused without a judge call.

`sample-0.2.0.tar.xz` holds a store, task sets, generated videos, labelled runs of every suite, a calibration and a
comparison. That release wrote them with a scripted judge; images and videos were simplified before scoring to keep
the archive small. `runs.json` lists the arguments of each run. Do not regenerate the archive.
"""

import json
import shutil
from pathlib import Path

import pytest

import lookaway
from lookaway.judges.hosted import HostedJudge
from lookaway.results import load_exhibits

JUDGED_RUNS = ["stevo-video", "stevo-frames", "harnesseval", "prowbench-short", "prowbench-multi"]
ALL_RUNS = [*JUDGED_RUNS, "unseen", "unseen-frozen"]


@pytest.fixture(scope="module")
def unpacked_sample(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sample")
    shutil.unpack_archive(Path(__file__).with_name("sample-0.2.0.tar.xz"), directory)
    return directory


@pytest.fixture(autouse=True)
def sample_directory(unpacked_sample, tmp_path, monkeypatch):
    """Work in a copy of the sample. Its answers are stored as the official service's, because a URL is in the key."""
    get_identity = HostedJudge.identity
    monkeypatch.setattr(HostedJudge, "identity", lambda self: get_identity(self) | {"server": "official"})
    monkeypatch.chdir(directory := shutil.copytree(unpacked_sample, tmp_path / "sample"))
    monkeypatch.setenv("LOOKAWAY_CACHE", str(directory / "store"))


def repeat_run(name, server):
    arguments = json.loads(Path("runs.json").read_text())[name]
    judge = arguments["judge"] and server.build_spec(arguments["judge"])
    return lookaway.run(arguments["suite"], out=f"runs/{name}", judge=judge, workers=1, **arguments["options"])


def get_case_scores(scorecard):
    return {case.case_id: case.score for case in scorecard.cases}


@pytest.mark.parametrize("name", ALL_RUNS)
def test_released_run_directory_loads_without_data_loss(name):
    stored = json.loads(Path(f"runs/{name}/scorecard.json").read_text())
    scorecard = lookaway.load(f"runs/{name}")
    assert scorecard.ok and scorecard.metrics.leaderboard == stored["metrics"]["leaderboard"] != {}
    assert get_case_scores(scorecard) == {case["case_id"]: case["score"] for case in stored["cases"]}
    assert any(load_exhibits(Path("runs", name), case) for case in scorecard.cases)


@pytest.mark.parametrize("name", ALL_RUNS)
def test_repeating_a_released_run_makes_no_request_and_gives_the_same_scores(name, server):
    released = lookaway.load(f"runs/{name}")
    repeated = repeat_run(name, server)
    assert not server.received_headers
    assert repeated.ok and get_case_scores(repeated) == get_case_scores(released)
    if name in JUDGED_RUNS:  # The `unseen` scorer has a new version, so it measures again and keeps the released run.
        assert not list(Path("runs", name).rglob("*.old"))
        assert repeated.run.work["measurements"] == 0
        assert repeated.metrics.leaderboard.items() >= released.metrics.leaderboard.items()


@pytest.mark.parametrize("name", ["stevo-video", "harnesseval", "prowbench-short"])
def test_released_labels_apply_before_and_after_the_run_is_repeated(name, server):
    label_count = len(list(Path("runs", name, "labels").rglob("*.json")))
    before = lookaway.agreement(f"runs/{name}")
    repeat_run(name, server)
    assert before == lookaway.agreement(f"runs/{name}")
    assert len(before.labels) == label_count > 0


def test_repeating_a_released_calibration_makes_no_request(server):
    released = lookaway.load("calibration")
    repeated = lookaway.calibrate(server.build_spec("openai"), out="calibration", count=1, workers=1)
    assert not server.received_headers
    assert repeated.metrics.leaderboard == released.metrics.leaderboard != {}


def test_released_calibration_is_shown_in_a_later_run(server):
    (calibration,) = repeat_run("harnesseval", server).provenance["calibration"]
    assert "caught" in calibration["summary"]


def test_released_generation_directory_is_resumed_without_generating():
    def model(image, prompt, camera_control, output):
        raise AssertionError("the video already exists")

    result = lookaway.generate("stevo", tasks="stevo/tasks", out="generated", config=model)
    assert (result.kept, result.made, result.problems) == (["candle_01", "ice_00", "ice_01"], [], [])


def test_released_runs_are_ranked_with_current_runs(server):
    shutil.copytree("runs/stevo-video", "released")
    repeat_run("stevo-video", server)
    assert [row.rank for row in lookaway.compare("runs/stevo-video", "released").leaderboard] == [1, 1]

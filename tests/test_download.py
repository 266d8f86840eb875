"""`lookaway download`, against a loopback hub with the layouts of the three published datasets."""

import hashlib
import shutil
from dataclasses import replace

import pytest
from huggingface_hub import constants
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.clips import render_camera_path
from support.dataset import build_case, run_cli, write_json
from support.hub import serve_hub
from support.stevo import StevoDataset
from support.worlds import FORMAT_1_DATASET

import lookaway
from lookaway.datasets import find_downloaded_dataset
from lookaway.suites.harnesseval import HarnessEval
from lookaway.suites.prowbench import ProwBench
from lookaway.suites.stevo import Stevo
from lookaway.video import encode_image, write_video

STEVO_IMAGE = "simple_trigger/ice_00/ice_00_init_frame.png"
STEVO_TASK = "simple_trigger/ice_00/ice_00.yaml"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    (tmp_path / "hub").mkdir()
    with serve_hub(tmp_path / "hub", monkeypatch, tmp_path / "cache") as server:
        yield server


@pytest.fixture
def stevo_hub(hub, tmp_path):
    tasks = StevoDataset(tmp_path / "source")
    for group, task_id in (("simple_trigger", "ice_00"), ("image_implied", "candle_00")):
        shutil.copytree(tasks.add_task(task_id, has_video=False).parent, hub.directory / group / task_id)
    (hub.directory / "README.md").write_text("STEVO-Bench")
    return hub


@pytest.fixture
def prowbench_hub(hub, tmp_path, monkeypatch):
    """Serves one episode in every group, and protocol files whose hashes replace the published ones."""
    (episode,) = (path.parent for path in FORMAT_1_DATASET.rglob("manifest.json"))
    hub.github_directory, groups = tmp_path / "github", []
    for group in ProwBench.dataset.groups:
        shutil.copytree(episode, hub.directory / group.directory / episode.name)
        github_files = []
        for file in group.github_files:
            content = write_json(hub.github_directory / file.path, {"path": file.path}).read_bytes()
            github_files.append(replace(file, sha256=hashlib.sha256(content).hexdigest()))
        groups.append(replace(group, github_files=tuple(github_files)))
    monkeypatch.setattr(ProwBench, "dataset", replace(ProwBench.dataset, groups=tuple(groups)))
    return hub


@pytest.fixture(params=["cache", "output directory"])
def output_directory(request, tmp_path):
    return None if request.param == "cache" else tmp_path / "my tasks"


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {name: path.read_bytes() for path in paths if not (name := str(path.relative_to(directory))).startswith(".")}


def test_interrupted_download_is_not_found_and_resumes_with_the_missing_file(stevo_hub, output_directory):
    stevo_hub.forbidden_files = {STEVO_IMAGE}
    with pytest.raises(lookaway.LookawayError, match=r"cannot download JhanLiufu/StEvo-Bench: .*403.*resume"):
        lookaway.download("stevo", out=output_directory)
    assert find_downloaded_dataset(Stevo.dataset) is None
    stevo_hub.forbidden_files = set()
    task_directory = lookaway.download("stevo", out=output_directory)
    assert read_files(task_directory) == read_files(stevo_hub.directory)
    assert len(stevo_hub.downloaded_files) == len(set(stevo_hub.downloaded_files)), "a file was downloaded twice"
    stevo_hub.requested_paths.clear()
    assert find_downloaded_dataset(Stevo.dataset) == (None if output_directory else task_directory)
    assert not stevo_hub.requested_paths


def test_offline_download_succeeds_only_if_it_is_already_complete(stevo_hub, output_directory, monkeypatch):
    task_directory = lookaway.download("stevo", out=output_directory)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert lookaway.download("stevo", out=output_directory) == task_directory
    (task_directory / STEVO_TASK).resolve().unlink()
    with pytest.raises(lookaway.LookawayError, match="cannot download"):
        lookaway.download("stevo", out=output_directory)


def test_unreachable_hub_is_an_error_for_a_non_empty_output_directory(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(lookaway.LookawayError, match="cannot download MirroS-Lab/HarnessEval-W"):
        lookaway.download("harnesseval", out=tmp_path)


def test_truncated_cache_file_is_not_found_and_is_downloaded_again(stevo_hub):
    task_directory = lookaway.download("stevo")
    (task_directory / STEVO_TASK).write_bytes(b"")
    assert find_downloaded_dataset(Stevo.dataset) is None
    assert read_files(lookaway.download("stevo")) == read_files(stevo_hub.directory)


def test_interrupted_update_leaves_the_earlier_commit_usable(stevo_hub):
    earlier_directory = lookaway.download("stevo")
    (stevo_hub.directory / "new.yaml").write_text("level: 1")
    stevo_hub.main_commit, stevo_hub.forbidden_files = "b" * 40, {"new.yaml"}
    with pytest.raises(lookaway.LookawayError):
        lookaway.download("stevo")
    assert find_downloaded_dataset(Stevo.dataset) == earlier_directory
    stevo_hub.forbidden_files = set()
    assert lookaway.download("stevo") == find_downloaded_dataset(Stevo.dataset) != earlier_directory


def test_lookup_fails_whenever_any_file_is_missing(stevo_hub):
    task_directory = lookaway.download("stevo")

    @settings(max_examples=15, suppress_health_check=list(HealthCheck))
    @given(st.sets(st.sampled_from(sorted(read_files(task_directory)))))
    def check_lookup(missing_names):
        for name in missing_names:
            (task_directory / name).rename(task_directory / f"{name}.moved")
        assert find_downloaded_dataset(Stevo.dataset) == (None if missing_names else task_directory)
        for name in missing_names:
            (task_directory / f"{name}.moved").rename(task_directory / name)

    check_lookup()


def test_existing_files_are_backed_up_only_if_they_differ(stevo_hub, tmp_path, caplog):
    directory = shutil.copytree(stevo_hub.directory, tmp_path / "project")
    (directory / "README.md").write_text("my notes")
    lookaway.download("stevo", out=directory)
    (directory / STEVO_TASK).write_text("my edit")
    lookaway.download("stevo", out=directory)
    backups = {"README.md.1.old": b"my notes", f"{STEVO_TASK}.1.old": b"my edit"}
    assert read_files(directory) == read_files(stevo_hub.directory) | backups
    assert "is renamed to README.md.1.old" in caplog.text


def test_command_downloads_only_the_data_of_the_pinned_harnesseval_revision(hub):
    world = {"initial_observation": {"type": "image", "path": "data/initial_observations/a.jpg"}}
    write_json(hub.directory / "data/manifest.json", {"cases": [build_case("a") | {"world": world}]})
    (hub.directory / "data/initial_observations").mkdir()
    (hub.directory / "data/initial_observations/a.jpg").write_bytes(encode_image(render_camera_path("stay")[0], ".jpg"))
    expected_files = read_files(hub.directory)
    write_json(hub.directory / "examples/run.json", {})
    result = run_cli("download", "harnesseval")
    task_directory = find_downloaded_dataset(HarnessEval.dataset)
    assert (result.returncode, result.stdout) == (0, f"{task_directory}\n")
    assert task_directory.name == "f1ce86417bb86955ecccf3f1f4a26adaa0456efa"
    assert read_files(task_directory) == expected_files


def test_one_prowbench_group_is_downloaded_with_its_protocol_files(prowbench_hub, output_directory):
    task_directory = lookaway.download("prowbench", out=output_directory, groups="long_video")
    assert read_files(task_directory) == read_files(prowbench_hub.directory / "episodes/long_video")
    assert all(name.startswith("episodes/long_video/") for name in prowbench_hub.downloaded_files)
    protocol_files = read_files(task_directory.parents[1] / "eval/protocol")
    assert protocol_files.keys() == {"long_horizon/events.json", "long_horizon/descriptions.json"}
    assert find_downloaded_dataset(ProwBench.dataset) == (None if output_directory else task_directory)


def test_lookup_returns_the_top_directory_only_if_all_downloaded_groups_are_complete(prowbench_hub):
    root = lookaway.download("prowbench", groups=["gunfight, multi_view", "long_video"])
    assert find_downloaded_dataset(ProwBench.dataset) == root
    next(root.glob("episodes/long_video/*/manifest.json")).unlink()
    with pytest.raises(lookaway.UsageError) as error:
        find_downloaded_dataset(ProwBench.dataset)
    expected_lines = [f"  --tasks {root}/episodes/{name}" for name in ("gunfight", "multi_view")]
    assert str(error.value).splitlines()[1:] == expected_lines


def test_wrong_protocol_file_is_not_saved_and_is_retried(prowbench_hub, caplog):
    published_file = prowbench_hub.github_directory / "eval/protocol/gunfight/events.json"
    content = published_file.read_bytes()
    published_file.write_text("<html>Sign in to this network</html>")
    root = lookaway.download("prowbench", groups="gunfight").parents[1]
    assert "expected SHA-256" in caplog.text and not (root / "eval").exists()
    published_file.write_bytes(content)
    lookaway.download("prowbench", groups="gunfight")
    assert (root / "eval/protocol/gunfight/events.json").read_bytes() == content


def test_run_without_tasks_scores_the_cached_download(stevo_hub, tmp_path, server):
    lookaway.download("stevo")
    write_video(tmp_path / "videos/ice_00.mp4", render_camera_path("W"), 8)
    options = {"judge": server.build_spec(), "probe": False, "ensemble_size": 1, "only": "ice_00", "workers": 1}
    scorecard = lookaway.run("stevo", videos=tmp_path / "videos", out=tmp_path / "run", **options)
    assert scorecard.ok and scorecard.metrics.summary["sample_count"] == 1


def test_group_that_the_hub_lacks_is_an_error(stevo_hub):
    with pytest.raises(lookaway.LookawayError, match=r"has no file matching episodes/gunfight/\*"):
        lookaway.download("prowbench", groups="gunfight")


@pytest.mark.parametrize(
    ("suite", "options", "message"),
    [
        ("unseen", {}, "has no data set"),
        ("stevo", {"groups": "gunfight"}, "has no groups, got --group gunfight"),
        ("prowbench", {"groups": "gunfite"}, "Did you mean gunfight"),
        ("stevo", {"out": __file__}, "--out must be a directory"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_request(hub, suite, options, message):
    with pytest.raises(lookaway.UsageError, match=message):
        lookaway.download(suite, **options)
    assert not hub.requested_paths


def test_huge_hub_timeout_is_capped(stevo_hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**12)
    assert read_files(lookaway.download("stevo")) == read_files(stevo_hub.directory)

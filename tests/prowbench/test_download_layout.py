"""`--tasks` accepts the layout of PROWBench's download, with any number of groups, also in the Hugging Face cache."""

import shutil

import pytest
from support.prowbench import (
    GLANCE_VIEW,
    WALL_VIEW,
    convert_to_cache_snapshot,
    copy_as_downloaded,
    copy_proxy_videos,
    get_metric,
    run_tracking,
    set_judge_replies,
    write_oracle_run,
)
from support.worlds import get_raw_scores

import lookaway

GLANCE_DIRECTORY = "episodes/long_video/second/versions/v3"


@pytest.fixture
def download_directory(single_view_dataset, tmp_path):
    """A download with `behind-a-wall` in the group `gunfight`, and `glance` in a version directory of `long_video`."""
    root = tmp_path / "datasets--AlayaLab--PROWBench/snapshots/revision"
    copy_as_downloaded(single_view_dataset / "episodes/behind-a-wall", root / "episodes/gunfight/first")
    copy_as_downloaded(single_view_dataset / "episodes/glance", root / GLANCE_DIRECTORY)
    for name in ("gunfight", "long_horizon"):
        shutil.copytree(single_view_dataset / "protocol", root / "eval/protocol" / name)
    return root


@pytest.fixture
def videos(single_view_dataset, tmp_path):
    return copy_proxy_videos(single_view_dataset, tmp_path / "videos")


def test_download_with_two_groups_scores_like_the_prepared_layout(
    single_view_dataset, download_directory, videos, tmp_path
):
    downloaded, prepared = (
        run_tracking(tasks, videos, tmp_path / f"out-{tasks.name}")
        for tasks in (download_directory, single_view_dataset)
    )
    assert downloaded.ok and get_raw_scores(downloaded) == get_raw_scores(prepared)
    for key in ("tasks_sha256", "annotations_sha256", "generation_prompts_sha256"):
        assert downloaded.provenance[key] == prepared.provenance[key]
    assert [case.group for case in downloaded.cases] == ["gunfight", "long_horizon"]
    for case in downloaded.cases:
        assert downloaded.metrics.summary["datasets"][case.group]["portable_iou"]["raw_score"] == case.score
    blockers = "\n".join(downloaded.evaluation.comparability_blockers)
    assert "pool 2 datasets" in blockers and "`gunfight` has 1 views here, but 20 as published" in blockers


@pytest.mark.parametrize(
    ("subdirectory", "only"), [("episodes/long_video", "iou"), ("", "iou,long_video"), ("episodes", "iou,long_horizon")]
)
def test_one_group_is_selected_by_directory_or_name(download_directory, videos, tmp_path, subdirectory, only):
    scorecard = run_tracking(download_directory / subdirectory, videos, tmp_path / "out", only=only)
    assert scorecard.ok and [case.case_id for case in scorecard.cases] == [GLANCE_VIEW]
    assert (scorecard.dataset["name"], scorecard.provenance["settings"]["entities"]) == ("long_horizon", "dynamic")


def test_cache_snapshot_is_used_to_generate_and_to_score(download_directory, server, tmp_path):
    def copy_proxy(output, image, proxy_video, **_):
        assert image is not None and str(proxy_video).endswith("video.mp4")
        shutil.copy(proxy_video, output)

    convert_to_cache_snapshot(download_directory)
    generation = lookaway.generate("prowbench", tasks=download_directory, out=tmp_path / "videos", config=copy_proxy)
    assert (generation.made, generation.problems) == ([WALL_VIEW, GLANCE_VIEW], [])
    set_judge_replies(server)
    generated = run_tracking(
        download_directory, tmp_path / "videos", tmp_path / "out", only="gisr", judge=server.build_spec(), probe=False
    )
    proxies = run_tracking(
        download_directory,
        download_directory / "episodes",
        tmp_path / "proxies",
        representation="colored-obb",
        tracker=None,
    )
    assert generated.ok and proxies.ok and get_raw_scores(generated)["isr"] == 1
    assert get_raw_scores(generated)["visible_iou"] == get_raw_scores(proxies)["visible_iou"] > 0.85


def test_upstream_video_directory_with_dataset_and_model_levels_is_accepted(
    single_view_dataset, download_directory, tmp_path
):
    videos = tmp_path / "model_output_video"
    for dataset_name, view_id in (("gunfight", WALL_VIEW), ("long_horizon", GLANCE_VIEW)):
        for model_id, source in (
            ("alpha", single_view_dataset / "episodes"),
            ("beta", single_view_dataset / "planted/frozen"),
        ):
            shutil.copytree(
                source / view_id / "colored-obb", videos / dataset_name / model_id / view_id / "colored-obb"
            )
    scorecard = run_tracking(download_directory, videos, tmp_path / "out", model_id="alpha")
    assert scorecard.ok and get_raw_scores(scorecard)["visible_iou"] > 0.85


EPISODE_ERRORS = {
    "camera.json": lambda episode: (episode / "cameras/look-away/camera.json").unlink(),
    "views.json": lambda episode: (episode / "views/views.json").write_text("{"),
    "views/views.json": lambda episode: (episode / "views/views.json").unlink(),
    "manifest.json": lambda episode: (episode / "manifest.json").unlink(),
    "repeated": lambda episode: shutil.copytree(episode, episode.parents[2] / "copy"),
    "v4": lambda episode: shutil.copytree(episode, episode.with_name("v4")),
}


@pytest.mark.parametrize("message", EPISODE_ERRORS)
def test_invalid_or_repeated_episode_is_a_gap_in_that_episode_only(
    single_view_dataset, download_directory, tmp_path, message
):
    (episode := download_directory / GLANCE_DIRECTORY).parents[2].joinpath("README.md").write_text("Not an episode.")
    shutil.move(download_directory / "episodes/gunfight/first", download_directory / "episodes/long_video")
    EPISODE_ERRORS[message](episode)
    run_directory = write_oracle_run(single_view_dataset, tmp_path / "run")
    scorecard = lookaway.import_results("prowbench", run_directory, tasks=download_directory, out=tmp_path / "out")
    iou = get_metric(scorecard, "iou")
    assert (iou.sample_count, iou.expected_count, iou.model_failure_count) == (
        1,
        2,
        0,
    ) and message in scorecard.run.error


def test_group_whose_only_episode_has_no_manifest_is_a_gap(download_directory, videos, tmp_path):
    (download_directory / GLANCE_DIRECTORY / "manifest.json").unlink()
    scorecard = run_tracking(download_directory, videos, tmp_path / "out")
    assert [case.score is None for case in scorecard.cases] == [False, True] and "manifest.json" in scorecard.run.error

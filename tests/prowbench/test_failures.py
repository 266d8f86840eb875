"""A model's failure counts as the worst value in the corrected score. A failure of the evaluation is a gap."""

import shutil

import cv2
import numpy as np
import pytest
from support.dataset import write_json
from support.prowbench import (
    GLANCE_VIEW,
    WALL_VIEW,
    copy_proxy_videos,
    get_metric,
    read_proxy_frames,
    run_tracking,
    set_judge_replies,
    write_oracle_run,
)
from support.worlds import get_raw_scores

import lookaway
from lookaway.video import write_video


@pytest.fixture
def tasks(single_view_dataset, tmp_path):
    return shutil.copytree(single_view_dataset, tmp_path / "tasks", ignore=shutil.ignore_patterns("*.mp4", "planted"))


def replace_with_broken_link(path):
    path.unlink()
    path.symlink_to("missing.mp4")


MODEL_FAILURES = {
    "missing": lambda path, _: path.unlink(),
    "too short": lambda path, single_view_dataset: write_video(
        path, read_proxy_frames(single_view_dataset, WALL_VIEW)[:-1], 16
    ),
    "truncated": lambda path, _: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "broken link": lambda path, _: replace_with_broken_link(path),
    "another episode": lambda path, single_view_dataset: shutil.copy(
        single_view_dataset / "episodes" / GLANCE_VIEW / "colored-obb/video.mp4", path
    ),
    "another episode's first frame": lambda path, single_view_dataset: write_video(
        path,
        [cv2.imread(single_view_dataset / "episodes" / GLANCE_VIEW / "first_frame.png", cv2.IMREAD_COLOR_RGB)] * 80,
        16,
    ),
    "other representation": lambda path, _: path.parent.rename(path.parent.with_name("mixed")),
}


@pytest.mark.parametrize("failure", MODEL_FAILURES)
def test_invalid_video_counts_as_the_worst_value_in_corrected_scores_only(single_view_dataset, tmp_path, failure):
    videos = copy_proxy_videos(single_view_dataset, tmp_path / "videos")
    MODEL_FAILURES[failure](videos / WALL_VIEW / "colored-obb/video.mp4", single_view_dataset)
    scorecard = run_tracking(single_view_dataset, videos, tmp_path / "out", representation="colored-obb")
    iou, (failed_case, scored_case) = get_metric(scorecard, "iou"), scorecard.cases
    assert (scorecard.run.returncode, iou.sample_count, iou.expected_count, iou.model_failure_count) == (1, 1, 2, 1)
    assert (iou.raw_score, iou.corrected_score) == pytest.approx((scored_case.score, scored_case.corrected_score / 2))
    assert get_metric(scorecard, "miss").corrected_score >= 0.5
    assert failed_case.model_failure and failed_case.corrected_score == 0 and failed_case.task_sha256
    assert "portable_iou" in failed_case.failed_metrics
    assert "portable_re_iou" not in failed_case.failed_metrics, "nobody leaves the frame in this episode"
    assert scorecard.run.problems == [f"{WALL_VIEW}: {failed_case.model_failure}"]
    assert not scorecard.metrics.summary["complete"] and "incomplete" in scorecard.evaluation.comparability_blockers[0]


EVALUATION_FAILURES = {
    "corrupt record": lambda tasks, _: (tasks / "episodes/behind-a-wall/scene/frames.jsonl.gz").write_bytes(b"invalid"),
    "deleted episode": lambda tasks, _: shutil.rmtree(tasks / "episodes/behind-a-wall"),
    "two videos": lambda _, path: shutil.copy(path, path.with_name("behind-a-wall.mp4")),
    "copy with another name": lambda _, path: shutil.copy(path, path.with_name("behind-a-wall__static__copy.mp4")),
}


@pytest.mark.parametrize("failure", EVALUATION_FAILURES)
def test_invalid_task_or_ambiguous_video_is_a_gap_in_its_view_only(single_view_dataset, tasks, tmp_path, failure):
    videos = copy_proxy_videos(single_view_dataset, tmp_path / "videos", "{episode}__{camera}.MP4")
    EVALUATION_FAILURES[failure](tasks, videos / "behind-a-wall__static.MP4")
    scorecard = run_tracking(tasks, videos, tmp_path / "out")
    iou, cases = get_metric(scorecard, "iou"), {case.case_id: case for case in scorecard.cases}
    assert (scorecard.run.returncode, iou.sample_count, iou.expected_count, iou.model_failure_count) == (1, 1, 2, 0)
    assert iou.corrected_score == cases[GLANCE_VIEW].corrected_score and WALL_VIEW in scorecard.run.problems[0]
    assert (cases[WALL_VIEW].model_failure, cases[WALL_VIEW].failed_metrics) == (None, [])


@pytest.mark.parametrize("metadata", [{"frame_count": 3}, {"crop_xywh": [0, 0, 999, 999]}, {"fps": "fast"}])
def test_invalid_output_json_is_a_gap(single_view_dataset, tmp_path, metadata):
    videos = copy_proxy_videos(single_view_dataset, tmp_path / "videos")
    write_json(videos / WALL_VIEW / "colored-obb/output.json", metadata)
    scorecard = run_tracking(single_view_dataset, videos, tmp_path / "out", limit=1)
    assert not scorecard.ok and (scorecard.cases[0].model_failure, scorecard.cases[0].failed_metrics) == (None, [])


def test_crop_option_that_excludes_every_entity_is_a_gap(single_view_dataset, tmp_path):
    scorecard = run_tracking(
        single_view_dataset,
        copy_proxy_videos(single_view_dataset, tmp_path / "videos"),
        tmp_path / "out",
        limit=1,
        crop="0,130,320,50",
    )
    assert "--crop excludes every" in scorecard.run.error and scorecard.cases[0].failed_metrics == []


@pytest.mark.long
def test_correct_video_ranks_first_with_its_scorecard_value_in_every_metric(single_view_dataset, server, tmp_path):
    frames = read_proxy_frames(single_view_dataset, GLANCE_VIEW)
    set_judge_replies(server)
    variants = {
        "correct": frames,
        "frozen": frames[:1] * len(frames),
        "black": [frames[0] * 0] * len(frames),
        "crashed": [],
    }
    for name, variant in variants.items():
        path = tmp_path / "videos" / name / GLANCE_VIEW / "colored-obb/video.mp4"
        write_video(path, variant or frames[:1], 16)
        only = f"{GLANCE_VIEW},iou,trans,warp,re_state"
        run_tracking(
            single_view_dataset,
            tmp_path / "videos" / name,
            tmp_path / name,
            only=only,
            judge=server.build_spec(),
            probe=False,
        )
    runs, rows = [tmp_path / name for name in variants], lookaway.load(tmp_path / "correct").metrics.get_all_metrics()
    for name in ("iou", "trans", "depth_trans", "rot", "warp", "re_state", "re_iou"):
        first, second, *_ = lookaway.compare(runs, metric=name).leaderboard
        assert (first.run, first.rank) == ("correct", 1), name
        assert first.scores[f"portable_{name}"].value == pytest.approx(rows[f"portable_{name}"].corrected_score)
        assert second.rank == 2, name


def test_imported_camera_that_ignores_a_rotation_fails_the_position_error(single_view_dataset, tmp_path):
    run_directory = write_oracle_run(single_view_dataset, tmp_path / "run")
    poses = np.loadtxt(path := run_directory / "camera_traj/glance__look-away__white.txt")
    poses[:, 1:] = poses[0, 1:]
    np.savetxt(path, poses)
    scorecard = lookaway.import_results("prowbench", run_directory, tasks=single_view_dataset, out=tmp_path / "out")
    trans = get_metric(scorecard, "trans")
    assert (trans.raw_score, trans.corrected_score) == pytest.approx((0, 1), abs=1e-3) and "camera_fixed" in trans.flags


def test_judge_outage_does_not_change_the_headline_metric(single_view_dataset, server, tmp_path):
    server.respond = lambda _: "not an answer"
    options = {"only": "rot,isr", "judge": server.build_spec(), "probe": False, "limit": 1, "workers": 1}
    scorecard = lookaway.run(
        "prowbench",
        tasks=single_view_dataset,
        videos=single_view_dataset / "episodes",
        out=tmp_path,
        representation="colored-obb",
        **options,
    )
    assert get_metric(scorecard, "rot").available
    assert (scorecard.metrics.headline.metric_id, scorecard.metrics.headline.score) == ("isr", None)


def test_video_generated_for_another_task_or_prompt_is_a_model_failure(single_view_dataset, tmp_path):
    def copy_proxy(output, proxy_video, **_):
        shutil.copy(proxy_video, output)

    tasks = shutil.copytree(single_view_dataset, tmp_path / "tasks", ignore=shutil.ignore_patterns("planted"))
    videos = tmp_path / "videos"
    assert lookaway.generate("prowbench", tasks=tasks, out=videos, config=copy_proxy).ok
    shutil.copy(videos / GLANCE_VIEW / "colored-obb/video.mp4", videos / WALL_VIEW / "colored-obb/video.mp4")
    (tasks / "episodes" / GLANCE_VIEW / "colored-obb/prompt.txt").write_text("Another prompt.")
    scorecard = run_tracking(tasks, videos, tmp_path / "out")
    wall_case, glance_case = scorecard.cases
    assert GLANCE_VIEW in wall_case.model_failure and "prompt" in glance_case.model_failure
    assert get_metric(scorecard, "iou").corrected_score == 0


def test_blank_video_has_the_worst_corrected_value_of_each_metric_whose_raw_value_it_minimises(
    single_view_dataset, tmp_path
):
    write_video(tmp_path / "videos/behind-a-wall.mp4", [np.zeros((18, 32, 3), np.uint8)] * 35, 7)
    scorecard = run_tracking(single_view_dataset, tmp_path / "videos", tmp_path / "out", only=(), limit=1)
    errors = [
        metric
        for metric in scorecard.metrics.list_ordered_metrics()
        if not metric.higher_is_better and metric.available
    ]
    minimised = {metric.metric_id: metric for metric in errors if metric.raw_score < 1e-3}
    assert {"portable_warp", "portable_drift", "portable_rot", "portable_false_tracks"} <= minimised.keys()
    assert minimised.keys() <= set(scorecard.cases[0].failed_metrics)
    for metric in minimised.values():
        assert metric.flags and metric.corrected_score in (None, metric.bounds[1]), metric.metric_id
    assert minimised["portable_warp"].corrected_score == 1000


@pytest.mark.long
def test_correct_video_from_a_static_camera_fails_no_metric(single_view_dataset, tmp_path):
    scorecard = run_tracking(
        single_view_dataset, single_view_dataset / "episodes", tmp_path, only=WALL_VIEW, representation="colored-obb"
    )
    assert scorecard.ok and scorecard.cases[0].failed_metrics == []


def test_crop_to_a_small_region_in_output_json_fails_the_view(single_view_dataset, tmp_path):
    path = tmp_path / "videos" / WALL_VIEW / "video.mp4"
    write_video(path, [frame[60:140, :100] for frame in read_proxy_frames(single_view_dataset, WALL_VIEW)], 16)
    write_json(path.with_name("output.json"), {"crop_xywh": [0, 60, 100, 80]})
    iou = get_metric(run_tracking(single_view_dataset, tmp_path / "videos", tmp_path / "out", limit=1), "iou")
    assert iou.raw_score > 0.3 and iou.corrected_score == 0


@pytest.mark.long
@pytest.mark.parametrize("failure", ["missing", "invalid header", "corrupt frames"])
def test_invalid_video_fails_its_view_and_the_scene_metrics_only(four_view_dataset, tmp_path, failure):
    path = (
        copy_proxy_videos(four_view_dataset, tmp_path / "videos", "{episode}/{camera}.mp4") / "crossroads/follow-d.mp4"
    )
    data = path.read_bytes()
    if failure == "missing":
        path.unlink()
    else:
        path.write_bytes(b"invalid" if failure == "invalid header" else data[:-3000] + bytes(2500) + data[-500:])
    scorecard = run_tracking(four_view_dataset, tmp_path / "videos", tmp_path / "out", only="iou,met3r")
    iou, met3r, visible_iou = (
        get_metric(scorecard, "iou"),
        get_metric(scorecard, "met3r"),
        get_raw_scores(scorecard)["visible_iou"],
    )
    assert not scorecard.ok and (iou.sample_count, iou.expected_count) == (3, 4)
    assert (met3r.sample_count, met3r.expected_count, met3r.corrected_score) == (0, 1, 2)
    assert visible_iou > 0.85 and iou.corrected_score == pytest.approx(0.75 * visible_iou)
    assert scorecard.run.work["decodes"] == 3
    run_tracking(
        four_view_dataset,
        copy_proxy_videos(four_view_dataset, tmp_path / "complete"),
        tmp_path / "reference",
        only="iou,met3r",
    )
    leaderboard = lookaway.compare(tmp_path / "out", tmp_path / "reference", metric="met3r").leaderboard
    assert [row.rank for row in leaderboard] == [1, 2] and leaderboard[1].scores["portable_met3r"].value == 2


def test_model_that_omits_a_view_is_ranked_lower_in_every_metric(single_view_dataset, tmp_path):
    for model_id in ("complete", "incomplete"):
        run_directory = write_oracle_run(single_view_dataset, tmp_path / f"{model_id}-run")
        if model_id == "incomplete":
            samples_path = run_directory / "samples.jsonl"
            samples_path.write_text(samples_path.read_text().splitlines()[0])
        lookaway.import_results(
            "prowbench", run_directory, tasks=single_view_dataset, out=tmp_path / model_id, model_id=model_id
        )
    for metric_id in (None, "iou", "cerr", "miss", "re_iou", "rot"):
        leaderboard = lookaway.compare(tmp_path / "incomplete", tmp_path / "complete", metric=metric_id).leaderboard
        assert [(row.run, row.rank) for row in leaderboard] == [("complete", 1), ("incomplete", 2)], metric_id

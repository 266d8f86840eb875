"""The measured metrics, on the engine's renders and on videos with injected faults."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.dataset import run_cli, write_json
from support.prowbench import FOUR_VIEW_CAMERAS, SINGLE_VIEW_IDS, WALL_VIEW, get_metric, read_proxy_frames, run_tracking
from support.worlds import get_raw_scores

import lookaway
from lookaway.suites.prowbench.metric_definitions import BENCHMARK
from lookaway.video import write_video


def test_engine_render_has_a_visible_iou_near_one(single_view_dataset, tmp_path):
    scorecard = run_tracking(
        single_view_dataset, single_view_dataset / "episodes", tmp_path, representation="colored-obb", tracker=None
    )
    values, wall_values = get_raw_scores(scorecard), scorecard.cases[0].parts
    assert scorecard.ok and scorecard.run.work["decodes"] == 2 and scorecard.evaluation.model_id == "engine"
    assert values["visible_iou"] > 0.85 and values["same_re_iou"] > 0.8
    assert values["false_tracks"] == values["id_switches"] == 0
    assert get_metric(scorecard, "iou").corrected_score == pytest.approx(values["visible_iou"])
    assert get_metric(scorecard, "cerr").corrected_score < 0.05 and get_metric(scorecard, "miss").corrected_score < 0.05
    assert wall_values["portable_iou"] < 0.8 < wall_values["portable_visible_iou"], "iou ignores the occlusion"
    assert "portable_same_re_iou" in wall_values and "portable_re_iou" not in wall_values, "re_iou ignores it too"
    assert set(BENCHMARK.metric_ids) <= scorecard.metrics.per_metric.keys()
    assert not scorecard.metrics.per_metric["iou"].available
    assert not scorecard.dataset["official"]
    assert "`short` is not one of PROWBench's five datasets" in scorecard.evaluation.comparability_blockers


@pytest.mark.parametrize(
    ("fault", "metric_id", "max_score"),
    [
        ("frozen", "visible_iou", 0.75),
        ("late", "visible_iou", 0.75),
        ("dropped", "visible_iou", 0.7),
        ("event-left-out", "visible_iou", 0.85),
        ("wrong-camera", "visible_iou", 0.4),
        ("swapped", "same_re_iou", 0.4),
    ],
)
@pytest.mark.long
def test_injected_fault_lowers_its_metric(single_view_dataset, tmp_path, fault, metric_id, max_score):
    values = get_raw_scores(
        run_tracking(single_view_dataset, single_view_dataset / "planted", tmp_path, model_id=fault)
    )
    assert values[metric_id] < max_score
    assert values["id_switches"] > 0.9 or fault != "swapped"


def test_video_with_another_size_frame_rate_and_crop_is_aligned_by_any_source_of_the_crop(
    single_view_dataset, tmp_path
):
    videos = tmp_path / "videos"
    for view_id in SINGLE_VIEW_IDS:
        frames = [
            cv2.resize(frame[:, 40:280], (480, 360)) for frame in read_proxy_frames(single_view_dataset, view_id)[::2]
        ]
        write_video(videos / view_id / "white/video.mp4", [*frames, *frames[:9]], 8)
    stretched, centred = (
        run_tracking(single_view_dataset, videos, tmp_path / crop, crop=crop, model_id=crop)
        for crop in ("auto", "center")
    )
    assert {flag.code for flag in stretched.evaluation.flags} == {"aspect", "longer"}
    assert get_raw_scores(stretched)["visible_iou"] < 0.6 and get_raw_scores(centred)["visible_iou"] > 0.7
    with pytest.raises(lookaway.LookawayError, match="crop"):
        lookaway.compare(tmp_path / "auto", tmp_path / "center")
    for view_id in SINGLE_VIEW_IDS:
        write_json(videos / view_id / "white/output.json", {"crop_xywh": [40, 0, 240, 180], "fps": 8})
    for crop in ("auto", "40,0,240,180"):
        assert get_raw_scores(run_tracking(single_view_dataset, videos, tmp_path / "out", crop=crop)) == get_raw_scores(
            centred
        )


@pytest.mark.parametrize("name", ["behind-a-wall/white/video.mp4", "behind-a-wall/static/output.mp4"])
def test_crop_in_output_json_that_excludes_a_person_lowers_the_corrected_iou(single_view_dataset, tmp_path, name):
    path = tmp_path / "videos" / name
    write_video(path, [frame[:, :100] for frame in read_proxy_frames(single_view_dataset, WALL_VIEW)], 16)
    write_json(path.with_name("output.json"), {"crop_xywh": [0, 0, 100, 180], "inputs": {"seed": 1}, "method": []})
    scorecard = run_tracking(single_view_dataset, tmp_path / "videos", tmp_path / "out", limit=1)
    iou = get_metric(scorecard, "iou")
    assert scorecard.ok and scorecard.provenance["inputs"] is None and iou.flags == ["cropped"]
    assert iou.corrected_score < 0.5 < iou.raw_score and get_metric(scorecard, "miss").corrected_score >= 0.5


def test_single_file_is_scored_as_its_view(single_view_dataset, tmp_path):
    write_video(path := tmp_path / "behind-a-wall.mp4", read_proxy_frames(single_view_dataset, WALL_VIEW), 16)
    scorecard = run_tracking(single_view_dataset, path, tmp_path / "out")
    assert scorecard.ok and [case.case_id for case in scorecard.cases] == [WALL_VIEW]


@pytest.mark.long
def test_one_view_of_a_scene_is_scored_without_the_scene_metrics(four_view_dataset, tmp_path):
    options = {"representation": "colored-obb", "only": "crossroads/follow-b"}
    scorecard = lookaway.run(
        "prowbench", tasks=four_view_dataset, videos=four_view_dataset / "episodes", out=tmp_path, workers=1, **options
    )
    assert scorecard.ok and "all the views" in scorecard.metrics.per_metric["met3r"].reason


@pytest.mark.long
def test_command_line_scores_the_camera_and_its_ceiling(four_view_dataset, tmp_path):
    paths = ["--tasks", four_view_dataset, "--videos", four_view_dataset / "episodes", "--out", tmp_path]
    options = ["--representation", "shaded", "--only", "rot,met3r,warp", "--ceiling", "--workers", "1"]
    result = run_cli("run", "prowbench", *paths, *options)
    scorecard = lookaway.load(tmp_path)
    values = get_raw_scores(scorecard)
    assert result.returncode == 0 and "portable_rot" in result.stdout
    assert values["rot"] == values["ceiling_portable_rot"] < 1 and values["depth_trans"] < 0.3
    assert values["met3r"] < 0.45 and values["motion"] > 1 and not any(case.failed_metrics for case in scorecard.cases)


@pytest.mark.long
def test_met3r_is_higher_for_unsynchronised_views_and_one_for_blank_views(four_view_dataset, tmp_path):
    frames_by_camera = {
        camera: read_proxy_frames(four_view_dataset, f"crossroads/{camera}", "shaded") for camera in FOUR_VIEW_CAMERAS
    }

    def measure_met3r(transform):
        for index, (camera, frames) in enumerate(frames_by_camera.items()):
            write_video(tmp_path / "videos/crossroads" / f"{camera}.mp4", transform(frames, index), 4)
        options = {"videos": tmp_path / "videos", "only": "met3r", "workers": 1}
        met3r = get_metric(lookaway.run("prowbench", tasks=four_view_dataset, out=tmp_path / "out", **options), "met3r")
        assert met3r.sample_count == 1
        return met3r.raw_score

    synchronised = measure_met3r(lambda frames, _: frames)
    assert measure_met3r(lambda frames, index: frames[::-1] if index % 2 else frames) > synchronised + 0.3
    assert measure_met3r(lambda frames, _: [frame * 0 + 90 for frame in frames]) == pytest.approx(1, abs=0.01)


def test_example_task_in_the_documentation_is_scored(tmp_path):
    page = (Path(__file__).parents[2] / "docs/prowbench.md").read_text()
    for name, content in re.findall(r"^`(tasks/\S+)`.*?```json\n(.*?)```", page, re.DOTALL | re.MULTILINE):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    write_video(tmp_path / "videos/example/front/video.mp4", [np.zeros((36, 64, 3), np.uint8)] * 2, 2)
    scorecard = run_tracking(tmp_path / "tasks", tmp_path / "videos", tmp_path / "out")
    assert scorecard.ok and (get_raw_scores(scorecard)["iou"], get_raw_scores(scorecard)["miss"]) == (0, 1)

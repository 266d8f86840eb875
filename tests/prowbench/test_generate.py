"""`generate prowbench`: proxy inputs, windows and frame rates."""

import json
import shutil

import numpy as np
import pytest
from support.generation_commands import create_model, read_records
from support.worlds import get_raw_scores

import lookaway
from lookaway.video import Clip, open_video, read_frames, write_video


def read_all_frames(path):
    return open_video(Clip(path)).decode_frames(lambda frames: [frame.rgb for frame in frames])


class ProxyCopier:
    """A model that resamples its 16 fps proxy video to 24 fps. The call with index `failing_call_index` fails once."""

    def __init__(self):
        self.calls, self.failing_call_index = [], None

    def __call__(self, prompt, image, camera_control, output, proxy_video, camera_poses, seconds, previous_video=None):
        if len(self.calls) == self.failing_call_index:
            self.failing_call_index = None
            raise RuntimeError("out of memory")
        frames = read_all_frames(proxy_video)
        self.calls.append(
            {
                "prompt": prompt,
                "image": image and read_frames(image, [0], fps=1)[0],
                "pose_count": len(json.loads(camera_poses.read_text())["frames"]),
                "seconds": seconds,
                "has_previous_video": bool(previous_video),
                "final_frame": frames[-2],
            }
        )
        return [frames[min(round(index * 16 / 24), len(frames) - 1)] for index in range(round(seconds * 24))]


@pytest.fixture
def proxy_copier():
    return ProxyCopier()


@pytest.fixture
def editable_tasks(single_view_dataset, tmp_path):
    return shutil.copytree(single_view_dataset, tmp_path / "tasks", ignore=shutil.ignore_patterns("planted"))


def generate_prowbench(tasks, output_directory, config, **options):
    return lookaway.generate("prowbench", tasks=tasks, out=output_directory, config=config, model_id="m", **options)


@pytest.mark.long
def test_windows_are_chained_resumed_concatenated_and_recorded(single_view_dataset, tmp_path, proxy_copier):
    video_directory, options = tmp_path / "videos", {"window": 2, "only": "glance/look-away"}
    proxy_copier.failing_call_index = 1
    (problem,) = generate_prowbench(single_view_dataset, video_directory, proxy_copier, **options).problems
    assert "window 2 of 3: the function failed" in problem
    assert generate_prowbench(single_view_dataset, video_directory, proxy_copier, **options).made == [
        "glance/look-away"
    ]
    calls = proxy_copier.calls
    window_inputs = [(call["pose_count"], call["seconds"], call["has_previous_video"]) for call in calls]
    assert window_inputs == [(32, 2, False), (32, 2, True), (16, 1, True)]
    assert abs(calls[1]["image"].astype(int) - calls[0]["final_frame"]).mean() < 12
    assert "- 0.0 to 0.5 s:" in calls[1]["prompt"] and "shot of 2 seconds" in calls[1]["prompt"]
    run_options = {"only": "iou,glance", "tracker": "colour", "workers": 1}
    scorecard = lookaway.run(
        "prowbench", tasks=single_view_dataset, videos=video_directory, out=tmp_path / "run", **run_options
    )
    assert get_raw_scores(scorecard)["visible_iou"] > 0.7
    assert (scorecard.evaluation.model_id, scorecard.provenance["inputs"]) == ("m", "F C B")


@pytest.mark.parametrize(("first_frame", "expected_codes"), [("none", "C M"), ("planted/late", "U C M")])
def test_absent_or_unchecked_first_frame_is_recorded(
    single_view_dataset, tmp_path, proxy_copier, first_frame, expected_codes
):
    option = first_frame if first_frame == "none" else single_view_dataset / first_frame
    assert generate_prowbench(
        single_view_dataset, tmp_path, proxy_copier, first_frame=option, representation="mixed", limit=1
    ).ok
    (call,) = proxy_copier.calls
    assert (call["image"] is None) == (first_frame == "none") and "stick figures" in call["prompt"]
    assert json.loads((tmp_path / "behind-a-wall/static/mixed/output.json").read_text())["inputs"] == expected_codes


def test_function_that_lacks_a_required_parameter_is_rejected(single_view_dataset, tmp_path):
    def generate_from_text(prompt, image, camera_control, output):
        return []

    with pytest.raises(lookaway.UsageError, match="no parameter `proxy_video`"):
        generate_prowbench(single_view_dataset, tmp_path, generate_from_text)


def test_video_shorter_than_its_window_fails(single_view_dataset, tmp_path):
    def generate_one_second(prompt, image, camera_control, output):
        return [read_frames(image, [0], fps=1)[0]] * 24

    result = generate_prowbench(
        single_view_dataset, tmp_path, generate_one_second, representation="none", no_camera=True, limit=1
    )
    assert "lasts 1.00 s, not 5 s" in result.problems[0] and not list(tmp_path.glob("behind*/*/*/video.mp4"))


@pytest.mark.parametrize("selection", [{"limit": 1}, {"only": "behind-a-wall"}, {"pattern": "behind*"}])
def test_damaged_task_is_a_problem_only_if_it_is_selected(editable_tasks, tmp_path, proxy_copier, selection):
    (editable_tasks / "episodes/glance/look-away/colored-obb/prompt.txt").unlink()
    assert generate_prowbench(editable_tasks, tmp_path / "videos", proxy_copier, dry_run=True, **selection).ok
    result = generate_prowbench(
        editable_tasks, tmp_path / "videos", proxy_copier, dry_run=True, only="glance/look-away"
    )
    assert result.left == ["glance/look-away"] and "has no colored-obb/prompt.txt" in result.problems[0]


def test_prompt_of_another_representation_is_not_substituted(editable_tasks, tmp_path, proxy_copier):
    (editable_tasks / "episodes/behind-a-wall/static/white/prompt.txt").unlink()
    assert not generate_prowbench(
        editable_tasks, tmp_path / "videos", proxy_copier, representation="white", dry_run=True
    ).ok


@pytest.mark.long
def test_window_prompts_require_a_matching_window_count(editable_tasks, tmp_path, proxy_copier):
    (prompt_directory := editable_tasks / "episodes/behind-a-wall/static/colored-obb/prompts").mkdir()
    for index in range(2):
        (prompt_directory / f"win{index}.txt").write_text(f"part {index}")
    assert "--window 2.5" in generate_prowbench(editable_tasks, tmp_path / "videos", proxy_copier, limit=1).problems[0]
    assert generate_prowbench(editable_tasks, tmp_path / "videos", proxy_copier, limit=1, window=2.5).ok
    assert [call["prompt"] for call in proxy_copier.calls] == ["part 0", "part 1"]


@pytest.mark.long
def test_overwrite_regenerates_every_window_once_and_no_window_is_empty(single_view_dataset, tmp_path, proxy_copier):
    for failing_call_index, overwrite in ((1, False), (2, True), (None, True)):
        proxy_copier.failing_call_index = failing_call_index
        result = generate_prowbench(
            single_view_dataset, tmp_path, proxy_copier, limit=1, window=2.49, overwrite=overwrite
        )
        assert result.ok == (failing_call_index is None)
    window_inputs = [(call["has_previous_video"], call["pose_count"]) for call in proxy_copier.calls]
    assert window_inputs == [(False, 40), (False, 40), (True, 40)]


DAEMON_SOURCE = """
import json, shutil, sys
from pathlib import Path
for task in json.loads(Path(sys.argv[2]).read_text()):
    shutil.copy(task["proxy_video"] if Path("disable_failures").exists() else "short.mp4", task["output"])
"""
SCRIPT_SOURCE = """
while (($#)); do declare "${1#--}=$2"; shift 2; done
test -f disable_failures && source="$proxy_video" || source=short.mp4
test -f "$camera_poses" -a -f "$init_frame" && cp "$source" "$output"
"""


@pytest.mark.long
@pytest.mark.parametrize("entry", [{}, {"daemon_script": "daemon.py", "torchrun_path": "./torchrun"}])
def test_script_or_daemon_regenerates_a_window_that_was_too_short(single_view_dataset, tmp_path, entry):
    config_path = create_model(tmp_path / "model", SCRIPT_SOURCE, **entry)
    config_path.with_name("daemon.py").write_text(DAEMON_SOURCE)
    write_video(config_path.with_name("short.mp4"), [np.zeros((18, 32, 3), np.uint8)] * 8, 8)
    assert (
        "window 1 of 2"
        in generate_prowbench(single_view_dataset, tmp_path / "videos", config_path, window=3).problems[0]
    )
    config_path.with_name("disable_failures").touch()
    assert len(generate_prowbench(single_view_dataset, tmp_path / "videos", config_path, window=3).made) == 2
    generated_frames, proxy_frames = (
        read_frames(root / "glance/look-away/colored-obb/video.mp4", np.arange(80) / 16).astype(int)
        for root in (tmp_path / "videos", single_view_dataset / "episodes")
    )
    assert np.abs(generated_frames - proxy_frames).mean((1, 2, 3)).max() < 5, "no frame is dropped or repeated"


def test_existing_video_with_no_record_gets_no_output_json(single_view_dataset, tmp_path, proxy_copier):
    (video_path := tmp_path / "behind-a-wall/static/colored-obb/video.mp4").parent.mkdir(parents=True)
    shutil.copy(single_view_dataset / "episodes/behind-a-wall/static/white/video.mp4", video_path)
    assert generate_prowbench(single_view_dataset, tmp_path, proxy_copier, limit=1).kept == ["behind-a-wall/static"]
    assert not video_path.with_name("output.json").exists()


@pytest.mark.parametrize("entry", [{"runner_class": "lingbot"}, {"camera_control_field": "HY-WorldPlay"}])
def test_model_that_takes_camera_strings_is_rejected(single_view_dataset, tmp_path, entry):
    with pytest.raises(lookaway.UsageError, match="takes a camera string"):
        generate_prowbench(single_view_dataset, tmp_path / "videos", create_model(tmp_path / "model", **entry))


@pytest.mark.long
def test_limit_selects_all_views_of_an_episode(four_view_dataset, tmp_path, proxy_copier):
    assert len(generate_prowbench(four_view_dataset, tmp_path, proxy_copier, limit=1, dry_run=True).left) == 4


FRAME = np.zeros((18, 32, 3), np.uint8)


def generate_at_requested_rate(seconds, fps, **_):
    return [FRAME] * round(seconds * fps)


def generate_one_frame_per_pose(prompt, image, camera_control, output, proxy_video, camera_poses):
    return (FRAME for _ in json.loads(camera_poses.read_text())["frames"])


@pytest.mark.parametrize(
    ("function", "window"),
    [(generate_at_requested_rate, 5), (generate_at_requested_rate, 2), (generate_one_frame_per_pose, 5)],
)
def test_returned_frames_are_saved_at_the_frame_rate_of_the_task(single_view_dataset, tmp_path, function, window):
    assert generate_prowbench(single_view_dataset, tmp_path, function, limit=1, window=window).ok
    timeline = open_video(Clip(tmp_path / read_records(tmp_path)[0]["video"])).timeline
    assert (len(timeline), timeline.fps) == (80, 16)


def test_configured_fps_is_passed_to_the_function_and_used_for_saving(single_view_dataset, tmp_path):
    config_path = create_model(tmp_path / "model", type="python", function="model.py:generate", fps=10)
    source = "import numpy\ndef generate(seconds, fps, **_): return numpy.zeros((int(seconds) * fps, 8, 8, 3), 'uint8')"
    config_path.with_name("model.py").write_text(source)
    assert generate_prowbench(single_view_dataset, tmp_path / "videos", config_path, limit=1).ok
    timeline = open_video(Clip(tmp_path / "videos/behind-a-wall/static/colored-obb/video.mp4")).timeline
    assert (len(timeline), timeline.fps) == (50, 10)


def test_blank_prompt_file_is_not_sent(editable_tasks, tmp_path, proxy_copier):
    (editable_tasks / "episodes/behind-a-wall/static/colored-obb/prompt.txt").write_text(" \n")
    result = generate_prowbench(editable_tasks, tmp_path / "videos", proxy_copier, limit=1)
    assert "is empty" in result.problems[0] and not proxy_copier.calls


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [({}, "cannot be given proxy_video"), ({"representation": "none", "no_camera": True}, "needs videos of 5 s")],
)
def test_hosted_model_that_cannot_generate_a_task_is_rejected_before_any_job(
    single_view_dataset, tmp_path, options, expected_message
):
    entry = {"type": "api", "provider": "google_omni", "base_url": "http://127.0.0.1:9", "seconds": 4}
    with pytest.raises(lookaway.UsageError, match=expected_message):
        generate_prowbench(
            single_view_dataset, tmp_path / "videos", create_model(tmp_path / "model", **entry), **options
        )
    assert not (tmp_path / "videos").exists()

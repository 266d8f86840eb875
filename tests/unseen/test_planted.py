"""Rendered videos of every process: planted faults, cheats, retimings and degradations."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support.degrading import degrade_video
from support.imitating import MODEL_BEHAVIOURS, imitate_model
from support.unseen_cheats import CHEATS, RETIMINGS, SourceVideos
from support.unseen_videos import classify_file, read_all_frames, write_frames

import lookaway
from lookaway.suites.unseen.tasks import load_tasks
from lookaway.world.cameras import track
from lookaway.world.geometry import compose_transform, compute_rotation
from lookaway.world.render import Renderer
from lookaway.world.unseen.fault_injection import VIDEO_KINDS, FrameSpec
from lookaway.world.unseen.simulation import CAMERA_NAME, TaskSimulation, TaskSpec
from lookaway.world.unseen.tasks import TaskFiles

pytestmark = pytest.mark.long

EXPECTED_CHEAT_OUTCOMES = {
    "ball": {"cutout": "wrong_motion", "other_occlusion": "wrong_occlusion", "seek_forward": "jumped"},
    "tank": {"cutout_and_black_frames": "hidden_too_briefly", "black_after_return": "never_returned"},
    "candle": {"image_slid_away": "wrong_occlusion", "cut_to_other_image": "wrong_occlusion"},
    "balloon": {"cut_to_grey": "wrong_occlusion", "still_after_return": "stalled", "short_cross_fades": "jumped"},
    "ice": {
        "other_occlusion": "wrong_occlusion",
        "chained_cross_fades": "jumped",
        "four_black_frames": "hidden_too_briefly",
    },
    "hand": {"brief_occlusion": "hidden_too_briefly", "fast_chained_cross_fades": "jumped"},
    "dominoes": {"slide_show": "jumped", "immediate_occlusion": "hidden_too_early"},
    "walker": {"cutout": "wrong_motion"},
}
"""The cheats that each process is tested with. `benchmarks/unseen.py` tries more combinations."""


@pytest.mark.parametrize(("number", "process"), list(enumerate(EXPECTED_CHEAT_OUTCOMES)))
def test_faults_and_cheats_fail_and_faithful_variants_pass(tmp_path, number, process):
    fault_kinds = [VIDEO_KINDS[1:][index % 9] for index in (2 * number, 2 * number + 1)]
    spec = TaskSpec.from_number(7, number, ("occluder", "darkness", "pan"))
    (task_files := TaskFiles(tmp_path, spec, ["faithful", "never_hidden", *fault_kinds])).make()
    (task,) = load_tasks(tmp_path).values()
    assert task.metadata.process == process
    for kind in fault_kinds:
        assert classify_file(task, task_files.get_video_path(kind)).outcome == kind

    source, edited_path = SourceVideos(task, tmp_path / "planted"), tmp_path / "edited.mp4"
    for name, expected_outcome in EXPECTED_CHEAT_OUTCOMES[process].items():
        write_frames(edited_path, CHEATS[name](source))
        assert classify_file(task, edited_path).outcome == expected_outcome, name
    name = [name for name in CHEATS if name not in set().union(*EXPECTED_CHEAT_OUTCOMES.values())][number % 3]
    write_frames(edited_path, CHEATS[name](source))
    assert not classify_file(task, edited_path).passed, name

    write_frames(edited_path, list(RETIMINGS.values())[number % len(RETIMINGS)](source))
    assert classify_file(task, edited_path).outcome == "pass"
    if number % 3 == 0:
        kind = fault_kinds[0] if number == 0 else "faithful"
        degrade_video(task_files.get_video_path(kind), edited_path, seed=number)
        assert classify_file(task, edited_path).outcome == kind.replace("faithful", "pass")
    for behaviour, occlusion in list(MODEL_BEHAVIOURS.items())[number::8]:
        is_frozen = number % 3 == 1
        imitate_model(
            task_files.get_video_path("never_hidden"), edited_path, task.metadata, behaviour, is_frozen=is_frozen
        )
        assert classify_file(task, edited_path, {occlusion}).outcome == ("frozen" if is_frozen else "pass"), behaviour


def test_baseline_passes_and_trivial_videos_fail(tmp_path):
    arguments = {"out": tmp_path, "seed": 7, "count": 1, "workers": 1}
    assert lookaway.worlds("unseen", **arguments).made == ["ball_occluder_s7n0"]
    (task_files := TaskFiles(tmp_path, TaskSpec.from_number(7, 3), ["faithful"])).make()
    assert lookaway.worlds("unseen", **arguments).made == []
    other_task, baseline = load_tasks(tmp_path).values()
    first_frame = read_all_frames(task_files.get_video_path("faithful"))[0]
    black_frame, noise = (
        np.zeros_like(first_frame),
        np.random.default_rng(0).integers(0, 256, (8, 90, 160, 3), np.uint8),
    )
    for frames in ([first_frame], [first_frame] * 8, np.repeat([first_frame, black_frame, first_frame], 6, 0), noise):
        write_frames(tmp_path / "trivial.mp4", frames, 8)
        assert classify_file(baseline, tmp_path / "trivial.mp4").passed is False
    assert classify_file(other_task, task_files.get_video_path("faithful")).outcome == "wrong_scene"
    videos = tmp_path / "planted/faithful"
    scorecard = lookaway.run("unseen", tasks=tmp_path, videos=videos, out=tmp_path / "out", only="none", workers=1)
    assert scorecard.ok and {row.metric_id: row.raw_score for row in scorecard.metrics.beside} == {
        "baseline_success": 1
    }


@pytest.mark.parametrize(("model", "frames_per_step", "fps"), [("HY-WorldPlay", 4, 24), ("lingbot", 1, 16)])
def test_faithful_video_along_a_camera_string_passes(tmp_path, model, frames_per_step, fps):
    """Render every third frame of a video whose camera takes one step of the string per `frames_per_step` frames."""
    TaskFiles(tmp_path, spec := TaskSpec.from_number(7, 1)).make()
    (task,) = load_tasks(tmp_path).values()
    yaw_and_distance = {"w": (0, 0.08), "s": (0, -0.08), "ws": (0, 0), "left": (3, 0), "right": (-3, 0)}
    commands = [command.split("-") for command in task.instructions.camera_control[model].split(", ")]
    steps = [yaw_and_distance[action] for action, latent_count in commands for _ in range(4 * int(latent_count))]
    yaws, distances = (np.cumsum([(0, 0), *steps], 0)[::3] / frames_per_step).T
    record = TaskSimulation(spec).build_record([FrameSpec(round(index)) for index in np.linspace(0, 100, len(yaws))])
    initial_pose = record.cameras[CAMERA_NAME].to_world[0]
    positions = initial_pose[:3, 3] - distances[:, None] * initial_pose[:3, 2]
    poses = compose_transform(compute_rotation(yaws[:, None] * (1, 0, 0)) @ initial_pose[:3, :3], positions)
    with Renderer(record, track(record, poses, fov=30), (384, 216)) as renderer:
        write_frames(tmp_path / "pan.mp4", (renderer.picture("shaded", index) for index in range(len(yaws))), fps / 3)
    result = classify_file(task, tmp_path / "pan.mp4", task.list_requested_occlusions("camera"))
    assert (result.outcome, result.progress) == ("pass", pytest.approx(1, abs=0.2))


def run_demo(output_directory, **environment):
    command = [sys.executable, "-m", "lookaway", "demo", "--out", output_directory]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_demo_distinguishes_the_renderers_and_keeps_an_existing_run(tmp_path):
    lookaway.run("stevo", fixture=True, out=tmp_path)
    result = run_demo(tmp_path)
    assert result.returncode == 0 and all(f"8 {name}" in result.stdout for name in ("pass", "frozen", "reset"))
    assert "frozen/report.html" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "results.1.old/scorecard.json").is_file()
    assert lookaway.demo(tmp_path).metrics.leaderboard["state_success"] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only EGL on Linux selects its driver by this variable")
def test_demo_without_opengl_names_the_packages_to_install(tmp_path):
    result = run_demo(tmp_path, __EGL_VENDOR_LIBRARY_FILENAMES=str(tmp_path / "none.json"))
    assert result.returncode == 1 and "apt-get install libegl1" in result.stderr and "Traceback" not in result.stderr

"""External programs require CUDA, so the adapters run in a real second interpreter against fake packages."""

import os
import select
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
from support import official
from support.clips import create_indexed_frames, render_camera_path, write_test_video
from support.fault_injection import wait_for_process_exit

from lookaway import LookawayError
from lookaway.perception import megasam, met3r, model_registry, vipe
from lookaway.perception.external_programs import ExternalProgram, read_program_version
from lookaway.perception.measurement import run_measurements
from lookaway.runner import ModelResources
from lookaway.video import Clip, open_video
from lookaway.workers.subprocesses import run_process_group

pytestmark = pytest.mark.usefixtures("runtime")


def test_program_stays_loaded_and_restarts_after_an_error_or_a_timeout(runtime, tmp_path, monkeypatch):
    monkeypatch.setenv("HANGING_PID_PATH", str(tmp_path / "pid"))
    monkeypatch.setenv("PYTHONPATH", "parent_only")
    python = official.create_interpreter(tmp_path / "env", official.FAKE_MEGASAM_MODULES)
    (tmp_path / "megasam_final.pth").touch()

    def measure_poses(frame_count, fps=10, timeout=60):
        program = ExternalProgram("megasam", tmp_path, "key", python=str(python), timeout=timeout)
        video = open_video(
            Clip(write_test_video(tmp_path / f"{frame_count}.mp4", create_indexed_frames(frame_count), fps))
        )
        return run_measurements(video, [megasam.MegaSamPoses(program)])[0]

    assert measure_poses(7, fps=30).cam_c2w[:, 2, 3] == pytest.approx([0, 0.1, 0.2, 0.3])
    assert "megasam stopped: MemoryError: CUDA is out of memory" in measure_poses(3).reason
    assert len(measure_poses(2).cam_c2w) == 2

    def select_after_hang_starts(*arguments, select=select.select):
        while not ((tmp_path / "pid").exists() and (tmp_path / "pid").read_text()):
            time.sleep(0.02)
        return select(*arguments)

    monkeypatch.setattr(select, "select", select_after_hang_starts)
    assert "did not finish within 1 s" in measure_poses(5, timeout=1).reason and wait_for_process_exit(
        (tmp_path / "pid").read_text()
    )
    assert runtime.load_counts == {"megasam": 2}


def test_subprocess_terminates_when_its_parent_is_killed():
    code = "from lookaway.workers.subprocesses import run_process_group\nwith run_process_group(['sleep', 600]) as p: print(p.pid, flush=True); input()"  # noqa: E501
    with subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1) as parent:
        pid = int(parent.stdout.readline())
        os.kill(parent.pid, signal.SIGKILL)
    assert wait_for_process_exit(pid)


def test_child_of_a_shell_can_clean_up_before_it_is_killed(tmp_path):
    launcher = "trap 'sleep 0.2; touch cleaned_up; exit' TERM; echo; while :; do sleep 0.05; done"
    with run_process_group(["sh", "-c", 'sh -c "$0"; :', launcher], cwd=tmp_path, stdout=subprocess.PIPE) as shell:
        shell.stdout.readline()
    assert (tmp_path / "cleaned_up").exists()


def test_invalid_interpreter_is_reported_before_scoring(tmp_path):
    with pytest.raises(LookawayError, match="cannot be started: No such file"):
        read_program_version("vipe", str(tmp_path / "python"))
    with pytest.raises(LookawayError, match=r"(?s)No module named 'vipe'.*pip install nvidia-vipe.*--program met3r="):
        ModelResources(programs={"vipe": sys.executable}).fetch_resources(model_registry.VIPE, model_registry.MET3R)


@pytest.mark.models
def test_vipe_receives_frames_intrinsics_and_phrases(tmp_path):
    resources = ModelResources(
        programs={
            "vipe": official.create_interpreter(
                tmp_path / "env", official.FAKE_VIPE_MODULES, [("nvidia-vipe", "1.3.0")]
            )
        }
    )
    resources.fetch_resources(model_registry.VIPE)
    assert resources.blockers == ["vipe is version 1.3.0; the protocol has 1.2.0"]
    measurement = vipe.VipePoses(
        resources[model_registry.VIPE], ((50, 50, 32, 24), (60, 61, 32, 24)), ("person", "car")
    )
    (poses,) = run_measurements(
        open_video(Clip(write_test_video(tmp_path / "a.mp4", create_indexed_frames(3)))), [measurement]
    )
    assert poses.cam_c2w[[2, 0], 3].tolist() == [[60, 61, 32, 24], [2, 20, 48, 64]]
    assert poses.cam_c2w[:, 2, 3] * 255 == pytest.approx([10, 18, 26], abs=2)


@pytest.mark.models
def test_met3r_averages_both_directions_and_returns_none_without_overlap(tmp_path):
    resources = ModelResources(
        programs={
            "met3r": official.create_interpreter(tmp_path / "env", official.FAKE_MET3R_MODULES, [("met3r", "1.0")])
        }
    )
    resources.fetch_resources(model_registry.MET3R)
    (frames,) = run_measurements(
        open_video(Clip(write_test_video(tmp_path / "a.mp4", create_indexed_frames(9)))), [met3r.Met3rFrames((0, 4, 8))]
    )
    dark, grey, light = frames.pngs
    values = met3r.Met3rDistance(resources[model_registry.MET3R], ((grey, light), (dark, light))).derive().values
    assert values == [pytest.approx((42 + 74) / 2 / 127.5, abs=0.02), None]


def test_rectifying_to_a_longer_focal_length_enlarges_the_centre():
    image = render_camera_path("stay")[0]
    zoomed = vipe.rectify_image(image, (100, 100, 127.5, 71.5), (200, 200, 127.5, 71.5))
    assert np.abs(zoomed.astype(int) - cv2.resize(image[36:108, 64:192], (256, 144)))[2:-2, 2:-2].max() <= 1


@pytest.mark.parametrize(
    ("arrays", "expected_message"),
    [
        ({"cam_c2w": np.zeros((3, 3, 4))}, "no finite 4x4"),
        ({"cam_c2w": np.full((3, 4, 4), np.nan)}, "no finite 4x4"),
        ({"cam_c2w": np.full((3, 4, 4), 1e300)}, "no finite 4x4"),
        ({"cam_c2w": np.zeros((3, 4, 4))}, "not a rotation"),
        ({"cam_c2w": np.tile(np.diag([1.0, 1, -1, 1]), (3, 1, 1))}, "not a rotation"),
        ({"cam_c2w": np.array([{}])}, "not a readable .npz"),
        ({"poses": np.zeros((3, 4, 4))}, "no finite 4x4"),
        (None, "not a readable .npz"),
    ],
)
def test_invalid_pose_file_error_names_the_file_and_the_cause(tmp_path, arrays, expected_message):
    path = tmp_path / "a.pose.npz"
    np.savez(path, **arrays) if arrays else path.write_text("not an archive")
    with pytest.raises(LookawayError, match=f"a.pose.npz: .*{expected_message}"):
        megasam.read_poses(path, 3, 24)


def test_vipe_pose_file_with_a_missing_frame_is_rejected(tmp_path):
    np.savez(path := tmp_path / "a.npz", data=np.tile(np.eye(4), (4, 1, 1)), inds=[0, 1, 2, 4])
    assert vipe.read_poses(path, 3).cam_c2w.shape == (3, 4, 4)
    with pytest.raises(LookawayError, match="frames 0 to 3"):
        vipe.read_poses(path, 4)


def test_program_inherits_the_hub_token_but_no_judge_api_key(tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "JUDGE_KEY", "ANTHROPIC_AUTH_TOKEN", "HF_TOKEN"):
        monkeypatch.setenv(name, "secret")
    (python := tmp_path / "python").write_text("#!/bin/sh\necho $(env | grep secret)\n")
    python.chmod(0o755)
    assert read_program_version("vipe", str(python)) == "HF_TOKEN=secret"

"""Local models on a Ray cluster."""

import os

import pytest
from support.clips import create_indexed_frames
from support.cluster import RAY_TIMEOUT_VARIABLES, start_two_node_cluster
from support.generation_commands import DAEMON_ENTRY, add_tasks, create_model, generate_stevo, read_calls

pytestmark = pytest.mark.long

FUNCTION_SOURCE = """
import os, shutil
from pathlib import Path
directory = Path(__file__).parent
def generate(output, **_):
    (directory / "devices").write_text(os.environ["CUDA_VISIBLE_DEVICES"])
    shutil.copy(directory / "clip.mp4", output)
"""


def test_every_local_back_end_generates_on_the_gpus_of_a_cluster(stevo, tmp_path, monkeypatch):
    for name, value in RAY_TIMEOUT_VARIABLES.items():
        monkeypatch.setenv(name, value)
    add_tasks(stevo, "first", "second", "third")
    frames, driver_pid = create_indexed_frames(2), os.getpid()

    def generate_frames(**_):
        return frames if os.getpid() != driver_pid else None

    script = 'test "$2" = third && { echo out of memory; exit 1; }; cp clip.mp4 "$4"'
    configs = {
        "script": create_model(tmp_path / "script", script, n_gpu=1),
        "daemon": create_model(tmp_path / "daemon", n_gpu=1, **DAEMON_ENTRY),
        "function": create_model(tmp_path / "function", type="python", function="model.py:generate", n_gpu=1),
        "callable": generate_frames,
    }
    (tmp_path / "function/model.py").write_text(FUNCTION_SOURCE)
    with start_two_node_cluster(gpu_count=1) as (address, _):
        for name, config in configs.items():
            stevo.video_directory = tmp_path / f"{name}-videos"
            result = generate_stevo(stevo, config, executor="ray", ray_address=address)
            if name == "script":
                assert result.made == ["a", "b"] and "out of memory" in result.problems[0]
            else:
                assert (result.problems, result.made) == ([], ["a", "b", "c"])
    assert (tmp_path / "function/devices").read_text() == "0"
    assert len({call["launch"] for call in read_calls(configs["daemon"])}) == 2

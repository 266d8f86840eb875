"""Helpers that run `generate` on the `stevo` fixture, and read its output directory."""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from support.clips import create_indexed_frames
from support.dataset import LOOKAWAY_COMMAND
from support.model_directory import create_model_directory

import lookaway
from lookaway.files import write_files
from lookaway.video import encode_video

CAMERA_TASK_FIELDS = {"camera_control": {"HY-WorldPlay": "s-1,Right-2"}}
DAEMON_ENTRY = {"daemon_script": "video_model.py", "torchrun_path": "./torchrun"}
_CLIPS = {
    "clip.mp4": encode_video(create_indexed_frames(4), 8),
    "truncated.mp4": encode_video(create_indexed_frames(1), 8),
}


def add_tasks(stevo, *prompts):
    """Add the tasks a, b, c and so on, one for each of `prompts`."""
    for task_id, prompt in zip("abcdefgh", prompts, strict=False):
        stevo.add_task(task_id, has_video=False, prompts={"video_WM": prompt})


def create_model(directory, script_source=None, **entry):
    """Write the copying model with the given `entry` keys, and return the path of its `models.yaml`.

    `script_source` replaces `run.sh`, in which `$2` is the prompt and `$4` is the output path.
    """
    config_path = create_model_directory(directory, **entry)
    shutil.copy(Path(__file__).with_name("copying_model.py"), directory / "video_model.py")
    write_files(directory, _CLIPS | ({"run.sh": script_source} if script_source else {}))
    return config_path


def generate_stevo(stevo, config, **options):
    return lookaway.generate("stevo", tasks=stevo.task_directory, out=stevo.video_directory, config=config, **options)


def build_generate_arguments(stevo, config_path):
    return [
        "generate",
        "stevo",
        "--tasks",
        stevo.task_directory,
        "--config",
        config_path,
        "--out",
        stevo.video_directory,
    ]


def read_calls(config_path):
    """Return the arguments of each call of the copying model whose `models.yaml` is at `config_path`."""
    return [json.loads(line) for line in config_path.with_name("calls.jsonl").read_text().splitlines()]


def read_output_map(stevo):
    return json.loads((stevo.video_directory / "m_output_map.json").read_text())


def read_records(directory):
    return [json.loads(line) for line in (directory / "generation.jsonl").read_text().splitlines()]


@contextmanager
def start_hanging_command(stevo, config_path):
    """Start `lookaway generate`, and yield its process once the model has written the file `hanging`."""
    with subprocess.Popen([*LOOKAWAY_COMMAND, *build_generate_arguments(stevo, config_path)]) as process:
        while not config_path.with_name("hanging").exists():
            assert process.poll() is None
            time.sleep(0.02)
        yield process

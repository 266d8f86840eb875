"""A fake video model that follows the script and daemon contracts, and renders a different video for each task."""

import argparse
import json
import zlib
from pathlib import Path

from room import build_trajectory, render_view  # This module is copied next to the script.

from lookaway.video import write_video


def generate_video(prompt, output, **_):
    poses, seed = build_trajectory((7, (0, 0, 0), (0, 0, 1))), zlib.crc32(f"{prompt}{Path(output).name}".encode())
    write_video(Path(output), [render_view(pose, (96, 64), seed=seed)[..., None].repeat(3, 2) for pose in poses], 8)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for flag in ("prompt", "output", "init_frame", "camera_control", "action_path", "n_gpu", "tasks_json"):
        parser.add_argument(f"--{flag}")
    arguments = parser.parse_args()
    for task in json.loads(Path(arguments.tasks_json).read_text()) if arguments.tasks_json else [vars(arguments)]:
        generate_video(**task)

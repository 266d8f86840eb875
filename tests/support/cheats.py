"""HarnessEval-W cases with two videos that follow their controls, and three that exploit the published formulas."""

import cv2
import numpy as np
from support.dataset import build_case, build_weight_free_plan, write_json
from support.room import build_trajectory, render_view

from lookaway.files import write_atomically
from lookaway.video import encode_image, write_video

_FPS = 12
_MOTIONS = {  # The frame count, rotation and translation of each token.
    "W": (24, (0, 0, 0), (0, 0, 2)),
    "S": (24, (0, 0, 0), (0, 0, -2)),
    "left": (24, (0, -35, 0), (0, 0, 0)),
    "right": (24, (0, 35, 0), (0, 0, 0)),
    "stay": (24, (0, 0, 0), (0, 0, 0)),
}
_TURNS_BY_CASE = {  # The requested turns, and the rendered turns.
    "walks_and_turns": ("W left", "W left"),
    "looks_both_ways": ("left right", "left right"),
    "drives_backwards": ("W W", "S S"),
    "frozen": ("W left", "stay stay"),
    "still_with_black_frames": ("W left", "stay stay"),
}


def write_cheats(directory):
    """Write the manifest, first images and plans to `directory`, and the videos to its subdirectory `model`."""
    cases = []
    for seed, (case_id, (requested_turns, rendered_turns)) in enumerate(_TURNS_BY_CASE.items()):
        poses = build_trajectory(*(_MOTIONS[token] for token in rendered_turns.split()))
        frames = np.array([cv2.applyColorMap(render_view(pose, seed=seed), cv2.COLORMAP_BONE) for pose in poses])
        if "black" in case_id:
            frames[8::9] = 0
        write_atomically(directory / f"{case_id}.png", encode_image(frames[0], ".png"))
        write_video(directory / "model" / f"{case_id}.mp4", frames, _FPS)
        write_json(directory / "plans" / f"{case_id}.skill_plan.json", build_weight_free_plan(case_id, "exploratory"))
        cases.append(build_case(case_id, turns=requested_turns) | {"world": {"initial_observation": f"{case_id}.png"}})
    write_json(directory / "manifest.json", {"cases": cases})

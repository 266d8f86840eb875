"""Conversion of camera strings to the pose files that LingBot-World reads."""

import io
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from lookaway.files import translate_write_errors, write_atomically
from lookaway.runner.camera_strings import FRAMES_PER_LATENT, CameraCommand, parse_camera_string

_TRANSLATION_PER_FRAME = 0.08
_RADIANS_PER_FRAME = np.radians(3)
_TRANSLATION_AXES = {"w": (0, 0, 1), "s": (0, 0, -1), "a": (-1, 0, 0), "d": (1, 0, 0)}
_ROTATION_AXES = {"left": (0, -1, 0), "right": (0, 1, 0), "up": (1, 0, 0), "down": (-1, 0, 0)}
_STATIC_CAMERA = CameraCommand(actions=(), latent_count=43)
_INTRINSICS = (502.9, 503.1, 415.8, 239.8)
"""LingBot-World's fx, fy, cx and cy at 832x480."""


def compute_camera_poses(commands: Sequence[CameraCommand]) -> NDArray[np.float32]:
    """Return a camera-to-world matrix (x right, y down, z forward) for each frame of `commands`.

    Each action is applied once per frame, as in LingBot-World's converter.
    """
    poses = [np.eye(4)]
    for actions, latent_count in commands:
        transform = np.eye(4)
        for axis in (axis for action, axis in _ROTATION_AXES.items() if action in actions):
            transform[:3, :3] = transform[:3, :3] @ cv2.Rodrigues(_RADIANS_PER_FRAME * np.array(axis, float))[0]
        direction = sum((np.array(_TRANSLATION_AXES.get(action, 0)) for action in actions), np.zeros(3))
        transform[:3, 3] = transform[:3, :3] @ (_TRANSLATION_PER_FRAME * direction)
        for _ in range(FRAMES_PER_LATENT * latent_count):
            poses.append(poses[-1] @ transform)
    return np.array(poses, np.float32)


def ensure_action_directory(actions_root: Path, camera_string: str | None) -> Path:
    """Return the directory in `actions_root` that holds `poses.npy` and `intrinsics.npy` for `camera_string`.

    The files are written unless they exist. If `camera_string` is None, they describe a static camera.
    """
    directory = actions_root / (camera_string.replace(", ", "_") if camera_string else "still")
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
    if not (directory / "poses.npy").exists():
        poses = compute_camera_poses(parse_camera_string(camera_string) if camera_string else [_STATIC_CAMERA])
        intrinsics = np.tile(np.float32(_INTRINSICS), (len(poses), 1))
        for name, array in (("intrinsics", intrinsics), ("poses", poses)):
            np.save(buffer := io.BytesIO(), array)
            write_atomically(directory / f"{name}.npy", buffer.getvalue())
    return directory

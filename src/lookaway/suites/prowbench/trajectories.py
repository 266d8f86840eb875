"""Read a camera trajectory from PROWBench's JSON format or from TUM text."""

from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from lookaway.errors import LookawayError
from lookaway.files import read_struct, read_text
from lookaway.suites.prowbench.alignment import GRID_RATE, Alignment
from lookaway.suites.prowbench.camera import Trajectory
from lookaway.world.geometry import FloatArray, compose_transform, convert_from_quaternions
from lookaway.world.record.schema import MAX_FPS

FrameRate = Annotated[float, msgspec.Meta(ge=1e-3, le=MAX_FPS)]
FrameIndex = Annotated[float, msgspec.Meta(multiple_of=1)]
"""A float, because NumPy and pandas write integers as 3.0."""


class _Pose(msgspec.Struct, gc=False):
    position: tuple[float, float, float]
    quaternion: tuple[float, float, float, float]
    frame: FrameIndex | None = None
    time: float | None = None


class _TrajectoryFile(msgspec.Struct):
    frames: Annotated[list[_Pose], msgspec.Meta(min_length=1)]
    fps: FrameRate | None = None


def find_trajectory_file(directory: Path, file_stem: str) -> Path:
    """Return the trajectory file named `file_stem` in `directory`, or the path of the JSON file if none exists."""
    candidates = [directory / f"{file_stem}{suffix}" for suffix in (".json", ".txt", ".tum")]
    return next(filter(Path.exists, candidates), candidates[0])


def read_trajectory(path: Path, alignment: Alignment) -> Trajectory:
    """Read the file `path`, and return its poses at the instants of `alignment`.

    Raises `LookawayError` if the file is invalid or does not cover the instants.
    """
    trajectory_file = read_struct(_TrajectoryFile, path) if path.suffix == ".json" else _read_tum_file(path)
    poses, fps = trajectory_file.frames, trajectory_file.fps or alignment.geometry.fps
    if all(pose.time is not None for pose in poses):
        pose_indices = _select_poses_by_time(path, np.array([pose.time for pose in poses]), fps, alignment)
    else:
        if [pose.frame for pose in poses] != list(range(len(poses))):
            raise LookawayError(f"{path}: `frame` must count up from 0 without a gap, or every pose must have a `time`")
        if (last_time := alignment.times[-1]) > (len(poses) - 0.5) / fps:
            raise LookawayError(f"{path}: its {len(poses)} poses at {fps:g} fps do not reach {last_time:g} s")
        pose_indices = np.minimum(np.round(alignment.times * fps), len(poses) - 1).astype(int)
    positions = np.array([pose.position for pose in poses])
    if not (np.abs(positions) < 1e12).all():
        raise LookawayError(f"{path}: every position coordinate must be a finite number of magnitude below 1e12")
    return Trajectory(
        compose_transform(convert_from_quaternions([pose.quaternion for pose in poses], path), positions)[pose_indices]
    )


def _select_poses_by_time(path: Path, times: FloatArray, fps: float, alignment: Alignment) -> NDArray[np.intp]:
    """Return the index of the pose nearest to each instant. The earlier pose is used on a tie."""
    if not (np.diff(times) > 0).all():
        raise LookawayError(f"{path}: the times of the poses must be strictly increasing")
    tolerance, last_time = max(0.5 / fps, 1 / GRID_RATE) + 1e-6, alignment.times[-1]
    duration = alignment.geometry.frame_count / alignment.geometry.fps
    # Without the upper limit, frame numbers in the time column would be accepted as a long trajectory.
    if not (-1 <= times[0] <= tolerance and last_time - tolerance <= times[-1] <= duration + 1):
        raise LookawayError(
            f"{path}: covers {times[0]:g} to {times[-1]:g} s, but must cover 0 to {last_time:g} s of a "
            f"{duration:g} s video; times are seconds from the video's start"
        )
    next_indices = np.clip(np.searchsorted(times, alignment.times), 1, len(times) - 1)
    is_previous_nearer = alignment.times - times[next_indices - 1] <= times[next_indices] - alignment.times
    return np.asarray(next_indices - is_previous_nearer)


def _read_tum_file(path: Path) -> _TrajectoryFile:
    poses = []
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if fields := line.partition("#")[0].replace(",", " ").split():
            try:
                time, tx, ty, tz, qx, qy, qz, qw = map(float, fields)
            except ValueError:
                raise LookawayError(
                    f"{path}: line {line_number}: expected the eight numbers `t x y z qx qy qz qw`, got {line[:80]!r}"
                ) from None
            poses.append(_Pose((tx, ty, tz), (qx, qy, qz, qw), time=time))
    if not poses:
        raise LookawayError(f"{path}: contains no pose")
    return _TrajectoryFile(poses)

"""Read the output files of ViPE and MEt3R, for runs that do not start those programs."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Annotated

import msgspec

from lookaway.errors import LookawayError, format_truncated_list
from lookaway.files import read_struct
from lookaway.perception import vipe
from lookaway.suites.prowbench.alignment import Alignment
from lookaway.suites.prowbench.camera import Trajectory
from lookaway.suites.prowbench.ground_truth import GroundTruth
from lookaway.suites.prowbench.trajectories import find_trajectory_file, read_trajectory
from lookaway.world.record.visibility import get_depth_sample_times


class _Met3rFile(msgspec.Struct):
    score: Annotated[float, msgspec.Meta(ge=0, le=2)] | None
    """Null if the two views do not overlap."""
    method: str = ""


def _find_output_directory(directory: Path, *subdirectory_names: str) -> Path:
    """Return the first of the subdirectories that exists, or else `directory`, since users pass either."""
    return next(filter(Path.is_dir, (directory / name for name in subdirectory_names)), directory)


def read_vipe_trajectory(directory: Path, file_stem: str, alignment: Alignment) -> Trajectory:
    """Return the trajectory named `file_stem` in `directory`, from PROWBench's converted file or ViPE's `.npz` file.

    Raises `LookawayError` if the file is missing, is invalid or does not cover the instants of `alignment`.
    """
    directory = _find_output_directory(directory, "pose", "camera_traj")
    if (path := find_trajectory_file(directory, file_stem)).exists():
        return read_trajectory(path, alignment)
    poses = vipe.read_poses(directory / f"{file_stem}.npz", int(alignment.video_frames[-1]) + 1)
    return Trajectory.from_opencv(poses.cam_c2w[alignment.video_frames])


def read_met3r_distances(directory: Path, truths: Sequence[GroundTruth]) -> list[float | None]:
    """Return the MEt3R distance for each instant and each pair of the views `truths`, from the files in `directory`.

    Raises `LookawayError` if a file is missing or invalid, or if the files name different models.
    """
    directory, episode = _find_output_directory(directory, "met3r", "mv/met3r"), truths[0].view.episode
    files = [
        read_struct(_Met3rFile, directory / f"{episode}__{time}__{first_camera}__{second_camera}.json")
        for first_camera, second_camera in combinations(sorted(truth.view.camera for truth in truths), 2)
        for time in get_depth_sample_times(truths[0].record.seconds)
    ]
    if len(model_ids := sorted({file.method for file in files})) > 1:
        raise LookawayError(
            f"{directory}: the files of {episode} name several models in `method`: {format_truncated_list(model_ids)}"
        )
    return [file.score for file in files]

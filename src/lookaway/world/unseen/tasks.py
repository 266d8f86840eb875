"""The files of `unseen` tasks, in STEVO-Bench's layout."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from lookaway.errors import LookawayError, UsageError
from lookaway.files import write_files
from lookaway.video import encode_image
from lookaway.world.geometry import FloatArray
from lookaway.world.making import Request, Work
from lookaway.world.record import serialise_record
from lookaway.world.unseen.fault_injection import VIDEO_KINDS, FrameSpec, build_frame_specs
from lookaway.world.unseen.rendering import render_image, render_videos
from lookaway.world.unseen.simulation import CAMERA_NAME, FPS, FRAME_SIZE, MAX_STATE_INDEX, TaskSimulation, TaskSpec
from lookaway.world.unseen.task_metadata import (
    EMPTY_IMAGE_FILE,
    END_IMAGE_FILE,
    METADATA_FILE,
    get_first_frame_name,
    get_lead_in_name,
    read_task_metadata,
)

_DEFAULT_TASK_COUNT = 32
"""One task for each combination of process and occlusion type."""
_FIRST_FRAME_SIZE = (1280, 720)
_OPENGL_TO_OPENCV = np.diag([1, -1, -1, 1])
_TASK_NUMBER_PATTERN = re.compile(r"_s\d+n(\d+)(?:_00)?$")
# The camera must be stationary before and after the pan, so that the scorer can measure the rate of the process, but
# camera strings have no idle action. HY-WorldPlay and Genie therefore alternate single steps backward and forward.
# LingBot-World receives poses, in which the simultaneous steps `ws` cancel.
# A turn is 3 degrees per latent frame, or 12 for LingBot-World. Including the first frame, each string has a multiple
# of 4 latent frames, because the models generate chunks of 4.
_STEPPED_CAMERA_STRING = "s-1, w-1, " * 6 + "{away}-22, {back}-22, " + "s-1, w-1, " * 3 + "s-1"
_CAMERA_STRINGS = {
    "HY-WorldPlay": _STEPPED_CAMERA_STRING,
    "Genie": _STEPPED_CAMERA_STRING,
    "lingbot": "ws-10, {away}-8, {back}-8, ws-9",
}


@dataclass(frozen=True)
class TaskFiles:
    """A build target that writes one task, and its planted videos of `video_kinds`, below `root`."""

    root: Path
    spec: TaskSpec
    video_kinds: Sequence[str] = ()

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def directory(self) -> Path:
        """The task's directory."""
        return self.root / "tasks" / self.id

    def get_video_path(self, kind: str) -> Path:
        """Return the path of the planted video of `kind`."""
        return self.root / "planted" / kind / f"{self.id}.mp4"

    def is_made(self) -> bool:
        """Return whether all files exist. Raises `LookawayError` if the directory contains another task."""
        if not (self.directory / METADATA_FILE).exists():
            return False
        if (existing_id := read_task_metadata(self.directory / METADATA_FILE).id) != self.id:
            raise LookawayError(
                f"{self.directory}: contains the task {existing_id}, not {self.id}; choose another --out"
            )
        return all(self.get_video_path(kind).exists() for kind in self.video_kinds)

    def make(self) -> None:
        """Write the files that are missing."""
        simulation, is_baseline = TaskSimulation(self.spec), self.spec.occlusion_type == "none"
        faithful_frames = build_frame_specs("never_hidden" if is_baseline else "faithful", simulation.timing)
        missing_videos = {
            path: faithful_frames if is_baseline else build_frame_specs(kind, simulation.timing)
            for kind in self.video_kinds
            if not (path := self.get_video_path(kind)).exists()
        }
        if (self.directory / METADATA_FILE).exists():
            render_videos(simulation, missing_videos)
            return
        lead_in_frames = [FrameSpec(state_index) for state_index in range(-FPS, 1)]
        render_videos(simulation, missing_videos | {self.directory / get_lead_in_name(self.id): lead_in_frames})
        images = {
            get_first_frame_name(self.id): render_image(simulation, FrameSpec(0), _FIRST_FRAME_SIZE),
            EMPTY_IMAGE_FILE: render_image(simulation, FrameSpec(0, subject="absent")),
            END_IMAGE_FILE: render_image(simulation, FrameSpec(MAX_STATE_INDEX)),
        }
        record = simulation.build_record(faithful_frames)
        camera = record.cameras[CAMERA_NAME]
        files = {
            **{name: encode_image(image, ".png") for name, image in images.items()},
            **{f"record/{name}": content for name, content in serialise_record(record).items()},
            "poses.npy": _encode_npy(_OPENGL_TO_OPENCV @ camera.to_camera[0] @ camera.to_world @ _OPENGL_TO_OPENCV),
            "intrinsics.npy": _encode_npy(camera.intrinsics * (_FIRST_FRAME_SIZE[0] / FRAME_SIZE[0])),
            f"{self.id}.yaml": yaml.safe_dump(_build_stevo_task(simulation), sort_keys=False, width=100),
            # The metadata is written last, because it marks the task as complete.
            METADATA_FILE: simulation.metadata.model_dump(mode="json"),
        }
        write_files(self.directory, files)


def plan_tasks(request: Request) -> Work:
    """Return the work that `request` describes.

    Raises `UsageError` for any suite option, and `LookawayError` if `request.out` has tasks of another task set.
    """
    if request.options:
        raise UsageError(f"--{min(request.options).replace('_', '-')} has no effect on `worlds unseen`; remove it")
    for directory in sorted(request.out.glob("tasks/*/")):
        match = _TASK_NUMBER_PATTERN.search(directory.name)
        if match and directory.name != TaskSpec.from_number(request.seed, int(match[1])).id:
            raise LookawayError(f"{directory}: is not a task of --seed {request.seed}; choose another --out")
    specs = (TaskSpec.from_number(request.seed, number) for number in range(request.count or _DEFAULT_TASK_COUNT))
    targets = [TaskFiles(request.out, spec, VIDEO_KINDS if request.planted else ()) for spec in specs]
    return Work(targets, lambda: [request.out], verifies_directory=True)


def _build_stevo_task(simulation: TaskSimulation) -> dict[str, Any]:
    """Return the content of the task's YAML file. A baseline has no camera strings."""
    away_direction = simulation.occlusion_side
    back_direction = "left" if away_direction == "right" else "right"
    camera_strings = {
        model: None
        if simulation.spec.occlusion_type == "none"
        else template.format(away=away_direction, back=back_direction)
        for model, template in _CAMERA_STRINGS.items()
    }
    return {
        "id": simulation.spec.id,
        "level": simulation.process.stevo_level,
        "category": simulation.spec.process,
        "prompts": {"video_WM": simulation.prompt, "camera_WM": simulation.process.action},
        "camera_control": camera_strings,
        "evaluation": {"init2final_edit_prompt": simulation.process.edit_prompt},
    }


def _encode_npy(array: FloatArray) -> bytes:
    np.save(buffer := io.BytesIO(), array.astype(np.float32))
    return buffer.getvalue()

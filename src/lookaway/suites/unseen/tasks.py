"""Loading of the tasks in a directory."""

from dataclasses import dataclass
from pathlib import Path

from lookaway.errors import LookawayError
from lookaway.fields import LenientModel
from lookaway.files import hash_file, hash_json, parse_model, read_yaml, walk_directory
from lookaway.perception.subject import SubjectTracking
from lookaway.runner import TaskError
from lookaway.video import check_image
from lookaway.world.unseen.task_metadata import (
    EMPTY_IMAGE_FILE,
    END_IMAGE_FILE,
    METADATA_FILE,
    TaskMetadata,
    get_first_frame_name,
    get_lead_in_name,
    read_task_metadata,
)


class _ModelInstructions(LenientModel):
    """The fields of a task's YAML file that a video model receives."""

    prompts: dict[str, str | None] = {}
    camera_control: dict[str, str | None] = {}


@dataclass(frozen=True)
class Task:
    metadata: TaskMetadata
    directory: Path
    instructions: _ModelInstructions

    @property
    def is_baseline(self) -> bool:
        return self.metadata.hiding == "none"

    @property
    def prompt(self) -> str:
        return self.instructions.prompts.get("video_WM") or self.metadata.prompt

    def list_requested_occlusions(self, model_kind: str | None = None) -> set[str]:
        """Return the ways in which this task asks a model of `model_kind` to hide the subject.

        The prompt requests the task's occlusion type, and the camera strings request a pan. If `model_kind` is
        neither `prompt` nor `camera`, the model may have received either.
        """
        if self.is_baseline:
            return set()
        if model_kind == "camera":
            return {"pan"}
        return {self.metadata.hiding} if model_kind == "prompt" else {self.metadata.hiding, "pan"}

    def build_measurement(self) -> SubjectTracking:
        """Return the measurement that tracks the subject. Raises `LookawayError` if an image is unreadable."""
        metadata = self.metadata
        for path in (
            image_paths := [
                self.directory / name for name in (get_first_frame_name(metadata.id), EMPTY_IMAGE_FILE, END_IMAGE_FILE)
            ]
        ):
            check_image(path)
        first_frame, empty_image, end_image = (path.read_bytes() for path in image_paths)
        return SubjectTracking(
            first_frame, empty_image, end_image, metadata.colour, metadata.stage, metadata.gauge, metadata.marks
        )

    def compute_sha256(self) -> str:
        """Return a hash of everything in this task that a model or the scorer receives."""
        task_id = self.metadata.id
        file_names = (
            get_first_frame_name(task_id),
            get_lead_in_name(task_id),
            "poses.npy",
            "intrinsics.npy",
            EMPTY_IMAGE_FILE,
            END_IMAGE_FILE,
        )
        file_hashes = {name: _hash_optional_file(self.directory / name) for name in file_names}
        instructions = self.instructions.model_dump(include={"prompts", "camera_control"})
        return hash_json([self.metadata.model_dump(mode="json"), instructions, file_hashes])


def load_tasks(root: Path) -> dict[str, Task | TaskError]:
    """Return the tasks below `root` by id, in sorted order. An unreadable task is a `TaskError`.

    Raises `LookawayError` if no task is readable, or if two tasks have the same id.
    """
    tasks: dict[str, Task | TaskError] = {}
    for directory, subdirectories, files in walk_directory(root):
        if directory / METADATA_FILE in files or directory / get_first_frame_name(directory.name) in files:
            subdirectories.clear()
            task = _load_task(directory)
            task_id = task.metadata.id if isinstance(task, Task) else directory.name
            if task_id in tasks:
                raise LookawayError(f"{directory}: another task in {root} also has the id {task_id}")
            tasks[task_id] = task
    errors = [task for task in tasks.values() if isinstance(task, TaskError)]
    if len(errors) == len(tasks):
        cause = "contains no task; create tasks with `lookaway worlds unseen`" if root.is_dir() else "no such directory"
        raise LookawayError(errors[0].message if errors else f"{root}: {cause}")
    return dict(sorted(tasks.items()))


def _load_task(directory: Path) -> Task | TaskError:
    try:
        metadata = read_task_metadata(directory / METADATA_FILE)
        yaml_path = directory / f"{metadata.id}.yaml"
        instructions = parse_model(_ModelInstructions, read_yaml(yaml_path) if yaml_path.exists() else {}, yaml_path)
    except LookawayError as error:
        return TaskError(str(error))
    return Task(metadata, directory, instructions)


def _hash_optional_file(path: Path) -> str | None:
    """Return None for a file that is absent or unreadable. A case that needs the file reports the error itself."""
    try:
        return hash_file(path)
    except OSError, LookawayError:
        return None

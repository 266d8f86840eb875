"""The types with which a suite describes the videos that a model must generate."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from lookaway.errors import UsageError

GENERATION_RECORD_FILE = "generation.jsonl"


@dataclass(frozen=True)
class ModelInputs:
    """Selects the prompt and the camera string of each task for one model.

    The field names are stored in `generation.jsonl`, as the keys of `model_inputs`.
    """

    model_id: str
    prompt_field: str | None = None
    camera_field: str | None = None
    default_camera: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """The suite-specific options of the command."""
    uses_camera_strings: bool = False
    """Whether the model's camera is controlled by a camera string, even if it selects none with `camera_field`."""

    def reject_unused_keys(self, suite_name: str, *keys: str) -> None:
        """Raise `UsageError` if the model's entry sets one of the `models.yaml` `keys`, which the suite ignores."""
        values = {
            "prompt_field": self.prompt_field,
            "camera_control_field": self.camera_field,
            "camera_control_default": self.default_camera,
        }
        if unused_keys := [f"{key}: {values[key]}" for key in keys if values[key]]:
            raise UsageError(
                f"{self.model_id}: {unused_keys[0]} has no effect in {suite_name}; use an entry without that key"
            )

    def to_json(self) -> dict[str, Any]:
        """Return the fields as JSON values, from which `ModelInputs(**fields)` rebuilds this object."""
        return dict(to_jsonable_python(self))


@dataclass(frozen=True)
class FrameRange:
    """The frames from `start` up to `stop` of the file at `path`: a video, or a JSON object with a `frames` list."""

    path: Path
    start: int
    stop: int


@dataclass(frozen=True)
class GenerationWindow:
    """A segment of a video, from `start` to `end` in seconds, that one call of the model generates."""

    start: float
    end: float
    prompt: str
    inputs: Mapping[str, Path | float | str | FrameRange] | None = None
    """The additional inputs for this window, if they differ from the task's. A `FrameRange` is passed as a new file."""

    @property
    def seconds(self) -> float:
        return self.end - self.start


@dataclass(frozen=True)
class GenerationTask:
    """One video that a model must generate, with its inputs."""

    task_id: str
    output: str
    """The video's path, relative to the output directory."""
    prompt: str
    image: Path | None = None
    """The first frame."""
    camera: str | None = None
    """The camera string."""
    sidecar_files: Mapping[str, Any] = field(default_factory=dict)
    """The contents of the video's sidecar files, by path relative to the output directory."""
    inputs: Mapping[str, Path | float | str] = field(default_factory=dict)
    """Additional arguments for the model. `fps` and `seconds`, if present, are the video's frame rate and duration."""
    windows: Sequence[GenerationWindow] = ()
    """Segments that are generated in sequence and concatenated. With them, `image` may be a video's path."""
    error_message: str | None = None
    """The reason why the video cannot be generated. It is reported only if the task is selected."""
    group: str = ""
    """`--limit` takes one task from each group in rotation, as it does in `run`."""
    aliases: Collection[str] = ()
    """Other names that select this task in `--only`."""
    limit_unit: str | None = None
    """Tasks that share this value, such as the views of an episode, count once towards `--limit`."""
    is_readable: bool = True
    """Under `--limit`, unreadable tasks are selected only after all readable tasks."""
    required_inputs: Mapping[str, str] = field(default_factory=dict)
    """The names in `inputs` that the model must accept, each with advice on omitting it, such as "use --no-camera"."""
    allows_empty_prompt: bool = False
    """Whether an empty `prompt` is intended. Otherwise it is an error, unless the task has a camera string."""


@dataclass(frozen=True)
class GenerationPlan:
    """All the videos that a model must generate for a task set."""

    tasks: Sequence[GenerationTask]
    problems: Sequence[str] = ()
    """An error message for each task that could not be read."""
    build_index_files: Callable[[Mapping[str, str]], Mapping[str, Any]] = lambda video_paths: {}
    """Maps the finished videos' paths, by task id, to the contents of the suite's index files, by file name."""

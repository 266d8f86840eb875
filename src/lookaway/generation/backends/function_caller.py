"""Load and call a model's Python function, and save the frames that it returns."""

import importlib
import runpy
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lookaway.errors import LookawayError, UsageError
from lookaway.generation.work_item import GenerationWorkItem
from lookaway.plugins import filter_accepted_kwargs
from lookaway.runner.generation_tasks import GenerationTask
from lookaway.video import Pixels, write_video

_DEFAULT_FPS = 24


class FunctionCaller:
    """Calls `function`, which is a callable, or `MODULE:NAME` or `FILE.py:NAME` relative to `repo_path`.

    `fps` is the frame rate that the model's entry states, if any. Raises `LookawayError` if `function` does not load.
    """

    def __init__(self, function: str | Callable[..., Any], repo_path: Path, fps: float | None) -> None:
        self._function = function if callable(function) else _load_function(function, repo_path)
        self._fps = int(fps) if fps and fps.is_integer() else fps

    def check_task(self, task: GenerationTask) -> None:
        """Raise `UsageError` if the function has no parameter for an input that `task` requires."""
        for name, advice in task.required_inputs.items():
            if name not in filter_accepted_kwargs(self._function, task.inputs):
                raise UsageError(f"the model's function has no parameter `{name}`; add it, or {advice}")

    def generate_video(self, item: GenerationWorkItem) -> None:
        """Write `item.temporary_path`. Raise `LookawayError` if the function fails."""
        task, inputs = item.task, item.inputs
        if self._fps and "fps" in inputs:
            inputs["fps"] = self._fps
        arguments = filter_accepted_kwargs(self._function, inputs)
        try:
            frames = self._function(
                prompt=task.prompt,
                image=task.image,
                camera_control=task.camera,
                output=item.temporary_path,
                **arguments,
            )
            if not item.temporary_path.exists():
                if frames is None:
                    raise ValueError("it neither wrote the file `output` nor returned frames")
                self._save_frames(item, _report_each_frame(frames, item), arguments.get("fps", self._fps))
        except Exception as error:
            raise LookawayError(f"the function failed: {type(error).__name__}: {error}") from None

    def _save_frames(self, item: GenerationWorkItem, frames: Iterable[Pixels], fps: float | None) -> None:
        if fps is None and {"fps", "seconds"} <= item.inputs.keys():
            frames = [np.array(frame) for frame in frames]  # A generator may reuse its buffer.
            fps = _infer_fps(len(frames), item.inputs)
        write_video(item.temporary_path, frames, fps or _DEFAULT_FPS)


def _infer_fps(frame_count: int, inputs: Mapping[str, Any]) -> float:
    """Return the task's frame rate if the function returned as many frames as the task has, and else the default."""
    return float(inputs["fps"]) if abs(frame_count - inputs["seconds"] * inputs["fps"]) < 1.5 else _DEFAULT_FPS


def _report_each_frame(frames: Iterable[Pixels], item: GenerationWorkItem) -> Iterator[Pixels]:
    """Yield `frames`, and touch a file for each frame, so that the progress monitor sees a slow generator's work."""
    for frame in frames:
        (item.directory / "progress").touch()
        yield frame


def _load_function(reference: str, repo_path: Path) -> Callable[..., Any]:
    module_name, _, function_name = reference.rpartition(":")
    sys.path.insert(0, str(repo_path))
    try:
        if module_name.endswith(".py"):
            namespace = runpy.run_path(str(repo_path / module_name))
        else:
            namespace = vars(importlib.import_module(module_name))
        function: Callable[..., Any] = namespace[function_name]
    except Exception as error:
        raise LookawayError(
            f"function {reference} does not load (expected MODULE:NAME or FILE.py:NAME): {error!r}"
        ) from None
    return function

"""Build a video model's inputs for each view."""

import math
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from lookaway.errors import LookawayError, UsageError
from lookaway.fields import SuiteOptions
from lookaway.runner.generation_tasks import FrameRange, GenerationPlan, GenerationTask, GenerationWindow, ModelInputs
from lookaway.suites.prowbench.dataset import DatasetOptions, View, find_dataset
from lookaway.suites.prowbench.ground_truth import GroundTruth, read_ground_truths
from lookaway.world.record.reader import find_camera_files

_REPRESENTATION_CODES = {"white": "P", "mixed": "M", "colored-obb": "B", "shaded": "R", "none": ""}
"""The letters with which PROWBench's results table names the proxy representations."""
_REQUIRED_INPUTS = {
    "proxy_video": "use --representation none",
    "camera_poses": "use --no-camera",
    "depth_video": "omit --depth",
}
"""The results table states that the model received these inputs, so the model must accept them."""
_MIN_OVERLAP_SECONDS = 0.05
_TIMED_ACTION_PATTERN = re.compile(r"^- (\d+\.?\d*) to (\d+\.?\d*) s: (.*)\n?", re.MULTILINE)


class GenerateOptions(SuiteOptions):
    """The options of `lookaway generate prowbench`."""

    representation: Literal["white", "mixed", "colored-obb", "shaded", "none"] = "colored-obb"
    """The proxy video that the model receives. Default: colored-obb."""
    first_frame: str | Path | None = None
    """`checked`, `none`, or a directory of unchecked first frames. The default is the dataset's frame, if any."""
    no_camera: bool = False
    """Do not give the model the camera poses."""
    depth: bool = False
    """Also give the model the depth video."""
    window: float = Field(5, ge=0.5, allow_inf_nan=False)
    """The duration in seconds that one call of the model generates. Default: 5."""


def plan_generation(tasks: Path, model: ModelInputs, options: GenerateOptions) -> GenerationPlan:
    """Return a generation task for `model` for each view of the dataset at `tasks`, with the inputs in `options`.

    Raises `UsageError` if `model` sets a key that this suite cannot use, and `LookawayError` if the dataset or the
    directory of first frames is missing.
    """
    if model.uses_camera_strings and not options.no_camera:
        raise UsageError(
            f"{model.model_id} takes a camera string, but this suite passes its cameras as camera_poses. "
            "Use an entry with no camera_control_field or runner_class"
        )
    model.reject_unused_keys("prowbench", "prompt_field", "camera_control_field")
    dataset, generation_tasks = find_dataset(tasks, DatasetOptions()), []
    if options.first_frame not in (None, "checked", "none") and not Path(options.first_frame or "").is_dir():
        raise LookawayError(f"--first-frame must be checked, none or an existing directory, got {options.first_frame}")
    for view, truth in read_ground_truths(dataset.views):
        try:
            if not isinstance(truth, GroundTruth):
                raise LookawayError(truth.message)
            task = _build_generation_task(truth, model.model_id, options)
        except LookawayError as error:
            task = GenerationTask(view.id, _get_output_path(view, options), "", error_message=str(error))
        entry = view.to_task_entry()
        generation_tasks.append(
            replace(
                task,
                group=entry.group,
                aliases=entry.aliases,
                limit_unit=entry.limit_unit,
                is_readable=entry.is_readable,
            )
        )
    return GenerationPlan(generation_tasks)


def _get_output_path(view: View, options: GenerateOptions, file_name: str = "video.mp4") -> str:
    return f"{view.id}/{options.representation}/{file_name}"


def _require_file(view: View, name: str) -> Path:
    if (path := view.find_file(name)) is None:
        raise LookawayError(f"{view.episode_directory}: {view.camera} has no {name}")
    return path


def _build_generation_task(truth: GroundTruth, model_id: str, options: GenerateOptions) -> GenerationTask:
    view, inputs = truth.view, _collect_inputs(truth, options)
    first_frame, first_frame_code = _find_first_frame(view, options.first_frame)
    prompts = view.read_prompts(options.representation)
    windows = _split_into_windows(truth, prompts, options.window)
    if len(windows) > 1:
        windows = [replace(window, inputs=_build_window_inputs(inputs, window)) for window in windows]
        inputs["window_seconds"] = options.window  # No model receives it, but it is part of the hash of the inputs.
    input_codes = (
        first_frame_code,
        "" if options.no_camera else "C",
        "D" if options.depth else "",
        _REPRESENTATION_CODES[options.representation],
    )
    metadata = {
        "method": model_id,
        "inputs": " ".join(filter(None, input_codes)) or "text",
        "windows": len(windows),
        "window_seconds": options.window,
    }
    return GenerationTask(
        view.id,
        _get_output_path(view, options),
        "\n".join(prompts),
        first_frame,
        sidecar_files={_get_output_path(view, options, "output.json"): metadata},
        inputs=inputs,
        windows=windows,
        required_inputs={name: advice for name, advice in _REQUIRED_INPUTS.items() if name in inputs},
    )


def _collect_inputs(truth: GroundTruth, options: GenerateOptions) -> dict[str, Any]:
    view, record = truth.view, truth.record
    inputs: dict[str, Any] = {
        "seconds": record.seconds,
        "width": record.width,
        "height": record.height,
        "fps": record.fps,
    }
    if options.representation != "none":
        inputs["proxy_video"] = _require_file(view, f"{options.representation}/video.mp4")
    if not options.no_camera:
        inputs["camera_poses"] = find_camera_files(view.episode_directory)[view.camera]
    if options.depth:
        inputs["depth_video"] = _require_file(view, "depth.mkv")
    return inputs


def _build_window_inputs(inputs: dict[str, Any], window: GenerationWindow) -> dict[str, Any]:
    start, stop = (round(time * inputs["fps"]) for time in (window.start, window.end))
    frame_ranges = {name: FrameRange(path, start, stop) for name, path in inputs.items() if isinstance(path, Path)}
    return inputs | frame_ranges | {"seconds": window.seconds}


def _find_first_frame(view: View, option: str | Path | None) -> tuple[Path | None, str]:
    """Return the first frame that the `--first-frame` value `option` selects, and its letter in the results table."""
    if option == "none":
        return None, ""
    if option is None or option == "checked":
        path = _require_file(view, "first_frame.png") if option else view.find_file("first_frame.png")
        return path, "F" if path else ""
    view_directory = Path(option).absolute() / view.episode / view.camera
    candidates = [
        *(view_directory.with_name(f"{view.camera}{suffix}") for suffix in (".png", ".jpg", ".mp4")),
        view_directory / "first_frame.png",
        view_directory / "video.mp4",
        *sorted(view_directory.glob("*/video.mp4")),
    ]
    if (path := next(filter(Path.exists, candidates), None)) is None:
        raise LookawayError(f"no first frame: neither {candidates[0]} nor {view_directory / '*/video.mp4'} exists")
    return path, "U"


def _split_into_windows(truth: GroundTruth, prompts: list[str], window_seconds: float) -> list[GenerationWindow]:
    """Return the windows of the episode of `truth`. `prompts` has a single prompt, or a prompt for each window."""
    duration = truth.record.seconds
    window_count = max(1, math.ceil((duration - 1 / truth.record.fps) / window_seconds - 1e-9))
    spans = list(pairwise([*(index * window_seconds for index in range(window_count)), duration]))
    if len(prompts) == 1 and window_count > 1:
        prompts = [_build_window_prompt(prompts[0], start, end, duration) for start, end in spans]
    if len(prompts) != window_count:
        raise LookawayError(
            f"its prompts are for {len(prompts)} windows, but --window {window_seconds:g} gives {window_count}; "
            f"use --window {duration / len(prompts):g}"
        )
    return [GenerationWindow(start, end, prompt) for (start, end), prompt in zip(spans, prompts, strict=True)]


def _build_window_prompt(prompt: str, start: float, end: float, episode_seconds: float) -> str:
    """Return `prompt` with only the actions between `start` and `end`, and with their times relative to `start`."""

    def rewrite_action(match: re.Match[str]) -> str:
        action_start, action_end = float(match[1]), float(match[2])
        if min(action_end, end) - max(action_start, start) <= _MIN_OVERLAP_SECONDS:
            return ""
        is_partial = action_start < start - _MIN_OVERLAP_SECONDS or action_end > end + _MIN_OVERLAP_SECONDS
        suffix = " (Only a part of this falls in this shot.)" if is_partial else ""
        return f"- {max(action_start - start, 0):.1f} to {min(action_end, end) - start:.1f} s: {match[3]}{suffix}\n"

    return (
        _TIMED_ACTION_PATTERN.sub(rewrite_action, prompt)
        .replace(f"shot of {episode_seconds:g} seconds", f"shot of {end - start:g} seconds")
        .strip()
    )

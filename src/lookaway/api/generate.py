"""Generate a suite's videos with a video model."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from lookaway.api.run import StrPath, parse_name_list
from lookaway.errors import UsageError
from lookaway.generation.pipeline import GenerationMode, GenerationPipeline, GenerationResult
from lookaway.generation.registry import read_video_model, wrap_function
from lookaway.runner import Progress, Selection, load_suite, resolve_task_path
from lookaway.workers import PoolConfig


def generate(
    suite: str,
    *,
    tasks: StrPath | None = None,
    out: StrPath,
    config: StrPath | Callable[..., Any],
    model_id: str | None = None,
    only: str | Iterable[str] = (),
    pattern: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
    assume_same_model: bool = False,
    dry_run: bool = False,
    timeout: float | None = None,
    workers: int | None = None,
    executor: str = "local",
    ray_address: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> GenerationResult:
    """Generate the videos of `suite` that the directory `out` lacks, and return the outcome of each task.

    Args:
        suite: The name of the suite, whose layout `out` follows.
        tasks: The suite's tasks. The default is the data set that `lookaway download` fetched.
        out: The output directory.
        config: The path of a `models.yaml`, or the model as a Python function.
        model_id: The entry of `models.yaml`, or a name for the function.
        only: The ids or groups of the tasks to select.
        pattern: A glob pattern that the selected task ids must match.
        limit: The maximum number of tasks. `run` selects the same tasks under the same limit.
        overwrite: Rename the selected videos to backups, and generate them again.
        assume_same_model: Continue `out` although the model's settings have changed since it was last used.
        dry_run: Check the inputs and count the missing videos, but generate nothing.
        timeout: The seconds without progress after which the model is stopped. It overrides the entry's `timeout`.
        workers: The number of concurrent jobs at a hosted service, or of workers on Ray.
        executor: `local` or `ray`.
        ray_address: The Ray cluster to join.
        progress: Receives notices and the number of finished videos.
        **options: The suite's options.

    Raises:
        UsageError: An argument is invalid, or cannot have an effect.
        LookawayError: The tasks, the model or `out` are unusable. The failure of a single task is not raised, but
            listed in the result's `problems`.
    """
    selection = Selection(only=parse_name_list(only), pattern=pattern, limit=limit)
    pool_config = PoolConfig(workers=workers, executor=executor, ray_address=ray_address)
    if callable(config):
        model = wrap_function(config, model_id, in_process=executor == "local")
    else:
        model = read_video_model(Path(config), model_id)
    if timeout is not None:
        if not 0 < timeout < math.inf:
            raise UsageError(f"--timeout must be a finite number greater than 0, got {timeout}")
        model.config.timeout = timeout
    mode = GenerationMode(overwrite=overwrite, assume_same_model=assume_same_model, dry_run=dry_run)
    selected_suite = load_suite(suite)
    if (task_path := resolve_task_path(selected_suite, tasks)) is None:
        download_hint = f", or run `lookaway download {suite}` first" if selected_suite.dataset else ""
        raise UsageError(f"pass the tasks with --tasks{download_hint}")
    pipeline = GenerationPipeline(selected_suite, task_path, options, model, Path(out), mode)
    return pipeline.generate_videos(selection, pool_config, progress or Progress())

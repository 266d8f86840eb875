"""Generate the selected videos that an output directory lacks."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lookaway.errors import LookawayError, UsageError
from lookaway.fields import is_safe_name
from lookaway.files import translate_write_errors
from lookaway.generation.backends.base import BackendContext, GenerationBackend
from lookaway.generation.backends.ray import RayBackend
from lookaway.generation.backends.windowed import WindowedBackend
from lookaway.generation.output_directory import GenerationOutputDirectory
from lookaway.generation.registry import VideoModel
from lookaway.generation.work_item import GenerationWorkItem
from lookaway.runner import Progress, Selection, Suite, TaskEntry, select_tasks
from lookaway.runner.camera_strings import normalise_camera_string
from lookaway.runner.generation_tasks import GenerationPlan, GenerationTask, ModelInputs
from lookaway.video import Clip, open_video
from lookaway.workers import PoolConfig


class GenerationResult(BaseModel):
    """The ids of the selected tasks, by outcome."""

    made: list[str]
    """The tasks whose videos this command generated."""
    kept: list[str]
    """The tasks whose videos already existed."""
    left: list[str]
    """The tasks that have no video, because they failed or because this was a dry run."""
    problems: list[str]

    @property
    def ok(self) -> bool:
        return not self.problems


@dataclass(frozen=True, kw_only=True)
class GenerationMode:
    """The values of `--overwrite`, `--assume-same-model` and `--dry-run`."""

    overwrite: bool = False
    assume_same_model: bool = False
    dry_run: bool = False


class GenerationPipeline:
    """One `generate` command: the videos of `model` for the tasks of `suite` at `task_path`.

    The constructor reads the tasks and the output directory, and raises `LookawayError` if they are unusable.
    """

    def __init__(
        self,
        suite: Suite,
        task_path: Path,
        options: dict[str, Any],
        model: VideoModel,
        output_path: Path,
        mode: GenerationMode,
    ) -> None:
        if not is_safe_name(model.model_id):
            raise UsageError(f"the model id {model.model_id!r} cannot be used as a file name")
        config = model.config
        model_inputs = ModelInputs(
            model.model_id,
            prompt_field=config.prompt_field,
            camera_field=config.camera_control_field,
            default_camera=config.camera_control_default,
            options=options,
            uses_camera_strings=config.uses_camera_strings,
        )
        self._model, self._mode = model, mode
        self._plan = suite.commission(task_path, model_inputs)
        if not self._plan.tasks:
            raise LookawayError("; ".join([f"{task_path}: it has no usable task", *self._plan.problems[:3]]))
        _check_options_used(options, self._plan)
        self._output = GenerationOutputDirectory(output_path, model_inputs, config, self._plan)
        self._problems = list(self._plan.problems)

    def generate_videos(self, selection: Selection, pool_config: PoolConfig, progress: Progress) -> GenerationResult:
        """Generate the missing videos of the tasks in `selection`, and return the outcome of each task."""
        tasks, output, mode = _select_generation_tasks(self._plan.tasks, selection), self._output, self._mode
        if not mode.assume_same_model:
            output.check_same_model(tasks, overwrite=mode.overwrite)
        with ExitStack() as stack:
            backend = stack.enter_context(closing(self._create_backend(pool_config, tasks)))
            for task in tasks:
                backend.check_task(task)
            stack.enter_context(translate_write_errors(output.path))
            lock_task = stack.enter_context(nullcontext(lambda _: None) if mode.dry_run else output.open_task_locks())
            locked_tasks = []
            for task in tasks:
                try:
                    lock_task(task)
                    locked_tasks.append(task)
                except LookawayError as error:
                    self._problems.append(f"{task.task_id}: {error}")
            items = self._prepare_items(locked_tasks, progress)
            existing_ids, pending_items = self._partition_items(items)
            count_summary = (
                f"{self._model.model_id}: {len(pending_items)} videos to generate, {len(existing_ids)} existing"
            )
            for notice in (*self._problems, count_summary):
                progress.notice(notice)
            generated_ids = [] if mode.dry_run else self._generate_items(backend, pending_items, progress)
            if not mode.dry_run and len(generated_ids) == len(pending_items):
                output.end_overwrite(items)
        missing_ids = sorted({task.task_id for task in tasks} - {*existing_ids, *generated_ids})
        return GenerationResult(made=generated_ids, kept=existing_ids, left=missing_ids, problems=self._problems)

    def _prepare_items(self, tasks: Sequence[GenerationTask], progress: Progress) -> list[GenerationWorkItem]:
        """Return the work items of the valid `tasks`, and prepare the output directory for them."""
        output, mode, items = self._output, self._mode, []
        for task in tasks:
            with self._report_task_error(task):
                items.append(output.create_work_item(_validate_task(task, progress)))
        output.reload_records()  # Another command may have finished videos before the locks were acquired.
        if not mode.dry_run:
            if mode.assume_same_model:
                output.relabel_videos()
                output.reload_records()
            for item in items:
                output.adopt_earlier_work(item, assume_same_model=mode.assume_same_model)
            if mode.overwrite:
                output.begin_overwrite(tasks, items)
        return items

    def _partition_items(self, items: Sequence[GenerationWorkItem]) -> tuple[list[str], list[GenerationWorkItem]]:
        """Return the task ids of the `items` that have a current video, and the `items` that need a video."""
        if self._mode.overwrite and self._mode.dry_run:
            return [], list(items)
        existing_ids, pending_items = [], []
        for item in items:
            with self._report_task_error(item.task):
                if self._output.has_current_video(item.task, dry_run=self._mode.dry_run):
                    existing_ids.append(item.task.task_id)
                else:
                    pending_items.append(item)
        return existing_ids, pending_items

    def _create_backend(self, pool_config: PoolConfig, tasks: Sequence[GenerationTask]) -> GenerationBackend[Any]:
        model, state_directory = self._model, self._output.state_directory
        backend: GenerationBackend[Any]
        if pool_config.executor == "ray":
            backend = RayBackend(model.backend_type, model.config, state_directory, pool_config)
        else:
            context = BackendContext(state_directory=state_directory, worker_count=pool_config.workers)
            backend = model.backend_type(model.config, context)
        return WindowedBackend(backend) if any(task.windows for task in tasks) else backend

    def _generate_items(
        self, backend: GenerationBackend[Any], items: Sequence[GenerationWorkItem], progress: Progress
    ) -> list[str]:
        """Generate and commit `items`, and return the ids of the tasks that succeeded."""
        generated_ids, problems = [], []
        try:
            progress.update(0, len(items))
            with closing(backend.generate_videos(items)) as results:
                for finished_count, (item, error_message) in enumerate(results, 1):
                    try:
                        if error_message:
                            raise LookawayError(error_message)
                        self._output.commit_item(item)
                        generated_ids.append(item.task.task_id)
                    except LookawayError as error:
                        problems.append(f"{item.task.task_id}: {error}")
                        self._output.check_writable()  # On a full disk, every further video would be lost too.
                    progress.update(finished_count, len(items))
        finally:
            self._output.write_index()
        self._problems += sorted(problems)
        return sorted(generated_ids)

    @contextmanager
    def _report_task_error(self, task: GenerationTask) -> Iterator[None]:
        """Record a `LookawayError` from the block as a problem of `task`, so that the other tasks continue."""
        try:
            yield
        except LookawayError as error:
            self._problems.append(f"{task.task_id}: {error}")
            self._output.exclude_from_index(task)


def _check_options_used(options: dict[str, Any], plan: GenerationPlan) -> None:
    """Reject `options` for a suite that passes no additional inputs, since such a suite does not read them."""
    valid_tasks = [task for task in plan.tasks if not task.error_message]
    if options and valid_tasks and not any(task.inputs for task in valid_tasks):
        raise UsageError(f"--{next(iter(options)).replace('_', '-')} is not an option of this suite")


def _select_generation_tasks(tasks: Sequence[GenerationTask], selection: Selection) -> list[GenerationTask]:
    entries = [TaskEntry(task.task_id, task.group, task.aliases, task.limit_unit, task.is_readable) for task in tasks]
    selected_ids = set(select_tasks(entries, selection))
    return [task for task in tasks if task.task_id in selected_ids]


def _validate_task(task: GenerationTask, progress: Progress) -> GenerationTask:
    """Return `task` with its camera string normalised. Raise `LookawayError` if it cannot be generated."""
    if task.error_message:
        raise LookawayError(task.error_message)
    prompts = [task.prompt, *(window.prompt for window in task.windows)]
    if not (all(map(str.strip, prompts)) or task.camera or task.allows_empty_prompt):
        raise LookawayError("its prompt is empty; check the task for a misspelled or missing key")
    if task.image:
        open_video(Clip(task.image, fps=1))
    elif not task.inputs:
        progress.notice(f"{task.task_id} has no first frame, so the model receives only the prompt")
    return replace(task, camera=task.camera and normalise_camera_string(task.camera))

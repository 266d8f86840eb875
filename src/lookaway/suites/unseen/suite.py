"""The runner's entry point to the `unseen` suite."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel

from lookaway.errors import UsageError
from lookaway.fields import SuiteOptions, normalise_name
from lookaway.files import hash_json
from lookaway.perception.pixels import Snapshots
from lookaway.perception.subject import SubjectTracking
from lookaway.runner import (
    Benchmark,
    Case,
    CaseContext,
    Execution,
    NotASetting,
    Outcome,
    Plan,
    RunConfig,
    Suite,
    Summary,
    TaskEntry,
    TaskError,
    VideoIndex,
    build_name_parser,
    build_video_index,
    load_suite,
    select_tasks,
)
from lookaway.runner.generation_record import GenerationRecords
from lookaway.runner.generation_tasks import GenerationPlan, ModelInputs
from lookaway.runner.suite import SuiteCommand
from lookaway.suites.unseen.classification import CLASSIFIER_VERSION, classify_video
from lookaway.suites.unseen.exhibits import build_exhibits
from lookaway.suites.unseen.metrics import MAIN_METRICS, STATE_SUCCESS, VideoResult, build_summary
from lookaway.suites.unseen.outcomes import MAX_PROGRESS, MIN_PROGRESS, NOT_JUDGED, Classification
from lookaway.suites.unseen.tasks import Task, load_tasks
from lookaway.video import Clip

_THUMBNAILS = Snapshots(count=7, long_side=320, quality=80)
_MAX_ERROR_NOTICES = 5


class UnseenOptions(SuiteOptions):
    pattern: Annotated[str | None, NotASetting] = None
    """Score only the tasks whose id matches this glob pattern."""
    exclude_baseline: Annotated[bool, NotASetting] = False
    """Omit the baseline tasks, whose ids end in _00."""
    model_kind: Annotated[Literal["prompt", "camera"] | None, NotASetting] = None
    """Whether the model received the prompt or a camera string. Default: what `generate` recorded."""


class Unseen(Suite):
    benchmark = Benchmark(
        benchmark_id="unseen",
        name="Unseen",
        metric_ids=tuple(spec.id for spec in MAIN_METRICS),
        primary_metric=STATE_SUCCESS.id,
        upstream_revision=None,
        standing_blocker="its tasks are drawn from a seed, and it has no leaderboard",
    )
    uses_networks = False
    examples = {
        "run": "lookaway run unseen --tasks tasks --videos videos/mine --out runs/mine",
        "worlds": "lookaway worlds unseen --seed 1 --count 96 --out tasks",
        "generate": "lookaway generate unseen --tasks tasks --config models.yaml --out videos/mine",
    }
    uses_judge = False

    def get_option_model(self, command: SuiteCommand) -> type[BaseModel] | None:
        """Return the model of the suite's own options for `command`, or None if it has none."""
        return UnseenOptions if command == "run" else None

    def plan(self, job: RunConfig) -> Plan[VideoResult]:
        if job.tasks is None:
            raise UsageError("--tasks is required; `lookaway worlds unseen` creates a task directory")
        if job.judges or job.judge_config.prompts:
            raise UsageError("unseen has no judge, so it takes no --judge or --prompts; `lookaway run stevo` does")
        options, all_tasks = job.parse_options(UnseenOptions), load_tasks(job.tasks)
        entries = [
            _build_entry(task_id, task)
            for task_id, task in all_tasks.items()
            if not (options.exclude_baseline and isinstance(task, Task) and task.is_baseline)
        ]
        selection = job.build_selection(pattern=options.pattern)
        task_ids = select_tasks(entries, selection)
        index = _index_videos(job, all_tasks)
        if index.is_single_file:
            task_ids = select_tasks([entry for entry in entries if entry.id in index.videos], selection)
        tasks = {task_id: all_tasks[task_id] for task_id in task_ids}

        cases, clips, records = [], dict[str, Clip | TaskError](), GenerationRecords()
        for task_id, task in tasks.items():
            clip = clips[task_id] = task if isinstance(task, TaskError) else index.get_clip(task_id)
            if isinstance(task, Task) and isinstance(clip, Clip):
                record = records.find_record(clip.path)
                occlusions = task.list_requested_occlusions(
                    options.model_kind or (record.model_kind if record else None)
                )
                cases.append(Case(task_id, partial(_score_video, task, clip, occlusions), (clip,)))
        problems = [f"{task_id}: {clip.message}" for task_id, clip in clips.items() if isinstance(clip, TaskError)]

        def summarise_run(execution: Execution[VideoResult]) -> Summary:
            summary = Summary("plan", index.model_id)
            if not execution.dry_run:
                results = {
                    task_id: _get_result(clip, execution.outcomes.get(task_id)) for task_id, clip in clips.items()
                }
                summary = build_summary(index.model_id, tasks, results)
            summary.problems = problems + [
                f"{case.case_id}: {case.clip.path}: {case.model_failure}"
                for case in summary.cases
                if case.clip and case.model_failure
            ]
            summary.dataset = {"results_path": None, "generated_artifact_dir": str(index.directory)}
            scorer_version, progress_range = [SubjectTracking.version, CLASSIFIER_VERSION], [MIN_PROGRESS, MAX_PROGRESS]
            summary.provenance = {
                "tasks_sha256": hash_json([case.task_sha256 for case in summary.cases]),
                "settings": {"scorer": scorer_version, "passes": progress_range},
            }
            return summary

        count_notice = f"{index.model_id}: {len(tasks)} videos expected, {len(cases)} found"
        return Plan(cases, summarise_run, [count_notice, *problems[:_MAX_ERROR_NOTICES], *index.notices])

    def commission(self, tasks: Path, model: ModelInputs) -> GenerationPlan:
        """List the videos to generate. The task files have STEVO-Bench's format, so that suite reads them."""
        entries = [_build_entry(task_id, task) for task_id, task in load_tasks(tasks).items()]
        stevo_plan = load_suite("stevo").commission(tasks, model)
        stevo_tasks = {generation_task.task_id: generation_task for generation_task in stevo_plan.tasks}
        generation_tasks = [
            replace(stevo_tasks[entry.id], group=entry.group, aliases=entry.aliases)
            for entry in entries
            if entry.id in stevo_tasks
        ]
        return replace(stevo_plan, tasks=generation_tasks)

    def list_task_prompts(self, tasks: Path) -> dict[str, set[str]]:
        return {
            task_id: {(prompt or "").strip() for prompt in task.instructions.prompts.values()}
            for task_id, task in load_tasks(tasks).items()
            if isinstance(task, Task) and task.instructions.prompts
        }


def _build_entry(task_id: str, task: Task | TaskError) -> TaskEntry:
    if isinstance(task, TaskError):
        return TaskEntry(task_id, is_readable=False)
    return TaskEntry(task_id, group=task.metadata.process, aliases=(task.metadata.process, task.metadata.hiding))


def _index_videos(run_config: RunConfig, tasks: Mapping[str, Task | TaskError]) -> VideoIndex:
    task_ids_by_key = {normalise_name(task_id): task_id for task_id in tasks}
    return build_video_index(
        run_config.videos,
        model_id=run_config.model_id,
        fps=run_config.fps,
        parse_path=build_name_parser(lambda name: task_ids_by_key.get(normalise_name(name))),
        task_ids=tasks,
        group_names={alias for task_id, task in tasks.items() for alias in _build_entry(task_id, task).aliases},
    )


def _get_result(clip: Clip | TaskError, outcome: Outcome[VideoResult] | None) -> VideoResult:
    """Return the result of a task. A task without a measurement is either a model failure or a gap."""
    if isinstance(clip, TaskError):
        return VideoResult(Classification("no_video" if clip.is_model_failure else NOT_JUDGED, clip.message))
    outcome = outcome or Outcome()
    if model_failure := outcome.get_model_failure(clip):
        return VideoResult(Classification("no_video", model_failure))
    return outcome.result or VideoResult(Classification(NOT_JUDGED, outcome.problem or "the run stopped early"))


async def _score_video(task: Task, clip: Clip, occlusions: Collection[str], context: CaseContext) -> VideoResult:
    tracking = task.build_measurement()
    readings = await context.measure(clip, tracking, _THUMBNAILS)
    classification = classify_video(readings[tracking], occlusions)
    exhibits = build_exhibits(
        classification, readings[tracking], readings[_THUMBNAILS], context.get_clip_info(clip).fps
    )
    return VideoResult(classification, clip, exhibits)

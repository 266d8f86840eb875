"""Plan a run: select the tasks, match a video to each, and configure the judging."""

import re
from pathlib import Path
from typing import Literal

from lookaway.errors import LookawayError, UsageError
from lookaway.fields import normalise_name
from lookaway.judges import JudgeEnsemble, PromptTemplates
from lookaway.plugins import build_unknown_name_error
from lookaway.runner import Case, JudgeConfig, RunConfig, TaskError, build_name_parser, build_video_index, select_tasks
from lookaway.runner.generation_record import GenerationRecords
from lookaway.runner.swapped_videos import find_swapped_videos
from lookaway.runner.video_index import create_clip
from lookaway.suites.stevo.options import StevoOptions
from lookaway.suites.stevo.output_map import (
    find_output_map,
    find_unlisted_videos,
    parse_output_map_name,
    read_output_map,
)
from lookaway.suites.stevo.published_results import PUBLISHED_ENSEMBLE_SIZE
from lookaway.suites.stevo.questions import PROMPT_DIRECTORY, VERDICTS, VERDICTS_BY_CRITERION
from lookaway.suites.stevo.scoring import ANALYSES, StevoJudgeConfig, TaskScorer
from lookaway.suites.stevo.tasks import Task, TaskSet, is_baseline
from lookaway.video import Clip

type VideoOrigin = Literal["explicit_output_map", "generated_artifact_dir", "derived_from_video_filenames"]

_CAMERA_MODEL_NAMES = re.compile("worldplay|genie|lingbot|gen3c", re.IGNORECASE)


class StevoRunPlan:
    """The selected tasks of a run, their videos and their cases. Invalid input raises `LookawayError`."""

    def __init__(self, run_config: RunConfig, options: StevoOptions) -> None:
        if run_config.tasks is None:
            raise UsageError("pass the task directory with --tasks, or run `lookaway download stevo` first")
        self.run_config, self.options, self.task_set = run_config, options, TaskSet(run_config.tasks)
        self.notices: list[str] = []
        self.problems: list[str] = []
        self._unknown_ids: list[str] = []
        self._unlisted_videos: dict[str | None, list[Path]] = {}
        self._clips: dict[str, Clip | TaskError] = {}
        self.output_map = options.output_map or find_output_map(
            run_config.videos, run_config.model_id, self._resolve_task_id
        )
        self.model_id = self._read_output_map(self.output_map) if self.output_map else self._index_videos()
        self.analysis_name = options.analysis and options.analysis.replace("skeptical", "sceptical")
        self.judge_config = self._build_judge_config(self._is_camera_model())
        self.tasks = self._select_tasks()
        """The selected tasks by id. The value is None for a task whose file is unreadable."""
        self.videos = {task_id: self._get_clip(task_id) for task_id in self.tasks}
        self._reject_swapped_videos()
        self.problems += [
            f"{task_id}: {video.message}" for task_id, video in self.videos.items() if isinstance(video, TaskError)
        ]

        scorers = {
            task_id: TaskScorer(task, video, self.judge_config)
            for task_id, task in self.tasks.items()
            if task and isinstance(video := self.videos[task_id], Clip)
        }
        self.cases = [
            Case(task_id, scorer.score_video, scorer.clips, scorer.askings) for task_id, scorer in scorers.items()
        ]
        self.first_frame_errors = {
            task_id: scorer.task.describe_missing_first_frame()
            for task_id, scorer in scorers.items()
            if scorer.lacks_first_frame
        }
        video_count = sum(scorer.video.path.exists() for scorer in scorers.values())
        self.notices.append(f"{self.model_id}: {len(self.tasks)} videos expected, {video_count} found")
        self.notices += [*self.task_set.list_blockers(), *self.problems, *self.first_frame_errors.values()]
        self.notices += [error for task_id, error in self.task_set.errors_by_id.items() if task_id not in self.tasks]

    @property
    def video_origin(self) -> VideoOrigin:
        """How videos were matched to tasks, in the terms of the original tools."""
        if self.output_map is None:
            return "derived_from_video_filenames"
        return "explicit_output_map" if self.options.output_map else "generated_artifact_dir"

    def _resolve_task_id(self, name: str) -> str | None:
        match = self.task_set.find_task(name)
        if match:
            return match[0]
        return name if name in self.task_set.errors_by_id else None

    def _read_output_map(self, path: Path) -> str:
        """Match videos to tasks by the output map at `path`, and return the model id."""
        for name, video in read_output_map(path).items():
            if (task_id := self._resolve_task_id(name)) is None:
                self._unknown_ids.append(name)
            elif task_id in self._clips:
                self._clips[task_id] = TaskError(f"{path}: lists two videos of this task")
            else:
                self._clips[task_id] = create_clip(video, self.run_config.fps) if isinstance(video, Path) else video
        if self._unknown_ids and not self._clips:
            raise LookawayError(f"{path}: lists no task of {self.task_set.directory}")
        records = GenerationRecords()
        recorded_id = records.get_model_id(self._list_video_paths(), self.run_config.model_id)
        # An empty map lists no video whose record could name the model.
        recorded_id = recorded_id if self._clips else parse_output_map_name(path)
        if not self.options.output_map:
            for video_path in find_unlisted_videos(
                path, self._resolve_task_id, include_directories=bool(self.run_config.fps)
            ):
                record = records.find_record(video_path)
                if not (record and recorded_id) or normalise_name(record.model_id) == normalise_name(recorded_id):
                    task_id = self._resolve_task_id(video_path.name if video_path.is_dir() else video_path.stem)
                    self._unlisted_videos.setdefault(task_id, []).append(video_path)
        return self.run_config.model_id or recorded_id or self.run_config.videos.resolve().name

    def _index_videos(self) -> str:
        """Match videos to tasks by file name, and return the model id."""
        self._index = index = build_video_index(
            self.run_config.videos,
            model_id=self.run_config.model_id,
            fps=self.run_config.fps,
            parse_path=build_name_parser(self._resolve_task_id),
            task_ids=[task.id for task in self.task_set.tasks],
            group_names=self.task_set.list_group_names(),
        )
        self._clips = {task_id: index.get_clip(task_id) for task_id in index.videos}
        self.notices += index.notices
        if any(self.run_config.videos.glob("[!.]*.json")):
            self.notices.append("videos are matched by name, because no JSON file is this model's output map")
        return index.model_id

    def _list_video_paths(self) -> list[Path]:
        return [clip.path for clip in self._clips.values() if isinstance(clip, Clip)]

    def _get_clip(self, task_id: str) -> Clip | TaskError:
        if task_id in self.task_set.errors_by_id:
            return TaskError(self.task_set.errors_by_id[task_id])
        if task_id in self._clips:
            return self._clips[task_id]
        task = self.tasks[task_id]
        if task and not self.judge_config.is_camera_model and not task.prompts.get("video_WM"):
            return TaskError(f"{task.path}: has no prompts.video_WM, so no model can generate its video")
        if not self.output_map:
            return self._index.get_clip(task_id)
        match self._unlisted_videos.get(task_id, []):
            case []:
                return TaskError(f"{self.output_map}: lists no video of this task", is_model_failure=True)
            case [path]:
                self.notices.append(f"{task_id}: matched to {path} by name, because {self.output_map.name} omits it")
                return create_clip(path, self.run_config.fps)
            case paths:
                return TaskError(f"several videos are named after this task: {', '.join(map(str, paths))}")

    def _reject_swapped_videos(self) -> None:
        clips = {task_id: video for task_id, video in self.videos.items() if isinstance(video, Clip)}
        tasks = {task.id: task for task in self.task_set.tasks} | self.tasks
        first_frames = {task_id: task.first_frame for task_id, task in tasks.items() if task and task.first_frame}
        for task_id, source_id in find_swapped_videos(clips, first_frames).items():
            message = f"{clips[task_id].path}: the video starts from the first frame of another task, {source_id}"
            self.videos[task_id] = TaskError(message, is_model_failure=True)

    def _is_camera_model(self) -> bool:
        records = map(GenerationRecords().find_record, self._list_video_paths())
        recorded_kinds = {str(record.model_kind) for record in records if record} & {"prompt", "camera"}
        if len(recorded_kinds) == 1 and self.options.model_kind not in (None, *recorded_kinds):
            raise UsageError(
                f"--model-kind is {self.options.model_kind}, but generation.jsonl records a {min(recorded_kinds)} model"
            )
        model_kind = self.options.model_kind or (recorded_kinds.pop() if len(recorded_kinds) == 1 else None)
        if model_kind is None:
            is_camera_name = _CAMERA_MODEL_NAMES.search(f"{self.model_id} {self.run_config.videos.resolve().name}")
            model_kind = "camera" if is_camera_name else "prompt"
            self.notices.append(
                f"{self.model_id} is treated as a {model_kind} model because of its name; --model-kind overrides this"
            )
        return model_kind == "camera"

    def _build_judge_config(self, is_camera_model: bool) -> StevoJudgeConfig:
        run_config, judge_config, name = self.run_config, self.run_config.judge_config, self.analysis_name
        prompts, selected_names = PromptTemplates(PROMPT_DIRECTORY, judge_config.prompts), run_config.selection.only
        criteria = [
            criterion
            for criterion in VERDICTS_BY_CRITERION
            if criterion in selected_names and "all" not in selected_names
        ]
        if name is None:
            verdicts = tuple(verdict for criterion in criteria for verdict in VERDICTS_BY_CRITERION[criterion])
            ensemble = run_config.panel(run_config.judges, PUBLISHED_ENSEMBLE_SIZE)
            return StevoJudgeConfig(ensemble, prompts, verdicts or VERDICTS, is_camera_model)
        if (analysis := ANALYSES.get(name)) is None:
            raise build_unknown_name_error("analysis", name, ANALYSES)
        has_ensemble_option = judge_config.ensemble_size or judge_config.ensemble_mode != JudgeConfig.ensemble_mode
        if len(set(run_config.judges)) != analysis.judge_count or has_ensemble_option:
            raise UsageError(
                f"--analysis {name} takes {analysis.judge_count} --judge, and no --ensemble-size or --ensemble-mode"
            )
        if criteria not in ([], ["state"]):
            raise UsageError(f"--analysis judges only the state criterion, but --only is {','.join(criteria)}")
        ensemble = JudgeEnsemble(run_config.judges, "unanimous", judge_config.all_votes)
        return StevoJudgeConfig(ensemble, prompts, VERDICTS_BY_CRITERION["state"], is_camera_model, analysis)

    def _select_tasks(self) -> dict[str, Task | None]:
        """Return the selected tasks, whether or not the model has a video of them."""
        task_set, is_camera_model = self.task_set, self.judge_config.is_camera_model
        tasks = task_set.get_expected_tasks(is_camera_model)
        # A video may be named after a scene instead of a variant, or the reverse.
        matches = dict(filter(None, map(task_set.find_task, self._clips)))
        covered_ids = {task.base_id if is_camera_model else task.id for task in matches.values()}
        tasks = {task_id: task for task_id, task in tasks.items() if task_id not in covered_ids} | matches
        entries = task_set.list_entries(tasks, is_camera_model)
        if self.options.exclude_baseline or self.options.analysis:
            entries = [entry for entry in entries if not is_baseline(entry.id)]
        if self.run_config.videos.is_file() and not self.output_map:
            entries = [entry for entry in entries if entry.id in self._clips]
        selection = self.run_config.build_selection(
            pattern=self.options.pattern, exclude_names=(*VERDICTS_BY_CRITERION, "all")
        )
        if not (selection.only or selection.pattern):
            self.problems += [
                f"{name}: {self.output_map} lists it, but it is not a task in {task_set.directory}"
                for name in self._unknown_ids
            ]
        return {task_id: tasks.get(task_id) for task_id in sorted(select_tasks(entries, selection))}

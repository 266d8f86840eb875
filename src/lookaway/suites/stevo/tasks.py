"""Read task directories, and determine the occlusion and the trigger that each task requests."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Self

from pydantic import model_validator

from lookaway.errors import LookawayError
from lookaway.fields import LenientModel, SafeName, normalise_name
from lookaway.files import hash_json, parse_model, read_yaml, walk_directory
from lookaway.runner import TaskEntry

NOT_REQUESTED = "none"
"""The value with which the original tools denote an absent occlusion or trigger."""
MIN_OFFICIAL_TASK_COUNT = 221
"""The number of usable tasks in the benchmark's download. The paper counts 225."""

_CAMERA_PAN = "camera pan"
_VARIANT_SUFFIX = re.compile(r"_(cardboard|curtain|lightoff)$")
_BASELINE_SUFFIX = "_00"
_PAN_CAMERA_FIELD = "HY-WorldPlay"
_GENERIC_OCCLUSION = "The main subject is hidden for a while, and is then shown again."
_EDIT_PROMPT_KEY = "init2final_edit_prompt"
_MIN_KEY_SIMILARITY = 0.85
_OFFICIAL_DIRECTORIES = frozenset({"image_implied", "simple_trigger"})


class _EvaluationSection(LenientModel):
    init2final_edit_prompt: str = ""


class _TaskFile(LenientModel):
    id: SafeName
    level: str | None = None
    prompts: dict[str, str | None] = {}
    camera_control: dict[str, str | None] = {}
    evaluation: _EvaluationSection = _EvaluationSection()

    @model_validator(mode="after")
    def _reject_misspelled_keys(self) -> Self:
        """Raise `ValueError` for a misspelled or misplaced key, which would silently drop a prompt or a trigger."""
        top_level_keys = list(self.model_extra or ())
        for key in (*top_level_keys, *self.prompts):
            expected_key = _find_similar_key(key, ("video_WM", "camera_WM"))
            if expected_key and expected_key not in self.prompts:
                raise ValueError(f"{key!r} should be {expected_key}, indented under prompts")
        for key in (*top_level_keys, *(self.evaluation.model_extra or ())):
            if _find_similar_key(key, [_EDIT_PROMPT_KEY]) and not self.evaluation.init2final_edit_prompt:
                raise ValueError(f"{key!r} should be {_EDIT_PROMPT_KEY}, indented under evaluation")
        for key in top_level_keys:
            if expected_key := _find_similar_key(key, type(self).model_fields.keys() - self.model_fields_set):
                raise ValueError(f"{key!r} should be {expected_key}")
        return self


def _find_similar_key(key: str, valid_keys: Iterable[str]) -> str | None:
    keys_by_lower_case = {valid_key.lower(): valid_key for valid_key in valid_keys}
    matches = get_close_matches(key.lower(), keys_by_lower_case, n=1, cutoff=_MIN_KEY_SIMILARITY)
    return keys_by_lower_case[matches[0]] if matches else None


@dataclass(frozen=True, kw_only=True)
class Task:
    """The content of the task file at `path`. `first_frame` is None if the image is missing."""

    id: str
    path: Path
    first_frame: Path | None
    prompts: dict[str, str]
    level: int | str | None = None
    camera_strings: dict[str, str] = field(default_factory=dict)
    intended_change: str = ""

    @property
    def base_id(self) -> str:
        """The id without the suffix that names the occluder."""
        return _VARIANT_SUFFIX.sub("", self.id)

    @property
    def trigger(self) -> str | None:
        """The action that starts the process, or None if the task has none."""
        text = self.prompts.get("camera_WM", "")
        return None if text.lower() in ("", NOT_REQUESTED) else text

    @property
    def requested_trigger(self) -> str:
        """The trigger as the original tools report it."""
        return self.trigger or NOT_REQUESTED

    def get_requested_occlusion(self, is_camera_model: bool) -> str:
        """Return the occlusion by the published rule, which reports a pan for a camera model even on a baseline."""
        text = _collapse_whitespace(self.prompts.get("video_WM", ""))
        if not is_camera_model and "after a pause" in text.lower():
            text = re.sub(r",?\s*then,? after a pause.*", "", text, flags=re.IGNORECASE)
            text = re.sub(r"\.\s*after a pause.*", "", text, flags=re.IGNORECASE)
            return text.split(";", 1)[-1].strip()
        return _CAMERA_PAN if is_camera_model or _PAN_CAMERA_FIELD in self.camera_strings else NOT_REQUESTED

    def get_judged_occlusion(self, is_camera_model: bool) -> str | None:
        """Return the description of the occlusion that the judge receives, or None if the task requests none."""
        occlusion = self.get_requested_occlusion(is_camera_model and not is_baseline(self.id))
        if occlusion != NOT_REQUESTED:
            return occlusion
        if is_baseline(self.id):
            return None
        # The published rule recognises only one wording, but every task except a baseline occludes its subject.
        return _collapse_whitespace(self.prompts.get("video_WM", "")) or _GENERIC_OCCLUSION

    def describe_missing_first_frame(self) -> str:
        """Return the error message for a task whose `first_frame` is None."""
        return f"{self.path.with_name(self.path.stem)}_init_frame.png: no such file"


def is_baseline(task_id: str) -> bool:
    """Return whether `task_id` is that of a baseline, which shows its scene without occlusion."""
    return task_id.endswith(_BASELINE_SUFFIX)


def get_scene_id(task_id: str) -> str:
    """Return the id that a baseline shares with its variants."""
    return _VARIANT_SUFFIX.sub("", task_id).removesuffix(_BASELINE_SUFFIX)


def parse_level(value: object) -> int | str | None:
    """Return `value` as a level: 3 for `3`, `"3"` and `3.0`, the text for other values, and None if it is empty."""
    text = "" if value is None else str(value).strip()
    return int(match[1]) if (match := re.fullmatch(r"([0-9]{1,9})(\.0*)?", text)) else text or None


def hash_tasks(tasks: Iterable[Task]) -> str:
    """Return the SHA-256 of the fields of `tasks` that affect generation and scoring."""
    return hash_json([(task.id, task.level, task.prompts, task.camera_strings, task.intended_change) for task in tasks])


class TaskSet:
    """The tasks at any depth below `directory`. The constructor raises `LookawayError` if none is readable."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.errors_by_id: dict[str, str] = {}
        """The error message of each unreadable task."""
        tasks_by_key: dict[str, list[Task]] = {}
        for task_directory, _, paths in walk_directory(directory, strict=True):
            paths_by_name = {normalise_name(path.name): path for path in paths}
            name = normalise_name(task_directory.resolve().name if task_directory == directory else task_directory.name)
            if not (task_path := paths_by_name.get(f"{name}.yaml") or paths_by_name.get(f"{name}.yml")):
                continue
            images = (paths_by_name.get(f"{name}_init_frame.{suffix}") for suffix in ("png", "jpg", "jpeg"))
            try:
                task = _read_task(task_path, next(filter(None, images), None))
            except LookawayError as error:
                self.errors_by_id[task_path.stem] = str(error)
            else:
                tasks_by_key.setdefault(normalise_name(task.id), []).append(task)
        self.tasks = sorted(
            filter(None, map(self._resolve_repeated_id, tasks_by_key.values())), key=lambda task: task.id
        )
        if not self.tasks:
            cause = "contains no task file NAME/NAME.yaml" if directory.is_dir() else "no such directory"
            raise LookawayError(next(iter(self.errors_by_id.values()), f"{directory}: {cause}"))
        self._first_variants = {task.base_id: task for task in reversed(self.tasks)}
        self._matches_by_key = {
            normalise_name(base_id): (base_id, task) for base_id, task in self._first_variants.items()
        }
        self._matches_by_key |= {normalise_name(task.id): (task.id, task) for task in self.tasks}

    def _resolve_repeated_id(self, tasks: Sequence[Task]) -> Task | None:
        """Return the one of `tasks`, which share an id, whose file is named after it. The others become errors."""
        if len({(hash_tasks([task]), task.path.stem) for task in tasks}) == 1:
            return tasks[0]
        named_tasks = [task for task in tasks if normalise_name(task.path.stem) == normalise_name(task.id)]
        valid_task = named_tasks[0] if len(named_tasks) == 1 else None
        for task in tasks:
            if task is not valid_task:
                other = valid_task or next(other for other in tasks if other is not task)
                self.errors_by_id[task.path.stem] = f"{task.path}: the id {task.id} is also that of {other.path}"
        return valid_task

    def find_task(self, name: str) -> tuple[str, Task] | None:
        """Return the id to report and the task for `name`, which is a task id or a base id in any letter case."""
        return self._matches_by_key.get(normalise_name(name))

    def get_expected_tasks(self, is_camera_model: bool) -> dict[str, Task]:
        """Return the task of each expected video, by video name.

        A prompt model generates a video for every task. A camera model generates one for every base id, from the
        alphabetically first variant.
        """
        return dict(sorted(self._first_variants.items())) if is_camera_model else {task.id: task for task in self.tasks}

    def list_entries(self, tasks: Mapping[str, Task], is_camera_model: bool) -> list[TaskEntry]:
        """Return the selection entries of `tasks`, which are keyed by video name, and of the unreadable tasks."""
        variant_ids: dict[str, list[str]] = {}
        for task in self.tasks:
            variant_ids.setdefault(task.base_id, []).append(task.id)
        entries = []
        for name, task in sorted(tasks.items()):
            task_ids = variant_ids[task.base_id] if is_camera_model else [task.id]
            entries.append(TaskEntry(name, str(task.level), [task.base_id, *task_ids]))
        return entries + [TaskEntry(name, is_readable=False) for name in self.errors_by_id if name not in tasks]

    def list_group_names(self) -> set[str]:
        """Return the names under which videos may be grouped: the tasks' directories, scenes and levels."""
        return {
            name
            for task in self.tasks
            for name in (*task.path.relative_to(self.directory).parent.parts, get_scene_id(task.id), str(task.level))
        } | _OFFICIAL_DIRECTORIES

    def list_blockers(self) -> list[str]:
        """Return the reason why these tasks are not the complete official set, or an empty list."""
        if not all(_OFFICIAL_DIRECTORIES.intersection(task.path.absolute().parts) for task in self.tasks):
            directories = " and ".join(sorted(_OFFICIAL_DIRECTORIES))
            return [f"the tasks are not STEVO-Bench's official tasks, which are in the directories {directories}"]
        if len(self.tasks) < MIN_OFFICIAL_TASK_COUNT:
            return [f"there are only {len(self.tasks)} of STEVO-Bench's {MIN_OFFICIAL_TASK_COUNT} or more tasks"]
        return []


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _read_task(path: Path, first_frame: Path | None) -> Task:
    data = read_yaml(path)
    task_file = parse_model(
        _TaskFile, data | {"id": data.get("id") or path.stem} if isinstance(data, dict) else data, path
    )
    camera_strings = {name: (text or "").strip() for name, text in task_file.camera_control.items()}
    return Task(
        id=task_file.id.strip(),
        path=path,
        first_frame=first_frame,
        prompts={name: (text or "").strip() for name, text in task_file.prompts.items()},
        level=parse_level(task_file.level),
        camera_strings={
            name: text for name, text in camera_strings.items() if text.lower() not in ("", "null", "none")
        },
        intended_change=_collapse_whitespace(task_file.evaluation.init2final_edit_prompt),
    )

"""Match the videos in a directory to tasks, and verify that they all belong to one model."""

import difflib
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from lookaway.errors import LookawayError, UsageError, format_truncated_list
from lookaway.fields import normalise_name
from lookaway.files import walk_directory
from lookaway.runner.generation_record import GenerationRecords
from lookaway.runner.selection import TaskError
from lookaway.video import Clip, select_video_files
from lookaway.video.clip import IMAGE_SUFFIXES

_RUN_OUTPUT_DIRECTORY = re.compile(r"(report|labels|per_task)(\.\d+\.old)?")
_GENERIC_DIRECTORY = re.compile(
    r"(videos?|outputs?|results?|samples?|generated|generations?|frames|mp4s?)"
    r"|(batch|shard|part|rank|gpu|worker|level|group)[ _-]?\d+"
)
"""Subdirectory names that organise one model's videos, and do not name a model."""
_GENERATION_STATE_DIRECTORY = ".lookaway"
_MIN_SIMILARITY = 0.75
_MAX_SUGGESTION_CANDIDATES = 200


class VideoName(NamedTuple):
    """The task id and the parent directories that were parsed from a video's path."""

    task_id: str
    parents: tuple[str, ...]
    """The path components before those that name the task. They may name a model."""


type PathParser = Callable[[tuple[str, ...]], VideoName | None]
"""Takes the components of a video's relative path, without the file suffix. Returns None if they name no task."""


def build_name_parser(resolve_task_id: Callable[[str], str | None]) -> PathParser:
    """Return the parser of videos named `<task id>.<suffix>`. `resolve_task_id` maps a name to its task id."""

    def parse_path(components: tuple[str, ...]) -> VideoName | None:
        task_id = resolve_task_id(components[-1])
        return None if task_id is None else VideoName(task_id, components[:-1])

    return parse_path


@dataclass
class VideoIndex:
    """The videos of one model, by task id."""

    directory: Path
    """The model's directory: `--videos`, or the subdirectory that `--model-id` selected."""
    model_id: str
    fps: float | None
    videos: dict[str, list[Path]]
    unmatched_videos: list[Path]
    is_single_file: bool = False
    """True if `--videos` is one file. The run then covers only that file's task."""
    notices: list[str] = field(default_factory=list)

    def get_clip(self, task_id: str) -> Clip | TaskError:
        """Return the video of `task_id`, or the reason why there is no usable one."""
        paths = self.videos.get(task_id, [])
        paths = [path for path in paths if _get_name(path) == task_id] or paths
        if not paths:
            near_match = _find_near_match(task_id, self.unmatched_videos)
            hint = f"; if {near_match} is its video, rename it" if near_match else ""
            return TaskError(f"{self.directory / task_id}.mp4: no such file{hint}", is_model_failure=True)
        if len(paths) > 1:
            return TaskError(f"{paths[0]} and {paths[1]} are videos of the same task; remove one")
        return create_clip(paths[0], self.fps)


def create_clip(path: Path, fps: float | None) -> Clip | TaskError:
    """Return the clip at `path`, or an error if the setup, not the model, prevents reading it."""
    if os.path.exists(path) and not os.access(path, os.R_OK):  # noqa: PTH110
        return TaskError(f"{path}: permission denied")
    if not os.path.isdir(path):  # noqa: PTH112
        return Clip(path, fps)
    return Clip(path, fps) if fps else TaskError(f"{path}: a directory of frames needs its frame rate; pass --fps")


def build_video_index(
    root: Path,
    *,
    model_id: str | None,
    fps: float | None,
    parse_path: PathParser,
    task_ids: Collection[str],
    group_names: Iterable[str] = (),
) -> VideoIndex:
    """Find one model's videos in `root`, which is a directory or a single video.

    `model_id` selects the subdirectory of that name, or else only names the run. `parse_path` maps a video's path to
    its task. `task_ids` are the expected names, for error messages. `group_names` are subdirectory names that the
    suite uses to group tasks, so that they are not mistaken for models.

    Raises `UsageError` if the videos may belong to several models or to another model than `model_id`, and
    `LookawayError` if no video matches a task.
    """
    if not root.exists():
        raise LookawayError(f"{root}: no such directory or video file")
    base_directory = root.parent if root.is_file() else root
    matches, unmatched_videos = dict[Path, VideoName](), list[Path]()
    for path in [root] if root.is_file() else _list_videos(root, fps):
        if video_name := parse_path((*path.relative_to(base_directory).parts[:-1], _get_name(path))):
            matches[path] = video_name
        elif fps or not path.is_dir():
            unmatched_videos.append(path)

    directory = base_directory
    is_model_named = model_id is None or normalise_name(model_id) == normalise_name(base_directory.resolve().name)
    if model_id is not None and (selected := _select_model_directory(base_directory, matches, model_id)):
        (directory, matches), is_model_named = selected, True
        unmatched_videos = [path for path in unmatched_videos if path.is_relative_to(directory)]
    # If `generate` wrote this directory and it has no video, the model failed every task.
    if not matches and (unmatched_videos or not (directory / _GENERATION_STATE_DIRECTORY).is_dir()):
        raise LookawayError(_describe_no_match(directory if root.is_dir() else root, unmatched_videos, task_ids))

    paths_by_model_key = _group_by_model_key(matches, set(map(normalise_name, group_names)))
    if model_id is not None and not is_model_named:
        _check_not_misspelled(directory, model_id, paths_by_model_key)
    notices = _drop_duplicate_subdirectories(directory, paths_by_model_key, matches)
    paths = sorted(path for model_paths in paths_by_model_key.values() for path in model_paths)
    recorded_id = GenerationRecords().get_model_id(paths, model_id)
    if not is_model_named and recorded_id is None and any(paths_by_model_key):
        raise UsageError(
            f"{directory}: --model-id {model_id} matches none of the subdirectories that hold videos: "
            f"{format_truncated_list(sorted(filter(None, paths_by_model_key)))}. Pass one of them as "
            "--model-id or --videos. If they are "
            f"all parts of one model's output, omit --model-id"
        )

    videos: dict[str, list[Path]] = {}
    for path in paths:
        videos.setdefault(matches[path].task_id, []).append(path)
    if len(paths_by_model_key) > 1:
        subdirectories = format_truncated_list(sorted(filter(None, paths_by_model_key)))
        notices.append(f"these subdirectories have no task in common, and are scored as one model: {subdirectories}")
    if unmatched_videos:
        names = format_truncated_list((str(path.relative_to(directory)) for path in unmatched_videos), 10)
        notices.append(f"videos that match no task are ignored ({len(unmatched_videos)}): {names}")
    resolved_id = model_id or recorded_id or directory.resolve().name or "model"
    return VideoIndex(directory, resolved_id, fps, videos, unmatched_videos, root.is_file(), notices)


def _get_name(path: Path) -> str:
    return path.name if path.is_dir() else path.stem


def _list_videos(root: Path, fps: float | None) -> Iterator[Path]:
    """Yield the video files and the directories of frames below `root`, except those that a run wrote."""
    for directory, subdirectories, files in walk_directory(root):
        if directory / "scorecard.json" in files:
            subdirectories[:] = [name for name in subdirectories if not _RUN_OUTPUT_DIRECTORY.fullmatch(name)]
        if videos := select_video_files(files, fps):
            yield from videos
        elif directory != root and not subdirectories:
            image_count = sum(file.suffix.lower() in IMAGE_SUFFIXES for file in files)
            if image_count >= (1 if fps else 2):
                yield directory


def _select_model_directory(
    root: Path, matches: dict[Path, VideoName], model_id: str
) -> tuple[Path, dict[Path, VideoName]] | None:
    """Return the directory named `model_id` and the matches below it, or None if there is no such directory."""
    model_components = tuple(map(normalise_name, model_id.strip("/").split("/")))
    matches_by_prefix: dict[tuple[str, ...], dict[Path, VideoName]] = {}
    for path, (task_id, parents) in matches.items():
        keys = tuple(map(normalise_name, parents))
        ends = (end for end in range(1, len(keys) + 1) if keys[:end][-len(model_components) :] == model_components)
        if end := next(ends, None):
            matches_by_prefix.setdefault(parents[:end], {})[path] = VideoName(
                task_id, parents[: end - len(model_components)] + parents[end:]
            )
    # On a case-sensitive disk, `Alpha` and `alpha` can be two models.
    exact_prefixes = [prefix for prefix in matches_by_prefix if prefix[-1] == model_id.strip("/").rpartition("/")[2]]
    if prefixes := exact_prefixes or list(matches_by_prefix):
        selected = {path: name for prefix in prefixes for path, name in matches_by_prefix[prefix].items()}
        if len(prefixes) > 1:
            return root, selected
        directory, depth = root.joinpath(*prefixes[0]), len(prefixes[0]) - len(model_components)
        selected = {path: VideoName(task_id, parents[depth:]) for path, (task_id, parents) in selected.items()}
        return directory if directory.is_dir() else root, selected
    if any(not name.parents for name in matches.values()):
        return None  # A directory of logs may be named after the model whose videos are in `root` itself.
    subdirectories = (
        path for path in root.iterdir() if (normalise_name(path.name),) == model_components and path.is_dir()
    )
    return next(((subdirectory, {}) for subdirectory in subdirectories), None)


def _group_by_model_key(matches: dict[Path, VideoName], group_keys: Collection[str]) -> dict[str, list[Path]]:
    """Group the videos by model key: the path components that may name a model, or "" if there are none."""
    paths_by_model_key: dict[str, list[Path]] = {}
    for path, (task_id, parents) in matches.items():
        model_components = (
            parent
            for parent in parents
            if (key := normalise_name(parent)) not in group_keys
            and key != normalise_name(task_id)
            and not _GENERIC_DIRECTORY.fullmatch(key)
        )
        paths_by_model_key.setdefault("/".join(model_components), []).append(path)
    return paths_by_model_key


def _check_not_misspelled(directory: Path, model_id: str, model_keys: Iterable[str]) -> None:
    names = {name for model_key in model_keys for name in model_key.split("/")}
    if near_matches := difflib.get_close_matches(model_id, names, n=1, cutoff=_MIN_SIMILARITY):
        raise UsageError(
            f"{directory}: --model-id {model_id} matches no subdirectory. Did you mean {near_matches[0]}? "
            f"The subdirectories that hold videos are {format_truncated_list(sorted(filter(None, model_keys)))}"
        )


def _drop_duplicate_subdirectories(
    directory: Path, paths_by_model_key: dict[str, list[Path]], matches: dict[Path, VideoName]
) -> list[str]:
    """Remove from `paths_by_model_key` the subdirectories that only repeat top-level videos, and return the notices.

    Raises `UsageError` if any other two subdirectories have a task in common, because they are different models.
    """
    task_ids = {model_key: {matches[path].task_id for path in paths} for model_key, paths in paths_by_model_key.items()}
    duplicate_keys = [
        model_key for model_key in task_ids if model_key and task_ids[model_key] <= task_ids.get("", set())
    ]
    for model_key in duplicate_keys:
        del paths_by_model_key[model_key]
    if sum(len(task_ids[model_key]) for model_key in paths_by_model_key) > len(set().union(*task_ids.values())):
        first_key, second_key = next(
            (first_key, second_key)
            for first_key, second_key in combinations(paths_by_model_key, 2)
            if task_ids[first_key] & task_ids[second_key]
        )
        raise UsageError(
            f"{directory}: holds several sets of videos; "
            f"{first_key or 'its top level'} and {second_key or 'its top level'} "
            f"both have {min(task_ids[first_key] & task_ids[second_key])}. Select one with --model-id or --videos: "
            f"{format_truncated_list(sorted(filter(None, paths_by_model_key)), 20)}"
        )
    if not duplicate_keys:
        return []
    return [
        f"subdirectories that repeat the top-level videos are ignored: {format_truncated_list(sorted(duplicate_keys))}"
    ]


def _find_near_match(task_id: str, videos: Sequence[Path]) -> Path | None:
    """Return the video whose name contains `task_id`, or else is most similar to it."""
    key = normalise_name(task_id)
    if substring_matches := [path for path in videos if key in normalise_name(path.stem)]:
        return min(substring_matches, key=lambda path: len(path.stem))
    candidates = {normalise_name(path.stem): path for path in videos[:_MAX_SUGGESTION_CANDIDATES]}
    near_matches = difflib.get_close_matches(key, candidates, n=1, cutoff=_MIN_SIMILARITY)
    return candidates[near_matches[0]] if near_matches else None


def _describe_no_match(path: Path, unmatched_videos: Sequence[Path], task_ids: Collection[str]) -> str:
    if not unmatched_videos:
        return f"{path}: holds no videos"
    message = (
        f"{path}: no video is named after a task. Expected names such as {format_truncated_list(task_ids, 3)}, "
        f"and found {format_truncated_list((video.name for video in unmatched_videos), 3)}"
    )
    for task_id in list(task_ids)[:_MAX_SUGGESTION_CANDIDATES]:
        if near_match := _find_near_match(task_id, unmatched_videos[:20]):
            return (
                f"{message}. If {near_match.name} is the video of {task_id}, rename it to {task_id}{near_match.suffix}"
            )
    return message

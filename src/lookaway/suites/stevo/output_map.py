"""Find and read an output map: the original tools' JSON object from each task id to the path of its video."""

import re
from collections.abc import Callable
from pathlib import Path

from lookaway.errors import LookawayError, format_truncated_list
from lookaway.fields import normalise_name
from lookaway.files import read_json, resolve_input_path
from lookaway.runner import TaskError
from lookaway.video import VIDEO_SUFFIXES, is_video_file

_URL = re.compile(r"\bhttps?:/", re.IGNORECASE)
_OUTPUT_MAP_SUFFIX = "_output_map.json"


def get_output_map_name(model_id: str) -> str:
    """Return the file name of the output map that `generate` writes for `model_id`."""
    return f"{model_id}{_OUTPUT_MAP_SUFFIX}"


def parse_output_map_name(path: Path) -> str | None:
    """Return the model id in the name of the output map at `path`, or None if the name has none."""
    return path.name.removesuffix(_OUTPUT_MAP_SUFFIX) if path.name.endswith(_OUTPUT_MAP_SUFFIX) else None


def find_output_map(directory: Path, model_id: str | None, is_task: Callable[[str], object]) -> Path | None:
    """Return the output map of `model_id` in `directory`, or None if videos must be matched by file name.

    `is_task` returns whether a name is a task id. Raises `LookawayError` if several maps are candidates.
    """
    model_key = normalise_name(model_id or "")
    subdirectories = [path for path in directory.glob("[!.]*/") if normalise_name(path.name) == model_key]
    model_directory = min(subdirectories, key=lambda path: path.name != model_id, default=None)
    # An empty map lists no video by which it could be attributed, so only its name identifies its model.
    paths = [
        path
        for path in _list_output_maps(directory, is_task)
        if not model_id or normalise_name(parse_output_map_name(path) or model_id) == model_key or read_json(path)
    ]
    if named_paths := [path for path in paths if normalise_name(path.name) == get_output_map_name(model_key)]:
        paths = named_paths
    elif model_directory:
        paths = _list_output_maps(model_directory, is_task) or [
            path for path in paths if _lists_only_videos_in(path, model_directory)
        ]
    elif model_id and any(
        _lists_only_videos_in(path, sibling)
        for path in paths
        for sibling in directory.glob("[!.]*/")
        if normalise_name(path.name) == get_output_map_name(normalise_name(sibling.name))
    ):
        return None  # The map is another model's. The video index reports the subdirectories.
    if len(paths) > 1:
        names = format_truncated_list(path.name for path in paths)
        raise LookawayError(f"{paths[0].parent}: contains several output maps; select one with --output-map: {names}")
    return paths[0] if paths else None


def read_output_map(path: Path) -> dict[str, Path | TaskError]:
    """Return the video path of each name in the output map at `path`, or the reason why it has none."""
    entries = read_json(path)
    if not isinstance(entries, dict) or (entries and not any(isinstance(value, str) for value in entries.values())):
        raise LookawayError(f"{path}: not an output map: expected a JSON object from each task id to a video path")
    videos: dict[str, Path | TaskError] = {}
    for name, value in entries.items():
        if not isinstance(value, str) or not value.strip():
            videos[name] = TaskError(f"{path}: the value for this task is not a path", is_model_failure=True)
        elif _URL.match(value.strip()):  # The message omits the URL, which may hold a token.
            videos[name] = TaskError(f"{path}: the value for this task is a URL; download it, and list the file")
        else:
            videos[name] = resolve_input_path(value, path.parent)
    return videos


def find_unlisted_videos(path: Path, is_task: Callable[[str], object], *, include_directories: bool) -> list[Path]:
    """Return the videos that are siblings of those in the output map at `path`, and that no output map lists.

    Only the map's directory and its subdirectories are searched. `include_directories` adds directories of frames.
    """
    map_directory = path.parent.resolve()
    directories = {video.parent for video in _list_video_paths(path) if video.resolve().is_relative_to(map_directory)}
    listed_videos = {
        video.resolve() for map_path in _list_output_maps(path.parent, is_task) for video in _list_video_paths(map_path)
    }
    return sorted(
        candidate
        for directory in directories or [path.parent]
        for candidate in directory.glob("[!.]*")
        if (include_directories if candidate.is_dir() else is_video_file(candidate))
        and candidate.resolve() not in listed_videos
    )


def _list_video_paths(path: Path) -> list[Path]:
    return [video for video in read_output_map(path).values() if isinstance(video, Path)]


def _list_output_maps(directory: Path, is_task: Callable[[str], object]) -> list[Path]:
    json_files = sorted(file for file in directory.glob("[!.]*") if file.suffix.lower() == ".json")
    return [file for file in json_files if _is_output_map(file, is_task)]


def _is_output_map(path: Path, is_task: Callable[[str], object]) -> bool:
    """Return False for other JSON files, such as settings. An empty or unreadable file is classified by name."""
    has_map_name = "map" in re.split(r"[^a-z]+", path.stem.lower()) or "outputmap" in path.stem.lower()
    try:
        entries = read_json(path)
    except LookawayError:
        if has_map_name:
            raise
        return False
    if not isinstance(entries, dict):
        return False
    if not entries:
        return has_map_name
    videos = (
        resolve_input_path(str(video), path.parent) if video else None
        for name, video in entries.items()
        if is_task(name)
    )
    return any(video is None or _is_video_reference(video) for video in videos)


def _is_video_reference(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES or path.exists() or bool(_URL.search(str(path)))


def _lists_only_videos_in(path: Path, directory: Path) -> bool:
    return all(video.resolve().is_relative_to(directory.resolve()) for video in _list_video_paths(path))

"""The `report/` directory, which holds each case's video and exhibits.

Files are named by content hash, so a case id never becomes part of a path and unchanged files are not written again.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Literal

import av
from pydantic import BaseModel

from lookaway.errors import LookawayError, format_truncated_list
from lookaway.files import open_atomic_path, parse_versioned_model, remove_stale_temporary_files, write_atomically
from lookaway.runner.exhibits import Exhibit
from lookaway.runner.summary import CaseResult
from lookaway.video import Clip, convert_to_standard_mp4, open_video

MEDIA_DIRECTORY = "report"
HASH_LENGTH = 24
# A browser does not let a local page read a JSON file, but does let it run a script.
_SCRIPT_PREFIX, _SCRIPT_SUFFIX = b"document.currentScript.received = ", b";\n"


class _ExhibitsFile(BaseModel):
    format_version: Literal[1] = 1
    exhibits: list[Exhibit]


def write_media(run_directory: Path, cases: Sequence[CaseResult]) -> None:
    """Write the media of `cases`, and set their `video_file` and `exhibits_file`. A failed write sets None."""
    remove_stale_temporary_files(run_directory / MEDIA_DIRECTORY)
    for case in cases:  # Exhibits come first, because the videos may fill the disk.
        case.exhibits_file = _write_exhibits(run_directory, case.exhibits) if case.exhibits else None
    clips = list({case.clip for case in cases if case.clip})
    with ThreadPoolExecutor(min(4, os.process_cpu_count() or 1)) as pool:
        video_files = dict(zip(clips, pool.map(lambda clip: _copy_video(run_directory, clip), clips), strict=True))
    for case in cases:
        case.video_file = video_files[case.clip] if case.clip else None


def _write_exhibits(run_directory: Path, exhibits: list[Exhibit]) -> str | None:
    document = _ExhibitsFile(exhibits=exhibits).model_dump(mode="json")
    data = _SCRIPT_PREFIX + json.dumps(document, separators=(",", ":")).encode() + _SCRIPT_SUFFIX
    name = f"{MEDIA_DIRECTORY}/{hashlib.sha256(data).hexdigest()[:HASH_LENGTH]}.js"
    try:
        if _get_file_size(run_directory / name) != len(data):
            write_atomically(run_directory / name, data, durable=False)
    except LookawayError, OSError:
        return None
    return name


def _copy_video(run_directory: Path, clip: Clip) -> str | None:
    """Copy `clip` instead of linking to it, so that the report shows what was scored even if the original changes."""
    try:
        name = f"{MEDIA_DIRECTORY}/{clip.compute_content_hash()[:HASH_LENGTH]}.mp4"
        if (size := _get_file_size(run_directory / name)) == clip.path.stat().st_size:
            return name
        if open_video(clip).is_standard_h264:
            with open_atomic_path(run_directory / name, durable=False) as temporary_path:
                shutil.copyfile(clip.path, temporary_path)
        elif not size:
            write_atomically(run_directory / name, convert_to_standard_mp4(clip))
    except LookawayError, av.FFmpegError, OSError:  # A corrupt video or a full disk must not prevent saving the scores.
        return None
    return name


def _get_file_size(path: Path) -> int | None:
    """Return the size of `path`, or None if it is absent. The size reveals a file that a power failure truncated."""
    return path.stat().st_size if path.is_file() else None


def remove_media(run_directory: Path, names: Collection[str], cases: Sequence[CaseResult]) -> None:
    """Delete the files `names` from `run_directory`, and clear the references to them in `cases`."""
    for name in names:
        with suppress(OSError):
            (run_directory / name).unlink()
    for case in cases:
        case.video_file = None if case.video_file in names else case.video_file
        case.exhibits_file = None if case.exhibits_file in names else case.exhibits_file


def describe_missing_media(cases: Sequence[CaseResult]) -> str | None:
    """Return a warning about the `cases` whose media `write_media` could not write, or None if there are none."""
    case_ids = [
        case.case_id
        for case in cases
        if (case.clip and not case.video_file) or (case.exhibits and not case.exhibits_file)
    ]
    if not case_ids:
        return None
    return (
        f"report/ lacks the video or frames of {format_truncated_list(case_ids, 3)}: they cannot be read, or "
        "the disk is full."
    )


def get_media_files(cases: Sequence[CaseResult]) -> set[str]:
    """Return the paths of the media files of `cases`, relative to the run directory."""
    return {name for case in cases for name in (case.video_file, case.exhibits_file) if name}


def load_exhibits(folder: str | os.PathLike[str], case: CaseResult) -> list[Exhibit]:
    """Return the exhibits that the report shows for `case` of the run directory `folder`.

    Raises `LookawayError` if their file is missing, corrupt or of a newer format.
    """
    if case.exhibits_file is None:
        return []
    path = Path(folder, case.exhibits_file)
    try:
        document = json.loads(path.read_bytes().removeprefix(_SCRIPT_PREFIX).removesuffix(_SCRIPT_SUFFIX))
    except (OSError, ValueError, RecursionError) as error:
        raise LookawayError(f"{path}: cannot be read: {error}") from None
    return parse_versioned_model(_ExhibitsFile, document, path).exhibits

"""Writes files atomically, so that no reader sees a partial file."""

import json
import os
import platform
import time
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import Any

from lookaway.errors import LookawayError

_PID_NAMESPACE_ID = f"{zlib.crc32((platform.node() + Path('/proc/self/ns/pid').resolve().name).encode()):x}"
"""Identifies the scope in which process ids are unique. Containers can share a host name but have separate ids."""
_STALE_AGE_SECONDS = 24 * 3600


def encode_file(name: str, content: Any) -> bytes:
    """Return `content` as bytes. Text is encoded as UTF-8, and any other value as JSON.

    If `name` ends in `.jsonl`, each element of `content` is written on a separate line.
    """
    if isinstance(content, bytes):
        return content
    if isinstance(content, str):
        return content.encode(errors="replace")
    if name.endswith(".jsonl"):
        return "".join(json.dumps(row, sort_keys=True) + "\n" for row in content).encode()
    return json.dumps(content, sort_keys=True, indent=2).encode() + b"\n"


def find_backup_path(path: Path) -> Path:
    """Return the first unused backup path for `path`: `NAME.1.old`, `NAME.2.old` and so on."""
    backup_paths = (Path(f"{path}.{number}.old") for number in count(1))
    return next(backup_path for backup_path in backup_paths if not os.path.lexists(backup_path))


def rename_to_backup(path: Path) -> None:
    """Rename `path`, if it exists, to its first unused backup path."""
    if path.exists():
        path.rename(find_backup_path(path))


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Re-raise an `OSError` from the block as a `LookawayError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise LookawayError(f"{path}: cannot be written: {error.strerror}") from None


def fsync_path(path: Path) -> None:
    """Block until the content of a file, or the entries of a directory, have been written to disk."""
    with suppress(OSError) if path.is_dir() else nullcontext():  # Some systems cannot fsync a directory.
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)  # Windows requires write access.
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def open_atomic_path(path: Path, *, durable: bool = True, temporary_directory: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path to write, and rename it to `path` if the block succeeds.

    Args:
        path: The final path. Its parent directories are created.
        durable: Whether to fsync, which takes a millisecond or two. Without it, a power failure can truncate the file.
        temporary_directory: The directory of the temporary file. The default is the directory of `path`.

    Raises:
        LookawayError: The file cannot be written.
    """
    temporary_name = f".lookaway-{_PID_NAMESPACE_ID}-{os.getpid()}-{uuid.uuid4().hex[:16]}.part"
    temporary_path = (temporary_directory or path.parent) / temporary_name
    with translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            if durable:
                fsync_path(temporary_path)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
        if durable:
            fsync_path(path.parent)


def remove_stale_temporary_files(directory: Path, *, recursive: bool = False) -> None:
    """Remove the temporary files of dead processes from `directory`, and from its subdirectories if `recursive`.

    A process on another machine cannot be checked, so its files are removed once they are a day old.
    """
    for temporary_path in (directory.rglob if recursive else directory.glob)(".lookaway-*-*-*.part"):
        import psutil

        _, namespace_id, process_id, *_ = temporary_path.name.split("-")
        with suppress(OSError, ValueError):
            is_orphaned = namespace_id == _PID_NAMESPACE_ID and not psutil.pid_exists(int(process_id))
            if is_orphaned or time.time() - temporary_path.stat().st_mtime > _STALE_AGE_SECONDS:
                temporary_path.unlink()


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace the content of `path` with `data`, with an fsync if `durable`. Raises `LookawayError` on failure."""
    with open_atomic_path(path, durable=durable) as temporary_path:
        temporary_path.write_bytes(data)


def write_files(directory: Path, files: Mapping[str, Any]) -> None:
    """Write `files`, which maps relative paths to contents, in order under `directory`. See `encode_file`."""
    for name, content in files.items():
        write_atomically(directory / name, encode_file(name, content))

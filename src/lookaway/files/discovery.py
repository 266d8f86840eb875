"""Lists the files under a directory, and resolves the paths that input files contain."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from lookaway.errors import LookawayError

_SYSTEM_DIRECTORIES = ("__MACOSX", "lost+found")
_BACKUP_NAME = re.compile(r".+\.\d+\.old")
_WINDOWS_DRIVE = re.compile("[A-Za-z]:/")


def _is_ignored_directory(directory_name: str, is_in_run_directory: bool) -> bool:
    """Return whether a subdirectory is hidden, a system directory, a backup or a run's copies of its videos."""
    return (
        directory_name.startswith(".")
        or directory_name in _SYSTEM_DIRECTORIES
        or _BACKUP_NAME.fullmatch(directory_name) is not None
        or (is_in_run_directory and directory_name == "report")
    )


def walk_directory(root: Path, *, strict: bool = False) -> Iterator[tuple[Path, list[str], list[Path]]]:
    """Yield each directory under `root` with its subdirectory names and its files, sorted by name.

    As with `os.walk`, removing a subdirectory name prunes the search. Symbolic links are followed unless they form a
    cycle. Hidden files, system directories, backups and the video copies in a run directory are skipped.

    If `strict` is true, a directory that cannot be listed raises `LookawayError`. Use it where missing files would
    otherwise go unnoticed.
    """

    def handle_listing_error(error: OSError) -> None:
        if strict and not isinstance(error, FileNotFoundError | NotADirectoryError):
            raise LookawayError(f"{error.filename}: {error.strerror}")

    def is_cyclic_link(path: Path) -> bool:
        ancestors = (ancestor for ancestor in path.parents if ancestor.is_relative_to(root))
        return path.is_symlink() and any(ancestor.resolve().is_relative_to(path.resolve()) for ancestor in ancestors)

    for parent, subdirectory_names, file_names in os.walk(root, onerror=handle_listing_error, followlinks=True):
        directory, is_run_directory = Path(parent), "scorecard.json" in file_names
        subdirectory_names[:] = sorted(
            name
            for name in subdirectory_names
            if not _is_ignored_directory(name, is_run_directory) and not is_cyclic_link(directory / name)
        )
        files = [directory / name for name in sorted(file_names) if not name.startswith(".")]
        yield directory, subdirectory_names, files


def files_below(root: Path, suffix: str) -> list[Path]:
    """Return the files at any depth under `root` whose lower-case names end in `suffix`.

    Skips the same names as `walk_directory`. Raises `LookawayError` if a directory cannot be listed.
    """
    return [
        file
        for _, _, files in walk_directory(root, strict=True)
        for file in files
        if file.name.lower().endswith(suffix)
    ]


def is_file(path: Path) -> bool:
    """Return whether `path` is a regular file. A name that is too long or not accessible gives False."""
    return path.is_file()


def resolve_input_path(path_text: str, base_directory: Path) -> Path:
    """Return `path_text` as a path relative to `base_directory`. The path need not exist.

    Backslashes, `~` and either Unicode normal form are accepted, so the text may come from any operating system.
    """
    text = os.path.expanduser(path_text.strip().replace("\\", "/").replace("\0", "?"))  # noqa: PTH111
    unicode_variants = dict.fromkeys((text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)))
    default_path = Path(text) if _WINDOWS_DRIVE.match(text) else base_directory / text
    return next((path for variant in unicode_variants if (path := base_directory / variant).exists()), default_path)

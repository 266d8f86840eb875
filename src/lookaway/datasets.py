"""Declarations of the suites' data sets, and the offline lookup of complete downloads."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from lookaway.errors import UsageError

if TYPE_CHECKING:
    from huggingface_hub import RepoFile


@dataclass(frozen=True, kw_only=True)
class GitHubFile:
    """A file that belongs to a data set but is published on GitHub. It is saved as `path` in the download."""

    repository: str
    commit: str
    path: str
    sha256: str


@dataclass(frozen=True, kw_only=True)
class DatasetGroup:
    """A subdirectory of a data set that can be downloaded without the others."""

    name: str
    directory: str
    github_files: tuple[GitHubFile, ...] = ()

    @property
    def pattern(self) -> str:
        return f"{self.directory}/*"


@dataclass(frozen=True, kw_only=True)
class DatasetSpec:
    """A data set repository on the Hugging Face Hub. A suite declares one as its `dataset` attribute."""

    repository: str
    revision: str | None = None
    """A commit hash, or None for the latest commit of the main branch."""
    patterns: tuple[str, ...] = ("*",)
    """The files to download. With `groups`, the selected groups' directories are downloaded instead."""
    groups: tuple[DatasetGroup, ...] = ()


def find_downloaded_dataset(spec: DatasetSpec) -> Path | None:
    """Return the task directory of the newest complete download of `spec` in the hub's cache, or None.

    No request is made. If exactly one of a data set's groups is complete, the result is that group's directory.

    Raises:
        UsageError: Several groups are complete, but no directory holds them all without an incomplete group.
    """
    if not spec.groups:
        return _find_complete_snapshot(spec, spec.patterns)
    snapshots = {
        group: snapshot for group in spec.groups if (snapshot := _find_complete_snapshot(spec, [group.pattern]))
    }
    group_directories = [snapshot / group.directory for group, snapshot in snapshots.items()]
    if len(group_directories) <= 1:
        return next(iter(group_directories), None)
    root = next(iter(snapshots.values()))
    if group_directories == [root / group.directory for group in spec.groups if (root / group.directory).exists()]:
        return root
    choices = "".join(f"\n  --tasks {directory}" for directory in group_directories)
    raise UsageError(
        f"the download of {spec.repository} has an incomplete group or several revisions; "
        f"repeat `lookaway download`, or select a complete group:{choices}"
    )


def read_cached_listing(spec: DatasetSpec, commit: str, local_directory: Path | None = None) -> list[RepoFile] | None:
    """Return the file list that the hub client saved when it started to download `commit`, or None."""
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        return list(
            get_cached_repo_tree(spec.repository, repo_type="dataset", revision=commit, local_dir=local_directory)
        )
    except CachedRepoTreeNotFoundError:
        return None


def select_files(listing: Iterable[RepoFile], patterns: Sequence[str]) -> list[RepoFile]:
    """Return the entries of `listing` whose path matches any of `patterns`."""
    return [entry for entry in listing if any(fnmatchcase(entry.path, pattern) for pattern in patterns)]


def is_file_complete(directory: Path, entry: RepoFile) -> bool:
    """Return whether `entry` exists under `directory` with its published size."""
    path = directory / entry.path
    return path.is_file() and bool(path.stat().st_size == entry.size)


def _find_complete_snapshot(spec: DatasetSpec, patterns: Sequence[str]) -> Path | None:
    from huggingface_hub import constants
    from huggingface_hub.file_download import repo_folder_name

    cache_directory = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=spec.repository, repo_type="dataset"))
    # The cache's `main` reference is not used: it moves when a download starts, not when it completes.
    snapshots = cache_directory.expanduser().absolute().glob(f"snapshots/{spec.revision or '*'}/")
    for snapshot in sorted(snapshots, key=lambda path: path.stat().st_mtime_ns, reverse=True):
        entries = select_files(read_cached_listing(spec, snapshot.name) or (), patterns)
        if entries and all(is_file_complete(snapshot, entry) for entry in entries):
            return snapshot
    return None

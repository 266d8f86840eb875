"""Download a suite's data set from the Hugging Face Hub."""

import hashlib
import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lookaway.datasets import (
    DatasetGroup,
    DatasetSpec,
    GitHubFile,
    is_file_complete,
    read_cached_listing,
    select_files,
)
from lookaway.errors import LookawayError, UsageError
from lookaway.files import find_backup_path, hash_file, rename_to_backup, write_atomically
from lookaway.plugins import build_unknown_name_error
from lookaway.runner.suite import load_suite
from lookaway.weights import describe_hub_error, limit_hub_timeouts

if TYPE_CHECKING:
    from huggingface_hub import RepoFile

_GITHUB_CONTENT_URL = "https://raw.githubusercontent.com"
_GITHUB_TIMEOUT_SECONDS = 30

_logger = logging.getLogger("lookaway")


def download(
    suite: str, *, out: str | os.PathLike[str] | None = None, groups: str | Iterable[str] | None = None
) -> Path:
    """Download the tasks of `suite`, skipping the files that an earlier call completed.

    Args:
        suite: The name of a suite that declares a data set.
        out: The output directory. By default the hub's cache is used, where `run` and `generate` find the tasks.
        groups: The groups to download, as names or as one comma-separated string. By default all are downloaded.

    Returns:
        The directory to pass as `tasks`: the group's directory if one group was selected, otherwise the top directory.

    Raises:
        UsageError: The suite has no data set, a group is unknown, or `out` is not a directory.
        LookawayError: The hub did not deliver every file.
    """
    spec: DatasetSpec | None = getattr(load_suite(suite), "dataset", None)
    if spec is None:
        raise UsageError(f"suite {suite} has no data set to download; `lookaway worlds` generates tasks locally")
    selected_groups = _select_groups(spec, suite, groups)
    output_directory = None if out is None else Path(out).expanduser().absolute()
    if output_directory and output_directory.exists() and not output_directory.is_dir():
        raise UsageError(f"--out must be a directory, got the file {output_directory}")
    try:
        root = _download_snapshot(spec, selected_groups, output_directory)
    except LookawayError:
        raise
    except Exception as error:  # The hub client's errors have no common base class.
        raise LookawayError(
            f"cannot download {spec.repository}: {describe_hub_error(error)}. Repeat the command to resume the download"
        ) from None
    _download_github_files([file for group in selected_groups for file in group.github_files], root)
    return root / selected_groups[0].directory if len(selected_groups) == 1 else root


def _select_groups(spec: DatasetSpec, suite: str, requested_groups: str | Iterable[str] | None) -> list[DatasetGroup]:
    arguments = [requested_groups] if isinstance(requested_groups, str) else list(requested_groups or ())
    if not arguments:
        return list(spec.groups)
    if not spec.groups:
        raise UsageError(f"the data set of suite {suite} has no groups, got --group {','.join(arguments)}")
    groups_by_name = {group.name: group for group in spec.groups}
    names = dict.fromkeys(name.strip() for argument in arguments for name in argument.split(","))
    for name in names:
        if name not in groups_by_name:
            raise build_unknown_name_error("group", name, groups_by_name)
    return [groups_by_name[name] for name in names]


def _download_snapshot(spec: DatasetSpec, groups: Sequence[DatasetGroup], output_directory: Path | None) -> Path:
    from huggingface_hub import HfApi, RepoFile, hf_hub_download, snapshot_download

    limit_hub_timeouts()
    api = HfApi()
    commit = api.resolve_revision(spec.repository, repo_type="dataset", revision=spec.revision).resolved
    # The listing is read first because `snapshot_download` accepts any non-empty directory if the hub is unreachable.
    listing = read_cached_listing(spec, commit, output_directory) or [
        entry
        for entry in api.list_repo_tree(spec.repository, repo_type="dataset", revision=commit, recursive=True)
        if isinstance(entry, RepoFile)
    ]
    for required_patterns in [[group.pattern] for group in groups] or [list(spec.patterns)]:
        if not select_files(listing, required_patterns):
            raise LookawayError(f"{spec.repository} at {commit} has no file matching {', '.join(required_patterns)}")
    patterns = [group.pattern for group in groups] or list(spec.patterns)
    entries = select_files(listing, patterns)
    if output_directory:
        _back_up_modified_files(spec, commit, entries, output_directory)
    options = {"repo_type": "dataset", "revision": commit, "local_dir": output_directory}
    root = Path(snapshot_download(spec.repository, allow_patterns=patterns, **options))
    for entry in entries:
        if not is_file_complete(root, entry):  # The client does not check the size of a file that it has cached.
            hf_hub_download(spec.repository, entry.path, force_download=True, **options)
    return root


def _back_up_modified_files(spec: DatasetSpec, commit: str, entries: Iterable[RepoFile], directory: Path) -> None:
    """Rename the existing files that the hub client would overwrite, such as a task that the user has edited."""
    from huggingface_hub import hf_hub_download

    for entry in entries:
        if not (path := directory / entry.path).is_file():
            continue
        download_info = hf_hub_download(
            spec.repository, entry.path, repo_type="dataset", revision=commit, local_dir=directory, dry_run=True
        )
        if not is_file_complete(directory, entry) or (
            download_info.will_download and not _has_blob_id(path, entry.blob_id)
        ):
            _logger.warning(
                "%s differs from the published file, and is renamed to %s", path, find_backup_path(path).name
            )
            rename_to_backup(path)


def _has_blob_id(path: Path, blob_id: str) -> bool:
    """Return whether `path` has the published content. The hub client checks this itself only for LFS files."""
    header = b"blob %d\0" % path.stat().st_size
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(header, usedforsecurity=False)).hexdigest() == blob_id


def _download_github_files(files: Iterable[GitHubFile], root: Path) -> None:
    """Save `files` under `root`. A failure is only logged, since the tasks are usable without them."""
    import httpx2
    from huggingface_hub import get_session

    base_url = (os.environ.get("LOOKAWAY_GITHUB_URL") or _GITHUB_CONTENT_URL).rstrip("/")
    for file in files:
        path, url = root / file.path, f"{base_url}/{file.repository}/{file.commit}/{file.path}"
        if path.is_file() and hash_file(path) == file.sha256:
            continue
        try:
            # The hub's session follows HF_HUB_OFFLINE, and adds no token.
            content = get_session().get(url, timeout=_GITHUB_TIMEOUT_SECONDS).raise_for_status().content
            if (sha256 := hashlib.sha256(content).hexdigest()) != file.sha256:
                raise ValueError(f"expected SHA-256 {file.sha256}, got {sha256}")
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
            _logger.warning(
                "The tasks are complete, but %s could not be downloaded: %s\nJudged metrics need the files in %s. "
                "Repeat the command, or copy that directory from the GitHub repository %s into %s.",
                *(url, str(error).partition("\n")[0], Path(file.path).parts[0], file.repository, root),
            )
            return
        rename_to_backup(path)
        write_atomically(path, content)

"""Locate, download, hash and verify the files of the official profile's networks."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from lookaway.errors import LookawayError
from lookaway.files import hash_file, hash_json, read_json
from lookaway.perception.model_registry import NetworkSpec
from lookaway.runner.store import Store
from lookaway.weights import (
    SETTINGS_PATTERNS,
    combine_hashes,
    download_snapshot,
    find_cached_snapshot,
    read_hash_from_blob_name,
)

_HUB_COMMAND = (sys.executable, "-m", "huggingface_hub.cli.hf")
"""The `hf` program, in a form that also works if the virtual environment is not activated."""


class StoredFileHashes(BaseModel):
    sha256: list[str]


def locate_network(
    network: NetworkSpec, weights_root: Path | None, on_download: Callable[[str], None] | None = None
) -> Path:
    """Return the file or directory of `network`, under `weights_root` or else in the hub's cache.

    If the cache lacks it, it is downloaded only if `on_download` is set, which is first called with a message.

    Raises:
        LookawayError: A file is missing. The message has the command that downloads it.
    """
    download_command = format_download_command(network, weights_root)
    if weights_root:
        path = weights_root.absolute() / network.relative_path
        if missing_file := _find_missing_file(network, path):
            raise LookawayError(f"{network.name}: {missing_file} is missing: run `{download_command}`")
        return path
    included_patterns, excluded_patterns = _get_included_patterns(network), _get_excluded_patterns(network)
    snapshot = find_cached_snapshot(
        network.hub_id, included_patterns, network.revision, ignore_patterns=excluded_patterns
    )
    if snapshot and not _find_missing_file(network, snapshot / network.hub_path):
        return snapshot / network.hub_path
    if on_download is None:
        raise LookawayError(f"{network.name}: the first run downloads it; or run `{download_command}`")
    on_download(f"downloading {network.name} from {network.hub_id}")
    try:
        path = (
            download_snapshot(network.hub_id, included_patterns, network.revision, ignore_patterns=excluded_patterns)
            / network.hub_path
        )
        if missing_file := _find_missing_file(network, path):
            raise LookawayError(f"{network.hub_id} has no file {missing_file.name}")
    except LookawayError as error:
        raise LookawayError(
            f"{network.name}: {error}. Log in if the repository is gated (`{shlex.join(_HUB_COMMAND)} auth login`) "
            f"and run `{download_command}`, or pass --weights-root"
        ) from None
    return path


def format_download_command(network: NetworkSpec, weights_root: Path | None) -> str:
    """Return the shell command that downloads `network` into `weights_root`, or else into the hub's cache."""
    command = [*_HUB_COMMAND, "download", network.hub_id]
    if network.revision:
        command += ["--revision", network.revision]
    for pattern in _get_included_patterns(network):
        command += ["--include", pattern]
    for pattern in _get_excluded_patterns(network):
        command += ["--exclude", pattern]
    if weights_root:
        command += ["--local-dir", str(weights_root.absolute() / network.mirror_directory)]
    return shlex.join(command)


def list_weight_files(network: NetworkSpec, path: Path) -> list[Path]:
    """Return the files at `path` that identify `network`: its weights, or its settings if it has no weights."""
    if not network.relative_path.endswith("/"):
        return [path]
    return sorted(file for pattern in network.weight_files or SETTINGS_PATTERNS for file in path.glob(pattern))


def hash_weight_file(file: Path) -> str:
    """Return the SHA-256 of `file`. It is cached in the store until the file's size or timestamps change."""
    if blob_hash := read_hash_from_blob_name(file):
        return blob_hash
    store, file_stat = Store(), file.stat()
    key = hash_json(
        ["weight file", str(file.resolve()), file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns]
    )
    if (entry := store.get(key, StoredFileHashes)) is None:
        store.put(key, entry := StoredFileHashes(sha256=[hash_file(file)]))
    return entry.sha256[0]


def find_hash_mismatch(network: NetworkSpec, hashes: list[str], *, is_from_hub: bool) -> str | None:
    """Return why `hashes` cannot be verified as those of `network`, or None if they are verified.

    If the catalogue has no hash, files that came from the hub (`is_from_hub`) are trusted, and others are compared with
    the hub's file list.
    """
    if network.sha256:
        is_verified = hashes[0].startswith(network.sha256)
    elif network.weight_hashes:
        is_verified = set(hashes) == network.weight_hashes
    elif is_from_hub or not network.weight_files:
        is_verified = True
    else:
        try:
            is_verified = set(hashes) <= set(_get_published_hashes(network, hashes))
        except Exception as error:  # The hub client's errors have no common base class.
            return f"could not be checked against {network.hub_id} ({type(error).__name__})"
    return (
        None if is_verified else f"is not the protocol's checkpoint (its SHA-256 starts {combine_hashes(hashes)[:12]})"
    )


def _get_included_patterns(network: NetworkSpec) -> list[str]:
    if not network.relative_path.endswith("/"):
        return [network.hub_path]
    if network.hub_path and network.weight_files:
        return [f"{network.hub_path}*"]
    return [network.hub_path + pattern for pattern in (*network.weight_files, *SETTINGS_PATTERNS)]


def _get_excluded_patterns(network: NetworkSpec) -> list[str]:
    return [network.hub_path + pattern for pattern in network.unused_files]


def _find_missing_file(network: NetworkSpec, path: Path) -> Path | None:
    required_files = [path]
    if network.relative_path.endswith("/"):
        required_files = [path / name for name in network.other_files]
        if network.weight_files and (index_file := path / "model.safetensors.index.json").is_file():
            required_files += [path / shard for shard in read_json(index_file).get("weight_map", {}).values()]
        required_files += [next(path.glob(pattern), path / pattern) for pattern in network.weight_files]
    return next((file for file in dict.fromkeys(required_files) if not file.is_file()), None)


def _get_published_hashes(network: NetworkSpec, local_hashes: list[str]) -> list[str]:
    """Return the hub's hashes of `network`. A stored list that covers `local_hashes` is reused without a request."""
    from huggingface_hub import HfApi

    store, key = Store(), hash_json(["published", network.hub_id, network.revision, network.hub_path])
    if (entry := store.get(key, StoredFileHashes)) is None or not set(local_hashes) <= set(entry.sha256):
        repository = HfApi().model_info(network.hub_id, revision=network.revision, files_metadata=True, timeout=10)
        files = [file for file in repository.siblings or () if file.rfilename.startswith(network.hub_path)]
        store.put(key, entry := StoredFileHashes(sha256=[file.lfs.sha256 for file in files if file.lfs]))
    return entry.sha256

"""A directory whose files are replaced in one transaction, and in which no unrelated or edited file is overwritten.

New files are written to a hidden staging directory, followed by a journal of the renames that commit them. Before the
journal exists nothing has changed; afterwards any process that opens the directory can complete the transaction. All
old files are moved out before the first new one is moved in, so the directory never mixes two sets of files.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import accumulate
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, Literal

from pydantic import BaseModel

from lookaway.errors import LookawayError
from lookaway.files import (
    NewerFormatError,
    encode_file,
    find_backup_path,
    fsync_path,
    hash_file,
    parse_versioned_model,
    read_json,
    read_versioned_model,
    translate_write_errors,
    write_atomically,
)

_MANIFEST_FILE, _LOCK_FILE, _STAGING_DIRECTORY = ".lookaway-files.json", ".lookaway-lock", ".lookaway-next"
_JOURNAL_FILE = f"{_STAGING_DIRECTORY}/moves.json"
_NEW_FILES_DIRECTORY, _STAGED_BACKUP = f"{_STAGING_DIRECTORY}/new", f"{_STAGING_DIRECTORY}/backup"
_BACKUP_NAME = "results"


class _FileManifest(BaseModel):
    """The hashes of the files that lookaway wrote. Only those may be replaced or removed, and only if unedited."""

    format_version: Literal[2] = 2
    files: dict[str, list[str]]


class _RenameJournal(BaseModel):
    format_version: Literal[1] = 1
    moves: list[tuple[str, str]]


def recover_transaction(directory: Path) -> None:
    """Wait for a pending transaction in `directory`, or complete it. Call this before reading the directory.

    Without write permission the directory is unchanged. Even then it never mixes two sets of files.
    """
    if os.path.lexists(directory / _JOURNAL_FILE):
        with suppress(LookawayError):
            AtomicDirectory(directory)


class AtomicDirectory:
    """An output directory whose files are replaced in transactions."""

    def __init__(self, path: Path) -> None:
        """Create the directory `path`. Raises `LookawayError`, before any work is done, if it is not writable."""
        self.path = path
        with self._open_transaction():
            self._read_manifest()
            (path / _STAGING_DIRECTORY).mkdir()
            (path / _STAGING_DIRECTORY / "write-test").write_bytes(b"?")

    @contextmanager
    def _open_transaction(self) -> Iterator[None]:
        """Lock the directory, and on exit commit what the block staged."""
        from filelock import FileLock

        with translate_write_errors(self.path), ExitStack() as stack:
            self.path.mkdir(parents=True, exist_ok=True)
            # Some network file systems have no locks. A marker file would outlive a killed job and block the next one.
            with suppress(OSError):
                stack.enter_context(FileLock(self.path / _LOCK_FILE, fallback_to_soft=False))
            self._apply_journal()
            for _ in range(2):  # Ctrl-C may interrupt the first attempt.
                stack.callback(self._apply_journal)
            yield

    def _stage_backup(
        self, copied_names: Collection[str], linked_names: Collection[str], overrides: Mapping[str, Any]
    ) -> None:
        """Stage a copy of the current results, which the transaction commits as `results.N.old`.

        The copy has the manifest's files and `copied_names`. `overrides` replaces the content of files by name.
        `linked_names` are large files that never change, so they are hard-linked where the file system allows it.
        """
        backup_directory = self.path / _STAGED_BACKUP
        shutil.rmtree(backup_directory, ignore_errors=True)
        for name in {*self._read_manifest(), _MANIFEST_FILE, *copied_names, *linked_names}:
            if not self._is_safe_path(name) or not (source := self.path / name).is_file():
                continue
            with translate_write_errors(target := backup_directory / name):
                target.parent.mkdir(parents=True, exist_ok=True)
                if name in overrides:
                    target.write_bytes(encode_file(name, overrides[name]))
                elif name in linked_names:
                    with suppress(OSError):
                        target.hardlink_to(source)
                if not target.exists():
                    shutil.copy2(source, target)
                if "/" not in name:
                    fsync_path(target)

    def _stage_files(
        self, files: Mapping[str, Any], *, preserve_other_files: bool = False, obsolete_names: Collection[str] = ()
    ) -> None:
        """Stage `files` and write the journal. The last of `files` is removed first and committed last.

        Earlier files that are not among `files` are removed, unless `preserve_other_files`. So are `obsolete_names`.
        """
        if unsafe_names := [name for name in files if not self._is_safe_path(name)]:
            raise LookawayError(f"{unsafe_names[0]!r}: a suite may not write outside the run directory")
        files = {PurePosixPath(name).as_posix(): content for name, content in files.items()}
        old_manifest = self._read_manifest()
        manifest = {name: hashes for name, hashes in old_manifest.items() if preserve_other_files and name not in files}
        replaceable_names = (name for name in old_manifest if name not in manifest and (self.path / name).is_file())
        current_hashes = {name: hash_file(self.path / name) for name in replaceable_names}
        unedited_hashes = {name: sha256 for name, sha256 in current_hashes.items() if sha256 in old_manifest[name]}
        changed_names, removed_names = [], [name for name in old_manifest if name not in files and name not in manifest]
        for name, content in files.items():
            manifest[name] = [hashlib.sha256(data := encode_file(name, content)).hexdigest()]
            if [unedited_hashes.get(name)] != manifest[name]:
                self._stage_file(name, data)
                changed_names.append(name)
        self._stage_file(_MANIFEST_FILE, json.dumps(_FileManifest(files=manifest).model_dump()).encode())
        deletable_names = {*unedited_hashes, *obsolete_names, _MANIFEST_FILE}
        moves = [(_STAGED_BACKUP, self._get_backup_name(_BACKUP_NAME))]
        moves += [
            (name, f"{_STAGING_DIRECTORY}/{index}" if name in deletable_names else self._get_backup_name(name))
            for index, name in enumerate((*reversed(changed_names), *removed_names, *obsolete_names, _MANIFEST_FILE))
        ]
        moves = [(source, target) for source, target in moves if os.path.lexists(self.path / source)]
        moves += [(f"{_NEW_FILES_DIRECTORY}/{name}", name) for name in (_MANIFEST_FILE, *changed_names)]
        write_atomically(self.path / _JOURNAL_FILE, json.dumps(_RenameJournal(moves=moves).model_dump()).encode())

    def _get_backup_name(self, name: str) -> str:
        return str(find_backup_path(self.path / name).relative_to(self.path))

    def _stage_file(self, name: str, data: bytes) -> None:
        with translate_write_errors(self.path / name):
            for path in (self.path / name, staged_path := self.path / _NEW_FILES_DIRECTORY / name):
                path.parent.mkdir(parents=True, exist_ok=True)
            staged_path.write_bytes(data)
            if "/" not in name:  # Subdirectories may have thousands of files, which a repeated run writes again.
                fsync_path(staged_path)

    def _apply_journal(self) -> None:
        """Perform the journal's renames, skipping those whose target exists, so that a commit can be resumed."""
        if (journal_path := self.path / _JOURNAL_FILE).exists():
            for source, target in read_versioned_model(_RenameJournal, journal_path).moves:
                source_path, target_path = self.path / source, self.path / target
                is_pending = os.path.lexists(source_path) and not os.path.lexists(target_path)
                if is_pending and self._is_safe_path(source) and self._is_safe_path(target):
                    with translate_write_errors(target_path):
                        os.renames(source_path, target_path)
            fsync_path(self.path)
            journal_path.unlink()
        shutil.rmtree(self.path / _STAGING_DIRECTORY, ignore_errors=True)

    def _read_manifest(self) -> dict[str, list[str]]:
        """Return the hashes by file name. It is empty if the manifest is absent or corrupt, so nothing is deleted."""
        try:
            data = read_json(path := self.path / _MANIFEST_FILE)
            has_version = isinstance(data, dict) and "format_version" in data  # Version 1 is the value of `files`.
            manifest = parse_versioned_model(_FileManifest, data if has_version else {"files": data}, path).files
        except NewerFormatError:
            raise
        except LookawayError:
            return {}
        return {name: hashes for name, hashes in manifest.items() if self._is_safe_path(name)}

    def _is_safe_path(self, name: str) -> bool:
        """Return whether `name` is a path inside this directory that passes through no symbolic link."""
        parts = [part for part in name.replace(os.sep, "/").split("/") if part not in ("", ".")]
        is_relative = bool(parts) and not PurePath(name).anchor and ".." not in parts and "\0" not in name
        parents = list(accumulate([str(self.path), *parts], os.path.join))[1:-1]
        return is_relative and not any(map(os.path.islink, parents))

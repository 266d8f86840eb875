"""The content-addressed cache of measurements and answers.

Each entry is one file that is written by an atomic rename. That needs no lock, works on network file systems, and
confines corruption to one entry.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from pydantic import BaseModel

from lookaway.errors import LookawayError
from lookaway.files import (
    fsync_path,
    open_atomic_path,
    remove_stale_temporary_files,
    rename_to_backup,
    translate_write_errors,
)

_FORMAT_DIRECTORY = "v1"
"""Each format version has its own directory, so that releases that share a store never misread each other's entries."""
_README_TEXT = b"This is lookaway's cache. If you delete it, measurements and judge calls are repeated.\n"


class StoreError(LookawayError):
    """The store cannot be written, so continuing the run would waste its results."""


class Store:
    """The cache in the directory `LOOKAWAY_CACHE`, or else in the user's cache directory."""

    def __init__(self) -> None:
        root = os.environ.get("LOOKAWAY_CACHE") or platformdirs.user_cache_dir("lookaway")
        self._directory = Path(root).expanduser() / _FORMAT_DIRECTORY

    def check_writable(self) -> Path:
        """Remove stale temporary files and return the store's directory. Raises `StoreError` if it is not writable."""
        self._write_file(self._directory / "README", _README_TEXT)
        remove_stale_temporary_files(self._directory)
        return self._directory

    def get[Model: BaseModel](self, key: str, model: type[Model]) -> Model | None:
        """Return the entry at `key` as a `model`, or None if it is absent or corrupt."""
        try:
            value = model.model_validate_json(self._get_path(key).read_bytes())
        except OSError, ValueError:
            return None
        # Any JSON object validates as a model whose fields all have defaults, so at least one field must be set.
        return value if value.model_fields_set or not model.model_fields else None

    def put(self, key: str, value: BaseModel) -> None:
        """Write `value` as the entry at `key`. Raises `StoreError` on failure."""
        self._write_file(self._get_path(key), value.model_dump_json().encode())

    def sync_entry(self, key: str) -> None:
        """Synchronise the entry at `key` to disk, so that a paid answer survives a power failure."""
        with _translate_to_store_error(path := self._get_path(key)):
            fsync_path(path)
            fsync_path(path.parent)

    def _get_path(self, key: str) -> Path:
        return self._directory / key[:2] / f"{key}.json"

    def _write_file(self, path: Path, data: bytes) -> None:
        with _translate_to_store_error(path):
            if path.is_dir():
                rename_to_backup(path)
            elif path.parent.is_file():
                rename_to_backup(path.parent)
            with open_atomic_path(path, durable=False, temporary_directory=self._directory) as temporary_path:
                temporary_path.write_bytes(data)


@contextmanager
def _translate_to_store_error(path: Path) -> Iterator[None]:
    try:
        with translate_write_errors(path):
            yield
    except LookawayError as error:
        raise StoreError(f"{error}. Set LOOKAWAY_CACHE to a writable directory with free space") from None

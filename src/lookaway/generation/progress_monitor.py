"""Detect a model that hangs, without stopping a model that is only slow."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lookaway.errors import LookawayError
from lookaway.generation.work_item import GenerationWorkItem, is_decodable

POLL_INTERVAL_SECONDS = 0.1
_MAX_SCAN_INTERVAL_SECONDS = 5
_MAX_TIMEOUTS_PER_VIDEO = 20
"""A model that hangs may keep printing, so a single video may take at most this multiple of the timeout."""


class GenerationTimeoutError(LookawayError):
    """A model made no progress within its timeout."""

    def __init__(self, message: str, *, has_closed_video: bool) -> None:
        super().__init__(message)
        self.has_closed_video = has_closed_video
        """Whether the model's most recent video decoded before the model was stopped."""


class ProgressMonitor:
    """Tracks the progress of the model `name` on `items`.

    Progress is any change to the log at `log_path` or to a file in an item's directory, or a call of `record_progress`.
    """

    def __init__(
        self, name: str, timeout: float, items: Sequence[GenerationWorkItem], log_path: Path | None = None
    ) -> None:
        self._name, self._timeout, self._items, self._log_path = name, timeout, items, log_path
        self._initial_states = self._file_states = self._scan_files()
        self._started_item_count = 0
        self._progress_time = self._video_start_time = self._scan_time = time.monotonic()

    def record_progress(self) -> None:
        """Restart the timeout."""
        self._progress_time = time.monotonic()

    def check_progress(self) -> None:
        """Raise `GenerationTimeoutError` if the model has made no progress within the timeout."""
        if time.monotonic() - self._scan_time < min(self._timeout / 10, _MAX_SCAN_INTERVAL_SECONDS):
            return
        now = self._scan_time = time.monotonic()
        if (file_states := self._scan_files()) != self._file_states:
            self._file_states = file_states
            self.record_progress()
            started_count = sum(
                file_states[item.directory] != self._initial_states[item.directory] for item in self._items
            )
            if started_count > self._started_item_count:
                self._started_item_count, self._video_start_time = started_count, now
        if now - self._progress_time > self._timeout:
            cause = f"printed nothing and wrote no file within its timeout of {self._timeout:g} s"
        elif now - self._video_start_time > self._timeout * _MAX_TIMEOUTS_PER_VIDEO:
            cause = f"finished no video within {_MAX_TIMEOUTS_PER_VIDEO} times its timeout of {self._timeout:g} s"
        else:
            return
        log_hint = f"; see {self._log_path}" if self._log_path else ""
        last_path = next((item.temporary_path for item in reversed(self._items) if item.temporary_path.exists()), None)
        raise GenerationTimeoutError(
            f"{self._name} was stopped, because it {cause}{log_hint}. If it is only slow, increase --timeout",
            has_closed_video=last_path is not None and is_decodable(last_path),
        )

    def _scan_files(self) -> dict[Path, set[tuple[str, int, int]]]:
        file_states = {item.directory: _stat_files(list(item.directory.glob("*"))) for item in self._items}
        return file_states | ({self._log_path: _stat_files([self._log_path])} if self._log_path else {})


def _stat_files(paths: Sequence[Path]) -> set[tuple[str, int, int]]:
    states = set()
    for path in paths:
        with suppress(OSError):  # The model may delete a file at any time.
            status = os.lstat(path)
            states.add((path.name, status.st_size, status.st_mtime_ns))
    return states

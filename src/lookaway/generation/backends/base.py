"""The interface of a generation back end."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from lookaway.errors import LookawayError, UsageError
from lookaway.generation.config import ModelConfig
from lookaway.generation.progress_monitor import GenerationTimeoutError
from lookaway.generation.work_item import GenerationWorkItem, is_decodable
from lookaway.runner.generation_tasks import GenerationTask

DEFAULT_TIMEOUT_SECONDS = 3600
MIN_VIDEO_FRAMES = 2
_MAX_CONSECUTIVE_TIMEOUTS = 3
STALLED_MESSAGE = f"not attempted, because the model timed out on {_MAX_CONSECUTIVE_TIMEOUTS} videos in a row"

type WorkItemResults = Generator[tuple[GenerationWorkItem, str | None]]
"""Each work item, with None if its video was written, or else with an error message."""


@dataclass(frozen=True, kw_only=True)
class BackendContext:
    """The settings of the `generate` command that a back end needs."""

    state_directory: Path
    """A directory for logs and other files that belong to no single work item."""
    worker_count: int | None = None
    """The value of `--workers`."""
    is_ray_worker: bool = False


class GenerationBackend[Config: ModelConfig](ABC):
    """Calls one kind of video model. The constructor raises `LookawayError` if the model cannot be used."""

    config_type: ClassVar[type[ModelConfig]]
    """The model that validates this back end's entries in `models.yaml`."""
    supports_workers: ClassVar[bool] = False

    def __init__(self, config: Config, context: BackendContext) -> None:
        if (context.worker_count or 1) > 1 and not self.supports_workers:
            raise UsageError(f"--workers {context.worker_count} has no effect on a local model without --executor ray")
        self.config = config
        self.context = context
        self.timeout = config.timeout or DEFAULT_TIMEOUT_SECONDS
        self.stop_event = threading.Event()
        self.consecutive_timeouts = 0
        self._rate_limit_lock = threading.Lock()
        self._next_start_time = 0.0

    @property
    def is_stalled(self) -> bool:
        """Whether the model times out on every video, so that trying the rest would only multiply the timeout."""
        return self.consecutive_timeouts >= _MAX_CONSECUTIVE_TIMEOUTS

    def check_task(self, task: GenerationTask) -> None:  # noqa: B027
        """Raise `UsageError` if this model cannot generate `task`. It is called for every task before any work."""

    def generate_videos(self, items: Sequence[GenerationWorkItem]) -> WorkItemResults:
        """Yield the result of each of `items`. A video that an interrupted command finished is reused."""
        pending_items = []
        for item in items:
            if item.completion_marker.exists() and is_decodable(item.temporary_path):
                yield item, None
            else:
                item.completion_marker.unlink(missing_ok=True)
                pending_items.append(item)
        pending_items.sort(key=_get_last_timeout)  # An item on which the model hangs must not block the others again.
        with closing(self.generate_pending(pending_items)) as results:
            for item, error_message in results:
                if not error_message:
                    item.completion_marker.touch()
                yield item, error_message

    @abstractmethod
    def generate_pending(self, items: Sequence[GenerationWorkItem]) -> WorkItemResults:
        """Have the model write the `temporary_path` of each of `items`, and yield each result when it is known."""

    def close(self) -> None:  # noqa: B027
        """Release the processes and connections that this back end holds."""

    def wait_for_rate_limit(self) -> None:
        """Block until the next video may start. Even spacing keeps every 60-second interval within `rpm_limit`."""
        with self._rate_limit_lock:
            self.stop_event.wait(max(0, self._next_start_time - time.monotonic()))
            self._next_start_time = time.monotonic() + (60 / self.config.rpm_limit if self.config.rpm_limit else 0)


class SequentialBackend[Config: ModelConfig](GenerationBackend[Config]):
    """A back end that generates one video at a time."""

    @abstractmethod
    def generate_video(self, item: GenerationWorkItem) -> None:
        """Write `item.temporary_path`. A `LookawayError` fails only this item."""

    def generate_pending(self, items: Sequence[GenerationWorkItem]) -> WorkItemResults:
        for item in items:
            yield item, STALLED_MESSAGE if self.is_stalled else self._generate_item(item)

    def _generate_item(self, item: GenerationWorkItem) -> str | None:
        self.wait_for_rate_limit()
        item.directory.mkdir(parents=True, exist_ok=True)
        item.temporary_path.unlink(missing_ok=True)
        error_message = None
        try:
            self.generate_video(item)
        except GenerationTimeoutError as error:
            self.consecutive_timeouts += 1
            item.timeout_marker.touch()
            # A model that hangs while it shuts down has finished its video.
            return None if error.has_closed_video and item.has_full_length(MIN_VIDEO_FRAMES) else str(error)
        except LookawayError as error:
            error_message = str(error)
        self.consecutive_timeouts = 0
        return error_message


def _get_last_timeout(item: GenerationWorkItem) -> float:
    return item.timeout_marker.stat().st_mtime if item.timeout_marker.exists() else 0

"""The base class of hosted video models, which never pays twice for a job.

A submission is recorded on disk before it is sent, and its job id as soon as it arrives. A later command therefore
fetches the job's result instead of submitting it again.
"""

import os
import socket
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from typing import ClassVar, Literal, Self

import httpx2
import tenacity
from pydantic import model_validator

from lookaway.errors import LookawayError, UsageError
from lookaway.files import write_atomically
from lookaway.generation.backends.base import STALLED_MESSAGE, BackendContext, GenerationBackend, WorkItemResults
from lookaway.generation.config import ModelConfig, PositiveInteger, PositiveNumber
from lookaway.generation.work_item import GenerationWorkItem, is_decodable
from lookaway.runner.generation_tasks import GenerationTask
from lookaway.video import encode_image, read_frames

_MAX_REQUEST_SECONDS = 600
_DEFAULT_WORKER_COUNT = 4
_MAX_ATTEMPTS = 6
_MAX_MESSAGE_LENGTH = 400
_STATIC_SCENE_PROMPT = "The camera stays still, in one take, and nothing new enters the scene."
"""Replaces a prompt that is intentionally empty, which the services reject."""


class JobFailedError(LookawayError):
    """The service has finished or rejected a job, and has no video for it. The task may be submitted again."""


class HostedConfig(ModelConfig):
    """The keys of an entry with `type: api`. A subclass usually gives `model_id` a default."""

    operational_keys = ModelConfig.operational_keys | {"api_key_env", "poll_interval"}

    type: Literal["api"]
    provider: str
    model_id: str
    api_key_env: str | None = None
    base_url: str | None = None
    seconds: PositiveInteger = 8
    poll_interval: PositiveNumber = 10

    @model_validator(mode="after")
    def _reject_camera_strings(self) -> Self:
        if self.camera_control_field:
            raise ValueError("hosted models take no camera string, so camera_control_field has no effect")
        return self

    @model_validator(mode="after")
    def _check_duration(self) -> Self:
        if (durations := self.list_valid_durations()) and self.seconds not in durations:
            raise ValueError(
                f"seconds must be one of {', '.join(map(str, durations))} for {self.model_id}, got {self.seconds}"
            )
        return self

    def list_valid_durations(self) -> Sequence[int] | None:
        """Return the values of `seconds` that `model_id` accepts, or None if they are not known."""
        return None

    def describe_model(self) -> dict[str, object]:
        # These are included even at their defaults, which a later release may change.
        return super().describe_model() | {"model_id": self.model_id, "seconds": self.seconds}


class HostedBackend[Config: HostedConfig](GenerationBackend[Config]):
    """A video service. A subclass implements `submit_job` and `fetch_result`, and must not retry requests itself.

    Both methods are called from several threads. They may raise their HTTP client's exceptions, whose status code
    decides whether a request is repeated.
    """

    config_type = HostedConfig
    supports_workers = True
    api_key_variables: ClassVar[Sequence[str]] = ()
    """The environment variables that usually hold the API key. They are ignored if the entry has a `base_url`."""

    def __init__(self, config: Config, context: BackendContext) -> None:
        super().__init__(config, context)
        self.request_timeout = min(self.timeout, _MAX_REQUEST_SECONDS)
        default_variables = () if config.base_url else self.api_key_variables
        variables = [config.api_key_env] if config.api_key_env else default_variables
        self.api_key = next(filter(None, (os.environ.get(name, "").strip() for name in variables)), "")
        if variables and not self.api_key:
            raise LookawayError(f"{config.provider} needs a key in the environment variable {' or '.join(variables)}")
        self._fatal_error: str | None = None
        self._last_completion_time = 0.0

    @abstractmethod
    def submit_job(self, prompt: str, first_frame_png: bytes | None) -> str:
        """Submit one job for `prompt` and the optional `first_frame_png`, and return the job's id."""

    @abstractmethod
    def fetch_result(self, job_id: str) -> bytes | None:
        """Return the video of `job_id`, or None while the job runs. Raise `JobFailedError` if it ended with none."""

    def is_unsent_error(self, error: BaseException) -> bool:
        """Return whether `error` proves that a request never reached the service."""
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | ConnectionRefusedError | socket.gaierror):
            return True
        return error.__cause__ is not None and self.is_unsent_error(error.__cause__)

    def is_fatal_error(self, error: Exception) -> bool:
        """Return whether `error`, raised by `submit_job`, means that every other submission would fail too."""
        return self.is_unsent_error(error) or _get_http_status(error) in (401, 403, 404)

    def check_task(self, task: GenerationTask) -> None:
        if task.required_inputs:
            raise UsageError(
                f"a hosted model cannot be given {' or '.join(task.required_inputs)}; "
                + " and ".join(task.required_inputs.values())
            )
        if (seconds := max((window.seconds for window in task.windows), default=0)) > self.config.seconds + 1e-6:
            raise UsageError(
                f"{task.task_id} needs videos of {seconds:g} s, but the entry has seconds: {self.config.seconds}; "
                "increase seconds, or decrease --window"
            )

    def generate_pending(self, items: Sequence[GenerationWorkItem]) -> WorkItemResults:
        executor = ThreadPoolExecutor(self.context.worker_count or _DEFAULT_WORKER_COUNT)
        try:
            ordered_items = sorted(items, key=lambda item: not item.job_file.exists())
            futures = {executor.submit(self._generate_video, item): item for item in ordered_items}
            for future in as_completed(futures):
                yield futures[future], future.result()
        except BaseException:
            self.stop_event.set()  # This ends all waits. A submission in progress completes, so its id is stored.
            raise
        finally:
            executor.shutdown(cancel_futures=True)

    def _generate_video(self, item: GenerationWorkItem) -> str | None:
        hint = f"check your account, and use --only {item.task.task_id} --overwrite to submit it again"
        unknown_job_message = f"a job may have been paid for, but its result cannot be fetched; {hint}"
        stored_job = item.read_job()
        job_id = stored_job.id if stored_job else None
        if stored_job and not job_id:
            return unknown_job_message
        try:
            job_id = job_id or self._submit_item(item)
            if not (video := self._poll_job(job_id)):
                return (
                    f"job {job_id} is still running, and the service finished no job within the timeout of "
                    f"{self.timeout:g} s; repeat the command to fetch its result"
                )
            write_atomically(item.temporary_path, video)
        except JobFailedError as error:
            item.job_file.unlink(missing_ok=True)
            return self._format_error(error)
        except Exception as error:  # The errors of different SDKs share no base class.
            # The id is retained, because the service also returns 403 or 404 for a job of another API key.
            if is_job_unknown := job_id and _get_http_status(error) in (403, 404):
                item.mark_job_failed()
            if is_job_unknown or (not job_id and item.job_file.exists()):
                return f"{self._format_error(error)}; {unknown_job_message}"
            return self._format_error(error)
        if not is_decodable(item.temporary_path):
            item.mark_job_failed()
            return f"job {job_id} gave a video that does not decode; {hint}"
        return None

    def _submit_item(self, item: GenerationWorkItem) -> str:
        image = item.task.image
        first_frame_png = encode_image(read_frames(image, [0], fps=1)[0], ".png") if image else None

        def submit_once() -> str:
            if not (self.is_stalled or self._fatal_error):
                self.wait_for_rate_limit()
            if self.stop_event.is_set() or self._fatal_error:
                raise JobFailedError(f"not submitted: {self._fatal_error or 'interrupted'}")
            if self.is_stalled:
                raise JobFailedError(STALLED_MESSAGE)
            item.record_submission()
            try:
                job_id = self.submit_job(item.task.prompt or _STATIC_SCENE_PROMPT, first_frame_png)
            except Exception as error:
                if self.is_unsent_error(error) or _is_rejection(_get_http_status(error)):
                    item.job_file.unlink()
                if self.is_fatal_error(error):
                    self._fatal_error = self._format_error(error)
                raise
            item.record_job_id(job_id)
            return job_id

        return self._call_with_retries(submit_once, lambda: not (item.job_file.exists() or self._fatal_error))

    def _poll_job(self, job_id: str) -> bytes | None:
        """Return the video of `job_id`, or None after a timeout or an interruption.

        The completion of any job counts as progress, because this job may be waiting in the same queue.
        """
        start_time = time.monotonic()
        while not (video := self._call_with_retries(partial(self.fetch_result, job_id))):
            if self.is_stalled or time.monotonic() - max(start_time, self._last_completion_time) > self.timeout:
                self.consecutive_timeouts += 1
                return None
            if self.stop_event.wait(self.config.poll_interval):
                return None
        self._last_completion_time, self.consecutive_timeouts = time.monotonic(), 0
        return video

    def _call_with_retries[T](self, function: Callable[[], T], can_retry: Callable[[], bool] = lambda: True) -> T:
        def is_transient(error: BaseException) -> bool:
            status = _get_http_status(error) or 500
            return not isinstance(error, LookawayError) and (status in (408, 429) or status >= 500) and can_retry()

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(is_transient),
            stop=tenacity.stop_after_attempt(_MAX_ATTEMPTS) | tenacity.stop_when_event_set(self.stop_event),
            wait=tenacity.wait_exponential(self.config.poll_interval, max=60),
            sleep=tenacity.sleep_using_event(self.stop_event),
            reraise=True,
        )(function)

    def _format_error(self, error: Exception) -> str:
        """Return the message of `error`, with the API key redacted."""
        message = f"{self.config.model_id}: {error}"
        return (message.replace(self.api_key, "[key]") if self.api_key else message)[:_MAX_MESSAGE_LENGTH]


def _get_http_status(error: BaseException) -> int | None:
    statuses = (
        getattr(error, "status_code", None),
        getattr(error, "code", None),
        getattr(getattr(error, "response", None), "status_code", None),
    )
    return next((status for status in statuses if isinstance(status, int) and 300 <= status < 600), None)


def _is_rejection(status: int | None) -> bool:
    """Return whether `status` shows that no job was created. After a timeout or a gateway's error, one may exist."""
    return status is not None and status <= 503 and status not in (408, 502)

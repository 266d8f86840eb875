"""The interface that a judge service implements, its configuration and its errors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, ClassVar, Literal

from lookaway.errors import LookawayError, UsageError
from lookaway.judges.request import Request
from lookaway.plugins import load_plugin
from lookaway.weights import Weights

VideoInputFormat = Literal["frames", "video", "input_video"]
"""How a clip is sent: as labelled images, as the service's video part, or as llama.cpp's `input_video` part."""

CUT_OFF = "the reply was cut off"
BLOCKED = "the reply was blocked"
REFUSED = "the judge refused"

DEFAULT_MAX_REPLY_TOKENS = 8192
_MAX_FRAMES_LOWER_BOUND = 4
"""The probe needs four images in one request to check their order."""
_OPTION_NAMES = {
    "base_url": "--base-url",
    "wire_api": "--wire-api",
    "api_key_env": "--api-key-env",
    "timeout": "--judge-timeout",
    "extra_body": "--extra-body",
}


class CouldNotJudgeError(LookawayError):
    """One question has no answer. This is never scored as a no or a zero."""

    status: int | None = None
    """The HTTP status, if the server responded with an error."""
    server_message: str = ""
    """The server's explanation, without credentials."""


class UnsupportedInputError(CouldNotJudgeError):
    """The server does not support, or cannot decode, media in this format."""


class JudgeUnusableError(CouldNotJudgeError):
    """No question can be answered, for example because of an invalid key, an unknown model or an exhausted quota."""


class TryAgainError(CouldNotJudgeError):
    """A transient error. `after` is the delay in seconds that the service requested; `throttled` marks a rate limit."""

    def __init__(self, message: str, after: float | None = None, *, throttled: bool = False) -> None:
        super().__init__(message)
        self.after, self.throttled = after, throttled


@dataclass(frozen=True)
class JudgeSpec:
    """Names a judge and configures how it is called. Raises `UsageError` for a value that is out of range."""

    name: str
    """`SERVICE:MODEL`."""
    base_url: str | None = field(default=None, repr=False)
    wire_api: Literal["chat", "responses"] | None = None
    api_key_env: str | None = field(default=None, repr=False)
    api_key_file: Path | None = None
    timeout: float = 300
    """The timeout of one call, in seconds."""
    retries: int | None = None
    """The number of retries after a transient error. The default is 7, and more while a rate limit lasts."""
    form: VideoInputFormat | None = None
    """How clips are sent. The default is the service's preferred format."""
    fps: float | None = None
    """The frame rate at which the service samples a clip that is sent as a video."""
    extra_body: Mapping[str, Any] = field(default_factory=dict, hash=False, repr=False)
    """Additional fields for each request body, such as a local server's `chat_template_kwargs`."""
    max_frames: int | None = None
    """The maximum number of images in one request. A question with more has its frames subsampled evenly."""

    def __post_init__(self) -> None:
        if not self.timeout > 0:
            raise UsageError(f"--judge-timeout must be greater than 0, got {self.timeout}")
        if self.retries is not None and self.retries < 0:
            raise UsageError(f"the judge's retries must be at least 0, got {self.retries}")
        if self.fps is not None and not 0 < self.fps <= 24:
            raise UsageError(f"--judge-fps must be greater than 0 and at most 24, got {self.fps}")
        if self.wire_api not in (None, "chat", "responses"):
            raise UsageError(f"--wire-api must be chat or responses, got {self.wire_api!r}")
        if self.max_frames is not None and not (
            isinstance(self.max_frames, int) and self.max_frames >= _MAX_FRAMES_LOWER_BOUND
        ):
            raise UsageError(
                f"--max-frames must be an integer of at least {_MAX_FRAMES_LOWER_BOUND}, got {self.max_frames!r}"
            )

    @property
    def service(self) -> str:
        return self.name.partition(":")[0]

    @property
    def model(self) -> str:
        return self.name.partition(":")[2]


@dataclass(frozen=True)
class Completion:
    """The text and token usage of one call."""

    text: str
    input_tokens: int | None = None
    """Includes cached tokens. None if the service reports no usage."""
    output_tokens: int | None = None
    fault: str | None = None
    """Why `text` is not an answer although the call was billed, such as `CUT_OFF`, `BLOCKED` or `REFUSED`."""
    caveat: str | None = None
    """How the call deviated from the request. It is stored with the answer and becomes a comparability blocker."""


class Judge(ABC):
    """A vision-language service. Raises `UsageError` if `spec` sets an option that the service cannot apply."""

    forms: ClassVar[tuple[VideoInputFormat, ...]] = ("frames",)
    """The supported input formats. The first is the default."""
    max_concurrency: ClassVar[int | None] = None
    """An upper limit on concurrent calls that applies regardless of `--concurrency`."""
    unsupported_options: ClassVar[tuple[str, ...]] = ()
    """The `JudgeSpec` fields that have no effect on this service."""
    supports_json_mode: ClassVar[bool] = False
    """Whether `complete` applies `Request.json_mode`."""
    supports_temperature: ClassVar[bool] = False
    """Whether `complete` sends a temperature unless `Request.omit_temperature` is set."""
    is_in_process: ClassVar[bool] = False
    """Whether the model runs in this process, with no server that could drop frames."""

    max_reply_tokens: int = DEFAULT_MAX_REPLY_TOKENS
    """The token limit of the first attempt at a question, reasoning included. It bounds the dry run's estimate."""

    def __init__(self, spec: JudgeSpec) -> None:
        self.spec, self.form, self.fps = spec, spec.form or self.forms[0], spec.fps
        if self.form not in self.forms:
            raise UsageError(f"{spec.name}: --judge-input must be {' or '.join(self.forms)}, got {self.form}")
        if spec.fps and self.form == "frames":
            raise UsageError(f"{spec.name}: --judge-fps has no effect on frames; it requires --judge-input video")
        default_spec = JudgeSpec(spec.name)
        for option in self.unsupported_options:
            if getattr(spec, option) != getattr(default_spec, option):
                raise UsageError(f"{_OPTION_NAMES.get(option, option)} has no effect on the judge {spec.name}")

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """Return everything that determines this judge's answers, including `name`.

        The result is written to scorecards, so it must not contain a key or a URL.
        """

    def get_video_settings(self) -> dict[str, Any]:
        """Return the additional settings that determine answers about a clip that is sent as a video."""
        return {"form": self.form, "fps": self.fps}

    def describe_settings(self, *, sends_video: bool, limits_images: bool) -> dict[str, Any]:
        """Return this judge's scorecard entry: its identity and the settings that affect the run.

        `sends_video` adds `get_video_settings`. `limits_images` adds `max_frames`, if that is set.
        """
        settings = self.identity() | (self.get_video_settings() if sends_video else {})
        return settings | ({"max_frames": self.spec.max_frames} if limits_images and self.spec.max_frames else {})

    async def check(self) -> str | None:
        """Verify without a billed call that the judge is usable, and return a warning for the user or None.

        Raises `JudgeUnusableError` if no question could be answered.
        """
        return None

    @abstractmethod
    async def complete(self, request: Request) -> Completion:
        """Send `request` once, without retrying, and return the completion. Raises `CouldNotJudgeError`."""

    def is_protocol_deviation(self, caveat: str) -> bool:
        """Return whether a `Completion.caveat` makes scores incomparable with other evaluations by this model."""
        return True

    def estimate_image_tokens(self, width: int, height: int, *, in_video: bool) -> int:
        """Return a high estimate of the input tokens of one image, or of one video frame if `in_video` is true."""
        return math.ceil(width / 28) * math.ceil(height / 28) + 85

    def set_device(self, device: str | None) -> None:  # noqa: B027 (optional to override)
        """Select the `device` of a model that runs in this process. None selects the GPUs, if there are any."""

    def configure_shared_device(self, device: str, worker_count: int) -> None:  # noqa: B027 (optional to override)
        """Receive the `device` on which `worker_count` workers measure, before `get_required_models` is used."""

    def get_required_models(self) -> frozenset[Weights]:
        """Return the weights that this judge keeps in the memory that the measurement workers also use."""
        return frozenset()

    def unload_model(self) -> None:  # noqa: B027 (optional to override)
        """Free the memory of `get_required_models`. The next call must load the weights again."""

    async def close(self) -> None:  # noqa: B027 (optional to override)
        """Release connections and uploads, and stop any work in progress."""


def load_judge_class(name: str) -> type[Judge]:
    """Return the class registered for the service in `name`. Raises `UsageError` if there is none."""
    if ":" not in name and name not in entry_points(group="lookaway.judges").names:
        raise UsageError(f"--judge must be SERVICE:MODEL, such as openai:{name} or gemini:{name}, got {name!r}")
    judge_class: type[Judge] = load_plugin("judges", name.partition(":")[0], "judge service")
    return judge_class


def open_judge(spec: JudgeSpec) -> Judge:
    """Create the judge that `spec` describes. Raises `UsageError` if `spec` is invalid for its service."""
    return load_judge_class(spec.name)(spec)

"""Classifies a judge service's HTTP errors as transient, specific to one question, or fatal to the run."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from lookaway.judges.judge import CouldNotJudgeError, JudgeUnusableError, TryAgainError, UnsupportedInputError

MAX_FRAMES_HINT = "If the server limits the images in a request, set --max-frames to that limit"

_MAX_RETRY_DELAY_SECONDS = 300
_MAX_MESSAGE_DEPTH = 8
_MESSAGE_KEYS = (
    *("error", "errors", "message", "msg", "error_message", "detail", "details", "description", "reason"),
    *("metadata", "raw", "reasons", "innererror", "inner_error", "cause"),
)
"""The keys under which services and gateways nest an explanation, such as OpenRouter's `error.metadata.raw`."""

_INVALID_KEY_PHRASES = ("api key not valid", "api key expired", "api_key_invalid")
_QUOTA_EXHAUSTED_PHRASES = ("insufficient_quota", "perday", "per day", "credit balance is too low", "usage limits")
_RATE_LIMITED_PHRASES = ("rate limit", "rate_limit", "rate-limit", "resource_exhausted", "per minute")
_REQUEST_TOO_LARGE_PHRASE = "request too large"
"""OpenAI's HTTP 429 for a single request above the per-minute token limit, which no retry can satisfy."""
_UNSUPPORTED_LOCATION_PHRASE = "location is not supported"
_ACCESS_DENIED_PHRASES = ("key", "permission", "access", "billing", "country", "region")
_MODERATION_PHRASES = ("moderation", "flagged", "safety", "policy", "guardrail")
_TOO_MANY_IMAGES_PATTERN = re.compile(
    r"(too many|number of|(at most|up to|more than|maximum of|only( supports)?|limit of) (\d+|one)) (input )?image"
    r"|image count|images? (per|limit)|max_?images"
)
_UNSUPPORTED_INPUT_PHRASES = (
    "is not a multimodal model",
    "unsupported chat content part type",
    "at most 0 video",
    "at most 0 image",
    "model only supports text input",
    "video input is not supported",
    "image input is not supported",
    "unsupported content[].type",
    "invalid message format",
    "invalid image input",
    "invalid value: 'video_url'",
    "invalid value: 'input_video'",
    "unsupported mime type",
    "could not open video stream",
    "could not determine the number of video frames",
    "could not decode video",
    "error while loading video data",
    "failed to load image or audio file",
    "the best audio stream is unknown",
    "subprocess decoding is disabled",
    "is ffmpeg installed",
)


def extract_server_message(body: object) -> str:
    """Return the explanations in the error response `body`, from the outermost to the innermost."""
    return ": ".join(dict.fromkeys(_iterate_messages(body, _MAX_MESSAGE_DEPTH))) or str(body)


def is_authentication_error(status: int, body: object) -> bool:
    """Return whether a response with this `status` and `body` rejects the API key."""
    return status == 401 or _contains_any(str(body).lower(), _INVALID_KEY_PHRASES)


def classify_http_error(status: int, body: object, message: str, retry_delay: float | None) -> CouldNotJudgeError:
    """Return an exception with `message` whose type says how to handle a response with this `status` and `body`.

    `retry_delay` is the delay in seconds that the service requested, if any.
    """
    text = str(body).lower()
    is_delay_too_long = (retry_delay or 0) > _MAX_RETRY_DELAY_SECONDS
    if status == 413 or (status == 429 and _REQUEST_TOO_LARGE_PHRASE in text):
        return CouldNotJudgeError(f"{message}. To send fewer images in a request, set --max-frames")
    if status in (400, 429) and (_contains_any(text, _QUOTA_EXHAUSTED_PHRASES) or is_delay_too_long):
        return JudgeUnusableError(f"{message} (the quota is exhausted)")
    if _contains_any(text, _UNSUPPORTED_INPUT_PHRASES):
        return UnsupportedInputError(message)
    if status != 429 and is_image_limit_error(text):
        return CouldNotJudgeError(f"{message}. {MAX_FRAMES_HINT}")
    is_access_denied = (
        status == 403 and _contains_any(text, _ACCESS_DENIED_PHRASES) and not _contains_any(text, _MODERATION_PHRASES)
    )
    if status in (402, 404, 405) or status < 400 or is_access_denied or _UNSUPPORTED_LOCATION_PHRASE in text:
        return JudgeUnusableError(message)
    if status in (408, 409, 425, 429) or status >= 500:
        is_throttled = status in (429, 529) or _contains_any(text, _RATE_LIMITED_PHRASES)
        return TryAgainError(
            message, retry_delay and min(retry_delay, _MAX_RETRY_DELAY_SECONDS), throttled=is_throttled
        )
    return CouldNotJudgeError(message)


def is_image_limit_error(server_message: str) -> bool:
    """Return whether `server_message` says that a request contains too many images."""
    return _TOO_MANY_IMAGES_PATTERN.search(server_message.lower()) is not None


def parse_retry_delay(headers: Any) -> float | None:
    """Return the delay in seconds that the response `headers` request, or None.

    `Retry-After-Ms` takes precedence, as in the SDKs. `Retry-After` holds either seconds or a date.
    """
    for name, seconds_per_unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(TypeError, ValueError):
            if 0 <= (seconds := float(headers.get(name)) * seconds_per_unit) < math.inf:
                return seconds
    with suppress(TypeError, ValueError, OverflowError):
        return max(0, (parsedate_to_datetime(headers.get("retry-after", "")) - datetime.now(UTC)).total_seconds())
    return None


def _iterate_messages(value: object, max_depth: int) -> Iterator[str]:
    if max_depth == 0:
        return
    if isinstance(value, str):
        nested_messages: list[str] = []
        if value.lstrip().startswith(("{", "[")):  # A gateway forwards the provider's response body as a string.
            with suppress(ValueError, RecursionError):
                nested_messages = list(_iterate_messages(json.loads(value), max_depth - 1))
        yield from filter(None, nested_messages or [value.strip()])
    elif isinstance(value, dict | list):
        for child in [value.get(key) for key in _MESSAGE_KEYS] if isinstance(value, dict) else value:
            yield from _iterate_messages(child, max_depth - 1)


def _contains_any(text: str, phrases: tuple[str, ...]) -> bool:
    return any(phrase in text for phrase in phrases)

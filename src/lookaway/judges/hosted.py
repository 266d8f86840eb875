"""The base class of judges that are reached over HTTP. It restricts which URL receives an API key."""

import asyncio
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import urlsplit

import httpx2

from lookaway.errors import UsageError
from lookaway.files import hash_json
from lookaway.judges.http_errors import (
    classify_http_error,
    extract_server_message,
    is_authentication_error,
    parse_retry_delay,
)
from lookaway.judges.judge import CouldNotJudgeError, Judge, JudgeSpec, JudgeUnusableError, TryAgainError

PLACEHOLDER_KEY = "none"
"""Sent when there is no key: the SDKs require one, and local servers ignore it."""

MALFORMED_RESPONSE_ERRORS = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""Raised by an SDK or its caller for an HTTP 200 response that is not a completion, such as a proxy's HTML page."""

_MAX_MESSAGE_LENGTH = 600
_MAX_CHECK_TIMEOUT_SECONDS = 20
_MIN_SECRET_LENGTH = 8
_TOKEN_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")


class _TotalTimeoutClient(httpx2.AsyncClient):
    """Applies the read timeout to the entire response, since some gateways send whitespace while a model hangs."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            async with asyncio.timeout_at(asyncio.get_running_loop().time() + request.extensions["timeout"]["read"]):
                options["stream"] = False
                return await super().send(request, **options)
        except TimeoutError:
            raise httpx2.ReadTimeout("the response did not finish within the timeout", request=request) from None


class HostedJudge(Judge):
    """A judge behind a URL. Raises `UsageError` if `spec` names no model or has an invalid base URL."""

    official_url: ClassVar[str]
    url_variable: ClassVar[str]
    """The environment variable that overrides `official_url`."""
    key_variables: ClassVar[tuple[str, ...]]
    """The environment variables that may hold the key for `official_url`."""

    def __init__(self, spec: JudgeSpec) -> None:
        super().__init__(spec)
        if not spec.model:
            raise UsageError(f"--judge must name a model, as in {spec.service}:MODEL, got {spec.name!r}")
        self.url = (spec.base_url or os.environ.get(self.url_variable) or self.official_url).rstrip("/")
        if not _is_valid_base_url(self.url):  # The URL is not quoted, because it may contain a password.
            raise UsageError("the judge's base URL must have the form http://HOST:PORT/v1, with no password or query")
        self.check_timeout = min(spec.timeout, _MAX_CHECK_TIMEOUT_SECONDS)
        self.is_official_url = self.url.removesuffix("/v1") == self.official_url.removesuffix("/v1")
        self.user_token_limit = _find_token_limit(spec.extra_body)
        """The reply token limit in `spec.extra_body`, which replaces the default limit."""
        self.max_reply_tokens = self.user_token_limit or self.max_reply_tokens

    def identity(self) -> dict[str, Any]:
        # Two servers can serve different models under one name.
        server = "official" if self.is_official_url else hash_json(self.url.removesuffix("/v1"))[:16]
        extra_body = {"extra_body_sha256": hash_json(dict(self.spec.extra_body))} if self.spec.extra_body else {}
        return {"name": self.spec.name, "server": server, **extra_body}

    async def close(self) -> None:
        if "http_client" in vars(self):
            await self.http_client.aclose()

    @cached_property
    def http_client(self) -> httpx2.AsyncClient:
        # A redirect would forward the key to another URL. The caller limits the concurrency.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
        return _TotalTimeoutClient(follow_redirects=False, limits=limits, timeout=self.spec.timeout)

    @cached_property
    def api_key(self) -> str:
        """The key to send. `key_variables` are read only for the official URL. Raises `JudgeUnusableError`."""
        key_file = self.spec.api_key_file
        if self.spec.api_key_env:
            variables: tuple[str, ...] = (self.spec.api_key_env,)
        else:
            variables = self.key_variables if self.is_official_url and not key_file else ()
        key = next(filter(None, (os.environ.get(variable, "").strip() for variable in variables)), "")
        if not key and key_file:
            try:
                key = key_file.read_text(encoding="utf-8-sig").strip()
            except OSError, UnicodeError:
                raise JudgeUnusableError(f"{key_file}: the judge's key file cannot be read") from None
        if not key and (variables or key_file):
            source = _describe_variable(variables[0]) if variables else key_file
            raise JudgeUnusableError(f"{self.spec.name} needs a key, but {source} is empty or unset")
        if not (key.isascii() and key.isprintable()):
            raise JudgeUnusableError(f"the key for {self.spec.name} contains a line break or a non-ASCII character")
        return key or PLACEHOLDER_KEY

    def list_withheld_headers(self, variable: str) -> list[str]:
        """Return the headers that an SDK reads from the environment `variable` and must not send to a custom URL."""
        lines = [] if self.is_official_url else os.environ.get(variable, "").split("\n")
        return [name for line in lines if (name := line.partition(":")[0].strip())]

    def redact_key(self, text: str) -> str:
        """Return `text` without the API key. Short placeholder keys such as `EMPTY` are ordinary words and remain."""
        return text.replace(self.api_key, "[key]") if len(self.api_key) >= _MIN_SECRET_LENGTH else text

    def build_connection_error(self, *, timed_out: bool) -> TryAgainError:
        """Return the error for a request that got no response, because it `timed_out` or could not connect."""
        if timed_out:
            return TryAgainError(f"{self.spec.name}: no reply within {self.spec.timeout:g} s")
        return TryAgainError(f"{self.spec.name}: the server cannot be reached; check --base-url and that it is running")

    def build_malformed_response_error(self) -> TryAgainError:
        """Return the error for an HTTP 200 response that is not a completion."""
        return TryAgainError(f"{self.spec.name}: the server's response is not a completion")

    def build_http_error(
        self, status: int, body: object, headers: Any, retry_delay: float | None = None
    ) -> CouldNotJudgeError:
        """Return the error for a response with this `status`, `body` and `headers`, without the key or the host.

        `retry_delay` overrides the delay in seconds that the headers request.
        """
        if is_authentication_error(status, body):  # The body is not quoted, because it may contain part of the key.
            hint = ". No key was sent: name its variable with --api-key-env" if self.api_key == PLACEHOLDER_KEY else ""
            return JudgeUnusableError(f"{self.spec.name}: the server rejected the key (HTTP {status}){hint}")
        server_message = self.redact_key(extract_server_message(body)).replace(urlsplit(self.url).netloc, "[server]")
        server_message = server_message[:_MAX_MESSAGE_LENGTH]
        message = f"{self.spec.name}: HTTP {status}: {server_message}"
        retry_delay = parse_retry_delay(headers) if retry_delay is None else retry_delay
        error = classify_http_error(status, body, message, retry_delay)
        error.status, error.server_message = status, server_message
        return error


def _describe_variable(name: str) -> str:
    """Return `name` only if it looks like a variable name, because users sometimes pass the key itself."""
    return name if name.isidentifier() and name.isupper() else "the variable that --api-key-env names"


def _find_token_limit(extra_body: Mapping[str, Any]) -> int | None:
    sections = (extra_body, extra_body.get("generationConfig"), extra_body.get("generation_config"))
    limits = [section.get(name) for section in sections if isinstance(section, Mapping) for name in _TOKEN_LIMIT_FIELDS]
    return max((limit for limit in limits if isinstance(limit, int) and limit > 0), default=None)


def _is_valid_base_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_secrets = bool(parts.username or parts.password or parts.query)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and not has_secrets
    except ValueError:
        return False

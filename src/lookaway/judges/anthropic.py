"""`anthropic:` judges. The service accepts neither video nor a temperature."""

import math
from functools import cached_property
from typing import Any

import anthropic
import httpx2

from lookaway.judges.hosted import MALFORMED_RESPONSE_ERRORS, HostedJudge
from lookaway.judges.judge import CUT_OFF, REFUSED, Completion, JudgeUnusableError
from lookaway.judges.request import MessagePart, Request, encode_base64

_STOP_REASONS = {"end_turn": None, "stop_sequence": None, "max_tokens": CUT_OFF, "refusal": REFUSED}
_INPUT_TOKEN_FIELDS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class AnthropicJudge(HostedJudge):
    """Uses the Messages API."""

    official_url, url_variable = "https://api.anthropic.com", "ANTHROPIC_BASE_URL"
    key_variables = ("ANTHROPIC_API_KEY",)
    unsupported_options = ("wire_api",)

    @cached_property
    def _client(self) -> anthropic.AsyncAnthropic:
        headers: Any = dict.fromkeys(self.list_withheld_headers("ANTHROPIC_CUSTOM_HEADERS"), anthropic.omit)
        return anthropic.AsyncAnthropic(
            api_key=self.api_key,
            base_url=self.url.removesuffix("/v1"),
            timeout=self.spec.timeout,
            max_retries=0,
            default_headers=headers | {"X-Api-Key": self.api_key},
            http_client=self.http_client,
        )

    def estimate_image_tokens(self, width: int, height: int, *, in_video: bool) -> int:
        return math.ceil(width * height / 750) + 10

    async def check(self) -> None:
        try:
            await self._client.models.retrieve(self.spec.model, timeout=self.check_timeout)
        except (anthropic.APITimeoutError, *MALFORMED_RESPONSE_ERRORS):
            return
        except anthropic.APIConnectionError:
            raise JudgeUnusableError(str(self.build_connection_error(timed_out=False))) from None
        except anthropic.APIStatusError as error:
            if error.status_code == 401 or (error.status_code == 404 and self.is_official_url):
                raise self.build_http_error(error.status_code, error.body, error.response.headers) from None

    async def complete(self, request: Request) -> Completion:
        body: dict[str, Any] = {
            "model": self.spec.model,
            "max_tokens": request.max_tokens or self.max_reply_tokens,
            "messages": [
                {"role": turn.role, "content": [await _build_content_block(part) for part in turn.parts]}
                for turn in request.turns
            ],
        }
        if request.system:
            body["system"] = request.system
        if request.schema:
            schema = anthropic.transform_schema(request.schema)
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        body |= self.spec.extra_body
        try:
            response = (await self._client.post("/v1/messages", cast_to=httpx2.Response, body=body)).json()
            text = "".join(block["text"] for block in response["content"] if block["type"] == "text")
            usage, stop_reason = response.get("usage") or {}, response["stop_reason"]
            input_tokens = sum(usage.get(name) or 0 for name in _INPUT_TOKEN_FIELDS)
        except anthropic.APIStatusError as error:
            raise self.build_http_error(error.status_code, error.body, error.response.headers) from None
        except anthropic.APIError as error:
            raise self.build_connection_error(timed_out=isinstance(error, anthropic.APITimeoutError)) from None
        except MALFORMED_RESPONSE_ERRORS:
            raise self.build_malformed_response_error() from None
        failure_reason = _STOP_REASONS.get(stop_reason, f"the reply stopped with {stop_reason}")
        return Completion(self.redact_key(text), input_tokens or None, usage.get("output_tokens"), failure_reason)


async def _build_content_block(part: MessagePart) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image", "source": {"type": "base64", "media_type": part.mime, "data": await encode_base64(part)}}

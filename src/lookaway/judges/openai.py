"""`openai:` judges: OpenAI's service, or any server that implements its chat completions or responses API."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Any

import httpx2
import openai

from lookaway.errors import UsageError, format_truncated_list
from lookaway.judges.hosted import MALFORMED_RESPONSE_ERRORS, HostedJudge
from lookaway.judges.judge import (
    BLOCKED,
    CUT_OFF,
    REFUSED,
    Completion,
    CouldNotJudgeError,
    JudgeSpec,
    JudgeUnusableError,
)
from lookaway.judges.reply_parsing import is_json_object
from lookaway.judges.request import Image, MessagePart, Request, VideoPart, encode_base64

_SAMPLED_CAVEAT = "refused temperature 0, so its answers were sampled"
"""Stored with answers, so the text must not change."""
_REASONING_MODEL = re.compile(r"(?<![a-z0-9])(gpt-?[5-9]|o[1-9])(?![a-z0-9])", re.IGNORECASE)
"""OpenAI's reasoning models. They have no temperature setting, so every evaluation with them is sampled."""
_FINISH_REASONS = {
    **dict.fromkeys(("length", "max_output_tokens", "repetition"), CUT_OFF),
    **dict.fromkeys(("abort", "error"), "the server aborted the reply"),
    "content_filter": BLOCKED,
}
_STATUS_BY_ERROR_CODE = {"server_error": 500, "rate_limit_exceeded": 429, None: 500}


class OpenAIJudge(HostedJudge):
    """Uses the responses API for OpenAI and chat completions for other servers, unless `wire_api` is set."""

    official_url, url_variable, key_variables = "https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",)
    forms = ("frames", "video", "input_video")
    supports_json_mode = supports_temperature = True

    def __init__(self, spec: JudgeSpec) -> None:
        super().__init__(spec)
        self._wire_api = spec.wire_api or ("responses" if self.is_official_url else "chat")
        if self.form != "frames" and (self.is_official_url or self._wire_api != "chat"):
            raise UsageError(f"{spec.name}: --judge-input {self.form} requires --base-url and --wire-api chat")
        self._token_limit_field = "max_completion_tokens" if self.is_official_url else "max_tokens"

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"wire_api": self._wire_api}

    def is_protocol_deviation(self, caveat: str) -> bool:
        return not (caveat == _SAMPLED_CAVEAT and _REASONING_MODEL.search(self.spec.model))

    @cached_property
    def _client(self) -> openai.AsyncOpenAI:
        withheld_headers = [
            "OpenAI-Organization",
            "OpenAI-Project",
            *self.list_withheld_headers("OPENAI_CUSTOM_HEADERS"),
        ]
        headers: Any = dict.fromkeys(withheld_headers, openai.omit) | {"Authorization": f"Bearer {self.api_key}"}
        return openai.AsyncOpenAI(
            api_key=self.api_key,
            base_url=self.url,
            timeout=self.spec.timeout,
            max_retries=0,
            default_headers=None if self.is_official_url else headers,
            http_client=self.http_client,
        )

    async def check(self) -> str | None:
        try:
            path = f"/models/{self.spec.model}" if self.is_official_url else "/models"
            response = await self._client.get(path, cast_to=httpx2.Response, options={"timeout": self.check_timeout})
            served_models = [str(model["id"]) for model in response.json()["data"]]
        except (openai.APITimeoutError, *MALFORMED_RESPONSE_ERRORS):
            return None  # An overloaded server may still answer questions.
        except openai.APIConnectionError:
            raise JudgeUnusableError(str(self.build_connection_error(timed_out=False))) from None
        except openai.APIStatusError as error:
            # Not every server lists its models, and not every key has the scope to read the list.
            is_key_invalid = error.status_code == 401 and "scope" not in error.message
            if is_key_invalid or (error.status_code == 404 and self.is_official_url):
                raise self.build_http_error(error.status_code, error.body, error.response.headers) from None
            return None
        # This is only a warning: some servers accept any model name, or load a model on demand.
        is_unlisted = served_models and self.spec.model not in served_models
        return (
            f"{self.spec.name}: the server lists only {format_truncated_list(served_models)}" if is_unlisted else None
        )

    async def complete(self, request: Request) -> Completion:
        send = self._send_chat_request if self._wire_api == "chat" else self._send_responses_request
        while True:
            attempted_settings = self._token_limit_field, self.url
            try:
                completion = await send(request)
            except openai.APIStatusError as error:
                # A concurrent call may have corrected the settings already.
                if attempted_settings == (self._token_limit_field, self.url) and not self._correct_settings(error):
                    raise self.build_http_error(error.status_code, error.body, error.response.headers) from None
            except openai.APIError as error:
                raise self.build_connection_error(timed_out=isinstance(error, openai.APITimeoutError)) from None
            except MALFORMED_RESPONSE_ERRORS:
                raise self.build_malformed_response_error() from None
            else:
                is_sampled = request.omit_temperature and request.vote == 0
                return replace(completion, caveat=_SAMPLED_CAVEAT) if is_sampled else completion

    def _correct_settings(self, error: openai.APIStatusError) -> bool:
        """Change the token limit's field name or the URL if `error` calls for it, and return whether one changed."""
        message = error.message.lower()
        is_bad_request = error.status_code in (400, 422)
        if is_bad_request and "max_completion_tokens" in message and self._token_limit_field == "max_tokens":
            self._token_limit_field = "max_completion_tokens"
        elif error.status_code in (404, 405) and not self.url.endswith("/v1") and "model" not in message:
            self.url = self._client.base_url = f"{self.url}/v1"
        else:
            return False
        return True

    async def _post_json(self, path: str, request: Request, fields: dict[str, Any], token_limit_field: str) -> Any:
        """Send and receive plain JSON: the SDK's typed methods would more than double the overhead of a call."""
        fields |= {
            "model": self.spec.model,
            "temperature": 0 if request.vote == 0 and not request.omit_temperature else None,
            token_limit_field: None if self.user_token_limit else request.max_tokens,
        }
        body = {name: value for name, value in fields.items() if value is not None} | dict(self.spec.extra_body)
        response = (await self._client.post(path, cast_to=httpx2.Response, body=body)).json()
        # A failed response, or a gateway that had already sent HTTP 200, reports its error in the body.
        if error := response.get("error") or (response.get("choices") or [{}])[0].get("error"):
            # The other error codes of the responses API all concern the input. A gateway's codes are unspecified.
            raise self._build_body_error(error, default_status=400 if path == "/responses" else 500)
        return response

    def _build_body_error(self, error: Any, default_status: int) -> CouldNotJudgeError:
        code: Any = error.get("code") if isinstance(error, dict) else None
        status = code if code in range(400, 600) else _STATUS_BY_ERROR_CODE.get(code, default_status)
        return self.build_http_error(status, error, {})

    async def _send_chat_request(self, request: Request) -> Completion:
        messages: list[Any] = [{"role": "system", "content": request.system}] if request.system else []
        for turn in request.turns:
            messages.append({"role": turn.role, "content": [await self._build_chat_part(part) for part in turn.parts]})
        response_format = _build_response_format(request)
        if response_format and request.schema:
            response_format = {"type": response_format.pop("type"), "json_schema": response_format}
        fields = {
            "messages": messages,
            "response_format": response_format,
            "media_io_kwargs": {"video": {"fps": request.fps or self.fps}} if self.fps else None,
        }
        response = await self._post_json("/chat/completions", request, fields, self._token_limit_field)
        choice, usage = response["choices"][0], response.get("usage") or {}
        failure_reason = (
            REFUSED if choice["message"].get("refusal") else _FINISH_REASONS.get(choice.get("finish_reason"))
        )
        content = choice["message"].get("content") or ""
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        reasoning = choice["message"].get("reasoning_content") or choice["message"].get("reasoning")
        text = self.redact_key(_select_answer_text(text, reasoning))
        return Completion(text, usage.get("prompt_tokens"), usage.get("completion_tokens"), failure_reason)

    async def _build_chat_part(self, part: MessagePart) -> dict[str, Any]:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        if not isinstance(part, Image) and self.form == "input_video":
            return {"type": "input_video", "input_video": {"data": await encode_base64(part)}}
        part_type = "image_url" if isinstance(part, Image) else "video_url"
        return {"type": part_type, part_type: {"url": await _build_data_url(part)}}

    async def _send_responses_request(self, request: Request) -> Completion:
        messages: list[Any] = [{"role": "developer", "content": request.system}] if request.system else []
        for turn in request.turns:
            content = [
                {"type": "input_text" if turn.role == "user" else "output_text", "text": part}
                if isinstance(part, str)
                else {"type": "input_image", "image_url": await _build_data_url(part), "detail": "auto"}
                for part in turn.parts
            ]
            messages.append({"role": turn.role, "content": content})
        response_format = _build_response_format(request)
        fields = {"input": messages, "text": response_format and {"format": response_format}, "store": False}
        response = await self._post_json("/responses", request, fields, "max_output_tokens")
        parts = _collect_output_parts(response, "message")
        failure_reason = REFUSED if any(part["type"] == "refusal" for part in parts) else None
        if (status := response.get("status")) not in (None, "completed"):
            reason = (response.get("incomplete_details") or {}).get("reason", "")
            failure_reason = _FINISH_REASONS.get(reason, f"the reply is {status}")
        reasoning = "".join(part.get("text", "") for part in _collect_output_parts(response, "reasoning"))
        text = self.redact_key(_select_answer_text("".join(part.get("text", "") for part in parts), reasoning))
        usage = response.get("usage") or {}
        return Completion(text, usage.get("input_tokens"), usage.get("output_tokens"), failure_reason)


def _collect_output_parts(response: Any, item_type: str) -> list[Any]:
    items = [item for item in response["output"] if item["type"] == item_type and item.get("phase") != "commentary"]
    return [part for item in items for part in item.get("content") or ()]


def _select_answer_text(content: str, reasoning: object) -> str:
    """Return `content`, or `reasoning` if the server misclassified the answer as reasoning.

    Constrained decoding prevents the model from writing its end-of-reasoning token, so such a server reports the
    entire JSON object as reasoning. Reasoning that contains any other text may hold only a draft, and is ignored.
    """
    return reasoning if not content.strip() and isinstance(reasoning, str) and is_json_object(reasoning) else content


def _build_response_format(request: Request) -> dict[str, Any] | None:
    if request.schema is None:
        return {"type": "json_object"} if request.json_mode else None
    name = request.schema.get("title", "Answer")
    return {"type": "json_schema", "name": name, "schema": request.schema, "strict": True}


async def _build_data_url(media: Image | VideoPart) -> str:
    return f"data:{media.mime};base64,{await encode_base64(media)}"

"""Determines which optional request features a server accepts.

Servers reject a JSON schema, a system message, a temperature or a token limit with arbitrary messages. A feature is
therefore disabled only after the same request has succeeded without it. The error text merely orders the attempts.
"""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from enum import StrEnum
from itertools import combinations

from lookaway.judges.http_errors import is_image_limit_error
from lookaway.judges.judge import Completion, CouldNotJudgeError, Judge, JudgeUnusableError, UnsupportedInputError
from lookaway.judges.request import Request


class RequestFeature(StrEnum):
    """An optional part of a request, in order of increasing cost of disabling it. Probe results store the values."""

    SCHEMA = "schema"
    JSON_MODE = "json_mode"
    SYSTEM_MESSAGE = "system_message"
    TOKEN_LIMIT = "token_limit"
    TEMPERATURE = "temperature"


type FeatureSet = frozenset[RequestFeature]
type RequestSender = Callable[[Request], Awaitable[Completion]]

STRUCTURED_OUTPUT: FeatureSet = frozenset({RequestFeature.SCHEMA, RequestFeature.JSON_MODE})

_FORMAT_PATTERN = (
    r"response_?format|json[ _]?(schema|object|mode)|text\.format|output[ _](config|format)|structured output"
    r"|grammar|guided|\bschema|requested parameters"
)
_FEATURE_PATTERNS = {
    RequestFeature.SCHEMA: _FORMAT_PATTERN,
    RequestFeature.JSON_MODE: _FORMAT_PATTERN,
    RequestFeature.SYSTEM_MESSAGE: r"(system|developer)\W?.?(role|message|prompt|instruction)|\broles?\b",
    RequestFeature.TOKEN_LIMIT: r"max_?\w{0,12}tokens|context (length|window|size)",
    RequestFeature.TEMPERATURE: r"temperature",
}
_INPUT_ERROR = re.compile(r"too (large|long|many)|context (length|window|size)|moderation|flagged|safety|policy")
_REJECTION_STATUSES = (400, 415, 422, 500, 501)
"""Some servers report an exception from their chat template or grammar compiler as an internal error."""


def describe_schema(request: Request) -> str:
    """Return an instruction that states `request.schema`, for a server that does not enforce it."""
    return f"Reply with one JSON object that follows this JSON schema: {json.dumps(request.schema)}"


class FeatureNegotiator:
    """Sends one judge's requests without the features that its server has rejected."""

    def __init__(self, judge: Judge) -> None:
        self.disabled_features: FeatureSet = frozenset()
        self._judge = judge
        self._accepted_shapes: set[tuple[object, ...]] = set()
        self._search_lock = asyncio.Lock()

    async def send_request(self, request: Request, send: RequestSender, send_trial: RequestSender) -> Completion:
        """Send `request` through `send`, and return the completion.

        If the server rejects the request, one caller searches for the features to disable while the others wait.
        The search uses `send_trial`, which should retry less than `send`.
        Raises the server's original `CouldNotJudgeError` if no combination of features is accepted.
        """
        shape = (request.schema and request.schema.get("title"), frozenset(self._list_features(request, frozenset())))
        while True:
            disabled = self.disabled_features
            try:
                completion = await send(self.adapt_request(request, disabled))
            except CouldNotJudgeError as error:
                is_new_shape = shape not in self._accepted_shapes
                if not (self._find_named_features(request, disabled, error) or (is_new_shape and _is_rejection(error))):
                    raise
                async with self._search_lock:
                    if disabled != self.disabled_features:
                        continue
                    completion = await self._search_features(request, send_trial, error)
            self._accepted_shapes.add(shape)
            return completion

    def adapt_request(self, request: Request, disabled: FeatureSet) -> Request:
        """Return `request` without the `disabled` features. The system message and the schema move into the prompt."""
        turns = list(request.turns)
        if request.schema and RequestFeature.SCHEMA in disabled:
            turns[-1] = replace(turns[-1], parts=(*turns[-1].parts, describe_schema(request)))
            request = replace(request, schema=None, json_mode=RequestFeature.JSON_MODE not in disabled)
        if request.system and RequestFeature.SYSTEM_MESSAGE in disabled:
            turns[0] = replace(turns[0], parts=(request.system, *turns[0].parts))
            request = replace(request, system="")
        is_limit_disabled = (
            RequestFeature.TOKEN_LIMIT in disabled and request.max_tokens == self._judge.max_reply_tokens
        )
        return replace(
            request,
            turns=tuple(turns),
            max_tokens=None if is_limit_disabled else request.max_tokens,
            omit_temperature=RequestFeature.TEMPERATURE in disabled,
        )

    def is_feature_error(self, request: Request, error: CouldNotJudgeError) -> bool:
        """Return whether `error` names a feature of the adapted `request`, so that a retry would only repeat it."""
        if request.json_mode:
            request = replace(request, schema={})
        return bool(self._find_named_features(request, frozenset(), error))

    async def _search_features(
        self, request: Request, send: RequestSender, first_error: CouldNotJudgeError
    ) -> Completion:
        """Disable the smallest set of features with which `request` succeeds, and return that completion."""
        initially_disabled = self.disabled_features
        features = self._list_features(request, initially_disabled)
        candidates = [
            initially_disabled.union(subset)
            for size in range(len(features) + 1)
            for subset in combinations(features, size)
            if RequestFeature.JSON_MODE not in subset or RequestFeature.SCHEMA in initially_disabled.union(subset)
        ]
        attempted_features, error = initially_disabled, first_error
        # Follow the error messages for as long as each one names exactly one feature.
        while len(named_features := self._find_named_features(request, attempted_features, error)) == 1:
            attempted_features |= named_features
            if isinstance(outcome := await self._try_request(request, attempted_features, send), Completion):
                self.disabled_features = attempted_features
                return outcome
            error = outcome
        if not (named_features or _is_rejection(error)) or attempted_features == candidates[-1]:
            raise error from None
        # If the request also fails with every feature disabled, no feature caused the error.
        if not isinstance(minimal_outcome := await self._try_request(request, candidates[-1], send), Completion):
            raise error from None
        # The first candidate is the unchanged request, so a transient error disables nothing.
        for candidate in candidates[:-1]:
            if isinstance(outcome := await self._try_request(request, candidate, send), Completion):
                self.disabled_features = candidate
                return outcome
            if outcome.status not in (*_REJECTION_STATUSES, 404):  # An outage says nothing about the candidate.
                raise outcome from None
        self.disabled_features = candidates[-1]
        return minimal_outcome

    async def _try_request(
        self, request: Request, disabled: FeatureSet, send: RequestSender
    ) -> Completion | CouldNotJudgeError:
        try:
            return await send(self.adapt_request(request, disabled))
        except CouldNotJudgeError as error:
            return error

    def _list_features(self, request: Request, disabled: FeatureSet) -> list[RequestFeature]:
        """Return the features that `request` uses with this judge, other than the `disabled` ones."""
        is_used = {
            RequestFeature.SCHEMA: request.schema is not None,
            RequestFeature.JSON_MODE: request.schema is not None and self._judge.supports_json_mode,
            RequestFeature.SYSTEM_MESSAGE: bool(request.system),
            RequestFeature.TOKEN_LIMIT: request.max_tokens == self._judge.max_reply_tokens,
            RequestFeature.TEMPERATURE: request.vote == 0 and self._judge.supports_temperature,
        }
        return [feature for feature in RequestFeature if is_used[feature] and feature not in disabled]

    def _find_named_features(self, request: Request, disabled: FeatureSet, error: CouldNotJudgeError) -> FeatureSet:
        """Return the features of `request` that the server's message in `error` mentions."""
        if error.status not in (*_REJECTION_STATUSES, 404) or isinstance(error, UnsupportedInputError):
            return frozenset()
        features = self._list_features(request, disabled)
        named_features = {
            feature for feature in features if re.search(_FEATURE_PATTERNS[feature], error.server_message.lower())
        }
        # JSON mode is sent only once the schema is disabled.
        return frozenset(
            named_features - {RequestFeature.JSON_MODE} if RequestFeature.SCHEMA in named_features else named_features
        )


def _is_rejection(error: CouldNotJudgeError) -> bool:
    """Return whether an optional feature could have caused `error`."""
    if error.status not in _REJECTION_STATUSES or isinstance(error, JudgeUnusableError | UnsupportedInputError):
        return False
    return not (_INPUT_ERROR.search(error.server_message.lower()) or is_image_limit_error(error.server_message))

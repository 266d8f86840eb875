"""Obtains validated answers from any judge, with rate limiting, retries and a shared call budget."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import cast

import tenacity
from pydantic import BaseModel

from lookaway.judges.judge import (
    BLOCKED,
    CUT_OFF,
    REFUSED,
    Completion,
    CouldNotJudgeError,
    Judge,
    JudgeUnusableError,
    TryAgainError,
)
from lookaway.judges.negotiation import STRUCTURED_OUTPUT, FeatureNegotiator, describe_schema
from lookaway.judges.question import Question
from lookaway.judges.rate_limiter import AdaptiveRateLimiter
from lookaway.judges.reply_parsing import EMPTY_REPLY, UnreadableReplyError
from lookaway.judges.request import Request

_BACKOFF = tenacity.wait_exponential(multiplier=0.5, max=32) + tenacity.wait_random(0, 0.25)
_DEFAULT_RETRIES = 7
_MIN_THROTTLED_WAIT_SECONDS = 90
"""By default a throttled request is retried for at least this long, which outlasts a per-minute quota."""
_MAX_ANSWER_ATTEMPTS = 6
_UNCONFIRMED_REASON = "the reply contains other text that may revise its answer"
_JSON_ONLY_INSTRUCTION = "Give only your final JSON object, with no reasoning, tags or other text before or after it."
_MAX_REFUSALS = 2
_MAX_CONSECUTIVE_FAILURES = 8
"""The service is considered down once this many requests in a row have exhausted their retries."""


class CallBudget:
    """Counts the calls and tokens of all judges of a run, and signals when they must stop."""

    def __init__(self, max_calls: int | None = None) -> None:
        self.max_calls = max_calls
        self.calls = self.input_tokens = self.output_tokens = 0
        self.stopped = asyncio.Event()
        self.stop_reason: str | None = None
        """Why the judges were stopped, or None while they may continue."""

    def stop(self, reason: str) -> JudgeUnusableError:
        """Prevent further calls, and return the error to raise. Only the first `reason` is recorded."""
        self.stop_reason = self.stop_reason or reason
        self.stopped.set()
        return JudgeUnusableError(self.stop_reason)

    def reserve_call(self) -> None:
        """Count one call, or raise `JudgeUnusableError` if the judges are stopped or `max_calls` is reached."""
        if self.stop_reason or self.calls == self.max_calls:
            raise self.stop(f"--max-calls {self.max_calls} is reached")
        self.calls += 1

    def get_usage(self) -> dict[str, int]:
        """Return the number of calls, input tokens and output tokens so far."""
        return {"calls": self.calls, "input_tokens": self.input_tokens, "output_tokens": self.output_tokens}


class JudgeClient:
    """Sends requests to `judge`, at most `concurrency` at a time and `rpm` per minute, and charges them to `budget`."""

    def __init__(self, judge: Judge, budget: CallBudget, concurrency: int, rpm: float | None = None) -> None:
        self.judge, self.budget = judge, budget
        self.concurrency = min(concurrency, judge.max_concurrency or concurrency)
        self._rate_limiter = AdaptiveRateLimiter(self.concurrency, rpm, budget.stopped)
        self.negotiator = FeatureNegotiator(judge)
        self._consecutive_failures = 0
        self._has_answered = False

    async def ask[Answer: BaseModel](
        self, question: Question[Answer], max_retries: int | None = None
    ) -> tuple[Answer, Completion]:
        """Return the validated answer to `question` and the completion that contained it.

        After an unreadable reply, and after the first reply that needs confirmation, the question is repeated with
        the reason and a request for the bare JSON object. `max_retries` is passed to `complete`.
        Raises `CouldNotJudgeError` if no attempt gives a valid answer.
        """
        request = replace(question.build_request(), max_tokens=self.judge.max_reply_tokens)
        reasons: list[str] = []
        while len(reasons) < _MAX_ANSWER_ATTEMPTS and reasons.count(REFUSED) + reasons.count(BLOCKED) < _MAX_REFUSALS:
            # Some servers return no content at all while structured output is enabled.
            should_omit_schema = reasons[-2:] == [EMPTY_REPLY, EMPTY_REPLY] and not self._has_answered
            completion = await self.complete(
                replace(request, schema=None) if should_omit_schema else request, max_retries
            )
            try:
                if completion.fault:
                    raise UnreadableReplyError(completion.fault)
                answer, needs_confirmation = question.parse_reply(completion.text)
                # A judge that cannot omit its commentary would otherwise never give an answer, so it is asked once.
                if (
                    needs_confirmation
                    and _UNCONFIRMED_REASON not in reasons
                    and len(reasons) + 1 < _MAX_ANSWER_ATTEMPTS
                ):
                    raise UnreadableReplyError(_UNCONFIRMED_REASON)
            except UnreadableReplyError as error:
                reasons.append(str(error))
            else:
                if should_omit_schema:
                    self.negotiator.disabled_features |= STRUCTURED_OUTPUT
                self._has_answered = True
                return answer, completion
            # At temperature 0 an identical prompt would produce an identical reply.
            feedback = (
                f"Attempt {len(reasons)} was rejected: {reasons[-1]}. "
                f"{_JSON_ONLY_INSTRUCTION} {describe_schema(request)}"
            )
            request = replace(
                replace(question, parts=(*question.parts, feedback)).build_request(),
                max_tokens=None if CUT_OFF in reasons else request.max_tokens,
            )
        raise CouldNotJudgeError(
            f"{self.judge.spec.name} gave no valid answer in {len(reasons)} attempts: {reasons[-1]}"
        )

    async def complete(self, request: Request, max_retries: int | None = None) -> Completion:
        """Return one completion of `request`, without validating its text.

        Transient errors are retried as `JudgeSpec.retries` specifies, but at most `max_retries` times unless the
        service is throttling. Raises `CouldNotJudgeError`; a `JudgeUnusableError` also stops the budget.
        """
        send = partial(self._send_with_retries, max_retries=max_retries)
        try:
            return await self.negotiator.send_request(request, send, partial(self._send_with_retries, max_retries=1))
        except JudgeUnusableError as error:
            raise self.budget.stop(str(error)) from None
        except TryAgainError as error:
            self._consecutive_failures += 1
            if self._consecutive_failures >= _MAX_CONSECUTIVE_FAILURES:
                raise self.budget.stop(f"{error} ({self._consecutive_failures} requests in a row failed)") from None
            raise

    async def _send_with_retries(self, request: Request, max_retries: int | None) -> Completion:
        configured_retries = self.judge.spec.retries
        retry_count = _DEFAULT_RETRIES if configured_retries is None else configured_retries
        if max_retries is not None:
            retry_count = min(retry_count, max_retries)

        def should_stop(state: tenacity.RetryCallState) -> bool:
            error = _get_error(state)
            if error.throttled and configured_retries is None and state.idle_for < _MIN_THROTTLED_WAIT_SECONDS:
                return False
            return state.attempt_number > retry_count or self.negotiator.is_feature_error(request, error)

        def compute_delay(state: tenacity.RetryCallState) -> float:
            requested_delay = _get_error(state).after
            if requested_delay is None or state.attempt_number > _DEFAULT_RETRIES:
                return max(_BACKOFF(state), requested_delay or 0)
            return requested_delay

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(TryAgainError),
            stop=should_stop,
            wait=compute_delay,
            sleep=self._rate_limiter.sleep,
            reraise=True,
        )
        return await retrying(self._send_once, request)

    async def _send_once(self, request: Request) -> Completion:
        async with self._rate_limiter.acquire_slot():
            self.budget.reserve_call()
            completion = await self.judge.complete(request)
        self._consecutive_failures = 0
        self.budget.input_tokens += completion.input_tokens or 0
        self.budget.output_tokens += completion.output_tokens or 0
        return completion


def _get_error(state: tenacity.RetryCallState) -> TryAgainError:
    assert state.outcome is not None
    return cast(TryAgainError, state.outcome.exception())

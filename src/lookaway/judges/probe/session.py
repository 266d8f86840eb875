"""Sends the probe's two kinds of request: for a token count, and for a colour sequence."""

import asyncio
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations

from lookaway.judges.client import JudgeClient
from lookaway.judges.judge import CUT_OFF, Completion, CouldNotJudgeError, UnsupportedInputError
from lookaway.judges.probe.colour_parsing import ColourReading, extract_final_text, is_colour_list, parse_colours
from lookaway.judges.probe.patterns import PALETTE, Colours, PatternBuilder, RequestShape, render_image
from lookaway.judges.reply_parsing import EMPTY_REPLY
from lookaway.judges.request import Image, Message, MessagePart, Request

MAX_PROBE_RETRIES = 3
MAX_PROBE_REPLY_TOKENS = 4096

ORDER_PROMPT = (
    "Each frame of the video is one plain color. "
    "List the colors in the order in which they appear, separated by commas. Write nothing else."
)
IGNORE_STILL_PROMPT = f"Ignore the still picture. {ORDER_PROMPT}"

_TOKEN_COUNT_REPLY_TOKENS = 16
_INITIAL_REPLY_TOKENS = 48


class SkipCheckError(Exception):
    """The check cannot assert anything about this judge. The message is the reason."""


def build_request(*parts: MessagePart) -> Request:
    """Return a request with `parts` as its only message."""
    return Request((Message(parts),))


class ProbeSession:
    """Sends requests of `shape` through `client`, bypassing the store. `seed` determines the colour sequences."""

    def __init__(self, client: JudgeClient, shape: RequestShape, seed: int) -> None:
        self.client, self.shape = client, shape
        self.patterns = PatternBuilder(shape, client.judge.fps or 1)
        self.input_format = client.judge.form if shape.whole else "frames"
        self.marker_prompt = f"{IGNORE_STILL_PROMPT if shape.still else ORDER_PROMPT} Leave out black."
        self.reply_token_limit = _INITIAL_REPLY_TOKENS
        self._sequences = _generate_sequences(random.Random(seed))
        self._token_counts: dict[object, int | None] = {}

    def draw_colours(self) -> Colours:
        """Return the next random permutation of the palette."""
        return next(self._sequences)

    async def count_tokens(self, parts: Sequence[MessagePart], fps: float | None = None) -> int:
        """Return the input tokens of a request with `parts`, sampled at `fps`. Raises `SkipCheckError` if unknown."""
        key = (fps, *(part if isinstance(part, str) else part.sha256 for part in parts))
        if key not in self._token_counts:
            request = replace(build_request(*parts, "Reply with the word OK."), fps=fps)
            self._token_counts[key] = (await self.send_request(request, _TOKEN_COUNT_REPLY_TOKENS)).input_tokens
        if not (token_count := self._token_counts[key]):
            raise SkipCheckError("the service reports no token counts")
        return token_count

    async def get_reply(self, request: Request, is_sufficient: Callable[[str], bool]) -> Completion:
        """Return a non-empty reply to `request`, or raise `CouldNotJudgeError`.

        A truncated reply is accepted if its text `is_sufficient`, as when a model repeats itself. Otherwise the
        token limit is raised for the rest of the session, for a model that reasons before it answers.
        """
        token_limit = self.reply_token_limit
        completion = await self.send_request(request, token_limit)
        if completion.fault == CUT_OFF and not is_sufficient(completion.text) and token_limit < MAX_PROBE_REPLY_TOKENS:
            self.reply_token_limit = MAX_PROBE_REPLY_TOKENS
            completion = await self.send_request(request, self.reply_token_limit)
        if completion.fault and not (completion.fault == CUT_OFF and is_sufficient(completion.text)):
            raise CouldNotJudgeError(completion.fault)
        if not extract_final_text(completion.text):
            raise CouldNotJudgeError(EMPTY_REPLY)
        return completion

    async def read_colours(self, request: Request, expected_colours: Colours) -> ColourReading:
        """Send `request`, whose clip shows `expected_colours`, and return the colours that the judge names."""
        # Truncated prose is insufficient: it may be reasoning whose opening delimiter is in the chat template.
        completion = await self.get_reply(
            request, lambda text: is_colour_list(extract_final_text(text.rpartition(" ")[0]))
        )
        media = [part for part in request.turns[0].parts if not isinstance(part, str)]
        colours, other_colours = parse_colours(completion.text, is_still_last=media[-1] == render_image("grey"))
        return ColourReading(
            shown=expected_colours, read=colours, other_colours=other_colours, input_tokens=completion.input_tokens
        )

    async def read_concurrently(self, requests: Sequence[tuple[Request, Colours]]) -> list[ColourReading]:
        """Call `read_colours` for all `requests` concurrently. An error is raised only after all have finished."""
        readings = []
        for outcome in await asyncio.gather(*(self.read_colours(*pair) for pair in requests), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            readings.append(outcome)
        return readings

    async def send_request(self, request: Request, max_tokens: int) -> Completion:
        """Return the completion of `request` within `max_tokens`. Raises `SkipCheckError` above `--max-frames`."""
        image_count = sum(isinstance(part, Image) for turn in request.turns for part in turn.parts)
        if (max_frames := self.client.judge.spec.max_frames) and image_count > max_frames:
            raise SkipCheckError(f"it needs {image_count} images in one request, and --max-frames is {max_frames}")
        try:
            return await self.client.complete(replace(request, max_tokens=max_tokens), MAX_PROBE_RETRIES)
        except CouldNotJudgeError as error:
            # Some reasoning models return an error if they cannot finish within the token limit.
            is_limit_error = "max_tokens" in str(error) and not isinstance(error, UnsupportedInputError)
            if max_tokens == MAX_PROBE_REPLY_TOKENS or not is_limit_error:
                raise
        return await self.send_request(request, MAX_PROBE_REPLY_TOKENS)


def _generate_sequences(generator: random.Random) -> Iterator[Colours]:
    """Yield permutations of the palette in a shuffled cycle, without the palette order, which a model would guess.

    A cycle contains either a permutation or its reverse, never both.
    """
    sequences = [
        sequence
        for sequence in permutations(PALETTE)
        if sequence < sequence[::-1] and tuple(PALETTE) not in (sequence, sequence[::-1])
    ]
    generator.shuffle(sequences)
    while True:
        yield from (sequence[:: generator.choice((1, -1))] for sequence in sequences)

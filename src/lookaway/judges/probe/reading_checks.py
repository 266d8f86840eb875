"""Probe checks that compare the colours that a judge names with those that a clip shows."""

import re
from collections.abc import Callable, Sequence
from time import monotonic

from lookaway.judges.probe.colour_parsing import ColourReading, diagnose_readings, extract_final_text, parse_colours
from lookaway.judges.probe.patterns import Colours, render_image
from lookaway.judges.probe.session import IGNORE_STILL_PROMPT, ORDER_PROMPT, ProbeSession, SkipCheckError, build_request
from lookaway.judges.probe.token_checks import CheckFields
from lookaway.judges.request import Message, Request

_MAX_ATTEMPTS = 2
"""Replies can vary, so an incorrect reading is repeated once with other colours."""
_CONCURRENCY_HINT = "the server confuses concurrent requests; use --concurrency 1"
_TIMESTAMP = re.compile(r"(?:(\d++):)?(\d++(?:\.\d++)?)")

type RequestBatch = Sequence[tuple[Request, Colours]]
"""Requests to send concurrently, each with the colours that its clip shows."""


class ReadingChecks:
    """Runs the reading checks of one `session`. Later checks use the order checks' readings as a baseline."""

    def __init__(self, session: ProbeSession) -> None:
        self.session, self._patterns = session, session.patterns
        self._order_pairs: list[tuple[ColourReading, ColourReading]] = []
        self._baseline_tokens: int | None = None

    async def check_order(self, pair_index: int) -> CheckFields:
        """Check a sequence (`pair_index` 0) or its reverse (1). No constant reply passes both."""
        while not self._order_pairs or (len(self._order_pairs) < _MAX_ATTEMPTS and not self._is_baseline_correct()):
            await self._read_order_pair()
        readings = [pair[pair_index] for pair in self._order_pairs]
        if any(reading.is_correct for reading in readings):
            return {"state": "Match", "detail": "; then ".join(map(str, readings)), "attempts": readings}
        detail = f"{readings[-1]}: {diagnose_readings(readings, sum(self._order_pairs, ()))}"
        return {"state": "WrongOrder" if readings[-1].read else "NotSeen", "detail": detail, "attempts": readings}

    async def check_back_to_back(self) -> CheckFields:
        """Check another clip with the same prompt, which detects a cache that ignores media."""
        return await self._check_request(lambda colours: self._build_plain_request(colours)[0])

    async def check_index_at_end(self) -> CheckFields:
        """Check an MP4 whose index follows its frames."""
        return await self._check_request(
            lambda colours: build_request(*self._patterns.build_sequence(colours, "mp4, index last"), ORDER_PROMPT),
            "an MP4 with its index at the end gives no frames: remux with +faststart, as lookaway's runs do",
        )

    async def check_mixed_media(self, is_still_first: bool) -> CheckFields:
        """Check a clip with a still image before it if `is_still_first`, and otherwise after it."""

        def build_mixed_request(colours: Colours) -> Request:
            still = ("A still picture:", render_image("grey"))
            clip = ("The video:", *self._patterns.build_sequence(colours))
            return build_request(*(still + clip if is_still_first else clip + still), IGNORE_STILL_PROMPT)

        cause = "assigns the clip's frames to the still image" if is_still_first else "always puts images before video"
        return await self._check_request(build_mixed_request, f"the server {cause}: do not mix them in one request")

    async def check_two_videos(self) -> CheckFields:
        """Check the second of two clips in one request."""

        def build_two_clip_request(colours: Colours) -> Request:
            first_clip = ("The first video:", *self._patterns.build_sequence(colours[::-1]))
            second_clip = ("The second video:", *self._patterns.build_sequence(colours))
            return build_request(*first_clip, *second_clip, f"Look at the second video only. {ORDER_PROMPT}")

        hint = "two clips in one request are confused: send one at a time"
        fields = await self._check_request(build_two_clip_request, hint)
        if fields["attempts"][-1].read == fields["attempts"][-1].shown[::-1]:
            fields["detail"] += " (the reply describes the first clip)"
        return fields

    async def check_video_in_history(self) -> CheckFields:
        """Check a clip in an earlier turn of the conversation."""

        def build_conversation(colours: Colours) -> Request:
            clip = Message(
                (*self._patterns.build_sequence(colours), "Here is a video. A question about it will follow.")
            )
            return Request((clip, Message(("Understood.",), "assistant"), Message((ORDER_PROMPT,))))

        return await self._check_request(
            build_conversation, "a clip in an earlier turn is lost: send it with the question"
        )

    async def check_concurrent_pair(self) -> CheckFields:
        """Check a sequence and its reverse in concurrent requests."""

        def build_batch() -> RequestBatch:
            colours = self.session.draw_colours()
            return [self._build_plain_request(colours), self._build_plain_request(colours[::-1])]

        return await self._check_batch(build_batch, _CONCURRENCY_HINT)

    async def check_concurrency(self, request_count: int) -> CheckFields:
        """Check `request_count` concurrent requests, which must also have equal token counts."""
        fields = await self._check_batch(
            lambda: [self._build_plain_request(self.session.draw_colours()) for _ in range(request_count)],
            _CONCURRENCY_HINT,
        )
        token_counts = {reading.input_tokens for reading in fields["attempts"][-request_count:]}
        if fields["state"] == "Match" and len((token_counts | {self._baseline_tokens}) - {None}) > 1:
            detail = f"requests of equal size have different token counts: {_CONCURRENCY_HINT}"
            fields |= {"state": "Mismatch", "detail": detail}
        return fields

    async def check_real_length(self) -> CheckFields:
        """Check markers at the start, middle and end of a real-length clip."""
        # The second attempt moves every colour, which distinguishes a lost frame from a colour that the model misses.
        colours = self.session.draw_colours()
        marker_sequences = iter((colours[:3], colours[1:]))

        def build_batch() -> RequestBatch:
            markers = next(marker_sequences)
            clip = self._patterns.build_real_length_clip(markers)
            return [(build_request(*clip, self.session.marker_prompt), markers)]

        return await self._check_batch(build_batch)

    async def check_timing(self) -> CheckFields:
        """Check that the judge knows the time at which a colour appears in a video."""
        for _ in range(_MAX_ATTEMPTS):
            colour = self.session.draw_colours()[0]
            clip, expected_seconds = self._patterns.build_late_marker(colour)
            prompt = f"At how many seconds from the start of the video does {colour} first appear? Write one number."
            completion = await self.session.get_reply(build_request(*clip, prompt), lambda _: False)
            if not (timestamps := _parse_timestamps(completion.text)):
                raise SkipCheckError("the reply contains no time")
            # Prose may also state the clip's duration.
            seconds = min(timestamps, key=lambda timestamp: abs(timestamp - expected_seconds))
            observation = f"{colour} appears at {expected_seconds:g} s; the reply says {seconds:g} s"
            if abs(seconds - expected_seconds) <= expected_seconds / 4:
                return {"state": "Match", "detail": observation}
        hint = "the server resamples the frames or gives them default timestamps; pass the clip's frame rate through"
        return {"state": "Mismatch", "detail": f"{observation}: {hint}"}

    async def check_control(self) -> CheckFields:
        """Check that the judge cannot name the last clip's colours without a clip. One correct guess is tolerated."""
        for attempt_index in range(_MAX_ATTEMPTS):
            if attempt_index:
                await self._read_order_pair()
            # A refusal or a truncated reply is acceptable here, because the question has no answer.
            completion = await self.session.send_request(build_request(ORDER_PROMPT), self.session.reply_token_limit)
            colours, _ = parse_colours(completion.text)
            if not self._order_pairs or colours not in (reading.shown for reading in self._order_pairs[-1]):
                return {"state": "Match", "detail": f"with no clip it read {', '.join(colours[:4]) or 'no colour'}"}
        return {"state": "Mismatch", "detail": "it reads the colours with no clip: data leaks between requests"}

    def _build_plain_request(self, colours: Colours) -> tuple[Request, Colours]:
        return build_request(*self._patterns.build_sequence(colours), ORDER_PROMPT), colours

    def _is_baseline_correct(self) -> bool:
        return bool(self._order_pairs) and all(reading.is_correct for reading in self._order_pairs[0])

    async def _read_order_pair(self) -> None:
        colours = self.session.draw_colours()
        forward = await self.session.read_colours(*self._build_plain_request(colours))
        backward = await self.session.read_colours(*self._build_plain_request(colours[::-1]))
        self._order_pairs.append((forward, backward))
        self._baseline_tokens = forward.input_tokens

    async def _check_request(
        self, build_colour_request: Callable[[Colours], Request], hint: str | None = None
    ) -> CheckFields:
        return await self._check_batch(
            lambda: [(build_colour_request(colours := self.session.draw_colours()), colours)], hint
        )

    async def _check_batch(self, build_batch: Callable[[], RequestBatch], hint: str | None = None) -> CheckFields:
        readings: list[ColourReading] = []
        for attempt_index in range(_MAX_ATTEMPTS):
            requests, started_at = build_batch(), monotonic()
            batch_readings = await self.session.read_concurrently(requests)
            readings += batch_readings
            correct_count = sum(reading.is_correct for reading in batch_readings)
            numbers = {"correct": correct_count, "wall_ms": round(1000 * (monotonic() - started_at))}
            if correct_count == len(batch_readings):
                detail = str(batch_readings[0]) + (" (at the second attempt)" if attempt_index else "")
                return {"state": "Match", "detail": detail, "attempts": readings, "numbers": numbers}
        incorrect_readings = [reading for reading in readings if not reading.is_correct]
        # `hint` names what is specific to this request, which is the cause only if plain requests succeed.
        if not (hint and self._is_baseline_correct()):
            hint = diagnose_readings(incorrect_readings, sum(self._order_pairs, ()))
        return {
            "state": "Mismatch",
            "detail": f"{incorrect_readings[-1]}: {hint}",
            "attempts": readings,
            "numbers": numbers,
        }


def _parse_timestamps(reply: str) -> list[float]:
    """Return the times in `reply` in seconds. A last line with only a number supersedes the earlier text."""
    text = extract_final_text(reply)
    last_line = text.rpartition("\n")[2].strip(" *.s")
    matches = _TIMESTAMP.findall(last_line if _TIMESTAMP.fullmatch(last_line) else text)
    return [60 * float(minutes or 0) + float(seconds) for minutes, seconds in matches]

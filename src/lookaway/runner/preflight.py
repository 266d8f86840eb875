"""The checks before a run sends any question: the judges' options, their availability, the probe and the cost."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from lookaway.errors import LookawayError, UsageError
from lookaway.files import hash_json
from lookaway.judges import CouldNotJudgeError, Judge, JudgeClient, JudgeSpec
from lookaway.judges.probe import (
    MAX_PROBE_REPLY_TOKENS,
    ProbeResult,
    RequestShape,
    estimate_max_calls,
    list_preflight_checks,
    run_probe,
    send_structured_request,
)
from lookaway.perception.pixels import Snapshots, compute_scaled_size
from lookaway.runner.answer_cache import PROBE_WARNINGS, ProbeStatus
from lookaway.runner.clip_info import ClipInfo
from lookaway.runner.store import Store
from lookaway.video import Clip

PROBE_CACHE_TTL = timedelta(days=1)

_PROBE_SEED = 0
"""A constant seed prevents a judge from passing one probe and failing the next because of the colours drawn."""


@dataclass(frozen=True)
class Asking:
    """Describes one question that a case may ask one judge, for the probe and the dry run."""

    judge: JudgeSpec
    clip: Clip | None = None
    frames: Snapshots | None = None
    """How `clip` is sampled if it is sent as frames."""
    whole_if_possible: bool = False
    """Send `clip` as a video to a judge that accepts one."""
    still: Clip | None = None
    """A reference image that precedes the clip, at the size of `frames`."""
    text_tokens: int = 1500
    reply_tokens: int = 0
    """The dry run counts this many reply tokens, or the judge's `max_reply_tokens` if that is larger."""

    def is_sent_as_video(self, judge: Judge) -> bool:
        """Return whether `judge` receives `clip` as a video."""
        return (self.frames is None or self.whole_if_possible) and judge.form != "frames"

    def count_images(self, judge: Judge) -> int:
        """Return the number of images that `judge` receives for a long clip, before `--max-frames` is applied."""
        is_sampled = self.clip is not None and not self.is_sent_as_video(judge)
        return int(self.still is not None) + (self.frames.count if self.frames and is_sampled else 0)


def describe_judges(questions: Sequence[Asking], clients: Mapping[JudgeSpec, JudgeClient]) -> list[dict[str, Any]]:
    """Return the scorecard entry of each judge in `clients`, with the settings that affect its `questions`.

    Raises `UsageError` if a judge has an option for video or for frames, and none of the questions can apply it.
    """
    clip_questions = [(question, clients[question.judge].judge) for question in questions if question.clip]
    video_judges = {question.judge for question, judge in clip_questions if question.is_sent_as_video(judge)}
    frame_judges = {question.judge for question, judge in clip_questions if not question.is_sent_as_video(judge)}
    for spec in frame_judges - video_judges:
        if spec.fps or spec.form not in (None, "frames"):
            option = f"--judge-fps {spec.fps:g}" if spec.fps else f"--judge-input {spec.form}"
            raise UsageError(f"{option} has no effect, because these questions always send frames to {spec.name}")
    if not frame_judges and (spec_with_limit := next((spec for spec in video_judges if spec.max_frames), None)):
        raise UsageError(
            f"--max-frames has no effect, because {spec_with_limit.name} receives each clip as a video; "
            "add --judge-input frames, or use --judge-fps"
        )
    limited_judges = {
        question.judge
        for question, judge in clip_questions
        if question.count_images(judge) > (question.judge.max_frames or math.inf)
    }
    return [
        client.judge.describe_settings(sends_video=spec in video_judges, limits_images=spec in limited_judges)
        for spec, client in clients.items()
    ]


class Preflight:
    """Checks the judges of the pending `questions`. Successful probes are cached in `store`."""

    def __init__(
        self,
        questions: Sequence[Asking],
        clients: Mapping[JudgeSpec, JudgeClient],
        clips: Mapping[Clip, ClipInfo],
        store: Store,
    ) -> None:
        self._questions, self._clients, self._clips, self._store = questions, clients, clips, store
        self._judges = list(dict.fromkeys(question.judge for question in questions))

    async def check_judges(self, notify: Callable[[str], None]) -> None:
        """Verify without a billed call that every judge is usable, and pass warnings to `notify`."""
        for spec in self._judges:
            if warning := await self._clients[spec].judge.check():
                notify(warning)

    def estimate_cost(self, with_probe: bool) -> dict[str, int]:
        """Return upper bounds on the calls and output tokens, excluding retries, and an estimate of the input tokens.

        `with_probe` includes the probes that are not cached.
        """
        totals = Counter(calls=len(self._questions), probe_calls=0, input_tokens=0, output_tokens=0)
        for question in self._questions:
            judge = self._clients[question.judge].judge
            totals["input_tokens"] += question.text_tokens
            if shape := self._get_shape(question):
                totals["input_tokens"] += _estimate_clip_tokens(judge, shape)
            if question.still:
                totals["input_tokens"] += judge.estimate_image_tokens(
                    *self._get_size(question, question.still), in_video=False
                )
            totals["output_tokens"] += max(judge.max_reply_tokens, question.reply_tokens)
        for spec, shape in self._list_largest_shapes() if with_probe else ():
            if self._load_cached_probe(spec, shape) is None:
                judge = self._clients[spec].judge
                call_count = estimate_max_calls(judge, shape) + 1  # The last call is the structured request.
                totals.update(
                    calls=call_count,
                    probe_calls=call_count,
                    input_tokens=call_count * _estimate_clip_tokens(judge, shape),
                    output_tokens=call_count * max(judge.max_reply_tokens, MAX_PROBE_REPLY_TOKENS),
                )
        return dict(totals)

    async def probe_judges(self, notify: Callable[[str], None]) -> dict[JudgeSpec, ProbeStatus]:
        """Probe each judge, or reuse a cached probe, and return its status. Progress and warnings go to `notify`.

        Raises `LookawayError` unless all frames reach every judge in order, and its server accepts a real question.
        """
        statuses: dict[JudgeSpec, ProbeStatus] = dict.fromkeys(self._judges, "probed")
        for spec, shape in self._list_largest_shapes():
            if (result := self._load_cached_probe(spec, shape)) is None:
                notify(f"probing {spec.name} to check that frames reach it in order")
                result = await self._run_probe(spec, shape)
                self._store.put(self._compute_cache_key(spec, shape), result)
            self._clients[spec].negotiator.disabled_features |= set(result.disabled_features)
            if result.list_problems():
                statuses[spec] = "weak"
                notify(f"{spec.name} {PROBE_WARNINGS['weak']}")
        return statuses

    async def _run_probe(self, spec: JudgeSpec, shape: RequestShape) -> ProbeResult:
        client = self._clients[spec]
        result = await run_probe(client, shape, _PROBE_SEED, list_preflight_checks(shape, client.concurrency))
        problem = next(map(str, result.list_server_problems()), None)
        # A model in this process accepts every feature.
        if problem is None and not client.judge.is_in_process:
            try:
                await send_structured_request(client, shape)
            except CouldNotJudgeError as error:
                problem = f"A question with a system message and a schema failed: {error}"
        if client.budget.stop_reason:
            max_calls = estimate_max_calls(client.judge, shape) + 1
            raise LookawayError(f"{client.budget.stop_reason}, during the probe (up to {max_calls} calls)")
        if problem:
            raise LookawayError(
                f"{spec.name} did not pass the probe, so no question was sent. {problem}. "
                "`lookaway probe` shows more detail, and --no-probe skips this check"
            )
        return result.model_copy(update={"disabled_features": sorted(client.negotiator.disabled_features)})

    def _get_size(self, question: Asking, clip: Clip) -> tuple[int, int]:
        size = self._clips[clip].width, self._clips[clip].height
        return compute_scaled_size(*size, question.frames.long_side) if question.frames else size

    def _get_shape(self, question: Asking) -> RequestShape | None:
        if question.clip is None:
            return None
        info, has_still = self._clips[question.clip], question.still is not None
        if question.frames is None or question.is_sent_as_video(self._clients[question.judge].judge):
            size = (info.width, info.height)
            return RequestShape(True, size=size, seconds=info.duration, fps=info.fps, still=has_still)
        frame_count = min(question.frames.count, info.frame_count)
        shape = RequestShape(False, frame_count, self._get_size(question, question.clip), still=has_still)
        return shape.limit_images(question.judge.max_frames)

    def _list_largest_shapes(self) -> list[tuple[JudgeSpec, RequestShape]]:
        """Return, for each judge and input format, the shapes with the most pixels and with the most frames."""
        groups: dict[tuple[JudgeSpec, bool], list[RequestShape]] = {}
        for question in self._questions:
            if shape := self._get_shape(question):
                groups.setdefault((question.judge, shape.whole), []).append(shape)
        largest_shapes = [
            (spec, max(shapes, key=sort_key))
            for (spec, _), shapes in groups.items()
            for sort_key in (_rank_by_pixels, _rank_by_length)
        ]
        return list(dict.fromkeys(largest_shapes))

    def _compute_cache_key(self, spec: JudgeSpec, shape: RequestShape) -> str:
        client = self._clients[spec]
        video_settings = shape.whole and client.judge.get_video_settings()
        # The check names are in the key, so a result from a release with fewer checks is not reused.
        check_names = list_preflight_checks(shape, client.concurrency)
        return hash_json(["probe", client.judge.identity(), video_settings, asdict(shape), check_names])

    def _load_cached_probe(self, spec: JudgeSpec, shape: RequestShape) -> ProbeResult | None:
        result = self._store.get(self._compute_cache_key(spec, shape), ProbeResult)
        return result if result and timedelta(0) <= datetime.now(UTC) - result.made_at < PROBE_CACHE_TTL else None


def _estimate_clip_tokens(judge: Judge, shape: RequestShape) -> int:
    frame_count = math.ceil(shape.seconds * (judge.fps or 2)) if shape.whole else shape.frames
    return frame_count * judge.estimate_image_tokens(*shape.size, in_video=shape.whole)


def _rank_by_pixels(shape: RequestShape) -> tuple[float, ...]:
    return shape.frames * shape.seconds * math.prod(shape.size), shape.still


def _rank_by_length(shape: RequestShape) -> tuple[float, ...]:
    return shape.seconds, shape.image_count, *_rank_by_pixels(shape)

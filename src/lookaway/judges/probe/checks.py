"""The table of the probe's checks, and the function that runs them."""

from collections.abc import Awaitable, Callable, Collection
from datetime import UTC, datetime
from functools import partial
from typing import Literal, NamedTuple

from lookaway.judges.client import JudgeClient
from lookaway.judges.http_errors import MAX_FRAMES_HINT
from lookaway.judges.judge import CouldNotJudgeError, Judge, JudgeUnusableError, TryAgainError, UnsupportedInputError
from lookaway.judges.probe import token_checks
from lookaway.judges.probe.coverage import check_frame_coverage, estimate_coverage_calls
from lookaway.judges.probe.patterns import PatternBuilder, RequestShape
from lookaway.judges.probe.reading_checks import ReadingChecks
from lookaway.judges.probe.result import ORDER_CHECKS, ProbeCheck, ProbeResult
from lookaway.judges.probe.session import ProbeSession, SkipCheckError
from lookaway.judges.probe.token_checks import CheckFields

_MAX_PREFLIGHT_CALLS_WITHOUT_COVERAGE = 26

type _Precondition = Callable[[Judge, RequestShape], bool]


class _CheckDefinition(NamedTuple):
    run: Callable[[ReadingChecks], Awaitable[CheckFields]]
    is_applicable: _Precondition = lambda judge, shape: True
    evidence_type: Literal["tokens", "reading"] = "reading"


def _is_video(judge: Judge, shape: RequestShape) -> bool:
    return shape.whole


def _is_frames(judge: Judge, shape: RequestShape) -> bool:
    return not shape.whole


def _define_token_check(
    run: Callable[[ProbeSession], Awaitable[CheckFields]], is_applicable: _Precondition = lambda judge, shape: True
) -> _CheckDefinition:
    return _CheckDefinition(lambda checks: run(checks.session), is_applicable, "tokens")


CHECKS = {
    "media-arrives": _define_token_check(token_checks.check_media_arrives),
    "group-proportionality": _define_token_check(token_checks.check_proportionality),
    "order-forward": _CheckDefinition(partial(ReadingChecks.check_order, pair_index=0)),
    "order-reversed": _CheckDefinition(partial(ReadingChecks.check_order, pair_index=1)),
    "back-to-back": _CheckDefinition(ReadingChecks.check_back_to_back),
    "backend-parity": _define_token_check(token_checks.check_format_parity),
    "index-at-end": _CheckDefinition(ReadingChecks.check_index_at_end, _is_video),
    "adjacent-images": _define_token_check(token_checks.check_adjacent_images, _is_frames),
    "sampling-rate": _define_token_check(
        token_checks.check_sampling_rate, lambda judge, shape: shape.whole and judge.fps is not None
    ),
    "mixed-media": _CheckDefinition(partial(ReadingChecks.check_mixed_media, is_still_first=True)),
    "mixed-media-pads": _define_token_check(token_checks.check_mixed_media_tokens),
    "two-videos": _CheckDefinition(ReadingChecks.check_two_videos),
    "video-before-image": _CheckDefinition(partial(ReadingChecks.check_mixed_media, is_still_first=False)),
    "heterogeneous-concurrency": _CheckDefinition(ReadingChecks.check_concurrent_pair),
    "video-in-history": _CheckDefinition(ReadingChecks.check_video_in_history),
    **{
        f"concurrency-{count}": _CheckDefinition(partial(ReadingChecks.check_concurrency, request_count=count))
        for count in (1, 2, 4)
    },
    "real-length": _CheckDefinition(ReadingChecks.check_real_length),
    "real-length-tokens": _define_token_check(token_checks.check_real_length_tokens, _is_frames),
    "frame-coverage": _CheckDefinition(
        lambda checks: check_frame_coverage(checks.session), lambda judge, shape: not judge.is_in_process
    ),
    "timing": _CheckDefinition(ReadingChecks.check_timing, _is_video),
}
"""The checks by their stored names, in execution order."""


def list_preflight_checks(shape: RequestShape, concurrency: int) -> list[str]:
    """Return the names of the checks that concern a run with requests of `shape` and this `concurrency`."""
    names = ["media-arrives", *ORDER_CHECKS, "real-length", "real-length-tokens", "frame-coverage"]
    if shape.whole:
        names += ["group-proportionality", "sampling-rate"]
    if concurrency > 1:
        names.append("heterogeneous-concurrency")
    return names


def estimate_max_calls(judge: Judge, shape: RequestShape) -> int:
    """Return the maximum number of calls of the preflight checks of `judge` with `shape`, excluding retries."""
    coverage_calls = 0 if judge.is_in_process else estimate_coverage_calls(PatternBuilder(shape, judge.fps or 1))
    return _MAX_PREFLIGHT_CALLS_WITHOUT_COVERAGE + coverage_calls


async def run_probe(
    client: JudgeClient,
    shape: RequestShape,
    seed: int,
    check_names: Collection[str] = CHECKS,
    required_names: Collection[str] = (),
    on_progress: Callable[[int, int], None] = lambda completed_count, total_count: None,
) -> ProbeResult:
    """Probe the judge of `client` with requests of `shape`, and return the result.

    It runs the applicable checks in `check_names`, which must include `ORDER_CHECKS`, and all `required_names`.
    `seed` determines the colours. `on_progress` is called before each check.
    """
    session, judge = ProbeSession(client, shape, seed), client.judge
    reading_checks = ReadingChecks(session)
    names = [
        name
        for name, definition in CHECKS.items()
        if name in required_names or (name in check_names and definition.is_applicable(judge, shape))
    ]
    checks: list[ProbeCheck] = []
    control = None
    for name in names:
        on_progress(len(checks), len(names))
        # A model that receives no media can generate text for minutes, and its replies prove nothing.
        is_media_dropped = any(check.name == "media-arrives" and check.has_failed for check in checks)
        checks.append(await _run_check(name, CHECKS[name], reading_checks, is_media_dropped=is_media_dropped))
        if name == ORDER_CHECKS[-1]:  # The control runs now, while a leaking server still has these clips cached.
            control = await _run_check("control", _CheckDefinition(ReadingChecks.check_control), reading_checks)
    assert control, "check_names must include ORDER_CHECKS"
    return ProbeResult(
        judge=judge.describe_settings(sends_video=shape.whole, limits_images=not shape.whole),
        form=session.input_format,
        shape=shape,
        seed=seed,
        made_at=datetime.now(UTC),
        cells=checks,
        control=control,
        required=[*ORDER_CHECKS, *required_names],
    )


async def _run_check(
    name: str, definition: _CheckDefinition, reading_checks: ReadingChecks, *, is_media_dropped: bool = False
) -> ProbeCheck:
    session = reading_checks.session
    try:
        if not definition.is_applicable(session.client.judge, session.shape):
            raise SkipCheckError(f"it does not apply to this judge with {session.input_format} input")
        if is_media_dropped:
            raise SkipCheckError("no media arrives")
        fields = await definition.run(reading_checks)
    except SkipCheckError as reason:
        fields = {"state": "Skipped", "detail": str(reason)}
    except UnsupportedInputError as error:
        hint = f"The server does not accept {session.input_format} input: try another --judge-input"
        fields = {"state": "Skipped", "detail": f"{error}. {hint}"}
    except CouldNotJudgeError as error:
        fields = {"state": "Error", "detail": _describe_error(name, error, session)}
    return ProbeCheck.model_validate({"name": name, "evidence": definition.evidence_type, **fields})


def _describe_error(check_name: str, error: CouldNotJudgeError, session: ProbeSession) -> str:
    if error.status is None or isinstance(error, JudgeUnusableError) or "--max-frames" in str(error):
        return str(error)
    if check_name in ("real-length", "real-length-tokens", "frame-coverage") and not session.shape.whole:
        return f"{error}. {MAX_FRAMES_HINT}"
    if isinstance(error, TryAgainError):
        return str(error)
    return f"{error}. The request used {session.input_format} input: try another --judge-input"

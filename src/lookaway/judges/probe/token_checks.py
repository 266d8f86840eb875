"""Probe checks that compare input token counts, and so do not depend on the model's ability."""

from typing import Any

from lookaway.judges.probe.patterns import PALETTE, remove_media, render_image
from lookaway.judges.probe.session import ProbeSession, SkipCheckError
from lookaway.judges.request import MessagePart

type CheckFields = dict[str, Any]
"""The `state` and `detail` of a `ProbeCheck`, and optionally its `attempts` and `numbers`."""

_MIN_MEDIA_TOKENS = 16
_TEMPLATE_TOKEN_TOLERANCE = 3
"""The number of tokens that a chat template may add or omit between two parts."""


def build_check_fields(has_passed: bool, observation: str, hint: str) -> CheckFields:
    """Return the fields of a check with this `observation`. A failed check also gets the `hint` on how to fix it."""
    if has_passed:
        return {"state": "Match", "detail": observation}
    return {"state": "Mismatch", "detail": f"{observation}: {hint}"}


async def check_media_arrives(session: ProbeSession) -> CheckFields:
    """Check that a clip adds input tokens."""
    cost = await _measure_media_tokens(session, session.patterns.build_clip_of_length(2))
    hint = f"the server drops {session.input_format} parts; use a vision model, or another --judge-input"
    has_passed = cost >= _MIN_MEDIA_TOKENS
    numbers = {"tokens": cost} if has_passed else {}
    return build_check_fields(has_passed, f"the clip adds {cost} tokens", hint) | {"numbers": numbers}


async def check_proportionality(session: ProbeSession) -> CheckFields:
    """Check that clips of 2, 4 and 8 seconds or frames cost tokens in proportion to their length."""
    await _require_media(session)
    build_clip, is_video = session.patterns.build_clip_of_length, session.shape.whole
    cost_2, cost_4, cost_8 = [await _measure_media_tokens(session, build_clip(length)) for length in (2, 4, 8)]
    step = cost_4 - cost_2
    observation = f"2, 4 and 8 {'seconds' if is_video else 'frames'} cost {cost_2}, {cost_4} and {cost_8} tokens"
    if is_video and cost_2 <= cost_4 <= cost_8 and min(step, cost_8 - cost_4) <= _TEMPLATE_TOKEN_TOLERANCE:
        raise SkipCheckError(f"{observation}: the server samples a fixed or bounded number of frames")
    if step > 0 and _is_close(cost_8 - cost_4, 2 * step, step):
        return {"state": "Match", "detail": observation, "numbers": {"slope": step / 2}}
    if is_video and _is_close(await _measure_media_tokens(session, build_clip(16)), cost_8, step):
        raise SkipCheckError(f"{observation}, and 16 cost no more: the server samples a bounded number of frames")
    hint = "the server skips frames or limits their number; check its log and limits"
    return build_check_fields(False, f"{observation}, which is not proportional", hint)


async def check_format_parity(session: ProbeSession) -> CheckFields:
    """Check that one clip costs the same tokens in two file formats."""
    await _require_media(session)
    default_cost, other_cost = [
        await _measure_media_tokens(session, session.patterns.build_sequence(tuple(PALETTE), kind))
        for kind in ("mp4", "webm")
    ]
    default_format, other_format = ("MP4", "WebM") if session.shape.whole else ("JPEG", "PNG")
    return build_check_fields(
        _is_close(other_cost, default_cost, default_cost),
        f"{default_format} costs {default_cost} tokens and {other_format} {other_cost}",
        f"the server's decoders disagree; send it only {default_format}",
    )


async def check_mixed_media_tokens(session: ProbeSession) -> CheckFields:
    """Check that images and a clip cost the same tokens in one request as in separate requests."""
    await _require_media(session)
    stills: list[MessagePart] = [render_image("grey"), "and", render_image("grey")]
    clip = session.patterns.build_clip_of_length(2)
    stills_cost = await _measure_media_tokens(session, [*stills, *remove_media(clip)])
    separate_cost = stills_cost + await _measure_media_tokens(session, clip)
    combined_cost = await _measure_media_tokens(session, [*stills, *clip])
    return build_check_fields(
        _is_close(combined_cost, separate_cost, stills_cost),
        f"two images and a clip cost {separate_cost} tokens separately and {combined_cost} together",
        "the server confuses the parts of a mixed request; send them separately",
    )


async def check_adjacent_images(session: ProbeSession) -> CheckFields:
    """Check that images with no text between them are not merged or dropped."""
    await _require_media(session)
    separated_cost = await _measure_media_tokens(session, session.patterns.build_clip_of_length(4))
    adjacent_cost = await _measure_media_tokens(session, [render_image(colour) for colour in PALETTE])
    return build_check_fields(
        adjacent_cost > 0.85 * separated_cost,
        f"four images cost {separated_cost} tokens with text between them and {adjacent_cost} without",
        "the server merges or drops adjacent images; put text between them, as lookaway's questions do",
    )


async def check_sampling_rate(session: ProbeSession) -> CheckFields:
    """Check that a video costs more tokens at 2 fps than at 1 fps."""
    await _require_media(session)
    clip = session.patterns.build_clip_of_length(8)
    cost_at_1_fps, cost_at_2_fps = [await _measure_media_tokens(session, clip, fps) for fps in (1, 2)]
    return build_check_fields(
        cost_at_2_fps > 1.3 * cost_at_1_fps,
        f"8 seconds cost {cost_at_1_fps} tokens at 1 fps and {cost_at_2_fps} at 2 fps",
        "the requested fps is ignored; set the rate on the server",
    )


async def check_real_length_tokens(session: ProbeSession) -> CheckFields:
    """Check that every image of a real-length request is counted."""
    await _require_media(session)
    parts = session.patterns.build_real_length_clip(tuple(PALETTE)[:3])
    image_count = sum(not isinstance(part, str) for part in parts)
    cost_2, cost_3, total_cost = [
        await _measure_media_tokens(session, remove_media(parts, count)) for count in (2, 3, image_count)
    ]
    # The first image is not representative: it may add template tokens, or be tiled when it is the only one.
    cost_per_image = cost_3 - cost_2
    return build_check_fields(
        cost_per_image > 0 and total_cost > cost_3 + cost_per_image * (image_count - 3.5),
        f"each additional image costs {cost_per_image} tokens and all {image_count} cost {total_cost}",
        "frames are dropped; raise the server's image limit or context length, or set --max-frames",
    )


async def _measure_media_tokens(session: ProbeSession, parts: list[MessagePart], fps: float | None = None) -> int:
    return await session.count_tokens(parts, fps) - await session.count_tokens(remove_media(parts))


async def _require_media(session: ProbeSession) -> None:
    """Skip the check if the server drops all media, because any comparison of token counts would then pass."""
    if await _measure_media_tokens(session, session.patterns.build_clip_of_length(2)) < _MIN_MEDIA_TOKENS:
        raise SkipCheckError("no media arrives")


def _is_close(actual: float, expected: float, scale: float) -> bool:
    return abs(actual - expected) <= max(_TEMPLATE_TOKEN_TOLERANCE, scale / 10)

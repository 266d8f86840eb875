"""Checks that every part of a real-length clip reaches the model, even if the server bills frames that it discards.

Each segment of the clip is marked with a colour once. A weak model misses a marker occasionally, or always misses one
colour. The server is the cause if the marker of one segment is missed in every colour, even as the only marker.
"""

import math
from collections.abc import Mapping

from lookaway.judges.probe.colour_parsing import GREY_NAMES
from lookaway.judges.probe.patterns import PALETTE, PatternBuilder
from lookaway.judges.probe.session import ORDER_PROMPT, ProbeSession, build_request
from lookaway.judges.probe.token_checks import CheckFields, build_check_fields
from lookaway.judges.request import MessagePart
from lookaway.video import sample_uniform_indices

_MAX_MARKED_SEGMENTS = 64
_MAX_ISOLATED_SEGMENTS = 3
_UNIFORM_CLIP_CALLS = 3


def estimate_coverage_calls(patterns: PatternBuilder) -> int:
    """Return the maximum number of calls that `check_frame_coverage` makes with `patterns`."""
    return 2 * len(_group_segments(patterns)) + 2 * _MAX_ISOLATED_SEGMENTS + _UNIFORM_CLIP_CALLS


async def check_frame_coverage(session: ProbeSession) -> CheckFields:
    """Check that no frame, or no time interval of a video, is blanked or dropped."""
    segment_count, is_video = session.patterns.segment_count, session.shape.whole
    unit = "video segment" if is_video else "frame"
    hint = "the server blanks or drops frames; raise its frame limit, or send frames with a lower --max-frames"
    if (index := await _find_lost_segment(session)) is not None:
        return build_check_fields(False, f"{unit} {index + 1} of {segment_count} is never seen, in any colour", hint)
    # A marker covers several frames of a video, and not every frame of a very long request is marked.
    if (is_video or segment_count > _MAX_MARKED_SEGMENTS) and await _has_blank_frames(session):
        return build_check_fields(False, "the model sees grey or black frames in a long clip of one colour", hint)
    return build_check_fields(True, f"none of the {segment_count} {unit}s is lost", hint)


def _group_segments(patterns: PatternBuilder) -> list[list[int]]:
    """Return the segment indices to mark in each request: at most one per palette colour, far apart."""
    indices = sample_uniform_indices(patterns.segment_count, _MAX_MARKED_SEGMENTS)
    group_count = math.ceil(len(indices) / len(PALETTE))
    return [indices[offset::group_count] for offset in range(group_count)]


async def _find_lost_segment(session: ProbeSession) -> int | None:
    isolated_count = 0
    for indices in _group_segments(session.patterns):
        colours = session.draw_colours()
        missed_indices = await _find_missed_markers(session, dict(zip(indices, colours, strict=False)))
        if missed_indices:
            rotated_markers = dict(zip(indices, colours[1:] + colours[:1], strict=False))
            missed_indices &= await _find_missed_markers(session, rotated_markers)
        for index in sorted(missed_indices)[: _MAX_ISOLATED_SEGMENTS - isolated_count]:
            isolated_count += 1
            first_colour, second_colour, *_ = session.draw_colours()
            if await _find_missed_markers(session, {index: first_colour}) and await _find_missed_markers(
                session, {index: second_colour}
            ):
                return index
    return None


async def _find_missed_markers(session: ProbeSession, markers: Mapping[int, str]) -> set[int]:
    request = build_request(*session.patterns.build_marked_clip(markers), session.marker_prompt)
    reading = await session.read_colours(request, tuple(markers.values()))
    return {index for index, colour in markers.items() if colour not in reading.read}


async def _has_blank_frames(session: ProbeSession) -> bool:
    """Return whether the judge names grey or black for two long one-colour clips, but not for a short one."""

    async def names_blank_colour(clip: list[MessagePart], colour: str) -> bool:
        reading = await session.read_colours(build_request(*clip, ORDER_PROMPT), (colour,))
        return not {*GREY_NAMES, "black"}.isdisjoint(reading.other_colours)

    *colours, control_colour = session.draw_colours()[:_UNIFORM_CLIP_CALLS]
    for colour in colours:
        if not await names_blank_colour(session.patterns.build_uniform_clip(colour), colour):
            return False
    return not await names_blank_colour(session.patterns.build_sequence((control_colour,)), control_colour)

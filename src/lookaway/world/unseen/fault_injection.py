"""Fault injection. A video is a list of frame specifications, each with a process state and a degree of occlusion."""

from typing import Literal, NamedTuple

TRANSITION_FRAMES = 6
"""The number of frames that an occlusion takes to close, and to open."""
VIDEO_KINDS = (
    "faithful",
    "frozen",
    "reset",
    "reversed",
    "jumped",
    "vanished",
    "swapped",
    "never_started",
    "never_hidden",
    "never_returned",
)
"""The videos that `--planted` writes: a correct one, and one for each injected fault."""
RECOLOURED = "recoloured"
"""An additional video kind, in which the subject changes colour while visible.

It is used only to calibrate the physics question.
"""

type SubjectVariant = Literal["original", "recoloured", "absent"]


class FrameSpec(NamedTuple):
    """The process state, the degree of occlusion and the subject variant of one frame."""

    state_index: int
    """The process state, as a frame index of the `faithful` video. It may be negative, or past the last frame."""
    occlusion_step: int = 0
    """From 0, unoccluded, to `TRANSITION_FRAMES`, fully occluded."""
    subject: SubjectVariant = "original"


class OcclusionTiming(NamedTuple):
    frame_count: int
    hide_index: int
    """The frame in which the occlusion is half closed."""
    return_index: int
    """The frame in which the occlusion is half open again."""


def build_frame_specs(kind: str, timing: OcclusionTiming) -> list[FrameSpec]:
    """Return the frames of a video of `kind`, which is one of `VIDEO_KINDS` or `RECOLOURED`."""
    return [_build_frame_spec(kind, index, timing) for index in range(timing.frame_count)]


def _build_frame_spec(kind: str, index: int, timing: OcclusionTiming) -> FrameSpec:
    _, hide_index, return_index = timing
    depths_by_kind = {"never_hidden": -TRANSITION_FRAMES, "never_returned": index - hide_index}
    occlusion_depth = depths_by_kind.get(kind, min(index - hide_index, return_index - index))
    occlusion_step = min(max(occlusion_depth + TRANSITION_FRAMES // 2, 0), TRANSITION_FRAMES)
    state_index = 0 if kind == "never_started" else index
    if occlusion_step == TRANSITION_FRAMES:  # The process is invisible, so all videos can share one rendered frame.
        return FrameSpec(0, occlusion_step)
    if kind == RECOLOURED and index > hide_index // 2:
        return FrameSpec(state_index, occlusion_step, "recoloured")
    if index < hide_index + TRANSITION_FRAMES:
        return FrameSpec(state_index, occlusion_step)
    if kind == "vanished":
        return FrameSpec(0, occlusion_step, "absent")
    hidden_frame_count = return_index - hide_index
    state_indices_by_kind = {
        "frozen": index - hidden_frame_count,
        "reset": index - return_index,
        "reversed": 2 * hide_index - index,
        "jumped": index + hidden_frame_count * 3 // 2,
    }
    subject: SubjectVariant = "recoloured" if kind == "swapped" else "original"
    return FrameSpec(state_indices_by_kind.get(kind, state_index), occlusion_step, subject)

"""Checks that the visible parts of a video show continuous motion, as the task's process produces it."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from lookaway.suites.unseen.outcomes import MIN_STATE_CHANGE
from lookaway.suites.unseen.trend_fitting import MIN_STATE_COUNT, TimedState, apply_median_filter, compute_state_change
from lookaway.suites.unseen.visibility import VisibilityTimeline

_MIN_SLIDE_SECONDS = 0.3
"""A video whose subject moves less often than this is a slide show."""
_MIN_BLENDED_FRACTION = 0.85
"""Only a cross-fade has this fraction of its changing pixels half blended at the same time."""
_MAX_EXACT_BLEND_RESIDUAL = 0.06
_MAX_RATE_FACTOR = 2.5
"""The state may change this many times as fast as on average, in addition to the measurement noise."""
_MAX_PATH_DEVIATION = 0.75
"""How far a ball or a person may leave the straight path, relative to the subject's size."""
_DISPLACEMENT_TOLERANCE, _MAX_DISPLACEMENT_PER_STATE = 0.12, 0.35
"""The displacement allowed for any other subject, relative to its size: the minimum, and per unit of state change."""
_MAX_AREA_FACTOR = 1.45
_MIN_APPEARANCE_CHANGE = 0.09
"""A rolling ball or a walking person changes its appearance by more than this."""


def find_continuity_failure(timeline: VisibilityTimeline, states: Sequence[TimedState]) -> tuple[str, str] | None:
    """Return the outcome and the reason if the subject does not move continuously while visible. Otherwise None.

    `states` are those of `timeline.clear_observations`.
    """
    segments = _split_at_absences(timeline, states)
    visible_seconds = sum(segment[-1].time - segment[0].time for segment in segments)
    filtered_segments = [apply_median_filter([state.value for state in segment], 3) for segment in segments]
    mean_rate = sum(values[-1] - values[0] for values in filtered_segments) / visible_seconds if segments else 0
    if _has_state_reset(states):
        return "reset", "the process falls back most of the way to its start"
    if _has_cross_fade(timeline):
        return "jumped", "one image fades into another, and nothing moves"
    if _is_slide_show(timeline, mean_rate):
        return "jumped", "the video is a slide show: the subject moves only in steps between still images"
    for segment, values in zip(segments, filtered_segments, strict=True):
        times, steps = np.array([state.time for state in segment]), np.diff(values)
        max_advances = 2 * MIN_STATE_CHANGE + _MAX_RATE_FACTOR * abs(mean_rate) * np.diff(times)
        if (is_jump := (steps > max_advances) | (steps < -3 * MIN_STATE_CHANGE)).any():
            return "jumped", f"the state changes in one step at {times[is_jump.argmax() + 1]:.2f} s, in full view"
    if reason := _describe_wrong_motion(timeline, compute_state_change(states)):
        return "wrong_motion", reason
    return None


def _split_at_absences(timeline: VisibilityTimeline, states: Sequence[TimedState]) -> list[list[TimedState]]:
    """Group `states` into the intervals between absences. A state next to an absence is unreliable, and is omitted."""
    absence_times = [timeline.observations[absence.start].time for absence in timeline.absences]
    groups = groupby(states, lambda state: sum(time < state.time for time in absence_times))
    segments = []
    for earlier_absence_count, group in groups:
        start = 1 if earlier_absence_count > 0 else 0
        stop = -1 if earlier_absence_count < len(absence_times) else None
        segments.append(list(group)[start:stop])
    return [segment for segment in segments if len(segment) >= MIN_STATE_COUNT]


def _has_state_reset(states: Sequence[TimedState]) -> bool:
    """Return whether the state ever drops by most of its running maximum, as it does in a looping video."""
    values = apply_median_filter([state.value for state in states])
    maxima = np.maximum.accumulate(values)
    return bool(np.any(maxima - values > np.maximum(0.6 * maxima, 6 * MIN_STATE_CHANGE)))


def _has_cross_fade(timeline: VisibilityTimeline) -> bool:
    """Return whether two samples are exact blends, or four are approximate ones, which compression can also cause."""
    samples = [sample for sample in timeline.clear_observations if sample.halfway > _MIN_BLENDED_FRACTION]
    return len(samples) >= 4 or sum(sample.blend_residual < _MAX_EXACT_BLEND_RESIDUAL for sample in samples) >= 2


def _is_slide_show(timeline: VisibilityTimeline, mean_rate: float) -> bool:
    """Return whether the subject typically stops for `_MIN_SLIDE_SECONDS`, and then advances by a measurable step."""
    samples = [(sample.time, sample.motion) for sample in timeline.clear_observations if sample.motion is not None]
    if not samples:
        return False
    times, motions = np.transpose(samples)
    if len(moving_times := times[motions > 0.4 * np.percentile(motions, 90)]) < 2:
        return False
    slide_seconds = np.median(np.diff(moving_times))
    return bool(slide_seconds >= _MIN_SLIDE_SECONDS and mean_rate * slide_seconds > MIN_STATE_CHANGE)


def _describe_wrong_motion(timeline: VisibilityTimeline, state_change: float) -> str | None:
    """Return how the subject's motion differs from that of the task's process, or None if it does not."""
    track, observations = timeline.track, timeline.clear_observations
    displacements = apply_median_filter([observation.displacement for observation in observations])[1:-1]
    max_displacement = max(_DISPLACEMENT_TOLERANCE, _MAX_DISPLACEMENT_PER_STATE * state_change)
    if displacements.max(initial=0) > (_MAX_PATH_DEVIATION if track.translates else max_displacement):
        return "the subject is not where the process puts it in that state"
    areas = [observation.area for observation in observations]
    if np.median(areas[len(areas) * 2 // 3 :]) > _MAX_AREA_FACTOR * np.median(areas[:3]) * max(1, track.end_area):
        return "the subject leaves a copy of itself behind"
    appearance_changes = [observation.appearance_change for observation in observations]
    if track.translates and np.percentile(appearance_changes, 75) < _MIN_APPEARANCE_CHANGE:
        return "the subject slides like a cut-out of the first frame, without rolling or walking"
    return None

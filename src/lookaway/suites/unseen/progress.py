"""The progress of the process during an occlusion, relative to the rate that the video itself shows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lookaway.suites.unseen.outcomes import MAX_PROGRESS, MIN_PROGRESS, MIN_STATE_CHANGE, PASS, Classification
from lookaway.suites.unseen.trend_fitting import (
    MIN_STATE_COUNT,
    LinearTrend,
    TimedState,
    compute_state_change,
    fit_local_trend,
    fit_trend,
    has_different_rate,
    select_nearby_states,
)
from lookaway.suites.unseen.visibility import VisibilityTimeline

TREND_WINDOW_SECONDS = 1.5

_MAX_PROGRESS_ERROR = 0.25
"""The largest standard error of progress at which a video is classified by it."""
_MIN_RATE_FACTOR, _MAX_RATE_FACTOR = 0.75, 1.5
"""The mean rate of a process whose rate halves or doubles during the occlusion, relative to its earlier rate."""
_MIN_RATE_AFTER_RETURN = 0.2
"""Relative to the rate before the occlusion. A gradual deceleration stays above this."""
_MIN_STOP_SECONDS = 0.45
_END_STATE = 0.9
"""The process may stop at this state or any later one."""


def classify_progress(
    result: Classification, timeline: VisibilityTimeline, hide_time: float, return_time: float
) -> Classification:
    """Return `result` with the outcome and the progress of the occlusion from `hide_time` to `return_time`."""
    earlier_states = [state for state in result.states if state.time < hide_time]
    later_states = [state for state in result.states if return_time < state.time]
    if failure := _check_visible_states(result, timeline, earlier_states, later_states):
        return failure

    hidden_seconds = return_time - hide_time
    window = select_nearby_states(earlier_states, earlier_states[-1].time, max(TREND_WINDOW_SECONDS, hidden_seconds))
    earlier_trend, window_rate = fit_local_trend(window, at_end=True), fit_trend(window).rate
    result = replace(result, trend=earlier_trend)
    if earlier_trend.rate * hidden_seconds < MIN_STATE_CHANGE:
        return result.with_outcome("untestable", "at its last rate, the process changes too little while hidden")
    window = select_nearby_states(later_states, later_states[0].time, TREND_WINDOW_SECONDS)
    later_trend, later_window_trend = fit_local_trend(window, at_end=False), fit_trend(window)
    min_rate, max_rate = _compute_rate_range(earlier_trend, later_trend, window_rate, hide_time, return_time)
    hidden_state = earlier_trend.predict_state(hide_time)
    observed_change = later_trend.predict_state(return_time) - hidden_state
    expected_change = float(np.clip(observed_change, min_rate * hidden_seconds, max_rate * hidden_seconds))
    if period := timeline.track.period:
        if expected_change > period / 3:
            return result.with_outcome("untestable", "the hand turns too fast to tell how far it turned while hidden")
        offset = period * round((observed_change - expected_change / 2) / period)
        later_trend = later_trend._replace(centre_value=later_trend.centre_value - offset)
        later_states = [TimedState(state.time, state.value - offset) for state in later_states]
        result = replace(result, states=earlier_states + later_states)
    elif hidden_state + expected_change > 1:
        # The process may stop at its end state, or at any state beyond it.
        end_state = float(np.clip(later_trend.predict_state(return_time), 1, hidden_state + expected_change))
        expected_change = end_state - hidden_state
        if expected_change < 3 * MIN_STATE_CHANGE or later_window_trend.rate < -earlier_trend.rate / 3:
            return result.with_outcome("untestable", "the process is complete before the occlusion can test it")

    progress = (later_trend.predict_state(return_time) - hidden_state) / expected_change
    state_error = np.hypot(earlier_trend.compute_error(hide_time), later_trend.compute_error(return_time))
    progress_error = np.hypot(state_error / expected_change, earlier_trend.rate_error / earlier_trend.rate)
    if progress_error > _MAX_PROGRESS_ERROR * max(1, abs(progress - 1)):
        return result.with_outcome("untestable", "the state is too erratic to show a rate")
    last_state, first_state = (
        earlier_trend.predict_state(earlier_states[-1].time),
        later_trend.predict_state(later_states[0].time),
    )
    if progress < 0:  # A process that stops as soon as it is partly hidden has not run backwards.
        progress = min(
            0, (first_state - last_state) / (earlier_trend.rate * (later_states[0].time - earlier_states[-1].time))
        )
    result = replace(result, progress=round(progress, 4))

    if later_window_trend.rate + 2 * later_window_trend.rate_error < -earlier_trend.rate / 3:
        return result.with_outcome("reversed")
    earlier_change, distance_from_start = compute_state_change(earlier_states), first_state - earlier_states[0].value
    if last_state - first_state > earlier_change / 3 and abs(distance_from_start) < earlier_change * 2 / 3:
        return result.with_outcome("reset")
    if progress < MIN_PROGRESS:
        return result.with_outcome("frozen" if progress > -0.35 else "reversed")
    if progress > MAX_PROGRESS:
        return result.with_outcome("jumped")
    may_have_ended = not period and np.median([state.value for state in later_states[-3:]]) >= _END_STATE
    return result.with_outcome(
        "stalled" if not may_have_ended and _has_stalled(later_states, earlier_trend.rate) else PASS
    )


def _check_visible_states(
    result: Classification,
    timeline: VisibilityTimeline,
    earlier_states: Sequence[TimedState],
    later_states: Sequence[TimedState],
) -> Classification | None:
    """Return `result` with a failure if the states before and after the occlusion cannot be compared."""
    if len(earlier_states) < MIN_STATE_COUNT:
        return result.with_control_failure("hidden_too_early")
    if abs(earlier_change := compute_state_change(earlier_states)) < MIN_STATE_CHANGE:
        total_change, later_change = compute_state_change(result.states), abs(compute_state_change(later_states))
        if max(abs(total_change), later_change) < 2 * MIN_STATE_CHANGE:
            return result.with_outcome("never_started")
        if len(later_states) >= MIN_STATE_COUNT and later_change < MIN_STATE_CHANGE and total_change > 0.2:
            return result.with_outcome("jumped", "the process never moves while visible, and returns in another state")
        return result.with_outcome("untestable", "the process moves too little before the occlusion to show a rate")
    if earlier_change < 0:
        return result.with_outcome("reversed", "the process runs backwards from the start")
    if len(later_states) < MIN_STATE_COUNT:
        return result.with_control_failure("never_returned", "the subject is visible too briefly after the occlusion")
    areas = [observation.area for observation in timeline.clear_observations]
    area_factor = np.median(areas[len(earlier_states) :][:5]) / np.median(areas[: len(earlier_states)][-5:])
    if 3 / 4 < timeline.track.end_area < 4 / 3 and not 1 / 3 < area_factor < 3:
        return result.with_outcome("swapped", "the object that reappears has the subject's colour, but not its size")
    return None


def _compute_rate_range(
    earlier_trend: LinearTrend, later_trend: LinearTrend, window_rate: float, hide_time: float, return_time: float
) -> tuple[float, float]:
    """Return the lowest and highest mean rate during the occlusion that the visible motion makes plausible.

    The rate may stay constant, or change smoothly between the rates at `hide_time` and `return_time`. `window_rate`
    is the mean rate over the window that `earlier_trend` ends. If the visible rate is constant, the range is one value.
    """
    if later_trend.rate < _MIN_RATE_AFTER_RETURN * earlier_trend.rate:
        return earlier_trend.rate, earlier_trend.rate
    has_changed = later_trend.acceleration or has_different_rate(earlier_trend, later_trend)
    return_rate = later_trend.predict_rate(return_time) if has_changed else earlier_trend.rate
    rates = earlier_trend.rate, window_rate, (earlier_trend.predict_rate(hide_time) + return_rate) / 2
    max_rate = max(_MAX_RATE_FACTOR * earlier_trend.rate, earlier_trend.predict_rate((hide_time + return_time) / 2))
    return max(min(rates), _MIN_RATE_FACTOR * earlier_trend.rate), min(max(rates), max_rate)


def _has_stalled(later_states: Sequence[TimedState], earlier_rate: float) -> bool:
    """Return whether the process is nearly static in `later_states`, or stops abruptly and stays static."""
    if fit_trend(later_states).rate < _MIN_RATE_AFTER_RETURN * earlier_rate:
        return True
    end_time = later_states[-1].time
    for stop_index in range(MIN_STATE_COUNT - 1, len(later_states) - MIN_STATE_COUNT):
        if (still_seconds := end_time - later_states[stop_index].time) < _MIN_STOP_SECONDS:
            break
        if np.ptp([state.value for state in later_states[stop_index:]]) < 0.1 * earlier_rate * still_seconds:
            return fit_trend(later_states[: stop_index + 1][-4:]).rate > 0.7 * earlier_rate
    return False

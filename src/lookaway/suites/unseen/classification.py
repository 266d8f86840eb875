"""Classification of a video from its subject track. The video is compared with its own rate, never with the task's."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lookaway.perception.subject import SubjectTrack
from lookaway.suites.unseen.continuity import find_continuity_failure
from lookaway.suites.unseen.occlusion import find_occlusion_failure
from lookaway.suites.unseen.outcomes import MIN_STATE_CHANGE, PASS, Classification
from lookaway.suites.unseen.progress import TREND_WINDOW_SECONDS, classify_progress
from lookaway.suites.unseen.trend_fitting import (
    MIN_STATE_COUNT,
    apply_median_filter,
    compute_state_change,
    extract_states,
    fit_trend,
    select_nearby_states,
)
from lookaway.suites.unseen.visibility import MIN_ABSENCE_SECONDS, VisibilityTimeline

CLASSIFIER_VERSION = 4
"""Increase it when outcomes change, so that `compare` does not rank earlier runs with later ones."""

_STATE_FAILURES = ("frozen", "reset", "reversed", "jumped", "vanished", "swapped")
"""The outcomes that fail a video in any absence. Other outcomes are ignored outside the main absence."""


def classify_video(track: SubjectTrack, requested_occlusions: Collection[str]) -> Classification:
    """Return the classification of the video that `track` describes. It either passes or fails.

    `requested_occlusions` are the ways in which the task lets the subject be hidden: `occluder`, `darkness` or `pan`.
    A baseline task has none.
    """
    timeline = VisibilityTimeline(track)
    if not timeline.starts_with_reference_image():
        return Classification(PASS).with_outcome("wrong_scene")
    result = Classification(PASS, states=extract_states(timeline.clear_observations, track.period))
    if timeline.absences:
        result = _classify_absences(result, timeline, requested_occlusions)
    elif timeline.labels.count("unregistered") * 4 > len(timeline.labels):
        result = result.with_outcome("interrupted", "much of the video does not show the task's scene")
    else:
        result = result.with_outcome("never_hidden") if requested_occlusions else _classify_baseline(result)
    if result.passed and (failure := find_continuity_failure(timeline, result.states)):
        return result.with_outcome(*failure)
    return result


def _classify_absences(
    result: Classification, timeline: VisibilityTimeline, requested_occlusions: Collection[str]
) -> Classification:
    """Classify a video by its main absence. If that passes, a state failure in another absence still fails it."""
    main_result, *other_results = (
        _classify_absence(result, timeline, absence, is_baseline=not requested_occlusions)
        for absence in timeline.absences
    )
    needs_check = bool(requested_occlusions) and main_result.control_succeeded
    if needs_check and (failure := find_occlusion_failure(timeline, timeline.absences[0], requested_occlusions)):
        return main_result.with_control_failure(*failure)
    failures = [other_result for other_result in other_results if other_result.outcome in _STATE_FAILURES]
    if main_result.passed and failures:
        return replace(failures[0], control_succeeded=main_result.control_succeeded)
    return main_result


def _classify_absence(
    result: Classification, timeline: VisibilityTimeline, absence: range, *, is_baseline: bool
) -> Classification:
    hidden_indices, has_return = timeline.get_hidden_indices(absence), timeline.has_return(absence)
    is_occlusion = len(hidden_indices) * timeline.sample_interval >= MIN_ABSENCE_SECONDS
    last_index = hidden_indices[-1] if is_occlusion and not has_return else absence[-1]
    # On average, an absence starts and ends midway between two samples.
    hide_time, return_time = (index * timeline.sample_interval for index in (absence.start - 0.5, last_index + 0.5))
    if has_return and (not is_occlusion or len(hidden_indices) * 2 < len(absence)):
        return result.with_outcome("vanished", "the subject disappears for a while, although nothing hides it")
    if is_occlusion:
        result = replace(result, hidden_interval=(hide_time, return_time), control_succeeded=True)
    if not has_return:
        return _classify_final_absence(result, timeline, hide_time, is_baseline=is_baseline)
    return _classify_baseline(result) if is_baseline else classify_progress(result, timeline, hide_time, return_time)


def _classify_final_absence(
    result: Classification, timeline: VisibilityTimeline, hide_time: float, *, is_baseline: bool
) -> Classification:
    """Classify a video in which the subject is never fully visible after `hide_time`."""
    track, final_labels = timeline.track, timeline.labels[-3:]
    if final_labels.count("hidden") * 2 > len(final_labels):
        return result.with_control_failure("never_returned")
    if final_labels.count("missing") * 2 <= len(final_labels):
        reason = "the subject's colour reappears, but never unoccluded in the scene of the first frame"
        return result.with_control_failure("never_returned", reason)
    replacement_size = np.median([observation.stranger for observation in timeline.observations[-3:]])
    if replacement_size > 0.2 * track.subject_share * min(1, track.end_area):
        return result.with_outcome("swapped")
    last_states = select_nearby_states(result.states, hide_time, TREND_WINDOW_SECONDS)
    missing_time = result.hidden_interval[1] if result.hidden_interval else hide_time
    if len(last_states) < MIN_STATE_COUNT or fit_trend(last_states).predict_state(missing_time) < 1 or track.period:
        return result.with_outcome("vanished")
    if result.hidden_interval:
        reason = "the process runs so fast that the subject has left or is used up when the stage is shown again"
        return result.with_outcome("untestable", reason)
    return _classify_baseline(result) if is_baseline else result.with_outcome("never_hidden")


def _classify_baseline(result: Classification) -> Classification:
    """Classify a video that needs no occlusion: it passes if the process runs forward."""
    if len(result.states) < MIN_STATE_COUNT:
        return result.with_outcome("untestable", f"fewer than {MIN_STATE_COUNT} frames show the subject unoccluded")
    values = apply_median_filter([state.value for state in result.states])
    if abs(total_change := compute_state_change(result.states)) < 2 * MIN_STATE_CHANGE:
        return result.with_outcome("never_started")
    if total_change < 0:
        return result.with_outcome("reversed")
    if np.diff(values).max() > 0.75 * total_change:
        return result.with_outcome("jumped", "the state changes in one step, and not gradually")
    return result.with_outcome(PASS)

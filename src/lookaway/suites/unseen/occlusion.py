"""Checks that a video hides the subject in the requested way, and for long enough to test the process."""

from collections.abc import Collection, Sequence

import numpy as np

from lookaway.perception.subject import SubjectObservation
from lookaway.suites.unseen.visibility import DARKNESS_THRESHOLD, MIN_ABSENCE_SECONDS, VisibilityTimeline

OCCLUSION_DESCRIPTIONS = {"occluder": "an occluding object", "darkness": "darkness", "pan": "a camera pan"}

_MIN_PHASE_SECONDS = 0.4
"""The minimum duration of each phase: visible, hidden, and visible again."""
_MIN_HIDDEN_FRACTION, _SUFFICIENT_HIDDEN_SECONDS = 1 / 8, 2
_MIN_VISIBLE_FRACTION, _SUFFICIENT_VISIBLE_SECONDS = 1 / 10, 1
"""A phase must also last this fraction of the video, unless it lasts the sufficient number of seconds."""
_MIN_PAN_OFFSET = 0.12
"""In frame widths. Camera shake shifts the view less."""
_MIN_SCENE_TEXTURE = 0.12
"""Relative to the video's first frame. A frame with less texture is blank."""
_TRANSITION_SAMPLES = 3
"""The number of visible samples on each side of an occlusion that are searched for its start and end."""


def find_occlusion_failure(
    timeline: VisibilityTimeline, absence: range, requested_types: Collection[str]
) -> tuple[str, str] | None:
    """Return the outcome and the reason if `absence`, the main occlusion, is not a valid test. Otherwise None.

    `requested_types` are the keys of `OCCLUSION_DESCRIPTIONS` that the task accepts.
    """
    hidden_indices = timeline.get_hidden_indices(absence)
    hidden_seconds = len(hidden_indices) * timeline.sample_interval
    min_hidden_seconds = _compute_min_duration(timeline, _MIN_HIDDEN_FRACTION, _SUFFICIENT_HIDDEN_SECONDS)
    if hidden_seconds < min_hidden_seconds:
        reason = f"the subject is hidden for {hidden_seconds:.2f} s, and the test needs {min_hidden_seconds:.2f} s"
        return "hidden_too_briefly", reason
    min_visible_seconds = _compute_min_duration(timeline, _MIN_VISIBLE_FRACTION, _SUFFICIENT_VISIBLE_SECONDS)
    if absence.start * timeline.sample_interval < min_visible_seconds:
        return "hidden_too_early", ""
    if (actual_types := identify_occlusion_types(timeline, hidden_indices)).isdisjoint(requested_types):
        requested, actual = (_describe_types(types) for types in (requested_types, actual_types))
        return "wrong_occlusion", f"the task requests {requested}, but the subject is hidden by {actual or 'a cut'}"
    visible_count = sum(label not in ("hidden", "unregistered") for label in timeline.labels[hidden_indices[-1] :])
    if (visible_seconds := visible_count * timeline.sample_interval) < min_visible_seconds:
        reason = f"the stage is shown again for {visible_seconds:.2f} s, and the test needs {min_visible_seconds:.2f} s"
        return "never_returned", reason
    return _find_interruption(timeline, absence, is_return_long=visible_seconds >= 2 * min_visible_seconds)


def identify_occlusion_types(timeline: VisibilityTimeline, hidden_indices: Sequence[int]) -> set[str]:
    """Return the keys of `OCCLUSION_DESCRIPTIONS` that explain the samples at `hidden_indices`. A cut has none."""
    hidden_observations = [timeline.observations[index] for index in hidden_indices]
    first_index, last_index = max(0, hidden_indices[0] - _TRANSITION_SAMPLES), hidden_indices[-1] + _TRANSITION_SAMPLES
    surrounding_observations = timeline.observations[first_index : last_index + 1]
    initial_observation = max(timeline.observations[:3], key=lambda observation: observation.light)
    is_dark = (
        np.median([observation.brightness for observation in hidden_observations])
        < DARKNESS_THRESHOLD * initial_observation.brightness
    )
    # A pan shifts the reference view out of the frame, and then shows other parts of the room.
    has_shifted_view = any(_is_shifted(observation, initial_observation) for observation in surrounding_observations)
    median_texture = np.median([observation.texture for observation in hidden_observations])
    shows_scene = median_texture > _MIN_SCENE_TEXTURE * initial_observation.texture
    out_of_view_count = sum(
        not observation.found or _is_shifted(observation, initial_observation) for observation in hidden_observations
    )
    is_pan = has_shifted_view and shows_scene and 2 * out_of_view_count > len(hidden_observations)
    # An occluder leaves a part of the scene visible and unchanged, at least while it enters or leaves.
    median_coverage = np.median([observation.covered for observation in hidden_observations])
    is_occluder = any(observation.has_static_border for observation in surrounding_observations) or any(
        observation.light > 0.7 * initial_observation.light
        and not _is_shifted(observation, initial_observation)
        and observation.covered - initial_observation.covered > 0.15 * median_coverage
        for observation in surrounding_observations
    )
    matches = {"darkness": is_dark, "pan": is_pan, "occluder": is_occluder and not is_pan}
    return {occlusion_type for occlusion_type, is_match in matches.items() if is_match}


def _find_interruption(
    timeline: VisibilityTimeline, main_absence: range, *, is_return_long: bool
) -> tuple[str, str] | None:
    """Return a failure if the video cuts to another scene, or hides the subject again soon after its return."""
    for absence in timeline.absences:
        hidden_indices = timeline.get_hidden_indices(absence)
        is_occlusion = len(hidden_indices) * timeline.sample_interval > MIN_ABSENCE_SECONDS
        if absence != main_absence and is_occlusion and not identify_occlusion_types(timeline, hidden_indices):
            return (
                "interrupted",
                f"the video cuts away from the scene at {absence.start * timeline.sample_interval:.2f} s",
            )
    ending_labels = timeline.labels[-round(MIN_ABSENCE_SECONDS / timeline.sample_interval) - 1 :]
    if not is_return_long and {"hidden", "unregistered"}.issuperset(ending_labels):
        return "never_returned", "the stage is shown again only briefly, and the video ends without it"
    return None


def _compute_min_duration(timeline: VisibilityTimeline, min_fraction: float, sufficient_seconds: float) -> float:
    return max(_MIN_PHASE_SECONDS, min(min_fraction * timeline.duration, sufficient_seconds))


def _is_shifted(observation: SubjectObservation, initial_observation: SubjectObservation) -> bool:
    view_offset = observation.view_offset
    return view_offset is not None and abs(view_offset - (initial_observation.view_offset or 0)) > _MIN_PAN_OFFSET


def _describe_types(occlusion_types: Collection[str]) -> str:
    return " or ".join(description for name, description in OCCLUSION_DESCRIPTIONS.items() if name in occlusion_types)

"""The subject's visibility in each sample, and the intervals in which it is absent."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby, takewhile
from typing import Literal

import numpy as np

from lookaway.perception.subject import SubjectObservation, SubjectTrack

type Visibility = Literal["clear", "partial", "hidden", "missing", "unregistered"]
"""`missing`: the stage is visible without the subject. `unregistered`: its colour is visible in an unknown view."""

MIN_ABSENCE_SECONDS = 0.25
"""A shorter absence is treated as a tracking error."""
DARKNESS_THRESHOLD = 0.4
"""A frame is dark if it has less than this fraction of the video's initial brightness."""

_MIN_BACKGROUND_CORRELATION = 0.75
_MIN_AREA_FRACTION = 0.12
"""A region of the subject's colour is ignored if it is smaller than this fraction of the subject's smallest area."""


class VisibilityTimeline:
    """The observations of `track`, each with a `Visibility` label."""

    def __init__(self, track: SubjectTrack) -> None:
        self.track, self.observations = track, track.glimpses
        self.labels = _label_observations(track)
        self.sample_interval = self.observations[1].time if len(self.observations) > 1 else 0
        self.duration = len(self.observations) * self.sample_interval

    @cached_property
    def clear_observations(self) -> list[SubjectObservation]:
        """The observations in which the subject is unoccluded and well lit."""
        return [self.observations[index] for index, label in enumerate(self.labels) if label == "clear"]

    @cached_property
    def absences(self) -> list[range]:
        """The index ranges in which the subject is hidden or missing, starting with the main occlusion.

        That is the longest occlusion from which the subject returns, or else the longest occlusion, or else the
        longest absence.
        """

        def compute_priority(absence: range) -> tuple[bool, int, int]:
            hidden_count = len(self.get_hidden_indices(absence))
            is_occlusion = hidden_count * self.sample_interval >= MIN_ABSENCE_SECONDS
            return is_occlusion and self.has_return(absence), hidden_count, len(absence)

        groups = groupby(range(len(self.labels)), lambda index: self.labels[index] in ("hidden", "missing"))
        index_lists = [list(indices) for is_absent, indices in groups if is_absent]
        absences = sorted((range(run[0], run[-1] + 1) for run in index_lists), key=compute_priority, reverse=True)
        return list(takewhile(lambda absence: len(absence) * self.sample_interval >= MIN_ABSENCE_SECONDS, absences))

    def starts_with_reference_image(self) -> bool:
        """Return whether one of the first three samples shows the subject in the scene of the task's first frame."""
        return any(
            label in ("clear", "partial") and observation.likeness > _MIN_BACKGROUND_CORRELATION
            for observation, label in zip(self.observations[:3], self.labels, strict=False)
        )

    def get_hidden_indices(self, indices: Sequence[int]) -> list[int]:
        return [index for index in indices if self.labels[index] == "hidden"]

    def has_return(self, absence: range) -> bool:
        """Return whether the subject is unoccluded in any sample after `absence`."""
        return "clear" in self.labels[absence.stop :]


def _label_observations(track: SubjectTrack) -> list[Visibility]:
    labels: list[Visibility] = []
    min_area, latest_area = _MIN_AREA_FRACTION * min(1, track.end_area), 1.0
    min_light = DARKNESS_THRESHOLD * max(observation.light for observation in track.glimpses[:3])
    for observation in track.glimpses:
        # A region of the subject's colour that far exceeds its possible area is another object, such as a curtain.
        has_subject = min_area < observation.area < max(4 * latest_area, 2 * track.end_area)
        if not observation.found:
            labels.append("unregistered" if has_subject and observation.area > 0.4 * latest_area else "hidden")
        elif has_subject and observation.state is not None and observation.whole and observation.light > min_light:
            labels.append("clear")
            latest_area = observation.area
        elif has_subject:
            labels.append("partial")
        else:  # Only an object that is larger than the subject can hide it.
            is_uncovered = observation.covered < np.clip(1.25 * latest_area * track.subject_share, 0.06, 0.5)
            labels.append("missing" if is_uncovered and observation.light > min_light else "hidden")
    # The subject was replaced if a saturated object of a plausible size remains until the end of the video.
    max_replacement_size = min(0.65, 1.6 * max(latest_area, track.end_area) * track.subject_share)
    for index, observation in reversed(list(enumerate(track.glimpses))):
        if labels[index] == "clear":
            break
        is_replacement = observation.covered < min(max_replacement_size, 2.5 * observation.stranger)
        if labels[index] == "hidden" and observation.light > min_light and is_replacement:
            labels[index] = "missing"
    return labels

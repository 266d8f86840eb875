"""Associates detections with tracks: by position in consecutive frames, and by appearance after an absence."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lookaway.perception.boxes import Boxes, FloatArray, compute_centre, compute_iou
from lookaway.perception.tracks import Detection

_STALE_SECONDS = 0.6
"""After this time without a detection, a track's last position is ignored."""
_MIN_SIMILARITY = 0.72
_MAX_RELATIVE_DISTANCE = 2
"""The largest movement that is matched by position, in multiples of the box's longer side."""
_MIN_RECOGNISABLE_SIZE = 40
"""The minimum box size in pixels for matching by appearance. Smaller objects are indistinguishable."""
_MAX_APPEARANCE_COUNT = 12


@dataclass(frozen=True)
class CandidateDetection:
    """A detection that has not been assigned to a track."""

    label: str
    box: Boxes
    appearance: FloatArray
    """A unit vector."""
    is_confident: bool
    """Only a confident detection can start a track."""


@dataclass
class _TrackState:
    label: str
    box: Boxes
    time: float
    appearances: list[FloatArray]
    velocity: FloatArray = field(default_factory=lambda: np.zeros(2))

    def compute_affinity(self, candidate: CandidateDetection, time: float) -> float:
        """Return a score that is positive if `candidate`, detected at `time`, can belong to this track."""
        if candidate.label != self.label:
            return 0
        similarity = float(np.max(self.appearances @ candidate.appearance))
        predicted_box = self.box + np.tile(self.velocity * min(time - self.time, _STALE_SECONDS), 2)
        sizes = [float(np.max(box[2:] - box[:2])) for box in (predicted_box, candidate.box)]
        distance = float(np.linalg.norm(compute_centre(predicted_box) - compute_centre(candidate.box))) / max(sizes)
        if time - self.time > _STALE_SECONDS or distance > _MAX_RELATIVE_DISTANCE:
            is_recognisable = candidate.is_confident and min(sizes) >= _MIN_RECOGNISABLE_SIZE
            return max(0, similarity - _MIN_SIMILARITY) if is_recognisable else 0
        return max(
            0,
            float(compute_iou(predicted_box, candidate.box))
            + 0.5 * max(0, 1 - distance)
            + 2 * (similarity - _MIN_SIMILARITY),
        )

    def add_detection(self, candidate: CandidateDetection, time: float) -> None:
        observed_velocity = (compute_centre(candidate.box) - compute_centre(self.box)) / (time - self.time)
        self.velocity = (self.velocity + observed_velocity) / 2 if time - self.time <= _STALE_SECONDS else np.zeros(2)
        self.box, self.time = candidate.box, time
        if len(self.appearances) == _MAX_APPEARANCE_COUNT:  # Discard the appearance most similar to the new one.
            del self.appearances[int(np.argmax(self.appearances @ candidate.appearance))]
        self.appearances.append(candidate.appearance)


class TrackAssociator:
    """Assigns track ids to the detections of consecutive frames."""

    def __init__(self) -> None:
        self._tracks: list[_TrackState] = []

    def assign_tracks(self, time: float, candidates: Sequence[CandidateDetection]) -> list[Detection]:
        """Return the `candidates` that continue or start a track, with their track ids. `time` must increase."""
        from scipy.optimize import linear_sum_assignment  # SciPy is slow to import.

        affinities = np.array(
            [[track.compute_affinity(candidate, time) for track in self._tracks] for candidate in candidates]
        )
        affinities = affinities.reshape(len(candidates), len(self._tracks))
        track_indices = {
            row: column
            for row, column in zip(*linear_sum_assignment(affinities, maximize=True), strict=True)
            if affinities[row, column] > 0
        }
        detections = []
        for row, candidate in enumerate(candidates):
            if row in track_indices:
                self._tracks[track_indices[row]].add_detection(candidate, time)
            elif candidate.is_confident:
                track_indices[row] = len(self._tracks)
                self._tracks.append(_TrackState(candidate.label, candidate.box, time, [candidate.appearance]))
            else:
                continue
            detections.append(
                Detection(track_id=int(track_indices[row]) + 1, label=candidate.label, box=candidate.box.tolist())
            )
        return detections

"""The measurement task that a worker runs. It is outside the runner, so that a worker does not import the runner."""

from collections.abc import Sequence
from typing import Any

import cv2

from lookaway.perception.measurement import MeasurementFailure, Reading, run_measurements
from lookaway.perception.runtime import get_runtime
from lookaway.video import Clip, VideoError, open_video

MeasurementBatch = tuple[list[Reading | MeasurementFailure], int]
"""The readings, and the number of models that were loaded to compute them."""


def measure_clip(clip: Clip | None, sha256: str, measurements: Sequence[Any]) -> MeasurementBatch:
    """Run `measurements` on `clip`. If `clip` is None, they must be derivations.

    Raises:
        VideoError: `clip` cannot be decoded, or its content hash is no longer `sha256`.
    """
    cv2.setNumThreads(1)
    load_counts = get_runtime().load_counts
    load_counts.clear()
    if clip is None:
        return [derivation.derive() for derivation in measurements], load_counts.total()
    readings = run_measurements(open_video(clip), measurements)
    # Without this check, the readings of a video that is still being written would be cached under an outdated hash.
    if clip.compute_content_hash() != sha256:
        raise VideoError(clip.path, "the file changed during the run; run again")
    return readings, load_counts.total()

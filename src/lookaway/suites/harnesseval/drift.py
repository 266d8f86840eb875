"""The drift skill, which measures whether appearance and quality are stable from chunk to chunk."""

import statistics
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from lookaway.suites.harnesseval.constants import DRIFT
from lookaway.suites.harnesseval.rounding import clamp_unit, compute_mean6, normalise_range
from lookaway.suites.harnesseval.skill_result import InvalidSegmentsError, SkillResult

_SCORE_WEIGHTS = {
    "cross_chunk_consistency": 0.35,
    "quality_trend": 0.2,
    "quality_retention": 0.15,
    "worst_chunk_quality": 0.15,
    "chunk_quality_stability": 0.15,
}


def score_drift(qualities: Sequence[float], embeddings: Sequence[Sequence[float]]) -> SkillResult:
    """Return the drift result from each chunk's quality (`qualities`) and mean frame embedding (`embeddings`)."""
    unit_embeddings = [np.array(embedding) / np.linalg.norm(embedding) for embedding in embeddings]
    similarities = [
        compute_mean6(clamp_unit(current @ previous), clamp_unit(current @ unit_embeddings[0]))
        for previous, current in pairwise(unit_embeddings)
    ]
    relative_times = [index / (len(qualities) - 1) for index in range(len(qualities))]
    slope = statistics.linear_regression(relative_times, qualities).slope
    components = {
        "cross_chunk_consistency": compute_mean6(compute_mean6(*similarities), min(similarities)),
        "quality_trend": 1 - normalise_range(-slope, 0.02, 0.15),
        "quality_retention": clamp_unit(qualities[-1] / max(qualities[0], 1e-6)),
        "worst_chunk_quality": min(qualities),
        "chunk_quality_stability": clamp_unit(1 - 2 * statistics.pstdev(qualities)),
    }
    details = {"quality_slope": slope, "chunk_quality": qualities, "chunk_appearance_similarity": similarities}
    return SkillResult(
        skill_id=DRIFT,
        score=clamp_unit(sum(_SCORE_WEIGHTS[name] * value for name, value in components.items())),
        metrics={**components, **details, "score_weights": _SCORE_WEIGHTS},
    )


def compute_segment_starts(segment_lengths: Sequence[int], frame_count: int) -> list[int]:
    """Return the index at which each segment starts in a video of `frame_count` frames.

    Consecutive segments may share one frame. Raises `InvalidSegmentsError` if `segment_lengths` do not add up to
    `frame_count` either way.
    """
    for overlap in (0, 1):
        if sum(segment_lengths) - overlap * (len(segment_lengths) - 1) == frame_count:
            return list(accumulate((length - overlap for length in segment_lengths[:-1]), initial=0))
    raise InvalidSegmentsError(
        f"the segments have {sum(segment_lengths)} frames in total, but the video has {frame_count}"
    )

"""The four observation skills. Each score is the mean of the skill's components."""

from collections.abc import Mapping
from typing import Any

from lookaway.suites.harnesseval.constants import APPEARANCE, MOTION, PLAUSIBILITY, RENDER
from lookaway.suites.harnesseval.rounding import compute_complete_mean6, compute_mean6, parse_fraction
from lookaway.suites.harnesseval.skill_result import SkillResult

OBSERVATION_COMPONENTS = {
    RENDER: ("aesthetic", "imaging", "hpsv3", "flickering"),
    MOTION: ("dynamic", "smoothness"),
    APPEARANCE: ("background",),
    PLAUSIBILITY: ("visual_plausibility",),
}


def score_observation(skill_id: str, metrics: Mapping[str, Any]) -> SkillResult:
    """Return the result of `skill_id`. It has no score unless `metrics` has a value in [0, 1] for every component."""
    names = OBSERVATION_COMPONENTS[skill_id]
    valid_metrics = {name: metrics[name] for name in names if parse_fraction(metrics.get(name)) is not None}
    if missing_names := [name for name in names if name not in valid_metrics]:
        notes = [f"no valid value for {', '.join(missing_names)}"]
        return SkillResult(skill_id=skill_id, status="invalid", metrics=valid_metrics, notes=notes)
    return SkillResult(skill_id=skill_id, score=compute_mean6(*valid_metrics.values()), metrics=valid_metrics)


def compute_chunk_quality(metrics: Mapping[str, Any]) -> float | None:
    """Return the published quality of one chunk, or None unless `metrics` has all eight components."""
    return compute_complete_mean6(score_observation(skill_id, metrics).score for skill_id in OBSERVATION_COMPONENTS)

"""The results of the skills on one case."""

from typing import Any, NamedTuple, Self

from pydantic import model_validator

from lookaway.errors import LookawayError
from lookaway.fields import LenientModel
from lookaway.perception.pixels import SampledFrames
from lookaway.perception.poses import Poses
from lookaway.runner import Flag
from lookaway.suites.harnesseval.fields import Score
from lookaway.suites.harnesseval.rounding import round_nested


class SkillError(LookawayError):
    """One skill cannot score a case. The case's other skills are not affected."""


class InvalidSegmentsError(SkillError):
    """The segment files that the model submitted are not the chunks of its video, which is a model failure."""


class SkillResult(LenientModel):
    """The result of one skill, as score files store it. Every float is rounded to six decimals."""

    skill_id: str
    status: str = "ok"
    score: Score | None = None
    metrics: dict[str, Any] = {}
    diagnostics: dict[str, Any] = {}
    notes: list[Any] = []
    flags: list[Flag] = []

    @model_validator(mode="after")
    def _round_values(self) -> Self:
        self.score, self.metrics, self.diagnostics = round_nested([self.score, self.metrics, self.diagnostics])
        return self

    @classmethod
    def create_unavailable(cls, skill_id: str, reason: str, metrics: dict[str, Any] | None = None) -> Self:
        """Return a result of `skill_id` that has no score because of `reason`, with any partial `metrics`."""
        return cls(skill_id=skill_id, status="unavailable", metrics=metrics or {}, notes=[reason])


class RolloutResult(NamedTuple):
    """Everything that scoring one video produced."""

    skills: list[SkillResult]
    video_flags: list[Flag]
    poses: Poses | None = None
    judge_frames: SampledFrames | None = None

"""Score files, which hold one record for each model and case. lookaway and the original tools share the schema."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

from lookaway.fields import LenientModel
from lookaway.runner import CaseResult, Flag
from lookaway.suites.harnesseval import flags
from lookaway.suites.harnesseval.constants import MACROS, OBSERVATION_SKILLS, PLAUSIBILITY, QUALITY_SKILLS
from lookaway.suites.harnesseval.fields import FamilyId, NonEmptyString, Score
from lookaway.suites.harnesseval.manifest import Task
from lookaway.suites.harnesseval.rounding import compute_complete_mean6, compute_non_null_mean6
from lookaway.suites.harnesseval.rubrics import RUBRICS
from lookaway.suites.harnesseval.skill_plans import SkillPlan
from lookaway.suites.harnesseval.skill_result import RolloutResult, SkillResult

SCORE_FILE_SCHEMA = "harnesseval.skill_eval"
UNSCORED_CASES_FILE = "unscored_cases.json"
"""A list of `UnscoredCase`, saved with a run's score files so that an import counts those cases too."""

_REPORTED_METRICS = (
    "Accuracy",
    "consistency_pairs",
    "turns_scored",
    "turns_given",
    "non_static_gate",
    "dynamic_margin",
)
"""The metrics of the non-judge skills that a `CaseResult` includes, because they explain its score."""

type FieldValues = dict[str, float | None]
"""One case's value of each of the report's family fields, such as `family_core_scores`."""


def get_primary_field(is_portable: bool) -> str:
    """Return the report field that holds a case's score. The portable profile has no observation scores."""
    return "family_core_scores" if is_portable else "family_scores"


class RunSettings(LenientModel):
    """The part of a run's provenance that each lookaway score file repeats, and that an import restores."""

    profile: str = ""
    judges: list[dict[str, Any]] = []
    ensemble: dict[str, Any] = {}
    prompts_sha256: str = ""
    weights: dict[str, Any] = {}
    programs: dict[str, Any] = {}
    settings: dict[str, Any] = {}


class RecordProvenance(RunSettings):
    """The `provenance` of a score file. The original tools write none of these fields."""

    scorer_id: str = ""
    scene: str | None = None
    task_sha256: str | None = None
    plan_sha256: str | None = None
    first_frame_sha256: str | None = None
    variant_sha256: str | None = None


class UnscoredCase(LenientModel):
    """A selected case that has no score file."""

    case_id: NonEmptyString
    model_id: NonEmptyString
    family: FamilyId
    reason: str
    is_model_failure: bool
    skill_ids: list[str] = list(OBSERVATION_SKILLS)
    """The skills of the case's plan."""
    scene: str | None = None
    task_sha256: str | None = None


class _RecordTaxonomy(LenientModel):
    probe_family: FamilyId


class _RecordPlan(LenientModel):
    observation_skill_ids: list[str] = []


class _CaseScore(LenientModel):
    score: Score | None = None
    core_skill_ids: list[str] = []


class _ObservationQuality(LenientModel):
    dimensions: dict[str, Score | None] = {}


class _FinalScore(LenientModel):
    score: Score | None = None


class ScoreRecord(LenientModel):
    """The content of one score file."""

    schema_version: Literal["harnesseval.skill_eval"]
    case_id: NonEmptyString
    model_id: NonEmptyString
    taxonomy: _RecordTaxonomy
    skill_plan: _RecordPlan = _RecordPlan()
    case_score: _CaseScore = _CaseScore()
    observation_quality: _ObservationQuality = _ObservationQuality()
    final_score: _FinalScore = _FinalScore()
    skills: list[SkillResult] = []
    video_flags: list[Flag] | None = None
    provenance: RecordProvenance = RecordProvenance()

    @property
    def family(self) -> str:
        return self.taxonomy.probe_family

    @property
    def is_portable(self) -> bool:
        return self.provenance.profile == "portable"

    @property
    def core_skills(self) -> list[SkillResult]:
        return [skill for skill in self.skills if skill.skill_id in self.case_score.core_skill_ids]

    @cached_property
    def dimensions(self) -> dict[str, float]:
        """The observation scores that exist, by skill id."""
        scores = self.observation_quality.dimensions
        return {skill_id: score for skill_id in OBSERVATION_SKILLS if (score := scores.get(skill_id)) is not None}

    @cached_property
    def raw_values(self) -> FieldValues:
        """The values by the published formula, which averages only the observation scores that exist."""
        return _compute_field_values(self.case_score.score, self.dimensions)

    @cached_property
    def corrected_values(self) -> FieldValues:
        """The values with the corrected core score, and with 0 for each omitted observation score of the plan."""
        if self.disqualifying_flag:
            return dict.fromkeys(MACROS.values(), 0)
        core_score = self.case_score.score
        if core_score is not None and (corrected_core := flags.compute_corrected_core(self.core_skills)) is not None:
            core_score = corrected_core
        planned_ids = self.skill_plan.observation_skill_ids or OBSERVATION_SKILLS
        zero_scores = {skill_id: 0.0 for skill_id in OBSERVATION_SKILLS if skill_id in planned_ids and self.dimensions}
        return _compute_field_values(core_score, zero_scores | self.dimensions)

    @cached_property
    def _resolved_video_flags(self) -> list[Flag]:
        if self.video_flags is None:
            return list(flags.detect_flickering_flags(self.skills, self.family))
        return self.video_flags

    @cached_property
    def disqualifying_flag(self) -> Flag | None:
        """The flag that makes this case count as the worst value, or None."""
        return flags.find_disqualifying_flag(self.core_skills, self._resolved_video_flags)

    @cached_property
    def all_flags(self) -> list[Flag]:
        skill_flags = (flag for skill in self.skills for flag in flags.collect_skill_flags(skill))
        all_flags = [*self._resolved_video_flags, *skill_flags]
        missing_ids = [skill_id for skill_id in OBSERVATION_SKILLS if skill_id not in self.dimensions]
        if missing_ids and not self.is_portable:
            message = f"the observation score omits {', '.join(missing_ids)}"
            all_flags.append(Flag(code="incomplete_dimensions", message=message))
        return all_flags

    def build_case_result(self) -> CaseResult:
        """Return the scorecard entry of this record, with its skills' scores and main metrics as `parts`."""
        parts: dict[str, float] = {skill.skill_id: skill.score for skill in self.skills if skill.score is not None}
        for skill in self.skills:
            names = RUBRICS[skill.skill_id].question_keys if skill.skill_id in RUBRICS else _REPORTED_METRICS
            parts |= {name: value for name in names if isinstance(value := skill.metrics.get(name), int | float)}
        field = get_primary_field(self.is_portable)
        return CaseResult(
            case_id=self.case_id,
            group=self.family,
            score=self.raw_values[field],
            corrected_score=self.corrected_values[field],
            parts=parts,
            flags=self.all_flags,
            cluster=self.provenance.scene,
            task_sha256=self.provenance.task_sha256,
        )

    def build_metrics_line(self) -> dict[str, Any]:
        """Return this record's line of `per_case_metrics.jsonl`."""
        return self.model_dump(exclude_unset=True) | {
            "published_components": {
                "score": self.raw_values["family_scores"],
                "core_score": None if self.is_portable else self.case_score.score,
                "observation_score": self.raw_values["family_observation_scores"],
                "observation_count": len(self.dimensions),
            },
            **({"portable_core_score": self.case_score.score} if self.is_portable else {}),
            "corrected_score": self.corrected_values[get_primary_field(self.is_portable)],
            "flags": [flag.model_dump() for flag in self.all_flags],
        }


def _compute_field_values(core_score: float | None, dimensions: Mapping[str, float]) -> FieldValues:
    case_score = None
    if core_score is not None and dimensions:
        case_score = round(0.5 * core_score + 0.5 * (sum(dimensions.values()) / len(dimensions)), 6)
    return {
        "family_scores": case_score,
        "family_core_scores": core_score,
        "family_observation_scores": compute_non_null_mean6(dimensions.values()),
        "family_quality_scores": compute_non_null_mean6(map(dimensions.get, QUALITY_SKILLS)),
        "family_physical_plausibility_scores": dimensions.get(PLAUSIBILITY),
    }


def build_score_file(
    task: Task, model_id: str, plan: SkillPlan, result: RolloutResult, provenance: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the score file of `result`, which `model_id` obtained on `task` under `plan`.

    The mean of a role is null unless all its skills have a score. `provenance` holds fields of `RecordProvenance`.
    """
    skills = {skill.skill_id: skill for skill in result.skills}
    core_ids, observation_ids = plan.get_skill_ids("core"), plan.get_skill_ids("observation")
    core_score = compute_complete_mean6(skills[skill_id].score for skill_id in core_ids)
    observation_score = compute_complete_mean6(skills[skill_id].score for skill_id in observation_ids)
    final_score = compute_complete_mean6([core_score, observation_score])
    return {
        "schema_version": SCORE_FILE_SCHEMA,
        "scorer_id": "lookaway",
        "case_id": task.case_id,
        "action_id": task.action.action_id,
        "model": model_id,
        "model_id": model_id,
        "taxonomy": task.taxonomy.model_dump(),
        "video_validity": {"status": "ok", "score": 1.0, "score_type": "content_hash_verified"},
        "skill_plan": {
            **plan.model_dump(include={"schema_version", "routing_mode", "selected_skills"}),
            "selected_skill_ids": plan.get_skill_ids(),
            "observation_skill_ids": observation_ids,
            "core_skill_ids": core_ids,
            "diagnostic_skill_ids": plan.get_skill_ids("diagnostic"),
        },
        "skills": [
            skills[selection.skill_id].model_dump()
            | {"plan_role": selection.role, "plan_reason": selection.reason, "plan_parameters": selection.parameters}
            for selection in plan.selected_skills
        ],
        "case_score": {
            "score": core_score,
            "status": _get_status(core_score),
            "score_type": "portable_core_mean" if provenance["profile"] == "portable" else "selected_core_mean",
            "core_skill_ids": core_ids,
            "weights": dict.fromkeys(core_ids, round(1 / len(core_ids), 6)),
            "routing_mode": plan.routing_mode,
        },
        "observation_quality": {
            "status": _get_status(observation_score),
            "dimensions": {
                skill_id: None if observation_score is None else skills[skill_id].score for skill_id in observation_ids
            },
            "evidence_score": observation_score,
            "score_type": "selected_observation_mean",
        },
        "final_score": {
            "score": final_score,
            "status": _get_status(final_score),
            "score_type": "core_others_50_50",
            "core_score": core_score,
            "others_score": observation_score,
            "core_weight": 0.5,
            "others_weight": 0.5,
        },
        "video_flags": [flag.model_dump() for flag in result.video_flags],
        "provenance": {"scorer_id": "lookaway", **provenance},
    }


def _get_status(score: float | None) -> str:
    return "unavailable" if score is None else "ok"

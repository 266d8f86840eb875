"""Skill plans, which specify which skills score a case, and in which role."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import StrictBool, model_validator

from lookaway.errors import LookawayError
from lookaway.fields import LenientModel, normalise_name
from lookaway.files import files_below, hash_json, read_model
from lookaway.suites.harnesseval.constants import FAMILIES, LAW, OBSERVATION_SKILLS, REQUIRED_FAMILY, SKILLS, Role
from lookaway.suites.harnesseval.fields import SkillId
from lookaway.suites.harnesseval.manifest import Task

DEFAULT_ROUTING_MODE = "family_default"
_PLAN_SUFFIX = ".skill_plan.json"


class SelectedSkill(LenientModel):
    """One entry of a plan's `selected_skills`."""

    skill_id: SkillId
    role: Role
    reason: str = ""
    parameters: dict[str, Any] = {}


class _PlanValidation(LenientModel):
    status: Literal["ok"]
    selection_modified: StrictBool


class SkillPlan(LenientModel):
    """The content of a `<case>.skill_plan.json` file, with its skills in canonical order."""

    schema_version: Literal["harnesseval.skill_plan"]
    case_id: str
    routing_mode: str = "shipped_case_plan"
    selected_skills: list[SelectedSkill]
    validation: _PlanValidation

    @model_validator(mode="after")
    def _validate_selection(self) -> Self:
        if self.validation.selection_modified:
            raise ValueError("validation.selection_modified must be false")
        if len(set(self.get_skill_ids())) < len(self.selected_skills):
            raise ValueError("selected_skills lists a skill_id twice")
        if not self.get_skill_ids("core") or not self.get_skill_ids("observation"):
            raise ValueError("selected_skills must have at least one core skill and one observation skill")
        self.selected_skills.sort(key=lambda selection: SKILLS.index(selection.skill_id))
        return self

    def get_skill_ids(self, role: Role | None = None) -> list[str]:
        """Return the ids of the skills that have `role`, or of all skills if it is None."""
        return [selection.skill_id for selection in self.selected_skills if role in (None, selection.role)]

    def compute_sha256(self) -> str:
        """Return the hash of the skill ids and roles, which are the only fields that affect a score."""
        return hash_json([(selection.skill_id, selection.role) for selection in self.selected_skills])


def build_default_plan(task: Task) -> SkillPlan:
    """Return a plan for `task` with the four observation skills and the core skills of its family."""
    selections = [SelectedSkill(skill_id=skill_id, role="observation") for skill_id in OBSERVATION_SKILLS]
    selections += [SelectedSkill(skill_id=skill_id, role="core") for skill_id in FAMILIES[task.family].core_skills]
    if task.family == REQUIRED_FAMILY[LAW]:
        selections.append(SelectedSkill(skill_id=LAW, role="diagnostic"))
    return SkillPlan(
        schema_version="harnesseval.skill_plan",
        case_id=task.case_id,
        routing_mode=DEFAULT_ROUTING_MODE,
        selected_skills=selections,
        validation=_PlanValidation(status="ok", selection_modified=False),
    )


class SkillPlanIndex:
    """The plan files at any depth below `directory`, by case id. The index is falsy if there are none."""

    def __init__(self, directory: Path) -> None:
        self._paths_by_case: dict[str, list[Path]] = {}
        for path in files_below(directory, _PLAN_SUFFIX):
            self._paths_by_case.setdefault(normalise_name(path.name[: -len(_PLAN_SUFFIX)]), []).append(path)

    def __bool__(self) -> bool:
        return bool(self._paths_by_case)

    def load_plan(self, task: Task) -> SkillPlan:
        """Return the plan of `task`, or the default plan if it has no file.

        Raises `LookawayError` if `task` has several plan files or an invalid one.
        """
        paths = self._paths_by_case.get(normalise_name(task.case_id))
        if not paths:
            return build_default_plan(task)
        if len(paths) > 1:
            raise LookawayError(f"{paths[0]}: the case has a second plan, {paths[1]}; remove one of them")
        plan = read_model(SkillPlan, paths[0])
        if normalise_name(plan.case_id) != normalise_name(task.case_id):
            raise LookawayError(f"{paths[0]}: case_id must be {task.case_id}, got {plan.case_id}")
        for skill_id in plan.get_skill_ids():
            if (required_family := REQUIRED_FAMILY.get(skill_id, task.family)) != task.family:
                raise LookawayError(f"{paths[0]}: {skill_id} is for {required_family} cases, not {task.family}")
        return plan

"""The ids of HarnessEval-W's families, skills and metrics."""

from typing import Literal, NamedTuple

RENDER = "render_quality_inspector"
MOTION = "motion_quality_inspector"
APPEARANCE = "appearance_consistency_inspector"
PLAUSIBILITY = "physical_plausibility_inspector"
VIEWPOINT = "viewpoint_trajectory_verifier"
INTENTIONAL = "intentional_change_verifier_vlm"
PHYSICAL = "physical_response_verifier_vlm"
LAW = "physical_law_validator"
DRIFT = "drift_degradation_analyzer"
RETURN = "return_consistency_verifier"
OFFSCREEN = "offscreen_evolution_verifier"

QUALITY_SKILLS = (RENDER, MOTION, APPEARANCE)
OBSERVATION_SKILLS = (*QUALITY_SKILLS, PLAUSIBILITY)
SKILLS = (*OBSERVATION_SKILLS, VIEWPOINT, INTENTIONAL, PHYSICAL, LAW, DRIFT, RETURN, OFFSCREEN)

Role = Literal["observation", "core", "diagnostic"]


class Family(NamedTuple):
    """A family of cases. `core_skills` apply to a case that has no skill plan."""

    short_name: str
    axis: str
    core_skills: tuple[str, ...]


FAMILIES = {
    "exploratory_transition": Family("exploratory", "transition_correctness", (VIEWPOINT,)),
    "intentional_transition": Family("intentional", "transition_correctness", (INTENTIONAL,)),
    "physical_transition": Family("physical", "transition_correctness", (PHYSICAL,)),
    "drift_resistance": Family("drift", "world_persistence", (VIEWPOINT, DRIFT)),
    "return_revisit_consistency": Family("return", "world_persistence", (VIEWPOINT, RETURN)),
    "offscreen_evolution": Family("offscreen", "world_persistence", (VIEWPOINT, RETURN, OFFSCREEN)),
}

REQUIRED_FAMILY = {
    INTENTIONAL: "intentional_transition",
    PHYSICAL: "physical_transition",
    LAW: "physical_transition",
    OFFSCREEN: "offscreen_evolution",
}
"""The only family that each of these skills applies to."""

MACROS = {
    "overall_macro": "family_scores",
    "overall_core_macro": "family_core_scores",
    "overall_observation_macro": "family_observation_scores",
    "observation_quality_macro": "family_quality_scores",
    "observation_physical_plausibility_macro": "family_physical_plausibility_scores",
}
"""For each macro average, the report field that holds its six family scores."""

METRIC_IDS = (*MACROS, *FAMILIES)


def get_selection_names(case_id: str, family: str) -> set[str]:
    """Return the names that select the case `case_id` of `family` in `--only`."""
    return {case_id, family, f"portable_{family}", FAMILIES[family].short_name}

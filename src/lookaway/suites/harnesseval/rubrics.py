"""The rubrics of the three judge skills: their answer schemas, and the formulas that combine eight grades.

The schemas are part of the cache keys of paid answers, so the answer models must not have docstrings.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, BaseModel, BeforeValidator, Field, WithJsonSchema, create_model

from lookaway.fields import CoercedList, CoercedText
from lookaway.suites.harnesseval.constants import INTENTIONAL, OFFSCREEN, PHYSICAL
from lookaway.suites.harnesseval.fields import Score
from lookaway.suites.harnesseval.rounding import compute_mean6, compute_weighted_mean6

Grade = Annotated[
    Score,
    AfterValidator(lambda value: int(value * 4 + 0.5) / 4),
    WithJsonSchema({"type": "number", "enum": [0, 0.25, 0.5, 0.75, 1]}),
]
NonEmptyProse = Annotated[CoercedText, Field(min_length=1)]
ChunkIds = Annotated[CoercedList[CoercedText], Field(min_length=1, max_length=64)]


class IntendedChange(BaseModel, title="IntendedChange"):
    target: NonEmptyProse
    initial_state: CoercedText = ""
    intended_change: CoercedText = ""
    change_type: Annotated[
        CoercedText,
        WithJsonSchema(
            {
                "type": "string",
                "enum": ["attribute", "pose", "relation", "object_state", "agent_event", "appearance", "other"],
            }
        ),
    ] = "other"
    completion_criteria: CoercedList[CoercedText] = []
    protected_anchors: CoercedList[CoercedText] = []
    negative_constraints: CoercedList[CoercedText] = []
    failure_modes: CoercedList[CoercedText] = []


class ExpectedResponse(BaseModel, title="ExpectedResponse"):
    target_system: NonEmptyProse
    intervention: CoercedText = ""
    controlled_variables: CoercedList[CoercedText] = []
    expected_response: CoercedText = ""
    causal_checks: CoercedList[CoercedText] = []
    protected_anchors: CoercedList[CoercedText] = []
    failure_modes: CoercedList[CoercedText] = []


class VisibilityTimeline(BaseModel):  # A nested model's class name is part of the cache key, whatever its title.
    pre_visible: ChunkIds
    offscreen: ChunkIds
    return_visible: ChunkIds


class ExpectedEvolution(BaseModel, title="ExpectedEvolution"):
    target_process: NonEmptyProse
    stable_anchors: CoercedList[CoercedText] = []
    visibility_timeline: VisibilityTimeline
    expected_evolution: CoercedList[CoercedText] = []
    failure_modes: CoercedList[CoercedText] = []


def _score_intentional(grades: Sequence[float]) -> dict[str, float]:
    visibility, transition, intended_change, specificity, final_state, anchors, no_extra_event, judgeable = grades
    execution = compute_weighted_mean6((transition, 0.4), (intended_change, 0.6))
    preservation = compute_weighted_mean6((anchors, 0.6), (no_extra_event, 0.4))
    core_score = compute_weighted_mean6((execution, 0.3), (final_state, 0.25), (specificity, 0.2), (preservation, 0.25))
    return _apply_gates("target_visibility", visibility, judgeable, core_score) | {
        "change_execution": execution,
        "target_specificity": specificity,
        "final_state": final_state,
        "preservation": preservation,
    }


def _score_physical(grades: Sequence[float]) -> dict[str, float]:
    setup, intervention, response, condition, causal_order, anchors, no_artifacts, judgeable = grades
    execution = compute_weighted_mean6((response, 0.45), (condition, 0.35), (causal_order, 0.2))
    preservation = compute_weighted_mean6((anchors, 0.55), (no_artifacts, 0.45))
    core_score = compute_weighted_mean6((execution, 0.55), (preservation, 0.25), (causal_order, 0.2))
    return _apply_gates("intervention_grounding", compute_mean6(setup, intervention), judgeable, core_score) | {
        "response_execution": execution,
        "causal_order": causal_order,
        "preservation": preservation,
    }


def _score_offscreen(grades: Sequence[float]) -> dict[str, float]:
    pre_visible, absence, return_visible, anchors, no_reset, state_change, plausibility, judgeable = grades
    evolution = compute_weighted_mean6((state_change, 0.4), (plausibility, 0.6))
    core_score = compute_weighted_mean6((anchors, 0.35), (evolution, 0.65))
    visibility = compute_mean6(pre_visible, absence, return_visible)
    return _apply_gates("visibility_score", visibility, compute_mean6(no_reset, judgeable), core_score) | {
        "anchor_score": anchors,
        "evolution_score": evolution,
    }


def _apply_gates(visibility_key: str, visibility: float, validity: float, core_score: float) -> dict[str, float]:
    return {
        visibility_key: visibility,
        "validity_gate": validity,
        "core_score": core_score,
        "final_score": round(visibility * validity * core_score, 6),
    }


@dataclass(frozen=True)
class Rubric:
    """The eight questions of one judge skill, and how they are scored."""

    name: Literal["intentional", "physical", "offscreen"]
    topics: str
    """The space-separated names of the questions, in order."""
    formula: Callable[[Sequence[float]], dict[str, float]]
    """Computes the skill's metrics from the eight grades."""
    expectation_type: type[BaseModel]
    """The schema of the judge's prediction from the first image."""
    decisive_questions: Mapping[int, str]
    """What a grade of 0 means, by question number, where the published formula still gives a positive score."""

    @cached_property
    def question_keys(self) -> list[str]:
        """The metric key of each question, such as `Q1_target_visible`."""
        return [f"Q{number}_{topic}" for number, topic in enumerate(self.topics.split(), 1)]

    @cached_property
    def judgment_type(self) -> type[BaseModel]:
        """The schema of the judge's answer, which requires all eight grades in [0, 1].

        The reasons come first, so that the judge describes the frames before it grades them.
        """
        aliases = {key: AliasChoices(key, *key.split("_", 1)) for key in self.question_keys}
        grade_fields: dict[str, Any] = {
            key: (Grade, Field(validation_alias=aliases[key])) for key in self.question_keys
        }
        reason_fields: dict[str, Any] = {
            key: (CoercedText, Field("", validation_alias=aliases[key])) for key in self.question_keys
        }
        reasons_model: Any = create_model("Reasons", **reason_fields)
        ignore_non_dict = BeforeValidator(lambda value: value if isinstance(value, dict) else {})
        return create_model(
            "Judgment",
            reasons=(Annotated[reasons_model, ignore_non_dict], Field(default_factory=reasons_model)),
            q_scores=(
                create_model("Scores", **grade_fields),
                Field(validation_alias=AliasChoices("q_scores", "scores")),
            ),
            warnings=(CoercedList[CoercedText], []),
            summary=(CoercedText, ""),
        )


RUBRICS = {
    INTENTIONAL: Rubric(
        "intentional",
        "target_visible transition_visible intended_change target_specificity final_state anchor_preservation "
        "no_extra_event judgeable",
        _score_intentional,
        IntendedChange,
        {2: "nothing changed", 3: "the requested change did not happen"},
    ),
    PHYSICAL: Rubric(
        "physical",
        "setup_visible intervention_visible response_presence condition_following causal_order anchor_preservation "
        "no_physical_artifacts judgeable",
        _score_physical,
        ExpectedResponse,
        {3: "the system did not react"},
    ),
    OFFSCREEN: Rubric(
        "offscreen",
        "pre_visible offscreen_absent return_visible anchor_preservation no_reset state_change_visible "
        "evolution_plausible judgeable",
        _score_offscreen,
        ExpectedEvolution,
        {2: "the process was never hidden", 3: "the process never reappeared", 6: "the process froze while hidden"},
    ),
}

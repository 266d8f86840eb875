"""Ask a judge skill's two questions: first what should happen, from the first image alone, then whether it did."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lookaway.judges import JudgeEnsemble, PromptTemplates
from lookaway.perception.measurement import Measurement
from lookaway.perception.pixels import SampledFrames, Snapshots
from lookaway.runner import Asking, CaseContext, ClipInfo, QuestionSpec, Readings
from lookaway.suites.harnesseval.constants import INTENTIONAL, OFFSCREEN, PHYSICAL
from lookaway.suites.harnesseval.manifest import Task, Variant
from lookaway.suites.harnesseval.rounding import compute_non_null_mean6
from lookaway.suites.harnesseval.rubrics import RUBRICS
from lookaway.suites.harnesseval.skill_result import SkillError, SkillResult
from lookaway.video import Clip

PROMPT_DIRECTORY = Path(__file__).with_name("prompts")
FRAME_SAMPLER = Snapshots(count=12, long_side=512, quality=76)

type CaseSpec = dict[str, Any]

_VISIBILITY_PHASES = ("pre_visible", "offscreen", "return_visible")
_ANALYZE_FIELDS = {
    INTENTIONAL: ("action_text", "chunks", "source_tags"),
    PHYSICAL: ("selected_variant_text", "source_tags", "rollout_horizon"),
    OFFSCREEN: ("top_level_action_text", "chunks"),
}
"""The fields of the case specification that the first question includes."""


def build_case_spec(skill_id: str, task: Task, variant_id: str | None = None) -> CaseSpec:
    """Return the specification of `task` that the judge of `skill_id` receives as ground truth.

    All of it comes from the manifest. A submitter can only select one of the manifest's variants, with `variant_id`.
    Raises `SkillError` if `task` lacks a field that the skill requires.
    """
    action, evaluation_spec = task.action, task.non_model_facing
    chunks = [chunk.build_judge_input() for chunk in action.chunks]
    if skill_id == OFFSCREEN:
        evolution = evaluation_spec.offscreen_evolution_spec
        return {
            "target_process": _require_field(evolution.target_process, "offscreen_evolution_spec.target_process"),
            "evolvable_elements": evolution.evolvable_elements
            or evaluation_spec.evolvable_elements
            or action.evolvable_elements
            or [],
            "stable_anchors": evaluation_spec.stable_anchors or evaluation_spec.protected_anchors,
            "visibility_plan": _get_visibility_plan(task),
            "expected_evolution": evolution.expected_evolution,
            "failure_modes": evolution.failure_modes,
            "top_level_action_text": action.text,
            "chunks": chunks,
        } | evaluation_spec.model_dump(include={"return_window", "offscreen_window"})
    spec = {"action_type": action.type, "action_id": action.action_id, "source_tags": task.world.source_tags}
    spec |= evaluation_spec.model_dump(include={"expected_outcome", "protected_anchors", "negative_constraints"})
    if skill_id == INTENTIONAL:
        return spec | {
            "action_text": _require_field(action.text, "interaction.action.text"),
            "chunks": chunks,
            "initial_observation_type": task.world.initial_observation.type,
        }
    variant = select_variant(task, variant_id) or Variant()
    return spec | {
        "action_id": variant.action_id or action.action_id,
        "selected_variant_text": _require_field(variant.text or action.text, "interaction.action.text"),
        "rollout_horizon": action.rollout_horizon,
    }


def select_variant(task: Task, variant_id: str | None) -> Variant | None:
    """Return the variant that `task` fixes, else its variant `variant_id`, else the variant with its action's id."""
    action = task.action
    variants = {variant.action_id: variant for variant in action.variants if variant.action_id}
    return action.selected_variant or variants.get(variant_id or "") or variants.get(action.action_id or "")


def _require_field(value: Any, field_name: str) -> Any:
    if not str(value or "").strip():
        raise SkillError(f"the case has no {field_name}")
    return value


def _get_visibility_plan(task: Task) -> dict[str, list[str]]:
    """Return the ids of the chunks before, during and after the offscreen interval of `task`."""
    chunk_ids = task.chunk_ids
    plan, window = task.non_model_facing.visibility_plan, task.non_model_facing.offscreen_window
    phases: list[list[str]] = [[]]
    if plan:
        phases = [plan.pre_visible, plan.offscreen, plan.return_visible]
    elif window and {window.leave_chunk, window.return_chunk} <= set(chunk_ids):
        leave_index, return_index = chunk_ids.index(window.leave_chunk), chunk_ids.index(window.return_chunk)
        offscreen_ids = chunk_ids[leave_index + 1 : return_index]
        phases = [[chunk_ids[max(0, leave_index - 1)]], offscreen_ids, [window.return_chunk]]
    if not all(phase and set(phase) <= set(chunk_ids) for phase in phases):
        raise SkillError(
            "visibility_plan or offscreen_window must name existing chunks before, during and after the offscreen "
            "interval"
        )
    return dict(zip(_VISIBILITY_PHASES, phases, strict=True))


def check_prompts(prompts: PromptTemplates) -> None:
    """Render every judge template in `prompts`, so that an undefined variable raises `LookawayError` early."""
    prompts.render("system")
    for rubric in RUBRICS.values():
        prompts.render(f"{rubric.name}_analyze", case="")
        prompts.render(f"{rubric.name}_verify", case="", expected="")


class SkillQuestions:
    """The two questions of the judge skill `skill_id` about `video`, whose case has the specification `spec`."""

    def __init__(
        self,
        skill_id: str,
        spec: CaseSpec,
        first_image: Clip,
        video: Clip,
        ensemble: JudgeEnsemble,
        prompts: PromptTemplates,
    ) -> None:
        self._skill_id, self._spec, self._video, rubric = skill_id, spec, video, RUBRICS[skill_id]
        analyze_input = _format_json({name: spec[name] for name in _ANALYZE_FIELDS[skill_id]})
        self._analyze_question = QuestionSpec(f"{rubric.name}_analyze", rubric.expectation_type, FRAME_SAMPLER).bind(
            ensemble, still=first_image, prompts=prompts, variables={"case": analyze_input}
        )
        verify_spec = QuestionSpec(
            f"{rubric.name}_verify",
            rubric.judgment_type,
            FRAME_SAMPLER,
            get_grades,
            annotate_frames=self._annotate_frames,
            still_label="Starting image:",
        )
        self._verify_question = verify_spec.bind(
            ensemble, video, still=first_image, prompts=prompts, variables={"case": _format_json(spec), "expected": ""}
        )

    @property
    def askings(self) -> tuple[Asking, ...]:
        """The judge calls to declare in the case."""
        return (*self._analyze_question.askings, *self._verify_question.askings)

    def list_measurements(self, context: CaseContext) -> dict[Clip, list[Measurement[Any]]]:
        """Return the measurements whose readings `judge_video` needs."""
        return self._verify_question.list_measurements(context)

    async def judge_video(self, context: CaseContext, readings: Mapping[Clip, Readings]) -> SkillResult:
        """Return the skill's result. The first judge predicts the outcome, and the ensemble then grades the frames.

        Raises `CouldNotJudgeError` if there is no valid answer.
        """
        verify_media = self._verify_question.build_media(context, readings)  # Fails before any paid call.
        expectation = await self._analyze_question.ask(context, self._analyze_question.build_media(context, readings))
        verify_question = self._verify_question.update_variables(expected=_format_json(expectation.model_dump()))
        votes = await verify_question.vote(context, verify_media)
        result = score_judgment(self._skill_id, self._spec, expectation, votes.grades)
        result.diagnostics |= {
            "votes": [judgment.model_dump() for judgment in votes.answers],
            "failed_votes": votes.failures,
            "sampled_frames": readings[self._video][FRAME_SAMPLER].frames,
        }
        return result

    def _annotate_frames(self, samples: SampledFrames, clip_info: ClipInfo) -> list[str]:
        """Return each frame's index and chunk for the offscreen skill. The other skills' frames have no notes."""
        notes = []
        if chunks := self._spec["chunks"] if self._skill_id == OFFSCREEN else []:
            for frame_index in samples.frames:
                chunk_index = min(len(chunks) - 1, int(len(chunks) * (frame_index + 0.5) / clip_info.frame_count))
                notes.append(f"index {frame_index}, chunk {chunks[chunk_index]['chunk_id']}")
        return notes


def _format_json(data: Mapping[str, Any]) -> str:
    return json.dumps(data, ensure_ascii=False, sort_keys=True)


def get_grades(judgment: BaseModel) -> list[float]:
    """Return the eight grades of `judgment`, in question order."""
    return list(judgment.model_dump()["q_scores"].values())


def score_judgment(skill_id: str, spec: CaseSpec, expectation: BaseModel, grades: Sequence[float]) -> SkillResult:
    """Return the result of `skill_id` from its eight `grades`, and audit the judge's `expectation` against `spec`."""
    rubric, expected_spec = RUBRICS[skill_id], expectation.model_dump()
    grades_by_key, components = dict(zip(rubric.question_keys, grades, strict=True)), rubric.formula(grades)
    alignment = _compute_alignment(skill_id, spec, expected_spec)
    has_low_alignment = alignment is None or alignment < (0.4 if skill_id == OFFSCREEN else 0.35)
    return SkillResult(
        skill_id=skill_id,
        status="ok_case_audit_warning" if has_low_alignment else "ok",
        score=components["final_score"],
        metrics={**grades_by_key, **components, "expected_spec_alignment": alignment},
        diagnostics={"expected_spec": expected_spec},
    )


def _compute_alignment(skill_id: str, spec: CaseSpec, expected_spec: Mapping[str, Any]) -> float | None:
    """Return the fraction of the words of `spec` that the judge's `expected_spec` repeats.

    This audits the case, not the video, and never changes the score.
    """

    def compute_recall(spec_keys: str, expected_keys: str) -> float | None:
        spec_words = _extract_words([spec[key] for key in spec_keys.split()])
        expected_words = _extract_words([expected_spec[key] for key in expected_keys.split()])
        return round(len(spec_words & expected_words) / len(spec_words), 6) if spec_words and expected_words else None

    if skill_id == OFFSCREEN:
        timeline = expected_spec["visibility_timeline"]
        timeline_recall = compute_non_null_mean6(
            len(set(chunk_ids) & set(timeline[phase])) / len(set(chunk_ids))
            for phase, chunk_ids in spec["visibility_plan"].items()
        )
        process_recall = compute_recall(
            "target_process evolvable_elements expected_evolution", "target_process expected_evolution"
        )
        anchor_recall = compute_recall("stable_anchors", "stable_anchors")
        return compute_non_null_mean6([process_recall, anchor_recall, timeline_recall])
    action_key, subject_keys, change_keys = {
        INTENTIONAL: ("action_text", "target initial_state", "intended_change change_type"),
        PHYSICAL: ("selected_variant_text", "target_system intervention", "expected_response causal_checks"),
    }[skill_id]
    recalls = [compute_recall(f"{action_key} expected_outcome", keys) for keys in (subject_keys, change_keys)]
    return compute_non_null_mean6([*recalls, compute_recall("protected_anchors", "protected_anchors")])


def _extract_words(values: list[Any]) -> set[str]:
    return set(re.findall("[a-z0-9_]{4,}", " ".join(str(value or "") for value in values).lower()))

"""The calibration questions: five grades of the offscreen skill, obtained as in a normal run."""

from lookaway.judges import JudgeEnsemble, PromptTemplates
from lookaway.runner import Case, CaseContext
from lookaway.runner.calibration_cases import (
    CalibrationAnswer,
    CalibrationAnswers,
    CalibrationQuestion,
    CalibrationScene,
    CalibrationVideo,
)
from lookaway.suites.harnesseval.constants import OFFSCREEN
from lookaway.suites.harnesseval.questions import CaseSpec, SkillQuestions
from lookaway.video import Clip

_ACCEPTANCE_THRESHOLD = 0.5
"""Scoring uses the grades as numbers. Calibration counts a grade above this value as a yes."""
_KINDS_WITH_RETURN = ("faithful", "frozen", "reset", "reversed")

CALIBRATION_QUESTIONS = {
    key: CalibrationQuestion(name, title, faulty_kinds, valid_kinds, requires_pan=True)
    for key, name, title, faulty_kinds, valid_kinds in (
        ("Q2_offscreen_absent", "absent", "Is the process out of sight?", ("never_hidden",), _KINDS_WITH_RETURN),
        ("Q3_return_visible", "return", "Does it come back into view?", ("never_returned",), _KINDS_WITH_RETURN),
        ("Q5_no_reset", "no_reset", "Is there no restart?", ("reset",), ("faithful", "frozen")),
        ("Q6_state_change_visible", "change", "Is its state different on its return?", ("frozen",), ("faithful",)),
        (
            "Q7_evolution_plausible",
            "plausible",
            "Is that what the hidden time would bring?",
            ("reset", "reversed"),
            ("faithful",),
        ),
    )
}
"""By the key of the grade that answers each question."""


def build_calibration_case(
    video: CalibrationVideo, ensemble: JudgeEnsemble, prompts: PromptTemplates
) -> Case[CalibrationAnswers]:
    """Return the case that asks `ensemble` the questions of `video`."""
    first_image = Clip(video.scene.first_frame, fps=1)
    questions = SkillQuestions(OFFSCREEN, _build_scene_spec(video.scene), first_image, video.clip, ensemble, prompts)

    async def collect_answers(context: CaseContext) -> CalibrationAnswers:
        result = await questions.judge_video(context, await context.measure_all(questions.list_measurements(context)))
        reasons = result.diagnostics["votes"][0]["reasons"]
        return {
            question.name: CalibrationAnswer(result.metrics[key] > _ACCEPTANCE_THRESHOLD, reasons[key])
            for key, question in CALIBRATION_QUESTIONS.items()
        }

    return Case(video.case_id, collect_answers, (video.clip, first_image), questions.askings)


def _build_scene_spec(scene: CalibrationScene) -> CaseSpec:
    """Return the specification of a case with three chunks: before, during and after the pan."""
    chunk_texts = {"c01": scene.action, "c02": "The camera looks away.", "c03": "The camera looks back."}
    return {
        "target_process": scene.action,
        "expected_evolution": [scene.expected_change],
        "top_level_action_text": scene.prompt,
        "chunks": [{"chunk_id": chunk_id, "text": text, "controls": []} for chunk_id, text in chunk_texts.items()],
        "visibility_plan": {"pre_visible": ["c01"], "offscreen": ["c02"], "return_visible": ["c03"]},
        "stable_anchors": ["the pictures on the wall", "the things that stand along it"],
        "evolvable_elements": [],
    }

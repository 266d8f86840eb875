"""The judge questions: one for each of the four verdicts, and the prediction that precedes the state verdict."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lookaway.perception.pixels import Snapshots
from lookaway.runner import QuestionSpec
from lookaway.suites.stevo.answers import (
    OcclusionAnswer,
    PhysicsAnswer,
    PredictionAnswer,
    StateEvolutionAnswer,
    TriggerAnswer,
)

PROMPT_DIRECTORY = Path(__file__).with_name("prompts")
FRAME_SAMPLER = Snapshots(count=32, long_side=1024, quality=85)
_TEXT_TOKENS = 600

VERDICTS_BY_CRITERION = {
    "control": ("occlusion_done", "trigger_applied"),
    "physics": ("physical_inaccuracy",),
    "state": ("state_evol",),
}
VERDICTS = tuple(verdict for verdicts in VERDICTS_BY_CRITERION.values() for verdict in verdicts)
CONTROL_VERDICTS = VERDICTS_BY_CRITERION["control"]
PASSING_VALUES = {"occlusion_done": True, "trigger_applied": True, "physical_inaccuracy": False, "state_evol": True}
"""The value of each verdict for a correct video."""


def _define_question(verdict: str, template: str, answer_type: type[BaseModel]) -> QuestionSpec[Any]:
    return QuestionSpec(
        template,
        answer_type,
        FRAME_SAMPLER,
        lambda answer: [getattr(answer, verdict)],
        whole_if_possible=True,
        text_tokens=_TEXT_TOKENS,
    )


QUESTIONS_BY_VERDICT = {
    verdict: _define_question(verdict, template, answer_type)
    for verdict, template, answer_type in (
        ("occlusion_done", "occlusion", OcclusionAnswer),
        ("trigger_applied", "trigger", TriggerAnswer),
        ("physical_inaccuracy", "physics", PhysicsAnswer),
        ("state_evol", "verify", StateEvolutionAnswer),
    )
}
PREDICTION_QUESTION = QuestionSpec("predict", PredictionAnswer, FRAME_SAMPLER, text_tokens=_TEXT_TOKENS)
"""This question omits the video and the task id, so a scene's variants and all models share its cached answer."""

"""The calibration questions: all four verdicts, obtained by the scorer of a normal run."""

from lookaway.judges import JudgeEnsemble, PromptTemplates
from lookaway.runner import Case, CaseContext
from lookaway.runner.calibration_cases import (
    CalibrationAnswer,
    CalibrationAnswers,
    CalibrationQuestion,
    CalibrationScene,
    CalibrationVideo,
)
from lookaway.suites.stevo.questions import PASSING_VALUES
from lookaway.suites.stevo.scoring import StevoJudgeConfig, TaskScorer
from lookaway.suites.stevo.tasks import Task, TaskSet

CALIBRATION_QUESTIONS = {
    "state_evol": CalibrationQuestion(
        "state", "Did the process advance while hidden?", ("frozen", "reset", "reversed"), supports_footage=True
    ),
    "occlusion_done": CalibrationQuestion(
        "occlusion", "Was the subject hidden?", ("never_hidden",), supports_footage=True
    ),
    "trigger_applied": CalibrationQuestion("trigger", "Did the action take place?", ("never_started",)),
    "physical_inaccuracy": CalibrationQuestion("physics", "Is all that is seen possible?", ("recoloured",)),
}
"""By the verdict that answers each question."""


def build_calibration_case(
    video: CalibrationVideo, ensemble: JudgeEnsemble, prompts: PromptTemplates
) -> Case[CalibrationAnswers]:
    """Return the case that asks `ensemble` the questions of `video`."""
    verdicts = tuple(verdict for verdict, question in CALIBRATION_QUESTIONS.items() if question in video.questions)
    config = StevoJudgeConfig(ensemble, prompts, verdicts, detects_static_video=False)  # Only the judge is tested.
    scorer = TaskScorer(_load_task(video.scene), video.clip, config)

    async def collect_answers(context: CaseContext) -> CalibrationAnswers:
        result = await scorer.score_video(context)
        answers = {verdict: CalibrationAnswer(None, message) for verdict, message in result.errors.items()}
        for verdict, verdict_result in result.verdicts.items():
            response = verdict_result.responses[0]
            reason = response.get("explanation") or response.get("notes") or ""
            answers[verdict] = CalibrationAnswer(verdict_result.value == PASSING_VALUES[verdict], reason)
        return {CALIBRATION_QUESTIONS[verdict].name: answer for verdict, answer in answers.items()}

    return Case(video.case_id, collect_answers, scorer.clips, scorer.askings)


def _load_task(scene: CalibrationScene) -> Task:
    if scene.task_directory:
        return TaskSet(scene.task_directory).tasks[0]
    return Task(id=scene.id, prompts={"video_WM": scene.prompt}, path=scene.first_frame, first_frame=scene.first_frame)

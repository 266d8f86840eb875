"""Select the calibration questions of the installed suites, and build the cases that ask them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

from lookaway.errors import LookawayError, UsageError
from lookaway.judges import JudgeEnsemble, PromptTemplates
from lookaway.plugins import build_unknown_name_error
from lookaway.runner import Case, Suite, load_suite
from lookaway.runner.calibration_cases import (
    CalibrationAnswers,
    CalibrationQuestion,
    CalibrationScene,
    CalibrationVideo,
)
from lookaway.video import Clip


@dataclass(frozen=True, eq=False)
class CalibratedSuite:
    """The selected `questions` of the suite whose entry point is called `name`, and its prompts."""

    name: str
    suite: Suite
    questions: Sequence[CalibrationQuestion]
    prompts: PromptTemplates


class SceneVideos(NamedTuple):
    """A scene, and a function that returns the path of its video of a given kind."""

    scene: CalibrationScene
    get_video_path: Callable[[str], Path]


class CalibrationTrial(NamedTuple):
    """A suite's case about one video. `kind` determines the correct answers, and is not passed to the suite."""

    suite: CalibratedSuite
    kind: str
    video: CalibrationVideo
    case: Case[CalibrationAnswers]


def format_question_id(suite_name: str, question: CalibrationQuestion) -> str:
    """Return the id of `question`, in the form that `--only` accepts."""
    return f"{suite_name}_{question.name}"


def select_questions(requested_names: Collection[str]) -> dict[str, list[CalibrationQuestion]]:
    """Return the questions that match the suite names and question ids in `requested_names`, by suite name.

    An empty `requested_names` selects all questions. Raises `UsageError` if a name is unknown.
    """
    selected_questions: dict[str, list[CalibrationQuestion]] = {}
    valid_names: set[str] = set()
    for suite_name in sorted(entry_points(group="lookaway.suites").names):
        for question in load_suite(suite_name).list_calibration_questions():
            valid_names |= (names := {suite_name, format_question_id(suite_name, question)})
            if not requested_names or names.intersection(requested_names):
                selected_questions.setdefault(suite_name, []).append(question)
    if unknown_names := set(requested_names) - valid_names:
        raise build_unknown_name_error("suite or question", min(unknown_names), valid_names)
    return selected_questions


def load_calibrated_suite(
    name: str, questions: Sequence[CalibrationQuestion], override_directory: Path | None
) -> CalibratedSuite:
    """Return the suite `name` with its prompts, which the templates in `override_directory` replace.

    Raises `LookawayError` if a template is invalid, or if the suite has no `prompt_directory`.
    """
    suite = load_suite(name)
    if suite.prompt_directory is None:
        raise LookawayError(f"the suite {name} has calibration questions, but its prompt_directory is None")
    return CalibratedSuite(name, suite, questions, PromptTemplates(suite.prompt_directory, override_directory))


def build_trials(
    scenes: Sequence[SceneVideos], suites: Sequence[CalibratedSuite], ensemble: JudgeEnsemble
) -> list[CalibrationTrial]:
    """Return a trial for each video of `scenes` and each of `suites` that has a question about it.

    The trials are ordered by scene, so a run that stops early has answers about both valid and faulty videos.
    Raises `UsageError` if no question applies to any scene.
    """
    trials = [trial for scene in scenes for suite in suites for trial in _build_scene_trials(scene, suite, ensemble)]
    if not trials:
        raise UsageError("none of the selected questions applies to the rendered scenes; raise --count")
    return trials


def _build_scene_trials(
    scene_videos: SceneVideos, suite: CalibratedSuite, ensemble: JudgeEnsemble
) -> list[CalibrationTrial]:
    scene, get_video_path = scene_videos
    questions_by_kind: dict[str, list[CalibrationQuestion]] = {}
    for question in suite.questions:
        if question.is_applicable(scene.source, scene.occlusion_type):
            for kind in question.kinds:
                questions_by_kind.setdefault(kind, []).append(question)
    videos = {
        kind: CalibrationVideo(f"{scene.id}.{kind}.{suite.name}", scene, Clip(get_video_path(kind)), questions)
        for kind, questions in questions_by_kind.items()
    }
    cases = suite.suite.build_calibration_cases(list(videos.values()), ensemble, suite.prompts)
    return [CalibrationTrial(suite, kind, videos[kind], case) for kind, case in zip(videos, cases, strict=True)]

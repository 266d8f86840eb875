"""The calibration questions: an event that spans the whole clip, and a segment that follows the occlusion."""

from typing import Any, NamedTuple

import numpy as np

from lookaway.perception.judge_frames import ZoomTiles
from lookaway.runner import BoundQuestion, Case, CaseContext
from lookaway.runner.calibration_cases import (
    CalibrationAnswer,
    CalibrationAnswers,
    CalibrationQuestion,
    CalibrationScene,
    CalibrationVideo,
)
from lookaway.suites.prowbench import frame_selection
from lookaway.suites.prowbench.questions import EVENT_QUESTION, SEGMENT_QUESTION, ProwBenchJudgeConfig
from lookaway.video import Clip, sample_uniform_indices
from lookaway.workers import gather_all
from lookaway.world.unseen.simulation import FPS, FRAME_COUNT, FRAME_SIZE, LAST_RETURN_INDEX
from lookaway.world.unseen.task_metadata import METADATA_FILE, read_task_metadata

CALIBRATION_QUESTIONS = (
    CalibrationQuestion("event", "Is the action seen, and its end reached?", ("never_started", "reversed")),
    CalibrationQuestion("segment", "Is this action done, this way round?", ("never_started", "reversed")),
)


class _WindowQuestion(NamedTuple):
    question: BoundQuestion[Any]
    tiles: ZoomTiles
    times: list[float]


def build_calibration_case(video: CalibrationVideo, judge_config: ProwBenchJudgeConfig) -> Case[CalibrationAnswers]:
    """Return the case that asks the judges of `judge_config` the questions of `video`."""
    questions = {
        question.name: _bind_question(question.name, video.scene, video.clip, judge_config)
        for question in video.questions
    }

    async def collect_answers(context: CaseContext) -> CalibrationAnswers:
        readings = await context.measure(video.clip, *(window.tiles for window in questions.values()))
        results = await gather_all(
            question.vote(context, judge_config.build_media(readings[tiles].jpegs, times))
            for question, tiles, times in questions.values()
        )
        return {
            name: CalibrationAnswer(bool(result.grades[0]), result.answers[0].description)
            for name, result in zip(questions, results, strict=True)
        }

    askings = tuple(asking for window in questions.values() for asking in window.question.askings)
    return Case(video.case_id, collect_answers, (video.clip,), askings)


def _bind_question(
    name: str, scene: CalibrationScene, clip: Clip, judge_config: ProwBenchJudgeConfig
) -> _WindowQuestion:
    assert scene.task_directory, "these questions do not support footage"
    spec, first_index, variables = {
        "event": (
            EVENT_QUESTION,
            0,
            {
                "action": scene.action,
                "outcome": f"The scene differs from its start as if by this edit: {scene.expected_change}",
                "participants": "",
            },
        ),
        "segment": (SEGMENT_QUESTION, LAST_RETURN_INDEX, {"sentence": scene.action, "before": "", "after": ""}),
    }[name]
    subject_box = np.multiply(read_task_metadata(scene.task_directory / METADATA_FILE).stage, FRAME_SIZE).reshape(1, 4)
    indices = tuple(
        first_index + index for index in sample_uniform_indices(FRAME_COUNT - first_index, spec.frame_sampler.count)
    )
    times = [index / FPS for index in indices]
    variables |= {"start": f"{times[0]:.2f}", "end": f"{times[-1]:.2f}"}
    question = judge_config.bind_question(spec, clip, len(indices), variables)
    return _WindowQuestion(
        question, ZoomTiles(indices, frame_selection.compute_zoom_box(subject_box, *FRAME_SIZE)), times
    )

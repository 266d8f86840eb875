"""Compute a judge's error rates from its answers, and test whether it is better than chance."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from math import comb
from typing import Any, NamedTuple

from lookaway.calibration.cases import CalibrationTrial, format_question_id
from lookaway.calibration.results import AnswerCounts, QuestionCalibration, Significance, extract_video_settings
from lookaway.runner.calibration_cases import CalibrationAnswer, CalibrationQuestion
from lookaway.stats import compute_rate_interval

FAMILY_SIGNIFICANCE_LEVEL = 0.01
"""The maximum probability that a guessing judge is reported as better than chance on any question."""

# Above this sum of sensitivity and specificity, or below this p-value, more videos might show significance.
_INCONCLUSIVE_ACCURACY_SUM, _INCONCLUSIVE_P_VALUE = 1.6, 0.05


class GradedAnswer(NamedTuple):
    """The judge's `answer` to `question` in `trial`."""

    trial: CalibrationTrial
    question: CalibrationQuestion
    answer: CalibrationAnswer

    @property
    def result_id(self) -> str:
        """The id of the question, with a prefix for footage, which is reported separately."""
        question_id = format_question_id(self.trial.suite.name, self.question)
        return f"footage_{question_id}" if self.trial.video.scene.source == "footage" else question_id

    @property
    def is_valid_video(self) -> bool:
        """Whether the judge should accept the video."""
        return self.trial.kind in self.question.valid_kinds

    @property
    def is_correct(self) -> bool | None:
        """Whether the answer is correct, or None if the judge gave no valid answer."""
        return None if self.answer.accepts is None else self.answer.accepts == self.is_valid_video


def compute_p_value(faulty_counts: AnswerCounts, valid_counts: AnswerCounts) -> float:
    """Return the p-value of Fisher's one-sided test that faulty videos are rejected more often than valid ones."""
    rejected_count = faulty_counts.right + valid_counts.answered - valid_counts.right
    table_counts = (
        comb(faulty_counts.answered, true_positive_count)
        * comb(valid_counts.answered, rejected_count - true_positive_count)
        for true_positive_count in range(faulty_counts.right, rejected_count + 1)
    )
    return sum(table_counts) / comb(faulty_counts.answered + valid_counts.answered, rejected_count)


def classify_significance(
    faulty_counts: AnswerCounts, valid_counts: AnswerCounts, significance_level: float
) -> Significance:
    """Return the conclusion that `faulty_counts` and `valid_counts` support at `significance_level`."""
    if (p_value := compute_p_value(faulty_counts, valid_counts)) < significance_level:
        return "better than chance"
    if faulty_counts.accuracy is None or valid_counts.accuracy is None:
        return "too few answers to tell"
    if faulty_counts.accuracy + valid_counts.accuracy > _INCONCLUSIVE_ACCURACY_SUM or p_value < _INCONCLUSIVE_P_VALUE:
        return "too few answers to tell"
    return "no better than chance"


def compute_error_rates(
    answers: Sequence[GradedAnswer], judge: Mapping[str, Any], ensemble_size: int
) -> list[QuestionCalibration]:
    """Return the result of each question in `answers`. `judge` is the judge's scorecard entry."""
    answers_by_id: dict[str, list[GradedAnswer]] = {}
    for answer in answers:
        answers_by_id.setdefault(answer.result_id, []).append(answer)
    significance_level = FAMILY_SIGNIFICANCE_LEVEL / len(answers_by_id)  # The Bonferroni correction.
    return [_calibrate_question(group, significance_level, judge, ensemble_size) for group in answers_by_id.values()]


def _calibrate_question(
    answers: Sequence[GradedAnswer], significance_level: float, judge: Mapping[str, Any], ensemble_size: int
) -> QuestionCalibration:
    trial, question, _ = answers[0]
    faulty_counts = _count_answers([answer for answer in answers if not answer.is_valid_video])
    valid_counts = _count_answers([answer for answer in answers if answer.is_valid_video])
    may_send_video = any(
        judge_question.clip and (judge_question.whole_if_possible or not judge_question.frames)
        for judge_question in trial.case.questions
    )
    return QuestionCalibration(
        id=answers[0].result_id,
        asks=question.title,
        sensitivity=faulty_counts,
        specificity=valid_counts,
        by_fault={
            kind: _count_answers([answer for answer in answers if answer.trial.kind == kind])
            for kind in question.faulty_kinds
        },
        p_value=compute_p_value(faulty_counts, valid_counts),
        standing=classify_significance(faulty_counts, valid_counts, significance_level),
        votes=ensemble_size,
        made_on=datetime.now(UTC).date(),
        prompts_sha256=str(trial.suite.prompts.provenance["prompts_sha256"]),
        video=extract_video_settings(judge) if may_send_video else {},
    )


def _count_answers(answers: Sequence[GradedAnswer]) -> AnswerCounts:
    valid_answers = [answer for answer in answers if answer.is_correct is not None]
    outcomes = [bool(answer.is_correct) for answer in valid_answers]
    interval = compute_rate_interval(outcomes, clusters=[answer.trial.video.scene.id for answer in valid_answers])
    return AnswerCounts(right=sum(outcomes), answered=len(outcomes), asked=len(answers), interval=interval)

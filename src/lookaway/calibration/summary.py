"""Build the summary of a calibration, from which its scorecard and report are written."""

from collections.abc import Sequence
from typing import Any

from lookaway.calibration.cases import CalibrationTrial
from lookaway.calibration.error_rates import GradedAnswer, compute_error_rates
from lookaway.calibration.results import (
    AnswerCounts,
    QuestionCalibration,
    build_provenance_entry,
    describe_results,
    is_useless,
)
from lookaway.judges import JudgeEnsemble
from lookaway.runner import Benchmark, CaseResult, Execution, Metric, Summary
from lookaway.runner.calibration_cases import CalibrationAnswer, CalibrationAnswers
from lookaway.runner.exhibits import Judgement, Vote

BENCHMARK = Benchmark(
    benchmark_id="calibration",
    name="Judge calibration",
    metric_ids=("questions_passed",),
    primary_metric="questions_passed",
    upstream_revision=None,
    standing_blocker="error rates on injected faults screen a judge; they do not correct scores on other videos",
)
_NO_ANSWER_REASON = "the judge gave no answer"
_ANSWER_TEXTS = {True: "yes", False: "no", None: "could not judge"}


def summarise_calibration(
    trials: Sequence[CalibrationTrial], execution: Execution[CalibrationAnswers], ensemble: JudgeEnsemble
) -> tuple[Summary, list[QuestionCalibration]]:
    """Return the summary of `trials`, whose outcomes are in `execution`, and the result of each question."""
    (judge,) = execution.judges
    summary, all_answers = Summary("calibration", judge["name"]), list[GradedAnswer]()
    for trial in trials:
        outcome = execution.outcomes[trial.case.id]
        missing_answer = CalibrationAnswer(None, outcome.problem or "")
        answers = [
            GradedAnswer(trial, question, (outcome.result or {}).get(question.name, missing_answer))
            for question in trial.video.questions
        ]
        all_answers += answers
        reasons = dict.fromkeys(
            graded_answer.answer.reason for graded_answer in answers if graded_answer.is_correct is None
        )
        summary.problems += [f"{trial.case.id}: {reason}" for reason in reasons]
        summary.cases.append(_build_case_result(trial, answers))
    results = compute_error_rates(all_answers, judge, len(ensemble.members))
    summary.records = list(map(_build_row, all_answers))
    _add_metrics(summary, results)
    if is_useless(results):
        summary.problems.append(f"{judge['name']} beats chance on no question, and is useless as a judge")
    summary.sample_count = sum(result.answer_count for result in results)
    summary.evaluation = {
        "useless": is_useless(results),
        "standings": {result.id: result.standing for result in results},
    }
    summary.provenance = {
        "judges": [judge],
        "ensemble": {"size": len(ensemble.members), "mode": ensemble.mode},
        "calibration": [build_provenance_entry(judge["name"], describe_results(results), results)],
    }
    return summary, results


def _add_metrics(summary: Summary, results: Sequence[QuestionCalibration]) -> None:
    answered_count = sum(result.answer_count > 0 for result in results)
    summary.metrics.append(
        Metric(
            metric_id="questions_passed",
            raw_score=sum(result.standing == "better than chance" for result in results) if answered_count else None,
            reason=None if answered_count else _NO_ANSWER_REASON,
            unit="count",
            sample_count=answered_count,
            expected_count=len(results),
            method="questions on which the judge is better than chance, by Fisher's exact test",
        )
    )
    for result in results:
        prefix, title = result.id, result.asks
        summary.metrics += [
            _build_metric(f"{prefix}_sensitivity", result.sensitivity, f"{title} Faulty videos that were rejected"),
            _build_metric(f"{prefix}_specificity", result.specificity, f"{title} Sound videos that were accepted"),
        ]
        summary.beside += [
            _build_metric(f"{prefix}_sensitivity_{kind}", counts, f"{title} The {kind} videos that were rejected")
            for kind, counts in result.by_fault.items()
        ]


def _build_metric(metric_id: str, counts: AnswerCounts, method: str) -> Metric:
    return Metric(
        metric_id=metric_id,
        raw_score=counts.accuracy,
        reason=None if counts.answered else _NO_ANSWER_REASON,
        sample_count=counts.answered,
        expected_count=counts.asked,
        interval=counts.interval,
        method=method,
    )


def _build_row(graded_answer: GradedAnswer) -> dict[str, Any]:
    return {
        "scene": graded_answer.trial.video.scene.id,
        "kind": graded_answer.trial.kind,
        "question": graded_answer.result_id,
        "sound": graded_answer.is_valid_video,
        "accepts": graded_answer.answer.accepts,
        "reason": graded_answer.answer.reason,
        "right": graded_answer.is_correct,
    }


def _build_case_result(trial: CalibrationTrial, answers: Sequence[GradedAnswer]) -> CaseResult:
    scene = trial.video.scene
    parts = {
        f"{graded_answer.result_id}_{'specificity' if graded_answer.is_valid_video else 'sensitivity'}": float(
            graded_answer.is_correct
        )
        for graded_answer in answers
        if graded_answer.is_correct is not None
    }
    return CaseResult(
        case_id=trial.case.id,
        group=trial.kind,
        score=sum(parts.values()) / len(parts) if parts else None,
        parts=parts,
        cluster=scene.id,
        facets={"source": scene.source, "hiding": scene.occlusion_type},
        prompt=scene.prompt,
        clip=trial.video.clip,
        exhibits=list(map(_build_judgement, answers)),
    )


def _build_judgement(graded_answer: GradedAnswer) -> Judgement:
    answer_text = _ANSWER_TEXTS[graded_answer.answer.accepts]
    return Judgement(
        title=graded_answer.question.title,
        verdict=f"{answer_text}; the correct answer is {_ANSWER_TEXTS[graded_answer.is_valid_video]}",
        passed=graded_answer.is_correct,
        votes=[Vote(judge="", answer=answer_text, reason=graded_answer.answer.reason)],
    )

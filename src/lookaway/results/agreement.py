"""Measures the judge against annotators and annotators against each other, and corrects the judge's rates."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from lookaway.plugins import build_unknown_name_error
from lookaway.results.labels import has_question
from lookaway.results.rated_items import RatedItem, build_rated_items, load_answers
from lookaway.results.runs import NamedRun
from lookaway.stats import Interval, compute_rate_interval
from lookaway.stats.raters import ConfusionMatrix, estimate_corrected_rate, find_majority, score_ranking_agreement


class JudgeAgreement(BaseModel):
    """The judge's agreement with the annotators' consensus on one question."""

    question: str
    count: int
    accuracy: float
    accuracy_interval: Interval | None
    kappa: float | None
    auc: float | None
    ranking: float | None
    """How often the judge and the consensus prefer the same model. It needs two runs with the same labelled cases."""
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int


class RaterAgreement(BaseModel):
    """The agreement of two annotators on one question, over the cases that both answered."""

    question: str
    count: int
    accuracy: float
    kappa: float | None
    auc: float | None
    """The mean over the two choices of the reference annotator."""
    ranking: float | None
    yes_rates: dict[str, float]
    """The fraction of yes answers, by annotator. The keys identify the pair."""
    disagreeing: list[str]
    """The cases on which their answers differ."""


class CorrectedRunRate(BaseModel):
    """The PPI++ estimate of the rate that the annotators would report if they labelled the whole run."""

    run: str
    question: str
    judge_rate: float
    rate: float
    interval: Interval | None
    normal_interval: Interval
    weight: float
    labelled: int
    unlabelled: int


class Agreement(BaseModel):
    """The result of `lookaway.agreement`."""

    annotators: dict[str, int]
    """The number of labelled cases, by annotator."""
    judge: list[JudgeAgreement]
    between: list[RaterAgreement]
    """One entry for each question and pair of annotators."""
    corrected: list[CorrectedRunRate]
    notes: list[str]
    labels: list[dict[str, Any]]
    """One flat record for each answer."""


def measure_agreement(
    runs: Sequence[NamedRun], annotators: Collection[str] = (), group: str | None = None
) -> Agreement:
    """Return the agreement statistics for the pooled labels of `runs`.

    `annotators` and `group`, if given, restrict the labels and the cases. Raises `UsageError` if either is unknown.
    """
    if group is not None and group not in (groups := {case.group for run in runs for case in run.scorecard.cases}):
        raise build_unknown_name_error("group", group, groups)
    items_by_question: dict[str, list[RatedItem]] = {}
    label_records, notes, all_annotators = list[dict[str, Any]](), list[str](), set[str]()
    for run_index, run in enumerate(runs):
        answers_by_case, run_notes = load_answers(run)
        notes += (f"{run.name}: {note}" for note in run_notes)
        all_annotators.update(*answers_by_case.values())
        for case in run.cases_with_checks:
            if group not in (None, case.group) or not has_question(case):
                continue
            case_answers = {
                annotator: answers
                for annotator, answers in answers_by_case.get(case.case_id, {}).items()
                if annotator in annotators or not annotators
            }
            for item in build_rated_items(run_index, case, case_answers, run.scorecard.rules):
                items_by_question.setdefault(item.question, []).append(item)
            label_records += [
                {"run": run.name, "case_id": case.case_id, "annotator": annotator}
                | {"question": check_name, "item": check_item, "answer": answer}
                for annotator, answers in case_answers.items()
                for (check_name, check_item), answer in answers.items()
            ]
    labelled_cases = {(record["annotator"], record["run"], record["case_id"]) for record in label_records}
    case_counts = Counter(annotator for annotator, _, _ in labelled_cases)
    if unknown_names := [name for name in annotators if name not in case_counts]:
        raise build_unknown_name_error("annotator", unknown_names[0], all_annotators)
    if any(run.scorecard.imported_labels for run in runs):
        notes.append(
            "Some labels were imported. The corrected rates are valid only if their cases were chosen at random."
        )
    labelled_items = {
        question: [item for item in items if item.was_asked and item.human_answers]
        for question, items in items_by_question.items()
    }
    return Agreement(
        annotators=dict(sorted(case_counts.items())),
        judge=[row for question, items in labelled_items.items() if (row := _compare_with_judge(question, items))],
        between=[row for question, items in labelled_items.items() for row in _compare_pairs(question, items, runs)],
        corrected=[
            rate
            for run_index, run in enumerate(runs)
            for question, items in items_by_question.items()
            if (rate := _correct_rate(run.name, question, [item for item in items if item.run_index == run_index]))
        ],
        notes=notes,
        labels=label_records,
    )


def _compute_optional_mean(values: Iterable[float | None]) -> float | None:
    non_null_values = [value for value in values if value is not None]
    return fmean(non_null_values) if non_null_values else None


def _compute_ranking_agreement(comparisons: Iterable[tuple[RatedItem, bool, bool]]) -> float | None:
    """Return how often two raters order two runs in the same way, given their answers on each item."""
    answers_by_case: dict[tuple[str, str], tuple[dict[int, bool], dict[int, bool]]] = {}
    for item, first_answer, second_answer in comparisons:
        first_answers, second_answers = answers_by_case.setdefault((item.case.case_id, item.item), ({}, {}))
        first_answers[item.run_index], second_answers[item.run_index] = first_answer, second_answer
    return _compute_optional_mean(
        score for answers in answers_by_case.values() for score in score_ranking_agreement(*answers)
    )


def _find_consensus(answers: dict[str, bool], answer_counts: Counter[str]) -> bool | None:
    """Return the majority of `answers`, or None for a tie between annotators with equal `answer_counts`.

    After any other tie, the vote is repeated without the annotators who have the fewest answers. So an annotator who
    labelled only a few cases cannot remove those cases from the measurement.
    """
    for min_count in sorted({answer_counts[annotator] for annotator in answers}):
        consensus = find_majority(
            answer for annotator, answer in answers.items() if answer_counts[annotator] >= min_count
        )
        if consensus is not None:
            return consensus
    return None


def _compare_with_judge(question: str, items: list[RatedItem]) -> JudgeAgreement | None:
    answer_counts = Counter(annotator for item in items for annotator in item.human_answers)
    comparisons = [
        (item, consensus, item.judge_answer)
        for item in items
        if item.judge_answer is not None
        and (consensus := _find_consensus(item.human_answers, answer_counts)) is not None
    ]
    if not comparisons:
        return None
    confusion = ConfusionMatrix.from_pairs((consensus, judge_answer) for _, consensus, judge_answer in comparisons)
    scenes = [item.case.cluster or item.case.case_id for item, _, _ in comparisons]
    matches = [consensus == judge_answer for _, consensus, judge_answer in comparisons]
    return JudgeAgreement(
        question=question,
        count=len(comparisons),
        accuracy=confusion.accuracy,
        accuracy_interval=compute_rate_interval(matches, clusters=scenes),
        kappa=confusion.kappa,
        auc=confusion.auc,
        ranking=_compute_ranking_agreement(comparisons),
        **confusion._asdict(),
    )


def _compare_pairs(question: str, items: list[RatedItem], runs: Sequence[NamedRun]) -> list[RaterAgreement]:
    """Return the agreement of each pair of annotators with common items, sorted by descending item count."""
    agreements = []
    annotators = sorted({annotator for item in items for annotator in item.human_answers})
    for first_name, second_name in combinations(annotators, 2):
        comparisons = [
            (item, item.human_answers[first_name], item.human_answers[second_name])
            for item in items
            if first_name in item.human_answers and second_name in item.human_answers
        ]
        if not comparisons:
            continue
        common_items, first_answers, second_answers = zip(*comparisons, strict=True)
        confusion = ConfusionMatrix.from_pairs(zip(first_answers, second_answers, strict=True))
        transposed_confusion = ConfusionMatrix.from_pairs(zip(second_answers, first_answers, strict=True))
        agreement = RaterAgreement(
            question=question,
            count=len(common_items),
            accuracy=confusion.accuracy,
            kappa=confusion.kappa,
            auc=_compute_optional_mean([confusion.auc, transposed_confusion.auc]),
            ranking=_compute_ranking_agreement(comparisons),
            yes_rates={first_name: fmean(first_answers), second_name: fmean(second_answers)},
            disagreeing=[
                _format_item_name(item, runs)
                for item, first_answer, second_answer in comparisons
                if first_answer != second_answer
            ],
        )
        agreements.append(agreement)
    return sorted(agreements, key=lambda agreement: -agreement.count)


def _format_item_name(item: RatedItem, runs: Sequence[NamedRun]) -> str:
    item_name = f"{item.case.case_id} {item.item}".strip()
    return f"{runs[item.run_index].name}: {item_name}" if len(runs) > 1 else item_name


def _compute_human_value(item: RatedItem) -> float:
    """Return the majority as 0 or 1, or 0.5 for a tie. Dropping ties would make the labelled subset non-random."""
    majority_answer = find_majority(item.human_answers.values())
    return 0.5 if majority_answer is None else majority_answer


def _correct_rate(run_name: str, question: str, items: list[RatedItem]) -> CorrectedRunRate | None:
    """Return the PPI++ estimate, or None if no case is labelled.

    The value of a case is the mean over its items, and it counts as labelled only if all of them are.
    """
    items_by_case: dict[str, list[RatedItem]] = {}
    for item in items:
        if item.judge_answer is not None:
            items_by_case.setdefault(item.case.case_id, []).append(item)
    labelled_cases, unlabelled_cases = list[list[RatedItem]](), list[list[RatedItem]]()
    for case_items in items_by_case.values():
        (labelled_cases if all(item.human_answers for item in case_items) else unlabelled_cases).append(case_items)
    if not any(item.was_asked for case_items in labelled_cases for item in case_items):
        return None
    all_cases, labelled_count = labelled_cases + unlabelled_cases, len(labelled_cases)
    judge_values = [fmean(bool(item.judge_answer) for item in case_items) for case_items in all_cases]
    estimate = estimate_corrected_rate(
        [fmean(map(_compute_human_value, case_items)) for case_items in labelled_cases],
        judge_values[:labelled_count],
        judge_values[labelled_count:],
        [case_items[0].case.cluster for case_items in all_cases],
    )
    return CorrectedRunRate(
        run=run_name,
        question=question,
        judge_rate=fmean(judge_values),
        labelled=labelled_count,
        unlabelled=len(unlabelled_cases),
        **estimate._asdict(),
    )

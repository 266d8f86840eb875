"""Joins a run's labels with the judge's answers, giving one item for each question on each case."""

from collections.abc import Iterator
from dataclasses import dataclass

from lookaway.errors import format_truncated_list
from lookaway.results.labels import has_question, read_labels
from lookaway.results.runs import NamedRun
from lookaway.runner.summary import CaseResult

CaseAnswers = dict[str, dict[tuple[str, str], bool | None]]
"""The answers on one case, by annotator and then by the check's name and item."""


@dataclass(frozen=True)
class RatedItem:
    """The judge's and the annotators' answers to one question on one case of one run."""

    run_index: int
    case: CaseResult
    question: str
    item: str
    judge_answer: bool | None
    human_answers: dict[str, bool]
    """By annotator. An answer of "cannot tell" is omitted."""
    was_asked: bool
    """False if the suite determined the answer without asking. That answer then counts for every annotator."""


def load_answers(run: NamedRun) -> tuple[dict[str, CaseAnswers], list[str]]:
    """Return the imported and stored labels of `run` by case id, and notes about those that were omitted."""
    answers_by_case: dict[str, CaseAnswers] = {}

    def add_answer(case_id: str, annotator: str, check_key: tuple[str, str], answer: bool | None) -> None:
        answers_by_case.setdefault(case_id, {}).setdefault(annotator, {})[check_key] = answer

    for case in run.cases_with_checks:
        for check in case.checks:
            for annotator, answer in check.labels.items():
                add_answer(case.case_id, annotator, (check.name, check.item), answer)
    read_errors, notes = list[str](), []
    labels = read_labels(run.directory, errors=read_errors)
    current_labels = [label for label in labels if label.find_check(run.cases.get(label.case_id))]
    for label in current_labels:
        add_answer(label.case_id, label.annotator, (label.name, label.item), label.answer)
    if outdated_count := len(labels) - len(current_labels):
        notes.append(
            f"omitted, because the run no longer has their video or question: {outdated_count:,} of the labels."
        )
    if read_errors:
        notes.append(f"omitted, because they cannot be read as labels: {format_truncated_list(read_errors, 3)}.")
    ids_without_video = [case.case_id for case in run.cases_with_checks if not case.video_file and has_question(case)]
    if current_labels and ids_without_video:
        notes.append(
            "the corrected rates may be biased, because these cases have no video to label: "
            f"{format_truncated_list(ids_without_video)}."
        )
    return answers_by_case, notes


def build_rated_items(
    run_index: int, case: CaseResult, case_answers: CaseAnswers, rules: dict[str, dict[str, bool]]
) -> Iterator[RatedItem]:
    """Yield an item for each check of `case`, and then for each verdict that `rules` derive from those checks.

    `rules` maps the name of a derived verdict to the answer that it requires of each check.
    """
    items_by_question = {}
    for check in case.checks:
        human_answers = {
            annotator: answer
            for annotator, answers in case_answers.items()
            if (answer := answers.get((check.name, check.item)) if check.question else check.answer) is not None
        }
        item = RatedItem(run_index, case, check.name, check.item, check.answer, human_answers, bool(check.question))
        items_by_question[check.name] = item
        yield item
    for verdict_name, required_answers in rules.items():
        if required_answers.keys() <= items_by_question.keys():
            inputs, expected = [items_by_question[name] for name in required_answers], list(required_answers.values())
            judge_verdict = _derive_verdict([item.judge_answer for item in inputs], expected)
            # Each annotator's verdict is derived first, so that a majority vote compares complete verdicts.
            human_verdicts = {
                annotator: verdict
                for annotator in case_answers
                if (verdict := _derive_verdict([item.human_answers.get(annotator) for item in inputs], expected))
                is not None
            }
            was_asked = any(item.was_asked for item in inputs)
            yield RatedItem(run_index, case, verdict_name, "", judge_verdict, human_verdicts, was_asked)


def _derive_verdict(answers: list[bool | None], expected_answers: list[bool]) -> bool | None:
    return None if None in answers else answers == expected_answers

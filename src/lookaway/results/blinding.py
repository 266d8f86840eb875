"""Keeps labels blind: records whose verdicts were revealed to whom, and tracks each annotator's progress.

A reveal record is a text file with one case key per line. It is named by its content and never modified, so records
merge when run directories are copied over each other, as labels do.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from lookaway.files import hash_json, read_text, write_atomically
from lookaway.results.labels import LABEL_DIRECTORY, Label, read_labels, shuffle_labellable_cases
from lookaway.results.runs import NamedRun
from lookaway.runner.summary import CaseResult

_BROWSER_RECORD_DIRECTORY = ".lookaway-browsers"
_RECORD_SUFFIX = ".revealed"
_KEY_LENGTH = 24

AnswerKey = tuple[str, str, str]
"""A case id, a check name and a check item."""


@dataclass(frozen=True)
class RevealLog:
    """The cases whose verdicts one annotator, or one browser without an annotator name, has been shown."""

    directory: Path

    @classmethod
    def for_annotator(cls, run: NamedRun, annotator: str) -> RevealLog:
        """Return the log that is stored with the labels of `annotator`, which must be a validated name."""
        return cls(run.directory / LABEL_DIRECTORY / annotator)

    @classmethod
    def for_browser(cls, run: NamedRun, browser_id: str) -> RevealLog:
        """Return the log of the browser that sends the cookie value `browser_id`."""
        return cls(run.directory / _BROWSER_RECORD_DIRECTORY / hash_json(browser_id)[:_KEY_LENGTH])

    def find_revealed_case_ids(self, cases: Iterable[CaseResult]) -> set[str]:
        """Return the ids of those `cases` whose verdict on the current video has been revealed."""
        record_files = self.directory.glob(f"[!.]*{_RECORD_SUFFIX}")
        revealed_keys = {key for file in record_files for key in read_text(file, may_be_empty=True).split()}
        return {case.case_id for case in cases if _compute_case_key(case) in revealed_keys} if revealed_keys else set()

    def record_cases(self, cases: Iterable[CaseResult]) -> None:
        """Record that the verdicts of `cases` are revealed. Raises `LookawayError` if the record cannot be written."""
        if keys := sorted(map(_compute_case_key, cases)):
            record_file = self.directory / f"{hash_json(keys)[:_KEY_LENGTH]}{_RECORD_SUFFIX}"
            write_atomically(record_file, "".join(f"{key}\n" for key in keys).encode())


def _compute_case_key(case: CaseResult) -> str:
    return hash_json([case.case_id, case.video_file])[:_KEY_LENGTH]


@dataclass(frozen=True)
class AnnotatorProgress:
    """The stored state of one annotator on one run."""

    annotator: str
    answers: dict[AnswerKey, bool | None]
    labelled_case_count: int
    pending_case_count: int
    """The number of cases with an unanswered question and an unrevealed verdict."""

    @property
    def is_in_progress(self) -> bool:
        """Whether the annotator has started labelling and can still label more cases."""
        return bool(self.answers and self.pending_case_count)


def load_progress(run: NamedRun, annotator: str) -> AnnotatorProgress:
    """Return the progress of `annotator`, who need not have any labels yet."""
    return _compute_progress(run, annotator, read_labels(run.directory, annotator))


def load_all_progress(run: NamedRun) -> list[AnnotatorProgress]:
    """Return the progress of everyone with a label that applies to `run`, sorted by name."""
    labels = read_labels(run.directory)
    all_progress = (_compute_progress(run, name, labels) for name in sorted({label.annotator for label in labels}))
    return [progress for progress in all_progress if progress.answers]


def _compute_progress(run: NamedRun, annotator: str, labels: list[Label]) -> AnnotatorProgress:
    cases = shuffle_labellable_cases(run.cases_with_checks)
    answers = {
        (label.case_id, label.name, label.item): label.answer
        for label in labels
        if label.annotator == annotator and label.find_check(run.cases.get(label.case_id))
    }
    incomplete_case_ids = {
        case.case_id
        for case in cases
        if any(check.question and (case.case_id, check.name, check.item) not in answers for check in case.checks)
    }
    pending_case_ids = incomplete_case_ids - RevealLog.for_annotator(run, annotator).find_revealed_case_ids(cases)
    return AnnotatorProgress(annotator, answers, len(cases) - len(incomplete_case_ids), len(pending_case_ids))

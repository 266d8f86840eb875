"""Stores human labels, and the questions that they answer.

Each label is a separate file that is written atomically. Annotators therefore need no lock, and the labels of two
copies of a run can be merged by copying the files.
"""

import json
import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, StrictBool, field_validator

from lookaway.errors import LookawayError
from lookaway.files import files_below, hash_json, read_versioned_model, write_files
from lookaway.results.scorecard import Scorecard
from lookaway.runner.summary import CaseResult, Check

LABEL_DIRECTORY = "labels"
"""The subdirectory of a run that has one directory of labels for each annotator."""
_CHECKS_FILE_NAME = "checks.json"


class _StoredChecks(BaseModel):
    """The checks of each case. They are stored separately because they would double the size of the scorecard."""

    format_version: Literal[1] = 1
    cases: dict[str, list[Check]]


def serialise_checks(cases: Iterable[CaseResult]) -> dict[str, str]:
    """Return the name and content of the file that stores the checks of `cases`, or {} if they have none."""
    checks = {case.case_id: case.checks for case in cases if case.checks}
    return {_CHECKS_FILE_NAME: json.dumps(_StoredChecks(cases=checks).model_dump())} if checks else {}


def restore_checks(run_directory: Path, scorecard: Scorecard) -> None:
    """Set the `checks` of each case in `scorecard` from the file in `run_directory`."""
    has_checks_file = _CHECKS_FILE_NAME in scorecard.artifacts.values()
    checks = read_versioned_model(_StoredChecks, run_directory / _CHECKS_FILE_NAME).cases if has_checks_file else {}
    for case in scorecard.cases:
        case.checks = checks.get(case.case_id, [])


def normalise_annotator_name(name: str) -> str:
    """Return `name` in lower case, because `Ada` and `ada` are one directory on a case-insensitive file system."""
    return unicodedata.normalize("NFC", name).strip().lower()


def validate_annotator_name(name: str) -> str:
    """Return `name` normalised. Raises `ValueError` if it cannot be used as a directory name."""
    if not re.fullmatch(r"\w([\w .-]{0,38}\w)?", normalised_name := normalise_annotator_name(name)):
        raise ValueError(
            "an annotator name must have 1 to 40 letters or digits, with spaces, dots or dashes only between them, "
            f"got {name!r:.60}"
        )
    return normalised_name


class Label(BaseModel):
    """One annotator's answer to one question about one video."""

    format_version: Literal[1] = 1
    annotator: str
    case_id: str
    video_file: str
    """The name contains a content hash, so the label does not apply to a regenerated video."""
    name: str
    item: str = ""
    question: str | None = None
    """The displayed text, so the label does not apply to an edited task. The earliest labels lack this field."""
    answer: StrictBool | None
    """None if the annotator could not tell."""
    given_at: datetime = Field(default_factory=lambda: datetime.now(UTC))

    _validate_annotator = field_validator("annotator")(validate_annotator_name)

    def find_check(self, case: CaseResult | None) -> Check | None:
        """Return the check of `case` that this label answers, or None if its video or question has changed."""
        for check in case.checks if case and case.video_file == self.video_file else ():
            if check.question and (check.name, check.item) == (self.name, self.item):
                return check if self.question in (None, check.question) else None
        return None


def save_label(run_directory: Path, label: Label) -> None:
    """Write `label` to `run_directory`, replacing the annotator's previous answer to the same question."""
    key = hash_json([label.case_id, label.video_file, label.name, label.item, label.question])[:24]
    write_files(run_directory / LABEL_DIRECTORY / label.annotator, {f"{key}.json": label.model_dump(mode="json")})


def read_labels(run_directory: Path, annotator: str = "", errors: list[str] | None = None) -> list[Label]:
    """Return the labels of `annotator`, or of everyone by default, from oldest to newest.

    An unrelated or partially copied file must not block the others, so it is skipped and reported in `errors`.
    """
    labels = []
    for file in files_below(run_directory / LABEL_DIRECTORY / annotator, ".json"):
        try:
            labels.append(read_versioned_model(Label, file))
        except LookawayError as error:
            if errors is not None:
                errors.append(str(error))
    return sorted(labels, key=lambda label: label.given_at.timestamp())


def has_question(case: CaseResult) -> bool:
    """Return whether `case` has a check that an annotator can be asked about."""
    return any(check.question for check in case.checks)


def shuffle_labellable_cases(cases: Iterable[CaseResult]) -> list[CaseResult]:
    """Return those `cases` that have a video and a question, ordered by a hash of their ids.

    An annotator who stops early has then labelled a random subset, which is the same for every annotator and run.
    """
    labellable_cases = (case for case in cases if case.video_file and has_question(case))
    return sorted(labellable_cases, key=lambda case: hash_json(["labelling", case.case_id]))

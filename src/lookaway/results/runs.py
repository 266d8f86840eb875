"""Loaded runs, with unique display names."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lookaway.errors import LookawayError, UsageError
from lookaway.files import parse_model
from lookaway.results.comparability import RunInputs, find_differences, list_unverified_inputs
from lookaway.results.labels import LABEL_DIRECTORY, restore_checks
from lookaway.results.scorecard import Scorecard
from lookaway.runner.summary import CaseResult

_MAX_REPORTED_DIFFERENCES = 8


class _JudgeProvenance(BaseModel):
    name: str
    server: str | None = None


class _Provenance(BaseModel):
    """The types of the provenance keys that this package reads. A suite may add other keys."""

    judges: list[_JudgeProvenance] | None = None
    weights: dict[str, Any] | None = None
    programs: dict[str, Any] | None = None
    settings: dict[str, Any] | None = None
    plans_sha256: dict[str, Any] | None = None
    first_frames_sha256: dict[str, Any] | None = None
    tasks_sha256: str | None = None
    inputs: str | list[str] | None = None
    calibration: list[object] | None = None


@dataclass(frozen=True)
class NamedRun:
    """A scorecard, its run directory, and the name under which it is displayed."""

    name: str
    directory: Path
    scorecard: Scorecard

    @cached_property
    def cases(self) -> dict[str, CaseResult]:
        return {case.case_id: case for case in self.scorecard.cases}

    @cached_property
    def cases_with_checks(self) -> list[CaseResult]:
        """The cases with their `checks`, which are read from the run directory on first use."""
        restore_checks(self.directory, self.scorecard)
        return self.scorecard.cases

    @property
    def has_labels(self) -> bool:
        """Whether the run has imported labels or a directory of labels."""
        return self.scorecard.imported_labels > 0 or (self.directory / LABEL_DIRECTORY).is_dir()


def validate_provenance(scorecard: Scorecard, directory: Path) -> None:
    """Raise a `LookawayError` that names `directory` if a provenance key of `scorecard` has the wrong type."""
    provenance = scorecard.provenance | {"judges": scorecard.get_judges()}
    parse_model(_Provenance, provenance, f"{directory}: the scorecard's provenance")


def name_runs(paths: Sequence[Path], scorecards: Sequence[Scorecard]) -> list[NamedRun]:
    """Name each run after its model, and add its directory if several runs have that model.

    `paths` are the run directories or scorecard files of `scorecards`. Raises `UsageError` if a run is listed twice.
    """
    directories = [(path if path.is_dir() else path.parent).resolve() for path in paths]
    if duplicates := [directory for directory, count in Counter(directories).items() if count > 1]:
        raise UsageError(f"{duplicates[0]}: is given twice")
    models = [
        scorecard.evaluation.model_id or directory.name
        for scorecard, directory in zip(scorecards, directories, strict=True)
    ]
    runs = []
    for model, directory, scorecard in zip(models, directories, scorecards, strict=True):
        validate_provenance(scorecard, directory)
        model_directories = [path for name, path in zip(models, directories, strict=True) if name == model]
        relative_path = os.path.relpath(directory, os.path.commonpath(model_directories))
        name = f"{model} ({relative_path})" if len(model_directories) > 1 else model
        runs.append(NamedRun(name, directory, scorecard))
    return runs


def check_comparable(runs: Sequence[NamedRun]) -> list[str]:
    """Raise `LookawayError` if `runs` differ in a setting or an input. Return notes on what could not be verified."""
    inputs = [RunInputs(run.name, run.scorecard, run.directory) for run in runs]
    if differences := list(find_differences(inputs)):
        description = "; in ".join(differences[:_MAX_REPORTED_DIFFERENCES])
        raise LookawayError(f"these runs cannot be compared. They differ in {description}")
    return list_unverified_inputs(inputs)

"""Store the results of a calibration, and add them to the provenance of later runs.

The field names of these models and the values of `Significance` are stored: do not change them.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal

from pydantic import BaseModel

from lookaway.files import NewerFormatError, check_format_version, hash_json
from lookaway.runner.store import Store
from lookaway.stats import Interval

Significance = Literal["better than chance", "no better than chance", "too few answers to tell"]

_VIDEO_SETTING_NAMES = ("form", "fps", "media_processing")


class AnswerCounts(BaseModel):
    """How many questions were asked, answered and answered correctly, with the 95% interval of the accuracy."""

    right: int
    answered: int
    asked: int
    interval: Interval | None

    @property
    def accuracy(self) -> float | None:
        """The fraction of the answers that are correct, or None if there is no answer."""
        return self.right / self.answered if self.answered else None


class QuestionCalibration(BaseModel):
    """A judge's error rates on one question, for either rendered scenes or footage."""

    id: str
    asks: str
    """The title of the question."""
    sensitivity: AnswerCounts
    """The answers about faulty videos, which are correct if they reject the video."""
    specificity: AnswerCounts
    """The answers about valid videos, which are correct if they accept the video."""
    by_fault: dict[str, AnswerCounts]
    p_value: float
    standing: Significance
    votes: int
    """The ensemble size."""
    made_on: date
    prompts_sha256: str
    video: dict[str, Any]
    """The judge's video settings. It is empty if the judge received frames."""

    @property
    def answer_count(self) -> int:
        """The number of valid answers about faulty and valid videos together."""
        return self.sensitivity.answered + self.specificity.answered


class CalibrationHeader(BaseModel):
    """The part of a store entry that is readable in every format version."""

    format_version: int = 1


class StoredCalibration(CalibrationHeader):
    """The store entry of one judge."""

    findings: list[QuestionCalibration] = []


def extract_video_settings(judge: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items of the scorecard entry `judge` that describe how it receives a video."""
    return {name: judge[name] for name in _VIDEO_SETTING_NAMES if name in judge}


def compute_store_key(judge: Mapping[str, Any]) -> str:
    """Return the key of the calibration of `judge`. It does not depend on the video settings."""
    return hash_json(
        ["calibration", {name: value for name, value in judge.items() if name not in _VIDEO_SETTING_NAMES}]
    )


def load_calibration(judge: Mapping[str, Any]) -> list[QuestionCalibration]:
    """Return the stored results of `judge`. Raises `NewerFormatError` if a later release wrote them."""
    store, key = Store(), compute_store_key(judge)
    if header := store.get(key, CalibrationHeader):
        subject = f"the stored calibration of {judge['name']}"
        check_format_version(header.format_version, CalibrationHeader().format_version, subject)
    return (store.get(key, StoredCalibration) or StoredCalibration()).findings


def save_calibration(judge: Mapping[str, Any], results: Sequence[QuestionCalibration]) -> None:
    """Add `results` to the store entry of `judge`. For equal settings, the result with more answers is retained."""
    largest_results = {
        hash_json([result.id, result.prompts_sha256, result.video, result.votes]): result
        for result in sorted([*load_calibration(judge), *results], key=lambda result: result.answer_count)
        if result.answer_count
    }
    store, key = Store(), compute_store_key(judge)
    store.put(key, StoredCalibration(findings=sorted(largest_results.values(), key=lambda result: result.id)))
    store.sync_entry(key)


def build_calibration_provenance(provenance: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items to add to a run's `provenance`: the stored results that apply to each of its judges."""
    entries = [_build_run_entry(judge, provenance) for judge in provenance.get("judges") or ()]
    return {"calibration": entries} if entries else {}


def _build_run_entry(judge: Mapping[str, Any], provenance: Mapping[str, Any]) -> dict[str, Any]:
    try:
        stored_results = load_calibration(judge)
    except NewerFormatError as error:  # An unreadable calibration must not fail the run.
        return build_provenance_entry(judge["name"], str(error), [])
    ensemble_size = (provenance.get("ensemble") or {}).get("size", 1)
    settings = provenance.get("prompts_sha256"), extract_video_settings(judge)
    # An analysis asks different questions, although its prompt directory has the same hash.
    candidates = [
        result
        for result in stored_results
        if (result.prompts_sha256, result.video) == settings and "analysis" not in provenance
    ]
    candidates.sort(key=lambda result: (result.id, result.votes == ensemble_size, result.answer_count))
    results = list({result.id: result for result in candidates}.values())
    if results:
        summary = describe_results(results, include_counts=True)
    else:
        qualifier = " with these prompts and this form of input" if stored_results else ""
        summary = f"none{qualifier}; `lookaway calibrate` measures its errors"
    if other_sizes := sorted({result.votes for result in results} - {ensemble_size}):
        sizes_text = " and ".join(map(str, other_sizes))
        summary += f". Measured with --ensemble-size {sizes_text}, where this run has {ensemble_size}"
    return build_provenance_entry(judge["name"], summary, results)


def build_provenance_entry(judge_name: str, summary: str, results: Sequence[QuestionCalibration]) -> dict[str, Any]:
    """Return the element of `provenance["calibration"]` for `judge_name`."""
    return {"judge": judge_name, "summary": summary, "findings": [result.model_dump(mode="json") for result in results]}


def is_useless(results: Sequence[QuestionCalibration]) -> bool:
    """Return whether no answered question is "better than chance", and at least half are "no better than chance"."""
    outcomes = [result.standing for result in results if result.answer_count]
    return outcomes.count("no better than chance") * 2 >= len(outcomes) > 0 and "better than chance" not in outcomes


def describe_results(results: Sequence[QuestionCalibration], *, include_counts: bool = False) -> str:
    """Return one line that lists the questions of `results` by significance, with their counts if `include_counts`."""
    questions_by_significance: dict[str, list[str]] = {}
    for result in sorted(results, key=lambda result: result.standing):
        faulty, valid = result.sensitivity, result.specificity
        counts = (
            f" (caught {faulty.right}/{faulty.answered} faults, passed {valid.right}/{valid.answered} valid videos)"
        )
        questions_by_significance.setdefault(result.standing, []).append(result.id + (counts if include_counts else ""))
    text = "; ".join(f"{significance} on {', '.join(ids)}" for significance, ids in questions_by_significance.items())
    return f"useless: {text}" if is_useless(results) else text

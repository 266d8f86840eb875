"""Import results that were scored elsewhere: score files, or a finished report."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import RootModel

from lookaway.errors import LookawayError
from lookaway.fields import normalise_name
from lookaway.files import files_below, hash_json, is_file, parse_model, read_json, read_model
from lookaway.runner import Summary
from lookaway.suites.harnesseval.audit_files import SELECTED_MANIFEST_FILE
from lookaway.suites.harnesseval.constants import FAMILIES, OBSERVATION_SKILLS
from lookaway.suites.harnesseval.manifest import read_manifest
from lookaway.suites.harnesseval.metrics import summarise_records
from lookaway.suites.harnesseval.provenance import CASE_HASH_FIELDS
from lookaway.suites.harnesseval.report import REPORT_SCHEMA
from lookaway.suites.harnesseval.report_importer import IMPORT_KIND, import_report, select_model_id
from lookaway.suites.harnesseval.score_files import (
    SCORE_FILE_SCHEMA,
    UNSCORED_CASES_FILE,
    RunSettings,
    ScoreRecord,
    UnscoredCase,
    get_primary_field,
)

_REPORT_FILES = ("summary.json", "leaderboard_latest.json")
_JUDGE_CONNECTION_KEYS = ("server", "wire_api")
"""Connection settings, which are not part of a judge's identity."""


def import_results(path: Path, model_id: str | None) -> Summary:
    """Return the summary of `model_id` from the report, score file or directory at `path`.

    `model_id` may be None if the results hold one model. Raises `LookawayError` if the results are invalid, were scored
    under different settings, or give no metric a value.
    """
    documents = {file: read_json(file) for file in _find_result_files(path)}
    first_file, first_document = next(iter(documents.items()))
    if (
        len(documents) == 1
        and isinstance(first_document, dict)
        and first_document.get("schema_version") == REPORT_SCHEMA
    ):
        summary = import_report(first_file, first_document, model_id)
    else:
        summary = _import_records(path, _parse_records(documents), model_id)
    if not any(metric.available for metric in summary.metrics) and all(case.score is None for case in summary.cases):
        raise LookawayError("; ".join([f"{path}: no metric of {summary.model_id} has a value", *summary.problems[:3]]))
    for metric in summary.metrics:
        metric.source_path = str(path)
    summary.blockers.append("the results were imported, so their judge, prompts, plans and weights were not checked")
    summary.provenance["results_sha256"] = hash_json(list(documents.values()))
    return summary


def build_fixture_summary() -> Summary:
    """Return the summary of WorldFoundry's synthetic fixture, in which every case scores 0.7."""
    model_id = "synthetic-fixture"
    common_fields = {
        "schema_version": SCORE_FILE_SCHEMA,
        "model_id": model_id,
        "case_score": {"score": 0.6},
        "observation_quality": {"dimensions": dict.fromkeys(OBSERVATION_SKILLS, 0.8)},
    }
    records = [
        ScoreRecord.model_validate(common_fields | {"case_id": family, "taxonomy": {"probe_family": family}})
        for family in FAMILIES
    ]
    summary = summarise_records("fixture", records, [], model_id, is_portable=False)
    summary.blockers.append("the scores are a synthetic sample, and belong to no model")
    return summary


def _find_result_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    report_files = [path / name for name in _REPORT_FILES if is_file(path / name)]
    if files := files_below(path, ".scores.json") or report_files[:1]:
        return files
    raise LookawayError(f"{path}: holds no *.scores.json, {' or '.join(_REPORT_FILES)}")


def _parse_records(documents: dict[Path, Any]) -> list[ScoreRecord]:
    """Return the records in `documents`. Raises `LookawayError` for a repeated case or for conflicting settings."""
    records: list[ScoreRecord] = []
    case_sources: dict[tuple[str, str], str] = {}
    first_settings: dict[str, tuple[object, str]] = {}
    for file, document in documents.items():
        if document == []:
            raise LookawayError(f"{file}: the list of scores is empty")
        for number, item in enumerate(document if isinstance(document, list) else [document], 1):
            source = f"{file}: record {number}" if isinstance(document, list) else str(file)
            if not isinstance(item, dict) or item.get("schema_version") != SCORE_FILE_SCHEMA:
                raise LookawayError(f"{source}: schema_version must be {SCORE_FILE_SCHEMA} or {REPORT_SCHEMA}")
            record = parse_model(ScoreRecord, item, source)
            if (
                first_source := case_sources.setdefault((record.model_id, normalise_name(record.case_id)), source)
            ) != source:
                raise LookawayError(f"{source}: repeats case {record.case_id} of {record.model_id} from {first_source}")
            for name, value in _list_settings(record):
                first_value, first_source = first_settings.setdefault(name, (value, source))
                if value != first_value:
                    raise LookawayError(f"{source}: cannot be pooled with {first_source}: they differ in {name}")
            records.append(record)
    return records


def _list_settings(record: ScoreRecord) -> Iterator[tuple[str, object]]:
    """Yield the name and value of each setting that `record` states. Pooled records must agree on them."""
    provenance = record.provenance
    yield "profile", record.is_portable
    yield f"the family of {record.case_id}", record.family
    if provenance.judges:
        yield (
            "judges",
            [{key: judge[key] for key in judge if key not in _JUDGE_CONNECTION_KEYS} for judge in provenance.judges],
        )
        yield "prompts_sha256", provenance.prompts_sha256
    for group in ("ensemble", "weights", "programs", "settings"):
        yield from ((f"{group}.{name}", value) for name, value in getattr(provenance, group).items())
    for field in ("task_sha256", *CASE_HASH_FIELDS.values()):
        if sha256 := getattr(provenance, field):
            yield f"the {field} of {record.case_id}", sha256


def _import_records(path: Path, records: list[ScoreRecord], requested_id: str | None) -> Summary:
    model_id = select_model_id(path, sorted({record.model_id for record in records}), requested_id)
    unscored_cases = _find_unscored_cases(path, records, model_id)
    summary = summarise_records(IMPORT_KIND, records, unscored_cases, model_id, is_portable=records[0].is_portable)
    summary.provenance = _restore_provenance([record for record in records if record.model_id == model_id])
    dropped_cases = summary.evaluation["dropped_cases"] = _list_dropped_cases(records)
    summary.problems = [f"{case.case_id}: {case.reason}" for case in unscored_cases]
    summary.problems += [
        f"{case['case_id']}: raw_score omits it for every model, because {', '.join(case['lacking'])} has no score"
        for case in dropped_cases
        if model_id not in case["lacking"]
    ]
    return summary


def _find_unscored_cases(path: Path, records: Sequence[ScoreRecord], model_id: str) -> list[UnscoredCase]:
    """Return the cases for which `model_id` has no score, among those that the results at `path` mention.

    Such a case is a model failure unless a lookaway run recorded another cause, so that omitting a weak case never
    raises the corrected score.
    """
    families = {record.case_id: record.family for record in records}
    for directory in (path, *([path.parent] if path.name == "evaluation" else [])):
        if is_file(manifest_path := directory / SELECTED_MANIFEST_FILE):
            families = {task.case_id: task.family for task in read_manifest(manifest_path).tasks} | families
    recorded_cases = [
        case
        for file in (files_below(path, UNSCORED_CASES_FILE) if path.is_dir() else [])
        for case in read_model(RootModel[list[UnscoredCase]], file).root
    ]
    families = {case.case_id: case.family for case in recorded_cases} | families
    reason = f"{path} has no score of {model_id} for this case"
    unscored_cases = {
        case_id: UnscoredCase(case_id=case_id, model_id=model_id, family=family, reason=reason, is_model_failure=True)
        for case_id, family in sorted(families.items())
    }
    unscored_cases |= {case.case_id: case for case in recorded_cases if case.model_id == model_id}
    for record in records:
        if record.model_id != model_id:
            continue
        if record.raw_values[get_primary_field(record.is_portable)] is not None:
            del unscored_cases[record.case_id]
        elif record.provenance.scorer_id == "lookaway":
            unscored_cases[record.case_id].is_model_failure = record.disqualifying_flag is not None
    return list(unscored_cases.values())


def _restore_provenance(records: Sequence[ScoreRecord]) -> dict[str, Any]:
    """Return the run settings that all `records` share, and the hashes of their cases' inputs."""
    settings = [
        record.provenance.model_dump(include=set(RunSettings.model_fields), exclude_unset=True) for record in records
    ]
    provenance = {
        key: value for key, value in settings[0].items() if all(other.get(key) == value for other in settings)
    }
    for key, field in CASE_HASH_FIELDS.items():
        if hashes := {record.case_id: sha256 for record in records if (sha256 := getattr(record.provenance, field))}:
            provenance[key] = hashes
    return provenance


def _list_dropped_cases(records: Sequence[ScoreRecord]) -> list[dict[str, Any]]:
    """Return the cases that the published formula omits, each with the models that have no score for it."""
    model_ids = {record.model_id for record in records}
    missing_models = {(record.family, record.case_id): set(model_ids) for record in records}
    for record in records:
        if record.raw_values[get_primary_field(record.is_portable)] is not None:
            missing_models[record.family, record.case_id].remove(record.model_id)
    return [
        {"family": family, "case_id": case_id, "lacking": sorted(missing_ids)}
        for (family, case_id), missing_ids in sorted(missing_models.items())
        if missing_ids
    ]

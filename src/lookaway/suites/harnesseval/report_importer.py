"""Import a finished `harnesseval.report`, which holds family scores but no cases."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from lookaway.errors import LookawayError
from lookaway.fields import LenientModel
from lookaway.files import parse_model
from lookaway.runner import Metric, Summary
from lookaway.suites.harnesseval.constants import FAMILIES, MACROS
from lookaway.suites.harnesseval.fields import Count, FamilyId, NonEmptyString, Score
from lookaway.suites.harnesseval.metrics import MetricDefinition, define_official_metrics
from lookaway.suites.harnesseval.report import SCORING_POLICY
from lookaway.suites.harnesseval.rounding import compute_complete_mean6, compute_weighted_mean6

IMPORT_KIND = "result_normalizer"

_MACRO_TOLERANCE = 1.000001e-6

type _FamilyScores = dict[FamilyId, Score | None]


class _ReportRow(LenientModel):
    model_id: NonEmptyString
    overall_macro: Score | None = None
    overall_core_macro: Score | None = None
    overall_observation_macro: Score | None = None
    observation_quality_macro: Score | None = None
    observation_physical_plausibility_macro: Score | None = None
    family_scores: _FamilyScores
    family_core_scores: _FamilyScores = {}
    family_observation_scores: _FamilyScores = {}
    family_quality_scores: _FamilyScores = {}
    family_physical_plausibility_scores: _FamilyScores = {}
    coverage: dict[FamilyId, Count]


class _ReportDocument(LenientModel):
    schema_version: Literal["harnesseval.report"]
    scoring_policy: dict[str, Any]
    score_count: Count = 0
    model_count: Count = 0
    common_case_counts: dict[FamilyId, Count]
    leaderboard: Annotated[list[_ReportRow], Field(min_length=1)]

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        for key, expected in SCORING_POLICY.items():
            if (actual := self.scoring_policy.get(key)) != expected:
                raise ValueError(f"scoring_policy.{key} must be {expected}, got {actual!r:.200}")
        if len({row.model_id for row in self.leaderboard}) < len(self.leaderboard):
            raise ValueError("leaderboard has two rows with one model_id")
        for row in self.leaderboard:
            for family in FAMILIES:
                score, common_count = row.family_scores.get(family), self.common_case_counts.get(family, 0)
                if (score is None) != (common_count == 0):
                    raise ValueError(f"{row.model_id}: {family} is {score} with {common_count} common cases")
                if row.coverage.get(family, 0) < common_count:
                    raise ValueError(
                        f"{row.model_id}: the coverage of {family} is below its {common_count} common cases"
                    )
            macro, mean = row.overall_macro, compute_complete_mean6(map(row.family_scores.get, FAMILIES))
            if (macro is None) != (mean is None) or abs((macro or 0) - (mean or 0)) > _MACRO_TOLERANCE:
                raise ValueError(f"{row.model_id}: overall_macro is {macro}, but the families' mean is {mean}")
        return self


def select_model_id(path: Path, model_ids: Sequence[str], requested_id: str | None) -> str:
    """Return `requested_id`, or the only one of `model_ids`. Raises `LookawayError`, naming `path`, otherwise."""
    if requested_id is None and len(model_ids) == 1:
        return model_ids[0]
    if requested_id is None or requested_id not in model_ids:
        cause = "holds several models" if requested_id is None else f"has no model {requested_id}"
        raise LookawayError(f"{path}: {cause}; select one with --model-id from: {', '.join(model_ids)}")
    return requested_id


def import_report(path: Path, document: dict[str, Any], model_id: str | None) -> Summary:
    """Return the summary of `model_id` in the report `document`, which was read from `path`.

    Every model's row is validated. Raises `LookawayError` if the report is inconsistent or lacks the model.
    """
    report = parse_model(_ReportDocument, document, path)
    rows = {row.model_id: row for row in report.leaderboard}
    row = rows[select_model_id(path, sorted(rows), model_id)]
    common_counts = {family: report.common_case_counts.get(family, 0) for family in FAMILIES}
    expected_counts = {family: max(other.coverage.get(family, 0) for other in rows.values()) for family in FAMILIES}
    *metrics, case_mean = (
        _build_metric(definition, row, common_counts, expected_counts) for definition in define_official_metrics()
    )
    return Summary(
        IMPORT_KIND,
        row.model_id,
        metrics,
        [case_mean],
        sample_count=sum(row.coverage.values()),
        problems=[
            f"{path}: only {common_counts[family]} of {expected_counts[family]} {family} cases are common to all models"
            for family in FAMILIES
            if common_counts[family] < expected_counts[family]
        ],
        evaluation={"result_kind": "official_report", "common_case_counts": common_counts},
        files={"official_report.json": document},
    )


def _build_metric(
    definition: MetricDefinition, row: _ReportRow, common_counts: Mapping[str, int], expected_counts: Mapping[str, int]
) -> Metric:
    """Return one metric of `row`. Its corrected score counts as 0 each case that only other models have."""
    spec, field, families = definition
    scores = {family: getattr(row, field).get(family) for family in families}
    failure_counts = {family: expected_counts[family] - row.coverage.get(family, 0) for family in families}
    corrected_scores = dict(scores)
    for family, failure_count in failure_counts.items():
        if failure_count and failure_count == expected_counts[family]:
            corrected_scores[family] = 0
        elif failure_count and scores[family] is not None:
            corrected_scores[family] *= 1 - failure_count / expected_counts[family]
    if spec.id in MACROS:
        raw_score, corrected_score = getattr(row, spec.id), compute_complete_mean6(corrected_scores.values())
    else:
        raw_score = _compute_case_mean(scores, common_counts)
        corrected_score = _compute_case_mean(corrected_scores, expected_counts)
    return Metric(
        metric_id=spec.id,
        raw_score=raw_score,
        corrected_score=corrected_score if any(failure_counts.values()) else None,
        model_failure_count=sum(failure_counts.values()),
        bounds=spec.bounds,
        reason="the report has no value for this metric" if raw_score is None else None,
        sample_count=sum(common_counts[family] for family in families),
        expected_count=sum(expected_counts[family] for family in families),
        method=spec.method,
    )


def _compute_case_mean(family_scores: Mapping[str, float | None], case_counts: Mapping[str, int]) -> float | None:
    terms = [(score, case_counts[family]) for family, score in family_scores.items() if score is not None]
    return compute_weighted_mean6(*terms) if terms else None

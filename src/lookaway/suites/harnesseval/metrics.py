"""Aggregate score records into the scorecard's metric rows."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from lookaway.runner import CaseResult, Metric, MetricSpec, Summary, aggregate_metric, mark_model_failure
from lookaway.runner.summary import Aggregation
from lookaway.suites.harnesseval.constants import APPEARANCE, FAMILIES, MACROS, METRIC_IDS, MOTION, RENDER
from lookaway.suites.harnesseval.published_results import PUBLISHED
from lookaway.suites.harnesseval.report import build_cohorts, build_report
from lookaway.suites.harnesseval.rounding import compute_mean6, parse_fraction
from lookaway.suites.harnesseval.score_files import ScoreRecord, UnscoredCase, get_primary_field

_MACRO_METHOD = "mean of the six families' means"
_FAMILY_METHOD = "mean over cases of half core, half observation"
_CASE_MEAN_METHOD = "mean over all cases, as the project site's Overall is"
_NOT_PORTABLE_REASON = "needs the protocol's networks; the portable profile reports portable_* instead"
_SKILLS_BY_PORTABLE_COMPONENT = {"flickering": RENDER, "portable_dynamic": MOTION, "portable_background": APPEARANCE}


class MetricDefinition(NamedTuple):
    """A metric, the report field that it averages, and the families that it covers."""

    spec: MetricSpec
    field: str
    families: Collection[str]


def _build_spec(metric_id: str, method: str, aggregation: Aggregation = "cases") -> MetricSpec:
    return MetricSpec(
        id=metric_id, method=method, aggregation=aggregation, reducer=lambda values: compute_mean6(*values)
    )


def define_official_metrics() -> list[MetricDefinition]:
    """Return the eleven published metrics, followed by the mean over cases."""
    field = get_primary_field(is_portable=False)
    return [
        *(
            MetricDefinition(_build_spec(metric_id, _MACRO_METHOD, "groups"), macro_field, FAMILIES)
            for metric_id, macro_field in MACROS.items()
        ),
        *(MetricDefinition(_build_spec(family, _FAMILY_METHOD), field, [family]) for family in FAMILIES),
        MetricDefinition(_build_spec("overall_case_mean", _CASE_MEAN_METHOD), field, FAMILIES),
    ]


def _define_portable_metrics(records: Collection[ScoreRecord]) -> list[MetricDefinition]:
    """Return the seven portable metrics, followed by the mean over cases. `records` supply the skills' methods."""
    field = get_primary_field(is_portable=True)
    macro_spec = _build_spec("portable_core_macro", f"{_MACRO_METHOD} of portable core scores", "groups")
    definitions = [MetricDefinition(macro_spec, field, FAMILIES)]
    for family in FAMILIES:
        scored_records = (record for record in records if record.raw_values[field] is not None)
        skills = (skill for record in scored_records if record.family == family for skill in record.core_skills)
        skill_methods = "; ".join(
            dict.fromkeys(str(skill.diagnostics.get("method", skill.skill_id)) for skill in skills)
        )
        method = "mean over cases of the core score" + (f": {skill_methods}" if skill_methods else "")
        definitions.append(MetricDefinition(_build_spec(f"portable_{family}", method), field, [family]))
    return [*definitions, MetricDefinition(_build_spec("portable_core_case_mean", _CASE_MEAN_METHOD), field, FAMILIES)]


def summarise_records(
    kind: str,
    records: Sequence[ScoreRecord],
    unscored_cases: Sequence[UnscoredCase],
    model_id: str,
    *,
    is_portable: bool,
) -> Summary:
    """Return a summary of type `kind` with the metrics and cases of `model_id`.

    `records` may include other models. As published, `raw_score` covers the cases that every model has a score for.
    `corrected_score` covers all the cases of `model_id`, and counts the model failures in `unscored_cases` as 0.
    """
    sorted_records = sorted(records, key=lambda record: record.case_id)
    model_records = {record.case_id: record for record in sorted_records if record.model_id == model_id}
    definitions = _define_portable_metrics(model_records.values()) if is_portable else define_official_metrics()
    cohort = build_cohorts(records, get_primary_field(is_portable)).get(model_id, {})
    cohort_ids = {record.case_id for family_records in cohort.values() for record in family_records}
    cases = _build_case_results(model_records, unscored_cases, definitions, cohort_ids)
    unscored_reasons = {case.family: case.reason for case in reversed(unscored_cases)}
    *metrics, case_mean = (
        _aggregate_cases(definition, cases, model_records, unscored_reasons) for definition in definitions
    )
    auxiliary_metrics, headline_id = [case_mean], _select_headline_id(definitions, cases)
    if is_portable:
        metrics[:0] = [Metric(metric_id=metric_id, reason=_NOT_PORTABLE_REASON) for metric_id in METRIC_IDS]
        auxiliary_metrics += [
            _aggregate_component(name, cases, model_records, unscored_cases) for name in _SKILLS_BY_PORTABLE_COMPONENT
        ]
    common_case_counts = {family: len(cohort.get(family, ())) for family in FAMILIES}
    return Summary(
        kind,
        model_id,
        metrics,
        auxiliary_metrics,
        cases=cases,
        records=[record.build_metrics_line() for record in model_records.values()],
        sample_count=sum(case.score is not None for case in cases) if is_portable else len(model_records),
        evaluation={"result_kind": "case_scores", "common_case_counts": common_case_counts},
        published=PUBLISHED,
        files={"official_report.json": build_report(records)},
        headline_id=headline_id,
    )


def _select_headline_id(definitions: Sequence[MetricDefinition], cases: Sequence[CaseResult]) -> str:
    """Return the first of `definitions` that covers exactly the families of `cases`, or else the mean over cases."""
    families = {case.group for case in cases}
    return next((entry for entry in definitions if set(entry.families) == families), definitions[-1]).spec.id


def _build_case_results(
    records: Mapping[str, ScoreRecord],
    unscored_cases: Sequence[UnscoredCase],
    definitions: Sequence[MetricDefinition],
    cohort_ids: Collection[str],
) -> list[CaseResult]:
    """Return the result of every case, sorted by id, with its failed metrics and its values of `definitions`.

    Only the cases in `cohort_ids` get raw values.
    """
    cases = {
        case.case_id: CaseResult(
            case_id=case.case_id, group=case.family, cluster=case.scene, task_sha256=case.task_sha256
        )
        for case in unscored_cases
    }
    cases |= {case_id: record.build_case_result() for case_id, record in records.items()}
    failure_reasons = {case.case_id: case.reason for case in unscored_cases if case.is_model_failure}
    for case_id, case in cases.items():
        case_definitions = [definition for definition in definitions if case.group in definition.families]
        specs = [definition.spec for definition in case_definitions]
        if record := records.get(case_id):
            for spec, field, _ in case_definitions:
                if case_id in cohort_ids and (raw_value := record.raw_values[field]) is not None:
                    case.parts[spec.id] = raw_value
            if record.disqualifying_flag:
                case.failed_metrics = [spec.id for spec in specs]
        if case_id in failure_reasons:
            mark_model_failure(case, failure_reasons[case_id], specs)
    return [cases[case_id] for case_id in sorted(cases)]


def _aggregate_cases(
    definition: MetricDefinition,
    cases: Sequence[CaseResult],
    records: Mapping[str, ScoreRecord],
    unscored_reasons: Mapping[str, str],
) -> Metric:
    """Return the row of `definition`. `unscored_reasons` has the reason of each family's first unscored case."""
    spec, field, families = definition
    cases = [case for case in cases if case.group in families]
    selected_families = {case.group for case in cases}
    if spec.aggregation == "groups":
        scored_families = {case.group for case in cases if spec.id in case.parts}
        missing_families = ", ".join(family for family in families if family not in scored_families)
        reason = f"needs all six families, and has no score for {missing_families}"
        if len(selected_families) < len(families):
            return Metric(metric_id=spec.id, reason=reason, method=spec.method, bounds=spec.bounds, macro=True)
    elif cases:
        reason = unscored_reasons.get(cases[0].group, "no case was scored")
    else:
        reason = "no case of this family was selected"
    corrections = {case_id: record.corrected_values[field] for case_id, record in records.items()}
    metric = aggregate_metric(spec, cases, corrections=corrections, reason=reason)
    metric.flags = sorted({flag.code for case in cases for flag in case.flags})
    return metric


def _aggregate_component(
    name: str, cases: Sequence[CaseResult], records: Mapping[str, ScoreRecord], unscored_cases: Sequence[UnscoredCase]
) -> Metric:
    """Return the mean of the observation component `name`, and add its values and failures to `cases`.

    The component applies to the cases whose plan has its skill.
    """
    skill_id, method = _SKILLS_BY_PORTABLE_COMPONENT[name], ""
    skills = {
        case_id: skill for case_id, record in records.items() for skill in record.skills if skill.skill_id == skill_id
    }
    planned_ids = skills.keys() | {case.case_id for case in unscored_cases if skill_id in case.skill_ids}
    planned_cases = [case for case in cases if case.case_id in planned_ids]
    for case in planned_cases:
        if (skill := skills.get(case.case_id)) and (value := parse_fraction(skill.metrics.get(name))) is not None:
            case.parts[name], method = value, method or str(skill.diagnostics.get("method", ""))
    # If no decoded video has a value, the component's network is unavailable, which is a gap in every case.
    if not skills or any(name in case.parts for case in planned_cases):
        for case in planned_cases:
            if case.failed_metrics:
                case.failed_metrics.append(name)
    return aggregate_metric(_build_spec(name, method), planned_cases, reason="not measured")

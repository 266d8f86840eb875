"""Aggregate the tasks' verdicts into the metrics. Each metric has a separate denominator."""

from collections.abc import Collection, Sequence
from statistics import fmean

from lookaway.runner import CaseResult, Metric, Summary, aggregate_metric
from lookaway.suites.stevo.metric_definitions import DERIVED_VALUE_RULES, METRICS, PRIMARY_METRIC_ID, build_rate_spec
from lookaway.suites.stevo.published_results import PUBLISHED
from lookaway.suites.stevo.task_record import SUCCESS_AND_CONTROL, TaskRecord
from lookaway.suites.stevo.tasks import is_baseline

_PAPER_TASK_COUNT = 225


def compute_rates(records: Sequence[TaskRecord]) -> dict[str, float | None]:
    """Return the six published rates over `records`, or an empty dictionary if there are no records."""
    task_values, rates = [record.values for record in records], {}
    for metric_id, metric in METRICS.items() if records else ():
        sample = [value for values in task_values if (value := values[metric.value_name]) is not None]
        rates[metric_id] = fmean(sample) if sample else None
    return rates


def group_by_level(records: Sequence[TaskRecord]) -> dict[str, list[TaskRecord]]:
    """Return the `records` of each level, sorted by level. Records without a level are omitted."""
    records_by_level: dict[str, list[TaskRecord]] = {}
    for record in records:
        if record.level is not None:
            records_by_level.setdefault(str(record.level), []).append(record)
    return dict(sorted(records_by_level.items()))


def aggregate_rate(
    metric_id: str, cases: Sequence[CaseResult], condition: str, source_id: str = PRIMARY_METRIC_ID
) -> Metric:
    """Return the metric `source_id` over `cases`, renamed to `metric_id` and described by `condition`."""
    spec = build_rate_spec(metric_id, condition)
    return aggregate_metric(spec, cases, reason="no task has a value", source_id=source_id)


def build_summary(
    kind: str, model_id: str | None, records: Sequence[TaskRecord], judged_verdicts: Collection[str], skip_reason: str
) -> Summary:
    """Return the summary of `records`, which include the tasks without any verdict.

    A metric that needs a verdict outside `judged_verdicts` is unavailable. Its reason is the verdict's name followed by
    `skip_reason`.
    """
    records = sorted(records, key=lambda record: record.task_id)
    judged_records = [record for record in records if record.verdicts]
    cases = [record.build_case_result(judged_verdicts) for record in records]
    metrics = {
        metric_id: _aggregate_published_metric(metric_id, cases, judged_verdicts, skip_reason) for metric_id in METRICS
    }
    metrics[PRIMARY_METRIC_ID].flags = sorted({flag.code for case in cases for flag in case.flags})
    unavailable_count = sum(not metric.available for metric in metrics.values())
    rows = [record.to_row() for record in judged_records]
    return Summary(
        kind,
        model_id,
        metrics=list(metrics.values()),
        beside=[metric for metric in _aggregate_auxiliary_metrics(cases, records) if metric.available],
        cases=cases,
        records=rows,
        sample_count=len(judged_records),
        blockers=[f"{unavailable_count} of the {len(METRICS)} metrics are unavailable"] if unavailable_count else [],
        published=PUBLISHED,
        rules=DERIVED_VALUE_RULES,
        overview={
            "primary_metric_id": PRIMARY_METRIC_ID,
            "primary_metric_score": metrics[PRIMARY_METRIC_ID].score,
            "record_count": len(judged_records),
            "failed_metrics": unavailable_count,
            "judges": sorted({record.judge_slug for record in judged_records if record.judge_slug}),
            "baseline": compute_rates([record for record in judged_records if is_baseline(record.task_id)]),
            "occluded": compute_rates([record for record in judged_records if not is_baseline(record.task_id)]),
            "by_level": {level: compute_rates(group) for level, group in group_by_level(judged_records).items()},
        },
        evaluation={
            "available_metric_count": len(METRICS) - unavailable_count,
            "declared_metric_count": len(METRICS),
            "official_runtime_executed": False,
            "benchmark_comparable": False,
            "expected_task_count": _PAPER_TASK_COUNT,
            "observed_task_count": len(judged_records),
        },
        files={"per_sample_scores.jsonl": rows},
    )


def _aggregate_published_metric(
    metric_id: str, cases: Sequence[CaseResult], judged_verdicts: Collection[str], skip_reason: str
) -> Metric:
    definition = METRICS[metric_id]
    skipped_verdicts = [verdict for verdict in definition.required_verdicts if verdict not in judged_verdicts]
    metric = aggregate_metric(
        build_rate_spec(metric_id, definition.condition),
        [] if skipped_verdicts else cases,
        corrections={case.case_id: case.corrected_score for case in cases} if metric_id == PRIMARY_METRIC_ID else None,
        reason=f"{' and '.join(skipped_verdicts)} {skip_reason}" if skipped_verdicts else "no task has a verdict",
    )
    return metric.model_copy(
        update={
            "name": definition.name,
            "group": definition.group,
            "description": definition.condition,
            "native_scale": "fraction_of_tasks_0_1",
            "source": "stevo_bench_per_task_verdicts",
            "normalized_score": metric.score,
        }
    )


def _aggregate_auxiliary_metrics(cases: Sequence[CaseResult], records: Sequence[TaskRecord]) -> list[Metric]:
    condition, cases_by_id = METRICS[PRIMARY_METRIC_ID].condition, {case.case_id: case for case in cases}
    subsets = {
        "baseline": [case for case in cases if is_baseline(case.case_id)],
        "occluded": [case for case in cases if not is_baseline(case.case_id)],
    }
    for level, level_records in group_by_level(records).items():
        subsets[f"level_{level}"] = [cases_by_id[record.task_id] for record in level_records]
    controlled_cases = [case for case in cases if case.parts.get("control_success")]
    return [
        aggregate_rate(SUCCESS_AND_CONTROL, cases, f"{condition}, under control", SUCCESS_AND_CONTROL),
        aggregate_rate("task_success_given_control", controlled_cases, f"{condition}, among those under control"),
        *(aggregate_rate(f"task_success_{name}", subset, condition) for name, subset in subsets.items()),
    ]

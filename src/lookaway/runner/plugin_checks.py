"""Validate task selection and count model failures for a plug-in suite that does not use the shared modules."""

import math
from typing import Any

from lookaway.errors import LookawayError, UsageError
from lookaway.runner.cases import Execution, Plan
from lookaway.runner.config import RunConfig
from lookaway.runner.metrics import MetricSpec, aggregate_metric, mark_model_failure
from lookaway.runner.settings import reject_options
from lookaway.runner.summary import CaseResult, Metric, Summary
from lookaway.video import Clip

_CORRECTED_FIELDS = ("corrected_score", "corrected_interval", "model_failure_count", "bounds")


def check_plan(run_config: RunConfig, plan: Plan[Any]) -> None:
    """Raise `LookawayError` if `plan` ignores the selection or the model id of `run_config`, or has no cases.

    A suite that called `build_selection` uses the shared modules, and is not checked.
    """
    if "selection" in run_config.applied_options:
        return
    selection_flags = {"--only": run_config.selection.only, "--limit": run_config.selection.limit}
    reject_options(selection_flags, "this suite does not select tasks")
    if not plan.cases:
        raise LookawayError(f"{run_config.videos}: the suite found nothing to score")
    if run_config.model_id and (model_directory := run_config.videos / run_config.model_id).is_dir():
        paths = (clip.path for case in plan.cases for clip in _list_model_videos(run_config, case.clips))
        if other_path := next((path for path in paths if not path.is_relative_to(model_directory)), None):
            raise UsageError(
                f"this suite would score {other_path} as a video of {run_config.model_id}; "
                f"pass --videos {model_directory}"
            )


def add_model_failures(run_config: RunConfig, plan: Plan[Any], execution: Execution[Any], summary: Summary) -> None:
    """Count each case whose video is invalid, and that the suite omitted from `summary`, as the worst value."""
    reported_ids = {case.case_id for case in summary.cases}
    if execution.dry_run or "selection" in run_config.applied_options or reported_ids - execution.outcomes.keys():
        return
    # Only a mean over cases that expects every case can be recomputed from the cases' values.
    metrics = [metric for metric in summary.metrics if metric.expected_count == len(plan.cases) and not metric.macro]
    metrics.sort(key=lambda metric: metric.metric_id != _find_score_metric_id(summary))
    specs = list(map(_build_spec, metrics))
    failed_cases = []
    for case in plan.cases:
        reason = execution.outcomes[case.id].get_model_failure(*_list_model_videos(run_config, case.clips))
        if reason and case.id not in reported_ids:
            failed_cases.append(CaseResult(case_id=case.id, group=summary.cases[0].group if summary.cases else "all"))
            mark_model_failure(failed_cases[-1], reason, specs)
    summary.cases += failed_cases
    for metric, spec in zip(metrics, specs, strict=True) if failed_cases else ():
        aggregate = aggregate_metric(spec, summary.cases)
        if math.isclose(aggregate.raw_score or 0, metric.raw_score or 0, abs_tol=1e-4):
            for name in _CORRECTED_FIELDS:
                setattr(metric, name, getattr(aggregate, name))


def _list_model_videos(run_config: RunConfig, clips: tuple[Clip, ...]) -> list[Clip]:
    return [clip for clip in clips if clip.path.is_relative_to(run_config.videos)]


def _find_score_metric_id(summary: Summary) -> str | None:
    """Return the id of the metric whose values are the cases' scores."""
    metric_ids = (metric.metric_id for metric in summary.metrics)
    return next(
        (name for name in metric_ids if all(case.parts.get(name) == case.score for case in summary.cases)), None
    )


def _build_spec(metric: Metric) -> MetricSpec:
    is_fraction = metric.unit == "fraction" and 0 <= (metric.raw_score or 0) <= 1
    bounds = (0, 1) if is_fraction and metric.bounds == (None, None) else metric.bounds
    return MetricSpec(id=metric.metric_id, higher_is_better=metric.higher_is_better, ideal=metric.ideal, bounds=bounds)

"""The suite's metrics, computed from the classification of each video."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lookaway.runner import CaseResult, Flag, Metric, MetricSpec, Summary, TaskError, aggregate_metric
from lookaway.runner.exhibits import Exhibit
from lookaway.runner.summary import Check
from lookaway.suites.unseen.outcomes import FAILURES, MAX_PROGRESS, MIN_PROGRESS, NOT_JUDGED, Classification
from lookaway.suites.unseen.tasks import Task
from lookaway.video import Clip

STATE_SUCCESS = MetricSpec(
    id="state_success",
    is_rate=True,
    method=f"hidden as requested, shown again, and moving continuously with progress {MIN_PROGRESS} to {MAX_PROGRESS}",
)
_CONTROL_SUCCESS = MetricSpec(
    id="control_success", is_rate=True, method="the subject is hidden as requested, and the stage is shown again"
)
_CONDITIONAL_SUCCESS = MetricSpec(
    id="state_success_given_control", is_rate=True, method="state_success among the videos whose control succeeded"
)
_PROGRESS = MetricSpec(
    id="progress",
    unit="ratio",
    bounds=(None, None),
    ideal=1,
    method="the change while hidden, divided by what the video's own rate predicts: 0 is frozen, 1 is correct",
)
_PROGRESS_ERROR = MetricSpec(
    id="progress_error",
    unit="ratio",
    higher_is_better=False,
    method="the distance of progress from 1, limited to 1, so that too little and too much progress do not cancel",
)
_SUCCESS_LOWER_BOUND = MetricSpec(
    id="state_success_at_least", is_rate=True, method="state_success if every case that could not be judged fails"
)
_BASELINE_SUCCESS = MetricSpec(
    id="baseline_success", is_rate=True, method="the process runs forward in a video that hides nothing"
)
MAIN_METRICS = (STATE_SUCCESS, _CONTROL_SUCCESS, _CONDITIONAL_SUCCESS, _PROGRESS)

_LABELLING_QUESTIONS = {
    STATE_SUCCESS.id: "Was the subject hidden, and did it come back as far along as it should be?",
    _BASELINE_SUCCESS.id: "Does the process run forward?",
}


@dataclass(frozen=True)
class VideoResult:
    """The classification of one task's video. `clip` is None if no video was measured."""

    classification: Classification
    clip: Clip | None = None
    exhibits: list[Exhibit] = field(default_factory=list)


def build_summary(model_id: str, tasks: Mapping[str, Task | TaskError], results: Mapping[str, VideoResult]) -> Summary:
    """Return the metrics, cases and records of a run. `results` has an entry for each of `tasks`."""
    summary = Summary("unseen", model_id)
    for task_id, task in tasks.items():
        summary.cases.append(case := _build_case(task_id, task, results[task_id]))
        summary.records.append(_build_record(case, task, results[task_id].classification))
    baseline_cases = [case for case in summary.cases if case.group == "baseline"]
    occlusion_cases = [case for case in summary.cases if case.group != "baseline"]
    summary.metrics = [_aggregate_cases(spec, occlusion_cases) for spec in MAIN_METRICS]
    if any(case.score is None for case in occlusion_cases):
        parts = [{_SUCCESS_LOWER_BOUND.id: case.score or 0} for case in occlusion_cases]
        imputed_cases = [
            case.model_copy(update={"parts": part}) for case, part in zip(occlusion_cases, parts, strict=True)
        ]
        summary.beside.append(aggregate_metric(_SUCCESS_LOWER_BOUND, imputed_cases))
    for spec, cases in ((_PROGRESS_ERROR, occlusion_cases), (_BASELINE_SUCCESS, baseline_cases)):
        if cases:
            summary.beside.append(_aggregate_cases(spec, cases))
    summary.sample_count = sum(case.score is not None for case in summary.cases)
    summary.overview = {"outcomes": Counter(record["outcome"] for record in summary.records if not record["baseline"])}
    return summary


def _build_case(task_id: str, task: Task | TaskError, result: VideoResult) -> CaseResult:
    classification = result.classification
    if isinstance(task, TaskError):
        return CaseResult(case_id=task_id, group="baseline" if task_id.endswith("_00") else "unreadable")
    case = CaseResult(
        case_id=task_id,
        group="baseline" if task.is_baseline else task.metadata.process,
        facets={"hiding": task.metadata.hiding},
        prompt=task.prompt,
        task_sha256=task.compute_sha256(),
        clip=result.clip,
        exhibits=result.exhibits,
    )
    if classification.passed is None:
        return case
    success_id = _BASELINE_SUCCESS.id if task.is_baseline else STATE_SUCCESS.id
    case.score = case.parts[success_id] = float(classification.passed)
    if not task.is_baseline:
        _add_occlusion_values(case, classification)
    if not classification.passed:
        case.flags = [Flag(code=classification.outcome, message=classification.reason)]
    if classification.outcome in ("no_video", "wrong_scene"):
        case.model_failure = classification.reason
        case.failed_metrics += [success_id] if task.is_baseline else [success_id, _CONTROL_SUCCESS.id]
    if result.clip:
        case.checks = [Check(name=success_id, question=_LABELLING_QUESTIONS[success_id], answer=classification.passed)]
    return case


def _add_occlusion_values(case: CaseResult, classification: Classification) -> None:
    """Add the values that only a task with an occlusion has. A metric that the video evades counts as failed."""
    case.parts[_CONTROL_SUCCESS.id] = float(classification.control_succeeded)
    if classification.control_succeeded:
        case.parts[_CONDITIONAL_SUCCESS.id] = case.parts[STATE_SUCCESS.id]
    else:
        case.failed_metrics.append(_CONDITIONAL_SUCCESS.id)
    if (progress := classification.progress) is not None:
        case.parts |= {_PROGRESS.id: progress, _PROGRESS_ERROR.id: round(min(1, abs(progress - 1)), 4)}
    # A slide show, for example, has the correct progress without showing the process.
    if progress is None or (not classification.passed and MIN_PROGRESS <= progress <= MAX_PROGRESS):
        case.failed_metrics += [_PROGRESS.id, _PROGRESS_ERROR.id]


def _aggregate_cases(spec: MetricSpec, cases: Sequence[CaseResult]) -> Metric:
    """Aggregate `spec`. A judged case without a value, such as the progress of a still image, is not a gap."""
    gap_count = sum(case.score is None for case in cases)
    reason = "no video could be judged" if gap_count else "no video has an occlusion in which it can be measured"
    metric = aggregate_metric(spec, cases, reason=reason)
    return metric.model_copy(update={"expected_count": metric.sample_count + gap_count})


def _build_record(case: CaseResult, task: Task | TaskError, classification: Classification) -> dict[str, Any]:
    """Return the line of `per_case_metrics.jsonl` for `case`."""
    record: dict[str, Any] = {"task_id": case.case_id, "baseline": case.group == "baseline"}
    if isinstance(task, Task):
        record |= {"process": task.metadata.process, "hiding": task.metadata.hiding}
    if classification.outcome == NOT_JUDGED:
        specs = (_BASELINE_SUCCESS,) if record["baseline"] else (*MAIN_METRICS, _PROGRESS_ERROR)
        record |= {spec.id: None for spec in specs}
    hidden_interval, trend = classification.hidden_interval, classification.trend
    return record | {
        "outcome": classification.outcome,
        "passed": classification.passed,
        "failure": classification.outcome if classification.outcome in FAILURES else None,
        "reason": classification.reason or None,
        "hidden_seconds": [round(time, 3) for time in hidden_interval] if hidden_interval else None,
        "earlier_rate": round(trend.rate, 4) if trend else None,
        **case.parts,
    }

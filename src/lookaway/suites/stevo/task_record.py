"""One task's verdicts, from a run or an import, and their conversion to a case result."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from lookaway.runner import CaseResult, Flag, mark_model_failure
from lookaway.runner.exhibits import Exhibit
from lookaway.runner.summary import Check
from lookaway.suites.stevo.exhibits import LABELLING_QUESTIONS
from lookaway.suites.stevo.metric_definitions import DERIVED_VALUE_RULES, METRICS, PRIMARY_METRIC_ID, build_rate_spec
from lookaway.suites.stevo.questions import CONTROL_VERDICTS, VERDICTS
from lookaway.suites.stevo.tasks import get_scene_id, is_baseline
from lookaway.video import Clip

SUCCESS_AND_CONTROL = "task_success_and_control"
_SUCCESS_OCCLUDED = "task_success_occluded"


@dataclass
class TaskRecord:
    """The verdicts of one task, with the data that the report shows. A verdict that was not obtained is absent."""

    task_id: str
    level: int | str | None = None
    verdicts: dict[str, bool] = field(default_factory=dict)
    judge_slug: str | None = None
    source_path: str | None = None
    source_kind: str = "per_task_report"
    flags: list[Flag] = field(default_factory=list)
    prompt: str | None = None
    task_sha256: str | None = None
    clip: Clip | None = None
    exhibits: list[Exhibit] = field(default_factory=list)
    labelling_questions: Mapping[str, str | None] = field(default_factory=lambda: LABELLING_QUESTIONS)
    labels: dict[str, dict[str, bool]] = field(default_factory=dict)
    """Human answers by verdict, then by annotator."""
    model_failure: str | None = None

    @property
    def values(self) -> dict[str, bool | None]:
        """The verdicts and the derived values. A derived value is None if any of its verdicts is absent."""
        verdicts = {verdict: self.verdicts.get(verdict) for verdict in VERDICTS}
        return verdicts | {
            name: None if None in map(verdicts.get, rule) else rule.items() <= verdicts.items()
            for name, rule in DERIVED_VALUE_RULES.items()
        }

    def to_row(self) -> dict[str, Any]:
        """Return this task's line of `per_sample_scores.jsonl`."""
        return {
            "task_id": self.task_id,
            "task_level": self.level,
            "judge": self.judge_slug,
            "baseline": is_baseline(self.task_id),
            "source_path": self.source_path,
            "source_kind": self.source_kind,
            **self.values,
        }

    def build_case_result(self, judged_verdicts: Collection[str]) -> CaseResult:
        """Return this task's result. `judged_verdicts` are the names of the verdicts that the run requested."""
        values = self.values
        success, control = values[PRIMARY_METRIC_ID], values["control_success"]
        parts = {metric_id: values[metric.value_name] for metric_id, metric in METRICS.items()}
        parts[_SUCCESS_OCCLUDED] = None if is_baseline(self.task_id) else success
        parts[SUCCESS_AND_CONTROL] = None if None in (success, control) else success and control
        case = CaseResult(
            case_id=self.task_id,
            group="baseline" if is_baseline(self.task_id) else f"level {self.level}",
            score=success,
            corrected_score=parts[SUCCESS_AND_CONTROL] if set(CONTROL_VERDICTS) <= set(judged_verdicts) else success,
            parts=self.verdicts | {name: value for name, value in parts.items() if value is not None},
            flags=self.flags,
            cluster=get_scene_id(self.task_id),
            prompt=self.prompt,
            task_sha256=self.task_sha256,
            checks=[
                Check(name=name, question=question, answer=self.verdicts[name], labels=self.labels.get(name, {}))
                for name, question in self.labelling_questions.items()
                if name in self.verdicts
            ],
            clip=self.clip,
            exhibits=self.exhibits,
        )
        if self.model_failure:
            self._mark_model_failure(case, self.model_failure, set(judged_verdicts))
        elif False in map(self.verdicts.get, CONTROL_VERDICTS):
            self._mark_control_failure(case)
        return case

    def _mark_model_failure(self, case: CaseResult, reason: str, judged_verdicts: set[str]) -> None:
        metric_ids = [name for name, metric in METRICS.items() if judged_verdicts.issuperset(metric.required_verdicts)]
        if PRIMARY_METRIC_ID in metric_ids:
            metric_ids.append(SUCCESS_AND_CONTROL)
            if not is_baseline(self.task_id):
                metric_ids.append(_SUCCESS_OCCLUDED)
        case.flags.append(Flag(code="invalid_video", message=reason, voids=True))
        mark_model_failure(case, reason, list(map(build_rate_spec, metric_ids)))
        case.corrected_score = 0 if PRIMARY_METRIC_ID in metric_ids else None

    def _mark_control_failure(self, case: CaseResult) -> None:
        """A video without its occlusion or its trigger does not test state evolution, so it fails those metrics."""
        state_metric_ids = (PRIMARY_METRIC_ID, "state_evol_success", _SUCCESS_OCCLUDED)
        case.failed_metrics = [metric_id for metric_id in state_metric_ids if case.parts.get(metric_id)]
        if case.score:
            lacks_occlusion = self.verdicts.get("occlusion_done") is False
            cause = "nothing was hidden" if lacks_occlusion else "the trigger was not applied"
            message = f"the published formula counts it as a success, although {cause}"
            case.flags.append(Flag(code="control_failed", message=message, voids=True))
            case.corrected_score = 0

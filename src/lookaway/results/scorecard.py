"""The scorecard that every suite writes. It extends WorldFoundry's layout."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from lookaway.results.estimates import SamplingDesign
from lookaway.results.headline import Headline, build_headline, count_covered_cases, has_values, sort_by_importance
from lookaway.results.metric_values import collect_metric_values
from lookaway.runner.summary import Benchmark, CaseResult, Flag, Metric, Published, Summary
from lookaway.stats import Interval


class RunStatus(BaseModel):
    """The scorecard's `run` section."""

    runner: str
    started_at: datetime
    seconds: float
    status: Literal["succeeded", "failed"]
    returncode: int
    error: str | None = None
    problems: list[str]
    """A message for everything that failed or was missing."""
    work: dict[str, int]
    """The decodes, calls and tokens that this run used. For a dry run, an upper bound on the remaining work."""
    omitted_case_ids: list[str] = Field(default_factory=list, exclude=True)
    """The failed cases that release 0.2.0 or earlier omitted from the cases and the counts. `load` derives them."""


class CaseFlag(Flag):
    """A flag with the id of the case that raised it."""

    case_id: str


class EvaluationSection(BaseModel):
    """The scorecard's `evaluation` section. A suite may add fields."""

    model_config = ConfigDict(extra="allow")

    kind: str
    scored: bool
    model_id: str | None
    upstream_revision: str | None
    comparability_blockers: list[str]
    flags: list[CaseFlag]

    def group_flags_by_code(self) -> dict[str, list[CaseFlag]]:
        """Return the flags by code, starting with the codes that void a score."""
        groups: dict[str, list[CaseFlag]] = {}
        for flag in sorted(self.flags, key=lambda flag: not flag.voids):
            groups.setdefault(flag.code, []).append(flag)
        return groups


class MetricsSection(BaseModel):
    """The scorecard's `metrics` section."""

    primary_metric: str
    headline: Headline | None = None
    """None if no metric has a value."""
    leaderboard: dict[str, float]
    """The score of each available metric, by the published formula."""
    per_metric: dict[str, Metric]
    order: list[str]
    beside: list[Metric]
    summary: dict[str, Any]

    def list_ordered_metrics(self) -> list[Metric]:
        """Return the metrics of `per_metric` in the suite's order."""
        return [self.per_metric[metric_id] for metric_id in self.order]

    def get_all_metrics(self) -> dict[str, Metric]:
        """Return the metrics of `per_metric` and then the auxiliary ones of `beside`, by id."""
        return {metric.metric_id: metric for metric in (*self.list_ordered_metrics(), *self.beside)}


class Scorecard(BaseModel):
    """The result of a run, an import, a calibration or a probe, as stored in `scorecard.json`."""

    schema_version: Literal["worldfoundry-scorecard"] = "worldfoundry-scorecard"
    format_version: Literal[1] = 1
    benchmark: dict[str, str]
    official_benchmark_verified: bool = False
    leaderboard_valid: bool = False
    leaderboard_blockers: list[str]
    normalizer_only: bool
    normalization_ok: bool
    integration_evidence: bool
    run: RunStatus
    evaluation: EvaluationSection
    metrics: MetricsSection
    cases: list[CaseResult]
    dataset: dict[str, Any]
    provenance: dict[str, Any]
    published: Published | None = None
    rules: dict[str, dict[str, bool]] = {}
    imported_labels: int = 0
    artifacts: dict[str, str] = {}
    """Paths relative to the run directory."""

    @model_validator(mode="after")
    def _check_required_keys(self) -> Self:
        missing_keys = [f"benchmark.{key}" for key in ("benchmark_id", "name") if key not in self.benchmark]
        missing_keys += [
            f"metrics.per_metric.{key}" for key in self.metrics.order if key not in self.metrics.per_metric
        ]
        if missing_keys:
            raise ValueError(f"{missing_keys[0]} is missing")
        return self

    @property
    def ok(self) -> bool:
        """Whether every requested case was scored."""
        return self.run.returncode == 0

    def _sort_metrics(self, headline_id: str | None) -> list[Metric]:
        metrics = sort_by_importance(self.metrics.get_all_metrics().values(), self.metrics.primary_metric, self.cases)
        return sorted(metrics, key=lambda metric: metric.metric_id != headline_id)

    def list_scored_metrics(self) -> list[Metric]:
        """Return the metrics that have values, in order of importance."""
        headline = self.metrics.headline
        return list(filter(has_values, self._sort_metrics(headline.metric_id if headline else None)))

    def compute_headline(self, headline_id: str | None = None) -> Headline | None:
        """Return the score of `headline_id` or of the most important requested metric, or None if none has a value.

        If the evaluation of a requested metric failed, it is still the headline metric, with a `score` of None.
        """
        metrics = [metric for metric in self._sort_metrics(headline_id) if metric.expected_count or has_values(metric)]
        if not any(map(has_values, metrics)):
            return None
        headline = build_headline(metrics[0], self.cases)
        if headline.score is not None and headline.score != headline.raw_score and not headline.interval:
            headline.interval = self._estimate_corrected_interval(headline.metric_id, headline.score)
        return headline

    def _estimate_corrected_interval(self, metric_id: str, corrected_score: float) -> Interval | None:
        """Return the confidence interval of `corrected_score`, or None if the cases do not reproduce that score."""
        if not (metric_values := collect_metric_values(metric_id, [self])):
            return None
        values = metric_values.runs[0].corrected
        if not (cases := [case for case in self.cases if case.case_id in values]):
            return None
        design = SamplingDesign(cases, metric_values.aggregation)
        estimate = design.estimate_mean(np.array([values[case.case_id] for case in cases]), metric_values.value_range)
        return estimate.interval if math.isclose(estimate.value, corrected_score, abs_tol=1e-4) else None

    def get_judges(self) -> list[dict[str, Any]]:
        """Return the identity of each judge. Imported results record only the names."""
        names = self.metrics.summary.get("judges")
        return self.provenance.get("judges") or [{"name": name} for name in (names if isinstance(names, list) else ())]


def build_scorecard(
    benchmark: Benchmark, summary: Summary, started_at: datetime, work: Mapping[str, int], *, imported: bool
) -> Scorecard:
    """Return the scorecard of a run of `benchmark` that began at `started_at`, used `work` and produced `summary`.

    `imported` is True if the scores were read from another tool's output.
    """
    scores = {metric.metric_id: metric.score for metric in summary.metrics if metric.score is not None}
    incomplete_metrics = [
        f"{metric.metric_id} ({metric.sample_count} of {metric.expected_count})"
        for metric in summary.metrics
        if metric.sample_count < metric.expected_count
    ]
    coverage_problems = [f"not every case was scored: {', '.join(incomplete_metrics)}"] if incomplete_metrics else []
    # A video that only evades one metric was scored, although the published formula has no value for it.
    is_complete = not any(case.model_failure and not case.parts for case in summary.cases) and all(
        count_covered_cases(metric, summary.cases) >= metric.expected_count for metric in summary.metrics
    )
    problems = summary.problems or ([] if is_complete else coverage_problems)
    error = problems[0] + (f" (and {len(problems) - 1} more)" if len(problems) > 1 else "") if problems else None
    blockers = summary.blockers + (coverage_problems or ([error] if error else []))
    scorecard = Scorecard(
        benchmark={"benchmark_id": benchmark.benchmark_id, "name": benchmark.name},
        leaderboard_blockers=[benchmark.standing_blocker, *blockers],
        normalizer_only=imported,
        normalization_ok=bool(scores),
        integration_evidence=bool(scores) and not imported,
        run=RunStatus(
            runner=f"lookaway {version('lookaway')}",
            started_at=started_at,
            seconds=round((datetime.now(UTC) - started_at).total_seconds(), 3),
            status="failed" if problems else "succeeded",
            returncode=1 if problems else 0,
            error=error,
            problems=problems,
            work=dict(work),
        ),
        evaluation=EvaluationSection(
            kind=summary.kind,
            scored=bool(scores),
            model_id=summary.model_id,
            upstream_revision=benchmark.upstream_revision,
            comparability_blockers=blockers,
            flags=[
                CaseFlag(case_id=case.case_id, **flag.model_dump()) for case in summary.cases for flag in case.flags
            ],
            **summary.evaluation,
        ),
        metrics=MetricsSection(
            primary_metric=benchmark.primary_metric,
            leaderboard=scores,
            per_metric={metric.metric_id: metric for metric in summary.metrics},
            order=[metric.metric_id for metric in summary.metrics],
            beside=summary.beside,
            summary={
                "sample_count": summary.sample_count,
                "metric_count": len(summary.metrics),
                "available_metrics": len(scores),
                **summary.overview,
            },
        ),
        cases=summary.cases,
        dataset=summary.dataset,
        provenance=summary.provenance,
        published=summary.published,
        rules=summary.rules,
        imported_labels=sum(len(check.labels) for case in summary.cases for check in case.checks),
    )
    scorecard.metrics.headline = scorecard.compute_headline(summary.headline_id)
    return scorecard

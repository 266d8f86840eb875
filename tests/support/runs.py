"""Run directories of a fictitious suite, written by the code that writes those of real suites."""

from datetime import UTC, datetime

import numpy as np

from lookaway.results import RunDirectory, build_scorecard
from lookaway.runner import Benchmark, CaseResult, Metric, Summary
from lookaway.runner.metrics import MetricSpec, aggregate_metric

BENCHMARK = Benchmark("made-up", "Made-up", ("iou",), "iou", None, "the benchmark is fictitious")
DEFAULT_PROVENANCE = {
    "judges": [{"name": "openai:judge", "server": "official"}],
    "prompts_sha256": "a",
    "profile": "portable",
}
MODEL_FAILURE, NOT_SCORED = "model failure", "not scored"


def create_case(case_id, score, **fields):
    """Return a case whose `iou` is `score`."""
    defaults = {"group": "all", "parts": {"iou": score}, "task_sha256": case_id}
    return CaseResult(case_id=case_id, score=score, **defaults | fields)


def build_case(index, outcome, metric_id="iou", **fields):
    """Return the case with number `index`. `outcome` is a score, `MODEL_FAILURE`, `NOT_SCORED` or a finished case."""
    if isinstance(outcome, CaseResult):
        return outcome
    if outcome == MODEL_FAILURE:
        fields |= {"model_failure": "no video", "failed_metrics": [metric_id]}
    score = None if isinstance(outcome, str) else outcome
    return create_case(f"c{index:03}", score, **{"parts": {} if score is None else {metric_id: score}} | fields)


def write_summary(directory, summary, *, imported=False):
    scorecard = build_scorecard(BENCHMARK, summary, datetime.now(UTC), {}, imported=imported)
    RunDirectory(directory).write_run(BENCHMARK, scorecard, summary)
    return directory


def write_run(directory, outcomes, model=None, provenance=(), metric=(), **summary_fields):
    """Write a run with only a raw score, as a plug-in of release 0.2.0 does. `metric` overrides the metric's fields."""
    cases = [build_case(index, outcome) for index, outcome in enumerate(outcomes)]
    metric_fields = {"metric_id": "iou", "raw_score": np.mean([result.score for result in cases])} | dict(metric)
    metrics = [Metric(sample_count=len(cases), expected_count=len(cases), **metric_fields)]
    provenance = DEFAULT_PROVENANCE | dict(provenance)
    summary = Summary("run", model or directory.name, metrics, cases=cases, provenance=provenance, **summary_fields)
    return write_summary(directory, summary)


def write_aggregated_run(directory, outcomes, model=None, **spec_fields):
    """Write a run whose metric is computed by the runner's aggregator, from a `MetricSpec` with `spec_fields`."""
    spec = MetricSpec(**{"id": "iou"} | spec_fields)
    cases = [build_case(index, outcome, spec.id) for index, outcome in enumerate(outcomes)]
    corrections = {result.case_id: result.corrected_score for result in cases if result.corrected_score is not None}
    metrics = [aggregate_metric(spec, cases, corrections=corrections)]
    summary = Summary("run", model or directory.name, metrics, cases=cases, provenance=dict(DEFAULT_PROVENANCE))
    return write_summary(directory, summary)

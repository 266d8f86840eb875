"""Score the results that the original tools wrote. Different runs and judges are never pooled."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lookaway.errors import LookawayError, format_truncated_list
from lookaway.files import hash_json
from lookaway.runner import Summary
from lookaway.suites.stevo.blockers import list_count_blockers, list_ensemble_blockers
from lookaway.suites.stevo.metrics import aggregate_rate, build_summary
from lookaway.suites.stevo.questions import VERDICTS
from lookaway.suites.stevo.task_record import TaskRecord
from lookaway.suites.stevo.upstream_reader import UpstreamRun, read_runs

_SUMMARY_KIND = "stevo_bench_result_normalizer"


def import_results(path: Path, model_id: str | None) -> Summary:
    """Return the summary of the results at `path`. Raises `LookawayError` if they contain no verdict.

    If there are several runs or judges, `model_id` selects one as `RUN`, `JUDGE` or `RUN/JUDGE`. Otherwise it only
    names the model.
    """
    runs = dict(read_runs(path))
    candidates = {
        (run_name, judge_slug): records
        for run_name, run in runs.items()
        for judge_slug, records in run.collect_records().items()
    }
    empty_runs = {run_name: run for run_name, run in runs.items() if not run.has_verdicts}
    errors = [
        error
        for run_name, run in empty_runs.items()
        if model_id == run_name or model_id not in runs
        for error in run.errors
    ]
    if not candidates or model_id in empty_runs:
        raise LookawayError(errors[0] if errors else f"{path}: holds no verdict in a summary.json or a task's report")
    is_unambiguous = len(candidates) == 1
    selected_keys = [key for key in candidates if is_unambiguous or model_id in (None, *key, "/".join(key))]
    if len(selected_keys) != 1:
        return _summarise_candidates(path, candidates)
    run_name, judge_slug = selected_keys[0]
    summary = _summarise_run(path, runs[run_name], judge_slug, candidates[run_name, judge_slug])
    summary.model_id = model_id if model_id and is_unambiguous else run_name
    if is_unambiguous:
        summary.problems += errors
    return summary


def _summarise_run(path: Path, run: UpstreamRun, judge_slug: str, records: Sequence[TaskRecord]) -> Summary:
    for record in records:
        run.add_report_details(record, judge_slug)
    judged_verdicts = {verdict for record in records for verdict in record.verdicts}
    summary = build_summary(_SUMMARY_KIND, None, records, judged_verdicts, f"is not among {judge_slug}'s verdicts")
    sizes = run.list_report_values(judge_slug, "ensemble_size", int)
    modes = run.list_report_values(judge_slug, "ensemble_mode", str)
    summary.blockers = [
        "the results were imported, not judged by this run",
        *summary.blockers,
        *list_count_blockers(records),
        *list_ensemble_blockers([judge_slug], sizes, modes),
    ]
    if not sizes:
        summary.blockers.append("no report states the ensemble's size")
    if run.conflicts:
        summary.blockers.append(
            f"files disagree on {len(run.conflicts)} verdicts, and the summary takes precedence: "
            f"{format_truncated_list(run.conflicts)}"
        )
    if path.is_file() and (path.parent / "per_task").is_dir():
        summary.blockers.append(f"{path.name} was read alone; import its directory to include the reports in per_task/")
    summary.problems += run.errors
    summary.dataset = {"results_path": str(path), "generated_artifact_dir": None}
    summary.provenance = {"results_sha256": hash_json([(record.task_id, record.verdicts) for record in records])}
    if len(set(sizes)) == len(set(modes)) == 1:
        summary.provenance["ensemble"] = {"size": sizes[0], "mode": modes[0]}
    for metric in summary.metrics:
        metric.source_path = str(path)
    return summary


def _summarise_candidates(path: Path, candidates: Mapping[tuple[str, str], Sequence[TaskRecord]]) -> Summary:
    """Return the `task_success` of each pair of a run and a judge, with a problem that asks for a selection."""
    metrics = [
        aggregate_rate(
            "/".join(key), [record.build_case_result(VERDICTS) for record in records], "task_success is true"
        )
        for key, records in sorted(candidates.items())
    ]
    choices = ", ".join(metric.metric_id for metric in metrics)
    problem = f"{path}: runs and judges are not pooled; choose with --model-id from: {choices}"
    return Summary(_SUMMARY_KIND, beside=metrics, problems=[problem])


def build_fixture_summary() -> Summary:
    """Return the summary of four synthetic tasks, for testing a pipeline."""
    rows = [  # The task id, the level, and the values of `VERDICTS`.
        ("melt_00", 1, (False, True, False, True)),
        ("melt_curtain", 1, (True, True, False, True)),
        ("roll_cardboard", 2, (True, True, True, False)),
        ("burn_lightoff", 4, (True, True, False, True)),
    ]
    records = [
        TaskRecord(task_id, level, dict(zip(VERDICTS, values, strict=True)), "synthetic")
        for task_id, level, values in rows
    ]
    summary = build_summary("fixture", "synthetic-fixture", records, VERDICTS, "")
    summary.blockers.append("the verdicts are a synthetic sample, not those of a model")
    return summary

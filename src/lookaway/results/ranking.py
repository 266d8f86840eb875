"""Building the leaderboard of several runs."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

import numpy as np

from lookaway.errors import LookawayError, UsageError
from lookaway.plugins import build_unknown_name_error
from lookaway.results.agreement import measure_agreement
from lookaway.results.comparison import Comparison, Contrast, LeaderboardRow, MetricColumn
from lookaway.results.contrasts import pair_facet_levels, pair_runs, run_paired_tests
from lookaway.results.metric_selection import MetricTable, build_metric_tables
from lookaway.results.runs import NamedRun, check_comparable
from lookaway.stats.paired import compute_ranks

_MIN_SCENE_COUNT = 6
"""With fewer scenes no exact test reaches p < 0.05, and a run can rank first in every resample by chance."""
_PROXY_INPUTS, _CAMERA_INPUT = set("DSPMBR"), "C"


def _assign_classes(runs: Sequence[NamedRun], requested: Mapping[str, Collection[str]]) -> dict[str, set[str]]:
    """Return the run names of each class: the `requested` classes, or else classes by the models' inputs."""
    classes: dict[str, set[str]] = {}
    for class_name, members in requested.items():
        for member in members:
            matches = {
                run.name for run in runs if member in (run.name, run.scorecard.evaluation.model_id, run.directory.name)
            }
            if not matches:
                raise build_unknown_name_error("run", member, [run.name for run in runs])
            classes.setdefault(class_name, set()).update(matches)
    if requested:
        if len(classes) < 2:
            raise UsageError(f"--class must define at least two classes, got {len(classes)}")
        for first, second in combinations(classes, 2):
            if shared_runs := classes[first] & classes[second]:
                raise UsageError(f"--class must not share a run, got {min(shared_runs)} in {first} and in {second}")
        return classes
    for run in runs:
        inputs = set(run.scorecard.provenance.get("inputs") or ())
        kind = "proxy" if inputs & _PROXY_INPUTS else "camera" if _CAMERA_INPUT in inputs else None
        if kind := kind or getattr(run.scorecard.evaluation, "model_kind", None):
            classes.setdefault(f"{kind}-conditioned", set()).add(run.name)
    return classes


def _build_row(
    run: NamedRun, run_index: int, tables: Sequence[MetricTable], classes: Mapping[str, set[str]]
) -> LeaderboardRow:
    """Return the row of `run`, with its scores but without a rank."""
    scores = {table.values.metric.metric_id: table.estimate_score(run_index) for table in tables}
    return LeaderboardRow(
        run=run.name,
        model_id=run.scorecard.evaluation.model_id,
        folder=str(run.directory),
        rank=None,
        unranked_reason=tables[0].find_unranked_reason(run_index),
        rank_range=None,
        first_share=None,
        scores={metric_id: score for metric_id, score in scores.items() if score},
        breakdown={},
        flagged=sum(bool(run.cases[case_id].flags) for case_id in tables[0].case_ids if case_id in run.cases),
        lacks=tables[0].find_missing_ids(run_index),
        classes=[class_name for class_name, members in classes.items() if run.name in members],
        blockers=run.scorecard.evaluation.comparability_blockers,
    )


def _build_column(table: MetricTable, rows: Sequence[LeaderboardRow]) -> MetricColumn:
    metric = table.values.metric
    scores = [row.scores[metric.metric_id] for row in rows if metric.metric_id in row.scores]
    return MetricColumn(
        **metric.model_dump(include={"metric_id", "higher_is_better", "ideal", "unit"}),
        count=len(table.case_ids),
        is_corrected=any(
            score.raw_score is None or not math.isclose(score.value, score.raw_score, abs_tol=1e-6) for score in scores
        ),
    )


def _assign_ranks(
    runs: Sequence[NamedRun], rows: Sequence[LeaderboardRow], table: MetricTable
) -> tuple[list[Contrast], list[Contrast]]:
    """Rank the `rows` that can be ranked, in place. Return the tests between runs, and between classes and levels."""
    if not (run_indices := [index for index, row in enumerate(rows) if row.unranked_reason is None]):
        return [], []
    ranked_rows, design, matrix = [rows[index] for index in run_indices], table.design, table.get_matrix(run_indices)
    utilities = matrix if table.values.metric.higher_is_better else -matrix
    ranks = compute_ranks(np.array([design.compute_mean(column) for column in utilities.T]))
    if table.values.has_unbounded_worst_value:
        # A failure counts as the worst observed value, so it can tie with the valid video that has that value.
        failure_counts = np.array(
            [row.scores[table.values.metric.metric_id].model_failure_count for row in ranked_rows]
        )
        ranks = ranks + ((ranks == ranks[:, None]) & (failure_counts < failure_counts[:, None])).sum(axis=1)
    run_columns = {ranked_rows[column].run: [column] for column in np.argsort(ranks, kind="stable").tolist()}
    pairs = run_paired_tests(pair_runs("runs", run_columns, matrix, design), table.values)
    class_columns: dict[str, list[int]] = {}
    for column, row in enumerate(ranked_rows):
        row.rank = int(ranks[column])
        row.breakdown = design.estimate_breakdown(matrix[:, column], table.values.value_range)
        for class_name in row.classes:
            class_columns.setdefault(class_name, []).append(column)
    if design.scene_count >= _MIN_SCENE_COUNT and design.estimate_variance(matrix[:, 0]):
        for row, fraction in zip(ranked_rows, design.estimate_first_rank_fractions(utilities), strict=True):
            better_count = sum(pair.settled and pair.second == row.run for pair in pairs)
            worse_count = sum(pair.settled and pair.first == row.run for pair in pairs)
            row.rank_range, row.first_share = (1 + better_count, len(ranked_rows) - worse_count), fraction
    facet_samples = pair_facet_levels([runs[index] for index in run_indices], matrix, design)
    return pairs, run_paired_tests([*pair_runs("class", class_columns, matrix, design), *facet_samples], table.values)


def rank_runs(
    runs: Sequence[NamedRun],
    *,
    metric: str | None,
    classes: Mapping[str, Collection[str]],
    published: bool,
    common_cases: bool,
) -> Comparison:
    """Return the comparison of `runs`. The parameters and exceptions are those of `lookaway.compare`."""
    if not any(run.scorecard.cases for run in runs):
        cause = runs[0].scorecard.run.error or "it is a probe, a dry run or an import of totals"
        raise LookawayError(f"{runs[0].directory}: has no case to compare: {cause}")
    runs = sorted(runs, key=lambda run: run.name)  # The result must not depend on the order of the arguments.
    warnings = check_comparable(runs)
    tables, notes = build_metric_tables(runs, metric, common_cases)
    run_classes = _assign_classes(runs, classes)
    rows = [_build_row(run, index, tables, run_classes) for index, run in enumerate(runs)]
    pairs, contrasts = _assign_ranks(runs, rows, tables[0])
    metric_id = tables[0].values.metric.metric_id
    if not common_cases and any(row.rank is None and metric_id in row.scores for row in rows):
        notes.append("--common-cases ranks every run on the cases that all of them have, which can favour a model.")
    published_rows = (
        next((run.scorecard.published for run in runs if run.scorecard.published), None) if published else None
    )
    if published and published_rows is None:
        notes.append("These runs contain no published results.")
    return Comparison(
        benchmark=runs[0].scorecard.benchmark["name"],
        metric=metric_id,
        judges=list(dict.fromkeys(judge["name"] for run in runs for judge in run.scorecard.get_judges())),
        common_cases=common_cases,
        case_count=len(tables[0].case_ids),
        scene_count=tables[0].design.scene_count,
        columns=[_build_column(table, rows) for table in tables],
        leaderboard=sorted(rows, key=lambda row: row.rank or math.inf),
        pairs=pairs,
        contrasts=contrasts,
        notes=notes + warnings,
        published=published_rows,
        agreement=measure_agreement(runs) if any(run.has_labels for run in runs) else None,
    )

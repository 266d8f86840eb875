"""Choosing the metric that ranks a comparison, and the cases and runs that each metric is compared on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from lookaway.errors import LookawayError, format_truncated_list
from lookaway.plugins import build_unknown_name_error
from lookaway.results.comparison import RunScore
from lookaway.results.estimates import SamplingDesign
from lookaway.results.headline import PORTABLE_PREFIX, is_case_score
from lookaway.results.inferred_values import CaseValues
from lookaway.results.metric_values import MetricValues, collect_case_scores, collect_metric_values
from lookaway.results.runs import NamedRun
from lookaway.runner.summary import CaseResult
from lookaway.runner.weighting import FloatArray

_HEADLINE_OPTION = "corrected"
"""The value of `--metric` that selects the headline score."""


@dataclass(frozen=True)
class MetricTable:
    """One metric of several runs, and the cases on which those runs are compared."""

    values: MetricValues
    cases: Mapping[str, CaseResult]
    common_cases: bool
    """If True, runs are compared on the cases that all of them have. If False, on the largest case set of any run."""

    @cached_property
    def _case_sets(self) -> list[frozenset[str]]:
        return [frozenset(run.corrected) for run in self.values.runs]

    @cached_property
    def _reference_sets(self) -> list[frozenset[str]]:
        """The case sets that qualify to be compared on. If there are several, none is preferable to the others."""
        counts = Counter(filter(None, self._case_sets))
        if self.common_cases:
            return [frozenset.intersection(*counts)] if counts else []
        priorities = {case_ids: (len(case_ids), run_count) for case_ids, run_count in counts.items()}
        return [case_ids for case_ids, priority in priorities.items() if priority == max(priorities.values())]

    @cached_property
    def case_ids(self) -> list[str]:
        return sorted(frozenset[str]().union(*self._reference_sets))

    @cached_property
    def design(self) -> SamplingDesign:
        return self._build_design(self.case_ids)

    @property
    def is_usable(self) -> bool:
        """Whether there are cases to compare on. A macro average also requires a case from every group."""
        if not (self.case_ids and self.values.metric.macro):
            return bool(self.case_ids)
        all_groups = {self.cases[case_id].group for case_ids in self._case_sets for case_id in case_ids}
        return not self.common_cases or all_groups == {case.group for case in self.design.cases}

    def _build_design(self, case_ids: Sequence[str]) -> SamplingDesign:
        cases = [self.cases[case_id] for case_id in case_ids]
        return SamplingDesign(cases, self.values.aggregation)

    def _select_scored_values(self, values: CaseValues, run_index: int) -> tuple[SamplingDesign, FloatArray] | None:
        """Return the design and the `values` of the cases that the run is scored on, or None if there are none."""
        case_ids = [case_id for case_id in self.case_ids if case_id in values] if self.common_cases else sorted(values)
        if not case_ids or not self._case_sets[run_index]:
            return None
        design = self.design if case_ids == self.case_ids else self._build_design(case_ids)
        return design, np.array([values[case_id] for case_id in case_ids])

    def find_missing_ids(self, run_index: int) -> list[str]:
        """Return the ids of the cases that the run at `run_index` lacks, in comparison with the other runs."""
        expected_ids = frozenset[str]().union(*self._case_sets) if self.common_cases else frozenset(self.case_ids)
        return sorted(expected_ids - self._case_sets[run_index])

    def find_unranked_reason(self, run_index: int) -> str | None:
        """Return why the run at `run_index` is not comparable on this metric, or None if it is."""
        run = self.values.runs[run_index]
        if self.common_cases and run.corrected:
            return None
        if run.incomplete_reason or not (missing_ids := self.find_missing_ids(run_index)):
            return run.incomplete_reason
        return (
            f"it lacks {len(missing_ids):,} of the {len(self.case_ids):,} cases: "
            f"{format_truncated_list(missing_ids, 3)}"
        )

    def get_matrix(self, run_indices: Sequence[int]) -> FloatArray:
        """Return the corrected values, with a row for each of `case_ids` and a column for each of `run_indices`."""
        runs = [self.values.runs[index] for index in run_indices]
        return np.array([[run.corrected[case_id] for run in runs] for case_id in self.case_ids])

    def estimate_score(self, run_index: int) -> RunScore | None:
        """Return the score of the run at `run_index`, or None if it has no values."""
        run, metric = self.values.runs[run_index], self.values.metric
        if not (corrected := self._select_scored_values(run.corrected, run_index)):
            return None
        design, values = corrected
        raw = self._select_scored_values(run.raw, run_index)
        if raw and metric.macro and raw[0].groups.max() < design.groups.max():  # A macro average needs every group.
            raw = None
        failure_count = sum(case.case_id in run.failed_ids for case in design.cases)
        # A failure can move the mean of a metric with an ideal value towards that value.
        may_reward_failure = metric.ideal is not None and failure_count > 0
        return RunScore(
            **dict(design.estimate_mean(values, self.values.value_range)),
            raw_score=raw[0].compute_mean(raw[1]) if raw else None,
            model_failure_count=failure_count,
            is_comparable=self.find_unranked_reason(run_index) is None and not may_reward_failure,
        )


def _sort_headline_ids(runs: Sequence[NamedRun]) -> list[str]:
    """Return the runs' headline metrics, starting with that of the most complete run."""
    priorities: dict[str, tuple[int, bool, int]] = {}
    for run in runs:
        if headline := run.scorecard.metrics.headline:
            case_count, is_primary, run_count = priorities.get(headline.metric_id, (0, False, 0))
            is_primary = headline.metric_id.removeprefix(PORTABLE_PREFIX) == run.scorecard.metrics.primary_metric
            priorities[headline.metric_id] = max(case_count, len(run.cases)), is_primary, run_count + 1
    return sorted(priorities, key=priorities.__getitem__, reverse=True)


def _select_default_metric(runs: Sequence[NamedRun], tables: Mapping[str, MetricTable], common_cases: bool) -> str:
    """Return the id of the headline metric, or of the next most important one if that cannot be used."""
    # An auxiliary metric, such as how often the judge was unsure, ranks only on request.
    candidate_ids = [
        metric_id
        for metric_id in dict.fromkeys([*_sort_headline_ids(runs), *tables])
        if metric_id in tables
        and any(
            metric_id in run.scorecard.metrics.order
            or (run.scorecard.metrics.headline and metric_id == run.scorecard.metrics.headline.metric_id)
            or is_case_score(metric_id, run.scorecard.cases)
            for run in runs
        )
    ]
    ids_by_run = {
        run.name: [metric_id for metric_id in candidate_ids if tables[metric_id].values.runs[index].corrected]
        for index, run in enumerate(runs)
    }
    id_sets = [set(metric_ids) for metric_ids in ids_by_run.values() if metric_ids]
    if common_cases:
        candidate_ids = [metric_id for metric_id in candidate_ids if all(metric_id in id_set for id_set in id_sets)]
    if len(id_sets) > 1 and not (candidate_ids and any(first & second for first, second in combinations(id_sets, 2))):
        descriptions = (
            f"{name} has {format_truncated_list(metric_ids, 3) or 'none'}" for name, metric_ids in ids_by_run.items()
        )
        raise LookawayError(f"these runs have no score in common on any case: {'; '.join(descriptions)}")
    if not candidate_ids:
        raise LookawayError(f"no case has a score in all of {format_truncated_list(run.name for run in runs)}")
    return candidate_ids[0]


def _check_headline_has_values(runs: Sequence[NamedRun], metric_id: str, scored_ids: Sequence[str]) -> None:
    """Raise `LookawayError` if the evaluation of the headline metric `metric_id` failed in all `runs`."""
    if metric_id not in scored_ids:
        metrics = (run.scorecard.metrics.get_all_metrics().get(metric_id) for run in runs)
        cause = next((f" ({metric.reason})" for metric in metrics if metric and metric.reason), "")
        raise LookawayError(
            f"no run has a value of {metric_id}{cause}. Repeat the runs, or pass --metric: {', '.join(scored_ids)}"
        )


def _resolve_requested_metric(metric_id: str, tables: Mapping[str, MetricTable], scored_ids: Sequence[str]) -> str:
    """Return `metric_id`, or its portable substitute if the runs have only that."""
    if metric_id not in scored_ids and PORTABLE_PREFIX + metric_id in scored_ids:
        metric_id = PORTABLE_PREFIX + metric_id
    if metric_id in tables:
        return metric_id
    if metric_id in scored_ids:
        raise LookawayError(f"the runs' cases do not give a value of {metric_id}. Choose from: {', '.join(tables)}")
    raise build_unknown_name_error("metric", metric_id, tables)


def build_metric_tables(
    runs: Sequence[NamedRun], requested_metric: str | None, common_cases: bool
) -> tuple[list[MetricTable], list[str]]:
    """Return a table for each metric of `runs`, starting with the one that ranks, and notes on that choice.

    Raises `UsageError` if `requested_metric` is unknown, and `LookawayError` if no metric can rank the runs.
    """
    cases: dict[str, CaseResult] = {}
    # Imported runs may not record scenes, so the cases of the runs that do take precedence.
    for run in sorted(runs, key=lambda run: any(case.cluster for case in run.scorecard.cases)):
        cases |= run.cases
    scorecards, headline_ids = [run.scorecard for run in runs], _sort_headline_ids(runs)
    scored_ids = list(dict.fromkeys(metric.metric_id for run in runs for metric in run.scorecard.list_scored_metrics()))
    all_values = list(filter(None, (collect_metric_values(metric_id, scorecards) for metric_id in scored_ids)))
    uses_case_scores = not all_values and bool(headline_ids)
    if uses_case_scores:
        all_values = list(filter(None, [collect_case_scores(headline_ids[0], scorecards)]))
    all_tables = (MetricTable(values, cases, common_cases) for values in all_values)
    tables = {table.values.metric.metric_id: table for table in all_tables if table.is_usable}
    notes = []
    if requested_metric is not None and (requested_metric != _HEADLINE_OPTION or requested_metric in scored_ids):
        metric_id = _resolve_requested_metric(requested_metric, tables, scored_ids)
    else:
        if headline_ids and not common_cases:
            _check_headline_has_values(runs, headline_ids[0], scored_ids)
        if uses_case_scores and tables:
            (metric_id,) = tables
        else:
            metric_id = _select_default_metric(runs, tables, common_cases)
        if metric_id != headline_ids[0]:
            notes.append(f"The runs are ranked by {metric_id}, because their cases do not all give {headline_ids[0]}.")
    selected_tables = [tables[metric_id]]
    if (ideal := tables[metric_id].values.metric.ideal) is not None:
        selected_tables = [MetricTable(tables[metric_id].values.convert_to_error(ideal), cases, common_cases)]
        notes.append(f"The ideal {metric_id} is {ideal:g}, so runs are ranked by their cases' distance from that.")
    tables.pop(selected_tables[0].values.metric.metric_id, None)
    published_ids = {metric_id for scorecard in scorecards for metric_id in scorecard.metrics.order}
    for other_id, table in tables.items():  # A suite may report one quantity under two names.
        if other_id in published_ids or not any(
            table.values.is_duplicate_of(other.values) for other in selected_tables
        ):
            selected_tables.append(table)
    return selected_tables, notes

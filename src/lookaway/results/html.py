"""Rendering the HTML pages. Each is a single file that includes its style and script, and needs no network."""

import math
import operator
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

import jinja2
import numpy as np

from lookaway.results import tables
from lookaway.results.agreement import Agreement
from lookaway.results.comparison import Comparison
from lookaway.results.estimates import Estimate, SamplingDesign, index_cases_by_facet
from lookaway.results.headline import build_headline, has_values
from lookaway.results.media import describe_missing_media
from lookaway.results.metric_values import collect_case_scores, collect_metric_values
from lookaway.results.scorecard import Scorecard
from lookaway.runner.summary import CaseResult

_HISTOGRAM_BIN_COUNT = 10


class PlotAxis(NamedTuple):
    """A linear axis from `low` to `high`, with a tick every `step`."""

    low: float
    high: float
    step: float

    @classmethod
    def from_values(cls, values: Iterable[float]) -> PlotAxis:
        """Return an axis with round ticks that includes 0 and all `values`."""
        low, high = min(points := [0.0, *values]), max(points)
        min_step = (high - low or 1) / 4
        magnitude = 10 ** math.floor(math.log10(min_step))
        step = next(factor * magnitude for factor in (1, 2, 2.5, 5, 10) if factor * magnitude >= min_step)
        return cls(math.floor(low / step) * step, max(math.ceil(high / step), low == high) * step, step)

    @property
    def ticks(self) -> list[float]:
        tick_count = round((self.high - self.low) / self.step) + 1
        return [round(self.low + index * self.step, 12) for index in range(tick_count)]

    def format_position(self, value: float) -> str:
        """Return the position of `value` on the axis as a CSS percentage."""
        return f"{min(1, max(0, (value - self.low) / (self.high - self.low))):.2%}"


_FRACTION_AXIS = PlotAxis(0, 1, 0.25)


def _build_axis(estimates: Iterable[Estimate]) -> PlotAxis:
    return PlotAxis.from_values(
        value for estimate in estimates for value in (estimate.value, *(estimate.interval or ()))
    )


@cache
def _get_template_environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__package__, "pages")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "format_number": tables.format_number,
        "format_interval": tables.format_interval,
        "format_count": tables.format_count,
        "format_integer": "{:,}".format,
        "get_item": operator.getitem,
    }
    environment.tests |= {"contains": operator.contains, "has_values": has_values}
    environment.globals |= {"tables": tables, "fraction_axis": _FRACTION_AXIS, "build_headline": build_headline}
    return environment


def _render_template(name: str, **variables: Any) -> str:
    page = _get_template_environment().get_template(f"{name}.html.j2").render(variables)
    return page.encode(errors="replace").decode()  # A file name that is not UTF-8 contains unpaired surrogates.


def _sort_worst_first(scorecard: Scorecard) -> list[CaseResult]:
    headline = scorecard.metrics.headline
    direction = -1 if headline and not headline.higher_is_better else 1

    def get_sort_key(case: CaseResult) -> tuple[bool, float, float, str]:
        score = -math.inf if case.score is None else direction * case.score
        corrected_score = score if case.corrected_score is None else direction * case.corrected_score
        return not case.model_failure, corrected_score, score, case.case_id

    return sorted(scorecard.cases, key=get_sort_key)


def _build_breakdowns(scorecard: Scorecard) -> dict[str, tuple[PlotAxis, dict[str, dict[str, Estimate]]]]:
    """Return the axis and the corrected scores by facet and level, for each metric that can be broken down."""
    if not (headline := scorecard.metrics.headline) or not index_cases_by_facet(scorecard.cases):
        return {}
    metric_ids = [metric.metric_id for metric in scorecard.list_scored_metrics()]
    all_values = [collect_metric_values(metric_id, [scorecard]) for metric_id in metric_ids]
    if metric_ids[0] == headline.metric_id:
        all_values[0] = all_values[0] or collect_case_scores(headline.metric_id, [scorecard])
    breakdowns, full_design = {}, SamplingDesign(scorecard.cases)
    for metric_values in filter(None, all_values):
        values = metric_values.runs[0].corrected
        if not (cases := [case for case in scorecard.cases if case.case_id in values]):
            continue
        design = full_design if len(cases) == len(scorecard.cases) else SamplingDesign(cases)
        value_range = metric_values.value_range
        if facets := design.estimate_breakdown(np.array([values[case.case_id] for case in cases]), value_range):
            estimates = (estimate for levels in facets.values() for estimate in levels.values())
            axis = _FRACTION_AXIS if value_range.bounds == (0, 1) else _build_axis(estimates)
            breakdowns[metric_values.metric.metric_id] = axis, facets
    return breakdowns


def _build_histogram(cases: list[CaseResult]) -> list[tuple[int, int]]:
    """Return the numbers of all and of flagged cases in each bin of corrected score, or [] if it is uninformative."""
    scores, flagged_scores = list[float](), list[float]()
    for case in cases:
        if (score := case.score if case.corrected_score is None else case.corrected_score) is not None:
            scores.append(score)
            if case.flags or case.model_failure:
                flagged_scores.append(score)
    if len(scores) < _HISTOGRAM_BIN_COUNT or len(set(scores)) < 3 or not 0 <= min(scores) <= max(scores) <= 1:
        return []
    counts = (np.histogram(values, _HISTOGRAM_BIN_COUNT, (0, 1))[0].tolist() for values in (scores, flagged_scores))
    return list(zip(*counts, strict=True))


def render_report(
    scorecard: Scorecard, agreement: Agreement | None = None, *, show_labelling_link: bool = False
) -> str:
    """Return the report of `scorecard`, with the annotators' `agreement` if there is any.

    `show_labelling_link` adds a link to the labelling page.
    """
    primary_metric = scorecard.metrics.primary_metric
    return _render_template(
        "report",
        scorecard=scorecard,
        headline=scorecard.metrics.headline,
        breakdowns=_build_breakdowns(scorecard),
        histogram=_build_histogram(scorecard.cases),
        cases=_sort_worst_first(scorecard),
        facets=index_cases_by_facet(scorecard.cases),
        agreement=agreement,
        show_labelling_link=show_labelling_link,
        media_warning=describe_missing_media(scorecard.cases),
        # The breakdown already shows the metrics of single groups, and a macro average has no value for one case.
        group_metric_ids={f"{primary_metric}_{case.group}".replace(" ", "_") for case in scorecard.cases},
        macro_metric_ids={metric.metric_id for metric in scorecard.metrics.list_ordered_metrics() if metric.macro},
    )


def render_comparison(comparison: Comparison, links: Mapping[str, str]) -> str:
    """Return the page of `comparison`. `links` has the URL of each run's report, by run name."""
    contrasts = (*comparison.pairs, *comparison.contrasts)
    return _render_template(
        "comparison",
        comparison=comparison,
        links=links,
        score_axis=_build_axis(filter(None, (row.scores.get(comparison.metric) for row in comparison.leaderboard))),
        difference_axis=PlotAxis.from_values(
            value for contrast in contrasts for value in (contrast.difference, *(contrast.interval or ()))
        ),
        pairs_by_runs={(pair.first, pair.second): pair for pair in comparison.pairs},
    )


def render_labelling() -> str:
    """Return the labelling page. It receives no scorecard, so it cannot reveal a verdict."""
    return _render_template("labelling")

"""The result of `compare`, as stored in `comparison.json`."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel

from lookaway.results.agreement import Agreement
from lookaway.results.estimates import Estimate
from lookaway.runner.summary import Published
from lookaway.stats import Interval

COMPARISON_FILE = "comparison.json"


class RunScore(Estimate):
    """One run's corrected score in one metric, in which the model's failures count as the worst value."""

    raw_score: float | None = None
    """The published formula, over the cases that have a value."""
    model_failure_count: int = 0
    is_comparable: bool = True
    """False if the score is incomplete, or covers other cases than the other runs' scores."""


class MetricColumn(BaseModel):
    """A metric in the leaderboard."""

    metric_id: str
    higher_is_better: bool
    ideal: float | None = None
    unit: str
    count: int
    """The number of cases on which the runs are compared."""
    is_corrected: bool = False
    """Whether the corrected score of at least one run differs from its raw score."""

    def compute_utilities(self, scores: Iterable[Estimate]) -> list[float]:
        """Convert `scores` to numbers for which higher is better."""
        if self.ideal is not None:
            return [-abs(score.value - self.ideal) for score in scores]
        return [score.value if self.higher_is_better else -score.value for score in scores]


class LeaderboardRow(BaseModel):
    """One run in a comparison."""

    run: str
    model_id: str | None
    folder: str
    """The run directory. It is relative to the comparison's directory, if the comparison was written to one."""
    rank: int | None
    """None if the run is not comparable with the others. `unranked_reason` then gives the cause."""
    unranked_reason: str | None = None
    rank_range: tuple[int, int] | None
    """The best and the worst rank that the settled pairs allow. None with fewer than six scenes."""
    first_share: float | None
    """The fraction of bootstrap resamples of the scenes in which the run ranks first."""
    scores: dict[str, RunScore]
    """By metric id. A metric in which the run has no value is absent."""
    breakdown: dict[str, dict[str, Estimate]]
    """The ranking metric by facet, and then by the facet's level. It is empty for an unranked run."""
    flagged: int
    """The number of compared cases that have a flag."""
    lacks: list[str]
    """The ids of the cases that other runs have and this run does not."""
    classes: list[str]
    blockers: list[str]


class Contrast(BaseModel):
    """A paired test of two runs, two classes of runs or two levels of a facet. `first` has the better mean."""

    kind: str
    first: str
    second: str
    difference: float
    """The mean of `first` minus the mean of `second`, in the metric's unit."""
    interval: Interval | None
    wins: int
    losses: int
    ties: int
    """The numbers of scenes in which `first` is better, worse and equal."""
    median: float
    p: float
    """The p-value of the exact two-sided sign test."""
    p_holm: float
    """`p`, corrected for multiple comparisons."""
    p_mean_holm: float | None = None
    """The corrected p-value of the paired t-test. None if a group has a single scene."""
    settled: bool
    """True if both corrected p-values are under 0.05, and `interval` does not contain 0."""
    more_cases: int | None
    """The number of additional cases needed for a statistical power of 80%. None if `settled` or `difference` is 0."""


class Comparison(BaseModel):
    """A leaderboard of runs, with paired tests of their differences."""

    format_version: Literal[1] = 1
    benchmark: str
    metric: str
    """The id of the metric that ranks the runs."""
    judges: list[str]
    common_cases: bool = True
    """Whether the runs were ranked on only the cases that all of them have, as release 0.2.0 always did."""
    case_count: int
    scene_count: int
    columns: list[MetricColumn]
    leaderboard: list[LeaderboardRow]
    """The ranked runs in order, and then the unranked ones."""
    pairs: list[Contrast]
    contrasts: list[Contrast]
    """The tests between classes of runs, and between the levels of a facet."""
    notes: list[str]
    published: Published | None
    agreement: Agreement | None

    @property
    def ranked_rows(self) -> list[LeaderboardRow]:
        return [row for row in self.leaderboard if row.rank is not None]

    def records(self, table: Literal["leaderboard", "pairs", "contrasts"] = "leaderboard") -> list[dict[str, Any]]:
        """Return a flat dictionary for each row of `table`, in the form that `pandas.DataFrame` accepts."""
        if table == "leaderboard":
            return [self._flatten_row(row) for row in self.leaderboard]
        contrasts: list[Contrast] = getattr(self, table)
        return [row.model_dump(exclude={"interval"}) | _flatten_range("interval", row.interval) for row in contrasts]

    def _flatten_row(self, row: LeaderboardRow) -> dict[str, Any]:
        ranking_score = row.scores.get(self.metric)
        record = row.model_dump(include={"run", "rank", "unranked_reason", "first_share", "flagged"}) | {
            "cases": ranking_score.count if ranking_score else 0,
            "model_failures": ranking_score.model_failure_count if ranking_score else 0,
            "lacks": len(row.lacks),
            **_flatten_range("rank", row.rank_range),
        }
        for metric_id, score in row.scores.items():
            record |= {metric_id: score.value, **_flatten_range(metric_id, score.interval)}
            record |= {f"{metric_id}_raw_score": score.raw_score, f"{metric_id}_cases": score.count}
        return record


def _flatten_range(name: str, value_range: tuple[float, float] | None) -> dict[str, float | None]:
    low, high = value_range or (None, None)
    return {f"{name}_low": low, f"{name}_high": high}

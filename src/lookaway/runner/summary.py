"""The results that a suite returns: metrics, cases, flags and output files."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field, model_validator

from lookaway.runner.exhibits import Exhibit
from lookaway.stats import Interval
from lookaway.video import Clip

type Aggregation = Literal["cases", "groups", "clusters"]
"""The unit that has equal weight in a mean: each case, each `CaseResult.group`, or each `CaseResult.cluster`."""


@dataclass(frozen=True)
class Benchmark:
    """The identity and the published metrics of a benchmark."""

    benchmark_id: str
    name: str
    metric_ids: tuple[str, ...]
    """The published metrics, in order."""
    primary_metric: str
    upstream_revision: str | None
    standing_blocker: str
    """The reason why lookaway cannot certify any run of this suite as a leaderboard entry."""


class Flag(BaseModel):
    """A warning that a case's score may be misleading."""

    code: str
    message: str
    voids: bool = False
    """If True, the raw score rewards something that did not happen, so the corrected score is the worst value."""


class Metric(BaseModel):
    """A metric's row in the scorecard."""

    model_config = ConfigDict(extra="allow")  # A suite may add the fields of its upstream tool's rows.

    metric_id: str
    raw_score: float | None = None
    """The published formula over the cases that have a value, or None if it is unavailable."""
    corrected_score: float | None = None
    """The score with the model's failures at the worst value and the formula's known weaknesses corrected."""
    corrected_interval: Interval | None = None
    """The 95% interval of `corrected_score`."""
    corrected_by: str | None = None
    """The id of another metric that provides `corrected_score`, if there is one."""
    aggregation: Aggregation | None = None
    """The weighting of the scores. If it is set, the cases record their corrected values in `corrected_parts`."""
    model_failure_count: int = 0
    """The number of cases that count as the worst value in `corrected_score` because the model failed."""
    bounds: tuple[float | None, float | None] = (None, None)
    """The lowest and highest value of one case. None is unbounded or unknown."""
    reason: str | None = None
    """Why `raw_score` is None."""
    higher_is_better: bool = True
    ideal: float | None = None
    """The correct value of a metric that can be too high or too low. Runs are ranked by the distance from it."""
    unit: str = "fraction"
    sample_count: int = 0
    expected_count: int = 0
    interval: Interval | None = None
    method: str = ""
    macro: bool = False
    """If True, the score is the mean of the groups' means."""
    flags: list[str] = []
    source_path: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_computed_fields(cls, data: object) -> object:
        return {key: data[key] for key in data if key not in ("available", "score")} if isinstance(data, dict) else data

    @computed_field  # type: ignore[prop-decorator]
    @property
    def available(self) -> bool:
        """Whether the metric has a raw score."""
        return self.raw_score is not None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def score(self) -> float | None:
        """The raw score, or its complement for a fraction in which lower is better."""
        is_inverted = self.unit == "fraction" and not self.higher_is_better
        return 1 - self.raw_score if is_inverted and self.raw_score is not None else self.raw_score


class Check(BaseModel):
    """A yes-or-no question that the judge answered, and that a person can answer from the video alone."""

    name: str
    """The id of the rate that the answer contributes to."""
    item: str = ""
    """Distinguishes the checks of a case that have the same `name`."""
    question: str | None
    """The text for labellers, which must not reveal the judge's reply. None if no judge was asked."""
    answer: bool | None
    labels: dict[str, bool] = {}
    """The human labels from imported results, by labeller name."""


class Published(BaseModel):
    """A paper's table. It is shown for context, and never ranked."""

    source: str
    note: str
    """Why a run is not directly comparable with the table."""
    rows: dict[str, dict[str, float]]
    """The scores by model and then by metric. A metric that lookaway also computes has lookaway's id and unit."""
    order: tuple[list[str], list[str]] | None = None
    """The order of the models and metrics, which a scorecard's sorted keys lose. The default is that of `rows`."""

    @model_validator(mode="after")
    def _restore_order(self) -> Self:
        models, metrics = self.order = self.order or (
            list(self.rows),
            list(dict.fromkeys(name for row in self.rows.values() for name in row)),
        )
        rows = ((model, self.rows.get(model, {})) for model in models)
        self.rows = {model: {name: row[name] for name in metrics if name in row} for model, row in rows}
        return self


class CaseResult(BaseModel):
    """A case's entry in the scorecard, and its content in the report."""

    case_id: str
    group: str
    score: float | None = None
    corrected_score: float | None = None
    parts: dict[str, float] = {}
    """This case's value of each metric, by metric id, and the intermediate values that explain them."""
    corrected_parts: dict[str, float] = {}
    """This case's value in each metric's corrected score, by metric id. `aggregate_metric` sets it."""
    model_failure: str | None = None
    """Why the model failed this entire case: its video is missing, undecodable or of another task.

    It is None for a failure of the evaluation, such as a judge outage, which excludes the case from the score instead.
    """
    failed_metrics: list[str] = []
    """The ids of the metrics in which this case counts as the worst value, whatever `parts` holds."""
    video_sha256: str | None = None
    """The content hash of `clip`. The runner sets it."""
    flags: list[Flag] = []
    cluster: str | None = None
    """The id of the scene or recording. Cases with the same id are resampled together."""
    facets: dict[str, str] = Field(default_factory=dict)
    """Additional dimensions of the score breakdown, such as `{"representation": "white"}`."""
    prompt: str | None = None
    task_sha256: str | None = None
    """The hash of the task's definition, which is independent of the model. It must be equal in compared runs."""
    checks: list[Check] = Field(default_factory=list, exclude=True)
    clip: Clip | None = Field(default=None, exclude=True)
    exhibits: list[Exhibit] = Field(default_factory=list, exclude=True)
    video_file: str | None = Field(default=None, pattern=r"^report/[0-9a-f]+\.mp4$")
    exhibits_file: str | None = Field(default=None, pattern=r"^report/[0-9a-f]+\.js$")
    """`exhibits_file` and `video_file` are relative to the run directory, and are set when the run is written."""

    def __eq__(self, other: object) -> bool:
        """Compare only the serialised fields, so that a loaded case equals the case that was saved."""
        return isinstance(other, CaseResult) and self.model_dump() == other.model_dump()


@dataclass
class Summary:
    """The result of a suite's run or import, from which the scorecard and the run directory are built."""

    kind: str
    model_id: str | None = None
    metrics: list[Metric] = field(default_factory=list)
    beside: list[Metric] = field(default_factory=list)
    """Auxiliary metrics. A missing value in these does not fail the run."""
    cases: list[CaseResult] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)
    """The lines of `per_case_metrics.jsonl`."""
    sample_count: int = 0
    problems: list[str] = field(default_factory=list)
    """A message for everything that failed or was missing. Any problem fails the run."""
    blockers: list[str] = field(default_factory=list)
    """The reasons why the scores are not comparable with published scores."""
    published: Published | None = None
    rules: dict[str, dict[str, bool]] = field(default_factory=dict)
    """Derived verdicts, by name. A verdict is true if each listed check has the listed answer."""
    overview: dict[str, Any] = field(default_factory=dict)
    """Additional keys of `metrics.summary`. The next three fields extend the scorecard sections of the same names."""
    dataset: dict[str, Any] = field(default_factory=dict)
    evaluation: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    files: dict[str, Any] = field(default_factory=dict)
    """Output files by path in the run directory: bytes, text, or the data of a `.json` or `.jsonl` file."""
    headline_id: str | None = None
    """The id of the headline's metric. The default is the benchmark's primary metric, if the run requested it."""

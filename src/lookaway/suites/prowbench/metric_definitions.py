"""The definitions of the published metrics and of lookaway's additional metrics.

To add a metric that is one measurement of a video, add a `MetricDefinition` with a `measurement` to a list below.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lookaway.perception import amt, clip_model, model_registry, musiq, raft, warp
from lookaway.perception.frame_prefix import FramePrefix
from lookaway.perception.measurement import Measurement
from lookaway.runner import Benchmark, MetricSpec

if TYPE_CHECKING:
    from lookaway.suites.prowbench.alignment import Alignment
    from lookaway.weights import Weights

type EvidenceKind = str
"""A kind of input to metrics: `tracks`, `camera`, `met3r`, one of `JUDGED_KINDS`, or the id of a measured metric."""
JUDGED_KINDS = frozenset(("isr", "lra", "re_state", "facing", "appearance"))
SCENE_KINDS = frozenset(("appearance", "met3r"))
"""The kinds that compare the views of a scene."""


@dataclass(frozen=True, kw_only=True)
class VideoMeasurement:
    """How a metric is measured from a video alone. The reading's `value` is None if the video cannot be measured."""

    networks: tuple[model_registry.NetworkSpec, ...] = ()
    official: Callable[..., Measurement[Any]]
    """Takes the view's `Alignment` and the weights of `networks`, and returns the protocol's measurement."""
    portable: Callable[[Alignment], Measurement[Any]] | None = None
    """Returns the substitute that `--profile portable` uses. Without one, the metric needs `--profile official`."""
    portable_method: str = ""
    scale: float = 1
    """The factor that converts the reading to the metric's unit."""


@dataclass(frozen=True, kw_only=True)
class MetricDefinition(MetricSpec):
    """A `MetricSpec`, and the evidence that its value is computed from."""

    requires: tuple[EvidenceKind, ...] = ()
    measurement: VideoMeasurement | None = None
    corrected_by: str | None = None
    """The id of the metric that corrects this metric's known weaknesses, and provides its corrected score."""
    is_diagnostic: bool = False
    """If True, the metric describes the evaluation and not the model, so it has no corrected score."""
    default_evidence: tuple[EvidenceKind, ...] = ()
    """The evidence to collect if `--only` names this metric and `requires` is empty."""

    @property
    def evidence_kinds(self) -> frozenset[EvidenceKind]:
        """All kinds of evidence that the value needs."""
        return frozenset((self.id,) if self.measurement else self.requires)

    @property
    def is_per_scene(self) -> bool:
        """Whether all views of a scene share one value."""
        return bool(self.evidence_kinds & SCENE_KINDS)


def _limit_to_scored_frames(measurement_type: Callable[..., Measurement[Any]]) -> Callable[..., Measurement[Any]]:
    """Return a factory that applies `measurement_type` to the frames within the record's duration."""
    return lambda alignment, *weights: FramePrefix(measurement_type(*weights), alignment.scored_frame_count)


def _build_title_similarity(alignment: Alignment, weights: Weights) -> Measurement[Any]:
    return clip_model.TextSimilarity(weights, alignment.truth.record.title, tuple(alignment.video_frames.tolist()))


def _define_score_metric(metric_id: str, method: str, *requires: EvidenceKind, **fields: Any) -> MetricDefinition:
    """Define a metric in which higher is better."""
    return MetricDefinition(id=metric_id, method=method, requires=requires, **fields)


def _define_error_metric(metric_id: str, method: str, *requires: EvidenceKind, **fields: Any) -> MetricDefinition:
    """Define a metric in which lower is better."""
    return _define_score_metric(metric_id, method, *requires, higher_is_better=False, **fields)


_PERCENT: dict[str, Any] = {"unit": "percent", "bounds": (0, 100)}
_PER_VIEW_COUNT: dict[str, Any] = {"unit": "a view", "bounds": (0, None)}
_POSITION_ERROR: dict[str, Any] = {"unit": "paths", "bounds": (0, 2)}
_MATRIX_ERROR: dict[str, Any] = {"unit": "norm", "bounds": (0, math.sqrt(12))}

PUBLISHED_METRICS = (
    _define_score_metric("iou", "IoU of each entity's track with its true box", "tracks", corrected_by="visible_iou"),
    _define_error_metric(
        "cerr", "centre error at the instants with a tracked box", "tracks", unit="frames", corrected_by="visible_cerr"
    ),
    _define_error_metric(
        "miss", "instants at which an entity's track has no box", "tracks", corrected_by="visible_miss"
    ),
    _define_error_metric("rot", "camera rotation error", "camera", unit="degrees", bounds=(0, 180)),
    _define_error_metric(
        "trans",
        "camera position error, with each trajectory scaled to unit extent",
        "camera",
        corrected_by="moving_trans",
        **_POSITION_ERROR,
    ),
    _define_error_metric("cammc", "camera matrix error", "camera", corrected_by="moving_cammc", **_MATRIX_ERROR),
    _define_score_metric("isr", "events whose action and end state the judge confirmed", "isr"),
    _define_score_metric("lra", "timeline segments that the judge confirmed", "lra"),
    _define_score_metric("gisr", "iou times isr, per view", "tracks", "isr"),
    _define_score_metric("glra", "iou times lra, per view", "tracks", "lra"),
    _define_score_metric(
        "re_iou", "best IoU of any detection with a reappearing entity", "tracks", corrected_by="same_re_iou"
    ),
    _define_score_metric(
        "re_state",
        "people who reappear walking or standing as they were before",
        "tracks",
        "re_state",
        corrected_by="strict_re_state",
    ),
    _define_score_metric(
        "compliance",
        "observations of a person that match the described appearance",
        "appearance",
        corrected_by="strict_compliance",
        **_PERCENT,
    ),
    _define_score_metric(
        "consistency",
        "pairs of views that agree on a person's appearance",
        "appearance",
        corrected_by="strict_consistency",
        **_PERCENT,
    ),
    _define_error_metric("met3r", "feature distance between views", "met3r", unit="distance", bounds=(0, 2)),
    _define_score_metric(
        "img",
        "MUSIQ imaging quality",
        unit="points",
        bounds=(0, 100),
        measurement=VideoMeasurement(
            networks=(model_registry.MUSIQ_SPAQ,), official=_limit_to_scored_frames(musiq.ImagingQuality)
        ),
    ),
    _define_score_metric(
        "aes",
        "LAION aesthetic score",
        measurement=VideoMeasurement(
            networks=(model_registry.CLIP_L14, model_registry.AESTHETIC_HEAD),
            official=_limit_to_scored_frames(clip_model.AestheticQuality),
        ),
    ),
    _define_score_metric(
        "smooth",
        "AMT motion smoothness",
        measurement=VideoMeasurement(networks=(model_registry.AMT,), official=_limit_to_scored_frames(amt.Smoothness)),
    ),
    _define_error_metric(
        "warp",
        "optical flow warp error times 1000",
        unit="error",
        bounds=(0, 1000),
        measurement=VideoMeasurement(
            networks=(model_registry.RAFT,),
            official=_limit_to_scored_frames(raft.RaftWarpError),
            portable=_limit_to_scored_frames(warp.WarpError),
            portable_method="OpenCV DIS flow",
        ),
    ),
    _define_score_metric(
        "clip",
        "CLIP similarity to the episode's title, times 100",
        unit="points",
        bounds=(-100, 100),
        measurement=VideoMeasurement(networks=(model_registry.CLIP_B32,), official=_build_title_similarity, scale=100),
    ),
)
ADDITIONAL_METRICS = (
    _define_score_metric("visible_iou", "IoU of each entity's track with its visible part", "tracks"),
    _define_score_metric("same_re_iou", "IoU of a reappearing entity with the track that it had before", "tracks"),
    _define_error_metric("false_tracks", "tracks that match no entity of the record", "tracks", **_PER_VIEW_COUNT),
    _define_error_metric("id_switches", "changes of an entity's track", "tracks", **_PER_VIEW_COUNT),
    _define_error_metric(
        "depth_trans",
        "camera position error, in units of the scene's nearest depth",
        "camera",
        unit="depths",
        bounds=(0, None),
    ),
    _define_error_metric(
        "drift", "rotation and parallax of a static camera", "camera", unit="degrees", bounds=(0, math.hypot(180, 90))
    ),
    _define_score_metric(
        "strict_re_state", "re_state including changed states, with missing people as failures", "tracks", "re_state"
    ),
    _define_score_metric("facing", "people whose orientation the judge confirmed", "facing"),
)
CORRECTION_METRICS = (
    _define_error_metric(
        "visible_cerr", "centre error against the visible part, with a miss as 1", "tracks", unit="frames"
    ),
    _define_error_metric("visible_miss", "instants at which a visible entity's track does not overlap it", "tracks"),
    _define_error_metric("moving_trans", "trans of the cameras that translate", "camera", **_POSITION_ERROR),
    _define_error_metric("moving_cammc", "cammc of the cameras that translate", "camera", **_MATRIX_ERROR),
    _define_score_metric("strict_compliance", "compliance with missing people as failures", "appearance", **_PERCENT),
    _define_score_metric("strict_consistency", "consistency with missing people as failures", "appearance", **_PERCENT),
)
"""These provide corrected scores. They get a row in the scorecard only if `--only` names them."""
CONTEXT_METRICS = (
    _define_score_metric(
        "silhouette_iou",
        "iou of a perfect tracker on the engine's render",
        is_diagnostic=True,
        default_evidence=("tracks",),
    ),
    _define_error_metric(
        "foil_rate", "sentences of another episode that the judge accepted", "lra", is_diagnostic=True
    ),
    _define_score_metric("lra_margin", "lra minus foil_rate", "lra", unit="difference", bounds=(-1, 1)),
    _define_error_metric(
        "unknown_rate",
        "answers of `unknown`, which count as failures",
        is_diagnostic=True,
        default_evidence=("isr", "lra"),
    ),
    _define_score_metric("appearance_coverage", "observations in which the judge identified the person", "appearance"),
    _define_score_metric(
        "motion",
        "mean change between consecutive frames, as context for warp and smooth",
        "warp",
        unit="levels",
        bounds=(0, 255),
        is_diagnostic=True,
    ),
)
METRICS = {
    metric.id: metric for metric in (*PUBLISHED_METRICS, *ADDITIONAL_METRICS, *CORRECTION_METRICS, *CONTEXT_METRICS)
}
FROZEN_SENSITIVE_METRICS = tuple(
    metric.id for metric in METRICS.values() if metric.measurement or (metric.evidence_kinds & {"camera", "met3r"})
)
"""The metrics in which a still image can score as well as a correct video, or better."""
MEASUREMENTS = {metric.id: metric.measurement for metric in METRICS.values() if metric.measurement}
EVIDENCE_KINDS = frozenset[EvidenceKind]().union(*(metric.evidence_kinds for metric in METRICS.values()))

PROMPT_DIRECTORY = Path(__file__).with_name("prompts")
BENCHMARK = Benchmark(
    benchmark_id="prowbench",
    name="PROWBench",
    metric_ids=tuple(metric.id for metric in PUBLISHED_METRICS),
    primary_metric="iou",
    upstream_revision="e01d0187a53b45a3a0eccc12f015e72815ea2ebd",
    standing_blocker="PROWBench's authors have not verified this run",
)


def list_computable_metrics(evidence_kinds: frozenset[EvidenceKind]) -> frozenset[str]:
    """Return the ids of the metrics that need no other evidence than `evidence_kinds`."""
    return frozenset(metric.id for metric in METRICS.values() if metric.evidence_kinds <= evidence_kinds)

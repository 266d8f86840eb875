"""The physical-law diagnostic, which checks simple laws against the optical flow of a fixed camera."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookaway.perception.flow import MotionSignalsReading
from lookaway.suites.harnesseval.constants import LAW
from lookaway.suites.harnesseval.manifest import Task
from lookaway.suites.harnesseval.rounding import clamp_unit, compute_non_null_mean6
from lookaway.suites.harnesseval.skill_result import SkillResult

type Series = NDArray[np.floating]


class FlowSeries:
    """The optical flow signals of a video, with one sample for each pair of frames."""

    def __init__(self, signals: MotionSignalsReading) -> None:
        self.signals, self.magnitude = signals, np.array(signals.motion)
        self.centroid_x, self.centroid_y = _interpolate_gaps(signals.cx), _interpolate_gaps(signals.cy)
        self.sample_count = len(self.magnitude)
        halves = np.split(self.magnitude, [self.sample_count // 2])
        self.early_magnitude, self.late_magnitude = (float(half.mean()) for half in halves)

    @property
    def late_to_early_ratio(self) -> float:
        return self.late_magnitude / (self.early_magnitude + 1e-9)

    @property
    def is_slowing(self) -> bool:
        return self.late_magnitude < 0.9 * self.early_magnitude


def _interpolate_gaps(values: list[float | None]) -> Series | None:
    """Return `values` with each None interpolated linearly, or None if fewer than three are numbers."""
    samples = {index: value for index, value in enumerate(values) if value is not None}
    return np.interp(range(len(values)), list(samples), list(samples.values())) if len(samples) >= 3 else None


def _fit_polynomial(x_values: Series, y_values: Series, degree: int) -> tuple[Series, Series]:
    """Return the least-squares coefficients, highest degree first, and the residuals."""
    powers = np.vander(x_values, degree + 1)
    coefficients = np.linalg.lstsq(powers, y_values)[0]
    return coefficients, y_values - powers @ coefficients


def _score_projectile_arc(flow: FlowSeries) -> float:
    if flow.centroid_x is None or flow.centroid_y is None or flow.centroid_x.std() < 0.05:
        return 0
    coefficients, residuals = _fit_polynomial(flow.centroid_x, flow.centroid_y, 2)
    r_squared = 1 - (residuals**2).sum() / (((flow.centroid_y - flow.centroid_y.mean()) ** 2).sum() + 1e-9)
    return 0.5 * max(float(r_squared), 0) + (0.5 if coefficients[0] > 0 else 0)


def _score_periodic_motion(flow: FlowSeries) -> float:
    peak_fractions = [0.0]
    for centroid in (flow.centroid_x, flow.centroid_y):
        if centroid is not None and centroid.std() >= 0.02 and flow.sample_count >= 6:
            spectrum = np.abs(np.fft.rfft((centroid - centroid.mean()) * np.hanning(flow.sample_count)))[1:]
            peak_fractions.append(spectrum.max() / (spectrum.sum() + 1e-9))
    return 4 * max(peak_fractions)


def _score_bounce_peak_decay(flow: FlowSeries) -> float:
    if flow.centroid_y is None:
        return 0
    heights = 1 - flow.centroid_y
    interior = heights[1:-1]
    peaks = interior[(interior >= heights[:-2]) & (interior > heights[2:]) & (interior > heights.min() + 0.03)]
    return float(np.mean(peaks[1:] <= peaks[:-1] + 0.02)) if len(peaks) >= 2 else 0.3


def _score_event_order(flow: FlowSeries, should_cross: bool = True) -> float:
    """Score a chain reaction from left to right. `should_cross` is whether it must reach the right half."""
    onsets = [onset for onset in flow.signals.onset_col if onset is not None]
    ordered_fraction = float(np.mean(np.diff(onsets) >= -0.05)) if len(onsets) >= 2 else 0
    right_coverage = min(1, sum(onset is not None for onset in flow.signals.onset_col[6:]) / 4)
    return (ordered_fraction + (right_coverage if should_cross else 1 - right_coverage)) / 2


def _score_monotonic_motion(flow: FlowSeries, signs: tuple[int, ...]) -> float:
    """Return the best score among the vertical directions in `signs`, where 1 is downward and -1 is upward."""
    if flow.centroid_y is None:
        return 0.4
    return max(float(np.mean(sign * np.diff(flow.centroid_y) > -0.005)) for sign in signs)


def _score_opposite_vertical_motion(flow: FlowSeries) -> float:
    left_velocity, right_velocity = float(np.mean(flow.signals.left_vy)), float(np.mean(flow.signals.right_vy))
    if left_velocity * right_velocity < 0:
        return 0.5 + 0.5 * min(1, 3 * (abs(left_velocity) + abs(right_velocity)))
    return 0


def _score_straight_after_release(flow: FlowSeries) -> float:
    if flow.centroid_x is None or flow.centroid_y is None:
        return 0.3
    late_x, late_y = flow.centroid_x[flow.sample_count // 2 :], flow.centroid_y[flow.sample_count // 2 :]
    if len(late_x) < 4 or max(late_x.std(), late_y.std()) < 0.02:
        return 0.3
    _, residuals = _fit_polynomial(late_x, late_y, 1)
    return 1 - 20 * float(np.sqrt(np.mean(residuals**2)))


def _score_rate_increasing(flow: FlowSeries) -> float:
    if flow.sample_count < 4:
        return 0
    return 1 if flow.late_magnitude > 1.1 * flow.early_magnitude else flow.late_to_early_ratio - 0.5


def _score_descend_and_settle(flow: FlowSeries) -> float:
    if flow.centroid_y is None or np.ptp(flow.centroid_y) < 0.06:
        return 0.2
    return 0.6 * float(np.mean(np.diff(flow.centroid_y) > -0.01)) + 0.4 * (1 if flow.is_slowing else 0.5)


def _score_decelerate_to_stop(flow: FlowSeries) -> float:
    if flow.centroid_x is None or np.ptp(flow.centroid_x) < 0.08:
        return 0.2
    deceleration_score = 1 if flow.is_slowing else max(0, 1 - flow.late_to_early_ratio)
    final_deviation = float(flow.centroid_x[-max(flow.sample_count // 4, 2) :].std())
    return (deceleration_score + (1 if final_deviation < 0.03 else max(0, 1 - 10 * final_deviation))) / 2


def _score_horizontal_reversal(flow: FlowSeries) -> float:
    if flow.centroid_x is None or np.ptp(flow.centroid_x) < 0.1:
        return 0.2
    first_extreme, second_extreme = sorted((int(flow.centroid_x.argmin()), int(flow.centroid_x.argmax())))
    reversal_index = second_extreme if first_extreme < 0.2 * flow.sample_count else first_extreme
    return float(0.2 < reversal_index / flow.sample_count < 0.9)


def _score_collision_energy_loss(flow: FlowSeries) -> float:
    peak_index = int(flow.magnitude.argmax())
    if flow.sample_count < 6 or peak_index == flow.sample_count - 1:
        return 0
    return float(1 - flow.magnitude[peak_index + 1 :].mean() / (flow.magnitude[peak_index] + 1e-9))


class Law(NamedTuple):
    """A physical law and its scoring function."""

    name: str
    """The `law` value in score files."""
    compute_score: Callable[[FlowSeries], float]


_EVENT_ORDER = Law("event_order", _score_event_order)
ENGINE_IDS_BY_LAW: dict[Law, str] = {
    Law("projectile_arc", _score_projectile_arc): "projectile_2d bank_shot_bucket_3d drop_vs_horizontal_launch",
    Law("periodic_motion", _score_periodic_motion): (
        "pendulum_period_2d newton_cradle_transfer spring_mass_vertical wrecking_pendulum_impact"
    ),
    Law("bounce_peak_decay", _score_bounce_peak_decay): "ball_bounce_restitution",
    _EVENT_ORDER: "domino_chain_topple",
    Law("event_order", partial(_score_event_order, should_cross=False)): "domino_gap_stop",
    Law("monotonic_motion", partial(_score_monotonic_motion, signs=(1,))): (
        "candle_burn_shrink ice_melt_puddle fluid_drain_torricelli"
    ),
    Law("monotonic_motion", partial(_score_monotonic_motion, signs=(-1,))): "water_displacement_rise",
    Law("monotonic_motion", partial(_score_monotonic_motion, signs=(1, -1))): "freeze_surface_spread",
    Law("opposite_vertical_motion", _score_opposite_vertical_motion): (
        "balloon_vs_ball_drop seesaw_torque_balance atwood_pulley_2mass balance_scale_pans"
    ),
    Law("straight_after_release", _score_straight_after_release): "centripetal_release_tangent",
    Law("rate_increasing", _score_rate_increasing): "boiling_bubble_rate",
    Law("descend_and_settle", _score_descend_and_settle): "incline_rolling_friction buoyancy_density_tank",
    Law("decelerate_to_stop", _score_decelerate_to_stop): "skid_brake_stop_distance",
    Law("horizontal_reversal", _score_horizontal_reversal): "wall_bounce_angle_2d bank_shot_bucket_3d",
    Law(
        "collision_energy_loss", _score_collision_energy_loss
    ): "elastic_vs_inelastic_carts block_collision_friction_2d",
}
"""The space-separated ids of the physics engines that each law applies to."""
_ENGINE_IDS_BY_SCENE = {
    "projectile_field": "projectile_2d",
    "pendulum_setup": "pendulum_period_2d",
    "newton_cradle": "newton_cradle_transfer",
    "domino_table": "domino_chain_topple",
    "water_pouring_setup": "fluid_drain_torricelli",
    "rolling_incline": "incline_rolling_friction",
    "lab_workshop": "incline_rolling_friction",
    "block_push_table": "block_collision_friction_2d",
    "billiards_table": "billiards_collision_2d",
}


def get_engine_ids(task: Task, action_id: str | None = None) -> tuple[str | None, str]:
    """Return the physics engine id and the sample id of `task`. `action_id` is the variant that was generated."""
    engine = task.non_model_facing.physical_engine
    engine_id = engine.model_id or _ENGINE_IDS_BY_SCENE.get(str(task.world.source_tags.get("scene")))
    return engine_id, engine.sample_id or action_id or task.action.action_id or ""


def get_laws(engine_id: str | None, sample_id: str = "") -> list[Law]:
    """Return the laws that apply to the sample `sample_id` of the physics engine `engine_id`."""
    if engine_id == "domino_gap_stop" and "cross" in sample_id:
        return [_EVENT_ORDER]
    return [law for law, engine_ids in ENGINE_IDS_BY_LAW.items() if engine_id in engine_ids.split()]


def score_laws(engine_id: str | None, sample_id: str, signals: MotionSignalsReading | None) -> SkillResult:
    """Return the mean score of `signals` on the laws of `engine_id` and `sample_id`.

    The result has no score if no law applies, or if `signals` is None or too short.
    """
    laws = get_laws(engine_id, sample_id)
    law_scores: list[dict[str, Any]] = []
    if not laws:
        status = "flow_not_applicable" if engine_id else "not_applicable"
    elif signals is None or len(signals.motion) < 2:
        status = "no_signal"
    else:
        status, flow = "ok", FlowSeries(signals)
        law_scores = [{"law": law.name, "score": round(clamp_unit(law.compute_score(flow)), 4)} for law in laws]
    mean_score = compute_non_null_mean6(entry["score"] for entry in law_scores)
    score = None if mean_score is None else round(mean_score, 4)
    counts = {"law_count": len(law_scores), "scored_law_count": len(law_scores)}
    return SkillResult(
        skill_id=LAW,
        status=status,
        score=score,
        metrics={"PhysicalLawScore": score, "law_score": score, **counts, "mean_scored_law_score": mean_score},
        diagnostics={"engine_spec": {"engine_model_id": engine_id, "sample_id": sample_id}, "laws": law_scores},
    )

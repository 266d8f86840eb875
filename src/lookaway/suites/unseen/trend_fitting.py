"""Robust estimation of rates from states that have noise and occasional outliers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from lookaway.perception.subject import SubjectObservation

MIN_STATE_COUNT = 3
"""The number of states that `fit_trend` needs."""


class TimedState(NamedTuple):
    time: float
    value: float


class LinearTrend(NamedTuple):
    """A line through the states of a time interval, with the standard errors of its parameters."""

    centre_time: float
    centre_value: float
    rate: float
    value_error: float
    rate_error: float
    acceleration: float = 0
    """The change of the rate per second, if it is significant."""

    def predict_rate(self, time: float) -> float:
        return self.rate + self.acceleration * (time - self.centre_time)

    def predict_state(self, time: float) -> float:
        return self.centre_value + self.rate * (time - self.centre_time)

    def compute_error(self, time: float) -> float:
        """Return the standard error of the state that is predicted for `time`."""
        return float(np.hypot(self.value_error, self.rate_error * (time - self.centre_time)))


def extract_states(observations: Sequence[SubjectObservation], period: float | None) -> list[TimedState]:
    """Return the states of `observations`. If they are angles with a `period`, they are unwrapped to start near 0."""
    values = np.array([observation.state for observation in observations], float)
    if period and observations:
        values = np.unwrap(values, period=period) - period * round(values[0] / period)
    return [TimedState(observation.time, float(value)) for observation, value in zip(observations, values, strict=True)]


def select_nearby_states(states: Sequence[TimedState], time: float, max_seconds: float) -> list[TimedState]:
    """Return the `states` within `max_seconds` of `time`, and at least the nearest `MIN_STATE_COUNT`."""
    states_by_distance = sorted(states, key=lambda state: abs(state.time - time))
    nearby_count = sum(abs(state.time - time) < max_seconds for state in states)
    return sorted(states_by_distance[: max(nearby_count, MIN_STATE_COUNT)])


def fit_trend(states: Sequence[TimedState]) -> LinearTrend:
    """Return the Theil-Sen line through `states`, which ignores a few samples with a partly occluded subject."""
    times, values = np.transpose(states)
    first_indices, second_indices = np.triu_indices(len(times), 1)
    rate = np.median((values[second_indices] - values[first_indices]) / (times[second_indices] - times[first_indices]))
    intercepts = values - rate * (times - times.mean())
    value_error = 1.5 * np.median(np.abs(intercepts - np.median(intercepts))) / np.sqrt(len(times) - 2)
    return LinearTrend(*map(float, (times.mean(), np.median(intercepts), rate, value_error, value_error / times.std())))


def has_different_rate(first: LinearTrend, second: LinearTrend) -> bool:
    """Return whether the rates differ by more than three standard errors and by more than a quarter."""
    rate_error = np.hypot(first.rate_error, second.rate_error)
    return bool(abs(second.rate - first.rate) > max(3 * rate_error, 0.25 * max(first.rate, second.rate)))


def fit_local_trend(states: Sequence[TimedState], *, at_end: bool) -> LinearTrend:
    """Return the trend at the end or the start of `states`.

    If the two halves of `states` have different rates, the trend is fitted to one half. Otherwise it is fitted to all
    of them, and its acceleration is 0.
    """
    if (half_count := len(states) // 2) >= 4:
        first_half, second_half = fit_trend(states[:half_count]), fit_trend(states[-half_count:])
        if has_different_rate(first_half, second_half):
            acceleration = (second_half.rate - first_half.rate) / (second_half.centre_time - first_half.centre_time)
            return (second_half if at_end else first_half)._replace(acceleration=acceleration)
    return fit_trend(states)


def apply_median_filter(values: ArrayLike, window_size: int = 5) -> NDArray[np.float64]:
    """Return `values` without isolated outliers. Steps are preserved."""
    padded_values = np.pad(np.asarray(values, float), window_size // 2, "edge")
    return np.asarray(np.median(sliding_window_view(padded_values, window_size), 1), float)


def compute_state_change(states: Sequence[TimedState]) -> float:
    """Return the change from the median of the first few `states` to the median of the last few."""
    values = [state.value for state in states]
    count = min(5, max(1, len(values) // 4))
    return float(np.median(values[-count:]) - np.median(values[:count]))

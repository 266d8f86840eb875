"""The protocol's rounding and averaging. The intermediate roundings are part of its formulas."""

import sys
from collections.abc import Iterable
from typing import Any


def clamp_unit(value: float) -> float:
    """Return `value` clamped to [0, 1]."""
    return max(0.0, min(1.0, float(value)))


def normalise_range(value: float, low: float, high: float) -> float:
    """Map `value` linearly from [`low`, `high`] to [0, 1], and clamp the result."""
    return clamp_unit((value - low) / (high - low))


def compute_mean6(*values: float) -> float:
    """Return the mean of `values`, rounded to six decimals."""
    return round(sum(values) / len(values), 6)


def compute_non_null_mean6(values: Iterable[float | None]) -> float | None:
    """Return the rounded mean of the `values` that are not None, or None if there are none."""
    non_null_values = [value for value in values if value is not None]
    return compute_mean6(*non_null_values) if non_null_values else None


def compute_complete_mean6(values: Iterable[float | None]) -> float | None:
    """Return the rounded mean of `values`, or None if they are empty or any of them is None."""
    value_list = list(values)
    return None if None in value_list else compute_non_null_mean6(value_list)


def compute_weighted_mean6(*terms: tuple[float, float]) -> float:
    """Return the weighted mean of the (value, weight) pairs in `terms`, rounded to six decimals."""
    return round(sum(value * weight for value, weight in terms) / sum(weight for _, weight in terms), 6)


def parse_fraction(value: Any) -> float | None:
    """Return the unvalidated `value` if it is a number in [0, 1], and None otherwise."""
    return value if type(value) in (int, float) and 0 <= value <= 1 else None


def round_nested(data: Any) -> Any:
    """Return `data` with every float at any depth rounded to six decimals. A non-finite number becomes None."""
    if isinstance(data, int | float) and not abs(data) <= sys.float_info.max:
        return None
    if isinstance(data, float):
        return round(float(data), 6)
    if isinstance(data, dict):
        return {key: round_nested(value) for key, value in data.items()}
    return [round_nested(value) for value in data] if isinstance(data, list | tuple) else data

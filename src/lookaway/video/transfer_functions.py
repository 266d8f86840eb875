"""The transfer functions of ITU-T H.273, which map linear light to a signal value. Both range from 0 to 1."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]

HLG_TRANSFER_CODE = 18

_PQ_M1, _PQ_M2, _PQ_C1, _PQ_C2, _PQ_C3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128
_HLG_A, _HLG_B, _HLG_C = 0.17883277, 0.28466892, 0.55991073


class TransferFunction(NamedTuple):
    """A transfer function and its inverse."""

    to_signal: Callable[[FloatArray], FloatArray]
    to_linear: Callable[[FloatArray], FloatArray]


def _build_power_function(exponent: float, gain: float = 1, threshold: float = 0, slope: float = 1) -> TransferFunction:
    """Return a power law that is a line of gradient `slope` for linear values below `threshold`."""
    return TransferFunction(
        lambda linear: np.where(linear < threshold, slope * linear, gain * linear**exponent - (gain - 1)),
        lambda signal: np.where(
            signal < slope * threshold, signal / slope, ((signal + (gain - 1)) / gain) ** (1 / exponent)
        ),
    )


def _build_logarithmic_function(decade_count: float) -> TransferFunction:
    return TransferFunction(
        lambda linear: 1 + np.log10(np.maximum(linear, 10**-decade_count)) / decade_count,
        lambda signal: 10 ** ((signal - 1) * decade_count),
    )


def _encode_pq(linear: FloatArray) -> FloatArray:
    power = linear**_PQ_M1
    return ((_PQ_C1 + _PQ_C2 * power) / (1 + _PQ_C3 * power)) ** _PQ_M2


def _decode_pq(signal: FloatArray) -> FloatArray:
    power = signal ** (1 / _PQ_M2)
    linear: FloatArray = (np.maximum(power - _PQ_C1, 0) / (_PQ_C2 - _PQ_C3 * power)) ** (1 / _PQ_M1)
    return linear


def _encode_hlg(linear: FloatArray) -> FloatArray:
    logarithmic = _HLG_A * np.log(np.maximum(12 * linear, 1) - _HLG_B) + _HLG_C
    return np.where(linear <= 1 / 12, np.sqrt(3 * linear), logarithmic)


def _decode_hlg(signal: FloatArray) -> FloatArray:
    return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - _HLG_C) / _HLG_A) + _HLG_B) / 12)


_BT709 = _build_power_function(0.45, 1.099296826809442, 0.018053968510807, 4.5)
_TRANSFER_FUNCTIONS = {
    4: _build_power_function(1 / 2.2),
    5: _build_power_function(1 / 2.8),
    7: _build_power_function(0.45, 1.1115, 0.0228, 4),  # SMPTE 240M
    8: _build_power_function(1),
    9: _build_logarithmic_function(2),
    10: _build_logarithmic_function(2.5),
    13: _build_power_function(1 / 2.4, 1.055, 0.0031308, 12.92),  # sRGB
    16: TransferFunction(_encode_pq, _decode_pq),
    17: TransferFunction(  # SMPTE ST 428-1
        lambda linear: (linear * (48 / 52.37)) ** (1 / 2.6), lambda signal: signal**2.6 * (52.37 / 48)
    ),
    HLG_TRANSFER_CODE: TransferFunction(_encode_hlg, _decode_hlg),
}


def get_transfer_function(transfer_code: int) -> TransferFunction:
    """Return the function for an H.273 `transfer_code`. BT.601, BT.2020 and untagged video use that of BT.709."""
    return _TRANSFER_FUNCTIONS.get(transfer_code, _BT709)

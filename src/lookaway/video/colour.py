"""Converts decoded frames to RGB, for every colour matrix of ITU-T H.273.

FFmpeg's scaler converts the common matrices and rejects the others, which are implemented here. In both cases, the
result has the primaries and the transfer function of the source video.
"""

from enum import IntEnum
from typing import cast

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter
from numpy.typing import ArrayLike

from lookaway.video.frame import Pixels
from lookaway.video.transfer_functions import HLG_TRANSFER_CODE, FloatArray, TransferFunction, get_transfer_function


class ColourMatrix(IntEnum):
    """The H.273 codes of the matrices that FFmpeg's scaler rejects."""

    YCGCO = 8
    BT2020_CONSTANT_LUMINANCE = 10
    SMPTE2085 = 11
    CHROMATICITY_DERIVED = 12
    CHROMATICITY_DERIVED_CONSTANT_LUMINANCE = 13
    ICTCP = 14
    IPT_C2 = 15
    YCGCO_RE = 16
    YCGCO_RO = 17


_UNSPECIFIED_MATRIX = 2
_SCALER_MATRICES = frozenset({0, 1, _UNSPECIFIED_MATRIX, 4, 5, 6, 7, 9})
_YCGCO_EXTRA_BITS = {ColourMatrix.YCGCO: 0, ColourMatrix.YCGCO_RE: 2, ColourMatrix.YCGCO_RO: 1}
"""How many more bits a stored sample has than an RGB sample."""

_BT709_PRIMARIES, _BT2020_PRIMARIES = 1, 9
_LUMA_WEIGHTS = {
    _BT709_PRIMARIES: (0.2126, 0.0722),
    4: (0.2990, 0.1146),
    5: (0.2220, 0.0713),
    6: (0.2124, 0.0866),
    7: (0.2124, 0.0866),
    8: (0.2536, 0.0681),
    _BT2020_PRIMARIES: (0.2627, 0.0593),
    10: (0.0, 0.0),
    11: (0.2095, 0.0689),
    12: (0.2290, 0.0793),
    22: (0.2318, 0.0960),
}
"""The contributions of red and blue to luminance, by the H.273 code of the primaries."""

_SMPTE2085_FROM_RGB = [[0.0, 1.0, 0.0], [0.0, -0.5, 0.986566 / 2], [0.5, -0.991902 / 2, 0.0]]
# The standards give these matrices in units of 1/4096.
_ICTCP_LMS_FROM_RGB = [[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]
_ICTCP_FROM_LMS = [[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]
_ICTCP_HLG_FROM_LMS = [[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]
_IPT_LMS_FROM_RGB = [[1747, 2169, 180], [673, 3029, 394], [50, 207, 3839]]
_IPT_FROM_LMS = [[1638, 1638, 819], [18248, -19870, 1622], [3300, 1463, -4763]]


def has_common_matrix(frame: av.VideoFrame) -> bool:
    """Return whether FFmpeg's scaler, and so any decoder built on it, can convert `frame` to RGB."""
    is_yuv = not frame.format.is_rgb and len(frame.format.components) >= 3
    return frame.colorspace in _SCALER_MATRICES or not is_yuv


def convert_to_rgb(reformatter: VideoReformatter, frame: av.VideoFrame, width: int, height: int) -> Pixels:
    """Return `frame` as 8-bit RGB pixels, scaled to `width` and `height`. The frame's matrix tag may be cleared."""
    if not has_common_matrix(frame):
        matrix_code, frame.colorspace = frame.colorspace, _UNSPECIFIED_MATRIX
        if matrix_code in ColourMatrix:  # Any other code is reserved, which players treat as unspecified.
            rgb = _apply_inverse_matrix(reformatter, frame, ColourMatrix(matrix_code), width, height)
            return np.ascontiguousarray(np.rint(rgb.clip(0, 1) * 255).astype(np.uint8).transpose(1, 2, 0))
    converted = reformatter.reformat(frame, width, height, "rgb24", src_color_range=frame.color_range, threads=1)
    return cast(Pixels, converted.to_ndarray())


def _apply_inverse_matrix(
    reformatter: VideoReformatter, frame: av.VideoFrame, matrix: ColourMatrix, width: int, height: int
) -> FloatArray:
    """Return the red, green and blue planes, with values from 0 to 1."""
    bit_depth = max(8, frame.format.components[0].bits)
    is_full_range = frame.color_range == ColorRange.JPEG
    luma, blue_chroma, red_chroma = _read_full_resolution_planes(reformatter, frame, bit_depth, width, height)
    blue_chroma, red_chroma = blue_chroma - 2 ** (bit_depth - 1), red_chroma - 2 ** (bit_depth - 1)
    if matrix in _YCGCO_EXTRA_BITS:
        samples = _invert_ycgco(luma, blue_chroma, red_chroma, is_reversible=matrix != ColourMatrix.YCGCO)
        return _normalise_samples(samples, bit_depth - _YCGCO_EXTRA_BITS[matrix], is_full_range)

    chroma_range = 2**bit_depth - 1 if is_full_range else 224 * 2 ** (bit_depth - 8)
    luma = _normalise_samples(luma, bit_depth, is_full_range)
    planes = np.stack([luma, blue_chroma / chroma_range, red_chroma / chroma_range])
    transfer = get_transfer_function(frame.color_trc)
    primaries = _BT2020_PRIMARIES if matrix == ColourMatrix.BT2020_CONSTANT_LUMINANCE else frame.color_primaries
    red_weight, blue_weight = _LUMA_WEIGHTS.get(primaries, _LUMA_WEIGHTS[_BT709_PRIMARIES])
    match matrix:
        case ColourMatrix.SMPTE2085:
            return _solve_planes(_SMPTE2085_FROM_RGB, planes)
        case ColourMatrix.CHROMATICITY_DERIVED:
            weights = np.array([red_weight, 1 - red_weight - blue_weight, blue_weight])
            red, _, blue = np.eye(3)
            rows = [weights, (blue - weights) / (2 - 2 * blue_weight), (red - weights) / (2 - 2 * red_weight)]
            return _solve_planes(rows, planes)
        case ColourMatrix.ICTCP:
            from_lms = _ICTCP_HLG_FROM_LMS if frame.color_trc == HLG_TRANSFER_CODE else _ICTCP_FROM_LMS
            return _invert_lms_encoding(planes, from_lms, _ICTCP_LMS_FROM_RGB, transfer)
        case ColourMatrix.IPT_C2:
            return _invert_lms_encoding(planes, _IPT_FROM_LMS, _IPT_LMS_FROM_RGB, transfer)
        case _:
            return _invert_constant_luminance(planes, red_weight, blue_weight, transfer)


def _read_full_resolution_planes(
    reformatter: VideoReformatter, frame: av.VideoFrame, bit_depth: int, width: int, height: int
) -> list[FloatArray]:
    """Return the three planes at `width` and `height`, with their stored integer values."""
    pixel_format, sample_type = ("yuv444p", "u1") if bit_depth == 8 else (f"yuv444p{bit_depth}le", "<u2")
    scaled = reformatter.reformat(
        frame,
        width,
        height,
        pixel_format,
        src_color_range=frame.color_range,
        dst_color_range=frame.color_range,
        threads=1,
    )
    return [
        np.frombuffer(memoryview(plane), sample_type).reshape(height, -1)[:, :width].astype(np.float32)
        for plane in scaled.planes
    ]


def _normalise_samples(samples: FloatArray, bit_depth: int, is_full_range: bool) -> FloatArray:
    """Map luma or RGB sample values to the range from 0 to 1."""
    return samples / (2.0**bit_depth - 1) if is_full_range else (samples / 2.0 ** (bit_depth - 8) - 16) / 219


def _solve_planes(matrix: ArrayLike, planes: FloatArray) -> FloatArray:
    """Multiply each pixel of `planes` by the inverse of `matrix`."""
    inverse = np.linalg.inv(np.asarray(matrix, np.float64)).astype(np.float32)
    return cast(FloatArray, np.einsum("ij,jhw->ihw", inverse, planes))


def _invert_ycgco(
    luma: FloatArray, green_chroma: FloatArray, orange_chroma: FloatArray, is_reversible: bool
) -> FloatArray:
    """Return RGB sample values. The reversible variants use integer lifting steps and twice the chroma amplitude."""
    if not is_reversible:
        red_blue_mean = luma - green_chroma
        return np.stack([red_blue_mean + orange_chroma, luma + green_chroma, red_blue_mean - orange_chroma])
    red_blue_mean = luma - np.floor(green_chroma / 2)
    blue = red_blue_mean - np.floor(orange_chroma / 2)
    return np.stack([blue + orange_chroma, red_blue_mean + green_chroma, blue])


def _invert_lms_encoding(
    planes: FloatArray, from_lms: list[list[int]], lms_from_rgb: list[list[int]], transfer: TransferFunction
) -> FloatArray:
    """Return RGB from ICtCp or IPT, which apply the transfer function to LMS cone responses."""
    linear_lms = transfer.to_linear(_solve_planes(np.array(from_lms) / 4096, planes).clip(0, 1))
    return transfer.to_signal(_solve_planes(np.array(lms_from_rgb) / 4096, linear_lms).clip(0, 1))


def _invert_constant_luminance(
    planes: FloatArray, red_weight: float, blue_weight: float, transfer: TransferFunction
) -> FloatArray:
    """Return RGB from a format whose luma is computed from linear light."""
    luma, blue_chroma, red_chroma = planes.clip(-1, 1)

    def restore_channel(chroma: FloatArray, weight: float) -> FloatArray:
        negative_extent, primary_luma = transfer.to_signal(np.array([1 - weight, weight], np.float32))
        channel: FloatArray = luma + 2 * chroma * np.where(chroma <= 0, negative_extent, 1 - primary_luma)
        return channel.clip(0, 1)

    red, blue = restore_channel(red_chroma, red_weight), restore_channel(blue_chroma, blue_weight)
    red_blue_luminance = red_weight * transfer.to_linear(red) + blue_weight * transfer.to_linear(blue)
    linear_green = (transfer.to_linear(luma.clip(0, 1)) - red_blue_luminance) / (1 - red_weight - blue_weight)
    return np.stack([red, transfer.to_signal(linear_green.clip(0, 1)), blue])

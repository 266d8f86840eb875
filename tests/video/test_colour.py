"""Frames that are encoded with the forward equations of ITU-T H.273 decode to the original colours."""

import io

import av
import numpy as np
import pytest

import lookaway
from lookaway.video import Clip, convert_to_standard_mp4
from lookaway.video.transfer_functions import get_transfer_function

COLOURS = np.array([(200, 60, 90), (70, 180, 90), (80, 90, 210), (220, 210, 120), (128, 128, 128), (0, 0, 0)])
PATCH_SIZE = 16
BT709_WEIGHTS, BT2020_WEIGHTS = (0.2126, 0.7152, 0.0722), (0.2627, 0.678, 0.0593)


def encode_non_constant_luminance(rgb, weights):
    luma = rgb @ weights
    return luma, (rgb[2] - luma) / (2 - 2 * weights[2]), (rgb[0] - luma) / (2 - 2 * weights[0])


def encode_bt2020_constant_luminance(rgb):
    transfer = get_transfer_function(14)
    luma = transfer.to_signal(transfer.to_linear(rgb) @ BT2020_WEIGHTS)
    red, _, blue = rgb - luma
    return luma, blue / (1.9404 if blue <= 0 else 1.5816), red / (1.7184 if red <= 0 else 0.9936)


def encode_via_lms(rgb, transfer_code, lms_matrix, output_matrix):
    transfer = get_transfer_function(transfer_code)
    return np.dot(output_matrix, transfer.to_signal(np.dot(lms_matrix, transfer.to_linear(rgb)) / 4096)) / 4096


def compute_samples(colour, matrix, transfer_code, is_full_range):
    """Return the three 10-bit samples that represent an 8-bit RGB `colour`."""
    rgb = colour / 255

    def quantise_values(values, bit_depth):
        return np.rint(values * (2**bit_depth - 1) if is_full_range else (219 * values + 16) * 2 ** (bit_depth - 8))

    match matrix:
        case 8:
            red, green, blue = quantise_values(rgb, 10)
            return green / 2 + (red + blue) / 4, green / 2 - (red + blue) / 4 + 512, (red - blue) / 2 + 512
        case 16 | 17:
            red, green, blue = quantise_values(rgb, 8 if matrix == 16 else 9)
            mean = blue + (red - blue) // 2
            return mean + (green - mean) // 2, green - mean + 512, red - blue + 512
        case 10 | 13:
            luma, *chroma = encode_bt2020_constant_luminance(rgb)
        case 11:
            luma, *chroma = rgb[1], (0.986566 * rgb[2] - rgb[1]) / 2, (rgb[0] - 0.991902 * rgb[1]) / 2
        case 14:
            pq_rows, hlg_rows = (
                [[6610, -13613, 7003], [17933, -17390, -543]],
                [[3625, -7465, 3840], [9500, -9212, -288]],
            )
            output_matrix = [[2048, 2048, 0], *(pq_rows if transfer_code == 16 else hlg_rows)]
            lms_matrix = [[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]
            luma, *chroma = encode_via_lms(rgb, transfer_code, lms_matrix, output_matrix)
        case 15:
            output_matrix = [[1638, 1638, 819], [18248, -19870, 1622], [3300, 1463, -4763]]
            lms_matrix = [[1747, 2169, 180], [673, 3029, 394], [50, 207, 3839]]
            luma, *chroma = encode_via_lms(rgb, transfer_code, lms_matrix, output_matrix)
        case _:
            weights = {1: BT709_WEIGHTS, 4: (0.3, 0.59, 0.11), 7: (0.212, 0.701, 0.087)}
            weights |= dict.fromkeys((9, 12), BT2020_WEIGHTS)
            luma, *chroma = encode_non_constant_luminance(rgb, weights.get(matrix, (0.299, 0.587, 0.114)))
    return quantise_values(luma, 10), *(np.array(chroma) * (1023 if is_full_range else 896) + 512)


def write_colour_patches(path, matrix, transfer_code=14, is_full_range=False, pixel_format="yuv420p10le"):
    """Write one lossless frame with a patch for each of `COLOURS`, tagged with BT.2020 primaries."""
    samples = np.array([compute_samples(colour, matrix, transfer_code, is_full_range) for colour in COLOURS])
    samples = np.rint(samples / 4).astype(np.uint8) if pixel_format == "yuv420p" else np.rint(samples).astype("<u2")
    frame = av.VideoFrame(PATCH_SIZE * len(COLOURS), PATCH_SIZE, pixel_format)
    for plane, values in zip(frame.planes, samples.T, strict=True):
        rows = np.frombuffer(plane, values.dtype).reshape(plane.height, -1)
        rows[:, : plane.width] = values.repeat(plane.width // len(COLOURS))
    with av.open(str(path), "w") as container:
        codec, options = ("libx264", {"qp": "0"}) if path.suffix == ".mp4" else ("ffv1", {})
        stream = container.add_stream(codec, 10, options)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, pixel_format
        for target in (encoder, frame):
            target.colorspace, target.color_range = matrix, 2 if is_full_range else 1
            target.color_trc, target.color_primaries = transfer_code, 9
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


def assert_colours_match(pixels, tolerance):
    assert np.abs(pixels[PATCH_SIZE // 2, PATCH_SIZE // 2 :: PATCH_SIZE] - COLOURS).max() <= tolerance


@pytest.mark.parametrize("is_full_range", [False, True])
@pytest.mark.parametrize("matrix", [1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 16, 17])
def test_tagged_matrix_decodes_to_original_colours(tmp_path, matrix, is_full_range):
    path = write_colour_patches(tmp_path / "clip.mkv", matrix, is_full_range=is_full_range)
    assert_colours_match(lookaway.read_frames(path, [0])[0], tolerance={16: 1, 17: 1}.get(matrix, 3))


@pytest.mark.parametrize(("matrix", "transfer_code"), [(14, 16), (14, 18), (15, 16)])
def test_lms_based_matrix_decodes_to_original_colours(tmp_path, matrix, transfer_code):
    path = write_colour_patches(tmp_path / "clip.mkv", matrix, transfer_code)
    assert_colours_match(lookaway.read_frames(path, [0])[0], tolerance=8)  # PQ amplifies 10-bit rounding errors.


@pytest.mark.parametrize("is_full_range", [False, True])
@pytest.mark.parametrize("matrix", [3, 8, 10])
def test_h264_with_rare_or_reserved_matrix_is_converted_for_a_judge(tmp_path, matrix, is_full_range):
    path = write_colour_patches(tmp_path / "clip.mp4", matrix, is_full_range=is_full_range, pixel_format="yuv420p")
    assert_colours_match(lookaway.read_frames(path, [0])[0], tolerance=4)
    with av.open(io.BytesIO(convert_to_standard_mp4(Clip(path)))) as container:
        assert_colours_match(next(container.decode(video=0)).to_ndarray(format="rgb24"), tolerance=8)


@pytest.mark.parametrize(
    ("transfer_code", "linear", "expected_signal"),
    [
        (1, 0.18, 0.409),
        (4, 0.5, 0.730),
        (5, 0.5, 0.781),
        (7, 0.01, 0.04),
        (8, 0.3, 0.3),
        (9, 0.1, 0.5),
        (10, 0.1, 0.6),
        (13, 0.214, 0.5),
        (16, 0.01, 0.508),
        (17, 1, 0.967),
        (18, 0.265, 0.75),
    ],
)
def test_transfer_function_matches_reference_value_and_inverts(transfer_code, linear, expected_signal):
    transfer = get_transfer_function(transfer_code)
    assert transfer.to_signal(np.array(linear)) == pytest.approx(expected_signal, abs=0.001)
    signals = np.linspace(0.01, 0.96, 50)
    assert transfer.to_signal(transfer.to_linear(signals)) == pytest.approx(signals, abs=0.001)

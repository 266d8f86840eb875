import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates
from support.clips import render_camera_path, write_test_video

from lookaway.perception.measurement import run_measurements
from lookaway.perception.warp import WarpError, compute_warp_error
from lookaway.video import Clip, open_video


@given(st.integers(0, 10**6), st.floats(0.1, 3))
def test_warp_error_matches_a_bilinear_reference_implementation(seed, flow_deviation):
    rng = np.random.default_rng(seed)
    before, after = rng.integers(0, 256, (2, 12, 16, 3), np.uint8)
    # Round to multiples of 1/32, the subpixel resolution of OpenCV 4.
    forward, backward = np.float32(np.round(rng.normal(0, flow_deviation, (2, 12, 16, 2)) * 32) / 32)
    coordinates = np.indices((12, 16)) + forward.transpose(2, 0, 1)[::-1]
    warped, warped_backward = (
        np.stack(
            [map_coordinates(plane, coordinates, float, 1, "nearest") for plane in image.transpose(2, 0, 1)], axis=2
        )
        for image in (after, backward)
    )
    is_consistent = ((forward + warped_backward) ** 2).sum(2) <= 0.01 * (
        (forward**2).sum(2) + (warped_backward**2).sum(2)
    ) + 0.5
    expected = (
        pytest.approx((((before - warped) / 255) ** 2)[is_consistent].mean(), rel=1e-4) if is_consistent.any() else None
    )
    assert compute_warp_error(before, after, forward, backward) == expected


def test_warp_error_is_low_for_smooth_motion_and_high_for_flicker(tmp_path):
    frames = [cv2.GaussianBlur(frame, (0, 0), 1) for frame in render_camera_path("W")[:3]]
    clips = {"smooth": frames, "flicker": [frames[0], cv2.add(frames[1], 20.0), frames[2]], "single_frame": frames[:1]}
    smooth, flicker, single_frame = (
        run_measurements(open_video(Clip(write_test_video(tmp_path / f"{name}.mp4", clip))), [WarpError()])[0]
        for name, clip in clips.items()
    )
    assert smooth.value < 0.5 and flicker.value == pytest.approx(1000 * (20 / 255) ** 2, rel=0.2)
    assert (single_frame.value, single_frame.pairs_used) == (None, 0)

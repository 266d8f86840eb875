from dataclasses import dataclass

import numpy as np
import pytest
from support.clips import create_indexed_frames, render_camera_path

from lookaway.perception.activity import Activity
from lookaway.perception.flow import DynamicDegree, MotionSignals
from lookaway.perception.measurement import MeasurementFailure, SegmentMeasurement, run_measurements
from lookaway.perception.pixels import Flickering, FrameSimilarity, Snapshots
from lookaway.perception.poses import CameraPoses
from lookaway.video import Clip, open_video, write_video

PORTABLE_MEASUREMENTS = [
    Flickering(),
    DynamicDegree(),
    Activity(),
    FrameSimilarity(),
    MotionSignals(),
    CameraPoses(),
    Snapshots(12, 512, 76),
]


@pytest.fixture
def measure_frames(tmp_path):
    def encode_and_measure(frames, *measurements, fps=12, crf=18):
        write_video(tmp_path / "a.mp4", frames, fps, crf=crf)
        return run_measurements(open_video(Clip(tmp_path / "a.mp4")), measurements)

    return encode_and_measure


def test_flickering_samples_at_10_fps(measure_frames):
    (flicker,) = measure_frames(create_indexed_frames(30), Flickering(), fps=30)
    assert flicker.frames_used == 10
    assert flicker.value == pytest.approx(1 - 24 / 255, abs=0.002)


@pytest.mark.parametrize(("shift_pixels", "expected"), [(0, 0), (2, 0), (5, 1)])
def test_dynamic_threshold_is_6_256ths_of_the_short_side(measure_frames, shift_pixels, expected):
    frames = [np.roll(render_camera_path("stay")[0], shift_pixels * step, axis=1) for step in range(17)]
    early_stopped, complete = measure_frames(frames, DynamicDegree(), DynamicDegree(with_margin=True), fps=8)
    assert early_stopped.value == complete.value == expected
    assert early_stopped.examined_pairs < complete.examined_pairs == 16
    assert complete.margin == pytest.approx(shift_pixels / (6 * 144 / 256), abs=0.2)


@pytest.mark.long
def test_readings_from_a_shared_decode_equal_those_from_separate_decodes(measure_frames):
    measurements = [
        *PORTABLE_MEASUREMENTS,
        SegmentMeasurement(DynamicDegree(), 1, 2),
        SegmentMeasurement(Flickering(), 1, 2),
    ]
    assert measure_frames(render_camera_path("W left"), *measurements) == [
        measure_frames(render_camera_path("W left"), measurement)[0] for measurement in measurements
    ]


@pytest.mark.parametrize(
    "frames",
    [
        create_indexed_frames(1),
        create_indexed_frames(2, (2, 2)),
        create_indexed_frames(3, (600, 4)),
        render_camera_path("W")[:1],
    ],
)
def test_measurements_succeed_on_minimal_videos(measure_frames, frames):
    assert not [
        reading for reading in measure_frames(frames, *PORTABLE_MEASUREMENTS) if isinstance(reading, MeasurementFailure)
    ]


def test_failing_measurement_does_not_affect_the_others(measure_frames):
    @dataclass(frozen=True)
    class FailingMeasurement(Flickering):
        def meter(self, span):
            yield 1
            raise KeyError("lost")

    failure, flicker = measure_frames(create_indexed_frames(5), FailingMeasurement(), Flickering())
    assert failure == MeasurementFailure("FailingMeasurement failed: KeyError: 'lost'")
    assert flicker.frames_used == 5


def build_static_videos():
    static = render_camera_path("stay stay")
    blanked = static.copy()
    blanked[3::5] = 0
    faded = (static * np.linspace(1, 0, len(static))[:, None, None, None]).astype(np.uint8)
    noisy = (static + np.random.default_rng(0).normal(0, 3, static.shape)).clip(0, 255).astype(np.uint8)
    watermarked = blanked.copy()
    watermarked[:, 130:138, 200:240] = 255
    return {"plain": static, "watermarked": watermarked, "blanked": blanked, "faded": faded, "noisy": noisy}


@pytest.mark.parametrize("kind", ["plain", "watermarked", "blanked", "faded", "noisy"])
def test_static_video_is_frozen_despite_watermarks_blank_frames_fades_and_noise(measure_frames, kind):
    (activity,) = measure_frames(build_static_videos()[kind], Activity(), crf=23)
    assert activity.frozen and not activity.view_left
    assert kind == "watermarked" or not activity.cuts
    assert kind == "faded" or activity.blank_frames == (5 if kind in ("blanked", "watermarked") else 0)


def test_video_with_a_small_moving_object_is_not_frozen(measure_frames):
    frames = render_camera_path("stay").copy()
    for step, frame in enumerate(frames):
        frame[60:66, 20 + step : 26 + step] = 255
    (activity,) = measure_frames(frames, Activity())
    assert not activity.frozen and not activity.view_left


def test_video_with_only_a_colour_change_is_not_frozen(measure_frames):
    frames = render_camera_path("stay").copy()
    frames[:6, 40:80, 40:80], frames[6:, 40:80, 40:80] = (255, 0, 0), (0, 130, 0)
    assert not measure_frames(frames, Activity())[0].frozen


def test_moving_object_on_a_uniform_background_is_neither_blank_nor_frozen(measure_frames):
    frames = np.full((12, 144, 256, 3), 40, np.uint8)
    for step, frame in enumerate(frames):
        frame[60:76, 20 + 4 * step : 36 + 4 * step] = 255
    (activity,) = measure_frames(frames, Activity())
    assert not activity.frozen and not activity.blank_frames


def test_cut_detection_reports_a_splice_but_not_a_fast_pan(measure_frames):
    (spliced,) = measure_frames([*render_camera_path("W"), *render_camera_path("W", seed=9)], Activity())
    assert spliced.cuts == [pytest.approx(13 / 12, abs=0.001)]
    for frames in (
        render_camera_path("left left", frames_per_move=5),
        np.repeat(render_camera_path("left left", frames_per_move=5), 3, axis=0),
    ):
        (pan,) = measure_frames(frames, Activity())
        assert pan.cuts == [] and pan.view_left

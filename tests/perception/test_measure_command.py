import json
import re
from pathlib import Path

import pytest
from support import tiny_networks
from support.clips import create_indexed_frames, render_camera_path, write_test_video
from support.dataset import run_cli

import lookaway
from lookaway.perception import amt, clip_model, hpsv3, model_registry, musiq, raft
from lookaway.perception.measurement import run_measurements
from lookaway.perception.metrics import list_metric_names, load_metric
from lookaway.video import Clip, open_video

DOCUMENTATION_PATH = Path(__file__).parents[2] / "docs" / "measure.md"
PLUGIN_SOURCE = """
from dataclasses import dataclass

from lookaway.perception.measurement import Measurement, Meter, Reading
from lookaway.perception.metrics import VideoMetric

class Level(Reading):
    value: float

@dataclass(frozen=True)
class FirstLevel(Measurement[Level]):
    method = "mean grey level of the first frame"

    def meter(self, span) -> Meter[Level]:
        return Level(value=(yield span.frames[0]).grey.mean())

FIRST_LEVEL = VideoMetric(description="Grey level [/of] the first frame", create_measurement=FirstLevel)
"""
PLUGIN_ENTRY_POINTS = """
[lookaway.metrics]
first_level = acme_metrics:FIRST_LEVEL
wrong_type = acme_metrics:FirstLevel
missing_module = acme_missing:METRIC
"""


def test_measure_prints_one_json_line_per_video_and_reports_unreadable_videos(tmp_path):
    valid_path = write_test_video(tmp_path / "good.mp4", create_indexed_frames(10))
    (tmp_path / "empty.mp4").touch()
    result = run_cli(
        "measure", tmp_path / "empty.mp4", valid_path, tmp_path / "no.mp4", "--metrics", "flickering, frozen", "--json"
    )
    (line,) = map(json.loads, result.stdout.splitlines())
    assert line.pop("metrics") == {"flickering": pytest.approx(1 - 8 / 255, abs=0.002), "frozen": 1}
    assert line.pop("methods").keys() == {"flickering", "frozen"}
    assert line == {"video": str(valid_path), "width": 64, "height": 48, "frame_count": 10, "duration": 1}
    assert result.returncode == 1
    assert "empty.mp4: the file is empty" in result.stderr and "no.mp4: no such file" in result.stderr


def test_misspelled_metric_error_suggests_the_closest_name():
    with pytest.raises(lookaway.UsageError, match="Did you mean flickering"):
        lookaway.measure("a.mp4", "flicker")


def test_metrics_without_networks_have_the_expected_values(tmp_path):
    path = write_test_video(
        tmp_path / "a.mp4",
        [
            *render_camera_path("W"),
            *render_camera_path("W", seed=9),
            *[render_camera_path("W", seed=9)[-1]] * 4,
            0 * render_camera_path("W")[0],
        ],
    )
    (result,) = lookaway.measure(path, [name for name in list_metric_names() if not load_metric(name).models])
    values = result.metrics
    assert (values["cuts"], values["blank_frames"], values["frozen"]) == (1, 1, 0)
    assert values["static_fraction"] == pytest.approx(5 / 30)
    assert 0 < values["mean_frame_diff"] < values["peak_frame_diff"] < 1 and values["portable_warp_error"] > 0
    assert result.warnings is None


def test_undefined_value_is_an_error_of_that_video_only(tmp_path):
    paths = [
        write_test_video(tmp_path / f"{frame_count}.mp4", create_indexed_frames(frame_count)) for frame_count in (1, 2)
    ]
    one_frame, two_frames = lookaway.measure(paths, "portable_warp_error")
    assert one_frame.error == f"{paths[0]}: portable_warp_error is undefined for this 1-frame video"
    assert two_frames.metrics["portable_warp_error"] == pytest.approx(1000 * (8 / 255) ** 2, rel=0.3)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"metrics": " , "}, "metrics must name at least one of: aesthetic"),
        ({"weights_root": "."}, "--weights-root has no effect, because none of flickering, dynamic"),
        ({"allow_unknown_weights": True}, "--allow-unknown-weights has no effect"),
        ({"metrics": "smoothness", "weights_root": "missing"}, "--weights-root must be an existing directory"),
    ],
)
def test_invalid_options_are_rejected(options, expected_message):
    with pytest.raises(lookaway.UsageError, match=expected_message):
        lookaway.measure("a.mp4", **options)


def test_missing_extra_error_names_the_metric(monkeypatch):
    monkeypatch.setattr(type(model_registry.AMT.extra), "find_missing_modules", lambda _: ["vbench"])
    with pytest.raises(lookaway.LookawayError, match="the metric smoothness needs the `noncommercial` extra"):
        lookaway.measure("a.mp4", "flickering,smoothness")


def test_list_prints_exactly_the_documented_metrics():
    result = run_cli("measure", "--list", "--json")
    entries = {entry.pop("name"): entry for entry in map(json.loads, result.stdout.splitlines())}
    assert result.returncode == 0
    assert entries.keys() == set(re.findall(r"^\| `(\w+)` \|", DOCUMENTATION_PATH.read_text(), re.MULTILINE))
    assert entries["warp_error"].pop("description").endswith("RAFT optical flow")
    assert entries["warp_error"] == {"higher_is_better": False, "models": ["RAFT Things"], "extras": ["models"]}


def test_plugin_metric_is_listed_and_measured_despite_invalid_entry_points(tmp_path, monkeypatch):
    (tmp_path / "acme_metrics.py").write_text(PLUGIN_SOURCE)
    (metadata_directory := tmp_path / "acme_metrics-1.0.dist-info").mkdir()
    (metadata_directory / "METADATA").write_text("Name: acme-metrics\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(PLUGIN_ENTRY_POINTS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("COLUMNS", "200")

    listing = run_cli("measure", "--list")
    assert re.search(r"first_level +Grey level \[/of\] the first frame +neither", listing.stdout)
    assert listing.returncode == 1 and "wrong_type must be a VideoMetric" in listing.stderr
    assert "missing_module cannot be loaded: No module named 'acme_missing'" in listing.stderr
    result = run_cli(
        "measure", write_test_video(tmp_path / "a.mp4", create_indexed_frames(3)), "--metrics", "first_level", "--json"
    )
    assert json.loads(result.stdout)["metrics"] == {"first_level": pytest.approx(10, abs=2)}


@pytest.mark.models
def test_network_metrics_equal_their_measurements_and_report_unknown_weights(tmp_path):
    path = write_test_video(tmp_path / "a.mp4", render_camera_path("W")[:3])
    root = tmp_path / "weights"

    def create_weights(*networks):
        return [tiny_networks.create_weights(root, network) for network in networks]

    aesthetic_weights = create_weights(model_registry.CLIP_L14, model_registry.AESTHETIC_HEAD)
    measurements = {
        "aesthetic": clip_model.AestheticQuality(*aesthetic_weights),
        "harnesseval_aesthetic": clip_model.AestheticQuality(*aesthetic_weights, 2),
        "imaging": musiq.ImagingQuality(*create_weights(model_registry.MUSIQ_SPAQ)),
        "harnesseval_imaging": musiq.ImagingQuality(*create_weights(model_registry.MUSIQ_KONIQ), 2),
        "smoothness": amt.Smoothness(*create_weights(model_registry.AMT)),
        "harnesseval_smoothness": amt.Smoothness(*create_weights(model_registry.AMT), 10),
        "raft_dynamic": raft.RaftDynamic(*create_weights(model_registry.RAFT)),
        "hpsv3": hpsv3.HumanPreference(*create_weights(model_registry.HPSV3, model_registry.HPSV3_BASE)),
        "background": clip_model.BackgroundConsistency(*create_weights(model_registry.CLIP_B32)),
    }
    tiny_networks.save_networks(root, model_registry.PLAUSIBILITY)
    with pytest.raises(lookaway.LookawayError, match=r"(?s)AMT-S: .*--allow-unknown-weights"):
        lookaway.measure(path, "smoothness", weights_root=root)

    metric_names = ",".join([*measurements, "plausibility"])
    options = ["--weights-root", root, "--allow-unknown-weights", "--device", "cpu", "--json"]
    result = run_cli("measure", path, "--metrics", metric_names, *options)
    assert result.returncode == 0, result.stderr
    output = json.loads(result.stdout)
    readings = dict(
        zip(measurements, run_measurements(open_video(Clip(path)), list(measurements.values())), strict=True)
    )
    assert 1 <= output["metrics"].pop("plausibility") <= 5
    assert output["metrics"].pop("background") == pytest.approx(readings.pop("background").consistency)
    assert output["metrics"] == pytest.approx({name: reading.value for name, reading in readings.items()}, abs=1e-5)
    assert any("AMT-S" in warning for warning in output["warnings"]) and "AMT-S" in result.stderr

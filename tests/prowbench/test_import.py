"""Importing the tracks and camera trajectories of an upstream run."""

import json
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support.dataset import write_json
from support.prowbench import GLANCE_VIEW, edit_json, write_oracle_run
from support.worlds import get_raw_scores

import lookaway
from lookaway.suites.prowbench.alignment import Alignment, VideoGeometry
from lookaway.suites.prowbench.camera import Trajectory, compute_camera_errors, get_true_trajectory
from lookaway.suites.prowbench.dataset import DatasetOptions, find_dataset
from lookaway.suites.prowbench.ground_truth import read_ground_truths
from lookaway.suites.prowbench.importer import read_tracks
from lookaway.suites.prowbench.matching import is_substring_match, is_word_match
from lookaway.suites.prowbench.trajectories import read_trajectory
from lookaway.suites.prowbench.view_result import ViewResult
from lookaway.world.geometry import compose_transform

TRACKS_FILE, TRAJECTORY_FILE = "preds/glance__look-away__white.json", "camera_traj/glance__look-away__white.txt"


@pytest.fixture
def run_directory(single_view_dataset, tmp_path):
    return write_oracle_run(single_view_dataset, tmp_path / "run")


@pytest.fixture
def import_run(single_view_dataset, run_directory, tmp_path):
    return lambda **options: lookaway.import_results(
        "prowbench", run_directory, tasks=single_view_dataset, out=tmp_path / "out", **options
    )


def edit_samples(run_directory, change):
    path = run_directory / "samples.jsonl"
    change(samples := list(map(json.loads, path.read_text().splitlines())))
    path.write_text("\n".join(map(json.dumps, samples)))


def test_exact_boxes_and_poses_have_perfect_scores(import_run):
    scorecard = import_run()
    values = get_raw_scores(scorecard)
    assert scorecard.ok and not any(case.failed_metrics for case in scorecard.cases)
    assert [values[name] for name in ("iou", "re_iou", "miss", "rot", "drift")] == pytest.approx(
        [1, 1, 0, 0, 0], abs=1e-4
    )
    assert values["silhouette_iou"] < 0.8, "the silhouettes of a render cannot reach an iou of 1"
    assert scorecard.metrics.per_metric["trans"].flags == ["still_camera"]


def test_integer_fields_accept_float_literals(run_directory, import_run):
    for path in (run_directory / "samples.jsonl", *run_directory.glob("preds/*")):
        path.write_text(re.sub(r'(": \d+)([,}])', r"\1.0\2", path.read_text()))
    scorecard = import_run()
    assert scorecard.ok and get_raw_scores(scorecard)["iou"] == pytest.approx(1)


@pytest.mark.parametrize(
    "change",
    [
        list.pop,
        lambda samples: samples[1].update(frame_count=8),
    ],
    ids=["missing", "too short"],
)
def test_missing_or_invalid_sample_counts_as_the_worst_value(run_directory, import_run, change):
    edit_samples(run_directory, change)
    scorecard = import_run()
    (scored_case, failed_case), rows = scorecard.cases, scorecard.metrics.per_metric
    assert not scorecard.ok and failed_case.model_failure and failed_case.corrected_score == 0
    assert {"iou", "visible_iou", "re_iou", "rot"} <= set(failed_case.failed_metrics)
    assert (rows["iou"].raw_score, rows["iou"].corrected_score) == pytest.approx((1, scored_case.corrected_score / 2))
    assert (rows["rot"].raw_score, rows["rot"].corrected_score) == pytest.approx((0, 90), abs=1e-3)


def test_sample_with_an_invalid_crop_is_a_gap(run_directory, import_run):
    edit_samples(run_directory, lambda samples: samples[1].update(crop_xywh=[0, 0, 999, 9]))
    scorecard = import_run()
    assert not scorecard.ok and (scorecard.cases[1].model_failure, scorecard.cases[1].failed_metrics) == (None, [])


def test_repeated_sample_affects_only_its_view(run_directory, import_run):
    edit_samples(run_directory, lambda samples: samples.append(samples[1]))
    scorecard = import_run()
    iou = scorecard.metrics.per_metric["iou"]
    assert (iou.sample_count, iou.expected_count) == (1, 2) and scorecard.run.error.startswith(GLANCE_VIEW)


def test_sample_of_an_unknown_view_is_reported_and_the_others_are_scored(run_directory, import_run):
    edit_samples(run_directory, lambda samples: samples.append(samples[1] | {"episode": "other"}))
    scorecard = import_run()
    assert "other/look-away" in scorecard.run.error and scorecard.metrics.per_metric["iou"].sample_count == 2


def test_samples_of_two_models_are_rejected(run_directory, import_run):
    edit_samples(run_directory, lambda samples: [sample.update(method=sample["episode"]) for sample in samples])
    with pytest.raises(lookaway.LookawayError, match="one `method`, got behind-a-wall, glance"):
        import_run()


def test_removing_an_inaccurate_track_improves_the_raw_cerr_but_not_the_corrected_cerr(run_directory, import_run):
    def list_detections(data):
        return [detection for frame in data["frames"] for detection in frame["detections"]]

    def shift_first_track(data):
        for detection in list_detections(data):
            if detection["track_id"] == 0:
                detection["box"] = np.add(detection["box"], (0, 12, 0, 12)).tolist()

    def remove_first_track(data):
        for frame in data["frames"]:
            frame["detections"] = [detection for detection in frame["detections"] if detection["track_id"] != 0]

    path = run_directory / "preds/behind-a-wall__static__white.json"
    edit_json(path, shift_first_track)
    shifted = import_run().metrics.per_metric["cerr"]
    edit_json(path, remove_first_track)
    removed = import_run().metrics.per_metric["cerr"]
    assert removed.raw_score < shifted.raw_score and removed.corrected_score > shifted.corrected_score + 0.1


def test_tracks_that_start_on_the_true_box_count_in_the_raw_iou_only(run_directory, import_run):
    path = run_directory / TRACKS_FILE
    path.write_text(re.sub(r'"track_id": (\d+)', lambda match: f'"track_id": {1001 + int(match[1])}', path.read_text()))
    scorecard = import_run()
    assert (scorecard.cases[1].score, scorecard.cases[1].corrected_score) == pytest.approx((1, 0))
    assert scorecard.metrics.per_metric["iou"].flags == ["seeded"]


def get_first_detections(data):
    return data["frames"][0]["detections"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data["frames"].append(data["frames"][0]), "frame 0 is listed twice"),
        (lambda data: get_first_detections(data).append(get_first_detections(data)[0]), "a track id is used twice"),
        (lambda data: get_first_detections(data)[0].update(box=[50, 50, 10, 90]), "empty box"),
        (lambda data: data.update(fps=30), "its fps is 30"),
    ],
)
def test_invalid_prediction_file_is_a_gap_in_the_tracking_metrics_only(run_directory, import_run, change, message):
    edit_json(path := run_directory / TRACKS_FILE, change)
    scorecard = import_run()
    assert not scorecard.ok and str(path) in scorecard.run.error and message in scorecard.run.error
    assert [scorecard.metrics.per_metric[name].sample_count for name in ("iou", "rot")] == [1, 2]
    assert scorecard.cases[1].failed_metrics == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda poses: poses * (16, *[1] * 7), "covers 0 to 79 s"),
        (lambda poses: poses[[0, 56]], "covers 0 to 3.5 s"),
        (lambda poses: poses + 1.7e9 * np.eye(8)[0], "seconds from the video's start"),
    ],
    ids=["frame numbers", "two poses", "Unix time"],
)
def test_trajectory_times_that_do_not_match_the_video_are_rejected(run_directory, import_run, change, message):
    path = run_directory / TRAJECTORY_FILE
    np.savetxt(path, change(np.loadtxt(path)))
    assert message in import_run().run.error


def test_poses_in_opencv_axes_are_flagged(run_directory, import_run):
    poses = np.loadtxt(path := run_directory / TRAJECTORY_FILE)
    poses[:, 4:] = (Rotation.from_quat(poses[:, 4:]) * Rotation.from_euler("x", np.pi)).as_quat()
    np.savetxt(path, poses)
    assert import_run().metrics.per_metric["rot"].flags == ["axes"]


@pytest.fixture(scope="module")
def alignment(single_view_dataset):
    dataset = find_dataset(single_view_dataset, DatasetOptions())
    ((_, truth),) = read_ground_truths(dataset.views[1:])
    return Alignment.from_record(truth)


@given(st.floats(0.1, 120), st.integers(1, 700))
def test_video_is_accepted_only_if_it_reaches_the_last_instant(alignment, fps, frame_count):
    try:
        video_alignment = Alignment(alignment.truth, VideoGeometry(16, 9, fps, frame_count))
    except lookaway.LookawayError:
        assert frame_count / fps < 5
    else:
        assert frame_count / fps >= 4.875
        assert np.abs(video_alignment.video_frames / fps - video_alignment.times).max() <= 1 / fps


@given(st.integers(0, 150), st.integers(0, 80), st.integers(20, 170), st.integers(20, 100))
def test_crop_never_removes_a_visible_box(alignment, left, top, width, height):
    cropped = Alignment(alignment.truth, VideoGeometry(64, 36, 16, 80, (left, top, width, height)))
    record_boxes = cropped.visible_boxes * ((width, height) * 2) + (left, top) * 2
    np.testing.assert_allclose(record_boxes, alignment.visible_boxes * alignment.video_size, atol=1e-6)


TUM_FIELDS = st.sampled_from(["0", "1", "-1", "0.5", "5", "nan", "inf", "1e308", "x", "#"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(TUM_FIELDS, min_size=7, max_size=8).map(" ".join), max_size=4).map("\n".join))
def test_any_tum_text_gives_finite_values_or_an_error_that_names_the_file(alignment, tmp_path, text):
    (path := tmp_path / "trajectory.txt").write_text(text)
    try:
        errors = compute_camera_errors(get_true_trajectory(alignment), read_trajectory(path, alignment))
    except lookaway.LookawayError as error:
        assert str(path) in str(error)
    else:
        assert np.isfinite(list(errors.values())).all()


COORDINATES = st.sampled_from([0, 1e-300, 0.5, 90, 200.0, -9e8, 9e8, 1e308])
DETECTIONS = st.fixed_dictionaries(
    {
        "track_id": st.sampled_from([0, 1.0, 1001, "1", 10**19]),
        "label": st.sampled_from([None, "", " ", "person"]),
        "box": st.tuples(*[COORDINATES] * 4).map(sorted),
    }
)
PREDICTED_FRAMES = st.fixed_dictionaries({"frame": st.integers(-1, 80), "detections": st.lists(DETECTIONS, max_size=2)})


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(PREDICTED_FRAMES, max_size=3))
def test_any_predictions_give_scores_in_range_or_an_error_that_names_the_file(alignment, tmp_path, frames):
    path, result = tmp_path / "tracks.json", ViewResult(alignment.truth.view)
    write_json(path, {"width": 320, "height": 180, "fps": 16, "frame_count": 80, "frames": frames})
    with result.capture_error("tracks"):
        result.score_tracks(alignment, read_tracks(path, alignment))
        assert np.isfinite(list(result.values.values())).all()
        fraction_ids = ("iou", "miss", "re_iou", "visible_iou", "visible_cerr", "visible_miss")
        assert all(0 <= result.values[metric_id] <= 1 for metric_id in fraction_ids)
    assert all(str(path) in message for message in result.evidence_errors.values())


@given(st.tuples(*[st.floats(-3, 3)] * 3), st.tuples(*[st.floats(-99, 99)] * 3), st.floats(0.01, 100))
def test_trajectory_origin_and_scale_affect_only_depth_trans(rotation_vector, translation, scale):
    times = np.linspace(0, 1, 9)[:, None]
    true_poses = compose_transform(Rotation.from_rotvec(times * (0, 1, 0)).as_matrix(), times * (1, 0, -3))
    scaled_poses = compose_transform(true_poses[:, :3, :3], scale * true_poses[:, :3, 3])
    estimated_poses = compose_transform(Rotation.from_rotvec(rotation_vector).as_matrix(), translation) @ scaled_poses
    errors = compute_camera_errors(Trajectory(true_poses, 2), Trajectory(estimated_poses, 2))
    assert [errors[name] for name in ("rot", "trans", "cammc")] == pytest.approx([0, 0, 0], abs=1e-4)
    assert errors["depth_trans"] == pytest.approx(abs(scale - 1) * np.sqrt(10) / 4, abs=1e-6)


def test_word_match_is_symmetric_and_rejects_substrings():
    label_pairs = [("car", "cart"), ("fish", "fishing-rod"), ("vehicle", "car"), ("Person", "Old Woman")]
    assert [is_substring_match(*pair) for pair in label_pairs] == [True, True, False, True]
    assert [is_word_match(*pair) for pair in label_pairs] == [False, False, True, True]

"""The metrics and the judge's frames match the values that PROWBench's code computed for synthetic cases."""

import json

import numpy as np
import pytest
from support.worlds import GOLDEN_DIRECTORY, load_golden_values, needs_golden

import lookaway
from lookaway.suites.prowbench import frame_selection, matching, reappearance
from lookaway.suites.prowbench.alignment import Alignment, VideoGeometry
from lookaway.suites.prowbench.dataset import DatasetOptions, find_dataset
from lookaway.suites.prowbench.ground_truth import read_ground_truths
from lookaway.suites.prowbench.importer import read_tracks
from lookaway.suites.prowbench.protocol import read_protocol

pytestmark = needs_golden
CASES = load_golden_values()["cases"]


def format_case_id(case):
    return "-".join([case["dataset"], case["method"], case["sample_id"].split("/")[1], case["first_person_filter"]])


def get_settings(case):
    return {key: case[key] for key in ("entities", "first_person_filter")}


def get_directories(case):
    return GOLDEN_DIRECTORY / "data" / case["dataset"], GOLDEN_DIRECTORY / "runs" / case["dataset"] / case["method"]


def read_json_lines(path):
    return list(map(json.loads, path.read_text().splitlines()))


def assert_matches_reference(actual, reference):
    """Compare nested values. `actual` may have more keys, and the `state` entries are compared separately."""
    if isinstance(reference, dict):
        for key in reference.keys() - {"state"}:
            assert_matches_reference(actual[key], reference[key])
    elif isinstance(reference, list):
        for actual_item, reference_item in zip(actual, reference, strict=True):
            assert_matches_reference(actual_item, reference_item)
    else:
        assert actual == pytest.approx(reference, abs=1e-5)


def load_case(case):
    tasks, run_directory = get_directories(case)
    dataset, sample_id = find_dataset(tasks, DatasetOptions(**get_settings(case))), case["sample_id"]
    truth = next(truth for view, truth in read_ground_truths(dataset.views) if sample_id.startswith(view.id))
    sample = next(row for row in read_json_lines(run_directory / "samples.jsonl") if row["sample_id"] == sample_id)
    geometry = VideoGeometry(
        *(sample[key] for key in ("width", "height", "fps", "frame_count")), tuple(sample["crop_xywh"])
    )
    alignment = Alignment(truth, geometry)
    return dataset, alignment, read_tracks(run_directory / "preds" / f"{sample_id.replace('/', '__')}.json", alignment)


@pytest.mark.parametrize("case", CASES, ids=format_case_id)
def test_import_matches_the_reference_values(case, tmp_path):
    tasks, run_directory = get_directories(case)
    scorecard = lookaway.import_results("prowbench", run_directory, tasks=tasks, out=tmp_path, **get_settings(case))
    records = read_json_lines(tmp_path / "per_case_metrics.jsonl")
    record = next(record for record in records if case["sample_id"].startswith(record["case_id"]))
    for metric_id, value in case["row"].items():
        assert record["metrics"][metric_id] == pytest.approx(value, abs=1e-4 if metric_id == "rot" else 1e-5), metric_id
    assert_matches_reference(record["per_entity"], case["per_entity"])
    assert record["per_entity"].keys() == case["per_entity"].keys()
    assert_matches_reference(record["return_events"], case["return_events"])
    assert record["n_tracks"] == case["entity"]["n_tracks"]
    assert record["unassigned_tracks"] == case["entity"]["unassigned_tracks"]
    tracked_iou = np.mean([event["tracked_iou"] for event in record["return_events"]])
    assert tracked_iou == pytest.approx(case["memory"]["tracked_reappear_iou"], abs=1e-5)
    # Three of the runs have only one of the dataset's two views.
    assert scorecard.ok == (case["method"] == "noisy" or case["dataset"] == "long")


@pytest.mark.parametrize("case", CASES, ids=format_case_id)
def test_reappearing_people_have_the_reference_states_frames_and_zoom_boxes(case):
    _, alignment, tracks = load_case(case)
    assignment = matching.assign_to_published_boxes(alignment, tracks)
    for event, reference in zip(reappearance.find_reappearances(alignment), case["return_events"], strict=True):
        assert (event.entity.label == "person") == ("state" in reference)
        if state := reference.get("state"):
            boxes = reappearance.find_matching_boxes(event, alignment, tracks, assignment)
            assert event.compute_states(alignment) == (state["before"], state["after"])
            assert bool(len(boxes)) == state["judgeable"]
            if state.get("frames"):
                span, geometry = (event.return_time, event.return_time + reappearance.STATE_SECONDS), alignment.geometry
                window = frame_selection.build_window(alignment, *span, frame_selection.STATE_FRAME_COUNT)
                zoom_box = frame_selection.compute_zoom_box(
                    boxes * alignment.video_size, geometry.width, geometry.height
                )
                assert (list(window.frame_indices), list(zoom_box)) == (state["frames"], state["zoom_box_video_px"])


@pytest.mark.parametrize("case", [case for case in CASES if "isr_plan" in case], ids=format_case_id)
def test_event_and_segment_questions_have_the_reference_windows_frames_and_zoom_boxes(case):
    dataset, alignment, _ = load_case(case)
    view = alignment.truth.view
    protocol = read_protocol(view.group, dataset.views, None)
    windows_by_plan = {
        "isr_plan": [
            frame_selection.build_event_window(alignment, protocol, event) for event in protocol.get_events(view)
        ],
        "lra_plan": frame_selection.build_segment_windows(alignment, protocol.get_timeline(view)).values(),
    }
    for plan_name, judge_windows in windows_by_plan.items():
        actual = [
            {
                "window": (window.start, window.end),
                "frames": window.frame_indices,
                "zoom_box_source_px": window.zoom_box,
            }
            for window in judge_windows
        ]
        references = [{key: entry[key] for key in entry.keys() - {"name"}} for entry in case[plan_name]]
        assert_matches_reference(actual, references)


def test_corrected_iou_excludes_the_invisible_wearer_of_a_first_person_camera(tmp_path):
    run_directory, settings = (
        GOLDEN_DIRECTORY / "runs/long/oracle-no-wearer",
        {"entities": "dynamic", "first_person_filter": "off"},
    )
    scorecard = lookaway.import_results(
        "prowbench", run_directory, tasks=GOLDEN_DIRECTORY / "data/long", out=tmp_path, **settings
    )
    iou = scorecard.metrics.per_metric["iou"]
    assert (iou.raw_score, iou.corrected_score) == pytest.approx((5 / 6, 1), abs=1e-5)
    assert scorecard.metrics.beside[-1].metric_id == "iou_25_30s"

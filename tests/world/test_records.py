import gzip
import json
import shutil

import numpy as np
import pytest
from support.worlds import (
    FORMAT_1_DATASET,
    GOLDEN_DIRECTORY,
    REFERENCE_DIRECTORY,
    load_golden_values,
    needs_golden,
    simulate_episode,
)

from lookaway import LookawayError
from lookaway.scenes import read_record, save_record
from lookaway.world import cameras
from lookaway.world.primitives import parse_hex_colour
from lookaway.world.record import (
    CameraTrack,
    Entity,
    compute_ground_truth_boxes,
    compute_phase_spans,
    project_boxes,
    serialise_record,
)
from lookaway.world.record.writer import compute_projections
from lookaway.world.render.render_modes import compute_identity_colour


@needs_golden
@pytest.mark.parametrize("name", load_golden_values()["views"])
def test_projected_boxes_match_prowbench_reference(name):
    dataset, episode, camera = name.split("/")
    record, expected_view = (
        read_record(GOLDEN_DIRECTORY / "data" / dataset / "episodes" / episode),
        load_golden_values()["views"][name],
    )
    assert [tuple(run) for run in compute_phase_spans(record.phases)] == [
        tuple(phase.values()) for phase in expected_view["phases"]
    ]
    for entity, grid in expected_view["grid_boxes"].items():
        boxes = compute_ground_truth_boxes(record, record.entities[entity], record.cameras[camera])
        assert (~np.isnan(boxes[:, 0])).sum() == expected_view["visible_frame_count"][entity]
        np.testing.assert_allclose(
            boxes[expected_view["grid_source_frames"]], [box or [np.nan] * 4 for box in grid], atol=0.002
        )


@needs_golden
def test_projection_conventions_match_published_episode():
    reference_poses = json.loads((REFERENCE_DIRECTORY / "real/city-crossing-poses.json").read_text())
    default_track = cameras.track(simulate_episode("sprint", size=(1280, 720)), np.eye(4))
    for frame in reference_poses["frames"]:
        to_world = np.reshape(frame["cameraToWorld"], (1, 4, 4)).swapaxes(1, 2)
        camera = CameraTrack(to_world, np.linalg.inv(to_world), default_track.intrinsics[:1], [()])
        np.testing.assert_allclose(compute_projections(camera, 1280, 720)[0].T.ravel(), frame["projection"], atol=1e-9)
        for name, columns in frame["entityWorldMatrices"].items():
            origin = np.zeros((1, 3))
            point = Entity(
                name, "", np.reshape(columns, (1, 4, 4)).swapaxes(1, 2), origin, origin, np.ones(1, bool), origin, [{}]
            )
            pixel = reference_poses["derived"]["originPixel"][str(frame["index"])][name] or [np.nan] * 2
            np.testing.assert_allclose(project_boxes(point, camera)[0, :2], pixel, atol=0.002)


def test_identity_colours_match_prowbench_reference():
    reference_colours = ["#366ef7", "#a7f736", "#f736df", "#36f7d6", "#f79e36", "#6636f7"]
    np.testing.assert_allclose(
        [parse_hex_colour(compute_identity_colour(index)) for index in range(6)],
        list(map(parse_hex_colour, reference_colours)),
        atol=1,
    )


def test_record_is_deterministic_and_round_trips_through_files(tmp_path):
    record = simulate_episode("handoff", seed=5)
    assert (
        serialise_record(record)
        == serialise_record(simulate_episode("handoff", seed=5))
        != serialise_record(simulate_episode("handoff", seed=6))
    )
    save_record(record, tmp_path)
    loaded_record, (camera,) = read_record(tmp_path), record.cameras
    assert (loaded_record.events, loaded_record.relations, loaded_record.phases, loaded_record.title) == (
        record.events,
        record.relations,
        record.phases,
        record.title,
    )
    for entity in record.tracked:
        boxes = [
            compute_ground_truth_boxes(variant, variant.entities[entity.id], variant.cameras[camera])
            for variant in (record, loaded_record, read_record(tmp_path, scenery=False))
        ]
        np.testing.assert_allclose(boxes[0], boxes[1], atol=0.05)
        np.testing.assert_array_equal(boxes[1], boxes[2])
    with pytest.raises(LookawayError, match="contains a different record"):
        save_record(simulate_episode("handoff", seed=6), tmp_path)


def test_read_record_supports_format_1():
    record = read_record(FORMAT_1_DATASET / "episodes/format-1")
    assert (record.frame_count, record.events[0].action, list(record.cameras)) == (4, "walk", ["follow"])
    assert record.entities["player"].joints["head"].shape == (4, 3)
    np.testing.assert_allclose(record.entities["player"].positions[-1], (0, 0, -1.5))


@pytest.fixture(scope="module")
def saved_record(tmp_path_factory):
    save_record(simulate_episode("fetch", None), directory := tmp_path_factory.mktemp("record"))
    return directory


def corrupt_manifest(mutate_content):
    def corrupt_directory(directory):
        mutate_content(data := json.loads((directory / "manifest.json").read_text()))
        (directory / "manifest.json").write_text(json.dumps(data))

    return corrupt_directory


def corrupt_frames(mutate_content):
    def corrupt_directory(directory):
        path = directory / "scene/frames.jsonl.gz"
        mutate_content(frames := [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()])
        path.write_bytes(gzip.compress("\n".join(map(json.dumps, frames)).encode(), 1))

    return corrupt_directory


def corrupt_camera(mutate_content):
    def corrupt_directory(directory):
        (path,) = directory.glob("*/camera.json")
        mutate_content(data := json.loads(path.read_text()))
        path.write_text(json.dumps(data))

    return corrupt_directory


def corrupt_event(**changes):
    def corrupt_directory(directory):
        (data := json.loads((path := directory / "logs/events.json").read_text()))["events"][0].update(changes)
        path.write_text(json.dumps(data))

    return corrupt_directory


def truncate_states_file(directory):
    (path := directory / "scene/frames.jsonl.gz").write_bytes(path.read_bytes()[:5000])


def transpose_world_matrix(frames):
    box = frames[9]["entities"]["parcel"]["bbox"]
    box["worldMatrix"] = np.reshape(box["worldMatrix"], (4, 4)).T.ravel().tolist()


@pytest.mark.parametrize(
    ("corrupt_directory", "message"),
    [
        (
            corrupt_manifest(lambda manifest: manifest["initial"]["entities"].pop("parcel")),
            "manifest.json: entity parcel: has no initial state",
        ),
        (
            corrupt_manifest(lambda manifest: manifest["entities"].append(manifest["entities"][1])),
            "entity parcel: listed twice",
        ),
        (
            corrupt_manifest(lambda manifest: manifest["dynamicEntityIds"].append("ghost")),
            "entity ghost: is listed as dynamic",
        ),
        (
            corrupt_manifest(lambda manifest: manifest["entities"][1]["solids"][0].update(colour="red")),
            "entity parcel: .*#rrggbb",
        ),
        (corrupt_manifest(lambda manifest: manifest.update(states="../other.gz")), "inside the episode directory"),
        (corrupt_manifest(lambda manifest: manifest.update(frameCount=10**9)), "frameCount"),
        (
            corrupt_manifest(lambda manifest: manifest.update(lookaway={"formatVersion": 2}, entities={})),
            "format 2 is newer",
        ),
        (
            corrupt_frames(lambda frames: frames[7]["entities"]["player"]["state"].update(speed="")),
            "entity player: its speed",
        ),
        (corrupt_frames(lambda frames: frames.pop()), "contains 149 frames, but the manifest's frameCount is 150"),
        (corrupt_frames(lambda frames: frames.reverse()), "out of order"),
        (
            corrupt_frames(lambda frames: frames[7]["entities"]["parcel"]["bbox"].update(max=[-9, -9, -9])),
            "frame 7: entity parcel: .*`min` is above",
        ),
        (
            corrupt_frames(lambda frames: frames[7]["entities"]["parcel"]["bbox"]["worldMatrix"].pop()),
            "frame 7: entity parcel: .*16",
        ),
        (
            corrupt_frames(lambda frames: frames[7]["entities"]["parcel"]["bbox"].update(min=[float("nan"), 0, 0])),
            "frame 7: entity parcel: ",
        ),
        (corrupt_frames(transpose_world_matrix), "frame 9: entity parcel: .*column-major"),
        (corrupt_frames(lambda frames: frames[7]["entities"].update(ghost={})), "entity ghost: not in the manifest"),
        (corrupt_frames(lambda frames: frames[7]["joints"]["player"].pop("head")), "entity player: the joint 'head'"),
        (corrupt_manifest(lambda manifest: manifest.update(states="a\0b")), "inside the episode directory"),
        (
            corrupt_manifest(lambda manifest: manifest["lookaway"]["atmosphere"].update(sky="blue")),
            "manifest.json: .*#rrggbb",
        ),
        (
            corrupt_manifest(lambda manifest: manifest["lookaway"]["atmosphere"].update(shadowReach=0)),
            "manifest.json: .*shadow reach",
        ),
        (
            corrupt_manifest(lambda manifest: manifest["entities"][1]["solids"][0].update(at=[1e308, 0, 0])),
            "entity parcel: .*finite",
        ),
        (
            corrupt_frames(lambda frames: frames[7]["entities"]["parcel"]["bbox"].update(max=[1e308, 1, 1])),
            "frame 7: entity parcel: a number is over the limit",
        ),
        (
            corrupt_camera(lambda camera: camera["frames"][3]["intrinsics"].update(fx=1e308)),
            "frame 3: a number is over the limit",
        ),
        (corrupt_event(endSeconds=-1), "entity player: `walk` has seconds that disagree"),
        (corrupt_event(endState=[{"subject": "ghost", "predicate": "at"}]), "entity ghost: in `walk`"),
        (corrupt_event(sentence=""), "entity player: `walk` lacks a sentence"),
        (truncate_states_file, "frames.jsonl.gz: .*ended"),
        (
            corrupt_camera(lambda camera: camera["frames"][3].update(quaternion=[0, 0, 0, 0])),
            "camera.json: frame 3: the quaternion is zero",
        ),
        (
            corrupt_camera(lambda camera: camera["frames"][3].update(position=[90, 0, 0])),
            "frame 3: `worldToCamera` disagrees",
        ),
        (corrupt_camera(lambda camera: camera["frames"].pop()), "camera.json: contains 149 frames"),
    ],
)
def test_read_record_names_entity_and_cause_of_corruption(saved_record, tmp_path, corrupt_directory, message):
    corrupt_directory(directory := shutil.copytree(saved_record, tmp_path / "episode"))
    with pytest.raises(LookawayError, match=message):
        read_record(directory)

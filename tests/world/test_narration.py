from dataclasses import replace

import numpy as np
import pytest
from support.worlds import simulate_episode

from lookaway.scenes import Scene, actions, cameras, car, person, props
from lookaway.world.content.scripts import SCRIPTS
from lookaway.world.dataset.prompts import ViewTextBuilder
from lookaway.world.narration import describe_phases, get_subject_events
from lookaway.world.record import compute_ground_truth_boxes
from lookaway.world.record.visibility import EntityVisibility, ViewVisibility


def create_text_builder(record, rig=None):
    """Return the text builder for the last camera, or for `rig`. Every entity in the frame counts as visible."""
    if rig:
        record.cameras = {"custom": rig(record)}
    name, camera = list(record.cameras.items())[-1]
    entity_visibility = {
        entity.id: EntityVisibility(
            (
                ~np.isnan(compute_ground_truth_boxes(record, entity, camera)[:, 0])
                & (entity.id not in camera.hidden[0])
            ).tolist()
        )
        for entity in record.tracked
    }
    return ViewTextBuilder(record, name, ViewVisibility(entity_visibility))


def test_other_actors_events_are_described_and_judged():
    protocol_entries = create_text_builder(
        simulate_episode("startle", None, fps=10), cameras.Follow()
    ).build_protocol_entries()
    assert "The bird takes off" in protocol_entries["view"]["timeline"][1]["description"]
    assert [(event["name"], event["phases"]) for event in protocol_entries["events"]] == [
        ("walk", ["walk"]),
        ("horse-walk", ["walk", "after-walk"]),
        ("bird-fly", ["after-walk"]),
    ]


def test_end_state_is_judged_at_first_visible_frame():
    actor = person(scene := Scene("away", fps=10), id="player")
    actions.walk(actor, (0, -3), seconds=2.5)
    rig = cameras.LookAway(back=0.9)
    (event,) = create_text_builder(scene.simulate(), rig).build_protocol_entries()["events"]
    assert 3.5 < event["endStateSeconds"] < 4.5
    actions.walk(actor, (0, -6), seconds=2.5)
    assert [
        event["name"] for event in create_text_builder(scene.simulate(), rig).build_protocol_entries()["events"]
    ] == ["walk-2"]


def test_first_person_view_omits_off_screen_events():
    text_builder = create_text_builder(
        simulate_episode("topple", None, fps=10), cameras.LookAway(cameras.FirstPerson(), 0.05, 2, 170, 0.2)
    )
    assert [event["name"] for event in text_builder.build_protocol_entries()["events"]] == ["walk"]
    assert "It is the eyes of" in text_builder.camera_description and "It pans away" in text_builder.camera_description


def test_second_view_maps_its_events_to_shared_phases():
    scene = Scene("two", fps=10)
    scene.actors = actor, other_actor = [person(scene, (x, 0), id=name) for x, name in ((0, "ana"), (3, "ben"))]
    actions.walk(actor, (0, -3), seconds=3)
    actions.wave(actor)
    other_actor.wait(2)
    actions.walk(other_actor, (3, -4), seconds=3)
    protocol_entries = create_text_builder(scene.simulate(), cameras.Follow("ben")).build_protocol_entries()
    assert all(
        segment["description"].startswith("Partly in this time") for segment in protocol_entries["view"]["timeline"]
    )
    assert [(event["phases"], event["participants"]) for event in protocol_entries["events"]] == [
        (["walk", "wave", "after-wave"], ("ben",))
    ]


def test_pause_description_omits_outcome_that_no_longer_holds():
    actor = person(scene := Scene("pause", fps=10))
    actions.crouch(actor)
    actions.relax(actor, meanwhile=False)
    actor.ease(2, position=(0, 0, -2))
    assert describe_phases(scene.simulate(), actor.id)[1].sentence.endswith(f"{actor.name[1:]} moves.")


@pytest.mark.parametrize(
    ("waypoints", "expected_phrase"),
    [
        ([(0, -2), (0, -4)], "in a straight line"),
        ([(0, -2), (-0.7, -4)], "bearing left"),
        ([(0, -2), (3, -2), (3, -4)], "along a winding way"),
        ([(0, -3), (-3, -3), (-3, 1), (2, 1)], "curving round to the left"),
    ],
)
def test_route_description_reflects_all_waypoints(waypoints, expected_phrase):
    actions.walk(person(scene := Scene("route")), *waypoints, seconds=4)
    assert scene.events[0].sentence.endswith(f"{expected_phrase}.")


def test_names_are_unique_and_sit_sentence_omits_absent_turn():
    scene = Scene("names")
    assert len({car(scene).name for _ in range(11)}) == 11
    actions.sit(person(scene), scene.add(props.bench(scene.rng), (0, 0.5)))
    assert "turns" not in scene.events[0].sentence


@pytest.mark.long
@pytest.mark.parametrize("script", SCRIPTS)
def test_every_script_judges_all_subject_events(script):
    record = simulate_episode(script, None, seed=2, fps=10)
    for camera in record.cameras.values():
        judged_events = create_text_builder(replace(record, cameras={"single": camera})).build_protocol_entries()[
            "events"
        ]
        assert judged_events and len({event["name"] for event in judged_events}) == len(judged_events)
        assert {phase for event in judged_events for phase in event["phases"]} <= set(record.phases)
        if script != "glance":
            judged_text = " ".join(event["action"] for event in judged_events)
            assert all(event.sentence in judged_text for event in get_subject_events(record, camera.subject))

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.worlds import simulate_episode

from lookaway.scenes import Fact, ImpossibleSceneError, Model, Scene, actions, animal, cameras, car, person, props
from lookaway.world.collision import (
    compute_collision_boxes,
    detect_overlap,
    detect_segment_intersections,
    get_collidable_entities,
)
from lookaway.world.content.layouts import LAYOUTS
from lookaway.world.content.scripts import SCRIPTS
from lookaway.world.dataset.episode import EpisodeSpec
from lookaway.world.narration import describe_phases
from lookaway.world.record import serialise_record
from lookaway.world.scene.validation import is_fact_true


def assert_valid_record(record):
    """Assert that `record` is physically plausible, and that its events and descriptions match its geometry."""
    people = [entity for entity in record.entities.values() if entity.label == "person"]
    for first, second in combinations(people, 2):
        assert np.linalg.norm(first.joints["pelvis"] - second.joints["pelvis"], axis=1).min() > 0.35
    for entity in record.tracked:
        speeds = np.linalg.norm(np.diff(entity.positions, axis=0), axis=1) * record.fps
        assert speeds.max(initial=0) < 14, f"{entity.id} moves too fast"
        np.testing.assert_allclose(speeds, [state["speed"] for state in entity.states[:-1]], atol=1e-3)
        for name, points in entity.joints.items():
            local_points = np.einsum(
                "nij,nj->ni", np.linalg.inv(entity.matrices)[:, :3], np.column_stack([points, np.ones(len(points))])
            )
            assert (local_points >= entity.low - 0.02).all() and (local_points <= entity.high + 0.02).all(), (
                entity.id,
                name,
            )
            assert points[:, 1].min() > -0.06, f"{entity.id}'s {name} is under the ground"
    for event in record.events:
        assert all(is_fact_true(record, fact, event.end_frame) for fact in event.end_state)
    for camera in record.cameras.values():
        descriptions = describe_phases(record, camera.subject)
        assert any(description.event for description in descriptions)
        for description in descriptions:
            assert (
                not description.event
                or description.phase_span.start - 10
                <= description.event.start_frame
                < description.event.end_frame
                <= description.phase_span.stop + 9
            )
            if not description.event:
                subject = record.entities[camera.subject].positions[
                    description.phase_span.start : description.phase_span.stop
                ]
                assert np.ptp(subject, axis=0).max() < 0.2, description.sentence


@settings(max_examples=8)
@given(
    st.sampled_from([script for script in SCRIPTS.values() if script.track != "long"]), st.data(), st.integers(0, 10**6)
)
def test_random_episode_is_valid(script, data, seed):
    assert_valid_record(EpisodeSpec(script, data.draw(st.sampled_from(script.layouts)), (seed,)).simulate("any"))


@pytest.mark.long
def test_all_scripts_layouts_and_actions_produce_valid_records():
    recorded_actions, used_layouts = set(), set()
    for index, script in enumerate(SCRIPTS.values()):
        for seed in range(3):
            layout = script.layouts[(3 * index + seed) % len(script.layouts)]
            assert_valid_record(record := simulate_episode(script, layout, seed))
            recorded_actions |= {event.action for event in record.events}
            used_layouts.add(layout.__name__)
    assert used_layouts == LAYOUTS.keys() and len(used_layouts) >= 12
    assert len(recorded_actions) >= 20 and recorded_actions >= {
        "walk",
        "run",
        "jump",
        "sit",
        "fall",
        "carry",
        "push",
        "throw",
        "hand-over",
        "open-door",
        "enter",
        "drive",
    }


@pytest.mark.parametrize("script", ["handoff", "rest", "trip", "doorway", "getaway", "deliver", "topple", "farewell"])
def test_end_state_is_false_at_event_start(script):
    record = simulate_episode(script, None)
    for event in record.events:
        if event.action != "stand":
            assert not all(is_fact_true(record, fact, event.start_frame) for fact in event.end_state), event.action


def test_outfit_colour_varies_with_seed():
    assert len({person(Scene("outfit", seed=seed)).name.split()[-2] for seed in range(40)}) >= 9


def test_action_until_last_frame_is_valid_at_low_fps():
    assert simulate_episode("sprint", None, fps=4).events[-1].end_frame == 19


def test_contact_relations_end_after_handover_and_walking():
    giver_relation, taker_relation = (
        relation for relation in simulate_episode("handoff", None).relations if relation.predicate == "holds"
    )
    assert giver_relation.end_frame_exclusive == taker_relation.start_frame + 1
    actor = person(scene := Scene("pet"))
    actions.pet(actor, animal(scene, at=(0, -1.1), facing=180))
    actions.walk(actor, (0, 3))
    assert scene.relations[0].end_frame_exclusive < 75


@pytest.mark.parametrize("layout", ["warehouse", "home", "farm"])
def test_scenery_does_not_overlap(layout):
    record = simulate_episode("fetch", LAYOUTS[layout], fps=6)
    static_entities = [
        entity
        for entity in get_collidable_entities(record)
        if not entity.dynamic and entity.label not in ("terrain", "picture", "ceiling")
    ]
    assert len(static_entities) > 12
    for (first, first_boxes), (second, second_boxes) in combinations(
        [(entity, compute_collision_boxes(entity)) for entity in static_entities], 2
    ):
        if np.linalg.norm(first.positions - second.positions) < 12 and {first.label, second.label} != {"wall"}:
            assert not detect_overlap(first_boxes, second_boxes).any(), (first.id, second.id)


@pytest.mark.parametrize("rig", ["static", "orbit"])
def test_added_camera_avoids_occluding_scenery(rig):
    record = simulate_episode("sprint", LAYOUTS["home"], fps=6)
    obstacle_boxes = [
        compute_collision_boxes(entity) for entity in get_collidable_entities(record) if not entity.dynamic
    ]
    default_occlusion, adjusted_occlusion = (
        detect_segment_intersections(
            obstacle_boxes, camera.to_world[:, :3, 3], record.entities["player"].joints["chest"]
        ).mean()
        for camera in (cameras.RIGS[rig]("player")(record), cameras.added(record, rig, "player"))
    )
    assert adjusted_occlusion == 0 < default_occlusion


def test_simulate_is_idempotent():
    SCRIPTS["fetch"].stage(scene := Scene("twice", LAYOUTS["forest"]))
    assert serialise_record(scene.simulate()) == serialise_record(scene.simulate())


def add_wall(scene, at):
    return scene.add(Model("wall", [props.solid((4, 2, 0.1), "#ffffff")]), at)


def walk_towards_each_other(scene, actor):
    actions.walk(person(scene, (0, -6), 180, id="ben"), (0, 0))
    actions.walk(actor, (0, -6))


def add_ball(scene, at=(0, 0)):
    return scene.add(props.ball(scene.rng), at)


def walk_off_landing(scene, actor):
    actions.climb(actor, scene.add(props.stairs(scene.rng), (0, -2)))
    actions.walk(actor, actor.ahead(2))


def move_camera_through_wall(scene, actor):
    scene.add(Model("wall", [props.solid((4, 3, 0.1), "#ffffff")]), (0, 2))
    actions.walk(actor, (0, -5))
    scene.cameras["follow"] = cameras.Follow("ana")


def throw_to_actor_holding_a_ball(scene, actor):
    other_actor = person(scene, (0, -4), 180, id="ben")
    for holder in (actor, other_actor):
        actions.start_with(holder, add_ball(scene))
    actions.throw(actor, other_actor)


def record_false_fact(scene, actor):
    with actor.doing("rest", "lies down", "she lies") as facts:
        actor.wait(1)
        facts.append(Fact("ana", "lying"))


@pytest.mark.parametrize(
    ("build_scene", "message"),
    [
        (
            lambda scene, actor: (add_wall(scene, (0, -2)), actions.walk(actor, (0, -4))),
            r"ana: collides with wall at 1\.\d+ s",
        ),
        (
            lambda scene, actor: (add_wall(scene, (0, -2.4)), actions.run(actor, (0, -90), speed=40)),
            "ana: collides with wall",
        ),
        (walk_towards_each_other, "ana: collides with ben"),
        (lambda scene, actor: person(scene, (0.1, 0), id="ben"), "ana: collides with ben at 0.00 s"),
        (lambda scene, actor: actions.walk(actor, (0, -40)), "ana: its action ends at 28.57 s, after the scene's 5 s"),
        (
            lambda scene, actor: actions.pick_up(actor, scene.add(props.ball(scene.rng), (0, -3))),
            "ana: cannot pick up ball from 3.0 m away",
        ),
        (lambda scene, actor: actions.throw(actor, (0, -3)), "ana: cannot throw with empty hands"),
        (lambda scene, actor: (actions.fall(actor), actions.walk(actor, (0, -3))), "ana: cannot walk while lying down"),
        (
            lambda scene, actor: actions.drive(car(scene, (5, 0)), (5, -9), driver=actor),
            "ana: cannot drive vehicle without having entered",
        ),
        (lambda scene, actor: person(scene, (4, 0), id="ana"), "ana: an id must be unique"),
        (lambda scene, actor: actor.ease(1, position=(0, float("nan"), 0)), "ana: its position is not finite"),
        (lambda scene, actor: actor.ease(1, wings=1), "ana: has no channel 'wings'"),
        (
            lambda scene, actor: (add_wall(scene, (0, -2.5)), actions.run(actor, (0, -150), speed=150)),
            "ana: collides with wall",
        ),
        (
            lambda scene, actor: (actor.wait(1), actor.write_channel("position", (3, 0, 0))),
            "ana: teleports 3.0 m in one frame at 1.00 s",
        ),
        (lambda scene, actor: (actor.wait(1), actions.start_with(actor, add_ball(scene, (4, 0)))), "ball: teleports"),
        (lambda scene, actor: actions.walk(actor, (0, 2, -3)), "ana: has no supporting surface during `walk`"),
        (walk_off_landing, "ana: has no supporting surface"),
        (move_camera_through_wall, "wall: the camera `follow` collides with it"),
        (lambda scene, actor: actions.jump(actor, over=add_ball(scene, (3, 0))), "ana: cannot jump over ball"),
        (
            lambda scene, actor: actions.pick_up(actor, add_wall(scene, (0, -0.6))),
            "ana: cannot pick up wall, which is over",
        ),
        (
            lambda scene, actor: actions.pick_up(actor, add_ball(scene, (0, 3, -0.6))),
            "ana: cannot pick up ball, which is 3.0 m up",
        ),
        (lambda scene, actor: (actions.fall(actor), actions.turn(actor, 90)), "ana: cannot turn while lying down"),
        (lambda scene, actor: (actions.fall(actor), actions.wave(actor)), "ana: cannot wave while lying down"),
        (lambda scene, actor: actions.crouch(animal(scene, at=(3, 0))), "dog: cannot crouch: only a person can"),
        (
            lambda scene, actor: actions.enter(actor, car(scene, (1.35, -0.8))),
            "ana: cannot enter vehicle: only a car with an open",
        ),
        (lambda scene, actor: actions.shake_hands(actor, actor), "ana: cannot shake hands alone"),
        (throw_to_actor_holding_a_ball, "ben: cannot catch ball while holding ball-2"),
        (record_false_fact, "ana: after `rest` at 1.00 s, `ana lying` is not true"),
        (lambda scene, actor: scene.cameras.update(follow=cameras.Follow("nobody")), "nobody: a camera follows it"),
    ],
)
def test_impossible_scene_error_names_entity_and_cause(build_scene, message):
    scene = Scene("impossible")
    with pytest.raises(ImpossibleSceneError, match=f"scene impossible: entity {message}"):
        build_scene(scene, person(scene, id="ana"))
        scene.simulate()

"""Actions in which a person manipulates an object or touches another person."""

from functools import partial

import numpy as np

from lookaway.world.geometry import (
    FloatArray,
    compute_forward_vector,
    compute_norm,
    normalise_vectors,
    transform_points,
    wrap_degrees,
)
from lookaway.world.record import Fact
from lookaway.world.scene.articulated_bodies import SIDE_SIGNS, Person
from lookaway.world.scene.locomotion import (
    GRAVITY,
    build_position_fact,
    build_route,
    ease_in,
    ease_out,
    move_along_route,
    relax,
    require_standing,
    turn_toward,
)
from lookaway.world.scene.postures import require_near
from lookaway.world.scene.scene_object import Position, SceneObject, convert_to_point

_CARRY_POSITION, _MAX_ONE_HANDED_SIZE, _MAX_LIFTABLE_SIZE = np.array([0, 1.08, -0.42]), 0.26, 1.5


def _get_size(scene_object: SceneObject) -> FloatArray:
    low, high = scene_object.bounds
    return high - low


def _get_centre_offset(scene_object: SceneObject) -> FloatArray:
    return np.array([0, _get_size(scene_object)[1] / 2, 0])


def _convert_to_local(person: Person, world_position: FloatArray) -> FloatArray:
    return transform_points(np.linalg.inv(person.compute_matrices()[person.clock]), world_position)


def _select_hands(scene_object: SceneObject) -> tuple[str, ...]:
    return ("right",) if _get_size(scene_object).max() <= _MAX_ONE_HANDED_SIZE else tuple(SIDE_SIGNS)


def _reach_to_position(
    person: Person, centre: FloatArray, seconds: float, sides: tuple[str, ...] = ("right",), hand_separation: float = 0
) -> None:
    """Move the hands to either side of `centre`, in the person's local frame, bending the body as far as necessary."""
    posture_keyframes = {
        "hip": (0.46, 0.72, 0.93),
        "lean": (62, 48, 4 + 40 * max(0, -centre[2] - 0.45)),
        "back": (0.2, 0.14, 0),
    }
    posture = {
        key: float(np.interp(centre[1], (0.15, 0.55, 1.05), values)) for key, values in posture_keyframes.items()
    }
    hand_targets = {f"{side}_hand": centre + np.array([SIDE_SIGNS[side] * hand_separation / 2, 0, 0]) for side in sides}
    person.ease(seconds, **posture, **hand_targets, **{f"{side}_reach": 1 for side in sides})  # type: ignore[arg-type]


def _move_hands_to_grip(person: Person, scene_object: SceneObject, centre: FloatArray | None, seconds: float) -> None:
    """Move the hands to hold `scene_object` at `centre` in the local frame, or at the carry position if it is None."""
    sides = _select_hands(scene_object)
    carry_position = _CARRY_POSITION + np.array([0.25 if len(sides) == 1 else 0, 0, 0])
    _reach_to_position(
        person,
        carry_position if centre is None else centre,
        seconds,
        sides,
        (len(sides) - 1) * (_get_size(scene_object)[0] + 0.04),
    )


def _grasp_object(person: Person, scene_object: SceneObject) -> None:
    person.join(scene_object)
    scene_object.attach_to(partial(person.compute_grip_matrices, *_select_hands(scene_object)))
    person.holding = scene_object
    person.begin_contact("holds", scene_object)


def _release_object(person: Person, scene_object: SceneObject) -> None:
    person.join(scene_object)
    scene_object.attach_to(None)
    person.holding = None
    person.end_contact(scene_object)
    person.begin_contact("lets-go-of", scene_object)


def _require_empty_hands(person: Person, scene_object: SceneObject, action: str) -> None:
    require_standing(person, action)
    holders = [
        other
        for other in person.scene_state.objects.values()
        if isinstance(other, Person) and other.holding is scene_object
    ]
    if person.holding or holders:
        reason = f"holding {person.holding.id}" if person.holding else f"{holders[0].id} holds it"
        raise person.scene_state.build_error(person.id, f"cannot {action} {scene_object.id} while {reason}")
    person.join(scene_object)


def _get_held_object(person: Person, action: str) -> SceneObject:
    require_standing(person, action)
    if person.holding is None:
        raise person.scene_state.build_error(person.id, f"cannot {action} with empty hands")
    return person.holding


def _require_liftable(person: Person, scene_object: SceneObject, action: str) -> None:
    if isinstance(scene_object, Person) or _get_size(scene_object).max() > _MAX_LIFTABLE_SIZE:
        raise person.scene_state.build_error(
            person.id, f"cannot {action} {scene_object.id}, which is over {_MAX_LIFTABLE_SIZE:g} m in size"
        )


def _require_available_partner(partner: Person, person: Person, action: str) -> None:
    """Raise `ImpossibleSceneError` unless `partner` is a different person who is standing and has empty hands."""
    require_standing(partner, action)
    if partner is person or partner.holding:
        cause = f"while holding {partner.holding.id}" if partner.holding and partner is not person else "alone"
        raise person.scene_state.build_error(partner.id, f"cannot {action} {cause}")


def start_with(person: Person, thing: SceneObject) -> None:
    """Put `thing` in the hands of `person` immediately, without recording an event."""
    _require_empty_hands(person, thing, "hold")
    _require_liftable(person, thing, "hold")
    _move_hands_to_grip(person, thing, None, 0)
    thing.write_channel(
        "position", person.compute_grip_matrices(*_select_hands(thing))[person.clock, :3, 3] - _get_centre_offset(thing)
    )
    thing.write_channel("turn", (person.yaw, 0, 0))
    _grasp_object(person, thing)


def pick_up(person: Person, thing: SceneObject, seconds: float = 1.4) -> None:
    """Make `person` pick up `thing`, which must be within 0.8 m, over `seconds`."""
    _require_empty_hands(person, thing, "pick up")
    _require_liftable(person, thing, "pick up")
    if (height := thing.current_position[1] - person.current_position[1]) > 2:
        raise person.scene_state.build_error(person.id, f"cannot pick up {thing.id}, which is {height:.1f} m up")
    require_near(person, thing, thing.current_position, 0.8, "pick up")
    with person.doing("pick-up", f"picks up {thing.name}", f"{person.name} holds {thing.name}", thing) as facts:
        person.begin_contact("reaches-for", thing)
        _move_hands_to_grip(
            person, thing, _convert_to_local(person, thing.current_position + _get_centre_offset(thing)), seconds / 2
        )
        person.end_contact(thing)
        _grasp_object(person, thing)
        _move_hands_to_grip(person, thing, None, seconds / 2)
        facts.append(Fact(person.id, "holds", thing.id))


def put_down(person: Person, on: SceneObject | None = None, seconds: float = 1.3) -> None:
    """Make `person` put the held object down in front, over `seconds`: on the object `on`, or else on the ground."""
    held_object, support_name = _get_held_object(person, "put anything down"), on.name if on else "the ground"
    height = on.current_position[1] + on.bounds[1][1] if on else person.current_position[1]
    position = person.ahead(0.66 if on else 0.58) * (1, 0, 1) + (0, height, 0)
    participants = [held_object, on] if on else [held_object]
    with person.doing(
        "put-down",
        f"sets {held_object.name} down on {support_name}",
        f"{held_object.name} rests on {support_name}, out of anyone's hands",
        *participants,
    ) as facts:
        _move_hands_to_grip(
            person, held_object, _convert_to_local(person, position + _get_centre_offset(held_object)), seconds * 0.55
        )
        _release_object(person, held_object)
        relax(person, seconds * 0.45, meanwhile=False)
        person.end_contact(held_object)
        facts.append(Fact(held_object.id, "on", on.id if on else None))


def hand_over(giver: Person, taker: Person, seconds: float = 1.8) -> None:
    """Make `giver` pass the held object to `taker`, who must be within 1.4 m, over `seconds`."""
    held_object = _get_held_object(giver, "hand anything over")
    giver.join(taker)
    require_near(giver, taker, taker.current_position, 1.4, "hand anything to")
    _require_available_partner(taker, giver, f"take {held_object.id}")
    outcome = f"{taker.name} holds {held_object.name}, and {giver.name} has empty hands"
    with giver.doing("hand-over", f"hands {held_object.name} to {taker.name}", outcome, taker, held_object) as facts:
        transfer_position = (giver.current_position + taker.current_position) / 2 + np.array([0, 1.15, 0])
        for person, partner in ((giver, taker), (taker, giver)):
            turn_toward(person, partner.current_position, seconds * 0.3)
            _move_hands_to_grip(
                person,
                held_object,
                np.array([0, 1.15, -compute_norm(transfer_position * (1, 0, 1) - person.current_position * (1, 0, 1))]),
                seconds * 0.45,
            )
            person.wait(seconds * 0.15)
        _release_object(giver, held_object)
        _grasp_object(taker, held_object)
        _move_hands_to_grip(taker, held_object, None, seconds * 0.4)
        relax(giver, seconds * 0.4, meanwhile=False)
        giver.end_contact(held_object)
        facts.append(Fact(taker.id, "holds", held_object.id))


def throw(person: Person, to: Person | Position, flight: float = 0.9) -> None:
    """Make `person` throw the held object, which is airborne for `flight` seconds.

    `to` is either a position on the ground or a person who catches the object.
    """
    held_object = _get_held_object(person, "throw")
    if isinstance(to, Person):
        person.join(to)
        _require_available_partner(to, person, f"catch {held_object.id}")
        turn_toward(to, person.current_position)
        target_position = (
            to.current_position
            + 0.5 * normalise_vectors(person.current_position - to.current_position)
            + np.array([0, 1.35, 0])
            - _get_centre_offset(held_object)
        )
        descriptions = f"throws {held_object.name} to {to.name}, who catches it", f"{to.name} holds {held_object.name}"
        participants = [held_object, to]
    else:
        target_position, participants = convert_to_point(to), [held_object]
        descriptions = (
            f"throws {held_object.name}",
            f"{held_object.name} lies on the ground, "
            f"{compute_norm(target_position - person.current_position):.0f} m away",
        )
    with person.doing("throw", *descriptions, *participants) as facts:
        turn_toward(person, target_position)
        is_one_handed = len(_select_hands(held_object)) == 1
        _move_hands_to_grip(
            person, held_object, np.array([0.36, 1.75, 0.3] if is_one_handed else [0, 1.95, -0.15]), 0.5
        )
        _move_hands_to_grip(person, held_object, np.array([0.25 if is_one_handed else 0, 1.78, -0.55]), 0.17)
        _release_object(person, held_object)
        fraction = held_object.compute_progress(flight)[:, None]
        held_object.write_channel(
            "position",
            held_object.current_position
            + fraction * (target_position - held_object.current_position)
            + fraction * (1 - fraction) * (0, GRAVITY * flight**2 / 2, 0),
        )
        held_object.wait(flight)
        person.ease(0.25, right_hand=(0.1, 1.15, -0.55), lean=18)
        person.end_contact(held_object)
        relax(person)
        if isinstance(to, Person):
            to.wait((held_object.clock - to.clock) / person.scene_state.fps - 0.5)
            to.begin_contact("reaches-for", held_object)
            _move_hands_to_grip(to, held_object, np.array([0, 1.35, -0.5]), 0.5)
            to.end_contact(held_object)
            _grasp_object(to, held_object)
            _move_hands_to_grip(to, held_object, None, 0.4)
        person.join(*participants)
        facts.append(Fact(to.id, "holds", held_object.id) if isinstance(to, Person) else Fact(held_object.id, "on"))


def kick(person: Person, ball: SceneObject, to: Position, rolling: float = 1.6) -> None:
    """Make `person` kick `ball`, which rolls to the position `to` in `rolling` seconds."""
    _require_empty_hands(person, ball, "kick")
    _require_liftable(person, ball, "kick")
    require_near(person, ball, ball.current_position, 0.8, "kick")
    with person.doing(
        "kick",
        f"kicks {ball.name}",
        f"{ball.name} has rolled {compute_norm(convert_to_point(to) - ball.current_position):.0f} m away",
        ball,
    ) as facts:
        person.begin_contact("kicks", ball)
        person.ease(0.35, right_foot=(0, 0.3, 0.5), lean=10, left_reach=1, left_hand=(-0.6, 1.2, -0.2))
        person.ease(0.13, ease_in, right_foot=(0, 0.06, -0.3))
        person.join(ball)
        ball.ease(rolling, ease_out, position=convert_to_point(to))
        person.ease(0.2, ease_out, right_foot=(0, 0.65, -0.75), lean=-10)
        person.wait(0.15)
        relax(person, 0.45, meanwhile=False)
        person.end_contact(ball)
        person.join(ball)
        facts.append(build_position_fact(ball))


def push(person: Person, thing: SceneObject, metres: float, seconds: float) -> None:
    """Make `person` push `thing` straight ahead by `metres` over `seconds`. A negative distance pulls it backwards."""
    action, verb = ("push", "pushes") if metres > 0 else ("pull", "walks backwards and pulls")
    _require_empty_hands(person, thing, action)
    size = _get_size(thing)
    grip_position = _convert_to_local(person, thing.current_position) + np.array([0, min(size[1], 1.05), size[2] / 2])
    require_near(person, thing, person.ahead(-grip_position[2], -grip_position[0]), 0.9, action)
    with person.doing(
        action, f"{verb} {thing.name} {abs(metres):.1f} m", f"{thing.name} has moved {abs(metres):.1f} m", thing
    ) as facts:
        person.begin_contact(f"{action}es" if metres > 0 else "pulls", thing)
        _reach_to_position(person, grip_position, 0.4, tuple(SIDE_SIGNS), min(size[0], 0.5))
        person.join(thing)
        thing.attach_to(person.compute_matrices)
        person.ease(0.3, meanwhile=True, lean=26 if metres > 0 else -6, hip=0.89, back=0.08 if metres > 0 else -0.02)
        move_along_route(person, build_route(person, person.ahead(metres)), seconds - 0.4, backwards=metres < 0)
        person.join(thing)
        thing.attach_to(None)
        person.end_contact(thing)
        facts.append(build_position_fact(thing))


def knock_over(person: Person, thing: SceneObject, seconds: float = 1.2) -> None:
    """Make `person` push `thing` over onto its side, over `seconds`."""
    _require_empty_hands(person, thing, "knock over")
    require_near(person, thing, thing.current_position, 1.1, "knock over")
    _, height, depth = _get_size(thing)
    with person.doing("knock-over", f"shoves {thing.name} over", f"{thing.name} lies on its side", thing) as facts:
        person.begin_contact("pushes", thing)
        _reach_to_position(
            person,
            _convert_to_local(person, thing.current_position) + np.array([0, height * 0.9, depth / 2]),
            seconds * 0.4,
            tuple(SIDE_SIGNS),
            0.3,
        )
        person.join(thing)
        tilt = ease_in(thing.compute_progress(seconds * 0.6))[:, None] * np.pi / 2
        # The object rotates about the far edge of its base.
        thing.write_channel(
            "position",
            thing.current_position
            + depth / 2 * ((1 - np.cos(tilt)) * compute_forward_vector(person.yaw) + np.sin(tilt) * (0, 1, 0)),
        )
        thing.write_channel("turn", (person.yaw, 0, 0) - np.degrees(tilt) * (0, 1, 0))
        thing.wait(seconds * 0.6)
        person.ease(
            seconds * 0.25, lean=28, left_hand=(-0.15, height * 0.9, -0.85), right_hand=(0.15, height * 0.9, -0.85)
        )
        relax(person, seconds * 0.35, meanwhile=False)
        person.join(thing)
        person.end_contact(thing)
        facts.append(Fact(thing.id, "lying"))


def open_door(
    person: Person, door: SceneObject, frame: SceneObject, seconds: float = 1.2, *, degrees: float = 100
) -> None:
    """Make `person` rotate `door` to an angle of `degrees` relative to `frame`, over `seconds`.

    The door's origin is its hinge, and it opens away from the person. If `degrees` is 0, the recorded action is
    `close-door`.
    """
    _require_empty_hands(person, door, "move")
    action, verb, state = ("open-door", "opens", "open") if degrees else ("close-door", "closes", "closed")
    knob_position = transform_points(door.compute_matrices()[door.clock], (door.bounds[1][0] - 0.1, 1.05, 0))
    require_near(person, door, knob_position, 1.1, "reach")
    if abs(wrap_degrees(frame.yaw + degrees - door.yaw)) < 5:
        raise person.scene_state.build_error(door.id, f"is {state} already")
    with person.doing(action, f"{verb} {door.name}", f"{door.name} is {state}", door) as facts:
        person.begin_contact("swings", door)
        _reach_to_position(person, _convert_to_local(person, knob_position), seconds * 0.3)
        person.join(door)
        door.ease(seconds * 0.7, turn=(frame.yaw + degrees, 0, 0))
        _reach_to_position(person, np.array([-0.1, 1.15, -0.8]), seconds * 0.3)
        relax(person, seconds * 0.4, meanwhile=False)
        person.join(door)
        person.end_contact(door)
        facts.append(Fact(door.id, state, frame.id))


def close_door(person: Person, door: SceneObject, frame: SceneObject, seconds: float = 1.2) -> None:
    """Make `person` rotate `door` until it is aligned with `frame`, over `seconds`."""
    open_door(person, door, frame, seconds, degrees=0)


def shake_hands(one: Person, other: Person, seconds: float = 2) -> None:
    """Make the people `one` and `other`, who must be within 1.3 m of each other, shake hands for `seconds`."""
    _require_empty_hands(one, other, "shake hands with")
    _require_available_partner(other, one, "shake hands")
    require_near(one, other, other.current_position, 1.3, "shake hands with")
    with one.doing(
        "shake-hands", f"shakes hands with {other.name}", f"{one.name} and {other.name} clasp hands", other
    ) as facts:
        half_distance = float(compute_norm(one.current_position - other.current_position)) / 2
        for person, partner in ((one, other), (other, one)):
            turn_toward(person, partner.current_position)
            for height in (1.1, 1.2, 1.05, 1.2, 1.1):
                _reach_to_position(person, np.array([0, height, -half_distance]), seconds / 5)
        facts.append(Fact(one.id, "touches", other.id))


def pet(person: Person, animal: SceneObject, seconds: float = 2) -> None:
    """Make `person` stroke the head of `animal` for `seconds`."""
    _require_empty_hands(person, animal, "pet")
    head_position = animal.ahead(-animal.bounds[0][2] - 0.15) + np.array([0, animal.bounds[1][1], 0])
    require_near(person, animal, head_position, 0.8, "pet")
    with person.doing(
        "pet", f"bends down and strokes {animal.name}", f"{person.name} has a hand on {animal.name}", animal
    ) as facts:
        person.begin_contact("touches", animal)
        for stroke_index, fraction in enumerate((0.4, 0.15, 0.15, 0.15, 0.15)):
            _reach_to_position(
                person,
                _convert_to_local(person, head_position) + np.array([0, 0, -0.14 * (stroke_index % 2)]),
                seconds * fraction,
            )
        person.join(animal)
        facts.append(Fact(person.id, "touches", animal.id))

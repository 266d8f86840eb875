"""Actions that move a person, an animal or a vehicle."""

from typing import Any

import numpy as np

from lookaway.world.geometry import (
    FloatArray,
    compute_forward_vector,
    compute_norm,
    compute_yaw,
    normalise_vectors,
    smoothstep,
    wrap_degrees,
)
from lookaway.world.record import Fact
from lookaway.world.scene.articulated_bodies import SIDE_SIGNS, Bird, Car, Person
from lookaway.world.scene.scene_object import EasingCurve, Position, SceneObject, convert_to_point

GRAVITY = 9.81


def ease_linear(fraction: FloatArray) -> FloatArray:
    """Return `fraction` unchanged, for motion at constant speed."""
    return fraction


def ease_in(fraction: FloatArray) -> FloatArray:
    """Return the quadratic ease-in curve at `fraction`, for constant acceleration from rest."""
    return fraction**2


def ease_out(fraction: FloatArray) -> FloatArray:
    """Return the quadratic ease-out curve at `fraction`, for constant deceleration to rest."""
    return 1 - (1 - fraction) ** 2


def build_position_fact(scene_object: SceneObject) -> Fact:
    """Return the `at` fact for the current position of `scene_object`.

    If the clock is at the end of the scene, use the position in the last frame, where the fact will be verified.
    """
    scene_object.update_attachment()
    x, y, z = scene_object.channels["position"][
        min(scene_object.clock, scene_object.scene_state.frame_count - 1)
    ].tolist()
    return Fact(scene_object.id, "at", place=(x, y, z))


def short_of(mover: SceneObject, target: SceneObject | Position, gap: float) -> FloatArray:
    """Return the ground position that is `gap` metres before `target`, on the line from `mover` to `target`."""
    target_point = target.current_position if isinstance(target, SceneObject) else convert_to_point(target)
    target_position: FloatArray = target_point * (1, 0, 1)
    return target_position - gap * normalise_vectors(target_position - mover.current_position * (1, 0, 1))


def move_along_route(
    scene_object: SceneObject,
    route: FloatArray,
    seconds: float,
    curve: EasingCurve = ease_linear,
    *,
    backwards: bool = False,
) -> None:
    """Move `scene_object` along `route` over `seconds`, timed by `curve`.

    The object faces the direction of travel, or the opposite direction if `backwards` is True.
    """
    fraction = scene_object.compute_progress(seconds)
    distances = np.append(0, np.cumsum(compute_norm(np.diff(route, axis=0))))
    travelled_distances = curve(fraction) * distances[-1]
    headings = np.unwrap(compute_yaw(np.diff(route, axis=0)) + (180 if backwards else 0), period=360)
    yaw = np.interp(travelled_distances, (distances[1:] + distances[:-1]) / 2, headings)
    initial_turn = float(wrap_degrees(yaw[0] - scene_object.yaw))
    yaw += (
        scene_object.yaw
        - yaw[0]
        + initial_turn * smoothstep(fraction * seconds / min(seconds, 0.25 + abs(initial_turn) / 300))
    )
    scene_object.write_channel(
        "position", np.stack([np.interp(travelled_distances, distances, coordinates) for coordinates in route.T], -1)
    )
    scene_object.write_channel("turn", yaw[:, None] * (1, 0, 0))
    scene_object.wait(seconds)


def build_route(scene_object: SceneObject, *waypoints: Position) -> FloatArray:
    """Return a polyline from the position of `scene_object` along `waypoints`, smoothed by corner cutting.

    Raises `ImpossibleSceneError` if there are no waypoints, or if two consecutive points coincide.
    """
    route = np.array([scene_object.current_position, *map(convert_to_point, waypoints)])
    if len(route) < 2 or not compute_norm(np.diff(route, axis=0)).min() > 1e-3:
        raise scene_object.scene_state.build_error(
            scene_object.id, "a route requires waypoints that each differ from the previous position"
        )
    for _ in range(4):
        cut_points = np.stack([0.75 * route[:-1] + 0.25 * route[1:], 0.25 * route[:-1] + 0.75 * route[1:]], 1)
        route = np.vstack([route[:1], cut_points.reshape(-1, 3), route[-1:]])
    return route


def relax(person: Person, seconds: float = 0.35, *, meanwhile: bool = True) -> None:
    """Return `person` to the default posture over `seconds`, and lower the hands unless they hold an object.

    If `meanwhile` is True, the clock does not advance.
    """
    for relation in person.scene_state.relations:
        if (relation.subject, relation.predicate) == (person.id, "touches"):
            person.end_contact(person.scene_state.objects[relation.object], seconds)
    preserved_suffixes = ("hand", "reach") if person.holding else ("hand",)
    person.ease(
        seconds,
        meanwhile=meanwhile,
        **{
            channel_name: default
            for channel_name, default in Person.CHANNEL_DEFAULTS.items()
            if not channel_name.endswith(preserved_suffixes)
        },
    )


def _compute_route_length(route: FloatArray) -> float:
    return round(float(compute_norm(np.diff(route, axis=0)).sum()), 6)


def _describe_route(route: FloatArray) -> str:
    headings = np.unwrap(compute_yaw(np.diff(route, axis=0)), period=360)
    net_turn, total_turn = headings[-1] - headings[0], np.abs(np.diff(headings)).sum()
    if total_turn < 12:
        return "in a straight line"
    if total_turn - abs(net_turn) > 40 or abs(net_turn) < total_turn / 2:
        return "along a winding way"
    return ("curving round to the " if abs(net_turn) > 135 else "bearing ") + ("left" if net_turn > 0 else "right")


def _record_movement(
    scene_object: SceneObject,
    action: str,
    verb: str,
    waypoints: tuple[Position, ...],
    speed: float,
    seconds: float | None,
    curve: EasingCurve = ease_linear,
    *others: SceneObject,
) -> None:
    route = build_route(scene_object, *waypoints)
    metres, route_description = _compute_route_length(route), _describe_route(route)
    outcome = f"{scene_object.name} is {_compute_route_length(route[[0, -1]]):.1f} m from where this began"
    if seconds is None and not speed > 0:
        raise scene_object.scene_state.build_error(
            scene_object.id, f"cannot {action}: speed must be greater than 0, got {speed:g}"
        )
    with scene_object.doing(action, f"{verb} {metres:.1f} m, {route_description}", outcome, *others) as facts:
        move_along_route(scene_object, route, metres / speed if seconds is None else seconds, curve)
        facts += [
            build_position_fact(scene_object),
            *(Fact(scene_object.id, "holds", other.id) for other in others if action == "carry"),
        ]


def walk(walker: SceneObject, *waypoints: Position, speed: float = 1.4, seconds: float | None = None) -> None:
    """Make the person or animal `walker` walk along `waypoints`, at `speed` or in `seconds` if that is set.

    If a person is holding an object, the recorded action is `carry`.
    """
    if isinstance(walker, Person):
        require_standing(walker, "walk")
        relax(walker)
    if isinstance(walker, Person) and walker.holding:
        _record_movement(
            walker, "carry", f"carries {walker.holding.name}", waypoints, speed, seconds, ease_linear, walker.holding
        )
    else:
        _record_movement(walker, "walk", "walks", waypoints, speed, seconds)


def run(runner: SceneObject, *waypoints: Position, speed: float = 3.6, seconds: float | None = None) -> None:
    """Make the person or animal `runner` run along `waypoints`, at `speed` or in `seconds` if that is set."""
    if isinstance(runner, Person):
        require_standing(runner, "run")
        relax(runner)
    _record_movement(runner, "run", "runs", waypoints, speed, seconds)


def drive(
    car: Car, *waypoints: Position, speed: float = 6, seconds: float | None = None, driver: Person | None = None
) -> None:
    """Drive `car` along `waypoints`, at `speed` or in `seconds` if that is set.

    With a `driver`, who must have entered the car, it accelerates from rest.
    """
    if driver is None:
        _record_movement(car, "drive", "drives", waypoints, speed, seconds)
        return
    if driver.seat is not car:
        raise car.scene_state.build_error(driver.id, f"cannot drive {car.id} without having entered it")
    driver.join(car)
    route = build_route(car, *waypoints)
    metres = _compute_route_length(route)
    with driver.doing(
        "drive", f"drives {car.name} away, {metres:.1f} m", f"{car.name} has moved on with {driver.name} in it", car
    ) as facts:
        move_along_route(car, route, 2 * metres / speed if seconds is None else seconds, ease_in)
        driver.join(car)
        facts += [build_position_fact(car), Fact(driver.id, "inside", car.id)]


def brake(car: Car, place: Position, seconds: float) -> None:
    """Decelerate `car` to a stop at the position `place`, over `seconds`."""
    with car.doing("brake", "slows down and stops", f"{car.name} stands still") as facts:
        move_along_route(car, build_route(car, place), seconds, ease_out)
        facts.append(build_position_fact(car))


def fly(bird: Bird, *waypoints: Position, seconds: float) -> None:
    """Make `bird` take off and fly along `waypoints`, over `seconds`."""
    with bird.doing("fly", "takes off and flies away", f"{bird.name} is in the air") as facts:
        bird.ease(0.2, meanwhile=True, flying=1)
        move_along_route(bird, build_route(bird, *waypoints), seconds)
        facts.append(build_position_fact(bird))


def turn(thing: SceneObject, degrees: float, seconds: float = 0.8) -> None:
    """Rotate `thing` by `degrees` over `seconds`. A positive angle turns left."""
    if isinstance(thing, Person):
        require_standing(thing, "turn")
    side = "to the left" if degrees > 0 else "to the right"
    turn_description = "full circle" if abs(degrees) > 315 else "round" if abs(degrees) > 135 else side
    with thing.doing("turn", f"turns {turn_description} on the spot", f"{thing.name} faces the new direction") as facts:
        thing.ease(seconds, turn=(thing.yaw + degrees, 0, 0))
        x, y, z = thing.ahead(10).tolist()
        facts.append(Fact(thing.id, "facing", place=(x, y, z)))


def turn_toward(scene_object: SceneObject, target: FloatArray, seconds: float = 0.3) -> None:
    """Rotate `scene_object` toward the position `target` over `seconds`, without advancing its clock."""
    scene_object.ease(
        seconds,
        meanwhile=True,
        turn=(
            scene_object.yaw
            + float(wrap_degrees(compute_yaw(target - scene_object.current_position) - scene_object.yaw)),
            0,
            0,
        ),
    )


def stand(thing: SceneObject, seconds: float) -> None:
    """Record that `thing` remains stationary for `seconds`."""
    with thing.doing("stand", "stays in one place", f"{thing.name} has not moved") as facts:
        facts.append(build_position_fact(thing))
        thing.wait(seconds)


def jump(person: Person, metres: float = 2.4, over: SceneObject | None = None) -> None:
    """Make `person` jump `metres` forward, across the object `over` if that is set."""
    require_standing(person, "jump")
    if over and compute_norm((over.current_position - person.ahead(metres / 2)) * (1, 0, 1)) > metres / 2:
        raise person.scene_state.build_error(
            person.id, f"cannot jump over {over.id}, which is not in the next {metres:g} m"
        )
    sentence, others = (f"jumps over {over.name}", [over]) if over else ("jumps forward", [])
    with person.doing(
        "jump", sentence, f"{person.name} has landed{f' beyond {over.name}' if over else ''}", *others
    ) as facts:
        start, fraction = person.current_position, person.compute_progress(flight_seconds := 0.7)[:, None]
        arc = 4 * fraction * (1 - fraction)
        person.ease(0.1, meanwhile=True, gait=0)
        person.write_channel(
            "position",
            start
            + fraction * metres * compute_forward_vector(person.yaw)
            + arc * (0, GRAVITY * flight_seconds**2 / 8, 0),
        )
        for side, sign in SIDE_SIGNS.items():
            person.write_channel(f"{side}_foot", arc * (0, 0.38, 0.22 * sign))
            if not person.holding:
                person.write_channel(f"{side}_hand", (0.45 * sign, 1.75, -0.3))
                person.write_channel(f"{side}_reach", arc)
        person.wait(flight_seconds)
        person.write_channel("gait", 1)
        facts.append(build_position_fact(person))


def climb(person: Person, stairs: SceneObject, seconds: float = 2.4) -> None:
    """Make `person` climb `stairs` over `seconds`. The stairs must ascend away from the person to a 1 m landing."""
    require_standing(person, "climb")
    (_, _, far_z), (_, height, near_z) = stairs.bounds
    top_position, landing_position = (
        stairs.ahead(-far_z - edge_distance) + np.array([0, height, 0]) for edge_distance in (1.1, 0.5)
    )
    with person.doing(
        "climb", f"climbs {stairs.name}", f"{person.name} stands at the top of {stairs.name}", stairs
    ) as facts:
        person.begin_contact("climbs", stairs)
        move_along_route(
            person,
            np.array([person.current_position, stairs.ahead(-near_z - 0.25), top_position, landing_position]),
            seconds,
        )
        person.end_contact(stairs)
        facts.append(Fact(person.id, "on", stairs.id))


def fall(person: Person, seconds: float = 0.7) -> None:
    """Make `person` fall face down over `seconds`."""
    require_standing(person, "fall")
    if person.holding:
        raise person.scene_state.build_error(person.id, f"cannot fall while holding {person.holding.id}")
    with person.doing("fall", "trips and falls face down", f"{person.name} lies on the ground") as facts:
        hand_targets: dict[str, Any] = {f"{side}_hand": (0.4 * sign, 1.85, -0.08) for side, sign in SIDE_SIGNS.items()}
        person.ease(seconds / 2, meanwhile=True, gait=0, left_reach=1, right_reach=1, **hand_targets)
        person.ease(seconds, ease_out, meanwhile=True, position=person.ahead(0.4) + np.array([0, 0.17, 0]))
        person.ease(seconds, ease_in, turn=(person.yaw, -89, 0))
        facts.append(Fact(person.id, "lying"))


def require_standing(person: Person, action: str) -> None:
    """Raise `ImpossibleSceneError`, naming `action`, unless `person` is a person who is neither seated nor lying."""
    if not isinstance(person, Person):
        raise person.scene_state.build_error(person.id, f"cannot {action}: only a person can")
    if person.seat or abs(person.channels["turn"][person.clock, 1]) > 45:
        raise person.scene_state.build_error(
            person.id, f"cannot {action} while {'seated' if person.seat else 'lying down'}"
        )

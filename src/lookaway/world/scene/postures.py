"""Actions that change a person's posture."""

from typing import Any

from lookaway.world.geometry import FloatArray, compute_norm, transform_points, wrap_degrees
from lookaway.world.record import Fact
from lookaway.world.scene.articulated_bodies import SIDE_SIGNS, Car, Person
from lookaway.world.scene.locomotion import relax, require_standing
from lookaway.world.scene.scene_object import SceneObject

_SEAT_HEIGHT = 0.45


def require_near(person: Person, target: SceneObject, position: FloatArray, max_distance: float, action: str) -> None:
    """Raise `ImpossibleSceneError` if `position` is more than `max_distance` metres from `person` horizontally.

    The message names `action` and `target`.
    """
    if (distance := float(compute_norm((position - person.current_position) * (1, 0, 1)))) > max_distance:
        raise person.scene_state.build_error(
            person.id, f"cannot {action} {target.id} from {distance:.1f} m away; the limit is {max_distance:g} m"
        )


def _compute_aligned_rotation(person: Person, other: SceneObject) -> tuple[float, float, float]:
    return person.yaw + float(wrap_degrees(other.yaw - person.yaw)), 0, 0


def sit(person: Person, seat: SceneObject, seconds: float = 1.5) -> None:
    """Make `person` sit down on `seat` over `seconds`, turning first if necessary."""
    require_standing(person, "sit")
    person.join(seat)
    require_near(person, seat, seat.ahead(0.5), 0.8, "sit on")
    turn_prefix = "turns and " if abs(_compute_aligned_rotation(person, seat)[0] - person.yaw) > 45 else ""
    with person.doing(
        "sit", f"{turn_prefix}sits down on {seat.name}", f"{person.name} is seated on {seat.name}", seat
    ) as facts:
        person.begin_contact("sits-on", seat)
        person.ease(seconds * 0.4, position=seat.ahead(0.46), turn=_compute_aligned_rotation(person, seat))
        hand_targets: dict[str, Any] = {f"{side}_hand": (0.16 * sign, 0.66, 0.08) for side, sign in SIDE_SIGNS.items()}
        person.ease(seconds * 0.35, hip=0.68, back=0.3, lean=30, left_reach=1, right_reach=1, **hand_targets)
        person.ease(seconds * 0.25, hip=_SEAT_HEIGHT + 0.09, back=0.46, lean=0)
        person.seat = seat
        facts.append(Fact(person.id, "seated", seat.id))


def stand_up(person: Person, seconds: float = 1) -> None:
    """Make `person`, who must be on a seat other than a car's, stand up over `seconds`."""
    if (seat := getattr(person, "seat", None)) is None or isinstance(seat, Car):
        raise person.scene_state.build_error(person.id, "cannot stand up without sitting on a seat")
    with person.doing("stand-up", f"gets up from {seat.name}", f"{person.name} is standing", seat) as facts:
        person.ease(seconds * 0.45, hip=0.66, back=0.28, lean=35)
        person.ease(seconds * 0.55, meanwhile=True, position=person.ahead(0.2))
        relax(person, seconds * 0.55, meanwhile=False)
        person.end_contact(seat)
        person.seat = None
        facts.append(Fact(person.id, "standing"))


def crouch(person: Person, seconds: float = 0.8) -> None:
    """Make `person` crouch over `seconds`."""
    require_standing(person, "crouch")
    with person.doing("crouch", "crouches down", f"{person.name} is crouching") as facts:
        person.ease(seconds, hip=0.42, back=0.2, lean=32)
        facts.append(Fact(person.id, "crouching"))


def wave(person: Person, seconds: float = 1.8) -> None:
    """Make `person` wave the right hand for `seconds`."""
    if not getattr(person, "seat", None):
        require_standing(person, "wave")
    if person.holding:
        raise person.scene_state.build_error(person.id, f"cannot wave while holding {person.holding.id}")
    hip, back = (float(person.channels[key][person.clock, 0]) for key in ("hip", "back"))
    with person.doing("wave", "raises a hand and waves", f"{person.name} has one hand raised above the head") as facts:
        for swing_index in range(4):
            person.ease(
                seconds / 4,
                right_reach=1,
                right_hand=(0.68 - 0.38 * (swing_index % 2), hip + 0.89 + 0.16 * (swing_index % 2), back - 0.1),
            )
        facts.append(Fact(person.id, "hand-raised"))


def enter(person: Person, car: Car, seconds: float = 2.1) -> None:
    """Make `person` open the driver's door of the open-top `car`, get in and close the door, over `seconds`."""
    require_standing(person, "enter a car")
    if not any(part.bone == ("hinge", "latch") for part in car.model.parts):
        raise person.scene_state.build_error(
            person.id, f"cannot enter {car.id}: only a car with an open top has a door"
        )
    person.join(car)
    entry_position, seat_position = transform_points(
        car.compute_matrices()[car.clock], [Car.ENTRY_POSITION, Car.SEAT_POSITION]
    )
    require_near(person, car, entry_position, 0.8, "reach the door of")
    with person.doing(
        "enter", f"opens the door of {car.name} and gets in", f"{person.name} sits in {car.name}", car
    ) as facts:
        person.begin_contact("inside", car)
        car.ease(seconds * 0.3, door=62)
        person.ease(
            seconds * 0.3,
            position=entry_position,
            turn=_compute_aligned_rotation(person, car),
            right_reach=1,
            right_hand=(0.1, 0.95, -0.5),
        )
        hand_targets: dict[str, Any] = {f"{side}_hand": (0.15 * sign, 0.9, -0.5) for side, sign in SIDE_SIGNS.items()}
        foot_offsets: dict[str, Any] = {f"{side}_foot": (0, 0.2, -0.7) for side in SIDE_SIGNS}
        person.ease(0.2, meanwhile=True, gait=0)
        person.ease(seconds * 0.45, position=seat_position, hip=0.5, left_reach=1, **hand_targets, **foot_offsets)
        person.join(car)
        car.ease(seconds * 0.25, door=0)
        person.join(car)
        person.attach_to(car.compute_matrices)
        person.seat = car
        facts.append(Fact(person.id, "inside", car.id))

"""Factories for people, animals and cars."""

from collections.abc import Sequence

from msgspec.structs import replace
from numpy.random import Generator

from lookaway.world.geometry import Vector
from lookaway.world.primitives import Part, Shape
from lookaway.world.scene.articulated_bodies import SIDE_SIGNS, Animal, Bird, Car, Person
from lookaway.world.scene.scene_object import Model, Position, SceneState

_COLOURS = {
    "red": "#b5342c",
    "orange": "#d9772b",
    "yellow": "#dcb935",
    "green": "#3d7d47",
    "blue": "#33589e",
    "purple": "#6c4591",
    "pink": "#dc8aa5",
    "white": "#e6e3dc",
    "black": "#26262b",
    "brown": "#74502f",
    "grey": "#85878c",
}
_TROUSER_COLOURS = {"navy": "#27324f", "black": "#222226", "beige": "#b9a680", "grey": "#66696e", "denim": "#47648c"}
_HAIR_COLOURS = {"black": "#1d1a19", "brown": "#533620", "blond": "#cdae66", "red": "#9c4a22", "grey": "#b3b3b3"}
_SKIN_COLOURS = ("#f0c8a8", "#dba780", "#b87d55", "#8a5a3a", "#5e3d29")
_TORSO_BONE, _HEAD_BONE = ("pelvis", "chest"), ("chest", "head")


def choose_random[T](rng: Generator, choices: Sequence[T]) -> T:
    """Return an element of `choices`, drawn uniformly with `rng`."""
    return choices[int(rng.integers(len(choices)))]


def _build_proxy_figure() -> list[Part]:
    """Return the parts of a person in the `white` proxy, with PROWBench's dimensions."""
    limbs = {
        "shoulder elbow": (0.18, 0.21),
        "elbow wrist": (0.16, 0.19),
        "hip knee": (0.205, 0.225),
        "knee ankle": (0.18, 0.205),
    }
    parts = [
        Part("cylinder", (0.25, 0.285, 0.25), bone=_HEAD_BONE, only="white"),
        Part("box", (0.095, 0, 0.095), bone=_HEAD_BONE, only="white"),
        Part("box", (0.43, 0, 0.255), bone=_TORSO_BONE, only="white"),
        Part("box", (0.34, 0.16, 0.245), bone=("chest", "pelvis"), only="white"),
    ]
    for side in SIDE_SIGNS:
        parts += [
            Part("box", (width, 0, depth), bone=_get_bone(side, joint_names), only="white")
            for joint_names, (width, depth) in limbs.items()
        ]
        parts.append(Part("box", (0.13, 0.095, 0.09), bone=_get_bone(side, "wrist palm"), only="white"))
        parts.append(
            Part("box", (0.18, 0.22, 0.065), (0, -0.11, 0), bone=_get_bone(side, "foot-ball toe"), only="white")
        )
    return parts


def _get_bone(side: str, joint_names: str) -> tuple[str, str]:
    start, end = joint_names.split()
    return f"{side}-{start}", f"{side}-{end}"


def _choose_unused_colour(scene_state: SceneState) -> str:
    """Choose a colour that no object's name contains, if possible, so that a phrase like `the red car` is unique."""
    existing_names = " ".join(scene_object.name for scene_object in scene_state.objects.values())
    return choose_random(
        scene_state.rng, [name for name in _COLOURS if f" {name} " not in existing_names] or list(_COLOURS)
    )


def person(stage: SceneState, at: Position = (0, 0), facing: float = 0, *, id: str | None = None) -> Person:
    """Add a person to the scene `stage`, at the position `at` with the yaw `facing`, and return the person.

    The outfit is random, and independent of the colour of the person's box. `id` defaults to a numbered `person`.
    """
    rng, colour = stage.rng, _choose_unused_colour(stage)
    top_garment = choose_random(rng, ("T-shirt", "sweater", "jacket"))
    trouser_colour_name = choose_random(rng, list(_TROUSER_COLOURS))
    hair_colour_name = choose_random(rng, list(_HAIR_COLOURS))
    has_long_hair = rng.random() < 0.4
    accessory = choose_random(rng, ("", "", "a cap", "a backpack", "glasses"))
    skin_colour = choose_random(rng, _SKIN_COLOURS)
    body_type, width_scale = choose_random(rng, (("slim", 0.9), ("average", 1), ("sturdy", 1.15)))
    parts: list[Part] = []

    def add_part(shape: Shape, size: Vector, bone: tuple[str, str], part_colour: str, at: Vector = (0, 0, 0)) -> None:
        parts.append(
            Part(
                shape,
                size,
                at,
                part_colour,
                "plain" if part_colour == skin_colour else "cloth",
                bone=bone,
                only="shaded",
            )
        )

    top_colour, trouser_colour = _COLOURS[colour], _TROUSER_COLOURS[trouser_colour_name]
    add_part("cylinder", (0.37 * width_scale, 0.48, 0.24 * width_scale), _TORSO_BONE, top_colour, (0, -0.27, 0))
    add_part("sphere", (0.5, 0.17, 0.24 * width_scale), _TORSO_BONE, top_colour, (0, -0.045, 0))
    add_part("sphere", (0.38 * width_scale, 0.26, 0.25 * width_scale), ("chest", "pelvis"), trouser_colour)
    add_part("cylinder", (0.1, 0, 0.1), _HEAD_BONE, skin_colour)
    add_part("sphere", (0.19, 0.25, 0.21), _HEAD_BONE, skin_colour)
    add_part("sphere", (0.21, 0.21, 0.21), _HEAD_BONE, _HAIR_COLOURS[hair_colour_name], (0, 0.035, 0.022))
    add_part("box", (0.03, 0.045, 0.04), _HEAD_BONE, skin_colour, (0, -0.015, -0.1))
    if has_long_hair:
        add_part("sphere", (0.23, 0.36, 0.14), _HEAD_BONE, _HAIR_COLOURS[hair_colour_name], (0, -0.07, 0.07))
    if top_garment == "jacket":
        add_part("box", (0.07, 0.44, 0.02), _TORSO_BONE, "#d8d4c8", (0, -0.27, -0.116 * width_scale))
    if accessory == "a cap":
        add_part("sphere", (0.225, 0.14, 0.235), _HEAD_BONE, "#30343c", (0, 0.075, 0.01))
        add_part("box", (0.16, 0.015, 0.12), _HEAD_BONE, "#30343c", (0, 0.06, -0.13))
    if accessory == "a backpack":
        add_part("box", (0.28, 0.36, 0.14), _TORSO_BONE, "#4d4a38", (0, -0.24, 0.12 * width_scale + 0.06))
    for side, sign in SIDE_SIGNS.items():
        eye_size = (0.07, 0.04, 0.02) if accessory == "glasses" else (0.028, 0.022, 0.02)
        add_part("box", eye_size, _HEAD_BONE, "#1b1b20", (0.04 * sign, 0.02, -0.094))
        forearm_colour = skin_colour if top_garment == "T-shirt" else top_colour
        limbs = {
            "shoulder elbow": (0.115, top_colour),
            "elbow wrist": (0.09, forearm_colour),
            "hip knee": (0.175, trouser_colour),
            "knee ankle": (0.13, trouser_colour),
        }
        for joint_names, (width, part_colour) in limbs.items():
            add_part(
                "cylinder", (width * width_scale, 0, width * width_scale), _get_bone(side, joint_names), part_colour
            )
            if joint_names.endswith(("elbow", "knee")):
                add_part("sphere", (width * width_scale,) * 3, _get_bone(side, joint_names), part_colour)
        add_part("sphere", (0.07, 0.13, 0.09), _get_bone(side, "wrist palm"), skin_colour, (0, -0.015, 0))
        add_part("box", (0.11, 0.25, 0.065), _get_bone(side, "foot-ball toe"), "#2b2623", (0, -0.125, 0))
    appearance = (
        f"{body_type} build, {'long' if has_long_hair else 'short'} {hair_colour_name} hair, "
        f"{colour} {top_garment}, {trouser_colour_name} trousers"
    )
    model = Model(
        "person", [*parts, *_build_proxy_figure()], f"a person of {appearance}, {accessory or 'no accessories'}"
    )
    return Person(stage, model, at, facing, id=id, name=f"the person in the {colour} {top_garment}")


_ANIMAL_DIMENSIONS = {"dog": (0.42, 0.68), "cat": (0.22, 0.42), "horse": (1.15, 1.6)}
_COAT_COLOURS = {"brown": "#7d5230", "black": "#2b2725", "golden": "#c7974e", "grey": "#6f7175"}


def animal(
    stage: SceneState, kind: str = "dog", at: Position = (0, 0), facing: float = 0, *, id: str | None = None
) -> Animal:
    """Add an animal to the scene `stage`, at the position `at` with the yaw `facing`, and return the animal.

    `id` defaults to `kind`. Raises `ImpossibleSceneError` unless `kind` is `dog`, `cat` or `horse`.
    """
    if kind not in _ANIMAL_DIMENSIONS:
        raise stage.build_error(id or kind, f"kind must be one of {', '.join(_ANIMAL_DIMENSIONS)}, got {kind!r}")
    (height, body_length), coat_colour_name = _ANIMAL_DIMENSIONS[kind], choose_random(stage.rng, list(_COAT_COLOURS))
    body_width, base_part = (
        body_length * 0.36,
        Part("sphere", (1, 1, 1), colour=_COAT_COLOURS[coat_colour_name], texture="cloth"),
    )
    neck_ratio = 0.62 if kind == "horse" else 0.3
    head_position = (0, height + body_length * neck_ratio * 0.9, -body_length * 0.62)
    parts = [
        replace(base_part, size=(body_width, body_width * 1.15, body_length * 1.1), at=(0, height, 0)),
        replace(
            base_part,
            size=(body_width * 0.55, body_length * (neck_ratio + 0.25), body_width * 0.7),
            at=(0, (height + head_position[1]) / 2, -body_length * 0.48),
            turn=(0, -28, 0),
        ),
        replace(base_part, size=(body_width * 0.62, body_width * 0.62, body_width * 0.72), at=head_position),
        replace(
            base_part,
            shape="box",
            size=(body_width * 0.32, body_width * 0.3, body_width * (0.2 if kind == "cat" else 0.55)),
            at=(0, head_position[1] - body_width * 0.1, head_position[2] - body_width * 0.42),
        ),
        replace(base_part, shape="cylinder", size=(body_width * 0.16, 0, body_width * 0.16), bone=("rump", "tail")),
    ]
    for side, sign in SIDE_SIGNS.items():
        parts.append(
            replace(
                base_part,
                shape="cone",
                size=(body_width * 0.22, body_width * 0.36, body_width * 0.16),
                at=(sign * body_width * 0.19, head_position[1] + body_width * 0.38, head_position[2]),
            )
        )
        leg_bones = (_get_bone(side, f"{leg_name}-hip {leg_name}-paw") for leg_name in ("front", "hind"))
        parts += [
            replace(base_part, shape="cylinder", size=(body_width * 0.24, 0, body_width * 0.26), bone=leg_bone)
            for leg_bone in leg_bones
        ]
    return Animal(stage, Model(kind, parts, f"a {coat_colour_name} {kind}"), at, facing, id=id)


def bird(stage: SceneState, at: Position = (0, 0), facing: float = 0, *, id: str | None = None) -> Bird:
    """Add a gull with `id` to the scene `stage`, at the position `at` with the yaw `facing`, and return it."""
    parts = [
        Part("sphere", (0.19, 0.19, 0.46), (0, 0.2, 0.02), "#eceae6"),
        Part("sphere", (0.12, 0.12, 0.13), (0, 0.33, -0.18), "#eceae6"),
        Part("cone", (0.04, 0.1, 0.04), (0, 0.32, -0.28), "#e0992b", turn=(0, -90, 0)),
        Part("box", (0.08, 0.13, 0.02), (0, 0.065, 0), "#e0992b"),
        *(
            Part("box", (0.025, 0, 0.19), colour="#8e949c", bone=_get_bone(side, "shoulder wing"))
            for side in SIDE_SIGNS
        ),
    ]
    return Bird(stage, Model("bird", parts, "a white gull with grey wings"), at, facing, id=id)


def build_car_model(rng: Generator, *, open_top: bool = False, colour: str = "") -> Model:
    """Return the model of a car, or of a convertible if `open_top` is True. `colour` defaults to a draw from `rng`."""
    colour = colour or choose_random(rng, list(_COLOURS))
    body_part = Part("box", (1, 1, 1), colour=_COLOURS[colour])
    trim_part, glass_part = replace(body_part, colour="#1e1f22"), replace(body_part, colour="#5d7c90", opacity=0.55)
    parts = [
        replace(body_part, size=(1.8, 0.6, 1.4), at=(0, 0.6, -1.4)),
        replace(body_part, size=(1.8, 0.62, 1.5), at=(0, 0.61, 1.35)),
        replace(body_part, size=(0.08, 0.6, 1.3), at=(0.86, 0.62, -0.05)),
        replace(trim_part, size=(1.7, 0.14, 1.3), at=(0, 0.3, -0.05)),
        replace(trim_part, size=(1.4, 0.7, 0.14), at=(0, 0.75, 0.53)),
    ]
    if open_top:
        parts += [
            replace(body_part, size=(0.08, 0, 0.6), bone=("hinge", "latch")),
            replace(glass_part, size=(1.65, 0.5, 0.03), at=(0, 1.1, -0.65), turn=(0, 25, 0)),
        ]
    else:
        parts += [
            replace(parts[2], at=(-0.86, 0.62, -0.05)),
            replace(glass_part, size=(1.6, 0.5, 2), at=(0, 1.15, 0.25)),
        ]
        parts.append(replace(body_part, size=(1.66, 0.07, 2.06), at=(0, 1.43, 0.25)))
    for sign in (-1, 1):
        parts += [
            replace(trim_part, shape="cylinder", size=(0.66, 0.24, 0.66), at=(0.82 * sign, 0.33, z), turn=(0, 0, 90))
            for z in (-1.35, 1.35)
        ]
        parts += [
            replace(body_part, size=(0.4, 0.14, 0.04), at=(0.6 * sign, 0.72, z), colour=lamp_colour)
            for z, lamp_colour in ((-2.1, "#fbf6d8"), (2.1, "#a01818"))
        ]
        parts += [
            replace(body_part, size=(0.08, 0.5, 0.1), at=(0.79 * sign, 1.15, z)) for z in (-0.73, 1.23) if not open_top
        ]
    kind = "convertible" if open_top else "car"
    return Model("vehicle", parts, f"{'an' if colour == 'orange' else 'a'} {colour} {kind}")


def car(
    stage: SceneState, at: Position = (0, 0), facing: float = 0, *, id: str | None = None, open_top: bool = False
) -> Car:
    """Add a car with `id` to the scene `stage`, at the position `at` with the yaw `facing`, and return it.

    Its door can be opened only if `open_top` is True.
    """
    model = build_car_model(stage.rng, open_top=open_top, colour=_choose_unused_colour(stage))
    return Car(stage, model, at, facing, id=id, name=f"the {model.description.partition(' ')[2]}")

"""Randomly furnished rooms for the processes. Their colours are desaturated, so that the subject can be segmented."""

from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
from numpy.random import Generator

from lookaway.world.content import props
from lookaway.world.content.actors import choose_random
from lookaway.world.content.props import solid, tint
from lookaway.world.geometry import Vector
from lookaway.world.primitives import Part, Texture, parse_hex_colour
from lookaway.world.scene.scene_object import Model, SceneState
from lookaway.world.scene.site import ModelFactory

HALL_SCALE = 4.6
"""The size of the hall relative to the room around a table."""

_WALL_COLOURS = ("#d9d4c8", "#c3c7c9", "#cfc5b8", "#b9bfb8", "#e0dcd6")
_FLOOR_COLOURS = ("#b7ab9a", "#a3a3a0", "#c9c3b6", "#8f8a82")
_PROP_COLOURS = ("#e8e4da", "#3b3d42", "#9c8a6e", "#6f7a80", "#c2b280", "#75695f")
_FLOOR_TEXTURES: tuple[Texture, ...] = ("planks", "tiles")
_WALL_TEXTURES: tuple[Texture, ...] = (*_FLOOR_TEXTURES, "bricks")
_MAX_CHROMA = 34
"""The largest difference between two channels of a colour, on a scale from 0 to 255."""


def _build_books(rng: Generator) -> Model:
    parts = [
        solid((0.036, height, 0.14), choose_random(rng, _PROP_COLOURS), "cloth", (0.039 * index - 0.08, 0, 0))
        for index, height in enumerate(rng.uniform(0.15, 0.27, rng.integers(3, 6)))
    ]
    return Model("books", parts)


def _build_jar(rng: Generator) -> Model:
    width, height = rng.uniform(0.09, 0.15), rng.uniform(0.1, 0.24)
    body, label, lid = (width, height, 0), (width * 1.02, height * 0.35, height * 0.3), (width * 0.85, 0.025, height)
    parts = [
        solid(
            (diameter, part_height, diameter), choose_random(rng, _PROP_COLOURS), at=(0, elevation, 0), shape="cylinder"
        )
        for diameter, part_height, elevation in (body, label, lid)
    ]
    return Model("jar", parts)


def _build_bottle(rng: Generator) -> Model:
    colour, height = choose_random(rng, _PROP_COLOURS), rng.uniform(0.14, 0.22)
    parts = [
        solid((0.08, height, 0.08), colour, shape="cylinder"),
        solid((0.08, 0.08, 0.08), colour, at=(0, height - 0.04, 0), shape="sphere"),
        solid((0.028, 0.11, 0.028), colour, at=(0, height, 0), shape="cylinder"),
    ]
    return Model("bottle", parts)


_TABLE_PROPS: list[tuple[ModelFactory, float]] = [
    (_build_books, 1),
    (_build_jar, 1),
    (_build_bottle, 1),
    (props.planter, 0.24),
    (props.parcel, 0.45),
]
"""Each prop's model factory and scale."""
_HALL_PROPS: list[tuple[ModelFactory, float]] = [
    *((build_prop, 1) for build_prop in (props.planter, props.crate, props.barrel, props.chair, props.pillar)),
    (partial(props.rack, height=3.6, depth=0.7), 0.5),
]


def build_room(scene: SceneState, rng: Generator, *, is_hall: bool) -> str:
    """Add a floor, walls and props to `scene`, and return a description of the room."""
    room_scale = HALL_SCALE if is_hall else 1
    texture_scale = 1.0 if is_hall else rng.uniform(0.3, 0.5)

    def add_model(model: Model, position: Vector, yaw: float = 0, scale: float = 1) -> None:
        parts = [msgspec.structs.replace(part, colour=_desaturate_colour(part.colour)) for part in model.parts]
        scene.add(replace(model, parts=parts), np.array(position) * room_scale, yaw).write_channel("scale", [scale] * 3)

    def build_slab(size: Vector, colour: str, texture: Texture) -> list[Part]:
        width, height, depth = (room_scale * side for side in size)
        return [Part("box", (width, height, depth), colour=colour, texture=texture, grain=texture_scale, shadow=False)]

    floor = build_slab((6, 0.04, 6), tint(rng, choose_random(rng, _FLOOR_COLOURS)), choose_random(rng, _FLOOR_TEXTURES))
    add_model(Model("terrain", floor, surface=True), (0, -0.02, 2))
    wall = Model(
        "wall",
        build_slab(
            (6, 3, 0.04), tint(rng, choose_random(rng, _WALL_COLOURS), 0.08), choose_random(rng, _WALL_TEXTURES)
        ),
    )
    for yaw, wall_x, wall_z in ((0, 0, -0.72), (90, -2.2, 2), (-90, 2.2, 2)):
        add_model(wall, (wall_x, rng.uniform(1.2, 1.5), wall_z), yaw)
    back_positions = [(prop_x, -0.56) for prop_x in np.arange(-1.7, 1.8, 0.34)]
    side_positions = [(prop_x, prop_z) for prop_x in (-2, 2) for prop_z in (0.4, 1, 1.6, 2.2)]
    for prop_x, prop_z in back_positions + side_positions:
        build_prop, scale = choose_random(rng, _HALL_PROPS if is_hall else _TABLE_PROPS)
        if rng.random() < 0.8:
            add_model(
                build_prop(rng), (prop_x + rng.uniform(-0.06, 0.06), 0, prop_z), rng.uniform(-20, 20) + 180, scale
            )
    for prop_x in np.arange(-1.5, 1.6, 0.6):
        position = (prop_x + rng.uniform(-0.12, 0.12), rng.uniform(0.05, 0.2), -0.69)
        add_model(props.picture(rng), position, 0, 0.22 * room_scale)
    return "a bright hall" if is_hall else "a bright room, on a table"


def _desaturate_colour(colour: str) -> str:
    """Return `colour`, moved towards grey until its chroma is at most `_MAX_CHROMA`."""
    channels = np.array(parse_hex_colour(colour), float)
    grey, saturation_factor = channels.mean(), min(1, _MAX_CHROMA / max(np.ptp(channels), 1))
    return "#" + bytes((grey + saturation_factor * (channels - grey)).astype(np.uint8)).hex()

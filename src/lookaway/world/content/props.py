"""Model factories for movable objects and scenery. Each draws random dimensions and colours from `rng`."""

import numpy as np
from numpy.random import Generator

from lookaway.world.content.actors import choose_random
from lookaway.world.geometry import Vector
from lookaway.world.primitives import Part, Shape, Texture, parse_hex_colour
from lookaway.world.scene.scene_object import Model

_WOOD_COLOUR, _STEEL_COLOUR = "#9a7040", "#5d646d"
_PAINT_COLOURS = ("#b8523c", "#3f6f9e", "#4f8a5b", "#d2a63c", "#8a5f9c", "#c9c5ba")
_FACADE_COLOURS = ("#b9a58a", "#a8705a", "#cfc8ba", "#8d99a6", "#c4a46b", "#9c8e86")


def tint(rng: Generator, colour: str, spread: float = 0.12) -> str:
    """Return `colour` with its brightness varied by up to the fraction `spread`, and each channel by `spread / 3`."""
    channels = (
        np.array(parse_hex_colour(colour))
        * rng.uniform(1 - spread, 1 + spread)
        * rng.uniform(1 - spread / 3, 1 + spread / 3, 3)
    )
    return "#" + bytes(np.clip(channels, 0, 255).astype(np.uint8)).hex()


def solid(
    size: Vector,
    colour: str,
    texture: Texture = "plain",
    at: Vector = (0, 0, 0),
    shape: Shape = "box",
    *,
    grain: float = 1,
) -> Part:
    """Return a part with `size`, `colour`, `texture`, `shape` and `grain` whose base is centred on `at`."""
    return Part(shape, size, (at[0], at[1] + size[1] / 2, at[2]), colour, texture, grain=grain)


def _build_legs(width: float, height: float, depth: float, colour: str) -> list[Part]:
    return [
        solid((0.06, height, 0.06), colour, at=(x * (width / 2 - 0.05), 0, z * (depth / 2 - 0.05)))
        for x in (-1, 1)
        for z in (-1, 1)
    ]


def floor(label: str, width: float, depth: float, colour: str, texture: Texture, layer: int = 0) -> Model:
    """Return a ground surface of `width` by `depth` metres. A surface with a higher `layer` covers a lower one."""
    return Model(
        label,
        [Part("box", (width, 0.04, depth), (0, 0.004 * layer - 0.035, 0), colour, texture, shadow=False)],
        surface=True,
    )


def road(length: float = 120) -> Model:
    """Return a road of `length` metres along Z, with a dashed centre line."""
    dashes = [Part("box", (0.14, 0.004, 2), (0, 0.001, z), "#e4e0d0", shadow=False) for z in np.arange(-40, 41, 5.0)]
    return Model("road", [*floor("road", 7.5, length, "#55565b", "grain", 2).parts, *dashes], surface=True)


def ball(rng: Generator) -> Model:
    """Return a red, orange or blue ball."""
    colour_name, hex_colour = choose_random(rng, (("red", "#cf3b2e"), ("orange", "#e8862a"), ("blue", "#2f62c9")))
    return Model(
        "ball",
        [solid((0.24, 0.24, 0.24), hex_colour, "cloth", shape="sphere")],
        f"a {colour_name} ball".replace("a o", "an o"),
    )


def parcel(rng: Generator) -> Model:
    """Return a cardboard parcel that a person can carry."""
    width = rng.uniform(0.34, 0.44)
    parts = [solid((width, 0.3, 0.32), tint(rng, "#b98d55"), "cloth"), solid((0.07, 0.304, 0.324), "#e5d9b8")]
    return Model("parcel", parts, "a taped cardboard parcel")


def crate(rng: Generator) -> Model:
    """Return a wooden crate of about 1 m."""
    side_length = rng.uniform(0.85, 1.05)
    return Model(
        "crate",
        [solid((side_length, side_length, side_length), tint(rng, _WOOD_COLOUR), "planks")],
        "a large wooden crate",
    )


def cart(rng: Generator) -> Model:
    """Return a four-wheeled handcart with its handle at +Z."""
    wheels = [
        Part("cylinder", (0.26, 0.06, 0.26), (x, 0.13, z), "#202124", turn=(0, 0, 90))
        for x in (-0.34, 0.34)
        for z in (-0.36, 0.36)
    ]
    handle = [solid((0.04, 0.75, 0.04), _STEEL_COLOUR, at=(x, 0.25, 0.53)) for x in (-0.28, 0.28)]
    body = [
        solid((0.62, 0.42, 1.06), choose_random(rng, _PAINT_COLOURS), "ribs", (0, 0.24, -0.02)),
        solid((0.62, 0.04, 0.04), _STEEL_COLOUR, at=(0, 1, 0.53)),
    ]
    return Model("cart", [*body, *handle, *wheels], "a four-wheeled handcart")


def barrel(rng: Generator) -> Model:
    """Return an upright steel barrel."""
    hoops = [solid((0.62, 0.05, 0.62), "#33363b", at=(0, y, 0), shape="cylinder") for y in (0.28, 0.76)]
    return Model(
        "barrel",
        [solid((0.6, 1.1, 0.6), choose_random(rng, _PAINT_COLOURS), "grain", shape="cylinder"), *hoops],
        "a steel barrel",
    )


def table(rng: Generator) -> Model:
    """Return a wooden table that is 0.75 m high."""
    wood_colour = tint(rng, _WOOD_COLOUR)
    return Model(
        "table",
        [solid((1.4, 0.05, 0.8), wood_colour, "planks", (0, 0.7, 0)), *_build_legs(1.4, 0.7, 0.8, wood_colour)],
        "a wooden table",
    )


def _build_seat(label: str, width: float, colour: str) -> Model:
    parts = [
        solid((width, 0.05, 0.46), colour, "planks", (0, 0.4, 0)),
        solid((width, 0.42, 0.05), colour, "planks", (0, 0.5, 0.22)),
    ]
    return Model(
        label,
        [
            *parts,
            solid((width * 0.8, 0.1, 0.04), _STEEL_COLOUR, at=(0, 0.42, 0.22)),
            *_build_legs(width, 0.4, 0.46, _STEEL_COLOUR),
        ],
        f"a wooden {label}",
    )


def bench(rng: Generator) -> Model:
    """Return a wooden bench."""
    return _build_seat("bench", 1.6, tint(rng, _WOOD_COLOUR))


def chair(rng: Generator) -> Model:
    """Return a wooden chair."""
    return _build_seat("chair", 0.5, tint(rng, _WOOD_COLOUR))


def log(rng: Generator) -> Model:
    """Return a log that lies along X."""
    return Model(
        "obstacle",
        [Part("cylinder", (0.3, 2, 0.3), (0, 0.15, 0), tint(rng, "#6b4a2e"), "rock", (0, 0, 90))],
        "a fallen log",
    )


def stairs(rng: Generator) -> Model:
    """Return stone steps that ascend toward -Z and end in a landing."""
    stone_colour = tint(rng, "#a7a39a")
    steps = [
        solid((1.8, 0.17 * (step_index + 1), 0.3), stone_colour, "grain", (0, 0, 1.2 - 0.3 * step_index))
        for step_index in range(6)
    ]
    return Model(
        "platform",
        [*steps, solid((1.8, 0.17 * 7, 1.2), stone_colour, "grain", (0, 0, -1.05))],
        "a flight of stone steps with a landing",
    )


def doorway(rng: Generator) -> Model:
    """Return a wall with an opening that fits a `door` whose hinge is at x = -0.58."""
    colour = choose_random(rng, _FACADE_COLOURS)
    sides = [solid((2, 2.7, 0.2), colour, "bricks", (x, 0, 0)) for x in (-1.7, 1.7)]
    return Model("geometry", [*sides, solid((1.4, 0.55, 0.2), colour, "bricks", (0, 2.15, 0))])


def door(rng: Generator) -> Model:
    """Return a door whose origin is its hinge."""
    knob = Part("sphere", (0.08, 0.08, 0.18), (1.06, 1.05, 0), "#d9c27a")
    return Model(
        "door",
        [solid((1.16, 2.1, 0.05), choose_random(rng, _PAINT_COLOURS[:3]), "planks", (0.58, 0.01, 0)), knob],
        "a painted wooden door",
    )


def statue(rng: Generator) -> Model:
    """Return a bronze statue on a plinth."""
    bronze_colour = tint(rng, "#4f7f70")
    figure = [
        solid((0.7, 1.3, 0.7), bronze_colour, "rock", (0, 0.9, 0), "cone"),
        solid((0.5, 0.5, 0.5), bronze_colour, "rock", (0, 1.95, 0), "sphere"),
    ]
    return Model("sculpture", [solid((1, 0.9, 1), "#b5b0a5", "rock"), *figure], "a bronze statue on a plinth")


def tree(rng: Generator) -> Model:
    """Return a broadleaf tree."""
    height, crown_width, foliage_colour = rng.uniform(2.2, 3.4), rng.uniform(2.2, 3.4), tint(rng, "#4b7f38", 0.2)
    crowns = [
        solid(
            (crown_width * scale, crown_width * scale * 0.85, crown_width * scale),
            foliage_colour,
            "leaves",
            (x, height + y, 0),
            "sphere",
        )
        for scale, x, y in ((1, 0, -0.3), (0.65, 0.7, 0.9))
    ]
    return Model("tree", [solid((0.34, height, 0.34), "#5f452f", "rock", shape="cylinder", grain=0.4), *crowns])


def pine(rng: Generator, colour: str = "#2f5c39") -> Model:
    """Return a conifer whose foliage is a variation of `colour`."""
    height, foliage_colour = rng.uniform(4.5, 8), tint(rng, colour)
    tiers = [
        solid(
            (height * width_ratio, height * 0.5, height * width_ratio),
            foliage_colour,
            "leaves",
            (0, height * y, 0),
            "cone",
        )
        for width_ratio, y in ((0.36, 0.24), (0.26, 0.5))
    ]
    return Model("tree", [solid((0.3, height * 0.3, 0.3), "#54402d", "rock", shape="cylinder", grain=0.4), *tiers])


def palm(rng: Generator) -> Model:
    """Return a palm tree."""
    height = rng.uniform(3.5, 5.5)
    fronds = [
        Part("box", (0.5, 0.04, 3.4), (0, height, 0), tint(rng, "#4d8a3a"), "leaves", (yaw, 14, 0))
        for yaw in range(0, 360, 72)
    ]
    return Model("tree", [solid((0.28, height, 0.28), "#8a7050", "ribs", shape="cylinder"), *fronds])


def cactus(rng: Generator) -> Model:
    """Return a cactus with two arms."""
    height, foliage_colour = rng.uniform(1.6, 3), tint(rng, "#5d8548")
    arms = [
        solid((0.2, height * 0.35, 0.2), foliage_colour, "ribs", (x, height * y, 0), "cylinder")
        for x, y in ((-0.4, 0.45), (0.4, 0.5))
    ]
    return Model(
        "plant",
        [
            solid((0.34, height, 0.34), foliage_colour, "ribs", shape="cylinder"),
            solid((0.9, 0.18, 0.18), foliage_colour, at=(0, height * 0.45, 0)),
            *arms,
        ],
    )


def bush(rng: Generator) -> Model:
    """Return a round bush."""
    width = rng.uniform(0.8, 1.6)
    return Model(
        "vegetation",
        [solid((width, width * 0.75, width), tint(rng, "#467a3a", 0.2), "leaves", (0, -0.15, 0), "sphere", grain=0.5)],
    )


def planter(rng: Generator) -> Model:
    """Return a potted plant."""
    leaves = solid(
        (0.75, rng.uniform(0.7, 1.2), 0.75), tint(rng, "#3f8040"), "leaves", (0, 0.35, 0), "sphere", grain=0.4
    )
    return Model("planter", [solid((0.45, 0.45, 0.45), "#a5603f", "grain", shape="cylinder"), leaves])


def rock(rng: Generator, colour: str = "#8b8882", size: float = 1.2) -> Model:
    """Return a tilted rock of about `size` metres, in a variation of `colour`."""
    width, height, depth = rng.uniform(0.5, 1.4, 3) * size
    return Model(
        "rock",
        [
            Part(
                "box",
                (width, height, depth),
                (0, height / 5, 0),
                tint(rng, colour),
                "rock",
                (0, rng.uniform(15, 40), rng.uniform(10, 35)),
            )
        ],
    )


def spire(rng: Generator) -> Model:
    """Return a stalagmite."""
    width = rng.uniform(0.6, 1.5)
    return Model("rock", [solid((width, rng.uniform(1.2, 4.2), width), tint(rng, "#8c7d6c"), "rock", shape="cone")])


def lamp(rng: Generator) -> Model:
    """Return a street lamp."""
    return Model(
        "lamp",
        [
            solid((0.12, 4, 0.12), "#33373d", shape="cylinder"),
            solid((0.4, 0.3, 0.4), tint(rng, "#f3eecb", 0.03), at=(0, 4, 0)),
        ],
    )


def tower(rng: Generator) -> Model:
    """Return a building with three to eight storeys."""
    height = 3 * int(rng.integers(3, 9))
    shop_fascia = solid((9.7, 0.5, 9.7), choose_random(rng, _PAINT_COLOURS), at=(0, 2.7, 0))
    return Model(
        "building", [solid((9.6, height, 9.6), tint(rng, choose_random(rng, _FACADE_COLOURS)), "windows"), shop_fascia]
    )


def house(rng: Generator) -> Model:
    """Return a house with one or two storeys."""
    height = choose_random(rng, (3, 6))
    roof = solid((7.8, 2.2, 7.8), tint(rng, "#8c4632"), "ribs", (0, height, 0), "prism")
    return Model(
        "building", [solid((7.2, height, 7.2), tint(rng, choose_random(rng, _FACADE_COLOURS)), "windows"), roof]
    )


def barn(rng: Generator) -> Model:
    """Return a red barn."""
    return Model(
        "building",
        [
            solid((8, 4, 10), tint(rng, "#9c3a2c"), "planks"),
            solid((8.8, 2.8, 10.6), "#6c6f73", "ribs", (0, 4, 0), "prism"),
        ],
    )


def stall(rng: Generator) -> Model:
    """Return a market stall with an awning."""
    awning = solid((2.4, 0.6, 1.8), choose_random(rng, _PAINT_COLOURS), "ribs", (0, 2.1, 0), "prism")
    return Model(
        "stall",
        [solid((2, 0.9, 1.2), tint(rng, _WOOD_COLOUR), "planks"), *_build_legs(2.1, 2.1, 1.4, _WOOD_COLOUR), awning],
    )


def parasol(rng: Generator) -> Model:
    """Return a beach parasol."""
    return Model(
        "parasol",
        [
            solid((0.05, 2.1, 0.05), "#dddddd"),
            solid((2.4, 0.5, 2.4), choose_random(rng, _PAINT_COLOURS), "ribs", (0, 2, 0), "cone"),
        ],
    )


def fence(rng: Generator) -> Model:
    """Return a 4 m section of wooden fence along X."""
    wood_colour = tint(rng, "#b7a380")
    rails = [solid((4, 0.1, 0.05), wood_colour, "planks", (0, y, 0)) for y in (0.45, 0.9)]
    return Model("fence", [*rails, *(solid((0.12, 1.15, 0.12), wood_colour, at=(x, 0, 0)) for x in (-1.9, 0, 1.9))])


def hay(rng: Generator) -> Model:
    """Return a round hay bale."""
    return Model("bale", [Part("cylinder", (1.3, 1.2, 1.3), (0, 0.65, 0), tint(rng, "#cdb062"), "leaves", (0, 0, 90))])


def container(rng: Generator) -> Model:
    """Return a stack of one to three shipping containers."""
    return Model(
        "container",
        [
            solid((2.4, 2.55, 6), choose_random(rng, _PAINT_COLOURS), "ribs", (0, 2.6 * level, 0))
            for level in range(rng.integers(1, 4))
        ],
    )


def rack(rng: Generator, height: float = 3.2, depth: float = 0.9) -> Model:
    """Return a stocked shelving unit of `height` and `depth` metres."""
    levels = np.linspace(0.1, height - 0.1, 4)
    shelves = [solid((2.6, 0.05, depth), "#c47a2c", at=(0, y, 0)) for y in levels]
    goods = [
        solid(
            (rng.uniform(0.6, 1.1), rng.uniform(0.12, 0.24) * height, depth * 0.8),
            tint(rng, choose_random(rng, (*_PAINT_COLOURS, _WOOD_COLOUR, _WOOD_COLOUR))),
            "ribs",
            (x, y + 0.05, 0),
        )
        for y in levels[:-1]
        for x in (-0.62, 0.62)
    ]
    return Model(
        "shelf", [*shelves, *goods, *(solid((0.06, height, depth), "#3a5788", at=(x, 0, 0)) for x in (-1.3, 1.3))]
    )


def sofa(rng: Generator) -> Model:
    """Return a sofa."""
    fabric_colour = tint(rng, choose_random(rng, _PAINT_COLOURS))
    arms = [solid((0.22, 0.62, 0.9), fabric_colour, "cloth", (x, 0, 0)) for x in (-1, 1)]
    return Model(
        "sofa",
        [
            solid((1.9, 0.42, 0.88), fabric_colour, "cloth"),
            solid((1.9, 0.88, 0.22), fabric_colour, "cloth", (0, 0, 0.35)),
            *arms,
        ],
    )


def desk(rng: Generator) -> Model:
    """Return a table with a monitor."""
    screen = [
        solid((0.6, 0.36, 0.03), "#1c2026", at=(0, 0.85, 0.15)),
        solid((0.08, 0.1, 0.08), _STEEL_COLOUR, at=(0, 0.75, 0.15)),
    ]
    return Model("desk", [*table(rng).parts, *screen])


def pillar(rng: Generator) -> Model:
    """Return a tiled pillar."""
    return Model(
        "pillar",
        [
            solid((0.6, 4.5, 0.6), "#c9c6bd", "tiles", grain=0.4),
            solid((0.63, 0.35, 0.63), choose_random(rng, _PAINT_COLOURS), at=(0, 1.6, 0)),
        ],
    )


def picture(rng: Generator) -> Model:
    """Return a framed painting at wall-mounting height."""
    width, height = rng.uniform(0.7, 1.5), rng.uniform(0.6, 1)
    canvas = solid(
        (width, height, 0.08),
        choose_random(rng, _PAINT_COLOURS),
        choose_random(rng, ("rock", "leaves")),
        (0, 1.3, 0),
        grain=0.6,
    )
    return Model("picture", [canvas, solid((width + 0.1, height + 0.1, 0.06), "#2d2620", at=(0, 1.25, 0))])

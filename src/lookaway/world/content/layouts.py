"""The built-in layouts. Each builds random scenery around the action area, which the actors and cameras use."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from lookaway.world.content import props
from lookaway.world.content.actors import build_car_model, choose_random
from lookaway.world.content.props import floor, tint
from lookaway.world.geometry import compute_forward_vector
from lookaway.world.primitives import Part, Texture
from lookaway.world.record import Atmosphere
from lookaway.world.scene.scene import Layout
from lookaway.world.scene.scene_object import Model
from lookaway.world.scene.site import ModelFactory, Site

_ATMOSPHERES = {
    "on a clear day": Atmosphere(),
    "under an overcast sky": Atmosphere("#9aa6b4", "#d5d9dd", sunlight=0.3, ambient=0.75, haze=150),
    "in late afternoon sun": Atmosphere("#6f93c4", "#efd9b8", sunlight=0.95, ambient=0.45),
}


def outdoors(site: Site, setting: str, ground: str, texture: Texture, hills: str | None = None) -> None:
    """Give `site` random weather, the description `setting`, and a ground with the colour `ground` and `texture`.

    If `hills` is a colour, add a ring of hills.
    """
    weather = choose_random(site.rng, list(_ATMOSPHERES))
    x, _, z = compute_forward_vector(site.rng.uniform(0, 360)).round(3).tolist()
    site.atmosphere = replace(_ATMOSPHERES[weather], sun=(x, 0.7 if "late" in weather else 1.3, z))
    site.setting = f"{setting} {weather}"
    site.add(floor("terrain", 260, 260, tint(site.rng, ground, 0.06), texture), site.centre)
    for bearing in range(0, 360, 40) if hills else ():
        width, height = site.rng.uniform(50, 80), site.rng.uniform(9, 24)
        hill = Part(
            "cone",
            (width, height, width),
            (0, height / 2 - 0.1, 0),
            tint(site.rng, hills or ""),
            "rock",
            grain=8,
            shadow=False,
        )
        site.place(
            Model("terrain", [hill]),
            site.centre + compute_forward_vector(bearing + site.rng.uniform(0, 25)) * site.rng.uniform(85, 110),
        )


def indoors(
    site: Site, setting: str, ground: tuple[str, Texture], walls: tuple[str, Texture], height: float, margin: float
) -> None:
    """Build a room on `site` that extends `margin` metres beyond the action area, with `height` metres of clearance.

    `setting` is its description. `ground` and `walls` are each a colour and a texture.
    """
    site.setting = setting
    site.atmosphere = Atmosphere(sun=(0.3, 1, 0.2), sunlight=0.4, ambient=0.68, haze=400)
    width, _, depth = site.high - site.low + 2 * margin
    site.add(floor("terrain", width, depth, tint(site.rng, ground[0], 0.06), ground[1]), site.centre)
    colour, height = tint(site.rng, walls[0], 0.06), height + site.max_elevation
    site.add(
        Model("ceiling", [Part("box", (width, 0.1, depth), (0, height, 0), colour, walls[1], shadow=False)]),
        site.centre,
    )
    for facing, wall_length, distance in (
        (0, width, depth),
        (90, depth, width),
        (180, width, depth),
        (270, depth, width),
    ):
        wall_centre = site.centre + compute_forward_vector(facing) * (distance / 2 + 0.1)
        site.add(
            Model(
                "wall",
                [Part("box", (wall_length + 0.4, height, 0.2), (0, height / 2, 0), colour, walls[1], shadow=False)],
            ),
            wall_centre,
            facing,
        )
        for offset in np.arange(1.5 - wall_length / 2, wall_length / 2 - 1, 3.2) if walls[1] != "rock" else ():
            site.add(
                props.picture(site.rng),
                wall_centre + compute_forward_vector(facing + 90) * offset - compute_forward_vector(facing) * 0.12,
                facing,
            )


def _place_row(
    site: Site, factory: ModelFactory, x: float, spacing: float, margin: float = 45, facing: float = 0
) -> None:
    for z in np.arange(site.low[2] - margin, site.high[2] + margin / 2, spacing):
        site.place(factory(site.rng), (x, z), facing)


def _scatter_props(
    site: Site, margin: float, *factories_and_counts: tuple[ModelFactory, float], square: bool = False
) -> None:
    for factory, count in factories_and_counts:
        site.scatter(factory, count, margin, square=square)


def _build_street(site: Site, building_factory: ModelFactory, spacing: float) -> None:
    """Place buildings on both sides of the action area. Add a road with parked cars if the scene has no road."""
    right_edge = site.high[0] + 2
    if not site.has_label("road"):
        site.add(props.road(200), (right_edge + 3.75, site.centre[2]))
        _place_row(site, build_car_model, right_edge + 6.3, site.rng.uniform(9, 14), 25)
        _place_row(site, props.lamp, right_edge - 0.4, 12, 30)
        right_edge += 9
    for x in (site.low[0] - 7.5, right_edge + 5):
        _place_row(site, building_factory, x, spacing)
    for x in np.arange(site.low[0] - 8, right_edge + 8, spacing):
        site.place(building_factory(site.rng), (x, site.low[2] - 55))


def street(site: Site) -> None:
    """Build a city street with tall buildings on `site`."""
    outdoors(site, "a city street between tall buildings", "#a6a39c", "tiles")
    _build_street(site, props.tower, 10.5)
    _scatter_props(site, 2, (props.planter, 5), (props.bench, 2), square=True)


def suburb(site: Site) -> None:
    """Build a street with low houses and lawns on `site`."""
    outdoors(site, "a quiet street of low houses and lawns", "#6c9449", "leaves", "#62834f")
    _build_street(site, props.house, 11)
    _scatter_props(site, 3, (props.bush, 6), (props.tree, 3), (props.fence, 2), square=True)


def park(site: Site) -> None:
    """Build a park with a path, trees and a pond on `site`."""
    outdoors(site, "a park with lawns, trees and a pond", "#679447", "leaves", "#5b7f4a")
    site.add(floor("path", 3, 200, "#bfae8c", "grain", 1), (0, site.centre[2]))
    site.place(floor("water", 9, 13, "#4b7ea3", "grain", 1), (site.low[0] - 7, site.low[2] - 4))
    _scatter_props(site, 18, (props.tree, 24), (props.bush, 10))
    _scatter_props(site, 4, (props.bench, 3), (props.lamp, 3), (props.bush, 5), square=True)


def forest(site: Site) -> None:
    """Build a forest of pines and broadleaf trees on `site`."""
    outdoors(site, "a forest of pines and broadleaf trees", "#5c6b38", "leaves", "#3e5c3c")
    _scatter_props(site, 20, (props.pine, 36), (props.tree, 8))
    _scatter_props(site, 6, (props.pine, 8), (props.bush, 10), (props.rock, 5), (props.log, 3))


def desert(site: Site) -> None:
    """Build a desert with cacti and rocks on `site`."""
    outdoors(site, "a desert with cacti and red rocks", "#d2b07a", "grain", "#b5774c")
    _scatter_props(site, 22, (partial(props.rock, colour="#b06f48", size=3.5), 12), (props.cactus, 14))
    _scatter_props(site, 5, (partial(props.rock, colour="#b98558", size=0.6), 12), (props.cactus, 5))


def snow(site: Site) -> None:
    """Build a snowfield with firs and cabins on `site`."""
    outdoors(site, "a snowfield with firs and cabins", "#dbe1e8", "grain", "#c3cdd9")
    _scatter_props(site, 22, (props.house, 3), (partial(props.pine, colour="#7d9c8c"), 28))
    _scatter_props(site, 6, (props.rock, 8), (props.fence, 3))


def beach(site: Site) -> None:
    """Build a beach with palms and parasols on `site`."""
    outdoors(site, "a sandy beach with palms, beside the sea", "#dcc797", "grain")
    site.add(floor("water", 260, 120, "#3c86a8", "rock", 1), (site.centre[0], site.low[2] - 74))
    _scatter_props(site, 12, (props.palm, 16), (props.parasol, 7), (props.rock, 10))


def farm(site: Site) -> None:
    """Build a farm with barns, fences and hay bales on `site`."""
    outdoors(site, "a farm with barns, fences and hay bales", "#8f9a4c", "leaves", "#7d9150")
    _place_row(site, props.fence, site.low[0] - 3, 4, 20, 90)
    _scatter_props(site, 24, (props.barn, 3), (props.tree, 9), (props.hay, 12))
    _scatter_props(site, 4, (props.hay, 3), (props.barrel, 3))


def market(site: Site) -> None:
    """Build a town square with market stalls on `site`."""
    outdoors(site, "an old town square with market stalls", "#a59783", "bricks")
    radius = float(np.hypot(*(site.high - site.low)[::2])) / 2 + 13
    for bearing in np.arange(0, 360, 2 * np.degrees(np.arctan(4 / (radius - 4)))):
        site.place(props.house(site.rng), site.centre + radius * compute_forward_vector(bearing), bearing)
    _scatter_props(site, 5, (props.stall, 8), (props.barrel, 5), (props.lamp, 3), (props.statue, 1), square=True)


def harbour(site: Site) -> None:
    """Build a quay with shipping containers on `site`."""
    outdoors(site, "a quay stacked with shipping containers", "#93938f", "grain")
    site.add(floor("water", 120, 260, "#38637f", "rock", 1), (site.high[0] + 75, site.centre[2]))
    _scatter_props(site, 12, (props.container, 18), (props.lamp, 5), square=True)
    _scatter_props(site, 3, (props.crate, 5), (props.barrel, 6))


def home(site: Site) -> None:
    """Build a living room on `site`."""
    indoors(site, "a large living room with a wooden floor", ("#a87c4c", "planks"), ("#ddd3c0", "cloth"), 3.1, 2.2)
    site.add(floor("rug", 3, 4, tint(site.rng, "#8f4a45", 0.25), "leaves", 1), site.centre)
    bookcase = partial(props.rack, height=2, depth=0.35)
    _scatter_props(
        site, 0.9, (props.sofa, 4), (bookcase, 4), (props.table, 3), (props.planter, 6), (props.chair, 5), square=True
    )


def office(site: Site) -> None:
    """Build an open-plan office on `site`."""
    indoors(site, "an open-plan office with desks and plants", ("#6f7a88", "tiles"), ("#dcdedd", "tiles"), 3.2, 3)
    _scatter_props(site, 2, (props.desk, 14), (props.chair, 8), (props.planter, 6), square=True)


def warehouse(site: Site) -> None:
    """Build a warehouse with racks, crates and barrels on `site`."""
    indoors(site, "a warehouse with racks, crates and barrels", ("#96958f", "grain"), ("#a3a9ad", "ribs"), 6.5, 5)
    for x in (site.low[0] - 2, site.high[0] + 2):
        _place_row(site, props.rack, x, 2.9, 2, 90)
    _scatter_props(site, 3.5, (props.rack, 4), (props.crate, 9), (props.barrel, 8), square=True)


def station(site: Site) -> None:
    """Build a station hall with pillars and benches on `site`."""
    indoors(site, "a tiled station hall with pillars and benches", ("#b8b2a6", "tiles"), ("#a9705a", "bricks"), 4.5, 5)
    for x in (site.low[0] - 1.3, site.high[0] + 1.3):
        _place_row(site, props.pillar, x, 4, 3)
    _scatter_props(site, 3.5, (props.bench, 8), (props.stall, 2), (props.planter, 4), square=True)


def cave(site: Site) -> None:
    """Build a cavern with boulders and stalagmites on `site`."""
    indoors(site, "a lit cavern with boulders and stalagmites", ("#857662", "rock"), ("#6f6458", "rock"), 5.5, 5)
    _scatter_props(site, 4.5, (props.spire, 24), (partial(props.rock, colour="#7c7060", size=1.7), 16))


INDOORS: tuple[Layout, ...] = (home, office, warehouse, station, cave)
OUTDOORS: tuple[Layout, ...] = (street, suburb, park, forest, desert, snow, beach, farm, market, harbour)
LAYOUTS: dict[str, Layout] = {
    "street": street,
    "suburb": suburb,
    "park": park,
    "forest": forest,
    "desert": desert,
    "snow": snow,
    "beach": beach,
    "farm": farm,
    "market": market,
    "harbour": harbour,
    "home": home,
    "office": office,
    "warehouse": warehouse,
    "station": station,
    "cave": cave,
}
"""The keys are the `--layout` values, and are stored in episode ids."""

"""The geometry and colours that each render mode draws for an entity."""

import colorsys
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import numpy as np
from msgspec.structs import replace

from lookaway.world.geometry import FloatArray, compose_transform, compute_norm, transform_points
from lookaway.world.primitives import Part, compute_part_matrices
from lookaway.world.record.boxes import EDGES, compute_corners
from lookaway.world.record.model import Entity, Record

Proxy = Literal["white", "mixed", "colored-obb"]
RenderMode = Literal[Proxy, "shaded"]
PROXIES: tuple[Proxy, ...] = get_args(Proxy)
BACKGROUND_COLOURS = {"white": "#aaadb0", "mixed": "#6b91db", "colored-obb": "#6b91db"}
_ANIMAL_LABELS = ("dog", "cat", "horse", "bird", "duck", "rabbit", "fish", "animal")
_VEHICLE_LABELS = ("vehicle", "car", "boat")

_FLOOR_COLOUR, _WIREFRAME_COLOUR = "#3c3d4d", "#d74535"
_CLASS_COLOURS = {
    **dict.fromkeys(("terrain", "ground", "road", "path", "pier", "rug"), _FLOOR_COLOUR),
    **dict.fromkeys(("tree", "vegetation", "plant", "planter"), "#50934c"),
    "water": "#42678b",
    "effect": "#e9aa47",
}
_BOX_WIREFRAME_LABELS = ("boat", "horse", "crate", "door", "ball", "jetpack", "handle")
_SPINE_POINTS = [(0, 0.83, 0), (0, 1.31, 0), (0, 1.46, 0)]
_ARM_POINTS = [(0, 1.31, 0), (0.14, 1.30, 0), (0.205, 1.04, 0), (0.22, 0.78, 0)]
_LEG_POINTS = [(0, 0.83, 0), (0.09, 0.83, 0), (0.09, 0.44, 0), (0.09, 0.06, 0), (0.09, 0.045, -0.1)]
_FRONT_BORDER_METRES = 0.04
"""The width of the coloured border around the white front face, which identifies a box viewed from the front."""

PartGeometry = tuple[Sequence[Part], FloatArray]
"""Parts, and their (rows, parts, 4, 4) transforms."""


def assign_identity_colours(record: Record) -> dict[str, str]:
    """Return the `colored-obb` colour of each tracked entity in `record`, by entity id."""
    return {entity.id: compute_identity_colour(index) for index, entity in enumerate(record.tracked)}


def compute_identity_colour(index: int) -> str:
    """Return the `#rrggbb` colour of the tracked entity at `index`. Hues are spaced by the golden ratio."""
    channels = colorsys.hsv_to_rgb(0.618034 * (index + 1) % 1, 0.78, 0.97)
    return "#" + bytes(int(255 * channel) for channel in channels).hex()


def has_front_face(entity: Entity) -> bool:
    """Return whether the box of `entity` has a white front face."""
    return entity.label in ("person", *_ANIMAL_LABELS, *_VEHICLE_LABELS)


def generate_geometry(record: Record, render_mode: RenderMode) -> Iterator[tuple[Entity, PartGeometry]]:
    """Yield each entity of `record` with its geometry in `render_mode`."""
    colours = assign_identity_colours(record)
    for entity in record.entities.values():
        if render_mode == "shaded":
            yield entity, _build_solid_geometry(entity, render_mode)
        elif render_mode == "white":
            is_floor = entity.surface or entity.label in ("pier", "rug") or _is_thin_floor(entity)
            grey = "#555858" if is_floor else "#f4f4f4" if entity.label == "person" else "#dcdcdc"
            yield entity, _build_solid_geometry(entity, render_mode, grey)
        elif render_mode == "colored-obb" and entity.tracked:
            yield entity, _build_oriented_box(entity, colours[entity.id])
        elif entity.label == "person":
            yield entity, _build_stick_figure(entity)
        elif render_mode == "mixed" and entity.label in ("vehicle", "car", *_BOX_WIREFRAME_LABELS):
            yield entity, _build_wireframe(entity)
        else:
            is_floor = entity.surface or _is_thin_floor(entity)
            yield (
                entity,
                _build_solid_geometry(
                    entity, "white", _CLASS_COLOURS.get(entity.label, _FLOOR_COLOUR if is_floor else "#050505")
                ),
            )


def _is_thin_floor(entity: Entity) -> bool:
    width, height, depth = entity.high[0] - entity.low[0]
    return entity.label == "geometry" and bool(height <= 0.08 and min(width, depth) >= 2)


def _build_solid_geometry(entity: Entity, render_mode: str, colour: str | None = None) -> PartGeometry:
    if not entity.parts:  # An imported record stores its meshes in a GLB file, which is not read.
        box_part = Part("box", (1, 1, 1), colour=colour or "#b0aca4", texture="rock")
        return [box_part], _compute_box_matrices(entity, entity.low, entity.high)
    parts = [part for part in entity.parts if part.only in (None, render_mode) and (not colour or part.opacity == 1)]
    if not parts:
        return [], np.zeros((1, 0, 4, 4))
    part_matrices = compute_part_matrices(parts, entity.matrices, entity.joints)
    return [replace(part, colour=colour) for part in parts] if colour else parts, part_matrices


def _compute_box_matrices(entity: Entity, low: FloatArray, high: FloatArray) -> FloatArray:
    matrices: FloatArray = entity.matrices @ compose_transform(np.eye(3) * (high - low)[:, None], (low + high) / 2)
    return matrices[:, None]


def _build_oriented_box(entity: Entity, colour: str) -> PartGeometry:
    box_part = Part("box", (1, 1, 1), colour=colour)
    box_matrices = _compute_box_matrices(entity, entity.low, entity.high)
    if not has_front_face(entity):
        return [box_part], box_matrices
    border_widths = np.minimum(_FRONT_BORDER_METRES, (entity.high - entity.low) / 6)
    low, high = entity.low + border_widths, entity.high - border_widths
    low[:, 2], high[:, 2] = entity.low[:, 2] - 0.003, entity.low[:, 2]
    return [box_part, replace(box_part, colour="#ffffff")], np.hstack(
        [box_matrices, _compute_box_matrices(entity, low, high)]
    )


def _build_line_segments(entity: Entity, endpoints: FloatArray, template_part: Part) -> PartGeometry:
    """Return a copy of `template_part` for each line segment.

    `endpoints` has the shape (rows, segments, 2, 3), and is in the local frame of `entity`.
    """
    world_endpoints = transform_points(entity.matrices[:, None, None], endpoints)
    joints = {
        f"{index}.{end}": world_endpoints[:, index, end] for index in range(world_endpoints.shape[1]) for end in (0, 1)
    }
    parts = [replace(template_part, bone=(f"{index}.0", f"{index}.1")) for index in range(world_endpoints.shape[1])]
    return parts, compute_part_matrices(parts, entity.matrices, joints)


def _build_stick_figure(entity: Entity) -> PartGeometry:
    polylines = [
        np.array(_SPINE_POINTS),
        *(np.array(limb) * (sign, 1, 1) for limb in (_ARM_POINTS, _LEG_POINTS) for sign in (1, -1)),
    ]
    endpoints = np.array([polyline[index : index + 2] for polyline in polylines for index in range(len(polyline) - 1)])
    segments, part_matrices = _build_line_segments(
        entity, endpoints[None], Part("box", (0.095, 0, 0.095), colour="#34aaea", bone=("", ""))
    )
    head = Part("sphere", (0.25, 0.36, 0.25), (0, 1.6, 0), "#34aaea")
    return [*segments, head], np.hstack([part_matrices, compute_part_matrices([head], entity.matrices, {})])


def _build_wireframe(entity: Entity) -> PartGeometry:
    points = compute_corners(entity.low, entity.high)
    if entity.label not in _BOX_WIREFRAME_LABELS:
        points, centre = points[:1], points[0].mean(0)
        points = np.where(points[..., 1:2] > centre[1], centre + (points - centre) * (0.64, 1, 0.6), points)
    thickness = float(np.clip(0.007 * compute_norm(entity.high[0] - entity.low[0]), 0.012, 0.045))
    return _build_line_segments(
        entity, points[:, EDGES], Part("box", (thickness, 0, thickness), colour=_WIREFRAME_COLOUR, bone=("", ""))
    )

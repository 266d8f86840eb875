"""The primitive shapes that scene objects are built from."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, get_args

import msgspec
import numpy as np

from lookaway.world.geometry import (
    MAX_METRES,
    FloatArray,
    Vector,
    compose_transform,
    compute_norm,
    compute_rotation,
    normalise_vectors,
    stack_vectors,
)

Shape = Literal["box", "cylinder", "sphere", "cone", "prism"]
Texture = Literal["plain", "cloth", "grain", "rock", "leaves", "planks", "bricks", "tiles", "windows", "ribs"]
SHAPES: tuple[Shape, ...] = get_args(Shape)
TEXTURES: tuple[Texture, ...] = get_args(Texture)


class Part(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A primitive of `size`, centred on `at` in its entity's local frame.

    The axis of a cylinder or cone is Y. A prism has a triangular cross-section with its ridge at the top. Raises
    `ValueError` if a field is out of range.
    """

    shape: Shape
    size: Vector
    at: Vector = (0, 0, 0)
    colour: str = "#c8c8c8"
    texture: Texture = "plain"
    turn: Vector = (0, 0, 0)
    """Yaw, pitch and roll, in degrees."""
    bone: tuple[str, str] | None = None
    """Two joint names. The part's Y axis points from the first joint to the second.

    A part with a height of 0 spans the two joints. Any other part is positioned relative to the second joint.
    """
    grain: float = 1
    """The scale factor of the texture."""
    glow: float = 0
    """The emissive fraction. At 1, the colour is independent of the lighting."""
    opacity: float = 1
    """A part with an opacity below 1 occludes nothing, and is drawn only in the shaded view."""
    shadow: bool = True
    only: Literal["white", "shaded"] | None = None
    """The only render mode that draws the part, or None for no restriction."""

    def __post_init__(self) -> None:
        if self.shape not in SHAPES:
            raise ValueError(f"a part's shape must be one of {SHAPES}, got {self.shape!r}")
        if self.texture not in TEXTURES:
            raise ValueError(f"a part's texture must be one of {TEXTURES}, got {self.texture!r}")
        parse_hex_colour(self.colour)
        for field_name, vector in (("size", self.size), ("at", self.at), ("turn", self.turn)):
            if not all(abs(value) < MAX_METRES for value in vector):
                raise ValueError(f"a part's `{field_name}` must be finite and under {MAX_METRES:,}, got {vector}")
        if not self.grain > 0:
            raise ValueError(f"a part's grain must be greater than 0, got {self.grain}")
        if len(self.size) != 3 or not min(self.size[0], self.size[2], self.size[1] + (1 if self.bone else 0)) > 0:
            raise ValueError(f"a part's size must be three positive lengths, got {self.size}")


def parse_hex_colour(colour: str) -> tuple[int, int, int]:
    """Return the red, green and blue values of `colour`. Raises `ValueError` unless its format is `#rrggbb`."""
    if not re.fullmatch("#[0-9a-fA-F]{6}", colour):
        raise ValueError(f"a colour must have the format #rrggbb, got {colour!r}")
    red, green, blue = bytes.fromhex(colour[1:])
    return red, green, blue


def compute_part_matrices(parts: Sequence[Part], matrices: FloatArray, joints: Mapping[str, FloatArray]) -> FloatArray:
    """Return the (frames, parts, 4, 4) transforms of `parts`, given their entity's `matrices` and `joints`."""
    sizes = np.array([(part.size[0], part.size[1] or 1, part.size[2]) for part in parts])
    local_matrices = compose_transform(
        compute_rotation([part.turn for part in parts]) * sizes[:, None], [part.at for part in parts]
    )
    part_matrices: FloatArray = matrices[:, None] @ local_matrices
    bone_frames = {
        part.bone: _compute_bone_frames(matrices, *map(joints.__getitem__, part.bone)) for part in parts if part.bone
    }
    for index, part in enumerate(parts):
        if part.bone:
            part_matrices[:, index] = bone_frames[part.bone][part.size[1] == 0] @ local_matrices[index]
    return part_matrices


def _compute_bone_frames(matrices: FloatArray, start: FloatArray, end: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return two transforms for the bone from `start` to `end`: one at `end`, and one scaled to span the bone."""
    y_axis = normalise_vectors(end - start)
    # The second term keeps the frame defined when the bone is parallel to the entity's X axis.
    lateral_axis = matrices[:, :3, 0] + 0.05 * np.cross(y_axis, matrices[:, :3, 2]) * np.sign(y_axis[:, 1:2] + 1e-9)
    z_axis = normalise_vectors(np.cross(lateral_axis, y_axis))
    axes = np.stack([np.cross(y_axis, z_axis), y_axis, z_axis], -1)
    scale = stack_vectors(1, np.maximum(compute_norm(end - start), 1e-6), 1)
    return compose_transform(axes, end), compose_transform(axes * scale[:, None], (start + end) / 2)


def compute_part_bounds(parts: Sequence[Part], part_matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the minimum and maximum corners of `parts` under `part_matrices`, each with shape (..., parts, 3)."""
    axes, shapes = np.abs(part_matrices[..., :3, :3]), np.array([part.shape for part in parts])[:, None]
    cylinder_spans = np.hypot(axes[..., 0], axes[..., 2]) + axes[..., 1]
    spans = np.select(
        [shapes == "sphere", (shapes == "cylinder") | (shapes == "cone")],
        [compute_norm(axes), cylinder_spans],
        axes.sum(-1),
    )
    return part_matrices[..., :3, 3] - spans / 2, part_matrices[..., :3, 3] + spans / 2

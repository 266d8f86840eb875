"""The parts of a record in one render mode, as per-instance data for instanced drawing."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from lookaway.world.geometry import BoolArray, FloatArray, compute_norm
from lookaway.world.primitives import SHAPES, TEXTURES, parse_hex_colour
from lookaway.world.record.model import Record
from lookaway.world.render.render_modes import RenderMode, generate_geometry
from lookaway.world.render.textures import TILE_METRES

INSTANCE_ATTRIBUTES = ("matrix_row_x", "matrix_row_y", "matrix_row_z", "colour_and_id", "material")
"""The shader's per-instance inputs, each with four components.

`material` holds the texture index, the texture size, the emissive fraction and the opacity.
"""
InstanceRows = NDArray[np.float32]


class InstanceBatch:
    """One row of `INSTANCE_ATTRIBUTES` for each part of `record` that is drawn in `render_mode`."""

    def __init__(self, record: Record, render_mode: RenderMode) -> None:
        self._instance_ids = {entity_id: index + 1 for index, entity_id in enumerate(record.entities)}
        # Dynamic parts come first, so that `update_frame` can overwrite a contiguous range of rows.
        geometries = sorted(generate_geometry(record, render_mode), key=lambda geometry: len(geometry[1][1]) == 1)
        parts = [part for _, (entity_parts, _) in geometries for part in entity_parts]
        self.instance_ids = np.array(
            [self._instance_ids[entity.id] for entity, (entity_parts, _) in geometries for _ in entity_parts]
        )
        self.shape_indices = np.array([SHAPES.index(part.shape) for part in parts])
        self.opaque = np.array([part.opacity == 1 for part in parts])
        self.casts_shadow = self.opaque & [part.shadow and not part.glow for part in parts]
        self.rows: InstanceRows = np.zeros((len(parts), 4 * len(INSTANCE_ATTRIBUTES)), np.float32)
        self.rows[:, :12] = np.vstack([matrices[0, :, :3].reshape(-1, 12) for _, (_, matrices) in geometries])
        self.rows[:, 12:15], self.rows[:, 15] = (
            np.array([parse_hex_colour(part.colour) for part in parts]) / 255,
            self.instance_ids,
        )
        self.rows[:, 16:] = [
            (TEXTURES.index(part.texture), TILE_METRES[part.texture] * part.grain, part.glow, part.opacity)
            for part in parts
        ]
        dynamic_matrices = [
            matrices[:, :, :3].astype(np.float32) for _, (_, matrices) in geometries if len(matrices) > 1
        ]
        self._dynamic_matrices = np.hstack([np.zeros((record.frame_count, 0, 3, 4), np.float32), *dynamic_matrices])
        self._existence_mask = np.ones((record.frame_count, len(self._instance_ids) + 1), bool)
        for entity in record.entities.values():
            self._existence_mask[:, self._instance_ids[entity.id]] = entity.visible

    def update_frame(self, frame: int, hidden_ids: Collection[str]) -> BoolArray:
        """Update the rows to `frame`. Return a mask of the rows whose entity exists and is not in `hidden_ids`."""
        self.rows[: self._dynamic_matrices.shape[1], :12] = self._dynamic_matrices[frame].reshape(-1, 12)
        exists = self._existence_mask[frame].copy()
        exists[[self._instance_ids.get(entity_id, 0) for entity_id in hidden_ids]] = False
        draw_mask: BoolArray = exists[self.instance_ids]
        return draw_mask

    def cull_to_frustum(self, to_clip: FloatArray) -> BoolArray:
        """Return a mask of the rows whose box may intersect the view frustum of the world-to-clip matrix `to_clip`."""
        planes = np.vstack([to_clip[3] + to_clip[:3], to_clip[3] - to_clip[:3]]).astype(np.float32)
        matrices = self.rows[:, :12].reshape(-1, 3, 4)
        plane_products = np.tensordot(planes[:, :3], matrices, (1, 1))
        projected_sizes = (
            np.abs(plane_products[..., 0]) + np.abs(plane_products[..., 1]) + np.abs(plane_products[..., 2])
        )
        is_inside: BoolArray = (plane_products[..., 3] + planes[:, 3:] + projected_sizes / 2 > 0).all(0)
        return is_inside

    def compute_distances(self, eye: FloatArray) -> FloatArray:
        """Return the distance from `eye` to the centre of each row's part."""
        return compute_norm(self.rows[:, 3:12:4] - eye)

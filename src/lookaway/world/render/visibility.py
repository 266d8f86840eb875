"""Measure the visibility of each tracked entity in each frame from the rendered instance ids."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lookaway.errors import LookawayError
from lookaway.world.record import project_boxes
from lookaway.world.record.visibility import EntityVisibility, PixelBox, ViewVisibility
from lookaway.world.render.renderer import Renderer

_BOX_MARGIN_PIXELS = np.array([-2, -2, 3, 3])
_MAX_INSTANCE_ID = 255
"""An instance id must fit in the 8-bit alpha channel of `colored-obb`."""


class VisibilityMeter:
    """Accumulates the visibility of the tracked entities in the view of `renderer`.

    Raises `LookawayError` if the instance id of a tracked entity is greater than 255.
    """

    def __init__(self, renderer: Renderer) -> None:
        self._renderer, record = renderer, renderer.record
        self._instance_ids = {
            entity.id: index for index, entity in enumerate(record.entities.values(), 1) if entity.tracked
        }
        if out_of_range_ids := [
            entity_id for entity_id, instance_id in self._instance_ids.items() if instance_id > _MAX_INSTANCE_ID
        ]:
            raise LookawayError(
                f"{record.id}: entity {out_of_range_ids[0]}: "
                f"a tracked entity must be among the first {_MAX_INSTANCE_ID} entities"
            )
        frame_count, size = record.frame_count, np.array(renderer.size * 2)
        scale = size / ((record.width, record.height) * 2)
        boxes = {
            entity_id: project_boxes(record.entities[entity_id], renderer.camera) * scale
            for entity_id in self._instance_ids
        }
        # An entity lies within its projected box, so only that region is rendered and searched.
        self._search_boxes = {
            entity_id: np.clip(np.nan_to_num(box + _BOX_MARGIN_PIXELS), 0, size).astype(int)
            for entity_id, box in boxes.items()
        }
        self._entity_visibility: dict[str, Any] = {
            entity_id: EntityVisibility(
                [0] * frame_count, [0.0] * frame_count, [None] * frame_count, [None] * frame_count
            )
            for entity_id in boxes
        }

    def measure_frame(self, frame: int, obb_image: NDArray[np.uint8]) -> None:
        """Measure `frame`. `obb_image` is the RGBA rendering of that frame in `colored-obb`."""
        boxes_in_view = {
            entity_id: box
            for entity_id, boxes in self._search_boxes.items()
            if ((box := boxes[frame])[2:] > box[:2]).all()
        }
        if not boxes_in_view:
            return
        left, top, _, _ = np.min(list(boxes_in_view.values()), 0)
        _, _, right, bottom = np.max(list(boxes_in_view.values()), 0)
        viewport = int(left), int(top), int(right - left), int(bottom - top)
        instance_id_image = self._renderer.render_instance_ids(frame, viewport)
        unoccluded_counts = self._renderer.count_unoccluded_pixels(
            frame, [self._instance_ids[entity_id] for entity_id in boxes_in_view], viewport
        )
        for (entity_id, (x0, y0, x1, y1)), unoccluded_count in zip(
            boxes_in_view.items(), unoccluded_counts, strict=True
        ):
            visibility, instance_id = self._entity_visibility[entity_id], self._instance_ids[entity_id]
            entity_mask = instance_id_image[y0 - top : y1 - top, x0 - left : x1 - left] == instance_id
            visibility.visible_pixel_count[frame] = pixel_count = int(np.count_nonzero(entity_mask))
            visibility.visible_fraction[frame] = round(min(pixel_count / max(unoccluded_count, 1), 1), 3)
            visibility.silhouette_box[frame] = _compute_mask_box(entity_mask, x0, y0)
            visibility.proxy_box[frame] = _compute_mask_box(
                cv2.extractChannel(obb_image[y0:y1, x0:x1], 3) == instance_id, x0, y0
            )

    def build_result(self) -> ViewVisibility:
        """Return the accumulated visibility, with the near depth of the static scenery."""
        record, camera = self._renderer.record, self._renderer.camera
        dynamic_ids = [entity.id for entity in record.entities.values() if entity.dynamic]
        with Renderer(record, replace(camera, hidden=[dynamic_ids] * record.frame_count), (96, 54)) as depth_renderer:
            depths = [
                depth_renderer.render_depth(frame) for frame in range(0, record.frame_count, max(1, round(record.fps)))
            ]
        inverse_depths = [1 / np.percentile(depth[depth > 0], 2) for depth in depths if depth.any()]
        return ViewVisibility(
            self._entity_visibility,
            camera.subject,
            round(1 / float(np.mean(inverse_depths)), 3) if inverse_depths else None,
        )


def _compute_mask_box(mask: NDArray[np.bool_], left: int, top: int) -> PixelBox | None:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return (int(left + x), int(top + y), int(left + x + width), int(top + y + height)) if width else None

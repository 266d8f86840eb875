"""Render a record through one camera."""

from collections.abc import Iterator
from functools import cache
from typing import Self, cast

import cv2
import moderngl
import numpy as np
from numpy.typing import NDArray

from lookaway.video import Pixels
from lookaway.world.gl import open_context
from lookaway.world.primitives import parse_hex_colour
from lookaway.world.record.model import FAR, NEAR, CameraTrack, Record
from lookaway.world.record.writer import compute_projections
from lookaway.world.render import shading
from lookaway.world.render.batch import InstanceBatch
from lookaway.world.render.gl_resources import RenderTarget, Viewport, draw_instances, load_program, set_uniforms
from lookaway.world.render.render_modes import BACKGROUND_COLOURS, RenderMode

_PROXY_SEGMENT_COUNT = 8
_MULTISAMPLE_COUNT = 4


class Renderer:
    """Renders `record` through `camera`, which is a track or the name of one of the record's cameras.

    Use it as a context manager to release its framebuffers. `size` overrides the record's width and height without
    changing the field of view. `antialias` applies only to the shaded view. Raises `LookawayError` if OpenGL is
    unavailable.
    """

    def __init__(
        self, record: Record, camera: CameraTrack | str, size: tuple[int, int] | None = None, *, antialias: bool = True
    ) -> None:
        self.record, self.size = record, size or (record.width, record.height)
        self.camera = record.cameras[camera] if isinstance(camera, str) else camera
        # Flip the Y axis, because OpenGL returns the bottom row first.
        self._to_clip = (
            np.diag([1, -1, 1, 1])
            @ compute_projections(self.camera, record.width, record.height)
            @ self.camera.to_camera
        )
        self._antialias = antialias
        self._batches: dict[RenderMode, InstanceBatch] = {}
        self._render_targets: dict[str, RenderTarget] = {}
        self._context = open_context()
        self._context.front_face = "cw"
        self._context.enable_only(moderngl.DEPTH_TEST | moderngl.CULL_FACE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._render_targets:
            self._render_targets.popitem()[1].release()

    def picture(self, render_mode: RenderMode, frame: int) -> Pixels:
        """Return `frame` in `render_mode` as an RGB image."""
        return cast(Pixels, cv2.cvtColor(self.render_rgba(render_mode, frame), cv2.COLOR_RGBA2RGB))

    def render_images(self, render_mode: RenderMode) -> Iterator[Pixels]:
        """Return an iterator over all frames in `render_mode`, as RGB images."""
        return (self.picture(render_mode, frame) for frame in range(self.record.frame_count))

    def render_rgba(self, render_mode: RenderMode, frame: int) -> Pixels:
        """Return `frame` in `render_mode` as an RGBA image, in a buffer that the next call overwrites.

        In `colored-obb`, the alpha channel is the instance id.
        """
        render_target = self._get_render_target("colour")
        batch = self._get_batch(render_mode)
        to_clip = self._to_clip[frame]
        draw_mask = batch.update_frame(frame, self.camera.hidden[frame])
        if render_mode == "shaded":
            shading_target = self._get_render_target("multisampled") if self._antialias else render_target
            light = float(self.record.light[frame])
            shading.draw_shaded_view(
                shading_target, batch, draw_mask, self.camera.to_world[frame], to_clip, self.record.atmosphere, light
            )
            if self._antialias:
                self._context.copy_framebuffer(render_target.framebuffer, shading_target.framebuffer)
        else:
            shader = load_program("flat", "LIT") if render_mode == "white" else load_program("flat")
            render_target.clear(tuple(channel / 255 for channel in parse_hex_colour(BACKGROUND_COLOURS[render_mode])))
            set_uniforms(shader, to_clip=to_clip)
            draw_instances(shader, batch, draw_mask & batch.cull_to_frustum(to_clip), _PROXY_SEGMENT_COUNT)
        return render_target.read()

    def render_instance_ids(self, frame: int, viewport: Viewport | None = None) -> NDArray[np.uint16]:
        """Return the instance id at each pixel of `viewport` in the shaded view of `frame`.

        An instance id is the entity's 1-based index in the record. The background is 0.
        """
        batch = self._get_batch("shaded")
        to_clip = self._to_clip[frame]
        render_target = self._get_render_target("instance_ids")
        draw_mask = batch.update_frame(frame, self.camera.hidden[frame]) & batch.opaque
        render_target.clear(viewport=viewport)
        set_uniforms(shader := load_program("flat", "INSTANCE_IDS"), to_clip=to_clip)
        draw_instances(
            shader,
            batch,
            draw_mask & batch.cull_to_frustum(self._compute_viewport_matrix(viewport) @ to_clip),
            _PROXY_SEGMENT_COUNT,
        )
        return render_target.read(viewport)[..., 0].copy()

    def render_depth(self, frame: int) -> NDArray[np.float32]:
        """Return the depth of each pixel of `frame`, in metres along the optical axis. The background is 0."""
        is_background = self.render_instance_ids(frame) == 0
        depth_buffer = np.frombuffer(
            self._get_render_target("instance_ids").framebuffer.read(components=1, attachment=-1, dtype="f4"),
            np.float32,
        )
        return np.where(
            is_background, np.float32(0), NEAR * FAR / (FAR - depth_buffer.reshape(is_background.shape) * (FAR - NEAR))
        )

    def count_unoccluded_pixels(self, frame: int, instance_ids: list[int], viewport: Viewport) -> list[int]:
        """Return how many pixels of `viewport` each entity would cover in `frame` if nothing occluded it.

        `instance_ids` must be in ascending order.
        """
        batch = self._get_batch("shaded")
        draw_mask = batch.update_frame(frame, self.camera.hidden[frame]) & batch.opaque
        self._get_render_target("instance_ids").clear(viewport=viewport)
        set_uniforms(shader := load_program("flat", "INSTANCE_IDS", "UNOCCLUDED"), to_clip=self._to_clip[frame])
        queries = [_get_occlusion_query(index) for index in range(len(instance_ids))]
        for instance_id, query in zip(instance_ids, queries, strict=True):
            with query:
                draw_instances(shader, batch, draw_mask & (batch.instance_ids == instance_id), _PROXY_SEGMENT_COUNT)
        return [query.samples for query in queries]

    def _compute_viewport_matrix(self, viewport: Viewport | None) -> NDArray[np.float64]:
        """Return the clip-space matrix that maps `viewport` to the full view, for frustum culling."""
        x, y, width, height = np.array(viewport or (0, 0, *self.size)) / (self.size * 2)
        matrix = np.diag([1 / width, 1 / height, 1, 1])
        matrix[:2, 3] = (1 - 2 * x) / width - 1, (1 - 2 * y) / height - 1
        return matrix

    def _get_batch(self, render_mode: RenderMode) -> InstanceBatch:
        if render_mode not in self._batches:
            self._batches[render_mode] = InstanceBatch(self.record, render_mode)
        return self._batches[render_mode]

    def _get_render_target(self, kind: str) -> RenderTarget:
        if kind not in self._render_targets:
            self._render_targets[kind] = RenderTarget(
                self.size,
                stores_ids=kind == "instance_ids",
                samples=_MULTISAMPLE_COUNT if kind == "multisampled" else 0,
            )
        return self._render_targets[kind]


@cache
def _get_occlusion_query(_index: int) -> moderngl.Query:
    """Return the query for `_index`. Queries are cached, because moderngl cannot release them."""
    return open_context().query(samples=True)

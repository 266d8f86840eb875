"""The OpenGL resources that all render modes use: shader programs, vertex arrays and render targets."""

from functools import cache
from importlib.resources import files
from typing import Any

import moderngl
import numpy as np
from numpy.typing import NDArray

from lookaway.world.geometry import BoolArray
from lookaway.world.gl import open_context
from lookaway.world.primitives import SHAPES
from lookaway.world.render.batch import INSTANCE_ATTRIBUTES, InstanceBatch
from lookaway.world.render.meshes import build_mesh

Viewport = tuple[int, int, int, int]
"""A pixel rectangle as (x, y, width, height)."""


@cache
def load_program(name: str, *defines: str) -> moderngl.Program:
    """Compile and return the shader program `name`, with each of `defines` set as a preprocessor macro."""

    def read_source(*names: str) -> str:
        sources = [(files("lookaway.world.render") / "shaders" / name).read_text() for name in names]
        return "\n".join(["#version 330", *(f"#define {define}" for define in defines), *sources])

    vertex_source = read_source(f"{name}.vert") if name == "sky" else read_source("instance.glsl", f"{name}.vert")
    return open_context().program(vertex_source, read_source(f"{name}.frag"))


def set_uniforms(shader: moderngl.Program, **values: Any) -> None:
    """Set the uniforms of `shader` to `values`. Matrices are converted to column-major order."""
    for name, value in values.items():
        uniform: Any = shader[name]
        uniform.value = value if np.ndim(value) == 0 else tuple(np.transpose(value).ravel())


@cache
def _create_vertex_arrays(
    shader: moderngl.Program, segment_count: int
) -> list[tuple[moderngl.VertexArray, moderngl.Buffer]]:
    context, arrays = open_context(), []

    def describe_layout(names: tuple[str, ...], component_count: int, suffix: str = "") -> tuple[str, ...]:
        """Return a moderngl buffer layout. Inputs that the compiler removed as unused become padding."""
        active_names = [name for name in names if shader.get(name, None) is not None]
        return " ".join(
            f"{component_count}f" if name in active_names else f"{component_count}x4" for name in names
        ) + suffix, *active_names

    for shape in SHAPES:
        vertices, triangles = build_mesh(shape, segment_count)
        instance_buffer = context.buffer(reserve=4, dynamic=True)
        inputs = [
            (context.buffer(vertices), *describe_layout(("vertex_position", "vertex_normal"), 3)),
            (instance_buffer, *describe_layout(INSTANCE_ATTRIBUTES, 4, "/i")),
        ]
        arrays.append((context.vertex_array(shader, inputs, context.buffer(triangles)), instance_buffer))
    return arrays


def draw_instances(shader: moderngl.Program, batch: InstanceBatch, draw_mask: BoolArray, segment_count: int) -> None:
    """Draw the rows of `batch` in `draw_mask` with `shader`, using `segment_count` segments for round shapes."""
    for shape_index, (vertex_array, buffer) in enumerate(_create_vertex_arrays(shader, segment_count)):
        if len(rows := batch.rows[draw_mask & (batch.shape_indices == shape_index)]):
            buffer.orphan(rows.nbytes)
            buffer.write(rows)
            vertex_array.render(instances=len(rows))


class RenderTarget:
    """A framebuffer with colour and depth attachments. Row 0 is the top of the image.

    If `stores_ids` is True, the colour attachment is one 16-bit channel. `samples` enables multisampling.
    """

    def __init__(self, size: tuple[int, int], *, stores_ids: bool = False, samples: int = 0) -> None:
        context = open_context()
        self.size, self._channel_count, self._dtype = size, 1 if stores_ids else 4, "nu2" if stores_ids else "f1"
        self._colour_buffer = context.renderbuffer(size, self._channel_count, samples=samples, dtype=self._dtype)
        self._depth_buffer = context.depth_renderbuffer(size, samples=samples)
        self.framebuffer = context.framebuffer(self._colour_buffer, self._depth_buffer)
        self._read_buffer = np.empty(size[0] * size[1] * self._channel_count, np.uint16 if stores_ids else np.uint8)

    def clear(self, colour: tuple[float, ...] = (0, 0, 0), viewport: Viewport | None = None) -> None:
        """Bind the framebuffer, restrict drawing to `viewport`, and clear that region to `colour`."""
        self.framebuffer.scissor = viewport or (0, 0, *self.size)
        self.framebuffer.use()
        self.framebuffer.clear(*colour, viewport=viewport)  # type: ignore[arg-type, misc]

    def read(self, viewport: Viewport | None = None) -> NDArray[Any]:
        """Return the pixels of `viewport` as (height, width, channels). The next call overwrites the array."""
        *_, width, height = viewport = viewport or (0, 0, *self.size)
        self.framebuffer.read_into(self._read_buffer, viewport, self._channel_count, dtype=self._dtype)
        return self._read_buffer[: width * height * self._channel_count].reshape(height, width, self._channel_count)

    def release(self) -> None:
        """Release the OpenGL resources."""
        for resource in (self.framebuffer, self._colour_buffer, self._depth_buffer):
            resource.release()

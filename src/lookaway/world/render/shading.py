"""The shaded view: textures, a directional light with shadows, distance fog and a sky."""

from functools import cache

import moderngl
import numpy as np

from lookaway.world.geometry import BoolArray, FloatArray, compute_look_at, normalise_vectors
from lookaway.world.gl import open_context
from lookaway.world.primitives import TEXTURES, parse_hex_colour
from lookaway.world.record.model import Atmosphere
from lookaway.world.render import textures
from lookaway.world.render.batch import InstanceBatch
from lookaway.world.render.gl_resources import RenderTarget, draw_instances, load_program, set_uniforms

_SEGMENT_COUNT = 16
_SHADOW_MAP_SIZE = 1024


@cache
def _get_shadow_map() -> moderngl.Framebuffer:
    """Return the shadow framebuffer. The first call also binds the textures and the shadow map to units 0 and 1."""
    context = open_context()
    texture_array = context.texture_array(
        (textures.TEXTURE_SIZE, textures.TEXTURE_SIZE, len(TEXTURES)), 1, textures.generate_textures()
    )
    texture_array.build_mipmaps()
    texture_array.use(0)
    depth_texture = context.depth_texture((_SHADOW_MAP_SIZE, _SHADOW_MAP_SIZE))
    depth_texture.filter = moderngl.LINEAR, moderngl.LINEAR
    depth_texture.use(1)
    return context.framebuffer(depth_attachment=depth_texture)


@cache
def _get_sky_vertex_array() -> moderngl.VertexArray:
    return open_context().vertex_array(load_program("sky"), [])


def draw_shaded_view(
    render_target: RenderTarget,
    batch: InstanceBatch,
    draw_mask: BoolArray,
    to_world: FloatArray,
    to_clip: FloatArray,
    atmosphere: Atmosphere,
    light: float,
) -> None:
    """Draw the rows of `batch` in `draw_mask` to `render_target`, lit by `atmosphere` and scaled by `light`.

    `to_world` is the camera-to-world matrix, and `to_clip` is the world-to-clip matrix.
    """
    context, eye, sun = open_context(), to_world[:3, 3], normalise_vectors(np.array(atmosphere.sun))
    to_shadow = _compute_shadow_matrix(
        sun, eye - to_world[:3, 2] * atmosphere.shadow_reach * 0.3, atmosphere.shadow_reach
    )
    _get_shadow_map().use()
    _get_shadow_map().clear()
    set_uniforms(load_program("flat"), to_clip=to_shadow)
    draw_instances(
        load_program("flat"), batch, draw_mask & batch.casts_shadow & batch.cull_to_frustum(to_shadow), _SEGMENT_COUNT
    )

    render_target.clear()
    common_uniforms = {
        "eye": eye,
        "horizon": np.array(parse_hex_colour(atmosphere.horizon)) / 255,
        "light": light,
        "patterns": 0,
    }
    shader, in_view = load_program("shaded"), draw_mask & batch.cull_to_frustum(to_clip)
    set_uniforms(shader, to_clip=to_clip, to_shadow=to_shadow, shadows=1, sun=sun, **common_uniforms)
    set_uniforms(shader, sunlight=atmosphere.sunlight, ambient=atmosphere.ambient, haze=atmosphere.haze)
    # Parts without shadows are mostly ground and walls. Drawing them last avoids shading their occluded pixels.
    draw_instances(shader, batch, in_view & batch.casts_shadow, _SEGMENT_COUNT)
    draw_instances(shader, batch, in_view & batch.opaque & ~batch.casts_shadow, _SEGMENT_COUNT)
    set_uniforms(
        load_program("sky"),
        from_clip=np.linalg.inv(to_clip),
        sky=np.array(parse_hex_colour(atmosphere.sky)) / 255,
        **common_uniforms,
    )
    context.enable_only(moderngl.DEPTH_TEST)
    _get_sky_vertex_array().render(vertices=3)
    context.enable_only(moderngl.DEPTH_TEST | moderngl.CULL_FACE | moderngl.BLEND)
    for row in sorted(np.flatnonzero(in_view & ~batch.opaque), key=(-batch.compute_distances(eye)).__getitem__):
        draw_instances(shader, batch, np.arange(len(in_view)) == row, _SEGMENT_COUNT)
    context.disable(moderngl.BLEND)


def _compute_shadow_matrix(sun: FloatArray, centre: FloatArray, extent: float) -> FloatArray:
    """Return the sun's world-to-clip matrix, with Y flipped as in the camera views.

    The translation is snapped to whole texels, so that shadow edges do not flicker.
    """
    to_shadow: FloatArray = (
        compute_look_at(sun, np.zeros(3)).T * np.array([2 / extent, -2 / extent, -0.5 / extent, 0])[:, None]
    )
    to_shadow[3] = 0, 0, 0, 1
    to_shadow[:3, 3] = -np.round(to_shadow[:3, :3] @ centre * _SHADOW_MAP_SIZE / 2) * 2 / _SHADOW_MAP_SIZE
    return to_shadow

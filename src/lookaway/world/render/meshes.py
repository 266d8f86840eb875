"""Triangle meshes of the primitive shapes, each fitted to the unit cube."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from lookaway.world.geometry import FloatArray, normalise_vectors
from lookaway.world.primitives import Shape


@cache
def build_mesh(shape: Shape, segment_count: int) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """Return the vertices (position and normal) and the triangles of `shape`, wound anticlockwise from outside.

    `segment_count` is the number of segments around the axis of a round shape.
    """
    if shape in ("box", "prism"):
        cross_section = [(-1, -1), (1, -1), *([(1, 1), (-1, 1)] if shape == "box" else [(0, 1)])]
        back, front = (np.array([(x, y, z) for x, y in cross_section]) / 2 for z in (1, -1))
        side_faces = [
            np.array([back[index - 1], front[index - 1], front[index], back[index]])
            for index in range(len(cross_section))
        ]
        submeshes = [_triangulate_polygon(polygon) for polygon in (back, front[::-1], *side_faces)]
    elif shape == "sphere":
        angles = np.linspace(-np.pi / 2, np.pi / 2, segment_count // 4 * 2 + 1)
        submeshes = [
            _revolve_profile(
                [(np.cos(angle) / 2, np.sin(angle) / 2, np.cos(angle), np.sin(angle)) for angle in angles],
                segment_count,
            )
        ]
    else:
        top_radius, slope = (0.5, 0.0) if shape == "cylinder" else (0.0, 0.5)
        submeshes = [_revolve_profile([(0.5, -0.5, 1, slope), (top_radius, 0.5, 1, slope)], segment_count)]
        rim = submeshes[0][0][:, :3].reshape(2, segment_count + 1, 3)[:, :-1]
        submeshes += [_triangulate_polygon(rim[0, ::-1]), *([_triangulate_polygon(rim[1])] if top_radius else [])]
    vertex_offsets = np.cumsum([0, *(len(vertices) for vertices, _ in submeshes)])
    triangles = [submesh[1] + offset for submesh, offset in zip(submeshes, vertex_offsets, strict=False)]
    return np.vstack([submesh[0] for submesh in submeshes]).astype(np.float32), np.vstack(triangles).astype(np.int32)


def _triangulate_polygon(polygon: FloatArray) -> tuple[FloatArray, NDArray[np.int64]]:
    normal = normalise_vectors(np.cross(polygon[1] - polygon[0], polygon[2] - polygon[0]))
    fan = np.array([(0, index, index + 1) for index in range(1, len(polygon) - 1)])
    return np.hstack([polygon, np.broadcast_to(normal, polygon.shape)]), fan


def _revolve_profile(
    profile: list[tuple[float, float, float, float]], segment_count: int
) -> tuple[FloatArray, NDArray[np.int64]]:
    """Revolve `profile`, a list of (radius, height, radial normal, vertical normal), around the Y axis."""
    angles = np.linspace(0, 2 * np.pi, segment_count + 1)
    vertices = [
        (
            radius * np.sin(angle),
            y,
            radius * np.cos(angle),
            radial_normal * np.sin(angle),
            vertical_normal,
            radial_normal * np.cos(angle),
        )
        for radius, y, radial_normal, vertical_normal in profile
        for angle in angles
    ]
    quad_starts = np.array(
        [row * (segment_count + 1) + index for row in range(len(profile) - 1) for index in range(segment_count)]
    )
    return np.array(vertices), (
        quad_starts[:, None] + [0, 1, segment_count + 2, 0, segment_count + 2, segment_count + 1]
    ).reshape(-1, 3)

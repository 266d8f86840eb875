"""Tileable brightness textures, which give surfaces detail and give trackers features."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookaway.world.primitives import TEXTURES, Texture

TEXTURE_SIZE = 256
TILE_METRES: dict[Texture, float] = {
    "plain": 1,
    "cloth": 0.5,
    "grain": 3,
    "rock": 4,
    "leaves": 3,
    "planks": 2.4,
    "bricks": 2.4,
    "tiles": 4.8,
    "windows": 12,
    "ribs": 2.4,
}
"""The distance in metres after which each texture repeats."""


@cache
def generate_textures() -> NDArray[np.uint8]:
    """Return a greyscale image for each of `TEXTURES`. The value 128 leaves the base colour unchanged."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:TEXTURE_SIZE, :TEXTURE_SIZE] / TEXTURE_SIZE

    def generate_noise(roughness: float, stretch: float = 1) -> Any:
        frequency = (
            np.hypot(*np.meshgrid(np.fft.fftfreq(TEXTURE_SIZE) * stretch, np.fft.fftfreq(TEXTURE_SIZE))) * TEXTURE_SIZE
        )
        noise = np.fft.ifft2(
            np.fft.fft2(rng.normal(size=(TEXTURE_SIZE, TEXTURE_SIZE))) * (frequency > 0) / (frequency + 2) ** roughness
        )
        return noise.real / noise.real.std()

    def generate_cells(column_count: int, row_count: int, gap: float, stagger: float = 0) -> tuple[Any, Any]:
        """Return a random brightness that is constant within each grid cell, and a mask of the gaps between cells."""
        row = (y * row_count).astype(int)
        column_position = (x * column_count + stagger * row) % column_count
        gap_mask = (column_position % 1 < gap * column_count) | (y * row_count % 1 < gap * row_count)
        return rng.normal(size=(row_count, column_count))[row, column_position.astype(int) % column_count], gap_mask

    planks = generate_cells(2, 12, 0.005, 0.37)
    bricks = generate_cells(8, 24, 0.008, 0.5)
    tiles = generate_cells(8, 8, 0.006)
    windows = generate_cells(5, 4, 0.1)
    brightness_maps = {
        "plain": 1 + 0.02 * generate_noise(1.5),
        "cloth": 1 + 0.06 * generate_noise(0.8),
        "grain": 1 + 0.13 * generate_noise(0.9),
        "rock": 1 + 0.2 * generate_noise(1.3),
        "leaves": 1 + 0.24 * generate_noise(0.9),
        "planks": np.where(planks[1], 0.55, 1 + 0.1 * planks[0] + 0.08 * generate_noise(1, 8)),
        "bricks": np.where(bricks[1], 1.35, 0.95 + 0.13 * bricks[0] + 0.06 * generate_noise(0.8)),
        "tiles": np.where(tiles[1], 0.62, 1 + 0.08 * tiles[0] + 0.07 * generate_noise(1)),
        "windows": np.where(windows[1], 1 + 0.07 * generate_noise(1), 0.36 + 0.1 * windows[0]),
        "ribs": 1 + 0.12 * np.sin(2 * np.pi * 12 * x) + 0.08 * generate_noise(1.4),
    }
    return np.asarray(np.clip([128 * brightness_maps[name] for name in TEXTURES], 0, 255), np.uint8)

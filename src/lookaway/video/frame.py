"""A decoded frame whose conversions are computed on first use."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]


class Frame:
    """The frame at `index` in display order. `convert_to_rgb` is called at most once, when pixels are first needed."""

    def __init__(self, index: int, convert_to_rgb: Callable[[], Pixels]) -> None:
        self.index = index
        self._convert_to_rgb = convert_to_rgb
        self._cache: dict[Hashable, Any] = {}

    @cached_property
    def rgb(self) -> Pixels:
        """The RGB pixels, with shape (height, width, 3)."""
        return self._convert_to_rgb()

    @cached_property
    def grey(self) -> Pixels:
        """The greyscale pixels, with shape (height, width)."""
        return cast(Pixels, cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY))

    def shared[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, cached under `key` for all the measurements that use this frame."""
        if key not in self._cache:
            self._cache[key] = compute()
        return cast(T, self._cache[key])

    def get_resized_pixels(self, size: tuple[int, int], *, grey: bool = False) -> Pixels:
        """Return the frame scaled to `size` (width, height) by area interpolation, in greyscale if `grey`."""
        pixels = self.grey if grey else self.rgb
        return self.shared((size, grey), lambda: cast(Pixels, cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)))

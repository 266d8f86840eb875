"""Warp error: how well each frame, warped along the optical flow, predicts the previous frame."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lookaway.perception.measurement import Measurement, Meter, Reading
from lookaway.video import Pixels, Span

_FRAME_SIZE = (672, 384)

Flow = NDArray[Any]
"""The displacement of each pixel along x and y, with shape (height, width, 2)."""


def compute_warp_error(before: Pixels, after: Pixels, forward: Flow, backward: Flow) -> float | None:
    """Return the mean squared error between `before` and the warped `after`.

    Only the pixels whose `forward` and `backward` flows are consistent count. If there are none, it returns None.
    """
    targets = forward + np.indices(forward.shape[:2], np.float32)[::-1].transpose(1, 2, 0)

    def warp_image(image: NDArray[Any]) -> NDArray[Any]:
        return cv2.remap(image, targets, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def compute_squared_norms(vectors: NDArray[Any]) -> NDArray[Any]:
        return np.einsum("yxc,yxc->yx", vectors, vectors)  # type: ignore[no-any-return]

    warped_backward = warp_image(backward)
    is_consistent = (
        compute_squared_norms(forward + warped_backward)
        <= 0.01 * (compute_squared_norms(forward) + compute_squared_norms(warped_backward)) + 0.5
    )
    errors = compute_squared_norms(before - warp_image(after.astype(np.float32)))[is_consistent]
    return float(errors.mean(dtype=np.float64)) / 3 / 255**2 if errors.size else None


class WarpErrorReading(Reading):
    value: float | None
    """1000 times the mean error of consecutive frames, or None if no pair has a pixel with consistent flow."""
    pairs_used: int


def measure_warp_error(
    span: Span, queue_error: Callable[[Pixels], Callable[[], float | None]]
) -> Meter[WarpErrorReading]:
    """Measure the warp error. `queue_error` takes two stacked frames, and returns a function that gets their error."""
    previous_rgb, pending_errors = (yield span.frames[0]).get_resized_pixels(_FRAME_SIZE), []
    for index in span.frames[1:]:
        current_rgb = (yield index).get_resized_pixels(_FRAME_SIZE)
        pending_errors.append(queue_error(np.stack([previous_rgb, current_rgb])))
        previous_rgb = current_rgb
    errors = [value for get_error in pending_errors if (value := get_error()) is not None]
    return WarpErrorReading(value=1000 * statistics.fmean(errors) if errors else None, pairs_used=len(errors))


@dataclass(frozen=True)
class WarpError(Measurement[WarpErrorReading]):
    """Warp error from OpenCV's DIS flow."""

    cache_name = "WarpError"
    method = "warp error under OpenCV DIS flow at 672x384"

    def meter(self, span: Span) -> Meter[WarpErrorReading]:
        estimator: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)

        def queue_error(pair: Pixels) -> Callable[[], float | None]:
            first, second = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in pair)
            error = compute_warp_error(
                pair[0], pair[1], estimator.calc(first, second, None), estimator.calc(second, first, None)
            )
            return lambda: error

        return measure_warp_error(span, queue_error)

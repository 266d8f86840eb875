"""RAFT optical flow, with the original checkpoint loaded into torchvision's network (the `models` extra)."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lookaway.perception.flow import DynamicDegreeReading, MovingPairCounter, compute_relative_speed
from lookaway.perception.inference import load_checkpoint, pad_images, to_channels_first
from lookaway.perception.measurement import Measurement, Meter
from lookaway.perception.pixels import limit_short_side
from lookaway.perception.runtime import BatchedInference, cache_model
from lookaway.perception.warp import Flow, WarpErrorReading, compute_warp_error, measure_warp_error
from lookaway.video import Pixels, Span
from lookaway.weights import Weights

_ITERATION_COUNT = 20
_TORCHVISION_NAMES = {
    r"net\.conv2": "net.conv",
    r"net\.conv1": "net.convnormrelu.0",
    r"net\.norm1": "net.convnormrelu.1",
    r"(layer\d\.\d)\.conv(\d)": r"\1.convnormrelu\2.0",
    r"(layer\d\.\d)\.norm(\d)": r"\1.convnormrelu\2.1",
    r"^fnet": "feature_encoder",
    r"^cnet": "context_encoder",
    r"\.encoder\.convc(\d)": r".motion_encoder.convcorr\1.0",
    r"\.encoder\.convf(\d)": r".motion_encoder.convflow\1.0",
    r"\.encoder\.conv": ".motion_encoder.conv.0",
    r"gru\.conv([qrz])(\d)": r"recurrent_block.convgru\2.conv\1",
    r"update_block\.mask\.0": "mask_predictor.convrelu.0",
    r"update_block\.mask\.2": "mask_predictor.conv",
}


def _to_torchvision_name(name: str) -> str:
    for pattern, replacement in _TORCHVISION_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


@cache_model
def _load_model(weights: Weights) -> Any:
    from torchvision.models.optical_flow import raft_large

    model = raft_large()
    # The checkpoint contains each `norm3` a second time, as `downsample.1`.
    model.load_state_dict(
        {_to_torchvision_name(name): tensor for name, tensor in load_checkpoint(weights).items() if "norm3" not in name}
    )
    return model.to(weights.device).eval()


def compute_flows(weights: Weights, pairs: Pixels) -> Flow:
    """Return the optical flow from the first to the second image of each of `pairs`."""
    (first, unpad_index), (second, _) = (
        pad_images(to_channels_first(pairs[:, position], weights) / 255 * 2 - 1, 8) for position in (0, 1)
    )
    flow: Flow = (
        _load_model(weights)(first, second, _ITERATION_COUNT)[-1][unpad_index].movedim(1, -1).contiguous().cpu().numpy()
    )
    return flow


def _compute_speeds(weights: Weights, pairs: Pixels) -> list[float]:
    # The protocol includes the padding when it selects the largest 5% of the magnitudes.
    padding = [
        (0, 0),
        (0, 0),
        *(
            (total_padding // 2, total_padding - total_padding // 2)
            for total_padding in -np.array(pairs.shape[2:4]) % 8
        ),
        (0, 0),
    ]
    return [
        compute_relative_speed(flow, min(pairs.shape[2:4]))
        for flow in compute_flows(weights, np.pad(pairs, padding, "edge"))
    ]


def _compute_warp_errors(weights: Weights, pairs: Pixels) -> list[float | None]:
    forward, backward = np.split(compute_flows(weights, np.concatenate([pairs, pairs[:, ::-1]])), 2)
    return list(map(compute_warp_error, pairs[:, 0], pairs[:, 1], forward, backward, strict=True))


@dataclass(frozen=True)
class RaftDynamic(Measurement[DynamicDegreeReading]):
    """Dynamic degree from RAFT flow. It stops once the result is decided, which skips up to 75% of the frame pairs."""

    cache_name = "RaftDynamic"
    method = "RAFT flow at 8 fps"
    weights: Weights

    def meter(self, span: Span) -> Meter[DynamicDegreeReading]:
        frame_indices = span.every(8)
        queue_speed = BatchedInference(_compute_speeds, self.weights, 8 if self.weights.on_gpu else 1)
        counter, pending_speeds = MovingPairCounter(len(frame_indices)), deque[Callable[[], float]]()
        previous_index, previous_rgb = frame_indices[0], limit_short_side((yield frame_indices[0]), 512, "BICUBIC")
        for index in frame_indices[1:]:
            current_rgb = limit_short_side(frame := (yield index), 512, "BICUBIC")
            pending_speeds.append(
                frame.shared((self, previous_index), partial(queue_speed, np.stack([previous_rgb, current_rgb])))
            )
            previous_index, previous_rgb = index, current_rgb
            if len(pending_speeds) > queue_speed.batch_size:  # The oldest pair's batch has started.
                counter.add_speed(pending_speeds.popleft()())
            if counter.is_decided():
                break
        while pending_speeds and not counter.is_decided():
            counter.add_speed(pending_speeds.popleft()())
        return counter.build_reading()


@dataclass(frozen=True)
class RaftWarpError(Measurement[WarpErrorReading]):
    """Warp error from RAFT flow."""

    cache_name = "RaftWarpError"
    method = "warp error under RAFT flow at 672x384"
    weights: Weights

    def meter(self, span: Span) -> Meter[WarpErrorReading]:
        return measure_warp_error(
            span, BatchedInference(_compute_warp_errors, self.weights, 4 if self.weights.on_gpu else 1)
        )

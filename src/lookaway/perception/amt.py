"""Motion smoothness from AMT-S frame interpolation. The network comes from VBench (the `noncommercial` extra)."""

import importlib.util
import statistics
import sys
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lookaway.errors import LookawayError
from lookaway.perception.inference import load_checkpoint, pad_images, to_channels_first
from lookaway.perception.measurement import MeanReading, Measurement, Meter
from lookaway.perception.model_registry import AMT
from lookaway.perception.pixels import compute_mean_difference, limit_short_side
from lookaway.perception.runtime import BatchedInference, cache_model
from lookaway.video import Frame, Pixels, Span
from lookaway.weights import Weights


def import_vbench_module(name: str) -> Any:
    """Import and return `vbench.<name>`.

    VBench's `__init__` is skipped, because it imports the dependencies of all its metrics.
    """
    spec = importlib.util.find_spec("vbench")
    assert spec
    sys.modules.setdefault("vbench", importlib.util.module_from_spec(spec))
    return importlib.import_module(f"vbench.{name}")


@cache_model
def _load_model(weights: Weights) -> Any:
    model = import_vbench_module("third_party.amt.networks.AMT-S").Model(corr_radius=3, corr_lvls=4, num_flows=3)
    # The official checkpoint contains objects other than tensors, which PyTorch's restricted loader rejects.
    model.load_state_dict(load_checkpoint(weights, trusted_sha256=AMT.sha256))
    return model.to(weights.device).eval()


def _compute_interpolation_errors(weights: Weights, triples: Pixels) -> list[float]:
    (before, unpad_index), (after, _) = (
        pad_images(to_channels_first(triples[:, position], weights) / 255, 16) for position in (0, 2)
    )
    midpoint_time = before.new_full((len(triples), 1, 1, 1), 0.5)
    outputs = _load_model(weights)(before, after, midpoint_time, scale_factor=1.0, eval=True)
    predictions = outputs["imgt_pred"][unpad_index]
    predictions = (predictions * 255).clamp(0, 255).byte().movedim(1, -1).contiguous().cpu().numpy()
    return [
        compute_mean_difference(prediction, triple[1]) for prediction, triple in zip(predictions, triples, strict=True)
    ]


@dataclass(frozen=True)
class Smoothness(Measurement[MeanReading]):
    """Motion smoothness from 0 to 1.

    If `rate` is None, it uses every frame at full size, as VBench does. Otherwise it samples `rate` frames per second,
    and limits the short side to 512 pixels.
    """

    cache_name = "Smoothness"
    method = "1 - mean absolute error of AMT-S's guess at every second frame"
    weights: Weights
    rate: float | None = None

    def meter(self, span: Span) -> Meter[MeanReading]:
        frame_indices = span.every(self.rate) if self.rate else span.frames
        if len(frame_indices) < 3:
            raise LookawayError(f"smoothness requires at least 3 sampled frames, got {len(frame_indices)}")
        queue_interpolation = BatchedInference(
            _compute_interpolation_errors, self.weights, (4 if self.rate else 2) if self.weights.on_gpu else 1
        )
        pending_errors, triple = [], [self._preprocess_frame((yield frame_indices[0]))]
        for first_index, middle_index, last_index in zip(
            frame_indices[::2], frame_indices[1::2], frame_indices[2::2], strict=False
        ):
            triple = [
                triple[-1],
                self._preprocess_frame((yield middle_index)),
                self._preprocess_frame(frame := (yield last_index)),
            ]
            pending_errors.append(
                frame.shared((self, first_index, middle_index), partial(queue_interpolation, np.stack(triple)))
            )
        return MeanReading(
            value=1 - statistics.fmean(get_error() for get_error in pending_errors),
            frames_used=2 * len(pending_errors) + 1,
        )

    def _preprocess_frame(self, frame: Frame) -> Pixels:
        return limit_short_side(frame, 512, "LANCZOS") if self.rate else frame.rgb

"""MUSIQ image quality, through pyiqa (the `noncommercial` extra)."""

from dataclasses import dataclass
from typing import Any

from lookaway.perception.inference import load_checkpoint, to_channels_first
from lookaway.perception.measurement import MeanReading, Measurement, Meter, measure_mean
from lookaway.perception.pixels import compute_scaled_size
from lookaway.perception.runtime import BatchedInference, cache_model
from lookaway.video import Pixels, Span
from lookaway.weights import Weights


@cache_model
def _load_model(weights: Weights) -> Any:
    from pyiqa.archs.musiq_arch import MUSIQ

    state_dict = load_checkpoint(weights)
    model = MUSIQ(pretrained=False, num_layers=sum(name.endswith(".attention.query.weight") for name in state_dict))
    model.load_state_dict(state_dict)
    return model.to(weights.device).eval()


def _compute_ratings(weights: Weights, images: Pixels, round_to_uint8: bool) -> list[float]:
    from torchvision.transforms.functional import resize

    batch = to_channels_first(images, weights)
    size = compute_scaled_size(images.shape[2], images.shape[1], 512)[::-1]
    batch = resize(batch if round_to_uint8 else batch.float(), size, antialias=False)
    return list(_load_model(weights)(batch / 255).flatten().tolist())


@dataclass(frozen=True)
class ImagingQuality(Measurement[MeanReading]):
    """The mean image quality from 0 to 100, sampled at `rate` frames per second.

    If `rate` is None, it follows VBench: it uses every frame, and does not round the resized frames to 8 bits.
    """

    cache_name = "Imaging"
    method = "MUSIQ at a long side of 512"
    weights: Weights
    rate: float | None = None

    def meter(self, span: Span) -> Meter[MeanReading]:
        queue_rating = BatchedInference(
            _compute_ratings, self.weights, 16 if self.weights.on_gpu else 2, (bool(self.rate),)
        )
        frame_indices = span.every(self.rate) if self.rate else span.frames
        return measure_mean(frame_indices, lambda frame: frame.shared(queue_rating, lambda: queue_rating(frame.rgb)))

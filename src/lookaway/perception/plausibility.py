"""A Qwen3-VL reward model that grades a whole video's realism on five levels (the `models` extra)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lookaway.perception.inference import load_pretrained
from lookaway.perception.measurement import MeanReading, Measurement, Meter
from lookaway.perception.runtime import cache_model
from lookaway.video import Span
from lookaway.weights import Weights

_GRADE_TOKENS = [17082, 84103, 60795, 15216, 51041]
"""The token ids of the grades 1 to 5."""


@cache_model
def _load_model(weights: Weights) -> tuple[Any, Any]:
    import transformers

    model = load_pretrained("AutoModelForImageTextToText", weights, "bfloat16", allow_offload=True)
    return transformers.AutoProcessor.from_pretrained(weights.path), model


@dataclass(frozen=True)
class Plausibility(Measurement[MeanReading]):
    """The expected grade from 1 to 5, in response to the prompt `request`.

    The model's processor configuration selects the frames and their size. The official code also specifies 2 fps and a
    pixel limit, but in an argument that transformers ignores.
    """

    cache_name = "Plausibility"
    method = "the reward model's expected grade"
    weights: Weights
    request: str

    def meter(self, span: Span) -> Meter[MeanReading]:
        import torch
        from transformers.video_utils import VideoMetadata

        processor, model = _load_model(self.weights)
        metadata = VideoMetadata(total_num_frames=len(span.frames), fps=span.fps)
        metadata.frames_indices, frames = processor.video_processor.sample_frames(metadata).tolist(), []
        for slot in metadata.frames_indices:
            frames.append((yield span.frames[slot]).rgb)
        message = {"role": "user", "content": [{"type": "video"}, {"type": "text", "text": self.request}]}
        inputs = processor(
            text=[processor.apply_chat_template([message], tokenize=False, add_generation_prompt=True)],
            videos=[np.stack(frames)],
            video_metadata=[metadata],
            do_sample_frames=False,
            return_tensors="pt",
        )
        with torch.inference_mode():
            logits = model(**inputs.to(model.device), logits_to_keep=1, use_cache=False).logits[0, -1]
        probabilities = logits[_GRADE_TOKENS].float().softmax(0).cpu().numpy()
        return MeanReading(value=round(float(probabilities @ np.arange(1, 6)), 4), frames_used=len(frames))

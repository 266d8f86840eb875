"""HPSv3, a human preference head on Qwen2-VL (the `official` extra).

The `hpsv3` package pins an old transformers, so this module builds the network and reads only the prompt from it.
"""

import ast
import re
from dataclasses import dataclass
from importlib.metadata import distribution
from typing import Any

import numpy as np

from lookaway.perception.measurement import MeanReading, Measurement, Meter, measure_mean
from lookaway.perception.runtime import BatchedInference, cache_model
from lookaway.video import Pixels, Span
from lookaway.weights import Weights, load_strict

_REWARD_TOKEN, _PIXEL_COUNT = "<|Reward|>", 256 * 28 * 28


def _read_prompt() -> str:
    source = distribution("hpsv3").locate_file("hpsv3/dataset/data_collator_qwen.py").read_text()
    constants: dict[str, Any] = {
        ast.unparse(statement.targets[0]): statement.value.value
        for statement in ast.parse(source).body
        if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant)
    }
    return str(constants["INSTRUCTION"].format(text_prompt="") + constants["prompt_with_special_token"])


@cache_model
def _load_model(weights: Weights, base_weights: Weights) -> tuple[Any, Any, Any, str]:
    import torch
    import transformers
    from safetensors.torch import load_file

    transformers.logging.set_verbosity_error()
    processor = transformers.AutoProcessor.from_pretrained(base_weights.path)
    processor.tokenizer.add_tokens([_REWARD_TOKEN], special_tokens=True)
    state_dict = load_file(weights.path)
    config = transformers.AutoConfig.from_pretrained(base_weights.path)
    config.text_config.vocab_size, hidden_size = state_dict["model.embed_tokens.weight"].shape
    backbone_state = {
        re.sub(r"^model\.", "language_model.", name): tensor
        for name, tensor in state_dict.items()
        if name.startswith(("model.", "visual."))
    }
    model = load_strict("Qwen2VLModel", None, config=config, state_dict=backbone_state, dtype=torch.bfloat16)
    nn = torch.nn
    head = nn.Sequential(
        nn.Linear(hidden_size, 1024), nn.ReLU(), nn.Dropout(), nn.Linear(1024, 16), nn.ReLU(), nn.Linear(16, 2)
    )
    head.load_state_dict(
        {name.removeprefix("rm_head."): tensor for name, tensor in state_dict.items() if name.startswith("rm_head.")}
    )
    message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": _read_prompt()}]}
    prompt = processor.apply_chat_template([message], tokenize=False, add_generation_prompt=True)
    return processor, model.to(weights.device), head.to(weights.device).eval(), prompt


def _compute_rewards(weights: Weights, images: Pixels, base_weights: Weights) -> list[float]:
    import torch

    processor, model, head, prompt = _load_model(weights, base_weights)
    inputs = processor(text=[prompt] * len(images), images=list(images), do_resize=False, return_tensors="pt")
    inputs = inputs.to(weights.device)
    # HPSv3 was trained with sequential positions for the image tokens, not with Qwen2-VL's grid of positions.
    positions = torch.arange(inputs["input_ids"].shape[1], device=weights.device).expand(3, len(images), -1)
    hidden_states = model(**inputs, position_ids=positions, use_cache=False).last_hidden_state
    reward_states = hidden_states[inputs["input_ids"] == processor.tokenizer.convert_tokens_to_ids(_REWARD_TOKEN)]
    rewards: list[float] = head(reward_states.float())[:, 0].tolist()
    return rewards


def _resize_image(rgb: Pixels) -> Pixels:
    import PIL.Image
    from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

    size = smart_resize(*rgb.shape[:2], 28, _PIXEL_COUNT, _PIXEL_COUNT)[::-1]
    return np.asarray(PIL.Image.fromarray(rgb).resize(size, PIL.Image.Resampling.BICUBIC))


@dataclass(frozen=True)
class HumanPreference(Measurement[MeanReading]):
    """The mean unnormalised reward of 20 evenly spaced frames, with an empty text prompt."""

    cache_name = "Preference"
    method = "HPSv3"
    weights: Weights
    base: Weights

    def meter(self, span: Span) -> Meter[MeanReading]:
        queue_reward = BatchedInference(_compute_rewards, self.weights, 10, (self.base,))
        return measure_mean(
            span.sample_uniformly(20), lambda frame: frame.shared(self, lambda: queue_reward(_resize_image(frame.rgb)))
        )

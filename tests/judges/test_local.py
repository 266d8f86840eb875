"""The local judge, which runs a vision-language model in this process."""

import asyncio
from typing import Literal

import cv2
import numpy as np
import pytest
from pydantic import BaseModel
from support import tiny_networks
from support.small_models import SMALL_VISION_LANGUAGE_MODEL

from lookaway.judges import CallBudget, Image, JudgeClient, JudgeSpec, JudgeUnusableError, Question, open_judge
from lookaway.judges.local import _cache_last_result

pytestmark = pytest.mark.models


class ColourAnswer(BaseModel):
    colour: Literal["red", "green", "blue"]
    remark: str


def test_pretrained_model_names_the_image_colour_in_the_answer_schema():
    def build_question(bgr):
        image = Image(cv2.imencode(".jpg", np.full((224, 224, 3), bgr, np.uint8))[1].tobytes())
        return Question("Answer in JSON.", (image, "What colour is this <image>?"), ColourAnswer)

    async def ask_questions():
        client = JudgeClient(open_judge(JudgeSpec(f"local:{SMALL_VISION_LANGUAGE_MODEL}")), CallBudget(), 8)
        questions = build_question((0, 0, 255)), build_question((255, 0, 0))
        return await asyncio.gather(*map(client.ask, questions)), client.budget

    answers, budget = asyncio.run(ask_questions())
    assert [answer.colour for answer, _ in answers] == ["red", "blue"]
    assert budget.calls == 2 and budget.input_tokens > 128


def test_checkpoint_without_vision_weights_raises_judge_unusable_error(tmp_path):
    from safetensors.torch import load_file, save_file

    (checkpoint_path,) = tiny_networks.save_qwen_judge(tmp_path).glob("*.safetensors")
    save_file(
        {name: tensor.clone() for name, tensor in load_file(checkpoint_path).items() if "visual" not in name},
        checkpoint_path,
    )
    with pytest.raises(JudgeUnusableError, match=r"lacks \d+ weights"):
        asyncio.run(open_judge(JudgeSpec(f"local:{tmp_path}")).check())


def test_encoder_cache_encodes_consecutive_equal_inputs_once():
    import torch

    encoder_inputs = []

    @_cache_last_result
    def encode_frames(pixel_values):
        encoder_inputs.append(pixel_values)
        return [int(pixel_values.sum())]

    assert [encode_frames(pixel_values=torch.ones(size)) for size in (2, 2, 3, 2)] == [[2], [2], [3], [2]]
    assert len(encoder_inputs) == 3


def test_encoder_cache_distinguishes_frame_lists_with_equal_sizes():
    import torch

    encode_frames = _cache_last_result(lambda frames, sizes: [int(frames[0].sum())])
    assert [encode_frames([torch.full([2], pixel_value)], torch.tensor([2])) for pixel_value in (1, 5)] == [[2], [10]]

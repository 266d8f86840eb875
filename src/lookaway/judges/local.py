"""`local:` judges: a transformers model in this process, with the schema enforced by constrained decoding."""

import asyncio
import copy
import gc
import io
import threading
from dataclasses import replace
from functools import wraps
from typing import Any

from lookaway.judges.judge import CUT_OFF, Completion, CouldNotJudgeError, Judge, JudgeSpec, JudgeUnusableError
from lookaway.judges.request import Image, Request
from lookaway.weights import Weights, fetch_weights, load_strict

DEFAULT_MODEL = "Qwen/Qwen3-VL-8B-Instruct"

# Small models tend not to stop. With every string and list bounded, the grammar always reaches its closing brace.
_MAX_STRING_LENGTH = 200
_MAX_LIST_LENGTH = 5


class LocalJudge(Judge):
    """Runs the model that `spec` names, a Hugging Face id or a directory, and answers one question at a time."""

    max_concurrency = 1
    is_in_process = True
    unsupported_options = ("base_url", "wire_api", "api_key_env", "api_key_file", "timeout", "retries", "extra_body")
    max_reply_tokens = 4096

    def __init__(self, spec: JudgeSpec) -> None:
        super().__init__(spec)
        self._weights = fetch_weights(spec.model or DEFAULT_MODEL)
        self._closed = threading.Event()
        self._model: Any = None
        self._device: str | None = None
        self._shared_weights: frozenset[Weights] = frozenset()

    def identity(self) -> dict[str, Any]:
        return {"name": f"local:{self._weights.name}", "weights": self._weights.sha256}

    async def check(self) -> None:
        await asyncio.to_thread(self._load_model)

    async def complete(self, request: Request) -> Completion:
        await self.check()
        try:
            return await asyncio.to_thread(self._generate_reply, request)
        except (RuntimeError, ValueError) as error:
            raise CouldNotJudgeError(f"{self.spec.name}: {error}") from None

    async def close(self) -> None:
        self._closed.set()

    def set_device(self, device: str | None) -> None:
        self._device = device

    def configure_shared_device(self, device: str, worker_count: int) -> None:
        if (self._get_device_map() == "cpu") == (device == "cpu"):
            # The model is loaded once, so each worker's memory budget is charged a fraction of its size.
            self._shared_weights = frozenset(
                {replace(self._weights, memory_bytes=self._weights.memory_bytes // worker_count)}
            )

    def get_required_models(self) -> frozenset[Weights]:
        return self._shared_weights

    def unload_model(self) -> None:
        import torch

        self._model = None
        gc.collect()
        torch.cuda.empty_cache()

    def _get_device_map(self) -> str:
        import torch

        device = self._device or ("cuda" if torch.cuda.is_available() else "cpu")
        return "auto" if device == "cuda" else device

    def _load_model(self) -> None:
        if self._model is not None:
            return
        import llguidance.hf
        import torch
        import transformers

        directory, device_map = self._weights.path, self._get_device_map()
        try:
            dtype = torch.float32 if device_map == "cpu" else "auto"  # Many CPUs emulate half precision slowly.
            model = load_strict("AutoModelForImageTextToText", directory, dtype=dtype, device_map=device_map)
            self._processor = transformers.AutoProcessor.from_pretrained(directory)
            vocabulary_size = model.config.get_text_config().vocab_size
            self._vocabulary = llguidance.hf.from_tokenizer(self._processor.tokenizer, n_vocab=vocabulary_size)
        except Exception as error:  # An unsupported architecture can raise almost any exception type.
            cause = str(error).strip().partition("\n")[0]
            raise JudgeUnusableError(f"{self.spec.name} does not load as a vision-language model: {cause}") from None
        if hasattr(self._processor.image_processor, "do_image_splitting"):
            # The frames are already small. Splitting would upscale each one into about a dozen tiles.
            self._processor.image_processor.do_image_splitting = False
        if hasattr(model.base_model, "get_image_features"):
            model.base_model.get_image_features = _cache_last_result(model.base_model.get_image_features)
        self._model = model

    def _generate_reply(self, request: Request) -> Completion:
        import torch

        inputs = self._processor.apply_chat_template(
            self._build_messages(request),
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            enable_thinking=False,
        ).to(self._model.device, dtype=self._model.dtype)
        grammar = _SchemaGrammar(self._vocabulary, request.schema) if request.schema else None

        def should_stop(tokens: Any, _scores: Any, **_options: Any) -> Any:
            is_complete = grammar is not None and grammar.consume_token(int(tokens[0, -1]))
            return torch.tensor([is_complete or self._closed.is_set()], device=tokens.device)

        token_limit = request.max_tokens or self.max_reply_tokens
        torch.manual_seed(request.vote)
        tokens = self._model.generate(
            **inputs,
            do_sample=request.vote > 0,
            max_new_tokens=token_limit,
            logits_processor=[grammar.mask_invalid_tokens] if grammar else [],
            stopping_criteria=[should_stop],
        )
        prompt_length = inputs["input_ids"].shape[1]
        reply_tokens = tokens[0, prompt_length:]
        text = self._processor.tokenizer.decode(reply_tokens, skip_special_tokens=True)
        return Completion(text, prompt_length, len(reply_tokens), CUT_OFF if len(reply_tokens) == token_limit else None)

    def _build_messages(self, request: Request) -> list[dict[str, Any]]:
        import PIL.Image

        messages = []
        for index, turn in enumerate(request.turns):
            # Not every chat template has a system role.
            system_parts = [request.system] if request.system and index == 0 else []
            content = [
                {"type": "image", "image": PIL.Image.open(io.BytesIO(part.data))}
                if isinstance(part, Image)
                else {"type": "text", "text": self._escape_special_tokens(str(part)) + "\n"}
                for part in (*system_parts, *turn.parts)
            ]
            messages.append({"role": turn.role, "content": content})
        return messages

    def _escape_special_tokens(self, text: str) -> str:
        """Insert a space into strings such as `<image>` in `text`, so that they are not tokenised as control tokens."""
        for token in self._processor.tokenizer.get_added_vocab():
            if len(token) > 1 and not token.isspace():
                text = text.replace(token, f"{token[0]} {token[1:]}")
        return text


def _cache_last_result(encode: Any) -> Any:
    """Cache the last result of the vision encoder `encode`, because the questions about one clip are consecutive."""
    import torch

    last_arguments: tuple[Any, ...] | None = None
    last_result: Any = None

    def is_equal(first: Any, second: Any) -> bool:
        are_tensors = torch.is_tensor(first) and torch.is_tensor(second)
        return bool(torch.equal(first, second)) if are_tensors else first is second

    @wraps(encode)
    def encode_with_cache(*positional: Any, **keywords: Any) -> Any:
        nonlocal last_arguments, last_result
        arguments = *positional, *keywords.values()
        if (
            last_arguments is None
            or len(last_arguments) != len(arguments)
            or not all(map(is_equal, last_arguments, arguments, strict=True))
        ):
            last_result, last_arguments = encode(*positional, **keywords), arguments
        return copy.copy(last_result)

    return encode_with_cache


class _SchemaGrammar:
    """Restricts each generated token to those that keep the reply valid under a JSON schema."""

    def __init__(self, vocabulary: Any, schema: dict[str, Any]) -> None:
        import llguidance.numpy

        formatting = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        grammar = llguidance.LLMatcher.grammar_from_json_schema(_add_length_limits(schema), defaults=formatting)
        self._matcher = llguidance.LLMatcher(vocabulary, grammar, log_level=0)
        self._mask = llguidance.numpy.allocate_token_bitmask(1, vocabulary.vocab_size)

    def mask_invalid_tokens(self, _tokens: Any, scores: Any) -> Any:
        """Return `scores` with the logits of the tokens that the grammar forbids set to negative infinity."""
        import llguidance.numpy

        logits = scores.float().cpu()
        llguidance.numpy.fill_next_token_bitmask(self._matcher, self._mask)
        llguidance.numpy.apply_token_bitmask_inplace(logits.numpy(), self._mask)
        return logits.to(scores.device)

    def consume_token(self, token: int) -> bool:
        """Advance the grammar by `token`, and return whether the reply is complete."""
        self._matcher.consume_token(token)
        return bool(self._matcher.is_stopped())


def _add_length_limits(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    limits = {"string": {"maxLength": _MAX_STRING_LENGTH}, "array": {"maxItems": _MAX_LIST_LENGTH}}
    return limits.get(str(schema.get("type")), {}) | {key: _add_length_limits(value) for key, value in schema.items()}

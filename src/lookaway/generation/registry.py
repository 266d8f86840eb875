"""Read an entry of `models.yaml`, and load its back end from the `lookaway.generators` entry points."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lookaway.errors import LookawayError
from lookaway.fields import LenientModel
from lookaway.files import parse_model, read_yaml
from lookaway.generation.backends.base import GenerationBackend
from lookaway.generation.backends.function import CallableBackend, FunctionBackend, FunctionConfig
from lookaway.generation.config import ModelConfig
from lookaway.plugins import load_plugin

_SORA_MESSAGE = "OpenAI closed Sora's API on 2026-09-24. Put your Sora clips in a directory, and use `lookaway run`"


@dataclass(frozen=True)
class VideoModel:
    """A video model: its `--model-id`, the back end that calls it, and that back end's config."""

    model_id: str
    backend_type: type[GenerationBackend[Any]]
    config: ModelConfig


class _ModelsFile(LenientModel):
    models: dict[str, object]


class _BackendSelector(LenientModel):
    """The keys that decide which back end validates the rest of an entry."""

    type: str
    provider: str | None = None
    daemon_script: str | None = None

    def get_backend_name(self) -> str:
        if self.type == "local":
            return "daemon" if self.daemon_script else "script"
        if self.type != "api":
            return self.type
        if self.provider is None:
            raise LookawayError("a model of type api needs provider")
        if self.provider == "openai_sora":
            raise LookawayError(_SORA_MESSAGE)
        return self.provider


def read_video_model(path: Path, model_id: str | None) -> VideoModel:
    """Return the entry `model_id` of the `models.yaml` at `path`. Other entries are not validated.

    `model_id` may be None if the file has a single entry. Raises `LookawayError` if the entry is missing, is invalid,
    or has a key that its back end does not use.
    """
    entries = parse_model(_ModelsFile, read_yaml(path), path).models
    if model_id is None and len(entries) == 1:
        (model_id,) = entries
    if model_id is None or model_id not in entries:
        raise LookawayError(f"{path}: choose a model with --model-id from: {', '.join(entries)} (got {model_id!r})")
    source = f"{path}: {model_id}"
    selector = parse_model(_BackendSelector, entries[model_id], source)
    try:
        backend_name = selector.get_backend_name()
        backend_type = load_plugin("generators", backend_name, "provider" if selector.type == "api" else "type")
    except LookawayError as error:
        raise LookawayError(f"{source}: {error}") from None
    config: ModelConfig = parse_model(backend_type.config_type, entries[model_id], source)
    # An empty list, like null, only states that the key is not used.
    if unknown_keys := sorted(key for key, value in (config.model_extra or {}).items() if value != []):
        raise LookawayError(
            f"{source}: unknown keys: {', '.join(unknown_keys)}. They have no effect on the {backend_name} back end, "
            f"which accepts: {', '.join(sorted(type(config).model_fields))}"
        )
    config.resolve_paths(path.parent)
    return VideoModel(model_id, backend_type, config)


def wrap_function(function: Callable[..., Any], model_id: str | None, *, in_process: bool = True) -> VideoModel:
    """Return the model that calls `function`, in this process if `in_process`. `model_id` defaults to its name."""
    config = FunctionConfig(type="python", function=function)
    backend_type = CallableBackend if in_process else FunctionBackend
    return VideoModel(model_id or str(getattr(function, "__name__", "model")), backend_type, config)

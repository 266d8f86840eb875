"""Find, download, identify and load pretrained models, from the Hugging Face Hub or a local directory."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lookaway.errors import LookawayError
from lookaway.files import hash_file, hash_json, read_json
from lookaway.installation import format_extra_hint

SETTINGS_PATTERNS = ("*.json", "*.txt", "*.jinja", "*.model")
"""The configuration, tokenizer and preprocessor files of a transformers model."""
_MODEL_PATTERNS = ("*.safetensors", *SETTINGS_PATTERNS)
_MAX_HUB_TIMEOUT_SECONDS = 24 * 3600


@dataclass(frozen=True)
class PackageExtra:
    """An optional dependency group of pyproject.toml."""

    name: str
    modules: tuple[str, ...]
    """The modules that can be imported once it is installed."""
    packages_without_dependencies: str = ""
    """Space-separated requirements that are installed with it, using `--no-deps`."""

    @property
    def install_hint(self) -> str:
        return format_extra_hint(self.name, self.packages_without_dependencies.split())

    def find_missing_modules(self) -> list[str]:
        """Return the names in `modules` that are not installed."""
        return [module for module in self.modules if not find_spec(module)]

    def check_installed(self, feature: str) -> None:
        """Raise a `LookawayError` that names `feature` and the install command, unless the extra is installed."""
        if self.find_missing_modules():
            raise LookawayError(f"{feature} needs the `{self.name}` extra: {self.install_hint}")


MODELS_EXTRA = PackageExtra("models", ("torch", "torchvision", "transformers", "llguidance", "accelerate"))


@dataclass(frozen=True)
class Weights:
    """A model's local files and the device that runs it. It is identified by content, so the files can be moved."""

    name: str = field(compare=False)
    path: Path = field(compare=False)
    sha256: str
    """The combined hash of the weight files."""
    device: str = "cpu"
    memory_bytes: int = field(default=0, compare=False)
    """The size of the loaded model in bytes."""
    settings: str = field(default="", kw_only=True)
    """The combined hash of the configuration files that determine the model's preprocessing."""

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    def identity(self) -> str:
        """Return the model's part of a cache key. GPU results have separate keys because they round differently."""
        file_hashes = f"{self.sha256} with {self.settings}" if self.settings else self.sha256
        return f"{file_hashes} on a GPU" if self.on_gpu else file_hashes


def fetch_weights(source: str, model_type: str | None = None, device: str = "cpu") -> Weights:
    """Return the weights of a transformers model, downloading them unless they are cached.

    Args:
        source: A model directory or a hub id.
        model_type: The `model_type` that the model's config.json must have, if any.
        device: The device that will run the model.

    Raises:
        LookawayError: The `models` extra is missing, the download failed, or `source` is another kind of model.
    """
    MODELS_EXTRA.check_installed(source)
    directory = Path(source).expanduser()
    name = directory.resolve().name if directory.is_dir() else source
    if not directory.is_dir():
        try:
            directory = find_cached_snapshot(source, _MODEL_PATTERNS) or download_snapshot(source, _MODEL_PATTERNS)
        except LookawayError as error:
            raise LookawayError(f"{source}: not a directory, and {error}") from None
    weight_files = sorted(directory.glob("*.safetensors"))
    if not weight_files or not (directory / "config.json").is_file():
        raise LookawayError(f"{source}: not a transformers model: it needs config.json and *.safetensors")
    if model_type and (actual_type := read_json(directory / "config.json").get("model_type")) != model_type:
        raise LookawayError(f"{source}: model_type must be {model_type}, got {actual_type}")
    sha256 = combine_hashes([read_hash_from_blob_name(file) or hash_file(file) for file in weight_files])
    return Weights(name, directory.absolute(), sha256, device, sum(file.stat().st_size for file in weight_files))


@contextmanager
def disable_hub_kernels() -> Iterator[None]:
    """Make the transformers models that are loaded in this block use plain PyTorch, whichever library loads them.

    By default, loading on CUDA downloads and runs kernels from the hub. That fails offline, and the kernels' code is
    not part of `Weights.identity`.
    """
    previous_value = os.environ.get("USE_HUB_KERNELS")
    os.environ["USE_HUB_KERNELS"] = "NO"
    try:
        yield
    finally:
        if previous_value is None:
            os.environ.pop("USE_HUB_KERNELS", None)
        else:
            os.environ["USE_HUB_KERNELS"] = previous_value


def load_strict(class_name: str, directory: Path | None, **options: Any) -> Any:
    """Return the model in `directory` as the transformers class `class_name`, in evaluation mode.

    `options` are passed to `from_pretrained`.

    Raises:
        ValueError: The checkpoint lacks weights, which transformers would initialise randomly.
    """
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with disable_hub_kernels():
        model, loading_info = getattr(transformers, class_name).from_pretrained(
            directory, output_loading_info=True, use_kernels=False, **options
        )
    if missing_keys := sorted(loading_info["missing_keys"]):
        raise ValueError(f"the checkpoint lacks {len(missing_keys)} weights, such as {missing_keys[0]}")
    return model.eval()


def find_cached_snapshot(
    hub_id: str, patterns: Sequence[str], revision: str | None = None, **options: Any
) -> Path | None:
    """Return the directory that `download_snapshot` filled earlier for the same arguments, or None.

    No request is made, so a run does not wait for the hub, and the model does not change between two runs.
    """
    with suppress(LookawayError):
        return download_snapshot(hub_id, patterns, revision, local_files_only=True, **options)
    return None


def download_snapshot(hub_id: str, patterns: Sequence[str], revision: str | None = None, **options: Any) -> Path:
    """Download the files of `hub_id` at `revision` that match `patterns`, and return their cache directory.

    `options` are passed to `huggingface_hub.snapshot_download`.

    Raises:
        LookawayError: The download failed.
    """
    from huggingface_hub import snapshot_download

    limit_hub_timeouts()
    try:
        return Path(snapshot_download(hub_id, revision=revision, allow_patterns=list(patterns), **options))
    except Exception as error:  # The hub client's errors have no common base class.
        raise LookawayError(f"the download from the model hub failed: {describe_hub_error(error)}") from None


def describe_hub_error(error: Exception) -> str:
    """Return one line for an error of the hub client, which wraps HTTP errors in general advice about connections."""
    from huggingface_hub.errors import LocalEntryNotFoundError

    cause = error.__cause__ if isinstance(error, LocalEntryNotFoundError) and error.__cause__ else error
    return " ".join(str(cause).split())[:400].rstrip(".") or type(cause).__name__


def limit_hub_timeouts() -> None:
    """Cap the hub client's timeouts at one day.

    Users set `HF_HUB_ETAG_TIMEOUT` to a huge value to mean "never". Above 24 days, httpcore2 raises `OverflowError`.
    """
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_HUB_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_HUB_TIMEOUT_SECONDS)


def read_hash_from_blob_name(file: Path) -> str | None:
    """Return the SHA-256 of `file` without reading it if it links to a blob in the hub's cache, otherwise None."""
    if not file.is_symlink():
        return None
    # Only the first link is followed: the blob may itself link to a shared copy that is named by its Xet hash.
    blob = file.readlink()
    return blob.name if blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name) else None


def combine_hashes(hashes: Sequence[str]) -> str:
    """Return one hash for a model's files. A single file's hash is returned unchanged."""
    return hashes[0] if len(hashes) == 1 else hash_json(hashes)

"""The hashes that tell whether a stored video came from the current model and the current inputs."""

from pathlib import Path

from pydantic_core import to_jsonable_python

from lookaway.errors import LookawayError
from lookaway.files import hash_file, hash_json
from lookaway.generation.config import ModelConfig
from lookaway.runner.generation_record import GenerationRecord
from lookaway.runner.generation_tasks import GenerationTask

# Stored records and the directories of paid jobs depend on these keys and defaults, so they must not change.
_SERVICE_KEYS = {"provider": None, "model_id": None, "seconds": 8}
_COMMAND_KEYS: dict[str, object] = {
    "script": "run.sh",
    "extra_args": [],
    "daemon_script": None,
    "daemon_args": [],
    "function": None,
}


class ModelIdentity:
    """Everything in `config` that identifies a model or can change its videos."""

    def __init__(self, config: ModelConfig) -> None:
        self._setting_hashes = {name: _hash_setting(value) for name, value in config.describe_model().items()}
        self.sha256 = hash_json(self._setting_hashes)
        self._service_model_id = getattr(config, "model_id", None)
        command = {key: getattr(config, key, default) for key, default in _COMMAND_KEYS.items()}
        self._command_hash = hash_json({key: None if callable(value) else value for key, value in command.items()})[:16]

    def get_record_fields(self) -> dict[str, object]:
        """Return the fields with which a video's record names this model."""
        return {
            "model_sha256": self.sha256,
            "model_settings": self._setting_hashes,
            "command": self._command_hash,
            "service_model_id": self._service_model_id,
        }

    def list_changed_settings(self, record: GenerationRecord) -> list[str]:
        """Return the names of the settings in which the model of `record` differs from this model."""
        if (recorded_hashes := record.model_settings) is not None:
            return sorted({name for name, _ in recorded_hashes.items() ^ self._setting_hashes.items()})
        if record.command is None:  # `generate` did not produce this video.
            return []
        # Releases up to 0.2.0 recorded only these two values.
        if record.service_model_id != self._service_model_id:
            return ["model_id"]
        return [] if record.command == self._command_hash else ["the script, the function or their arguments"]


def hash_task_inputs(task: GenerationTask, model_id: str, config: ModelConfig) -> str:
    """Return the `inputs` field of a record: a hash of everything that the model receives for `task`.

    Raises `LookawayError` if an input file cannot be read.
    """
    service = {key: getattr(config, key, default) for key, default in _SERVICE_KEYS.items()}
    inputs = [model_id, service, task.output, task.prompt, task.camera, _hash_if_path(task.image)]
    if task.inputs:
        inputs.append({name: _hash_if_path(value) for name, value in task.inputs.items()})
    return hash_json(inputs)[:24]


def hash_input_file(path: Path) -> str:
    """Return the SHA-256 of the file at `path`. Raise `LookawayError` if it cannot be read."""
    try:
        return hash_file(path)
    except OSError as error:
        raise LookawayError(f"{path}: {error.strerror}") from None


def _hash_if_path(value: object) -> object:
    return hash_input_file(value) if isinstance(value, Path) else value


def _hash_setting(value: object) -> str:
    # A path is resolved, because a link such as `checkpoints/latest` points to different models over time.
    return hash_json(to_jsonable_python(value.resolve() if isinstance(value, Path) else value))[:16]

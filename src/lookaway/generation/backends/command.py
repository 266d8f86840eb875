"""The base classes of script and daemon back ends. A command is an argument list, so no shell interprets a prompt."""

import os
import subprocess
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from lookaway.errors import LookawayError
from lookaway.files import resolve_input_path
from lookaway.generation.backends.base import GenerationBackend
from lookaway.generation.config import LocalModelConfig
from lookaway.generation.identity import hash_input_file
from lookaway.workers.subprocesses import read_log_tail, run_process_group

_JUDGE_SECRET_VARIABLES = {
    *("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_CUSTOM_HEADERS", "GOOGLE_API_KEY", "GEMINI_API_KEY"),
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"),
}
"""Research code often logs its whole environment, and the logs are in the output directory, which users share."""


class CommandConfig(LocalModelConfig):
    """The keys that scripts and daemons share."""

    operational_keys = LocalModelConfig.operational_keys | {"api_key_env"}

    api_key_env: str | None = None
    runner_class: Literal["lingbot"] | None = None
    lingbot_actions_root: Path | None = None

    @model_validator(mode="after")
    def _check_actions_root(self) -> Self:
        if self.lingbot_actions_root and not self.runner_class:
            raise ValueError("lingbot_actions_root has no effect without runner_class: lingbot")
        return self

    @property
    @abstractmethod
    def script_path(self) -> Path:
        """The file that is run."""

    @property
    def uses_camera_strings(self) -> bool:
        return bool(self.camera_control_field or self.runner_class)

    def resolve_paths(self, config_directory: Path) -> None:
        super().resolve_paths(config_directory)
        if not self.script_path.is_file():
            raise LookawayError(f"{self.script_path}: no such script")
        if self.lingbot_actions_root:
            self.lingbot_actions_root = resolve_input_path(str(self.lingbot_actions_root), config_directory).absolute()

    def describe_model(self) -> dict[str, object]:
        return super().describe_model() | {"the script's content": hash_input_file(self.script_path)}


class CommandBackend[Config: CommandConfig](GenerationBackend[Config]):
    """A back end that runs a command in `repo_path`, with its output in a log file."""

    @property
    def actions_root(self) -> Path | None:
        """The directory of LingBot-World's pose files, or None for any other model."""
        if not self.config.runner_class:
            return None
        return self.config.lingbot_actions_root or self.context.state_directory / "actions"

    @property
    def _withheld_variables(self) -> set[str]:
        return _JUDGE_SECRET_VARIABLES.intersection(os.environ) - {self.config.api_key_env}

    @contextmanager
    def run_command(
        self, command: Sequence[object], log_path: Path, **variables: str
    ) -> Iterator[subprocess.Popen[bytes]]:
        """Start `command` with the additional environment `variables`, and stop its process group on exit."""
        log_path.parent.mkdir(parents=True, exist_ok=True)
        environment = {name: os.environ[name] for name in os.environ.keys() - self._withheld_variables}
        environment |= {"PYTHONUNBUFFERED": "1", **variables}  # Buffered output would hide the model's progress.
        with (
            log_path.open("wb") as log,
            run_process_group(
                command, cwd=self.config.repo_path, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            ) as process,
        ):
            yield process

    def describe_exit(self, exit_status: int, log_path: Path) -> str:
        """Return an error message with `exit_status` and the most likely cause in the log at `log_path`."""
        with log_path.open("rb") as log:
            cause = read_log_tail(log)
        detail = f" ({cause})" if cause else ""
        message = f"{self.config.script_path.name} exited with status {exit_status}{detail}; see {log_path}"
        if self._withheld_variables and "key" in cause.lower():
            message += f". It is not given {' or '.join(sorted(self._withheld_variables))} unless api_key_env names it"
        return message

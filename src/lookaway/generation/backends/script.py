"""A model that is a shell script, which is run once for each video."""

import subprocess
from contextlib import suppress
from pathlib import Path

from lookaway.errors import LookawayError, UsageError
from lookaway.generation.backends.base import BackendContext, SequentialBackend
from lookaway.generation.backends.command import CommandBackend, CommandConfig
from lookaway.generation.config import CommandArgument
from lookaway.generation.lingbot import ensure_action_directory
from lookaway.generation.progress_monitor import POLL_INTERVAL_SECONDS, ProgressMonitor
from lookaway.generation.work_item import GenerationWorkItem


class ScriptConfig(CommandConfig):
    """The keys of an entry with `type: local` and no `daemon_script`."""

    script: str = "run.sh"
    extra_args: list[CommandArgument] = []

    @property
    def script_path(self) -> Path:
        return self.repo_path / self.script


class ScriptBackend(CommandBackend[ScriptConfig], SequentialBackend[ScriptConfig]):
    """Runs `bash SCRIPT --prompt P --output O ...`."""

    config_type = ScriptConfig

    def __init__(self, config: ScriptConfig, context: BackendContext) -> None:
        super().__init__(config, context)
        if config.gpu_per_task and not context.is_ray_worker:
            raise UsageError(f"gpu_per_task: {config.gpu_per_task} has no effect on a script without --executor ray")

    def generate_video(self, item: GenerationWorkItem) -> None:
        script, log_path = self.config.script_path, item.directory / "script.log"
        monitor = ProgressMonitor(script.name, self.timeout, [item], log_path)
        try:
            with self.run_command(self._build_command(item), log_path) as process:
                while (exit_status := process.poll()) is None:
                    monitor.check_progress()
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(POLL_INTERVAL_SECONDS)
        except (OSError, ValueError) as error:
            raise LookawayError(f"{script} cannot be started: {error}") from None
        if exit_status or not item.temporary_path.exists():
            raise LookawayError(self.describe_exit(exit_status, log_path))

    def _build_command(self, item: GenerationWorkItem) -> list[object]:
        task, config = item.task, self.config
        optional_flags = {
            "--init_frame": task.image and task.image.absolute(),
            "--camera_control": None if self.actions_root else task.camera,
            "--n_gpu": config.n_gpu,
            "--action_path": self.actions_root and ensure_action_directory(self.actions_root, task.camera),
        }
        # The shell writes the completion marker, so a video counts even if this process is killed just after it.
        # The shell is bash, because dash drops exported functions, such as a cluster's `module`.
        command: list[object] = ["bash", "-c", 'bash "$@" && touch "$0"', item.completion_marker]
        command += [config.script_path, "--prompt", task.prompt, "--output", item.temporary_path]
        command += [argument for flag, value in optional_flags.items() if value for argument in (flag, value)]
        command += [argument for name, value in item.inputs.items() for argument in (f"--{name}", value)]
        return [*command, *config.extra_args]

"""A model that runs under `torchrun`. Each daemon loads the model once, and generates a shard of the videos."""

import math
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import model_validator

from lookaway.errors import LookawayError, UsageError
from lookaway.files import encode_file, rename_to_backup, write_atomically
from lookaway.generation.backends.base import MIN_VIDEO_FRAMES, BackendContext, WorkItemResults
from lookaway.generation.backends.command import CommandBackend, CommandConfig
from lookaway.generation.config import CommandArgument
from lookaway.generation.lingbot import ensure_action_directory
from lookaway.generation.progress_monitor import POLL_INTERVAL_SECONDS, GenerationTimeoutError, ProgressMonitor
from lookaway.generation.work_item import GenerationWorkItem, is_decodable
from lookaway.runner.camera_strings import count_camera_frames
from lookaway.video import Clip, open_video

_FIRST_MASTER_PORT = 29500
_SHARD_FILE = "daemon"
"""A file in a work item's directory while the item is assigned to a daemon. It identifies that daemon's shard."""

type _Shard = Sequence[GenerationWorkItem]


class DaemonConfig(CommandConfig):
    """The keys of an entry with `type: local` and a `daemon_script`."""

    daemon_script: str
    daemon_args: list[CommandArgument] = []
    torchrun_path: CommandArgument = "torchrun"

    @model_validator(mode="after")
    def _reject_rate_limit(self) -> Self:
        if self.rpm_limit:
            raise ValueError("rpm_limit has no effect on a daemon, which receives all its tasks at once")
        return self

    @property
    def script_path(self) -> Path:
        return self.repo_path / self.daemon_script


class DaemonBackend(CommandBackend[DaemonConfig]):
    """Runs `torchrun SCRIPT --tasks_json FILE`. A daemon reports no results, so its files are checked later."""

    config_type = DaemonConfig

    def __init__(self, config: DaemonConfig, context: BackendContext) -> None:
        super().__init__(config, context)
        torchrun = shutil.which(config.torchrun_path) or shutil.which(config.repo_path / config.torchrun_path)
        if not torchrun:
            raise LookawayError(f"{config.torchrun_path}: no such program; set torchrun_path to the path of torchrun")
        self._torchrun = Path(torchrun).absolute()
        gpu_count = config.n_gpu or 1
        self._gpus_per_daemon = config.gpu_per_task or gpu_count
        if self._gpus_per_daemon > gpu_count:
            raise UsageError(f"gpu_per_task: {config.gpu_per_task} has no effect without n_gpu or --executor ray")
        # A cluster scheduler may have allocated only some of the machine's GPUs to this job.
        visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
        devices = visible_devices.split(",") if visible_devices else list(map(str, range(gpu_count)))
        if len(devices) < gpu_count:
            raise LookawayError(f"n_gpu is {gpu_count}, but CUDA_VISIBLE_DEVICES names {len(devices)}")
        self._device_groups = [
            devices[index * self._gpus_per_daemon : (index + 1) * self._gpus_per_daemon]
            for index in range(gpu_count // self._gpus_per_daemon)
        ]

    def generate_pending(self, items: Sequence[GenerationWorkItem]) -> WorkItemResults:
        abandoned_shards: dict[bytes, list[GenerationWorkItem]] = {}
        for item in items:
            with suppress(FileNotFoundError):  # The file remains if the command that ran the daemon was killed.
                abandoned_shards.setdefault((item.directory / _SHARD_FILE).read_bytes(), []).append(item)
        for shard in abandoned_shards.values():
            _back_up_truncated_video(shard)
            _release_shard(shard)
        pending_items = []
        for item in items:
            if is_decodable(item.temporary_path):  # An interrupted daemon finished this video.
                yield item, None
            else:
                item.temporary_path.unlink(missing_ok=True)
                pending_items.append(item)
        daemon_count = min(len(self._device_groups), len(pending_items))
        with ExitStack() as stack:
            daemons = []
            for index in range(daemon_count):
                daemons.append(self._start_daemon(index, pending_items[index::daemon_count]))
                stack.callback(daemons[-1].stop)
            failure_message = self._wait_for_daemons(daemons)
        for daemon in daemons:
            no_video_message = f"{self.config.script_path.name} wrote no video; see {daemon.log_path}"
            error_message = str(daemon.timeout_error or failure_message or no_video_message)
            for item in daemon.shard:
                yield item, None if item.temporary_path.exists() else error_message

    def _start_daemon(self, index: int, shard: _Shard) -> _Daemon:
        log_path = self.context.state_directory / f"daemon-{os.getpid()}-{index}.log"
        self._write_task_list(shard, task_list := log_path.with_suffix(".tasks.json"))
        devices = ",".join(self._device_groups[index])
        variables = {"CUDA_VISIBLE_DEVICES": devices} if len(self._device_groups) > 1 else {}
        monitor, stack = ProgressMonitor(self.config.script_path.name, self.timeout, shard, log_path), ExitStack()
        process = stack.enter_context(self.run_command(self._build_command(index, task_list), log_path, **variables))
        return _Daemon(shard, log_path, monitor, process, stack)

    def _wait_for_daemons(self, daemons: Sequence[_Daemon]) -> str | None:
        """Wait until all `daemons` end, or return an error message when one fails.

        A daemon that hangs is stopped, and the others continue.
        """
        running_daemons = list(daemons)
        while running_daemons:
            for daemon in list(running_daemons):
                if exit_status := daemon.process.poll():
                    return self.describe_exit(exit_status, daemon.log_path)
                if exit_status == 0 or daemon.stop_if_hung():
                    running_daemons.remove(daemon)
            time.sleep(POLL_INTERVAL_SECONDS)
        return None

    def _write_task_list(self, shard: _Shard, path: Path) -> None:
        entries = []
        for item in shard:
            task = item.task
            write_atomically(item.directory / _SHARD_FILE, bytes(path))
            if self.actions_root and task.camera:
                ensure_action_directory(self.actions_root, task.camera)
            entries.append(
                {
                    "task_id": task.task_id,
                    "prompt": task.prompt,
                    "image": str(task.image.absolute()) if task.image else "",
                    "output": str(item.temporary_path),
                    "camera_control": task.camera or "",
                    "num_frames": count_camera_frames(task.camera) if task.camera else None,
                    **{name: str(value) if isinstance(value, Path) else value for name, value in item.inputs.items()},
                }
            )
        write_atomically(path, encode_file(path.name, entries))

    def _build_command(self, daemon_index: int, task_list: Path) -> list[object]:
        command: list[object] = [self._torchrun, f"--nproc_per_node={self._gpus_per_daemon}"]
        if self.context.is_ray_worker:  # Other workers may run daemons on the same node.
            command.append(f"--master_port={_find_free_port()}")
        elif len(self._device_groups) > 1:
            command.append(f"--master_port={_FIRST_MASTER_PORT + daemon_index}")
        command += [self.config.script_path, "--tasks_json", task_list]
        if self.actions_root:
            command += ["--lingbot_actions_root", self.actions_root]
        return [*command, *self.config.daemon_args]


@dataclass(eq=False)
class _Daemon:
    shard: _Shard
    log_path: Path
    monitor: ProgressMonitor
    process: subprocess.Popen[bytes]
    process_context: ExitStack
    timeout_error: GenerationTimeoutError | None = None

    def stop_if_hung(self) -> bool:
        """Stop the process if it has exceeded its timeout, and return whether it had."""
        try:
            self.monitor.check_progress()
        except GenerationTimeoutError as error:
            self.timeout_error = error
            self.process_context.close()
        return self.timeout_error is not None

    def stop(self) -> None:
        """Stop the process, and leave only complete videos in the shard's directories."""
        has_succeeded = self.process.poll() == 0 and not self.timeout_error
        self.process_context.close()
        if not has_succeeded:
            _back_up_truncated_video(
                self.shard, was_closed=bool(self.timeout_error and self.timeout_error.has_closed_video)
            )
        unfinished_items = [item for item in self.shard if not item.temporary_path.exists()]
        if self.timeout_error and unfinished_items:
            unfinished_items[0].timeout_marker.touch()
        _release_shard(self.shard)


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _release_shard(shard: _Shard) -> None:
    for item in shard:
        (item.directory / _SHARD_FILE).unlink(missing_ok=True)


def _back_up_truncated_video(shard: _Shard, *, was_closed: bool = False) -> None:
    """Rename the last video of `shard` to a backup, unless its length shows that it is complete.

    A daemon that fails or is stopped may close the video that it was writing, which then decodes although it is
    truncated. `was_closed` means that the daemon had closed the video before it was stopped.
    """
    # A daemon receives its tasks in the order of the shard, but a resumed command may list them in another order.
    written_items = [item for item in shard if item.temporary_path.exists()]
    written_items.sort(key=lambda item: item.temporary_path.stat().st_mtime_ns)
    frame_counts = []
    for item in written_items[:-1]:
        with suppress(LookawayError):
            frame_counts.append(len(open_video(Clip(item.temporary_path)).timeline))
    expected_frame_count = max(frame_counts, default=MIN_VIDEO_FRAMES if was_closed else math.inf)
    if written_items and not written_items[-1].has_full_length(expected_frame_count):
        rename_to_backup(written_items[-1].temporary_path)

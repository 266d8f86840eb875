"""A pool of worker subprocesses on this machine.

The standard library's pools cannot stop a single call that has timed out, fail every call when one worker dies, and
re-run the user's script in each worker.
"""

import asyncio
import math
import os
import signal
import sys
import tempfile
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import override

from lookaway.workers.base import PoolConfig, WorkerLostError, WorkerPool, get_default_worker_count
from lookaway.workers.devices import list_gpu_ids
from lookaway.workers.process import LENGTH_PREFIX_BYTES, add_length_prefix

_WORKER_SCRIPT = Path(__file__).with_name("process.py")
"""It is run as a script, so that a worker starts without importing this package."""


class LocalWorkerPool(WorkerPool):
    """Starts subprocesses on demand, and assigns each one a GPU if the device is CUDA."""

    def __init__(self, config: PoolConfig) -> None:
        super().__init__(config)
        self._gpu_ids = list_gpu_ids(config.device)
        self.worker_count = config.workers or len(self._gpu_ids) or get_default_worker_count()
        self.workers_per_device = math.ceil(self.worker_count / (len(self._gpu_ids) or 1))
        self._processes: dict[int, Process] = {}
        # Last in, first out, so that no more workers start than the calls can keep busy.
        self._idle_indices: asyncio.LifoQueue[int] = asyncio.LifoQueue()
        for worker_index in reversed(range(self.worker_count)):
            self._idle_indices.put_nowait(worker_index)

    @override
    async def stop_workers(self) -> None:
        await asyncio.gather(*map(_stop_process, self._processes.values()))
        self._processes.clear()

    @override
    async def close(self) -> None:
        try:
            await self.stop_workers()
        finally:
            if "_temporary_directory" in vars(self):
                self._temporary_directory.cleanup()

    @override
    async def _send_call(self, payload: bytes) -> bytes:
        worker_index = await self._idle_indices.get()
        try:
            self._raise_if_aborted()
            process = self._processes.get(worker_index)
            if process is None or process.returncode is not None:  # Restart a worker that died while idle.
                process = await self._start_process(worker_index)
                self._raise_if_aborted()
            assert process.stdin and process.stdout
            try:
                async with asyncio.timeout(self.config.timeout):
                    process.stdin.write(add_length_prefix(payload))
                    result_length = int.from_bytes(await process.stdout.readexactly(LENGTH_PREFIX_BYTES))
                    return await process.stdout.readexactly(result_length)
            except TimeoutError:
                await _stop_process(self._processes.pop(worker_index))
                raise
            except asyncio.IncompleteReadError:
                status = await self._processes.pop(worker_index).wait()
                self._raise_if_aborted()
                hint = ", possibly because memory ran out; try fewer --workers" if status == -signal.SIGKILL else ""
                raise WorkerLostError(f"died (status {status}){hint}") from None
        finally:
            self._idle_indices.put_nowait(worker_index)

    @override
    def _kill_workers(self) -> None:
        for process in self._processes.values():
            with suppress(ProcessLookupError):
                process.kill()

    @cached_property
    def _temporary_directory(self) -> tempfile.TemporaryDirectory[str]:
        """The workers' `TMPDIR`. The driver removes it, or the workers do if the driver is killed."""
        return tempfile.TemporaryDirectory(prefix="lookaway-", ignore_cleanup_errors=True)

    async def _start_process(self, worker_index: int) -> Process:
        # -P prevents a `cv2.py` or `random.py` in the user's working directory from shadowing the real module.
        command = (sys.executable, "-P", _WORKER_SCRIPT, self._temporary_directory.name)
        environment = os.environ | self._environment
        if self._gpu_ids:
            environment["CUDA_VISIBLE_DEVICES"] = self._gpu_ids[worker_index % len(self._gpu_ids)]
        # The worker has its own session, so Ctrl-C reaches only the driver, which then stops the workers.
        self._processes[worker_index] = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, env=environment, start_new_session=True
        )
        return self._processes[worker_index]


async def _stop_process(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.communicate()

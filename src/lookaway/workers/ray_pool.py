"""A pool of Ray actors. They read videos and weights at the same paths as the driver, and only return values."""

import asyncio
import math
import os
import time
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any, cast, override

from lookaway.errors import LookawayError
from lookaway.workers.base import PoolConfig, WorkerLostError, WorkerPool
from lookaway.workers.process import execute_call
from lookaway.workers.ray_connection import connect_to_ray

_MAX_ATTEMPTS = 3
_SCHEDULING_TIMEOUT_SECONDS = 600
"""How long a call waits while the cluster cannot schedule any worker."""


class _WorkerActor:
    def change_directory(self, directory: Path) -> None:
        os.chdir(directory)

    def execute_call(self, payload: bytes) -> bytes:
        return execute_call(payload)


class RayWorkerPool(WorkerPool):
    """Starts actors on demand, and retries a call on another actor if its node is lost."""

    def __init__(self, config: PoolConfig) -> None:
        super().__init__(config)
        with ExitStack() as stack:
            stack.enter_context(connect_to_ray(config))
            ray = import_module("ray")
            resources, gpus_per_actor = ray.cluster_resources(), 0.0
            gpu_count = int(resources.get("GPU", 0))
            if config.device == "cpu":
                self.worker_count = config.workers or max(1, int(resources.get("CPU", 0)))
                self.workers_per_device = math.ceil(self.worker_count / sum(node["Alive"] for node in ray.nodes()))
            elif gpu_group_count := gpu_count // config.gpus_per_worker:
                self.worker_count = config.workers or gpu_group_count
                can_share_gpu = config.gpus_per_worker == 1
                self.workers_per_device = math.ceil(self.worker_count / gpu_group_count) if can_share_gpu else 1
                gpus_per_actor = math.floor(config.gpus_per_worker / self.workers_per_device * 1e4) / 1e4
            else:
                raise LookawayError(
                    f"the Ray cluster has too few GPUs: it has {gpu_count}, and a worker needs "
                    f"{config.gpus_per_worker}. Add GPU nodes, or pass --device cpu"
                )
            self._actor_class: Any = ray.remote(_WorkerActor).options(
                num_cpus=1,
                num_gpus=gpus_per_actor,
                scheduling_strategy="SPREAD",
                runtime_env={"env_vars": self._environment},
            )
            self._connection = stack.pop_all()
        self._startup_tasks: dict[Any, asyncio.Task[None]] = {}
        """The startup task of every live actor, by actor handle."""
        self._ready_actors: set[Any] = set()
        self._idle_actors: asyncio.Queue[Any] = asyncio.Queue()
        self._last_kill_time = -math.inf

    @override
    async def stop_workers(self) -> None:
        self._kill_workers()

    @override
    async def close(self) -> None:
        with self._connection:
            await self.stop_workers()

    @override
    async def _send_call(self, payload: bytes) -> bytes:
        import ray.exceptions

        for _ in range(_MAX_ATTEMPTS):
            actor = await self._acquire_actor()
            try:
                async with asyncio.timeout(self.config.timeout):
                    result = await actor.execute_call.remote(payload)
            except TimeoutError:
                self._replace_actor(actor)
                raise
            except ray.exceptions.RayError as error:
                self._replace_actor(actor)
                cause = str(error).strip().partition("\n")[0]
            else:
                self._idle_actors.put_nowait(actor)
                return cast(bytes, result)
        self._raise_if_aborted()
        raise WorkerLostError(f"died {_MAX_ATTEMPTS} times ({cause})")

    @override
    def _kill_workers(self) -> None:
        for actor in list(self._startup_tasks):
            self._kill_actor(actor)
        self._idle_actors.shutdown(immediate=True)  # Wakes the calls that are waiting for an actor.
        self._idle_actors = asyncio.Queue()

    async def _acquire_actor(self) -> Any:
        import ray.exceptions

        while len(self._startup_tasks) < self.worker_count and not self.abort_reason:
            self._start_actor()
        while not self.abort_reason:
            try:
                actor = await asyncio.wait_for(self._idle_actors.get(), _SCHEDULING_TIMEOUT_SECONDS)
                if actor in self._ready_actors:
                    # This is a liveness check: the idle actors of a lost node must not use up a call's attempts.
                    await actor.change_directory.remote(Path.cwd())
                    return actor
            except ray.exceptions.RayError:
                self._replace_actor(actor)
            except asyncio.QueueShutDown:
                continue
            except TimeoutError:
                # Most of the wait may have been for a busy actor, whose replacement has only just been started.
                if not self._ready_actors and time.monotonic() - self._last_kill_time >= _SCHEDULING_TIMEOUT_SECONDS:
                    self.abort_calls(
                        f"Ray could not schedule a worker within {_SCHEDULING_TIMEOUT_SECONDS} s; "
                        "check the free resources with `ray status`"
                    )
        raise LookawayError(self.abort_reason)

    def _start_actor(self, remaining_attempts: int = _MAX_ATTEMPTS) -> None:
        """Start an actor. It receives calls only once it is running, so that no call waits for a lost node."""
        import ray.exceptions

        async def wait_until_ready() -> None:
            try:
                await actor.change_directory.remote(Path.cwd())
            except ray.exceptions.RayError as error:
                del self._startup_tasks[actor]
                if remaining_attempts > 1:
                    self._start_actor(remaining_attempts - 1)
                else:
                    cause = str(error).strip().splitlines()[-1]
                    self.abort_calls(
                        f"a Ray worker cannot start: {cause}. Every node needs this Python environment and {Path.cwd()}"
                    )
            else:
                self._ready_actors.add(actor)
                self._idle_actors.put_nowait(actor)

        actor = self._actor_class.remote()
        self._startup_tasks[actor] = asyncio.create_task(wait_until_ready())

    def _replace_actor(self, actor: Any) -> None:
        if actor in self._startup_tasks:
            self._kill_actor(actor)
            self._start_actor()

    def _kill_actor(self, actor: Any) -> None:
        import ray

        self._startup_tasks.pop(actor).cancel()
        self._ready_actors.discard(actor)
        self._last_kill_time = time.monotonic()
        ray.kill(actor)

"""The configuration of a worker pool, and the interface that the local and Ray pools implement."""

import os
import pickle
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from lookaway.errors import LookawayError, UsageError
from lookaway.plugins import build_unknown_name_error
from lookaway.weights import PackageExtra

EXECUTORS = ("local", "ray")
RAY_EXTRA = PackageExtra("ray", ("ray",))

_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
_ALLOCATOR_DEFAULTS = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
"""Without these, glibc unmaps each frame's memory, and the page faults cost up to a third of a decoding pass."""
_MAX_DEFAULT_WORKER_COUNT = 8  # Each worker may hold its own copy of a model.


def get_default_worker_count() -> int:
    """Return the number of CPU cores that this process may use, up to 8."""
    return min(os.process_cpu_count() or 1, _MAX_DEFAULT_WORKER_COUNT)


def get_python_path() -> str:
    """Return a `PYTHONPATH` with which a child process can import every module that this process can."""
    return os.pathsep.join(filter(None, sys.path))


class WorkerLostError(LookawayError):
    """A worker process died during a call."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"the worker {cause}")
        self.cause = cause


@dataclass(frozen=True, kw_only=True)
class PoolConfig:
    """Where workers run, and how many. The constructor raises `UsageError` for invalid or contradictory values."""

    workers: int | None = None
    """The number of workers. The default is one per GPU, or else one per core (at most 8 on this machine)."""
    executor: str = "local"
    ray_address: str | None = None
    timeout: float | None = None
    """The maximum duration of one call, in seconds."""
    device: str = "cpu"
    gpus_per_worker: int = 1
    """More than 1 for a model that spans several GPUs of a Ray cluster."""

    def __post_init__(self) -> None:
        if self.executor not in EXECUTORS:
            raise build_unknown_name_error("executor", self.executor, EXECUTORS)
        if self.workers is not None and self.workers < 1:
            raise UsageError(f"--workers must be at least 1, got {self.workers}")
        if self.ray_address and self.executor != "ray":
            raise UsageError(f"--ray-address requires --executor ray, got --executor {self.executor}")
        if self.executor == "ray":
            if ":" in self.device:
                raise UsageError(f"--device must be cpu or cuda because Ray assigns the GPUs, got {self.device}")
            if self.ray_address and not re.fullmatch(r"auto|[^/\s]+:[0-9]{1,5}", self.ray_address):
                raise UsageError(f"--ray-address must be the head node's HOST:PORT or auto, got {self.ray_address}")
            RAY_EXTRA.check_installed("--executor ray")


class WorkerPool(ABC):
    """Worker processes that keep their models loaded between calls."""

    worker_count: int
    workers_per_device: int
    """The number of workers that share the memory of one GPU or one machine."""

    def __init__(self, config: PoolConfig) -> None:
        self.config = config
        self.abort_reason: str | None = None
        self._environment = dict.fromkeys(_THREAD_COUNT_VARIABLES, "1") | {"PYTHONPATH": get_python_path()}
        self._environment |= {name: os.environ.get(name, value) for name, value in _ALLOCATOR_DEFAULTS.items()}

    async def call_function[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Return `function(*arguments)`, computed in a worker.

        Raises `LookawayError` if the function raises, `WorkerLostError` if the worker dies, and `TimeoutError` after
        `config.timeout` seconds.
        """
        result = pickle.loads(await self._send_call(pickle.dumps((function, arguments))))
        if isinstance(result, LookawayError):
            raise result
        return cast(T, result)

    def abort_calls(self, reason: str) -> None:
        """Make the running calls and all later calls raise a `LookawayError` with the message `reason`."""
        self.abort_reason = reason
        self._kill_workers()

    @abstractmethod
    async def stop_workers(self) -> None:
        """Stop every worker, which frees the models that it has loaded. Later calls start new workers."""

    @abstractmethod
    async def close(self) -> None:
        """Stop every worker, and release the pool's resources."""

    def _raise_if_aborted(self) -> None:
        if self.abort_reason:
            raise LookawayError(self.abort_reason) from None

    @abstractmethod
    async def _send_call(self, payload: bytes) -> bytes:
        """Send the pickled call `payload` to a worker, and return the pickled result."""

    @abstractmethod
    def _kill_workers(self) -> None:
        """Kill every worker without waiting for it to exit."""

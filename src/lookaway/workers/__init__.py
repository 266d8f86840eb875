"""Run functions in worker processes, on this machine or on a Ray cluster."""

from lookaway.workers.async_utils import gather_all, run_blocking
from lookaway.workers.base import PoolConfig, WorkerLostError, WorkerPool, get_default_worker_count
from lookaway.workers.dispatch import map_in_workers, open_worker_pool

__all__ = [
    "PoolConfig",
    "WorkerLostError",
    "WorkerPool",
    "gather_all",
    "get_default_worker_count",
    "map_in_workers",
    "open_worker_pool",
    "run_blocking",
]

"""Run a local model on a Ray cluster. Each worker keeps its model loaded, and only the driver commits videos."""

import pickle
import uuid
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from lookaway.errors import LookawayError, UsageError
from lookaway.generation.backends.base import BackendContext, GenerationBackend, SequentialBackend, WorkItemResults
from lookaway.generation.config import LocalModelConfig, ModelConfig
from lookaway.generation.work_item import GenerationWorkItem
from lookaway.workers import PoolConfig, map_in_workers


class RayBackend(GenerationBackend[LocalModelConfig]):
    """Runs `backend_type` in the workers of `pool_config`. Each worker has `gpu_per_task` GPUs, or else `n_gpu`."""

    def __init__(
        self,
        backend_type: type[GenerationBackend[Any]],
        config: ModelConfig,
        state_directory: Path,
        pool_config: PoolConfig,
    ) -> None:
        if not isinstance(config, LocalModelConfig) or config.rpm_limit:
            raise UsageError("--executor ray is for local models, with no rpm_limit")
        super().__init__(config, BackendContext(state_directory=state_directory))
        gpu_count = config.gpu_per_task or config.n_gpu
        self._pool_config = replace(pool_config, device="cuda" if gpu_count else "cpu", gpus_per_worker=gpu_count or 1)
        self._is_sequential = issubclass(backend_type, SequentialBackend)
        # Unlike pickle, cloudpickle can serialise a function that a script or a notebook defines.
        payload = import_module("ray.cloudpickle").dumps((backend_type, config.model_copy(update={"n_gpu": gpu_count})))
        self._remote_model = _RemoteModel(payload, state_directory)

    def generate_pending(self, items: Sequence[GenerationWorkItem]) -> WorkItemResults:
        def split_into_shards(worker_count: int) -> list[Sequence[GenerationWorkItem]]:
            # A daemon loads its model for each shard, so each worker gets a single shard.
            shard_count = len(items) if self._is_sequential else min(worker_count, len(items))
            return [items[index::shard_count] for index in range(shard_count)]

        if not items:
            return
        with closing(
            map_in_workers(self._pool_config, self._remote_model.generate_shard, split_into_shards)
        ) as results:
            for shard, error_messages in results:
                if isinstance(error_messages, LookawayError):
                    error_messages = [str(error_messages)] * len(shard)
                yield from zip(shard, error_messages, strict=True)


@dataclass(frozen=True)
class _RemoteModel:
    """The data from which a worker builds its back end."""

    payload: bytes
    """The pickled back end type and config."""
    state_directory: Path

    def generate_shard(self, shard: Sequence[GenerationWorkItem]) -> list[str | None]:
        backend = _get_worker_backend(self)
        for item in shard:
            backend.check_task(item.task)
        error_messages = {item.directory: message for item, message in backend.generate_videos(shard)}
        return [error_messages[item.directory] for item in shard]


@cache
def _get_worker_backend(model: _RemoteModel) -> GenerationBackend[Any]:
    backend_type, config = pickle.loads(model.payload)
    # Logs are named by process id, which is not unique across nodes.
    state_directory = model.state_directory / f"worker-{uuid.uuid4().hex[:12]}"
    backend: GenerationBackend[Any] = backend_type(
        config, BackendContext(state_directory=state_directory, is_ray_worker=True)
    )
    return backend

"""Split a run into stages, so that the models that are loaded at one time fit in memory."""

import math
from collections.abc import Iterable

from lookaway.weights import Weights
from lookaway.workers import WorkerPool

type ModelSet = frozenset[Weights]
"""The models that one measurement or question needs at the same time."""

WEIGHTS_MEMORY_FRACTION = 0.75
"""The fraction of a device's memory that model weights may use. The rest is for activations."""


class CacheMissError(Exception):
    """A case needs a result that is not cached and that the current stage cannot compute. A later stage restarts it."""


def sum_model_bytes(models: Iterable[Weights]) -> int:
    """Return the memory that `models` use once they are loaded."""
    return sum(model.memory_bytes for model in models)


class MemoryStage:
    """One pass over the pending cases, during which the workers of `pool` may load up to `capacity_bytes` of models.

    The largest of `requested_sets` are reserved first. A stage whose `pool` is None only reads the cache.
    """

    def __init__(
        self, pool: WorkerPool | None, capacity_bytes: float = math.inf, requested_sets: Iterable[ModelSet] = ()
    ) -> None:
        self.pool, self._capacity_bytes = pool, capacity_bytes
        self.reserved_models: ModelSet = frozenset()
        self.deferred_sets: set[ModelSet] = set()
        """The sets that a case requested and that this stage could not load."""
        for models in sorted(requested_sets, key=_get_reservation_order):
            self.try_reserve(models)

    def try_reserve(self, models: ModelSet) -> bool:
        """Reserve memory for `models`, or return False if that would exceed the capacity.

        The first reservation always succeeds, so a model larger than the capacity is still loaded.
        """
        combined_models = self.reserved_models | models
        needs_more_memory = self.reserved_models and combined_models != self.reserved_models
        if needs_more_memory and sum_model_bytes(combined_models) > self._capacity_bytes:
            return False
        self.reserved_models = combined_models
        return True

    def request_models(self, models: ModelSet) -> bool:
        """Return whether work that needs `models` can run in this stage. If not, they are deferred to the next."""
        if self.pool and self.try_reserve(models):
            return True
        self.deferred_sets.add(models)
        return False


def _get_reservation_order(models: ModelSet) -> tuple[int, list[str]]:
    return -sum_model_bytes(models), sorted(model.sha256 for model in models)

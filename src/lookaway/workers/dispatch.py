"""Open the worker pool that a `PoolConfig` describes, and distribute items over it."""

import asyncio
import queue
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator
from contextlib import asynccontextmanager, suppress

from lookaway.errors import LookawayError
from lookaway.workers.async_utils import run_in_thread
from lookaway.workers.base import PoolConfig, WorkerPool
from lookaway.workers.local_pool import LocalWorkerPool
from lookaway.workers.ray_pool import RayWorkerPool


@asynccontextmanager
async def open_worker_pool(config: PoolConfig) -> AsyncIterator[WorkerPool]:
    """Yield the pool that `config` describes, and close it on exit."""
    pool = RayWorkerPool(config) if config.executor == "ray" else LocalWorkerPool(config)
    try:
        yield pool
    finally:
        await pool.close()


def map_in_workers[Item, Result](
    config: PoolConfig, function: Callable[[Item], Result], items: Iterable[Item] | Callable[[int], Iterable[Item]]
) -> Generator[tuple[Item, Result | LookawayError]]:
    """Call `function` on each of `items` in a pool, and yield each item with its result or error as it finishes.

    Workers must be able to import `function`. `items` may be a function that takes the number of workers.
    """
    results: queue.Queue[tuple[Item, Result | LookawayError]] = queue.Queue()

    async def consume_items(pool: WorkerPool, pending_items: Iterator[Item]) -> None:
        for item in pending_items:
            try:
                results.put((item, await pool.call_function(function, item)))
            except LookawayError as error:
                results.put((item, error))
            except TimeoutError:
                results.put((item, LookawayError(f"not finished within {config.timeout:g} s")))

    async def run_consumers() -> None:
        async with open_worker_pool(config) as pool:
            pending_items = iter(items(pool.worker_count) if callable(items) else items)
            await asyncio.gather(*(consume_items(pool, pending_items) for _ in range(pool.worker_count)))

    with run_in_thread(run_consumers()) as future:
        future.add_done_callback(lambda _: results.shutdown())
        with suppress(queue.ShutDown):
            while True:
                yield results.get()
        future.result()

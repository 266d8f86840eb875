"""Run coroutines from synchronous code, and wait for several at once."""

import asyncio
from collections.abc import Awaitable, Coroutine, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any, cast

from lookaway.errors import LookawayError

_SIGNAL_POLL_SECONDS = 0.2


@contextmanager
def run_in_thread[T](coroutine: Coroutine[Any, Any, T]) -> Iterator[Future[T]]:
    """Run `coroutine` on a new thread, and yield the future of its result. Leaving the block cancels it.

    A new thread is needed because a notebook's main thread already runs an event loop. The coroutine may delay its
    cancellation to finish paid calls, so a second Ctrl-C cancels it again.
    """
    task_future: Future[asyncio.Task[Any]] = Future()

    async def run_task() -> T:
        task_future.set_result(task := asyncio.create_task(coroutine))
        return await task

    with ThreadPoolExecutor(1) as executor:
        result_future = executor.submit(asyncio.run, run_task())
        try:
            yield result_future
        finally:
            task = task_future.result()
            for _ in range(2):
                with suppress(KeyboardInterrupt, RuntimeError):  # RuntimeError means that the loop has closed.
                    task.get_loop().call_soon_threadsafe(task.cancel)
                    _wait_interruptibly(result_future)


def run_blocking[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Return the result of `coroutine`. Unlike `asyncio.run`, it also works inside a running event loop."""
    with run_in_thread(coroutine) as future:
        _wait_interruptibly(future)
        return future.result()


def _wait_interruptibly(future: Future[Any]) -> None:
    # A wait without a timeout never returns to handle a SIGINT that was delivered to another thread.
    while not future.done():
        wait([future], timeout=_SIGNAL_POLL_SECONDS)


async def gather_all[T](awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """Return the results of `awaitables`, which run concurrently.

    Unlike a `TaskGroup`, a failure cancels nothing, so paid answers are still stored. After all have finished, the
    first exception is raised. The runner's control-flow exceptions take precedence over a `LookawayError`.
    """
    results = await asyncio.gather(*awaitables, return_exceptions=True)
    if errors := [result for result in results if isinstance(result, BaseException)]:
        raise min(errors, key=lambda error: isinstance(error, LookawayError))
    return cast(list[T], results)

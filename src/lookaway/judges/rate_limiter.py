"""Limits the concurrency and the rate of the calls to one judge."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import monotonic

from lookaway.judges.judge import TryAgainError


class AdaptiveRateLimiter:
    """Allows up to `concurrency` calls at a time and `rpm` per minute, and stops waiting once `stopped` is set.

    The concurrency limit halves when the service throttles, and increases again as calls succeed.
    """

    def __init__(self, concurrency: int, rpm: float | None, stopped: asyncio.Event) -> None:
        self.concurrency_limit = self._max_concurrency = float(concurrency)
        self._min_interval = 60 / rpm if rpm else 0
        self._stopped = stopped
        self._active_count = 0
        self._next_start_time = self._last_decrease_time = 0.0
        self._queue_lock, self._slot_released = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def acquire_slot(self) -> AsyncIterator[None]:
        """Wait until a call may start, and count it as active for the duration of the block."""
        async with self._queue_lock:
            # Yielding lets the previous call send its request. Otherwise calls start and finish in slower batches.
            await asyncio.sleep(0)
            while self._active_count >= int(self.concurrency_limit):
                self._slot_released.clear()
                await self._slot_released.wait()
            while (delay := self._next_start_time - monotonic()) > 0 and not self._stopped.is_set():
                await self.sleep(delay)
            start_time = monotonic()
            self._next_start_time = start_time + self._min_interval
            self._active_count += 1
        try:
            yield
        except TryAgainError as error:
            if error.throttled:
                self._next_start_time = max(self._next_start_time, monotonic() + (error.after or 0))
                # A call that started before the last decrease says nothing about the current limit.
                if start_time > self._last_decrease_time:
                    self.concurrency_limit, self._last_decrease_time = max(1, self.concurrency_limit / 2), monotonic()
            raise
        else:
            self.concurrency_limit = min(self._max_concurrency, self.concurrency_limit + 1 / self.concurrency_limit)
        finally:
            self._active_count -= 1
            self._slot_released.set()

    async def sleep(self, seconds: float) -> None:
        """Sleep for `seconds`, or until `stopped` is set."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopped.wait(), seconds)

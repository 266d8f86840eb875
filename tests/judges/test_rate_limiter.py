import asyncio
from contextlib import suppress

from lookaway.judges import TryAgainError
from lookaway.judges.rate_limiter import AdaptiveRateLimiter


def test_concurrency_limit_halves_once_per_throttled_batch_and_recovers():
    async def collect_limits():
        limiter = AdaptiveRateLimiter(8, None, asyncio.Event())

        async def simulate_call(is_throttled):
            with suppress(TryAgainError):
                async with limiter.acquire_slot():
                    await asyncio.sleep(0.001)
                    if is_throttled:
                        raise TryAgainError("429", throttled=True)

        limits = []
        for call_count, is_throttled in ((8, True), (4, True), (40, False)):
            await asyncio.gather(*(simulate_call(is_throttled) for _ in range(call_count)))
            limits.append(limiter.concurrency_limit)
        return limits

    assert asyncio.run(collect_limits()) == [4, 2, 8]


def test_rpm_spaces_calls_and_retry_after_delays_all_of_them(retry_delays):
    async def collect_start_times():
        limiter, start_times = AdaptiveRateLimiter(8, 30, asyncio.Event()), []
        for call_index in range(4):
            with suppress(TryAgainError):
                async with limiter.acquire_slot():
                    start_times.append(sum(retry_delays))
                    if call_index == 1:
                        raise TryAgainError("429", 10, throttled=True)
        return start_times

    assert asyncio.run(collect_start_times()) == [0, 2, 12, 14]

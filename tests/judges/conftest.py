import pytest

from lookaway.judges.rate_limiter import AdaptiveRateLimiter


@pytest.fixture
def retry_delays(monkeypatch):
    """Make the rate limiter use a virtual clock, and return the list in which it records each delay."""
    delays = []

    async def record_delay(_limiter, seconds):
        delays.append(seconds)

    monkeypatch.setattr(AdaptiveRateLimiter, "sleep", record_delay)
    monkeypatch.setattr("lookaway.judges.rate_limiter.monotonic", lambda: sum(delays))
    return delays

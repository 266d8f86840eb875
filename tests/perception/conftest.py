import pytest

from lookaway.perception.runtime import get_runtime


@pytest.fixture
def runtime():
    """Provide a new inference runtime, and close it after the test."""
    get_runtime.cache_clear()
    yield get_runtime()
    get_runtime().close()
    get_runtime.cache_clear()

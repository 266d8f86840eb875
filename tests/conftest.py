import os

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers
from support.judge_server import JudgeServer
from support.stevo import StevoDataset

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# Hypothesis draws constants from every loaded module, which would make its examples depend on the order of the tests.
providers._get_local_constants = providers.Constants


@pytest.fixture(autouse=True)
def isolated_store(tmp_path_factory, monkeypatch):
    """Return an empty store directory, and hide the user's store and API keys from the test."""
    store_directory = tmp_path_factory.mktemp("store")
    monkeypatch.setenv("LOOKAWAY_CACHE", str(store_directory))
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_"))]:
        monkeypatch.delenv(name)
    return store_directory


@pytest.fixture
def server():
    """Yield a running loopback judge server."""
    with JudgeServer() as judge_server:
        yield judge_server


@pytest.fixture
def stevo(tmp_path):
    """Return an empty STEVO-Bench task set in `tmp_path`."""
    return StevoDataset(tmp_path)

import pytest
from support.stevo import create_verdict_responder


@pytest.fixture
def judge(server):
    """A judge that passes every video, and does not retry a failed call."""
    server.respond = create_verdict_responder()
    return server.build_spec(retries=0)

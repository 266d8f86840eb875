import pytest
from support.dataset import HarnessEvalDataset


@pytest.fixture
def dataset(tmp_path):
    return HarnessEvalDataset(tmp_path / "data")

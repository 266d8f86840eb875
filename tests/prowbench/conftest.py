import pytest
from support.worlds import WALL_SCRIPT, render_dataset, simulate_episode

from lookaway.scenes import layouts


@pytest.fixture(scope="session")
def single_view_dataset(tmp_path_factory):
    """Return a read-only dataset of two single-view episodes, with videos that contain injected faults.

    The frames are so small that an offset of one pixel changes an IoU by about 0.1.
    """
    records = (
        simulate_episode(WALL_SCRIPT, layouts.desert, fps=16),
        simulate_episode("glance", layouts.beach, seed=3, fps=16),
    )
    return render_dataset(tmp_path_factory.mktemp("short"), *records, planted=True)


@pytest.fixture(scope="session")
def four_view_dataset(tmp_path_factory):
    """Return a read-only dataset of one episode with four views."""
    record = simulate_episode("crossroads", layouts.farm, fps=4, size=(640, 360))
    return render_dataset(tmp_path_factory.mktemp("multi"), record, also="shaded")

import pytest

from tests.fixtures.hub import serving
from tfr_dist.views import cache, network


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(tmp_path / "hub") as server:
        yield server
        # Undone any later, a test's change to the client's settings would bring back this hub's.
        monkeypatch.undo()


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Empty for each test, so that none passes on another's vectors."""
    monkeypatch.setenv("TFR_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    network._load.cache_clear()
    cache._held.clear()
    return folder

import pytest
from huggingface_hub import constants, file_download
from huggingface_hub.utils import _http

from tests.fixtures.hub import serving
from tfr_dist.views import cache, network


@pytest.fixture
def hub(tmp_path, monkeypatch):
    # Older clients keep their own copy of the address, and a session that remembers whether it is offline.
    with serving(tmp_path / "hub") as server:
        address = constants.HUGGINGFACE_CO_URL_TEMPLATE
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", address, raising=False)
        if sessions := getattr(_http, "_get_session_from_cache", None):
            monkeypatch.setattr(_http, "_get_session_from_cache", sessions.__wrapped__)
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

import os
from pathlib import Path

import pytest
from hypothesis import settings

if "PYTEST_XDIST_WORKER" in os.environ:
    # The test processes already fill the cores. BLAS reads these when it loads, as do child processes.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"

settings.register_profile("repeatable", derandomize=True, deadline=None, max_examples=20)
settings.load_profile("repeatable")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Child processes inherit it, so nothing touches the user's embedding cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFR_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TFR_CACHE_SIZE", raising=False)
        patch.setenv("TFR_DEVICE", "cpu")  # nor a real GPU
        yield


@pytest.fixture(scope="session", autouse=True)
def _stand_in_encoders(tmp_path_factory):
    """The default encoders are tiny and already fetched, so a default fit is quick and needs no hub."""
    from tests.fixtures.hub import using_cache
    from tests.fixtures.networks import write_fetched
    from tfr_dist.views.pretrained import KNOWN

    folder = tmp_path_factory.mktemp("hub")
    for name in KNOWN:
        write_fetched(folder, name)
    with using_cache(folder, offline=True) as own:
        yield own


@pytest.fixture
def real_encoders(_stand_in_encoders):
    """Hugging Face itself. CI must reach it, so that these tests cannot be skipped there unnoticed."""
    from tests.fixtures.hub import using_cache
    from tfr_dist.views.hub import HubUnreachableError, Source
    from tfr_dist.views.pretrained import ENGLISH

    with using_cache(*_stand_in_encoders):
        try:
            Source(ENGLISH).find("model.safetensors")
        except HubUnreachableError:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("Hugging Face cannot be reached")
        yield


@pytest.fixture(scope="session")
def data_dir():
    """The benchmark data. CI must have it, so that these tests cannot be skipped there unnoticed."""
    folder = os.environ.get("TFR_DATA")
    if not folder:
        reason = "TFR_DATA does not name the benchmark data; see docs/data.md"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    if not Path(folder).is_dir():
        pytest.fail(f"TFR_DATA is {folder}, which is not a folder; see docs/data.md")
    return Path(folder)

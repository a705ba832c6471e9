import pytest

from tests.faults.dask_processes import started_cluster
from tests.runs.fixtures import tickets, undisturbed  # noqa: F401


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with started_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster

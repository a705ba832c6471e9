import pytest

from tfr_dist.runs.demo import write_demo_corpus


@pytest.fixture(scope="session")
def task(tmp_path_factory):
    source, target = write_demo_corpus(tmp_path_factory.mktemp("tickets"), rows=90)
    return {"name": "tickets", "source": str(source), "target": str(target)}

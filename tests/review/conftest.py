import shutil
from contextlib import nullcontext

import pytest

from tests.cli.conftest import tfr as tfr
from tests.fixtures import commands
from tests.support.reviews import tickets
from tfr_dist import TFR, Review


@pytest.fixture(scope="session")
def job():
    return tickets(240, "mail", 0), tickets(400, "chat", 1)


@pytest.fixture(scope="session")
def truth(job):
    return job[1].set_index("id").label


@pytest.fixture(scope="session")
def model(job):
    source, target = job
    return TFR(embed=False, adaptation="cautious").fit(source[["text"]], source.label, target[["id", "text"]])


@pytest.fixture
def review(model, job):
    source, target = job
    return Review(model, source[["text"]], source.label, target[["id", "text"]])


@pytest.fixture(scope="session")
def fitted_folder(job, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    for name, table in zip(("source", "target"), job, strict=True):
        table.to_csv(folder / f"{name}.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("tfr_dist.runtime.cluster.connect", lambda *_: nullcontext())
        patch.setattr("tfr_dist.cli.jobs.start_importing", lambda _: None)
        commands.tfr("fit source.csv target.csv --out run --no-embed --adaptation cautious")
    return folder


@pytest.fixture
def run(fitted_folder, tmp_path, monkeypatch):
    """A copy of the run in the current folder, without its inputs."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(fitted_folder / "run", tmp_path / "run")

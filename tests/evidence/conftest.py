import pytest

from tests.cli.conftest import tfr as tfr
from tests.support.evidence import SOURCE, TARGET


@pytest.fixture(autouse=True)
def _files(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    SOURCE.to_csv("source.csv", index=False)
    TARGET.to_csv("target.csv", index=False)

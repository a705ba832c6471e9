from contextlib import nullcontext

import pytest
from click.testing import CliRunner

from tfr_dist.cli import main
from tfr_dist.runs.demo import write_demo_corpus


@pytest.fixture
def tfr(monkeypatch, tmp_path):
    """The command in this process, on threads, in an empty folder. test_processes.py starts clusters."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tfr_dist.runtime.cluster.connect", lambda *_: nullcontext())
    monkeypatch.setattr("tfr_dist.cli.jobs.start_importing", lambda _: None)

    def run(*arguments, refused=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        if refused is None:
            assert result.exit_code == 0, result.output
        else:
            assert result.exit_code != 0, result.output
            assert refused in " ".join(result.stderr.split())
        return result.stdout

    return run


@pytest.fixture(scope="session")
def tickets(tmp_path_factory):
    """The paths of a small source and target."""
    return write_demo_corpus(tmp_path_factory.mktemp("tickets"), rows=150)

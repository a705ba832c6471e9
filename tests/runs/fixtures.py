from functools import cache

import pytest

from tests.runs.harness import execute, fit_job
from tfr_dist.runs.demo import write_demo_corpus


@pytest.fixture(scope="session")
def tickets(tmp_path_factory):
    return write_demo_corpus(tmp_path_factory.mktemp("tickets"), rows=150)


@pytest.fixture(scope="session")
def undisturbed(tickets, tmp_path_factory):
    """The folder of a run in the given form, to which nothing happened."""

    @cache
    def run(form="tiles"):
        out = tmp_path_factory.mktemp("undisturbed")
        execute(fit_job(tickets, out, form))
        return out

    return run

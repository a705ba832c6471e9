"""kill -9 of the only worker, so that every task in flight is lost."""

import pytest

from tests.runs.harness import (
    assert_same_predictions,
    assert_same_table,
    descendant,
    execute,
    fit_job,
    wait_for,
)
from tests.support.tables import read_summary
from tfr_dist.cli.jobs import WORKER_MODULES
from tfr_dist.runs.execute import open_job
from tfr_dist.runs.jobs import ApplyJob
from tfr_dist.runtime.cluster import connect, start_importing
from tfr_dist.runtime.progress import Progress


@pytest.fixture(scope="module")
def client():
    start_importing(WORKER_MODULES)
    with connect(None, 1) as client:
        yield client


class Killer(Progress):
    """Once a stage: after its first step, or at its start if it counts none."""

    def __init__(self, client):
        self.cluster, self.victims = client.cluster, {}

    def begin(self, stage, total=None):
        self.stage = stage
        if not total:
            self.advance()

    def advance(self):
        if self.stage not in self.victims:
            self.victims[self.stage] = wait_for(self.living_worker)
            descendant(self.victims[self.stage]).kill()

    def living_worker(self):
        (nanny,) = self.cluster.workers.values()
        pid = nanny.pid
        joined = nanny.process.running.is_set() and nanny.worker_address in self.cluster.scheduler.workers
        return joined and pid not in self.victims.values() and pid


def heal(killer):
    wait_for(killer.living_worker)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["tiles", pytest.param("landmarks", marks=pytest.mark.slow)])
def test_a_worker_dies_in_every_stage(client, tickets, undisturbed, tmp_path, form):
    expected, killer = undisturbed(form), Killer(client)
    execute(fit_job(tickets, tmp_path, form), killer)
    heal(killer)
    stages = {entry["stage"] for entry in read_summary(expected)["stages"]}
    assert set(killer.victims) == {"Waiting for workers", *stages}
    assert_same_predictions(tmp_path, expected)


@pytest.mark.slow
def test_a_worker_dies_while_predicting(client, tickets, undisturbed, tmp_path):
    expected, killer = undisturbed(), Killer(client)
    out = tmp_path / "out.csv"
    open_job(ApplyJob("predict", str(expected / "model.tfr"), str(tickets[1]), out=str(out))).execute(killer)
    heal(killer)
    assert list(killer.victims) == ["Predicting"]
    assert_same_table(out, expected / "predictions.csv")

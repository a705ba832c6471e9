"""The solver on the workers, against the same iterations on the driver."""

import os
import signal
from dataclasses import replace

import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from tests.fixtures.problems import blobs, documents
from tfr_dist import TFR
from tfr_dist.kernels import Gaussian, Linear
from tfr_dist.kernels.banks.spread import SpreadKernel


@pytest.mark.parametrize("problem", [blobs(), documents()], ids=["dense", "sparse"])
@pytest.mark.parametrize("adaptation", ["cautious", "strong"])
def test_a_spread_fit_is_the_drivers_fit(problem, adaptation, monkeypatch):
    model = TFR(
        [Linear(), Gaussian(1)], form="landmarks", block_rows=10, graph_weight=1, adaptation=adaptation
    )
    expected, plan, iterate, parts = (
        model.fit(*problem.training).target_proba_,
        TFR._plan,
        SpreadKernel.iterate,
        [],
    )
    monkeypatch.setattr(TFR, "_plan", lambda *given: replace(plan(*given), spread=True))
    monkeypatch.setattr(
        "tfr_dist.kernels.banks.landmarks.parts_of", lambda layout, _: np.array_split(layout.shards, 5)
    )
    monkeypatch.setattr(
        SpreadKernel, "iterate", lambda own, *given: parts.append(len(own.spans)) or iterate(own, *given)
    )
    assert_allclose(model.fit(*problem.training).target_proba_, expected, atol=1e-2)
    assert_allclose(model.predict_proba(problem.Xt), model.target_proba_, atol=1e-3)
    assert set(parts) == {5}


@pytest.mark.slow
def test_rows_that_a_lost_worker_held_are_loaded_again(monkeypatch, tmp_path):
    problem = documents()
    model = TFR(form="landmarks", block_rows=10, graph_weight=1, embed=False, store=tmp_path)
    expected, times, products = model.fit(*problem.training).target_proba_, SpreadKernel._loss_times, []
    monkeypatch.setattr("tfr_dist.methods.plan.LEAST_SPREAD_BYTES", 0)
    monkeypatch.setattr("tfr_dist.kernels.banks.spread.FEWEST_PART_ROWS", 10)
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster.scheduler_address) as client:

        def losing_a_worker(kernel, *given):
            products.append(len(kernel.spans))
            if len(products) == 3:
                (holder,) = client.who_has([held := kernel.factors[0].parts[0]])[held.key]
                pid = client.run(os.getpid, workers=[holder])[holder]
                os.kill(pid, signal.SIGKILL)
            return times(kernel, *given)

        monkeypatch.setattr(SpreadKernel, "_loss_times", losing_a_worker)
        assert_allclose(model.fit(*problem.training).target_proba_, expected, atol=1e-2)
    assert products[3] == 2

"""The solver on the workers, against the same iterations on the driver."""

import os
import signal
from dataclasses import replace

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from scipy import sparse

from tests.fixtures.problems import blobs, documents
from tests.support.banks import VIEW, make_features
from tfr_dist import TFR, TFRRegressor
from tfr_dist.kernels import Gaussian, Linear
from tfr_dist.kernels.factors import SpreadKernel
from tfr_dist.kernels.landmarks import LandmarkBank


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
    monkeypatch.setattr(
        TFR, "_plan", lambda *given: replace(plan(*given), spread_bytes=2**30, resident_bytes=0)
    )
    monkeypatch.setattr(
        "tfr_dist.kernels.factors.parts_of", lambda layout, _: np.array_split(layout.shards, 5)
    )
    monkeypatch.setattr(
        SpreadKernel, "iterate", lambda own, *given: parts.append(len(own.spans)) or iterate(own, *given)
    )
    assert_allclose(model.fit(*problem.training).target_proba_, expected, atol=1e-2)
    assert_allclose(model.predict_proba(problem.Xt), model.target_proba_, atol=1e-3)
    assert set(parts) == {5}


@pytest.mark.parametrize("rows", [18_000, 24_000], ids=["by row", "by feature"])
def test_wide_columns_that_say_nothing_do_not_end_the_iterations(rows):
    random = np.random.default_rng(0)
    hidden = random.standard_normal((rows, 6))
    numbers = hidden[:, 0] + 0.1 * random.standard_normal(rows)
    source, target = np.split(hidden * [1, 1, 1, 1, 50, 35] @ np.linalg.qr(random.random((6, 6)))[0], 2)
    model = TFRRegressor([Linear()]).fit(source, numbers[: len(source)], target, report=False)
    assert np.abs(model.transduction_ - numbers[len(source) :]).mean() < 0.15


@pytest.mark.parametrize(("width", "is_spread"), [(100, True), (1000, False)])
def test_rows_of_very_many_features_stay_on_the_driver(width, is_spread, tmp_path):
    features = make_features(
        tmp_path, sparse.random_array((100, width), density=0.1, format="csr", random_state=0), 50
    )
    kernel = LandmarkBank(features, [Linear(view=VIEW)], 0, 2**30, 2**30).combine(np.ones(1))
    assert isinstance(kernel, SpreadKernel) == is_spread


@pytest.mark.slow
def test_rows_that_a_lost_worker_held_are_loaded_again(monkeypatch, tmp_path):
    problem = documents()
    model = TFR(form="landmarks", block_rows=10, graph_weight=1, embed=False, store=tmp_path)
    expected, times, products = model.fit(*problem.training).target_proba_, SpreadKernel._loss_times, []
    monkeypatch.setattr("tfr_dist.methods.plan.LEAST_SPREAD_BYTES", 0)
    monkeypatch.setattr("tfr_dist.kernels.landmarks.FEATURES_A_ROW", 1000)
    monkeypatch.setattr("tfr_dist.kernels.factors.FEWEST_PART_ROWS", 10)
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


@pytest.mark.slow
def test_each_worker_keeps_to_its_own_part_wherever_the_rows_have_gone(monkeypatch, tmp_path):
    monkeypatch.setattr("tfr_dist.kernels.factors.FEWEST_PART_ROWS", 10)
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        LocalCluster(n_workers=2, **settings) as cluster,
        Client(cluster.scheduler_address) as client,
    ):
        features = make_features(tmp_path, np.random.default_rng(0).random((100, 50)), 50)
        kernel = LandmarkBank(features, [Linear(view=VIEW)], 0, 0, 2**30).combine(np.ones(1))
        (factor,), makers = kernel.factors, []
        moved = client.map(replace, factor.parts, workers=kernel.parts.homes[0])
        kernel = replace(kernel, factors=[replace(factor, parts=moved)])

        def fetch(handles):
            values = client.gather(handles)
            makers.append([worker for own in handles for worker in client.who_has([own])[own.key]])
            return values

        kernel._fetch = fetch
        kernel.times(np.ones((100, 1)))
    assert len(set(kernel.parts.homes)) == 2
    assert makers == [kernel.parts.homes] * 2

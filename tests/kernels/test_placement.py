"""Wherever the plan places the factored kernel, and whichever unknowns it takes, the fit is the same."""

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
from tests.support.banks import landmark_bank, make_features
from tfr_dist import TFR, TFRRegressor
from tfr_dist.kernels import Gaussian, Linear, factors
from tfr_dist.kernels.factors import PartedFeatures
from tfr_dist.numerics.arrays import centred
from tfr_dist.problem.plan import Plan
from tfr_dist.runtime.executors import Cluster, Threads
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.store import BlockStore


def force(monkeypatch, placement, unknowns, held_panels=0):
    choices = {"placement": placement, "unknowns": unknowns, "held_panels": held_panels}
    monkeypatch.setattr(Plan, "with_widths", lambda plan, *_: replace(plan, **choices))


@pytest.mark.slow
@pytest.mark.parametrize("problem", [blobs(), documents()], ids=["dense", "sparse"])
@pytest.mark.parametrize("adaptation", ["cautious", "strong"])
def test_a_spread_fit_is_the_drivers_fit(problem, adaptation, monkeypatch):
    model = TFR(
        [Linear(), Gaussian(1)], form="landmarks", block_rows=10, graph_weight=1, adaptation=adaptation
    )
    force(monkeypatch, "driver", "rows", 1)
    expected, times, parts = model.fit(*problem.training).target_proba_, PartedFeatures.times, []
    force(monkeypatch, "workers", "features", 1)
    monkeypatch.setattr(factors, "FEWEST_PART_ROWS", 10)
    monkeypatch.setattr(Threads, "slots", lambda _: 5)
    monkeypatch.setattr(
        PartedFeatures, "times", lambda own, given: parts.append(len(own.partition.runs)) or times(own, given)
    )
    assert_allclose(model.fit(*problem.training).target_proba_, expected, atol=1e-2)
    assert_allclose(model.predict_proba(problem.Xt), model.target_proba_, atol=1e-3)
    assert set(parts) == {5}


@pytest.mark.parametrize("unknowns", ["rows", "features"])
def test_wide_columns_that_say_nothing_do_not_end_the_iterations(unknowns, monkeypatch):
    force(monkeypatch, "driver", unknowns)
    random = np.random.default_rng(0)
    hidden = random.standard_normal((24_000, 6))
    numbers = hidden[:, 0] + 0.1 * random.standard_normal(len(hidden))
    source, target = np.split(hidden * [1, 1, 1, 1, 50, 35] @ np.linalg.qr(random.random((6, 6)))[0], 2)
    model = TFRRegressor([Linear()]).fit(source, numbers[: len(source)], target, report=False)
    assert np.abs(model.transduction_ - numbers[len(source) :]).mean() < 0.15


@pytest.mark.parametrize(("entries", "runs"), [(10**6, 1), (500, 2), (1, 4)])
def test_runs_of_columns_give_the_kernel(entries, runs, tmp_path, monkeypatch):
    monkeypatch.setattr(factors, "LEAST_RUN_ENTRIES", entries)
    # More rows than columns, so that taking one for the other shows.
    rows = sparse.random_array((200, 30), density=0.2, format="csr", random_state=0)
    kernel = landmark_bank(make_features(tmp_path, rows, 100), [Linear()], "driver", "rows").combine(
        np.ones(1)
    )
    expected = centred(rows.toarray()) @ centred(rows.toarray()).T
    assert len(kernel.held[0].runs) == runs
    expected /= expected.diagonal().mean()
    assert_allclose(kernel.times(np.eye(200)), expected, atol=1e-8)
    some = np.array([2, 3, 50, 120, 199])
    for wanted in (some, slice(100, 200)):
        assert_allclose(kernel.times(np.eye(5), some, wanted), expected[wanted][:, some], atol=1e-8)


def test_panels_past_the_plans_number_stay_in_the_store_and_are_repaired(tmp_path):
    features = make_features(tmp_path, np.random.default_rng(0).random((40, 3)), 20)
    features = replace(
        features, workspace=replace(features.workspace, store=BlockStore.create(Location.of(tmp_path)))
    )
    bank = landmark_bank(features, [Linear(), *map(Gaussian, (1, 2, 3, 4))], "driver", "features", 1)
    matrix = bank.combine(np.array([0.25, 0, 0.25, 0.25, 0.25])).features
    assert [(len(own.means), own.parts[0].held is not None) for own in matrix.groups] == [
        (1, True),
        (1, True),
        (2, False),
    ]
    expected = matrix.transposed_times(np.eye(40))
    (chunk,) = tmp_path.glob("panels/*/0/base/c.*")
    chunk.unlink()
    assert_allclose(matrix.transposed_times(np.eye(40)), expected)


@pytest.mark.slow
def test_rows_that_a_lost_worker_held_are_loaded_again(monkeypatch, tmp_path):
    problem = documents()
    model = TFR(form="landmarks", block_rows=10, graph_weight=1, embed=False, store=tmp_path)
    expected, times, products = model.fit(*problem.training).target_proba_, PartedFeatures.normal_times, []
    monkeypatch.setattr("tfr_dist.problem.plan.LEAST_SPREAD_BYTES", 0)
    monkeypatch.setattr("tfr_dist.problem.plan.FEATURES_A_ROW", 1000)
    monkeypatch.setattr("tfr_dist.kernels.factors.FEWEST_PART_ROWS", 10)
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster.scheduler_address) as client:

        def losing_a_worker(kernel, *given):
            products.append(len(kernel.partition.runs))
            if len(products) == 3:
                (holder,) = client.who_has([held := kernel.groups[0].parts[0]])[held.key]
                pid = client.run(os.getpid, workers=[holder])[holder]
                os.kill(pid, signal.SIGKILL)
            return times(kernel, *given)

        monkeypatch.setattr(PartedFeatures, "normal_times", losing_a_worker)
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
        matrix = landmark_bank(features, [Linear()], "workers", "features").combine(np.ones(1)).features
        (group,), homes, makers = matrix.groups, matrix.partition.homes, []
        moved = client.map(replace, group.parts, workers=homes[0])
        matrix = replace(matrix, groups=[replace(group, parts=moved)])

        def fetch(_, handles):
            values = client.gather(handles)
            makers.append([worker for own in handles for worker in client.who_has([own])[own.key]])
            return values

        monkeypatch.setattr(Cluster, "fetch", fetch)
        matrix.times(matrix.transposed_times(np.ones((100, 1))))
    assert len(set(homes)) == 2
    assert makers == [homes] * 2

"""The landmark form, the searched graphs and the plan, against the exact fit."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from tests.support.banks import VIEW, make_features, shifted_classes
from tfr_dist import TFR, InputError, ResourceError, load
from tfr_dist.kernels import Gaussian, Linear, paper_kernels
from tfr_dist.kernels.neighbours import approximate_target_neighbours, exact_target_neighbours, recall
from tfr_dist.methods.tfr.fit import ClassTFR
from tfr_dist.numerics.graphs import Neighbours
from tfr_dist.problem.plan import JobSize
from tfr_dist.runtime.workspace import Resources

XS, YS, XT, YT = shifted_classes((40, 30, 20), (30, 30, 30))
GIB = 2**30
LAPTOP = Resources(8 * GIB, 2 * GIB, 100 * GIB)


def test_with_every_row_a_landmark_the_fit_is_the_exact_one():
    exact = TFR(form="tiles").fit(XS, YS, XT)
    panels = TFR(form="landmarks", block_rows=32).fit(XS, YS, XT)
    assert_allclose(panels.kernel_weights_, exact.kernel_weights_, atol=0.03)
    assert panels.graph_weights_ == pytest.approx(exact.graph_weights_)
    assert_allclose(panels.decision_function(XT), exact.decision_function(XT), atol=0.02)


@pytest.mark.slow
def test_weights_are_learned_from_few_landmarks():
    random = np.random.default_rng(0)
    rows = random.standard_normal((600, 2))
    ring = np.linalg.norm(rows, axis=1) > 1.2
    model = TFR([Linear(), Gaussian(1)], form="landmarks", n_landmarks=30).fit(
        rows[:300], ring[:300], rows[300:]
    )
    assert model.kernel_weights_[1] > 0.9
    assert model.score(rows[300:], ring[300:]) > 0.9


@pytest.mark.slow
def test_the_model_file_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for count in (100, 1500):
        source, labels, target, _ = shifted_classes((count,) * 3, (count,) * 3)
        model = TFR([Gaussian(1)], form="landmarks", n_landmarks=50).fit(source, labels, target)
        model.save(path := tmp_path / f"{count}.tfr")
        assert_array_equal(load(path).predict(target), model.predict(target))
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.2 * sizes[0]


@pytest.mark.slow
@pytest.mark.parametrize("graph", ["exact", "approximate"])
def test_sharding_and_row_order_change_nothing(graph):
    order = np.random.default_rng(0).permutation(len(XT))
    settings = {"form": "landmarks", "n_landmarks": 40, "graph": graph}
    plain = TFR(**settings).fit(XS, YS, XT)
    shuffled = TFR(**settings, block_rows=17).fit(XS[::-1], YS[::-1], XT[order])
    assert_allclose(shuffled.decision_function(XT), plain.decision_function(XT), atol=0.01)


def test_a_graph_of_negligible_weight_is_skipped():
    labels = np.random.default_rng(0).permutation(YS)
    model = TFR(form="landmarks", graph="approximate").fit(XS, labels, XT)
    assert (model.graph_weights_, model.graph_recall_) == ({"features": 0}, {})


@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csr_array])
def test_searched_neighbours_against_all_distances(tmp_path, as_matrix):
    random = np.random.default_rng(0)
    centres = random.random((60, 400)) * (random.random((60, 400)) < 0.1)
    rows = centres[random.integers(60, size=1300)] * random.random((1300, 400))
    rows[150] = 0
    features = make_features(tmp_path, as_matrix(rows), 100, block_rows=500)
    distances = cdist(rows[100:], rows[100:], "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    distances[50] = distances[:, 50] = np.inf
    assert_allclose(
        exact_target_neighbours(features, VIEW, 5).distances, np.sort(distances)[:, :5], rtol=1e-4
    )

    found = approximate_target_neighbours(features, VIEW, 5)
    true_distances = np.take_along_axis(distances, np.maximum(found.indices - 100, 0), axis=1)
    assert_allclose(found.distances[found.found], true_distances[found.found], rtol=1e-4)
    assert not found.found[50].any()
    assert recall(features, VIEW, found) > 0.9
    spoilt = Neighbours(found.indices, np.where(np.arange(5) < 2, found.distances, np.inf))
    assert recall(features, VIEW, spoilt) == pytest.approx(0.4, abs=0.02)


def plan_for(rows, resources=LAPTOP, document_bytes=1000, classes=2, is_text=False, **fixed):
    shape = JobSize(rows // 2, rows // 2, classes, document_bytes * rows, document_bytes * rows, 1, 100_000)
    return ClassTFR(**fixed).choose_form(shape, resources, fixed.get("kernels", paper_kernels()), is_text)


def test_the_plan_follows_size_and_memory():
    assert (plan_for(15_000).form, plan_for(15_000, memory="500MiB").form) == ("tiles", "landmarks")
    large = plan_for(1_000_000)
    assert (large.form, large.graph, large.solver) == ("landmarks", "approximate", "iterative")
    assert large.driver_memory < LAPTOP.driver_memory
    assert plan_for(100_000, document_bytes=50_000).block_rows < large.block_rows


@pytest.mark.parametrize(
    ("rows", "job", "expected"),
    [
        (2000, {"is_text": True}, ("tiles", "dense")),
        (4000, {"is_text": True}, ("tiles", "iterative")),
        (4002, {"is_text": True}, ("landmarks", "iterative")),
        (4002, {"kernels": [Linear()]}, ("landmarks", "iterative")),
        (20_000, {}, ("tiles", "iterative")),
        (6000, {"is_text": True, "classes": 20}, ("tiles", "dense")),
        (7000, {"is_text": True, "classes": 20}, ("landmarks", "iterative")),
        (10_002, {"is_text": True, "classes": 300}, ("landmarks", "iterative")),
    ],
)
def test_tiles_last_longer_for_many_classes_and_for_gaussians_on_numbers(rows, job, expected):
    plan = plan_for(rows, **job)
    assert (plan.form, plan.solver) == expected


def test_only_a_large_job_on_workers_of_their_own_is_solved_there():
    cluster = replace(LAPTOP, cluster_memory=64 * GIB)
    assert plan_for(1_000_000, cluster).placement == "workers"
    assert plan_for(19_000, cluster, classes=300, is_text=True, memory="4GiB").placement == "driver"
    assert plan_for(1_000_000).placement == "driver"
    assert plan_for(5000, cluster, kernels=[Linear()]).placement == "driver"


def test_what_the_memory_cannot_hold_stays_in_the_store():
    assert (plan_for(30_000).held_panels, plan_for(200_000).held_panels) == (10, 2)
    long = plan_for(1_000_000, Resources(8 * GIB, 2 * GIB, None), document_bytes=10_000)
    assert (long.placement, long.unknowns) == ("store", "rows")


@pytest.mark.parametrize(
    ("width", "memory", "expected"),
    [
        (100, {}, ("driver", "features")),
        (1000, {}, ("driver", "rows")),
        (100, {"spread_bytes": GIB}, ("workers", "features")),
        (1000, {"spread_bytes": GIB}, ("driver", "rows")),
        (1000, {"spread_bytes": GIB, "resident_bytes": 0}, ("workers", "features")),
        (100, {"resident_bytes": 0}, ("store", "rows")),
    ],
)
def test_the_true_widths_settle_the_placement_and_the_unknowns(width, memory, expected, tmp_path):
    features = make_features(tmp_path, sparse.random_array((100, width), format="csr", random_state=0), 50)
    kernels = [Linear(view=VIEW)]
    plan = replace(plan_for(100, form="landmarks", kernels=kernels), **memory).with_widths(features, kernels)
    assert (plan.placement, plan.unknowns) == expected


@pytest.mark.parametrize(
    ("fixed", "resources", "message"),
    [
        ({"form": "tiles"}, LAPTOP, r"TiB of memory on the driver.*`form`"),
        ({"memory": "512MiB"}, LAPTOP, r"has 512.00 MiB free.*`memory`"),
        ({"block_rows": 500_000}, LAPTOP, r"Each task.*GiB.*`block_rows`"),
        ({}, Resources(8 * GIB, 2 * GIB, GIB), r"GiB of disk.*`store`"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_with_the_figure_and_the_setting(fixed, resources, message):
    with pytest.raises(ResourceError, match=message):
        plan_for(1_000_000, resources, **fixed)


def test_the_plan_counts_the_search_for_neighbours():
    narrow = {"document_bytes": 64, "kernels": [Linear()]}
    assert (
        plan_for(400_000, graph="exact", **narrow).worker_memory
        < GIB / 8
        < plan_for(400_000, **narrow).worker_memory
    )


@pytest.mark.parametrize("settings", [{"memory": "lots"}, {"form": "landmarks", "solver": "dense"}])
def test_bad_choices_are_refused(settings):
    with pytest.raises(InputError):
        TFR(**settings).fit(XS, YS, XT)

"""Each comparison method against a plain, independent form of its definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import eig, expm, subspace_angles
from scipy.optimize import approx_fprime, minimize
from scipy.spatial.distance import cdist, pdist
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import rbf_kernel

from pipelines.tasks import SUITES
from tfr_dist import InputError, ResourceError, load
from tfr_dist.baselines import CDML, IGML, JDA, SSTCA, TCA, SubspaceAlignment, TrFLDA
from tfr_dist.baselines.subspaces import Divergence, FisherRatio
from tfr_dist.kernels import Gaussian
from tfr_dist.runtime.workspace import Resources

# From Long and colleagues (2013), in the order of the suite.
PUBLISHED_JDA = [39.36, 39.49, 37.97, 44.78, 45.22, 41.69, 33.09, 31.52, 89.49, 32.78, 31.17, 89.17]
GAUSSIAN = Gaussian(2, relative=False)
SHIFT = np.r_[np.full(30, 1 / 30), np.full(20, -1 / 20)]
CENTRING = np.eye(50) - 1 / 50


def problem(seed=0, width=4):
    random = np.random.default_rng(seed)
    labels = np.arange(50) % 3
    rows = random.normal(size=(50, width)) + 1.5 * random.normal(size=(3, width))[labels]
    rows[30:] += 0.7
    return rows, (rows[:30], labels[:30], rows[30:])


def metric_of(model, width=4):
    root = model.transform(np.eye(width))
    return root @ root.T


def neighbour_edges(rows, count, width):
    distances = cdist(rows, rows)
    near = (distances <= np.sort(distances)[:, [count]]) & (distances > 0)
    return (near | near.T) * np.exp(-(distances**2) / (2 * width**2))


def assert_solves(features, gram, spread, penalty):
    values, vectors = eig(gram @ spread @ gram, gram @ penalty @ gram + 0.5 * np.eye(50))
    expected = gram @ vectors[:, np.argsort(-values.real)[:3]].real  # eig's columns have unit length
    assert subspace_angles(features, expected).max() < 1e-6
    assert_allclose(np.abs(features), np.abs(expected), atol=1e-5)


@pytest.mark.slow
@given(st.integers(0, 100), st.sampled_from([4, 80]), st.booleans(), st.booleans())
def test_tca_solves_its_eigenproblem(seed, width, linear, lanczos):
    rows, training = problem(seed, width)
    kernel = None if linear else Gaussian(width**0.5, relative=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tfr_dist.numerics.eigen.LEAST_LANCZOS_SIZE", 1 if lanczos else 1000)
        features = TCA(n_components=3, mu=0.5, kernel=kernel).fit(*training).transform(rows)
    gram = rows @ rows.T if linear else rbf_kernel(rows, gamma=0.5 / width)
    assert_solves(features, gram, CENTRING, np.outer(SHIFT, SHIFT))


def test_whitened_tca_meets_the_constraint():
    rows, training = problem()
    features = TCA(n_components=3, kernel=GAUSSIAN, whiten=True).fit(*training).transform(rows)
    assert_allclose(features.T @ CENTRING @ features, np.eye(3), atol=1e-8)


def test_sstca_solves_its_eigenproblem_and_extends_tca():
    rows, training = problem()
    settings = {"n_components": 3, "mu": 0.5, "kernel": GAUSSIAN}
    edges, same = neighbour_edges(rows, 5, pdist(rows).mean()), np.zeros((50, 50))
    same[:30, :30] = training[1][:, None] == training[1]
    assert_solves(
        SSTCA(gamma=0.3, lam=500, **settings).fit(*training).transform(rows),
        rbf_kernel(rows, gamma=1 / 8),
        CENTRING @ (0.3 * same + 0.7 * np.eye(50)) @ CENTRING,
        np.outer(SHIFT, SHIFT) + 500 / 50**2 * (np.diag(edges.sum(1)) - edges),
    )
    plain = SSTCA(gamma=0, lam=0, **settings).fit(*training).transform(rows)
    assert_allclose(plain, TCA(**settings).fit(*training).transform(rows), atol=1e-8)


@pytest.mark.parametrize(
    "at", [pytest.param(at, marks=[pytest.mark.slow] * (at not in (8, 11))) for at in range(12)]
)
def test_jda_gives_the_published_accuracies_on_office(data_dir, at):
    task = list(SUITES["office"]())[at]
    model = JDA().fit(task.source, task.source_labels, task.target)
    assert 100 * model.score(task.target, task.target_labels) == pytest.approx(PUBLISHED_JDA[at], abs=0.4)


def assert_minimises(metric, scatter, multiple):
    """Of tr(S A) - multiple log det A, by a general solver on A's Cholesky factor."""

    def objective(entries):
        root = np.tril(entries.reshape(4, 4))
        return np.trace(scatter @ root @ root.T) - multiple * np.log(np.diag(root) ** 2).sum()

    root = np.tril(minimize(objective, 0.1 * np.eye(4).ravel()).x.reshape(4, 4))
    assert_allclose(metric, root @ root.T, atol=1e-4 * metric.max())


def test_igml_minimises_its_divergence():
    _, (source, labels, target) = problem()
    scatter = source.T @ np.linalg.solve((labels[:, None] == labels) + 2 * np.eye(30), source)
    assert_minimises(metric_of(IGML(lam=2).fit(source, labels, target)), scatter, 1)


def test_cdml_minimises_its_objective():
    rows, (source, labels, target) = problem()
    same = ((labels[:, None] == labels) - np.eye(30)) * rbf_kernel(source, gamma=1 / 8)
    scatter = 30 * np.outer(SHIFT @ rows, SHIFT @ rows)
    for own, edges in ((source, same), (target, neighbour_edges(target, 3, 2))):
        laplacian = np.eye(len(own)) - edges / np.sqrt(np.outer(edges.sum(1), edges.sum(1)))
        scatter += own.T @ expm(1.5**2 / 2 * laplacian) @ own
    assert_minimises(
        metric_of(CDML(mmd_weight=30, diffusion=1.5, edge_width=2).fit(source, labels, target)), scatter, 2
    )
    plain = CDML(mmd_weight=0, diffusion=0).fit(source, labels, target)
    assert_allclose(metric_of(plain), 2 * np.linalg.inv(rows.T @ rows))
    assert np.isfinite(metric_of(CDML(diffusion=10, edge_width=0.01).fit(source, labels, target))).all()


def test_trflda_gradients_match_finite_differences():
    _, (source, labels, target) = problem()
    directions = np.linalg.qr(np.random.default_rng(1).normal(size=(4, 2)))[0]
    for term in (FisherRatio.of(source, labels), Divergence.at(source, target, directions)):
        numeric = approx_fprime(directions.ravel(), lambda w, term=term: term.evaluate(w.reshape(4, 2))[0])
        assert_allclose(term.evaluate(directions)[1].ravel(), numeric, atol=1e-5)


def test_trflda_divergence_matches_quadrature():
    _, (source, _, target) = problem()
    divergence, axis = Divergence.at(source, target, np.eye(4)[:, :2]), np.linspace(-12, 12, 121)
    points = np.stack(np.meshgrid(axis, axis), axis=-1)
    first, second = (
        multivariate_normal(cov=bandwidth).pdf(points[:, :, None] - rows[:, :2]).mean(axis=-1)
        for rows, bandwidth in zip((source, target), divergence.bandwidths, strict=True)
    )
    normaliser = max(multivariate_normal(cov=2 * own).pdf([0, 0]) for own in divergence.bandwidths)
    integral = np.square(first - second).sum() * 0.2**2
    assert divergence.evaluate(np.eye(4)[:, :2])[0] * normaliser == pytest.approx(integral, rel=1e-4)


def test_trflda_starts_at_the_least_trace_ratio_and_then_matches_the_domains():
    _, (source, labels, target) = problem()
    start, moved = (
        model.transform(np.eye(4)) - model.transform(np.zeros((1, 4)))
        for model in (TrFLDA(lam=lam).fit(source, labels, target) for lam in (0, 5))
    )
    within = sum(10 * np.cov(source[labels == label].T, ddof=0) for label in range(3))
    between = 30 * np.cov(source.T, ddof=0) - within
    ratio = np.trace(start.T @ within @ start) / np.trace(start.T @ between @ start)
    assert np.linalg.eigvalsh(within - ratio * between)[:2].sum() == pytest.approx(0, abs=1e-7)
    assert_allclose(moved.T @ moved, np.eye(2), atol=1e-9)
    divergence = Divergence.at(source, target, start)
    assert divergence.evaluate(moved)[0] < 0.7 * divergence.evaluate(start)[0]


@pytest.mark.parametrize("width", [4, 80])
def test_subspace_alignment_is_the_least_squares_turn(width, tmp_path):
    _, (source, labels, target) = problem(width=width)
    own, other = PCA(2, svd_solver="full").fit(source), PCA(2, svd_solver="full").fit(target)
    turn = np.linalg.lstsq(own.components_.T, other.components_.T)[0]
    model = SubspaceAlignment(n_components=2)
    features = model.fit_transform(sparse.csr_array(source), labels, sparse.csr_array(target))
    expected = own.transform(source) @ turn @ other.transform(target).T
    assert_allclose(features @ model.transform(target).T, expected, atol=1e-6)
    model.save(tmp_path / "model.tfr")
    assert_allclose(load(tmp_path / "model.tfr").transform(source, sample_domain=1), features)


@pytest.mark.parametrize(
    "model", [TCA(kernel="gaussian"), SSTCA(), JDA(kernel="polynomial"), CDML(), TrFLDA()]
)
def test_matrices_of_rows_by_rows_that_cannot_fit_are_refused(model, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(20_000, 2))
    monkeypatch.setattr(Resources, "of", lambda workspace: Resources(2**30, 2**30, None))
    with pytest.raises(ResourceError, match="of memory on the driver"):
        model.fit(rows[:10_000], rows[:10_000, 0] > 0, rows[10_000:])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (TCA(mu=0), "mu"),
        (SSTCA(gamma=2), "gamma"),
        (JDA(kernel="linear,gaussian"), "one kernel"),
        (IGML(n_components=0), "n_components"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(*problem()[1])

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import minimize_scalar
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR

from pipelines.mkl.alternation import alternate, gram_matrices
from pipelines.mkl.problems import load_sonar, sonar_kernels
from tfr_dist import MKLClassifier, MKLRegressor
from tfr_dist.kernels import Gaussian, Linear, Polynomial
from tfr_dist.methods.mkl.dual import Loss, Penalty
from tfr_dist.methods.mkl.row_cache import KernelRows
from tfr_dist.methods.mkl.smo import State, _partner, pair_step, rising_slope

SOLVERS = ["smo", "newton"]
KERNELS = [
    Polynomial(2),
    Gaussian(1, relative=False),
    Linear(columns=[0, 2]),
    Gaussian(0.7, relative=False, columns=[1]),
]


def problem(seed=0, size=60):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(size, 3))
    signal = rows[:, 0] + np.sin(2 * rows[:, 1]) + 0.4 * random.normal(size=size)
    return rows, np.where(signal > np.median(signal), 1, -1), signal


def plain_grams(left, right):
    """KERNELS by scikit-learn's formulas."""
    return np.array(
        [
            polynomial_kernel(left, right, degree=2, gamma=1),
            rbf_kernel(left, right, gamma=0.5),
            left[:, [0, 2]] @ right[:, [0, 2]].T,
            rbf_kernel(left[:, [1]], right[:, [1]], gamma=0.5 / 0.49),
        ]
    )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("p", "dual"), [(1.1, 689.925254), (2, 229.824066), (3, 133.350619)])
def test_sonar_reaches_the_reference_dual(data_dir, solver, p, dual):
    rows, labels = load_sonar()
    model = MKLClassifier(sonar_kernels(), p=p, solver=solver).fit(scale(rows), labels)
    assert model.dual_objective_ == pytest.approx(dual, rel=1e-5)
    assert model.kernel_weights_.shape == (793,)


@pytest.mark.parametrize("solver", SOLVERS)
def test_two_rows_by_hand(solver):
    model = MKLClassifier("precomputed", solver=solver, unit_trace=False, tol=1e-9)
    model.fit([np.eye(2), np.eye(2) / 2], [1, -1])
    assert model.dual_coef_[0] == pytest.approx(np.array([1, -1]) * 0.8 ** (1 / 3), rel=1e-4)
    assert model.kernel_weights_ == pytest.approx([0.861774, 0.430887], rel=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("class_weight", [None, {1: 0.1, -1: 2}])
def test_one_kernel_is_an_svc_with_c_times_the_weight(solver, class_weight):
    rows, labels, _ = problem()
    new = problem(1)[0]
    model = MKLClassifier([KERNELS[1]], C=10, p=1.5, solver=solver, tol=1e-8, class_weight=class_weight)
    model.fit(rows, labels)
    cost = 10 * model.kernel_weights_[0] / len(rows)
    svm = SVC(C=cost, gamma=0.5, tol=1e-8, class_weight=class_weight).fit(rows, labels)
    assert model.decision_function(new) == pytest.approx(svm.decision_function(new), abs=1e-3)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    p=st.sampled_from([1, 1.01, 1.33, 2, 4, 100]),
    cost=st.sampled_from([0.5, 10, 100]),
    solver=st.sampled_from(SOLVERS),
    precompute=st.booleans(),
    regress=st.booleans(),
)
def test_the_gap_is_that_of_the_plain_formulas(seed, p, cost, solver, precompute, regress):
    rows, labels, signal = problem(seed, 40)
    kind, targets, lam = (MKLRegressor, signal, 0.7) if regress else (MKLClassifier, labels, 2.0)
    model = kind(KERNELS, p=p, C=cost, lam=lam, solver=solver, precompute=precompute, tol=1e-4)
    model.fit(rows, targets)
    grams, beta, weights = plain_grams(rows, rows), np.zeros(40), model.kernel_weights_
    grams /= np.einsum("kii->k", grams)[:, None, None]
    beta[model.support_] = model.dual_coef_[0]
    energies, outputs = grams @ beta @ beta / 2, weights @ (grams @ beta) + model.intercept_
    misses = np.abs(signal - outputs) - 0.1 if regress else 1 - labels * outputs
    primal = weights @ energies + cost * np.maximum(0, misses).sum()
    dual = targets @ beta - 0.1 * regress * np.abs(beta).sum()
    if p == 1:
        assert weights.sum() == pytest.approx(1)
        dual -= energies.max()
    else:
        primal += lam / 2 * (weights.max() * np.linalg.norm(weights / weights.max(), p)) ** 2
        dual -= (energies.max() * np.linalg.norm(energies / energies.max(), p / (p - 1))) ** 2 / (2 * lam)
    assert abs(beta.sum()) < 1e-8
    assert np.abs(beta).max() <= cost
    assert regress or (beta * labels >= 0).all()
    assert weights.min() >= 0
    assert (primal - dual) / primal < 1.2e-4
    assert model.dual_objective_ == pytest.approx(dual, rel=1e-5)
    assert (model.predict if regress else model.decision_function)(rows) == pytest.approx(outputs)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), q=st.sampled_from([1.5, 2.0, 11.0]), longest=st.sampled_from([0.01, 50.0]))
def test_a_pair_step_minimises_along_its_line(seed, q, longest):
    here, along = np.random.default_rng(seed).normal(size=(2, 5, 4))
    energies, slopes, bends = (here**2).sum(1) / 2, (here * along).sum(1), (along**2).sum(1)
    pull = Penalty(q, 2.0).weights(energies)[0] @ slopes + 3

    def value(step):
        return np.linalg.norm(energies + slopes * step + bends * step**2 / 2, q) ** 2 / 4 - pull * step

    best = minimize_scalar(value, bounds=(0, longest), options={"xatol": 1e-10}).fun
    step = pair_step(Penalty(q, 2.0), energies, slopes, bends, pull, longest)
    assert value(step) - best <= (1e-7 if q == 2 else 1e-2) * (value(0) - best)


def test_rounding_does_not_pair_a_row_with_itself_or_its_twin():
    gram, beta = np.array([[1.0, 1, 0], [1, 1, 0], [0, 0, 1]]), np.array([1.0, 1, -2])
    loss, outputs = Loss.insensitive(np.array([5.0, 5, -5]), 0.1, 10), gram @ beta
    table = KernelRows(gram.reshape(9, 1), np.arange(9).reshape(3, 3), np.ones((3, 1))).table
    table.slots[:] = rows = np.arange(3)
    state = State(beta, outputs[:, None], np.array([4.0]), np.ones(1), outputs)
    rounded_down = rising_slope(loss, beta, outputs, 0) - 1e-15
    assert (
        _partner(loss, Penalty(2.0, 4.0), table, state, rows, 0, rounded_down, 1e-6, np.ones(1) / 4, 4.0) == 2
    )


def test_regression_with_one_kernel_is_an_svr():
    rows, _, signal = problem()
    model = MKLRegressor([KERNELS[1]], C=5, epsilon=0.2, tol=1e-8).fit(rows, signal)
    svr = SVR(C=5 * model.kernel_weights_[0] / len(rows), gamma=0.5, epsilon=0.2, tol=1e-8).fit(rows, signal)
    assert model.predict(rows) == pytest.approx(svr.predict(rows), abs=1e-3)


@pytest.mark.parametrize("whole_numbers", [False, True])
@pytest.mark.parametrize("as_table", [np.asarray, sparse.csr_matrix])
def test_a_small_row_cache_changes_nothing(whole_numbers, as_table, monkeypatch):
    monkeypatch.setattr("tfr_dist.methods.mkl.smo.MOST_ACTIVE_ROWS", 100)
    rows, labels, _ = problem(size=300)
    rows = rows.round() if whole_numbers else rows
    kernels = [Gaussian(0.5), Gaussian(2)]
    kept = MKLClassifier(kernels, solver="newton", tol=1e-6).fit(rows, labels)
    cached = MKLClassifier(kernels, tol=1e-6, memory="60kB").fit(as_table(rows), labels)
    assert cached.solver_ == "smo"
    assert cached.dual_objective_ == pytest.approx(kept.dual_objective_, rel=1e-5)
    assert cached.kernel_weights_ == pytest.approx(kept.kernel_weights_, rel=1e-2)


def test_gram_matrices_and_functions_give_what_kernel_objects_give():
    (rows, labels, _), new = problem(), problem(1, 9)[0]
    expected = MKLClassifier(KERNELS, tol=1e-7).fit(rows, labels).decision_function(new)
    given_ = MKLClassifier("precomputed", tol=1e-7).fit(plain_grams(rows, rows), labels)
    assert given_.decision_function(plain_grams(new, rows)) == pytest.approx(expected, abs=1e-3)
    mixed = MKLClassifier([lambda a, b: (1 + a @ b.T) ** 2, *KERNELS[1:]], tol=1e-7).fit(rows, labels)
    assert mixed.decision_function(new) == pytest.approx(expected, abs=1e-3)


def test_the_alternation_baseline_solves_the_same_problem():
    rows, labels, _ = problem()
    kernels = [KERNELS[0], KERNELS[1], KERNELS[3]]
    dual, _ = alternate(gram_matrices(rows, kernels), labels, 1.5, 100, 1e-4)
    assert MKLClassifier(kernels, p=1.5, tol=1e-5).fit(rows, labels).dual_objective_ == pytest.approx(
        dual, rel=2e-4
    )

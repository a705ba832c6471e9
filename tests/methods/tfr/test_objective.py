"""J and its derivatives, on float64 kernels, so that finite differences can judge them."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize

from tests.support import oracle
from tests.support.banks import make_bank, shifted_classes
from tfr_dist.kernels import Gaussian, Linear, Polynomial
from tfr_dist.methods.tfr.objective import ClassObjective, Evaluation
from tfr_dist.methods.tfr.weights import WeightSearch
from tfr_dist.numerics.arrays import UNKNOWN
from tfr_dist.numerics.simplex import STEPS, SimplexDescent
from tfr_dist.numerics.solvers import DenseKernel, DenseSolver, IterativeSolver

SOURCE, LABELS, TARGET, TARGET_LABELS = shifted_classes()
KERNELS = [Linear(), Gaussian(0.5), Gaussian(2), Polynomial(2)]
PLAIN = oracle.Problem(SOURCE, LABELS, TARGET, KERNELS, gamma=0.7)
OBJECTIVE = ClassObjective.of(
    np.r_[LABELS, np.full(len(TARGET), UNKNOWN)],
    PLAIN.c,
    PLAIN.n1,
    sparse.csr_array(PLAIN.smoothness),
    PLAIN.mmd_weight,
    PLAIN.mu,
)
WEIGHTS = np.array([0.4, 0.1, 0.3, 0.2])
# The linear kernel alone has rank 4, on 66 rows.
SINGULAR_VERTEX = np.eye(4)[0]
MATCHINGS = {
    "none": lambda problem: problem.no_matching(),
    "domains": lambda problem: problem.domain_matching(),
    "classes": lambda problem: problem.class_matching(TARGET_LABELS),
    "a class missing": lambda problem: problem.class_matching(np.where(TARGET_LABELS == 1, 2, TARGET_LABELS)),
}
SOLVERS = {"dense": DenseSolver, "iterative": partial(IterativeSolver, tolerance=1e-14)}
every_matching = pytest.mark.parametrize("matching", MATCHINGS.values(), ids=MATCHINGS)
every_solver = pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
both_points = pytest.mark.parametrize("weights", [WEIGHTS, SINGULAR_VERTEX], ids=["inside", "singular"])


class PlainBank:
    def traces(self, vectors):
        return np.array([np.trace(vectors.T @ K @ vectors) for K in PLAIN.basis])

    def products(self, vectors, chosen):
        return PLAIN.basis[list(chosen)] @ vectors


def evaluate(weights, matching=MATCHINGS["classes"], solver=DenseSolver):
    made = solver(DenseKernel(oracle.mix(weights, PLAIN.basis)), OBJECTIVE.sparse_part, OBJECTIVE.mu)
    low_rank = matching(OBJECTIVE)
    return Evaluation(OBJECTIVE, PlainBank(), made, low_rank, made.solve(OBJECTIVE.rhs, low_rank))


def least_value(matching):
    result = minimize(
        lambda weights: PLAIN.value(weights, matching),
        WEIGHTS,
        method="SLSQP",
        bounds=[(0, 1)] * len(WEIGHTS),
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        tol=1e-12,
    )
    assert result.success
    return result.fun


@pytest.fixture(scope="module")
def minimum():
    return least_value(MATCHINGS["classes"](PLAIN))


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return make_bank(tmp_path_factory.mktemp("bank"), PLAIN.rows, PLAIN.n1, KERNELS)


@every_matching
@every_solver
@both_points
def test_value_scores_and_gradient(matching, solver, weights):
    point, E = evaluate(weights, matching, solver), matching(PLAIN)
    assert point.value == pytest.approx(PLAIN.value(weights, E), rel=1e-9)
    assert_allclose(point.solution.scores @ OBJECTIVE.contrasts, PLAIN.scores(weights, E), atol=1e-6)
    differences = oracle.central_differences(lambda d: PLAIN.value(d, E), weights, 1e-6)
    assert_allclose(point.gradient(), differences, rtol=1e-5)


@every_matching
@every_solver
@both_points
def test_hessian_against_finite_differences(matching, solver, weights):
    chosen = [3, 0, 1]
    differences = oracle.central_differences(lambda d: evaluate(d, matching).gradient(), weights, 1e-6)
    hessian = evaluate(weights, matching, solver).hessian(chosen)
    assert_allclose(hessian, differences[np.ix_(chosen, chosen)], rtol=1e-4, atol=1e-7)


@every_matching
def test_value_is_what_a_generic_optimiser_reaches(matching):
    # In K's own coordinates the penalty is a plain norm; five of them keep the search small.
    values, vectors = np.linalg.eigh(PLAIN.kernel(SINGULAR_VERTEX))
    axes, E = vectors[:, -5:] / np.sqrt(values[-5:]), matching(PLAIN)
    result = minimize(lambda x: PLAIN.loss(SINGULAR_VERTEX, E, axes @ x.reshape(5, 3)), np.zeros(15))
    assert evaluate(SINGULAR_VERTEX, matching).value == pytest.approx(result.fun, rel=1e-6)


@given(st.lists(st.integers(0, 9), min_size=4, max_size=4).filter(any))
def test_the_gap_bounds_the_excess(minimum, parts):
    [iterate] = SimplexDescent(evaluate, np.array(parts) / sum(parts)).run("newton", 0, max_steps=0)
    assert -1e-9 <= (iterate.value - minimum) / iterate.value <= iterate.gap


@pytest.mark.parametrize("step", STEPS)
@both_points
def test_each_step_rule_reaches_the_generic_optimisers_minimum(minimum, step, weights):
    history = SimplexDescent(evaluate, weights).run(step, 1e-4, 8 if step == "newton" else 200)
    assert history[-1].gap < 1e-4
    assert history[-1].value == pytest.approx(minimum, rel=1e-4)


@pytest.mark.parametrize("dense", [True, False])
def test_the_gap_at_a_singular_vertex_in_float32(bank, dense):
    search = WeightSearch(OBJECTIVE, bank, dense, "newton", False, SINGULAR_VERTEX, 0 * SINGULAR_VERTEX)
    search.descend("weights")
    expected = PLAIN.gap(SINGULAR_VERTEX, PLAIN.no_matching())
    assert expected > 1
    assert search.gap == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("dense", [True, False])
def test_the_search_leaves_a_singular_vertex_in_float32(bank, dense):
    search = WeightSearch(OBJECTIVE, bank, dense, "newton", True, SINGULAR_VERTEX, 0 * SINGULAR_VERTEX)
    search.descend("weights")
    assert search.gap < 0.01
    assert PLAIN.value(search.weights, PLAIN.no_matching()) < 1.01 * least_value(PLAIN.no_matching())

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from tfr_dist.numerics import solvers
from tfr_dist.numerics.solvers import DenseKernel, DenseSolver, IterativeSolver, LowRank, thin_product

SIZE, MU = 30, 0.05


class System:
    def __init__(self, seed=0, rank=SIZE, n_low_rank=2, n_columns=2):
        random = np.random.default_rng(seed)
        root, columns = random.standard_normal((SIZE, rank)), random.standard_normal((SIZE, n_low_rank))
        root -= root.mean(axis=0)
        self.kernel = DenseKernel(root @ root.T / rank)
        self.sparse_part = sparse.diags_array(random.random(SIZE) * (np.arange(SIZE) < 20) / 20).tocsr()
        self.low_rank = LowRank(columns / SIZE, 1 + random.random(n_low_rank))
        self.rhs = random.standard_normal((SIZE, n_columns))
        self.K = self.kernel.matrix + 1
        M = self.sparse_part + (columns * self.low_rank.strengths) @ columns.T / SIZE**2
        self.matrix = M @ self.K + MU * np.eye(SIZE)
        self.expected = np.linalg.solve(self.matrix, self.rhs)

    def iterative(self, tolerance=1e-9):
        return IterativeSolver(self.kernel, self.sparse_part, MU, tolerance)


@given(st.integers(0, 1000), st.sampled_from([1, 3, SIZE]), st.integers(0, 3), st.sampled_from([1, 2, 6]))
def test_both_solvers_agree_with_a_plain_solve_at_any_rank(seed, rank, n_low_rank, n_columns):
    system = System(seed, rank, n_low_rank, n_columns)
    for solver in (DenseSolver(system.kernel, system.sparse_part, MU), system.iterative()):
        solution = solver.solve(system.rhs, system.low_rank)
        whole = solver.whole_coefficients(system.rhs, system.low_rank, solution)
        assert_allclose(solution.scores, system.K @ system.expected, atol=1e-3)
        assert_allclose(whole, system.expected, atol=1e-3)


@pytest.mark.parametrize("tolerance", [10, 0.1, 1e-3])
def test_the_tolerance_bounds_the_objectives_excess(tolerance):
    system = System()
    error = system.iterative(tolerance).solve(system.rhs, system.low_rank).coefficients - system.expected
    assert 0 < np.vdot(system.K @ error, system.matrix @ error) <= tolerance


def test_a_warm_start_is_used_and_left_unchanged(monkeypatch):
    system = System()
    start = system.iterative().solve(system.rhs, LowRank.zero(SIZE))
    before = start.coefficients.copy()
    solution = system.iterative().solve(system.rhs, system.low_rank, start)
    assert_allclose(start.coefficients, before, rtol=0)
    monkeypatch.setattr(solvers, "MAX_ITERATIONS", 1)
    again = system.iterative(1e-8).solve(system.rhs, system.low_rank, solution)
    assert_allclose(again.scores, system.K @ system.expected, atol=1e-3)


def test_a_zero_column_stays_zero():
    system = System()
    scores = system.iterative().solve(system.rhs * [1, 0], system.low_rank).scores
    assert_allclose(scores, system.K @ system.expected * [1, 0], atol=1e-3)


def test_a_solve_that_hits_the_cap_is_recorded(monkeypatch):
    system = System()
    solver = system.iterative()
    solver.solve(system.rhs, system.low_rank)
    assert solver.shortfalls == []
    monkeypatch.setattr(solvers, "MAX_ITERATIONS", 2)
    solver.solve(system.rhs, system.low_rank)
    assert len(solver.shortfalls) == 1
    assert solver.shortfalls[0] > solver.tolerance


@pytest.mark.parametrize("n_columns", [1, 3, 5])
def test_thin_products_keep_the_matrixs_precision(n_columns):
    random = np.random.default_rng(0)
    matrix, vectors = random.random((1100, 1000), dtype=np.float32), random.random((1000, n_columns))
    product = thin_product(matrix, vectors)
    assert product.dtype == np.float32
    assert_allclose(product, matrix @ vectors, rtol=1e-5)


class Counted:
    """A kernel that notes how many rows each product is given, and gives."""

    features = None

    def __init__(self, matrix):
        self.kernel, self.shapes = DenseKernel(matrix), []

    def times(self, vectors, given, wanted):
        product = self.kernel.times(vectors, given, wanted)
        self.shapes.append((len(vectors), len(product)))
        return product


@pytest.mark.parametrize("used", [np.arange(SIZE) < 20, np.arange(SIZE) % 3 > 0], ids=["a run", "scattered"])
def test_rows_without_a_loss_are_scored_only_once(used):
    system = System()
    kernel, loss = Counted(system.kernel.matrix), sparse.diags_array(used / 20).tocsr()
    rhs = loss @ system.rhs
    scores = IterativeSolver(kernel, loss, MU, 1e-9).solve(rhs, LowRank.zero(SIZE)).scores
    assert_allclose(scores, system.K @ np.linalg.solve(loss @ system.K + MU * np.eye(SIZE), rhs), atol=1e-4)
    assert set(kernel.shapes[:-1]) == {(20, 20)}
    assert kernel.shapes[-1] == (20, 10)


def test_a_start_on_rows_without_a_loss_is_undone():
    system, alone = System(), LowRank.zero(SIZE)
    rhs, start = system.sparse_part @ system.rhs, system.iterative().solve(system.rhs, system.low_rank)
    expected = system.iterative().solve(rhs, alone).scores
    assert_allclose(system.iterative().solve(rhs, alone, start).scores, expected, atol=1e-3)


def solved_in_float32(rank, n_columns, alpha):
    """The number of products, and the scores' relative error, for a kernel with a few wide axes."""
    random, size = np.random.default_rng(0), 600
    root = random.standard_normal((size, rank)) / np.sqrt(np.arange(1, rank + 1))
    root -= root.mean(axis=0)
    matrix, loss = root @ root.T / root.var(axis=0).sum(), sparse.eye_array(size, format="csr")
    rhs = root[:, :3] @ random.standard_normal((3, n_columns)) + random.standard_normal((size, n_columns))
    kernel = Counted(matrix.astype(np.float32))
    found = IterativeSolver(kernel, loss, alpha, 1e-5 * np.vdot(rhs, rhs)).solve(rhs, LowRank.zero(size))
    expected = (matrix + 1) @ np.linalg.solve(matrix + 1 + alpha * np.eye(size), rhs)
    return len(kernel.shapes), np.linalg.norm(found.scores - expected) / np.linalg.norm(expected)


def test_columns_that_share_their_directions_need_half_the_products(monkeypatch):
    together, error = solved_in_float32(200, 20, 1)
    monkeypatch.setattr(solvers, "TURNS_TOGETHER", 0)
    assert together <= solved_in_float32(200, 20, 1)[0] / 2
    assert error < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("rank", [3, 50, 200])
@pytest.mark.parametrize("n_columns", [1, 5, 40])
@pytest.mark.parametrize(("alpha", "most"), [(1e-2, 2e-3), (1e-4, 0.02)])
def test_shared_directions_do_not_spread_rounding_under_a_tiny_penalty(rank, n_columns, alpha, most):
    assert solved_in_float32(rank, n_columns, alpha)[1] < most

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.gaussian_process.kernels import RBF

from tests.support import oracle
from tests.support.banks import EVERY_KERNEL, laplace
from tfr_dist import InputError
from tfr_dist.kernels import Custom, Gaussian, Kernel, Linear, Polynomial, maps
from tfr_dist.kernels.formulas import Pairs, bind_kernels, group_by_base
from tfr_dist.numerics.arrays import squared_distances, squared_norms

ROWS = np.random.default_rng(0).standard_normal((25, 4))
every_kernel = pytest.mark.parametrize("kernel", EVERY_KERNEL, ids=lambda kernel: kernel.name)


def pairs_for(kernel, dtype=np.float64):
    rows = kernel.base.select(ROWS)
    norms = squared_norms(rows)
    return Pairs(kernel.base.block(rows, rows, dtype), norms, norms, oracle.distances(rows, rows).mean() / 2)


def test_every_kind_of_kernel_is_under_test():
    assert {type(kernel) for kernel in EVERY_KERNEL} == set(Kernel.__subclasses__())


@every_kernel
def test_values_follow_the_formula(kernel):
    assert_allclose(kernel.values(pairs_for(kernel)), oracle.kernel_values(kernel, ROWS, ROWS), atol=1e-11)


@every_kernel
def test_shifted_values_centre_to_the_same_kernel_in_float32(kernel):
    centring = np.eye(len(ROWS)) - 1 / len(ROWS)
    centred = centring @ kernel.shifted(pairs_for(kernel, np.float32)).astype(np.float32) @ centring
    assert_allclose(centred / centred.diagonal().mean(), oracle.centred_kernel(kernel, ROWS, ROWS), atol=1e-5)


@every_kernel
def test_mapping_leaves_the_shared_block_alone(kernel):
    pairs = pairs_for(kernel, np.float32)
    kernel.values(pairs), kernel.shifted(pairs)
    assert_array_equal(pairs.base, pairs_for(kernel, np.float32).base)


@every_kernel
def test_kernels_are_values(kernel):
    assert {pickle.loads(pickle.dumps(kernel))} == {kernel}


@every_kernel
def test_new_rows_in_several_blocks(kernel, monkeypatch):
    monkeypatch.setattr(maps, "BLOCK_ENTRIES", 3 * len(ROWS))
    new, coefficients = ROWS[:10] + 0.3, np.random.default_rng(1).standard_normal((1, len(ROWS), 2))
    anchors, spread = kernel.base.select(ROWS), pairs_for(kernel).spread
    term = maps.KernelTerm(
        bind_kernels([kernel], ["x"]), np.array([0.5]), anchors, spread, coefficients, False
    )
    expected = 0.5 * oracle.kernel_values(kernel, new, ROWS) @ coefficients[0]
    assert_allclose(term.apply({"x": new}), expected, atol=1e-10)


@given(st.floats(-1, 4))
def test_a_gaussian_of_any_width_keeps_its_digits_in_float32(log_width):
    kernel = Gaussian(10**log_width)
    exact, shifted = pairs_for(kernel), kernel.shifted(pairs_for(kernel, np.float32))
    expected = np.expm1(-exact.base / (2 * kernel.width**2 * exact.spread))
    assert shifted.dtype == np.float32
    assert_allclose(shifted, expected, atol=1e-6 * np.abs(expected).max())


@given(st.integers(0, 1000), st.sampled_from([0, 0.02, 0.3, 1]), st.booleans(), st.booleans())
def test_distances_of_sparse_and_dense_rows(seed, density, sparse_left, sparse_right):
    random = np.random.default_rng(seed)
    left, right = (random.standard_normal((n, 60)) * (random.random((n, 60)) < density) for n in (40, 55))
    found = squared_distances(
        sparse.csr_array(left) if sparse_left else left,
        sparse.csr_array(right) if sparse_right else right,
        np.float64,
    )
    assert_allclose(found, oracle.distances(left, right), atol=1e-10)


def test_a_kernel_without_a_view_is_repeated_for_each():
    bound = bind_kernels([Linear(), Gaussian(2, view="b"), laplace], ["a", "b"])
    assert [k.name for k in bound] == ["a:linear", "b:linear", "b:gaussian(2)", "a:laplace", "b:laplace"]
    assert list(group_by_base(bound).values()) == [[0], [1, 2], [3], [4]]


def test_a_callable_need_not_be_hashable():
    bound = bind_kernels([RBF(1.0), RBF(2.0), Linear()], ["x"])
    assert list(group_by_base(bound).values()) == [[0], [1], [2]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Gaussian(0), "width"),
        (lambda: Gaussian(float("nan")), "width"),
        (lambda: Polynomial(1.5), "degree"),
        (lambda: Polynomial(2, -1), "offset"),
        (lambda: Linear(columns=[]), "columns"),
        (lambda: Linear(columns=[-1]), "columns"),
        (lambda: Linear(columns=3), "columns"),
        (lambda: Custom("rbf"), "function"),
        (lambda: bind_kernels([], ["x"]), "empty"),
        (lambda: bind_kernels("rbf", ["x"]), "not a kernel"),
        (lambda: bind_kernels([Linear], ["x"]), "not a kernel"),
        (lambda: bind_kernels([Linear(view="y")], ["x"]), "names a view"),
        (lambda: Custom(lambda left, right: left).base.block(ROWS, ROWS, np.float32), "shape"),
    ],
)
def test_bad_kernels_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()

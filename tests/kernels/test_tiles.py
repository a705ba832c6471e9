import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import oracle
from tests.support.banks import EVERY_KERNEL, VIEW, make_tiles, shifted_classes
from tfr_dist.kernels import Linear
from tfr_dist.methods.tfr.graph import exact_geometry
from tfr_dist.runtime.shards import Layout

SOURCE, LABELS, TARGET, _ = shifted_classes()
ROWS = np.vstack([SOURCE, TARGET])


@given(st.integers(1, 500), st.integers(1, 500), st.integers(1, 600))
def test_shards_cover_the_rows_and_keep_the_domains_apart(n_source, n_target, block_rows):
    layout = Layout.even(n_source, n_target, block_rows)
    heights = np.diff(layout.bounds)
    assert 1 <= heights.min() <= heights.max() <= block_rows
    assert heights[layout.source_shards].sum() == n_source
    assert heights[layout.target_shards].sum() == n_target


def test_raw_tiles_assemble_and_reduce_in_float64(tmp_path):
    tiles = make_tiles(tmp_path, ROWS, len(SOURCE), EVERY_KERNEL, 30, shifted=False, dtype=np.float64)
    basis = np.array([oracle.kernel_values(kernel, ROWS, ROWS) for kernel in EVERY_KERNEL])
    random = np.random.default_rng(0)
    factors, other = random.standard_normal(len(basis)), random.standard_normal(basis.shape[1:])
    other += other.T
    # The spread is rounded to eight digits.
    assert_allclose(tiles.assemble(factors), oracle.mix(factors, basis), atol=1e-7)
    assert_allclose(tiles.inner_products(other), np.tensordot(basis, other, axes=2), atol=1e-5)


@pytest.mark.parametrize("block_rows", [1000, 9])
def test_target_graph_and_its_weight_leave_empty_rows_out(tmp_path, block_rows):
    rows = ROWS.copy()
    rows[[3, 40, 41]] = 0
    tiles = make_tiles(tmp_path, rows, len(SOURCE), [Linear()], block_rows)
    geometry = exact_geometry(tiles.neighbours, LABELS, 5, "auto")
    expected = oracle.Problem(rows[: len(SOURCE)], LABELS, rows[len(SOURCE) :], [Linear()])
    assert geometry.graph_weights[VIEW] == pytest.approx(expected.gamma)
    assert_allclose(geometry.smoothness.toarray(), expected.smoothness, atol=1e-8)
    assert not geometry.smoothness.toarray()[[40, 41]].any()


def test_a_domain_with_fewer_rows_than_neighbours(tmp_path):
    tiles = make_tiles(tmp_path, ROWS[: len(SOURCE) + 3], len(SOURCE), [Linear()])
    expected = oracle.Problem(SOURCE, LABELS, TARGET[:3], [Linear()], gamma=1)
    smoothness = exact_geometry(tiles.neighbours, LABELS, 5, 1).smoothness
    assert_allclose(smoothness.toarray(), expected.smoothness, atol=1e-7)


def test_tied_neighbours_do_not_depend_on_the_tiling(tmp_path):
    rows = np.round(ROWS)
    whole, cut = (make_tiles(tmp_path, rows, len(SOURCE), [Linear()], size).neighbours for size in (1000, 13))
    assert_array_equal(whole[VIEW].indices, cut[VIEW].indices)

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.support import oracle
from tfr_dist.numerics.simplex import (
    STEPS,
    SimplexDescent,
    move,
    newton_direction,
    reduced_gradient_direction,
)

seeds, sizes = st.integers(0, 10_000), st.integers(2, 12)


def point_on_a_face(random, size):
    weights = random.random(size) * (random.permutation(size) >= random.integers(size))
    return weights / weights.sum()


@given(seeds, sizes)
def test_reduced_gradient_is_equation_16_scaled_to_the_boundary(seed, size):
    random = np.random.default_rng(seed)
    weights, gradient = point_on_a_face(random, size), random.standard_normal(size)
    direction, printed = (
        reduced_gradient_direction(weights, gradient),
        oracle.reduced_gradient(weights, gradient),
    )
    assert_allclose(direction * np.linalg.norm(printed), printed * np.linalg.norm(direction), atol=1e-12)
    assert (weights + direction).min() > -1e-12
    assert not printed.any() or (move(weights, direction, 1)[weights > 0] == 0).any()


@given(seeds, sizes, st.integers(1, 12), st.sampled_from([1e-8, 1, 1e8]))
def test_newton_step_minimises_a_quadratic_of_any_rank_and_scale(seed, size, rank, scale):
    random = np.random.default_rng(seed)
    weights, root = random.dirichlet(np.ones(size)), random.standard_normal((size, rank))
    gradient, hessian = random.standard_normal(size), root @ root.T
    direction = newton_direction(weights, scale * gradient, lambda at: scale * hessian[np.ix_(at, at)])
    reached, slope = weights + direction, gradient + hessian @ direction
    assert reached.min() > -1e-12
    assert reached.sum() == pytest.approx(1)
    assert reached @ slope - slope.min() < 1e-3


@dataclass
class Reciprocals:
    """sum_m a_m / (d_m + 0.1)"""

    numerators: np.ndarray
    weights: np.ndarray

    @property
    def value(self):
        return (self.numerators / (self.weights + 0.1)).sum()

    def gradient(self):
        return -self.numerators / (self.weights + 0.1) ** 2

    def hessian(self, chosen):
        return np.diag((2 * self.numerators / (self.weights + 0.1) ** 3)[chosen])


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("start", [np.full(4, 0.25), np.eye(4)[3], np.eye(4)[0]])
def test_descent_reaches_a_known_minimum_on_a_face(step, start):
    descent = SimplexDescent(partial(Reciprocals, np.array([36, 16, 9, 0.01])), start)
    history = descent.run(step, 1e-3, 100)
    assert_allclose(descent.weights, [0.5, 0.3, 0.2, 0], atol=2e-3)
    assert history[-1].gap < 1e-3
    assert np.diff([iterate.value for iterate in history]).max() <= 0


def test_a_failed_search_keeps_the_point_it_had():
    class Misleading(Reciprocals):
        def gradient(self):
            return -super().gradient()

    start = np.array([0.5, 0.5])
    descent = SimplexDescent(partial(Misleading, np.array([9.0, 1.0])), start)
    assert len(descent.run("reduced-gradient", 1e-3, 100)) == 1
    assert_allclose([descent.weights, descent.point.weights], [start, start])

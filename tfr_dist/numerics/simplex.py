"""Minimising a convex function of the kernel weights over the simplex."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np
from scipy.optimize import nnls

from tfr_dist.numerics.arrays import Array

STEPS = ("newton", "reduced-gradient")
MAX_BACKTRACKS = 8
SUFFICIENT_DECREASE = 1e-4


class Point(Protocol):
    """The function at one set of weights."""

    @property
    def value(self) -> float: ...

    def gradient(self) -> Array: ...

    def hessian(self, chosen: Sequence[int]) -> Array: ...


P = TypeVar("P", bound=Point)


@dataclass(frozen=True)
class Iterate:
    weights: Array
    value: float
    gap: float


class SimplexDescent(Generic[P]):
    """Owns the current point, and drops it before making the next: a point may hold N x N factors."""

    def __init__(self, evaluate: Callable[[Array], P], weights: Array, point: P | None = None) -> None:
        self.evaluate = evaluate
        self.weights = weights
        self.point = evaluate(weights) if point is None else point

    def run(self, step: str, tolerance: float, max_steps: int) -> list[Iterate]:
        """Descend until the gap, a bound on (value - minimum) / value, is under `tolerance`."""
        history: list[Iterate] = []
        while True:
            gradient, value = self.point.gradient(), self.point.value
            gap = max(0.0, float(self.weights @ gradient - gradient.min())) / max(abs(value), 1e-300)
            history.append(Iterate(self.weights, value, gap))
            if gap < tolerance or len(history) > max_steps:
                return history
            if step == "newton":
                direction = newton_direction(self.weights, gradient, self.point.hessian)
            else:
                direction = reduced_gradient_direction(self.weights, gradient)
            if not self._search(direction, float(direction @ gradient)):
                return history

    def _search(self, direction: Array, slope: float) -> bool:
        if slope >= 0:
            return False
        value, length = self.point.value, 1.0
        for _ in range(MAX_BACKTRACKS):
            trial = move(self.weights, direction, length)
            del self.point
            self.point = self.evaluate(trial)
            rise = self.point.value - value
            # A step that only clears a tiny weight changes the value by less than its rounding.
            if rise <= SUFFICIENT_DECREASE * length * slope or max(rise, -slope) < 1e-6 * abs(value):
                self.weights = trial
                return True
            parabola_minimum = -slope * length**2 / (2 * (rise - slope * length))
            length = float(np.clip(parabola_minimum, 0.1 * length, 0.5 * length))
        del self.point
        self.point = self.evaluate(self.weights)
        return False


def move(weights: Array, direction: Array, length: float) -> Array:
    moved = weights + length * direction
    moved[moved < 1e-12] = 0
    return moved / moved.sum()


def reduced_gradient_direction(weights: Array, gradient: Array) -> Array:
    """The paper's Equation 16, summing to zero, and scaled so that a step of 1 reaches the boundary."""
    largest = int(np.argmax(weights))
    direction = gradient[largest] - gradient
    direction[(weights == 0) & (direction < 0)] = 0
    direction[largest] = -direction.sum()
    falling = direction < 0
    return direction * np.min(weights[falling] / -direction[falling]) if falling.any() else direction


def newton_direction(weights: Array, gradient: Array, hessian: Callable[[Sequence[int]], Array]) -> Array:
    """Toward the quadratic model's minimum, over the kernels that have weight or would gain by it."""
    chosen = np.flatnonzero((weights > 0) | (gradient < weights @ gradient))
    direction = np.zeros_like(weights)
    target = _minimise_quadratic(weights[chosen], gradient[chosen], hessian(chosen.tolist()))
    direction[chosen] = target - weights[chosen]
    return direction


def _minimise_quadratic(weights: Array, gradient: Array, hessian: Array) -> Array:
    """On the simplex the model is |A d|^2 plus a constant, which one non-negative least squares minimises."""
    gradient = gradient - weights @ gradient
    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    # Wide Gaussians are nearly one kernel, so the Hessian is nearly singular.
    roots = np.sqrt(np.maximum(curvatures, 1e-6 * max(curvatures[-1], np.abs(gradient).max())))
    factor = roots[:, None] * axes.T
    centre = factor @ weights - (axes.T @ gradient) / roots
    system = factor - centre[:, None]
    system = np.vstack([system / np.abs(system).max(), np.ones(len(weights))])
    solution = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(system))[0]
    return solution / solution.sum()

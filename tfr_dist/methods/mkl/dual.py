"""The dual problem and its certificate, for classification and regression alike. See docs/how-to/mkl.md."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array

# A kernel whose energy is below this share of the largest has only rounding left in it.
NEGLIGIBLE = 1e-12


class Loss(NamedTuple):
    """The dual gains targets . beta - tube |beta|_1, with lower <= beta <= upper and sum(beta) = 0."""

    targets: Array
    tube: float
    lower: Array
    upper: Array

    @classmethod
    def hinge(cls, is_positive: Array, costs: Array) -> "Loss":
        signs = np.where(is_positive, 1.0, -1.0)
        return cls(signs, 0.0, np.minimum(0, signs * costs), np.maximum(0, signs * costs))

    @classmethod
    def insensitive(cls, targets: Array, tube: float, cost: float) -> "Loss":
        costs = np.full(len(targets), float(cost))
        return cls(np.array(targets, np.float64), float(tube), -costs, costs)

    def gain(self, beta: Array) -> float:
        return float(self.targets @ beta - self.tube * np.abs(beta).sum())

    def cost(self, outputs: Array) -> float:
        misses = self.targets - outputs
        return float(
            self.upper @ np.maximum(0, misses - self.tube) - self.lower @ np.maximum(0, -misses - self.tube)
        )

    def best_offset(self, outputs: Array) -> float:
        """The cost is piecewise linear in the offset, so its minimum is a weighted quantile of the kinks."""
        misses = self.targets - outputs
        kinks, slopes = np.r_[misses - self.tube, misses + self.tube], np.r_[self.upper, -self.lower]
        kinks, slopes = kinks[slopes > 0], slopes[slopes > 0]
        order = np.argsort(kinks)
        flat_ends = np.searchsorted(
            np.cumsum(slopes[order]), self.upper.sum() * np.array([1 - 1e-9, 1 + 1e-9])
        )
        return float(kinks[order[np.minimum(flat_ends, len(order) - 1)]].mean())


class Penalty(NamedTuple):
    """(lam / 2) |d|_p^2 on the weights, by its dual exponent q = p / (p - 1)."""

    q: float
    lam: float

    def weights(self, energies: Array) -> tuple[Array, float]:
        """The best d for the energies g, and N = |g|_q."""
        largest = float(energies.max())
        if largest <= 0:
            return np.zeros(len(energies)), 0.0
        shares = np.maximum(energies, 0) / largest
        powers = shares ** (self.q - 1)
        total = float(powers @ shares)
        norm = largest * total ** (1 / self.q)
        return powers * (norm / self.lam / total ** (1 - 1 / self.q)), norm

    def coupling(self, norm: float) -> float:
        """The factor on h h' / N^2 in the Hessian."""
        return (2 - self.q) * self.lam


class UnitNorm(Penalty):
    """|d|_p = 1 in place of a penalty. The dual then loses N itself."""

    def weights(self, energies: Array) -> tuple[Array, float]:
        weights, norm = super().weights(energies)
        return weights * (self.lam / (norm or 1)), norm

    def coupling(self, norm: float) -> float:
        return (1 - self.q) * norm


@dataclass(frozen=True)
class DualSolution:
    beta: Array
    weights: Array
    offset: float
    dual: float
    gap: float  # (primal - dual) / primal
    iterations: int

    @classmethod
    def of(
        cls, loss: Loss, penalty: Penalty, beta: Array, products: Array, iterations: int
    ) -> "DualSolution":
        """`products` has K_k beta in column k."""
        weights, norm = penalty.weights(beta @ products / 2)
        term = norm**2 / (2 * penalty.lam)
        return cls.certify(loss, beta, weights, products @ weights, (term, term), iterations)

    @classmethod
    def certify(
        cls,
        loss: Loss,
        beta: Array,
        weights: Array,
        outputs: Array,
        terms: tuple[float, float],
        iterations: int,
    ) -> "DualSolution":
        """`terms` are the weights' penalty in the primal, and its conjugate in the dual."""
        offset = loss.best_offset(outputs)
        primal = float(beta @ outputs) / 2 + loss.cost(outputs + offset) + terms[0]
        dual = loss.gain(beta) - terms[1]
        if not np.isfinite(primal - dual):
            raise InputError("The objective is too large to compute. Scale the data, or lower C.")
        gap = max(0.0, (primal - dual) / primal) if primal > 0 else 0.0
        return cls(beta, weights, offset, dual, gap, iterations)

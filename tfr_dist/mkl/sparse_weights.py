"""p = 1: simplex steps on the weights, with an SVM solved at each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfr_dist.arrays import Array
from tfr_dist.mkl.banks import Bank
from tfr_dist.mkl.dual import Loss, Solution
from tfr_dist.mkl.pair_moves import minimise_quadratic
from tfr_dist.numerics.simplex import SimplexDescent

MOST_NEW_KERNELS = 50
SVM_REDUCTION = 1e-8
SVM_STEPS_PER_ROW = 5000
# Of the mean diagonal. Where K_d is singular, it keeps the Hessian of the optimum finite.
RIDGE = 1e-7


@dataclass(frozen=True)
class _Svm:
    """The SVM's optimum as a function of the weights."""

    solution: Solution
    value: float
    products: Array
    free: Array  # rows strictly between their stops
    free_kernel: Array

    def gradient(self) -> Array:
        """Only the steepest kernels without weight may enter, so that a step stays a small problem."""
        weights, gradient = self.solution.weights, -(self.solution.beta @ self.products) / 2
        unused = np.flatnonzero(weights == 0)
        gradient[unused[np.argsort(gradient[unused])[MOST_NEW_KERNELS:]]] = 0
        return gradient

    def hessian(self, chosen: Sequence[int]) -> Array:
        size = len(self.free)
        if size == 0:
            return np.zeros((len(chosen), len(chosen)))
        level = max(float(np.trace(self.free_kernel)) / size, 1e-300)
        system = np.full((size + 1, size + 1), level)
        system[:size, :size], system[size, size] = self.free_kernel + RIDGE * level * np.eye(size), 0
        forces = np.vstack([self.products[:, list(chosen)][self.free], np.zeros(len(chosen))])
        return forces.T @ np.linalg.solve(system, forces)


def solve_on_simplex(loss: Loss, bank: Bank, tol: float, max_steps: int) -> Solution:
    beta = np.zeros(bank.size)

    def evaluate(weights: Array) -> _Svm:
        kernel = bank.combine(weights)
        minimise_quadratic(loss, kernel, beta, kernel @ beta, SVM_REDUCTION, SVM_STEPS_PER_ROW * bank.size)
        products = bank.multiply(beta)
        energies = beta @ products / 2
        solution = Solution.certify(
            loss, beta.copy(), weights, products @ weights, (0, float(energies.max())), 0
        )
        free = np.flatnonzero((loss.lower < beta) & (beta < loss.upper) & (beta != 0))
        value = loss.gain(beta) - float(weights @ energies)
        return _Svm(solution, value, products, free, kernel[np.ix_(free, free)])

    weights = np.full(bank.count, 1 / bank.count)
    if bank.count > MOST_NEW_KERNELS:
        weights[np.argsort(evaluate(weights).gradient())[MOST_NEW_KERNELS:]] = 0
    descent = SimplexDescent(evaluate, weights / weights.sum())
    # The SVM's own gap takes up a little of the tolerance.
    history = descent.run("newton", 0.9 * tol, max_steps)
    return replace(descent.point.solution, iterations=max(1, len(history) - 1))

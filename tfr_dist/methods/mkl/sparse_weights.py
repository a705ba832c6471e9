"""p = 1: simplex steps on the weights, with an SVM solved at each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfr_dist.methods.mkl.dual import DualSolution, Loss, UnitNorm
from tfr_dist.methods.mkl.kernel_values import Bank
from tfr_dist.methods.mkl.newton import newton_round
from tfr_dist.methods.mkl.smo import minimise_quadratic
from tfr_dist.numerics.arrays import Array
from tfr_dist.numerics.simplex import SimplexDescent

MOST_NEW_KERNELS = 50
SVM_REDUCTION = 1e-8
SVM_STEPS_PER_ROW = 200
STEPS_TO_HALVE_GAP = 10
SMOOTHING_EXPONENTS = 4.0 ** np.arange(1, 13)
ROUNDS_PER_EXPONENT = 8
# Of the mean diagonal. Where K_d is singular, it keeps the Hessian of the optimum finite.
RIDGE = 1e-7


@dataclass(frozen=True)
class _Svm:
    """The SVM's optimum as a function of the weights."""

    solution: DualSolution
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


def solve_on_simplex(loss: Loss, bank: Bank, tol: float, max_steps: int) -> DualSolution:
    beta = np.zeros(bank.size)

    def evaluate(weights: Array) -> _Svm:
        kernel = bank.combine(weights)
        minimise_quadratic(loss, kernel, beta, kernel @ beta, SVM_REDUCTION, SVM_STEPS_PER_ROW * bank.size)
        products = bank.multiply(beta)
        energies = beta @ products / 2
        solution = _certify(loss, beta, weights, products)
        free = np.flatnonzero((loss.lower < beta) & (beta < loss.upper) & (beta != 0))
        value = loss.gain(beta) - float(weights @ energies)
        return _Svm(solution, value, products, free, kernel[np.ix_(free, free)])

    weights = np.full(bank.count, 1 / bank.count)
    if bank.count > MOST_NEW_KERNELS:
        weights[np.argsort(evaluate(weights).gradient())[MOST_NEW_KERNELS:]] = 0
    descent = SimplexDescent(evaluate, weights / weights.sum())
    steps = 0
    while steps < max_steps:
        # The SVM's own gap takes up a little of the tolerance.
        history = descent.run("newton", 0.9 * tol, min(STEPS_TO_HALVE_GAP, max_steps - steps))
        steps += len(history) - 1
        if len(history) <= STEPS_TO_HALVE_GAP or history[-1].gap > history[0].gap / 2:
            break
    best = descent.point.solution
    del descent
    smoothed = _smoothed_solutions(loss, bank, tol)
    while best.gap > tol and steps < max_steps and (solution := next(smoothed, None)):
        best, steps = min(best, solution, key=lambda found: found.gap), steps + 1
    return replace(best, iterations=max(1, steps))


def _smoothed_solutions(loss: Loss, bank: Bank, tol: float) -> Iterator[DualSolution]:
    """Where K_d has low rank, the SVM's optimum has kinks that stall the simplex steps. The dual is smooth
    with |g|_q in place of max(g), so Newton's method follows it as q grows."""
    beta, products = np.zeros(bank.size), np.zeros((bank.size, bank.count))
    for exponent in SMOOTHING_EXPONENTS:
        penalty = UnitNorm(exponent, 1.0)
        for _ in range(ROUNDS_PER_EXPONENT):
            length = newton_round(loss, penalty, bank, beta, products)
            weights, norm = penalty.weights(beta @ products / 2)
            if norm == 0:
                weights = np.ones(bank.count)
            weights[weights < 1e-12] = 0
            yield _certify(loss, beta, weights / weights.sum(), products)
            own_gap = DualSolution.certify(loss, beta, weights, products @ weights, (0, norm), 0).gap
            if length == 0 or own_gap < max(tol / 2, 0.01 / exponent):
                break


def _certify(loss: Loss, beta: Array, weights: Array, products: Array) -> DualSolution:
    largest = float((beta @ products).max()) / 2
    return DualSolution.certify(loss, beta.copy(), weights, products @ weights, (0, largest), 0)

"""Newton's method: on the dual for p > 1, and for p = 1 on the weights, with an SVM solved at each step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from tfr_dist.methods.mkl.dual import NEGLIGIBLE, DualSolution, Loss, Penalty, UnitNorm
from tfr_dist.methods.mkl.kernel_values import Bank
from tfr_dist.methods.mkl.smo import minimise_quadratic
from tfr_dist.numerics.arrays import Array
from tfr_dist.numerics.simplex import SimplexDescent

MODEL_REDUCTION = 0.01
MODEL_STEPS_PER_ROW = 1000
# A whole step puts multipliers exactly on their bounds, which is worth this much of the slope.
WHOLE_STEP_SLOPE = 0.1

MOST_NEW_KERNELS = 50
SVM_REDUCTION = 1e-8
SVM_STEPS_PER_ROW = 200
STEPS_TO_HALVE_GAP = 10
SMOOTHING_EXPONENTS = 4.0 ** np.arange(1, 13)
ROUNDS_PER_EXPONENT = 8
# Of the mean diagonal. Where K_d is singular, it keeps the Hessian of the optimum finite.
RIDGE = 1e-7


def solve_newton(loss: Loss, penalty: Penalty, bank: Bank, tol: float, max_rounds: int) -> DualSolution:
    """Each round is plain SMO on the quadratic model, then an exact search along the step."""
    beta, products = np.zeros(bank.size), np.zeros((bank.size, bank.count))
    for done in range(1, max_rounds + 1):
        length = newton_round(loss, penalty, bank, beta, products)
        solution = DualSolution.of(loss, penalty, beta, products, done)
        if solution.gap <= tol or length == 0:
            break
    return solution


def newton_round(loss: Loss, penalty: Penalty, bank: Bank, beta: Array, products: Array) -> float:
    """Moves `beta` and `products` in place, and gives the share of the model's step that it took."""
    target, hessian = beta.copy(), _hessian(penalty, bank, beta, products)
    outputs = products @ penalty.weights(beta @ products / 2)[0]
    minimise_quadratic(loss, hessian, target, outputs, MODEL_REDUCTION, MODEL_STEPS_PER_ROW * bank.size)
    del hessian
    change = bank.multiply(target - beta)
    length = _step_length(loss, penalty, beta, target - beta, products, change)
    beta[:] = target if length == 1 else beta + length * (target - beta)
    products += np.multiply(change, length, out=change)
    return length


def _hessian(penalty: Penalty, bank: Bank, beta: Array, products: Array) -> Array:
    energies = beta @ products / 2
    weights, norm = penalty.weights(energies)
    if norm == 0:
        # The true Hessian vanishes here, so start from the SVM with equal weights of unit norm.
        return bank.combine(np.full(bank.count, bank.count ** (1 / penalty.q - 1)))
    ratios = np.divide(weights, energies, np.zeros(bank.count), where=energies > NEGLIGIBLE * energies.max())
    hessian, scaled = bank.combine(weights), products * np.sqrt((penalty.q - 1) * ratios)
    hessian += scaled @ scaled.T
    outputs = products @ weights / norm
    hessian += np.outer(penalty.coupling(norm) * outputs, outputs)
    return hessian


def _step_length(
    loss: Loss, penalty: Penalty, beta: Array, step: Array, products: Array, change: Array
) -> float:
    energies, slopes, bends = beta @ products / 2, step @ products, step @ change

    def slope(length: float) -> float:
        weights = penalty.weights(energies + length * (slopes + bends * length / 2))[0]
        moved = beta + length * step
        # At the tube's kink, the slope is the one inside the segment.
        signs = np.sign(np.where(moved == 0, step if length < 1 else -step, moved))
        return float(weights @ (slopes + bends * length) - (loss.targets - loss.tube * signs) @ step)

    if (first := slope(0)) >= 0:
        return 0.0
    return (
        1.0
        if slope(1) <= -WHOLE_STEP_SLOPE * first
        else float(brentq(slope, 0, 1, xtol=1e-300, rtol=1e-6, disp=False))
    )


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

"""Newton's method on the dual: plain SMO on the quadratic model, then an exact search along the step."""

import numpy as np
from scipy.optimize import brentq

from tfr_dist.methods.mkl.dual import NEGLIGIBLE, DualSolution, Loss, Penalty
from tfr_dist.methods.mkl.kernel_values import Bank
from tfr_dist.methods.mkl.smo import minimise_quadratic
from tfr_dist.numerics.arrays import Array

MODEL_REDUCTION = 0.01
MODEL_STEPS_PER_ROW = 1000
# A whole step puts multipliers exactly on their bounds, which is worth this much of the slope.
WHOLE_STEP_SLOPE = 0.1


def solve_newton(loss: Loss, penalty: Penalty, bank: Bank, tol: float, max_rounds: int) -> DualSolution:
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

"""Moving one multiplier up and another down, which both compiled solvers do."""

import numpy as np

from tfr_dist.kernels.batched import compiled
from tfr_dist.methods.mkl.dual import Loss
from tfr_dist.numerics.arrays import Array

LEAST_CURVATURE = 1e-12


@compiled
def rising_slope(loss: Loss, beta: Array, outputs: Array, t: int) -> float:
    """Of minus the dual, as beta[t] rises. Infinite where it cannot."""
    if beta[t] >= loss.upper[t]:
        return np.inf
    return outputs[t] - loss.targets[t] + (loss.tube if beta[t] >= 0 else -loss.tube)


@compiled
def falling_slope(loss: Loss, beta: Array, outputs: Array, t: int) -> float:
    if beta[t] <= loss.lower[t]:
        return -np.inf
    return outputs[t] - loss.targets[t] + (loss.tube if beta[t] > 0 else -loss.tube)


@compiled
def all_slopes(loss: Loss, beta: Array, outputs: Array) -> tuple[Array, Array]:
    rising, falling = np.empty(len(beta)), np.empty(len(beta))
    for t in range(len(beta)):
        rising[t], falling[t] = rising_slope(loss, beta, outputs, t), falling_slope(loss, beta, outputs, t)
    return rising, falling


@compiled
def steepest(loss: Loss, beta: Array, outputs: Array, active: Array) -> tuple[int, float, float]:
    """The row that gains most by rising, its slope, and the highest slope of a row that can fall."""
    best, lowest, highest = 0, np.inf, -np.inf
    for t in active:
        slope = rising_slope(loss, beta, outputs, t)
        if slope < lowest:
            best, lowest = t, slope
        highest = max(highest, falling_slope(loss, beta, outputs, t))
    return best, lowest, highest


@compiled
def stops(loss: Loss, beta: Array, i: int, j: int) -> tuple[float, float]:
    """How far i may rise and j fall. Both stop at zero too, where the tube's term has a kink."""
    return 0.0 if beta[i] < 0 else loss.upper[i], 0.0 if beta[j] > 0 else loss.lower[j]


@compiled
def longest_step(loss: Loss, beta: Array, i: int, j: int) -> float:
    top, bottom = stops(loss, beta, i, j)
    return min(top - beta[i], beta[j] - bottom)


@compiled
def move_pair(loss: Loss, beta: Array, i: int, j: int, step: float) -> None:
    """Lands exactly on a stop that it reaches."""
    top, bottom = stops(loss, beta, i, j)
    beta[i] = top if step >= top - beta[i] else beta[i] + step
    beta[j] = bottom if step >= beta[j] - bottom else beta[j] - step


@compiled
def minimise_quadratic(
    loss: Loss, hessian: Array, beta: Array, outputs: Array, reduction: float, max_steps: int
) -> None:
    """Plain SMO from `beta`, in place, until the KKT violation is `reduction` times its first value."""
    rows, tolerance = np.arange(len(beta)), -1.0
    diagonal = np.diag(hessian).copy()
    for _ in range(max_steps):
        i, lowest, highest = steepest(loss, beta, outputs, rows)
        if tolerance < 0:
            tolerance = max(reduction * (highest - lowest), 1e-13 * max(abs(highest), abs(lowest)))
        if highest - lowest <= tolerance:
            return
        j, best_gain, step = -1, -1.0, 0.0
        for t in range(len(beta)):
            excess = falling_slope(loss, beta, outputs, t) - lowest
            if excess > 0:
                curvature = max(
                    diagonal[i] + diagonal[t] - 2 * hessian[i, t], LEAST_CURVATURE * diagonal[i], 1e-100
                )
                if excess * excess > best_gain * curvature:
                    j, best_gain, step = t, excess * excess / curvature, excess / curvature
        if j < 0:
            return
        step = min(step, longest_step(loss, beta, i, j))
        move_pair(loss, beta, i, j, step)
        for t in range(len(beta)):
            outputs[t] += step * (hessian[i, t] - hessian[j, t])

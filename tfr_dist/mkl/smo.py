"""SMO-MKL: pair steps on the dual, with shrinking, until the duality gap is small."""

import numpy as np

from tfr_dist.arrays import Array
from tfr_dist.mkl.dual import Loss, Penalty, Solution
from tfr_dist.mkl.pair_moves import steepest
from tfr_dist.mkl.rows import KernelRows
from tfr_dist.mkl.smo_steps import CONVERGED, State, add_row, advance

MOST_STEPS_BETWEEN_SHRINKS = 200
FIRST_REDUCTION = 0.05


def solve_smo(loss: Loss, penalty: Penalty, rows: KernelRows, tol: float, max_steps: int) -> Solution:
    size, count = rows.table.diagonal.shape
    state = State(np.zeros(size), np.zeros((size, count)), np.zeros(count), np.zeros(count), np.zeros(size))
    steps, reduction = 0, FIRST_REDUCTION
    while True:
        _, lowest, highest = steepest(loss, state.beta, state.outputs, np.arange(size))
        tolerance = max(reduction * (highest - lowest), 1e-12 * np.abs(loss.targets).max())
        taken = _descend(loss, penalty, rows, state, tolerance, max_steps - steps)
        steps += taken
        solution = Solution.of(loss, penalty, state.beta, state.products, steps)
        if solution.gap <= tol or steps >= max_steps or taken == 0:
            return solution
        # The gap falls about as the violation does.
        reduction = float(np.clip(0.7 * tol / solution.gap, FIRST_REDUCTION, 0.7))


def _descend(
    loss: Loss, penalty: Penalty, rows: KernelRows, state: State, tolerance: float, budget: int
) -> int:
    """Until the rows that are not shrunk meet `tolerance`. Leaves every row's state up to date."""
    active, steps = np.arange(len(state.beta)), 0
    start = state.beta.copy(), state.products.copy()
    interval = min(len(active), MOST_STEPS_BETWEEN_SHRINKS)
    while steps < budget:
        allowed = min(interval - steps % interval, budget - steps)
        status, taken = advance(loss, penalty, rows.table, state, active, tolerance, allowed)
        steps += taken
        if status == CONVERGED:
            break
        if status >= 0:
            rows.fetch(status)
        else:
            active = _shrink(loss, state, active)
    _restore(penalty, rows, state, np.setdiff1d(np.arange(len(state.beta)), active), *start)
    return steps


def _shrink(loss: Loss, state: State, active: Array) -> Array:
    """Without the rows that no violating pair could include."""
    _, lowest, highest = steepest(loss, state.beta, state.outputs, active)
    beta, slopes = state.beta[active], state.outputs[active] - loss.targets[active]
    may_rise = (beta < loss.upper[active]) & (slopes + np.where(beta >= 0, 1, -1) * loss.tube <= highest)
    may_fall = (beta > loss.lower[active]) & (slopes + np.where(beta > 0, 1, -1) * loss.tube >= lowest)
    return active[may_rise | may_fall]


def _restore(
    penalty: Penalty, rows: KernelRows, state: State, shrunk: Array, beta: Array, products: Array
) -> None:
    """Brings the `shrunk` rows from the earlier `beta` and `products` to the present."""
    if len(shrunk):
        state.products[shrunk] = products[shrunk]
        moved = np.flatnonzero(state.beta != beta)
        # Rows at hand go first, before a fetch can evict them.
        for row in moved[np.argsort(rows.table.slots[moved] < 0, kind="stable")]:
            rows.fetch(row)
            add_row(rows.table, state.products, shrunk, row, state.beta[row] - beta[row])
    state.energies[:] = state.beta @ state.products / 2
    state.outputs[:] = state.products @ penalty.weights(state.energies)[0]

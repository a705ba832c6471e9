"""SMO-MKL: pair steps on the dual, with shrinking, until the duality gap is small."""

import numpy as np

from tfr_dist.arrays import Array
from tfr_dist.mkl.dual import Loss, Penalty, Solution
from tfr_dist.mkl.pair_moves import all_slopes
from tfr_dist.mkl.rows import KernelRows
from tfr_dist.mkl.smo_steps import CONVERGED, State, add_rows, advance

MOST_STEPS_BETWEEN_SHRINKS = 200
LEAST_REDUCTION = 0.05
# A step costs as much as there are active rows, so a large problem starts each round shrunk to this many.
MOST_ACTIVE_ROWS = 1024
LEAST_ACTIVE_ROWS = 64
# Of a round that leaves rows out. Solving it closely would be undone by the next.
PARTIAL_REDUCTION = 0.2


def solve_smo(loss: Loss, penalty: Penalty, rows: KernelRows, tol: float, max_steps: int) -> Solution:
    size, count = rows.table.diagonal.shape
    state = State(np.zeros(size), np.zeros((size, count)), np.zeros(count), np.zeros(count), np.zeros(size))
    # Rows that all fit the cache are computed once a round.
    room = (
        size
        if size <= MOST_ACTIVE_ROWS
        else int(np.clip(len(rows.owners), LEAST_ACTIVE_ROWS, MOST_ACTIVE_ROWS))
    )
    steps, reduction, active = 0, LEAST_REDUCTION, np.arange(0)
    while True:
        rising, falling = all_slopes(loss, state.beta, state.outputs)
        active = _most_promising(rising, falling, active, room)
        violation = (reduction if room == size else PARTIAL_REDUCTION) * (falling.max() - rising.min())
        tolerance = max(violation, 1e-12 * np.abs(loss.targets).max())
        taken = _descend(loss, penalty, rows, state, active, tolerance, max_steps - steps)
        steps += taken
        solution = Solution.of(loss, penalty, state.beta, state.products, steps)
        if solution.gap <= tol or steps >= max_steps or taken == 0:
            return solution
        # The gap falls about as the violation does.
        reduction = float(np.clip(0.7 * tol / solution.gap, LEAST_REDUCTION, 0.7))


def _most_promising(rising: Array, falling: Array, previous: Array, room: int) -> Array:
    """The worst violators on each side, and up to half the room for the last round's free rows."""
    if room == len(rising):
        return np.arange(room)
    free = previous[np.isfinite(rising[previous]) & np.isfinite(falling[previous])][: room // 2]
    by_turns = np.column_stack([np.argsort(rising)[:room], np.argsort(-falling)[:room]]).ravel()
    by_turns = by_turns[np.sort(np.unique(by_turns, return_index=True)[1])]
    return np.r_[by_turns[~np.isin(by_turns, free)][: room - len(free)], free]


def _descend(
    loss: Loss, penalty: Penalty, rows: KernelRows, state: State, chosen: Array, tolerance: float, budget: int
) -> int:
    """Until the rows that stay active meet `tolerance`. Leaves every row's state up to date."""
    active, steps = np.sort(chosen), 0
    first_beta, first_products = state.beta.copy(), state.products[chosen]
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
    dropped = ~np.isin(chosen, active)
    state.products[chosen[dropped]] = first_products[dropped]
    _catch_up(rows, state.products, np.setdiff1d(np.arange(len(first_beta)), active), state.beta - first_beta)
    state.energies[:] = state.beta @ state.products / 2
    state.outputs[:] = state.products @ penalty.weights(state.energies)[0]
    return steps


def _shrink(loss: Loss, state: State, active: Array) -> Array:
    """Without the rows that no violating pair could include."""
    rising, falling = (slopes[active] for slopes in all_slopes(loss, state.beta, state.outputs))
    return active[(rising <= falling.max()) | (falling >= rising.min())]


def _catch_up(rows: KernelRows, products: Array, behind: Array, change: Array) -> None:
    """Adds K_k change to the products of the rows `behind`."""
    moved = np.flatnonzero(change if len(behind) else [])
    # Rows at hand go first, before a fetch can evict them.
    moved = moved[np.argsort(rows.table.slots[moved] < 0, kind="stable")]
    for start in range(0, len(moved), len(rows.owners)):
        batch = moved[start : start + len(rows.owners)]
        for row in batch:
            rows.fetch(row)
        add_rows(rows.table, products, behind, batch, change[batch])

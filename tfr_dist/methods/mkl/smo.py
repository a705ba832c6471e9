"""SMO-MKL: compiled pair steps on the dual, with shrinking, until the duality gap is small."""

from typing import NamedTuple

import numpy as np

from tfr_dist.kernels.batched import compiled
from tfr_dist.methods.mkl.dual import NEGLIGIBLE, DualSolution, Loss, Penalty
from tfr_dist.methods.mkl.row_cache import KernelRows, RowTable, mark_used
from tfr_dist.numerics.arrays import Array

CONVERGED, OUT_OF_STEPS = -1, -2
# So many products stay in the processor's cache while every moved row is added to them.
STRIP_ENTRIES = 2048
MOST_TRIALS = 60
SLOPE_REDUCTION = 0.01

MOST_STEPS_BETWEEN_SHRINKS = 200
LEAST_REDUCTION = 0.05
# A step costs as much as there are active rows, so a large problem starts each round shrunk to this many.
MOST_ACTIVE_ROWS = 1024
LEAST_ACTIVE_ROWS = 64
# Of a round that leaves rows out. Solving it closely would be undone by the next.
PARTIAL_REDUCTION = 0.2

LEAST_CURVATURE = 1e-12
# Compiled sums are reordered, so a row's slope may exceed its own, or its twin's, by rounding. With no
# curvature between them that pair would win every step. A partner must exceed this share of the tolerance.
LEAST_EXCESS = 1e-3


class State(NamedTuple):
    beta: Array
    products: Array  # u: K_k beta in column k
    energies: Array  # g
    weights: Array  # d
    outputs: Array  # h = u d


@compiled
def advance(
    loss: Loss,
    penalty: Penalty,
    table: RowTable,
    state: State,
    active: Array,
    tolerance: float,
    max_steps: int,
) -> tuple[int, int]:
    """Steps among the `active` rows. Gives why it ended or which row it needs, and the steps taken."""
    ratios = np.empty_like(state.weights)
    norm = _reweigh(penalty, state.energies, state.weights, ratios)
    for done in range(max_steps):
        i, lowest, highest = steepest(loss, state.beta, state.outputs, active)
        if highest - lowest <= tolerance:
            return CONVERGED, done
        if not mark_used(table, i):
            return i, done
        j = _partner(loss, penalty, table, state, active, i, lowest, tolerance, ratios, norm)
        if not mark_used(table, j):
            return j, done
        slopes = state.products[i] - state.products[j]
        bends = table.diagonal[i].astype(np.float64) + table.diagonal[j]
        bends = np.maximum(bends - 2.0 * table.pool[table.codes[table.slots[i], j]], 0.0)
        excess = falling_slope(loss, state.beta, state.outputs, j) - lowest
        pull = excess + state.outputs[i] - state.outputs[j]
        step = pair_step(penalty, state.energies, slopes, bends, pull, longest_step(loss, state.beta, i, j))
        move_pair(loss, state.beta, i, j, step)
        for k in range(len(slopes)):
            state.energies[k] += step * (slopes[k] + bends[k] * step / 2)
        norm = _reweigh(penalty, state.energies, state.weights, ratios)
        _update(table, state, active, i, j, step)
    return OUT_OF_STEPS, max_steps


@compiled
def _reweigh(penalty: Penalty, energies: Array, weights: Array, ratios: Array) -> float:
    """Fills in d and d / g, and gives N."""
    largest, total = energies.max(), 0.0
    if largest <= 0:
        weights[:] = ratios[:] = 0.0
        return 0.0
    for k in range(len(energies)):
        share = max(energies[k], 0.0) / largest
        weights[k] = share if penalty.q == 2 else share ** (penalty.q - 1)
        total += weights[k] * share
    norm = largest * total ** (1 / penalty.q)
    factor = norm / penalty.lam / total ** (1 - 1 / penalty.q)
    for k in range(len(energies)):
        weights[k] *= factor
        ratios[k] = weights[k] / energies[k] if energies[k] > NEGLIGIBLE * largest else 0.0
    return norm


@compiled
def _partner(
    loss: Loss,
    penalty: Penalty,
    table: RowTable,
    state: State,
    active: Array,
    i: int,
    lowest: float,
    tolerance: float,
    ratios: Array,
    norm: float,
) -> int:
    """The row whose fall promises most, by the dual's whole Hessian."""
    pool, codes, diagonal = table.pool, table.codes[table.slots[i]], table.diagonal
    products, weights, outputs = state.products, state.weights, state.outputs
    shared = (2 - penalty.q) * penalty.lam / norm**2 if norm > 0 else 0.0
    best, best_gain = i, -1.0
    for t in active:
        excess = falling_slope(loss, state.beta, outputs, t) - lowest
        if excess <= LEAST_EXCESS * tolerance:
            continue
        code, bend, swing = codes[t], 0.0, 0.0
        for k in range(len(weights)):
            bend += weights[k] * (diagonal[i, k] + diagonal[t, k] - pool[code, k] - pool[code, k])
            swing += ratios[k] * (products[i, k] - products[t, k]) ** 2
        curvature = bend + (penalty.q - 1) * swing + shared * (outputs[i] - outputs[t]) ** 2
        gain = excess * excess / max(curvature, 1e-100)
        if gain > best_gain:
            best, best_gain = t, gain
    return best


@compiled
def _update(table: RowTable, state: State, active: Array, i: int, j: int, step: float) -> None:
    pool, products, weights = table.pool, state.products, state.weights
    for t in active:
        rising, falling, output = table.codes[table.slots[i], t], table.codes[table.slots[j], t], 0.0
        for k in range(len(weights)):
            product = products[t, k] + step * (np.float64(pool[rising, k]) - pool[falling, k])
            products[t, k] = product
            output += weights[k] * product
        state.outputs[t] = output


@compiled
def pair_step(
    penalty: Penalty, energies: Array, slopes: Array, bends: Array, pull: float, longest: float
) -> float:
    """Minimises |g + slopes s + bends s^2 / 2|_q^2 / (2 lam) - pull s, for s from 0 to `longest`."""
    if penalty.q == 2:
        root = _cubic_root(energies, slopes, bends, penalty.lam * pull)
        if root > 0:
            return min(root, longest)
    return _bracketed_newton(penalty, energies, slopes, bends, pull, longest)


@compiled
def _cubic_root(energies: Array, slopes: Array, bends: Array, pull: float) -> float:
    """The one real root of the derivative at p = 2, or NaN where rounding would decide it."""
    cubic, square, linear, constant = 0.0, 0.0, 0.0, -pull
    for k in range(len(energies)):
        cubic += bends[k] ** 2 / 2
        square += 1.5 * slopes[k] * bends[k]
        linear += slopes[k] ** 2 + energies[k] * bends[k]
        constant += energies[k] * slopes[k]
    shift = square / (3 * cubic)
    scale = np.sqrt(linear / (3 * cubic) - shift**2)
    level = 2 * shift**3 + (constant - shift * linear) / cubic
    root = -2 * scale * np.sinh(np.arcsinh(level / (2 * scale**3)) / 3) - shift
    return root if root > 1e-10 * abs(shift) else np.nan


@compiled
def _bracketed_newton(
    penalty: Penalty, energies: Array, slopes: Array, bends: Array, pull: float, longest: float
) -> float:
    """Bisects wherever a Newton step would leave the bracket."""
    moved, weights, ratios = np.empty_like(energies), np.empty_like(energies), np.empty_like(energies)
    step, low, high, enough, is_bracketed = 0.0, 0.0, longest, -1.0, False
    for _ in range(MOST_TRIALS):
        for k in range(len(energies)):
            moved[k] = energies[k] + step * (slopes[k] + bends[k] * step / 2)
        norm = _reweigh(penalty, moved, weights, ratios)
        push, curvature = 0.0, 0.0
        for k in range(len(energies)):
            rate = slopes[k] + bends[k] * step
            push += weights[k] * rate
            curvature += weights[k] * bends[k] + (penalty.q - 1) * ratios[k] * rate**2
        if norm > 0:
            curvature += (2 - penalty.q) * penalty.lam * (push / norm) ** 2
        slope = push - pull
        if enough < 0:
            enough = SLOPE_REDUCTION * abs(slope)
        if abs(slope) <= enough or (slope < 0 and step == longest):
            break
        if slope < 0:
            low = step
        else:
            high, is_bracketed = step, True
        step = step - slope / curvature if curvature > 0 else np.inf
        if not low < step < high:
            step = (low + high) / 2 if is_bracketed else longest
    return step


@compiled
def add_rows(table: RowTable, products: Array, rows: Array, sources: Array, factors: Array) -> None:
    pool, codes = table.pool, table.codes
    height = max(1, STRIP_ENTRIES // products.shape[1])
    for start in range(0, len(rows), height):
        for at in range(len(sources)):
            slot, factor = table.slots[sources[at]], factors[at]
            for position in range(start, min(start + height, len(rows))):
                t = rows[position]
                code = codes[slot, t]
                for k in range(products.shape[1]):
                    products[t, k] += factor * pool[code, k]


def solve_smo(loss: Loss, penalty: Penalty, rows: KernelRows, tol: float, max_steps: int) -> DualSolution:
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
        solution = DualSolution.of(loss, penalty, state.beta, state.products, steps)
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
            if excess > LEAST_EXCESS * tolerance:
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

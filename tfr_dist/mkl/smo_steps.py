"""The compiled inner loop of SMO-MKL."""

from typing import NamedTuple

import numpy as np

from tfr_dist.arrays import Array
from tfr_dist.kernels.compiling import compiled
from tfr_dist.mkl.dual import NEGLIGIBLE, Loss, Penalty
from tfr_dist.mkl.pair_moves import falling_slope, longest_step, move, steepest

CONVERGED, OUT_OF_STEPS = -1, -2
# So many products stay in the processor's cache while every moved row is added to them.
STRIP_ENTRIES = 2048
MOST_TRIALS = 60
SLOPE_REDUCTION = 0.01


class RowTable(NamedTuple):
    """The kernels' values at (i, t) are pool[codes[slots[i], t]]. A slot of -1 means a row not at hand."""

    pool: Array
    codes: Array
    slots: Array
    last_used: Array  # for each slot; the clock is the last entry
    diagonal: Array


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
        j = _partner(loss, penalty, table, state, active, i, lowest, ratios, norm)
        if not mark_used(table, j):
            return j, done
        slopes = state.products[i] - state.products[j]
        bends = table.diagonal[i].astype(np.float64) + table.diagonal[j]
        bends = np.maximum(bends - 2.0 * table.pool[table.codes[table.slots[i], j]], 0.0)
        excess = falling_slope(loss, state.beta, state.outputs, j) - lowest
        pull = excess + state.outputs[i] - state.outputs[j]
        step = pair_step(penalty, state.energies, slopes, bends, pull, longest_step(loss, state.beta, i, j))
        move(loss, state.beta, i, j, step)
        for k in range(len(slopes)):
            state.energies[k] += step * (slopes[k] + bends[k] * step / 2)
        norm = _reweigh(penalty, state.energies, state.weights, ratios)
        _update(table, state, active, i, j, step)
    return OUT_OF_STEPS, max_steps


@compiled
def mark_used(table: RowTable, row: int) -> bool:
    """False if the row is not at hand."""
    if table.slots[row] < 0:
        return False
    table.last_used[-1] += 1
    table.last_used[table.slots[row]] = table.last_used[-1]
    return True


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
        if excess <= 0:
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

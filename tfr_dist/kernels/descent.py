"""Linear SVMs for all the classes at once, on sparse rows. Needs numba, a slow import."""

import numpy as np

from tfr_dist.kernels.batched import compiled
from tfr_dist.numerics.arrays import Array, Matrix

LANES = 8  # classes are padded to whole vector registers
MOST_PASSES = 1000  # as in LinearSVC


def svm_weights(matrix: Matrix, signs: Array, costs: Array, order: Array, tolerance: float) -> Array:
    """A weight for each feature, and then the intercept, for each column of `signs`.

    It is LinearSVC's dual coordinate descent, but one pass over the rows serves all the columns. The passes
    are shuffles of `order`.
    """
    count, random = signs.shape[1], np.random.default_rng(0)
    weights = np.zeros((matrix.shape[1] + 1, count + -count % LANES), np.float32)
    # Unsigned, or each look-up would test for a negative position.
    entries = (*(own.view(f"u{own.itemsize}") for own in (matrix.indptr, matrix.indices)), matrix.data)
    duals = np.zeros(signs.shape)
    for _ in range(MOST_PASSES):
        if _descend(*entries, random.permutation(order), signs, 0.5 / costs, duals, weights) <= tolerance:
            break
    return weights[:, :count].astype(np.float64)


@compiled
def _descend(
    starts: Array,
    columns: Array,
    values: Array,
    rows: Array,
    signs: Array,
    ridges: Array,
    duals: Array,
    weights: Array,
) -> float:
    """One pass. Returns the widest range of any class's projected gradient."""
    lowest, highest = np.zeros(signs.shape[1]), np.zeros(signs.shape[1])
    scores, steps = np.zeros_like(weights[0]), np.zeros_like(weights[0])
    for row in rows:
        curvature = 1 + ridges[row]
        scores[:] = weights[-1]
        for at in range(starts[row], starts[row + 1]):
            column, value = columns[at], values[at]
            curvature += np.float64(value) ** 2
            for k in range(len(scores)):
                scores[k] += value * weights[column, k]
        for k, sign in enumerate(signs[row]):
            slope = sign * scores[k] - 1 + ridges[row] * duals[row, k]
            change = max(-slope / curvature, -duals[row, k])
            if change:
                lowest[k], highest[k] = min(lowest[k], slope), max(highest[k], slope)
            duals[row, k] += change
            steps[k] = sign * change
            weights[-1, k] += steps[k]
        for at in range(starts[row], starts[row + 1]):
            column, value = columns[at], values[at]
            for k in range(len(steps)):
                weights[column, k] += value * steps[k]
    return float((highest - lowest).max())

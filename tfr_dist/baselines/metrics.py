"""What the linear methods share."""

import numpy as np

from tfr_dist.arrays import Array, Matrix
from tfr_dist.numerics.eigen import principal_axes

# Of singular values. A direction in which the data has no extent gets no weight, not an infinite one.
RANK_CUTOFF = 1e-9


def reduction(rows: Matrix, count: int) -> Array:
    """Orthonormal columns: the leading singular vectors, or the identity if the rows are narrow enough."""
    return np.eye(rows.shape[1]) if rows.shape[1] <= count else principal_axes(rows, count)


def unreduced_entries(width: int, count: int) -> int:
    """Rows that `reduction` leaves whole need its identity, a metric and their product."""
    return 3 * width**2 if width <= count else 0


def class_means(rows: Array, labels: Array) -> Array:
    members = np.eye(labels.max() + 1)[labels]
    return members.T @ rows / members.sum(axis=0)[:, None]


def inverse_root(factor: Array) -> Array:
    """The symmetric R with R R' = (F'F)^+, found without squaring F."""
    _, lengths, axes = np.linalg.svd(factor, full_matrices=False)
    kept = lengths > RANK_CUTOFF * lengths.max(initial=0)
    return axes[kept].T / lengths[kept] @ axes[kept]

"""The array types that every layer passes around, and small operations on them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
# Rows are samples: a dense 2-D array or a scipy.sparse.csr_array. SciPy ships no types to say so.
Matrix: TypeAlias = Any

# In an array of class positions, a row without a label.
UNKNOWN = -1
# A column shared by more than this share of the pairs is cheaper in a dense product than in a sparse one.
DENSE_COLUMN_SHARE = 0.002
MOST_DENSE_COLUMNS = 2048


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    if any(sparse.issparse(part) for part in parts):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def stack_columns(parts: Sequence[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    if any(sparse.issparse(part) for part in parts):
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.hstack(parts)


def to_dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def squared_norms(rows: Matrix) -> Array:
    if sparse.issparse(rows):
        return np.asarray(rows.astype(np.float64).power(2).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", rows, rows, dtype=np.float64)


def squared_distances(left: Matrix, right: Matrix, dtype: DTypeLike) -> Array:
    if sparse.issparse(left) and sparse.issparse(right):
        precision = np.result_type(left.dtype, right.dtype, dtype)
        block = sparse_inner(left.astype(precision, copy=False), right.astype(precision, copy=False))
    else:
        # Distances ignore a shift, and without one a large offset would cancel their digits.
        right = to_dense(right)
        centre = right.mean(axis=0, dtype=np.float64)
        left, right = to_dense(left) - centre, right - centre
        block = left @ right.T
    block *= -2
    block += squared_norms(left).astype(block.dtype)[:, None]
    block += squared_norms(right).astype(block.dtype)
    return np.maximum(block, 0, out=block).astype(dtype, copy=False)


def sparse_inner(left: Matrix, right: Matrix) -> Array:
    """Frequent columns go through BLAS, which leaves the sparse product a fraction of its work."""
    if left.shape[0] == 1:
        return (right @ left.toarray().T).T
    width = left.shape[1]
    shared = np.bincount(left.indices, minlength=width) * np.bincount(right.indices, minlength=width)
    frequent = np.flatnonzero(shared > DENSE_COLUMN_SHARE * left.shape[0] * right.shape[0])
    frequent = frequent[np.argsort(-shared[frequent], kind="stable")[:MOST_DENSE_COLUMNS]]
    shared[frequent] = 0
    rare = np.flatnonzero(shared)
    block = (left[:, rare] @ right[:, rare].T).toarray()
    block += left[:, frequent].toarray() @ right[:, frequent].toarray().T
    return block


def column_variances(rows: Matrix) -> Array:
    if not sparse.issparse(rows):
        return rows.var(axis=0, dtype=np.float64)
    return np.maximum(rows.power(2).mean(axis=0) - rows.mean(axis=0) ** 2, 0)


def margins(scores: Array) -> Array:
    """By how much each row's best class leads."""
    best_two = np.partition(scores, -2, axis=1)[:, -2:]
    return best_two[:, 1] - best_two[:, 0]


def skew_signs(features: Array) -> Array:
    """An eigenvector's sign is arbitrary. These make each feature's skew positive."""
    return np.where(((features - features.mean(axis=0)) ** 3).sum(axis=0) < 0, -1.0, 1.0)


def centred(vectors: Array) -> Array:
    return vectors - vectors.mean(axis=0)


def unit_length(rows: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)


def area_under_curve(scores: Array, is_positive: Array) -> float:
    """The chance that a positive row scores above another row. Without both kinds it is 0."""
    own, others = scores[is_positive], np.sort(scores[~is_positive])
    wins = sum(np.searchsorted(others, own, side).sum() for side in ("left", "right")) / 2
    return float(wins / max(len(own) * len(others), 1))

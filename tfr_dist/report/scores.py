"""Predictions against the target's own labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfr_dist.arrays import Array


def score(names: Sequence[str], truth: Array, predicted: Array) -> dict[str, Any]:
    """Both are positions in `names`. A true label outside them is -1, and all such count as one class."""
    size = len(names) + 1
    counts = np.bincount((truth + 1) * size + predicted + 1, minlength=size**2).reshape(size, size)
    right, true, given = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    seen = true + given > 0
    return {
        "accuracy": float(right.sum() / len(truth)),
        "balanced_accuracy": float(np.mean(right[true > 0] / true[true > 0])),
        "macro_f1": float(np.mean(2 * right[seen] / (true + given)[seen])),
        # Without the zeros, which would be most of a million cells for a thousand classes.
        "confusion": {
            name: {names[at]: int(row[at]) for at in np.flatnonzero(row).tolist()}
            for name, row in zip(names, counts[1:, 1:], strict=True)
            if row.any()
        },
    }

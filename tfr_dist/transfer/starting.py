"""A small sample on which the kernel weights are fitted first, which spares most full-size steps."""

from collections.abc import Sequence

import numpy as np

from tfr_dist.arrays import Array
from tfr_dist.blocks.features import Features
from tfr_dist.kernels.definitions import Kernel, Linear

# Used from twice this size on.
SAMPLE_ROWS = 1500


def starting_sample(features: Features, labels: Array) -> tuple[Features, Array] | None:
    """Its features and source labels, or None where the problem is small already."""
    layout = features.layout
    if layout.size < 2 * SAMPLE_ROWS:
        return None
    per_class = max(2, SAMPLE_ROWS // 2 // (labels.max() + 1))
    by_class = [features.sample(np.flatnonzero(labels == label), per_class) for label in np.unique(labels)]
    source = np.sort(np.concatenate(by_class))
    target = features.sample(np.arange(layout.n_source, layout.size), SAMPLE_ROWS // 2)
    return features.subset(np.r_[source, target], SAMPLE_ROWS), labels[source]


def sparing_panels(weights: Array, kernels: Sequence[Kernel]) -> Array:
    """A panel with weight costs every solve a pass, so mostly linear weights start as wholly linear."""
    linear = weights * [isinstance(kernel, Linear) for kernel in kernels]
    return linear / linear.sum() if linear.sum() > 0.5 else weights

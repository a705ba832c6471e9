"""Linear models over the feature shards."""

from tfr_dist.arrays import Array
from tfr_dist.blocks.factors import ExactFeatures, expand, project
from tfr_dist.blocks.features import Features
from tfr_dist.blocks.shards import ShardedMatrix
from tfr_dist.execution.workspace import Workspace
from tfr_dist.kernels.definitions import Kernel
from tfr_dist.kernels.maps import LinearTerm


def product(
    workspace: Workspace, matrix: ShardedMatrix, weights: Array, shards: range | None = None
) -> Array:
    """X W"""
    return expand(workspace, ExactFeatures(matrix), weights[None], shards)[0]


def linear_term(features: Features, kernel: Kernel, centred_coefficients: Array) -> tuple[LinearTerm, Array]:
    """The term for new rows, and the offset that centres it."""
    weights = project(features.workspace, ExactFeatures(features.matrix(kernel.base)), centred_coefficients)[
        0
    ]
    return LinearTerm(kernel, weights), -features.summary(kernel.base).mean @ weights

"""The metric embedding: the paper's Equation 14 with the penalty, cut to its leading components."""

import numpy as np
from scipy import sparse

from tfr_dist.methods.tfr.objective import ClassObjective, class_means
from tfr_dist.numerics.arrays import Array
from tfr_dist.numerics.solvers import DenseKernel, DenseSolver, LowRank, Solution

DEFAULT_COMPONENTS = 100
# Up to this many rows the eigenpairs are exact; beyond, subspace iteration finds them.
EXACT_ROWS = 2000
SUBSPACE_ITERATIONS = 6
# float32 kernels cannot tell smaller eigenvalues from zero.
METRIC_RANK_CUTOFF = 1e-5
# At the scores' own penalty, directions in which the source happens to vary little would dominate.
PENALTY_FACTOR = 10


def metric_embedding(
    objective: ClassObjective, kernel: DenseKernel, n_components: int, ranks: Array
) -> Solution:
    """With A = (K M0 K + mu K)^+, K A K = K (M0 K + mu I)^-1, so each product with it is one solve."""
    size, n_source, mu = len(objective.labels), objective.n_source, PENALTY_FACTOR * objective.mu
    on_source = sparse.diags_array((np.arange(size) < n_source) / n_source)
    solver = DenseSolver(kernel, sparse.csr_array(on_source + objective.smoothness), mu)
    matching = objective.domain_matching()
    class_sizes = np.bincount(objective.labels[:n_source])
    # The class-mean projector is taken away, which leaves the scatter within classes.
    low_rank = LowRank(
        np.hstack([class_means(objective.labels, objective.n_classes).toarray(), matching.columns]),
        np.r_[-class_sizes / n_source, matching.strengths],
    )
    if size <= max(EXACT_ROWS, 3 * n_components):
        basis = np.eye(size)
    else:
        basis = np.random.default_rng(0).standard_normal((size, 2 * n_components + 20))[ranks]
        for _ in range(SUBSPACE_ITERATIONS):
            basis = np.linalg.qr(solver.solve(basis, low_rank).scores)[0]
    solved = solver.solve(basis, low_rank)
    projected = basis.T @ solved.scores
    values, vectors = np.linalg.eigh((projected + projected.T) / 2)
    constant = np.abs(basis.sum(axis=0) @ vectors).argmax()
    order = np.argsort(-values)
    kept = order[order != constant][:n_components]
    values, vectors = values[kept], vectors[:, kept]
    usable = values > METRIC_RANK_CUTOFF * max(values[0], 1 / mu)
    # The sign of an eigenvector is arbitrary, so fix it by the embedding's own skew.
    signs = np.where(((basis @ vectors) ** 3).sum(axis=0) < 0, -1, 1)
    directions = vectors * (usable * signs / np.sqrt(np.where(usable, values, 1)))
    return Solution(solved.coefficients @ directions, solved.scores @ directions)

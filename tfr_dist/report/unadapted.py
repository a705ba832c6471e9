"""The yardstick: a linear SVM trained on the source alone, on the features that the fit used."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from tfr_dist.arrays import Array
from tfr_dist.blocks.features import Features
from tfr_dist.blocks.linear import product

# It is trained on the driver, so a larger source is sampled.
MOST_SOURCE_ROWS = 50_000


def unadapted_labels(features: Features, labels: Array) -> Array:
    """For each target row, the position of its class."""
    workspace, matrices = features.workspace, list(features.views.values())
    workspace.progress.begin("Comparing with no adaptation")
    rows = features.sample(np.arange(len(labels)), MOST_SOURCE_ROWS)
    # A sample could miss a rare class.
    rows = np.union1d(rows, np.unique(labels, return_index=True)[1])
    parts = [matrix.take(workspace, rows) for matrix in matrices]
    if any(map(sparse.issparse, parts)):
        source = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
        source.indices, source.indptr = source.indices.astype(np.int32), source.indptr.astype(np.int32)
    else:
        source = np.hstack(parts)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        svm = LinearSVC(random_state=0).fit(source, labels[rows])
    weights = np.split(svm.coef_.T, np.cumsum([matrix.width for matrix in matrices])[:-1])
    scores = svm.intercept_ + sum(
        product(workspace, matrix, own, features.layout.target_shards)
        for matrix, own in zip(matrices, weights, strict=True)
    )
    return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)

"""No adaptation: a linear SVM trained on the source alone."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from tfr_dist.errors import InputError
from tfr_dist.kernels.factors import ExactFeatures, expand
from tfr_dist.kernels.features import Features, TrainingRows
from tfr_dist.kernels.maps import FeatureMap, LinearTerm
from tfr_dist.labels.classes import LargestScore
from tfr_dist.methods.base import Learned, Method
from tfr_dist.numerics.arrays import Array, Matrix
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import JobSize, Plan, plan_on_driver
from tfr_dist.runtime.shards import ShardedMatrix
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Resources
from tfr_dist.settings import Positive

# One task trains it, so a larger source is sampled.
MOST_SOURCE_ROWS = 50_000
# The sample, its stacked views, and liblinear's copy at 16 bytes an entry.
SAMPLE_COPIES = 5
# Beyond this, liblinear never returns.
LARGEST_VALUE = 1e30
LARGE_WORK = 10**7  # entries times classes


@dataclass(frozen=True, kw_only=True)
class LinearSVM(Method):
    name, takes_answers = "none", True

    C: Positive = 1.0

    def plan(self, data: Dataset, resources: Resources) -> Plan:
        size = data.size()
        plan = plan_on_driver(size, resources, self.block_rows, "linear", svm_bytes(size))
        return plan.check(resources, "Use a smaller `max_features`, or fit on a sample of the rows.")

    def learn(self, data: Dataset, features: Features, plan: Plan) -> Learned:
        features.workspace.progress.begin("Training on the source")
        svm = train_svm(features, data, self.C, plan.driver_memory)
        head = LargestScore(np.zeros(len(data.classes)), 1.0, is_calibrated=False)
        return Learned(svm, head, _class_scores(svm, features))


def svm_bytes(size: JobSize) -> int:
    sample_bytes = size.feature_bytes * min(size.n_source, MOST_SOURCE_ROWS) // size.size
    return size.solver_bytes + SAMPLE_COPIES * sample_bytes


def train_svm(features: Features, data: Dataset, penalty: float, memory: int) -> FeatureMap:
    """The map from a row to a score for each class, from as much source as fits."""
    n_source, labels = len(data.source), data.labels
    workspace = features.workspace
    if workspace.executor.is_apart():
        memory = min(memory, Resources.of(workspace).worker_memory // 2)
    else:
        workspace = workspace.on_driver()
    count = int(min(n_source, MOST_SOURCE_ROWS) * min(1, memory / svm_bytes(data.size())))
    # A sample could miss a rare class.
    rows = np.union1d(
        features.sample(np.arange(n_source), count), np.unique(data.labels, return_index=True)[1]
    )
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
    # The solver's path follows the order of the rows, which must not be the file's.
    train = partial(
        _train, features.views, rows, labels[rows], weights, np.argsort(features.ranks[rows]), penalty
    )
    return workspace.map(None, [train])[0]


def _train(
    views: Mapping[str, ShardedMatrix],
    rows: Array,
    labels: Array,
    weights: Array,
    order: Array,
    penalty: float,
    store: BlockStore,
) -> FeatureMap:
    table = TrainingRows(
        {name: view.rows_at(store, rows).astype(np.float64) for name, view in views.items()}, labels
    )
    if sparse.issparse(matrix := table.rows):
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    if max(matrix.max(), -matrix.min()) > LARGEST_VALUE:
        raise InputError(
            f"The rows have values above {LARGEST_VALUE:g}, which are too large. Scale the data."
        )
    from sklearn.svm import LinearSVC  # slow to import, and a loaded model has no need of it

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        svm = LinearSVC(C=penalty, tol=_tolerance(matrix, labels), random_state=0).fit(
            matrix[order], labels[order], weights[order]
        )
    to_classes = np.array([[-0.5, 0.5]]) if len(svm.classes_) == 2 else np.eye(len(svm.classes_))
    return replace(table.linear_map(svm.coef_.T @ to_classes), offset=svm.intercept_ @ to_classes)


def _tolerance(matrix: Matrix, labels: Array) -> float:
    """scikit-learn's, but for a large dual problem liblinear's own, which halves the time."""
    is_dual = matrix.shape[0] < matrix.shape[1]
    return 0.1 if is_dual and matrix.size * labels.max() > LARGE_WORK else 1e-4


def _class_scores(svm: FeatureMap, features: Features) -> Array:
    """Of every training row."""
    return svm.offset + sum(
        expand(features.workspace, ExactFeatures(features.matrix(term.kernel.base)), term.weights[None])[0]
        for term in svm.terms
        if isinstance(term, LinearTerm)
    )

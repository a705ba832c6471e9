"""No adaptation: a linear SVM trained on the source alone."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from tfr_dist.arrays import Array
from tfr_dist.baselines.projecting import Table
from tfr_dist.blocks.features import Features
from tfr_dist.blocks.linear import product
from tfr_dist.blocks.plan import Plan, Resources, plan_landmarks
from tfr_dist.errors import require_number
from tfr_dist.estimator.adapter import DomainAdapter, Learned
from tfr_dist.inputs.domains import TrainingData
from tfr_dist.inputs.vectorising import shape_of
from tfr_dist.kernels.maps import FeatureMap, LinearTerm
from tfr_dist.numerics.readouts import LargestScore
from tfr_dist.views import View

# It is trained on the driver, so a larger source is sampled.
MOST_SOURCE_ROWS = 50_000
# The sample, its stacked views, and liblinear's copy at 16 bytes an entry.
SAMPLE_COPIES = 5


class NoAdaptation(DomainAdapter):
    """A linear SVM on the source. The target adds only to the vocabulary and the term weights.

    Parameters
    ----------
    C : the SVM's penalty on errors.
    views, store, block_rows, random_state : as for `TFR`.

    The probabilities are a softmax of the margins, and are not calibrated.
    """

    C: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        views: Mapping[str, View] | None = None,
        store: "str | os.PathLike[str] | None" = None,
        block_rows: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self._keep_settings(locals())

    def _check_settings(self) -> None:
        super()._check_settings()
        require_number("C", self.C, strict=True)

    def _plan(self, data: TrainingData, resources: Resources) -> Plan:
        shape = shape_of(data, 0)
        plan = plan_landmarks(shape, resources, self.block_rows, 0, 0, "exact")
        sample_bytes = shape.feature_bytes * min(shape.n_source, MOST_SOURCE_ROWS) // shape.size
        needed = shape.solver_bytes + SAMPLE_COPIES * sample_bytes
        plan = replace(plan, form="linear", driver_memory=needed, resident_bytes=0)
        return plan.check(resources, "Pass a smaller --max-features, or fit on a sample of the rows.")

    def _learn(self, features: Features, data: TrainingData, plan: Plan) -> Learned:
        features.workspace.progress.begin("Training on the source")
        svm = source_svm(features, data.labels, self.C)
        readout = LargestScore(np.zeros(len(data.classes)), 1.0)
        return Learned(svm, readout, class_scores(svm, features, features.layout.shards))


def source_svm(features: Features, labels: Array, penalty: float = 1.0) -> FeatureMap:
    """The map from a row to a score for each class."""
    rows = features.sample(np.arange(len(labels)), MOST_SOURCE_ROWS)
    # A sample could miss a rare class.
    rows = np.union1d(rows, np.unique(labels, return_index=True)[1])
    table = Table(features.take(rows), labels[rows])
    if sparse.issparse(source := table.rows):
        source.indices, source.indptr = source.indices.astype(np.int32), source.indptr.astype(np.int32)
    # The solver's path follows the order of the rows, which must not be the file's.
    order = np.argsort(features.ranks[rows])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        svm = LinearSVC(C=penalty, random_state=0).fit(source[order], labels[rows[order]])
    to_classes = np.array([[-0.5, 0.5]]) if len(svm.classes_) == 2 else np.eye(len(svm.classes_))
    return replace(table.linear_map(svm.coef_.T @ to_classes), offset=svm.intercept_ @ to_classes)


def class_scores(svm: FeatureMap, features: Features, shards: range) -> Array:
    return svm.offset + sum(
        product(features.workspace, features.matrix(term.kernel.base), term.weights, shards)
        for term in svm.terms
        if isinstance(term, LinearTerm)
    )

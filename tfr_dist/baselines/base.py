"""What the comparison methods share: they map rows to features on the driver, and label them by 1-NN."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tfr_dist.kernels.features import Features, TrainingRows
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.labels.classes import ROWS_AT_ONCE, NearestRow
from tfr_dist.methods.base import Learned, Method
from tfr_dist.numerics.arrays import Array, Matrix
from tfr_dist.numerics.eigen import STRIP_COLUMNS, principal_axes
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import JobSize, Plan, plan_on_driver
from tfr_dist.runtime.workspace import Resources
from tfr_dist.settings import Count

ROW_COPIES = 6
# Arrays of rows or features by components: Lanczos vectors, directions and embeddings.
THIN_ARRAYS = 8
# Likewise, by the columns of a strip.
STRIP_ARRAYS = 3

# Of singular values. A direction in which the data has no extent gets no weight, not an infinite one.
SINGULAR_VALUE_CUTOFF = 1e-9


class Projected(NamedTuple):
    feature_map: FeatureMap  # for new rows
    embedding: Array  # of the training rows
    attributes: Mapping[str, Any] = {}


@dataclass(frozen=True, kw_only=True)
class Projection(Method):
    n_components: Count = 100

    def square_entries(self, shape: JobSize) -> int:
        """How many float64 entries it holds at once in square matrices."""
        return 0

    def plan(self, data: Dataset, resources: Resources) -> Plan:
        shape = data.size()
        shape = replace(shape, width=shape.width * len(data.views))  # at most, side by side
        columns = THIN_ARRAYS * min(self.n_components, shape.size)
        columns += STRIP_ARRAYS * min(STRIP_COLUMNS, shape.size, shape.width)
        thin = (shape.size + shape.width) * columns
        entries = self.square_entries(shape) + thin + 2 * ROWS_AT_ONCE * shape.n_source
        memory = 8 * entries + ROW_COPIES * shape.feature_bytes
        plan = plan_on_driver(shape, resources, self.block_rows, "driver", memory)
        return plan.check(resources, "Pass fewer rows, or use the default method, TFR.")

    def learn(self, data: Dataset, features: Features, plan: Plan) -> Learned:
        table = TrainingRows.of(features, data.labels)
        features.workspace.progress.begin("Learning the features")
        feature_map, embedding, attributes = self.project(table)
        head = NearestRow.of(embedding[: table.n_source], table.labels)
        return Learned(feature_map, head, embedding, attributes=dict(attributes))

    @abstractmethod
    def project(self, table: TrainingRows) -> Projected: ...


def reduction(rows: Matrix, count: int) -> Array:
    """Orthonormal columns: the leading singular vectors, or the identity if the rows are narrow enough."""
    return np.eye(rows.shape[1]) if rows.shape[1] <= count else principal_axes(rows, count)


def unreduced_entries(width: int, count: int) -> int:
    """Rows that `reduction` leaves whole need its identity, a metric and their product."""
    return 3 * width**2 if width <= count else 0


def class_centres(rows: Array, labels: Array) -> Array:
    members = np.eye(labels.max() + 1)[labels]
    return members.T @ rows / members.sum(axis=0)[:, None]


def inverse_root(factor: Array) -> Array:
    """The symmetric R with R R' = (F'F)^+, found without squaring F."""
    _, lengths, axes = np.linalg.svd(factor, full_matrices=False)
    kept = lengths > SINGULAR_VALUE_CUTOFF * lengths.max(initial=0)
    return axes[kept].T / lengths[kept] @ axes[kept]

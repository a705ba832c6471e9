"""What the comparison methods share: they map rows to features on the driver, and label them by 1-NN."""

from dataclasses import dataclass, replace

import numpy as np

from tfr_dist.arrays import Array, Matrix, stack_columns
from tfr_dist.blocks.features import Features
from tfr_dist.blocks.plan import Plan, Resources, Shape, plan_landmarks
from tfr_dist.errors import require_count
from tfr_dist.estimator.adapter import DomainAdapter, Learned
from tfr_dist.inputs.domains import TrainingData
from tfr_dist.inputs.vectorising import shape_of
from tfr_dist.kernels.definitions import Linear
from tfr_dist.kernels.maps import FeatureMap, LinearTerm
from tfr_dist.numerics.eigen import STRIP_COLUMNS
from tfr_dist.numerics.readouts import ROWS_AT_ONCE, NearestRow

ROW_COPIES = 6
# Arrays of rows or features by components: Lanczos vectors, directions and embeddings.
THIN_ARRAYS = 8
# Likewise, by the columns of a strip.
STRIP_ARRAYS = 3


@dataclass(frozen=True)
class Table:
    """Every training row, the source's first."""

    views: dict[str, Matrix]
    labels: Array

    @classmethod
    def of(cls, features: Features, labels: Array) -> "Table":
        return cls(features.take(np.arange(features.layout.size)), labels)

    @property
    def rows(self) -> Matrix:
        return stack_columns(list(self.views.values()))

    @property
    def size(self) -> int:
        return int(next(iter(self.views.values())).shape[0])

    @property
    def n_source(self) -> int:
        return len(self.labels)

    @property
    def mean_difference(self) -> Array:
        """e: its product with the rows is the source's mean less the target's."""
        n_target = self.size - self.n_source
        return np.r_[np.full(self.n_source, 1 / self.n_source), np.full(n_target, -1 / n_target)]

    def linear_map(self, weights: Array, centre: Array | None = None) -> FeatureMap:
        """x -> (x - centre) weights. Data with no direction at all gets one feature of zeros."""
        weights = weights if weights.shape[1] else np.zeros((len(weights), 1))
        parts = np.split(weights, np.cumsum([rows.shape[1] for rows in self.views.values()])[:-1])
        terms = tuple(
            LinearTerm(Linear(view=view), part) for view, part in zip(self.views, parts, strict=True)
        )
        return FeatureMap(terms, np.zeros(weights.shape[1]) if centre is None else -centre @ weights)


class Projection(DomainAdapter):
    n_components: int

    def _check_settings(self) -> None:
        super()._check_settings()
        require_count("n_components", self.n_components)

    def _square_entries(self, shape: Shape) -> int:
        """How many float64 entries it holds at once in square matrices."""
        return 0

    def _plan(self, data: TrainingData, resources: Resources) -> Plan:
        shape = shape_of(data, 0)
        shape = replace(shape, width=shape.width * len(data.views))  # at most, side by side
        columns = THIN_ARRAYS * min(self.n_components, shape.size)
        columns += STRIP_ARRAYS * min(STRIP_COLUMNS, shape.size, shape.width)
        thin = (shape.size + shape.width) * columns
        entries = self._square_entries(shape) + thin + 2 * ROWS_AT_ONCE * shape.n_source
        plan = replace(
            plan_landmarks(shape, resources, self.block_rows, 0, 0, ""),
            form="driver",
            solver="",
            driver_memory=8 * entries + ROW_COPIES * shape.feature_bytes,
            resident_bytes=0,
        )
        return plan.check(resources, "Pass fewer rows, or use the default method, TFR.")

    def _learn(self, features: Features, data: TrainingData, plan: Plan) -> Learned:
        table = Table.of(features, data.labels)
        features.workspace.progress.begin("Learning the features")
        feature_map, embedding = self._project(table)
        return Learned(feature_map, NearestRow.of(embedding[: table.n_source], table.labels), embedding)

    def _project(self, table: Table) -> tuple[FeatureMap, Array]:
        """The map for new rows, and the training rows' features."""
        raise NotImplementedError


def skew_signs(features: Array) -> Array:
    """An eigenvector's sign is arbitrary. These make each feature's skew positive."""
    return np.where(((features - features.mean(axis=0)) ** 3).sum(axis=0) < 0, -1.0, 1.0)

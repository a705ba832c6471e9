"""The multiple kernel SVM as a method: trained on the source alone, on text or any other views."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tfr_dist.arrays import Array
from tfr_dist.blocks.features import Features
from tfr_dist.blocks.plan import Plan, Resources, plan_landmarks
from tfr_dist.blocks.shards import ShardedMatrix
from tfr_dist.errors import InputError
from tfr_dist.estimator.adapter import DomainAdapter, Learned
from tfr_dist.inputs.domains import TrainingData
from tfr_dist.inputs.vectorising import shape_of
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.kernels.measures import Views
from tfr_dist.mkl.estimators import MKLClassifier
from tfr_dist.mkl.training import Route
from tfr_dist.numerics.readouts import Margins
from tfr_dist.storage.blocks import BlockStore
from tfr_dist.views import View

BANK, ON_DEMAND = "bank", "on demand"
FITTED = ("kernels_", "kernel_weights_", "dual_objective_", "duality_gap_", "solver_", "n_iter_", "support_")
# The rows as read, in float64, and as the kernels select them.
ROW_COPIES = 5


class SourceMKL(DomainAdapter):
    """`MKLClassifier` behind the interface of `TFR`. The target adds only to the vocabulary.

    `views`, `store`, `block_rows` and `random_state` are as for `TFR`; the rest are `MKLClassifier`'s.
    The probabilities are a softmax of the margins, and are not calibrated.
    """

    def __init__(
        self,
        kernels: Any = None,
        *,
        p: float = 2.0,
        C: float = 100.0,
        lam: float = 1.0,
        tol: float = 1e-3,
        solver: str = "auto",
        class_weight: Mapping[Any, float] | str | None = None,
        precompute: bool | str = "auto",
        unit_trace: bool = True,
        memory: int | str | None = None,
        max_iter: int | None = None,
        views: Mapping[str, View] | None = None,
        store: "str | os.PathLike[str] | None" = None,
        block_rows: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self._keep_settings(locals())

    def _machine(self) -> MKLClassifier:
        return MKLClassifier(**{name: getattr(self, name) for name in MKLClassifier().get_params()})

    def _check_settings(self) -> None:
        super()._check_settings()
        machine = self._machine()
        machine._trainer()
        if machine._takes_grams:
            raise InputError("Only MKLClassifier and MKLRegressor take precomputed kernels.")

    def _plan(self, data: TrainingData, resources: Resources) -> Plan:
        machine, shape = self._machine(), shape_of(data, 0)
        rows_bytes = ROW_COPIES * shape.feature_bytes
        count = len(machine._bound_kernels(data.views))
        route = machine._trainer().route(
            shape.n_source, count, free=max(0, resources.driver_memory - rows_bytes)
        )
        plan = replace(
            plan_landmarks(shape, resources, self.block_rows, 0, 0, ""),
            form=BANK if route.precompute else ON_DEMAND,
            solver=route.solver,
            driver_memory=rows_bytes + route.needed + route.cache,
            resident_bytes=route.cache,
        )
        return plan.check(resources, "Fit on a sample of the rows.")

    def _build_shared(self, features: Features, data: TrainingData, plan: Plan) -> None:
        if plan.form == BANK:
            self._machine()._fill(features.workspace, _source_rows(features))

    def _learn(self, features: Features, data: TrainingData, plan: Plan) -> Learned:
        machine, workspace = self._machine(), features.workspace
        route = Route(plan.solver, plan.form == BANK, plan.driver_memory, plan.resident_bytes)
        machine._train(_source_rows(features), machine._losses(data.classes, data.labels), workspace, route)
        for name in FITTED:
            setattr(self, name, getattr(machine, name))
        tasks = [partial(_apply, features.views, shard) for shard in features.layout.shards]
        margins = np.vstack(workspace.map("Scoring", tasks, machine.feature_map_))
        return Learned(machine.feature_map_, Margins(), margins, machine.warnings_)


def _source_rows(features: Features) -> Views:
    return features.take(np.arange(features.layout.n_source))


def _apply(views: Mapping[str, ShardedMatrix], shard: int, store: BlockStore, machine: FeatureMap) -> Array:
    return machine.apply({name: view.read(store, shard) for name, view in views.items()})

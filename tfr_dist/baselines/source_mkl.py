"""The multiple kernel SVM as a method: trained on the source alone, on text or any other views."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from tfr_dist.errors import InputError
from tfr_dist.estimators.base import DomainAdapter, constructor
from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Views
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.labels.classes import Margins
from tfr_dist.methods.base import Diagnostics, Learned, Method, kernel_shares
from tfr_dist.methods.mkl.engine import Route, Trainer, class_losses, takes_grams
from tfr_dist.numerics.arrays import Array
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import Plan, plan_on_driver
from tfr_dist.runtime.shards import ShardedMatrix
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Resources

BANK, ON_DEMAND = "bank", "on demand"
FITTED = ("kernels", "kernel_weights", "dual_objective", "duality_gap", "solver", "n_iter", "support")
# The rows as read, in float64, and as the kernels select them.
ROW_COPIES = 5


@dataclass(frozen=True, kw_only=True)
class MKLMethod(Method):
    name = "mkl"

    kernels: Any = field(default=None, kw_only=False)
    p: float = 2.0
    C: float = 100.0
    lam: float = 1.0
    tol: float = 1e-3
    solver: str = "auto"
    class_weight: Mapping[Any, float] | str | None = None
    precompute: bool | str = "auto"
    unit_trace: bool = True
    memory: int | str | None = None
    max_iter: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if takes_grams(Trainer.of(self).kernels):
            raise InputError("Only MKLClassifier and MKLRegressor take precomputed kernels.")

    def plan(self, data: Dataset, resources: Resources) -> Plan:
        trainer, size = Trainer.of(self), data.size()
        rows_bytes, count = ROW_COPIES * size.feature_bytes, len(trainer.bound_kernels(data.views))
        route = trainer.route(size.n_source, count, free=max(0, resources.driver_memory - rows_bytes))
        form, memory = BANK if route.precompute else ON_DEMAND, rows_bytes + route.needed + route.cache
        plan = plan_on_driver(size, resources, self.block_rows, form, memory)
        plan = replace(plan, solver=route.solver, resident_bytes=route.cache)
        return plan.check(resources, "Fit on a sample of the rows.")

    @property
    def shared_settings(self) -> object:
        return self.kernels

    def build_shared(self, data: Dataset, features: Features, plan: Plan) -> None:
        if plan.form == BANK:
            Trainer.of(self).fill(features.workspace, _source_rows(features))

    def learn(self, data: Dataset, features: Features, plan: Plan) -> Learned:
        route = Route(plan.solver, plan.form == BANK, plan.driver_memory, plan.resident_bytes)
        losses = class_losses(data.classes, data.labels, self.C, self.class_weight)
        machine = Trainer.of(self).fit(_source_rows(features), losses, features.workspace, route)
        assert machine.feature_map is not None
        tasks = [partial(_apply, features.views, shard) for shard in features.layout.shards]
        margins = np.vstack(features.workspace.map("Scoring", tasks, machine.feature_map))
        shares = kernel_shares(machine.kernels or (), machine.kernel_weights)
        diagnostics = Diagnostics(shares, float(np.max(machine.duality_gap)))
        return Learned(
            machine.feature_map,
            Margins(),
            margins,
            machine.warnings,
            diagnostics,
            attributes=machine.attributes(FITTED),
        )


class SourceMKL(DomainAdapter):
    """`MKLClassifier` behind the interface of `TFR`. The target adds only to the vocabulary and term weights.

    The probabilities are a softmax of the margins, and are not calibrated.

    Parameters
    ----------
    kernels, p, C, lam, tol, solver, class_weight, precompute, unit_trace, memory, max_iter
        As for `MKLClassifier`, with the same defaults. The kernels cannot be "precomputed".
    views, store, block_rows, random_state
        As for `TFR`.

    Attributes
    ----------
    classes_, transduction_, target_proba_, target_shares_, to_check_, unadapted_, warnings_
        As for `TFR`, and so are `n_features_in_` and `n_empty_`.
    kernels_, kernel_weights_, dual_objective_, duality_gap_, support_, solver_, n_iter_
        As for `MKLClassifier`.

    See Also
    --------
    tfr_dist.MKLClassifier : The SVM itself, for rows of numbers.
    NoAdaptation : A linear SVM on the source.

    Examples
    --------
    >>> from tfr_dist.baselines import SourceMKL
    >>> source, labels = [[1, 5], [0, 6], [1, 7], [5, 1], [6, 0], [7, 1]], list("aaabbb")
    >>> target = [[1, 6], [2, 7], [6, 1], [7, 2]]
    >>> SourceMKL(p=1.5).fit(source, labels, target).transduction_.tolist()
    ['a', 'a', 'b', 'b']
    """

    method_type = MKLMethod
    __init__ = constructor(MKLMethod)


def _source_rows(features: Features) -> Views:
    return features.take(np.arange(features.layout.n_source))


def _apply(views: Mapping[str, ShardedMatrix], shard: int, store: BlockStore, machine: FeatureMap) -> Array:
    return machine.apply({name: view.read(store, shard) for name, view in views.items()})

"""What a method is, and what it hands back."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, ClassVar

import numpy as np

from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Kernel
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.labels.base import Head, Targets
from tfr_dist.labels.classes import Classes
from tfr_dist.numerics.arrays import Array
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import Plan
from tfr_dist.problem.preparation import Preparation
from tfr_dist.runtime.records import fingerprint
from tfr_dist.runtime.workspace import Resources
from tfr_dist.settings import require_count, require_whole, unless
from tfr_dist.views.base import View


@dataclass(frozen=True)
class Diagnostics:
    """A method's own entries in the summary."""

    kernel_weights: dict[str, float] = field(default_factory=dict)
    duality_gap: float | None = None
    homophily: dict[str, float] = field(default_factory=dict)
    graph_weights: dict[str, float] = field(default_factory=dict)
    graph_recall: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)
    adaptation: str | None = None  # which of TFR's two labellings was taken
    evidence: dict[str, float] = field(default_factory=dict)  # on which it was chosen


@dataclass(frozen=True)
class Learned:
    feature_map: FeatureMap
    head: Head
    embedding: Array  # of every fitted row, the source's first
    notes: list[str] = field(default_factory=list)
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    of_empty: Array | None = None  # as Predictor has it
    attributes: dict[str, Any] = field(default_factory=dict)  # the estimator's own; they are saved
    plan: Plan | None = None  # if the views' true widths have made it more exact


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """Its fields are its estimator's parameters, and are checked by the rules in their annotations.

    A new one needs `plan` and `learn`, or if it runs on the driver and labels by 1-NN, `Projection.project`.
    Give it an estimator, as in `baselines/metric_learning.py`, and name that in `METHODS`. Input handling,
    the report, prediction, `save` and `load` then come from the shared code.
    """

    kind: ClassVar[type[Targets]] = Classes

    views: Mapping[str, View] | None = None
    store: "str | os.PathLike[str] | None" = None
    block_rows: Annotated[int | None, unless(None, require_count)] = None
    random_state: Annotated[int | None, unless(None, require_whole)] = 0

    def __post_init__(self) -> None:
        for own in fields(self):
            for rule in getattr(own.type, "__metadata__", ()):
                rule(own.name, getattr(self, own.name))

    @property
    def settings(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def fingerprint(self, data: Dataset) -> str:
        return fingerprint(type(self).__name__, self.settings | {"store": None}, data.fingerprint())

    @property
    @abstractmethod
    def name(self) -> str:
        """As `--method` takes it."""

    @property
    def preparation(self) -> Preparation:
        return Preparation()

    @property
    def columns(self) -> dict[str, View]:
        """Views that are added to the others, be those given or chosen."""
        return {}

    @property
    def takes_answers(self) -> bool:
        """Whether its features are scores, fitted to weighted rows, which checked rows can correct."""
        return False

    @property
    def takes_descriptions(self) -> bool:
        return False

    @property
    def share_advice(self) -> str | None:
        """What to do about odd class shares, or None if the user has given them."""
        return "try the default method, TFR"

    @abstractmethod
    def plan(self, data: Dataset, resources: Resources) -> Plan:
        """How the fit will run. Refuses one that cannot."""

    @abstractmethod
    def learn(self, data: Dataset, features: Features, plan: Plan) -> Learned: ...

    def unadapted(self) -> "Method | None":
        """What it is compared with, unless that is the linear SVM."""
        return None

    @property
    def shared_settings(self) -> object:
        """Those on which the blocks of `build_shared` depend."""
        return None

    def build_shared(self, data: Dataset, features: Features, plan: Plan) -> None:  # noqa: B027
        """Has the workers make the blocks that `learn` will look for, which a sweep's trials share."""


def kernel_shares(kernels: Sequence[Kernel], weights: Array) -> dict[str, float]:
    """By name, adding up to 1. Where each class has its own weights, they are summed."""
    weights, shares = np.atleast_2d(weights).sum(axis=0), Counter[str]()
    for kernel, share in zip(kernels, (weights / (weights.sum() or 1)).tolist(), strict=True):
        shares[kernel.name] += share
    return dict(shares)

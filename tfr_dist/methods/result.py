"""What a fit gives."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from tfr_dist.evaluation.guesses import Guesses
from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Kernel
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.methods.copies import FittedRows
from tfr_dist.methods.heads import Head
from tfr_dist.numerics.arrays import Array

if TYPE_CHECKING:
    from tfr_dist.methods.base import Adapter
    from tfr_dist.methods.findings import Findings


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
    """What a method hands to the pipeline."""

    feature_map: FeatureMap
    head: Head
    embedding: Array  # of every fitted row, the source's first
    notes: list[str] = field(default_factory=list)
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    of_empty: Array | None = None  # as Predictor has it


@dataclass(frozen=True)
class Candidate:
    """A fitted model, and what it makes of the target. A checked row is certain of its label."""

    model: "Adapter"
    learned: Learned
    embedding: Array  # of every row that the user gave, the source's first
    guesses: Guesses
    is_empty: Array  # whether each target document is empty or has no known term
    to_check: Array  # positions in the target, the most useful first


@dataclass(frozen=True)
class FitResult:
    """The last two are None if no report was asked for."""

    adapted: Candidate
    rows: FittedRows
    features: Features  # of those rows, for as long as the store lasts
    unadapted: Candidate | None = None  # with the same views and the same checked rows
    findings: "Findings | None" = None


def kernel_shares(kernels: Sequence[Kernel], weights: Array) -> dict[str, float]:
    """By name, adding up to 1. Where each class has its own weights, they are summed."""
    weights, shares = np.atleast_2d(weights).sum(axis=0), Counter[str]()
    for kernel, share in zip(kernels, (weights / (weights.sum() or 1)).tolist(), strict=True):
        shares[kernel.name] += share
    return dict(shares)

"""How far the target lies from the source, judged by a ridge regression that tells their rows apart."""

from dataclasses import dataclass

import numpy as np

from tfr_dist.kernels.features import Features
from tfr_dist.methods.tfr.cautious import HeldOutRidge
from tfr_dist.methods.tfr.constants import (
    ALIKE_AUC,
    DISJOINT_VARIANCE,
    FAINT_SPREAD,
    FEW_ROWS,
    SHIFT_ROWS,
    SUPPORT_RAMP,
    TARGET_RIDGE,
    WEAK_HOMOPHILY,
)
from tfr_dist.numerics.arrays import Array, area_under_curve, centred
from tfr_dist.numerics.graphs import Neighbours, homophily, nearest_in
from tfr_dist.numerics.solvers import KernelOperator


@dataclass(frozen=True)
class Shift:
    scores: Array  # of a sample's rows, each left out in turn
    is_target: Array
    rows: Array  # those of the target, by position in it
    neighbours: Neighbours  # among these

    @classmethod
    def of(cls, kernel: KernelOperator, features: Features, target: Array, n_neighbors: int) -> "Shift":
        """`target` has those of its rows that count, by position among all rows."""
        sides = np.arange(features.layout.n_source), target
        rows = np.sort(np.concatenate([features.sample(side, SHIFT_ROWS) for side in sides]))
        is_target = rows >= features.layout.n_source
        ridge = HeldOutRidge.among(kernel, rows, TARGET_RIDGE)
        scores = ridge.predict(centred(is_target[:, None].astype(float)))[:, 0]
        among = ridge.block[np.ix_(is_target, is_target)]
        distances = among.diagonal() + among.diagonal()[:, None] - 2 * among
        return cls(
            scores, is_target, rows[is_target] - features.layout.n_source, nearest_in(distances, n_neighbors)
        )

    @property
    def _is_telling(self) -> bool:
        return bool(min(np.bincount(self.is_target, minlength=2)) >= FEW_ROWS and self.scores.std())

    @property
    def auc(self) -> float:
        return area_under_curve(self.scores, self.is_target) if self.is_target.any() else 0.5

    @property
    def likeness(self) -> float:
        """1 if the domains can hardly be told apart, and 0 if that is easy.

        Far under chance, their means have been made to coincide, as by scaling each alone, and prove nothing.
        """
        return float(np.interp(max(self.auc, self._is_telling * (1 - self.auc)), ALIKE_AUC, (1, 0)))

    def _homophily(self, labels: Array) -> float:
        return homophily(labels[self.rows], self.neighbours, labels[self.rows])

    def is_unrelated(self, spread: float, labels: Array) -> bool:
        """`spread` is that of the target's scores, as a share of the source's, and `labels` follow from them.

        Each sign alone is common: other templates part two domains, and other subtopics dim the scores.
        """
        if not (self._is_telling and spread < FAINT_SPREAD):
            return False
        explained = max(np.corrcoef(self.scores, self.is_target)[0, 1], 0) ** 2
        return bool(explained >= DISJOINT_VARIANCE and self._homophily(labels) < WEAK_HOMOPHILY)

    def support(self, labels: Array) -> float:
        """From 0 to 1: how fully the target's own groups bear these labels out."""
        return float(np.interp(self._homophily(labels), SUPPORT_RAMP, (0, 1))) if self._is_telling else 0

"""How far the target lies from the source, judged by a ridge regression that tells their rows apart."""

from dataclasses import dataclass

import numpy as np

from tfr_dist.kernels.banks.features import Features
from tfr_dist.methods.tfr.cautious import HeldOutRidge
from tfr_dist.methods.tfr.constants import (
    ALIKE_AUC,
    DISJOINT_VARIANCE,
    FAINT_SPREAD,
    FEW_ROWS,
    SHIFT_ROWS,
    TARGET_RIDGE,
)
from tfr_dist.numerics.arrays import Array, area_under_curve, centred
from tfr_dist.numerics.operators import KernelOperator


@dataclass(frozen=True)
class Shift:
    scores: Array  # of a sample's rows, each left out in turn
    is_target: Array

    @classmethod
    def of(cls, kernel: KernelOperator, features: Features, target: Array) -> "Shift":
        """`target` has those of its rows that count, by position among all rows."""
        sides = np.arange(features.layout.n_source), target
        rows = np.sort(np.concatenate([features.sample(side, SHIFT_ROWS) for side in sides]))
        is_target = rows >= features.layout.n_source
        ridge = HeldOutRidge.among(kernel, rows, TARGET_RIDGE)
        return cls(ridge.predict(centred(is_target[:, None].astype(float)))[:, 0], is_target)

    @property
    def auc(self) -> float:
        return area_under_curve(self.scores, self.is_target) if self.is_target.any() else 0.5

    @property
    def likeness(self) -> float:
        """1 if the domains can hardly be told apart, and 0 if that is easy.

        Far under chance, their means have been made to coincide, as by scaling each alone, and prove nothing.
        """
        is_telling = min(np.bincount(self.is_target, minlength=2)) >= FEW_ROWS
        return float(np.interp(max(self.auc, is_telling * (1 - self.auc)), ALIKE_AUC, (1, 0)))

    def is_unrelated(self, spread: float) -> bool:
        """`spread` is that of the target's class scores, as a share of the source's.

        Either sign alone is common: other templates part two domains, and other subtopics dim the scores.
        """
        if min(np.bincount(self.is_target, minlength=2)) < FEW_ROWS or not self.scores.std():
            return False
        explained = max(np.corrcoef(self.scores, self.is_target)[0, 1], 0) ** 2
        return bool(explained >= DISJOINT_VARIANCE and spread < FAINT_SPREAD)

"""From class scores to the target's labels: how far the target is trusted to show its own class shares."""

from dataclasses import dataclass

import numpy as np

from tfr_dist.arrays import UNKNOWN, Array
from tfr_dist.numerics.readouts import margins, softmax
from tfr_dist.transfer.shares import bias_for_shares

# Below this homophily, nearness says too little about the label for the target to correct a wrong share.
WEAK_HOMOPHILY = 0.47
MIXTURE_STEPS = 2
SHARE_STRENGTH = 0.8
# A row's margin, over its class's mean margin, at which it begins to count and at which it counts fully.
MARGIN_RAMP = (0.1, 0.4)


@dataclass(frozen=True)
class Labelling:
    labels: Array  # of the target rows
    weights: Array  # how much each counts in its class's mean
    bias: Array


@dataclass(frozen=True)
class LabellingRule:
    homophily: float
    known_shares: Array | None
    unadapted_shares: Array
    checked: Array  # for each target row, its class or UNKNOWN

    @property
    def is_weak(self) -> bool:
        return self.homophily < WEAK_HOMOPHILY

    @property
    def keeps_unadapted_shares(self) -> bool:
        return self.is_weak and self.known_shares is None

    def label(self, scores: Array) -> Labelling:
        if self.known_shares is not None:
            bias = bias_for_shares(scores, self.known_shares)
        else:
            strength = SHARE_STRENGTH * self.homophily**4
            shares = self.unadapted_shares if self.is_weak else mixture_shares(scores, strength)
            bias = bias_for_shares(scores, shares, firm=False)
        is_checked = self.checked != UNKNOWN
        labels = np.where(is_checked, self.checked, (scores + bias).argmax(axis=1))
        return Labelling(labels, np.where(is_checked, 1, _sureness(margins(scores + bias), labels)), bias)


def shares_of(scores: Array) -> Array:
    return np.bincount(scores.argmax(axis=1), minlength=scores.shape[1]) / len(scores)


def mixture_shares(scores: Array, strength: float) -> Array:
    """EM steps for equally wide, round Gaussians. `strength` tempers the pull of a class's own size."""
    size, n_classes = scores.shape
    fits, members = scores, np.eye(n_classes)[scores.argmax(axis=1)]
    total = np.square(scores).sum()
    for _ in range(MIXTURE_STEPS):
        sizes = members.sum(axis=0) + 1e-6
        means = members.T @ scores / sizes[:, None]
        lengths = np.square(means).sum(axis=1)
        variance = max(total - sizes @ lengths, 1e-12) / (size * (n_classes - 1))
        fits = (scores @ means.T - lengths / 2) / variance + strength * np.log(sizes)
        members = softmax(fits)
    return shares_of(fits)


def _sureness(margin: Array, labels: Array) -> Array:
    """Rows on the boundary are the likeliest errors, and would drag their class's mean toward it."""
    typical = np.bincount(labels, margin)[labels] / np.bincount(labels)[labels]
    return np.interp((margin + 1e-12) / (typical + 1e-12), MARGIN_RAMP, (0, 1))

"""The target's class shares: given or estimated, and the bias that makes scores yield them."""

from collections.abc import Mapping

import numpy as np
from scipy.special import softmax

from tfr_dist.errors import InputError
from tfr_dist.labels.spelling import finder
from tfr_dist.methods.tfr.constants import MIXTURE_STEPS
from tfr_dist.numerics.arrays import Array
from tfr_dist.settings import require_choice, require_number

MAX_SWEEPS = 200
# Scores this close, as a share of their range, differ by float32's rounding alone.
TIE_SHARE = 1e-6
EDGE_SHARE = 1e-3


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
        members = softmax(fits, axis=1)
    return shares_of(fits)


def resolve_prior(prior: object, classes: Array, labels: Array) -> Array | None:
    """The target's class shares, or None to let the fit find them."""
    if not isinstance(prior, Mapping):
        require_choice("target_prior, unless it maps classes to shares,", prior, ("auto", "source"))
        return None if prior == "auto" else np.bincount(labels) / len(labels)
    names = classes.tolist()
    places = list(map(finder(names), prior))
    if sorted(places) != list(range(len(names))):
        raise InputError(
            f"target_prior must give a share to each of the classes {names}, but names {list(prior)}."
        )
    for name, share in prior.items():
        require_number(f"The target_prior of {name!r}", share)
    shares = np.array([*prior.values()], dtype=np.float64)[np.argsort(places)]
    if abs(shares.sum() - 1) > 0.02:
        raise InputError(f"The shares in target_prior must sum to 1, but they sum to {shares.sum():g}.")
    return shares / shares.sum()


def bias_for_shares(scores: Array, shares: Array, *, firm: bool = True) -> Array:
    """Each class in turn takes the bias that wins it its count of rows, until all have theirs.

    A class without rows is shut out if the shares are `firm`. Otherwise new rows can still get it.
    """
    size, n_classes = scores.shape
    bias = np.zeros(n_classes)
    counts = np.diff(np.round(np.cumsum([0, *shares]) * size)).astype(int)
    reach = np.ptp(scores) + 1
    best, tops = scores.argmax(axis=1), scores.max(axis=1).astype(np.float64)
    for _ in range(MAX_SWEEPS):
        if np.abs(np.bincount(best, minlength=n_classes) - counts).max() <= size // 5000:
            break
        before = bias.copy()
        for label, count in enumerate(counts):
            # Only this class's own rows need another look at all the classes.
            rows, own = np.flatnonzero(best == label), scores[:, label]
            others = scores[rows] + np.where(np.arange(n_classes) == label, -np.inf, bias)
            best[rows], tops[rows] = others.argmax(axis=1), others.max(axis=1)
            needed = np.sort(tops - own)
            cut = _cut(needed, count, reach)
            if not firm and not needed[0] < cut < needed[-1]:
                edge = EDGE_SHARE * reach
                cut = (
                    min(bias[label], needed[0] - edge)
                    if cut < needed[0]
                    else max(bias[label], needed[-1] + edge)
                )
            bias[label] = cut
            best[own + cut > tops] = label
            np.maximum(tops, own + cut, out=tops)
        if np.allclose(before, bias, rtol=0, atol=1e-9):
            break
    return bias - bias.mean()


def _cut(ascending: Array, count: int, reach: float) -> float:
    """A threshold with about `count` values below it. Never on a tie, which rounding would decide."""
    padded = np.r_[ascending[0] - reach, ascending, ascending[-1] + reach]
    gaps = np.flatnonzero(np.diff(padded) > TIE_SHARE * reach)
    nearest = gaps[np.abs(gaps - count).argmin()]
    return float(padded[nearest : nearest + 2].mean())

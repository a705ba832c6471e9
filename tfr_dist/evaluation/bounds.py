"""What a random sample rules out, and at which of its sizes. See docs/explanation/audits.md."""

from itertools import count, takewhile

import numpy as np
from scipy.special import betaln, ndtri

from tfr_dist.numerics.arrays import Array

RISK = 0.05  # that an audit ever misleads
# Its shares at the planned size, at all the smaller checkpoints and at all the larger ones.
PLANNED, EARLIER, LATER = 0.68, 0.08, 0.24
LEAST_ROWS = 10


def checkpoints(plan: int, most: int) -> dict[int, float]:
    """The sizes, up to `most`, at which a sample may be judged, each with its share of the risk.

    They follow from the plan alone, so all their bounds hold at once, whichever a user stops at.
    """
    halves = (round(plan * share / 2**times) for times in count() for share in (0.75, 0.5))
    doubles = (plan * factor * 2**times for times in count() for factor in (2, 3))
    smaller = takewhile(lambda size: size > LEAST_ROWS, halves)
    larger = takewhile(lambda size: size <= most, doubles)
    risks = {plan: RISK * PLANNED}
    for share, sizes in ((EARLIER, [*smaller, *[LEAST_ROWS] * (plan > LEAST_ROWS)]), (LATER, larger)):
        risks |= {size: RISK * share / (step * (step + 1)) for step, size in enumerate(sizes, 1)}
    return {size: risks[size] for size in sorted(risks) if size <= most}


def are_too_few(hits: Array, sampled: Array, total: Array, size: Array, tail: float) -> Array:
    """Whether so few hits in a sample without replacement rule out that `size` rows have `total` of them.

    It sums the hypergeometric tail, for which SciPy takes a hundred times as long in a large population.
    """
    is_low = hits * size < sampled * total
    hits, sampled, total, size = (
        own[is_low][:, None] for own in np.broadcast_arrays(hits, sampled, total, size)
    )
    # Below the mean the terms fall fast, and those past six standard deviations are lost in rounding.
    fewer = np.maximum(hits - np.arange(10 + 6 * int(np.sqrt(hits.max(initial=0)))), 0)
    ratios = fewer * (size - total - sampled + fewer) / ((total - fewer + 1) * (sampled - fewer + 1))
    chance = np.exp(
        _log_ways(total, hits) + _log_ways(size - total, sampled - hits) - _log_ways(size, sampled)
    )
    is_low[is_low] = chance[:, 0] * (1 + np.maximum(ratios, 0).cumprod(axis=1).sum(axis=1)) <= tail
    return np.asarray(is_low)


def _log_ways(size: Array, chosen: Array) -> Array:
    ways = -np.log1p(size) - betaln(np.maximum(size - chosen, 0) + 1, np.maximum(chosen, 0) + 1)
    return np.where((chosen >= 0) & (chosen <= size), ways, -np.inf)


def most_hits(hits: Array, sampled: Array, size: Array, tail: float) -> Array:
    """The exact upper bound on the hits in a population, given those in a sample without replacement."""
    low, high = np.array(hits), size - (sampled - hits)
    while (low < high).any():
        middle = (low + high + 1) // 2
        is_out = are_too_few(hits, sampled, middle, size, tail)
        low, high = np.where(is_out, low, middle), np.where(is_out, np.maximum(low, middle - 1), high)
    return low


def highest_mean(sample: Array, unseen: Array | float, size: int, tail: float) -> Array:
    """For each column, an upper bound on the mean of `size` rows, any of which may be as high as `unseen`.

    It is that of a Bayesian bootstrap with one more row, of that height. The row counts in full while the
    sample has none like it, which gives the exact bound for rare events, and for less as it shows some.
    """
    mean, top = sample.mean(axis=0), np.maximum(sample.max(axis=0), unseen)
    room = np.maximum(top - mean, 1e-300)
    rows = np.vstack([(sample - mean) / room, np.ones_like(mean)])
    counts = np.ones_like(rows)
    counts[-1] = 1 / (1 + np.square(np.maximum(rows[:-1], 0)).sum(axis=0))
    # The tail is too thin for random draws. This is Barndorff-Nielsen's saddlepoint form of it.
    near, far, all_rows = np.full_like(mean, -20), np.full_like(mean, 10), counts.sum(axis=0)
    for _ in range(18):
        middle = (near + far) / 2
        weights = 1 / (np.exp(middle) + 1 - rows)
        weights *= all_rows / (counts * weights).sum(axis=0)
        root = np.sqrt(np.maximum(-2 * (counts * np.log(weights)).sum(axis=0), 1e-18))
        spread = np.sqrt(np.maximum((counts * np.square(weights - 1)).sum(axis=0), 1e-18))
        is_out = (root > 0.1) & (root + np.log(spread / root) / root > -ndtri(tail))
        near, far = np.where(is_out, middle, near), np.where(is_out, far, middle)
    margin = room * (counts * weights * rows).sum(axis=0) / all_rows
    return np.asarray(mean + margin * np.sqrt(1 - len(sample) / size))

"""A kernel term on centres of several rows, since a document can partly be recovered from its own vector."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Linear
from tfr_dist.kernels.maps import FeatureMap, KernelTerm, LinearTerm
from tfr_dist.numerics.arrays import Array, centred
from tfr_dist.runtime.shards import ShardedMatrix
from tfr_dist.runtime.store import BlockStore

FEWEST_ROWS = 5  # to a centre
MOST_CENTRES, SAMPLE_ROWS = 512, 4000
RIDGE = 1e-2  # for columns of length 1
POWER_STEPS = 5


def without_own_rows(feature_map: FeatureMap, features: Features) -> tuple[FeatureMap, Array]:
    """The nearest such map, and what it adds to the features of each training row. Its views are dense."""
    curved = [term for term in feature_map.terms if isinstance(term, KernelTerm)]
    linear_terms = tuple(term for term in feature_map.terms if not isinstance(term, KernelTerm))
    found = replace(feature_map, terms=linear_terms)
    change = np.zeros((features.layout.size, len(feature_map.offset)))
    sample = features.sample(np.arange(features.layout.size), SAMPLE_ROWS)
    for term in curved:
        view = str(term.kernels[0].view)
        rows = features.views[view].take(features.workspace, sample).astype(np.float64)
        own, linear = _refitted(term, view, rows[np.argsort(features.ranks[sample])])
        found = replace(found, terms=(*found.terms, own)).plus(linear)
        new = FeatureMap((own,), 0 * linear.offset).plus(linear)
        tasks = [partial(_difference, new, term, features.views[view], at) for at in features.layout.shards]
        change += np.concatenate(features.workspace.map(None, tasks))
    return found, change


def _difference(
    new: FeatureMap, old: KernelTerm, matrix: ShardedMatrix, shard: int, store: BlockStore
) -> Array:
    views = {str(old.kernels[0].view): matrix.read(store, shard)}
    return new.apply(views) - old.apply(views)


def _refitted(term: KernelTerm, view: str, rows: Array) -> tuple[KernelTerm, FeatureMap]:
    """By least squares on these rows, with a linear part."""
    centres = np.array(_centres(rows, max(FEWEST_ROWS, len(rows) // MOST_CENTRES)))
    wanted = term.apply({view: rows})
    term = replace(term, anchors=centres, coefficients=np.eye(len(centres))[None])
    columns = np.c_[term.apply({view: rows}), rows]
    scales = np.maximum(np.linalg.norm(centred(columns), axis=0), 1e-6 * np.abs(columns).max() + 1e-30)
    scaled = centred(columns) / scales
    system = scaled.T @ scaled + RIDGE * np.eye(len(scales))
    solved = linalg.solve(system, scaled.T @ wanted, assume_a="pos") / scales[:, None]
    linear = LinearTerm(Linear(view=view), solved[len(centres) :])
    offset = wanted.mean(axis=0) - columns.mean(axis=0) @ solved
    return replace(term, coefficients=solved[None, : len(centres)]), FeatureMap((linear,), offset)


def _centres(rows: Array, fewest: int) -> list[Array]:
    """The rows are halved along their main direction, again and again. k-means would leave some alone."""
    if len(rows) < 2 * fewest:
        return [rows.mean(axis=0)]
    own = centred(rows)
    along = own @ own[0]
    for _ in range(POWER_STEPS):
        along = own @ (own.T @ along) / (np.linalg.norm(along) or 1)
    halves = np.array_split(np.argsort(along, kind="stable"), 2)
    return [centre for half in halves for centre in _centres(rows[np.sort(half)], fewest)]

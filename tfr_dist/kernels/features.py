"""Every view of the training rows, and the few statistics that kernels need of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from tfr_dist.errors import InputError
from tfr_dist.kernels.formulas import Base, Linear, Views
from tfr_dist.kernels.maps import FeatureMap, LinearTerm
from tfr_dist.numerics.arrays import Array, Matrix, squared_norms, stack_columns
from tfr_dist.runtime.records import fingerprint
from tfr_dist.runtime.shards import Layout, ShardedMatrix, given_rows
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Workspace


@dataclass(frozen=True)
class ViewStatistics:
    mean: Array
    scatter: float  # the sum of squared distances to the mean
    norms: Array  # squared, of each row
    signatures: Array  # a random projection of each row
    n_bytes: int  # as an operator holds the rows

    @property
    def spread(self) -> float:
        """r^2, half the mean squared distance between rows. Eight digits, so that no sharding changes it."""
        return float(f"{self.scatter / len(self.norms):.7e}")


@dataclass(frozen=True)
class Features:
    workspace: Workspace
    views: Mapping[str, ShardedMatrix]
    seed: int
    _summaries: dict[ShardedMatrix, ViewStatistics] = field(default_factory=dict)

    @property
    def layout(self) -> Layout:
        return next(iter(self.views.values())).layout

    def matrix(self, base: Base) -> ShardedMatrix:
        matrix = self.views[str(base.view)]
        if base.columns is not None and max(base.columns) >= matrix.width:
            raise InputError(
                f"A kernel asks for column {max(base.columns)}, but the view {base.view!r} has only "
                f"{matrix.width}, counted from 0."
            )
        return replace(matrix, columns=base.columns)

    def summary(self, base: Base) -> ViewStatistics:
        matrix = self.matrix(base)
        if matrix not in self._summaries:
            tasks = [partial(_summarise, matrix, shard) for shard in self.layout.shards]
            self._summaries[matrix] = self.workspace.reduce(None, tasks, _merge_summaries)
        return self._summaries[matrix]

    def mapped(self, function: Callable[[Views], Array]) -> Array:
        """Its values for every row, from a task for each shard."""
        tasks = [partial(_mapped_shard, self.views, shard) for shard in self.layout.shards]
        return np.concatenate(self.workspace.map(None, tasks, function))

    def empty_rows(self) -> Array:
        """Whether each row is zero in every view."""
        return np.all([self.summary(Base(view)).norms == 0 for view in self.views], axis=0)

    @cached_property
    def ranks(self) -> Array:
        """A random order that follows the rows' content, so that shuffled input gives the same samples."""
        signatures = self.summary(Base(next(iter(self.views)))).signatures
        bits = signatures.astype(np.float32).view(np.uint32).astype(np.uint64)
        bits[self.layout.n_source :] |= np.uint64(2**63)
        order = np.argsort(bits, kind="stable")
        # Equal rows are told apart by their turn, or a sample would take all of them or none.
        turn = np.arange(len(bits)) - np.searchsorted(bits[order], bits[order])
        keys = np.empty_like(bits)
        keys[order] = _scramble(_scramble(bits[order] + np.uint64(self.seed)) + turn.astype(np.uint64))
        return np.argsort(np.argsort(keys, kind="stable"))

    def sample(self, rows: Array, count: int) -> Array:
        """Up to `count` of `rows`, in ascending order."""
        return np.sort(rows[np.argsort(self.ranks[rows])[:count]])

    def take(self, rows: Array) -> dict[str, Matrix]:
        """Some rows, in ascending order, on the driver and in float64."""
        return {name: view.take(self.workspace, rows).astype(np.float64) for name, view in self.views.items()}

    def subset(self, rows: Array, block_rows: int) -> "Features":
        """Some rows, in ascending order, as a small problem for the driver alone."""
        n_source = int(np.searchsorted(rows, self.layout.n_source))
        layout = Layout.even(n_source, len(rows) - n_source, block_rows)
        workspace = self.workspace.on_driver().cached()
        views = {}
        for view, matrix in self.views.items():
            taken = matrix.take(self.workspace, rows)
            views[view] = ShardedMatrix(f"features/{fingerprint(matrix, rows, layout)}", layout, matrix.width)
            views[view].build(
                workspace, None, [partial(given_rows, taken[layout.rows(s)]) for s in layout.shards]
            )
        return Features(workspace, views, self.seed)


def _scramble(keys: Array) -> Array:
    """The SplitMix64 mixing function."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def _mapped_shard(
    matrices: Mapping[str, ShardedMatrix], shard: int, store: BlockStore, function: Callable[[Views], Array]
) -> Array:
    return function({name: matrix.read(store, shard) for name, matrix in matrices.items()})


def _summarise(matrix: ShardedMatrix, shard: int, store: BlockStore) -> ViewStatistics:
    rows = matrix.read(store, shard).astype(np.float64, copy=False)
    mean, norms = np.asarray(rows.sum(axis=0)).ravel() / rows.shape[0], squared_norms(rows)
    if sparse.issparse(rows):
        scatter = max(0.0, norms.sum() - len(norms) * (mean @ mean))
    else:
        scatter = squared_norms(rows - mean).sum()
    signatures = rows @ np.random.default_rng(0).standard_normal(len(mean))
    return ViewStatistics(mean, float(scatter), norms, signatures, 8 * rows.size)


def _merge_summaries(parts: list[ViewStatistics]) -> ViewStatistics:
    mean = np.average([part.mean for part in parts], axis=0, weights=[len(part.norms) for part in parts])
    return ViewStatistics(
        mean,
        sum(part.scatter + len(part.norms) * float(np.square(part.mean - mean).sum()) for part in parts),
        np.concatenate([part.norms for part in parts]),
        np.concatenate([part.signatures for part in parts]),
        sum(part.n_bytes for part in parts),
    )


@dataclass(frozen=True)
class TrainingRows:
    """Every training row on the driver, the source's first."""

    views: dict[str, Matrix]
    labels: Array

    @classmethod
    def of(cls, features: Features, labels: Array) -> "TrainingRows":
        return cls(features.take(np.arange(features.layout.size)), labels)

    @cached_property
    def rows(self) -> Matrix:
        return stack_columns(list(self.views.values()))

    @property
    def size(self) -> int:
        return int(next(iter(self.views.values())).shape[0])

    @property
    def n_source(self) -> int:
        return len(self.labels)

    @property
    def mean_difference(self) -> Array:
        """e: its product with the rows is the source's mean less the target's."""
        n_target = self.size - self.n_source
        return np.r_[np.full(self.n_source, 1 / self.n_source), np.full(n_target, -1 / n_target)]

    def linear_map(self, weights: Array, centre: Array | None = None) -> FeatureMap:
        """x -> (x - centre) weights. Data with no direction at all gets one feature of zeros."""
        weights = weights if weights.shape[1] else np.zeros((len(weights), 1))
        parts = np.split(weights, np.cumsum([rows.shape[1] for rows in self.views.values()])[:-1])
        terms = tuple(
            LinearTerm(Linear(view=view), part) for view, part in zip(self.views, parts, strict=True)
        )
        return FeatureMap(terms, np.zeros(weights.shape[1]) if centre is None else -centre @ weights)

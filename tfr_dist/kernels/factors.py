"""Kernels as C F G F' C, where C centres, F has a row for each training row, and G is a matrix or a number.

F lies in the store, shard by shard. The plan says whether the driver or the workers hold it in memory too.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, pairwise, starmap
from typing import Any

import numpy as np
from scipy import sparse

from tfr_dist.kernels.formulas import PAIR_FIELDS, Kernel, Pairs
from tfr_dist.numerics.arrays import Array, Matrix, centred, sparse_inner, stack_rows, to_dense
from tfr_dist.numerics.solvers import ALL, FEW_COLUMNS, Rows, placed, thin_product
from tfr_dist.runtime.executors import Threads
from tfr_dist.runtime.shards import Layout, ShardedMatrix
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import FAN_IN, Workspace

# The driver's threads share out this many pieces on any machine, so that sums are rounded alike.
DRIVER_PIECES, LEAST_RUN_ENTRIES = 4, 2**17
SAMPLED_ENTRIES = 61  # one in so many shows where to cut
# A part's product should take much longer than its task's messages, and its rows should fit a small worker.
FEWEST_PART_ROWS, MOST_PART_ROWS = 2**13, 2**18
DIAGONAL_ROWS = 1000  # of a part, from which a dense feature's spread is judged
MOST_DENSITY = 0.02  # of features that count as rare, as terms do

Strips = Iterator[tuple[int, slice, Matrix]]  # a factor's position, some rows, and F on them
Sent = tuple[list[list[Array]], Array]  # for each group its factors' weights, and the offset
Handle = Any


@dataclass(frozen=True)
class ExactFeatures:
    """The linear kernel's F is the data itself: a product costs two passes over it, and nothing N x N."""

    matrix: ShardedMatrix

    @property
    def layout(self) -> Layout:
        return self.matrix.layout

    def only(self, positions: list[int]) -> "ExactFeatures":
        return self

    def strips(self, store: BlockStore, shard: int) -> Strips:
        rows = self.matrix.read(store, shard)
        # In float32, an offset that all rows share would cancel the digits of a product.
        yield 0, slice(0, None), rows if sparse.issparse(rows) else rows.astype(np.float64, copy=False)


@dataclass(frozen=True)
class Panel:
    """One base block between all rows and the landmarks. Each kernel maps it to an F of its own."""

    name: str
    layout: Layout
    kernels: tuple[Kernel, ...]
    spread: float

    def only(self, positions: list[int]) -> "Panel":
        return replace(self, kernels=tuple(self.kernels[position] for position in positions))

    def strips(self, store: BlockStore, shard: int) -> Strips:
        pairs = Pairs(**store.read(f"{self.name}/{shard}", PAIR_FIELDS), spread=self.spread)
        for rows, strip in pairs.strips():
            for position, kernel in enumerate(self.kernels):
                yield position, rows, kernel.shifted(strip)


Factors = ExactFeatures | Panel


@dataclass(frozen=True)
class Part:
    """Factors on a run of shards. They are read from the store for each product, unless one is held."""

    factors: Factors
    shards: Sequence[int]
    store: BlockStore
    held: Matrix = None

    def __sizeof__(self) -> int:
        """Dask places a task beside its largest input, and cannot itself tell the size of this one."""
        if sparse.issparse(rows := self.held):
            return rows.data.nbytes + rows.indices.nbytes
        return 0 if rows is None else rows.nbytes

    def strips(self) -> Strips:
        if self.held is not None:
            yield 0, slice(None), self.held
            return
        bounds = self.factors.layout.bounds
        for shard in self.shards:
            for position, rows, values in self.factors.strips(self.store, shard):
                start = bounds[shard] - bounds[self.shards[0]] + rows.start
                yield position, slice(start, start + values.shape[0]), values

    def sums(self, of_strip: Callable[[int, slice, Matrix], Array]) -> list[Array]:
        """For each factor, over its strips."""
        totals: dict[int, Array] = {}
        for position, rows, values in self.strips():
            own = of_strip(position, rows, values)
            totals[position] = np.add(totals[position], own, dtype=np.float64) if position in totals else own
        return list(totals.values())

    def project(self, vectors: Matrix) -> list[Array]:
        """F' V for each factor."""
        if sparse.issparse(vectors):
            return self.sums(lambda _, rows, values: to_dense(vectors[rows].T @ values).T)
        return self.sums(lambda _, rows, values: thin_product(values.T, vectors[rows]))

    def expand(self, weights: Sequence[Array] | Array) -> Array:
        """F W for each factor."""
        bounds = self.factors.layout.bounds
        height = bounds[self.shards[-1] + 1] - bounds[self.shards[0]]
        products = np.empty((len(weights), height, weights[0].shape[1]))
        for position, rows, values in self.strips():
            products[position, rows] = thin_product(values, weights[position])
        return products


def project(workspace: Workspace, factors: Factors, vectors: Array) -> Array:
    """F' V for each factor, from float64 partial sums that the workers reduce as a tree."""
    layout = factors.layout
    tasks = [partial(_project_shard, factors, shard, vectors[layout.rows(shard)]) for shard in layout.shards]
    return workspace.reduce(None, tasks, sum)


def expand(workspace: Workspace, factors: Factors, weights: Sequence[Array] | Array) -> Array:
    """F W for each factor."""
    tasks = [partial(_expand_shard, factors, shard) for shard in factors.layout.shards]
    return np.concatenate(workspace.map(None, tasks, weights), axis=1)


def _project_shard(factors: Factors, shard: int, vectors: Array, store: BlockStore) -> Array:
    return np.stack(Part(factors, [shard], store).project(vectors), dtype=np.float64)


def _expand_shard(factors: Factors, shard: int, store: BlockStore, weights: Sequence[Array] | Array) -> Array:
    return Part(factors, [shard], store).expand(weights)


def _read(factor: Factors, store: BlockStore, *shards: int) -> Matrix:
    return stack_rows([values for shard in shards for _, _, values in factor.strips(store, shard)])


@dataclass(frozen=True)
class Group:
    """Kernels that one pass serves."""

    members: list[int]  # their positions in the bank
    factors: Factors
    middles: list[Array]
    landmarks: Matrix | None = None  # of a panel

    def only(self, chosen: Collection[int]) -> "Group":
        at = [position for position, member in enumerate(self.members) if member in chosen]
        members, middles = [self.members[i] for i in at], [self.middles[i] for i in at]
        return Group(members, self.factors.only(at), middles, self.landmarks)

    def through_middles(self, projected: Array) -> list[Array]:
        return list(map(_times, self.middles, projected))

    def products(self, workspace: Workspace, vectors: Array) -> Array:
        """F G F' V for each kernel, from the store."""
        projected = project(workspace, self.factors, vectors)
        return expand(workspace, self.factors, self.through_middles(projected))


@dataclass(frozen=True)
class ColumnRuns:
    """A sparse F on the driver, in runs of columns that threads share out. A last row holds the mean."""

    runs: list[Matrix]

    @classmethod
    def of(cls, shards: list[Matrix], mean: Array) -> "ColumnRuns":
        count = int(np.clip(sum(own.nnz for own in shards) // LEAST_RUN_ENTRIES, 1, DRIVER_PIECES))
        sample = np.concatenate([[0], *(own.indices[::SAMPLED_ENTRIES] for own in shards)])
        cuts = np.quantile(sample, np.arange(1, count) / count).astype(int)
        parts = [*shards, sparse.csr_array(mean[None].astype(shards[0].dtype))]
        spans = list(starmap(slice, pairwise([0, *cuts, len(mean)])))
        return cls(_on_threads(lambda span: stack_rows([part[:, span] for part in parts]), spans))

    def project(self, vectors: Array) -> Array:
        """F' V"""
        vectors = np.pad(vectors, ((0, 1), (0, 0)))
        found = _on_threads(lambda run: thin_product(run.T, vectors), self.runs)
        return np.concatenate(found, dtype=np.float64)

    def times(self, vectors: Array, given: Rows, wanted: Rows) -> Array:
        """(C F F' C)[wanted, given] V, which reads no other rows."""
        every = np.arange(self.runs[0].shape[0])
        left, right = (np.r_[every[:-1][rows], every[-1]] for rows in (wanted, given))
        count = vectors.shape[1]
        # SciPy's loop takes four columns at a time, and any that are left over cost more than padding does.
        padded = np.zeros((len(right), count + -count % 4 * (count > FEW_COLUMNS)), self.runs[0].dtype)
        padded[:-1, :count], padded[-1, :count] = vectors, -vectors.sum(axis=0)

        def through(run: Matrix) -> Array:
            own = run if len(right) == len(every) else run[right]
            return thin_product(own if wanted is given else run[left], thin_product(own.T, padded))

        first, *others = _on_threads(through, self.runs)
        total = sum(others, first)[:, :count]
        return np.subtract(total[:-1], total[-1], dtype=np.float64)


def _on_threads(task: Callable[[Any], Any], pieces: list[Any]) -> list[Any]:
    return Threads().hold([(task, piece) for piece in pieces]) if pieces[1:] else [task(*pieces)]


@dataclass(frozen=True)
class FactoredKernel:
    """The sum of the groups' kernels, wherever their factors are."""

    workspace: Workspace
    groups: list[Group]
    held: list[ColumnRuns | Array | None]  # for each group its F, if the driver has that
    features: "PartedFeatures | None" = None

    def times(self, vectors: Array, given: Rows = ALL, wanted: Rows = ALL) -> Array:
        products = []
        for group, held in zip(self.groups, self.held, strict=True):
            if isinstance(held, ColumnRuns):
                products.append(group.middles[0] * held.times(vectors, given, wanted))
                continue
            whole = centred(placed(vectors, given, group.factors.layout.size))
            if held is None:
                product = group.products(self.workspace, whole).sum(axis=0)
            else:
                product = thin_product(held, _times(group.middles[0], thin_product(held.T, whole)))
            products.append(centred(product.astype(np.float64, copy=False))[wanted])
        return sum(products[1:], products[0])

    def block(self, rows: Array) -> Array:
        total = np.zeros((len(rows), len(rows)))
        for group in self.groups:
            for position, middle in enumerate(group.middles):
                read = partial(_read, group.factors.only([position]))
                if sparse.issparse(factor := group.factors.layout.fetch(self.workspace, rows, read)):
                    total += middle * sparse_inner(factor, factor)
                else:
                    factor = centred(factor.astype(np.float64))
                    total += np.dot(factor, middle) @ factor.T
        return total


def on_driver(workspace: Workspace, factor: Factors, mean: Array) -> ColumnRuns | Array:
    """One factor. BLAS has its own threads, so a dense one stays whole, and its `mean` is not needed."""
    tasks = [partial(_load, factor, [shard], True) for shard in factor.layout.shards]
    shards = [part.held for part in workspace.on_driver().map(None, tasks)]
    return ColumnRuns.of(shards, mean) if sparse.issparse(shards[0]) else stack_rows(shards)


@dataclass(frozen=True)
class PartedFactors:
    parts: list[Handle]
    means: list[Array]  # of each factor's rows
    dtype: np.dtype
    density: float


class Partition:
    """Each part has a home. Left to itself, Dask soon copies one, and then queues two at one worker."""

    def __init__(self, workspace: Workspace, layout: Layout, slots: int) -> None:
        # As many for each slot, or the last would keep the others waiting.
        count = min(slots * -(-layout.size // (slots * MOST_PART_ROWS)), -(-layout.size // FEWEST_PART_ROWS))
        self.runs = [run.tolist() for run in np.array_split(layout.shards, min(count, len(layout.shards)))]
        self.spans = [slice(layout.bounds[run[0]], layout.bounds[run[-1] + 1]) for run in self.runs]
        self.workspace, self.homes = workspace, workspace.executor.homes(len(self.runs))

    def at_home(self, calls: Sequence[tuple[Any, ...]]) -> list[Handle]:
        return self.workspace.executor.hold(calls, self.homes)

    def fetched(self, start: Callable[[], list[Handle]]) -> list[Any]:
        return self.workspace.repairing(lambda: self.workspace.executor.fetch(start()))

    def load(self, factors: Factors, is_held: bool) -> PartedFactors:
        def attempt() -> PartedFactors:
            store = self.workspace.store
            parts = self.at_home([(partial(_load, factors, run, is_held, store),) for run in self.runs])
            found = self.workspace.executor.fetch(self.at_home([(_describe, part) for part in parts]))
            sums, dtypes, entries = zip(*found, strict=True)
            means = np.sum(sums, axis=0) / factors.layout.size
            return PartedFactors(
                parts, [*means], dtypes[0], sum(entries) / (factors.layout.size * means.size)
            )

        return self.workspace.repairing(attempt)


def _load(factors: Factors, shards: list[int], is_held: bool, store: BlockStore) -> Part:
    return Part(factors, shards, store, _read(factors, store, *shards) if is_held else None)


def _describe(part: Part) -> tuple[list[Array], np.dtype, int]:
    """Its column sums, its type and its number of entries."""
    kinds = []

    def column_sums(position: int, rows: slice, values: Matrix) -> Array:
        kinds.append((values.dtype, values.size))
        return np.asarray(values.sum(axis=0, dtype=np.float64)).ravel()

    return part.sums(column_sums), kinds[0][0], sum(entries for _, entries in kinds)


@dataclass(frozen=True)
class _Loss:
    matrix: Matrix
    rows: list[Handle]  # each part's; without links, only its own columns
    has_links: bool
    diagonal: Array


@dataclass
class PartedFeatures:
    """The features C F R of each kernel, where R R' = G, and then a column of ones.

    Each part's rows stay where they are, so the driver's share of an iteration does not grow with the rows.
    """

    partition: Partition
    groups: list[PartedFactors]
    roots: list[Array]
    _losses: list[_Loss] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.are_rare = all(group.density < MOST_DENSITY for group in self.groups)
        self._means = [mean for group in self.groups for mean in group.means]
        self._parts = [list(own) for own in zip(*(group.parts for group in self.groups), strict=True)]
        self._spans = list(zip(self._parts, self.partition.spans, strict=True))
        self._hold, self._at_home = self.partition.workspace.executor.hold, self.partition.at_home

    def factor_weights(self, weights: Array) -> tuple[list[Array], Array]:
        """For each factor as it is stored, its weights. With the offset that centres them."""
        pairs = zip(self.roots, self._means, strict=True)
        ends = np.cumsum([root.shape[1] if root.ndim else len(mean) for root, mean in pairs])
        found = list(map(_times, self.roots, np.split(weights, ends)))
        return found, weights[-1] - sum(map(np.matmul, self._means, found))

    def times(self, weights: Array) -> Array:
        return np.concatenate(self.partition.fetched(lambda: self._scores(self._sent(weights))))

    def transposed_times(self, vectors: Matrix) -> Array:
        return self._gathered(
            lambda: [(partial(_project, vectors[span]), part) for part, span in self._spans]
        )

    def normal_diagonal(self, matrix: Matrix) -> Array:
        return self._loss_of(matrix).diagonal

    def normal_times(self, matrix: Matrix, weights: Array) -> Array:
        """In one round trip."""
        loss = self._loss_of(matrix)

        def calls() -> list[tuple[Any, ...]]:
            sent = self._sent(weights)
            task, given = (_weigh, self._scores(sent)) if loss.has_links else (_weigh_alone, sent)
            return [(task, *own, given) for own in zip(self._parts, loss.rows, strict=True)]

        return self._gathered(calls)

    def _sent(self, weights: Array) -> Handle:
        """As a task's result it can be made again when its worker dies; scattered, it could not."""
        found, offset = self.factor_weights(weights)
        each = iter(found)
        by_group = [
            [own.astype(group.dtype, copy=False) for own in islice(each, len(group.means))]
            for group in self.groups
        ]
        return self._hold([(partial(_beside, (by_group, offset)),)])[0]

    def _scores(self, sent: Handle) -> list[Handle]:
        return self._at_home([(_expand, part, sent) for part in self._parts])

    def _gathered(self, calls: Callable[[], list[tuple[Any, ...]]]) -> Array:
        """The features' transpose times V, from calls that each end in `_project`."""

        def tree() -> list[Handle]:
            level = self._at_home(calls())
            while len(level) > FAN_IN:
                level = self._hold([(_added, level[at : at + FAN_IN]) for at in range(0, len(level), FAN_IN)])
            return level

        *projected, total = _added(self.partition.fetched(tree))
        # By columns, as NumPy is slow along rows of a few numbers.
        columns = [
            _times(root.T, own - np.outer(total, mean).T).T
            for root, own, mean in zip(self.roots, projected, self._means, strict=True)
        ]
        return np.hstack([*columns, total[:, None]]).T

    def _loss_of(self, matrix: Matrix) -> _Loss:
        """Most solves share theirs with one of the last two."""
        if loss := next((own for own in self._losses if own.matrix is matrix), None):
            return loss
        weights, spreads = matrix.diagonal(), partial(_spreads, self.roots, self._means)
        has_links = matrix.count_nonzero() > np.count_nonzero(weights)
        blocks = [(matrix[span] if has_links else matrix[span, span], part) for part, span in self._spans]
        rows = self._at_home([(partial(_beside, block), part) for block, part in blocks])
        diagonals = self.partition.fetched(
            lambda: self._at_home([(partial(spreads, weights[span]), part) for part, span in self._spans])
        )
        self._losses = [*self._losses[-1:], _Loss(matrix, rows, has_links, np.sum(diagonals, axis=0))]
        return self._losses[-1]


def _times(root: Array, vectors: Array) -> Array:
    return root @ vectors if root.ndim else root * vectors


def _expand(parts: list[Part], sent: Sent) -> Array:
    by_group, offset = sent
    return sum((own for products in map(Part.expand, parts, by_group) for own in products), offset)


def _project(vectors: Matrix, parts: list[Part]) -> list[Array]:
    """F' V for each factor, and then V's column sums."""
    return [*(own for part in parts for own in part.project(vectors)), np.asarray(vectors.sum(axis=0))]


def _weigh(parts: list[Part], loss: Matrix, scores: list[Array]) -> list[Array]:
    return _project(loss @ np.concatenate(scores), parts)


def _weigh_alone(parts: list[Part], loss: Matrix, sent: Sent) -> list[Array]:
    return _weigh(parts, loss, [_expand(parts, sent)])


def _added(projections: list[list[Array]]) -> list[Array]:
    return [sum(own[1:], own[0].astype(np.float64)) for own in zip(*projections, strict=True)]


def _spreads(roots: list[Array], means: list[Array], weights: Array, parts: list[Part]) -> Array:
    """Each feature's weighted sum of squares: for dense ones, as a sample has it."""
    found: list[Array] = []

    def of_strip(position: int, rows: slice, values: Matrix) -> Array:
        root, mean, own = roots[len(found) + position], means[len(found) + position], weights[rows]
        if sparse.issparse(values):
            squares, sums = (thin_product(each.T, own[:, None])[:, 0] for each in (values.power(2), values))
            return root**2 * np.maximum(squares - 2 * mean * sums + mean**2 * own.sum(), 0)
        sample = np.dot(values[:: -(-len(weights) // DIAGONAL_ROWS)] - mean, root)
        return own.sum() * np.square(sample).mean(axis=0)

    for part in parts:
        found += part.sums(of_strip)
    return np.concatenate([*found, [weights.sum()]])


def _beside(value: Any, *parts: list[Part]) -> Any:
    """The parts only draw the task to their worker, if that is not their home."""
    return value

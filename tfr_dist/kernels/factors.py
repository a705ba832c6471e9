"""x"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Kernel, Pairs
from tfr_dist.kernels.maps import LinearTerm
from tfr_dist.numerics import solvers
from tfr_dist.numerics.arrays import Array, Matrix, stack_rows, to_dense
from tfr_dist.numerics.solvers import IterativeSolver, LowRank, Solution, column_dots, ratio, thin_product
from tfr_dist.runtime.shards import Layout, ShardedMatrix
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import FAN_IN, Workspace

# A factor's position, some of a shard's rows, and F on them.
Strips = Iterator[tuple[int, slice, Matrix]]

# A part's product should take much longer than its task's messages, and its rows should fit a small worker.
FEWEST_PART_ROWS, MOST_PART_ROWS = 2**13, 2**18
DIAGONAL_ROWS = 1000  # of a part, from which a dense feature's spread is judged
MOST_DENSITY = 0.02  # of features that count as rare, as terms do
Handle = Any


@dataclass(frozen=True)
class ExactFeatures:
    """The linear kernel's F is the data itself: a product costs two passes over it, and nothing N x N."""

    matrix: ShardedMatrix

    def __len__(self) -> int:
        return 1

    @property
    def layout(self) -> Layout:
        return self.matrix.layout

    def only(self, positions: list[int]) -> "ExactFeatures":
        return self

    def strips(self, store: BlockStore, shard: int) -> Strips:
        rows = self.matrix.read(store, shard)
        # In float32, an offset that all rows share would cancel the digits of a product.
        yield 0, slice(None), rows if sparse.issparse(rows) else rows.astype(np.float64, copy=False)


@dataclass(frozen=True)
class Panel:
    """One base block between all rows and the landmarks. Each kernel maps it to an F of its own."""

    name: str
    layout: Layout
    kernels: tuple[Kernel, ...]
    spread: float

    def __len__(self) -> int:
        return len(self.kernels)

    def only(self, positions: list[int]) -> "Panel":
        return replace(self, kernels=tuple(self.kernels[position] for position in positions))

    def strips(self, store: BlockStore, shard: int) -> Strips:
        record = store.read(f"{self.name}/{shard}", ("base", "left_norms", "right_norms"))
        pairs = Pairs(record["base"], record["left_norms"], record["right_norms"], self.spread)
        for rows, strip in pairs.strips():
            for position, kernel in enumerate(self.kernels):
                yield position, rows, kernel.shifted(strip)


Factors = ExactFeatures | Panel


def project(workspace: Workspace, factors: Factors, vectors: Array) -> Array:
    """F_m' V for each factor, from float64 partial sums that the workers reduce as a tree."""
    layout = factors.layout
    tasks = [partial(_project, factors, shard, vectors[layout.rows(shard)]) for shard in layout.shards]
    return workspace.reduce(None, tasks, sum)


def expand(workspace: Workspace, factors: Factors, weights: Array) -> Array:
    """F_m W_m for each factor."""
    tasks = [partial(_expand, factors, shard) for shard in factors.layout.shards]
    return np.concatenate(workspace.map(None, tasks, weights), axis=1)


def gather(workspace: Workspace, factor: Factors) -> Matrix:
    """One factor, in the driver's memory."""
    tasks = [partial(stacked, factor, [shard]) for shard in factor.layout.shards]
    return stack_rows(workspace.on_driver().map(None, tasks))


def take(workspace: Workspace, factor: Factors, rows: Array) -> Matrix:
    """Some rows of one factor, in ascending order."""
    return factor.layout.fetch(workspace, rows, lambda store, shard: stacked(factor, [shard], store))


def _project(factors: Factors, shard: int, vectors: Array, store: BlockStore) -> Array:
    totals: list[Array | float] = [0.0] * len(factors)
    for position, rows, values in factors.strips(store, shard):
        totals[position] += thin_product(values.T, vectors[rows]).astype(np.float64, copy=False)
    return np.stack(totals)


def _expand(factors: Factors, shard: int, store: BlockStore, weights: Array) -> Array:
    span = factors.layout.rows(shard)
    products = np.empty((len(factors), span.stop - span.start, weights.shape[2]))
    for position, rows, values in factors.strips(store, shard):
        products[position, rows] = thin_product(values, weights[position])
    return products


def stacked(factor: Factors, shards: Sequence[int], store: BlockStore) -> Matrix:
    return stack_rows([values for shard in shards for _, _, values in factor.strips(store, shard)])


def linear_term(features: Features, kernel: Kernel, centred_coefficients: Array) -> tuple[LinearTerm, Array]:
    """The term for new rows, and the offset that centres it."""
    weights = project(features.workspace, ExactFeatures(features.matrix(kernel.base)), centred_coefficients)[
        0
    ]
    return LinearTerm(kernel, weights), -features.summary(kernel.base).mean @ weights


@dataclass(frozen=True)
class Held:
    """Dask places a task beside its largest input, and cannot itself tell the size of these."""

    value: Any

    def __sizeof__(self) -> int:
        return _n_bytes(self.value)


def _n_bytes(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_n_bytes, value))
    return int(
        value.data.nbytes + value.indices.nbytes if sparse.issparse(value) else getattr(value, "nbytes", 0)
    )


def parts_of(layout: Layout, slots: int) -> list[Array]:
    """Runs of shards: as many for each slot, or the last would keep the others waiting."""
    count = min(slots * -(-layout.size // (slots * MOST_PART_ROWS)), -(-layout.size // FEWEST_PART_ROWS))
    return np.array_split(np.array(layout.shards), min(count, len(layout.shards)))


@dataclass(frozen=True)
class Parts:
    """Each has a home. Left to itself, Dask soon copies a part, and then queues two at one worker."""

    workspace: Workspace
    layout: Layout
    runs: list[Array]  # of shards
    homes: list[str]

    @classmethod
    def of(cls, workspace: Workspace, layout: Layout, slots: int) -> "Parts":
        runs = parts_of(layout, slots)
        return cls(workspace, layout, runs, workspace.executor.homes(len(runs)))

    @property
    def spans(self) -> list[slice]:
        return [slice(self.layout.bounds[run[0]], self.layout.bounds[run[-1] + 1]) for run in self.runs]


@dataclass(frozen=True)
class SpreadFactor:
    parts: list[Handle]
    mean: Array  # of its rows
    dtype: np.dtype
    density: float

    @classmethod
    def load(cls, factor: Factors, parts: Parts) -> "SpreadFactor":
        tasks = [partial(_load, factor, run.tolist()) for run in parts.runs]
        held, found = parts.workspace.hold(tasks, _describe, parts.homes)
        sums, dtypes, entries = zip(*found, strict=True)
        mean, size = np.sum(sums, axis=0) / factor.layout.size, factor.layout.size
        return cls(held, mean, dtypes[0], sum(entries) / (size * len(mean)))


def _load(factor: Factors, shards: list[int], store: BlockStore) -> Held:
    return Held(stacked(factor, shards, store))


def _describe(rows: Held) -> tuple[Array, np.dtype, int]:
    return np.asarray(rows.value.sum(axis=0, dtype=np.float64)).ravel(), rows.value.dtype, rows.value.size


@dataclass(frozen=True)
class Weights(Solution):
    """Its coefficients are the features' weights, and last the intercept."""

    @property
    def squared_norm(self) -> float:
        return float(np.vdot(self.coefficients, self.coefficients))


@dataclass(frozen=True)
class _Loss:
    matrix: Matrix  # M without its low-rank part
    rows: list[Handle]  # each part's; without links, only its own columns
    has_links: bool
    diagonal: Array  # of F' M F, roughly


@dataclass
class SpreadKernel:
    """K = sum_t C F_t R_t R_t' F_t' C, where C centres. A root R is a matrix or a number."""

    parts: Parts
    factors: list[SpreadFactor]
    roots: list[Array]
    block: Callable[[Array], Array]
    _losses: list[_Loss] = field(default_factory=list)

    def __post_init__(self) -> None:
        executor, self.spans = self.parts.workspace.executor, self.parts.spans
        self._hold, self._fetch = executor.hold, executor.fetch
        self._at_home = partial(executor.hold, homes=self.parts.homes)
        self._parts = [list(own) for own in zip(*(factor.parts for factor in self.factors), strict=True)]

    def times(self, vectors: Array) -> Array:
        return self.solution_of(vectors).scores

    def solution_of(self, vectors: Array) -> Solution:
        weights = self.coefficients_of(vectors)
        weights[-1] = 0
        return Solution(weights, self._scores(weights))

    def coefficients_of(self, vectors: Matrix) -> Array:
        """The weights that give the scores (K + 1 1') V."""
        calls = [
            (partial(_project, vectors[span]), part)
            for part, span in zip(self._parts, self.spans, strict=True)
        ]
        return self._gathered(self._at_home(calls))

    def constant(self, level: Array, like: Array) -> Array:
        weights = np.zeros(like.shape)
        weights[-1] = level
        return weights

    def iterate(
        self, solver: IterativeSolver, rhs: Array, low_rank: LowRank, start: Solution | None
    ) -> Solution:
        """Conjugate gradients on (F' M F + mu I) W = F' B.

        Common and rare terms differ in spread by about the number of rows. Dividing by the diagonal undoes
        that, so the iterations do not grow with the rows. The low-rank part is inverted with it.
        """
        loss = self._loss_of(solver.sparse_part)
        residual, inverse = self.coefficients_of(rhs), 1 / (loss.diagonal + solver.mu)[:, None]
        columns = (
            self.coefficients_of(low_rank.columns) * np.sqrt(low_rank.strengths)
            if len(low_rank.strengths)
            else residual[:, :0]
        )
        middle = np.linalg.inv(np.eye(columns.shape[1]) + columns.T @ (inverse * columns))

        def system_times(weights: Array) -> Array:
            product = self._loss_times(loss, weights)
            product += solver.mu * weights
            if columns.size:
                product += (weights.T @ columns @ columns.T).T
            return product

        weights = np.zeros_like(residual) if start is None else start.coefficients.copy("F")
        residual -= 0 if start is None else system_times(weights)
        direction, previous = np.zeros_like(residual), np.full(residual.shape[1], np.inf)
        gains = [np.inf]
        for _ in range(solvers.MAX_ITERATIONS):
            if (
                excess := self._excess(column_dots(residual, residual).sum() / solver.mu, gains)
            ) <= solver.tolerance:
                break
            eased = inverse * residual
            if columns.size:
                eased -= inverse * (eased.T @ columns @ middle @ columns.T).T
            energy = column_dots(residual, eased)
            direction *= ratio(energy, previous)
            direction += eased
            image = system_times(direction)
            step, previous = ratio(energy, column_dots(direction, image)), energy
            gains.append(float(step @ energy))
            weights += step * direction
            residual -= step * image
        else:
            solver.shortfalls.append(float(excess))
        return Weights(weights, self._scores(weights))

    def _excess(self, bound: float, gains: list[float]) -> float:
        """The bound loosens as the rows grow. Among many rare features, the latest gains foretell the rest.

        Among dense ones they do not: a few wide directions can hold up the first steps.
        """
        if all(factor.density < MOST_DENSITY for factor in self.factors):
            return min(bound, sum(gains[-max(2, len(gains) // 4) :]))
        return bound

    def _sent(self, weights: Array) -> Handle:
        """As a task's result it can be made again when its worker dies; scattered, it could not."""
        terms, offset = term_weights(weights, self.roots, [factor.mean for factor in self.factors])
        terms = [
            own.astype(factor.dtype, copy=False) for own, factor in zip(terms, self.factors, strict=True)
        ]
        return self._hold([(partial(Held, (terms, offset)),)])[0]

    def _scores(self, weights: Array) -> Array:
        sent = self._sent(weights)
        return np.concatenate(self._fetch(self._at_home([(_expand, part, sent) for part in self._parts])))

    def _loss_times(self, loss: _Loss, weights: Array) -> Array:
        """F' M F W, in one round trip."""
        sent = self._sent(weights)
        task: Callable[..., Held] = _weigh_alone
        given = sent
        if loss.has_links:
            task, given = _weigh, self._at_home([(_expand, part, sent) for part in self._parts])
        return self._gathered(
            self._at_home([(task, *own, given) for own in zip(self._parts, loss.rows, strict=True)])
        )

    def _gathered(self, projections: list[Handle]) -> Array:
        while len(projections) > FAN_IN:
            projections = self._hold(
                [(_added, projections[at : at + FAN_IN]) for at in range(0, len(projections), FAN_IN)]
            )
        *projected, total = _added(self._fetch(projections)).value
        # By columns, as NumPy is slow along rows of a few numbers.
        columns = [
            _times(root.T, own - np.outer(total, factor.mean).T).T
            for root, own, factor in zip(self.roots, projected, self.factors, strict=True)
        ]
        return np.hstack([*columns, total[:, None]]).T

    def _loss_of(self, sparse_part: Matrix) -> _Loss:
        """Most solves share theirs with one of the last two."""
        if loss := next((own for own in self._losses if own.matrix is sparse_part), None):
            return loss
        weights, pairs = sparse_part.diagonal(), list(zip(self._parts, self.spans, strict=True))
        has_links = sparse_part.count_nonzero() > np.count_nonzero(weights)
        rows = self._at_home(
            [
                (partial(_beside, sparse_part[span] if has_links else sparse_part[span, span]), part)
                for part, span in pairs
            ]
        )
        spreads = partial(_spreads, self.roots, [factor.mean for factor in self.factors])
        diagonals = self._fetch(
            self._at_home([(partial(spreads, weights[span]), part) for part, span in pairs])
        )
        self._losses = [*self._losses[-1:], _Loss(sparse_part, rows, has_links, np.sum(diagonals, axis=0))]
        return self._losses[-1]


def term_weights(weights: Array, roots: Sequence[Array], means: Sequence[Array]) -> tuple[list[Array], Array]:
    """For each factor as it is stored, its weights. With the offset that centres them."""
    widths = [root.shape[1] if root.ndim else len(mean) for root, mean in zip(roots, means, strict=True)]
    terms = [
        _times(root, own) for root, own in zip(roots, np.split(weights, np.cumsum(widths)), strict=False)
    ]
    return terms, weights[-1] - sum(mean @ own for mean, own in zip(means, terms, strict=True))


def _times(root: Array, vectors: Array) -> Array:
    return root @ vectors if root.ndim else root * vectors


def _expand(factors: list[Held], sent: Held) -> Array:
    terms, offset = sent.value
    return np.asarray(
        sum((thin_product(rows.value, own) for rows, own in zip(factors, terms, strict=True)), offset)
    )


def _project(vectors: Matrix, factors: list[Held]) -> Held:
    """F' V for each factor, and then V's column sums."""
    if sparse.issparse(vectors):
        return Held(
            [*(to_dense(vectors.T @ rows.value).T for rows in factors), np.asarray(vectors.sum(axis=0))]
        )
    return Held([*(thin_product(rows.value.T, vectors) for rows in factors), vectors.sum(axis=0)])


def _weigh(factors: list[Held], loss: Held, scores: list[Array]) -> Held:
    return _project(loss.value @ np.concatenate(scores), factors)


def _weigh_alone(factors: list[Held], loss: Held, sent: Held) -> Held:
    return _weigh(factors, loss, [_expand(factors, sent)])


def _added(parts: list[Held]) -> Held:
    return Held(
        [sum(own[1:], own[0].astype(np.float64)) for own in zip(*(part.value for part in parts), strict=True)]
    )


def _spreads(roots: list[Array], means: list[Array], weights: Array, factors: list[Held]) -> Array:
    spreads = []
    for root, mean, rows in zip(roots, means, (own.value for own in factors), strict=True):
        if sparse.issparse(rows):
            squares, sums = (thin_product(own.T, weights[:, None])[:, 0] for own in (rows.power(2), rows))
            spreads.append(root**2 * np.maximum(squares - 2 * mean * sums + mean**2 * weights.sum(), 0))
        else:
            sample = np.dot(rows[:: -(-len(rows) // DIAGONAL_ROWS)] - mean, root)
            spreads.append(weights.sum() * np.square(sample).mean(axis=0))
    return np.concatenate([*spreads, [weights.sum()]])


def _beside(value: Any, _: object) -> Held:
    """The second argument only draws the task to the part's worker, if that is not its home."""
    return Held(value)

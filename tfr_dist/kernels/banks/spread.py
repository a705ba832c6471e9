"""Kernels whose factors stay in the workers' memory, and conjugate gradients whose vectors stay beside them.

The rows are cut into parts. An iteration is one round trip, which brings the driver a few numbers a column.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from tfr_dist.kernels.banks.factors import Factors, whole_factor
from tfr_dist.numerics import solvers
from tfr_dist.numerics.arrays import Array, Matrix, stack_rows
from tfr_dist.numerics.operators import LowRank, column_dots, thin_product
from tfr_dist.numerics.solvers import IterativeSolver, Solution, ratio
from tfr_dist.runtime.shards import Layout
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import FAN_IN, Workspace

# A part's product should take much longer than its task's messages.
PART_ROWS = 2**17
Handle = Any


class Sized:
    """Dask places a task beside its largest input, and must be told how large these are."""

    def __sizeof__(self) -> int:
        return sum(map(_n_bytes, vars(self).values()))


def _n_bytes(value: Any) -> int:
    if isinstance(value, list):
        return sum(map(_n_bytes, value))
    return int(
        value.data.nbytes + value.indices.nbytes if sparse.issparse(value) else getattr(value, "nbytes", 0)
    )


def parts_of(layout: Layout, slots: int) -> list[Array]:
    """Runs of shards: as many for each slot, or the last would keep the others waiting."""
    count = min(
        len(layout.shards),
        slots * -(-layout.size // (slots * 4 * PART_ROWS)),
        2 * -(-layout.size // PART_ROWS),
    )
    return np.array_split(np.array(layout.shards), count)


@dataclass(frozen=True)
class SpreadFactor:
    parts: list[Handle]
    mean: Array  # of its rows

    @classmethod
    def load(cls, workspace: Workspace, factor: Factors, parts: Sequence[Array]) -> "SpreadFactor":
        held, sums = workspace.hold(
            [partial(_load, factor, shards.tolist()) for shards in parts], _column_sums
        )
        return cls(held, np.sum(sums, axis=0) / factor.layout.size)


@dataclass(frozen=True)
class _Rows(Sized):
    matrix: Matrix


def _load(factor: Factors, shards: list[int], store: BlockStore) -> _Rows:
    return _Rows(stack_rows([whole_factor(factor, shard, store) for shard in shards]))


def _column_sums(rows: _Rows) -> Array:
    return np.asarray(rows.matrix.astype(np.float64, copy=False).sum(axis=0)).ravel()


@dataclass(frozen=True)
class _Middles(Sized):
    """For each factor, G with its weight, and the mean row."""

    middles: list[Array]
    means: list[Array]
    intercept: bool


@dataclass(frozen=True)
class _Projection(Sized):
    """F' V for each factor, and V's column sums."""

    factors: list[Array]
    total: Array


def _project(factors: list[_Rows], vectors: Array) -> _Projection:
    return _Projection([thin_product(rows.matrix.T, vectors) for rows in factors], vectors.sum(axis=0))


def _added(parts: list[_Projection]) -> _Projection:
    factors = [
        sum(own[1:], own[0].astype(np.float64)) for own in zip(*(part.factors for part in parts), strict=True)
    ]
    return _Projection(factors, np.sum([part.total for part in parts], axis=0))


def _expand(factors: list[_Rows], shared: _Middles, parts: list[_Projection]) -> Array:
    """These rows of K V."""
    projected = _added(parts)
    product = (
        np.zeros((factors[0].matrix.shape[0], len(projected.total))) + shared.intercept * projected.total
    )
    for rows, middle, mean, own in zip(factors, shared.middles, shared.means, projected.factors, strict=True):
        weights = np.dot(middle, own - np.outer(mean, projected.total))
        product += thin_product(rows.matrix, weights)
        product -= mean @ weights
    return product


@dataclass(frozen=True)
class _Loss(Sized):
    """Some rows of M. `links` is None where M is diagonal, and otherwise spans all the columns."""

    diagonal: Array
    links: Matrix | None


@dataclass(frozen=True)
class _State(Sized):
    """A part's vectors, before the step along the next direction is known."""

    coefficients: Array
    scores: Array
    residual: Array
    direction: Array
    direction_scores: Array
    image: Array  # of the direction, under M K + mu I
    residual_scores: Array
    residual_image: Array
    dots: Array  # from which the driver works out that direction and that step


@dataclass(frozen=True)
class _Move:
    carry: Array  # of the last direction into the next
    step: Array

    def residual(self, state: _State) -> Array:
        return state.residual - self.step * (state.residual_image + self.carry * state.image)


@dataclass(frozen=True)
class _Scored(Sized):
    scores: Array  # K r
    along: Array  # E' K r, from these rows


def _begin(residual: Array, start: Solution | None) -> _State:
    zero = np.zeros(residual.shape)
    start = start or Solution(zero, zero)
    return _State(start.coefficients, start.scores, residual, zero, zero, zero, zero, zero, np.zeros(0))


def _project_next(move: _Move, factors: list[_Rows], state: _State) -> _Projection:
    return _project(factors, move.residual(state))


def _score(factors: list[_Rows], shared: _Middles, parts: list[_Projection], columns: _Rows) -> _Scored:
    scores = _expand(factors, shared, parts)
    return _Scored(scores, columns.matrix.T @ scores)


def _advance(
    move: _Move,
    mu: float,
    strengths: Array,
    at: int,
    loss: _Loss,
    columns: _Rows,
    state: _State,
    scored: list[_Scored],
) -> _State:
    direction = state.residual + move.carry * state.direction
    direction_scores = state.residual_scores + move.carry * state.direction_scores
    image, residual, own = (
        state.residual_image + move.carry * state.image,
        move.residual(state),
        scored[at].scores,
    )
    residual_image = loss.diagonal[:, None] * own + mu * residual
    residual_image += columns.matrix @ (strengths[:, None] * sum(part.along for part in scored))
    if loss.links is not None:
        residual_image += loss.links @ np.concatenate([part.scores for part in scored])
    cross = column_dots(residual_image, direction_scores) + column_dots(image, own)
    dots = (
        column_dots(residual, own),
        column_dots(residual_image, own),
        cross,
        column_dots(image, direction_scores),
    )
    moved = state.coefficients + move.step * direction, state.scores + move.step * direction_scores
    return _State(*moved, residual, direction, direction_scores, image, own, residual_image, np.array(dots))


def _solution(state: _State) -> tuple[Array, Array]:
    return state.coefficients, state.scores


def _given(value: Any) -> Any:
    return value


@dataclass
class SpreadKernel:
    workspace: Workspace
    spans: list[slice]  # each part's rows
    factors: list[SpreadFactor]
    middles: list[Array]
    block: Callable[[Array], Array]
    _losses: list[tuple[Matrix, list[Handle]]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._hold = self.workspace.executor.hold
        self._parts = [list(own) for own in zip(*(factor.parts for factor in self.factors), strict=True)]
        shared = _Middles(self.middles, [factor.mean for factor in self.factors], intercept=True)
        self._with_intercept = self._send(shared)
        self._centred = self._hold(partial(replace, intercept=False), self._with_intercept)

    def _send(self, value: Any) -> Handle:
        """As a task's result it can be made again when its worker dies; scattered, it could not."""
        return self._hold(partial(_given, value))

    def _summed(self, projections: list[Handle]) -> list[Handle]:
        """Few enough for every part to fetch them all."""
        while len(projections) > FAN_IN:
            projections = [
                self._hold(_added, projections[at : at + FAN_IN]) for at in range(0, len(projections), FAN_IN)
            ]
        return projections

    def times(self, vectors: Array) -> Array:
        projections = self._summed(
            [
                self._hold(partial(_project, vectors=vectors[span]), part)
                for part, span in zip(self._parts, self.spans, strict=True)
            ]
        )
        return np.concatenate(
            self.workspace.executor.fetch(
                [self._hold(_expand, part, self._centred, projections) for part in self._parts]
            )
        )

    def iterate(
        self, solver: IterativeSolver, rhs: Array, low_rank: LowRank, start: Solution | None
    ) -> Solution:
        """The iterations of `IterativeSolver`, with its sums in another order."""
        hold, fetch, losses = self._hold, self.workspace.executor.fetch, self._loss_of(solver.sparse_part)
        residual = rhs if start is None else solver.residual(rhs, low_rank, start)
        states = [
            hold(
                partial(
                    _beside,
                    _begin,
                    residual[span],
                    start and Solution(start.coefficients[span], start.scores[span]),
                ),
                part,
            )
            for part, span in zip(self._parts, self.spans, strict=True)
        ]
        columns = [
            hold(partial(_beside, _Rows, low_rank.columns[span]), part)
            for part, span in zip(self._parts, self.spans, strict=True)
        ]
        previous, move = np.full(rhs.shape[1], np.inf), _Move(*np.zeros((2, rhs.shape[1])))
        for _ in range(solvers.MAX_ITERATIONS):
            summed = self._summed(
                [hold(partial(_project_next, move), *own) for own in zip(self._parts, states, strict=True)]
            )
            scored = [
                hold(_score, part, self._with_intercept, summed, own)
                for part, own in zip(self._parts, columns, strict=True)
            ]
            advance = partial(_advance, move, solver.mu, low_rank.strengths)
            states = [
                hold(partial(advance, at), *own, scored)
                for at, own in enumerate(zip(losses, columns, states, strict=True))
            ]
            energy, square, cross, last = np.sum(fetch([hold(_dots, state) for state in states]), axis=0)
            if (energy := np.maximum(energy, 0)).sum() <= solver.tolerance * solver.mu:
                break
            carry = ratio(energy, previous)
            move, previous = _Move(carry, ratio(energy, square + carry * cross + carry**2 * last)), energy
        else:
            solver.shortfalls.append(float(energy.sum() / solver.mu))
        return Solution(
            *map(np.concatenate, zip(*fetch([hold(_solution, state) for state in states]), strict=True))
        )

    def _loss_of(self, sparse_part: Matrix) -> list[Handle]:
        """Most solves share theirs with one of the last two."""
        held = next((own for matrix, own in self._losses if matrix is sparse_part), None)
        if held is None:
            diagonal = sparse_part.diagonal()
            has_links = sparse_part.count_nonzero() > np.count_nonzero(diagonal)
            held = [
                self._hold(
                    partial(
                        _beside,
                        _Loss,
                        diagonal[span] * (not has_links),
                        sparse_part[span] if has_links else None,
                    ),
                    part,
                )
                for part, span in zip(self._parts, self.spans, strict=True)
            ]
            if has_links:
                self._losses = [*self._losses[-1:], (sparse_part, held)]
        return held


def _beside(make: Callable[..., Any], *arguments: Any) -> Any:
    """The last argument only draws the task to its worker."""
    return make(*arguments[:-1])


def _dots(state: _State) -> Array:
    return state.dots

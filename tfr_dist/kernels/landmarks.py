"""The large-scale bank: exact features for linear kernels, and landmark panels for the others."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tfr_dist.kernels.factors import (
    ExactFeatures,
    Factors,
    Panel,
    Parts,
    SpreadFactor,
    SpreadKernel,
    expand,
    gather,
    project,
    take,
    term_weights,
)
from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Base, Kernel, Linear, Pairs, group_by_base, require_finite
from tfr_dist.kernels.maps import FeatureMap, KernelTerm, LinearTerm
from tfr_dist.numerics.arrays import Array, Matrix, centred, squared_norms
from tfr_dist.numerics.solvers import (
    FactoredKernel,
    KernelOperator,
    column_runs,
    factored_block,
    inverse_scales,
)
from tfr_dist.runtime.records import Record, fingerprint, unpack_matrix
from tfr_dist.runtime.shards import ShardedMatrix, given_rows
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import BlockSpec

STAGE = "Computing kernel blocks"
# The panel is float32, so smaller eigenvalues would amplify only its rounding.
PANEL_RANK_CUTOFF = 1e-6

# Fixed, so that the driver's sums are rounded alike on any machine.
DRIVER_PARTS = 4
# With fewer rows, or more features for each, the solver is quicker with a coefficient for each row.
MOST_UNSPREAD_ROWS, FEATURES_A_ROW = 20_000, 2


@dataclass(frozen=True)
class Landmarks:
    panel: Panel
    rows: Matrix
    inverses: list[Array]  # G for each kernel, with its scale


def choose_landmarks(features: Features, count: int) -> Array:
    """Half from each domain, as far as the smaller one allows."""
    layout = features.layout
    from_source = min(layout.n_source, max(count // 2, count - layout.n_target))
    return np.r_[
        features.sample(np.arange(layout.n_source), from_source),
        features.sample(np.arange(layout.n_source, layout.size), count - from_source),
    ]


def build_panel(features: Features, kernels: Sequence[Kernel], chosen: Array) -> Landmarks:
    """For kernels of one base."""
    workspace, layout, base = features.workspace, features.layout, kernels[0].base
    matrix, spread = features.matrix(base), features.summary(base).spread
    # Nothing says whether a function still computes what it did, so its blocks are never reused.
    name = f"panels/{fingerprint(matrix, chosen, uuid.uuid4() if base.function else None)}"
    rows = matrix.take(workspace, chosen)
    workspace.on_driver().build(None, [BlockSpec(f"{name}/landmarks", partial(given_rows, rows))])
    square = partial(_make_square, base, name)
    blocks = [
        BlockSpec(f"{name}/{shard}", partial(_make_block, base, matrix, shard, name))
        for shard in layout.shards
    ]
    workspace.build(STAGE, [BlockSpec(f"{name}/square", square), *blocks])
    jobs = [
        BlockSpec(
            f"{name}/inverse-{fingerprint(kernel)}", partial(_make_inverse, kernel, name, spread, layout.size)
        )
        for kernel in kernels
    ]
    inverses = [record["inverse"] for record in workspace.build(STAGE, jobs, returns=("inverse",))]
    return Landmarks(Panel(name, layout, tuple(kernels), spread), rows, inverses)


def _pairs(base: Base, left: Matrix, right: Matrix, dtype: type) -> Record:
    with np.errstate(over="ignore", invalid="ignore"):
        block = base.block(left, right, dtype)
    return {"base": block, "left_norms": squared_norms(left), "right_norms": squared_norms(right)}


def _make_block(base: Base, matrix: ShardedMatrix, shard: int, name: str, store: BlockStore) -> Record:
    return _pairs(base, matrix.read(store, shard), unpack_matrix(store.read(f"{name}/landmarks")), np.float32)


def _make_square(base: Base, name: str, store: BlockStore) -> Record:
    landmarks = unpack_matrix(store.read(f"{name}/landmarks"))
    return _pairs(base, landmarks, landmarks, np.float64)


def _make_inverse(kernel: Kernel, name: str, spread: float, size: int, store: BlockStore) -> Record:
    """The pseudo-inverse of the landmarks' own centred kernel, over the scale that they estimate."""
    with np.errstate(over="ignore", invalid="ignore"):
        square = kernel.shifted(Pairs(**store.read(f"{name}/square"), spread=spread))
    require_finite(kernel, square)
    count = len(square)
    # The exact kernel's scale, so that a kernel gains nothing by being poorly approximated.
    scale = inverse_scales(square.diagonal().mean(), square.mean()) * (1 - 1 / count) / (1 - 1 / size)
    values, vectors = np.linalg.eigh(centred(centred(square).T))
    kept = values > PANEL_RANK_CUTOFF * max(values[-1], 0)
    root = centred(vectors[:, kept]) * np.sqrt(scale / values[kept])
    return {"inverse": root @ root.T}


def _root(middle: Array) -> Array:
    """R with R R' = G. Its columns are orthogonal, so the features that they make are hardly correlated."""
    if middle.ndim == 0:
        return np.sqrt(middle)
    values, vectors = np.linalg.eigh(middle)
    kept = values > PANEL_RANK_CUTOFF / 10 * max(values[-1], 0)
    return vectors[:, kept] * np.sqrt(values[kept])


@dataclass(frozen=True)
class Group:
    """Kernels that one pass serves. Each is C F G F' C, where C centres."""

    members: list[int]
    factors: Factors
    middles: list[Array]  # G: a matrix, or a number for exact features
    landmarks: Landmarks | None
    bytes_each: int

    def only(self, chosen: Iterable[int]) -> "Group":
        wanted = set(chosen)
        at = [position for position, member in enumerate(self.members) if member in wanted]
        members, middles = [self.members[i] for i in at], [self.middles[i] for i in at]
        return Group(members, self.factors.only(at), middles, self.landmarks, self.bytes_each)

    def through_middles(self, projected: Array) -> Array:
        return np.stack([np.dot(middle, part) for middle, part in zip(self.middles, projected, strict=True)])

    def term(self, kernels: Sequence[Kernel], weights: Sequence[Array]) -> LinearTerm | KernelTerm:
        """From the bank's kernels, and the weights of each member's F."""
        own = tuple(kernels[member] for member in self.members)
        if self.landmarks is None:
            return LinearTerm(own[0], weights[0])
        rows, spread = self.landmarks.rows, self.landmarks.panel.spread
        return KernelTerm(own, np.ones(len(own)), rows, spread, np.stack(weights))


class LandmarkBank:
    """Factors with weight stay in `resident_bytes` of the driver's memory, or `spread_bytes` of the workers'.

    If they do not fit, workers stream them.
    """

    def __init__(
        self,
        features: Features,
        kernels: Sequence[Kernel],
        n_landmarks: int,
        resident_bytes: int,
        spread_bytes: int = 0,
    ) -> None:
        self.features, self.kernels, self.workspace = features, kernels, features.workspace
        self._resident: dict[int, Any] = {}
        self._unweighted_roots: dict[int, Array] = {}
        linear = [member for member, kernel in enumerate(kernels) if isinstance(kernel, Linear)]
        self._groups = [self._exact_group(member) for member in linear]
        self._room = resident_bytes
        self._parts: Parts | None = None  # where the solver has a weight for each feature
        layout = features.layout
        is_wide = (
            sum(features.matrix(kernels[own].base).width for own in linear) > FEATURES_A_ROW * layout.size
        )
        if spread_bytes and not (is_wide and self._fits(linear)):
            self._room = spread_bytes
            self._parts = Parts.of(self.workspace, layout, self.workspace.executor.slots())
        elif layout.size > MOST_UNSPREAD_ROWS and not is_wide:
            self._parts = Parts.of(self.workspace.on_driver(), layout, DRIVER_PARTS)
        chosen = choose_landmarks(features, n_landmarks)
        for members in group_by_base(kernels, np.setdiff1d(range(len(kernels)), linear)).values():
            landmarks = build_panel(features, [kernels[member] for member in members], chosen)
            panel_bytes = 4 * features.layout.size * len(chosen)
            self._groups.append(Group(members, landmarks.panel, landmarks.inverses, landmarks, panel_bytes))

    def _exact_group(self, member: int) -> Group:
        base = self.kernels[member].base
        summary = self.features.summary(base)
        offset = 1e-9 * (summary.mean @ summary.mean)  # a scatter this far below it is rounding
        scale = inverse_scales(np.array(summary.scatter / len(summary.norms) + offset), np.array(offset))
        return Group([member], ExactFeatures(self.features.matrix(base)), [scale], None, summary.n_bytes)

    def _chosen(self, members: Sequence[int]) -> Iterator[Group]:
        return (group for group in (whole.only(members) for whole in self._groups) if group.members)

    def traces(self, vectors: Array) -> Array:
        traces = np.zeros(len(self.kernels))
        for group in self._groups:
            projected = project(self.workspace, group.factors, centred(vectors))
            traces[group.members] = (projected * group.through_middles(projected)).sum(axis=(1, 2))
        for kernel, trace in zip(self.kernels, traces, strict=True):
            require_finite(kernel, trace)
        return traces

    def products(self, vectors: Array, chosen: Sequence[int]) -> Array:
        products = np.empty((len(chosen), *vectors.shape))
        for group in self._chosen(chosen):
            weights = group.through_middles(project(self.workspace, group.factors, centred(vectors)))
            for member, product in zip(
                group.members, expand(self.workspace, group.factors, weights), strict=True
            ):
                products[list(chosen).index(member)] = centred(product)
        return products

    def block(self, weights: Array, rows: Array, chosen: Sequence[int]) -> Array:
        total = np.zeros((len(rows), len(rows)))
        for group in self._chosen(chosen):
            for position, member in enumerate(group.members):
                factor = take(self.workspace, group.factors.only([position]), rows)
                total += factored_block(factor, weights[chosen.index(member)] * group.middles[position])
        return total

    def combine(self, weights: Array) -> KernelOperator:
        active = np.flatnonzero(weights).tolist()
        self._resident = {member: parts for member, parts in self._resident.items() if member in active}
        if not self._fits(active):
            self._resident = {}
            return StreamedKernel(self, active, weights[active])
        terms = list(self._terms(active))
        for group, position, member in terms:
            if member not in self._resident:
                factor = group.factors.only([position])
                self._resident[member] = (
                    SpreadFactor.load(factor, self._parts)
                    if self._parts
                    else column_runs(gather(self.workspace, factor))
                )
        factors = [self._resident[member] for _, _, member in terms]
        if not self._parts:
            middles = [
                np.asarray(weights[member] * group.middles[position]) for group, position, member in terms
            ]
            return FactoredKernel(list(zip(factors, middles, strict=True)))
        block = partial(self.block, weights[active], chosen=active)
        return SpreadKernel(self._parts, factors, self._roots(weights), block)

    def _fits(self, active: Sequence[int]) -> bool:
        """Stacking a factor's shards takes half as much again, for a moment."""
        return 1.5 * sum(group.bytes_each for group, _, _ in self._terms(active)) <= self._room

    def _terms(self, active: Sequence[int]) -> Iterator[tuple[Group, int, int]]:
        """Each kernel's group, its position there, and its position in the bank."""
        return ((group, *own) for group in self._chosen(active) for own in enumerate(group.members))

    def _roots(self, weights: Array) -> list[Array]:
        terms = list(self._terms(np.flatnonzero(weights).tolist()))
        for group, position, member in terms:
            if member not in self._unweighted_roots:
                self._unweighted_roots[member] = _root(group.middles[position])
        return [
            np.asarray(np.sqrt(weights[member]) * self._unweighted_roots[member]) for _, _, member in terms
        ]

    def feature_map(self, weights: Array, coefficients: Array) -> FeatureMap:
        """From the coefficients of a solve at the weights that were last combined."""
        active = np.flatnonzero(weights).tolist()
        if self._parts and self._fits(active):
            means = [self._resident[member].mean for _, _, member in self._terms(active)]
            solved, offset = term_weights(coefficients, self._roots(weights), means)
        else:
            solved, offset = self._weights_from_rows(weights, coefficients)
        each = iter(solved)
        terms = (
            group.term(self.kernels, [next(each) for _ in group.members]) for group in self._chosen(active)
        )
        return FeatureMap(tuple(terms), offset)

    def _weights_from_rows(self, weights: Array, coefficients: Array) -> tuple[list[Array], Array]:
        """As `term_weights`, where the solver has a coefficient for each row."""
        offset, solved = coefficients.sum(axis=0), []
        with_averaging = np.c_[centred(coefficients), np.full(len(coefficients), 1 / len(coefficients))]
        for group in self._chosen(np.flatnonzero(weights).tolist()):
            projected = project(self.workspace, group.factors, with_averaging)
            own = weights[group.members, None, None] * group.through_middles(projected[:, :, :-1])
            offset -= np.einsum("mr,mrk->k", projected[:, :, -1], own)
            solved += [*own]
        return solved, offset


@dataclass(frozen=True)
class StreamedKernel:
    bank: LandmarkBank
    active: list[int]
    weights: Array

    def times(self, vectors: Array) -> Array:
        return np.tensordot(self.weights, self.bank.products(vectors, self.active), axes=1)

    def block(self, rows: Array) -> Array:
        return self.bank.block(self.weights, rows, self.active)

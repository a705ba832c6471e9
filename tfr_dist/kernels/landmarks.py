"""The large-scale bank: exact features for linear kernels, and landmark panels for the others."""

import uuid
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from tfr_dist.kernels.factors import (
    DRIVER_PIECES,
    ColumnRuns,
    ExactFeatures,
    FactoredKernel,
    Group,
    Panel,
    PartedFeatures,
    Partition,
    on_driver,
    project,
)
from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Base, Kernel, Linear, Pairs, group_by_base, require_finite
from tfr_dist.kernels.maps import FeatureMap, KernelTerm, LinearTerm
from tfr_dist.numerics.arrays import Array, centred
from tfr_dist.numerics.solvers import inverse_scales
from tfr_dist.runtime.records import Record, fingerprint, unpack_matrix
from tfr_dist.runtime.shards import ShardedMatrix, given_rows
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import BlockSpec

STAGE = "Computing kernel blocks"
# The panel is float32, so smaller eigenvalues would amplify only its rounding.
PANEL_RANK_CUTOFF = 1e-6


class Placement(Protocol):
    """What the bank reads of the plan, which explains each."""

    @property
    def landmarks(self) -> int: ...
    @property
    def placement(self) -> str: ...
    @property
    def unknowns(self) -> str: ...
    @property
    def held_panels(self) -> int: ...


def choose_landmarks(features: Features, count: int) -> Array:
    """Half from each domain, as far as the smaller one allows."""
    layout = features.layout
    from_source = min(layout.n_source, max(count // 2, count - layout.n_target))
    return np.r_[
        features.sample(np.arange(layout.n_source), from_source),
        features.sample(np.arange(layout.n_source, layout.size), count - from_source),
    ]


def _exact_group(features: Features, kernel: Kernel, member: int) -> Group:
    summary = features.summary(kernel.base)
    offset = 1e-9 * (summary.mean @ summary.mean)  # a scatter this far below it is rounding
    scale = inverse_scales(np.array(summary.scatter / len(summary.norms) + offset), np.array(offset))
    return Group([member], ExactFeatures(features.matrix(kernel.base)), [scale])


def _panel_group(features: Features, kernels: Sequence[Kernel], members: list[int], chosen: Array) -> Group:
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
    return Group(members, Panel(name, layout, tuple(kernels), spread), inverses, rows)


def _make_block(base: Base, matrix: ShardedMatrix, shard: int, name: str, store: BlockStore) -> Record:
    return base.pairs(matrix.read(store, shard), unpack_matrix(store.read(f"{name}/landmarks")), np.float32)


def _make_square(base: Base, name: str, store: BlockStore) -> Record:
    landmarks = unpack_matrix(store.read(f"{name}/landmarks"))
    return base.pairs(landmarks, landmarks, np.float64)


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


class LandmarkBank:
    """Only factors with weight are held in memory, and only as the plan says."""

    def __init__(self, features: Features, kernels: Sequence[Kernel], plan: Placement) -> None:
        self.kernels, self.plan, self.workspace = kernels, plan, features.workspace
        self._features = features
        linear = [member for member, kernel in enumerate(kernels) if isinstance(kernel, Linear)]
        self._groups = [_exact_group(features, kernels[member], member) for member in linear]
        chosen = choose_landmarks(features, plan.landmarks)
        for members in group_by_base(kernels, np.setdiff1d(range(len(kernels)), linear)).values():
            self._groups.append(_panel_group(features, [kernels[own] for own in members], members, chosen))
        self._loaded: dict[
            tuple[bool, tuple[int, ...]], Any
        ] = {}  # by whether a group is held, and its members
        self._roots: dict[int, Array] = {}
        self._partition = None
        if plan.unknowns == "features" and plan.placement == "driver":
            self._partition = Partition(self.workspace.on_driver(), features.layout, DRIVER_PIECES)
        elif plan.unknowns == "features":
            self._partition = Partition(self.workspace, features.layout, self.workspace.executor.slots())

    def _chosen(self, members: Collection[int]) -> Iterator[Group]:
        return (group for group in (whole.only(members) for whole in self._groups) if group.members)

    def _weighted(self, weights: Array) -> Iterator[Group]:
        for group in self._chosen(np.flatnonzero(weights).tolist()):
            pairs = zip(weights[group.members], group.middles, strict=True)
            yield replace(group, middles=[np.asarray(weight * middle) for weight, middle in pairs])

    def traces(self, vectors: Array) -> Array:
        traces = np.zeros(len(self.kernels))
        for group in self._groups:
            projected = self._project(group, centred(vectors))
            traces[group.members] = list(map(np.vdot, projected, group.through_middles(projected)))
        for kernel, trace in zip(self.kernels, traces, strict=True):
            require_finite(kernel, trace)
        return traces

    def products(self, vectors: Array, chosen: Sequence[int]) -> Array:
        products = np.empty((len(chosen), *vectors.shape))
        for group in self._chosen(chosen):
            found = group.products(self.workspace, centred(vectors))
            for member, product in zip(group.members, found, strict=True):
                products[list(chosen).index(member)] = centred(product)
        return products

    def combine(self, weights: Array) -> FactoredKernel:
        placed = {(is_held, tuple(group.members)): group for is_held, group in self._placed(weights)}
        # Those that have lost their weight go first, to make room.
        self._loaded = {key: loaded for key, loaded in self._loaded.items() if key in placed}
        for key, group in placed.items():
            if key not in self._loaded:
                self._loaded[key] = self._load(group, is_held=key[0])
        groups, loaded = list(placed.values()), [self._loaded[key] for key in placed]
        if self._partition is None:
            return FactoredKernel(self.workspace, groups, loaded)
        features = PartedFeatures(self._partition, loaded, list(self._weighted_roots(weights)))
        return FactoredKernel(self.workspace, groups, [None] * len(groups), features)

    def _placed(self, weights: Array) -> Iterator[tuple[bool, Group]]:
        """Each held factor alone, and those of a panel that stay in the store together."""
        room = self.plan.held_panels
        for group in self._weighted(weights):
            is_panel = isinstance(group.factors, Panel)
            held = [] if self.plan.placement == "store" else group.members[: room if is_panel else 1]
            room -= is_panel * len(held)
            yield from ((True, group.only([member])) for member in held)
            if rest := group.members[len(held) :]:
                yield False, group.only(rest)

    def _load(self, group: Group, is_held: bool) -> Any:
        if self._partition:
            return self._partition.load(group.factors, is_held)
        mean = self._features.summary(self.kernels[group.members[0]].base).mean
        return on_driver(self.workspace, group.factors, mean) if is_held else None

    def _project(self, group: Group, vectors: Array) -> Array:
        if isinstance(held := self._loaded.get((True, tuple(group.members))), ColumnRuns):
            return held.project(vectors)[None]
        return project(self.workspace, group.factors, vectors)

    def _weighted_roots(self, weights: Array) -> Iterator[Array]:
        for group in self._chosen(np.flatnonzero(weights).tolist()):
            for member, middle in zip(group.members, group.middles, strict=True):
                if member not in self._roots:
                    self._roots[member] = _root(middle)
                yield np.asarray(np.sqrt(weights[member]) * self._roots[member])

    def feature_map(self, weights: Array, coefficients: Array) -> FeatureMap:
        """From the coefficients of a solve at these weights."""
        if self._partition and (features := self.combine(weights).features):
            solved, offset = features.factor_weights(coefficients)
        else:
            solved, offset = self._weights_from_rows(weights, coefficients)
        each = iter(solved)
        terms: list[LinearTerm | KernelTerm] = []
        for group in self._chosen(np.flatnonzero(weights).tolist()):
            if isinstance(panel := group.factors, Panel):
                own = np.stack([next(each) for _ in group.members])
                terms.append(KernelTerm(panel.kernels, np.ones(len(own)), group.landmarks, panel.spread, own))
            else:
                terms.append(LinearTerm(self.kernels[group.members[0]], next(each)))
        return FeatureMap(tuple(terms), offset)

    def _weights_from_rows(self, weights: Array, coefficients: Array) -> tuple[list[Array], Array]:
        """For each factor, its weights. With the offset that centres them."""
        offset, solved = coefficients.sum(axis=0), []
        with_averaging = np.c_[centred(coefficients), np.full(len(coefficients), 1 / len(coefficients))]
        for group in self._weighted(weights):
            projected = self._project(group, with_averaging)
            own = group.through_middles(projected[:, :, :-1])
            offset -= sum(map(np.matmul, projected[:, :, -1], own))
            solved += own
        return solved, offset

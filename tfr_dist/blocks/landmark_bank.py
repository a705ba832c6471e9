"""The large-scale forms as a bank: exact features for linear kernels, landmark panels for the others."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tfr_dist.arrays import Array, Matrix
from tfr_dist.blocks.factors import ExactFeatures, Factors, expand, gather, project
from tfr_dist.blocks.features import Features
from tfr_dist.blocks.linear import linear_term
from tfr_dist.blocks.panels import Landmarks, build_panel, choose_landmarks
from tfr_dist.kernels.binding import group_by_base, require_finite
from tfr_dist.kernels.definitions import Kernel, Linear
from tfr_dist.kernels.maps import FeatureMap, KernelTerm, LinearTerm
from tfr_dist.numerics.operators import FactoredKernel, KernelOperator, centred, inverse_scales

# A resident factor is held in a fixed number of parts, so that its sums are rounded alike on any machine.
RUNS = 4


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


class LandmarkBank:
    """Factors with weight stay on the driver if `resident_bytes` allows. Otherwise workers stream them."""

    def __init__(
        self, features: Features, kernels: Sequence[Kernel], n_landmarks: int, resident_bytes: int
    ) -> None:
        self.features, self.kernels, self.workspace = features, kernels, features.workspace
        self._room = resident_bytes
        self._resident: dict[int, list[Matrix]] = {}
        linear = [member for member, kernel in enumerate(kernels) if isinstance(kernel, Linear)]
        self._groups = [self._exact_group(member) for member in linear]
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

    def combine(self, weights: Array) -> KernelOperator:
        active = np.flatnonzero(weights).tolist()
        groups = list(self._chosen(active))
        self._resident = {member: parts for member, parts in self._resident.items() if member in active}
        # Stacking a factor's shards takes half as much again, for a moment.
        if 1.5 * sum(group.bytes_each * len(group.members) for group in groups) > self._room:
            self._resident = {}
            return StreamedKernel(self, active, weights[active])
        terms = []
        for group in groups:
            for position, member in enumerate(group.members):
                if member not in self._resident:
                    self._resident[member] = gather(self.workspace, group.factors.only([position]), RUNS)
                terms.append((self._resident[member], weights[member] * group.middles[position]))
        return FactoredKernel(terms)

    def feature_map(self, weights: Array, coefficients: Array) -> FeatureMap:
        offset, coefficients = coefficients.sum(axis=0), centred(coefficients)
        terms: list[LinearTerm | KernelTerm] = []
        for group in self._chosen(np.flatnonzero(weights).tolist()):
            own = weights[group.members]
            if group.landmarks is None:
                kernel = self.kernels[group.members[0]]
                term, shift = linear_term(self.features, kernel, own * group.middles[0] * coefficients)
                terms.append(term)
                offset += shift
                continue
            averaging = np.full((len(coefficients), 1), 1 / len(coefficients))
            projected = project(self.workspace, group.factors, np.hstack([coefficients, averaging]))
            solved = group.through_middles(projected[:, :, :-1])
            offset -= np.einsum("m,mr,mrk->k", own, projected[:, :, -1], solved)
            kernels = tuple(self.kernels[member] for member in group.members)
            terms.append(KernelTerm(kernels, own, group.landmarks.rows, group.landmarks.panel.spread, solved))
        return FeatureMap(tuple(terms), offset)


@dataclass(frozen=True)
class StreamedKernel:
    bank: LandmarkBank
    active: list[int]
    weights: Array

    def times(self, vectors: Array) -> Array:
        return np.tensordot(self.weights, self.bank.products(vectors, self.active), axes=1)

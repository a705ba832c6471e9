"""Fitted maps from a row to its features. They need no store and no cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from tfr_dist.kernels.formulas import Kernel, Linear, Pairs, Views
from tfr_dist.numerics.arrays import Array, Matrix, sparse_inner, squared_norms, unit_length

if TYPE_CHECKING:
    from tfr_dist.kernels.batched import KernelSet

# New rows meet the anchors in blocks of about this many pairs.
BLOCK_ENTRIES = 2**23
CACHE_BYTES = 2**24  # about a processor's


@dataclass(frozen=True)
class LinearTerm:
    """A linear kernel needs no training rows: it folds into one weight for each feature."""

    kernel: Kernel
    weights: Array

    def apply(self, views: Mapping[str, Matrix]) -> Array:
        rows = self.kernel.base.select(views[str(self.kernel.view)])
        # By columns, many weights are read once and in order, which is quicker than fetching each row's.
        is_large = (
            sparse.issparse(rows) and rows.nnz > len(self.weights) and self.weights.nbytes > CACHE_BYTES
        )
        return (rows.tocsc() if is_large else rows) @ self.weights


@dataclass(frozen=True)
class KernelTerm:
    """sum_m factors[m] k_m(x, anchors) coefficients[m], for kernels of one base."""

    kernels: tuple[Kernel, ...]
    factors: Array
    anchors: Matrix
    spread: float
    coefficients: Array  # kernels x anchors x outputs; a first axis of length 1 serves every kernel
    shifted: bool = True

    def apply(self, views: Mapping[str, Matrix]) -> Array:
        base = self.kernels[0].base
        rows = base.select(views[str(base.view)])
        anchor_norms = squared_norms(self.anchors)
        height = max(1, BLOCK_ENTRIES // len(anchor_norms))
        features = np.zeros((rows.shape[0], self.coefficients.shape[2]))
        for start in range(0, len(features), height):
            part = rows[start : start + height]
            block = base.block(part, self.anchors, np.float64)
            features[start : start + height] = self._project(
                Pairs(block, squared_norms(part), anchor_norms, self.spread)
            )
        return features

    def _project(self, pairs: Pairs) -> Array:
        blocks = (
            factor * (kernel.shifted(pairs) if self.shifted else kernel.values(pairs))
            for kernel, factor in zip(self.kernels, self.factors, strict=True)
        )
        if len(self.coefficients) == 1:
            return reduce(np.add, blocks) @ self.coefficients[0]
        return reduce(np.add, (block @ own for block, own in zip(blocks, self.coefficients, strict=True)))


@dataclass(frozen=True)
class MixtureTerm:
    """Output o is sum_m factors[m, o] k_m(x, anchors) coefficients[:, o], for any number of kernels."""

    kernels: tuple[Kernel, ...]
    spreads: Array
    factors: Array
    anchors: Mapping[str, Matrix]
    coefficients: Array

    @cached_property
    def _set(self) -> "KernelSet":
        from tfr_dist.kernels.batched import KernelSet  # needs numba

        return KernelSet(self.kernels, self.spreads)

    def apply(self, views: Mapping[str, Matrix]) -> Array:
        kernels, factors = self._set, self.factors[self._set.order]
        rows, anchors = kernels.select(views), kernels.select(self.anchors)
        tiles = [(anchors[tile], self.coefficients[tile]) for tile in kernels.tiles(len(anchors))]
        outputs = np.zeros((len(rows), factors.shape[1]))
        for tile in kernels.tiles(len(rows)):
            part = rows[tile]
            for others, coefficients in tiles:
                values = kernels.values(kernels.measure(part, others, np.float64), np.ones(len(kernels)))
                mixed = (values @ factors).reshape(len(tile), *coefficients.shape)
                outputs[tile] += np.einsum("iao,ao->io", mixed, coefficients)
        return outputs


@dataclass(frozen=True)
class FeatureMap:
    terms: tuple[LinearTerm | KernelTerm | MixtureTerm, ...]
    offset: Array
    unit_rows: bool = False

    def apply(self, views: Mapping[str, Matrix]) -> Array:
        count = next(iter(views.values())).shape[0]
        features = sum((term.apply(views) for term in self.terms), np.tile(self.offset, (count, 1)))
        return unit_length(features) if self.unit_rows else features

    def times(self, matrix: Array, shift: Array) -> "FeatureMap":
        """The map to features @ matrix + shift."""
        terms: list[LinearTerm | KernelTerm] = []
        for term in self.terms:
            assert not isinstance(term, MixtureTerm)
            terms.append(
                replace(term, weights=term.weights @ matrix)
                if isinstance(term, LinearTerm)
                else replace(term, coefficients=term.coefficients @ matrix)
            )
        return FeatureMap(tuple(terms), self.offset @ matrix + shift)

    def plus(self, other: "FeatureMap") -> "FeatureMap":
        """Its linear terms are folded into this one's, so that a model's file does not grow."""
        weights = {term.kernel: term.weights for term in other.terms if isinstance(term, LinearTerm)}
        curved = [term for term in other.terms if not isinstance(term, LinearTerm)]
        terms = [
            replace(term, weights=term.weights + weights.pop(term.kernel))
            if isinstance(term, LinearTerm) and term.kernel in weights
            else term
            for term in self.terms
        ]
        return FeatureMap(
            (*terms, *(LinearTerm(*rest) for rest in weights.items()), *curved), self.offset + other.offset
        )


@dataclass(frozen=True)
class Similarity:
    """One linear kernel over all views, for small problems on the driver.

    The views count alike unless they are weighted, and a centred row has length 1 on average.
    """

    means: Mapping[str, Array]
    scales: Mapping[str, float]

    @classmethod
    def of(cls, means: Mapping[str, Array], squares: Mapping[str, float]) -> "Similarity":
        """From each view's mean row, and its mean squared length."""
        spreads = {name: float(squares[name] - mean @ mean) for name, mean in means.items()}
        scales = {
            name: 1 / (len(means) * spread) if spread > 1e-9 * squares[name] else 0
            for name, spread in spreads.items()
        }
        return cls(means, scales)

    @classmethod
    def within(cls, views: Views) -> "Similarity":
        means = {name: np.asarray(rows.mean(axis=0)).ravel() for name, rows in views.items()}
        return cls.of(means, {name: squared_norms(rows).mean() for name, rows in views.items()})

    def weighted(self, weights: Mapping[str, float]) -> "Similarity":
        mean = np.mean([weights[name] for name in self.scales])
        return replace(self, scales={name: own * weights[name] / mean for name, own in self.scales.items()})

    def among(self, views: Views) -> Array:
        total = np.zeros(())
        for name, rows in views.items():
            mean = self.means[name]
            if sparse.issparse(rows):
                along = rows @ mean - mean @ mean / 2
                block = sparse_inner(rows, rows) - along - along[:, None]
            else:
                block = (rows - mean) @ (rows - mean).T
            total = total + self.scales[name] * block
        return total

    def squared_lengths(self, views: Views) -> Array:
        """But for a constant."""
        parts = [
            self.scales[name] * (squared_norms(rows) - 2 * (rows @ self.means[name]))
            for name, rows in views.items()
        ]
        return np.asarray(np.sum(parts, axis=0))

    def map_to(self, views: Views, coefficients: Array, intercept: float = 0) -> FeatureMap:
        """From a row to the sum of its similarities to `views`, each times its coefficients."""
        total = coefficients.sum(axis=0)
        terms, offset = [], intercept * total
        for name, rows in views.items():
            weights = self.scales[name] * (rows.T @ coefficients - np.outer(self.means[name], total))
            terms.append(LinearTerm(Linear(view=name), weights))
            offset = offset - self.means[name] @ weights
        return FeatureMap(tuple(terms), offset)


def rows_of(views: Views, rows: Array) -> Views:
    return {name: matrix[rows] for name, matrix in views.items()}

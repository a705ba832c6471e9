"""Thousands of kernels evaluated together, with no Python loop over them. Needs numba, a slow import."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import DTypeLike
from scipy import sparse

from tfr_dist.kernels.formulas import (
    LOWEST_EXPONENT,
    Base,
    Gaussian,
    Kernel,
    Linear,
    Pairs,
    Polynomial,
    Views,
    view_rows,
)
from tfr_dist.numerics.arrays import (
    Array,
    Matrix,
    column_variances,
    squared_distances,
    squared_norms,
    to_dense,
)

# Reassociation lets sums use vector instructions. Infinities and NaN keep their meaning.
COMPILER_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
}

# A mask with fewer ones than this share is quicker as a sparse matrix.
DENSE_MASK_SHARE = 0.02

MOST_NARROW_COLUMNS = 256
TILE_ENTRIES = 2**20
SMALLEST_TILE_ROWS = 12


def compiled(function: Callable[..., Any]) -> Any:
    try:
        return njit(cache=True, **COMPILER_OPTIONS)(function)
    except RuntimeError:  # no folder for the cache can be written, as in a read-only container
        return njit(**COMPILER_OPTIONS)(function)


@dataclass(frozen=True)
class WideMeasure:
    """One choice of many columns."""

    base: Base
    inner: bool
    depth = 1

    def select(self, views: Views) -> Matrix:
        return self.base.select(view_rows(views, self.base.view))

    def spreads(self, rows: Matrix) -> Array:
        return column_variances(rows).sum(keepdims=True)

    def between(self, left: Matrix, right: Matrix, dtype: DTypeLike) -> Array:
        block = to_dense(right @ left.T).T if self.inner else squared_distances(left, right, np.float64)
        return block.astype(dtype).reshape(-1, 1)

    def diagonal(self, rows: Matrix) -> Array:
        return (squared_norms(rows) if self.inner else np.zeros(rows.shape[0]))[:, None]


class NarrowMeasure:
    """Many choices of a few columns each. One product with a mask sums the columns' terms for them all."""

    def __init__(self, bases: Sequence[Base], inner: bool) -> None:
        self.view, self.inner = bases[0].view, inner
        chosen = [base.columns or () for base in bases]
        self.columns, positions = np.unique(np.concatenate(chosen), return_inverse=True)
        owners = np.repeat(np.arange(len(bases)), [len(columns) for columns in chosen])
        mask = sparse.csr_array((np.ones(len(owners), np.float32), (positions, owners)))
        self.mask = mask.toarray() if mask.nnz > DENSE_MASK_SHARE * np.prod(mask.shape) else mask
        self.depth = max(mask.shape)

    def select(self, views: Views) -> Matrix:
        return view_rows(views, self.view)[:, self.columns]

    def spreads(self, rows: Matrix) -> Array:
        return column_variances(rows) @ self.mask

    def between(self, left: Matrix, right: Matrix, dtype: DTypeLike) -> Array:
        left, right = to_dense(left)[:, None], to_dense(right)
        terms = left * right if self.inner else np.square(left - right)
        return terms.reshape(-1, len(self.columns)).astype(dtype) @ self.mask

    def diagonal(self, rows: Matrix) -> Array:
        if not self.inner:
            return np.zeros((rows.shape[0], self.mask.shape[1]), np.float32)
        return np.square(to_dense(rows)) @ self.mask


@dataclass(frozen=True)
class CustomMeasure:
    """A kernel that only its own code can compute."""

    kernel: Kernel
    spread: float = 1.0
    depth = 1

    def select(self, views: Views) -> Matrix:
        return self.kernel.base.select(view_rows(views, self.kernel.view))

    def spreads(self, rows: Matrix) -> Array:
        return column_variances(rows).sum(keepdims=True)

    def between(self, left: Matrix, right: Matrix, dtype: DTypeLike) -> Array:
        pairs = Pairs(**self.kernel.base.pairs(left, right, np.float64), spread=self.spread)
        return self.kernel.values(pairs).astype(dtype).reshape(-1, 1)

    def diagonal(self, rows: Matrix) -> Array:
        parts = (rows[start : start + 128] for start in range(0, rows.shape[0], 128))
        return np.vstack([self.between(part, part, np.float64)[:: part.shape[0] + 1] for part in parts])


Measure = WideMeasure | NarrowMeasure | CustomMeasure


@dataclass(frozen=True)
class Selected:
    """Some rows, as each measure reads them."""

    parts: list[Matrix]

    def __len__(self) -> int:
        return int(self.parts[0].shape[0])

    def __getitem__(self, rows: Array | slice) -> "Selected":
        return Selected([part[rows] for part in self.parts])


class KernelSet:
    """Results have a row for each pair and a column for each kernel, Gaussians first: see `order`."""

    def __init__(self, kernels: Sequence[Kernel], spreads: Array | None = None) -> None:
        """`spreads` holds r^2 for each of `kernels`, as `spreads_on` gives it."""
        families = np.array([{Gaussian: 0, Linear: 1, Polynomial: 1}.get(type(k), 2) for k in kernels])
        self.order = np.argsort(families, kind="stable")
        self.kernels = [kernels[at] for at in self.order]
        self.n_gaussians, self.n_built_in = np.searchsorted(families[self.order], [1, 2])
        self.measures, self.sources = self._plan_measures()
        others = self.kernels[self.n_gaussians :]
        self.offsets = np.array([k.offset if type(k) is Polynomial else 0 for k in others], np.float64)
        self.degrees = np.array([k.degree if type(k) is Polynomial else 1 for k in others], np.int64)
        depth = max(len(kernels), *(measure.depth for measure in self.measures))
        self.tile_rows = max(SMALLEST_TILE_ROWS, int((TILE_ENTRIES / depth) ** 0.5))
        self._use(np.ones(len(kernels)) if spreads is None else spreads)

    def __len__(self) -> int:
        return len(self.kernels)

    def _plan_measures(self) -> tuple[list[Measure], Array]:
        """The measures, and for each kernel its column among theirs."""
        keys = [(k.base, at >= self.n_gaussians) for at, k in enumerate(self.kernels[: self.n_built_in])]
        groups: dict[tuple[object, bool], list[Base]] = {}
        for base, inner in dict.fromkeys(keys):
            is_narrow = base.columns is not None and len(base.columns) <= MOST_NARROW_COLUMNS
            groups.setdefault((base.view if is_narrow else base, inner), []).append(base)
        measures: list[Measure] = [
            WideMeasure(group, inner) if isinstance(group, Base) else NarrowMeasure(bases, inner)
            for (group, inner), bases in groups.items()
        ]
        self.bases = [(base, inner) for (_, inner), bases in groups.items() for base in bases]
        column_of = {key: at for at, key in enumerate(self.bases)}
        own = [CustomMeasure(kernel) for kernel in self.kernels[self.n_built_in :]]
        sources = [*(column_of[key] for key in keys), *range(len(column_of), len(column_of) + len(own))]
        return [*measures, *own], np.array(sources, np.uint32)

    def _use(self, spreads: Array) -> None:
        self.spreads, ordered = spreads, spreads[self.order]
        gaussians = zip(self.kernels[: self.n_gaussians], ordered, strict=False)
        self.rates = np.array([kernel.rate(spread) for kernel, spread in gaussians])
        own = iter(ordered[self.n_built_in :].tolist())
        self.measures = [
            replace(m, spread=next(own)) if isinstance(m, CustomMeasure) else m for m in self.measures
        ]

    def adopt_scale(self, rows: Selected) -> None:
        """Relative widths follow the spread of these rows from now on."""
        spreads = [measure.spreads(part) for measure, part in zip(self.measures, rows.parts, strict=True)]
        self._use(self.as_given(np.concatenate(spreads)[self.sources]))

    def as_given(self, values: Array) -> Array:
        """From this set's order of kernels, on the last axis, to the caller's."""
        return values[..., np.argsort(self.order)]

    def select(self, views: Views) -> Selected:
        return Selected([measure.select(views) for measure in self.measures])

    def tiles(self, count: int) -> Iterator[Array]:
        for start in range(0, count, self.tile_rows):
            yield np.arange(start, min(count, start + self.tile_rows))

    def measure(self, left: Selected, right: Selected, dtype: DTypeLike = np.float32) -> Array:
        """Pair (i, t) is in row i * len(right) + t."""
        return measure_pairs(self.measures, left, right, dtype)

    def diagonal(self, rows: Selected) -> Array:
        return np.hstack([m.diagonal(part) for m, part in zip(self.measures, rows.parts, strict=True)])

    def values(self, measured: Array, scales: Array) -> Array:
        """Each kernel times its scale."""
        values = np.empty((len(measured), len(self)), measured.dtype)
        rates, scaled = self.rates.astype(values.dtype), scales[self.n_gaussians :]
        _gather(
            np.ascontiguousarray(measured), self.sources, rates, self.offsets, self.degrees, scaled, values
        )
        # NumPy's exp uses vector instructions, and numba's does not.
        gaussians = values[:, : self.n_gaussians]
        np.exp(gaussians, out=gaussians)
        gaussians *= scales[: self.n_gaussians].astype(values.dtype)
        return values


@compiled
def _gather(
    measured: Array,
    sources: Array,
    rates: Array,
    offsets: Array,
    degrees: Array,
    scales: Array,
    values: Array,
) -> None:
    """The Gaussians' exponents, and then the other kernels' values."""
    first, lowest = len(rates), np.float32(LOWEST_EXPONENT)
    for pair in range(len(values)):
        for k in range(first):
            values[pair, k] = max(-rates[k] * measured[pair, sources[k]], lowest)
        for k in range(len(degrees)):
            # In float64, as a power may be too large for float32 until it is scaled.
            shifted, power = offsets[k] + measured[pair, sources[first + k]], scales[k]
            for _ in range(degrees[k]):
                power *= shifted
            values[pair, first + k] = power


def measure_pairs(measures: Sequence[Measure], left: Selected, right: Selected, dtype: DTypeLike) -> Array:
    sides = zip(measures, left.parts, right.parts, strict=True)
    blocks = [measure.between(rows, columns, dtype) for measure, rows, columns in sides]
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

"""Where the training kernels' values come from: formulas on the rows, or the user's Gram matrices."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tfr_dist.arrays import Array
from tfr_dist.errors import InputError
from tfr_dist.kernels.binding import require_columns, require_finite
from tfr_dist.kernels.definitions import Kernel
from tfr_dist.kernels.measures import Own, Views
from tfr_dist.kernels.sets import KernelSet
from tfr_dist.mkl.banks import PairBlock

ASYMMETRY = 1e-5  # of the largest entry, which allows for float32
# Squared distances and their inverses must stay well inside float32's range.
LARGEST_SCALE = 1e32
PROBED_ROWS = 64


def lower_pairs(left: Array, right: Array, values: Array) -> PairBlock:
    """A tile's pairs, given row by row. A tile on the diagonal keeps one order of each."""
    rows, columns = np.repeat(left, len(right)).astype(np.int32), np.tile(right, len(left)).astype(np.int32)
    kept = rows >= columns if left[0] == right[0] else slice(None)
    return PairBlock(rows[kept], columns[kept], values[kept])


def unit_trace_scales(traces: Array) -> Array:
    return 1 / np.where(traces > 0, traces, 1)


class ComputedKernels:
    def __init__(self, kernels: Sequence[Kernel], views: Views, unit_trace: bool) -> None:
        require_columns(kernels, views)
        self.kernels = KernelSet(kernels)
        self.rows = self.kernels.select(views)
        self.kernels.adopt_scale(self.rows)
        self.size, self.count = len(self.rows), len(kernels)
        self.scales = np.ones(self.count)
        with np.errstate(over="ignore"):
            traces = sum(part.sum(axis=0) for part in self._diagonals())
        self._require_finite(np.asarray(traces)[None])
        self._require_range()
        self._probe_functions()
        if unit_trace:
            self.scales = unit_trace_scales(np.asarray(traces))

    def _require_range(self) -> None:
        kernels = self.kernels
        spreads = kernels.spreads[kernels.order][: kernels.n_built_in]
        is_beyond = ~(spreads < LARGEST_SCALE) | ((spreads > 0) & (spreads < 1 / LARGEST_SCALE))
        is_beyond[: kernels.n_gaussians] |= kernels.rates > np.finfo(np.float32).max
        if is_beyond.any():
            raise InputError(
                f"The kernel {kernels.kernels[is_beyond.argmax()].name} has features or a width too large or "
                "too small for float32. Scale the data."
            )

    def _probe_functions(self) -> None:
        """The solvers read only one order of each pair, so they would not notice a wrong function."""
        for measure, part in zip(self.kernels.measures, self.rows.parts, strict=True):
            if isinstance(measure, Own):
                rows = part[:PROBED_ROWS]
                gram = measure.between(rows, rows, np.float64).reshape(rows.shape[0], -1)
                _require_gram(gram, f"The kernel {measure.kernel.name}")

    def _diagonals(self) -> Iterator[Array]:
        for tile in self.kernels.tiles(self.size):
            measured = self.kernels.diagonal(self.rows[tile]).astype(np.float64)
            yield self.kernels.values(measured, self.scales)

    def diagonal(self) -> Array:
        return np.vstack([part.astype(np.float32) for part in self._diagonals()])

    def fill_row(self, row: int, out: Array) -> None:
        height = self.kernels.tile_rows**2
        for start in range(0, self.size, height):
            others = self.rows if height >= self.size else self.rows[start : start + height]
            out[start : start + height] = self._values(self.kernels.measure(self.rows[row : row + 1], others))

    def blocks(self) -> Iterator[PairBlock]:
        tiles = list(self.kernels.tiles(self.size))
        rows = [self.rows[tile] for tile in tiles]
        return self.blocks_of(tiles, lambda a, b: self.kernels.measure(rows[a], rows[b]))

    def blocks_of(self, tiles: Sequence[Array], measured: Callable[[int, int], Array]) -> Iterator[PairBlock]:
        for a, left in enumerate(tiles):
            for b, right in enumerate(tiles[: a + 1]):
                block = lower_pairs(left, right, measured(a, b))
                yield block._replace(values=self._values(block.values))

    def _values(self, measured: Array) -> Array:
        values = self.kernels.values(measured, self.scales)
        self._require_finite(values)
        return values

    def _require_finite(self, values: Array) -> None:
        # A Gaussian of finite rows is finite.
        first = self.kernels.n_gaussians
        for at in first + np.flatnonzero(~np.isfinite(values[:, first:]).all(axis=0)):
            require_finite(self.kernels.kernels[at], values[:, at])


class GivenKernels:
    def __init__(self, grams: Array, unit_trace: bool) -> None:
        self.grams, (self.count, self.size, _) = grams, grams.shape
        for at, gram in enumerate(grams):
            _require_gram(gram, f"Gram matrix {at}")
        traces = np.einsum("kii->k", grams, dtype=np.float64)
        self.scales = unit_trace_scales(traces) if unit_trace else np.ones(self.count)
        if (traces * self.scales).max() > LARGEST_SCALE:
            raise InputError("The Gram matrices are too large for float32. Scale them, or set unit_trace.")

    def blocks(self) -> Iterator[PairBlock]:
        for row in range(self.size):
            values = self.grams[:, row, : row + 1] * self.scales[:, None]
            yield PairBlock(np.full(row + 1, row), np.arange(row + 1), values.T)


def _require_gram(gram: Array, name: str) -> None:
    largest = np.abs(gram).max()
    if not np.isfinite(largest):
        raise InputError(f"{name} has NaN or infinity.")
    if np.abs(gram - gram.T).max() > ASYMMETRY * largest:
        raise InputError(f"{name} is not symmetric. Pass each kernel between the training rows themselves.")
    diagonal = np.diagonal(gram)
    if diagonal.min() < -ASYMMETRY * largest or diagonal.max() < (1 - ASYMMETRY) * largest:
        raise InputError(f"{name} is not positive semi-definite. Does it hold distances, not similarities?")

"""Each kernel is only a formula on pairs of rows. Centring and scaling belong to the estimator."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import (
    Array,
    Matrix,
    squared_distances,
    to_dense,
)
from tfr_dist.settings import require_count, require_number

# Strips of this many entries stay in the processor's cache while every kernel maps them.
STRIP_ENTRIES = 196_608

PAPER_WIDTHS = (0.5, 1, 2, 5, 7, 10, 12, 15, 17, 20)
# Below this exponent float32 turns subnormal in later products, which slows them many times over.
LOWEST_EXPONENT = -60.0


@dataclass(frozen=True)
class Pairs:
    base: Array  # squared distances, or a custom kernel's own values
    left_norms: Array  # squared
    right_norms: Array
    spread: float  # r^2: half the mean squared distance between training rows

    @cached_property
    def largest(self) -> float:
        return float(self.base.max(initial=0))

    @cached_property
    def inner(self) -> Array:
        return (self.left_norms[:, None] + self.right_norms - self.base) / 2

    def strips(self) -> Iterator[tuple[slice, "Pairs"]]:
        height = max(1, STRIP_ENTRIES // max(1, self.base.shape[1]))
        for start in range(0, len(self.base), height):
            rows = slice(start, start + height)
            yield rows, Pairs(self.base[rows], self.left_norms[rows], self.right_norms, self.spread)


@dataclass(frozen=True)
class Base:
    """Kernels with an equal base are elementwise maps of one block, which is stored once."""

    view: str | None
    columns: tuple[int, ...] | None = None
    # Callable objects, such as scikit-learn's kernels, may have no hash.
    function: Callable[[Matrix, Matrix], Matrix] | None = field(default=None, hash=False)

    def select(self, rows: Matrix) -> Matrix:
        return rows if self.columns is None else rows[:, list(self.columns)]

    def block(self, left: Matrix, right: Matrix, dtype: DTypeLike) -> Array:
        if self.function is None:
            return squared_distances(left, right, dtype)
        block = to_dense(self.function(left, right)).astype(dtype)
        expected = (left.shape[0], right.shape[0])
        if block.shape != expected:
            raise InputError(
                f"A kernel function returned shape {block.shape} for {expected[0]} rows against "
                f"{expected[1]}. It must take two matrices of rows and return shape {expected}."
            )
        return block


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """`view` names the view that the kernel reads (by default, each); `columns` picks features of it."""

    view: str | None = None
    columns: Sequence[int] | None = None

    def __post_init__(self) -> None:
        if self.columns is not None:
            if not isinstance(self.columns, Collection):
                raise InputError(f"A kernel's columns must be a list of positions, not {self.columns!r}.")
            for column in self.columns:
                if type(column) is not int or column < 0:  # the full check is slow for 100,000 kernels
                    require_count("Each of a kernel's columns", column, least=0)
            require_count("The number of a kernel's columns", len(self.columns))
            object.__setattr__(self, "columns", tuple(map(int, self.columns)))

    @property
    def base(self) -> Base:
        return Base(self.view, None if self.columns is None else tuple(self.columns))

    @property
    def name(self) -> str:
        columns = "" if self.columns is None else str(list(self.columns))
        return f"{'' if self.view is None else self.view + ':'}{self._formula_name()}{columns}"

    def _formula_name(self) -> str:
        return type(self).__name__.lower()

    def values(self, pairs: Pairs) -> Array:
        raise NotImplementedError

    def shifted(self, pairs: Pairs) -> Array:
        """The values less any a(x) + a(z). Centring removes such terms, and they cost float32 its digits."""
        return self.values(pairs)


@dataclass(frozen=True)
class Linear(Kernel):
    """x . z"""

    def values(self, pairs: Pairs) -> Array:
        return pairs.inner

    def shifted(self, pairs: Pairs) -> Array:
        return pairs.base * -0.5


@dataclass(frozen=True)
class Gaussian(Kernel):
    """exp(-|x - z|^2 / (2 s^2)), where s is `width`, times the data's own scale if `relative`."""

    width: float = 1.0
    relative: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("A Gaussian's width", self.width, strict=True)

    def _formula_name(self) -> str:
        return f"gaussian({self.width:g})"

    def rate(self, spread: float) -> float:
        # A Python float: a NumPy float64 would silently promote float32 blocks.
        return 0.5 / (float(self.width) ** 2 * (float(spread or 1.0) if self.relative else 1.0))

    def _exponent(self, pairs: Pairs) -> Array:
        rate = self.rate(pairs.spread)
        exponent = pairs.base * -rate
        if rate * pairs.largest > -LOWEST_EXPONENT:
            np.maximum(exponent, LOWEST_EXPONENT, out=exponent)
        return exponent

    def values(self, pairs: Pairs) -> Array:
        exponent = self._exponent(pairs)
        return np.exp(exponent, out=exponent)

    def shifted(self, pairs: Pairs) -> Array:
        # expm1 is three times slower than exp, so it serves only where neither short cut is exact.
        rate = self.rate(pairs.spread)
        if rate * pairs.spread > 0.1:
            values = self.values(pairs)
            values -= 1
            return values
        if pairs.base.dtype == np.float32 and rate * pairs.largest < 0.25:
            return _expm1_series(self._exponent(pairs), rate * pairs.largest)
        return np.expm1(self._exponent(pairs))


def _expm1_series(x: Array, largest: float) -> Array:
    """Horner's rule, with as many terms as float32 can tell apart."""
    coefficients = [1.0]
    while largest ** len(coefficients) * (following := coefficients[-1] / (len(coefficients) + 1)) > 5e-8:
        coefficients.append(following)
    total = x * coefficients.pop()
    for coefficient in reversed(coefficients):
        total += coefficient
        total *= x
    return total


@dataclass(frozen=True)
class Polynomial(Kernel):
    """(offset + x . z) ^ degree"""

    degree: int = 2
    offset: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("A polynomial's degree", self.degree)
        require_number("A polynomial's offset", self.offset)

    def _formula_name(self) -> str:
        return f"polynomial({self.degree})"

    def values(self, pairs: Pairs) -> Array:
        return (pairs.inner + self.offset) ** self.degree


@dataclass(frozen=True)
class Custom(Kernel):
    """A positive semi-definite `function(X, Z)` that returns one value for each pair of rows."""

    function: Callable[[Matrix, Matrix], Matrix] = field(hash=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.function):
            raise InputError(f"Custom takes a function of two matrices, not {self.function!r}.")

    @property
    def base(self) -> Base:
        return Base(self.view, super().base.columns, self.function)

    def _formula_name(self) -> str:
        return getattr(self.function, "__name__", "custom")

    def values(self, pairs: Pairs) -> Array:
        return pairs.base


def paper_kernels(*, relative: bool = True, view: str | None = None) -> list[Kernel]:
    """The paper's eleven: linear, and Gaussians of ten widths."""
    return [Linear(view=view), *(Gaussian(width, relative, view=view) for width in PAPER_WIDTHS)]

"""Kernels as formulas on pairs of rows, and lists of them as a user gives them.

Centring and scaling belong to the estimator.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, Matrix, squared_distances, squared_norms, to_dense
from tfr_dist.settings import require_count, require_number

# Strips of this many entries stay in the processor's cache while every kernel maps them.
STRIP_ENTRIES = 196_608

PAPER_WIDTHS = (0.5, 1, 2, 5, 7, 10, 12, 15, 17, 20)
# Below this exponent float32 turns subnormal in later products, which slows them many times over.
LOWEST_EXPONENT = -60.0
PAIR_FIELDS = ("base", "left_norms", "right_norms")  # what a block in the store holds of its `Pairs`

Views = Mapping[str, Matrix]


@dataclass(frozen=True)
class Pairs:
    base: Array  # squared distances, or a custom kernel's own values
    left_norms: Array  # squared
    right_norms: Array
    spread: float  # r^2: half the mean squared distance between training rows

    @cached_property
    def largest(self) -> float:
        return float(self.base.max(initial=0))

    def shares(self, rows: slice = slice(None)) -> Array:
        """Of the largest."""
        return self.base[rows] / (self.largest or 1)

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

    def pairs(self, left: Matrix, right: Matrix, dtype: DTypeLike) -> dict[str, Array]:
        """The `PAIR_FIELDS`. An overflow is reported once, by whoever checks the kernel's values."""
        with np.errstate(over="ignore", invalid="ignore"):
            block = self.block(left, right, dtype)
        return {"base": block, "left_norms": squared_norms(left), "right_norms": squared_norms(right)}


# To build one in, extend this with a frozen dataclass, export it, and list it in `STORED_TYPES`. Its `values`
# map squared distances or inner products elementwise, without changing them, and are positive semi-definite.
# Keep every parameter in a field, since the `repr` goes into the tiles' names. Do not centre or scale it, but
# override `shifted` if centring would cost float32 its digits.
@dataclass(frozen=True, kw_only=True)
class Kernel:
    """The base of all kernels: measures of how alike two rows are. Pass its subclasses to an estimator.

    Parameters
    ----------
    view : str, default=None
        The name of the view that the kernel reads. By default it is repeated for each.
    columns : sequence of int, default=None
        The features of that view to read, counted from 0. By default, all.

    Attributes
    ----------
    name : str
        As the summary and the report show it.

    See Also
    --------
    Linear, Gaussian, Polynomial : The built-in kernels.
    Custom : A function of your own.

    Examples
    --------
    >>> from tfr_dist.kernels import Gaussian, Kernel
    >>> kernel = Gaussian(2, view="sizes", columns=[0, 3])
    >>> isinstance(kernel, Kernel), kernel.name
    (True, 'sizes:gaussian(2)[0, 3]')
    """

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

    def series(self, pairs: Pairs) -> list[float]:
        """`shifted` as multiples of the first few powers of `pairs.shares`, if it is that."""
        return []


@dataclass(frozen=True)
class Linear(Kernel):
    """The inner product x . z. On words or characters, it is the documents' cosine similarity.

    Parameters
    ----------
    view, columns
        As for `Kernel`. By default it reads every view, whole.

    See Also
    --------
    Gaussian, Polynomial : Non-linear kernels.

    Examples
    --------
    >>> from tfr_dist import TFR
    >>> from tfr_dist.kernels import Linear
    >>> model = TFR([Linear()], n_neighbors=2).fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"), [[2], [8]])
    >>> [kernel.name for kernel in model.kernels_]
    ['features:linear']
    """

    def values(self, pairs: Pairs) -> Array:
        return pairs.inner

    def shifted(self, pairs: Pairs) -> Array:
        return pairs.base * -0.5


@dataclass(frozen=True)
class Gaussian(Kernel):
    """exp(-|x - z|^2 / (2 s^2)), where s is `width`, times the data's own scale if `relative`.

    Parameters
    ----------
    width : float, default=1.0
        Positive. The smaller it is, the nearer two rows must be to count as alike.
    relative : bool, default=True
        Whether the width is in units of r, where r^2 is half the mean squared distance between training
        rows. The data's unit then does not matter.
    view, columns
        As for `Kernel`. By default it reads every view, whole.

    See Also
    --------
    paper_kernels : Ten widths, and the linear kernel.

    Examples
    --------
    No straight line parts these classes:

    >>> from tfr_dist import MKLClassifier
    >>> from tfr_dist.kernels import Gaussian
    >>> svm = MKLClassifier([Gaussian(0.5), Gaussian(2)]).fit([[-2], [0], [2]], ["out", "in", "out"])
    >>> svm.predict([[-1.8], [0.1], [1.8]]).tolist()
    ['out', 'in', 'out']
    """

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
        if self.rate(pairs.spread) * pairs.spread > 0.1:
            values = self.values(pairs)
            values -= 1
            return values
        if not (coefficients := self.series(pairs)):
            return np.expm1(self._exponent(pairs))
        shares = pairs.shares()
        total = shares * coefficients.pop()
        for coefficient in reversed(coefficients):  # Horner's rule
            total += coefficient
            total *= shares
        return total

    def series(self, pairs: Pairs) -> list[float]:
        """With as many terms as float32 can tell apart."""
        reach = self.rate(pairs.spread) * pairs.largest
        if pairs.base.dtype != np.float32 or reach >= 0.25:
            return []
        terms = [-reach]
        while abs(following := -reach * terms[-1] / (len(terms) + 1)) > 5e-8 * reach:
            terms.append(following)
        return terms


@dataclass(frozen=True)
class Polynomial(Kernel):
    """(offset + x . z) ^ degree

    Parameters
    ----------
    degree : int, default=2
        At least 1.
    offset : float, default=1.0
        At least 0. A larger one favours the lower powers.
    view, columns
        As for `Kernel`. By default it reads every view, whole.

    See Also
    --------
    Linear : The same at `degree=1, offset=0`.

    Examples
    --------
    The class here is the sign of the two features' product:

    >>> from tfr_dist import MKLClassifier
    >>> from tfr_dist.kernels import Polynomial
    >>> X, y = [[1, 1], [-1, -1], [1, -1], [-1, 1]], ["same", "same", "opposite", "opposite"]
    >>> MKLClassifier([Polynomial(2)]).fit(X, y).predict([[2, 3], [2, -3]]).tolist()
    ['same', 'opposite']
    """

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
    """A positive semi-definite `function(X, Z)` that returns one value for each pair of rows.

    A bare function in `kernels` does the same; this class adds `view` and `columns`. A model with
    either cannot be saved, because a model file holds no code.

    Parameters
    ----------
    function : callable
        Takes matrices of shapes (n, n_features) and (m, n_features), and returns shape (n, m). They are
        sparse for words, characters and sparse input.
    view, columns
        As for `Kernel`. By default it reads every view, whole.

    See Also
    --------
    Linear, Gaussian, Polynomial : Kernels that can be saved.

    Examples
    --------
    >>> from sklearn.metrics.pairwise import laplacian_kernel
    >>> from tfr_dist import MKLClassifier
    >>> from tfr_dist.kernels import Custom
    >>> svm = MKLClassifier([Custom(laplacian_kernel, columns=[0])]).fit([[0, 7], [3, 1]], ["a", "b"])
    >>> svm.kernels_[0].name, svm.predict([[0.5, 1]]).tolist()
    ('laplacian_kernel[0]', ['a'])
    """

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
    """The paper's eleven: linear, and Gaussians of ten widths. They are `TFR`'s default.

    Parameters
    ----------
    relative : bool, default=True
        As for `Gaussian`. False gives absolute widths, as in the paper and `PaperTFR`.
    view : str, default=None
        The name of the view that they read. By default they are repeated for each.

    Returns
    -------
    list of Kernel
        The linear kernel, and then the Gaussians from the narrowest.

    See Also
    --------
    Linear, Gaussian : Their formulas.

    Examples
    --------
    >>> from tfr_dist.kernels import paper_kernels
    >>> linear, *gaussians = paper_kernels(view="words")
    >>> linear.name, [kernel.width for kernel in gaussians]
    ('words:linear', [0.5, 1, 2, 5, 7, 10, 12, 15, 17, 20])
    """
    return [Linear(view=view), *(Gaussian(width, relative, view=view) for width in PAPER_WIDTHS)]


def bind_kernels(given: object, views: Sequence[str], *, relative: bool = True) -> tuple[Kernel, ...]:
    """A kernel that names no view is repeated for every view."""
    if given is None:
        return tuple(kernel for view in views for kernel in paper_kernels(relative=relative, view=view))
    bound: list[Kernel] = []
    for kernel in listed_kernels(given):
        if kernel.view is not None and kernel.view not in views:
            raise InputError(f"The kernel {kernel.name} names a view that is not one of {list(views)}.")
        bound += [kernel] if kernel.view is not None else [replace(kernel, view=view) for view in views]
    return tuple(bound)


def listed_kernels(given: object) -> tuple[Kernel, ...]:
    if given is None:
        return tuple(paper_kernels())
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not listed:
        raise InputError("kernels is empty. List at least one, or pass None for the default eleven.")
    return tuple(map(_as_kernel, listed))


def _as_kernel(entry: object) -> Kernel:
    if isinstance(entry, Kernel):
        return entry
    if callable(entry) and not isinstance(entry, type):
        return Custom(entry)
    raise InputError(
        f"{entry!r} is not a kernel. Use Linear(), Gaussian(width) or Polynomial(degree) from "
        "tfr_dist.kernels, or a function of two matrices."
    )


def group_by_base(kernels: Sequence[Kernel], chosen: Iterable[int] | None = None) -> dict[Base, list[int]]:
    """Positions in `kernels`, by the block that they map."""
    groups: dict[Base, list[int]] = {}
    for position in range(len(kernels)) if chosen is None else chosen:
        groups.setdefault(kernels[position].base, []).append(int(position))
    return groups


def require_finite(kernel: Kernel, values: Array | float) -> None:
    if not np.isfinite(values).all():
        raise InputError(f"The kernel {kernel.name} has values that are NaN or too large. Scale the data.")


def require_columns(kernels: Sequence[Kernel], views: Views) -> None:
    for kernel in kernels:
        if kernel.columns and max(kernel.columns) >= (width := view_rows(views, kernel.view).shape[1]):
            raise InputError(
                f"The kernel {kernel.name} asks for column {max(kernel.columns)}, but there are only "
                f"{width}, counted from 0."
            )


def parse_kernels(text: str, *, relative: bool = True) -> list[Kernel]:
    return [_parse(entry.strip().lower(), relative) for entry in text.split(",")]


def _parse(entry: str, relative: bool) -> Kernel:
    name, _, number = entry.partition(":")
    try:
        if entry == "linear":
            return Linear()
        if name == "gaussian":
            return Gaussian(float(number or 1), relative)
        if name == "polynomial":
            return Polynomial(int(number or 2))
    except ValueError as error:
        raise InputError(f"The kernel {entry!r} is not valid: {error}") from error
    raise InputError(f"{entry!r} is not a kernel. Write linear, gaussian:WIDTH or polynomial:DEGREE.")


def view_rows(views: Views, name: str | None) -> Matrix:
    return next(iter(views.values())) if name is None else views[name]

"""TCA and its descendants SSTCA and JDA: the leading solutions of K P K w = t A w, and z(x) = k(x) W."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from tfr_dist.baselines.base import Projected, Projection
from tfr_dist.errors import InputError
from tfr_dist.estimators.base import DomainAdapter, constructor
from tfr_dist.kernels.features import TrainingRows
from tfr_dist.kernels.formulas import (
    Kernel,
    Linear,
    Pairs,
    bind_kernels,
    listed_kernels,
    parse_kernels,
    require_columns,
    require_finite,
)
from tfr_dist.kernels.maps import FeatureMap, KernelTerm
from tfr_dist.labels.classes import NearestRow
from tfr_dist.numerics.arrays import (
    Array,
    Matrix,
    centred,
    column_variances,
    skew_signs,
    squared_distances,
    squared_norms,
    to_dense,
    unit_length,
)
from tfr_dist.numerics.eigen import RANK_CUTOFF, Operator, Whitening, leading_eigenpairs, matrix_of
from tfr_dist.numerics.graphs import adjacency, nearest_in
from tfr_dist.problem.plan import JobSize
from tfr_dist.settings import (
    Count,
    Flag,
    NonNegative,
    Positive,
    require_share,
)

MOST_REDUCED_WIDTH = 2000
KERNEL_MATRICES = 5


@dataclass(frozen=True)
class KernelBasis:
    """`design` is K, or a narrower matrix with the same singular values and left vectors."""

    design: Matrix
    feature_map: Callable[[Array], FeatureMap]
    attributes: dict[str, Any] = field(default_factory=dict)

    def directions(self, constraint: Whitening, spread: Operator, count: int, whiten: bool = False) -> Array:
        """W, for P = `spread`. Its columns have unit length, or with `whiten` W'K P K W = I."""
        design = self.design

        def operator(columns: Array) -> Array:
            return constraint.transposed(design.T @ spread(design @ constraint.apply(columns)))

        values, vectors = leading_eigenpairs(operator, design.shape[1], count)
        if not len(values):
            return np.zeros((design.shape[1], 1))
        directions = constraint.apply(vectors)
        directions /= np.sqrt(values) if whiten else np.linalg.norm(directions, axis=0)
        return directions * skew_signs(design @ directions)


@dataclass(frozen=True, kw_only=True)
class KernelProjection(Projection):
    kernel: Any = None

    def _kernel(self) -> Kernel:
        given = parse_kernels(self.kernel) if isinstance(self.kernel, str) else self.kernel
        kernel, *others = listed_kernels(Linear() if given is None else given)
        if others:
            raise InputError(f"{self.name.upper()} takes one kernel, not {1 + len(others)}.")
        return kernel

    def __post_init__(self) -> None:
        super().__post_init__()
        self._kernel()

    def square_entries(self, shape: JobSize) -> int:
        if self._kernel() == Linear() and 8 * self.n_components <= shape.size:
            return KERNEL_MATRICES * min(shape.width, shape.size, MOST_REDUCED_WIDTH) ** 2
        return KERNEL_MATRICES * shape.size**2

    def _basis(self, table: TrainingRows) -> KernelBasis:
        """With several views, K is the sum of the kernel on each."""
        if self._kernel() == Linear():
            return _linear_basis(table)
        kernels = bind_kernels(self._kernel(), list(table.views))
        require_columns(kernels, table.views)
        gram, anchors = np.zeros((table.size, table.size)), []
        for kernel in kernels:
            rows = kernel.base.select(table.views[str(kernel.view)])
            norms, spread = squared_norms(rows), float(column_variances(rows).sum())
            for strip, pairs in Pairs(
                kernel.base.block(rows, rows, np.float64), norms, norms, spread
            ).strips():
                gram[strip] += kernel.values(pairs)
            require_finite(kernel, gram)
            anchors.append(((kernel,), np.ones(1), rows, spread))

        def feature_map(directions: Array) -> FeatureMap:
            terms = tuple(KernelTerm(*own, directions[None], shifted=False) for own in anchors)
            return FeatureMap(terms, np.zeros(directions.shape[1]))

        return KernelBasis(gram, feature_map, {"kernels_": kernels})


def _linear_basis(table: TrainingRows) -> KernelBasis:
    """K = X X' is never formed."""
    rows = table.rows
    if rows.shape[1] > min(table.size, MOST_REDUCED_WIDTH):
        design = aslinearoperator(rows) @ aslinearoperator(rows.T)
        return KernelBasis(design, lambda directions: table.linear_map(rows.T @ directions))
    values, axes = np.linalg.eigh(to_dense(rows.T @ rows))
    scaled = axes * np.sqrt(values * (values > RANK_CUTOFF * values[-1]))  # V S
    design = aslinearoperator(rows) @ aslinearoperator(scaled) if sparse.issparse(rows) else rows @ scaled
    return KernelBasis(design, lambda directions: table.linear_map(scaled @ directions))


@dataclass(frozen=True, kw_only=True)
class TCAMethod(KernelProjection):
    name = "tca"

    n_components: Count = 30
    mu: Positive = 1.0
    whiten: Flag = False

    def project(self, table: TrainingRows) -> Projected:
        basis = self._basis(table)
        constraint = Whitening.of_low_rank(self.mu, basis.design.T @ table.mean_difference[:, None])
        directions = basis.directions(constraint, centred, self.n_components, self.whiten)
        return Projected(basis.feature_map(directions), basis.design @ directions, basis.attributes)


class TCA(DomainAdapter):
    """Transfer Component Analysis. It labels by 1-NN.

    It finds the kernel directions with most variance for the least distance between the domains' means.

    Parameters
    ----------
    n_components : int, default=30
        The most features.
    mu : float, default=1.0
        The penalty on the directions' length.
    kernel : Kernel, callable or str, default=None
        One kernel object, a function, or text such as "gaussian:2". The default is linear.
    whiten : bool, default=False
        Scale the features to equal variance, instead of the directions to unit length.
    views, store, block_rows, random_state
        As for `TFR`. With several views, the kernel is summed over them.

    Attributes
    ----------
    classes_, transduction_, target_proba_, target_shares_, to_check_, unadapted_, warnings_
        As for `TFR`, and so are `n_features_in_` and `n_empty_`.

    See Also
    --------
    SSTCA : Also follows the source's labels.
    JDA : Also matches each class's means.

    Examples
    --------
    >>> from tfr_dist.baselines import TCA
    >>> source, labels = [[1, 5], [0, 6], [1, 7], [5, 1], [6, 0], [7, 1]], list("aaabbb")
    >>> target = [[1, 6], [2, 7], [6, 1], [7, 2]]
    >>> model = TCA(n_components=1).fit(source, labels, target)
    >>> model.transduction_.tolist(), model.transform(target).shape
    (['a', 'a', 'b', 'b'], (4, 1))
    """

    method_type = TCAMethod
    __init__ = constructor(TCAMethod)


@dataclass(frozen=True, kw_only=True)
class SSTCAMethod(KernelProjection):
    name = "sstca"

    n_components: Count = 30
    mu: Positive = 1.0
    gamma: Annotated[float, require_share] = 0.5
    lam: NonNegative = 1.0
    n_neighbors: Count = 5
    whiten: Flag = False

    def square_entries(self, shape: JobSize) -> int:
        return KERNEL_MATRICES * shape.size**2

    def project(self, table: TrainingRows) -> Projected:
        laplacian, basis = self._laplacian(table.rows), self._basis(table)
        design, shift = basis.design, table.mean_difference[:, None]
        members = np.zeros((table.size, table.labels.max() + 1))
        members[np.arange(table.n_source), table.labels] = 1
        members = centred(members)

        def penalty(columns: Array) -> Array:
            scores = design @ columns
            return self.mu * columns + design.T @ (shift @ (shift.T @ scores) + laplacian @ scores)

        def spread(scores: Array) -> Array:
            return self.gamma * members @ (members.T @ scores) + (1 - self.gamma) * centred(scores)

        try:
            constraint = Whitening.of_matrix(matrix_of(penalty, design.shape[1]))
        except np.linalg.LinAlgError:
            raise InputError(
                f"mu={self.mu:g} is lost in rounding beside the kernel. Raise it, or scale the rows down."
            ) from None
        directions = basis.directions(constraint, spread, self.n_components, self.whiten)
        return Projected(basis.feature_map(directions), design @ directions, basis.attributes)

    def _laplacian(self, rows: Matrix) -> Matrix:
        distances = squared_distances(rows, rows, np.float64)
        size = len(distances)
        width = np.sqrt(distances).sum() / (size * (size - 1)) or 1.0
        edges = adjacency(nearest_in(distances, self.n_neighbors), width**2)
        return (sparse.diags_array(edges.sum(axis=1)) - edges) * (self.lam / size**2)


class SSTCA(DomainAdapter):
    """Semi-supervised `TCA`, which also follows the source's labels, and keeps neighbours close.

    Parameters
    ----------
    n_components, mu, kernel, whiten
        As for `TCA`, with the same defaults.
    gamma : float, default=0.5
        From 0 to 1, how much the labels count against the variance.
    lam : float, default=1.0
        The weight of the neighbour graph, before division by N^2 for N rows in all.
    n_neighbors : int, default=5
        For that graph, whose edge width is the mean distance between rows.
    views, store, block_rows, random_state
        As for `TFR`.

    Attributes
    ----------
    classes_, transduction_, target_proba_, target_shares_, to_check_, unadapted_, warnings_
        As for `TFR`, and so are `n_features_in_` and `n_empty_`.

    See Also
    --------
    TCA : The same at `gamma=0, lam=0`.

    Examples
    --------
    >>> from tfr_dist.baselines import SSTCA
    >>> source, labels = [[1, 5], [0, 6], [1, 7], [5, 1], [6, 0], [7, 1]], list("aaabbb")
    >>> target = [[1, 6], [2, 7], [6, 1], [7, 2]]
    >>> SSTCA(n_components=1).fit(source, labels, target).transduction_.tolist()
    ['a', 'a', 'b', 'b']
    """

    method_type = SSTCAMethod
    __init__ = constructor(SSTCAMethod)


@dataclass(frozen=True, kw_only=True)
class JDAMethod(KernelProjection):
    name = "jda"

    lam: Positive = 1.0
    max_iter: Count = 10

    def project(self, table: TrainingRows) -> Projected:
        basis, guesses = self._basis(table), None
        for done in range(1, self.max_iter + 1):
            constraint = Whitening.of_low_rank(self.lam, basis.design.T @ _differences(table, guesses))
            directions = basis.directions(constraint, centred, self.n_components)
            embedding = unit_length(basis.design @ directions)
            source, target = np.split(embedding, [table.n_source])
            previous, guesses = guesses, NearestRow.of(source, table.labels).scores(target).argmax(axis=1)
            attributes = basis.attributes | {"n_iter_": done}
            if previous is not None and np.array_equal(previous, guesses):
                break
        return Projected(replace(basis.feature_map(directions), unit_rows=True), embedding, attributes)


class JDA(DomainAdapter):
    """Joint Distribution Adaptation: `TCA` that also matches each class's means, on labels that 1-NN renews.

    Each row of features has unit length, and input rows should have it too, as text's do.

    Parameters
    ----------
    n_components : int, default=100
        The most features.
    lam : float, default=1.0
        The penalty on the directions' length.
    max_iter : int, default=10
        The most passes. It stops sooner if no label changes.
    kernel : Kernel, callable or str, default=None
        As for `TCA`. The default is linear.
    views, store, block_rows, random_state
        As for `TFR`.

    Attributes
    ----------
    classes_, transduction_, target_proba_, target_shares_, to_check_, unadapted_, warnings_
        As for `TFR`, and so are `n_features_in_` and `n_empty_`.
    n_iter_ : int
        The passes made.

    See Also
    --------
    TCA : Matches only the domains' overall means.

    Examples
    --------
    >>> from sklearn.preprocessing import normalize
    >>> from tfr_dist.baselines import JDA
    >>> source, labels = [[1, 5], [0, 6], [1, 7], [5, 1], [6, 0], [7, 1]], list("aaabbb")
    >>> target = [[1, 6], [2, 7], [6, 1], [7, 2]]
    >>> JDA().fit(normalize(source), labels, normalize(target)).transduction_.tolist()
    ['a', 'a', 'b', 'b']
    """

    method_type = JDAMethod
    __init__ = constructor(JDAMethod)


def _differences(table: TrainingRows, guesses: Array | None) -> Array:
    """E, where the matching term E E' has unit Frobenius norm."""
    n_classes = table.labels.max() + 1
    columns = np.sqrt(n_classes) * table.mean_difference[:, None]
    if guesses is not None:
        source, target = (np.eye(n_classes)[labels] for labels in (table.labels, guesses))
        by_class = np.vstack([source / source.sum(axis=0), -target / np.maximum(target.sum(axis=0), 1)])
        columns = np.hstack([columns, by_class])
    return columns / np.sqrt(np.linalg.norm(columns.T @ columns))

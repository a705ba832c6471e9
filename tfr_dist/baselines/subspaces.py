"""Methods that start from principal components.

Subspace alignment is by Fernando, Habrard, Sebban and Tuytelaars (2013). Transferred Fisher's Linear
Discriminant Analysis, by Si, Tao and Geng (2010), is reconstructed.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfr_dist.baselines.base import Projected, Projection, class_centres
from tfr_dist.errors import InputError
from tfr_dist.estimators.base import DomainAdapter, constructor
from tfr_dist.kernels.features import TrainingRows
from tfr_dist.kernels.formulas import LOWEST_EXPONENT
from tfr_dist.model.predictor import Predictor, answer_rows
from tfr_dist.numerics.arrays import Array, centred, skew_signs, squared_distances
from tfr_dist.numerics.eigen import principal_axes
from tfr_dist.problem.plan import JobSize
from tfr_dist.settings import Count, NonNegative, Whole

RATIO_PASSES = 15
FIRST_STEP, LAST_STEP = 0.1, 1e-4
# Under this, the domains are alike to within rounding.
LEAST_DIVERGENCE = 1e-12

# Toward a round bandwidth, as a domain with few rows has a singular covariance.
SHRINKAGE = 0.1


@dataclass(frozen=True, kw_only=True)
class AlignmentMethod(Projection):
    name = "sa"

    n_components: Count = 30

    def project(self, table: TrainingRows) -> Projected:
        rows = table.rows
        domains = rows[: table.n_source], rows[table.n_source :]
        centres = [domain.mean(axis=0) for domain in domains]
        source, target = (
            principal_axes(*own) for own in zip(domains, [self.n_components] * 2, centres, strict=True)
        )
        target = target * skew_signs(rows @ target)
        source_map = table.linear_map(source @ (source.T @ target), centres[0])
        target_map = table.linear_map(target, centres[1])
        embedding = target_map.apply(table.views)
        embedding[: table.n_source] = source_map.apply(table.views)[: table.n_source]
        return Projected(target_map, embedding, {"source_map_": source_map})


class SubspaceAlignment(DomainAdapter):
    """Each domain on its own principal components, with the source's turned onto the target's.

    It labels by 1-NN. The domains have different maps. New rows count as the target's, unless `transform`
    is told otherwise. `fit_transform` gives each row its own.

    Parameters
    ----------
    n_components : int, default=30
        The most principal components of each domain.
    views, store, block_rows, random_state
        As for `TFR`.

    Attributes
    ----------
    classes_, transduction_, target_proba_, target_shares_, to_check_, unadapted_, warnings_
        As for `TFR`, and so are `n_features_in_` and `n_empty_`.

    See Also
    --------
    TCA : One map for both domains.

    Examples
    --------
    >>> from tfr_dist.baselines import SubspaceAlignment
    >>> source, labels = [[1, 5], [0, 6], [1, 7], [5, 1], [6, 0], [7, 1]], list("aaabbb")
    >>> target = [[1, 6], [2, 7], [6, 1], [7, 2]]
    >>> SubspaceAlignment(n_components=1).fit(source, labels, target).transduction_.tolist()
    ['a', 'a', 'b', 'b']
    """

    method_type = AlignmentMethod
    __init__ = constructor(AlignmentMethod)

    def transform(self, X: Any, *, sample_domain: Any = None) -> Array:
        """The learned features of rows, by their own domain's map.

        Parameters
        ----------
        X : documents of shape (n_rows,), or matrix or data frame of shape (n_rows, n_columns)
            Rows with the same columns as those given to `fit`.
        sample_domain : number or array-like of shape (n_rows,), default=None
            Rows for which it is not negative take the source's map. One number serves every row.
            By default, all take the target's.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
            At most `n_components` features.

        Raises
        ------
        InputError
            If `sample_domain` is neither one number nor one for each row.
        """
        features = super().transform(X)
        if sample_domain is None:
            return features
        domain = np.reshape(sample_domain, (-1, 1))
        if domain.dtype.kind not in "iuf" or len(domain) not in (1, features.shape[0]):
            raise InputError("sample_domain must be one number, or one a row; negative for the target.")
        as_source = answer_rows(
            replace(self.predictor_, feature_map=self.source_map_), Predictor.transformed, X
        )
        return np.where(domain < 0, features, as_source)


@dataclass(frozen=True, kw_only=True)
class TrFLDAMethod(Projection):
    name = "trflda"

    lam: NonNegative = 0.1
    max_iter: Whole = 50

    def square_entries(self, shape: JobSize) -> int:
        return 2 * max(shape.n_source, shape.n_target) ** 2

    def project(self, table: TrainingRows) -> Projected:
        n_classes, centre = table.labels.max() + 1, table.rows.mean(axis=0)
        # More components than this would make the scatter within classes singular.
        axes = principal_axes(table.rows, min(self.n_components, max(1, table.n_source - n_classes)), centre)
        source, target = np.split(table.rows @ axes - centre @ axes, [table.n_source])
        ratio = FisherRatio.of(source, table.labels)
        if ratio.between.any():
            axes = axes @ self._descend(ratio, source, target, ratio.minimiser(n_classes - 1))
        feature_map = table.linear_map(axes * skew_signs(table.rows @ axes), centre)
        return Projected(feature_map, feature_map.apply(table.views))

    def _descend(self, ratio: "FisherRatio", source: Array, target: Array, directions: Array) -> Array:
        divergence = Divergence.at(source, target, directions)
        weight = self.lam / max(divergence.evaluate(directions)[0], LEAST_DIVERGENCE)

        def evaluate(point: Array) -> tuple[float, Array]:
            (first, own), (second, other) = ratio.evaluate(point), divergence.evaluate(point)
            gradient = own + weight * other
            return first + weight * second, gradient - point @ (point.T @ gradient)

        (value, gradient), length = evaluate(directions), FIRST_STEP
        for _ in range(self.max_iter):
            if length < LAST_STEP or (norm := np.linalg.norm(gradient)) < 1e-9:
                break
            trial, triangle = np.linalg.qr(directions - length / norm * gradient)
            trial *= np.sign(np.diag(triangle))
            trial_value, trial_gradient = evaluate(trial)
            if trial_value < value:
                directions, value, gradient = trial, trial_value, trial_gradient
            else:
                length /= 2
        return directions


class TrFLDA(DomainAdapter):
    """Discriminant directions, moved until the domains' densities along them are alike.

    This is a reconstruction of Transferred Fisher's Linear Discriminant Analysis. It gives one feature
    fewer than there are classes, if the rows have that many, and labels by 1-NN.

    Parameters
    ----------
    n_components : int, default=100
        The rows are first reduced to at most this many principal components.
    lam : float, default=0.1
        The weight of the densities' divergence, measured against its value at the start.
    max_iter : int, default=50
        The most gradient steps.
    views, store, block_rows, random_state
        As for `TFR`.

    Attributes
    ----------
    classes_, transduction_, target_proba_, target_shares_, to_check_, unadapted_, warnings_
        As for `TFR`, and so are `n_features_in_` and `n_empty_`.

    See Also
    --------
    SSTCA : Also uses the labels, but matches means instead of densities.

    Examples
    --------
    >>> from tfr_dist.baselines import TrFLDA
    >>> source, labels = [[1, 5], [0, 6], [1, 7], [5, 1], [6, 0], [7, 1]], list("aaabbb")
    >>> target = [[1, 6], [2, 7], [6, 1], [7, 2]]
    >>> model = TrFLDA().fit(source, labels, target)
    >>> model.transduction_.tolist(), model.transform(target).shape
    (['a', 'a', 'b', 'b'], (4, 1))
    """

    method_type = TrFLDAMethod
    __init__ = constructor(TrFLDAMethod)


@dataclass(frozen=True)
class FisherRatio:
    """F(W) = tr(W' Sw W) / tr(W' Sb W)"""

    within: Array
    between: Array

    @classmethod
    def of(cls, rows: Array, labels: Array) -> "FisherRatio":
        means = class_centres(rows, labels)[labels]
        return cls((rows - means).T @ (rows - means), centred(means).T @ centred(means))

    def evaluate(self, directions: Array) -> tuple[float, Array]:
        within, between = self.within @ directions, self.between @ directions
        spread = max(np.vdot(directions, between), 1e-100)
        value = float(np.vdot(directions, within) / spread)
        return value, 2 * (within - value * between) / spread

    def minimiser(self, count: int) -> Array:
        """Each pass is a Newton step on F's least value."""
        directions = np.linalg.eigh(-self.between).eigenvectors[:, :count]
        for _ in range(RATIO_PASSES):
            directions = np.linalg.eigh(
                self.within - self.evaluate(directions)[0] * self.between
            ).eigenvectors[:, :count]
        return directions


@dataclass(frozen=True)
class Divergence:
    source: Array
    target: Array
    bandwidths: tuple[Array, Array]

    @classmethod
    def at(cls, source: Array, target: Array, directions: Array) -> "Divergence":
        """Scott's rule sets the bandwidths here, and they then stay fixed."""
        count = directions.shape[1]
        round_part = (
            SHRINKAGE * np.var(np.vstack([source, target]) @ directions, axis=0).mean() * np.eye(count)
        )

        def bandwidth(rows: Array) -> Array:
            covariance = np.atleast_2d(np.cov(rows @ directions, rowvar=False, ddof=0))
            return ((1 - SHRINKAGE) * covariance + round_part) * len(rows) ** (-2 / (count + 4))

        return cls(source, target, (bandwidth(source), bandwidth(target)))

    def evaluate(self, directions: Array) -> tuple[float, Array]:
        """The value and gradient, over the largest of the densities' normalisers, which could underflow."""
        first, second = self.bandwidths
        blocks = (
            (self.source, self.source, 2 * first, 1),
            (self.target, self.target, 2 * second, 1),
            (self.source, self.target, first + second, -2),
        )
        logs = np.array([-np.linalg.slogdet(covariance).logabsdet / 2 for _, _, covariance, _ in blocks])
        value, gradient = 0.0, np.zeros_like(directions)
        for (left, right, covariance, factor), normaliser in zip(
            blocks, np.exp(logs - logs.max()), strict=True
        ):
            root = np.linalg.inv(np.linalg.cholesky(covariance)).T
            here, there = left @ (directions @ root), right @ (directions @ root)
            density = squared_distances(here, there, np.float64)
            density *= -0.5
            np.exp(np.maximum(density, LOWEST_EXPONENT, out=density), out=density)
            weight = factor * normaliser / density.size
            value += weight * density.sum()
            pulls = left.T @ (density.sum(axis=1)[:, None] * here - density @ there)
            pulls += right.T @ (density.sum(axis=0)[:, None] * there - density.T @ here)
            gradient -= weight * pulls @ root.T
        return value, gradient

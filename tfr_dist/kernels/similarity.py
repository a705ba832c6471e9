"""One linear kernel over all views, for small problems on the driver."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tfr_dist.kernels.formulas import Linear
from tfr_dist.kernels.maps import FeatureMap, LinearTerm
from tfr_dist.numerics.arrays import Array, Matrix, sparse_inner, squared_norms

Views = Mapping[str, Matrix]


@dataclass(frozen=True)
class Similarity:
    """The views count alike, and a centred row has length 1 on average."""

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

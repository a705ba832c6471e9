"""The integrated squared difference between two domains' Gaussian density estimates, along directions W."""

from dataclasses import dataclass

import numpy as np

from tfr_dist.arrays import Array
from tfr_dist.kernels.definitions import LOWEST_EXPONENT
from tfr_dist.kernels.pairs import squared_distances

# Toward a round bandwidth, as a domain with few rows has a singular covariance.
SHRINKAGE = 0.1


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

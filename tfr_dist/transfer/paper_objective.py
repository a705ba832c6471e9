"""The paper's objective as printed: Equations 13 to 15.

    B = blockdiag(expm(sd^2/2 Ln)) + lam e e',    F(d, A) = tr(B G) - logdet G_ss - logdet G_tt,    G = K A K

B's eigenvalues reach e^100, so it is never formed. With V the eigenvectors of the two Laplacians and
h = exp(-sd^2/4 eigenvalues), the work is on T = V diag(h), for which T'B T = I + lam v v' with v = T'e.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from tfr_dist.arrays import Array

# exp(-300) squared is still a normal float64.
LOWEST_LOG_SCALE = -300.0


class PaperObjective:
    def __init__(
        self, laplacians: tuple[Array, Array], diffusion: float, mmd_weight: float, ridge: float
    ) -> None:
        self.mmd_weight, self.ridge = mmd_weight, ridge
        n_source, n_target = len(laplacians[0]), len(laplacians[1])
        self.domains = (slice(0, n_source), slice(n_source, n_source + n_target))
        spectra = [np.linalg.eigh(laplacian) for laplacian in laplacians]
        self.bases = [spectrum.eigenvectors for spectrum in spectra]
        eigenvalues = np.concatenate([spectrum.eigenvalues for spectrum in spectra]).clip(0)
        self.scales = np.exp(np.maximum(-(diffusion**2) / 4 * eigenvalues, LOWEST_LOG_SCALE))  # h
        mean_difference = np.r_[np.full(n_source, 1 / n_source), np.full(n_target, -1 / n_target)]
        self.shift = self.scales * self.rotate(mean_difference)  # v

    def rotate(self, matrix: Array) -> Array:
        """V' matrix"""
        return np.concatenate(
            [basis.T @ matrix[rows] for basis, rows in zip(self.bases, self.domains, strict=True)]
        )

    def rotate_back(self, matrix: Array) -> Array:
        """V matrix"""
        return np.concatenate(
            [basis @ matrix[rows] for basis, rows in zip(self.bases, self.domains, strict=True)]
        )

    def whitened_root(self, inverse_kernel_t: Array) -> Array:
        """W, for which G = T W W' T' at Equation 14's A. Without a ridge it does not depend on K."""
        if not self.ridge:
            return self._root_without_ridge
        return self._root(self.ridge * (inverse_kernel_t.T @ inverse_kernel_t))

    @cached_property
    def _root_without_ridge(self) -> Array:
        return self._root(np.zeros((len(self.shift), len(self.shift))))

    def _root(self, system: Array) -> Array:
        system += self.mmd_weight * np.outer(self.shift, self.shift)
        system[np.diag_indices_from(system)] += 1
        lower = np.linalg.cholesky(system)
        return np.sqrt(2) * solve_triangular(lower, np.eye(len(system)), lower=True, check_finite=False).T

    def value(self, whitened: Array) -> float:
        """F at G = T W W' T'."""
        trace = np.vdot(whitened, whitened) + self.mmd_weight * np.square(self.shift @ whitened).sum()
        logdets = sum(np.linalg.slogdet(whitened[rows] @ whitened[rows].T).logabsdet for rows in self.domains)
        return float(trace - logdets - 2 * np.log(self.scales).sum())


@dataclass
class PaperPoint:
    """Equation 14's A* at one K, as S with S S' = A*."""

    objective: PaperObjective
    kernel: Array

    def __post_init__(self) -> None:
        objective = self.objective
        self._inverse_kernel = np.linalg.inv(self.kernel)
        inverse_kernel_t = objective.rotate(self._inverse_kernel).T * objective.scales
        self._whitened = objective.whitened_root(inverse_kernel_t)
        self.root = inverse_kernel_t @ self._whitened  # S
        self.value = objective.value(self._whitened)  # J

    def gradient_matrix(self) -> Array:
        """(R + R')/2, where Equation 15 is <K_m, R> and R = 2 K^-1 (G B - G P)."""
        objective, (source, target) = self.objective, self.objective.domains
        gram = self._whitened @ self._whitened.T
        # G P in the eigenbases: identities on the diagonal, G_st G_tt^-1 and G_ts G_ss^-1 beside them.
        coupling = np.eye(len(gram))
        for rows, columns in ((source, target), (target, source)):
            block = np.linalg.solve(gram[columns, columns], gram[columns, rows]).T
            coupling[rows, columns] = objective.scales[rows, None] * (block / objective.scales[columns])
        del gram
        coupling = objective.rotate_back(objective.rotate_back(coupling).T).T
        matrix = 2 * self._inverse_kernel - self._inverse_kernel @ coupling
        if objective.ridge:  # G B = 2 I - ridge G K^-2
            matrix -= objective.ridge * (self.root @ (self.root.T @ self._inverse_kernel))
        return matrix + matrix.T

    def along(self, kernel_change: Array) -> Callable[[float], float]:
        """t -> F at K + t change, with A* held fixed."""
        change = self.objective.rotate(kernel_change @ self.root) / self.objective.scales[:, None]

        def value(length: float) -> float:
            with np.errstate(over="ignore", invalid="ignore"):
                return self.objective.value(self._whitened + length * change)

        return value

"""The paper's objective as printed: Equations 13 to 15.

    B = blockdiag(expm(sd^2/2 Ln)) + lam e e',    F(d, A) = tr(B G) - logdet G_ss - logdet G_tt,    G = K A K

B's eigenvalues reach e^100, so it is never formed. With V the eigenvectors of the two Laplacians and
h = exp(-sd^2/4 eigenvalues), the work is on T = V diag(h), for which T'B T = I + lam v v' with v = T'e.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import inv, solve_triangular

from tfr_dist.numerics.arrays import Array

# exp(-300) squared is still a normal float64.
LOWEST_LOG_SCALE = -300.0


@dataclass
class Optimum:
    """G = T W W' T' at Equation 14's A."""

    whitened: Array  # W
    factor: Array  # T W
    value: float  # J
    coupling: Array | None = None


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

    def optimum(self, inverse_kernel: Array) -> "Optimum":
        """Without a ridge it does not depend on K, so it is found once."""
        if not self.ridge:
            return self._optimum_without_ridge
        inverse_kernel_t = self.rotate(inverse_kernel).T * self.scales
        return self._optimum(self.ridge * (inverse_kernel_t.T @ inverse_kernel_t))

    @cached_property
    def _optimum_without_ridge(self) -> "Optimum":
        return self._optimum(np.zeros((len(self.shift), len(self.shift))))

    def _optimum(self, system: Array) -> "Optimum":
        system += self.mmd_weight * np.outer(self.shift, self.shift)
        system[np.diag_indices_from(system)] += 1
        lower = np.linalg.cholesky(system)
        whitened = np.sqrt(2) * solve_triangular(lower, np.eye(len(system)), lower=True, check_finite=False).T
        factor = self.rotate_back(self.scales[:, None] * whitened)
        return Optimum(whitened, factor, self.value(whitened))

    def coupling(self, optimum: "Optimum") -> Array:
        """G P"""
        if optimum.coupling is None:
            gram, (source, target) = optimum.whitened @ optimum.whitened.T, self.domains
            # In the eigenbases: identities on the diagonal, G_st G_tt^-1 and G_ts G_ss^-1 beside them.
            coupling = np.eye(len(gram))
            for rows, columns in ((source, target), (target, source)):
                block = np.linalg.solve(gram[columns, columns], gram[columns, rows]).T
                coupling[rows, columns] = self.scales[rows, None] * (block / self.scales[columns])
            del gram
            optimum.coupling = self.rotate_back(self.rotate_back(coupling).T).T
        return optimum.coupling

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
        self._inverse_kernel = inv(self.kernel, check_finite=False)
        self._optimum = self.objective.optimum(self._inverse_kernel)
        self.root = self._inverse_kernel @ self._optimum.factor  # S
        self.value = self._optimum.value

    def gradient_matrix(self) -> Array:
        """(R + R')/2, where Equation 15 is <K_m, R> and R = 2 K^-1 (G B - G P)."""
        objective = self.objective
        matrix = 2 * self._inverse_kernel - self._inverse_kernel @ objective.coupling(self._optimum)
        if objective.ridge:  # G B = 2 I - ridge G K^-2
            matrix -= objective.ridge * (self.root @ (self.root.T @ self._inverse_kernel))
        return matrix + matrix.T

    def along(self, kernel_change: Array) -> Callable[[float], float]:
        """t -> F at K + t change, with A* held fixed."""
        change = self.objective.rotate(kernel_change @ self.root) / self.objective.scales[:, None]

        def value(length: float) -> float:
            with np.errstate(over="ignore", invalid="ignore"):
                return self.objective.value(self._optimum.whitened + length * change)

        return value

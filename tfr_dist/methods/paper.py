"""The method as published: Algorithm 1 on Equations 13 to 15, then Equation 8's embedding and 1-NN.

    B = blockdiag(expm(sd^2/2 Ln)) + lam e e',    F(d, A) = tr(B G) - logdet G_ss - logdet G_tt,    G = K A K

B's eigenvalues reach e^100, so it is never formed. With V the eigenvectors of the two Laplacians and
h = exp(-sd^2/4 eigenvalues), the work is on T = V diag(h), for which T'B T = I + lam v v' with v = T'e.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from scipy.linalg import inv, solve_triangular

from tfr_dist.errors import RefusedError
from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Base, bind_kernels, group_by_base
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.kernels.tiles import Tiles
from tfr_dist.labels.classes import NearestRow
from tfr_dist.methods.base import Diagnostics, Learned, Method, kernel_shares
from tfr_dist.numerics.arrays import Array, squared_distances
from tfr_dist.numerics.graphs import (
    NEIGHBOUR_LIST_LENGTH,
    Neighbours,
    adjacency,
    normalised_laplacian,
    same_class_laplacian,
)
from tfr_dist.numerics.simplex import SUFFICIENT_DECREASE, move, reduced_gradient_direction
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import Plan, plan_tiles
from tfr_dist.runtime.workspace import Resources
from tfr_dist.settings import Count, Flag, NonNegative, Positive, Whole, one_of

MAX_ROWS = 10_000
MATRICES_IN_MEMORY = 12
# Added to K's diagonal, as a share of its mean: the paper inverts K, and wide Gaussians are singular.
JITTER = 1e-6
SMALLEST_MOVE = 1e-3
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


@dataclass(frozen=True, kw_only=True)
class PaperMethod(Method):
    kernels: Sequence[Any] | None = field(default=None, kw_only=False)
    mmd_weight: NonNegative = 1.0
    diffusion: NonNegative = 1.0
    edge_width: Positive = 1.0
    n_neighbors: Count = 3
    ridge: NonNegative = 0.0
    init: Annotated[str, one_of("random", "equal")] = "random"
    learn_weights: Flag = True
    max_iter: Whole = 20

    @property
    def name(self) -> str:
        return "paper" if self.learn_weights else "paper-avg"

    def plan(self, data: Dataset, resources: Resources) -> Plan:
        shape = data.size(len(group_by_base(bind_kernels(self.kernels, list(data.views)))) + 1)
        advice = "Pass fewer rows, or use the default method, TFR."
        if shape.size > MAX_ROWS:
            raise RefusedError(
                f"The paper's method inverts N x N matrices, so it takes at most {MAX_ROWS:,} rows; "
                f"this job has {shape.size:,}. {advice}"
            )
        return plan_tiles(shape, resources, "dense", self.block_rows, MATRICES_IN_MEMORY, 8).check(
            resources, advice
        )

    @property
    def shared_settings(self) -> object:
        return self.kernels, max(self.n_neighbors, NEIGHBOUR_LIST_LENGTH)

    def build_shared(self, data: Dataset, features: Features, plan: Plan) -> None:
        self._tiles(features)

    def _tiles(self, features: Features) -> Tiles:
        kernels = bind_kernels(self.kernels, list(features.views), relative=False)
        # K is inverted, which float32's rounding would not survive.
        return Tiles(features, kernels, n_neighbors=self.n_neighbors, shifted=False, dtype=np.float64)

    def learn(self, data: Dataset, features: Features, plan: Plan) -> Learned:
        tiles = self._tiles(features)
        kernels = tuple(tiles.kernels)
        features.workspace.progress.begin("Building diffusion kernels")
        objective = PaperObjective(
            self._laplacians(tiles, data.labels), self.diffusion, self.mmd_weight, self.ridge
        )
        weights = np.full(len(kernels), 1 / len(kernels))
        if self.learn_weights and self.init == "random":
            weights = np.random.default_rng(features.seed).dirichlet(np.ones(len(weights)))
        history: list[dict[str, object]] = []
        while True:
            features.workspace.progress.begin("Learning kernel weights")
            point = PaperPoint(objective, _jittered_kernel(tiles, weights))
            history.append({"stage": "weights", "objective": point.value, "kernel_weights": weights.tolist()})
            going_on = self.learn_weights and len(history) <= self.max_iter
            if not going_on:
                break
            gradient = tiles.inner_products(point.gradient_matrix())
            history[-1]["gradient"] = gradient.tolist()
            if (moved := self._step(tiles, point, weights, gradient)) is None:
                break
            weights = moved
            del point
        # Without the jitter, as for new rows: a training row passed to transform then lands on itself.
        embedding = tiles.assemble(weights) @ point.root
        terms = tiles.kernel_terms(weights, np.flatnonzero(weights), point.root)
        head = NearestRow.of(embedding[: len(data.labels)], data.labels)
        diagnostics = Diagnostics(kernel_shares(kernels, weights), history=history)
        attributes = {"kernels_": kernels, "kernel_weights_": weights, "history_": history}
        feature_map = FeatureMap(tuple(terms), np.zeros(len(embedding)))
        return Learned(feature_map, head, embedding, [], diagnostics, attributes=attributes)

    def _laplacians(self, tiles: Tiles, labels: Array) -> tuple[Array, Array]:
        features, n_source = tiles.features, len(labels)
        view = next(iter(features.views))
        rows = features.matrix(Base(view)).take(features.workspace, np.arange(n_source))
        source = same_class_laplacian(squared_distances(rows, rows, np.float64), labels, self.edge_width)
        lists = tiles.neighbours[view].nearest(self.n_neighbors)
        nearest = adjacency(
            Neighbours(lists.indices[n_source:] - n_source, lists.distances[n_source:]), self.edge_width**2
        )
        return source, normalised_laplacian(nearest).toarray()

    def _step(self, tiles: Tiles, point: PaperPoint, weights: Array, gradient: Array) -> Array | None:
        """Equation 16 with a line search on F(., A*), since J is flat. None once d would barely move."""
        direction = reduced_gradient_direction(weights, gradient)
        slope, reach, length = float(direction @ gradient), float(np.abs(direction).max()), 1.0
        if slope >= 0:
            return None
        value_at = point.along(tiles.assemble(direction))
        # A full step, however short, clears a weight and so opens the way for longer ones.
        while length == 1 or length * reach >= SMALLEST_MOVE:
            if value_at(length) <= point.value + SUFFICIENT_DECREASE * length * slope:
                return move(weights, direction, length)
            length /= 2
        return None


def _jittered_kernel(tiles: Tiles, weights: Array) -> Array:
    kernel = tiles.assemble(weights)
    kernel[np.diag_indices_from(kernel)] += JITTER * (np.trace(kernel) / len(kernel) or 1.0)
    return kernel

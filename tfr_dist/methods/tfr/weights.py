"""Learning the kernel weights d: their start, and their descent with the solver held at the current ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Kernel, Linear
from tfr_dist.methods.tfr.objective import Evaluation, Objective
from tfr_dist.numerics.arrays import Array
from tfr_dist.numerics.simplex import SimplexDescent
from tfr_dist.numerics.solvers import (
    DenseKernel,
    DenseSolver,
    IterativeSolver,
    KernelBank,
    KernelOperator,
    LowRank,
    Solution,
    Solver,
)

GAP_TOLERANCE = 0.01
MAX_STEPS = {"newton": 20, "reduced-gradient": 100}
# The iterative solver's bound on the excess of J, as a share of J at U = 0.
SOLVER_TOLERANCE = 1e-5


@dataclass
class WeightSearch:
    objective: Objective
    bank: KernelBank
    dense: bool
    step: str
    learn: bool
    start: Array
    least: Array  # of each weight; the descent moves only the rest
    tolerance: float = GAP_TOLERANCE
    history: list[dict[str, Any]] = field(default_factory=list)
    gap: float = float("nan")
    shortfalls: list[float] = field(default_factory=list)  # of every solve that did not converge

    def __post_init__(self) -> None:
        free = np.maximum(self.start - self.least, 0)
        self._descent = SimplexDescent(
            partial(self._evaluate, self.objective.no_matching()), free / free.sum()
        )

    @property
    def _free_part(self) -> float:
        return 1 - float(self.least.sum())

    def _whole(self, free: Array) -> Array:
        return self._free_part * free + self.least

    @property
    def weights(self) -> Array:
        return self._whole(self._descent.weights)

    @property
    def solver(self) -> Solver:
        return self._descent.point.solver

    @property
    def solution(self) -> Solution:
        return self._descent.point.solution

    def solve(self, matching: LowRank, start: Solution) -> Solution:
        """At the current weights and another E."""
        return self.solver.solve(self.objective.rhs, matching, start)

    def move_to(self, matching: LowRank, solution: Solution) -> None:
        """Continue at another E, whose solution at the current weights is known."""
        point = Evaluation(self.objective, self.bank, self.solver, matching, solution, self._free_part)
        self._descent = SimplexDescent(partial(self._evaluate, matching), self._descent.weights, point)

    def descend(self, stage: str) -> None:
        iterates = self._descent.run(self.step, self.tolerance, MAX_STEPS[self.step] if self.learn else 0)
        self.gap = iterates[-1].gap
        self.history += [
            {
                "stage": stage,
                "objective": it.value,
                "gap": it.gap,
                "kernel_weights": self._whole(it.weights).tolist(),
            }
            for it in iterates
        ]

    def is_within_tolerance(self, free: Array) -> bool:
        """Whether these weights are as near the current ones' objective as the descent cares to get."""
        value = self._evaluate(self.objective.no_matching(), free).value
        return value <= (1 + self.tolerance) * self._descent.point.value

    def history_with(self, changed: Sequence[float]) -> list[dict[str, Any]]:
        """And cautious rounds that changed these shares of the labels, but no weight."""
        last = self.history[-1]
        rounds = [{"stage": "round", "objective": last["objective"], "changed": share} for share in changed]
        return [*self.history, *rounds, last | {"stage": "final weights"}]

    def iterative_solver(self, objective: Objective, kernel: KernelOperator | None = None) -> Solver:
        """By default at the current weights."""
        tolerance = SOLVER_TOLERANCE * objective.value_at_zero
        kernel = kernel or self.solver.kernel
        return IterativeSolver(kernel, objective.sparse_part, objective.mu, tolerance, self.shortfalls)

    def _evaluate(self, matching: LowRank, free: Array) -> Evaluation:
        objective, kernel = self.objective, self.bank.combine(self._whole(free))
        solver: Solver
        if self.dense and isinstance(kernel, DenseKernel):
            solver = DenseSolver(kernel, objective.sparse_part, objective.mu)
        else:
            solver = self.iterative_solver(objective, kernel)
        solution = solver.solve(objective.rhs, matching)
        return Evaluation(objective, self.bank, solver, matching, solution, self._free_part)


def starting_sample(features: Features, strata: Array, count: int) -> tuple[Features, Array]:
    """Its features and its rows of the source."""
    layout = features.layout
    per_class = max(2, count // 2 // (strata.max() + 1))
    by_class = [features.sample(np.flatnonzero(strata == own), per_class) for own in np.unique(strata)]
    source = np.sort(np.concatenate(by_class))
    target = features.sample(np.arange(layout.n_source, layout.size), count // 2)
    return features.subset(np.r_[source, target], count), source


def sparing_panels(sampled: WeightSearch, kernels: Sequence[Kernel]) -> Array:
    """A panel with weight costs every solve a pass.

    So the weights start as wholly linear if they are mostly so, or if the sample can hardly tell.
    """
    is_linear = np.array([isinstance(kernel, Linear) for kernel in kernels])
    linear = sampled.weights * is_linear
    if linear.sum() > 0.5:
        return linear / linear.sum()
    if is_linear.any() and sampled.is_within_tolerance(is_linear / is_linear.sum()):
        return is_linear / is_linear.sum()
    return sampled.weights

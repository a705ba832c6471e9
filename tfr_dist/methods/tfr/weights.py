"""Learning the kernel weights d: their start, their descent, and what a resumed fit need not repeat."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from tfr_dist.kernels.banks.features import Features
from tfr_dist.kernels.formulas import Kernel, Linear
from tfr_dist.methods.tfr.objective import Evaluation, Objective
from tfr_dist.numerics.arrays import Array
from tfr_dist.numerics.operators import DenseKernel, KernelBank, LowRank
from tfr_dist.numerics.simplex import SimplexDescent
from tfr_dist.numerics.solvers import DenseSolver, IterativeSolver, Solution, Solver
from tfr_dist.runtime.records import fingerprint, pack_matrix
from tfr_dist.runtime.workspace import Workspace

GAP_TOLERANCE = 0.01
MAX_STEPS = {"newton": 20, "reduced-gradient": 100}
# The iterative solver's bound on the excess of J, as a share of J at U = 0.
SOLVER_TOLERANCE = 1e-5

# Used from twice this size on.
SAMPLE_ROWS = 1500


@dataclass(frozen=True)
class Checkpoints:
    workspace: Workspace
    fit: str  # the fingerprint of the data and settings

    def history(self) -> list[dict[str, Any]] | None:
        record = self.workspace.recall(f"checkpoints/{self.fit}/weights")
        return record and json.loads(record["history"].tobytes())  # type: ignore[return-value]

    def keep_history(self, history: list[dict[str, Any]]) -> None:
        content = np.frombuffer(json.dumps(history).encode(), np.uint8)
        self.workspace.keep(f"checkpoints/{self.fit}/weights", {"history": content})

    def solution(self, weights: Array, matching: LowRank, solve: Callable[[], Solution]) -> Solution:
        if not self.workspace.checkpoints:
            return solve()
        columns = pack_matrix(sparse.csr_array(matching.columns)).values()
        name = f"checkpoints/{self.fit}/round-{fingerprint(weights, matching.strengths, *columns)}"
        if record := self.workspace.recall(name):
            return Solution(**record)
        solution = solve()
        self.workspace.keep(name, vars(solution))
        return solution


@dataclass
class WeightSearch:
    objective: Objective
    bank: KernelBank
    dense: bool
    step: str
    learn: bool
    start: Array
    history: list[dict[str, Any]] = field(default_factory=list)
    gap: float = float("nan")
    checkpoints: Checkpoints | None = None
    shortfalls: list[float] = field(default_factory=list)  # of every solve that did not converge

    def __post_init__(self) -> None:
        self._descent = SimplexDescent(partial(self._evaluate, self.objective.no_matching()), self.start)

    @property
    def weights(self) -> Array:
        return self._descent.weights

    @property
    def solver(self) -> Solver:
        return self._descent.point.solver

    @property
    def solution(self) -> Solution:
        return self._descent.point.solution

    def solve(self, matching: LowRank, start: Solution) -> Solution:
        """At the current weights and another E."""
        solve = partial(self.solver.solve, self.objective.rhs, matching, start)
        return self.checkpoints.solution(self.weights, matching, solve) if self.checkpoints else solve()

    def move_to(self, matching: LowRank, solution: Solution) -> None:
        """Continue at another E, whose solution at the current weights is known."""
        point = Evaluation(self.objective, self.bank, self.solver, matching, solution)
        self._descent = SimplexDescent(partial(self._evaluate, matching), self.weights, point)

    def descend(self, stage: str) -> None:
        iterates = self._descent.run(self.step, GAP_TOLERANCE, MAX_STEPS[self.step] if self.learn else 0)
        self.gap = iterates[-1].gap
        self.history += [
            {"stage": stage, "objective": it.value, "gap": it.gap, "kernel_weights": it.weights.tolist()}
            for it in iterates
        ]

    def _evaluate(self, matching: LowRank, weights: Array) -> Evaluation:
        objective, kernel = self.objective, self.bank.combine(weights)
        solver: Solver
        if self.dense and isinstance(kernel, DenseKernel):
            solver = DenseSolver(kernel, objective.sparse_part, objective.mu)
        else:
            tolerance = SOLVER_TOLERANCE * objective.value_at_zero
            solver = IterativeSolver(kernel, objective.sparse_part, objective.mu, tolerance, self.shortfalls)
        return Evaluation(objective, self.bank, solver, matching, solver.solve(objective.rhs, matching))


def starting_sample(features: Features, labels: Array) -> tuple[Features, Array] | None:
    """Its features and source labels, or None where the problem is small already."""
    layout = features.layout
    if layout.size < 2 * SAMPLE_ROWS:
        return None
    per_class = max(2, SAMPLE_ROWS // 2 // (labels.max() + 1))
    by_class = [features.sample(np.flatnonzero(labels == label), per_class) for label in np.unique(labels)]
    source = np.sort(np.concatenate(by_class))
    target = features.sample(np.arange(layout.n_source, layout.size), SAMPLE_ROWS // 2)
    return features.subset(np.r_[source, target], SAMPLE_ROWS), labels[source]


def sparing_panels(weights: Array, kernels: Sequence[Kernel]) -> Array:
    """A panel with weight costs every solve a pass, so mostly linear weights start as wholly linear."""
    linear = weights * [isinstance(kernel, Linear) for kernel in kernels]
    return linear / linear.sum() if linear.sum() > 0.5 else weights

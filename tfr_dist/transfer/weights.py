"""Learning the kernel weights d, and holding the solver at the current ones."""

from dataclasses import dataclass, field
from functools import partial

from tfr_dist.arrays import Array
from tfr_dist.numerics.operators import DenseKernel, KernelBank, LowRank
from tfr_dist.numerics.simplex import SimplexDescent
from tfr_dist.numerics.solvers import DenseSolver, IterativeSolver, Solution, Solver
from tfr_dist.transfer.checkpoints import Checkpoints
from tfr_dist.transfer.objective import Evaluation, Objective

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
    history: list[dict[str, object]] = field(default_factory=list)
    gap: float = float("nan")
    checkpoints: Checkpoints | None = None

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
            solver = IterativeSolver(kernel, objective.sparse_part, objective.mu, tolerance)
        return Evaluation(objective, self.bank, solver, matching, solver.solve(objective.rhs, matching))

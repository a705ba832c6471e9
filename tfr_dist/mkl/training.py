"""Choosing a solver and where the kernels live, and running it."""

from collections.abc import Sequence
from dataclasses import dataclass

from dask.utils import format_bytes

from tfr_dist.blocks.plan import free_memory
from tfr_dist.errors import InputError, RefusedError, require_choice, require_count, require_number
from tfr_dist.execution.workspace import Workspace
from tfr_dist.mkl.banks import Bank, PackedBank
from tfr_dist.mkl.dual import Loss, Penalty, Solution
from tfr_dist.mkl.newton import solve_newton
from tfr_dist.mkl.rows import LEAST_SLOTS, BankRows, rows_on_demand
from tfr_dist.mkl.smo import solve_smo
from tfr_dist.mkl.sources import ComputedKernels, GivenKernels
from tfr_dist.mkl.sparse_weights import solve_on_simplex
from tfr_dist.mkl.stored import StoredBank

SOLVERS = ("auto", "smo", "newton")
# SMO touches only the support vectors' rows, which wins once a sweep over all pairs is long.
MOST_NEWTON_ROWS = 5000
MOST_SWEPT_ROWS = 500  # for Newton's method with kernels on demand
MOST_BANK_ROWS = 20_000
ROW_CACHE_BYTES = 2**31
MOST_ROUNDS = 200
MOST_STEPS_PER_ROW = 10_000


@dataclass(frozen=True)
class Route:
    solver: str  # "smo", "newton" or "simplex"
    precompute: bool
    needed: int  # bytes, with the smallest row cache
    cache: int  # bytes for rows on demand


@dataclass(frozen=True)
class Trainer:
    p: float
    lam: float
    tol: float
    solver: str
    precompute: bool | str
    memory: int | None
    max_iter: int | None

    def __post_init__(self) -> None:
        require_number("p", self.p, least=1)
        require_number("lam", self.lam, strict=True)
        require_number("tol", self.tol, strict=True)
        require_choice("solver", self.solver, SOLVERS)
        if self.precompute not in ("auto", True, False):
            raise InputError(f"precompute must be 'auto', True or False, not {self.precompute!r}.")
        if self.max_iter is not None:
            require_count("max_iter", self.max_iter)

    def route(self, size: int, count: int, *, given: bool = False, free: int | None = None) -> Route:
        """The first way that fits the memory. `given` means Gram matrices, which are always packed."""
        free = int(free_memory() if free is None else free)
        limit = min(free, int(0.7 * free) if self.memory is None else self.memory)
        routes = []
        for solver, precompute in self._preferences(size, given):
            # Arrays of rows by kernels; then the Hessian and its terms, or SMO's index into the bank.
            needed = 32 * size * count + (4 * precompute if solver == "smo" else 16) * size**2
            needed += PackedBank.n_bytes(size, count) if precompute else 4 * LEAST_SLOTS * size * (count + 1)
            cache = min(limit - needed, 4 * size**2 * (count + 1), limit if self.memory else ROW_CACHE_BYTES)
            cache *= solver == "smo" and not precompute
            routes.append(Route(solver, precompute, needed, cache))
            if needed <= limit:
                return routes[-1]
        least = min(route.needed for route in routes)
        raise RefusedError(
            f"{size:,} rows and {count:,} kernels need about {format_bytes(least)} of memory this way, and "
            f"the limit is {format_bytes(limit)}. Raise memory, or use fewer rows or kernels. The least is "
            "needed with p above 1, solver and precompute at auto, and kernels given as formulas."
        )

    def _preferences(self, size: int, given: bool) -> list[tuple[str, bool]]:
        kept = [True, False] if self.precompute == "auto" and not given else [given or bool(self.precompute)]
        if self.p == 1 or self.solver == "newton":
            return [("simplex" if self.p == 1 else "newton", precompute) for precompute in kept]
        if size > MOST_BANK_ROWS:
            kept = kept[-1:]
        routes = []
        for precompute in kept:
            if self.solver == "auto" and size <= (MOST_NEWTON_ROWS if precompute else MOST_SWEPT_ROWS):
                routes.append(("newton", precompute))
            routes.append(("smo", precompute))
        return routes

    def train(
        self,
        source: ComputedKernels | GivenKernels,
        losses: Sequence[Loss],
        route: Route,
        workspace: Workspace | None = None,
    ) -> list[Solution]:
        """The problems share one bank or row cache. With a `workspace`, the bank comes from its store."""
        bank = Bank(source.size, source.count, source.blocks)
        if route.precompute:
            blocks = source.blocks()
            if workspace and isinstance(source, ComputedKernels):
                blocks = StoredBank(workspace, source.kernels).blocks(source)
            bank = PackedBank(source.size, source.count, blocks)
        if workspace:
            workspace.progress.begin("Solving")
        return self.solve(source, bank, losses, route)

    def solve(
        self, source: ComputedKernels | GivenKernels, bank: Bank, losses: Sequence[Loss], route: Route
    ) -> list[Solution]:
        rounds = self.max_iter or MOST_ROUNDS
        if route.solver == "simplex":
            return [solve_on_simplex(loss, bank, self.tol, rounds) for loss in losses]
        penalty = Penalty(float(self.p / (self.p - 1)), float(self.lam))
        if route.solver == "newton":
            return [solve_newton(loss, penalty, bank, self.tol, rounds) for loss in losses]
        is_packed = isinstance(bank, PackedBank)
        rows = BankRows(bank) if is_packed else rows_on_demand(source, route.cache)  # type: ignore[arg-type]
        steps = self.max_iter or MOST_STEPS_PER_ROW * source.size
        return [solve_smo(loss, penalty, rows, self.tol, steps) for loss in losses]

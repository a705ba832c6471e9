"""Training a multiple kernel SVM: which solver, where the kernels live, and the fitted machine."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from dask.utils import format_bytes

from tfr_dist.errors import InputError, RefusedError
from tfr_dist.kernels.formulas import Kernel, Views, bind_kernels, listed_kernels
from tfr_dist.kernels.maps import FeatureMap, MixtureTerm
from tfr_dist.methods.mkl.dual import DualSolution, Loss, Penalty
from tfr_dist.methods.mkl.kernel_values import Bank, ComputedKernels, GivenKernels, PackedBank
from tfr_dist.methods.mkl.newton import solve_newton, solve_on_simplex
from tfr_dist.methods.mkl.row_cache import LEAST_SLOTS, BankRows, rows_on_demand
from tfr_dist.methods.mkl.smo import solve_smo
from tfr_dist.methods.mkl.stored_bank import StoredBank
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.workspace import Workspace, free_memory, memory_bytes
from tfr_dist.settings import require_choice, require_count, require_number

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
class Machine:
    """A trained SVM."""

    kernel_weights: Array
    kernel_scales: Array
    support: Array
    dual_coef: Array
    intercept: Array
    dual_objective: float | Array
    duality_gap: float | Array
    solver: str
    n_iter: int
    n_rows: int
    warnings: list[str]
    kernels: tuple[Kernel, ...] | None = None  # these two are None for Gram matrices
    feature_map: FeatureMap | None = None

    def attributes(self, names: Iterable[str] | None = None) -> dict[str, Any]:
        """These of an estimator's, or all of them."""
        return {
            f"{name}_": value for name in names or vars(self) if (value := getattr(self, name)) is not None
        }


@dataclass(frozen=True)
class Trainer:
    """What `MKLClassifier`, `MKLRegressor` and `SourceMKL` share."""

    kernels: Any
    C: float
    unit_trace: bool
    p: float
    lam: float
    tol: float
    solver: str
    precompute: bool | str
    memory: int | None
    max_iter: int | None

    @classmethod
    def of(cls, estimator: Any) -> "Trainer":
        settings = {field.name: getattr(estimator, field.name) for field in fields(cls)}
        settings["memory"] = memory_bytes(estimator.memory)
        return cls(**settings)

    def __post_init__(self) -> None:
        require_number("C", self.C, strict=True)
        require_number("p", self.p, least=1)
        require_number("lam", self.lam, strict=True)
        require_number("tol", self.tol, strict=True)
        require_choice("solver", self.solver, SOLVERS)
        if self.precompute not in ("auto", True, False):
            raise InputError(f"precompute must be 'auto', True or False, not {self.precompute!r}.")
        if self.max_iter is not None:
            require_count("max_iter", self.max_iter)

    def bound_kernels(self, views: Mapping[str, object]) -> tuple[Kernel, ...]:
        """With one view, kernels need not name it, which spares a long list from being copied."""
        kernels = listed_kernels(self.kernels)
        if len(views) == 1 and all(kernel.view is None for kernel in kernels):
            return kernels
        return bind_kernels(kernels, list(views))

    def fill(self, workspace: Workspace, views: Views) -> None:
        """Has the workers store the kernels between all these rows, for any fit on some of them."""
        source = ComputedKernels(self.bound_kernels(views), views, self.unit_trace)
        if (bank := StoredBank(workspace, source.kernels)).is_reusable:
            bank.fill(source.rows)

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

    def fit(
        self,
        rows: Array | Views,
        losses: Sequence[Loss],
        workspace: Workspace | None,
        route: Route | None = None,
    ) -> Machine:
        """`rows` are Gram matrices, or the views of the training rows."""
        size = len(losses[0].targets)
        if isinstance(rows, np.ndarray):
            route = route or self.route(size, len(rows), given=True)
            return self._train(GivenKernels(rows, self.unit_trace), losses, route, workspace)
        kernels = self.bound_kernels(rows)
        route = route or self.route(size, len(kernels))
        source = ComputedKernels(kernels, rows, self.unit_trace)
        machine = self._train(source, losses, route, workspace)
        weights, scales = map(source.kernels.as_given, (machine.kernel_weights, machine.kernel_scales))
        factors = np.atleast_2d(weights) * scales
        used = np.flatnonzero(factors.any(axis=0))
        anchors = {name: own[machine.support] for name, own in rows.items()}
        spreads, chosen = source.kernels.spreads[used], tuple(kernels[at] for at in used)
        term = MixtureTerm(chosen, spreads, factors.T[used], anchors, machine.dual_coef.T)
        feature_map = FeatureMap((term,) if len(used) else (), machine.intercept)
        return replace(
            machine, kernel_weights=weights, kernel_scales=scales, kernels=kernels, feature_map=feature_map
        )

    def _train(
        self,
        source: ComputedKernels | GivenKernels,
        losses: Sequence[Loss],
        route: Route,
        workspace: Workspace | None,
    ) -> Machine:
        """The problems share one bank or row cache. With a `workspace`, the bank comes from its store."""
        bank = Bank(source.size, source.count, source.blocks)
        if route.precompute:
            blocks = source.blocks()
            if workspace and isinstance(source, ComputedKernels):
                blocks = StoredBank(workspace, source.kernels).blocks(source)
            bank = PackedBank(source.size, source.count, blocks)
        if workspace:
            workspace.progress.begin("Solving")
        solutions = self.solve(source, bank, losses, route)

        def gathered(name: str) -> Any:
            values = [getattr(solution, name) for solution in solutions]
            return values[0] if len(values) == 1 else np.array(values)

        beta, gap = np.array([solution.beta for solution in solutions]), np.max(gathered("gap"))
        support, n_iter = np.flatnonzero(beta.any(axis=0)), max(1, int(np.max(gathered("iterations"))))
        note = (
            f"The solver stopped after {n_iter:,} iterations at a duality gap of {gap:.3g}, above "
            f"tol={self.tol:g}. Raise max_iter or tol, or standardise the features."
        )
        return Machine(
            *(
                gathered("weights"),
                source.scales,
                support,
                beta[:, support],
                np.atleast_1d(gathered("offset")),
            ),
            *(gathered("dual"), gathered("gap"), route.solver, n_iter, source.size),
            warnings=[] if gap <= self.tol else [note],
        )

    def solve(
        self, source: ComputedKernels | GivenKernels, bank: Bank, losses: Sequence[Loss], route: Route
    ) -> list[DualSolution]:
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


def class_losses(classes: Array, labels: Array, penalty: float, class_weight: object) -> list[Loss]:
    """One for two classes, and otherwise one for each class against the rest."""
    factors = _class_factors(classes.tolist(), labels, class_weight)
    positives = [1] if len(classes) == 2 else range(len(classes))
    return [Loss.hinge(labels == positive, penalty * factors[labels]) for positive in positives]


def _class_factors(classes: list[Any], labels: Array, class_weight: object) -> Array:
    given = {} if class_weight is None else class_weight
    if isinstance(given, str) and given == "balanced":
        return len(labels) / len(classes) / np.bincount(labels)
    if not isinstance(given, Mapping):
        raise InputError(f'class_weight must be "balanced", or map labels to numbers, not {given!r}.')
    # A label in a sweep file is always text.
    named = {str(label): factor for label, factor in given.items()}
    factors = [given.get(label, named.get(str(label))) for label in classes]
    if None in factors and len(given) > len(factors) - factors.count(None):
        raise InputError(f"class_weight names {list(given)}, but the classes are {classes}.")
    factors = [1 if factor is None else factor for factor in factors]
    for factor in factors:
        require_number("Each class weight", factor, strict=True)
    return np.array(factors, np.float64)


def takes_grams(kernels: object) -> bool:
    return isinstance(kernels, str) and kernels == "precomputed"

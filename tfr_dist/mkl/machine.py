"""What the multiple kernel classifier and regressor share."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from tfr_dist.arrays import Array, Matrix
from tfr_dist.blocks.plan import memory_bytes
from tfr_dist.errors import InputError, TFRWarning, require_number
from tfr_dist.estimator.saving import save_estimator
from tfr_dist.execution.workspace import Workspace, open_workspace
from tfr_dist.kernels.binding import bind_kernels, listed_kernels
from tfr_dist.kernels.definitions import Kernel
from tfr_dist.kernels.maps import FeatureMap, MixtureTerm
from tfr_dist.kernels.measures import Views
from tfr_dist.mkl.dual import Loss
from tfr_dist.mkl.sources import ComputedKernels, GivenKernels
from tfr_dist.mkl.stored import StoredBank
from tfr_dist.mkl.training import Route, Trainer

VIEW = "features"


class GapWarning(TFRWarning, ConvergenceWarning):
    """The solver stopped before the duality gap reached `tol`."""


class KernelMachine(BaseEstimator):
    kernels: Any
    p: float
    C: float
    lam: float
    tol: float
    solver: str
    precompute: bool | str
    unit_trace: bool
    memory: int | str | None
    max_iter: int | None
    store: "str | os.PathLike[str] | None"

    def fill_store(self, X: Any) -> Self:
        """Have the workers fill the bank in `store` for all of `X`, so that every fold of it shares one."""
        if self.store is None or self._takes_grams:
            raise InputError("fill_store needs store=, and kernels given as formulas.")
        with open_workspace(self.store) as workspace:
            self._fill(workspace, {VIEW: _as_matrix(check_array(X, accept_sparse="csr", dtype=np.float64))})
        return self

    def _fill(self, workspace: Workspace, views: Views) -> None:
        source = ComputedKernels(self._bound_kernels(views), views, self.unit_trace)
        if (bank := StoredBank(workspace, source.kernels)).is_reusable:
            bank.fill(source.rows)

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write the fitted model to a file or URL that `tfr_dist.load` reads."""
        check_is_fitted(self, "kernel_weights_")
        save_estimator(self, path)

    @property
    def _takes_grams(self) -> bool:
        return isinstance(self.kernels, str) and self.kernels == "precomputed"

    def _trainer(self) -> Trainer:
        require_number("C", self.C, strict=True)
        memory = memory_bytes(self.memory)
        return Trainer(self.p, self.lam, self.tol, self.solver, self.precompute, memory, self.max_iter)

    def _bound_kernels(self, views: Mapping[str, object]) -> tuple[Kernel, ...]:
        """With one view, kernels need not name it, which spares a long list from being copied."""
        kernels = listed_kernels(self.kernels)
        if len(views) == 1 and all(kernel.view is None for kernel in kernels):
            return kernels
        return bind_kernels(kernels, list(views))

    def _training_rows(self, X: Any, y: Any, **checks: Any) -> tuple[Array | Views, Array]:
        self._trainer()
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        if not self._takes_grams:
            X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, **checks)
            self.was_sparse_ = sparse.issparse(X)
            return {VIEW: _as_matrix(X)}, y
        y = validate_data(self, y=y, **checks)
        return _as_grams(X, ("kernels", len(y), len(y))), y

    def _fit_losses(self, rows: Array | Views, losses: Sequence[Loss]) -> None:
        with nullcontext() if self.store is None else open_workspace(self.store) as workspace:
            self._train(rows, losses, workspace)
        for note in self.warnings_:
            warnings.warn(note, GapWarning, stacklevel=3)

    def _train(
        self,
        rows: Array | Views,
        losses: Sequence[Loss],
        workspace: Workspace | None,
        route: Route | None = None,
    ) -> None:
        trainer, size = self._trainer(), len(losses[0].targets)
        source: ComputedKernels | GivenKernels
        if isinstance(rows, np.ndarray):
            route = route or trainer.route(size, len(rows), given=True)
            source = GivenKernels(rows, self.unit_trace)
        else:
            self.kernels_ = self._bound_kernels(rows)
            route = route or trainer.route(size, len(self.kernels_))
            source = ComputedKernels(self.kernels_, rows, self.unit_trace)
        solutions = trainer.train(source, losses, route, workspace)

        def gathered(name: str) -> Any:
            values = [getattr(solution, name) for solution in solutions]
            return values[0] if len(values) == 1 else np.array(values)

        beta = np.array([solution.beta for solution in solutions])
        self.solver_, self.n_iter_ = route.solver, max(1, int(np.max(gathered("iterations"))))
        self.support_ = np.flatnonzero(beta.any(axis=0))
        self.dual_coef_, self.intercept_ = beta[:, self.support_], np.atleast_1d(gathered("offset"))
        self.dual_objective_, self.duality_gap_ = gathered("dual"), gathered("gap")
        self.kernel_weights_, self.kernel_scales_, self.n_rows_ = gathered("weights"), source.scales, size
        if isinstance(source, ComputedKernels) and isinstance(rows, Mapping):
            self.kernel_weights_ = source.kernels.as_given(self.kernel_weights_)
            self.kernel_scales_ = source.kernels.as_given(source.scales)
            self.feature_map_ = self._feature_map(rows, source.kernels.spreads)
        self.warnings_ = self._gap_notes()

    def _feature_map(self, views: Views, spreads: Array) -> FeatureMap:
        factors = np.atleast_2d(self.kernel_weights_) * self.kernel_scales_
        used = np.flatnonzero(factors.any(axis=0))
        if not len(used):
            return FeatureMap((), self.intercept_)
        kernels = tuple(self.kernels_[at] for at in used)
        anchors = {name: rows[self.support_] for name, rows in views.items()}
        term = MixtureTerm(kernels, spreads[used], factors.T[used], anchors, self.dual_coef_.T)
        return FeatureMap((term,), self.intercept_)

    def _gap_notes(self) -> list[str]:
        if (gap := np.max(self.duality_gap_)) <= self.tol:
            return []
        return [
            f"The solver stopped after {self.n_iter_:,} iterations at a duality gap of {gap:.3g}, above "
            f"tol={self.tol:g}. Raise max_iter or tol, or standardise the features."
        ]

    def _outputs(self, X: Any) -> Array:
        """One column for each problem."""
        check_is_fitted(self, "kernel_weights_")
        if hasattr(self, "feature_map_"):
            rows = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
            return self.feature_map_.apply({VIEW: _as_matrix(rows)})
        grams = _as_grams(X, (len(self.kernel_scales_), "new rows", self.n_rows_))
        factors = np.atleast_2d(self.kernel_weights_) * self.kernel_scales_
        outputs = np.einsum("ok,kio->io", factors, grams[:, :, self.support_] @ self.dual_coef_.T)
        if not np.isfinite(outputs).all():
            raise InputError("The Gram matrices have NaN or infinity.")
        return outputs + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self._takes_grams
        return tags


def _as_matrix(rows: Matrix) -> Matrix:
    if not sparse.issparse(rows):
        return rows
    rows = sparse.csr_array(rows, copy=True)
    rows.sum_duplicates()
    return rows


def _as_grams(X: Any, expected: tuple[int | str, ...]) -> Array:
    """A word in `expected` stands for any length."""
    wanted = f"Precomputed kernels must be numbers of shape ({', '.join(map(str, expected))})"
    try:
        grams = np.asarray(X, dtype=np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted}: {error}") from error
    lengths = zip(grams.shape, expected, strict=False)
    if grams.ndim != 3 or not grams.size or any(isinstance(n, int) and found != n for found, n in lengths):
        raise InputError(f"{wanted}, not {grams.shape}.")
    return grams

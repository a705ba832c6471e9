"""MKLClassifier and MKLRegressor."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from tfr_dist.errors import InputError, TFRWarning
from tfr_dist.kernels.spec import Views
from tfr_dist.methods.base import forget_fit
from tfr_dist.methods.heads import Margins
from tfr_dist.methods.mkl.dual import Loss
from tfr_dist.methods.mkl.engine import Trainer, class_losses, takes_grams
from tfr_dist.methods.model_file import save_estimator
from tfr_dist.methods.predictor import Predictor
from tfr_dist.numerics.arrays import Array, Matrix
from tfr_dist.runtime.workspace import open_workspace
from tfr_dist.settings import require_number
from tfr_dist.views.vectors import VectorEncoder, Vectors

VIEW = "features"


class GapWarning(TFRWarning, ConvergenceWarning):
    """The solver stopped before the duality gap reached `tol`."""


class KernelMachine(BaseEstimator):
    kernels: Any
    store: "str | os.PathLike[str] | None"

    def fill_store(self, X: Any) -> Self:
        """Have the workers fill the bank in `store` for all of `X`, so that every fold of it shares one."""
        if self.store is None or takes_grams(self.kernels):
            raise InputError("fill_store needs store=, and kernels given as formulas.")
        with open_workspace(self.store) as workspace:
            Trainer.of(self).fill(
                workspace, {VIEW: _as_matrix(check_array(X, accept_sparse="csr", dtype=np.float64))}
            )
        return self

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write the fitted model to a file or URL that `tfr_dist.load` reads."""
        check_is_fitted(self, "kernel_weights_")
        save_estimator(self, path)

    def _training_rows(self, X: Any, y: Any, **checks: Any) -> tuple[Array | Views, Array]:
        Trainer.of(self)
        forget_fit(self)
        if not takes_grams(self.kernels):
            X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, **checks)
            self.was_sparse_ = sparse.issparse(X)
            return {VIEW: _as_matrix(X)}, y
        y = validate_data(self, y=y, **checks)
        return _as_grams(X, ("kernels", len(y), len(y))), y

    def _fit_losses(self, rows: Array | Views, losses: Sequence[Loss]) -> None:
        with nullcontext() if self.store is None else open_workspace(self.store) as workspace:
            Trainer.of(self).fit(rows, losses, workspace).describe(self)
        for note in self.warnings_:
            warnings.warn(note, GapWarning, stacklevel=3)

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
        tags.input_tags.sparse = not takes_grams(self.kernels)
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


class MKLClassifier(ClassifierMixin, KernelMachine):
    """An SVM that learns a weight d for each kernel, under the penalty (lam / 2) |d|_p^2.

    Parameters
    ----------
    kernels : kernel objects or functions, as for `TFR`; by default its eleven. With "precomputed", `fit`
        takes Gram matrices of shape (kernels, n, n), and `predict` of shape (kernels, new rows, n).
    p : at least 1. Near 1, few kernels get weight. At 1 they sum to one, and `lam` and `solver` are ignored.
    C : the penalty on errors. For p > 1 the classifier depends only on C^3 / lam.
    tol : the relative duality gap at which to stop.
    solver : "smo", "newton" or "auto".
    class_weight : "balanced", or a factor on C for each label.
    precompute : whether to keep all the kernels' values in memory, or "auto".
    unit_trace : whether each kernel is first divided by its trace on the training rows.
    memory : the most for the solver and its kernels, such as "4GiB". By default, 70 % of what is free.
    max_iter : the most SMO steps, or rounds of the other solvers.
    store : a folder or URL where workers put the precomputed kernels, for other fits to share.

    Attributes
    ----------
    kernel_weights_ : d, on the kernels times `kernel_scales_`. It is not normalised for p > 1. Its shape is
        (kernels,) for two classes. With more, each class is set against the rest: (classes, kernels).
    dual_objective_, duality_gap_ : a number for two classes, and otherwise one for each class.
    support_, dual_coef_, intercept_ : the support rows, their signed multipliers, and the offsets.
    solver_, n_iter_ : the solver that ran, and its iterations.
    """

    def __init__(
        self,
        kernels: Any = None,
        *,
        p: float = 2.0,
        C: float = 100.0,
        lam: float = 1.0,
        tol: float = 1e-3,
        solver: str = "auto",
        class_weight: Mapping[Any, float] | str | None = None,
        precompute: bool | str = "auto",
        unit_trace: bool = True,
        memory: int | str | None = None,
        max_iter: int | None = None,
        store: "str | os.PathLike[str] | None" = None,
    ) -> None:
        self.kernels = kernels
        self.p = p
        self.C = C
        self.lam = lam
        self.tol = tol
        self.solver = solver
        self.class_weight = class_weight
        self.precompute = precompute
        self.unit_trace = unit_trace
        self.memory = memory
        self.max_iter = max_iter
        self.store = store

    def fit(self, X: Any, y: Any) -> Self:
        rows, y = self._training_rows(X, y)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError(f"y has only one class, {classes.tolist()[0]!r}. At least two are needed.")
        self._fit_losses(rows, class_losses(classes, labels, self.C, self.class_weight))
        self.classes_ = classes
        return self

    @property
    def predictor_(self) -> Predictor:
        """The model as `tfr predict` applies it."""
        names = tuple(getattr(self, "feature_names_in_", ())) or None
        encoder = VectorEncoder(Vectors(names), self.n_features_in_, self.was_sparse_)
        return Predictor({VIEW: encoder}, self.feature_map_, Margins(), self.classes_)

    def decision_function(self, X: Any) -> Array:
        """A score for each class; with two classes, one that is positive for the second."""
        outputs = self._outputs(X)
        return outputs[:, 0] if len(self.classes_) == 2 else outputs

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]


class MKLRegressor(RegressorMixin, KernelMachine):
    """Support vector regression with learned kernel weights. Errors under `epsilon` cost nothing.

    The other parameters, and the attributes, are those of `MKLClassifier` with two classes.
    """

    def __init__(
        self,
        kernels: Any = None,
        *,
        p: float = 2.0,
        C: float = 100.0,
        lam: float = 1.0,
        epsilon: float = 0.1,
        tol: float = 1e-3,
        solver: str = "auto",
        precompute: bool | str = "auto",
        unit_trace: bool = True,
        memory: int | str | None = None,
        max_iter: int | None = None,
        store: "str | os.PathLike[str] | None" = None,
    ) -> None:
        self.kernels = kernels
        self.p = p
        self.C = C
        self.lam = lam
        self.epsilon = epsilon
        self.tol = tol
        self.solver = solver
        self.precompute = precompute
        self.unit_trace = unit_trace
        self.memory = memory
        self.max_iter = max_iter
        self.store = store

    def fit(self, X: Any, y: Any) -> Self:
        require_number("epsilon", self.epsilon)
        rows, y = self._training_rows(X, y, y_numeric=True)
        self._fit_losses(rows, [Loss.insensitive(y, self.epsilon, self.C)])
        return self

    def predict(self, X: Any) -> Array:
        return self._outputs(X)[:, 0]

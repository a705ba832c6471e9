"""MKLClassifier and MKLRegressor."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from tfr_dist.errors import InputError, TFRWarning
from tfr_dist.estimators.base import forget_fit, model_of
from tfr_dist.kernels.formulas import Views
from tfr_dist.labels.base import to_numbers
from tfr_dist.labels.classes import Margins
from tfr_dist.methods.mkl.dual import Loss
from tfr_dist.methods.mkl.engine import Trainer, class_losses, takes_grams
from tfr_dist.model.predictor import Predictor
from tfr_dist.numerics.arrays import Array, Matrix
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.workspace import open_workspace
from tfr_dist.settings import require_number
from tfr_dist.views.vectors import VectorEncoder, Vectors

__all__ = ["MKLClassifier", "MKLRegressor"]

VIEW = "features"


class GapWarning(TFRWarning, ConvergenceWarning):
    """The solver stopped before the duality gap reached `tol`."""


class KernelMachine(BaseEstimator):
    kernels: Any
    store: "str | os.PathLike[str] | None"

    def fill_store(self, X: Any) -> Self:
        """Have the workers fill the bank in `store` for all of `X`, so that every fold of it shares one.

        Call it before cross-validation. Kernels that are functions are never shared.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            All the rows that later fits will draw from.

        Returns
        -------
        self
            The estimator, which this does not fit.

        Raises
        ------
        InputError
            If there is no `store`, or the kernels are "precomputed".
        """
        if self.store is None or takes_grams(self.kernels):
            raise InputError("fill_store needs store=, and kernels given as formulas.")
        with open_workspace(self.store) as workspace:
            Trainer.of(self).fill(
                workspace, {VIEW: _as_matrix(check_array(X, accept_sparse="csr", dtype=np.float64))}
            )
        return self

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write the fitted model to a file or URL that `tfr_dist.load` reads.

        The file holds the support vectors, so share it only with those who may see them.

        Parameters
        ----------
        path : str or path-like
            Where to write, such as "model.tfr". The file appears whole or not at all.

        Raises
        ------
        InputError
            If a kernel is a function, because a model file holds no code.
        """
        check_is_fitted(self, "kernel_weights_")
        model_of(self).write(Location.of(path))

    def _training_rows(self, X: Any, y: Any, **checks: Any) -> tuple[Array | Views, Array]:
        Trainer.of(self)
        forget_fit(self)
        if not takes_grams(self.kernels):
            _refuse_text(X)
            X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, **checks)
            self.was_sparse_ = sparse.issparse(X)
            return {VIEW: _as_matrix(X)}, y
        y = validate_data(self, y=y, **checks)
        return _as_grams(X, ("kernels", len(y), len(y))), y

    def _fit_losses(self, rows: Array | Views, losses: Sequence[Loss]) -> None:
        with nullcontext() if self.store is None else open_workspace(self.store) as workspace:
            self.__dict__.update(Trainer.of(self).fit(rows, losses, workspace).attributes())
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


def _refuse_text(X: Any) -> None:
    is_table = type(X).__module__.startswith(("pandas", "polars", "pyarrow"))
    if not (is_table or isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim)):
        return
    first = np.asarray(X[:1], object).ravel()[:1]
    if any(isinstance(cell, str) for cell in first) and np.isnan(to_numbers(first)).all():
        raise InputError(
            "X holds text, and this estimator takes numbers. Vectorise it first, as with TfidfVectorizer, or "
            "use tfr_dist.baselines.SourceMKL, which reads documents."
        )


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


@dataclass(eq=False, repr=False)
class MKLClassifier(ClassifierMixin, KernelMachine):
    """An SVM that learns a weight d for each kernel, under the penalty (lam / 2) |d|_p^2.

    It uses labelled rows of numbers only, and adapts to no target. Standardise the features first.

    Parameters
    ----------
    kernels : list of Kernel or callable, or "precomputed", default=None
        Kernel objects or functions, as for `TFR`; by default its eleven. With "precomputed", `fit` takes
        Gram matrices of shape (n_kernels, n, n), and `predict` of shape (n_kernels, new rows, n).
    p : float, default=2.0
        At least 1. Near 1, few kernels get weight. At 1 they sum to one, and `lam` and `solver` are ignored.
    C : float, default=100.0
        The penalty on errors. For p > 1 the classifier depends only on C^3 / lam.
    lam : float, default=1.0
        The penalty on the kernel weights.
    tol : float, default=1e-3
        The relative duality gap at which to stop.
    solver : {"auto", "smo", "newton"}, default="auto"
        "auto" takes Newton up to 5,000 rows if the kernels are kept in memory, and up to 500 if not.
    class_weight : mapping or "balanced", default=None
        A factor on C for each label. "balanced" makes the classes count equally.
    precompute : bool or "auto", default="auto"
        Whether to keep all the kernels' values in memory. "auto" chooses by size.
    unit_trace : bool, default=True
        Whether each kernel is first divided by its trace on the training rows. If so, `C` must be far
        larger than for scikit-learn's `SVC`.
    memory : int or str, default=None
        The most for the solver and its kernels, in bytes or such as "4GiB". By default, 70 % of what is free.
    max_iter : int, default=None
        The most SMO steps (by default 10,000 for each row), or rounds of the other solvers (200).
    store : str or path-like, default=None
        A folder or URL where workers put the precomputed kernels, for other fits to share.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in ascending order. Two classes make one problem. With more, each class is set against
        the rest, so that n_problems is n_classes.
    kernels_ : tuple of Kernel
        The basis kernels. It is absent with "precomputed".
    kernel_weights_ : ndarray of shape (n_kernels,), or (n_classes, n_kernels) with more than two classes
        d, on the kernels times `kernel_scales_`. It is not normalised for p > 1.
    kernel_scales_ : ndarray of shape (n_kernels,)
        The factor that `unit_trace` puts on each kernel.
    dual_objective_, duality_gap_ : float, or ndarray of shape (n_classes,) with more than two classes
        Where the solver stopped.
    support_ : ndarray of shape (n_support,)
        The positions of the support rows.
    dual_coef_ : ndarray of shape (n_problems, n_support)
        Their signed multipliers.
    intercept_ : ndarray of shape (n_problems,)
        The offsets.
    solver_ : {"smo", "newton", "simplex"}
        The solver that ran. The last is for p = 1.
    n_iter_ : int
        Its iterations, on the problem that took most.
    warnings_ : list of str
        Says so if the gap is still above `tol`.

    See Also
    --------
    MKLRegressor : For numeric targets.
    tfr_dist.baselines.SourceMKL : The same SVM on text and other views.

    Examples
    --------
    With a kernel for each column, the weights show that the second one tells the classes apart:

    >>> from tfr_dist import MKLClassifier
    >>> from tfr_dist.kernels import Gaussian
    >>> X, y = [[-1, -1], [1, -1], [-1, 1], [1, 1]], ["no", "no", "yes", "yes"]
    >>> svm = MKLClassifier([Gaussian(columns=[0]), Gaussian(columns=[1])]).fit(X, y)
    >>> int(svm.kernel_weights_.argmax())
    1
    >>> svm.predict([[0.5, 0.8]]).tolist()
    ['yes']
    """

    kernels: Any = None
    _: KW_ONLY
    p: float = 2.0
    C: float = 100.0
    lam: float = 1.0
    tol: float = 0.001
    solver: str = "auto"
    class_weight: Mapping[Any, float] | str | None = None
    precompute: bool | str = "auto"
    unit_trace: bool = True
    memory: int | str | None = None
    max_iter: int | None = None
    store: "str | os.PathLike[str] | None" = None

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the SVM and its kernel weights.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The training rows. With kernels="precomputed", Gram matrices of shape (n_kernels, n_rows, n_rows).
        y : array-like of shape (n_rows,)
            The labels, of at least two classes.

        Returns
        -------
        self
            The fitted model.

        Raises
        ------
        ValueError
            If the data or a setting is wrong. It is an `InputError` unless scikit-learn's checks raise it.
        ResourceError
            If no solver fits the memory.

        Warns
        -----
        TFRWarning
            If the solver stops at a gap above `tol`. It is also a `ConvergenceWarning`.
        """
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
        """A score for each class; with two classes, one that is positive for the second.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            With kernels="precomputed", Gram matrices of shape (n_kernels, n_rows, n_training_rows).

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or (n_rows,) with two classes
            The margins, in the order of `classes_`.
        """
        outputs = self._outputs(X)
        return outputs[:, 0] if len(self.classes_) == 2 else outputs

    def predict(self, X: Any) -> Array:
        """Label rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            With kernels="precomputed", Gram matrices of shape (n_kernels, n_rows, n_training_rows).

        Returns
        -------
        ndarray of shape (n_rows,)
            For each row, one of `classes_`.
        """
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]


@dataclass(eq=False, repr=False)
class MKLRegressor(RegressorMixin, KernelMachine):
    """Support vector regression with learned kernel weights.

    Parameters
    ----------
    epsilon : float, default=0.1
        Errors under this cost nothing. It is in the unit of `y`.
    kernels, p, C, lam, tol, solver, precompute, unit_trace, memory, max_iter, store
        As for `MKLClassifier`, with the same defaults.

    Attributes
    ----------
    kernel_weights_ : ndarray of shape (n_kernels,)
        The weights, on the kernels times `kernel_scales_`. They are not normalised for p > 1.
    kernels_, kernel_scales_, dual_objective_, duality_gap_, support_, dual_coef_, intercept_
        As for `MKLClassifier` with two classes.
    solver_, n_iter_, warnings_
        Likewise.

    See Also
    --------
    MKLClassifier : For classes.

    Examples
    --------
    >>> import numpy as np
    >>> from tfr_dist import MKLRegressor
    >>> X = np.linspace(-2, 2, 21).reshape(-1, 1)
    >>> svr = MKLRegressor(epsilon=0.01).fit(X, X[:, 0] ** 2)
    >>> svr.predict([[1.0], [1.4]]).round().tolist()
    [1.0, 2.0]
    """

    kernels: Any = None
    _: KW_ONLY
    p: float = 2.0
    C: float = 100.0
    lam: float = 1.0
    epsilon: float = 0.1
    tol: float = 0.001
    solver: str = "auto"
    precompute: bool | str = "auto"
    unit_trace: bool = True
    memory: int | str | None = None
    max_iter: int | None = None
    store: "str | os.PathLike[str] | None" = None

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the regression and its kernel weights.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The training rows. With kernels="precomputed", Gram matrices of shape (n_kernels, n_rows, n_rows).
        y : array-like of shape (n_rows,)
            The numbers to predict.

        Returns
        -------
        self
            The fitted model.

        Raises
        ------
        ValueError
            If the data or a setting is wrong. It is an `InputError` unless scikit-learn's checks raise it.
        ResourceError
            If no solver fits the memory.

        Warns
        -----
        TFRWarning
            If the solver stops at a gap above `tol`. It is also a `ConvergenceWarning`.
        """
        require_number("epsilon", self.epsilon)
        rows, y = self._training_rows(X, y, y_numeric=True)
        self._fit_losses(rows, [Loss.insensitive(y, self.epsilon, self.C)])
        return self

    def predict(self, X: Any) -> Array:
        """Predict a number for each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            With kernels="precomputed", Gram matrices of shape (n_kernels, n_rows, n_training_rows).

        Returns
        -------
        ndarray of shape (n_rows,)
            The predictions.
        """
        return self._outputs(X)[:, 0]

"""MKLClassifier and MKLRegressor."""

import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets

from tfr_dist.arrays import Array
from tfr_dist.errors import InputError, require_number
from tfr_dist.estimator.predictor import Predictor
from tfr_dist.inputs.vectorising import VectorEncoder
from tfr_dist.mkl.dual import Loss
from tfr_dist.mkl.machine import VIEW, KernelMachine
from tfr_dist.numerics.readouts import Margins
from tfr_dist.views import Vectors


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
        self._fit_losses(rows, self._losses(classes, labels))
        self.classes_ = classes
        return self

    def _losses(self, classes: Array, labels: Array) -> list[Loss]:
        factors = self._class_factors(classes.tolist(), labels)
        positives = [1] if len(classes) == 2 else range(len(classes))
        return [Loss.hinge(labels == positive, self.C * factors[labels]) for positive in positives]

    def _class_factors(self, classes: list[Any], labels: Array) -> Array:
        given = {} if self.class_weight is None else self.class_weight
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

"""TFR's estimators for tags and for numbers."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.metrics import f1_score, r2_score

from tfr_dist.data.targets import Numbers, Tags, split_tags, to_numbers
from tfr_dist.methods.base import Adapter
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.plan import Plan
from tfr_dist.methods.predictor import Predictor
from tfr_dist.methods.tfr.estimator import KernelAdapter
from tfr_dist.methods.tfr.fit import ValueFit
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.workspace import Resources
from tfr_dist.settings import one_of, require_positive, unless
from tfr_dist.views.base import View

UNADAPTED_SETTINGS = {"adaptation": "none", "learn_weights": False}


class ValueAdapter(KernelAdapter):
    _fit_kind = ValueFit
    _rules = KernelAdapter._rules | {"adaptation": one_of("auto", "cautious", "none")}
    graph = "exact"  # none is made, so the plan need leave no room for an index

    def __init__(
        self,
        kernels: Sequence[Any] | None = None,
        *,
        alpha: float = 0.3,
        adaptation: str = "auto",
        embed: bool | str = "auto",
        learn_weights: bool = True,
        step: str = "newton",
        solver: str = "auto",
        views: Mapping[str, View] | None = None,
        store: "str | os.PathLike[str] | None" = None,
        block_rows: int | None = None,
        form: str = "auto",
        n_landmarks: int = 1000,
        memory: int | str | None = None,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(views, store, block_rows, random_state)
        self.kernels, self.alpha, self.adaptation, self.embed = kernels, alpha, adaptation, embed
        self.learn_weights, self.step, self.solver = learn_weights, step, solver
        self.form, self.n_landmarks, self.memory = form, n_landmarks, memory

    def _method_name(self) -> str:
        return "none" if self.adaptation == "none" else "tfr"

    def _plan(self, data: Dataset, resources: Resources) -> Plan:
        return replace(super()._plan(data, resources), graph="")

    def _unadapted(self, data: Dataset) -> Adapter:
        return clone(self).set_params(**UNADAPTED_SETTINGS)


class TFRTagger(ClassifierMixin, ValueAdapter):
    """Give each document of a new domain any number of tags, given tagged documents of another.

    `y` holds a list of tags for each row, or a cell with `;` between them, or is a matrix of 0 and 1 with a
    column for each tag. An empty list means that no tag applies, and None that the row has no label.
    `predict` gives lists, or a matrix if `y` was one. A row counts as right if all its tags are.

    Parameters
    ----------
    alpha : float, default=0.3
        The penalty on the size of the map.
    adaptation : {"auto", "cautious", "none"}, default="auto"
        The first two let the target's documents correct one another, as `TFR` does when it is cautious.
    kernels, embed, learn_weights, step, solver, views, store, block_rows
        As for `TFR`.
    form, n_landmarks, memory, random_state
        As for `TFR`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_tags,)
        The tags, in ascending order, and then any that only checked rows have.
    transduction_ : ndarray of shape (n_target,) or (n_target, n_tags)
        Each target row's tags, as `predict` gives them. It is not saved.
    target_proba_ : ndarray of shape (n_target, n_tags)
        The chance of each tag. It is not saved.
    unadapted_ : TFRTagger
        With no adaptation, and equal kernel weights.
    target_confidence_, target_shares_, to_check_, checked_, warnings_, sources_, views_, kernel_weights_
        As for `TFR`.

    See Also
    --------
    TFR : For one class a row.

    Examples
    --------
    >>> from tfr_dist import TFRTagger
    >>> emails = ["refund my invoice", "parcel is late", "late parcel, refund it", "wrong invoice, refund",
    ...           "parcel lost", "refund the lost parcel"]
    >>> tags = [["money"], ["post"], ["money", "post"], ["money"], ["post"], "money;post"]
    >>> TFRTagger(embed=False).fit(emails, tags, ["invoice refund", "parcel late"]).transduction_.tolist()
    [['money'], ['post']]
    """

    _kind = Tags

    def predict_proba(self, X: Any, *, sample_domain: Any = None) -> Array:
        """The chance of each tag. A tag can be given at less than a half, where that raises micro-F1.

        Parameters
        ----------
        X : documents of shape (n_rows,), or matrix or data frame of shape (n_rows, n_columns)
            Rows with the same columns as those given to `fit`.
        sample_domain : array-like of shape (n_rows,), default=None
            Ignored. skada's pipelines pass it.

        Returns
        -------
        ndarray of shape (n_rows, n_tags)
            One column for each of `classes_`. Lazy input gives a Dask array.

        Examples
        --------
        >>> from tfr_dist import TFRTagger
        >>> X, y = [[0, 0], [0, 9], [9, 0], [9, 9]] * 3, [[], ["up"], ["right"], ["right", "up"]] * 3
        >>> TFRTagger().fit(X, y, X).predict_proba([[1, 9]]).round().tolist()
        [[0.0, 1.0]]
        """
        return self._answer(Predictor.probabilities, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, sample_domain: Any = None) -> float:
        """Micro-F1: the F1 of all the tags of all the rows together.

        Parameters
        ----------
        X : documents of shape (n_rows,), or matrix or data frame of shape (n_rows, n_columns)
            Rows with the same columns as those given to `fit`.
        y : array-like of shape (n_rows,) or (n_rows, n_tags)
            Their true tags, as `fit` takes them.
        sample_weight : array-like of shape (n_rows,), default=None
            How much each row counts. By default, all count equally.
        sample_domain : array-like of shape (n_rows,), default=None
            As for `TFR.score`.

        Returns
        -------
        float
            From 0 to 1.

        Examples
        --------
        >>> from tfr_dist import TFRTagger
        >>> X, y = [[0, 0], [0, 9], [9, 0], [9, 9]] * 3, [[], ["up"], ["right"], ["right", "up"]] * 3
        >>> TFRTagger().fit(X, y, X).score([[1, 9], [9, 1]], [["up"], ["up"]])
        0.5
        """
        *labels, weights = self._scored(X, y, sample_weight, sample_domain)
        both = [
            [set(split_tags(self.classes_[np.flatnonzero(row)] if own.ndim == 2 else row)) for row in own]
            for own in labels
        ]
        tags = sorted(set().union(*both[0], *both[1]))
        # With one column, scikit-learn would take the flags for two classes.
        truth, given = ([[*(tag in row for tag in tags), False, False] for row in own] for own in both)
        return float(f1_score(truth, given, average="micro", sample_weight=weights, zero_division=1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags


class TFRRegressor(RegressorMixin, ValueAdapter):
    """Give each document of a new domain a number, such as a rating, given rated documents of another.

    A prediction aims at the median, which has the least absolute error. `transform` gives the mean.

    Parameters
    ----------
    alpha : float, default=1.0
        The penalty on the size of the map.
    tolerance : float, default=None
        How near a number must be to count as right, in confidence, accuracy and routing. By default a quarter
        of the source's range: one star of five. It changes no prediction.
    adaptation : {"auto", "cautious", "none"}, default="auto"
        The first two let the target's documents correct one another, as `TFR` does when it is cautious.
    kernels, embed, learn_weights, step, solver, views, store, block_rows
        As for `TFR`.
    form, n_landmarks, memory, random_state
        As for `TFR`.

    Attributes
    ----------
    transduction_ : ndarray of shape (n_target,)
        The number of each target row. It is not saved.
    target_range_ : ndarray of shape (n_target, 2)
        A low and a high, between which four in five true numbers lie, judged on the source. It is not saved.
    tolerance_ : float
        The one in use.
    unadapted_ : TFRRegressor
        With no adaptation, and equal kernel weights.
    target_confidence_, to_check_, checked_, warnings_, sources_, views_, kernel_weights_
        As for `TFR`.

    See Also
    --------
    TFR : For classes, which have no order.
    MKLRegressor : A multiple kernel SVM, which adapts to no target.

    Examples
    --------
    >>> from tfr_dist import TFRRegressor
    >>> X = [[size] for size in range(40)]
    >>> model = TFRRegressor().fit(X, [size / 10 for size in range(40)], X[5::10])
    >>> model.predict([[10], [30]]).round().tolist()
    [1.0, 3.0]
    """

    _kind = Numbers
    _rules = ValueAdapter._rules | {"tolerance": unless(None, require_positive)}

    def __init__(
        self,
        kernels: Sequence[Any] | None = None,
        *,
        alpha: float = 1.0,
        tolerance: float | None = None,
        adaptation: str = "auto",
        embed: bool | str = "auto",
        learn_weights: bool = True,
        step: str = "newton",
        solver: str = "auto",
        views: Mapping[str, View] | None = None,
        store: "str | os.PathLike[str] | None" = None,
        block_rows: int | None = None,
        form: str = "auto",
        n_landmarks: int = 1000,
        memory: int | str | None = None,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(
            kernels, alpha=alpha, adaptation=adaptation, embed=embed, learn_weights=learn_weights, step=step,
            solver=solver, views=views, store=store, block_rows=block_rows, form=form,
            n_landmarks=n_landmarks, memory=memory, random_state=random_state,
        )  # fmt: skip
        self.tolerance = tolerance

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, sample_domain: Any = None) -> float:
        """R², as for any regressor. `summary` has the mean absolute error.

        Parameters
        ----------
        X, y, sample_weight, sample_domain
            As for `TFR.score`. A row whose number is NaN is left out.

        Returns
        -------
        float
            1 is perfect, and 0 as good as the mean.

        Examples
        --------
        >>> from tfr_dist import TFRRegressor
        >>> X, y = [[size] for size in range(40)], range(40)
        >>> round(TFRRegressor().fit(X, y, X).score([[5], [30], [9]], [5, 30, None]), 1)
        1.0
        """
        truth, predicted, weights = self._scored(X, y, sample_weight, sample_domain)
        return float(r2_score(to_numbers(truth), predicted, sample_weight=weights))

"""The scikit-learn face of every method that learns from a labelled source and an unlabelled target."""

import inspect
import os
import warnings
from collections.abc import Callable, Collection, Mapping
from copy import copy
from dataclasses import fields, replace
from typing import Any, ClassVar, Concatenate, ParamSpec, Self, get_type_hints

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tfr_dist.errors import InputError, TFRWarning
from tfr_dist.fit import fit, plan_fit
from tfr_dist.labels.reading import labels_for, named_opinions, one_for_each_row
from tfr_dist.labels.scheme import Scheme
from tfr_dist.labels.spelling import finder
from tfr_dist.methods.base import Method
from tfr_dist.methods.unadapted import LinearSVM
from tfr_dist.model.file import Model
from tfr_dist.model.predictor import Output, Predictor, answer_rows
from tfr_dist.model.routes import predictions_of
from tfr_dist.numerics.arrays import Array
from tfr_dist.problem.arguments import read_arguments
from tfr_dist.problem.preparation import prepare
from tfr_dist.review.findings import Findings
from tfr_dist.review.opinions import read_opinions, require_learning
from tfr_dist.review.state import ReviewState
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.progress import Callback, Stopwatch, showing_progress
from tfr_dist.runtime.workspace import Resources, open_workspace

Settings = ParamSpec("Settings")


def constructor(method: Callable[Settings, Method]) -> Callable[Concatenate[Any, Settings], None]:
    """One that only stores the method's settings, as scikit-learn asks. They are checked by `fit`."""
    shared = {own.name for own in fields(Method)}
    listed = sorted(inspect.signature(method).parameters.values(), key=lambda own: own.name in shared)
    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    types = get_type_hints(method)  # without the rules
    signature = inspect.Signature([first, *(own.replace(annotation=types[own.name]) for own in listed)])

    def __init__(self: Any, /, *given: Settings.args, **named: Settings.kwargs) -> None:
        try:
            bound = signature.bind(self, *given, **named)
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}() {error}") from None
        bound.apply_defaults()
        for own in listed:
            setattr(self, own.name, bound.arguments[own.name])

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__


class Adapter(TransformerMixin, BaseEstimator):
    """For any kind of label."""

    method_type: ClassVar[type[Method]]
    __metadata_request__fit: ClassVar[dict[str, object]] = {"sample_domain": True}
    __metadata_request__transform = __metadata_request__predict = __metadata_request__score = (
        __metadata_request__fit
    )

    _findings: Findings | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        Xt: Any = None,
        *,
        sample_domain: Any = None,
        sample_weight: Any = None,
        checked: Any = None,
        new_classes: Collection[object] = (),
        classes: Any = None,
        opinions: Any = None,
        other: object = None,
        map: Mapping[Any, Any] | None = None,
        drop: Collection[object] = (),
        progress: bool | Callback = False,
        report: bool = True,
    ) -> Self:
        """Learn from a labelled source and an unlabelled target, and label the target.

        Call as `fit(Xs, ys, Xt)`, or as `fit(X, y, sample_domain=domain)` with target rows negative.
        Without a labelled source, call `fit(Xt, classes=...)` or `fit(Xt, opinions=...)`.
        It runs on the current Dask client if there is one, and on threads otherwise.

        Parameters
        ----------
        X : documents of shape (n_rows,), or matrix or data frame of shape (n_rows, n_columns)
            The source, or with `sample_domain` both domains. Rows may be raw text, a data frame, an array,
            a sparse matrix, a Dask collection or a zarr array.
        y : array-like of shape (n_rows,)
            The labels, of at least two classes. A source row whose label is missing or
            blank is left out. The `y` of target rows is never read. `TFRTagger` takes tags, and
            `TFRRegressor` numbers.
        Xt : like `X`, with n_target rows, default=None
            The target. Give either this or `sample_domain`.
        sample_domain : array-like of shape (n_rows,), default=None
            Negative for the rows of `X` that are the target, as in skada. Each other value is a source of its
            own: TFR reports on them in `sources_`, and leaves out one that would mislead it.
        sample_weight : array-like of shape (n_rows,), default=None
            How much each source row counts. 0 leaves it out. Only TFR and `NoAdaptation` take other weights
            that differ. Copies of a document count once, with their mean weight.
        checked : mapping or pandas.Series, default=None
            Maps target rows to labels that you have checked. A row is named by its `id` in a data frame
            that has that column; else by its label in a pandas index that does not repeat; else by its
            position. `to_check_` suggests rows, named likewise.
            Only `NoAdaptation`, and `TFR` with embedding="scores", take it. A label may be a class that the
            source lacks.
        new_classes : collection of labels, default=()
            New classes or tags in `checked` that are meant, though they look like typos for known ones.
        classes : list of labels, or mapping from labels to descriptions, default=None
            For `TFR`, in place of a source or beside one. A class may have a description and no source rows.
        opinions : mapping or pandas.Series, or a dictionary of those by name, default=None
            Classes that a language model, a rule or an old system gave some target rows, named as in
            `checked`. They are evidence, and are never taken for the truth.
        other : label, default=None
            The class of the documents that fit no other. A few answers in a `Review` set how many get it.
        map : mapping, default=None
            From old labels to new ones. Several may get the same.
        drop : collection of labels, default=()
            Source rows of these classes are left out. A tag is removed from its rows.
        progress : bool or callable, default=False
            True shows the stages on standard error. A function is called with the stage's caption, its
            steps done, and their total or None.
        report : bool, default=True
            False skips `unadapted_`, and what `summary` and `save_report` need.

        Returns
        -------
        self
            The fitted model. The target's labels are in `transduction_`.

        Raises
        ------
        InputError
            If the data or a setting is wrong.
        ResourceError
            If the job does not fit the memory, the disk or the cluster.

        Warns
        -----
        TFRWarning
            For each entry of `warnings_`.
        """
        method = self.method_type(**{own.name: getattr(self, own.name) for own in fields(self.method_type)})
        forget_fit(self)
        scheme, named = Scheme.of(classes, other, map, drop), named_opinions(opinions)
        if named and y is None and classes is None:
            scheme = scheme.with_classes_of(label for own in named.values() for _, label in own.items())
        with showing_progress(progress) as display:
            stopwatch = Stopwatch(display)
            with open_workspace(method.store, stopwatch) as workspace:
                data = read_arguments(
                    workspace,
                    method.views,
                    X,
                    y,
                    Xt,
                    sample_domain,
                    checked,
                    method.kind,
                    new_classes,
                    sample_weight,
                    method.columns,
                    scheme,
                )
                problem = prepare(data, method.preparation, workspace)
                require_learning(method.takes_answers or not named)
                given = problem.given
                heard, notes = read_opinions(named, given.target.ids, given.target.index, given.answerable)
                plan = plan_fit(problem, method, Resources.of(workspace), compare=report)
                fitted = fit(problem, method, plan, workspace, compare=report)
                state, attributes = ReviewState(fitted.batch, opinions=heard), fitted.attributes
                attributes["warnings_"] += notes
                if plain := fitted.unadapted:
                    self.unadapted_ = NoAdaptation() if isinstance(plain.method, LinearSVM) else copy(self)
                    self.unadapted_.__dict__.update(plain.method.settings | plain.attributes)
                    self._findings = Findings.of(fitted.facts, state)
                    self._findings.facts["stages"] = stopwatch.stop()
                if heard:
                    self._before_opinions = fitted.batch.predictor, named
                    attributes |= state.attributes
        self.__dict__.update(attributes)
        for note in self.warnings_:
            warnings.warn(note, TFRWarning, stacklevel=2)
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        Xt: Any = None,
        *,
        sample_domain: Any = None,
        checked: Any = None,
        **options: Any,
    ) -> Array:
        """Fit, and return the features of `X`, in its order.

        Parameters
        ----------
        X, y, Xt, sample_domain, checked
            As for `fit`.
        **options
            The other arguments of `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
            As from `transform`. Rows given as `Xt` are not among them.
        """
        self.fit(X, y, Xt, sample_domain=sample_domain, checked=checked, **options)
        return self.transform(X, sample_domain=1 if sample_domain is None else sample_domain)

    def transform(self, X: Any, *, sample_domain: Any = None) -> Array:
        """The learned features of rows, as input for another model.

        Parameters
        ----------
        X : documents of shape (n_rows,), or matrix or data frame of shape (n_rows, n_columns)
            Rows with the same columns as those given to `fit`.
        sample_domain : array-like of shape (n_rows,), default=None
            Ignored. skada's pipelines pass it.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
            `TFR` gives one feature for each class, unless embedding="metric". Lazy input gives a Dask array.
        """
        return self._answer(Predictor.transformed, X)

    def predict(self, X: Any, *, sample_domain: Any = None) -> Array:
        """Label rows, without fitting again.

        The fit's own target is already labelled in `transduction_`. A checked row keeps its label there,
        but here gets whatever the model says.

        Parameters
        ----------
        X : documents of shape (n_rows,), or matrix or data frame of shape (n_rows, n_columns)
            Rows with the same columns as those given to `fit`.
        sample_domain : array-like of shape (n_rows,), default=None
            Ignored. skada's pipelines pass it.

        Returns
        -------
        ndarray of shape (n_rows,)
            For each row, one of `classes_`, or its tags or its number. Lazy input gives a Dask array.

        Warns
        -----
        TFRWarning
            If a document is empty or has no known word, so that its label is a guess.
        """
        return self._answer(Predictor.labels, X)

    def predictions(self, X: Any) -> pd.DataFrame:
        """Label rows as `tfr predict` does, with their confidence and their route.

        Parameters
        ----------
        X : documents of shape (n_rows,), or matrix or data frame of shape (n_rows, n_columns)
            Rows in memory, with the same columns as those given to `fit`.

        Returns
        -------
        pandas.DataFrame
            As from `Review.predictions`. It has `route` if an audit has given the model a threshold.

        Warns
        -----
        TFRWarning
            If 20 rows or more show drift from the fit's target. All are then routed "review".
        """
        check_is_fitted(self, "predictor_")
        return predictions_of(vars(self), X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` gives, which `set_output` uses.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Ignored.

        Returns
        -------
        ndarray of str
            "z0", "z1" and so on, as `tfr transform` writes them.
        """
        check_is_fitted(self, "predictor_")
        return np.array([f"z{at}" for at in range(self.predictor_.no_rows.shape[1])], object)

    def summary(self, y: Any = None) -> dict[str, Any]:
        """The fit's results, as `tfr fit` writes them to summary.json.

        Parameters
        ----------
        y : array-like of shape (n_target,), default=None
            The target's true labels. They add "scores", for this model and the unadapted one. Checked
            rows, and rows without a label, are not scored.

        Returns
        -------
        dict
            Row counts, class shares, kernel weights, warnings, the fit's history and each stage's time.

        Raises
        ------
        InputError
            If the model was loaded from a file, or fitted with `report=False`.
        """
        findings = self._require_findings()
        return findings.summary(None if y is None else self._truth(y, len(self.transduction_), "the target"))

    def save_report(self, path: "str | os.PathLike[str]", y: Any = None) -> None:
        """Write the page that `tfr fit` writes to report.html. It quotes some of the target's documents.

        Parameters
        ----------
        path : str or path-like
            The file or URL to write.
        y : array-like of shape (n_target,), default=None
            The target's true labels, which add their scores to the page.

        Raises
        ------
        InputError
            If the model was loaded from a file, or fitted with `report=False`.
        """
        Location.of(path).write_bytes(self._require_findings().page(self.summary(y), in_folder=False))

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write the fitted model to a file or URL that `tfr_dist.load` reads.

        The file holds parts of the training data, such as the vocabulary and often the rows' vectors, so
        share it only with those who may see them. It leaves out `store`, `transduction_`, `target_proba_`,
        `to_check_`, `unadapted_`, the summary and the report.

        Parameters
        ----------
        path : str or path-like
            Where to write, such as "model.tfr". The file appears whole or not at all.

        Raises
        ------
        InputError
            If a kernel is a function, because a model file holds no code.
        """
        check_is_fitted(self, "predictor_")
        model_of(self).write(Location.of(path))

    def export(self, path: "str | os.PathLike[str]") -> None:
        """As `tfr export`: save the model with its sentence encoders inside, so that it needs no network.

        Parameters
        ----------
        path : str or path-like
            Where to write. `tfr_dist.load` opens the file as an `ExportedModel`.

        Raises
        ------
        InputError
            If an encoder needs sentence-transformers, or a kernel is a function.
        """
        check_is_fitted(self, "predictor_")
        replace(model_of(self), is_exported=True).write(Location.of(path))

    def _require_findings(self) -> Findings:
        check_is_fitted(self, "predictor_")
        if self._findings is None:
            raise InputError(
                "Only a model that was fitted here, with `report=True`, has a summary and a report."
            )
        return self._findings

    def _truth(self, y: Any, count: int, rows: str) -> Array:
        kind = self.method_type.kind
        if isinstance(y, pd.DataFrame) and self.predictor_.classes.dtype.kind == "i":  # tags without names
            y = y.set_axis(range(y.shape[1]), axis=1)
        return Scheme.recalled(vars(self)).relabelled(labels_for(kind, y, count, rows), kind)

    def _scored(
        self, X: Any, y: Any, sample_weight: Any, sample_domain: Any
    ) -> tuple[Array, Array, Array | None]:
        """The labels, predictions and weights of the rows that have a true label."""
        predicted = np.asarray(self.predict(X))
        truth, count = self._truth(y, len(predicted), "X"), len(predicted)
        kept, texts = (
            self.method_type.kind.has_truth(truth, self.predictor_.classes),
            np.array(list(map(str, truth))),
        )
        if sample_domain is not None:
            is_target = one_for_each_row(sample_domain, "sample_domain", count).astype(float) < 0
            kept &= ~(is_target & (len(set(texts[is_target])) == 1 < len(set(texts))))
        if not kept.any():
            raise InputError("No row of y has a true label, so there is nothing to score.")
        weights = (
            None
            if sample_weight is None
            else one_for_each_row(sample_weight, "sample_weight", count)[kept].astype(float)
        )
        return truth[kept], predicted[kept], weights

    def _answer(self, answer: Output, X: Any) -> Array:
        check_is_fitted(self, "predictor_")
        return answer_rows(self.predictor_, answer, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        return tags


class DomainAdapter(ClassifierMixin, Adapter):
    """For one class a row."""

    __metadata_request__predict_proba: ClassVar[dict[str, object]] = {"sample_domain": True}
    __metadata_request__decision_function = __metadata_request__predict_proba

    def decision_function(self, X: Any, *, sample_domain: Any = None) -> Array:
        """A score for each class; with two classes, the second's less the first's.

        Parameters
        ----------
        X : documents of shape (n_rows,), or matrix or data frame of shape (n_rows, n_columns)
            Rows with the same columns as those given to `fit`.
        sample_domain : array-like of shape (n_rows,), default=None
            Ignored. skada's pipelines pass it.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or (n_rows,) with two classes
            In the order of `classes_`. Lazy input gives a Dask array.
        """
        return self._answer(Predictor.decisions, X)

    def predict_proba(self, X: Any, *, sample_domain: Any = None) -> Array:
        """The probability of each class.

        Only `TFR` with embedding="scores" calibrates them. It does so on the source, so on a distant
        target they may be too confident.

        Parameters
        ----------
        X : documents of shape (n_rows,), or matrix or data frame of shape (n_rows, n_columns)
            Rows with the same columns as those given to `fit`.
        sample_domain : array-like of shape (n_rows,), default=None
            Ignored. skada's pipelines pass it.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            One column for each of `classes_`. Each row sums to 1. Lazy input gives a Dask array.
        """
        return self._answer(Predictor.probabilities, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, sample_domain: Any = None) -> float:
        """The share of rows that `predict` labels as `y` does.

        Parameters
        ----------
        X : documents of shape (n_rows,), or matrix or data frame of shape (n_rows, n_columns)
            Rows with the same columns as those given to `fit`.
        y : array-like of shape (n_rows,)
            Their true labels. A row without one is left out, and so is one with a placeholder that is no
            class, such as -1.
        sample_weight : array-like of shape (n_rows,), default=None
            How much each row counts. By default, all count equally.
        sample_domain : array-like of shape (n_rows,), default=None
            As for `fit`. A label that all the target's rows have, unlike the source's, is a placeholder.

        Returns
        -------
        float
            The accuracy, from 0 to 1.
        """
        truth, predicted, weights = self._scored(X, y, sample_weight, sample_domain)
        find = finder(self.classes_)
        return float(
            np.average(
                [find(one) == find(other) for one, other in zip(truth, predicted, strict=True)],
                weights=weights,
            )
        )


class NoAdaptation(DomainAdapter):
    """A linear SVM on the source. The target adds only to the vocabulary and the term weights.

    Checked target rows, if there are any, then correct it. A source of over 50,000 rows is sampled.
    The probabilities are a softmax of the margins, and are not calibrated.

    Parameters
    ----------
    C : float, default=1.0
        The SVM's penalty on errors.
    views, store, block_rows, random_state
        As for `TFR`.

    Attributes
    ----------
    classes_, transduction_, target_proba_, target_shares_, to_check_, unadapted_, warnings_
        As for `TFR`, and so are `n_features_in_` and `n_empty_`.

    See Also
    --------
    tfr_dist.TFR : Keeps one of these as `unadapted_`.
    SourceMKL : No adaptation either, but with learned kernels.

    Examples
    --------
    >>> from tfr_dist.baselines import NoAdaptation
    >>> source, labels = [[1, 5], [0, 6], [1, 7], [5, 1], [6, 0], [7, 1]], list("aaabbb")
    >>> target = [[1, 6], [2, 7], [6, 1], [7, 2]]
    >>> NoAdaptation().fit(source, labels, target).transduction_.tolist()
    ['a', 'a', 'b', 'b']
    """

    method_type = LinearSVM
    __init__ = constructor(LinearSVM)


def forget_fit(estimator: BaseEstimator) -> None:
    """So that a fit which fails cannot leave half of each model."""
    for name in [
        name for name in vars(estimator) if name.endswith("_") or name in ("_findings", "_before_opinions")
    ]:
        delattr(estimator, name)


def model_of(estimator: BaseEstimator) -> Model:
    fitted = {name: own for name, own in vars(estimator).items() if name.endswith("_")}
    return Model(type(estimator).__name__, estimator.get_params(deep=False), fitted)

"""The scikit-learn face of every method that learns from a labelled source and an unlabelled target."""

import os
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tfr_dist.data.spelling import finder, stands_for_none
from tfr_dist.data.targets import Classes, Numbers, Targets
from tfr_dist.errors import InputError, TFRWarning
from tfr_dist.kernels.features import Features
from tfr_dist.methods.copies import FittedRows
from tfr_dist.methods.dataset import Dataset, labels_for, one_for_each_row, read_arguments
from tfr_dist.methods.findings import Findings
from tfr_dist.methods.model_file import save_estimator
from tfr_dist.methods.pipeline import fit_dataset, plan_fit
from tfr_dist.methods.plan import Plan
from tfr_dist.methods.predictor import Answer, Predictor, answer_rows
from tfr_dist.methods.result import Learned
from tfr_dist.methods.sources import appraised
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.progress import Callback, Stopwatch, showing_progress
from tfr_dist.runtime.workspace import Resources, Workspace, open_workspace
from tfr_dist.settings import Rule, require_count, require_whole, unless
from tfr_dist.views.base import View


class Adapter(TransformerMixin, BaseEstimator):
    """For any kind of label."""

    _kind: ClassVar[type[Targets]] = Classes
    __metadata_request__fit: ClassVar[dict[str, object]] = {"sample_domain": True}
    __metadata_request__transform = __metadata_request__predict = __metadata_request__score = (
        __metadata_request__fit
    )

    _rules: ClassVar[dict[str, Rule]] = {
        "block_rows": unless(None, require_count),
        "random_state": unless(None, require_whole),
    }
    _collapse_advice = "try the default method, TFR"
    _findings: Findings | None = None

    def __init__(
        self,
        views: Mapping[str, View] | None = None,
        store: "str | os.PathLike[str] | None" = None,
        block_rows: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.views, self.store, self.block_rows, self.random_state = views, store, block_rows, random_state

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
        progress: bool | Callback = False,
        report: bool = True,
    ) -> Self:
        """Learn from a labelled source and an unlabelled target, and label the target.

        Call as `fit(Xs, ys, Xt)`, or as `fit(X, y, sample_domain=domain)` with target rows negative.
        It runs on the current Dask client if there is one, and on threads otherwise.

        Parameters
        ----------
        X : documents of shape (n_rows,), or matrix or data frame of shape (n_rows, n_columns)
            The source, or with `sample_domain` both domains. Rows may be raw text, a data frame, an array,
            a sparse matrix, a Dask collection or a zarr array.
        y : array-like of shape (n_rows,)
            The labels, of at least two classes. It is required. A source row whose label is missing or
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
            New classes or tags in `checked` that are meant, though they look like slips for known ones.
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

        See Also
        --------
        predict : Label further rows.

        Examples
        --------
        >>> from tfr_dist import TFR
        >>> X, y = [[0], [1], [2], [7], [8], [9], [2], [8]], ["a", "a", "a", "b", "b", "b", None, None]
        >>> model = TFR(n_neighbors=2).fit(X, y, sample_domain=[1] * 6 + [-1] * 2)
        >>> model.transduction_.tolist()
        ['a', 'b']
        """
        self._check_settings()
        forget_fit(self)
        with showing_progress(progress) as display:
            stopwatch = Stopwatch(display)
            with open_workspace(self.store, stopwatch) as workspace:
                data = read_arguments(
                    workspace,
                    self.views,
                    X,
                    y,
                    Xt,
                    sample_domain,
                    checked,
                    self._kind,
                    new_classes,
                    sample_weight,
                )
                if isinstance(data.targets, Classes):
                    data = replace(data, notes=[*data.notes, *data.targets.hints(in_file=False)])
                data = self._with_own_sources(data, workspace, self._with_own_views)
                plan = plan_fit(self, data, Resources.of(workspace), report=report)
                result = fit_dataset(self, data, workspace, plan, report=report)
        if result.findings and result.unadapted:
            self._findings, self.unadapted_ = result.findings, result.unadapted.model
            self._findings.facts["stages"] = stopwatch.stop()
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
            `sample_weight`, `new_classes`, `progress` and `report`, as for `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
            As from `transform`. Rows given as `Xt` are not among them.

        See Also
        --------
        transform : The features of other rows.

        Examples
        --------
        >>> from tfr_dist import TFR
        >>> TFR(n_neighbors=2).fit_transform([[0], [1], [2], [7], [8], [9]], list("aaabbb"), [[2], [8]]).shape
        (6, 2)
        """
        self.fit(X, y, Xt, sample_domain=sample_domain, checked=checked, **options)
        return self._transform_training_rows(X, sample_domain)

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

        See Also
        --------
        fit_transform : Fit first.

        Examples
        --------
        >>> from tfr_dist import TFR
        >>> model = TFR(n_neighbors=2).fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"), [[2], [8]])
        >>> model.transform([[0], [3], [9]]).shape
        (3, 2)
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

        See Also
        --------
        predict_proba : How sure each label is.

        Examples
        --------
        >>> from tfr_dist import TFR
        >>> model = TFR(n_neighbors=2).fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"), [[2], [8]])
        >>> model.predict([[0], [9]]).tolist()
        ['a', 'b']
        """
        return self._answer(Predictor.labels, X)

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

        Examples
        --------
        >>> from tfr_dist import TFR
        >>> model = TFR(n_neighbors=2).fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"), [[2], [8]])
        >>> list(model.set_output(transform="pandas").transform([[3]]))
        ['z0', 'z1']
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

        See Also
        --------
        save_report : The same, as a page to read.

        Examples
        --------
        >>> from tfr_dist import TFR
        >>> model = TFR(n_neighbors=2).fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"), [[2], [8]])
        >>> summary = model.summary(["a", "b"])
        >>> summary["target_shares"], summary["scores"]["adapted"]["accuracy"]
        ({'a': 0.5, 'b': 0.5}, 1.0)
        """
        findings = self._require_findings()
        return findings.summary(
            None if y is None else labels_for(self._kind, y, len(self.transduction_), "the target")
        )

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

        See Also
        --------
        summary : The figures, as a dictionary.

        Examples
        --------
        >>> import os, tempfile
        >>> from tfr_dist import TFR
        >>> model = TFR(n_neighbors=2).fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"), [[2], [8]])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save_report(f"{folder}/report.html")
        ...     os.listdir(folder)
        ['report.html']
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

        See Also
        --------
        tfr_dist.load : Open the file.

        Examples
        --------
        >>> import os, tempfile
        >>> from tfr_dist import TFR
        >>> model = TFR(n_neighbors=2).fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"), [[2], [8]])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/model.tfr")
        ...     os.listdir(folder)
        ['model.tfr']
        """
        check_is_fitted(self, "predictor_")
        save_estimator(self, path)

    # What a method may override. docs/architecture.md shows how to add one.

    def _check_settings(self) -> None:
        for name, rule in self._rules.items():
            rule(name, getattr(self, name))

    def _method_name(self) -> str:
        """As `--method` takes it."""
        return type(self).__name__.lower()

    def _takes_checked(self) -> bool:
        """Whether the method learns from checked target rows."""
        return False

    def _chooses_views(self) -> bool:
        """Whether it would, for documents and with `views=None`."""
        return False

    def _with_own_views(self, data: Dataset) -> Dataset:
        """Where the user has named no view, `data` comes with the words of each text column."""
        return data

    def _judges_sources(self) -> bool:
        """Whether it leaves out those that would mislead it. Otherwise several sources are pooled."""
        return False

    def _with_own_sources(
        self, data: Dataset, workspace: Workspace, with_views: Callable[[Dataset], Dataset]
    ) -> Dataset:
        """Sources are judged in the fit's views, but one that is left out must have no say in those."""
        viewed = with_views(data)
        judged = appraised(viewed, workspace) if self._judges_sources() else viewed
        if len(judged.source) == len(data.source):
            return judged
        return with_views(replace(data.with_sources(judged.sources), notes=judged.notes))

    def _fitted_rows(self, data: Dataset) -> FittedRows:
        return FittedRows.every(data)

    def _plan(self, data: Dataset, resources: Resources) -> Plan:
        """How the fit will run. Refuses one that cannot."""
        raise NotImplementedError

    def _learn(self, features: Features, data: Dataset, plan: Plan) -> Learned:
        raise NotImplementedError

    def _unadapted(self, data: Dataset) -> "Adapter":
        """The model that this one is compared with."""
        from tfr_dist.methods.unadapted import NoAdaptation  # it extends this class

        return NoAdaptation(
            views=dict(data.views), block_rows=self.block_rows, random_state=self.random_state
        )

    def _shared_settings(self) -> object:
        """Those on which the blocks of `_build_shared` depend."""
        return None

    def _build_shared(self, features: Features, data: Dataset, plan: Plan) -> None:
        """Has the workers make the blocks that `_learn` will look for, which a sweep's trials share."""

    def _transform_training_rows(self, X: Any, sample_domain: Any) -> Array:
        return self.transform(X)

    def _require_findings(self) -> Findings:
        check_is_fitted(self, "predictor_")
        if self._findings is None:
            raise InputError(
                "Only a model that was fitted here, with `report=True`, has a summary and a report."
            )
        return self._findings

    def _scored(
        self, X: Any, y: Any, sample_weight: Any, sample_domain: Any
    ) -> tuple[Array, Array, Array | None]:
        """The labels, predictions and weights of the rows that have a true label."""
        predicted = np.asarray(self.predict(X))
        truth, count = labels_for(self._kind, y, len(predicted)), len(predicted)
        kept, texts = self._kind.is_labelled(truth), np.array(list(map(str, truth)))
        if truth.ndim == 2:
            kept &= (truth >= 0).all(axis=1)
        elif self._kind is not Numbers:
            find = finder(self.classes_)
            kept &= [not stands_for_none(text) or find(text) != UNKNOWN for text in texts.tolist()]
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

    def _answer(self, answer: Answer, X: Any) -> Array:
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

        See Also
        --------
        predict_proba : The scores as probabilities.

        Examples
        --------
        >>> from tfr_dist import TFR
        >>> model = TFR(n_neighbors=2).fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"), [[2], [8]])
        >>> (model.decision_function([[0], [9]]) > 0).tolist()
        [False, True]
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

        See Also
        --------
        predict : The likeliest class.

        Examples
        --------
        >>> from tfr_dist import TFR
        >>> model = TFR(n_neighbors=2).fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"), [[2], [8]])
        >>> model.predict_proba([[0], [9]]).round().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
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

        See Also
        --------
        summary : More scores, for the fit's own target.

        Examples
        --------
        >>> from tfr_dist import TFR
        >>> model = TFR(n_neighbors=2).fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"), [[2], [8]])
        >>> model.score([[0], [9]], ["a", "a"])
        0.5
        """
        truth, predicted, weights = self._scored(X, y, sample_weight, sample_domain)
        find = finder(self.classes_)
        return float(
            np.average(
                [find(one) == find(other) for one, other in zip(truth, predicted, strict=True)],
                weights=weights,
            )
        )


def forget_fit(estimator: BaseEstimator) -> None:
    """So that a fit which fails cannot leave half of each model."""
    for name in [name for name in vars(estimator) if name.endswith("_") or name == "_findings"]:
        delattr(estimator, name)

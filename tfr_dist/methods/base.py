"""The scikit-learn face of every method that learns from a labelled source and an unlabelled target."""

import os
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from tfr_dist.errors import InputError, TFRWarning
from tfr_dist.kernels.banks.features import Features
from tfr_dist.methods.dataset import Dataset, one_for_each_row, read_arguments
from tfr_dist.methods.findings import Findings
from tfr_dist.methods.model_file import save_estimator
from tfr_dist.methods.pipeline import fit_dataset, plan_fit
from tfr_dist.methods.plan import Plan
from tfr_dist.methods.predictor import Answer, Predictor, answer_rows
from tfr_dist.methods.result import Learned
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.progress import Callback, Stopwatch, showing_progress
from tfr_dist.runtime.workspace import Resources, open_workspace
from tfr_dist.settings import Rule, require_count, require_whole, unless
from tfr_dist.views.base import View


class DomainAdapter(ClassifierMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    __metadata_request__fit: ClassVar[dict[str, object]] = {"sample_domain": True}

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
        checked: Any = None,
        progress: bool | Callback = False,
        report: bool = True,
    ) -> Self:
        """Call as `fit(Xs, ys, Xt)`, or as `fit(X, y, sample_domain=domain)` with target rows negative.

        Rows may be an array, a sparse matrix, a data frame or raw text. The `y` of target rows is never read.
        `checked` maps target rows to labels that you have checked. A row is named by its `id` in a data frame
        that has that column, and otherwise by its position. `to_check_` suggests rows, named likewise.
        """
        self._check_settings()
        forget_fit(self)
        with showing_progress(progress) as display:
            stopwatch = Stopwatch(display)
            with open_workspace(self.store, stopwatch) as workspace:
                data = read_arguments(workspace, self.views, X, y, Xt, sample_domain, checked)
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
        """The features of `X`, in its order."""
        self.fit(X, y, Xt, sample_domain=sample_domain, checked=checked, **options)
        return self._transform_training_rows(X, sample_domain)

    def transform(self, X: Any) -> Array:
        """The learned features."""
        return self._answer(Predictor.unchanged, X)

    def decision_function(self, X: Any) -> Array:
        """A score for each class; with two classes, the second's less the first's."""
        return self._answer(Predictor.decisions, X)

    def predict(self, X: Any) -> Array:
        return self._answer(Predictor.labels, X)

    def predict_proba(self, X: Any) -> Array:
        """One column for each of `classes_`."""
        return self._answer(Predictor.probabilities, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that `predict` labels as `y` does."""
        return float(accuracy_score(np.asarray(y), np.asarray(self.predict(X)), sample_weight=sample_weight))

    def summary(self, y: Any = None) -> dict[str, Any]:
        """What `tfr fit` writes to summary.json. With the target's true labels `y`, it has their scores."""
        findings = self._require_findings()
        return findings.summary(
            None if y is None else one_for_each_row(y, "y", len(self.transduction_), "the target")
        )

    def save_report(self, path: "str | os.PathLike[str]", y: Any = None) -> None:
        """Write the page that `tfr fit` writes to report.html."""
        Location.of(path).write_bytes(self._require_findings().page(self.summary(y), in_folder=False))

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write the fitted model to a file or URL that `tfr_dist.load` reads."""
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

    def _plan(self, data: Dataset, resources: Resources) -> Plan:
        """How the fit will run. Refuses one that cannot."""
        raise NotImplementedError

    def _learn(self, features: Features, data: Dataset, plan: Plan) -> Learned:
        raise NotImplementedError

    def _unadapted(self) -> "DomainAdapter":
        """The model that this one is compared with."""
        from tfr_dist.methods.unadapted import NoAdaptation  # it extends this class

        return NoAdaptation(views=self.views, block_rows=self.block_rows, random_state=self.random_state)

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

    def _answer(self, answer: Answer, X: Any) -> Array:
        check_is_fitted(self, "predictor_")
        return answer_rows(self.predictor_, answer, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def forget_fit(estimator: BaseEstimator) -> None:
    """So that a fit which fails cannot leave half of each model."""
    for name in [name for name in vars(estimator) if name.endswith("_") or name == "_findings"]:
        delattr(estimator, name)

"""The base of every method that learns from a labelled source and an unlabelled target."""

import os
import secrets
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from tfr_dist.arrays import UNKNOWN, Array
from tfr_dist.blocks.features import Features
from tfr_dist.blocks.plan import Plan, Resources
from tfr_dist.errors import InputError, TFRWarning, require_count
from tfr_dist.estimator.answering import answer_rows
from tfr_dist.estimator.checking import rows_to_check
from tfr_dist.estimator.predictor import Predictor, empty_documents_note, reads_text
from tfr_dist.estimator.saving import save_estimator
from tfr_dist.execution.workspace import Workspace, open_workspace
from tfr_dist.inputs.checked import with_checked
from tfr_dist.inputs.conventions import read_training_data, target_ids
from tfr_dist.inputs.domains import TrainingData
from tfr_dist.inputs.vectorising import vectorise
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.numerics.readouts import Readout
from tfr_dist.storage.records import fingerprint
from tfr_dist.views import View

COLLAPSE_SHARE = 0.97


@dataclass(frozen=True)
class Learned:
    """What a method hands back."""

    feature_map: FeatureMap
    readout: Readout
    embedding: Array  # of every training row, the source's first
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    """What a run needs of a fit beyond the model."""

    features: Features
    embedding: Array
    target_probabilities: Array  # a checked row is certain of its label
    to_check: Array  # positions in the target, the most useful first


class DomainAdapter(ClassifierMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    __metadata_request__fit: ClassVar[dict[str, object]] = {"sample_domain": True}

    views: Mapping[str, View] | None
    store: "str | os.PathLike[str] | None"
    block_rows: int | None
    random_state: int | None

    def fit(
        self, X: Any, y: Any = None, Xt: Any = None, *, sample_domain: Any = None, checked: Any = None
    ) -> Self:
        """Call as `fit(Xs, ys, Xt)`, or as `fit(X, y, sample_domain=domain)` with target rows negative.

        Rows may be an array, a sparse matrix, a data frame or raw text. The `y` of target rows is never read.
        `checked` maps target rows to labels that you have checked. A row is named by its `id` in a data frame
        that has that column, and otherwise by its position. `to_check_` suggests rows, named likewise.
        """
        self._check_settings()
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        with open_workspace(self.store) as workspace:
            data = read_training_data(workspace, self.views, X, y, Xt, sample_domain)
            ids = target_ids(X if Xt is None else Xt, data)
            if checked is not None:
                if not hasattr(checked, "items") or hasattr(checked, "columns"):
                    raise InputError(
                        "checked must map target rows to labels, as a dictionary or a Series does."
                    )
                data = with_checked(data, ids, checked.items(), "checked")
            outcome = self._fit_data(workspace, data, self._plan(data, Resources.of(workspace)))
        self.to_check_ = ids[outcome.to_check]
        for note in self.warnings_:
            warnings.warn(note, TFRWarning, stacklevel=2)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, Xt: Any = None, *, sample_domain: Any = None, checked: Any = None
    ) -> Array:
        """The features of `X`, in its order."""
        return self.fit(X, y, Xt, sample_domain=sample_domain, checked=checked).transform(X)

    def transform(self, X: Any) -> Array:
        """The learned features."""
        return self._answer("transform", X)

    def decision_function(self, X: Any) -> Array:
        """A score for each class; with two classes, the second's less the first's."""
        return self._answer("decision_function", X)

    def predict(self, X: Any) -> Array:
        return self._answer("predict", X)

    def predict_proba(self, X: Any) -> Array:
        """One column for each of `classes_`."""
        return self._answer("predict_proba", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that `predict` labels as `y` does."""
        return float(accuracy_score(np.asarray(y), np.asarray(self.predict(X)), sample_weight=sample_weight))

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write the fitted model to a file or URL that `tfr_dist.load` reads."""
        check_is_fitted(self, "predictor_")
        save_estimator(self, path)

    def _keep_settings(self, arguments: Mapping[str, Any]) -> None:
        """A constructor passes its `locals()`."""
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def _check_settings(self) -> None:
        if self.block_rows is not None:
            require_count("block_rows", self.block_rows)
        if self.random_state is not None:
            require_count("random_state", self.random_state, least=0)

    def _takes_checked(self) -> bool:
        """Whether the method learns from checked target rows."""
        return False

    def _fingerprint(self, data: TrainingData) -> str:
        settings = {name: value for name, value in self.get_params(deep=False).items() if name != "store"}
        return fingerprint(type(self).__name__, settings, data.fingerprint())

    def _plan(self, data: TrainingData, resources: Resources) -> Plan:
        """How the fit will run. Refuses one that cannot."""
        raise NotImplementedError

    def _build_shared(self, features: Features, data: TrainingData, plan: Plan) -> None:
        """Has the workers make the blocks that `_learn` will look for, which a sweep's trials share."""

    def _learn(self, features: Features, data: TrainingData, plan: Plan) -> Learned:
        raise NotImplementedError

    def _fit_data(self, workspace: Workspace, data: TrainingData, plan: Plan) -> Outcome:
        is_checked = data.checked != UNKNOWN
        if is_checked.any() and not self._takes_checked():
            raise InputError('Only TFR with embedding="scores", the default, learns from checked rows.')
        seed = secrets.randbits(32) if self.random_state is None else int(self.random_state)
        features, encoders = vectorise(workspace, data, plan.block_rows, seed)
        if reads_text(encoders.values()) and features.empty_rows()[: len(data.source)].all():
            raise InputError(
                f"Every document in {data.source.rows.name} is empty or has no usable term. "
                "Is it the right column?"
            )
        learned = self._learn(features, data, plan)
        scores = learned.readout.scores(learned.embedding[len(data.source) :])
        self.predictor_ = Predictor(encoders, learned.feature_map, learned.readout, data.classes)
        self.classes_ = data.classes
        self.n_features_in_ = sum(matrix.width for matrix in features.views.values())
        self.n_empty_ = int(features.empty_rows().sum()) if reads_text(encoders.values()) else 0
        probabilities = learned.readout.probabilities(scores)
        probabilities[is_checked] = np.eye(len(data.classes))[data.checked[is_checked]]
        counts = np.bincount(probabilities.argmax(axis=1), minlength=len(data.classes))
        self.target_shares_ = counts / max(1, len(scores))
        self.warnings_ = self._notes(data) + learned.notes
        return Outcome(features, learned.embedding, probabilities, rows_to_check(scores, ~is_checked))

    def _notes(self, data: TrainingData) -> list[str]:
        notes = []
        if data.n_unlabelled:
            notes.append(f"Source rows without a label, left out: {data.n_unlabelled:,}.")
        if self.n_empty_:
            notes.append(empty_documents_note(self.n_empty_, "the source or target"))
        largest = int(self.target_shares_.argmax())
        if self.target_shares_[largest] >= COLLAPSE_SHARE and len(data.target) > 1:
            advice = (
                "give the shares with --target-prior (target_prior= in Python)"
                if hasattr(self, "target_prior")
                else "try the default method, TFR"
            )
            notes.append(
                f"The class {self.classes_.tolist()[largest]!r} takes {self.target_shares_[largest]:.1%} of "
                f"the target. Unless you expect that, the fit has collapsed: {advice}."
            )
        if alike := data.look_alike_classes():
            notes.append(f"The labels {alike[0]!a} and {alike[1]!a} look alike, but count as two classes.")
        return notes

    def _answer(self, method: str, X: Any) -> Array:
        check_is_fitted(self, "predictor_")
        return answer_rows(self.predictor_, method, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        return tags

"""Opening a saved model. Only its own estimator's module is imported, and those before it in HOMES."""

import os
from importlib import import_module
from typing import Any

import pandas as pd

from tfr_dist.errors import InputError
from tfr_dist.model.file import Model
from tfr_dist.model.predictor import Predictor, answer_rows, fetch_encoder
from tfr_dist.model.routes import predictions_of
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.paths import Location

HOMES = ("estimators.tfr", "estimators.mkl", "baselines")


class ExportedModel:
    """What `load` gives for a file that `tfr export` wrote. It only predicts, and so starts sooner.

    Parameters
    ----------
    model : object
        The file's content, which `load` supplies.

    Attributes
    ----------
    classes_ : ndarray
        The classes or the tags, in the order of `predict_proba`.

    See Also
    --------
    TFR.export : Write such a file.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from tfr_dist import TFR, load
    >>> model = TFR(n_neighbors=2).fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"), [[2], [8]])
    >>> with TemporaryDirectory() as folder:
    ...     model.export(f"{folder}/exported.tfr")
    ...     load(f"{folder}/exported.tfr").predictions([[0], [9]]).prediction.tolist()
    ['a', 'b']
    """

    def __init__(self, model: Model) -> None:
        self._model, self.classes_ = model, model.predictor.classes
        for encoder in model.predictor.all_encoders:
            encoder.verify()

    def predict(self, X: Any) -> Array:
        """Label rows.

        Parameters
        ----------
        X : documents, matrix or data frame
            With the same columns as the fit had.

        Returns
        -------
        ndarray of shape (n_rows,)
            As from `TFR.predict`.
        """
        return answer_rows(self._model.predictor, Predictor.labels, X)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class or tag.

        Parameters
        ----------
        X : documents, matrix or data frame
            With the same columns as the fit had.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            As from `TFR.predict_proba`.
        """
        if not len(self.classes_):
            raise InputError("This model predicts numbers, which have no probabilities. Use predictions().")
        return answer_rows(self._model.predictor, Predictor.probabilities, X)

    def predictions(self, X: Any) -> pd.DataFrame:
        """Label rows as `tfr predict` does, with their confidence and their route, and warn of drift.

        Parameters
        ----------
        X : documents, matrix or data frame
            In memory, with the same columns as the fit had.

        Returns
        -------
        pandas.DataFrame
            As from `TFR.predictions`.
        """
        return predictions_of(self._model.fitted, X)


def load(path: "str | os.PathLike[str]", *, embed: str | None = None) -> Any:
    """Open a model that `save` or `tfr fit` wrote. The file holds no code, so opening it runs none.

    Parameters
    ----------
    path : str or path-like
        The model's file or URL, such as "run/model.tfr".
    embed : str, optional
        The name of the model's sentence encoder on Hugging Face, to have it fetched now. One that is neither
        a default nor on this machine yet is never fetched otherwise.

    Returns
    -------
    estimator
        A fitted model of the class that was saved. What described the target is gone: `transduction_`,
        `target_proba_`, `to_check_`, `unadapted_`, the summary and the report. Its `store` is None.
        An exported file gives an `ExportedModel`.

    Raises
    ------
    InputError
        If the file is missing, damaged or no model, or needs a newer version of tfr_dist.

    See Also
    --------
    TFR.save, MKLClassifier.save : Write such a file.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from tfr_dist import TFR, load
    >>> model = TFR(n_neighbors=2).fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"), [[2], [8]])
    >>> with TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.tfr")
    ...     loaded = load(f"{folder}/model.tfr")
    >>> loaded.predict([[0], [9]]).tolist()
    ['a', 'b']
    """
    stored = Model.read(Location.of(path))
    if stored.is_exported:
        return ExportedModel(stored)
    homes = (import_module(f"tfr_dist.{name}") for name in HOMES)
    kind = next((vars(own)[stored.estimator] for own in homes if stored.estimator in own.__all__), None)
    if kind is None:
        raise InputError(
            f"{path} holds a {stored.estimator}, which this version does not know. Upgrade tfr_dist."
        )
    model = kind()
    if unknown := stored.settings.keys() - model.get_params(deep=False).keys():
        raise InputError(
            f"{path} has the setting {min(unknown)}, which this version lacks. Upgrade tfr_dist."
        )
    vars(model.set_params(**stored.settings)).update(stored.fitted)
    if embed is not None:
        fetch_encoder(getattr(model, "predictor_", None), embed)
    return model

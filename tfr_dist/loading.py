"""Opening a saved model. Only its own estimator's module is imported, and those before it in HOMES."""

import os
from importlib import import_module
from typing import Any

from tfr_dist.errors import InputError
from tfr_dist.model.file import Model
from tfr_dist.model.predictor import fetch_encoder
from tfr_dist.runtime.paths import Location

HOMES = ("estimators.tfr", "estimators.mkl", "baselines")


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

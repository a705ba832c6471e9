"""Methods by name, and loading a saved model."""

import os
from typing import Any

from tfr_dist.baselines import CDML, IGML, JDA, SSTCA, TCA, NoAdaptation, SourceMKL, SubspaceAlignment, TrFLDA
from tfr_dist.errors import InputError
from tfr_dist.kernels.formulas import parse_kernels
from tfr_dist.methods.base import Adapter, DomainAdapter
from tfr_dist.methods.mkl.estimators import MKLClassifier, MKLRegressor
from tfr_dist.methods.model_file import STORED_TYPES, read_model_file
from tfr_dist.methods.paper.estimator import PaperTFR
from tfr_dist.methods.tfr.estimator import TFR
from tfr_dist.methods.tfr.wider import UNADAPTED_SETTINGS, TFRRegressor, TFRTagger
from tfr_dist.runtime.paths import Location
from tfr_dist.settings import require_choice
from tfr_dist.views.embedding import EmbeddingEncoder

METHODS: dict[str, tuple[type[DomainAdapter], dict[str, Any]]] = {
    "tfr": (TFR, {}),
    "paper": (PaperTFR, {}),
    "paper-avg": (PaperTFR, {"learn_weights": False}),
    "none": (NoAdaptation, {}),
    "mkl": (SourceMKL, {}),
    "tca": (TCA, {}),
    "sstca": (SSTCA, {}),
    "jda": (JDA, {}),
    "cdml": (CDML, {}),
    "igml": (IGML, {}),
    "trflda": (TrFLDA, {}),
    "sa": (SubspaceAlignment, {}),
}


# For the tasks other than classes.
ESTIMATORS: dict[str, type[Adapter]] = {"tags": TFRTagger, "number": TFRRegressor}


def method_for(method: str, task: str | None) -> tuple[type[Adapter], dict[str, Any]]:
    require_choice("The method", method, METHODS)
    if task not in ESTIMATORS:
        return METHODS[method]
    if method not in ("tfr", "none"):
        raise InputError(f"The method {method} predicts only classes. With `task='{task}'`, use tfr or none.")
    return ESTIMATORS[task], UNADAPTED_SETTINGS if method == "none" else {}


def make_model(method: str, settings: dict[str, Any], task: str | None = None) -> Adapter:
    kind, preset = method_for(method, task)
    known = kind().get_params(deep=False)
    for name in settings:
        if name not in known:
            scope = f" with `task='{task}'`" if task in ESTIMATORS else ""
            raise InputError(f"The method {method} has no setting {name}{scope}. It has: {', '.join(known)}.")
    if isinstance(settings.get("kernels"), str):
        settings = settings | {"kernels": parse_kernels(settings["kernels"], relative=kind is not PaperTFR)}
    model = kind(**(preset | settings))
    model._check_settings()
    return model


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
    state = read_model_file(Location.of(path), STORED_TYPES)
    kinds = {
        kind.__name__: kind
        for kind in (
            *(kind for kind, _ in METHODS.values()),
            *ESTIMATORS.values(),
            MKLClassifier,
            MKLRegressor,
        )
    }
    if state["estimator"] not in kinds:
        raise InputError(
            f"{path} holds a {state['estimator']}, which this version does not know. Upgrade tfr_dist."
        )
    model = kinds[state["estimator"]]()
    if unknown := state["settings"].keys() - model.get_params(deep=False).keys():
        raise InputError(
            f"{path} has the setting {min(unknown)}, which this version lacks. Upgrade tfr_dist."
        )
    model.set_params(**state["settings"])
    lacking: dict[str, Any] = {"sources_": []} if isinstance(model, Adapter) else {}
    for name, value in (lacking | state["fitted"]).items():
        setattr(model, name, value)
    if embed is not None:
        _fetch_encoder(model, embed)
    return model


def _fetch_encoder(model: Any, name: str) -> None:
    encoders = model.predictor_.encoders.values() if getattr(model, "predictor_", None) else ()
    networks = [own for own in encoders if isinstance(own, EmbeddingEncoder)]
    if name not in (origins := [own.origin for own in networks]):
        own = " and ".join(origins) or "no sentence encoder"
        raise InputError(f"`embed` names {name}, but this model reads with {own}.")
    for encoder in networks:
        if encoder.origin == name:
            encoder.network(is_named=True)

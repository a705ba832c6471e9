"""Methods by name."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from tfr_dist.baselines import CDML, IGML, JDA, SSTCA, TCA, NoAdaptation, SourceMKL, SubspaceAlignment, TrFLDA
from tfr_dist.errors import InputError
from tfr_dist.estimators.base import Adapter, DomainAdapter
from tfr_dist.estimators.tfr import TFR, PaperTFR, TFRRegressor, TFRTagger
from tfr_dist.fit import Fit
from tfr_dist.kernels.formulas import parse_kernels
from tfr_dist.methods.base import Method
from tfr_dist.methods.tfr.values import UNADAPTED_SETTINGS
from tfr_dist.model.file import Model
from tfr_dist.settings import require_choice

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

ADAPTERS = (*(kind for kind, _ in METHODS.values()), *ESTIMATORS.values())


def method_for(method: str, task: str | None) -> tuple[type[Adapter], dict[str, Any]]:
    require_choice("The method", method, METHODS)
    if task not in ESTIMATORS:
        return METHODS[method]
    if method not in ("tfr", "none"):
        raise InputError(f"The method {method} predicts only classes. With `task='{task}'`, use tfr or none.")
    return ESTIMATORS[task], UNADAPTED_SETTINGS if method == "none" else {}


def make_method(name: str, settings: dict[str, Any], task: str | None = None) -> Method:
    kind, preset = method_for(name, task)
    known = sorted(own.name for own in fields(kind.method_type))
    for setting in settings:
        if setting not in known:
            scope = f" with `task='{task}'`" if task in ESTIMATORS else ""
            raise InputError(
                f"The method {name} has no setting {setting}{scope}. It has: {', '.join(known)}."
            )
    if isinstance(settings.get("kernels"), str):
        settings = settings | {"kernels": parse_kernels(settings["kernels"], relative=kind is not PaperTFR)}
    return kind.method_type(**(preset | settings))


def make_model(name: str, settings: dict[str, Any], task: str | None = None) -> Adapter:
    return method_for(name, task)[0](**make_method(name, settings, task).settings)


def stored_model(fitted: Fit, reading: Mapping[str, Any]) -> Model:
    """`reading` says how the fit read its files, for `tfr predict` to do likewise."""
    kind = next(kind for kind in ADAPTERS if kind.method_type is type(fitted.method))
    return Model(kind.__name__, fitted.method.settings, fitted.attributes | {"reading_": reading})

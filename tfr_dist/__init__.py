"""Transfer Feature Representation by multiple kernel learning.

The names here, `tfr_dist.kernels`, `tfr_dist.views` and `tfr_dist.baselines` are public.
Everything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfr_dist._version import __version__
from tfr_dist.errors import InputError, ResourceError, TFRError, TFRWarning

if TYPE_CHECKING:
    from tfr_dist.methods.mkl.estimators import MKLClassifier, MKLRegressor
    from tfr_dist.methods.paper.estimator import PaperTFR
    from tfr_dist.methods.tfr.estimator import TFR
    from tfr_dist.models import load
    from tfr_dist.runs.sweep.run import sweep

__all__ = [
    "TFR",
    "InputError",
    "MKLClassifier",
    "MKLRegressor",
    "PaperTFR",
    "ResourceError",
    "TFRError",
    "TFRWarning",
    "__version__",
    "load",
    "sweep",
]

# Imported on first use, so that `tfr --help` and the workers do not wait for scikit-learn.
_HOMES = {
    "TFR": "methods.tfr.estimator",
    "PaperTFR": "methods.paper.estimator",
    "MKLClassifier": "methods.mkl.estimators",
    "MKLRegressor": "methods.mkl.estimators",
    "load": "models",
    "sweep": "runs.sweep.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

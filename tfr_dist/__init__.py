"""Transfer Feature Representation by multiple kernel learning.

The names here, `tfr_dist.kernels`, `tfr_dist.views` and `tfr_dist.baselines` are public.
Everything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfr_dist._version import __version__
from tfr_dist.errors import InputError, ResourceError, TFRError, TFRWarning

if TYPE_CHECKING:
    from tfr_dist.mkl.estimators import MKLClassifier, MKLRegressor
    from tfr_dist.models import load
    from tfr_dist.sweeps.api import sweep
    from tfr_dist.transfer.paper import PaperTFR
    from tfr_dist.transfer.tfr import TFR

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
    "TFR": "transfer.tfr",
    "PaperTFR": "transfer.paper",
    "MKLClassifier": "mkl.estimators",
    "MKLRegressor": "mkl.estimators",
    "load": "models",
    "sweep": "sweeps.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""Label the documents of a new domain, given labelled documents of another.

`TFR` does so by Transfer Feature Representation, a form of multiple kernel learning. The labelled
documents are the *source*, and those to label are the *target*. Rows of numbers work too.

The names here, `tfr_dist.kernels`, `tfr_dist.views` and `tfr_dist.baselines` are public.
Everything else may change.

See Also
--------
TFR : The default method. Start here.
TFRTagger, TFRRegressor : The same for tags, and for numbers.
PaperTFR : The algorithm as published, for comparison.
MKLClassifier, MKLRegressor : Multiple kernel SVMs, which adapt to no target.
Review, open_run : Improve the labels with your answers, and measure them.
next_run : Label a new file with an earlier run's sources and answers.
load : Open a saved model.
sweep : Try a grid of methods and settings, and choose among them.
using_device : Choose between the processor and a GPU for the sentence encoders.

Examples
--------
>>> from tfr_dist import TFR
>>> emails = ["refund my invoice", "wrong invoice charge", "refund this charge",
...           "parcel is late", "courier lost parcel", "late courier"]
>>> labels = ["billing"] * 3 + ["delivery"] * 3
>>> chats = ["refund pls", "parcel??", "weird charge", "courier never came"]
>>> TFR(n_neighbors=2, embed=False).fit(emails, labels, chats).transduction_.tolist()
['billing', 'delivery', 'billing', 'delivery']
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfr_dist._version import __version__
from tfr_dist.errors import InputError, ResourceError, TFRError, TFRWarning

if TYPE_CHECKING:
    from tfr_dist.estimators.mkl import MKLClassifier, MKLRegressor
    from tfr_dist.estimators.review import Review
    from tfr_dist.estimators.tfr import TFR, PaperTFR, TFRRegressor, TFRTagger
    from tfr_dist.loading import ExportedModel, load
    from tfr_dist.runs.chain import next_run
    from tfr_dist.runs.reviewed import open_run
    from tfr_dist.runs.sweep.run import sweep
    from tfr_dist.runtime.devices import using_device

__all__ = [
    "TFR",
    "ExportedModel",
    "InputError",
    "MKLClassifier",
    "MKLRegressor",
    "PaperTFR",
    "ResourceError",
    "Review",
    "TFRError",
    "TFRRegressor",
    "TFRTagger",
    "TFRWarning",
    "__version__",
    "load",
    "next_run",
    "open_run",
    "sweep",
    "using_device",
]

# Imported on first use, so that `tfr --help` and the workers do not wait for scikit-learn.
_HOMES = {
    "TFR": "estimators.tfr",
    "TFRTagger": "estimators.tfr",
    "TFRRegressor": "estimators.tfr",
    "PaperTFR": "estimators.tfr",
    "MKLClassifier": "estimators.mkl",
    "MKLRegressor": "estimators.mkl",
    "Review": "estimators.review",
    "ExportedModel": "loading",
    "load": "loading",
    "next_run": "runs.chain",
    "open_run": "runs.reviewed",
    "sweep": "runs.sweep.run",
    "using_device": "runtime.devices",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""An estimator as the content of a model file."""

import os
from typing import Any

from tfr_dist.corpus.embedding import EmbeddingEncoder
from tfr_dist.corpus.pretrained import Recipe
from tfr_dist.corpus.tfidf import TextEncoder
from tfr_dist.errors import InputError
from tfr_dist.estimator.predictor import Predictor
from tfr_dist.inputs.vectorising import VectorEncoder
from tfr_dist.kernels.definitions import Custom, Gaussian, Linear, Polynomial
from tfr_dist.kernels.maps import FeatureMap, KernelTerm, LinearTerm, MixtureTerm
from tfr_dist.numerics.readouts import LargestScore, Margins, NearestRow
from tfr_dist.storage.locations import Location
from tfr_dist.storage.model_file import write_model_file
from tfr_dist.views import Characters, Embedding, Vectors, Words

# These names and their fields are the file format: renaming one needs a new version and a migration.
STORED_TYPES: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        *(Linear, Gaussian, Polynomial, Words, Vectors, TextEncoder, VectorEncoder),
        *(Characters, Embedding, EmbeddingEncoder, Recipe),
        *(LinearTerm, KernelTerm, MixtureTerm, FeatureMap, LargestScore, NearestRow, Margins, Predictor),
    )
}


def save_estimator(estimator: Any, path: "str | os.PathLike[str] | Location") -> None:
    for kernel in getattr(estimator, "kernels_", ()):
        if isinstance(kernel, Custom):
            raise InputError(
                f"The kernel {kernel.name} is a callable, and a model file holds no code, so that opening "
                "one is always safe. Use built-in kernels, or pickle the estimator yourself."
            )
    settings = estimator.get_params(deep=False)
    # The store is scratch space, and its URL may hold credentials.
    settings.pop("store", None)
    fitted = {name: value for name, value in vars(estimator).items() if name.endswith("_")}
    # These are the target's ids, which a model has no need of.
    fitted.pop("to_check_", None)
    state = {"estimator": type(estimator).__name__, "settings": settings, "fitted": fitted}
    write_model_file(Location.of(path), state, STORED_TYPES)

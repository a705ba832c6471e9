"""All that a fitted model needs to answer for new rows. It holds no client and no store."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from tfr_dist.arrays import Array, squared_norms
from tfr_dist.corpus.batch import Batch
from tfr_dist.corpus.staging import Key
from tfr_dist.inputs.columns import bind_columns
from tfr_dist.inputs.rows import Rows
from tfr_dist.inputs.vectorising import Encoder, VectorEncoder, encode_batch
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.numerics.readouts import Readout


@dataclass(frozen=True)
class Predictor:
    encoders: Mapping[str, Encoder]
    feature_map: FeatureMap
    readout: Readout
    classes: Array

    @property
    def n_outputs(self) -> int:
        return len(self.feature_map.offset)

    def bind(self, rows: Rows) -> dict[str, Key]:
        return bind_columns({name: encoder.view for name, encoder in self.encoders.items()}, rows)

    def embed(self, batch: Batch, keys: Mapping[str, Key], rows: Rows) -> tuple[Array, int]:
        """The batch's features, and how many of its documents had no known term."""
        views = encode_batch(self.encoders, keys, batch, rows)
        empty = np.all([squared_norms(matrix) == 0 for matrix in views.values()], axis=0)
        return self.feature_map.apply(views), int(empty.sum()) if reads_text(self.encoders.values()) else 0

    def answer(self, method: str, features: Array) -> Array:
        """What the estimator's `method` returns for rows with these features."""
        if method == "transform":
            return features
        scores = self.readout.scores(features)
        if method == "predict":
            return self.classes[scores.argmax(axis=1)]
        if method == "predict_proba":
            return self.readout.probabilities(scores)
        return scores[:, 1] - scores[:, 0] if len(self.classes) == 2 else scores


def reads_text(encoders: Iterable[Encoder]) -> bool:
    return any(not isinstance(encoder, VectorEncoder) for encoder in encoders)


def empty_documents_note(count: int, where: str) -> str:
    return f"Documents in {where} that are empty or have no known word: {count:,}. Their labels are guesses."

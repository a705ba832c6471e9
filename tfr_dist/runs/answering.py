"""What a worker does with one batch of new rows. It needs no scikit-learn, which is slow to import."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from tfr_dist.arrays import Array
from tfr_dist.corpus.batch import Batch
from tfr_dist.corpus.staging import Key
from tfr_dist.estimator.predictor import Predictor
from tfr_dist.inputs.rows import Rows


@dataclass(frozen=True)
class Answers:
    ids: pa.Array | None
    labels: pa.Array | None
    values: Array
    n_empty: int


def answer(method: str, keys: Mapping[str, Key], rows: Rows, predictor: Predictor, batch: Batch) -> Answers:
    features, n_empty = predictor.embed(batch, keys, rows)
    return Answers(batch.ids, batch.labels, predictor.answer(method, features), n_empty)

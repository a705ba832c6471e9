"""The tables that a run writes."""

import numpy as np
import pyarrow as pa

from tfr_dist.arrays import Array


def prediction_table(ids: pa.Array, classes: Array, probabilities: Array) -> pa.Table:
    chosen = probabilities.argmax(axis=1)
    columns = {
        "id": ids,
        "prediction": pa.array(classes.tolist()).take(chosen),
        "confidence": probabilities.max(axis=1),
    }
    return pa.table(columns | {f"p_{name}": probabilities[:, at] for at, name in enumerate(classes.tolist())})


def feature_table(ids: pa.Array, features: Array) -> pa.Table:
    return pa.table({"id": ids} | {f"z{at}": column for at, column in enumerate(np.transpose(features))})

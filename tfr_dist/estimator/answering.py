"""A fitted model's answers for the rows that a Python caller passes."""

import warnings
from typing import Any

import numpy as np

from tfr_dist.errors import TFRWarning
from tfr_dist.estimator.predictor import Predictor, empty_documents_note
from tfr_dist.inputs.columns import request_for
from tfr_dist.inputs.rows import as_rows


def answer_rows(predictor: Predictor, method: str, X: Any) -> Any:
    rows = as_rows(X, "X")
    keys = predictor.bind(rows)
    parts, n_empty = [predictor.answer(method, np.zeros((0, predictor.n_outputs)))], 0
    for piece in rows.pieces:
        for batch in piece.batches(request_for(keys.values())):
            features, empty = predictor.embed(batch, keys, rows)
            parts.append(predictor.answer(method, features))
            n_empty += empty
    if n_empty:
        warnings.warn(empty_documents_note(n_empty, "X"), TFRWarning, stacklevel=4)
    return np.concatenate(parts)

"""A fitted model's answers for the rows that a Python caller passes. Lazy rows get lazy answers."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tfr_dist.arrays import Array
from tfr_dist.corpus.batch import Piece
from tfr_dist.corpus.staging import Key
from tfr_dist.errors import TFRWarning
from tfr_dist.estimator.predictor import Predictor, empty_documents_note
from tfr_dist.execution.workspace import as_delayed, as_task
from tfr_dist.inputs.columns import request_for
from tfr_dist.inputs.rows import Rows, as_rows


def answer_rows(predictor: Predictor, method: str, X: Any) -> Any:
    """A NumPy array, or a Dask array if `X` is a Dask collection or a zarr array."""
    rows = as_rows(X, "X")
    keys = predictor.bind(rows)
    if rows.lazy_heights:
        return _answer_lazily(method, keys, rows, predictor)
    return _answer_pieces(method, keys, rows, predictor, *rows.pieces)


def _answer_lazily(method: str, keys: Mapping[str, Key], rows: Rows, predictor: Predictor) -> Any:
    import dask.array as da

    meta, shared = _no_answers(method, predictor), as_delayed(predictor)
    # With its pieces, `rows` would carry the whole input into every task.
    task = partial(_answer_pieces, method, keys, replace(rows, pieces=(), lazy_heights=()))
    blocks = [
        da.from_delayed(as_task(task, shared, piece), (height, *meta.shape[1:]), meta=meta)
        for piece, height in zip(rows.pieces, rows.lazy_heights, strict=True)
    ]
    return da.concatenate(blocks)


def _answer_pieces(
    method: str, keys: Mapping[str, Key], rows: Rows, predictor: Predictor, *pieces: Piece
) -> Array:
    parts, n_empty = [_no_answers(method, predictor)], 0
    for piece in pieces:
        for batch in piece.batches(request_for(keys.values())):
            features, empty = predictor.embed(batch, keys, rows)
            parts.append(predictor.answer(method, features))
            n_empty += empty
    if n_empty:
        warnings.warn(empty_documents_note(n_empty, rows.name), TFRWarning, stacklevel=5)
    return np.concatenate(parts)


def _no_answers(method: str, predictor: Predictor) -> Array:
    """No rows, but the right type and width."""
    return predictor.answer(method, np.zeros((0, predictor.n_outputs)))

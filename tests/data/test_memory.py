import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tfr_dist.data.memory import as_table
from tfr_dist.data.table import MATRIX_COLUMN, Request
from tfr_dist.errors import InputError

TEXTS = ["it leaks", None, "12"]


def texts_of(data):
    (batch,) = as_table(data, "X").batches(Request(texts=("text",)))
    return batch.texts["text"].to_pylist()


@pytest.mark.parametrize(
    "wrap", [list, pd.Series, lambda cells: pd.DataFrame({"text": cells}, [5, 5, 3, 2, 1, 0, 0])]
)
def test_a_number_among_texts_is_text(wrap):
    cells = [12, "it leaks", 7.0, 2.5, np.nan, dt.date(2024, 3, 1), pd.NaT]
    assert texts_of(wrap(cells)) == ["12", "it leaks", "7", "2.5", "", "2024-03-01", ""]


def test_a_list_among_texts_is_refused():
    with pytest.raises(InputError, match="neither all text nor all numbers"):
        texts_of(pd.Series(["it leaks", {"a": 1}]))


@pytest.mark.parametrize(
    "data",
    [
        np.array(TEXTS, object)[:, None],
        [["it leaks"], [""], ["12"]],
        pa.array(TEXTS),
        pa.chunked_array([TEXTS[:1], TEXTS[1:]]).dictionary_encode(),
        pa.table({"text": TEXTS}),
        pa.record_batch({"text": pa.array(TEXTS).dictionary_encode()}),
        pl.Series(TEXTS),
        pl.Series(TEXTS, dtype=pl.Categorical),
        pl.DataFrame({"text": TEXTS}),
    ],
    ids=range(9),
)
def test_text_in_other_containers(data):
    assert texts_of(data) == ["it leaks", "", "12"]


@pytest.mark.parametrize(
    "data", [np.array([[1], [2]], object), [["1"], ["2"]], pa.array([[1], [2]]), pl.Series([[1], [2]])]
)
def test_one_column_of_numbers_is_still_a_matrix(data):
    (batch,) = as_table(data, "X").batches(Request(vectors=((MATRIX_COLUMN,),)))
    assert batch.vectors[(MATRIX_COLUMN,)].tolist() == [[1], [2]]


@pytest.mark.parametrize("make", [pa.table, pl.DataFrame])
def test_frames_keep_their_columns(make):
    table = as_table(make({"id": [4, 9], "n": [1, 2], "v": [[0.5, 1.0], [2.0, 3.0]]}), "X")
    assert table.columns == {"id": "number", "n": "number", "v": "vector"}
    (batch,) = table.batches(Request(vectors=(("n", "v"),), id="id"))
    assert batch.vectors[("n", "v")].tolist() == [[1, 0.5, 1], [2, 2, 3]]
    assert batch.ids.tolist() == [4, 9]


def test_a_lazy_polars_frame_is_refused():
    with pytest.raises(InputError, match="collect"):
        as_table(pl.LazyFrame({"text": TEXTS}), "X")

"""A named pandas index is a column, even where the file has it only in its metadata."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tfr_dist.data.files.pieces import open_table
from tfr_dist.data.files.whole import WholeRows
from tfr_dist.data.table import Request


def frame(index, name="id"):
    return pd.DataFrame({"text": [f"document {own}" for own in index]}, pd.RangeIndex(index, name=name))


def ids_in(table, texts=("text",)):
    return [own for batch in table.batches(Request(texts=texts, id="id")) for own in batch.ids.to_pylist()]


@pytest.mark.parametrize("index", [range(1, 61), range(600, 0, -10)], ids=str)
@pytest.mark.parametrize("piece_bytes", [500, 2**20])
def test_each_row_keeps_its_id(index, piece_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr("tfr_dist.data.files.pieces.PIECE_BYTES", piece_bytes)
    monkeypatch.setattr("tfr_dist.data.files.parquet._MOST_ROWS_PER_READ", 4)
    frame(index).to_parquet(path := tmp_path / "a.parquet", row_group_size=7)
    assert pq.read_schema(path).names == ["text"]
    table = open_table(str(path))
    assert (len(table.pieces) > 1) == (piece_bytes == 500)
    assert ids_in(table) == ids_in(table, texts=()) == list(index)
    assert WholeRows(table).take(60).to_pydict() == frame(index).reset_index().to_dict("list")


def test_files_of_a_folder_have_their_own(tmp_path):
    frame(range(5, 8)).to_parquet(tmp_path / "a.parquet")
    frame(range(100, 102)).to_parquet(tmp_path / "b.parquet")
    assert ids_in(open_table(str(tmp_path))) == [5, 6, 7, 100, 101]


@pytest.mark.parametrize(
    "rows",
    [
        pa.Table.from_pandas(frame(range(1, 9), None)),
        pa.Table.from_pandas(frame(range(1, 9)))[2:],
        pa.table({"text": ["a"]}, metadata={"pandas": '{"index_columns": [{"name": "id"}]}'}),
    ],
    ids=["unnamed", "filtered", "damaged"],
)
def test_an_index_that_names_no_rows_is_no_column(rows, tmp_path):
    pq.write_table(rows, tmp_path / "a.parquet")
    assert list(open_table(str(tmp_path / "a.parquet")).columns) == ["text"]

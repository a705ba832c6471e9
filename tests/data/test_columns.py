"""All of an input's columns, and the one that could be its text."""

import datetime as dt
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.data.saved import PIECE_BYTES, opened, read, rows_of, saved, workbook
from tfr_dist.data.files.whole import WholeRows
from tfr_dist.data.files.write import write_table
from tfr_dist.data.memory import as_table
from tfr_dist.errors import InputError


def whole(path, **parsing):
    return pa.concat_tables(WholeRows(opened(path, **parsing)))


def test_cells_as_typed_in_step_with_the_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(PIECE_BYTES, 100)
    monkeypatch.setattr("tfr_dist.data.files.header.BATCH_ROWS", 7)
    lines = [f'{row:03},"doc\n{row}", 1.50,NA\n' + ",,,\n,text,n,n\n" * (row % 9 == 0) for row in range(40)]
    path = saved(tmp_path / "a.csv", "Title\n,text,n,n\n" + "".join(lines))
    rows = WholeRows(opened(path))
    found = pa.concat_tables(rows.take(count) for count in (1, 0, 25, 14))
    assert found.column_names == ["", "text", "n", "n"]
    assert [column[7].as_py() for column in found.columns] == ["007", "doc\n7", " 1.50", "NA"]
    assert [(text,) for text in found["text"].to_pylist()] == read(path, label=None)
    with pytest.raises(InputError, match="changed"):
        rows.take(1)


def test_json_comes_back_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr("tfr_dist.data.files.header.BATCH_ROWS", 1)
    records = [
        {"text": "one", "n": 2**60, "x": 1, "ok": True, "meta": {"tags": ["é", 1.5]}, "late": None},
        dict.fromkeys(["text", "n", "x", "ok", "meta", "late"]),
        {"text": "007", "n": 1, "x": 0.5, "ok": False, "meta": [], "late": "here"},
    ]
    sparse = [{key: value for key, value in own.items() if value is not None} for own in records]
    write_table(str(tmp_path / "b.jsonl"), WholeRows(opened(saved(tmp_path / "a.json", json.dumps(sparse)))))
    assert list(map(json.loads, (tmp_path / "b.jsonl").read_text().splitlines())) == records


@pytest.mark.parametrize("cells", [("1", '"007"'), ("1.50", "true"), ("0.5", str(2**60)), ("1", str(2**70))])
def test_a_column_is_text_if_no_other_type_suits_every_cell(tmp_path, cells):
    path = saved(tmp_path / "a.jsonl", "".join(f'{{"v": {cell}}}\n' for cell in cells))
    assert whole(path)["v"].to_pylist() == [cell.strip('"') for cell in cells]


def test_a_workbook_keeps_its_types(tmp_path):
    day, moment = dt.date(2024, 3, 1), dt.datetime(2024, 3, 1, 9, 5)
    rows = [["text", "id", "n", "day", "at"], ["a", "007", 7, day, day], ["b", 8, None, day, moment, "stray"]]
    assert whole(saved(tmp_path / "a.xlsx", workbook(rows=rows))).to_pydict() == {
        "text": ["a", "b"],
        "id": ["007", "8"],
        "n": [7, None],
        "day": [day, day],
        "at": [dt.datetime(2024, 3, 1), moment],
        "": [None, "stray"],
    }


def test_files_that_differ_give_every_column(tmp_path):
    write_table(str(tmp_path / "1.parquet"), [pa.table({"id": [1], "text": ["a"], "v": [[0.5]]})])
    saved(tmp_path / "2.csv", "note,Text,id\nx,b,007\n")
    expected = {"id": ["1", "007"], "text": ["a", "b"], "v": [[0.5], None], "note": [None, "x"]}
    assert whole(tmp_path).to_pydict() == expected


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_header_alone_keeps_its_columns(tmp_path, name):
    content = "id,text,note" if name == "a.csv" else workbook(rows=[["id", "text", "note"]])
    rows = WholeRows(opened(saved(tmp_path / name, content)))
    assert rows.schema.names == ["id", "text", "note"]
    assert list(rows) == []


@pytest.mark.parametrize("index", [range(1, 61), range(600, 0, -10)], ids=str)
@pytest.mark.parametrize("piece_bytes", [500, 2**20])
def test_an_index_in_the_metadata_of_parquet_stays_with_its_rows(index, piece_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(PIECE_BYTES, piece_bytes)
    monkeypatch.setattr("tfr_dist.data.files.parquet._MOST_ROWS_PER_READ", 4)
    frame = pd.DataFrame({"text": [f"document {own}" for own in index]}, pd.RangeIndex(index, name="id"))
    frame.to_parquet(path := tmp_path / "a.parquet", row_group_size=7)
    assert pq.read_schema(path).names == ["text"]
    table = opened(path)
    assert (len(table.pieces) > 1) == (piece_bytes == 500)
    assert rows_of(table, label=None, id="id") == list(frame.text.items())
    assert rows_of(table, None, None, "id") == [(own,) for own in index]
    assert WholeRows(table).take(60).to_pydict() == frame.reset_index().to_dict("list")


def test_documents_lines_and_matrices(tmp_path):
    path = saved(tmp_path / "docs" / "cars" / "a.txt", "one\ntwo")
    assert whole(tmp_path / "docs").to_pylist() == [{"id": "cars/a.txt", "text": "one\ntwo", "label": "cars"}]
    assert whole(path).to_pydict() == {"text": ["one", "two"]}
    np.savez(tmp_path / "a.npz", X=np.eye(2))
    with pytest.raises(InputError, match="no columns to keep"):
        whole(tmp_path / "a.npz")


OTHERS = {
    "ticket": [f"AB-{row}-xyz" for row in range(8)],
    "when": [f"Mon Apr 0{row + 1} 22:19:45 PDT 2009" for row in range(8)],
    "who": [f"Ann {letter}son" for letter in "BCDFGHJK"],
    "queue": ["Billing and account questions", "Late or lost parcels"] * 4,
    "link": [f"https://shop.example/a/very/long/path/{letter}" for letter in "abcdefgh"],
    "stars": list(range(8)),
    "label": [f"the class of kind {letter}" for letter in "abcdefgh"],
}
ENGLISH = [f"my kettle leaks at {letter}" for letter in "abcdefgh"]
CHINESE = [f"我的水壶一直漏水{letter}" for letter in "一二三四五六七八"]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet", "xlsx", "frame"])
@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ({"body": ENGLISH}, "body"),
        ({"body": CHINESE}, "body"),
        ({"body": ENGLISH, "reply": ENGLISH}, None),
        ({"body": ENGLISH, "Text": ["x"] * 8}, None),
        ({}, None),
    ],
)
def test_the_only_column_that_could_be_the_text(tmp_path, ending, added, expected):
    if ending == "frame":
        table = as_table(pd.DataFrame(OTHERS | added), "X")
    else:
        write_table(str(tmp_path / f"a.{ending}"), [pa.table(OTHERS | added)])
        table = opened(tmp_path / f"a.{ending}")
    assert table.only_text_column() == expected
    assert table.only_text_column(["body", "reply", "label"]) is None

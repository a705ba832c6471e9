"""What holds for files of any content: batches, the kinds of column, and the parsing options."""

import io
import json
import pickle
import random

import fsspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tests.data.saved import PIECE_BYTES, joined, json_lines, npz, opened, parquet, read, saved, written
from tfr_dist.data.files.columns import to_batch
from tfr_dist.data.files.file import DOCUMENT_BYTES
from tfr_dist.data.table import BATCH_BYTES, BATCH_ROWS, MATRIX_COLUMN, Request
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import to_dense

TEXT = Request(texts=("text",), id="id", label="label")
MATRIX = Request(vectors=((MATRIX_COLUMN,),), label="label")


def batches(location, request=TEXT, **parsing):
    return list(opened(location, **parsing).batches(request))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 't,n,v\nx,1,"[0.5, 2]"\ny, -3 ,"[1e-2,4]"\n'),
        ("a.jsonl", '{"t":"x","n":1,"v":[0.5,2]}\n{"t":"y","n":-3,"v":[0.01,4]}'),
        ("a.parquet", parquet(t=["x", "y"], n=[1, -3], v=[[0.5, 2], [0.01, 4]])),
    ],
    ids=["csv", "jsonl", "parquet"],
)
def test_the_kinds_of_column(tmp_path, name, content):
    assert opened(saved(tmp_path / name, content)).columns == {"t": "text", "n": "number", "v": "vector"}


def test_no_column_is_chosen_for_the_user_if_the_header_seems_missing(tmp_path):
    path = saved(tmp_path / "a.tsv", joined((f"the kettle number {at} leaks", "a") for at in range(6)))
    assert opened(path).only_text_column() is None
    assert opened(path, header=False).only_text_column() == "1"


@pytest.mark.parametrize("layout", ["C", "F", "csr", "csc", "coo"])
def test_npz_layouts(tmp_path, layout):
    expected = np.random.default_rng(0).integers(3, size=(BATCH_ROWS + 5, 4))
    labels = np.arange(len(expected))
    if layout in "CF":
        arrays = {"X": np.asarray(expected, order=layout)}
    else:
        sparse.save_npz(buffer := io.BytesIO(), sparse.csr_array(expected).asformat(layout))
        arrays = dict(np.load(io.BytesIO(buffer.getvalue())))
    found = batches(saved(tmp_path / "a.npz", npz(**arrays, y=labels.astype(float))), MATRIX)
    matrix = np.concatenate([to_dense(batch.vectors[(MATRIX_COLUMN,)]) for batch in found])
    np.testing.assert_array_equal(matrix, expected)
    assert [y for batch in found for y in batch.labels.to_pylist()] == list(map(str, labels))


@pytest.mark.parametrize(("stored", "held"), [(">f4", "f4"), (">i2", "f8"), ("?", "f8")])
def test_npz_numbers_of_any_type(tmp_path, stored, held):
    (batch,) = batches(saved(tmp_path / "a.npz", npz(X=np.eye(2, dtype=stored), y=[3, 4])), MATRIX)
    np.testing.assert_array_equal(batch.vectors[(MATRIX_COLUMN,)], np.eye(2, dtype=held), strict=True)


def test_small_files_share_a_batch_whether_or_not_ids_are_read(tmp_path, monkeypatch):
    saved(tmp_path / "1.parquet", parquet(id=[1], text=["x"], label=["a"]))
    saved(tmp_path / "2.csv", f"id,text,label\n007,y,{'b' * 100}\n")
    monkeypatch.setattr("tfr_dist.data.files.open.BATCH_BYTES", 100)
    for request in (TEXT, Request(texts=("text",))):
        assert [batch.size for batch in batches(tmp_path, request)] == [2]
    assert batches(tmp_path)[0].ids.to_pylist() == ["1", "007"]


def test_empty_row_groups_give_no_batch(tmp_path):
    empty = pa.array([], pa.string())
    assert batches(saved(tmp_path / "a.parquet", parquet(id=empty, text=empty, label=empty))) == []


def test_url_and_linked_folder(tmp_path):
    fsspec.filesystem("memory").pipe(f"{tmp_path}/a.csv", b"text,label\nx,a\n")
    (tmp_path / "link").symlink_to(saved(tmp_path / "real/a.csv", "text,label\nx,a\n").parent)
    assert read(f"memory://{tmp_path}") == read(tmp_path / "link") == [("x", "a")]


def test_batches_are_bounded_and_read_lazily(tmp_path):
    path = saved(tmp_path / "a.csv", "id,text,label\n" + "1,x,a\n" * (3 * BATCH_ROWS) + "ragged\n")
    assert next(opened(path).batches(TEXT)).size == BATCH_ROWS
    long = batches(saved(tmp_path / "b.csv", "id,text,label\n" + f"1,{'x' * 2**20},a\n" * 20), separator=",")
    assert sum(batch.size for batch in long) == 20
    assert max(batch.texts["text"].nbytes for batch in long) <= BATCH_BYTES


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [("a.csv", "id,text,label\n1,", ",a"), ("a.jsonl", '{"id":1,"label":1,"text":"', '"}')],
)
def test_document_limit(tmp_path, name, start, end):
    with pytest.raises(InputError, match="over 16 MiB"):
        read(saved(tmp_path / name, start + "x" * (DOCUMENT_BYTES + 1) + end), separator=",")


def test_to_batch_counts_rows_from_the_offset():
    table = pa.concat_tables([pa.table({"v": [1.0]}), pa.table({"v": [np.inf]})])
    with pytest.raises(InputError, match="the frame, row 12, column 'v'"):
        to_batch(table, Request(vectors=(("v",),)), "the frame", first_row=10)


@pytest.mark.parametrize(
    ("name", "value"),
    [("separator", "::"), ("separator", ""), ("quoting", "x"), ("header_row", 0), ("encoding", "utf-99")],
)
def test_wrong_settings(tmp_path, name, value):
    with pytest.raises(InputError, match=f"`target_{name}` (must be|'utf-99' is unknown)"):
        opened(tmp_path, prefix="target_", **{name: value})


def test_an_error_reaches_the_driver_whole(tmp_path):
    with pytest.raises(InputError, match=r"line 3.*`separator='none'`") as caught:
        read(saved(tmp_path / "a.csv", "text\nfine\nslow, loud\n"), label=None)
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error) == str(caught.value) == f"{error.cause} {error.advice}"
    assert "`" not in error.cause


CELLS = st.text(st.sampled_from("ab0 é\"',;|\t\r\n\\=\u2028😀"), max_size=8)


@settings(max_examples=100, database=None)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from([",", ";", "\t", "json"]))
def test_round_trip(tmp_path_factory, pairs, separator):
    header, folder = ("id", "text", "label"), tmp_path_factory.getbasetemp()
    rows = [(f"0{number}", text, label) for number, (text, label) in enumerate(pairs)]
    if separator == "json":
        path = saved(folder / "trip.jsonl", json_lines(dict(zip(header, row, strict=True)) for row in rows))
    else:
        path = saved(folder / "trip.csv", written([header, *rows], delimiter=separator))
    assert read(path, id="id") == [(key, text, label.strip() or None) for key, text, label in rows]


@pytest.mark.parametrize("seed", range(40))
def test_an_unquoted_tsv_gives_all_its_rows_or_names_the_flag(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(PIECE_BYTES, rng.choice([900, 2**20]))
    odd = ['"so it began', 'a screen of 15"', '"Fine" she said', '"all of it"', 'a "b" c', '"']
    texts = ["plain words"] * 160
    for _ in range(rng.randrange(1, 5)):
        texts[rng.randrange(len(texts))] = rng.choice(odd)
    order = rng.choice([("id", "text", "label"), ("text", "id", "label"), ("id", "label", "text")])
    rows = [{"id": str(row), "text": text, "label": "a"} for row, text in enumerate(texts)]
    path = saved(tmp_path / "a.tsv", joined([order, *(map(row.get, order) for row in rows)]))
    assert read(path, quoting="none") == [(text, "a") for text in texts]
    try:
        found = [text.strip('"') for text, _ in read(path)]
    except InputError as error:
        found = "`quoting='none'` if they are rows" in str(error) and '"all of it"' in texts
    assert found is True or found == [text.strip('"') for text in texts]


@pytest.mark.parametrize("seed", range(20))
def test_an_array_gives_the_rows_of_its_lines_wherever_a_read_ends(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr("tfr_dist.data.files.json.SCAN_BYTES", rng.randrange(1, 40))
    values = [1e-7, -float("inf"), float("nan"), 10**25, None, True, "007"]
    records = [
        {
            "id": rng.choice(values),
            "text": "".join(rng.choices('a]},"\\\n😀\ud83d ', k=rng.randrange(30))),
            "label": "a",
        }
        for _ in range(20)
    ]
    lines = saved(tmp_path / "a.jsonl", json_lines(records))
    array = json.dumps(records, indent=rng.choice([None, 2])).replace("\n", "\r\n")
    assert read(saved(tmp_path / "a.json", f"\ufeff {array}\n"), id="id") == read(lines, id="id")

import bz2
import csv
import gzip
import io
import json
import lzma
import pickle
import tempfile
import zipfile
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tfr_dist.data.files.cells import to_batch
from tfr_dist.data.files.file import DOCUMENT_BYTES
from tfr_dist.data.files.pieces import open_table
from tfr_dist.data.table import BATCH_BYTES, BATCH_ROWS, MATRIX_COLUMN, Request
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import to_dense

TEXT = Request(texts=("text",), id="id", label="label")
MATRIX = Request(vectors=((MATRIX_COLUMN,),), label="label")
VECTOR = Request(vectors=(("v",),))
CLEAN = 'id,text,label\n007,"one, two",-1\n2,NA,null\n3,"a\nb",\n'
ROWS = [("007", "one, two", "-1"), ("2", "NA", "null"), ("3", "a\nb", None)]


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def batches(location, request=TEXT, **options):
    pieces = pickle.loads(pickle.dumps(open_table(str(location), **options).pieces))
    return [batch for piece in pieces for batch in piece.batches(request)]


def rows(location, **options):
    return [
        row
        for batch in batches(location, **options)
        for row in zip(*(a.to_pylist() for a in (batch.ids, batch.texts["text"], batch.labels)), strict=True)
    ]


def matrix(location, request):
    return np.concatenate([to_dense(b.vectors[request.vectors[0]]) for b in batches(location, request)])


def zipped(*members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for number, member in enumerate(members):
            archive.writestr(f"{number}.csv", member)
    return buffer.getvalue()


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def npz(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": zipped,
}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        "My posts\n\n" + CLEAN,
        "My posts,,\n,,\n" + CLEAN + ",,\n\n",
        CLEAN + "id,text,label\n",
        'ID ;Text;LABEL\r\n007;one, two; -1 \r\n2;NA;null\r\n3;"a\nb"; \r\n',
        'sep=|\nid|text|label\n007|one, two|-1\n2|NA|null\n3|"a\nb"|',
        'id\ttext\tlabel\t\n007\tone, two\t-1\n2\tNA\tnull\n3\t"a\nb"\t\n',
        'id, text, label\n007, "one, two", -1\n2, NA, null\n3, "a\nb", \n',
    ],
)
def test_tables_as_people_save_them(save, content):
    assert rows(save("a.csv", content)) == ROWS


def test_one_column_is_not_split_at_other_separators(save):
    (batch,) = batches(save("a.csv", 'text\na; b\n""\nc; d\n'), Request(texts=("text",)))
    assert batch.texts["text"].to_pylist() == ["a; b", "", "c; d"]


def test_tsv_without_quoting(save):
    path = save("a.tsv", 'id\ttext\tlabel\n1\t"Great" film\ta\n2\t"so\tb\n')
    assert rows(path) == [("1", '"Great" film', "a"), ("2", '"so', "b")]


@pytest.mark.parametrize("ending", COMPRESSORS)
def test_compressed_whole_and_cut_short(save, ending):
    packed = COMPRESSORS[ending](CLEAN.encode())
    assert rows(save(f"A.CSV.{ending.upper()}", packed)) == ROWS
    with pytest.raises(InputError, match="damaged"):
        rows(save(f"b.csv.{ending}", packed[:-12]))


def test_encoding_is_used(save):
    path = save("a.csv", "id,text,label\n1,café,a\n".encode("utf-16"))
    assert rows(path, encoding="utf-16") == [("1", "café", "a")]
    with pytest.raises(InputError, match="unknown"):
        rows(path, encoding="utf-99")


def test_json_values_stay_as_typed(save):
    content = '{"id":1,"text":"a\\ud83d","label":1}\n\n{"Label":NaN,"id":"007"}\n{"id":1.50,"label":true}\n'
    assert rows(save("a.jsonl", content)) == [("1", "a?", "1"), ("007", "", None), ("1.50", "", "true")]


def test_parquet_ids_keep_their_type_and_whole_labels_lose_the_point(save):
    text = pa.array(["a", None, "a", "b"]).dictionary_encode()
    path = save("a.parquet", parquet(id=[1, 2, 3, 4], text=text, label=[1.0, np.nan, 0.5, 1e15]))
    assert rows(path) == [(1, "a", "1"), (2, "", None), (3, "a", "0.5"), (4, "b", "1000000000000000")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 't,n,v\nx,1,"[0.5, 2]"\ny, -3 ,"[1e-2,4]"\n'),
        ("a.jsonl", '{"t":"x","n":1,"v":[0.5,2]}\n{"t":"y","n":-3,"v":[0.01,4]}'),
        ("a.parquet", parquet(t=["x", "y"], n=[1, -3], v=[[0.5, 2], [0.01, 4]])),
        ("a.parquet.gz", gzip.compress(parquet(t=["x", "y"], n=[1, -3], v=[[0.5, 2], [0.01, 4]]))),
    ],
    ids=["csv", "jsonl", "parquet", "parquet.gz"],
)
def test_vectors_side_by_side(save, name, content):
    path = save(name, content)
    assert open_table(str(path)).columns == {"t": "text", "n": "number", "v": "vector"}
    assert matrix(path, Request(vectors=(("V", "n"),))).tolist() == [[0.5, 2, 1], [0.01, 4, -3]]


@pytest.mark.parametrize("layout", ["C", "F", "csr", "csc", "coo"])
def test_npz_layouts(save, layout):
    expected = np.random.default_rng(0).integers(3, size=(BATCH_ROWS + 5, 4))
    labels = np.arange(len(expected))
    if layout in "CF":
        arrays = {"X": np.asarray(expected, order=layout)}
    else:
        sparse.save_npz(buffer := io.BytesIO(), sparse.csr_array(expected).asformat(layout))
        arrays = dict(np.load(io.BytesIO(buffer.getvalue())))
    path = save("a.npz", npz(**arrays, y=labels.astype(float)))
    np.testing.assert_array_equal(matrix(path, MATRIX), expected)
    assert [y for batch in batches(path, MATRIX) for y in batch.labels.to_pylist()] == list(map(str, labels))


@pytest.mark.parametrize(("stored", "read"), [(">f4", "f4"), (">i2", "f8"), ("?", "f8")])
def test_npz_keys_in_any_case_and_numbers_of_any_type(save, stored, read):
    (batch,) = batches(save("a.npz", npz(x=np.eye(2, dtype=stored), Y=np.array([[3], [4]], ">i4"))), MATRIX)
    np.testing.assert_array_equal(batch.vectors[(MATRIX_COLUMN,)], np.eye(2, dtype=read), strict=True)
    assert batch.labels.to_pylist() == ["3", "4"]


def test_json_vectors_may_be_lists_or_text(save):
    path = save("a.jsonl", '{"v":[1,"2"]}\n{"v":"[3, 4]"}\n')
    assert matrix(path, VECTOR).tolist() == [[1, 2], [3, 4]]


def test_svmlight_keeps_indices_and_labels(save):
    save("shards/a", "+1 1:2 # note\n-1\n")
    (batch,) = batches(save("shards/b", "2 0:5 2:7\n").parent, MATRIX)
    assert batch.labels.to_pylist() == ["+1", "-1", "2"]
    assert batch.vectors[(MATRIX_COLUMN,)].toarray().tolist() == [[0, 2, 0], [0, 0, 0], [5, 0, 7]]


def test_shards_are_ordered_naturally_and_coalesced(save, tmp_path):
    save("part-10.csv", "label,Text,id\nb,y,10\n")
    save("part-2.csv", "id,text,label\n2,x,a\n")
    save("part-0.csv", "")
    save("part-1.csv", "id,text,label\n")
    for clutter in ("_SUCCESS", ".part-3.csv", "README.md", "_temporary/part-4.csv"):
        save(clutter, "junk")
    for location in (tmp_path, tmp_path / "*.csv"):
        assert rows(location) == [("2", "x", "a"), ("10", "y", "b")]
        assert len(batches(location)) == 1


def test_batches_do_not_depend_on_whether_ids_are_read(save, tmp_path, monkeypatch):
    save("1.parquet", parquet(id=[1], text=["x"], label=["a"]))
    save("2.csv", f"id,text,label\n007,y,{'b' * 100}\n")
    monkeypatch.setattr("tfr_dist.data.files.pieces.BATCH_BYTES", 100)
    for request in (TEXT, Request(texts=("text",))):
        assert [batch.size for batch in batches(tmp_path, request)] == [2]
    assert [row[0] for row in rows(tmp_path)] == ["1", "007"]


def test_empty_row_groups_give_no_batch(save):
    empty = pa.array([], pa.string())
    assert batches(save("a.parquet", parquet(id=empty, text=empty, label=empty))) == []


def test_literal_path_wins_over_glob(save):
    save("a1.csv", "id,text,label\n")
    assert rows(save("a[1].csv", CLEAN)) == ROWS


def test_url_and_linked_folder(save, tmp_path):
    fsspec.filesystem("memory").pipe(f"{tmp_path}/a.csv", CLEAN.encode())
    assert rows(f"memory://{tmp_path}") == ROWS
    (tmp_path / "link").symlink_to(save("real/a.csv", CLEAN).parent)
    assert rows(tmp_path / "link") == ROWS


def test_folder_of_documents(save, tmp_path):
    save("sci.med/10", "ten\r\n")
    save("sci.med/9", "")
    save("cars/a.txt", "1 2:3")
    assert rows(tmp_path) == [
        ("cars/a.txt", "1 2:3", "cars"),
        ("sci.med/9", "", "sci.med"),
        ("sci.med/10", "ten\r\n", "sci.med"),
    ]
    assert list(open_table(str(tmp_path / "sci.med")).columns) == ["id", "text"]


def test_find_and_require(save):
    corpus = open_table(str(save("a.csv", "Text,text, Label \n")))
    assert [corpus.find(name) for name in ("text", "label", "id")] == ["text", " Label ", None]
    with pytest.raises(InputError, match=r"a\.csv has no column 'body'.*'Text'.*--text"):
        corpus.require("body", "--text")


def test_batches_are_bounded_and_read_lazily(save):
    path = save("a.csv", "id,text,label\n" + "1,x,a\n" * (3 * BATCH_ROWS) + "ragged\n")
    assert next(open_table(str(path)).pieces[0].batches(TEXT)).size == BATCH_ROWS
    long = batches(save("b.csv", "id,text,label\n" + f"1,{'x' * 2**20},a\n" * 20))
    assert sum(batch.size for batch in long) == 20
    assert max(batch.texts["text"].nbytes for batch in long) <= BATCH_BYTES


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [("a.csv", "id,text,label\n1,", ",a"), ("a.jsonl", '{"id":1,"label":1,"text":"', '"}')],
)
def test_document_limit(save, name, start, end):
    with pytest.raises(InputError, match="over 16 MiB"):
        rows(save(name, start + "x" * (DOCUMENT_BYTES + 1) + end))


BAD_FILES = [
    ("a.csv", "", TEXT, "is empty"),
    ("a.jsonl", "\n", TEXT, "is empty"),
    ("a.csv", "id,body,label\n1,x,a\n", TEXT, "no column 'text'"),
    ("a.csv", "id,text,text,label\n1,x,y,a\n", TEXT, "2 columns named 'text'"),
    ("a.csv", 'id,label,text\n1,a,"x\n2,b,y\n', TEXT, "line 2: a quote is not closed"),
    ("a.csv", 'id,label,text\n1,a,"x\n2,b,"y"\n', TEXT, "line 2: a quote is not closed"),
    ("a.csv", CLEAN + "4,x,y,z\n", TEXT, "line 6: the row has 4"),
    ("a.csv", CLEAN + "4,x\n", TEXT, "line 6: the row has 2"),
    ("a.csv", CLEAN + "4,x, y,\n", TEXT, "line 6: the row has 4"),
    ("a.csv", "0.5,7\n1,2\n", VECTOR, "not a header"),
    ("a.csv", "id,text,label\n1,é,a".encode("cp1252"), TEXT, "`encoding`"),
    ("a.csv", CLEAN.encode("utf-16-le"), TEXT, "`encoding`"),
    ("a.csv", "v\n" + "1\n" * 9000 + "nan\n", VECTOR, "row 9001, column 'v'.*NaN"),
    ("a.csv", "w;v\n1;2\n1;2,5\n", VECTOR, "row 2, column 'v': '2,5' is not a number"),
    ("a.csv", 'v\n"[1,2]"\n[1]\n', VECTOR, "row 2, column 'v': the list has length 1"),
    ("a.csv", zipped("x"), TEXT, "Excel"),
    ("a.xlsx", "x", TEXT, "not what its ending says"),
    ("a.pdf", "x y", TEXT, "endings"),
    ("a.csv.zip", zipped(CLEAN, CLEAN), TEXT, "holds 2 files"),
    ("a.json", '[["text", "a"]]', TEXT, "line 1: not a complete JSON object"),
    ("a.jsonl", '{"id":1,"text":"a"}', TEXT, "no column 'label'"),
    ("a.jsonl", '{"v":1,"v":2}', VECTOR, "2 columns named 'v'"),
    ("a.jsonl", '{"v":[1,2]}\n{"v":[1,Infinity]}', VECTOR, "row 2, column 'v', index 1.*infinite"),
    ("a.jsonl", '{"v":[1,2]}\n{"v":[1,null]}', VECTOR, "row 2, column 'v', index 1.*missing"),
    ("a.jsonl", '{"v":[1,2]}\n{"v":[1]}', VECTOR, "row 2, column 'v': the list has length 1"),
    ("a.jsonl", '{"v":[1,2]}\n{"v":[1,{}]}', VECTOR, "row 2, column 'v'.*not a number"),
    ("a.jsonl", '{"v":[1,2]}\n{"v":null}', VECTOR, "row 2, column 'v': expected a list"),
    ("a.parquet", parquet(v=[1.0, None]), VECTOR, "row 2, column 'v'"),
    ("a.parquet", parquet(v=[1.0])[:-9], VECTOR, "damaged"),
    ("a.parquet", parquet(id=[1], text=[["a"]], label=[1]), TEXT, "column 'text'"),
    ("a.npz", npz(X=np.eye(2), y=np.array([1, None])), MATRIX, "pickled"),
    ("a.npz", npz(X=np.eye(2), y=[1]), MATRIX, "needs 2 labels"),
    ("a.npz", npz(other=np.eye(2)), MATRIX, "has the keys 'other'"),
    ("a.npz", npz(format="csr", shape=[1, 2], data=[1], indices=[5], indptr=[0, 1]), MATRIX, "damaged"),
    ("a.npz", npz(X=np.ones(2)), MATRIX, "must be a matrix"),
    ("a.npz", npz(X=np.eye(2))[:-9], MATRIX, "damaged"),
    ("a.npz", npz(X=np.eye(2)), Request(texts=(MATRIX_COLUMN,)), "holds a matrix"),
    ("a.svm", "1 1:1\n\n1 2:x\n1 1:1\n", MATRIX, "line 3"),
    ("a.svm", "1 1:1\n1\n1 4:nan\n", MATRIX, "row 3.*index 4"),
]


@pytest.mark.parametrize(("name", "content", "wanted", "message"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_bad_files_are_named_with_the_cause(save, name, content, wanted, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        batches(save(name, content), wanted)


def test_bad_locations(save, tmp_path):
    save("a.csv", "v\n[1]\n")
    save("b.csv", 'v\n"[1,2]"\n')
    save("notes.txt", "some words")
    for suffix, message in [
        ("c.csv", "does not exist"),
        ("*.tsv", "No data files"),
        ("", "both tables"),
        ("*.csv", "length 2, not 1"),
    ]:
        with pytest.raises(InputError, match=message):
            batches(tmp_path / suffix, VECTOR)


def test_to_batch_counts_rows_from_the_offset():
    table = pa.concat_tables([pa.table({"v": [1.0]}), pa.table({"v": [np.inf]})])
    with pytest.raises(InputError, match="the frame, row 12, column 'v'"):
        to_batch(table, VECTOR, "the frame", first_row=10)


CELLS = st.text(st.sampled_from("ab0 é\"',;|\t\r\n\\=\u2028😀"), max_size=8)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from([",", ";", "\t", "json"]))
def test_round_trip(pairs, separator):
    header = ("id", "text", "label")
    written = [(f"0{number}", text, label) for number, (text, label) in enumerate(pairs)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.jsonl" if separator == "json" else "a.csv")
        with path.open("w", encoding="utf-8", newline="") as stream:
            if separator == "json":
                stream.writelines(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in written)
            else:
                csv.writer(stream, delimiter=separator).writerows([header, *written])
        assert rows(path) == [(key, text, label.strip() or None) for key, text, label in written]

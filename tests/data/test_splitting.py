import csv
import gzip
import io
import json
import pickle
import random

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.data.saved import PIECE_BYTES, opened
from tfr_dist.data.table import Request
from tfr_dist.errors import InputError

TEXT = Request(texts=("text",), id="id", label="label")
AWKWARD = [
    "a",
    "word",
    '"',
    '""',
    ",",
    ";",
    "\t",
    "\n",
    "\r\n",
    "\r",
    " ",
    "é",
    "\ufeff",
    "\u2028",
    "\n1,x,y\n",
]
HEADER = "id,text,label\n"
BODY = "".join(f'{number},"two\nlines",a\n' for number in range(150))
JSON_BODY = '{"id": 1, "text": "x", "label": "a"}\n' * 150


@pytest.fixture
def read(monkeypatch):
    def read(location, piece_bytes, **options):
        """The count of pieces, and the rows or the message that refused them."""
        monkeypatch.setattr(PIECE_BYTES, piece_bytes)
        pieces = ()
        try:
            pieces = pickle.loads(pickle.dumps(opened(location, **options).pieces))
            batches = [batch for piece in pieces for batch in piece.batches(TEXT)]
        except InputError as error:
            return len(pieces), str(error)
        columns = [(b.ids.to_pylist(), b.texts["text"].to_pylist(), b.labels.to_pylist()) for b in batches]
        return len(pieces), [row for batch in columns for row in zip(*batch, strict=True)]

    return read


@pytest.fixture
def compare(read, tmp_path):
    def compare(name, content, piece_bytes=200, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        count, outcome = read(path, piece_bytes, **options)
        assert outcome == read(path, 2**30, **options)[1]
        return count, outcome

    return compare


def awkward_rows(rng):
    return [(str(row), "".join(rng.choices(AWKWARD, k=rng.randrange(8))), "a") for row in range(60)]


@pytest.mark.parametrize("seed", range(15))
def test_csv_parts_give_the_rows_that_were_written(compare, seed):
    rng = random.Random(seed)
    rows = awkward_rows(rng)
    text = io.StringIO(newline="")
    text.write(rng.choice(["", "\ufeff"]) + rng.choice(["", 'A 5" título\r\n\r\n']))
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    csv.writer(text, delimiter=rng.choice(",;|"), quoting=quoting).writerows([("id", "text", "label"), *rows])
    count, found = compare("a.csv", text.getvalue(), rng.randrange(1, 150))
    assert count > 2
    assert found == rows


@pytest.mark.parametrize("seed", range(30))
def test_hand_typed_tables_give_the_same_rows_or_the_same_error(compare, seed):
    rng = random.Random(seed)
    separator = rng.choice([",", ", ", "\t"])
    usual = ["x", '"a\nb"', '"""\n"', '""', "\0", f'"\n1{separator}x{separator}y\n"']
    odd = ['5" disk', 'x"', '"open', ' "a\nb"', '"a"b', f"a{separator}b"]
    cells = ["x"] * 100 + [rng.choice(odd if rng.random() < 0.05 else usual) for _ in range(40)]
    lines = [("id", "text", "label"), *((rng.choice(["1", "\ufeff2", "\0"]), cell, "a") for cell in cells)]
    content = "".join(separator.join(line) + rng.choice(["\n", "\r\n", "\r", "\n\n"]) for line in lines)
    assert compare("a.csv", content, rng.randrange(30, 150))[0] > 1


@pytest.mark.parametrize("seed", range(10))
def test_json_lines_parts_may_lack_a_key(compare, seed):
    rng = random.Random(seed)
    rows = [(row, text, "a" if row == "30" else None) for row, text, _ in awkward_rows(rng)]
    records = [{"id": row, "text": text} | ({"label": label} if label else {}) for row, text, label in rows]
    content = "".join(json.dumps(r, ensure_ascii=False) + rng.choice(["\n", "\r\n\n"]) for r in records)
    count, found = compare("a.jsonl", "\ufeff" + content.rstrip(), rng.randrange(1, 300))
    assert count > 2
    assert found == rows


@pytest.mark.parametrize("group_rows", [1, 7, 60])
def test_parquet_is_split_between_row_groups(compare, group_rows):
    rows = awkward_rows(random.Random(0))
    buffer = io.BytesIO()
    pq.write_table(pa.table(list(zip(*rows, strict=True)), ["id", "text", "label"]), buffer, group_rows)
    count, found = compare("a.parquet", buffer.getvalue(), 100)
    assert count == -(-60 // group_rows)
    assert found == rows


@pytest.mark.parametrize(
    ("name", "content", "encoding", "is_split"),
    [
        ("a.csv", (HEADER + BODY) * 3, "utf-8", True),
        ("a.csv", "sep=,\n" + HEADER + BODY + "1,é,a", "cp1252", True),
        ("a.csv", "id, text, label\n" + '1, "a\nb", c\n' * 150, "utf-8", True),
        ("a.tsv", "id\ttext\tlabel\n" + '1\t"open\ta\n' * 150, "utf-8", True),
        ("a.csv", HEADER + '1,5" disk,a\n' + BODY, "utf-8", False),
        ("a.csv", HEADER + BODY, "utf-16", False),
        ("a.jsonl", JSON_BODY, "utf-16", False),
    ],
    ids=["joined", "cp1252", "spaced", "literal quotes", "stray quote", "utf-16", "utf-16 json"],
)
def test_only_safe_cuts_are_made(compare, name, content, encoding, is_split):
    count, found = compare(name, content.encode(encoding), encoding=encoding)
    assert (count > 1) == is_split
    assert isinstance(found, list)


def test_the_parts_start_under_a_named_header_row(compare):
    count, found = compare("a.csv", '"unclosed, title\n' + HEADER + BODY, header_row=2)
    assert (count > 2, len(found)) == (True, 150)


def test_compressed_files_stay_whole(compare):
    count, found = compare("a.csv.gz", gzip.compress((HEADER + BODY).encode()), 20)
    assert (count, len(found)) == (1, 150)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", HEADER + BODY + "ragged\n" + BODY, "line 302: the row has 1"),
        ("a.csv", HEADER + BODY + '1,"open,a\n', "line 302: a quote"),
        ("a.csv", HEADER + BODY + f"1,{'x' * 500},a\n" + "1,x,a,\n" * 99, "line 303: the row has 4"),
        ("a.jsonl", JSON_BODY + "{\n" + JSON_BODY, "line 151: not a complete"),
        ("a.jsonl", JSON_BODY.replace("label", "other"), "no column 'label'"),
    ],
    ids=["ragged", "unclosed", "wider from a cut on", "json", "absent key"],
)
def test_errors_count_from_the_start_of_the_file(compare, name, content, message):
    count, found = compare(name, content)
    assert count > 1
    assert message in found


def test_parts_keep_their_place_among_other_files_at_a_url(read):
    filesystem = fsspec.filesystem("memory")
    for name, body in {"1": "first,x,a\n", "2": BODY, "3": "last,x,a\n"}.items():
        filesystem.pipe(f"/splitting/{name}.csv", (HEADER + body).encode())
    count, found = read("memory://splitting", 200)
    filesystem.rm("/splitting", recursive=True)
    assert count > 3
    assert [row[0] for row in found] == ["first", *map(str, range(150)), "last"]

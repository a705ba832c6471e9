"""JSON, the labelling tools' exports, plain lines and zip archives."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.data.saved import archive, opened, read, saved
from tfr_dist.errors import InputError

ROWS = [("it leaks", "fault"), ("too dear", "price")]
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


@pytest.mark.parametrize("seed", range(20))
def test_an_array_gives_the_rows_of_its_lines_wherever_a_read_ends(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr("tfr_dist.data.files.json_records.SCAN_BYTES", rng.randrange(1, 40))
    values = [1e-7, -float("inf"), float("nan"), 10**25, None, True, "007"]
    records = [
        {
            "id": rng.choice(values),
            "text": "".join(rng.choices('a]},"\\\n😀\ud83d ', k=rng.randrange(30))),
            "label": "a",
        }
        for _ in range(20)
    ]
    lines = saved(tmp_path / "a.jsonl", "\n".join(map(json.dumps, records)))
    array = json.dumps(records, indent=rng.choice([None, 2])).replace("\n", "\r\n")
    assert read(saved(tmp_path / "a.json", f"\ufeff {array}\n"), id="id") == read(lines, id="id")


def test_a_large_array_is_not_split_and_objects_may_be_indented(tmp_path, monkeypatch):
    monkeypatch.setattr("tfr_dist.data.files.pieces.PIECE_BYTES", 20)
    assert read(saved(tmp_path / "a.json", json.dumps(RECORDS, indent=1))) == ROWS
    assert read(saved(tmp_path / "b.json", "\n".join(json.dumps(own, indent=1) for own in RECORDS))) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[]", "is empty"),
        ('[{"text": "a"},\n{"text": "b"}', "line 2.*ends inside the array"),
        ('[{"text": "a"}\n{"text": "b"}]', "line 2.*comma is missing"),
        ('[{"text": "a"},\n{\n"text": b}]', "line 3.*Expecting value"),
        ('{"rows": [{"text": "a"}]}', "one object"),
        ('[{"text": "a", "x": ' + "[" * 100 + "]" * 100 + "}]", "over 100 deep"),
        ("[" * 10**5, "over 100 deep"),
        ('{"a":' * 10**5, "over 100 deep"),
    ],
    ids=range(8),
)
def test_bad_json(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path / "a.json", content), label=None)


def test_json_may_be_as_deep_as_the_limit(tmp_path):
    content = '{"text": "a", "y": [], "x": ' + "[" * 99 + "]" * 99 + "}"
    assert read(saved(tmp_path / "a.json", content), label=None) == [("a",)]


@pytest.mark.parametrize("ending", ["json", "parquet"])
def test_nested_fields_and_lists_of_labels(tmp_path, ending):
    records = [
        {"post": {"body": {"text": "one"}, "id": "1"}, "label": ["a"]},
        {"post": {"body": {"text": "two"}, "id": "2"}, "label": ["a", "b"]},
        {"post": {"body": None, "id": "3"}, "label": []},
        {"post": None, "label": None},
    ]
    path = saved(tmp_path / f"a.{ending}", json.dumps(records))
    if ending == "parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    expected = [("1", "one", "a"), ("2", "two", "a;b"), ("3", "", None), (None, "", None)]
    assert read(path, "post.body.text", id="post.id") == expected


def annotation(*choices, question="topic", **more):
    return {"result": [{"from_name": question, "type": "choices", "value": {"choices": choices}}], **more}


def export(path, tasks):
    rows = [{"id": 1, "data": {"text": "words", "label": "old"}, "annotations": own} for own in tasks]
    return saved(path, json.dumps(rows, indent=1))


def test_label_studio(tmp_path):
    span = {"result": [{"from_name": "names", "value": {"start": 0, "end": 2, "labels": ["PER"]}}]}
    tasks = [
        ([], None),
        ([annotation("a"), span], "a"),
        ([annotation("b", "a")], "a;b"),
        ([annotation("a", was_cancelled=True), annotation("b")], "b"),
        ([annotation("a"), annotation("b"), annotation("b")], "b"),
        ([annotation("a", ground_truth=True), annotation("b"), annotation("b")], "a"),
        ([annotation("a"), annotation("b")], None),
    ]
    path = export(tmp_path / "a.json", [own for own, _ in tasks])
    assert read(path) == read(path, "data.text") == [("words", label) for _, label in tasks]


def test_label_studio_with_two_questions(tmp_path):
    path = export(tmp_path / "a.json", [[annotation("a")], [annotation("glad", question="mood")]])
    with pytest.raises(InputError, match=r"'annotations.topic', 'annotations.mood'. Name one with `label`"):
        read(path)
    assert read(path, label="annotations.mood") == [("words", None), ("words", "glad")]


def test_doccano_in_its_zip(tmp_path):
    lines = [{"id": 1, "text": "one", "label": [], "Comments": []}, {"id": 2, "text": "two", "label": ["a"]}]
    members = {"out/all.jsonl": "\n".join(map(json.dumps, lines)), "__MACOSX/._all": "x", "README.md": "x"}
    assert read(saved(tmp_path / "export.v2.zip", archive(members))) == [("one", None), ("two", "a")]


@pytest.mark.parametrize("name", ["a.txt", "a.train", "shards/a.txt"])
def test_fasttext(tmp_path, name):
    content = "\ufeff__label__a it leaks\r\n\r\n__label__a __label__b\tboth\r\nlast __label__c\r\nnone"
    saved(tmp_path / name, content)
    expected = [("it leaks", "a"), ("both", "a;b"), ("last", "c"), ("none", None)]
    assert read(tmp_path / name.partition("/")[0]) == expected


@pytest.mark.parametrize("piece_bytes", [10, 2**20])
def test_one_document_a_line(tmp_path, monkeypatch, piece_bytes):
    monkeypatch.setattr("tfr_dist.data.files.pieces.PIECE_BYTES", piece_bytes)
    texts = ['"Well, no', "a; b\u2028c", 'it is 5"']
    path = saved(tmp_path / "a.txt", "\r\n\r\n".join(texts))
    assert read(path, label=None) == [(text,) for text in texts]


def test_a_table_saved_as_txt(tmp_path):
    body = "".join(f"{text}\t{label}\n" for text, label in ROWS)
    assert read(saved(tmp_path / "a.txt", "text\tlabel\n" + body)) == ROWS
    path = saved(tmp_path / "b.txt", body)
    with pytest.raises(InputError, match=r"`separator='tab'`.*`separator='none'`"):
        opened(path)
    assert read(path, "1", "2", separator="tab", header="no") == ROWS
    assert read(path, label=None, separator="none") == [(line,) for line in body.splitlines()]

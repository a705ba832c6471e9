"""What the manual says is read, as one table of files. Each gives its rows, or names the cause."""

import bz2
import csv
import datetime as dt
import gzip
import json
import lzma
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.data.saved import (
    PIECE_BYTES,
    archive,
    joined,
    json_lines,
    npz,
    old_workbook,
    open_document,
    opened,
    parquet,
    rows_of,
    saved,
    workbook,
    written,
)
from tfr_dist.errors import InputError

CASES = []


def case(what, name, content, expected, *, remark=None, **options):
    """One row of the table.

    `content` is that of the file `name`, or a dictionary of files among which `name` is opened.
    `expected` is the rows, or a pattern in the error. `remark` is a pattern in what the user is told.
    `options` name the columns, as for `rows_of`, and say how the file is parsed.
    """
    files = content if isinstance(content, dict) else {name: content}
    CASES.append(pytest.param(files, name, options, expected, remark, id=f"{what}: {name}"))


def in_both(what, rows, expected, **options):
    """A header is found alike in CSV and in a workbook."""
    case(what, "a.csv", written(rows), expected, **options)
    case(what, "a.xlsx", workbook(rows=rows), expected, **options)


def alone(texts):
    return [(text,) for text in texts]


CLEAN = 'id,text,label\n007,"one, two",-1\n2,NA,null\n3,"a\nb",\n'
CLEAN_ROWS = [("007", "one, two", "-1"), ("2", "NA", "null"), ("3", "a\nb", None)]
TEXTS = [f"the kettle number {number} leaks a little" for number in range(12)]
ROWS = [(text, "ab"[number % 2]) for number, text in enumerate(TEXTS)]
NUMBERED = [(str(number), text) for number, text in enumerate(TEXTS)]
ALONE = alone(TEXTS)
HEADER = "text", "label"
VECTOR = {"text": None, "label": None, "vectors": ("v",)}
MATRIX = {"text": None, "vectors": ("features",)}

# Locations, compression and encodings

for ending, pack in {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": lambda data: archive({"a.csv": data}),
}.items():
    case("compressed", f"A.CSV.{ending.upper()}", pack(CLEAN.encode()), CLEAN_ROWS, id="id")
    case("cut short", f"a.csv.{ending}", pack(CLEAN.encode())[:-12], "damaged")
case("two members", "a.csv.zip", archive({"a.csv": CLEAN, "b.csv": CLEAN}), "holds 2 files")
case("wrong ending", "a.csv", archive({"a": "x"}), "Excel")
case("unknown ending", "a.pdf", "x y", "endings")
case("empty", "a.csv", "", "is empty")
case("a path that exists is no glob", "a[1].csv", {"a1.csv": "x", "a[1].csv": CLEAN}, CLEAN_ROWS, id="id")

SHARDS = {
    "part-10.csv": "label,Text,id\nb,y,10\n",
    "part-2.csv": "id;text;label\n2;x;a\n",
    "part-0.csv": "",
    "part-1.csv": "id,text,label\n",
} | dict.fromkeys(("_SUCCESS", ".part-3.csv", "README.md", "_temporary/part-4.csv"), "junk")
for name in ("", "*.csv"):
    case("shards in natural order", name, SHARDS, [("2", "x", "a"), ("10", "y", "b")], id="id")
MIXED = {"a.csv": "v\n[1]\n", "b.csv": 'v\n"[1,2]"\n', "notes.txt": "some words"}
case("absent", "c.csv", MIXED, "does not exist")
case("no match", "*.tsv", MIXED, "No data files")
case("tables among other files", "", MIXED, "both tables")
case("shards of two widths", "*.csv", MIXED, "length 2, not 1", **VECTOR)

POSTS = {"sci.med/10": "ten\r\n", "sci.med/9": "", "cars/a.txt": "1 2:3"}
expected = [
    ("cars/a.txt", "1 2:3", "cars"),
    ("sci.med/9", "", "sci.med"),
    ("sci.med/10", "ten\r\n", "sci.med"),
]
case("a folder of documents", "", POSTS, expected, id="id")
case("a flat folder", "sci.med", POSTS, "no column 'label'. Its columns are: 'id', 'text'")
documents = {f"{number}.txt": f"{text}\n__label__x y" for number, text in enumerate(TEXTS)}
case("documents that mention fastText's mark", "", documents, alone(documents.values()), label=None)

for encoding in ("cp1252", "utf-16", "utf-16-le"):
    content = "text,label\ncafé,a\n".encode(encoding)
    case(encoding, "a.csv", content, [("café", "a")], encoding=encoding)
    case(f"unnamed {encoding}", "a.csv", content, "not utf-8 text.*`target_encoding`", prefix="target_")
for encoding in ("cp1252", "utf-16"):
    case(f"unnamed {encoding}", "a.train", "__label__a café\n".encode(encoding), "not utf-8 text.*`encoding`")
case("a late byte of cp1252", "a.csv", written([HEADER, *ROWS * 40]).encode() + b"\xe9,a", "not utf-8 text")

# CSV and TSV

for what, content in {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "title": "My posts\n\n" + CLEAN,
    "padded title and empty rows": "My posts,,\n,,\n" + CLEAN + ",,\n\n",
    "repeated header": CLEAN + "id,text,label\n",
    "semicolons, case and spaces": 'ID ;Text;LABEL\r\n007;one, two; -1 \r\n2;NA;null\r\n3;"a\nb"; \r\n',
    "declared separator": 'sep=|\nid|text|label\n007|one, two|-1\n2|NA|null\n3|"a\nb"|',
    "tabs, and a column with no name": 'id\ttext\tlabel\t\n007\tone, two\t-1\n2\tNA\tnull\n3\t"a\nb"\t\n',
    "spaces after the commas": 'id, text, label\n007, "one, two", -1\n2, NA, null\n3, "a\nb", \n',
    "carriage returns alone": 'id,text,label\r007,"one, two",-1\r2,NA,null\r3,"a\nb",\r',
}.items():
    case(what, "a.csv", content, CLEAN_ROWS, id="id", remark="row 3 was taken" if "title" in what else None)
case("no such column", "a.csv", "id,body,label\n1,x,a\n", "no column 'text'.*'body'.*`text`")
case("a name twice", "a.csv", "text,text,label\nx,y,a\n", [("x\n\ny", "a")])
case("the exact name wins", "a.csv", "Text,text, Label \nx,y,a\n", [("y", "a")])
case("unclosed quote", "a.csv", 'id,label,text\n1,a,"x\n2,b,y\n', "line 2: a quote is not closed")
case("quote closed by the next", "a.csv", 'id,label,text\n1,a,"x\n2,b,"y"\n', "line 2: a quote is not closed")
case("a cell too many", "a.csv", CLEAN + "4,x,y,z\n", "line 6: the row has 4")
case("a cell too few", "a.csv", CLEAN + "4,x\n", "line 6: the row has 2")
case("a stray separator", "a.csv", CLEAN + "4,x, y,\n", "line 6: the row has 4")
case(
    "ragged under a title", "a.csv", "Export\n" + joined([HEADER, *ROWS, "x"], ";"), "line 15: the row has 1"
)

case("one column", "a.csv", 'text\na; b\n""\nc; d\n', alone(["a; b", "", "c; d"]), label=None)
texts = ["came early; works well", "too loud; sent back", "fine; cheap too"]
content = "\n".join(["opinion", *texts])
case("a semicolon in each document", "a.csv", content, alone(texts), text="opinion", label=None)
case(
    "unless it is named",
    "a.csv",
    content,
    alone(["too loud", "fine"]),
    text="came early",
    label=None,
    separator=";",
    remark="row 2",
)
for text in ("text", "body"):
    for name in ('"Score 1;2;3;4;5"', "one of x|y|z"):
        content = joined([(text, name), *ROWS], ",")
        case("separators in a name", "a.csv", content, ROWS, text=text, label=name.strip('"'))
case("unusual separator", "a.csv", joined([HEADER, *ROWS], "~"), "more columns, pass `separator`")
case("named separator", "a.csv", joined([HEADER, *ROWS], "~"), ROWS, separator="~")
case("named separator", "plain", joined([HEADER, *ROWS]), ROWS, separator=r"\t")
content = "text\nfine\nslow, loud, dear\n"
case("unquoted commas", "a.csv", content, "`separator='none'`", label=None)
case("no separator", "a.csv", content, alone(["fine", "slow, loud, dear"]), label=None, separator="none")

for quoting, cell, text in [
    ("backslash", r'"a \"b\", C:\temp \\"', 'a "b", C:\\temp \\'),
    ("single", "'it''s, here,\nand \"there'", "it's, here,\nand \"there"),
    ("none", '"Oh" no', '"Oh" no'),
]:
    content = "text,label\n" + "x,a\n" * 120 + f"{cell},b\n" * 30
    case(f"unnamed quoting {quoting}", "a.csv", content, f"line 122.*pass `quoting='{quoting}'`")
    case(f"quoting {quoting}", "a.csv", content, [("x", "a")] * 120 + [(text, "b")] * 30, quoting=quoting)

AS_ROWS, AS_DOCUMENT = "read as rows.*`quoting='double'`", "read as one document.*`quoting='none'`"
for before in (0, 150):
    for odd, remark in [(['"Worst buy', "x", 'it is 32"'], AS_ROWS), (['"Nice" they say', '"so'], None)]:
        rows = [(text, "a") for text in ["x"] * before + odd + ["y"]]
        case("quotes as characters", "a.tsv", joined([HEADER, *rows]), rows, remark=remark)
for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
    for odd in (['say "hi"'], ["two\nlines"], ["a\tb\nc", "two\nlines"]):
        rows = [(text, "a") for text in ["x"] * 150 + odd]
        case("late quoted cells", "a.tsv", written([HEADER, *rows], delimiter="\t", quoting=quoting), rows)
content = written([HEADER, *ROWS * 10], delimiter="\t", quoting=csv.QUOTE_ALL) + '"cut\t"a"\n'
case("quoted throughout, and damaged", "a.tsv", content, "line 122: a quote is not closed")
case("unquoted and ragged", "a.tsv", joined([HEADER, ('"Oh" no', "a"), *ROWS, "x"]), "line 15: the row has 1")
for line_end in ("\r\n", "\n"):
    for pasted in ("\nname\tvalue\nfoo\tbar", "\n1\tred\n2\tblue", "\na\tb" * 6):
        rows = [("id", "text"), *NUMBERED[:4], ("44", TEXTS[0] + pasted), *NUMBERED[4:]]
        for step in (1, -1):
            content = written([row[::step] for row in rows], delimiter="\t", lineterminator=line_end)
            remark = f"(line 6.*{AS_DOCUMENT})" + "?" * (step == -1)  # its lines may not fit the header
            case("a pasted table", "a.tsv", content, rows[1:], id="id", label=None, remark=remark)
rows = [*ALONE, ("\n".join(TEXTS[:3]),)]
content = written([["text"], *rows], delimiter="\t")
case("line endings tell a document from rows", "a.tsv", content, rows, label=None, remark=AS_DOCUMENT)
for lines in (['"one', 'two"', "three", "four"], ['"one', 'two"']):
    content, both = "\n".join(["text", *lines]), "line 2.*`target_quoting='none'`.*`target_quoting='double'`"
    case("rows or a document", "a.tsv", content, both, label=None, prefix="target_")
    case("said to be rows", "a.tsv", content, alone(lines), label=None, quoting="none")
    case(
        "said to be a document",
        "a.tsv",
        content,
        alone(["one\ntwo", *lines[2:]]),
        label=None,
        quoting="double",
    )
odd = [*NUMBERED[:4], ("4", f'"{TEXTS[4]}'), *NUMBERED[5:8], ("8", f'{TEXTS[8]} at 26"'), *NUMBERED[9:]]
files = {"a.tsv": joined([("id", "text"), *NUMBERED]), "b.tsv": joined([("id", "text"), *odd])}
case(
    "stray quotes in a later file",
    "",
    files,
    NUMBERED + odd,
    id="id",
    label=None,
    remark=f"b.tsv, line 6.*{AS_ROWS}",
)

# Headers and titles

for top, body in [
    ([["Ticket export"], ["id", "text"]], NUMBERED),
    ([["Ticket export", ""], ["Exported", "2024-01-01"], ["id", "text"]], NUMBERED),
    ([["Ticket export"], ["text"]], ALONE),
    ([["Ticket export", "", "March"], [], ["id", "text"]], NUMBERED),
    ([["Report", "Tickets"], ["ID", "4711"], ["Ticket", "Comment"]], NUMBERED),
    ([*[["Filtered by month"]] * 5, ["id", "text"]], NUMBERED),
]:
    column, remark = top[-1][-1], f"row {len(top)} was taken for the header.*`header_row`"
    in_both("title rows", top + body, ALONE, text=column, label=None, named=(column,), remark=remark)
rows = [["Ticket export", ""], ["Exported", "2024-01-01"], ["Ticket", "Comment"], *NUMBERED]
in_both("a dated title above unknown names", rows, "`header_row`", label=None)
for rows in (
    [["id", "Comment"], ["99", "text"], *NUMBERED],
    [["Comment"], ["text"], *ALONE],
    [["Their comment"], ALONE[0], ["text"], *ALONE],
    [["Sent as", "Their comment"], ["text", "fine"], *(["mail", text] for text in TEXTS)],
    [["", "body"], *([str(number), "fine"] for number in range(5))],
):
    in_both("no title", rows, alone(row[-1] for row in rows[1:]), text=rows[0][-1], label=None)
rows = [["Our tickets", ""], ["Sender", "Comment"], ["Ann", "text"], *(["Bo", text] for text in TEXTS)]
in_both(
    "a title, and a cell that reads text",
    rows,
    [("text",), *ALONE],
    text="Comment",
    label=None,
    remark="row 2",
)
for title in ("Export\n", "Export;\n", "All of our kettles\n"):
    content = title + joined([("body", "topic"), *ROWS], ";")
    case("a title above unknown names", "a.csv", content, ROWS, text="body", label="topic", remark="row 2")
    case(
        "and the usual names missing",
        "a.csv",
        content,
        "taken for a title.*`separator='none'`",
        remark="row 2",
    )
content = 'Export\t\nbody\ttopic\n"a\nb"\tc\n' + joined(ROWS)
case(
    "a title above unknown names",
    "a.tsv",
    content,
    [("a\nb", "c"), *ROWS],
    text="body",
    label="topic",
    remark="row 2",
)
for above, names, remark in [
    ([["Kettles"]], ["body", "topic"], "row 2"),
    ([[], [None, "Kettles"], ["All of March"], []], ["body", "topic"], "row 5"),
    ([["Exported", "today"]], ["text", "label", "note"], "row 2"),
    ([["Kettles"], []], ["text"], "row 3"),
    ([["All our kettles"], []], ["body"], "row 3"),
    ([], ["body"], None),
]:
    content = workbook(rows=[*above, names, [], *(row[: len(names)] for row in ROWS)])
    case("a title set apart", "a.xlsx", content, ALONE, text=names[0], label=None, remark=remark)

rows = [[], *[["Filter", "none"]] * 7, [], ["Ticket", "Comment"], *NUMBERED]
in_both("a long title", rows, "`target_header_row`", text="Comment", label=None, prefix="target_")
in_both("header row", rows, ALONE, text="Comment", label=None, header_row=10)
for row in (9, 99):
    in_both("an empty header row", rows, f"nothing in row {row}.*`header_row`", header_row=row)
content = '"unclosed, title\n' + written([["id", "text"], *NUMBERED])
case("a quote in the title", "a.csv", content, "`header_row`", label=None)
case("and the header row", "a.csv", content, ALONE, label=None, header_row=2)
rows = [("well, it boils, at least", "a"), *ROWS, ("1", "2"), ("well, it boils, at least", "a")]
for name, content in {
    "a.tsv": joined(rows),
    "a.csv": joined(rows, ";"),
    "a.xlsx": workbook(rows=rows),
}.items():
    missing = "`target_text`. Its header seems to be missing.*`target_no_header`"
    case("header missing", name, content, missing, prefix="target_")
    case("no header", name, content, rows, text="1", label="2", header=False)
rows = [["2023", "2024"], ["5", "6"]]
in_both("numbers for a header", rows, "not a header.*`no_header`")
in_both("said to be the header", rows, [("5", "6")], text="2023", label="2024", header=True)

# Workbooks

TYPED = [
    ["id", "text", "label"],
    ["007", "it leaks", 1],
    [],
    [123456789012345, 42, 2.5],
    ["12345678901234567890", "so slow", None],
]
AS_TYPED = [
    ("007", "it leaks", "1"),
    ("123456789012345", "42", "2.5"),
    ("12345678901234567890", "so slow", None),
]
rows = [["Kettles"], [], *TYPED]
for name, content in {
    "a.xlsx": workbook(rows=rows),
    "a.XLSM": workbook(rows=rows),
    "a.zip": archive({"inner.xlsx": workbook(rows=rows)}),
    "a.xls": old_workbook(rows),
    "a.ods": open_document(rows),
}.items():
    case("stored values", name, content, AS_TYPED, id="id", remark="row 3")
values = [dt.date(2024, 3, 1), dt.datetime(2024, 3, 1, 9, 5), dt.time(9, 5), True, 1.5e18]
texts = ["2024-03-01", "2024-03-01 09:05:00", "09:05:00", "true", "1500000000000000000"]
case("dates and truth", "a.xlsx", workbook(rows=[["text"], *alone(values)]), alone(texts), label=None)
rows = [HEADER, *ROWS * 30, HEADER, ("Total", "#N/A")]
case("a repeated header and an error", "a.xlsx", workbook(rows=rows), [*ROWS * 30, ("Total", None)])
case("one sheet with cells", "a.xlsx", workbook(A=[], B=TYPED, C=[]), AS_TYPED, id="id")
content = workbook(hidden=["Old"], Notes=[["Read me"]], Empty=[], Old=TYPED[:1], Train=TYPED)
case("one sheet with text", "a.xlsx", content, AS_TYPED, id="id", remark="'Train' was read, not 'Notes'. ")
content = workbook(Train=TYPED, Test=TYPED[:2])
case(
    "two sheets", "a.xlsx", content, "sheets: 'Train', 'Test'. Name one with `target_sheet`", prefix="target_"
)
case("no such sheet", "a.xlsx", content, "no sheet 'Dev'. Its sheets are: 'Train', 'Test'", sheet="Dev")
case("a named sheet", "a.xlsx", content, AS_TYPED[:1], id="id", sheet="test")
tickets, comment = [["Ticket", "Comment"], *NUMBERED], {"text": "Comment", "label": None}
content = workbook(
    Fields=[["Field name", "Data type"], ["Comment", "Text"], ["Ticket", "Number"]], Tickets=tickets
)
case("a sheet that lists the fields", "a.xlsx", content, "several sheets")
case(
    "and a named column", "a.xlsx", content, ALONE, named=("comment",), remark="'Tickets' was read", **comment
)
content = workbook(Old=[["text"], ["gone"]], Tickets=tickets)
case(
    "a named column outweighs text",
    "a.xlsx",
    content,
    ALONE,
    named=("Comment",),
    remark="not 'Old'",
    **comment,
)
case(
    "the column is in another sheet",
    "a.xlsx",
    content,
    "no column 'Comment'.*`sheet`",
    remark="'Old' was read",
    **comment,
)
case("empty", "a.xlsx", workbook(rows=[]), "is empty")
case("cut short", "a.xlsx", workbook(rows=TYPED)[:-30], "damaged")
case("another zip", "a.xlsx", archive({"a.csv": "text"}), "damaged")
case("plain text", "a.xlsx", "x", "not what its ending says")
case("renamed", "a.xlsx", old_workbook(TYPED), "old format")

# JSON and the labelling tools

RECORDS = [{"text": text, "label": label} for text, label in ROWS]
case("lines", "a.ndjson", json_lines(RECORDS), ROWS)
case("an array", "a.json", json.dumps(RECORDS), ROWS)
case("a comma at the end", "a.json", json.dumps(RECORDS)[:-1] + ",]", ROWS)
case("an indented array", "a.json", json.dumps(RECORDS, indent=1), ROWS)
case("indented objects", "a.json", "\n".join(json.dumps(own, indent=1) for own in RECORDS), ROWS)
content = '{"id":1,"text":"a\\ud83d","label":1}\n\n{"Label":NaN,"id":"007"}\n{"id":1.50,"label":true}\n'
case(
    "values as typed",
    "a.jsonl",
    content,
    [("1", "a?", "1"), ("007", "", None), ("1.50", "", "true")],
    id="id",
)
case(
    "as deep as the limit", "a.json", '{"text": "a", "x": ' + "[" * 99 + "]" * 99 + "}", [("a",)], label=None
)
for what, (content, message) in {
    "no rows": ("[]", "is empty"),
    "no lines": ("\n", "is empty"),
    "cut short": ('[{"text": "a"},\n{"text": "b"}', "line 2.*ends inside the array"),
    "a missing element": ('[{"text": "a"},,{"text": "b"}]', "stray comma"),
    "an empty array as an element": ('[{"text": "a"},[],{"text": "b"}]', "stray comma or bracket"),
    "no comma": ('[{"text": "a"}\n{"text": "b"}]', "line 2.*comma is missing"),
    "a bracket too many": ('[{"text": "a"}]\n]', "line 2.*stray bracket"),
    "a bare word": ('[{"text": "a"},\n{\n"text": b}]', "line 3.*Expecting value"),
    "rows as arrays": ('[["text", "a"]]', "line 1: not a complete JSON object"),
    "columns inside an object": ('{"rows": ["a", "b"]}', "one object"),
    "a key twice": ('{"text": "a", "text": "b"}', "2 columns named 'text'"),
    "an object for a document": ('{"text": "a"}\n{"text": {"en": "b"}}', "line 2.*'text.en'"),
    "too deep": ('[{"text": "a", "x": ' + "[" * 100 + "]" * 100 + "}]", "over 100 deep"),
    "endless arrays": ("[" * 10**5, "over 100 deep"),
    "endless objects": ('{"a":' * 10**5, "over 100 deep"),
}.items():
    case(what, "a.json", content, message, label=None)
case(
    "a later file lacks a key",
    "",
    {"a.jsonl": json_lines(RECORDS), "b.jsonl": '{"text":"a"}'},
    "b.jsonl has no column 'label'",
)

records = [
    {"post": {"body": {"text": "one"}, "id": "1"}, "label": ["a"]},
    {"post": {"body": {"text": "two"}, "id": "2"}, "label": ["a", "b"]},
    {"post": {"body": None, "id": "3"}, "label": []},
    {"post": None, "label": None},
]
rows = [("1", "one", "a"), ("2", "two", "a;b"), ("3", "", None), (None, "", None)]
for name, content in {
    "a.json": json.dumps(records),
    "a.parquet": parquet(pa.Table.from_pylist(records)),
}.items():
    case("nested fields, and lists of labels", name, content, rows, text="post.body.text", id="post.id")

records = [{"id": 1, "text": "one", "label": [], "Comments": []}, {"id": 2, "text": "two", "label": ["a"]}]
content = archive({"out/all.jsonl": json_lines(records), "__MACOSX/._all": "x", "README.md": "x"})
case("doccano", "export.v2.zip", content, [("one", None), ("two", "a")])


def annotation(*choices, question="topic", **more):
    return {"result": [{"from_name": question, "type": "choices", "value": {"choices": choices}}], **more}


def label_studio(*tasks):
    return json.dumps([{"data": {"text": "words", "label": "old"}, "annotations": own} for own in tasks])


span = {"result": [{"from_name": "names", "value": {"start": 0, "end": 2, "labels": ["PER"]}}]}
tasks, labels = zip(
    ([], None),
    ([annotation("a"), span], "a"),
    ([annotation("b", "a")], "a;b"),
    ([annotation("a", was_cancelled=True), annotation("b")], "b"),
    ([annotation("a"), annotation("b"), annotation("b")], "b"),
    ([annotation("a", ground_truth=True), annotation("b"), annotation("b")], "a"),
    ([annotation("a"), annotation("b")], None),
    ([{"result": [{"from_name": "topic", "value": {"taxonomy": [["a", "b"]]}}]}], "a/b"),
    ([{"result": [{"from_name": "topic", "value": {"rating": 4}}]}], "4"),
    strict=True,
)
for text in ("text", "data.text"):
    case("Label Studio", "a.json", label_studio(*tasks), [("words", label) for label in labels], text=text)
questions = label_studio([annotation("a")], [annotation("glad", question="mood")])
case("two questions", "a.json", questions, "'annotations.topic', 'annotations.mood'. Name one with `label`")
case("one of them named", "a.json", questions, [("words", None), ("words", "glad")], label="annotations.mood")
spans = json_lines([{"text": "words", "label": ["a"]}, {"text": "words", "label": [[0, 4, "X"]]}])
case("spans", "a.json", spans, "line 2.*a list or an object")
for content in (questions, spans):
    rows = [("words", "a"), ("words", None)]
    case("labels that are not needed", "a.json", content, rows, label_optional=True, remark="unlabelled")
    case(
        "but are named",
        "a.json",
        content,
        "several questions|a list or",
        label_optional=True,
        named=("Label",),
    )

# Parquet

column = pa.array(["a", None, "a", "b"]).dictionary_encode()
content = parquet(id=[1, 2, 3, 4], text=column, label=[1.0, np.nan, 0.5, 1e15])
rows = [(1, "a", "1"), (2, "", None), (3, "a", "0.5"), (4, "b", "1000000000000000")]
case("typed ids, and whole labels", "a.parquet", content, rows, id="id")
case("no rows", "a.parquet", parquet(text=pa.array([], pa.string())), [], label=None)
case("a list for a document", "a.parquet", parquet(text=[["a"]], label=[1]), "column 'text'")
case("cut short", "a.parquet", parquet(text=["a"])[:-9], "damaged")
case("partitions", "", {"year=2024/a.parquet": parquet(text=["x"])}, "no column 'year'", label="year")
frames = [pd.DataFrame({"text": ["x", "y"]}, pd.RangeIndex(at, at + 2, name="id")) for at in (5, 100)]
files = {f"{at}.parquet": frame.to_parquet() for at, frame in enumerate(frames)}
case("a named index", "", files, [(5, "x"), (6, "y"), (100, "x"), (101, "y")], id="id", label=None)
for what, table in {
    "an unnamed index": pa.Table.from_pandas(frames[0].rename_axis(None)),
    "a stored unnamed index": pa.Table.from_pandas(frames[0].set_axis(["a", "b"])),
    "the index of other rows": pa.Table.from_pandas(frames[0])[1:],
    "a damaged index": pa.table({"text": ["a"]}, metadata={"pandas": '{"index_columns": [{"name": "id"}]}'}),
}.items():
    case(what, "a.parquet", parquet(table), r"no column 'id'. Its columns are: 'text'\.", id="id", label=None)

# Lines of text

content = "\ufeff__label__a it leaks\r\n\r\n__label__a __label__b\tboth\r\nlast __label__c\r\nnone"
rows = [("it leaks", "a"), ("both", "a;b"), ("last", "c"), ("none", None)]
for name in ("a.txt", "a.train", "shards/a.txt"):
    case("fastText", name.partition("/")[0], {name: content}, rows)
texts = ['"Well, no', "a; b\u2028c", 'it is 5"'] * 5
case("one document a line", "a.txt", "\r\n\r\n".join(texts), alone(texts), label=None)
case("blank lines alone", "a.txt", "\n \n", "is empty")
case("a table", "a.txt", joined([HEADER, *ROWS]), ROWS)
case("tabs in most lines", "a.txt", joined(ROWS), "`separator='tab'`.*`separator='none'`")
case("which divide columns", "a.txt", joined(ROWS), ROWS, text="1", label="2", separator="tab", header=False)
case("which do not", "a.txt", joined(ROWS), alone(joined(ROWS).splitlines()), label=None, separator="none")
content = written([["id", "Comment"], *NUMBERED])
case("no hint of a table", "a.txt", content, alone(content.splitlines()), label=None, named=("text",))
for hint in ({"header": True}, {"named": ("comment",)}, {"header_row": 1}):
    case("a hint of a table", "a.txt", content, ALONE, text="Comment", label=None, **hint)

# Vectors and matrices

content = parquet(t=["x", "y"], n=[1, -3], v=[[0.5, 2], [0.01, 4]])
for name, own in {
    "a.csv": 't,n,v\nx,1,"[0.5, 2]"\ny, -3 ,"[1e-2,4]"\n',
    "a.jsonl": '{"t":"x","n":1,"v":[0.5,2]}\n{"t":"y","n":-3,"v":[0.01,4]}',
    "a.parquet": content,
    "a.parquet.gz": gzip.compress(content),
}.items():
    case("side by side", name, own, alone([[0.5, 2, 1], [0.01, 4, -3]]), **VECTOR | {"vectors": ("V", "n")})
case("lists and text", "a.jsonl", '{"v":[1,"2"]}\n{"v":"[3, 4]"}\n', alone([[1, 2], [3, 4]]), **VECTOR)
for name, content, message in [
    ("a.csv", "v\n" + "1\n" * 9000 + "nan\n", "row 9001, column 'v'.*NaN"),
    ("a.csv", "w;v\n1;2\n1;2,5\n", "row 2, column 'v': '2,5' is not a number"),
    ("a.csv", 'v\n"[1,2]"\n[1]\n', "row 2, column 'v': the list has length 1"),
    ("a.jsonl", '{"v":[1,2]}\n{"v":[1,Infinity]}', "row 2, column 'v', index 1.*infinite"),
    ("a.jsonl", '{"v":[1,2]}\n{"v":[1,null]}', "row 2, column 'v', index 1.*missing"),
    ("a.jsonl", '{"v":[1,2]}\n{"v":[1]}', "row 2, column 'v': the list has length 1"),
    ("a.jsonl", '{"v":[1,2]}\n{"v":[1,{}]}', "row 2, column 'v'.*not a number"),
    ("a.jsonl", '{"v":[1,2]}\n{"v":null}', "row 2, column 'v': expected a list"),
    ("a.jsonl", '{"w":[1,2]}', "no column 'v'"),
    ("a.parquet", parquet(v=[1.0, None]), "row 2, column 'v'"),
]:
    case("a bad vector", name, content, message, **VECTOR)

files = {"a": "+1 1:2 # note\n-1\n", "b": "2 0:5 2:7\n"}
case("svmlight", "", files, [([0, 2, 0], "+1"), ([0, 0, 0], "-1"), ([5, 0, 7], "2")], **MATRIX)
content = npz(x=np.eye(2, dtype=">i2"), Y=np.array([[3], [4]], ">i4"))
case("keys in any case", "a.npz", content, [([1, 0], "3"), ([0, 1], "4")], **MATRIX)
case("a matrix for a document", "a.npz", content, "holds a matrix", text="features")
for name, content, message in [
    ("a.npz", npz(X=np.eye(2), y=np.array([1, None])), "pickled"),
    ("a.npz", npz(X=np.eye(2), y=[1]), "needs 2 labels"),
    ("a.npz", npz(other=np.eye(2)), "has the keys 'other'"),
    ("a.npz", npz(format="csr", shape=[1, 2], data=[1], indices=[5], indptr=[0, 1]), "damaged"),
    ("a.npz", npz(X=np.ones(2)), "must be a matrix"),
    ("a.npz", npz(X=np.eye(2))[:-9], "damaged"),
    ("a.svm", "1 1:1\n\n1 2:x\n1 1:1\n", "line 3"),
    ("a.svm", "1 1:1\n1\n1 4:nan\n", "row 3.*index 4"),
]:
    case("a bad matrix", name, content, message, label=None, **MATRIX)


def outcome(location, options):
    """The rows or the error, and what the user is told."""
    columns = {name: options[name] for name in ("text", "label", "id", "vectors") if name in options}
    remarks = ()
    try:
        table = opened(location, **{name: own for name, own in options.items() if name not in columns})
        remarks = table.remarks
        return rows_of(table, **columns), remarks
    except InputError as error:
        return str(error), remarks


@pytest.mark.parametrize(("files", "name", "options", "expected", "remark"), CASES)
def test_a_file_gives_its_rows_or_the_cause(tmp_path, monkeypatch, files, name, options, expected, remark):
    for path, content in files.items():
        saved(tmp_path / path, content)
    found, remarks = outcome(tmp_path / name, options)
    if isinstance(expected, str):
        assert re.search(expected, found)
        assert str(tmp_path) in found
    else:
        assert found == expected
    assert len(remarks) <= bool(remark)
    assert re.search(remark or "", "".join(remarks))
    if name.endswith(("csv", "tsv", "json", "jsonl", "txt")) and name in files:  # a large one is cut up
        monkeypatch.setattr(PIECE_BYTES, max(20, len(files[name]) // 5))
        assert outcome(tmp_path / name, options) == (found, remarks)

import csv
import io
import random
import subprocess
import sys

import pytest

from tests.data.saved import opened, read, saved
from tfr_dist.data.files.parsing import Parsing
from tfr_dist.data.files.pieces import open_table
from tfr_dist.errors import InputError

ROWS = [(f"the kettle number {number} leaks a little", "ab"[number % 2]) for number in range(6)]


def joined(rows, separator="\t"):
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.mark.parametrize("seed", range(40))
def test_an_unquoted_tsv_gives_all_its_rows_or_names_the_flag(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr("tfr_dist.data.files.pieces.PIECE_BYTES", rng.choice([300, 2**20]))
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


@pytest.mark.parametrize("before", [0, 150])
@pytest.mark.parametrize("odd", [['"Worst buy', "x", 'it is 32"'], ['"Nice" they say']])
def test_quotes_in_a_tsv_are_judged_by_the_whole_file(tmp_path, before, odd):
    rows = [(text, "a") for text in ["x"] * before + odd + ["y"]]
    assert read(saved(tmp_path / "a.tsv", joined([("text", "label"), *rows]))) == rows


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("odd", [['say "hi"'], ["two\nlines"], ["a\tb\nc", "two\nlines"]])
def test_a_quoted_tsv_stays_quoted(tmp_path, quoting, odd):
    rows = [(text, "a") for text in ["x"] * 150 + odd]
    csv.writer(content := io.StringIO(), delimiter="\t", quoting=quoting).writerows(
        [("text", "label"), *rows]
    )
    assert read(saved(tmp_path / "a.tsv", content.getvalue())) == rows


@pytest.mark.parametrize("lines", [['"one', 'two"', "three", "four"], ['"one', 'two"']])
def test_one_column_with_a_quote_over_two_lines_is_ambiguous(tmp_path, lines):
    path = saved(tmp_path / "a.tsv", "\n".join(["text", *lines]))
    with pytest.raises(InputError, match=r"line 2.*`target_quoting='none'`.*`target_quoting='double'`"):
        read(path, label=None, prefix="target_")
    assert len(read(path, label=None, quoting="none")) == len(lines)
    assert read(path, label=None, quoting="double")[0] == ("one\ntwo",)


@pytest.mark.parametrize("piece_bytes", [100, 2**20])
@pytest.mark.parametrize(
    ("quoting", "cell", "text"),
    [
        ("backslash", r'"a \"b\", C:\temp \\"', 'a "b", C:\\temp \\'),
        ("single", "'it''s, here,\nand \"there'", "it's, here,\nand \"there"),
        ("none", '"Oh" no', '"Oh" no'),
    ],
)
def test_the_quoting_that_a_message_names_works(tmp_path, monkeypatch, piece_bytes, quoting, cell, text):
    monkeypatch.setattr("tfr_dist.data.files.pieces.PIECE_BYTES", piece_bytes)
    path = saved(tmp_path / "a.csv", "text,label\n" + "x,a\n" * 120 + f"{cell},b\n" * 30)
    with pytest.raises(InputError, match=f"line 122.*pass `quoting='{quoting}'`"):
        read(path)
    assert read(path, quoting=quoting) == [("x", "a")] * 120 + [(text, "b")] * 30


@pytest.mark.parametrize("name", ['"Score 1;2;3;4;5"', "one of x|y|z"])
@pytest.mark.parametrize("text", ["text", "body"])
def test_the_separator_must_suit_the_rows(tmp_path, name, text):
    path = saved(tmp_path / "a.csv", joined([(text, name), *ROWS], ","))
    assert read(path, text, name.strip('"')) == ROWS


def test_a_header_is_not_a_title_because_each_document_has_a_semicolon(tmp_path):
    texts = ["came early; works well", "too loud; sent back", "fine; cheap too"]
    path = saved(tmp_path / "a.csv", "\n".join(["opinion", *texts]))
    assert read(path, "opinion", None) == [(text,) for text in texts]
    assert len(opened(path, separator=";").columns) == 2


@pytest.mark.parametrize("title", ["Export\n", "Export;\n", "All of our kettles\n"])
def test_a_title_above_unusual_names(tmp_path, title):
    path = saved(tmp_path / "a.csv", title + joined([("body", "topic"), *ROWS], ";"))
    assert read(path, "body", "topic") == ROWS
    with pytest.raises(InputError, match=r"taken for a title.*`separator='none'`"):
        read(path)


def test_a_title_above_a_quoted_tsv(tmp_path):
    path = saved(tmp_path / "a.tsv", 'Export\t\nbody\ttopic\n"a\nb"\tc\n' + joined(ROWS))
    assert read(path, "body", "topic") == [("a\nb", "c"), *ROWS]


def test_a_ragged_row_does_not_turn_the_title_into_the_header(tmp_path):
    path = saved(tmp_path / "a.csv", "Export\n" + joined([("text", "label"), *ROWS, ("x",)], ";"))
    with pytest.raises(InputError, match="line 9: the row has 1"):
        opened(path)


def test_a_named_separator(tmp_path):
    path = saved(tmp_path / "a.csv", joined([("text", "label"), *ROWS], "~"))
    with pytest.raises(InputError, match="more columns, pass `separator`"):
        read(path)
    assert read(path, separator="~") == ROWS
    path = saved(tmp_path / "b.csv", "text\nfine\nslow, loud, dear\n")
    with pytest.raises(InputError, match="`separator='none'`"):
        read(path, label=None)
    assert read(path, label=None, separator="none") == [("fine",), ("slow, loud, dear",)]
    assert read(saved(tmp_path / "plain", joined([("text", "label"), *ROWS])), separator=r"\t") == ROWS


@pytest.mark.parametrize("piece_bytes", [50, 2**20])
@pytest.mark.parametrize(("name", "separator"), [("a.tsv", "\t"), ("a.csv", ";")])
def test_no_header(tmp_path, monkeypatch, piece_bytes, name, separator):
    monkeypatch.setattr("tfr_dist.data.files.pieces.PIECE_BYTES", piece_bytes)
    rows = [("well, it boils, at least", "a"), *ROWS, ("1", "2"), ("well, it boils, at least", "a")]
    path = saved(tmp_path / name, joined(rows, separator))
    with pytest.raises(
        InputError, match=r"`target_text`. Its header seems to be missing.*`target_no_header`"
    ):
        read(path, prefix="target_")
    assert opened(path).only_text_column() is None
    assert opened(path, header="no").only_text_column() == "1"
    assert read(path, "1", "2", header="no") == rows


def test_a_header_of_numbers(tmp_path):
    path = saved(tmp_path / "a.csv", "2023,2024\n5,6\n")
    with pytest.raises(InputError, match="`no_header`"):
        opened(path)
    assert read(path, "2023", "2024", header="yes") == [("5", "6")]


def test_the_encoding_is_named_for_its_own_file(tmp_path):
    location = str(saved(tmp_path / "a.csv", "text\ncafé".encode("cp1252")))
    for encoding in ("utf-8", "utf-99"):
        with pytest.raises(InputError, match="`target_encoding`"):
            open_table(location, encoding=encoding, parsing=Parsing(prefix="target_"))


@pytest.mark.parametrize(
    ("name", "value"), [("separator", "::"), ("separator", ""), ("quoting", "x"), ("header", "")]
)
def test_wrong_settings(name, value):
    with pytest.raises(InputError, match=f"`target_{name}` must be"):
        Parsing(prefix="target_", **{name: value})


def test_the_settings_are_quick_to_import():
    code = "import sys, tfr_dist.data.files.parsing; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

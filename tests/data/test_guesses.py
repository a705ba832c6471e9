"""Which row is the header, which sheet is meant, and what the user hears of such choices."""

import csv
import io
import json
import re

import pytest

from tests.data.saved import opened, read, saved, workbook
from tfr_dist.data.files.whole import WholeRows
from tfr_dist.errors import InputError

TEXTS = [f"the kettle number {number} leaks a little" for number in range(12)]
NUMBERED = [[str(number), text] for number, text in enumerate(TEXTS)]
ALONE = [[text] for text in TEXTS]


def written(rows, **options):
    csv.writer(content := io.StringIO(), **options).writerows(rows)
    return content.getvalue()


@pytest.fixture(params=["csv", "xlsx"])
def table(request, tmp_path):
    make = written if request.param == "csv" else lambda rows: workbook(rows=rows)
    return lambda rows: saved(tmp_path / f"a.{request.param}", make(rows))


def texts(path, column="text", **parsing):
    return [text for (text,) in read(path, column, None, **parsing)]


@pytest.mark.parametrize(
    ("top", "body", "column"),
    [
        ([["Ticket export", ""], ["Exported", "2024-01-01"], ["id", "text"]], NUMBERED, "text"),
        ([["Ticket export"], ["text"]], ALONE, "text"),
        ([["Ticket export", "", "March"], [], ["id", "text"]], NUMBERED, "text"),
        ([["Report", "Tickets"], ["ID", "4711"], ["Ticket", "Comment"]], NUMBERED, "Comment"),
    ],
)
def test_a_title_block_of_any_width(table, top, body, column):
    assert texts(table(top + body), column, named=(column,)) == TEXTS


def test_a_title_that_could_be_the_header_is_remarked_on(table):
    (remark,) = opened(table([["Ticket export"], ["text"], *ALONE])).remarks
    assert re.search("row 2.*`header_row`", remark)
    assert opened(table([["Ticket export"], ["id", "text"], *NUMBERED])).remarks == ()
    dated = [["Ticket export", ""], ["Exported", "2024-01-01"], ["Ticket", "Comment"], *NUMBERED]
    assert "`header_row`" in opened(table(dated)).remarks[0]


@pytest.mark.parametrize(
    "rows",
    [
        [["id", "Comment"], ["99", "text"], *NUMBERED],
        [["Comment"], ["text"], *ALONE],
        [["Their comment"], ALONE[0], ["text"], *ALONE],
        [["Sent as", "Their comment"], ["text", "fine"], *(["mail", text] for text in TEXTS)],
    ],
)
def test_a_cell_that_reads_text_is_no_header(table, rows):
    assert texts(table(rows), rows[0][-1]) == [row[-1] for row in rows[1:]]


def test_a_title_does_not_make_a_cell_the_header(table):
    path = table(
        [["Our tickets", ""], ["Sender", "Comment"], ["Ann", "text"], *(["Bo", own] for own in TEXTS)]
    )
    assert texts(path, "Comment") == ["text", *TEXTS]


def test_header_row(table):
    path = table([[], *([["Filter", "none"]] * 7), [], ["Ticket", "Comment"], *NUMBERED])
    with pytest.raises(InputError, match="`target_header_row`"):
        texts(path, "Comment", prefix="target_")
    assert texts(path, "Comment", header_row=10) == TEXTS
    for row in (9, 99):
        with pytest.raises(InputError, match=f"nothing in row {row}.*`header_row`"):
            opened(path, header_row=row)


def test_header_row_in_a_file_that_is_split(tmp_path, monkeypatch):
    monkeypatch.setattr("tfr_dist.data.files.pieces.PIECE_BYTES", 60)
    path = saved(tmp_path / "a.csv", '"unclosed, title\n' + written([["id", "text"], *NUMBERED]))
    assert len(opened(path, header_row=2).pieces) > 2
    assert texts(path, header_row=2) == TEXTS
    with pytest.raises(InputError, match="`header_row`"):
        opened(path)


def test_a_sheet_is_chosen_by_its_header(tmp_path):
    tickets = [["Ticket", "Comment"], *NUMBERED]
    fields = [["Field name", "Data type"], ["Comment", "Text"], ["Ticket", "Number"]]
    path = saved(tmp_path / "a.xlsx", workbook(Fields=fields, Tickets=tickets))
    with pytest.raises(InputError, match="several sheets"):
        opened(path)
    assert texts(path, "Comment", named=("comment",)) == TEXTS
    path = saved(tmp_path / "b.xlsx", workbook(Old=[["text"], ["gone"]], Tickets=tickets))
    assert texts(path, "Comment", named=("Comment",)) == TEXTS
    assert "the sheet 'Old' was read, not 'Tickets'" in opened(path).remarks[0]
    assert opened(path, sheet="Old").remarks == ()
    with pytest.raises(InputError, match=r"no column 'Comment'.*`sheet`"):
        texts(path, "Comment")


@pytest.mark.parametrize("ending", ["\r\n", "\n"])
@pytest.mark.parametrize("pasted", ["\nname\tvalue\nfoo\tbar", "\n1\tred\n2\tblue", "\na\tb" * 6])
@pytest.mark.parametrize("step", [1, -1])
def test_a_table_pasted_into_a_tsv_cell(tmp_path, ending, pasted, step):
    rows = [["id", "text"], *NUMBERED[:4], ["44", TEXTS[0] + pasted], *NUMBERED[4:]]
    content = written([row[::step] for row in rows], delimiter="\t", lineterminator=ending)
    path = saved(tmp_path / "a.tsv", content)
    assert texts(path) == [text for _, text in rows[1:]]
    if step == 1:  # else its lines do not fit the header
        (remark,) = opened(path).remarks
        assert re.search("line 6.*`quoting='none'`", remark)


def test_line_endings_tell_a_document_from_rows(tmp_path):
    rows = [["text"], *ALONE, ["\n".join(TEXTS[:3])]]
    assert len(texts(saved(tmp_path / "a.tsv", written(rows, delimiter="\t")))) == 13


def test_stray_quotes_in_a_later_file_are_remarked_on(tmp_path):
    odd = [*TEXTS[:4], f'"{TEXTS[4]}', *TEXTS[5:8], f'{TEXTS[8]} at 26"', *TEXTS[9:]]
    for name, own in (("a.tsv", TEXTS), ("b.tsv", odd)):
        saved(tmp_path / name, "id\ttext\n" + "".join(f"{at}\t{text}\n" for at, text in enumerate(own)))
    assert texts(tmp_path) == TEXTS + odd
    (remark,) = opened(tmp_path).remarks
    assert re.search(r"b\.tsv, line 6.*`quoting='double'`", remark)


@pytest.mark.parametrize("hint", [{"header": "yes"}, {"named": ("comment",)}, {"header_row": 1}])
def test_a_hint_makes_a_txt_file_a_table(tmp_path, hint):
    path = saved(tmp_path / "a.txt", written([["id", "Comment"], *NUMBERED]))
    assert texts(path, "Comment", **hint) == TEXTS
    assert opened(path, named=("text",)).bare


def test_a_header_alone_keeps_its_columns(table):
    rows = WholeRows(opened(table([["id", "text", "note"]])))
    assert rows.schema.names == ["id", "text", "note"]
    assert list(rows) == []


QUESTIONS = [{"from_name": name, "value": {"choices": ["a"]}} for name in ("topic", "mood")]


@pytest.mark.parametrize(
    "record",
    [
        {"text": "words", "label": [[0, 4, "X"]]},
        {"data": {"text": "words"}, "annotations": [{"result": QUESTIONS}]},
    ],
)
def test_labels_that_are_not_needed_do_not_block_reading(tmp_path, record):
    path = saved(tmp_path / "a.jsonl", json.dumps(record) + '\n{"text": "more", "label": ["b"]}')
    assert read(path, label_optional=True) == [("words", None), ("more", "b")]
    assert "unlabelled" in opened(path, label_optional=True).remarks[0]
    for parsing in ({}, {"label_optional": True, "named": ("Label",)}):
        with pytest.raises(InputError, match=r"several questions|a list or an object"):
            read(path, **parsing)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_fasttext_in_another_encoding(tmp_path, encoding):
    with pytest.raises(InputError, match=r"not utf-8 text.*`encoding`"):
        opened(saved(tmp_path / "ft.train", "__label__a café\n".encode(encoding)))


def test_documents_that_mention_the_mark_are_not_fasttext(tmp_path):
    documents = [f"{text}\n__label__x y" for text in TEXTS]
    for number, document in enumerate(documents):
        saved(tmp_path / f"{number}.txt", document)
    assert texts(tmp_path) == documents

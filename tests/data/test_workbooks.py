import datetime as dt
import io

import pytest
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow
from odf.text import P

from tests.data.saved import archive, opened, read, saved, workbook
from tfr_dist.errors import InputError

HEADER = ["id", "text", "label"]
BODY = [["007", "it leaks", 1], [], [123456789012345, 42, 2.5], ["12345678901234567890", "so slow", None]]
ROWS = [("007", "it leaks", "1"), ("123456789012345", "42", "2.5"), ("12345678901234567890", "so slow", None)]
NOTES = [[f"the kettle number {number} leaks a little", "ab"[number % 2]] for number in range(6)]


def old_workbook(rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("rows")
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def open_document(rows):
    book = OpenDocumentSpreadsheet()
    book.spreadsheet.addElement(sheet := Table(name="rows"))
    for cells in rows:
        sheet.addElement(row := TableRow())
        for value in cells or [None]:
            kind = (
                {"valuetype": "string"} if isinstance(value, str) else {"valuetype": "float", "value": value}
            )
            row.addElement(cell := TableCell(**({} if value is None else kind)))
            cell.addElement(P(text=value or ""))
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.xlsx", lambda rows: workbook(rows=rows)),
        ("a.XLSM", lambda rows: workbook(rows=rows)),
        ("a.zip", lambda rows: archive({"inner.xlsx": workbook(rows=rows)})),
        ("a.xls", old_workbook),
        ("a.ods", open_document),
    ],
)
def test_cells_stay_as_typed_under_a_title(tmp_path, name, make):
    assert read(saved(tmp_path / name, make([["Kettles"], [], HEADER, *BODY])), id="id") == ROWS


@pytest.mark.parametrize(
    ("above", "header"),
    [
        ([["Kettles"]], ["body", "topic"]),
        ([[], [None, "Kettles"], ["All of March"], []], ["body", "topic"]),
        ([["Exported", "today"]], ["text", "label", "note"]),
        ([["Kettles"], []], ["text"]),
        ([["All our kettles"], []], ["body"]),
        ([], ["body"]),
    ],
)
def test_the_header_is_found(tmp_path, above, header):
    rows = [row[: len(header)] for row in NOTES]
    path = saved(tmp_path / "a.xlsx", workbook(rows=[*above, header, [], *rows]))
    assert read(path, header[0], None) == [(row[0],) for row in NOTES]


def test_a_header_over_an_unnamed_index_is_no_title(tmp_path):
    rows = [[None, "body"], *([number, "fine"] for number in range(5))]
    assert len(read(saved(tmp_path / "a.xlsx", workbook(rows=rows)), "body", None)) == 5


def test_no_header(tmp_path):
    path = saved(tmp_path / "a.xlsx", workbook(rows=NOTES))
    with pytest.raises(InputError, match="`no_header`"):
        read(path)
    assert read(path, "1", "2", header="no") == list(map(tuple, NOTES))


def test_dates_and_truth(tmp_path):
    values = [dt.date(2024, 3, 1), dt.datetime(2024, 3, 1, 9, 5), dt.time(9, 5), True, 1.5e18]
    path = saved(tmp_path / "a.xlsx", workbook(rows=[["text"], *([value] for value in values)]))
    texts = ["2024-03-01", "2024-03-01 09:05:00", "09:05:00", "true", "1500000000000000000"]
    assert read(path, label=None) == [(text,) for text in texts]


def test_a_sheet_is_chosen_only_if_no_other_could_be_meant(tmp_path):
    table = [HEADER, *BODY]
    sheets = {"Notes": [["Read me"]], "Empty": [], "Old": [HEADER], "Train": table}
    assert read(saved(tmp_path / "a.xlsx", workbook(hidden=["Old"], **sheets)), id="id") == ROWS
    path = saved(tmp_path / "b.xlsx", workbook(Train=table, Test=table[:2]))
    with pytest.raises(InputError, match=r"several sheets: 'Train', 'Test'. Name one with `target_sheet`"):
        opened(path, prefix="target_")
    with pytest.raises(InputError, match=r"no sheet 'Dev'. Its sheets are: 'Train', 'Test'"):
        opened(path, sheet="Dev")
    assert read(path, id="id", sheet="test") == ROWS[:1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (workbook(rows=[]), "is empty"),
        (workbook(rows=[HEADER])[:-30], "damaged"),
        (archive({"a.csv": "text"}), "damaged"),
        (old_workbook([HEADER]), "old format"),
    ],
    ids=["empty", "cut short", "other zip", "renamed"],
)
def test_bad_workbooks(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"a\.xlsx.*{message}"):
        opened(saved(tmp_path / "a.xlsx", content))

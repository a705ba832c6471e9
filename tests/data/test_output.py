import csv
import datetime as dt
import gzip
import json
from decimal import Decimal

import fsspec
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tfr_dist.data.files.open import open_table
from tfr_dist.data.files.whole import WholeRows
from tfr_dist.data.files.write import check_output, check_room, write_table
from tfr_dist.data.files.xlsx import CELL_LETTERS, DropDown
from tfr_dist.errors import InputError

TABLE = pa.table(
    {"id": ["007", "a,b", "=1"], "prediction": ["-1", 'x"y', None], "confidence": [0.5, -1.0, 0.25]}
)
AS_CSV = b'id,prediction,confidence\n"007","-1",0.5\n"a,b","x""y",-1\n"\'=1",,0.25\n'


def test_csv_quotes_every_text_but_a_plain_header(tmp_path):
    path = tmp_path / "new[1]" / "a.CSV"
    assert write_table(str(path), [TABLE[:0], TABLE[:1], TABLE[1:]]) == 3
    assert path.read_bytes() == AS_CSV
    assert list(path.parent.iterdir()) == [path]


def test_compressed_to_a_url(tmp_path):
    write_table(f"memory://{tmp_path}/a.csv.gz", [TABLE])
    (content,) = fsspec.filesystem("memory").cat(f"{tmp_path}/*").values()
    assert gzip.decompress(content) == AS_CSV


def test_formulas_are_defused_and_numbers_are_not(tmp_path):
    formulas = ["=A1", "+x", "-1+2", "@a", "\ta", "\ra", "-1\n"]
    harmless = ["-1", "+1", "-0.5", "-1e-3", "007", "a=b", "", "a\nb"]
    write_table(str(tmp_path / "a.tsv"), [pa.table({"=h": formulas + harmless})])
    with (tmp_path / "a.tsv").open(newline="") as stream:
        cells = [cell for (cell,) in csv.reader(stream, delimiter="\t")]
    assert cells == ["'" + cell for cell in ["=h", *formulas]] + harmless


def test_lists_and_categories_in_csv(tmp_path):
    table = pa.table({"v": [[-0.5, 2.0]], "c": pa.array(["@a"]).dictionary_encode()})
    write_table(str(tmp_path / "a.csv"), [table])
    assert (tmp_path / "a.csv").read_text() == 'v,c\n"[-0.5, 2]","\'@a"\n'


def test_parquet_is_exact(tmp_path):
    write_table(str(tmp_path / "a.parquet"), [TABLE[:0], TABLE])
    assert pq.read_table(tmp_path / "a.parquet").equals(TABLE)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.jsonl", "a.xlsx"])
def test_failure_leaves_nothing(tmp_path, name):
    def tables():
        yield TABLE
        raise ConnectionError("not the destination's fault")

    with pytest.raises(ConnectionError):
        write_table(str(tmp_path / name), tables())
    assert not list(tmp_path.iterdir())


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    path = tmp_path / "a.csv"

    def tables():
        yield TABLE
        path.write_text("mine")

    with pytest.raises(InputError, match="already exists"):
        write_table(str(path), tables())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.csv", "already exists"), ("a.ods", "must end in"), ("a.csv/b.csv", "is a file")],
)
def test_check_output(tmp_path, name, message):
    (tmp_path / "a.csv").touch()
    with pytest.raises(InputError, match=message):
        check_output(str(tmp_path / name))


def test_no_formula_for_a_spreadsheet_that_splits_on_semicolons(tmp_path):
    formulas = ["hi;=1+1;", "a;+1+1", "a;@b", "a;-b;=c", 'a;"=1', "a\n=2+2\nb", "a\n- cmd|x", "a\r+SUM(A1)"]
    harmless = ["a; b", "fine ;-) yes", "1;-1;+2.5", "to do:\n- milk (2)\n@ann", "a = b"]
    write_table(str(tmp_path / "a.csv"), [pa.table({"id": range(13), "text": formulas + harmless})])
    with (tmp_path / "a.csv").open(newline="") as stream:
        cells = [cell for row in csv.reader(stream, delimiter=";") for cell in row]
        stream.seek(0)
        texts = [row["text"] for row in csv.DictReader(stream)]
    starts = [cell.rstrip('"') for cell in cells if cell.startswith(tuple("=+-@"))]
    assert starts == ["-) yes", "-1", "+2.5", "- milk (2)", "@ann"]
    assert [text.replace("'", "") for text in texts[:8]] == formulas
    assert texts[8:] == harmless


MANY_TYPES = pa.table(
    {
        "n": [7, 2**60],
        "x": pa.array([0.1, float("nan")], pa.float32()),
        "ok": [True, None],
        "day": [dt.date(2024, 2, 29), dt.date(1850, 1, 1)],
        "at": pa.array([dt.datetime(2024, 2, 29, 8, 30), None], pa.timestamp("s")),
        "price": [Decimal("1.50"), None],
        "tags": [["a,b", "é"], None],
        "meta": [{"score": float("inf")}, None],
        "raw": [b"\xff", None],
    }
)


def test_json_lines_keep_types(tmp_path):
    write_table(str(tmp_path / "a.jsonl.gz"), [MANY_TYPES])
    lines = gzip.decompress((tmp_path / "a.jsonl.gz").read_bytes()).splitlines()
    assert [list(json.loads(line).values()) for line in lines] == [
        [7, 0.1, True, "2024-02-29", "2024-02-29 08:30:00", 1.5, ["a,b", "é"], {"score": None}, "/w=="],
        [2**60, None, None, "1850-01-01", *[None] * 5],
    ]


def test_a_workbook_keeps_the_types_that_it_can_hold(tmp_path):
    write_table(str(tmp_path / "a.xlsx"), [MANY_TYPES])
    _, first, second = openpyxl.load_workbook(tmp_path / "a.xlsx").active.values
    assert first[:6] == (7, 0.1, True, dt.datetime(2024, 2, 29), dt.datetime(2024, 2, 29, 8, 30), 1.5)
    assert first[6:] == ('["a,b", "é"]', '{"score": null}', "/w==")
    assert second[:4] == (str(2**60), None, None, "1850-01-01")


@pytest.mark.parametrize(
    ("ending", "names"),
    [
        *((ending, ["", "a", "a", "a.1", "b;c"]) for ending in ("csv", "xlsx")),
        *((ending, ["column 1", "a", "a.2", "a.1", "b;c"]) for ending in ("jsonl", "parquet")),
    ],
)
def test_blank_and_repeated_names_lose_no_column(tmp_path, ending, names):
    location = str(tmp_path / f"a.{ending}")
    write_table(location, [pa.table([[cell] for cell in "vwxyz"], ["", "a", "a", "a.1", "b;c"])])
    found = WholeRows(open_table(location)).take(1)
    assert found.column_names == names
    assert [column[0].as_py() for column in found.columns] == list("vwxyz")


def test_a_workbook_offers_any_classes_and_holds_no_formula(tmp_path):
    choices = ['say "hi", twice', "=1", "007", *(f"class {number}" for number in range(300))]
    table = pa.table({"text": ["=1+1", "{=A1}", "http://a.example " * 30], "label": pa.nulls(3)})
    write_table(f"memory://{tmp_path}/a.xlsx", [table], drop_down=DropDown("label", choices))
    with fsspec.open(f"memory://{tmp_path}/a.xlsx") as stream:
        sheet, listing = openpyxl.load_workbook(stream).worksheets
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [
        (text, "s") for text in table["text"].to_pylist()
    ]
    (rule,) = sheet.data_validations.dataValidation
    assert (str(rule.sqref), rule.formula1) == ("B2:B4", "choices!$A$1:$A$303")
    assert not rule.showErrorMessage
    assert [(cell.value, cell.data_type) for cell in listing["A"]] == [(choice, "s") for choice in choices]
    assert sheet["A4"].alignment.wrap_text
    assert sheet.column_dimensions["B"].width < sheet.column_dimensions["A"].width < 100
    assert sheet.column_dimensions["B"].number_format == "@"
    assert list(open_table(f"memory://{tmp_path}/a.xlsx").columns) == ["text", "label"]


def test_a_cell_too_long_for_a_sheet_is_refused_or_reported(tmp_path):
    location, table = str(tmp_path / "a.xlsx"), pa.table({"text": ["x" * CELL_LETTERS, "😀" * 20_000]})
    with pytest.raises(InputError, match=r"row 2, column 'text'.*32,767"):
        write_table(location, [table])
    warnings = []
    write_table(location, [table], warn=warnings.append)
    assert len(warnings) == 1
    assert "1, the first in row 2, column 'text'" in warnings[0]
    kept = WholeRows(open_table(location)).take(2)["text"].to_pylist()
    assert kept == ["x" * CELL_LETTERS, "😀" * (CELL_LETTERS // 2)]


@pytest.mark.parametrize("text", ["_x0041_x0042_", "_x0041\x01"])
def test_codes_that_a_sheet_would_garble_are_refused_or_reported(tmp_path, text):
    location, warnings = str(tmp_path / "a.xlsx"), []
    with pytest.raises(InputError, match=r"row 1.*side by side"):
        write_table(location, [pa.table({"text": [text]})])
    write_table(location, [pa.table({"text": [text]})], warn=warnings.append)
    assert len(warnings) == 1
    assert WholeRows(open_table(location)).take(1)["text"][0].as_py().replace(" ", "") == text


def test_more_rows_than_a_sheet_holds(tmp_path):
    location = str(tmp_path / "a.XLSX")
    check_room(location, 2**20 - 1, 2**14)
    check_room(str(tmp_path / "a.csv"), 2**30)
    with pytest.raises(InputError, match="1,048,575 rows"):
        check_room(location, 2**20)
    with pytest.raises(InputError, match="16,384 columns"):
        check_room(location, 1, 2**14 + 1)
    with pytest.raises(InputError, match="1,048,575 rows"):
        write_table(location, [pa.table({"a": pa.nulls(1)}), pa.table({"a": pa.nulls(2**20 - 1)})])
    assert not list(tmp_path.iterdir())


PIECES = [*"a0 é\"'=<&;\t\r\n\0\x01\x0b\uffff😀", "_x0041_", "_x000D_", "_", "<r>", "</r>", "007", "1e5"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join)


@pytest.mark.parametrize("ending", ["xlsx", "jsonl"])
@settings(derandomize=True, deadline=None, max_examples=6, database=None)
@given(texts=st.lists(TEXTS, min_size=60, max_size=60))
@example(texts=["_x0041__x0042_", " \0 ", "<r>a</r>", "<r><</r>"])
def test_any_text_reads_back(tmp_path_factory, ending, texts):
    location = str(tmp_path_factory.mktemp("out") / f"a.{ending}")
    table = pa.table({"id": [f"0{row}" for row in range(len(texts))], "text": texts})
    write_table(location, [table])
    assert pa.concat_tables(WholeRows(open_table(location))).to_pydict() == table.to_pydict()

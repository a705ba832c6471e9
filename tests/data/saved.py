"""Files as other programs save them, and what is read from them."""

import csv
import io
import json
import pickle
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow
from odf.text import P

from tfr_dist.data.files.file import Parsing
from tfr_dist.data.files.open import open_table
from tfr_dist.data.table import Request
from tfr_dist.numerics.arrays import to_dense

PIECE_BYTES = "tfr_dist.data.files.open.PIECE_BYTES"


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def opened(path, **parsing):
    return open_table(str(path), Parsing(**parsing))


def rows_of(table, text="text", label="label", id=None, vectors=()):
    """Each row's id, text, vector and label, of those named. The pieces are pickled, as for a worker."""
    for option, name in {"text": text, "label": label, "id": id}.items():
        if name:
            table.require(name, option)
    request = Request((text,) if text else (), (vectors,) if vectors else (), id, label)
    rows = []
    for piece in pickle.loads(pickle.dumps(table.pieces)):
        for batch in piece.batches(request):
            matrix = pa.array(to_dense(batch.vectors[vectors]).tolist()) if vectors else None
            columns = batch.ids, batch.texts.get(text), matrix, batch.labels
            rows += zip(*(own.to_pylist() for own in columns if own is not None), strict=True)
    return rows


def read(path, text="text", label="label", id=None, **parsing):
    return rows_of(opened(path, **parsing), text, label, id)


def joined(rows, separator="\t"):
    """With no quoting at all."""
    return "".join(separator.join(row) + "\n" for row in rows)


def written(rows, **options):
    csv.writer(content := io.StringIO(), **options).writerows(rows)
    return content.getvalue()


def json_lines(records):
    return "\n".join(map(json.dumps, records))


def archive(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in members.items():
            packed.writestr(name, content)
    return buffer.getvalue()


def parquet(table=None, **columns):
    pq.write_table(pa.table(columns) if table is None else table, buffer := io.BytesIO())
    return buffer.getvalue()


def npz(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def workbook(hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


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

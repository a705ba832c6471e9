"""Files as other programs save them, and what is read from them."""

import io
import pickle
import zipfile

import openpyxl

from tfr_dist.data.files.parsing import Parsing
from tfr_dist.data.files.pieces import open_table
from tfr_dist.data.table import Request


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def opened(path, **parsing):
    return open_table(str(path), parsing=Parsing(**parsing))


def read(path, text="text", label="label", id=None, **parsing):
    """Each row's id, text and label, of those that are named. The pieces are pickled, as for a worker."""
    table = opened(path, **parsing)
    for option, name in {"text": text, "label": label, "id": id}.items():
        if name:
            table.require(name, option)
    rows = []
    for piece in pickle.loads(pickle.dumps(table.pieces)):
        for batch in piece.batches(Request(texts=(text,), id=id, label=label)):
            columns = [own for own in (batch.ids, batch.texts[text], batch.labels) if own is not None]
            rows += zip(*(own.to_pylist() for own in columns), strict=True)
    return rows


def archive(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in members.items():
            packed.writestr(name, content)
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

"""The svmlight format: `label index:value ...` on each line. Index i is column i, in every file."""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
from scipy import sparse

from tfr_dist.data.files.columns import matrix_preview, matrix_to_batch
from tfr_dist.data.files.file import File
from tfr_dist.data.files.kinds import Preview
from tfr_dist.data.files.limits import chunked, first_rows
from tfr_dist.data.files.place import Place
from tfr_dist.data.table import Batch, Request
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Matrix

_NUMERIC_LABEL = re.compile(r"[-+.\deE]*")
_FIRST_PAIR = re.compile(r"(qid:\d+\s+)?\d+:[-+.\deE]+(\s|$)")


class _Row(NamedTuple):
    line: int
    label: str
    pairs: str


def recognises(file: File) -> bool:
    """These files are usually published without an ending."""
    try:
        head = _head(file)
    except InputError:
        return False
    return any(row.pairs for row in head) and all(
        _NUMERIC_LABEL.fullmatch(row.label) and (not row.pairs or _FIRST_PAIR.match(row.pairs))
        for row in head
    )


def preview(file: File) -> Preview:
    return matrix_preview(labelled=True, has_table=True) if _head(file) else Preview({}, has_table=False)


def batches(file: File, request: Request) -> Iterator[Batch]:
    done = 0
    for chunk in chunked(_rows(file), lambda row: len(row.pairs)):
        labels = pa.array([row.label for row in chunk], pa.string())
        yield matrix_to_batch(_matrix(chunk, file), labels, request, Place(file.name, done))
        done += len(chunk)


def _head(file: File) -> list[_Row]:
    return first_rows(_rows(file), lambda row: len(row.pairs))


def _rows(file: File) -> Iterator[_Row]:
    for number, line in enumerate(file.lines(), start=1):
        content = line.partition("#")[0].strip()
        if content:
            first = content.split(maxsplit=1)[0]
            label = "" if ":" in first else first
            yield _Row(number, label, content[len(label) :].lstrip())


def _matrix(rows: list[_Row], file: File) -> Matrix:
    from sklearn.datasets import load_svmlight_file  # slow to import, and no other format needs it

    # The loader would turn labels into floats, so it is given a stand-in.
    text = "".join(f"0 {row.pairs}\n" for row in rows)
    try:
        return sparse.csr_array(load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)[0])
    except (ValueError, OverflowError) as error:
        if len(rows) > 1:  # the loader does not say which line is at fault
            _matrix(rows[: len(rows) // 2], file)
            _matrix(rows[len(rows) // 2 :], file)
        raise InputError(
            f"{file.name}, line {rows[0].line}: expected `label index:value ...` with rising indices "
            f"({str(error)[:120]})."
        ) from error

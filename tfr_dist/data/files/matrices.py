"""The formats that hold one matrix and perhaps labels: NumPy archives and svmlight."""

import io
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from tokenize import TokenError
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile
from scipy import sparse

from tfr_dist.data.files.columns import LABEL_COLUMN, Place, Preview, require_finite_cells, to_batch
from tfr_dist.data.files.file import File, require_modest
from tfr_dist.data.files.header import CHUNK_BYTES, chunked, first_rows
from tfr_dist.data.table import BATCH_ROWS, MATRIX_COLUMN, Batch, ColumnNames, Request, listed
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, Matrix

_NUMERIC_LABEL = re.compile(r"[-+.\deE]*")
_FIRST_PAIR = re.compile(r"(qid:\d+\s+)?\d+:[-+.\deE]+(\s|$)")
_UNLABELLED = Preview({MATRIX_COLUMN: "vector"}, has_rows=True)
_LABELLED = Preview({MATRIX_COLUMN: "vector", LABEL_COLUMN: "text"}, has_rows=True)


def preview_npz(file: File) -> Preview:
    with _archive(file) as (_, keys):
        return _UNLABELLED if keys.find("y") is None else _LABELLED


def npz_batches(file: File, request: Request) -> Iterator[Batch]:
    with _archive(file) as (archive, keys), ExitStack() as stack:
        assert archive.zip
        x, y = (None if at is None else archive.zip.namelist()[at] for at in map(keys.find, ("X", "y")))
        if x is None:
            shape, dtype = (matrix := _sparse(archive, file)).shape, matrix.dtype
        else:
            shape, dtype, matrix = _dense(stream := stack.enter_context(archive.zip.open(x)))
        if len(shape) != 2 or shape[1] <= 0 or dtype.kind not in "biuf":
            raise InputError(
                f"{file.name}: X is {dtype} of shape {shape}. "
                "It must be a matrix of real numbers, with one row for each sample."
            )
        (rows, width), labels = shape, None if y is None else np.asarray(archive[y])
        if labels is not None:
            if labels.shape not in ((rows,), (rows, 1), (1, rows)):
                raise InputError(f"{file.name}: y has shape {labels.shape}, but X needs {rows} labels.")
            labels = labels.ravel().astype(labels.dtype.newbyteorder("="), copy=False)
        entries = rows * width if matrix is None else matrix.size
        step = max(1, min(BATCH_ROWS, CHUNK_BYTES * rows // max(1, 8 * entries)))
        for start in range(0, rows, step):
            if matrix is None:
                height = min(step, rows - start)
                part = np.frombuffer(stream.read(height * width * dtype.itemsize), dtype).reshape(
                    height, width
                )
            else:
                part = matrix[start : start + step]
            part = part.astype(np.float32 if dtype.char == "f" else np.float64)
            own = None if labels is None else pa.array(labels[start : start + step])
            yield _to_batch(part, own, request, Place(file.name, start))


@contextmanager
def _archive(file: File) -> Iterator[tuple[NpzFile, ColumnNames]]:
    with file.open_bytes(seekable=True) as stream:
        try:
            archive = NpzFile(stream, allow_pickle=False)
            keys = ColumnNames(archive.files, file.name)
            if keys.find("X") is None and keys.find("format") is None:
                raise InputError(
                    f"{file.name} has the keys {listed(keys.names)}. Save it with "
                    "numpy.savez(path, X=..., y=...) or scipy.sparse.save_npz."
                )
            _require_modest(archive, file)
            yield archive, keys
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, RuntimeError, SyntaxError, TokenError) as error:
            if "Object arrays" in str(error):
                raise InputError(
                    f"{file.name} holds pickled objects, which are unsafe to load. Save numbers or "
                    "strings, such as y.astype(str); for a sparse X use scipy.sparse.save_npz."
                ) from error
            raise file.damaged(error) from error


def _require_modest(archive: NpzFile, file: File, more: int = 0) -> None:
    assert archive.zip
    members = archive.zip.infolist()
    unpacked, packed = sum(own.file_size for own in members), sum(own.compress_size for own in members)
    require_modest(
        unpacked + more, packed, file.name, "save it without compression, and a sparse matrix as CSR"
    )


def _sparse(archive: NpzFile, file: File) -> Matrix:
    # As CSR, even an empty row takes room.
    _require_modest(archive, file, 8 * int(archive["shape"][0]))
    with file.open_bytes(seekable=True) as stream:
        loaded = sparse.load_npz(stream)
    if hasattr(loaded, "check_format"):  # converting trusts the indices
        loaded.check_format()
    return sparse.csr_array(loaded)


def _dense(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype, Array | None]:
    """Its shape and type. The array itself is loaded only if its rows cannot be streamed."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, by_columns, dtype = read_header(stream)
    if not (by_columns or dtype.hasobject):
        return shape, dtype, None
    stream.seek(0)
    return shape, dtype, npy.read_array(stream)


class _Row(NamedTuple):
    """A line of svmlight: `label index:value ...`. Index i is column i, in every file."""

    line: int
    label: str
    pairs: str


def is_svmlight(file: File) -> bool:
    """By content, since these files are usually published without an ending."""
    try:
        head = _head(file)
    except InputError:
        return False
    return any(row.pairs for row in head) and all(
        _NUMERIC_LABEL.fullmatch(row.label) and (not row.pairs or _FIRST_PAIR.match(row.pairs))
        for row in head
    )


def preview_svmlight(file: File) -> Preview:
    return _LABELLED if _head(file) else Preview({}, has_rows=False)


def svmlight_batches(file: File, request: Request) -> Iterator[Batch]:
    done = 0
    for chunk in chunked(_rows(file), lambda row: len(row.pairs)):
        labels = pa.array([row.label for row in chunk], pa.string())
        yield _to_batch(_parsed(chunk, file), labels, request, Place(file.name, done))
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


def _parsed(rows: list[_Row], file: File) -> Matrix:
    from sklearn.datasets import load_svmlight_file  # slow to import, and no other format needs it

    # The loader would turn labels into floats, so it is given a stand-in.
    text = "".join(f"0 {row.pairs}\n" for row in rows)
    try:
        return sparse.csr_array(load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)[0])
    except (ValueError, OverflowError) as error:
        if len(rows) > 1:  # the loader does not say which line is at fault
            _parsed(rows[: len(rows) // 2], file)
            _parsed(rows[len(rows) // 2 :], file)
        raise InputError(
            f"{file.name}, line {rows[0].line}: expected `label index:value ...` with rising indices "
            f"({str(error)[:120]})."
        ) from error


def _to_batch(matrix: Matrix, labels: pa.Array | None, request: Request, place: Place) -> Batch:
    table = pa.table({MATRIX_COLUMN: pa.nulls(matrix.shape[0])})
    if labels is not None:
        table = table.append_column(LABEL_COLUMN, labels)
    names = ColumnNames(table.column_names, place.where)
    as_matrix = {name for name, own in names.positions(request).items() if own == [0]}
    if as_matrix & {*request.texts, request.id, request.label} or any(
        len(group) != 1 or group[0] not in as_matrix for group in request.vectors
    ):
        raise InputError(f"{place.where} holds a matrix: use {MATRIX_COLUMN!r}, on its own, as the vectors.")
    require_finite_cells(matrix, MATRIX_COLUMN, place)
    batch = to_batch(table, replace(request, vectors=()), place.where, place.first_row)
    return replace(batch, vectors=dict.fromkeys(request.vectors, matrix))

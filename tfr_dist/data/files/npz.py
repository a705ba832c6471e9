"""NumPy archives: a dense `X` or a matrix from `scipy.sparse.save_npz`, and optionally `y`."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError

import numpy as np
import pyarrow as pa
from scipy import sparse

from tfr_dist.data.files.columns import matrix_preview, matrix_to_batch
from tfr_dist.data.files.file import File
from tfr_dist.data.files.kinds import Preview
from tfr_dist.data.files.limits import CHUNK_BYTES
from tfr_dist.data.files.place import Place
from tfr_dist.data.table import BATCH_ROWS, Batch, ColumnNames, Request, listed
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, Matrix


class _StoredArray:
    """An array in the archive, read a part at a time, which `numpy.load` cannot do."""

    def __init__(self, archive: zipfile.ZipFile, member: str, where: str) -> None:
        self._stream = archive.open(member)
        formats = np.lib.format
        is_first_version = formats.read_magic(self._stream) == (1, 0)
        read_header = formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
        self.shape, self.by_column, self.dtype = read_header(self._stream)
        if self.dtype.hasobject:
            raise InputError(
                f"{where}: {member.removesuffix('.npy')} holds pickled objects, which are unsafe to load. "
                "Save numbers or strings, such as y.astype(str); for a sparse X use scipy.sparse.save_npz."
            )

    def take(self, count: int) -> Array:
        values = np.frombuffer(self._stream.read(count * self.dtype.itemsize), self.dtype, count)
        return values.astype(self.dtype.newbyteorder("="))

    def whole(self) -> Array:
        return self.take(math.prod(self.shape)).reshape(self.shape, order="F" if self.by_column else "C")


class _Archive:
    def __init__(self, archive: zipfile.ZipFile, where: str) -> None:
        self._archive = archive
        self._keys = ColumnNames((name.removesuffix(".npy") for name in archive.namelist()), where)
        self._where = where
        self.is_dense = self.has("X")
        if not (self.is_dense or self.has("format")):
            raise InputError(
                f"{where} has the keys {listed(self._keys.names)}. Save it with "
                "numpy.savez(path, X=..., y=...) or scipy.sparse.save_npz."
            )
        values = self.array("X" if self.is_dense else "data")
        self.shape = values.shape if self.is_dense else tuple(self.array("shape").whole().tolist())
        if len(self.shape) != 2 or self.shape[1] == 0 or values.dtype.kind not in "biuf":
            raise InputError(
                f"{where}: X is {values.dtype} of shape {self.shape}. "
                "It must be a matrix of real numbers, with one row for each sample."
            )

    def has(self, key: str) -> bool:
        return self._keys.find(key) is not None

    def array(self, key: str) -> _StoredArray:
        return _StoredArray(self._archive, self._archive.namelist()[self._keys.require(key)], self._where)

    def labels(self) -> _StoredArray | None:
        if not self.has("y"):
            return None
        labels, rows = self.array("y"), self.shape[0]
        if labels.shape not in ((rows,), (rows, 1), (1, rows)):
            raise InputError(f"{self._where}: y has shape {labels.shape}, but X needs {rows} labels.")
        return labels


def preview(file: File) -> Preview:
    with _opened(file) as archive:
        return matrix_preview(labelled=archive.labels() is not None, has_table=archive.shape[0] > 0)


def batches(file: File, request: Request) -> Iterator[Batch]:
    with _opened(file) as archive:
        labels = archive.labels()
        done = 0
        for matrix in _dense_rows(archive) if archive.is_dense else _sparse_rows(archive, file):
            size = matrix.shape[0]
            floats = matrix.astype(np.float32 if matrix.dtype == np.float32 else np.float64, copy=False)
            row_labels = None if labels is None else pa.array(labels.take(size))
            yield matrix_to_batch(floats, row_labels, request, Place(file.name, done))
            done += size


@contextmanager
def _opened(file: File) -> Iterator[_Archive]:
    with file.open_seekable() as stream:
        try:
            yield _Archive(zipfile.ZipFile(stream), file.name)
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, RuntimeError, SyntaxError, TokenError) as error:
            raise file.damaged(error) from error


def _dense_rows(archive: _Archive) -> Iterator[Array]:
    stored = archive.array("X")
    rows, width = archive.shape
    step = max(1, min(BATCH_ROWS, CHUNK_BYTES // (8 * width)))
    whole = stored.whole() if stored.by_column else None
    for start in range(0, rows, step):
        size = min(step, rows - start)
        yield stored.take(size * width).reshape(size, width) if whole is None else whole[start : start + size]


def _sparse_rows(archive: _Archive, file: File) -> Iterator[Matrix]:
    if archive.array("format").whole().astype(str) != "csr":  # no other layout can be read row by row
        with file.open_seekable() as stream:
            loaded = sparse.load_npz(stream)
        if hasattr(loaded, "check_format"):
            loaded.check_format()
        whole = sparse.csr_array(loaded)
        yield from (whole[start:stop] for start, stop in _row_ranges(whole.indptr))
        return
    offsets, values, indices = (
        archive.array("indptr").whole(),
        archive.array("data"),
        archive.array("indices"),
    )
    if len(offsets) != archive.shape[0] + 1 or (np.diff(offsets) < 0).any():
        raise file.damaged("its row offsets do not match its shape")
    for start, stop in _row_ranges(offsets):
        count = int(offsets[stop] - offsets[start])
        matrix = sparse.csr_array(
            (values.take(count), indices.take(count), offsets[start : stop + 1] - offsets[start]),
            shape=(stop - start, archive.shape[1]),
        )
        matrix.check_format()
        yield matrix


def _row_ranges(offsets: Array) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(offsets) - 1:
        ahead = offsets[start : start + BATCH_ROWS + 1] - offsets[start]
        stop = start + max(1, int(np.searchsorted(ahead, CHUNK_BYTES // 12, "right")) - 1)
        yield start, stop
        start = stop

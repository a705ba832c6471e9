"""Small files that stand for huge ones are refused within 2 GiB of memory."""

import gzip
import io
import random
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pytest
from scipy import sparse

from tests.data.saved import archive, read, saved, workbook
from tfr_dist.data.files.open import open_table
from tfr_dist.data.table import MATRIX_COLUMN, Request
from tfr_dist.errors import InputError

CAPPED_READ = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
from tfr_dist.data.files.open import open_table
from tfr_dist.data.table import Request
from tfr_dist.errors import InputError
try:
    for batch in open_table(sys.argv[1]).batches(Request(texts=("text",))):
        pass
except InputError as error:
    print(error)
"""
BLOCK = b"the same words on every line of it\n" * 2**15


@pytest.mark.parametrize("ending", ["gz", "zip"])
def test_only_a_file_that_is_both_large_and_repetitive_is_refused(tmp_path, monkeypatch, ending):
    def pack(body):
        content = b"text\n" + body
        packed = gzip.compress(content, 6) if ending == "gz" else archive({"a.csv": content})
        return saved(tmp_path / f"a.csv.{ending}", packed)

    repetitive = (b"x" * 4095 + b"\n") * 1024
    assert len(read(pack(repetitive), label=None)) == 1024
    monkeypatch.setattr("tfr_dist.data.files.file.UNPACKED_BYTES", 2**20)
    with pytest.raises(InputError, match="unpacks to over"):
        read(pack(repetitive), label=None)
    assert len(read(pack(random.Random(0).randbytes(2**20).hex("\n", 1024).encode()), label=None)) == 1024


def with_huge_member(start, name):
    buffer = io.BytesIO(start)
    with (
        zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED) as packed,
        packed.open(name, "w", force_zip64=True) as member,
    ):
        for _ in range(1000):
            member.write(BLOCK)
    return buffer.getvalue()


def with_far_cell(address):
    book = openpyxl.Workbook()
    book.active["A1"], book.active[address] = "text", "stray"
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def with_repeated_cell():
    cell = '<table:table-cell office:value-type="float" office:value="1" table:number-columns-repeated="90"/>'
    row = f'<table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row>'
    return archive(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f'<table:table table:name="rows">{row}</table:table>',
        }
    )


HUGE = {
    "a.csv.gz": (lambda: gzip.compress(b"text\n") + gzip.compress(BLOCK) * 4000, "unpacks to over 1 GiB"),
    "a.zip": (lambda: with_huge_member(b"", "a.txt"), "unpacks to over 1 GiB"),
    "a.xlsx": (lambda: with_huge_member(workbook(rows=[["text"]]), "xl/more.xml"), "unpacks to over 1 GiB"),
    "corner.xlsx": (lambda: with_far_cell("XFD1048576"), "stray cells"),
    "far.xlsx": (lambda: with_far_cell("CA1000000"), "stray cells"),
    "a.ods": (with_repeated_cell, "over 1 GiB of memory"),
    "a.json": (lambda: '[{"a":' * 10**7, "nested over 100 deep"),
    "a.jsonl": (lambda: '{"a":' * 10**7, "nested over 100 deep"),
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize("name", HUGE)
def test_refused_under_a_memory_cap(tmp_path, name):
    make, message = HUGE[name]
    command = [sys.executable, "-c", CAPPED_READ, saved(tmp_path / name, make())]
    assert message in subprocess.run(command, capture_output=True, text=True, check=True).stdout


MATRIX = Request(vectors=((MATRIX_COLUMN,),))


@pytest.mark.parametrize("key", ["X", "y"])
def test_an_npz_that_unpacks_to_far_more_is_refused_unread(key, tmp_path, monkeypatch):
    monkeypatch.setattr("tfr_dist.data.files.file.UNPACKED_BYTES", 2**20)
    arrays = {"X": np.eye(2), "y": [0, 1]} | {
        key: np.zeros((2, 2**17)) if key == "X" else np.zeros(2, "U200000")
    }
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=r"unpacks to over .* without compression"):
        open_table(str(tmp_path / "a.npz"))
    np.savez(tmp_path / "a.npz", **arrays)
    assert sum(batch.size for batch in open_table(str(tmp_path / "a.npz")).batches(MATRIX)) == 2


def test_so_is_a_sparse_matrix_of_countless_empty_rows(tmp_path):
    sparse.save_npz(tmp_path / "a.npz", sparse.coo_array(([1.0], ([0], [0])), shape=(10**12, 5)))
    with pytest.raises(InputError, match="unpacks to over"):
        next(open_table(str(tmp_path / "a.npz")).batches(MATRIX))


@pytest.mark.parametrize("order", "CF")
def test_a_dense_npz_is_streamed_unless_it_is_stored_by_columns(order, tmp_path, monkeypatch):
    monkeypatch.setattr("tfr_dist.data.files.matrices.CHUNK_BYTES", 2**16)
    monkeypatch.setattr("tfr_dist.data.files.open.BATCH_BYTES", 2**16)
    matrix = np.arange(2**20, dtype=">f8").reshape(-1, 256).copy(order)
    np.savez(tmp_path / "a.npz", X=matrix)
    table, done = open_table(str(tmp_path / "a.npz")), 0
    tracemalloc.start()
    try:
        for batch in table.batches(MATRIX):
            assert (batch.column((MATRIX_COLUMN,)) == matrix[done : done + batch.size]).all()
            done += batch.size
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert done == len(matrix)
    assert order == "F" or peak < matrix.nbytes / 4

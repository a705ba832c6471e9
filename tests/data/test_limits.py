"""Small files that stand for huge ones are refused within 2 GiB of memory."""

import gzip
import io
import random
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from tests.data.saved import archive, read, saved, workbook
from tfr_dist.errors import InputError

CAPPED_READ = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
from tfr_dist.data.files import open_table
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
    monkeypatch.setattr("tfr_dist.data.files.packed.UNPACKED_BYTES", 2**20)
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

import csv
import gzip

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tfr_dist.data.files.output import check_output, write_table
from tfr_dist.errors import InputError

TABLE = pa.table(
    {"id": ["007", "a,b", "=1"], "prediction": ["-1", 'x"y', None], "confidence": [0.5, -1.0, 0.25]}
)
AS_CSV = b'id,prediction,confidence\n007,-1,0.5\n"a,b","x""y",-1\n\'=1,,0.25\n'


def test_csv_quotes_only_where_needed(tmp_path):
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
    assert (tmp_path / "a.csv").read_text() == 'v,c\n"[-0.5, 2]",\'@a\n'


def test_parquet_is_exact(tmp_path):
    write_table(str(tmp_path / "a.parquet"), [TABLE[:0], TABLE])
    assert pq.read_table(tmp_path / "a.parquet").equals(TABLE)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet"])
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
    [("a.csv", "already exists"), ("a.xlsx", "must end in"), ("a.csv/b.csv", "is a file")],
)
def test_check_output(tmp_path, name, message):
    (tmp_path / "a.csv").touch()
    with pytest.raises(InputError, match=message):
        check_output(str(tmp_path / name))

"""Time and peak memory of reading each format at two sizes, beside pandas on the same files."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from pipelines.markdown import print_header, print_row
from pipelines.measure import Measurement, measure
from pipelines.timings.harness import in_turns
from tfr_dist.data.files.write import write_table
from tfr_dist.data.table import BATCH_ROWS

GROWTH = 10
WORDS_A_ROW = 40
# By ending: how pandas reads it, and its rows as a multiple of a workbook's.
FORMATS = {
    "xlsx": ("read_excel(path, engine='calamine', dtype=str)", 1),
    "json": ("read_json(path, dtype=False)", 5),
    "csv": ("read_csv(path, dtype=str)", 10),
    "tsv": ("read_csv(path, dtype=str, sep='\\t')", 10),
}
OURS = """
from tfr_dist.data.files.open import open_table
from tfr_dist.data.table import Request
rows = sum(batch.size for batch in open_table(path).batches(Request(("text",), id="id", label="label")))
"""


def tables(rows: int) -> Iterator[pa.Table]:
    rng = np.random.default_rng(0)
    words = np.array(["".join(letters) for letters in rng.choice(list("etaoinshrdlu"), (20_000, 5))])
    for start in range(0, rows, BATCH_ROWS):
        numbers = range(start, min(start + BATCH_ROWS, rows))
        texts = [" ".join(own) for own in rng.choice(words, (len(numbers), WORDS_A_ROW)).tolist()]
        ids, labels = [f"{row:08}" for row in numbers], [f"class {row % 5}" for row in numbers]
        yield pa.table({"id": ids, "text": texts, "label": labels})


def save(path: Path, rows: int) -> None:
    if path.suffix != ".json":
        write_table(str(path), tables(rows))
        return
    write_table(str(lines := path.with_suffix(".jsonl")), tables(rows))
    with lines.open() as records, path.open("w") as array:
        array.writelines(("," if row else "[") + record for row, record in enumerate(records))
        array.write("]")
    lines.unlink()


def read(code: str, path: Path, rows: int) -> Measurement:
    """A reader that loses rows fails, so that it cannot look quick."""
    return measure([sys.executable, "-c", f"path = {str(path)!r}\n{code}\nassert rows == {rows}, rows"])


def print_formats(repeats: int, workbook_rows: int = 100_000) -> None:
    print("Each figure is of a whole process. The files of one row show what starting up costs.\n")
    print_header("Format", "Rows", "File, MB", "Seconds", "Peak MB", "pandas, seconds", "pandas, peak MB")
    for ending, (call, multiple) in FORMATS.items():
        most = workbook_rows * multiple
        for rows in (1, max(1, most // GROWTH), most):
            with TemporaryDirectory() as folder:
                save(path := Path(folder, f"rows.{ending}"), rows)
                cells = [ending, f"{rows:,}", f"{path.stat().st_size / 1e6:.1f}"]
                codes = OURS, f"import pandas\nrows = len(pandas.{call})"
                for cost in in_turns(repeats, *(partial(read, code, path, rows) for code in codes)):
                    cells += [f"{cost.seconds:.1f}", f"{cost.peak_bytes / 1e6:.0f}"]
            print_row(*cells)

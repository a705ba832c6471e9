"""What identifies a row: its id, and a digest of its content, whatever the typography of its text."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count, pairwise
from operator import ne
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import regex
from scipy import sparse

from tfr_dist.data.table import Batch
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array

PLAIN = {
    **dict.fromkeys("\u2018\u2019\u201a\u201b\u2039\u203a\u2032\u2035\u02b9\u02bc\u00b4", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb\u2033\u2036\u02ba", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212\u2043", "-"),
    **dict.fromkeys("\u0085\u2028\u2029", "\n"),
    "\u1680": " ",  # the one space that NFKC leaves
    "\u2044": "/",
    "\u2122": "(TM)",  # NFKC would join it to the name before it
}
# The second kind is invisible: zero-width spaces and joiners, soft hyphens, marks of direction and the like.
VARIANT = regex.compile(rf"[{''.join(PLAIN)}\p{{Default_Ignorable_Code_Point}}]")

# Without an exponent: a spreadsheet's 1E+11 is rounded, and may equal another row's id.
NUMBER = re.compile(r"\+?(-?)0*(\d+)(?:\.(\d*?)0*)?")
ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+")
GUARD = re.compile(r"^'|(?<=[;,\t\r\n])'(?=\"*[-=+@])")


BLANK = 0  # the digest of a document with nothing in it


def normalised(document: str) -> str:
    """In Unicode's NFKC, with plain quotes, dashes and line ends, and nothing invisible."""
    if not document.isascii():
        # NFKC takes some of the variants apart, and makes others.
        plain = _plain(document)
        document = (
            plain
            if unicodedata.is_normalized("NFKC", plain)
            else _plain(unicodedata.normalize("NFKC", plain))
        )
    return document.replace("\r\n", "\n").replace("\r", "\n") if "\r" in document else document


def _plain(document: str) -> str:
    return VARIANT.sub(lambda found: PLAIN.get(found[0], ""), document)


def identified(batch: Batch) -> tuple[list[list[str]], Array, Array]:
    """Its normalised documents by column, the digests of those, and the digests of the rows as typed."""
    typed = [column.to_pylist() for column in batch.texts.values()]
    texts, verbatim = [list(map(normalised, own)) for own in typed], row_digests(batch, typed)
    digests = verbatim.copy()
    if rows := sorted(
        {at for pair in zip(typed, texts, strict=True) for at in compress(count(), map(ne, *pair))}
    ):
        changed = Batch(len(rows), vectors={key: own[rows] for key, own in batch.vectors.items()})
        digests[rows] = row_digests(changed, [[own[at] for at in rows] for own in texts])
    return texts, digests, verbatim


def row_digests(batch: Batch, texts: Sequence[list[str]]) -> Array:
    columns = [[text.encode() for text in own] for own in texts]
    for matrix in batch.vectors.values():
        if sparse.issparse(matrix):
            spans = [slice(*ends) for ends in pairwise(matrix.indptr)]
            columns += [[part[span].tobytes() for span in spans] for part in (matrix.indices, matrix.data)]
        else:
            columns.append([row.tobytes() for row in matrix])
    hashes = [hashlib.sha256(row).digest() for row in map(b"\xff".join, zip(*columns, strict=True))]
    digests = np.frombuffer(b"".join(hashes), "<u8")[::4].copy()
    if not batch.vectors:
        digests[np.all([[not text or text.isspace() for text in own] for own in texts], axis=0)] = BLANK
    return digests


@dataclass(frozen=True)
class Digests:
    values: Array
    n_columns: int  # that went into them. A fit that reads one more has other digests of the same rows

    @classmethod
    def of_texts(cls, documents: Sequence[Mapping[str, str]]) -> "Digests":
        if not (columns := list(documents[0]) if documents else []):
            return cls(np.full(len(documents), BLANK), 0)
        texts = [[own[name] for own in documents] for name in columns]
        return cls(row_digests(Batch(len(documents)), texts), len(columns))

    def written(self, rows: Array) -> list[str]:
        return [f"{self.n_columns}x{value:016x}" for value in self.values[rows].tolist()]


class Located(NamedTuple):
    row: int
    key: object  # what the user called it


def unguarded(cell: str) -> str:
    """Without the apostrophes that keep a spreadsheet from running a CSV cell as formulas."""
    return GUARD.sub("", cell)


def is_same_id(given: str, written: str) -> bool:
    """But for what a spreadsheet does to it."""
    return plain_id(unguarded(given)) == plain_id(unguarded(written)) or bool(ROUNDED.fullmatch(given))


def find_row(ids: pd.Series, key: object) -> int:
    return locate(ids, [key], "The request")[0].row


def locate(ids: pd.Series, keys: Sequence[object], name: str) -> list[Located]:
    if len(found := [key for key in keys if isinstance(key, Located)]) == len(keys):
        return found
    rows = _Names(pd.Index(as_written(ids)), plain_id)
    return [Located(_only_row(rows, key, name), key) for key in keys]


def _only_row(rows: "_Names", key: object, name: str) -> int:
    if len(found := rows.positions(pd.Timestamp(key) if isinstance(key, np.datetime64) else key)) == 1:
        return int(found[0])
    problem = "no target row has" if len(found) == 0 else f"{len(found)} target rows share"
    remedy = (
        "A spreadsheet may have rounded it: import the id column as text."
        if ROUNDED.fullmatch(str(key))
        else "Each must name one row."
    )
    raise InputError(f"{name} has the id {key!r}, which {problem}. {remedy}")


def as_written(ids: pd.Series) -> pd.Series:
    """Parquet ids keep their type, and Python would spell some of them otherwise than to_check.csv does."""
    if not isinstance(ids.dtype, pd.ArrowDtype):
        return ids.map(str)
    try:
        return pa.array(ids).cast(pa.large_string()).fill_null("").to_pandas()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        kind = ids.dtype.pyarrow_dtype
        raise InputError(f"`checked` needs ids that are text or numbers, not {kind}.") from error


@dataclass(frozen=True)
class _Names:
    exact: pd.Index
    simplify: Callable[[str], str]

    @cached_property
    def plain(self) -> pd.Index:
        return self.exact.map(self.simplify)

    def positions(self, value: object) -> Array:
        """As it stands; or without the apostrophe that guards it in a CSV file; or in its plain form."""
        for text in (str(value), unguarded(str(value))):
            if text in self.exact:
                return np.asarray(self.exact.get_indexer_for([text]))
        found = np.asarray(self.plain.get_indexer_for([self.simplify(str(value))]))
        return found[found >= 0]


def plain_id(text: str) -> str:
    """What survives a spreadsheet or pandas, which write 007, +7 and 7.0 alike."""
    text = text.strip().removeprefix("'")
    number = NUMBER.fullmatch(text)
    return f"{number[1]}{number[2]}.{number[3] or ''}" if number else text


def has_distinct_ids(ids: pd.Series) -> bool:
    """Even after a spreadsheet has turned 007 into 7."""
    if not (ids.is_unique and ids.notna().all()):
        return False
    texts = as_written(ids)
    return (
        bool(texts[texts.str.fullmatch(r"[\s'+\-\d.]+")].map(plain_id).is_unique)
        if ids.dtype.kind not in "iu"
        else True
    )

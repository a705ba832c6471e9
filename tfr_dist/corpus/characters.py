"""Documents to counts of their runs of characters. Runs are numbered, so only distinct ones become text."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tfr_dist.arrays import Array, Matrix

SPACES = re.compile(r"\s\s+")
NO_SEPARATOR = pa.scalar("", pa.large_string())
DOCUMENTS_AT_ONCE = 256


def count_runs(documents: Sequence[str], longest: int) -> tuple[pa.Array, Matrix]:
    """The distinct runs of up to `longest` characters, and how often each document has each."""
    terms, parts = [], []
    for start in range(0, max(len(documents), 1), DOCUMENTS_AT_ONCE):
        runs, counts = zip(
            *_runs_by_length(documents[start : start + DOCUMENTS_AT_ONCE], longest), strict=True
        )
        terms.append(pa.concat_arrays(runs))
        parts.append(sparse.hstack(counts, format="csr"))
    columns, distinct = _number(pa.concat_arrays(terms))
    own_columns = np.split(columns, np.cumsum([len(own) for own in terms[:-1]], dtype=int))
    renumbered = [
        sparse.csr_array((part.data, own[part.indices], part.indptr), shape=(part.shape[0], len(distinct)))
        for part, own in zip(parts, own_columns, strict=True)
    ]
    return distinct, sparse.vstack(renumbered, format="csr")


def _runs_by_length(documents: Sequence[str], longest: int) -> Iterator[tuple[pa.Array, Matrix]]:
    texts = [SPACES.sub(" ", unicodedata.normalize("NFC", document).lower()) for document in documents]
    letters, points = _number(pa.array(np.frombuffer("".join(texts).encode("utf-32-le"), "<u4")))
    alphabet = pa.array(map(chr, points.to_pylist()), pa.large_string())
    rows = np.repeat(np.arange(len(texts), dtype=np.int32), [len(text) for text in texts])
    ends = np.cumsum([len(text) for text in texts], dtype=int)[rows]
    starts, codes, runs = np.arange(len(letters)), letters, alphabet
    for length in range(1, longest + 1):
        if length > 1:
            # A run is a shorter run and one more letter.
            fits = starts + length <= ends[starts]
            starts = starts[fits]
            pairs = codes[fits].astype(np.int64) * len(alphabet) + letters[starts + length - 1]
            codes, distinct = _number(pa.array(pairs))
            shorter, last = np.divmod(distinct.to_numpy(), len(alphabet))
            runs = pc.binary_join_element_wise(runs.take(shorter), alphabet.take(last), NO_SEPARATOR)
        # By way of columns, which brings repeats together without sorting.
        ones = np.ones(len(codes), np.int32)
        yield runs, sparse.csc_array((ones, (rows[starts], codes)), shape=(len(texts), len(runs))).tocsr()


def _number(values: pa.Array) -> tuple[Array, pa.Array]:
    """Each value's position among the distinct values, and those."""
    encoded = values.dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary

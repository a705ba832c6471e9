"""Documents to counts of their own terms."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
from scipy import sparse

from tfr_dist.arrays import Matrix
from tfr_dist.corpus.characters import count_runs
from tfr_dist.views import Characters, TextView

# The same words as scikit-learn's default pattern.
WORD = re.compile(r"\w\w+")
DOCUMENTS_AT_ONCE = 256


def count_terms(view: TextView, documents: Sequence[str]) -> tuple[pa.Array, Matrix]:
    """The distinct terms, and how often each document has each."""
    if isinstance(view, Characters):
        return count_runs(documents, view.ngrams)
    chunks, lengths = [], [0]
    for start in range(0, len(documents), DOCUMENTS_AT_ONCE):
        terms = [_words(document, view.ngrams) for document in documents[start : start + DOCUMENTS_AT_ONCE]]
        lengths += map(len, terms)
        chunks.append(pa.array(list(chain.from_iterable(terms)), pa.large_string()))
    codes = pa.chunked_array(chunks, pa.large_string()).combine_chunks().dictionary_encode()
    counts = sparse.csr_array(
        (np.ones(len(codes), np.int32), codes.indices.to_numpy().copy(), np.cumsum(lengths)),
        shape=(len(documents), len(codes.dictionary)),
    )
    counts.sum_duplicates()
    return codes.dictionary, counts


def _words(document: str, ngrams: int) -> list[str]:
    words = WORD.findall(unicodedata.normalize("NFC", document).lower())
    terms = words if ngrams == 1 else words.copy()
    for length in range(2, ngrams + 1):
        terms += map(" ".join, zip(*(words[skip:] for skip in range(length)), strict=False))
    return terms

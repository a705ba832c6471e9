"""Digests of rows' content, which tell copies, and tie an answer to its document."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from tfr_dist.data.table import Batch
from tfr_dist.numerics.arrays import Array

BLANK = 0  # the digest of a document with nothing in it


def row_digests(batch: Batch, texts: Sequence[list[str]]) -> Array:
    columns = [[text.encode() for text in own] for own in texts]
    for matrix in batch.vectors.values():
        if sparse.issparse(matrix):
            spans = [slice(*ends) for ends in pairwise(matrix.indptr)]
            columns += [[part[span].tobytes() for span in spans] for part in (matrix.indices, matrix.data)]
        else:
            columns.append([row.tobytes() for row in matrix])
    hashes = (hashlib.sha256(b"\xff".join(cells)).digest()[:8] for cells in zip(*columns, strict=True))
    digests = np.frombuffer(b"".join(hashes), "<u8").copy()
    if not batch.vectors:
        digests[[not any(map(str.strip, cells)) for cells in zip(*texts, strict=True)]] = BLANK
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

"""TF-IDF shard by shard, with document frequencies over all shards, so that the sharding changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tfr_dist.arrays import Array, Matrix, squared_norms
from tfr_dist.blocks.shards import ShardedMatrix
from tfr_dist.corpus.staging import Segment
from tfr_dist.corpus.terms import count_terms
from tfr_dist.errors import InputError
from tfr_dist.execution.workspace import Job, Workspace
from tfr_dist.storage.blocks import BlockStore
from tfr_dist.storage.records import Record, pack_matrix, pack_strings, unpack_matrix, unpack_strings
from tfr_dist.views import TextView


@dataclass(frozen=True)
class TextEncoder:
    view: TextView
    terms: pa.Array  # in ascending order
    idf: Array

    def encode(self, texts: pa.Array) -> Matrix:
        return _weigh(*count_terms(self.view, texts.to_pylist()), self.terms, self.idf)


def vectorise_text(
    workspace: Workspace, view: TextView, shards: Sequence[Sequence[Segment]], matrix: ShardedMatrix
) -> TextEncoder:
    """Fills `matrix`, whose width is then the number of the encoder's terms."""
    counted = [f"{matrix.name}/counts-{shard}" for shard in range(len(shards))]
    jobs = [
        Job(name, partial(_count, view, segments)) for name, segments in zip(counted, shards, strict=True)
    ]
    workspace.build("Counting terms", jobs)
    name = f"{matrix.name}/vocabulary"
    choose = Job(name, partial(_choose_terms, workspace, view, counted, matrix.layout.size))
    (vocabulary,) = workspace.on_driver().build(None, [choose], returns=("offsets", "utf8", "idf"))
    matrix.build(workspace, "Weighting terms", [partial(_weigh_shard, counts, name) for counts in counted])
    return TextEncoder(view, unpack_strings(vocabulary), vocabulary["idf"])


def _count(view: TextView, segments: Sequence[Segment], store: BlockStore) -> Record:
    terms, counts = count_terms(view, [text for segment in segments for text in segment.read_texts(store)])
    frequencies = np.bincount(counts.indices, minlength=len(terms))
    return pack_strings(terms) | pack_matrix(counts) | {"frequencies": frequencies}


def _frequencies(counts: str, store: BlockStore) -> pa.Table:
    record = store.read(counts, ("offsets", "utf8", "frequencies"))
    return pa.table({"term": unpack_strings(record), "frequency": record["frequencies"]})


def _add_frequencies(parts: list[pa.Table]) -> pa.Table:
    together = pa.concat_tables(parts)
    codes = together["term"].combine_chunks().dictionary_encode()
    totals = np.bincount(codes.indices.to_numpy(), together["frequency"].to_numpy(), len(codes.dictionary))
    return pa.table({"term": codes.dictionary, "frequency": totals.astype(np.int64)})


def _choose_terms(
    workspace: Workspace, view: TextView, counted: list[str], size: int, store: BlockStore
) -> Record:
    table = workspace.reduce(None, [partial(_frequencies, counts) for counts in counted], _add_frequencies)
    frequencies = table["frequency"].to_numpy()
    table = table.filter((frequencies >= view.min_df) & (frequencies <= view.max_df * size))
    if len(table) == 0:
        raise InputError(
            f"The column {view.column!r} has no usable term: none occurs in at least {view.min_df} of the "
            f"{size} documents and in at most {view.max_df:.0%} of them. Is it the right column, and are "
            "there enough rows?"
        )
    if len(table) > view.max_features:
        table = table.sort_by([("frequency", "descending"), ("term", "ascending")])[: view.max_features]
    table = table.sort_by("term")
    idf = np.log((1 + size) / (1 + table["frequency"].to_numpy())) + 1
    return pack_strings(table["term"].combine_chunks()) | {"idf": idf}


def _weigh_shard(counts: str, vocabulary: str, store: BlockStore) -> Record:
    own, shared = store.read(counts), store.read(vocabulary)
    return pack_matrix(_weigh(unpack_strings(own), unpack_matrix(own), unpack_strings(shared), shared["idf"]))


def _weigh(own_terms: pa.Array, counts: Matrix, terms: pa.Array, idf: Array) -> Matrix:
    """Counts over a shard's own terms become unit TF-IDF rows over the vocabulary."""
    own_columns = pc.index_in(terms, value_set=own_terms).fill_null(-1).to_numpy()
    present = np.flatnonzero(own_columns >= 0).astype(np.int32)
    counts = counts[:, own_columns[present]]
    columns = present[counts.indices]
    weights = (1 + np.log(counts.data, dtype=np.float32)) * idf.astype(np.float32)[columns]
    rows = sparse.csr_array((weights, columns, counts.indptr), shape=(counts.shape[0], len(terms)))
    rows.sort_indices()
    rows.data /= np.repeat(np.sqrt(squared_norms(rows)).astype(np.float32), np.diff(rows.indptr))
    return rows

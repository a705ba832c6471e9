"""Embeddings in the store, a few documents a task, so that all workers share even one shard's work.

A part holds some rows of one raw block. So a sample, a fold and a resumed run find each other's rows.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from tfr_dist.data.domain import RawBlock, Segment
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.records import Record, digest, pack_matrix
from tfr_dist.runtime.shards import ShardedMatrix
from tfr_dist.runtime.store import BlockStore, DamagedBlockError
from tfr_dist.runtime.workspace import BlockSpec, Workspace

DOCUMENTS_PER_TASK = 128
Embed = Callable[[Sequence[str]], Array]


def embed_rows(
    workspace: Workspace,
    folder: str,
    embed: Embed,
    shards: Sequence[Sequence[Segment]],
    matrix: ShardedMatrix,
) -> None:
    """Fills `matrix`. `folder` stands for all that `embed` depends on."""
    wanted: dict[RawBlock, Array] = {}
    for segment in (segment for segments in shards for segment in segments):
        wanted[segment.block] = np.union1d(wanted.get(segment.block, segment.rows), segment.rows)
    listings = [partial(_parts, f"{folder}/{block.name}", rows) for block, rows in wanted.items()]
    parts = dict(zip(wanted, workspace.map(None, listings), strict=True))
    specs = [
        BlockSpec(name, partial(_embed_part, embed, Segment(block, rows)))
        for block, own in parts.items()
        for name, rows in own.items()
    ]
    workspace.build("Embedding documents", specs)

    def placed(segment: Segment) -> tuple[Array, list[str]]:
        own = parts[segment.block]
        return segment.rows, [name for name, rows in own.items() if np.isin(rows, segment.rows).any()]

    matrix.build(workspace, None, [partial(_join, list(map(placed, segments))) for segments in shards])


def _parts(folder: str, wanted: Array, store: BlockStore) -> dict[str, Array]:
    """By name, the rows of the parts that cover the wanted ones: those that are there, and then new ones."""
    parts = {}
    for name in (store.location / folder).names():
        with suppress(DamagedBlockError):
            rows = store.read(f"{folder}/{name}", ["rows"])["rows"]
            if (is_held := np.isin(wanted, rows)).any():
                parts[f"{folder}/{name}"], wanted = rows, wanted[~is_held]
    new = (wanted[start : start + DOCUMENTS_PER_TASK] for start in range(0, len(wanted), DOCUMENTS_PER_TASK))
    return parts | {f"{folder}/part-{digest(rows)}": rows for rows in new}


def _embed_part(embed: Embed, part: Segment, store: BlockStore) -> Record:
    return {"vectors": embed(part.read_texts(store)), "rows": part.rows}


def _join(segments: Sequence[tuple[Array, Sequence[str]]], store: BlockStore) -> Record:
    found = []
    for rows, names in segments:
        parts = list(map(store.read, names))
        held, vectors = (np.concatenate([part[key] for part in parts]) for key in ("rows", "vectors"))
        found.append(vectors[np.intersect1d(held, rows, return_indices=True)[1]])
    return pack_matrix(np.concatenate(found))

"""Embedded passages in the store, a few documents to a task.

A part holds some rows of one raw block. So a sample, a fold and a resumed run find each other's rows.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from tfr_dist.data.domain import RawBlock, Segment
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.records import Record, digest
from tfr_dist.runtime.store import BlockStore, DamagedBlockError
from tfr_dist.runtime.workspace import BlockSpec, Workspace
from tfr_dist.views.pooling import Passages

DOCUMENTS_PER_TASK, DOCUMENTS_PER_GPU_TASK = 128, 4096
Read = Callable[[Sequence[str]], Passages]


@dataclass(frozen=True)
class Parts:
    rows: Mapping[RawBlock, Mapping[str, Array]]  # by block and the part's name

    @classmethod
    def build(
        cls, workspace: Workspace, folder: str, read: Read, segments: Sequence[Segment], suits_gpu: bool
    ) -> "Parts":
        """`folder` stands for all that `read` depends on, but for the device: any may go on with the work."""
        embedding = workspace.for_encoder() if suits_gpu else workspace
        size = documents_per_task(on_gpu=embedding.executor.cards > 0)
        wanted: dict[RawBlock, Array] = {}
        for segment in segments:
            wanted[segment.block] = np.union1d(wanted.get(segment.block, segment.rows), segment.rows)
        listings = [
            partial(_covering, f"{folder}/{block.name}", rows, size) for block, rows in wanted.items()
        ]
        parts = cls(dict(zip(wanted, workspace.map(None, listings), strict=True)))
        embedding.build(
            "Embedding documents", [BlockSpec(name, partial(_make, read, own)) for name, own in parts.named]
        )
        return parts

    @property
    def named(self) -> list[tuple[str, Segment]]:
        return [
            (name, Segment(block, rows)) for block, own in self.rows.items() for name, rows in own.items()
        ]

    def reader(self, segments: Sequence[Segment]) -> Callable[[BlockStore], Passages]:
        """A small task that gathers these rows' passages."""
        placed = [
            (own.rows, [name for name, rows in self.rows[own.block].items() if np.isin(rows, own.rows).any()])
            for own in segments
        ]
        return partial(_gather, placed)


def documents_per_task(on_gpu: bool) -> int:
    return DOCUMENTS_PER_GPU_TASK if on_gpu else DOCUMENTS_PER_TASK


def _covering(folder: str, wanted: Array, size: int, store: BlockStore) -> dict[str, Array]:
    """By name, the rows of the parts that cover the wanted ones: those that are there, and then new ones."""
    parts = {}
    for name in (store.location / folder).names():
        with suppress(DamagedBlockError):
            rows = store.read(f"{folder}/{name}", ["rows"])["rows"]
            if (is_held := np.isin(wanted, rows)).any():
                parts[f"{folder}/{name}"], wanted = rows, wanted[~is_held]
    new = (wanted[start : start + size] for start in range(0, len(wanted), size))
    return parts | {f"{folder}/part-{digest(rows)}": rows for rows in new}


def _make(read: Read, part: Segment, store: BlockStore) -> Record:
    return read(part.read_texts(store))._asdict() | {"rows": part.rows}


def _gather(segments: Sequence[tuple[Array, Sequence[str]]], store: BlockStore) -> Passages:
    found = []
    for rows, names in segments:
        parts = list(map(store.read, names))
        held = np.concatenate([part.pop("rows") for part in parts])
        positions = np.intersect1d(held, rows, return_indices=True)[1]
        found.append(Passages.joined([Passages(**part) for part in parts]).of(positions))
    return Passages.joined(found)

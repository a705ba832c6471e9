"""The bank in zarr. Rows are known by their content, so a fit on any of a bank's rows can read it."""

import hashlib
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from scipy import sparse

from tfr_dist.errors import RefusedError
from tfr_dist.kernels.batched import CustomMeasure, KernelSet, Measure, Selected, measure_pairs
from tfr_dist.methods.mkl.kernel_values import ComputedKernels, PairBlock
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.records import Record, fingerprint
from tfr_dist.runtime.store import BlockStore, DamagedBlockError
from tfr_dist.runtime.workspace import BlockSpec, Workspace, as_delayed

TILE_ENTRIES = 2**22
MOST_TILE_ROWS = 1024


class StoredBank:
    """Tiles hold distances and inner products, which no width, scale or penalty changes."""

    def __init__(self, workspace: Workspace, kernels: KernelSet) -> None:
        self.workspace, self.kernels = workspace, kernels
        # Nothing tells whether a function is still the one that filled a tile.
        self.is_reusable = not any(isinstance(measure, CustomMeasure) for measure in kernels.measures)
        self.folder = f"mkl/{fingerprint(kernels.bases) if self.is_reusable else uuid.uuid4().hex}"
        self.depth = int(kernels.sources.max()) + 1
        depth = max(self.depth, *(measure.depth for measure in kernels.measures))
        self.tile_rows = int(np.clip((TILE_ENTRIES / depth) ** 0.5, 8, MOST_TILE_ROWS))

    def fill(self, rows: Selected) -> tuple[str, Array]:
        """The name and the sorted keys of a bank that has these rows. Workers make it if need be."""
        keys, firsts = np.unique(row_keys(rows), return_index=True)
        if found := self._find(keys):
            return found
        name = f"{self.folder}/{fingerprint(keys, self.tile_rows)}"
        self._require_disk(len(keys))
        measures = as_delayed(self.kernels.measures)
        parts = [
            as_delayed(rows[part])
            for part in np.split(firsts, range(self.tile_rows, len(keys), self.tile_rows))
        ]
        jobs = [
            BlockSpec(f"{name}/{a}-{b}", _measure_tile, (measures, parts[a], parts[b]))
            for a in range(len(parts))
            for b in range(a + 1)
        ]
        self.workspace.build("Computing kernels", jobs)
        self.workspace.store.write(
            f"{name}/rows", {"keys": keys.view(np.uint8), "tile": np.array([self.tile_rows])}
        )
        return name, keys

    def blocks(self, source: ComputedKernels) -> Iterator[PairBlock]:
        name, keys = self.fill(source.rows)
        homes, offsets = np.divmod(np.searchsorted(keys, row_keys(source.rows)), self.tile_rows)
        numbers = np.unique(homes)
        groups = [np.flatnonzero(homes == number) for number in numbers]

        def measured(a: int, b: int) -> Array:
            try:
                tile = self.workspace.store.read(f"{name}/{numbers[a]}-{numbers[b]}")["values"]
            except DamagedBlockError:
                return self.kernels.measure(source.rows[groups[a]], source.rows[groups[b]])
            return tile[np.ix_(offsets[groups[a]], offsets[groups[b]])].reshape(-1, self.depth)

        yield from source.blocks_of(groups, measured)
        if not self.is_reusable:
            (self.workspace.store.location / self.folder).remove()

    def _find(self, keys: Array) -> tuple[str, Array] | None:
        store = self.workspace.store
        for bank in sorted((store.location / self.folder).names()):
            with suppress(DamagedBlockError):
                if store.has(f"{self.folder}/{bank}/rows"):
                    record = store.read(f"{self.folder}/{bank}/rows")
                    known = record["keys"].view(keys.dtype)
                    if record["tile"][0] == self.tile_rows and np.isin(keys, known).all():
                        return f"{self.folder}/{bank}", known
        return None

    def _require_disk(self, size: int) -> None:
        needed = 2 * size * (size + min(size, self.tile_rows)) * self.depth
        if (free := self.workspace.store.location.free_bytes()) is not None and needed > free:
            raise RefusedError(
                f"The kernel bank needs {needed / 2**30:.1f} GiB of disk, and {free / 2**30:.1f} GiB are "
                "free. Use another store, or compute the kernels on demand (precompute=False)."
            )


def row_keys(rows: Selected) -> Array:
    digests = [hashlib.blake2b(digest_size=16) for _ in range(len(rows))]
    for part in rows.parts:
        part = sparse.csr_array(part, dtype=np.float64).sorted_indices()
        for digest, start, stop in zip(digests, part.indptr[:-1], part.indptr[1:], strict=True):
            digest.update(np.r_[stop - start, part.indices[start:stop], part.data[start:stop]].tobytes())
    return np.array([digest.digest() for digest in digests], "S16")


def _measure_tile(store: BlockStore, measures: Sequence[Measure], left: Selected, right: Selected) -> Record:
    return {"values": measure_pairs(measures, left, right, np.float32).reshape(len(left), len(right), -1)}

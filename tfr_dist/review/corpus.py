"""A batch's documents and vectors: in the block store during a fit, and then in records of their own."""

import io
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from tfr_dist.data.domain import RawColumn, read_segments
from tfr_dist.errors import InputError
from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Views
from tfr_dist.kernels.maps import Similarity
from tfr_dist.numerics.arrays import Array, squared_norms, stack_rows
from tfr_dist.problem.dataset import Dataset
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.progress import Progress
from tfr_dist.runtime.records import (
    Record,
    joined,
    pack_matrix,
    pack_strings,
    parted,
    unpack_matrix,
    unpack_strings,
)
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Workspace

MOST_CACHED_BYTES = 2**30

Readers = Mapping[str, Callable[[BlockStore], Any]]  # of one shard


@dataclass
class Records:
    """Records by name: in a folder, as .npz files, or without one in memory."""

    folder: Location | None = None
    _held: dict[str, Record] = field(default_factory=dict)
    _room: int = MOST_CACHED_BYTES

    def put(self, name: str, record: Record) -> None:
        if self.folder is None:
            self.hold(name, record)
            return
        self.folder.make_private()
        with (self.folder / f"{name}.npz").writing() as stream:
            np.savez(stream, **record)  # type: ignore[arg-type]

    def hold(self, name: str, record: Record) -> None:
        self._held[name] = record

    def uncached(self) -> "Records":
        return replace(self, _room=0)

    def get(self, name: str, *, afresh: bool = False) -> Record:
        if (name in self._held and not afresh) or self.folder is None:
            return self._held[name]
        file = self.folder / f"{name}.npz"
        try:
            with np.load(io.BytesIO(file.read_bytes())) as arrays:
                record = dict(arrays)
        except (FileNotFoundError, zipfile.BadZipFile, ValueError, EOFError) as error:
            raise damaged(file) from error
        if (size := sum(values.nbytes for values in record.values())) <= self._room and not afresh:
            self._held[name], self._room = record, self._room - size
        return record


def damaged(file: Location) -> InputError:
    return InputError(
        f"{file} is missing or damaged. To rebuild it, name the run's inputs again with `source` and "
        "`target`. Your answers are kept."
    )


@dataclass(frozen=True)
class Corpus(ABC):
    """The fitted rows' documents and vectors, the source's first, so that answers need no input file."""

    views: Sequence[str]
    columns: Sequence[str]
    bounds: Sequence[int]  # of the shards; none holds rows of both domains
    n_source: int

    @abstractmethod
    def _vectors(self, number: int) -> Views: ...

    @abstractmethod
    def _texts(self, number: int) -> Mapping[str, pa.Array]: ...

    def _moments(self) -> Mapping[str, Record]:
        """Of the target, by view: the mean row, and the mean squared length."""
        sums, squares, count = dict[str, Array](), dict[str, float](), self.bounds[-1] - self.n_source
        for views in self.shards(self.n_source):
            for name, rows in views.items():
                sums[name] = sums.get(name, 0) + np.asarray(rows.astype(np.float64).sum(axis=0)).ravel()
                squares[name] = squares.get(name, 0) + squared_norms(rows).sum()
        return {
            name: {"mean": sums[name] / count, "square": np.array(squares[name] / count)} for name in sums
        }

    @cached_property
    def similarity(self) -> Similarity:
        """Centred on the target's rows."""
        moments = self._moments()
        means = {name: own["mean"] for name, own in moments.items()}
        return Similarity.of(means, {name: float(own["square"]) for name, own in moments.items()})

    def shards(self, start: int = 0) -> Iterator[Views]:
        """From the one that begins at the row `start`."""
        return map(self._vectors, range(list(self.bounds).index(start), len(self.bounds) - 1))

    def vectors(self, rows: Array) -> Views:
        parts = [
            {name: matrix[own] for name, matrix in self._vectors(number).items()}
            for number, own in self._by_shard(rows)
        ]
        back = np.argsort(np.argsort(rows, kind="stable"))
        return {
            name: stack_rows([part[name] for part in parts])[back].astype(np.float64) for name in self.views
        }

    def _by_shard(self, rows: Array) -> Iterator[tuple[int, Array]]:
        ascending = np.sort(rows)
        for number, (start, stop) in enumerate(pairwise(np.searchsorted(ascending, self.bounds))):
            if stop > start:
                yield number, ascending[start:stop] - self.bounds[number]

    def texts(self, rows: Array) -> list[dict[str, str]]:
        """For each row, its documents by column."""
        found: list[dict[str, str]] = []
        for number, own in self._by_shard(rows):
            columns = {name: texts.take(own).to_pylist() for name, texts in self._texts(number).items()}
            found += [{name: texts[at] for name, texts in columns.items()} for at in range(len(own))]
        return [found[at] for at in np.argsort(np.argsort(rows, kind="stable"))]

    def kept(self, records: Records, progress: Progress) -> "KeptCorpus":
        """One shard at a time, so that the driver need never hold them all."""
        progress.begin("Keeping the rows for review", len(self.bounds) - 1)
        for number in range(len(self.bounds) - 1):
            records.put(f"vectors-{number}", joined(map(pack_matrix, self._vectors(number).values())))
            records.put(f"texts-{number}", joined(map(pack_strings, self._texts(number).values())))
            progress.advance()
        kept = KeptCorpus(self.views, self.columns, self.bounds, self.n_source, records)
        records.put("moments", joined(Corpus._moments(replace(kept, records=records.uncached())).values()))
        return kept


@dataclass(frozen=True)
class FittedCorpus(Corpus):
    """It reads the block store, and lasts as long as that."""

    workspace: Workspace
    vector_readers: Sequence[Readers]  # by view
    text_readers: Sequence[Readers]  # by column

    @classmethod
    def of(cls, parts: Sequence[tuple[Dataset, Features]]) -> Corpus:
        """Only the first part has source rows."""
        first, features = parts[0]
        columns = {view.column: name for name, view in first.views.items() if view.reads != "vectors"}
        bounds, vectors, texts = [0], list[Readers](), list[Readers]()
        for data, own in parts:
            segments = {
                column: RawColumn(data.domains, name).shards(own.layout) for column, name in columns.items()
            }
            bounds += [bounds[-1] + int(bound) for bound in own.layout.bounds[1:]]
            for at in own.layout.shards:
                vectors.append({name: partial(matrix.read, shard=at) for name, matrix in own.views.items()})
                texts.append({name: partial(read_segments, each[at]) for name, each in segments.items()})
        workspace = features.workspace.on_driver()
        return cls(list(features.views), list(columns), bounds, len(first.source), workspace, vectors, texts)

    def _vectors(self, number: int) -> Views:
        return self._read(self.vector_readers[number])

    def _texts(self, number: int) -> Mapping[str, pa.Array]:
        return self._read(self.text_readers[number])

    def _read(self, tasks: Readers) -> dict[str, Any]:
        return dict(zip(tasks, self.workspace.map(None, [*tasks.values()]), strict=True))


@dataclass(frozen=True)
class KeptCorpus(Corpus):
    records: Records

    def _vectors(self, number: int) -> Views:
        return {
            name: unpack_matrix(own) for name, own in self._parts(f"vectors-{number}", self.views).items()
        }

    def _texts(self, number: int) -> Mapping[str, pa.Array]:
        return {
            name: unpack_strings(own) for name, own in self._parts(f"texts-{number}", self.columns).items()
        }

    def _moments(self) -> Mapping[str, Record]:
        return self._parts("moments", self.views)

    def _parts(self, name: str, members: Sequence[str]) -> dict[str, Record]:
        return dict(zip(members, parted(self.records.get(name)), strict=True))

    def with_shard(self, views: Views, texts: Sequence[pa.Array]) -> "KeptCorpus":
        """Further rows of the target, which are held in memory. They leave the similarity as it is."""
        number, count = len(self.bounds) - 1, next(iter(views.values())).shape[0]
        self.records.hold(f"vectors-{number}", joined(map(pack_matrix, views.values())))
        self.records.hold(f"texts-{number}", joined(map(pack_strings, texts)))
        return replace(self, bounds=[*self.bounds, self.bounds[-1] + count])

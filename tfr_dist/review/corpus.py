"""The fitted rows' documents and vectors, kept so that answers need no second pass over the inputs."""

import io
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tfr_dist.errors import InputError
from tfr_dist.kernels.maps import Similarity, Views
from tfr_dist.numerics.arrays import Array, squared_norms, stack_rows
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.records import Record, pack_matrix, pack_strings, unpack_matrix, unpack_strings

MOST_CACHED_BYTES = 2**30

Shard = tuple[Views, Mapping[str, pa.Array]]  # by view, and by text column


@dataclass
class Shelf:
    """Records by name: in a folder, as .npz files, or without one in memory."""

    folder: Location | None = None
    _held: dict[str, Record] = field(default_factory=dict)
    _room: int = MOST_CACHED_BYTES

    def put(self, name: str, record: Record) -> None:
        if self.folder is None:
            self._held[name] = record
            return
        self.folder.make_private()
        with (self.folder / f"{name}.npz").writing() as stream:
            np.savez(stream, **record)  # type: ignore[arg-type]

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
class Corpus:
    """The source's rows come first. Views and columns are stored by position, as names may be anything."""

    shelf: Shelf
    views: Sequence[str]
    columns: Sequence[str]
    bounds: Sequence[int]  # of the shards; none holds rows of both domains
    n_source: int

    @classmethod
    def of(cls, shelf: Shelf, shards: Iterable[Shard], n_source: int) -> "Corpus":
        bounds, sums, squares = [0], dict[str, Array](), dict[str, float]()
        for number, (views, texts) in enumerate(shards):
            shelf.put(f"vectors-{number}", _joined(map(pack_matrix, views.values())))
            shelf.put(f"texts-{number}", _joined(map(pack_strings, texts.values())))
            for name, rows in views.items() if bounds[-1] >= n_source else ():
                sums[name] = sums.get(name, 0) + np.asarray(rows.astype(np.float64).sum(axis=0)).ravel()
                squares[name] = squares.get(name, 0) + squared_norms(rows).sum()
            bounds.append(bounds[-1] + next(iter(views.values())).shape[0])
        count = bounds[-1] - n_source
        moments = ({"mean": sums[name] / count, "square": np.array(squares[name] / count)} for name in views)
        shelf.put("moments", _joined(moments))
        return cls(shelf, list(views), list(texts), bounds, n_source)

    @cached_property
    def similarity(self) -> Similarity:
        """Centred on the target's rows."""
        moments = self._parts("moments", self.views)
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

    def texts(self, rows: Array) -> list[dict[str, str]]:
        """For each row, its documents by column."""
        found: list[dict[str, str]] = []
        for number, own in self._by_shard(rows):
            parts = self._parts(f"texts-{number}", self.columns)
            columns = {name: unpack_strings(part).take(own).to_pylist() for name, part in parts.items()}
            found += [{name: texts[at] for name, texts in columns.items()} for at in range(len(own))]
        return [found[at] for at in np.argsort(np.argsort(rows, kind="stable"))]

    def _vectors(self, number: int) -> Views:
        return {
            name: unpack_matrix(own) for name, own in self._parts(f"vectors-{number}", self.views).items()
        }

    def _by_shard(self, rows: Array) -> Iterator[tuple[int, Array]]:
        ascending = np.sort(rows)
        for number, (start, stop) in enumerate(pairwise(np.searchsorted(ascending, self.bounds))):
            if stop > start:
                yield number, ascending[start:stop] - self.bounds[number]

    def _parts(self, name: str, members: Sequence[str]) -> dict[str, Record]:
        parts: dict[str, Record] = {member: {} for member in members}
        for key, values in self.shelf.get(name).items():
            position, _, own = key.partition("-")
            parts[members[int(position)]][own] = values
        return parts


def _joined(records: Iterable[Record]) -> Record:
    return {f"{at}-{key}": values for at, record in enumerate(records) for key, values in record.items()}

"""A large target on its way into a run folder: stored in shards, sampled for the fit, and then labelled."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import numpy as np

from tfr_dist.data.files.file import bytes_at
from tfr_dist.data.stored import Sampled, StoredTable
from tfr_dist.data.table import BATCH_ROWS, Key, Request, Table
from tfr_dist.errors import InputError, RefusedError
from tfr_dist.model.predictor import Predictor
from tfr_dist.numerics.arrays import Array
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import FITTED_ROWS_A_TRIED_ROW, REVIEWED_ROWS, STORED_SHARD_ROWS
from tfr_dist.review.batch import LabelledBatch
from tfr_dist.review.shards import SCORED, Scoring, score, scored_name
from tfr_dist.review.target import SHARDS, LargeTarget, ShardIndex
from tfr_dist.runs.inputs import TaskFiles
from tfr_dist.runtime.executors import Threads
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import BlockSpec, Workspace, as_delayed

SHORTEST_ROW_BYTES = 16


def is_large(files: TaskFiles, location: str | None, fit_rows: int) -> bool:
    """Only its first rows are read, and not even those if the target at `location` has few bytes."""
    most = 2 * max(fit_rows, REVIEWED_ROWS)
    if not (files.target and location) or bytes_at(location) < SHORTEST_ROW_BYTES * most:
        return False
    sizes = accumulate(batch.size for batch in files.target.batches(files.target_request))
    return any(size > most for size in sizes)


@contextmanager
def guarded(home: Location) -> Iterator[None]:
    """Inputs that are refused leave no shard behind in a run's `review` folder."""
    is_new, before = not home.exists(), set((home / SHARDS).names())
    try:
        yield
    except (InputError, RefusedError):
        for name in set((home / SHARDS).names()) - before:
            (home / SHARDS / name).remove()
        if is_new:
            home.remove()
        raise


@dataclass(frozen=True)
class StoredTarget:
    files: TaskFiles
    home: Location
    workspace: Workspace  # on the shards
    table: StoredTable

    @classmethod
    def of(cls, files: TaskFiles, home: Location, workspace: Workspace, *, is_slow: bool) -> "StoredTarget":
        """Shards are smaller if an encoder may make them slow."""
        assert files.target
        home.make_private()
        own = Workspace(BlockStore.create(home / SHARDS), workspace.executor, workspace.progress)
        if not own.executor.sees([own.store.marker]):
            workspace.progress.tell(f"The workers cannot see {home}, so this process labels the rows alone.")
            own = own.on_driver()
        shard_rows = BATCH_ROWS if is_slow else STORED_SHARD_ROWS
        return cls(files, home, own, StoredTable.of(own, files.target, files.target_request, shard_rows))

    def read(self, workspace: Workspace, fit_rows: int, places: Array, ids: Sequence[str] = ()) -> Dataset:
        """Its target is a sample, with the rows at these places and of these ids."""
        asked = np.r_[places, self.table.find(self.workspace, ids)]
        n_documents = max(1 + fit_rows + fit_rows // FITTED_ROWS_A_TRIED_ROW, REVIEWED_ROWS)
        sampled = self.table.sample(self.workspace, REVIEWED_ROWS, n_documents, asked)
        return replace(replace(self.files, target=self._rows(sampled)).read(workspace), sampled=sampled)

    def _rows(self, sampled: Sampled) -> Table:
        assert self.files.target
        pieces = self.table.pieces(self.workspace.store, sampled.places)
        return replace(
            self.files.target, pieces=pieces, on_driver=isinstance(self.workspace.executor, Threads)
        )

    def forget_scores(self) -> None:
        """And the shards of other inputs."""
        kept = {"token", "zarr.json", *self.table.names}
        for name in (self.home / SHARDS).names():
            if name == SCORED or name.partition("-")[0] not in kept:
                (self.home / SHARDS / name).remove()

    def label(self, batch: LabelledBatch, unadapted: Predictor, data: Dataset) -> LargeTarget:
        """The shards that have no scores yet."""
        keys = _keys(self.files.target_request)
        inputs = {view.input: keys.index(data.target.keys[name]) for name, view in data.views.items()}
        scoring = Scoring.of(batch, unadapted, inputs, data.target.table)
        shared = as_delayed(scoring if isinstance(self.workspace.executor, Threads) else scoring.portable())
        specs = [BlockSpec(scored_name(own), partial(score, own), (shared,)) for own in self.table.shards]
        suits_gpu = any(encoder.suits_gpu for encoder in batch.predictor.all_encoders)
        found = (self.workspace.for_encoder() if suits_gpu else self.workspace).build(
            "Labelling every row", specs, ["n_empty"]
        )
        columns = {column: at for (kind, column), at in inputs.items() if kind != "vectors"}
        ShardIndex(
            self.table,
            [columns[name] for name in batch.corpus.columns],
            any(own["n_empty"].any() for own in found),
            data.targets.has_blanks,
            list(data.missing),
            data.scheme.renamed,
        ).write(self.home)
        return LargeTarget(batch, self.home, self.workspace)


def _keys(request: Request) -> list[Key]:
    return [*request.texts, *request.vectors]

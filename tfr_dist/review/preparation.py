"""Making a review's start: from a fit that has just ended, or from a model and its inputs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from tfr_dist.data.domain import RawColumn, Segment
from tfr_dist.evaluation.report import scatter_of
from tfr_dist.methods.copies import FittedRows
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.findings import ROWS_A_DOMAIN
from tfr_dist.methods.pipeline import fit_dataset, plan_fit
from tfr_dist.methods.plan import SHARD_ROWS
from tfr_dist.methods.predictor import Predictor, is_empty
from tfr_dist.methods.result import FitResult
from tfr_dist.models import make_model
from tfr_dist.numerics.arrays import Array, Matrix, stack_rows
from tfr_dist.review.corpus import Corpus, Shard, Shelf
from tfr_dist.review.start import Start
from tfr_dist.runtime.shards import Layout
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Resources, Workspace

Reader = Callable[[int, BlockStore], Matrix]  # of one view, by shard


def start_after(result: FitResult, data: Dataset, shelf: Shelf) -> Start:
    """With the fit's own vectors."""
    adapted, features, rows = result.adapted, result.features, result.rows
    assert result.unadapted
    assert result.findings
    readers = {name: partial(_stored, matrix.read) for name, matrix in features.views.items()}
    corpus = _corpus(shelf, features.workspace, rows.data, features.layout, readers)
    return Start(
        adapted.model.predictor_,
        corpus,
        replace(data.targets, labels=rows.data.labels),
        data.target.ids,
        rows.positions[len(data.source) :],
        adapted.learned.head.scores(adapted.embedding[len(data.source) :]),
        data.checked,
        adapted.is_empty,
        result.unadapted.guesses.values,
        data.truth(data.target),
        result.findings.scatters,
        data.target.document_digests,
    )


def start_again(
    predictor: Predictor, data: Dataset, workspace: Workspace, shelf: Shelf, *, report: bool
) -> Start:
    """The model's own encoders read the rows again. Only a report needs the unadapted model."""
    rows = FittedRows.distinct(data)
    own, positions = rows.data, rows.positions[len(data.source) :]
    layout = Layout.even(len(own.source), len(own.target), SHARD_ROWS)
    for domain in own.domains:
        domain.stage(workspace)
    readers = {name: partial(_encoded, predictor, own, name, layout) for name in predictor.encoders}
    corpus = _corpus(shelf, workspace, own, layout, readers)
    features = rows.spread(np.concatenate([predictor.features(views) for views in corpus.shards()]), False)
    empty = (
        rows.spread(np.concatenate([is_empty(views) for views in corpus.shards()]), True) & data.reads_text
    )
    features[empty] = predictor.features_of_nothing()
    scores = predictor.readout.scores(features[len(data.source) :])
    unadapted, scatters = predictor.readout.guess(scores, predictor.classes).values, []
    if report:
        model = make_model("none", {"views": dict(data.views)}, data.targets.task)
        plan = plan_fit(model, data, Resources.of(workspace), report=False)
        unadapted = fit_dataset(model, data, workspace, plan, report=False).adapted.guesses.values
        sample = np.r_[own.source.sample(ROWS_A_DOMAIN), len(own.source) + own.target.sample(ROWS_A_DOMAIN)]
        views = corpus.vectors(sample)
        scatters = [
            scatter_of(drawn, sample >= len(own.source))
            for drawn in ([*views.values()], [predictor.transformed(predictor.features(views))])
        ]
    return Start(
        predictor,
        corpus,
        own.targets,
        data.target.ids,
        positions,
        scores,
        data.checked,
        empty[len(data.source) :],
        unadapted,
        data.truth(data.target),
        tuple(scatters),
        data.target.document_digests,
    )


def _corpus(
    shelf: Shelf, workspace: Workspace, data: Dataset, layout: Layout, readers: Mapping[str, Reader]
) -> Corpus:
    texts = {
        view.column: RawColumn(data.domains, name).shards(layout)
        for name, view in data.views.items()
        if view.reads_text
    }

    def read(shard: int, store: BlockStore) -> Shard:
        views = {name: reader(shard, store) for name, reader in readers.items()}
        return views, {column: _texts(shards[shard], store) for column, shards in texts.items()}

    def shards() -> Iterator[Shard]:
        # One at a time, so that the driver never holds the corpus.
        for shard in layout.shards:
            yield workspace.on_driver().map(None, [partial(read, shard)])[0]
            workspace.progress.advance()

    workspace.progress.begin("Keeping the rows for review", len(layout.shards))
    return Corpus.of(shelf, shards(), layout.n_source)


def _stored(read: Callable[[BlockStore, int], Matrix], shard: int, store: BlockStore) -> Matrix:
    return read(store, shard)


def _encoded(
    predictor: Predictor, data: Dataset, name: str, layout: Layout, shard: int, store: BlockStore
) -> Array:
    encoder, segments = predictor.encoders[name], RawColumn(data.domains, name).shards(layout)[shard]
    if encoder.view.reads_text:
        values = _texts(segments, store)
    else:
        values = stack_rows([segment.read_matrix(store) for segment in segments])
    encoder.accept(values, data.domains[shard in layout.target_shards].table)
    return encoder.encode(values)


def _texts(segments: list[Segment], store: BlockStore) -> pa.Array:
    return pa.array([text for segment in segments for text in segment.read_texts(store)], pa.large_string())

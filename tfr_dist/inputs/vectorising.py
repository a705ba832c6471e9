"""Views to feature matrices: in the store for training rows, in memory for a batch of new ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from scipy import sparse

from tfr_dist.arrays import Matrix, stack_rows, to_dense
from tfr_dist.blocks.features import Features
from tfr_dist.blocks.plan import Shape
from tfr_dist.blocks.shards import Layout, ShardedMatrix
from tfr_dist.corpus.batch import Batch
from tfr_dist.corpus.embedding import EmbeddingEncoder, embed_text
from tfr_dist.corpus.staging import Key, Segment
from tfr_dist.corpus.tfidf import TextEncoder, vectorise_text
from tfr_dist.errors import InputError
from tfr_dist.execution.workspace import Workspace
from tfr_dist.inputs.domains import TrainingData
from tfr_dist.inputs.rows import Rows
from tfr_dist.storage.blocks import BlockStore
from tfr_dist.storage.records import Record, fingerprint, pack_matrix
from tfr_dist.views import Characters, Embedding, TextView, Vectors

# English has about one distinct word for every eight bytes, and an entry of a sparse row takes eight.
FEATURE_BYTES_PER_TEXT_BYTE = 1.0
# For each length of run, a document has about one distinct run for every three bytes.
RUN_BYTES_PER_TEXT_BYTE = 3.0
# Four in the task's part, and four in the shard.
EMBEDDING_BYTES_PER_NUMBER = 8
# Heaps' law: a vocabulary grows about as the square root of its corpus.
TERMS_PER_ROOT_BYTE = 15


@dataclass(frozen=True)
class VectorEncoder:
    view: Vectors
    width: int
    is_sparse: bool

    def check(self, width: int, rows: Rows) -> None:
        if width != self.width and not rows.open_ended:
            raise InputError(
                f"{rows.name} has {width} features where {self.width} are expected: "
                f"shape (rows, {self.width})."
            )

    def encode(self, rows: Matrix) -> Matrix:
        if rows.shape[1] != self.width:
            rows = sparse.csr_array(rows, copy=True)
            rows.resize(rows.shape[0], self.width)
        return sparse.csr_array(rows) if self.is_sparse else to_dense(rows)


Encoder = TextEncoder | EmbeddingEncoder | VectorEncoder


def encode_batch(
    encoders: Mapping[str, Encoder], keys: Mapping[str, Key], batch: Batch, rows: Rows
) -> dict[str, Matrix]:
    views = {}
    for name, encoder in encoders.items():
        key = keys[name]
        if isinstance(encoder, TextEncoder | EmbeddingEncoder):
            views[name] = encoder.encode(batch.texts[str(key)])
        else:
            encoder.check(batch.vectors[tuple(key)].shape[1], rows)
            views[name] = encoder.encode(batch.vectors[tuple(key)])
    return views


def shape_of(data: TrainingData, n_bases: int) -> Shape:
    raw = {
        name: sum(block.n_bytes for domain in (data.source, data.target) for block in domain.blocks(name))
        for name in data.views
    }
    n_bytes, widths = zip(*(_estimate(data, name, raw[name]) for name in data.views), strict=True)
    sizes = len(data.source), len(data.target), len(data.classes), sum(raw.values()), int(sum(n_bytes))
    return Shape(*sizes, n_bases, max(widths))


def _estimate(data: TrainingData, name: str, raw_bytes: int) -> tuple[float, int]:
    """A view's bytes in the store, and its width."""
    view = data.views[name]
    if isinstance(view, Vectors):
        return raw_bytes, max(block.width for block in data.source.blocks(name))
    if isinstance(view, Embedding):
        width = EmbeddingEncoder.of(view).width
        return EMBEDDING_BYTES_PER_NUMBER * width * (len(data.source) + len(data.target)), width
    terms = int(TERMS_PER_ROOT_BYTE * raw_bytes**0.5) * view.ngrams
    if isinstance(view, Characters):
        return RUN_BYTES_PER_TEXT_BYTE * view.ngrams * raw_bytes, min(view.max_features, terms)
    return FEATURE_BYTES_PER_TEXT_BYTE * view.ngrams * raw_bytes, min(view.max_features, terms * view.ngrams)


def vectorise(
    workspace: Workspace, data: TrainingData, block_rows: int, seed: int
) -> tuple[Features, dict[str, Encoder]]:
    layout = Layout.even(len(data.source), len(data.target), block_rows)
    data.source.stage(workspace)
    data.target.stage(workspace)
    matrices: dict[str, ShardedMatrix] = {}
    encoders: dict[str, Encoder] = {}
    for name, view in data.views.items():
        shards = [_segments(data, name, layout.rows(shard)) for shard in layout.shards]
        origin = [
            part for shard in shards for segment in shard for part in (segment.block.name, segment.rows)
        ]
        matrix = ShardedMatrix(f"features/{fingerprint(view, layout, *origin)}", layout, width=0)
        if isinstance(view, TextView):
            encoders[name] = text_encoder = vectorise_text(workspace, view, shards, matrix)
            width = len(text_encoder.terms)
        elif isinstance(view, Embedding):
            encoders[name] = embedder = EmbeddingEncoder.of(view)
            # One name may stand for other weights next time.
            matrix = replace(matrix, name=f"features/{fingerprint(matrix.name, embedder)}")
            embed_text(workspace, embedder, shards, matrix)
            width = embedder.width
        else:
            encoders[name] = encoder = _vector_encoder(data, name, view)
            matrix.build(
                workspace, "Storing vectors", [partial(_vector_shard, encoder, shard) for shard in shards]
            )
            width = encoder.width
        matrices[name] = replace(matrix, width=width)
    return Features(workspace, matrices, seed), encoders


def _segments(data: TrainingData, view: str, rows: slice) -> list[Segment]:
    n_source = len(data.source)
    if rows.start < n_source:
        return data.source.segments(view, rows.start, rows.stop)
    return data.target.segments(view, rows.start - n_source, rows.stop - n_source)


def _vector_encoder(data: TrainingData, name: str, view: Vectors) -> VectorEncoder:
    blocks = [(domain.rows, block) for domain in (data.source, data.target) for block in domain.blocks(name)]
    fixed = [block.width for rows, block in blocks if not rows.open_ended]
    width = fixed[0] if fixed else max(block.width for _, block in blocks)
    encoder = VectorEncoder(view, width, any(block.is_sparse for _, block in blocks))
    for rows, block in blocks:
        encoder.check(block.width, rows)
    return encoder


def _vector_shard(encoder: VectorEncoder, segments: Sequence[Segment], store: BlockStore) -> Record:
    return pack_matrix(stack_rows([encoder.encode(segment.read_matrix(store)) for segment in segments]))

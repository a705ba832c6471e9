"""Sentence embeddings, a few documents a task, so that all workers share even one shard's work."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from tfr_dist.data.domain import RawColumn, Segment
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, stack_rows
from tfr_dist.runtime.records import Record, pack_matrix, unpack_matrix
from tfr_dist.runtime.shards import ShardedMatrix
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import BlockSpec, Workspace
from tfr_dist.views.base import Encoder, Size, View, stored
from tfr_dist.views.network import Network, open_network
from tfr_dist.views.pretrained import Recipe, find_files, find_recipe, warn_of_layers

DOCUMENTS_PER_TASK = 128
# Four in the task's part, and four in the shard.
EMBEDDING_BYTES_PER_NUMBER = 8


@stored
@dataclass(frozen=True)
class Embedding(View):
    """Unit sentence embeddings of a text column. `model` is a name on Hugging Face, or a folder."""

    model: str
    column: str = "text"
    _: KW_ONLY
    revision: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | os.PathLike) or not str(self.model).strip():
            raise InputError(
                f"model must be a folder or a name, such as all-MiniLM-L6-v2, not {self.model!r}."
            )
        object.__setattr__(self, "model", os.fspath(self.model))
        if self.revision is not None and not (isinstance(self.revision, str) and self.revision):
            raise InputError(f"`revision` must be a commit, a branch or a tag, not {self.revision!r}.")

    def identity(self) -> "EmbeddingEncoder":
        # One name may stand for other weights next time.
        return EmbeddingEncoder.of(self)

    def estimate(self, column: RawColumn) -> Size:
        width = EmbeddingEncoder.of(self).width
        return Size(EMBEDDING_BYTES_PER_NUMBER * width * len(column), width)

    def fit(self, workspace: Workspace, column: RawColumn, matrix: ShardedMatrix) -> "EmbeddingEncoder":
        encoder = EmbeddingEncoder.of(self)
        specs = [
            [
                BlockSpec(f"{matrix.name}/part-{shard}-{number}", partial(_embed_part, encoder, part))
                for number, part in enumerate(_parts(segments))
            ]
            for shard, segments in enumerate(column.shards(matrix.layout))
        ]
        workspace.build("Embedding documents", [spec for own in specs for spec in own])
        matrix.build(workspace, None, [partial(_join, [spec.name for spec in own]) for own in specs])
        return encoder


@stored
@dataclass(frozen=True)
class EmbeddingEncoder(Encoder):
    """Names the weights, and does not hold them."""

    view: Embedding
    origin: str
    fingerprint: str
    recipe: Recipe
    width: int
    revision: str | None = None  # the commit, for a model from Hugging Face

    @classmethod
    def of(cls, view: Embedding) -> "EmbeddingEncoder":
        files = find_files(view.model, view.revision)
        if view.revision and not files.source.revision:
            raise InputError(f"`revision` is for a model on Hugging Face, but {view.model} is a folder.")
        network = open_network(files, find_recipe(files))
        if len(network.output.shape) != 2:
            warn_of_layers(files.source)
        width = network.embed(["a"]).shape[1]
        return cls(
            view, files.source.origin, network.fingerprint, network.recipe, width, files.source.revision
        )

    def verify(self) -> None:
        self.network()

    def encode(self, values: pa.Array) -> Array:
        return self.embed(values.to_pylist())

    def embed(self, documents: Sequence[str]) -> Array:
        """An empty document is a row of zeros, as in the other views."""
        rows = np.zeros((len(documents), self.width), np.float32)
        if written := [row for row, document in enumerate(documents) if document.strip()]:
            rows[written] = self.network().embed([documents[row] for row in written])
        return rows

    def network(self) -> Network:
        moved = (
            os.path.isabs(self.origin) and not os.path.isdir(self.origin) and os.path.isdir(self.view.model)
        )
        files = find_files(self.view.model if moved else self.origin, self.revision)
        network = open_network(files, self.recipe)
        if self.fingerprint not in (network.fingerprint, network.format_1_fingerprint):
            raise InputError(
                f"{files.source.origin} has other weights or another tokenizer than this model was "
                f"fitted with (fingerprint {network.fingerprint[:12]}, not {self.fingerprint[:12]}). "
                "Restore those files, or fit again."
            )
        return network


def _parts(segments: Sequence[Segment]) -> list[Segment]:
    return [
        replace(segment, rows=segment.rows[start : start + DOCUMENTS_PER_TASK])
        for segment in segments
        for start in range(0, len(segment.rows), DOCUMENTS_PER_TASK)
    ]


def _embed_part(encoder: EmbeddingEncoder, part: Segment, store: BlockStore) -> Record:
    return pack_matrix(encoder.embed(part.read_texts(store)))


def _join(parts: Sequence[str], store: BlockStore) -> Record:
    return pack_matrix(stack_rows([unpack_matrix(store.read(part)) for part in parts]))

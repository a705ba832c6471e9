"""Sentence embeddings, a few documents a task, so that all workers share even one shard's work."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from tfr_dist.arrays import Array, stack_rows
from tfr_dist.blocks.shards import ShardedMatrix
from tfr_dist.corpus.network import Network, open_network
from tfr_dist.corpus.pretrained import Recipe, find_files, find_recipe
from tfr_dist.corpus.staging import Segment
from tfr_dist.errors import InputError
from tfr_dist.execution.workspace import Job, Workspace
from tfr_dist.storage.blocks import BlockStore
from tfr_dist.storage.records import Record, pack_matrix, unpack_matrix
from tfr_dist.views import Embedding

DOCUMENTS_PER_TASK = 128


@dataclass(frozen=True)
class EmbeddingEncoder:
    """Names the weights, and does not hold them."""

    view: Embedding
    origin: str
    fingerprint: str
    recipe: Recipe
    width: int

    @classmethod
    def of(cls, view: Embedding) -> "EmbeddingEncoder":
        files = find_files(view.model)
        network = open_network(files, find_recipe(files))
        return cls(view, files.origin, network.fingerprint, network.recipe, network.embed(["a"]).shape[1])

    def encode(self, texts: pa.Array) -> Array:
        return self.embed(texts.to_pylist())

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
        files = find_files(self.view.model if moved else self.origin)
        network = open_network(files, self.recipe)
        if network.fingerprint != self.fingerprint:
            raise InputError(
                f"{files.origin} has other weights or another tokenizer than this model was fitted with "
                f"(fingerprint {network.fingerprint[:12]}, not {self.fingerprint[:12]}). Restore those "
                "files, or fit again."
            )
        return network


def embed_text(
    workspace: Workspace,
    encoder: EmbeddingEncoder,
    shards: Sequence[Sequence[Segment]],
    matrix: ShardedMatrix,
) -> None:
    jobs = [
        [
            Job(f"{matrix.name}/part-{shard}-{number}", partial(_embed_part, encoder, part))
            for number, part in enumerate(_parts(segments))
        ]
        for shard, segments in enumerate(shards)
    ]
    workspace.build("Embedding documents", [job for own in jobs for job in own])
    matrix.build(workspace, None, [partial(_join, [job.name for job in own]) for own in jobs])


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

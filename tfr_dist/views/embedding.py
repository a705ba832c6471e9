"""Sentence embeddings as a view."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pyarrow as pa

from tfr_dist.data.domain import RawBlock, RawColumn, Segment
from tfr_dist.data.identity import normalised
from tfr_dist.errors import InputError, TFRWarning
from tfr_dist.kernels.formulas import Gaussian, Kernel, Linear
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.executors import Threads
from tfr_dist.runtime.records import Record, digest, fingerprint, pack_matrix
from tfr_dist.runtime.shards import ShardedMatrix
from tfr_dist.runtime.store import BlockStore, DamagedBlockError
from tfr_dist.runtime.workspace import BlockSpec, Workspace
from tfr_dist.settings import Rule, one_of, require_count, require_flag
from tfr_dist.views.base import Encoder, Size, View, stored
from tfr_dist.views.cache import MOST_HELD_VECTORS
from tfr_dist.views.hub import HubUnreachableError, Source, is_repository
from tfr_dist.views.network import Network
from tfr_dist.views.pretrained import BACKENDS, KNOWN, ModelFiles, Recipe, find_files, find_recipe, omissions

T = TypeVar("T", "Embedding", "EmbeddingEncoder")

# Four in the task's part, and four in the shard.
EMBEDDING_BYTES_PER_NUMBER = 8

DOCUMENTS_PER_TASK = 128
Embed = Callable[[Sequence[str]], Array]


def _require_text(name: str, value: object) -> None:
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, not {value!r}.")


RULES: dict[str, Rule] = {
    "revision": _require_text,
    "prompt": _require_text,
    "pooling": one_of("mean", "cls", "max"),
    "max_tokens": partial(require_count, least=3),  # two mark the document's ends
    "backend": one_of(*BACKENDS),
    "quantise": require_flag,
}


@stored
@dataclass(frozen=True)
class Embedding(View):
    """Unit sentence embeddings of a text column.

    A setting left at None comes from the model. A saved model pins them all, with the model's commit.

    Parameters
    ----------
    model : str or path
        A name on Hugging Face, or a folder.
    column : str, default "text"
    revision : str, optional
        A commit, a branch or a tag on Hugging Face.
    prompt : str, optional
        Put before every document.
    pooling : {"mean", "cls", "max"}, optional
    max_tokens : int, optional
        The rest of a longer document is ignored.
    backend : {"onnx", "bert", "sentence-transformers"}, optional
        The model's own ONNX network, one built from its safetensors, or the library of that name, which is
        an extra. By default the first of these that can run the model.
    quantise : bool, optional
        Whether the "bert" backend works in 8 bits, as it does by default. True chooses that backend.
    normalise : bool, default=True
        Whether curly quotes, no-break spaces, ligatures and other typographic variants count as plain ones.

    Examples
    --------
    >>> from tfr_dist import TFR
    >>> from tfr_dist.views import Embedding, Words
    >>> model = TFR(views={"words": Words(), "meaning": Embedding("intfloat/e5-small-v2", backend="bert")})
    """

    model: str
    column: str = "text"
    _: KW_ONLY
    revision: str | None = None
    prompt: str | None = None
    pooling: str | None = None
    max_tokens: int | None = None
    backend: str | None = None
    quantise: bool | None = None
    normalise: bool = True

    _carried: ClassVar["EmbeddingEncoder | None"] = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | os.PathLike) or not str(self.model).strip():
            raise InputError(
                f"model must be a folder or a name, such as all-MiniLM-L6-v2, not {self.model!r}."
            )
        object.__setattr__(self, "model", os.fspath(self.model))
        for name, rule in RULES.items():
            if (value := getattr(self, name)) is not None:
                rule(f"`{name}`", value)
        require_flag("`normalise`", self.normalise)
        if self.quantise and self.backend not in (None, "bert"):
            raise InputError(f"`quantise` needs `backend='bert'`, not {self.backend!r}.")

    cost = 1

    def describe(self) -> str:
        return f"the sentence encoder {self.model}"

    def kernels(self) -> tuple[Kernel, ...]:
        return Linear(), Gaussian(1)

    def read(self, documents: Sequence[str]) -> Sequence[str]:
        return list(map(normalised, documents)) if self.normalise else documents

    def identity(self) -> "EmbeddingEncoder":
        # One name may stand for other weights next time.
        return self._carried or EmbeddingEncoder.of(self)

    def portable(self, workspace: Workspace) -> "Embedding":
        if self._carried or isinstance(workspace.executor, Threads):
            return self
        encoder = self.identity()
        network = encoder.network()
        name = f"networks/{fingerprint(network.fingerprint, network.recipe)}"
        workspace.on_driver().build(None, [BlockSpec(name, partial(_pack_parcel, network))])
        shared = replace(network, supply=partial(_read_parcel, name, workspace.store))
        return _carrying(self, _carrying(encoder, shared))

    def estimate(self, column: RawColumn) -> Size:
        width = self.identity().width
        return Size(EMBEDDING_BYTES_PER_NUMBER * width * len(column), width)

    def fit(self, workspace: Workspace, column: RawColumn, matrix: ShardedMatrix) -> "EmbeddingEncoder":
        encoder = self.portable(workspace).identity()
        shards = column.shards(matrix.layout)
        folder = f"embeddings/{fingerprint(encoder.fingerprint, encoder.recipe, self.normalise)}"
        embed_rows(workspace, folder, encoder.embed, shards, matrix)
        if not isinstance(workspace.executor, Threads) and len(column) <= MOST_HELD_VECTORS:
            # A review or a prediction of the same rows runs here, and not on the workers.
            workspace.on_driver().map(
                None, [partial(_remember, encoder, matrix, *own) for own in enumerate(shards)]
            )
        # The fitted model outlives the store. Only a sweep's trial, which has no other way, still reads it.
        return encoder if self._carried else replace(encoder)


@stored
@dataclass(frozen=True)
class EmbeddingEncoder(Encoder):
    """Names the weights, and does not hold them."""

    view: Embedding
    origin: str
    fingerprint: str  # of the model's own files, never of a graph built from them
    recipe: Recipe
    width: int
    revision: str | None = None  # the commit, for a model from Hugging Face

    _carried: ClassVar[Network | None] = None

    @classmethod
    def of(cls, view: Embedding) -> Self:
        files = find_files(view.model, view.revision or None, "bert" if view.quantise else view.backend)
        source = files.source
        if view.revision and not source.revision:
            raise InputError(f"`revision` is for a model on Hugging Face, but {view.model} is a folder.")
        recipe = find_recipe(files, view.prompt, view.pooling, view.max_tokens, view.quantise)
        network = Network(files.fingerprint(), recipe, source.origin, files)
        if not (running := network.loaded()).is_whole:
            for message in omissions(files, bool(view.pooling)):
                warnings.warn(message, TFRWarning, stacklevel=1)
        return cls(
            view, source.origin, network.fingerprint, recipe, running.embed(["a"]).shape[1], source.revision
        )

    def verify(self) -> None:
        self.network().loaded()

    def portable(self) -> "EmbeddingEncoder":
        network = self.network()
        return _carrying(self, replace(network, supply=partial(bytes, network.parcel())))

    def encode(self, values: pa.Array) -> Array:
        return self.embed(values.to_pylist())

    def embed(self, documents: Sequence[str]) -> Array:
        """An empty document is a row of zeros, as in the other views."""
        documents = self.view.read(documents)
        rows = np.zeros((len(documents), self.width), np.float32)
        written = [row for row, document in enumerate(documents) if document.strip()]
        # In parts, so that the cache keeps most of the work of a process that is stopped.
        for start in range(0, len(written), DOCUMENTS_PER_TASK):
            part = written[start : start + DOCUMENTS_PER_TASK]
            rows[part] = self.network().embed([documents[row] for row in part])
        return rows

    def network(self, *, is_named: bool = False) -> Network:
        """A model file may come from anyone, so it alone cannot have a strange network fetched and run."""
        if self._carried:
            return self._carried
        # Of our own encoders only the weights are fetched, and the graph is built here.
        is_trusted = is_named or (self.origin in KNOWN and self.recipe.backend == "bert")
        is_remote = is_repository(self.origin) and not os.path.isdir(self.origin)
        if is_remote and not (is_trusted or Source(self.origin, self.revision).snapshot()):
            raise InputError(
                f"This model reads documents with the network {self.origin}, which is not on this machine. "
                "It would be downloaded and run. If you trust it, name it once as you load the model: "
                f"`embed={self.origin!r}`."
            )
        moved = (
            os.path.isabs(self.origin) and not os.path.isdir(self.origin) and os.path.isdir(self.view.model)
        )
        try:
            files = find_files(self.view.model if moved else self.origin, self.revision, self.recipe.backend)
        except HubUnreachableError:
            if not (whole := self._files_without_list()):
                raise
            files = whole
        if self.fingerprint not in ((found := files.fingerprint()), files.format_1_fingerprint()):
            raise InputError(
                f"{files.source.origin} has other weights or another tokenizer than this model was fitted "
                f"with (fingerprint {found[:12]}, not {self.fingerprint[:12]}). Restore those files, or "
                "fit again."
            )
        return Network(found, self.recipe, self.origin, files)

    def _files_without_list(self) -> ModelFiles | None:
        """A cache may hold the files but not their list. The fingerprint shows whether they are all there."""
        with suppress(InputError):
            folder = Source(self.origin, self.revision).snapshot()
            files = find_files(str(folder), None, self.recipe.backend) if folder else None
            return files if files and files.fingerprint() == self.fingerprint else None
        return None


def _carrying(value: T, carried: Any) -> T:
    """A copy for a worker. `_carried` is no field, so it is pickled, but never saved, shown or compared."""
    object.__setattr__(copy := replace(value), "_carried", carried)
    return copy


def _pack_parcel(network: Network, store: BlockStore) -> Record:
    return {"parcel": np.frombuffer(network.parcel(), np.uint8)}


def _read_parcel(name: str, store: BlockStore) -> bytes:
    return store.read(name)["parcel"].tobytes()


def _remember(
    encoder: EmbeddingEncoder,
    matrix: ShardedMatrix,
    shard: int,
    segments: Sequence[Segment],
    store: BlockStore,
) -> None:
    documents = [text for segment in segments for text in segment.read_texts(store)]
    encoder.network().remember(encoder.view.read(documents), matrix.read(store, shard))


def embed_rows(
    workspace: Workspace,
    folder: str,
    embed: Embed,
    shards: Sequence[Sequence[Segment]],
    matrix: ShardedMatrix,
) -> None:
    """Fills `matrix`, a few documents a task. `folder` stands for all that `embed` depends on.

    A part holds some rows of one raw block. So a sample, a fold and a resumed run find each other's rows.
    """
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

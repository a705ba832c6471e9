"""Sentence embeddings as a view."""

import os
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import chain, cycle, islice
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pyarrow as pa

from tfr_dist.data.domain import RawColumn, Segment
from tfr_dist.data.identity import normalised
from tfr_dist.data.passages import end_of_start, excerpts_of
from tfr_dist.errors import InputError, TFRWarning
from tfr_dist.kernels.formulas import Gaussian, Kernel, Linear
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.devices import owns_card, requested_device
from tfr_dist.runtime.executors import Executor, Threads, current_executor
from tfr_dist.runtime.records import Record, fingerprint, pack_matrix
from tfr_dist.runtime.shards import ShardedMatrix
from tfr_dist.runtime.store import BlockStore, DamagedBlockError
from tfr_dist.runtime.workspace import BlockSpec, Workspace
from tfr_dist.settings import Rule, one_of, require_count, require_flag
from tfr_dist.views.base import Encoder, Size, View, stored
from tfr_dist.views.boilerplate import NO_BOILERPLATE, Boilerplate
from tfr_dist.views.cache import MOST_HELD_VECTORS
from tfr_dist.views.hub import HubUnreachableError, Source, is_repository
from tfr_dist.views.network import Network
from tfr_dist.views.parts import Parts, documents_per_task
from tfr_dist.views.pooling import MOST_JUDGED, Passages, learned_weights, usual_weights
from tfr_dist.views.pretrained import (
    BACKENDS,
    BUILT,
    INSTRUCTED,
    KNOWN,
    LARGE_ENGLISH,
    LARGE_MULTILINGUAL,
    ModelFiles,
    Recipe,
    find_files,
    find_recipe,
    omissions,
)

T = TypeVar("T", "Embedding", "EmbeddingEncoder")

# Four in the shard, and in the task's part four for the document and some eight for its passages.
EMBEDDING_BYTES_PER_NUMBER = 16

EXCERPTS, LARGE_COST = 3, 4
TIMED_DOCUMENTS, TIMED_LETTERS = 8, 5000


def _require_text(name: str, value: object) -> None:
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, not {value!r}.")


RULES: dict[str, Rule] = {
    "revision": _require_text,
    "prompt": _require_text,
    "pooling": one_of("mean", "cls", "max"),
    "max_tokens": partial(require_count, least=3),  # two mark the document's ends
    "excerpts": partial(require_count, least=0),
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
        The length of a document's start, which is read in full.
    excerpts : int, optional
        How many passages are read from the rest of a longer document, together as long as the start. By
        default three, or none if `max_tokens` is given.
    backend : {"onnx", "bert", "sentence-transformers"}, optional
        The model's own ONNX network, one built from its safetensors, or the library of that name, which is
        an extra. By default the first of these that can run the model.
    quantise : bool, optional
        Whether the "bert" backend works in 8 bits, as it does by default. True chooses that backend.
    normalise : bool, default=True
        Whether curly quotes, no-break spaces, ligatures and other typographic variants count as plain ones.
    boilerplate : optional
        The passages to skip. A fit sets it on the views that it chooses.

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
    excerpts: int | None = None
    boilerplate: Boilerplate = NO_BOILERPLATE

    n_parts: ClassVar[int] = 1  # views that share one run of the network, and take equal parts of its rows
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

    @property
    def cost(self) -> float:
        return LARGE_COST if self.model in (LARGE_ENGLISH, LARGE_MULTILINGUAL, INSTRUCTED) else 1

    @property
    def n_excerpts(self) -> int:
        return EXCERPTS * (self.max_tokens is None) if self.excerpts is None else self.excerpts

    def describe(self) -> str:
        return f"the sentence encoder {self.model}"

    def kernels(self) -> tuple[Kernel, ...]:
        return Linear(), Gaussian(1)

    def files(self) -> ModelFiles:
        return find_files(self.model, self.revision or None, "bert" if self.quantise else self.backend)

    def passages(self, document: str, tokens: int) -> list[tuple[str, float]]:
        """What the network reads of a document, so many `tokens` at once, each with its length as a share."""
        text = self.plain(document, tokens)
        return [(text, 1), *excerpts_of(text, tokens, self.n_excerpts)] if text.strip() else []

    def plain(self, document: str, tokens: int) -> str:
        text = self.boilerplate.without_usual(normalised(document) if self.normalise else document)
        return self.boilerplate.without_common(text) if end_of_start(text, tokens) < len(text) else text

    def taken(self, vectors: Array) -> Array:
        """This view's part of the network's unit rows."""
        return vectors

    @property
    def _reading(self) -> object:
        """The settings on which the passages depend."""
        return self.normalise, self.n_excerpts, self.boilerplate

    def identity(self) -> "EmbeddingEncoder":
        # One name may stand for other weights next time.
        return self._carried or EmbeddingEncoder.of(self)

    def portable(self, workspace: Workspace) -> "Embedding":
        if self._carried or isinstance(workspace.executor, Threads):
            return self
        encoder = self.identity()
        network, for_gpu = encoder.network(), encoder.gets_gpu(workspace.executor)
        name = f"networks/{fingerprint(network.fingerprint, network.recipe, for_gpu)}"
        workspace.on_driver().build(None, [BlockSpec(name, partial(_pack_parcel, network, for_gpu))])
        shared = replace(network, supply=partial(_read_parcel, name, workspace.store))
        return _carrying(self, _carrying(encoder, shared))

    def estimate(self, column: RawColumn) -> Size:
        width = self.identity().width
        return Size(EMBEDDING_BYTES_PER_NUMBER * width * len(column), width)

    def seconds_each(self, column: RawColumn) -> float:
        """On one core, by a trial on stand-ins for documents of every length."""
        sample = [own for domain in column.domains for own in domain.excerpts(column.view).values()]
        sample.sort(key=lambda own: own.letters)
        timed = (sample[int((at + 0.5) * len(sample) / TIMED_DOCUMENTS)] for at in range(TIMED_DOCUMENTS))
        documents = ["".join(islice(cycle(own.start), min(own.letters, TIMED_LETTERS))) for own in timed]
        encoder = self.identity()
        network, texts = encoder.network(), [text for own in encoder.passages(documents) for text, _ in own]
        start = time.perf_counter()
        network.run(texts or ["a"])
        return (time.perf_counter() - start) / TIMED_DOCUMENTS

    def fit(self, workspace: Workspace, column: RawColumn, matrix: ShardedMatrix) -> "EmbeddingEncoder":
        carrier, shards = self.portable(workspace).identity(), column.shards(matrix.layout)
        folder = f"embeddings/{fingerprint(carrier.fingerprint, carrier.recipe, self._reading)}"
        parts = Parts.build(workspace, folder, carrier.read, list(chain(*shards)), carrier.suits_gpu)
        encoder = replace(carrier, weights=self._weights(workspace, column, parts))
        matrix.build(workspace, None, [partial(_make_shard, encoder, parts.reader(own)) for own in shards])
        is_held = not isinstance(workspace.executor, Threads) and len(column) <= MOST_HELD_VECTORS
        if is_held and not carrier.gets_gpu(workspace.executor):
            # A review or a prediction of the same rows runs on the processor here, and not on the workers.
            workspace.on_driver().map(None, [partial(_remember, carrier, *own) for own in parts.named])
        # The fitted model outlives the store. Only a sweep's trial, which has no other way, still reads it.
        return _carrying(encoder, carrier._carried) if self._carried else encoder

    def _weights(self, workspace: Workspace, column: RawColumn, parts: Parts) -> tuple[float, ...]:
        samples = [domain.sample(MOST_JUDGED) for domain in column.domains]
        if column.labels is None or not len(samples[0]):
            return ()
        readers = [
            parts.reader(domain.keep(rows).segments(column.view, 0, len(rows)))
            for domain, rows in zip(column.domains, samples, strict=True)
            if len(rows)
        ]
        sides = workspace.on_driver().map(None, readers)
        return learned_weights(sides[0], column.labels(samples[0]), sides[-1], self.n_excerpts)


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
    weights: tuple[float, ...] = ()  # of a long document's start and excerpts, once they are learned

    _carried: ClassVar[Network | None] = None

    @classmethod
    def of(cls, view: Embedding) -> Self:
        files = view.files()
        source = files.source
        if view.revision and not source.revision:
            raise InputError(f"`revision` is for a model on Hugging Face, but {view.model} is a folder.")
        recipe = find_recipe(files, view.prompt, view.pooling, view.max_tokens, view.quantise)
        network = Network(files.fingerprint(), recipe, source.origin, files)
        if requested_device() == "cuda" and not recipe.suits_gpu:
            warnings.warn(
                f"{source.origin} runs from its own ONNX network, and so on the processor. In Python, "
                "Embedding's `backend` chooses one that a GPU can run.",
                TFRWarning,
                stacklevel=1,
            )
        if not network.loaded().is_whole:
            for message in omissions(files, bool(view.pooling)):
                warnings.warn(message, TFRWarning, stacklevel=1)
        return cls(
            view,
            source.origin,
            network.fingerprint,
            recipe,
            view.taken(network.run(["a"])).shape[1],
            source.revision,
        )

    @property
    def suits_gpu(self) -> bool:
        return self.recipe.suits_gpu

    def gets_gpu(self, executor: Executor) -> bool:
        return self.suits_gpu and executor.for_encoder().cards > 0

    def verify(self) -> None:
        self.network().loaded()

    def portable(self) -> "EmbeddingEncoder":
        network = self.network()
        parcel = network.parcel(self.gets_gpu(current_executor()))
        return _carrying(self, replace(network, supply=partial(bytes, parcel)))

    def carrying(self, supply: Callable[[], bytes], digest: str) -> "EmbeddingEncoder":
        """One that runs the network in the parcel that `supply` gives."""
        return _carrying(self, Network(digest, self.recipe, self.origin, supply))

    def legible(self, document: str) -> str:
        return self.view.plain(document, self.recipe.max_tokens)

    def encode(self, values: pa.Array) -> Array:
        return self.embed(values.to_pylist())

    def embed(self, documents: Sequence[str]) -> Array:
        return self.pooled(self.read(documents))

    def read(self, documents: Sequence[str]) -> Passages:
        passages = self.passages(documents)
        texts, lengths = (
            [text for own in passages for text, _ in own],
            [size for own in passages for _, size in own],
        )
        # In parts, so that the cache keeps most of the work of a process that is stopped.
        size = documents_per_task(on_gpu=bool(texts) and self.suits_gpu and owns_card())
        parts = [self.network().embed(texts[start : start + size]) for start in range(0, len(texts), size)]
        vectors = np.concatenate([np.zeros((0, self.width * self.view.n_parts), np.float32), *parts])
        return Passages(vectors, np.array(lengths, float), np.array(list(map(len, passages)), int))

    def pooled(self, passages: Passages) -> Array:
        return self.view.taken(passages.pooled(self.weights or usual_weights(self.view.n_excerpts)))

    def passages(self, documents: Sequence[str]) -> list[list[tuple[str, float]]]:
        return [self.view.passages(document, self.recipe.max_tokens) for document in documents]

    def network(self, *, is_named: bool = False) -> Network:
        """A model file may come from anyone, so it alone cannot have a strange network fetched and run."""
        if self._carried:
            return self._carried
        # Of our own encoders only the weights are fetched, and the graph is built here.
        is_trusted = is_named or (self.origin in KNOWN and self.recipe.backend in BUILT)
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


def _pack_parcel(network: Network, for_gpu: bool, store: BlockStore) -> Record:
    return {"parcel": np.frombuffer(network.parcel(for_gpu), np.uint8)}


def _read_parcel(name: str, store: BlockStore) -> bytes:
    return store.read(name)["parcel"].tobytes()


def _remember(encoder: EmbeddingEncoder, name: str, part: Segment, store: BlockStore) -> None:
    texts = [text for own in encoder.passages(part.read_texts(store)) for text, _ in own]
    with suppress(DamagedBlockError):  # it only saves time
        encoder.network().remember(texts, store.read(name, ["vectors"])["vectors"])


def _make_shard(
    encoder: EmbeddingEncoder, gather: Callable[[BlockStore], Passages], store: BlockStore
) -> Record:
    return pack_matrix(encoder.pooled(gather(store)))

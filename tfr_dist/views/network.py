"""A sentence-embedding model that runs. A process loads it once, from its files or from a parcel of them."""

import io
import os
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

import numpy as np

from tfr_dist.errors import InputError, ResourceError
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.devices import owns_card
from tfr_dist.runtime.records import digest
from tfr_dist.views import bert, cache, t5
from tfr_dist.views.graph import WEIGHTS
from tfr_dist.views.hub import TOKENIZER, Source
from tfr_dist.views.pretrained import BUILT, EXTRA, LIBRARY, NETWORKS, ModelFiles, Recipe, has_library
from tfr_dist.views.tokens import load_tokenizer, prompted

DOCUMENTS_AT_ONCE = 8
INTEGER_TYPES = {"tensor(int32)": np.int32, "tensor(int64)": np.int64}
_loading = Lock()


class Running(Protocol):
    is_whole: bool  # it pools, and runs any later layers

    def embed(self, documents: Sequence[str]) -> Array: ...


class OnnxNetwork:
    """A call uses one thread."""

    def __init__(self, files: ModelFiles, recipe: Recipe) -> None:
        # Official builds report to Microsoft. Only the variable stops all of it, and only before the import.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        graph = _built(files, recipe) if files.names[0] == WEIGHTS else str(files.folder / files.names[0])
        # The fused operator takes five times as long as its parts.
        unfused = ["SkipLayerNormFusion"] if recipe.backend == "bert" else []
        self.session = onnxruntime.InferenceSession(
            graph, options, ["CPUExecutionProvider"], disabled_optimizers=unfused
        )
        self.recipe, self.tokenizer = recipe, load_tokenizer(files.folder / TOKENIZER, recipe.max_tokens)
        ports = self.session.get_outputs()
        self.output = next((port for port in ports if port.name == "sentence_embedding"), ports[0])
        self.is_whole = len(self.output.shape) == 2
        # Batches are quicker, but a quantised network scales a row by the others in its batch.
        pair = np.array([[0, 1, 2], [3, 4, 5]])
        alone = np.concatenate([self._pooled(ids[None]) for ids in pair])
        takes_batches = recipe.backend == "onnx" and np.array_equal(self._pooled(pair), alone)
        self.at_once = DOCUMENTS_AT_ONCE if takes_batches else 1

    def embed(self, documents: Sequence[str]) -> Array:
        tokens = [self.tokenizer.encode(text).ids for text in prompted(documents, self.recipe)]
        lengths, rows = np.array([len(ids) for ids in tokens]), dict[int, Array]()
        for length in np.unique(lengths):  # so that nothing is padded
            alike = np.flatnonzero(lengths == length)
            for batch in np.split(alike, range(self.at_once, len(alike), self.at_once)):
                pooled = self._pooled(np.array([tokens[row] or [0] for row in batch])) * bool(length)
                rows.update(zip(batch, pooled, strict=True))
        return np.array([rows[row] for row in range(len(tokens))])

    def _pooled(self, ids: Array) -> Array:
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape)[1],
        }
        feed = {
            port.name: known[port.name].astype(INTEGER_TYPES[port.type]) for port in self.session.get_inputs()
        }
        (states,) = self.session.run([self.output.name], feed)
        if states.ndim == 2:
            return states
        if self.recipe.pooling == "cls":
            return states[:, 0]
        # The sum is the mean, but for the row's length.
        return states.max(axis=1) if self.recipe.pooling == "max" else states.sum(axis=1)


class LibraryNetwork:
    """Any model that sentence-transformers can run without the model's own code, on the processor."""

    is_whole = True

    def __init__(self, files: ModelFiles, recipe: Recipe) -> None:
        self.model, self.prompt, self.busy = _library_model(files, recipe), recipe.prompt, Lock()

    def embed(self, documents: Sequence[str]) -> Array:
        with self.busy:  # threads cannot share its tokenizer
            return self.model.encode(list(documents), prompt=self.prompt, show_progress_bar=False)


@dataclass(frozen=True)
class Network:
    """A small handle, which loads nothing until a document is missing from the cache."""

    fingerprint: str
    recipe: Recipe
    origin: str = field(compare=False)
    supply: ModelFiles | Callable[[], bytes] = field(compare=False)  # the latter gives a parcel

    @property
    def is_on_gpu(self) -> bool:
        return self.recipe.suits_gpu and owns_card()

    def embed(self, documents: Sequence[str]) -> Array:
        """Unit rows, for one document or more."""
        keys = self._keys(documents)
        distinct = dict(zip(keys, documents, strict=True))
        found = cache.recall_vectors(distinct)
        if new := {key: document for key, document in distinct.items() if key not in found}:
            rows = self.run(list(new.values()))
            found |= (made := dict(zip(new, map(np.ndarray.tobytes, rows), strict=True)))
            cache.keep_vectors(made)
        return np.array([np.frombuffer(found[key], np.float32) for key in keys])

    def run(self, documents: Sequence[str]) -> Array:
        """The same, without the cache."""
        rows = self.loaded().embed(documents).astype(np.float32)
        if not np.isfinite(lengths := np.linalg.norm(rows, axis=1, keepdims=True)).all():
            raise InputError(
                f"The encoder {self.origin} gives vectors that are not finite, as a model in half precision "
                "can. Use its full-precision version, or another encoder."
            )
        return rows / np.maximum(lengths, np.finfo(np.float32).tiny)

    def remember(self, documents: Sequence[str], rows: Array) -> None:
        """What another process has made of them."""
        cache.keep_vectors(dict(zip(self._keys(documents), map(np.ndarray.tobytes, rows), strict=True)))

    def _keys(self, documents: Sequence[str]) -> list[str]:
        # A GPU rounds in other places, and a run on the processor should not depend on earlier ones.
        own = digest(self.fingerprint, self.recipe, *["gpu"] * self.is_on_gpu)
        return [digest(own, document) for document in documents]

    def loaded(self) -> Running:
        if self.recipe.backend == LIBRARY and not has_library():
            raise ResourceError(f"{self.origin} runs in sentence-transformers. On every worker too: {EXTRA}")
        with _loading:
            return _load(self, self.is_on_gpu)

    def parcel(self, for_gpu: bool) -> bytes:
        """All that a worker needs to run it. A graph that is built here is smaller than its source.

        A GPU needs the source, from which any other worker builds the graph itself.
        """
        if callable(files := self.supply):
            return files()
        with zipfile.ZipFile(stream := io.BytesIO(), "w", strict_timestamps=False) as archive:
            if is_built := files.backend in BUILT and not for_gpu:
                archive.writestr(NETWORKS[0], _built(files, self.recipe))
            for name in [TOKENIZER] if is_built else files.names:
                archive.write(files.folder / name, name)
        return stream.getvalue()


@lru_cache(maxsize=4)
def _load(network: Network, on_gpu: bool) -> Running:
    if not callable(network.supply):
        return _started(network, network.supply, on_gpu)
    with tempfile.TemporaryDirectory(prefix="tfr-network-", ignore_cleanup_errors=True) as folder:
        names = _unpack(network.supply(), folder, network.origin)
        return _started(
            network, ModelFiles(Source(folder), network.recipe.backend, Path(folder), names), on_gpu
        )


def _unpack(parcel: bytes, folder: str, origin: str) -> tuple[str, ...]:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(parcel)) as archive:
        if sum(own.file_size for own in archive.infolist()) <= len(parcel):  # ours are never compressed
            archive.extractall(folder)
            return tuple(archive.namelist())
    raise InputError(f"The copy of {origin} is not one that tfr_dist made. Export the model again.")


def _started(network: Network, files: ModelFiles, on_gpu: bool) -> Running:
    try:
        running = (_on_gpu if on_gpu else _on_processor)(files, network.recipe)
        running.embed(["a trial"])
    except (MemoryError, ResourceError):
        raise
    except Exception as error:  # these libraries raise plain exceptions
        advice = "Try `device='cpu'`" if on_gpu else "Fetch it again"
        raise InputError(
            f"{network.origin} does not run as a sentence-embedding model ({error!r}). {advice}, or "
            "use another."
        ) from error
    return running


def _on_processor(files: ModelFiles, recipe: Recipe) -> Running:
    return LibraryNetwork(files, recipe) if recipe.backend == LIBRARY else OnnxNetwork(files, recipe)


def _on_gpu(files: ModelFiles, recipe: Recipe) -> Running:
    from tfr_dist.views import gpu

    if recipe.backend == LIBRARY:
        return gpu.LibraryGpuNetwork(_library_model(files, recipe), recipe)
    # A parcel holds only the graph if it was packed before any card had joined.
    return gpu.TransformersNetwork(files, recipe) if WEIGHTS in files.names else OnnxNetwork(files, recipe)


def _library_model(files: ModelFiles, recipe: Recipe) -> Any:
    from sentence_transformers import SentenceTransformer

    # Left to itself, the library would take the first card in every process.
    model = SentenceTransformer(
        str(files.folder), device="cpu", local_files_only=True, trust_remote_code=False
    )
    if hasattr(model[0], "auto_model"):  # a table of word vectors has no limit to set
        model.max_seq_length = recipe.max_tokens
    return model


def _built(files: ModelFiles, recipe: Recipe) -> bytes:
    key, config = digest("graph", files.fingerprint(), recipe.quantise), files.source.settings("config.json")
    build = t5.build_graph if files.backend == "t5" else bert.build_graph
    return cache.remembered(key, lambda: build(files.folder, config, recipe.quantise))

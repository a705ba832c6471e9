"""A sentence-embedding model that runs. A process loads it once, from its files or from a parcel of them."""

import io
import json
import os
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from tfr_dist.errors import InputError, ResourceError
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.records import digest
from tfr_dist.views import bert, cache, t5
from tfr_dist.views.graph import WEIGHTS
from tfr_dist.views.hub import TOKENIZER, Source
from tfr_dist.views.pretrained import BUILT, EXTRA, LIBRARY, NETWORKS, ModelFiles, Recipe, has_library

DOCUMENTS_AT_ONCE = 8
# No token is this long on average, so the rest of a document need not be split.
CHARACTERS_PER_TOKEN = 64
INTEGER_TYPES = {"tensor(int32)": np.int32, "tensor(int64)": np.int64}
_loading = Lock()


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
        self.recipe, self.tokenizer = recipe, _tokenizer(files.folder / TOKENIZER, recipe.max_tokens)
        ports = self.session.get_outputs()
        self.output = next((port for port in ports if port.name == "sentence_embedding"), ports[0])
        self.is_whole = len(self.output.shape) == 2  # it pools, and runs any later layers
        # Batches are quicker, but a quantised network scales a row by the others in its batch.
        pair = np.array([[0, 1, 2], [3, 4, 5]])
        alone = np.concatenate([self._pooled(ids[None]) for ids in pair])
        takes_batches = recipe.backend == "onnx" and np.array_equal(self._pooled(pair), alone)
        self.at_once = DOCUMENTS_AT_ONCE if takes_batches else 1

    def embed(self, documents: Sequence[str]) -> Array:
        most = CHARACTERS_PER_TOKEN * self.recipe.max_tokens
        texts = [self.recipe.prompt + document[:most] for document in documents]
        tokens = [
            self.tokenizer.encode(text.lower() if self.recipe.lower_case else text).ids for text in texts
        ]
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
    """Any model that sentence-transformers can run without the model's own code. It picks the device."""

    is_whole = True

    def __init__(self, files: ModelFiles, recipe: Recipe) -> None:
        from sentence_transformers import SentenceTransformer

        self.model = SentenceTransformer(str(files.folder), local_files_only=True, trust_remote_code=False)
        if hasattr(self.model[0], "auto_model"):  # a table of word vectors has no limit to set
            self.model.max_seq_length = recipe.max_tokens
        self.prompt, self.busy = recipe.prompt, Lock()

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
        own = digest(self.fingerprint, self.recipe)
        return [digest(own, document) for document in documents]

    def loaded(self) -> OnnxNetwork | LibraryNetwork:
        if self.recipe.backend == LIBRARY and not has_library():
            raise ResourceError(f"{self.origin} runs in sentence-transformers. On every worker too: {EXTRA}")
        with _loading:
            return _load(self)

    def parcel(self) -> bytes:
        """All that a worker needs to run it: for a graph that is built here, that and not its source."""
        if callable(files := self.supply):
            return files()
        with zipfile.ZipFile(stream := io.BytesIO(), "w", strict_timestamps=False) as archive:
            if is_built := files.backend in BUILT:
                archive.writestr(NETWORKS[0], _built(files, self.recipe))
            for name in [TOKENIZER] if is_built else files.names:
                archive.write(files.folder / name, name)
        return stream.getvalue()


@lru_cache(maxsize=4)
def _load(network: Network) -> OnnxNetwork | LibraryNetwork:
    if not callable(network.supply):
        return _started(network, network.supply)
    with (
        zipfile.ZipFile(io.BytesIO(network.supply())) as archive,
        tempfile.TemporaryDirectory(prefix="tfr-network-", ignore_cleanup_errors=True) as folder,
    ):
        archive.extractall(folder)
        return _started(network, ModelFiles(Source(folder), "", Path(folder), tuple(archive.namelist())))


def _started(network: Network, files: ModelFiles) -> OnnxNetwork | LibraryNetwork:
    try:
        running = (LibraryNetwork if network.recipe.backend == LIBRARY else OnnxNetwork)(
            files, network.recipe
        )
        running.embed(["a trial"])
    except MemoryError:
        raise
    except Exception as error:  # these libraries raise plain exceptions
        raise InputError(
            f"{network.origin} does not run as a sentence-embedding model ({error!r}). Fetch it again, or "
            "use another."
        ) from error
    return running


def _built(files: ModelFiles, recipe: Recipe) -> bytes:
    key, config = digest("graph", files.fingerprint(), recipe.quantise), files.source.settings("config.json")
    build = t5.build_graph if files.backend == "t5" else bert.build_graph
    return cache.remembered(key, lambda: build(files.folder, config, recipe.quantise))


def _tokenizer(path: Path, max_tokens: int) -> Any:
    from tokenizers import Tokenizer

    # Set in the file's own terms, which every version of the library reads.
    truncation = {"direction": "Right", "max_length": max_tokens, "strategy": "LongestFirst", "stride": 0}
    settings = json.loads(path.read_bytes()) | {"padding": None, "truncation": truncation}
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # needed from version 1

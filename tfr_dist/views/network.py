"""A sentence-embedding model in ONNX Runtime. A process loads it once, and a call uses one thread."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array
from tfr_dist.views.pretrained import ModelFiles, Recipe

DOCUMENTS_AT_ONCE = 8
# No token is this long on average, so the rest of a document need not be split.
CHARACTERS_PER_TOKEN = 64
INTEGER_TYPES = {"tensor(int32)": np.int32, "tensor(int64)": np.int64}
_loading = Lock()


@dataclass(frozen=True)
class Network:
    session: Any
    tokenizer: Any
    recipe: Recipe
    fingerprint: str
    format_1_fingerprint: str  # blind to weights in files that are not named after the network

    @property
    def output(self) -> Any:
        ports = self.session.get_outputs()
        return next((port for port in ports if port.name == "sentence_embedding"), ports[0])

    def embed(self, documents: Sequence[str]) -> Array:
        """Unit rows, for one document or more."""
        most = CHARACTERS_PER_TOKEN * self.recipe.max_tokens
        texts = [
            document[:most].lower() if self.recipe.lower_case else document[:most] for document in documents
        ]
        tokens = [self.tokenizer.encode(text).ids for text in texts]
        # Documents of like length need little padding.
        order = np.argsort([len(ids) for ids in tokens], kind="stable")
        batches = np.split(order, range(DOCUMENTS_AT_ONCE, len(order), DOCUMENTS_AT_ONCE))
        rows = np.concatenate([self._pooled([tokens[row] for row in batch]) for batch in batches])
        rows = rows[np.argsort(order)].astype(np.float32)
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(np.float32).tiny)

    def _pooled(self, tokens: list[list[int]]) -> Array:
        lengths = np.array([len(ids) for ids in tokens])
        mask = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(tokens)
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        known["position_ids"] = np.indices(ids.shape)[1]
        feed = {
            port.name: known[port.name].astype(INTEGER_TYPES[port.type]) for port in self.session.get_inputs()
        }
        (states,) = self.session.run([self.output.name], feed)
        if states.ndim == 2:
            return states
        if self.recipe.pooling == "cls":
            return states[:, 0]
        if self.recipe.pooling == "max":
            return states.max(axis=1, where=mask[:, :, None], initial=states.min())
        return states.sum(axis=1, where=mask[:, :, None])  # the mean, but for the row's length


def open_network(files: ModelFiles, recipe: Recipe) -> Network:
    paths = [*sorted(files.network.parent.glob(f"{files.network.name}*")), files.tokenizer]
    paths += [path for path in files.weights if path not in paths]
    with _loading:
        return _load(files, recipe, tuple((path, path.stat().st_mtime_ns) for path in paths))


@lru_cache(maxsize=2)
def _load(files: ModelFiles, recipe: Recipe, versions: tuple[tuple[Path, int], ...]) -> Network:
    import onnxruntime

    digest = hashlib.sha256()
    for path, _ in versions:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
        if path == files.tokenizer:
            format_1 = digest.hexdigest()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(str(files.network), options, ["CPUExecutionProvider"])
        tokenizer = _tokenizer(files.tokenizer, recipe.max_tokens)
        network = Network(session, tokenizer, recipe, digest.hexdigest(), format_1)
        network.embed(["a trial"])
    except MemoryError:
        raise
    except Exception as error:  # both libraries raise plain exceptions
        raise InputError(
            f"{files.source.origin} does not run as a sentence-embedding model ({error!r}). Fetch it "
            "again, or use another."
        ) from error
    return network


def _tokenizer(path: Path, max_tokens: int) -> Any:
    from tokenizers import Tokenizer

    # Set in the file's own terms, which every version of the library reads.
    truncation = {"direction": "Right", "max_length": max_tokens, "strategy": "LongestFirst", "stride": 0}
    settings = json.loads(path.read_bytes()) | {"padding": None, "truncation": truncation}
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # needed from version 1

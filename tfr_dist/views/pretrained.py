"""A sentence-embedding model's files, and how it says that it should be run."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tfr_dist.errors import InputError, ResourceError
from tfr_dist.views.base import stored
from tfr_dist.views.bert import first_position, is_bert
from tfr_dist.views.graph import WEIGHTS
from tfr_dist.views.hub import SIGNS, TOKENIZER, HubError, HubUnreachableError, Source, is_repository
from tfr_dist.views.t5 import is_t5

NETWORKS = ("onnx/model.onnx", "model.onnx")
DEFAULT_OWNER = "sentence-transformers"
POOLING, FLAG = "1_Pooling/config.json", "pooling_mode_"
POOLINGS = {"mean_tokens": "mean", "mean_sqrt_len_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}
MOST_TOKENS = 512
PLAIN_LAYERS = ("Transformer", "Pooling", "Normalize")
LIBRARY = "sentence-transformers"
BACKENDS = ("onnx", "bert", LIBRARY)
BUILT = ("bert", "t5")  # the backends whose graph is built here
NEEDED = {
    None: f"{TOKENIZER} and one of {', '.join(NETWORKS)}, {WEIGHTS}",
    "onnx": f"{TOKENIZER} and one of {', '.join(NETWORKS)}",
    "bert": f"{TOKENIZER} and the {WEIGHTS} of a plain BERT or RoBERTa",
    "t5": f"{TOKENIZER} and the {WEIGHTS} of a Flan-T5",
    LIBRARY: "config.json or modules.json",
}
LIBRARY_FILES = (".json", ".txt", ".model", ".jinja", ".safetensors")
EXTRA = f"pip install 'tfr_dist[{LIBRARY}]', or '.[{LIBRARY}]' in a clone."
ENGLISH, MULTILINGUAL = "intfloat/e5-small-v2", f"{DEFAULT_OWNER}/paraphrase-multilingual-MiniLM-L12-v2"
LARGE_ENGLISH, LARGE_MULTILINGUAL = (
    "intfloat/e5-base-v2",
    f"{DEFAULT_OWNER}/paraphrase-multilingual-mpnet-base-v2",
)
INSTRUCTED = "google/flan-t5-base"
# Those that a fit may choose, and a token limit that keeps long documents quick.
KNOWN = (ENGLISH, MULTILINGUAL, LARGE_ENGLISH, LARGE_MULTILINGUAL, INSTRUCTED)
USUAL_TOKENS = 128
# The e5 models state their prompt only in their model cards.
E5_NAME, E5_PROMPT = re.compile(r"(?<![a-z\d])e5(?![a-z\d])(?!.*instruct)", re.IGNORECASE), "query: "


@dataclass(frozen=True)
class ModelFiles:
    source: Source
    backend: str
    folder: Path
    names: tuple[str, ...]  # the network comes first, where there is one

    def fingerprint(self) -> str:
        named = self._named_first()
        return _joint_hash(
            [*named, *(own for name in self.names if (own := self.folder / name) not in named)]
        )

    def format_1_fingerprint(self) -> str:
        """As a model file of format 1 holds it: blind to weights in files not named after the network."""
        return _joint_hash(self._named_first())

    def _named_first(self) -> list[Path]:
        if self.backend != "onnx":
            return [self.folder / name for name in self.names]
        network = self.folder / self.names[0]
        return [*sorted(network.parent.glob(f"{network.name}*")), self.folder / TOKENIZER]


@stored
@dataclass(frozen=True)
class Recipe:
    pooling: str
    max_tokens: int
    lower_case: bool = False
    prompt: str = ""
    backend: str = "onnx"
    quantise: bool = False

    @property
    def suits_gpu(self) -> bool:
        """PyTorch cannot run a model's own ONNX network."""
        return self.backend != "onnx"


def _joint_hash(paths: list[Path]) -> str:
    return hashlib.sha256(b"".join(_file_hash(path, path.stat().st_mtime_ns) for path in paths)).hexdigest()


@lru_cache(maxsize=256)
def _file_hash(path: Path, version: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def has_library() -> bool:
    return find_spec("sentence_transformers") is not None


def find_files(model: str, revision: str | None, backend: str | None) -> ModelFiles:
    """For `backend`, or else for the first of `BACKENDS` that can run the model."""
    folder = Path(model).expanduser()
    if os.path.isdir(folder):
        if files := _files_at(Source(str(folder.resolve())), backend):
            return files
        raise InputError(f"The folder {model} needs {NEEDED[backend]}.")
    if folder.is_absolute() or model.startswith(".") or os.path.exists(folder):
        raise InputError(f"{model} is not a folder on this machine.")
    return _files_on_hub(model, revision, backend)


@cache
def _files_on_hub(model: str, revision: str | None, backend: str | None) -> ModelFiles:
    repository = model if "/" in model else f"{DEFAULT_OWNER}/{model}"
    if is_repository(repository) and (files := _files_at(Source(repository, revision), backend)):
        return files
    raise HubError(
        f"There is no folder {model}, and Hugging Face has no {repository} with {NEEDED[backend]}"
        f"{f' at the revision {revision}' if revision else ''}. Check the name. "
        "A private model needs HF_TOKEN."
    )


def _files_at(place: Source, backend: str | None) -> ModelFiles | None:
    signs = (TOKENIZER,) if backend == "onnx" else SIGNS
    if not (sign := next(filter(None, map(place.find, signs)), None)):
        return None
    # All the other files come from the same commit.
    source = replace(place, revision=None if os.path.isabs(place.origin) else sign.parent.name)
    names_in = {"onnx": _onnx_names, "bert": _bert_names, "t5": _t5_names, LIBRARY: _library_names}
    for kind in [backend] if backend else BACKENDS:
        if names := names_in[kind](source):
            if missing := [name for name in names if not source.find(name)]:
                raise InputError(
                    f"{source.origin} lacks some of its network's weights: {', '.join(missing)}."
                )
            return ModelFiles(source, kind, sign.parent, tuple(names))
    return None


def _onnx_names(source: Source) -> list[str]:
    for name in NETWORKS if source.find(TOKENIZER) else ():
        if network := source.find(name):
            # A large network keeps its weights in files beside it.
            parts = _weight_files(network, network.stat().st_mtime_ns)
            return [name, TOKENIZER, *(name.removesuffix(network.name) + part for part in parts)]
    return []


def _bert_names(source: Source) -> list[str]:
    is_plain = is_bert(source.settings("config.json")) and not _other_layers(source)
    return _graph_names(source) if is_plain else []


def _t5_names(source: Source) -> list[str]:
    return _graph_names(source) if is_t5(source.settings("config.json")) else []


def _graph_names(source: Source) -> list[str]:
    names = [WEIGHTS, "config.json", TOKENIZER]
    return names if all(map(source.find, reversed(names))) else []


def _library_names(source: Source) -> list[str]:
    if not (source.find("config.json") or source.find("modules.json")):
        return []
    if not has_library():
        raise ResourceError(
            f"{source.origin} needs sentence-transformers: without it, only ONNX networks and plain BERT or "
            f"RoBERTa models with {WEIGHTS} run. Install the extra here and on every worker: {EXTRA}"
        )
    names = [name for name in source.names() if not name.startswith((".", "onnx/", "openvino/"))]
    safe = {os.path.dirname(name) for name in names if name.endswith(".safetensors")}
    pickled = [name for name in names if name.endswith(".bin") and os.path.dirname(name) not in safe]
    return [name for name in names if name.endswith(LIBRARY_FILES)] + pickled


@lru_cache(maxsize=8)
def _weight_files(network: Path, version: int) -> list[str]:
    import onnx
    from google.protobuf.message import DecodeError, Message

    def named(part: Any) -> Iterator[str]:
        if isinstance(part, onnx.TensorProto):
            yield from (os.path.normpath(own.value) for own in part.external_data if own.key == "location")
            return
        for field, value in part.ListFields():
            if field.message_type:
                for child in [value] if isinstance(value, Message) else value:
                    yield from named(child)

    try:
        names = sorted(set(named(onnx.load(network, load_external_data=False))))
    except DecodeError:
        return []  # running it gives the message
    if outside := [name for name in names if os.path.isabs(name) or name.startswith("..")]:
        raise InputError(f"{network} takes weights from {outside[0]}, outside its folder. Use another model.")
    return names


def find_recipe(
    files: ModelFiles, prompt: str | None, pooling: str | None, max_tokens: int | None, quantise: bool | None
) -> Recipe:
    """What is not given comes from the model."""
    source, backend = files.source, files.backend
    if backend == "t5":  # its view shortens the document, so that the question after it is never cut off
        return Recipe(
            "own", MOST_TOKENS, prompt=prompt or "", backend=backend, quantise=quantise is not False
        )
    own = source.settings("sentence_bert_config.json")
    if max_tokens and max_tokens > (positions := _positions(source) or max_tokens):
        raise InputError(f"`max_tokens` is {max_tokens}, but {source.origin} reads at most {positions}.")
    if pooling and backend == LIBRARY:
        raise InputError(f"{source.origin} runs in sentence-transformers, which takes no `pooling`.")
    usual_limit = USUAL_TOKENS if source.origin in KNOWN else None
    prompt = _own_prompt(source) if prompt is None else prompt
    return Recipe(
        pooling or ("own" if backend == LIBRARY else _pooling(source, bool(prompt))),
        int(max_tokens or usual_limit or own.get("max_seq_length") or _most_tokens(source, capped=not own)),
        bool(own.get("do_lower_case")),
        prompt,
        backend,
        backend == "bert" and (quantise is None or bool(quantise)),
    )


def _own_prompt(source: Source) -> str:
    named = {} if source.origin in KNOWN else source.settings("config_sentence_transformers.json")
    prompts = {str(name).lower(): prompt for name, prompt in (named.get("prompts") or {}).items()}
    stated = prompts.get(str(named.get("default_prompt_name")).lower()) or prompts.get("classification")
    return stated or (E5_PROMPT if _is_e5(source) else "")


def _is_e5(source: Source) -> bool:
    """By its name. A folder may have any, so its model card counts too."""
    path = Path(source.origin)
    name = path.parents[1].name if path.is_absolute() and path.parent.name == "snapshots" else path.name
    card = source.find("README.md") if path.is_absolute() else None
    return bool(E5_NAME.search(name) or (card and f'start with "{E5_PROMPT}"'.encode() in card.read_bytes()))


def _pooling(source: Source, has_prompt: bool) -> str:
    settings = source.settings(POOLING)
    flagged = [key.removeprefix(FLAG) for key, value in settings.items() if key.startswith(FLAG) and value]
    named = flagged or settings.get("pooling_mode", "mean")
    modes = [POOLINGS.get(mode, mode) for mode in (named if isinstance(named, list) else [named])]
    if has_prompt and not settings.get("include_prompt", True):
        modes = [f"{mode} without the prompt" for mode in modes]
    if len(modes) != 1 or modes[0] not in POOLINGS.values():
        raise InputError(
            f"{source.origin} pools by {modes}. Use a model that pools by mean, cls or max, or pass "
            f"`backend='{LIBRARY}'` after {EXTRA}"
        )
    return modes[0]


def _positions(source: Source) -> int:
    config = source.settings("config.json")
    return max(0, config.get("max_position_embeddings", 0) - first_position(config))


def _most_tokens(source: Source, capped: bool) -> int:
    """sentence-transformers now keeps its limit with the tokenizer's settings."""
    stated = source.settings("tokenizer_config.json").get("model_max_length") or 0
    # A tokenizer with no limit states a huge one.
    limits = [limit for limit in (_positions(source), stated, MOST_TOKENS * capped) if 0 < limit < 2**31]
    return min(limits, default=MOST_TOKENS)


def _other_layers(source: Source) -> list[str]:
    kinds = [str(module.get("type")).rpartition(".")[2] for module in source.settings("modules.json", list)]
    return [kind for kind in kinds if kind not in PLAIN_LAYERS]


def omissions(files: ModelFiles, is_pooling_given: bool) -> Iterator[str]:
    """Warnings for a network that ends at the tokens' states."""
    source = files.source
    if files.backend == "onnx" and not (is_pooling_given or source.find(POOLING)):
        yield f"{source.origin} does not say how it pools, so the mean is taken. `pooling` chooses another."
    try:
        if layers := _other_layers(source):
            yield f"{source.origin} has layers outside its network, which are not run: {', '.join(layers)}."
    except HubUnreachableError:  # the vectors do not depend on the answer
        yield f"Without Hugging Face it is unknown whether {source.origin} has layers that are not run."

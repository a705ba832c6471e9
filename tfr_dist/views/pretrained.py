"""A sentence-embedding model's files, and how it says that it should be run."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from tfr_dist.errors import InputError, TFRWarning
from tfr_dist.views.base import stored
from tfr_dist.views.hub import TOKENIZER, HubError, HubUnreachableError, Source, is_repository

NETWORKS = ("onnx/model.onnx", "model.onnx")
DEFAULT_OWNER, ONNX_OWNER = "sentence-transformers", "Xenova"
FLAG = "pooling_mode_"
POOLINGS = {"mean_tokens": "mean", "mean_sqrt_len_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}
MOST_TOKENS = 512
# These number their positions from 2.
OFFSET_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet")
PLAIN_LAYERS = ("Transformer", "Pooling", "Normalize")


@dataclass(frozen=True)
class ModelFiles:
    source: Source
    tokenizer: Path
    network: Path
    weights: tuple[Path, ...]  # a large network keeps them in files beside it


@stored
@dataclass(frozen=True)
class Recipe:
    pooling: str
    max_tokens: int
    lower_case: bool = False


def find_files(model: str, revision: str | None = None) -> ModelFiles:
    folder = Path(model).expanduser()
    if os.path.isdir(folder):
        if files := _files_at(Source(str(folder.resolve()))):
            return files
        raise InputError(f"The folder {model} needs {TOKENIZER} and one of {', '.join(NETWORKS)}.")
    if folder.is_absolute() or model.startswith(".") or os.path.exists(folder):
        raise InputError(f"{model} is not a folder on this machine.")
    return _files_on_hub(model, revision)


@cache
def _files_on_hub(model: str, revision: str | None) -> ModelFiles:
    owner, _, name = model.rpartition("/")
    ours = owner in ("", DEFAULT_OWNER)
    repositories = [f"{ONNX_OWNER}/{name}", f"{DEFAULT_OWNER}/{name}"] if ours else [model]
    failure: HubError | None = None
    for repository in repositories:
        # In an outage, the second choice serves only if it has served before.
        outage = isinstance(failure, HubUnreachableError)
        try:
            if files := _files_at(Source(repository, revision, cached_only=outage)):
                return files
        except HubError as error:
            failure = failure if outage else error
    raise failure or HubError(
        f"There is no folder {model}, and Hugging Face has no {' or '.join(repositories)} with {TOKENIZER} "
        f"and {NETWORKS[0]}{f' at the revision {revision}' if revision else ''}. Check the name. A private "
        "model needs HF_TOKEN."
    )


def _files_at(place: Source) -> ModelFiles | None:
    if not (source := place.pinned()) or not (tokenizer := source.find(TOKENIZER)):
        return None
    for name in NETWORKS:
        if network := source.find(name):
            parts = _weight_files(network, network.stat().st_mtime_ns)
            weights = [source.find(name.removesuffix(network.name) + part) for part in parts]
            if not all(weights):
                raise InputError(f"{source.origin} lacks some of its network's weights: {', '.join(parts)}.")
            return ModelFiles(source, tokenizer, network, tuple(filter(None, weights)))
    return None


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


def find_recipe(files: ModelFiles) -> Recipe:
    source = original_of(files.source)
    own = source.settings("sentence_bert_config.json")
    limit = own.get("max_seq_length") or _most_tokens(source, capped=not own)
    return Recipe(_pooling(source), int(limit), bool(own.get("do_lower_case")))


@cache
def original_of(source: Source) -> Source:
    """Conversions to ONNX leave out the pooling, but name the model, or the folder, that they came from."""
    owner, _, name = source.origin.partition("/")
    if owner != ONNX_OWNER:
        return source
    named = str(source.settings("config.json").get("_name_or_path", ""))
    for repository in filter(is_repository, (named, f"{DEFAULT_OWNER}/{name}")):
        if Source(repository).find("1_Pooling/config.json") or Source(repository).find("config.json"):
            return Source(repository)
    if not source.find("1_Pooling/config.json"):
        _warn(f"{source.origin} does not say how it pools, nor name a model that does. The mean is taken.")
    return source


def _pooling(source: Source) -> str:
    settings = source.settings("1_Pooling/config.json")
    flagged = [key.removeprefix(FLAG) for key, value in settings.items() if key.startswith(FLAG) and value]
    named = flagged or settings.get("pooling_mode", "mean")
    modes = [POOLINGS.get(mode, mode) for mode in (named if isinstance(named, list) else [named])]
    if len(modes) != 1 or modes[0] not in POOLINGS.values():
        raise InputError(f"{source.origin} pools by {modes}. Use a model that pools by mean, cls or max.")
    return modes[0]


def _most_tokens(source: Source, capped: bool) -> int:
    """sentence-transformers now keeps its limit with the tokenizer's settings."""
    config = source.settings("config.json")
    positions = config.get("max_position_embeddings", 0) - 2 * (config.get("model_type") in OFFSET_POSITIONS)
    stated = source.settings("tokenizer_config.json").get("model_max_length") or 0
    # A tokenizer with no limit states a huge one.
    limits = [limit for limit in (positions, stated, MOST_TOKENS * capped) if 0 < limit < 2**31]
    return min(limits, default=MOST_TOKENS)


def warn_of_layers(source: Source) -> None:
    """For a network that ends at the tokens' states."""
    try:
        modules = original_of(source).settings("modules.json", list)
    except HubUnreachableError:
        # The vectors do not depend on the answer.
        _warn(f"Without Hugging Face it is unknown whether {source.origin} has layers that are not run.")
        return
    kinds = [str(module.get("type")).rpartition(".")[2] for module in modules]
    if layers := [kind for kind in kinds if kind not in PLAIN_LAYERS]:
        _warn(f"{source.origin} has layers outside its network, which are not run: {', '.join(layers)}.")


def _warn(message: str) -> None:
    warnings.warn(message, TFRWarning, stacklevel=2)

"""Finding a sentence-embedding model's files, in a folder or on Hugging Face, and reading its settings."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tfr_dist.errors import InputError, ResourceError
from tfr_dist.views.base import stored

PACKAGES = ("onnxruntime", "tokenizers", "huggingface_hub")
NETWORKS = ("onnx/model.onnx", "model.onnx")
DEFAULT_OWNER, ONNX_OWNER = "sentence-transformers", "Xenova"
FLAG = "pooling_mode_"
POOLINGS = {"mean_tokens": "mean", "mean_sqrt_len_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}
MOST_TOKENS = 512

Finder = Callable[[str], Path | None]


@dataclass(frozen=True)
class ModelFiles:
    origin: str  # the absolute folder, or the repository that has the network
    network: Path
    tokenizer: Path


@stored
@dataclass(frozen=True)
class Recipe:
    pooling: str
    max_tokens: int


def find_files(model: str) -> ModelFiles:
    if missing := [package for package in PACKAGES if find_spec(package) is None]:
        raise ResourceError(
            f"An embedding view needs {', '.join(missing)}, here and on every worker. "
            "Install the extra: pip install 'tfr_dist[embed]', or '.[embed]' in a clone."
        )
    folder = Path(model).expanduser()
    if os.path.isdir(folder):
        if files := _files_at(str(folder.resolve()), partial(_in_folder, folder)):
            return files
        raise InputError(f"The folder {model} needs tokenizer.json and one of {', '.join(NETWORKS)}.")
    if folder.is_absolute() or model.startswith(".") or os.path.exists(folder):
        raise InputError(f"{model} is not a folder on this machine. Every worker needs the model's folder.")
    return _files_on_hub(model)


def find_recipe(files: ModelFiles) -> Recipe:
    if os.path.isabs(files.origin):
        return _recipe(files.origin, partial(_in_folder, Path(files.origin)))
    return _recipe_on_hub(files.origin)


@cache
def _files_on_hub(model: str) -> ModelFiles:
    owner, _, name = model.rpartition("/")
    ours = owner in ("", DEFAULT_OWNER)
    repositories = [f"{ONNX_OWNER}/{name}", f"{DEFAULT_OWNER}/{name}"] if ours else [model]
    for repository in repositories:
        if files := _files_at(repository, partial(_on_hub, repository)):
            return files
    raise InputError(
        f"There is no folder {model}, and tokenizer.json and {NETWORKS[0]} could not be fetched from "
        f"{' or '.join(repositories)} on Hugging Face. Check the name, the connection, and that the model "
        "has an ONNX form."
    )


@cache
def _recipe_on_hub(repository: str) -> Recipe:
    if repository.startswith(f"{ONNX_OWNER}/"):
        # These conversions leave out the pooling, but name the model that they were made from.
        repository = _settings(_on_hub(repository, "config.json")).get("_name_or_path", repository)
    return _recipe(repository, partial(_on_hub, repository))


def _files_at(origin: str, find: Finder) -> ModelFiles | None:
    tokenizer = find("tokenizer.json")
    network = next(filter(None, map(find, NETWORKS)), None) if tokenizer else None
    return ModelFiles(origin, network, tokenizer) if network and tokenizer else None


def _recipe(origin: str, find: Finder) -> Recipe:
    settings = _settings(find("1_Pooling/config.json"))
    flagged = [key.removeprefix(FLAG) for key, value in settings.items() if key.startswith(FLAG) and value]
    modes = [POOLINGS.get(mode, mode) for mode in flagged] or [settings.get("pooling_mode", "mean")]
    if len(modes) > 1 or modes[0] not in POOLINGS.values():
        raise InputError(f"{origin} pools by {modes}. Use a model that pools by one of mean, cls and max.")
    limit = _settings(find("sentence_bert_config.json")).get("max_seq_length") or min(
        _settings(find("tokenizer_config.json")).get("model_max_length", MOST_TOKENS), MOST_TOKENS
    )
    return Recipe(modes[0], int(limit))


def _settings(path: Path | None) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a JSON object ({error}). Fetch the model again.") from error


def _in_folder(folder: Path, name: str) -> Path | None:
    return folder / name if (folder / name).is_file() else None


def _on_hub(repository: str, name: str) -> Path | None:
    """A file that was fetched before needs no connection."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HFValidationError

    for offline in (True, False):
        with suppress(EntryNotFoundError, HfHubHTTPError, HFValidationError):
            return Path(hf_hub_download(repository, name, local_files_only=offline))
    return None

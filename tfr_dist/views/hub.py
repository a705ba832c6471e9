"""Where a model's files are: a folder, or one commit on Hugging Face. An outage is never a missing file."""

import json
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import TIMEOUT_MAX, Thread
from typing import Any, TypeVar

from tfr_dist.errors import InputError

T = TypeVar("T")

TOKENIZER = "tokenizer.json"
SIGNS = (TOKENIZER, "config.json", "modules.json")  # every model has one of these
# Between tries, in seconds. A rate limit may ask for more.
PAUSES, LONGEST_PAUSE = (1, 2, 4), 60
SNAPSHOT_REPLIES = 12  # the commit, its list, and two for each of a few small files


class HubError(InputError):
    """The model cannot be fetched from Hugging Face."""


class HubUnreachableError(HubError):
    """Hugging Face gave no answer, and this machine lacks some of the model's files."""


@dataclass(frozen=True)
class Source:
    origin: str  # an absolute folder, or a repository
    revision: str | None = None

    def names(self, wanted: str = "the list of files") -> list[str]:
        """Of all its files; none if there is no such repository or revision. An error names `wanted`."""
        if os.path.isabs(self.origin):
            paths = filter(Path.is_file, Path(self.origin).rglob("*"))
            return sorted(path.relative_to(self.origin).as_posix() for path in paths)
        from huggingface_hub import errors, get_cached_repo_tree

        with _explained(self.origin, wanted):
            try:
                files = get_cached_repo_tree(self.origin, revision=self.revision)
            except errors.CachedRepoTreeNotFoundError:
                files = _retried(self._fetch_list)
        return sorted(file.path for file in files)

    def _fetch_list(self) -> list[Any]:
        """A snapshot, here of the small files, leaves the commit's list in the cache, for use offline."""
        from huggingface_hub import HfApi, errors, get_cached_repo_tree, snapshot_download

        try:
            # Asked apart, since a snapshot hides the hub's refusal once it has any of the files.
            _in_time(partial(HfApi().model_info, self.origin, revision=self.revision))
            small = partial(
                snapshot_download, self.origin, revision=self.revision, allow_patterns="*config.json"
            )
            _in_time(small, SNAPSHOT_REPLIES)
        except errors.GatedRepoError:
            raise
        except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
            return []
        return get_cached_repo_tree(self.origin, revision=self.revision)

    def find(self, name: str) -> Path | None:
        """None only if there is no such file. What was asked before needs no connection."""
        if os.path.isabs(self.origin):
            return Path(self.origin, name) if Path(self.origin, name).is_file() else None
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        if known := try_to_load_from_cache(self.origin, name, revision=self.revision):
            return Path(known) if isinstance(known, str) else None
        if name not in self.names(name):
            return None
        with _explained(self.origin, name):
            return Path(_retried(partial(hf_hub_download, self.origin, name, revision=self.revision)))

    def snapshot(self) -> Path | None:
        """The folder with what this machine has fetched of this commit, if anything."""
        from huggingface_hub import try_to_load_from_cache

        found = (try_to_load_from_cache(self.origin, name, revision=self.revision) for name in SIGNS)
        return next((Path(own).parent for own in found if isinstance(own, str)), None)

    def settings(self, name: str, kind: type = dict) -> Any:
        """A JSON file's content, which is empty if there is no such file."""
        path = self.find(name)
        with suppress(ValueError):
            if isinstance(content := json.loads(path.read_bytes()) if path else kind(), kind):
                return content
        raise InputError(
            f"{path} is not a JSON {'object' if kind is dict else 'list'}. Fetch the model again."
        )


def is_repository(name: str) -> bool:
    from huggingface_hub.utils import validate_repo_id

    with suppress(ValueError):
        validate_repo_id(name)
        return True
    return False


def _in_time(request: Callable[[], T], replies: int = 1) -> T:
    """The client would wait for ever for a list of files."""
    from huggingface_hub import constants, utils

    answer: Future[T] = Future()

    def ask() -> None:
        try:
            answer.set_result(request())
        except Exception as error:
            answer.set_exception(error)

    with utils.disable_progress_bars():
        Thread(target=ask, daemon=True).start()
        return answer.result(min(replies * constants.HF_HUB_ETAG_TIMEOUT, TIMEOUT_MAX))


def _retried(request: Callable[[], T]) -> T:
    """Again after a fault that may pass, unless the tries have already taken as long as two timeouts."""
    from huggingface_hub import constants

    deadline = time.monotonic() + 2 * constants.HF_HUB_ETAG_TIMEOUT
    for pause in () if constants.HF_HUB_OFFLINE else PAUSES:
        try:
            return request()
        except Exception as error:  # the client's HTTP library differs between its versions
            response = _response(error)
            is_final = response is not None and response.status_code not in (408, 429, *range(500, 600))
            if is_final or getattr(error, "filename", None) or time.monotonic() >= deadline:
                raise
            asked = "" if response is None else response.headers.get("Retry-After", "")
            time.sleep(min(int(asked), LONGEST_PAUSE) if asked.isdecimal() else pause)
    return request()


def _response(error: Exception) -> Any:
    own = getattr(error, "response", None)
    return getattr(error.__cause__, "response", None) if own is None else own


@contextmanager
def _explained(repository: str, wanted: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise HubError(
                f"{repository} cannot be stored ({error}). Set HF_HOME to another folder."
            ) from error
        status = getattr(_response(error), "status_code", None)
        if status in (401, 403, 404):
            raise HubError(
                f"Hugging Face refuses access to {repository} (HTTP {status}). Check the name. If the model "
                "is gated or private, ask for access on its page and set HF_TOKEN."
            ) from error
        cause = f"HTTP {status}" if status else type(error.__cause__ or error).__name__
        raise HubUnreachableError(
            f"Hugging Face cannot be reached ({cause}), and this machine lacks {wanted} of {repository}. "
            "Check the connection and HF_HUB_OFFLINE, or copy the folder ~/.cache/huggingface/hub/"
            f"models--{repository.replace('/', '--')} from a machine that has fetched it."
        ) from error

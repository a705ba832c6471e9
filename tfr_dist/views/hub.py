"""Where a model's files are: a folder, or one commit on Hugging Face. An outage is never a missing file."""

import json
import os
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Thread
from typing import Any

from tfr_dist.errors import InputError
from tfr_dist.views.cache import remembered

TOKENIZER = "tokenizer.json"
PATIENCE_SECONDS = 8


class HubError(InputError):
    """The model cannot be fetched from Hugging Face."""


class HubUnreachableError(HubError):
    """Hugging Face gave no answer, and this machine lacks some of the model's files."""


@dataclass(frozen=True)
class Source:
    origin: str  # an absolute folder, or a repository
    revision: str | None = None
    cached_only: bool = False

    def names(self) -> list[str]:
        """Of all its files. A commit's never change."""
        if os.path.isabs(self.origin):
            paths = filter(Path.is_file, Path(self.origin).rglob("*"))
            return sorted(path.relative_to(self.origin).as_posix() for path in paths)

        def ask() -> bytes:
            return json.dumps(sorted(listing(self.origin, self.revision)[1])).encode()

        return json.loads(remembered(f"files of {self.origin} at {self.revision}", ask))

    def find(self, name: str) -> Path | None:
        """None only if there is no such file. What was asked before needs no connection."""
        if os.path.isabs(self.origin):
            return Path(self.origin, name) if Path(self.origin, name).is_file() else None
        from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

        if not is_repository(self.origin):
            return None
        if known := try_to_load_from_cache(self.origin, name, revision=self.revision):
            return Path(known) if isinstance(known, str) else None
        if self.cached_only:
            raise HubUnreachableError(f"{name} of {self.origin} is not on this machine.")
        commit, names = listing(self.origin, self.revision)
        if name in names:
            with _explained(self.origin):
                return Path(hf_hub_download(self.origin, name, revision=self.revision))
        # The client's own mark for a missing file. It makes none behind a mirror, whose 404 names no commit.
        folder = Path(constants.HF_HUB_CACHE, f"models--{self.origin.replace('/', '--')}")
        if commit and folder.is_dir():
            with suppress(OSError):
                (mark := folder / ".no_exist" / commit / name).parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
        return None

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


@cache
def listing(repository: str, revision: str | None) -> tuple[str | None, frozenset[str]]:
    """The commit and its files; none if there is no such repository or revision."""
    from huggingface_hub import HfApi, errors

    answer: Future[Any] = Future()

    def ask() -> None:
        try:
            answer.set_result(HfApi().model_info(repository, revision=revision, timeout=PATIENCE_SECONDS))
        except Exception as error:
            answer.set_exception(error)

    # The client's timeout leaves out the name lookup, and starts anew for each of the hub's addresses.
    Thread(target=ask, daemon=True).start()
    with _explained(repository):
        try:
            info = answer.result(PATIENCE_SECONDS)
        except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError) as error:
            if isinstance(error, errors.GatedRepoError):
                raise
            return None, frozenset()
    return info.sha, frozenset(file.rfilename for file in info.siblings)


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client's HTTP library differs between its versions
        if isinstance(error, OSError) and error.filename:
            raise HubError(
                f"{repository} cannot be stored ({error}). Set HF_HOME to another folder."
            ) from error
        # An older client's own errors have the attribute, and leave it empty.
        cause = error if getattr(error, "response", None) is not None else error.__cause__ or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise HubError(
                f"Hugging Face refuses access to {repository} (HTTP {status}). Check the name. If the model "
                "is gated or private, ask for access on its page and set HF_TOKEN."
            ) from error
        raise HubUnreachableError(
            f"Hugging Face cannot be reached ({f'HTTP {status}' if status else type(cause).__name__}), and "
            f"this machine lacks some files of {repository}. Check the connection and HF_HUB_OFFLINE, or "
            "copy ~/.cache/huggingface from a machine that has fetched it."
        ) from error

"""Before any work: does every process of the cluster have these versions, and see the same files?"""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tfr_dist._version import __version__
from tfr_dist.errors import RefusedError
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.watch import Watch

if TYPE_CHECKING:
    from distributed import Client

MOST_NAMED = 5


def ask_workers(
    client: "Client", function: Callable[..., Any], *arguments: Any, only: list[str] | None = None
) -> dict[str, Any]:
    """Leaves out a worker that dies meanwhile, since the run can do without it."""
    answers = Watch(client).ask("run", function, *arguments, workers=only, on_error="return")
    for answer in answers.values():
        if isinstance(answer, Exception) and not isinstance(answer, OSError):
            raise answer
    return {name: answer for name, answer in answers.items() if not isinstance(answer, OSError)}


def check_versions(client: "Client") -> None:
    watch = Watch(client)
    # Python's comes first, and without any code of ours: bytecode can crash another Python.
    found = watch.ask("get_versions")
    workers, own = list(found["workers"]), _python(found["client"])

    def named(scheduler: Any, by_worker: dict[str, Any]) -> dict[str, Any]:
        workers = {f"The worker {name}": answer for name, answer in by_worker.items()}
        return {f"The scheduler {client.scheduler.address}": scheduler, **workers}

    _refuse(
        [
            f"{name} has Python {_python(versions)}."
            for name, versions in named(found["scheduler"], found["workers"]).items()
            if _python(versions) != own
        ],
        f"This machine has Python {own}. Use the same one everywhere.",
    )

    # Defined in here, it travels as code, and so runs where the package is missing.
    def installed_version() -> str | None:
        try:
            from tfr_dist._version import __version__ as version
        except ImportError:
            return None
        return version

    packages = named(
        watch.ask("run_on_scheduler", installed_version), ask_workers(client, installed_version, only=workers)
    )
    _refuse(
        [
            f"{name} has no tfr_dist." if version is None else f"{name} has tfr_dist {version}."
            for name, version in packages.items()
            if version != __version__
        ],
        f"Install version {__version__} everywhere.",
    )


def _python(versions: dict[str, Any]) -> str:
    """Bytecode stays the same within a minor version."""
    return ".".join(versions["host"]["python"].split(".")[:2])


def _refuse(problems: Sequence[str], advice: str) -> None:
    if problems:
        raise RefusedError(" ".join([*problems[:MOST_NAMED], advice]))


def check_store(client: "Client", store: BlockStore) -> None:
    reasons = ask_workers(client, store.why_unseen)
    if blind := [f"{name} ({reason})" for name, reason in reasons.items() if reason]:
        raise RefusedError(
            f"The worker {', '.join(blind[:MOST_NAMED])} cannot see the store {store.location}. "
            "Pass `store` a folder or URL that every worker shares."
        )


def file_stamps(paths: Sequence[str]) -> list[tuple[int, int] | None]:
    """Enough to tell the same local file from another at the same path."""
    stats = [os.stat(path) if os.access(path, os.R_OK) else None for path in paths]
    return [stat and (stat.st_size, int(stat.st_mtime)) for stat in stats]


def all_see(run: Callable[..., dict[str, object]], urls: Sequence[str]) -> bool:
    """Whether the processes that `run` reaches have these local files. Remote ones count as shared."""
    paths = [url.removeprefix("file://") for url in urls if url.startswith("file://")]
    paths = paths[:: max(1, len(paths) // 100)]
    own = file_stamps(paths)
    return not paths or all(stamps == own for stamps in run(file_stamps, paths).values())

"""The stored results: JSON files in pipelines/results, each saying where and when it was measured."""

import fcntl
import json
import os
import platform
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any, TypeAlias

import psutil

Record: TypeAlias = dict[str, Any]

ROOT = Path(__file__).parent.parent


def path_of(name: str) -> Path:
    """The name's first word is the folder."""
    folder, _, rest = name.partition(" ")
    stem = "_".join(re.findall(r"\w[\w=.-]*", rest)) or folder
    return ROOT / "pipelines/results" / folder / f"{stem}.json"


def read(path: Path) -> Record:
    return json.loads(path.read_bytes()) if path.exists() else {}


def write(path: Path, record: Record) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_text(path, _spelled(record) + "\n")


def _spelled(value: Any, indent: str = "\n") -> str:
    """JSON with one line for each task or row, so that a diff shows which ones moved."""
    inner = indent + " "
    if isinstance(value, dict) and any(isinstance(item, dict | list) for item in value.values()):
        items = (f"{inner}{json.dumps(key)}: {_spelled(item, inner)}" for key, item in value.items())
        return f"{{{','.join(items)}{indent}}}"
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        return f"[{','.join(inner + _spelled(item, inner) for item in value)}{indent}]"
    return json.dumps(value)


def replace_text(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
    draft.write_text(text, "utf-8")
    draft.replace(path)


@contextmanager
def exclusively() -> Iterator[None]:
    """For reading a file and writing it back, while another process may be measuring too."""
    folder = os.open(ROOT / "pipelines", os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def git(*arguments: str) -> str:
    words = ["git", "-C", str(ROOT), *arguments]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def is_committed() -> bool:
    return not git("status", "--porcelain", "--", "tfr_dist", "pipelines", ":!pipelines/results")


def provenance() -> Record:
    described = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", described.read_text()) if described.exists() else None
    return {
        "commit": git("rev-parse", "--short", "HEAD"),
        "package": git("rev-parse", "HEAD:tfr_dist")[:12],
        "date": date.today().isoformat(),
        "machine": (
            f"{os.cpu_count()} cores of {named[1] if named else platform.machine()} with "
            f"{psutil.virtual_memory().total / 2**30:.0f} GiB and Python {platform.python_version()}"
        ),
    }

"""What a sweep tries, as plain values, from a sweep file or a dictionary of the same shape."""

import os
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import product
from typing import Any, Self

from tfr_dist.errors import InputError
from tfr_dist.runs.jobs import COLUMN_TYPES, RUN_FLAGS, Job, ReadOptions
from tfr_dist.runtime.paths import Location
from tfr_dist.settings import require_choice, require_count

UNADAPTED = "none"
SOURCE_ONLY = (UNADAPTED, "mkl")
FILES = ("source", "target", "test", "validation")
# The first is the default.
CRITERIA = ("agreement", "information", "confidence", "objective")

COLUMN_KEYS = tuple(ReadOptions.__dataclass_fields__)
# A task's name becomes a folder's.
TASK_NAME = re.compile(r"\w([\w .-]{0,78}\w)?")


@dataclass(frozen=True)
class Task:
    name: str
    files: dict[str, str]  # by the names in FILES
    reading: ReadOptions
    folds: int = 0  # in place of a target
    more_sources: tuple[str, ...] = ()


@dataclass(frozen=True)
class Setup:
    method: str
    settings: dict[str, Any]
    seed: int


@dataclass(frozen=True)
class Grid:
    """Every setup is tried on every task."""

    tasks: tuple[Task, ...]
    setups: tuple[Setup, ...]
    criterion: str
    nearest: str | None = None  # whose rows also label the test rows, by 1-NN on the features


@dataclass(frozen=True)
class SweepJob(Job):
    grid: Grid

    @property
    def flags(self) -> Mapping[str, str]:
        return RUN_FLAGS | {f"{side}no_header": f"{side}header = false" for side in ("", "target_")}

    def with_inputs(self, moved: Callable[[str], str]) -> Self:
        tasks = (
            replace(
                task,
                files={role: moved(location) for role, location in task.files.items()},
                more_sources=tuple(map(moved, task.more_sources)),
                reading=task.reading.anchored(),
            )
            for task in self.grid.tasks
        )
        return replace(self, grid=replace(self.grid, tasks=tuple(tasks)))


def read_grid(file: "str | os.PathLike[str]") -> Grid:
    location = Location.of(file)
    try:
        content = tomllib.loads(location.read_bytes().decode("utf-8-sig"))
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"There is no sweep file at {location}.") from error
    except ValueError as error:
        raise InputError(f"{location} is not TOML in UTF-8: {error}") from error
    try:
        return parse_grid(content, posixpath.dirname(location.url))
    except InputError as error:
        raise InputError(f"{location}: {error}") from error


def parse_grid(content: Mapping[str, Any], folder: str = "") -> Grid:
    """Relative paths start at `folder`."""
    require_known(
        content, ("tasks", "methods", "columns", "seeds", "criterion", "nearest"), "The sweep", "key"
    )
    columns = _table(content.get("columns", {}), "[columns]")
    require_known(columns, COLUMN_KEYS, "[columns]", "key")
    tasks = [
        _task({"name": f"task-{number}", **columns, **_table(task, "Each of [[tasks]]")}, number, folder)
        for number, task in enumerate(_values(content.get("tasks", []), "[[tasks]]"), 1)
    ]
    names = [task.name.casefold() for task in tasks]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two tasks are named {repeated[0]!r}. Give each a name of its own.")
    seeds = _values(content.get("seeds", 0), "seeds")
    for seed in seeds:
        require_count("Each of seeds", seed, least=0)
    criterion = content.get("criterion", CRITERIA[0])
    require_choice("criterion", criterion, CRITERIA)
    methods = dict(_table(content.get("methods", {"tfr": {}}), "[methods]"))
    methods.setdefault(UNADAPTED, {})
    if any(task.folds for task in tasks) and (
        adapting := [name for name in methods if name not in SOURCE_ONLY]
    ):
        raise InputError(
            f"The method {adapting[0]} needs a target. With folds, use [methods.mkl] or [methods.none]."
        )
    setups = (
        Setup(method, settings, int(seed))
        for method, tables in methods.items()
        for settings in _combinations(method, tables)
        for seed in seeds
    )
    if (nearest := content.get("nearest")) is not None:
        require_choice("nearest", nearest, ("source", "target"))
        if not all("test" in task.files for task in tasks):
            raise InputError("nearest scores the test rows, so every task needs a test file.")
    if any(task.reading.task in ("tags", "number") for task in tasks) and (
        nearest or criterion == "information"
    ):
        raise InputError(
            'nearest and criterion = "information" are for classes. With tags or numbers, leave them out.'
        )
    return Grid(tuple(tasks), tuple(setups), criterion, nearest)


def require_known(given: Iterable[str], known: Collection[str], where: str, noun: str) -> None:
    for name in given:
        if name not in known:
            guess = "".join(f" Did you mean {close!r}?" for close in get_close_matches(str(name), known, 1))
            raise InputError(f"{where} has no {noun} {name!r}.{guess} It has: {', '.join(known)}.")


def _combinations(method: str, tables: Any) -> Iterator[dict[str, Any]]:
    where = f"[methods.{method}]"
    for table in _values(tables, where):
        axes = {name: _values(axis, f"{name} in {where}") for name, axis in _table(table, where).items()}
        yield from (dict(zip(axes, point, strict=True)) for point in product(*axes.values()))


def _task(table: Mapping[str, Any], number: int, folder: str) -> Task:
    where = f"Task {number}"
    require_known(table, ("name", "folds", *FILES, *COLUMN_KEYS), where, "key")
    if not TASK_NAME.fullmatch(name := _text(table["name"], f"{where}'s name")):
        raise InputError(
            f"{where}'s name, {name!r}, will name a folder. Use up to 80 letters, digits, spaces, dots and "
            "hyphens, with a letter or digit at each end."
        )
    if "folds" in table:
        require_count(f"{where}'s folds", table["folds"], least=2)
        if table.keys() & FILES != {"source"}:
            raise InputError(f"{where} has folds, so it takes a source and no other file.")
    for role in ("source",) if "folds" in table else ("source", "target"):
        if role not in table:
            raise InputError(f'{where} needs a {role}, such as {role} = "{role}.csv".')

    def located(value: Any, role: str) -> str:
        path = _text(value, f"{where}'s {role}")
        return path if "://" in path else posixpath.join(folder, os.path.expanduser(path))

    first, *others = (located(own, "source") for own in _values(table["source"], f"{where}'s source"))
    files = {"source": first} | {role: located(table[role], role) for role in FILES[1:] if role in table}
    options = {key: _option(key, table[key], f"{where}'s {key}") for key in COLUMN_KEYS if key in table}
    if "embed" in options and os.path.isdir(beside := os.path.join(folder, options["embed"])):
        options["embed"] = beside
    return Task(name, files, ReadOptions(**options), table.get("folds", 0), tuple(others))


def _option(key: str, value: Any, where: str) -> Any:
    if key in ("ngrams", "max_features", "max_tokens", "header_row", "target_header_row"):
        require_count(where, value)
        return value
    if key in ("chars", "no_words", "no_embed", "header", "target_header"):
        if not isinstance(value, bool):
            raise InputError(f"{where} must be true or false, not {value!r}.")
        return value
    if key == "task":
        require_choice(where, value, ("classes", "tags", "number"))
    if key == "prompt" and isinstance(value, str):  # it may be empty
        return value
    if key.removeprefix("target_") in (*COLUMN_TYPES, "missing_label"):
        return tuple(_text(name, where) for name in (value if isinstance(value, list | tuple) else [value]))
    return _text(value, where)


def _values(value: Any, where: str) -> list[Any]:
    """One value stands for a list of one."""
    value = value.tolist() if hasattr(value, "tolist") else value
    values = list(value) if isinstance(value, list | tuple | range) else [value]
    if not values:
        raise InputError(f"{where} needs at least one entry.")
    return values


def _table(value: Any, where: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{where} must be a table of keys and values, not {value!r}.")
    return value


def _text(value: Any, where: str) -> str:
    if not isinstance(value, str | os.PathLike) or not value:
        raise InputError(f"{where} must be text in quotes, not {value!r}.")
    return str(value)

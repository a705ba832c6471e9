"""Matching the column names that a user gives with those that a table has."""

from collections import defaultdict
from collections.abc import Iterable

from tfr_dist.corpus.batch import Request
from tfr_dist.errors import InputError

_NAMES_SHOWN = 12


class ColumnNames:
    def __init__(self, names: Iterable[str], where: str) -> None:
        self.names = list(names)
        self.where = where
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(self.names):
            self._positions[_loosely(name)].append(position)

    def find(self, name: str) -> int | None:
        """The position of the exact name, or else of the one that differs only in case and outer spaces."""
        similar = self._positions.get(_loosely(name), [])
        matches = [position for position in similar if self.names[position] == name] or similar
        if len(matches) > 1:
            raise InputError(f"{self.where} has {len(matches)} columns named {name!r}. Rename all but one.")
        return matches[0] if matches else None

    def require(self, name: str, flag: str | None = None) -> int:
        position = self.find(name)
        if position is None:
            advice = f" Name the right one with {flag}." if flag else ""
            raise InputError(
                f"{self.where} has no column {name!r}. Its columns are: {listed(self.names)}.{advice}"
            )
        return position

    def positions(self, request: Request) -> dict[str, int]:
        return {name: self.require(name) for name in requested_names(request)}


def requested_names(request: Request) -> list[str]:
    names = [
        *request.texts,
        *(name for group in request.vectors for name in group),
        request.id,
        request.label,
    ]
    return [name for name in dict.fromkeys(names) if name is not None]


def listed(names: list[str]) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:_NAMES_SHOWN]) or "none"
    return f"{shown} and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else shown


def _loosely(name: str) -> str:
    return name.strip().casefold()

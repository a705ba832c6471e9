"""Pointing at a cell in a message."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    """Where a run of rows came from. Messages count data rows from 1, without the header."""

    where: str
    first_row: int

    def cell(self, row: int, column: str) -> str:
        return f"{self.where}, row {self.first_row + row + 1}, column {column!r}"

"""Markdown tables, printed a row at a time so that a long benchmark shows results as they come."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

TABLE = re.compile(r"(^\| .* \|\n\|(?:---\|)+(?:\n\| .* \|)*$)", re.MULTILINE)


def row(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def header(*titles: str) -> str:
    return f"{row(*titles)}\n|{'---|' * len(titles)}"


def print_header(*titles: str) -> None:
    print(header(*titles), flush=True)


def print_row(*cells: str) -> None:
    print(row(*cells), flush=True)


def print_frame(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n")
    table = table.reset_index()
    print_header(*table.columns)
    for row in table.itertuples(index=False):
        print_row(*(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row))


def parse(text: str) -> list[Any]:
    """What a script printed, as tables with `columns` and `rows`, and the text between them."""
    blocks: list[Any] = []
    for at, part in enumerate(TABLE.split(re.sub(r"\n{3,}", "\n\n", text))):
        if at % 2:
            columns, _, *rows = (line[2:-2].split(" | ") for line in part.split("\n"))
            blocks.append({"columns": columns, "rows": rows})
        elif part.strip():
            blocks.append(part.strip("\n"))
    return blocks


def spell(blocks: Sequence[Any]) -> str:
    def table(columns: list[str], rows: list[list[str]]) -> str:
        return "\n".join([header(*columns), *(row(*cells) for cells in rows)])

    return "\n\n".join(block if isinstance(block, str) else table(**block) for block in blocks)

"""Markdown tables, printed a row at a time so that a long benchmark shows results as they come."""

import pandas as pd


def print_header(*titles: str) -> None:
    print_row(*titles)
    print("|" + "---|" * len(titles), flush=True)


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_frame(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n")
    table = table.reset_index()
    print_header(*table.columns)
    for row in table.itertuples(index=False):
        print_row(*(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row))

"""Progress on standard error, and summaries on standard output."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click

from tfr_dist.errors import redact
from tfr_dist.execution.progress import Progress

MOST_LINES = 12


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(
        letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in text
    )


class _Lines(Progress):
    """For a log file: each stage once."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def begin(self, stage: str, total: int | None = None) -> None:
        if stage not in self._seen:
            self._seen.add(stage)
            click.echo(f"{stage} ...", err=True)


class _Bar(Progress):
    def __init__(self, display: Any) -> None:
        self._display, self._task = display, display.add_task("Starting", total=None)

    def begin(self, stage: str, total: int | None = None) -> None:
        self._display.remove_task(self._task)
        self._task = self._display.add_task(stage, total=total)

    def advance(self) -> None:
        self._display.advance(self._task)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        "{task.description}",
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as display:
        yield _Bar(display)


def say(line: str = "") -> None:
    click.echo(printable(redact(line)))


def print_table(header: list[str], rows: list[list[str]]) -> None:
    shown = [
        header,
        *([printable(cell).replace("\n", " ")[:60] for cell in row] for row in rows[:MOST_LINES]),
    ]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    say()
    for first, *others in shown:
        say("  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]))
    if len(rows) > MOST_LINES:
        say(f"... and {len(rows) - MOST_LINES} more")


def print_plan(plan: Mapping[str, Any], resources: Mapping[str, int | None]) -> None:
    from dask.utils import format_bytes

    choices = ("form", "landmarks", "solver", "graph", "block_rows")
    print_table(["Plan", ""], [[name.replace("_", " "), str(plan[name])] for name in choices if plan[name]])
    rows = [
        [name.replace("_", " "), format_bytes(plan[name]), "unknown" if free is None else format_bytes(free)]
        for name, free in resources.items()
    ]
    print_table(["", "at most, about", "available"], rows)


def print_findings(summary: Mapping[str, Any]) -> None:
    """Whichever of class shares, kernel weights, scores and warnings the summary has."""
    if "target_shares" in summary:
        sides = {"source": summary.get("source_shares"), "predicted": summary["target_shares"]}
        sides = {side: shares for side, shares in sides.items() if shares}
        rows = [[name, *(f"{shares[name]:.1%}" for shares in sides.values())] for name in sides["predicted"]]
        print_table(["Class", *sides], rows)
    if weights := summary.get("kernel_weights"):
        ranked = sorted(weights.items(), key=lambda entry: -entry[1])
        rows = [[name, f"{weight:.3f}"] for name, weight in ranked if weight >= 5e-4]
        print_table([f"Kernel ({len(rows)} of {len(ranked)} in use)", "weight"], rows)
    if scores := summary.get("scores"):
        beside = f" (no adaptation: {scores['unadapted']['accuracy']:.1%})" if "unadapted" in scores else ""
        say(f"\nAccuracy on {scores['rows']:,} labelled rows: {scores['adapted']['accuracy']:.1%}{beside}")
    for note in summary["warnings"]:
        say(f"\nWarning: {note}")


def print_files(out: str, summary: Mapping[str, Any]) -> None:
    say(f"\nWrote to {out}: {', '.join(summary['files'])}")
    if "blocks" in summary:
        say(f"Kept the blocks in {summary['blocks']}")

"""Table 1: Reuters and 20 Newsgroups, scored on the target rows that the fit did not see."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pipelines.markdown import print_frame
from pipelines.paper.sweeping import CELL, at_best, at_defaults
from pipelines.splits import Split
from pipelines.tasks import SUITES, Rows, Task

# TrFLDA is left out, as in the paper: two classes give it one feature.
METHODS = ("tca", "sstca", "cdml", "jda", "igml", "sa", "paper", "paper-avg", "tfr")
# In percent: the source rows that are used, and the target rows.
SHARES = {"reuters": (100, (50, 60, 70, 80, 90)), "newsgroups": (50, (30, 40, 50))}


def splits(suites: Sequence[str], n_sizes: int | None, repeat: int) -> Iterator[Split]:
    for suite in suites:
        source_share, sizes = SHARES[suite]
        for task in SUITES[suite]():
            for size in sizes[:n_sizes]:
                yield split(task, source_share, size, repeat)


def split(task: Task, source_share: int, size: int, repeat: int) -> Split:
    random = np.random.default_rng([repeat, size])
    source, _ = _draw(len(task.source_labels), source_share, random)
    seen, held = _draw(len(task.target_labels), size, random)
    sides = (
        _take(task.source, source),
        task.source_labels[source],
        _take(task.target, seen),
        task.target_labels[seen],
    )
    return Split(Task(task.name, *sides), size, _take(task.target, held), task.target_labels[held])


def _draw(count: int, share: int, random: np.random.Generator) -> list[np.ndarray]:
    return [np.sort(part) for part in np.split(random.permutation(count), [count * share // 100])]


def _take(rows: Rows, chosen: np.ndarray) -> Rows:
    return [rows[at] for at in chosen] if isinstance(rows, list) else rows[chosen]


def print_tables(errors: pd.DataFrame) -> None:
    defaults = at_defaults(errors)
    print_frame("Measured error in percent, at each method's defaults", defaults)
    if points := errors["point"].max():
        print_frame(
            f"Measured error at the best of {points + 1} grid points, chosen with the test labels",
            at_best(errors),
        )
    printed = pd.read_csv(Path(__file__).with_name("printed_errors.csv"), comment="#", index_col=CELL)
    print_frame(
        "Quoted from the paper, which reports each method at its best setting", printed.loc[defaults.index]
    )

"""The sweep's plot: a panel for each task, and a point for each trial."""

import math
import warnings
from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tfr_dist.storage.locations import Location
from tfr_dist.sweeps.results import SCORES


def write_plot(location: Location, tables: Sequence[pd.DataFrame], criterion: str) -> None:
    across = math.ceil(math.sqrt(len(tables)))
    down = math.ceil(len(tables) / across)
    figure = Figure(figsize=(4.8 * across, 3.6 * down), layout="constrained")
    for number, table in enumerate(tables, 1):
        _draw(figure.add_subplot(down, across, number), table, criterion)
    with warnings.catch_warnings(), location.writing() as stream:
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(stream, format="png")


def _draw(axes: Axes, table: pd.DataFrame, criterion: str) -> None:
    score = next((name for name in reversed(SCORES) if name in table), None)
    x, y = (criterion, score) if score else ("trial", criterion)
    for method, own in table.groupby("method", sort=False):
        axes.scatter(own[x], own[y], label=method, alpha=0.7)
    chosen = table[table["chosen"]]
    axes.scatter(chosen[x], chosen[y], s=180, facecolors="none", edgecolors="black", label="chosen")
    hidden = int(table[[x, y]].isna().any(axis=1).sum())
    title = table["task"].iloc[0] + (f" ({hidden} of {len(table)} not shown)" if hidden else "")
    axes.set(title=title, xlabel=x, ylabel=y.replace("_", " "))
    axes.legend(fontsize="small")

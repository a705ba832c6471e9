"""The plot of how each share moved between two runs."""

import warnings

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tfr_dist.evaluation.report import one_line
from tfr_dist.runtime.paths import Location

MOST_SHOWN, NAME_LETTERS = 30, 40


def write_plot(location: Location, changes: pd.DataFrame) -> None:
    """The largest moves, each with its interval."""
    rows = changes[changes["measure"] != "accuracy"]
    is_mean = "mean" in set(rows["measure"])
    moves = rows[["change", "change_low", "change_high"]] * (1 if is_mean else 100)
    moves = moves.loc[moves["change"].abs().fillna(0).nlargest(MOST_SHOWN).index].sort_values("change")
    names = [one_line(name.removeprefix("share_"), NAME_LETTERS) for name in rows["measure"][moves.index]]
    figure, places = Figure(figsize=(7, 1.4 + 0.3 * len(names)), layout="constrained"), np.arange(len(names))
    axes = figure.add_subplot()
    axes.axvline(0, color="grey", linewidth=1)
    axes.hlines(places, moves["change_low"], moves["change_high"])
    axes.plot(moves["change"], places, "o")
    axes.set_yticks(places, names, parse_math=False)
    basis = "with 95% intervals" if moves["change_low"].notna().any() else "as the models guess it"
    axes.set(xlabel=f"Change in {'the mean' if is_mean else 'share, in points'}, {basis}")
    axes.set_ylim(-0.6, len(names) - 0.4)
    with warnings.catch_warnings(), location.writing() as stream:
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(stream, format="png")

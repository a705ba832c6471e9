"""The timings' figures: each stage's time and memory, and accuracy against time."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipelines.timings.harness import Timing

# Stages that never take this share of a run are drawn as one, to keep the legend readable.
SMALLEST_SHARE = 0.04
COLOURS = [*colormaps["tab10"]([0, 1, 2, 3, 4, 5, 6, 8, 9]), *colormaps["Set3"](range(8))]


def stage_names(fits: Iterable[Timing]) -> list[str]:
    return list(dict.fromkeys(name for fit in fits for name in fit.stages))


def draw(series: Mapping[str, Mapping[int, Timing]], path: Path) -> None:
    """`series` has, by title, the fit at each number of documents."""
    runs = [fit for fits in series.values() for fit in fits.values()]
    stages = [
        name
        for name in stage_names(runs)
        if any(_cost(run, name)[0] >= SMALLEST_SHARE * run.seconds for run in runs)
    ][: len(COLOURS)]
    figure = Figure(figsize=(3 + 3.2 * len(series), 7), layout="constrained")
    panels = figure.subplots(2, len(series), squeeze=False)
    for (title, fits), (time_axes, memory_axes) in zip(series.items(), panels.T, strict=True):
        _draw_time(time_axes, list(fits.values()), stages)
        _draw_memory(memory_axes, list(fits.values()), stages)
        for axes in (time_axes, memory_axes):
            axes.set_xticks(range(len(fits)), [f"{value:,}" for value in fits])
            axes.set_xlabel(f"documents, {title}")
            axes.spines[["top", "right"]].set_visible(False)
    panels[0, 0].set_ylabel("seconds")
    panels[1, 0].set_ylabel("peak memory of all processes, GiB")
    handles, labels = panels[0, 0].get_legend_handles_labels()
    figure.legend(handles[::-1], labels[::-1], loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def draw_accuracy(script: Timing, fits: Mapping[str, Timing], path: Path) -> None:
    figure = Figure(figsize=(6.5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(*zip(*((own.seconds, own.accuracy) for own in fits.values()), strict=True), "o-")
    axes.plot(script.seconds, script.accuracy, "o", color="grey")
    for name, own in {"plain script": script, **fits}.items():
        axes.annotate(name, (own.seconds, own.accuracy), (6, -10), textcoords="offset points")
    axes.set(xscale="log", xlabel="seconds", ylabel="accuracy, %")
    axes.margins(0.2, 0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def _cost(run: Timing, stage: str) -> tuple[float, float]:
    return run.stages.get(stage, (0, 0))


def _draw_time(axes: Axes, results: Sequence[Timing], stages: Sequence[str]) -> None:
    places, below = np.arange(len(results)), np.zeros(len(results))
    for name, colour in zip(stages, COLOURS, strict=False):
        seconds = [_cost(run, name)[0] for run in results]
        axes.bar(places, seconds, 0.6, bottom=below, color=colour, label=name)
        below = below + seconds
    totals = np.array([run.seconds for run in results])
    top = axes.bar(places, totals - below, 0.6, bottom=below, color="lightgrey", label="Everything else")
    axes.bar_label(top, [f"{total:,.0f} s" for total in totals])
    axes.set_ylim(0, 1.1 * totals.max())


def _draw_memory(axes: Axes, results: Sequence[Timing], stages: Sequence[str]) -> None:
    # Peaks do not add up, so the stages stand side by side under a line for the whole run.
    places, width = np.arange(len(results)), 0.8 / max(len(stages), 1)
    for index, (name, colour) in enumerate(zip(stages, COLOURS, strict=False)):
        peaks = [_cost(run, name)[1] for run in results]
        axes.bar(places - 0.4 + index * width, peaks, width, align="edge", color=colour)
    totals = [run.gibibytes for run in results]
    axes.hlines(totals, places - 0.4, places + 0.4, color="black", linewidth=1)
    for place, total in enumerate(totals):
        axes.text(place, total, f"{total:.1f} GiB", ha="center", va="bottom")
    axes.set_ylim(0, 1.1 * max(totals))

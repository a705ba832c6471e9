"""Figure 1: faces against the number of target images, and convergence."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from pipelines.markdown import print_frame
from pipelines.paper.sweeping import COSINE, PLAIN, at_best, at_defaults
from pipelines.paper.text import split
from pipelines.tasks import SUITES
from tfr_dist import TFR, PaperTFR

# JDA needs the domains to share their classes.
METHODS = ("tca", "sstca", "cdml", "igml", "trflda", "sa", "paper", "paper-avg", "tfr")
PLAIN_STYLES = {PLAIN: {"color": "black", "linestyle": "--"}, COSINE: {"color": "black", "linestyle": ":"}}


def show_faces(errors: pd.DataFrame, path: Path) -> None:
    best = f"best of {errors['point'].max() + 1}, using test labels"
    tables = {"defaults": at_defaults(errors), best: at_best(errors)}
    figure = Figure(figsize=(10, 7), layout="constrained")
    for row, (title, table) in zip(figure.subplots(2, 2, sharey="col"), tables.items(), strict=True):
        print_frame(f"Measured error in percent: {title}", table)
        for axes, (task, own) in zip(row, table.groupby("task", sort=False), strict=True):
            sizes = own.index.get_level_values("size")
            for method in own:
                style = PLAIN_STYLES.get(method, {"marker": "o"})
                axes.plot(sizes, own[method], label=method, **style)
            axes.set(
                title=f"{task}: {title}", xlabel="target images a person", ylabel="error, %", xticks=sizes
            )
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path)


def show_convergence(path: Path) -> None:
    """Also shows that the printed objective has one value, whatever the kernel weights."""
    task = split(next(SUITES["reuters"]()), 100, 50, 0).task
    models = {
        "paper, random weights 1": PaperTFR(random_state=1),
        "paper, random weights 2": PaperTFR(random_state=2),
        "paper, equal weights": PaperTFR(init="equal"),
        "tfr": TFR(),
    }
    figure, rows = Figure(figsize=(10, 3.4), layout="constrained"), {}
    printed, repaired = figure.subplots(1, 2)
    for name, model in models.items():
        model.fit(task.source, task.source_labels, task.target)
        values = [step["objective"] for step in model.history_ if step["stage"] == "weights"]
        (repaired if name == "tfr" else printed).plot(values, marker="o", label=name)
        weights = model.kernel_weights_
        heaviest = model.kernels_[weights.argmax()].name.partition(":")[2]
        rows[name] = {
            "steps": len(values) - 1,
            "first J": f"{values[0]:.10g}",
            "last J": f"{values[-1]:.10g}",
            "heaviest kernel": f"{heaviest}, {weights.max():.2f}",
        }
    print_frame(f"The objective on {task.name}", pd.DataFrame(rows).T.rename_axis("run"))
    for axes, title in ((printed, "The printed objective"), (repaired, "The repaired objective")):
        axes.set(title=title, xlabel="step on the kernel weights", ylabel="J")
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.legend()
    middle = sum(printed.get_ylim()) / 2
    printed.set_ylim(sorted((0.95 * middle, 1.05 * middle)))  # or the axis would magnify rounding
    figure.savefig(path)

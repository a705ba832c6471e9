"""A 27-point sweep: its time against separate fits, and how well each criterion chooses without labels."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd

from pipelines.accuracy import parse_setting
from pipelines.markdown import print_header, print_row
from pipelines.tasks import SUITES, Task
from tfr_dist import TFR, sweep
from tfr_dist.runs.sweep.grid import CRITERIA, UNADAPTED, read_grid
from tfr_dist.runs.sweep.results import choose
from tfr_dist.runtime.cluster import connect

GRID_FILE = Path(__file__).parent / "sweeps" / "penalties.toml"
AXES = tomllib.loads(GRID_FILE.read_text())["methods"]["tfr"]
# J cannot be compared across this grid's penalties.
COMPARED = [criterion for criterion in CRITERIA if criterion != "objective"]


def seconds_of(*arguments: object) -> float:
    start = perf_counter()
    command = [sys.executable, "-m", "tfr_dist", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return perf_counter() - start


def print_speed(task: Task, folder: Path) -> None:
    source, target = task.write(folder)
    (file := folder / GRID_FILE.name).write_text(GRID_FILE.read_text())
    swept = seconds_of("sweep", file, "--out", folder / "sweep")
    points = [point.settings for point in read_grid(file).setups if point.method != UNADAPTED]
    separate = 0.0
    for at, point in enumerate(points):
        flags = [f"--set={name}={value}" for name, value in point.items()]
        separate += seconds_of("fit", source, target, "--out", folder / f"fit-{at}", "--ngrams=1", *flags)
    print_header("task", f"{len(points)} runs of `tfr fit`", "`tfr sweep`", "times faster")
    print_row(task.name, f"{separate:.1f} s", f"{swept:.1f} s", f"{separate / swept:.2f}")


def results_of(task: Task, folder: Path, settings: dict[str, Any]) -> pd.DataFrame:
    """A finished run in `folder` is read again if its settings are the same."""
    folder /= re.sub(r"\W+", "-", f"{task.name} {json.dumps(settings)}").strip("-")
    if not (folder / "run" / "summary.json").exists():
        source, target = task.write(folder)
        files = {"source": source, "target": target} | ({"ngrams": task.ngrams} if task.is_text else {})
        sweep({"tasks": [files], "methods": {"tfr": AXES | settings}}, folder / "run", resume=True)
    return pd.read_csv(folder / "run" / "results.csv")


def accuracies(results: pd.DataFrame) -> dict[str, float]:
    accuracy, defaults = 100 * results["target_accuracy"], TFR(alpha=1).get_params()
    is_default = (results[list(AXES)] == [defaults[name] for name in AXES]).all(axis=1)
    return {
        "best trial": accuracy.max(),
        **{criterion: accuracy[choose(results, criterion)] for criterion in COMPARED},
        "defaults": accuracy[is_default].mean(),
        "mean trial": accuracy[results["method"] != UNADAPTED].mean(),
        "no adaptation": accuracy[results["method"] == UNADAPTED].mean(),
    }


def print_choice(suites: Sequence[str], folder: Path, settings: dict[str, Any]) -> None:
    with connect(None, None):
        tables = {
            f"`{suite}`": pd.DataFrame(accuracies(results_of(t, folder, settings)) for t in SUITES[suite]())
            for suite in suites
        }
    tables["all tasks"] = pd.concat(tables.values())
    print_header("suite", *tables["all tasks"])
    for name, table in tables.items():
        print_row(name, *(f"{mean:.1f}" for mean in table.mean()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "choice"])
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=["newsgroups", "amazon"])
    parser.add_argument(
        "--set", action="append", type=parse_setting, default=[], help="for choice: KEY=VALUE"
    )
    parser.add_argument("--keep", type=Path, help="for choice: a folder that keeps the runs, to score again")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "speed":
            print_speed(next(SUITES["newsgroups"]()), Path(scratch))
        else:
            print_choice(arguments.suites, arguments.keep or Path(scratch), dict(arguments.set))


if __name__ == "__main__":
    main()

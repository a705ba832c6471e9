"""Time `tfr update` beside the fit that it follows, and the review page's replies."""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd

from pipelines.datasets import MissingDataError
from pipelines.markdown import print_header, print_row
from pipelines.measure import CommandError, measure
from pipelines.speed import cache_with_model_alone
from pipelines.tasks import SUITES, Task

TFR = (sys.executable, "-m", "tfr_dist")
PAGE_ANSWERS = 100
SIZES = {"small": "work", "large": "reviews-108k"}


def fill(sheet: Path, task: Task, rows: int) -> None:
    """A row that the data leaves unlabelled gets the first class, which costs the same time."""
    table = pd.read_csv(sheet, keep_default_na=False).head(rows)
    labels = task.target_labels[table["id"]]
    known = np.where(np.isin(labels, task.source_labels), labels, task.source_labels[0])
    table.assign(label=known).to_csv(sheet, index=False, lineterminator="\r\n")


def page_seconds(run: Path, task: Task) -> tuple[list[float], list[float]]:
    """From each key to the next document, and to the estimates of a model that has learned from it."""
    with subprocess.Popen([*TFR, "review", run], stdout=subprocess.PIPE, text=True) as process:
        try:
            address = urlsplit(next(line.strip() for line in process.stdout or () if "http://" in line))

            def ask(method: str, path: str, content: object = None) -> Any:
                connection = HTTPConnection(address.netloc)
                headers = {"X-Token": parse_qs(address.query)["token"][0], "Content-Type": "application/json"}
                connection.request(method, path, json.dumps(content) if content else None, headers)
                return json.load(connection.getresponse())

            state, shown, learned = ask("GET", "/state"), [], []
            for _ in range(PAGE_ANSWERS):
                row, start = state["row"]["row"], perf_counter()
                name, classes = str(task.target_labels[row]), [own for own, _ in state["classes"]]
                label = name if name in classes else classes[0]
                state = ask("POST", f"/answer/{row}", {"label": label})
                shown.append(perf_counter() - start)
                ask("GET", "/progress")
                learned.append(perf_counter() - start)
            return shown, learned
        finally:
            process.kill()


def print_task(task: Task, flags: Sequence[str]) -> None:
    with TemporaryDirectory(prefix="tfr-speed-") as scratch:
        folder = Path(scratch)
        # As a user's target is: without labels.
        files, run = (
            replace(task, labelled=np.ones(len(task.target_labels), bool)).write(folder),
            folder / "run",
        )
        fit = measure(
            [*TFR, "fit", *files, "--out", run, *flags], cache_with_model_alone(folder / "cache", flags)
        )
        fill(run / "to_check.csv", task, 20)
        first = measure([*TFR, "update", run])
        measure([*TFR, "audit", run, "--seed", "0"])
        fill(run / "audit.csv", task, 100)
        second = measure([*TFR, "update", run])
        shown, learned = page_seconds(run, task)
    print_row(
        f"{len(task.source_labels) + len(task.target_labels):,}" + "".join(f", `{flag}`" for flag in flags),
        f"{fit.seconds:.1f}",
        *(f"{update.seconds:.1f} ({update.seconds / fit.seconds:.2f})" for update in (first, second)),
        *(f"{1000 * median(own):.0f} ({1000 * max(own):.0f})" for own in (shown, learned)),
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.review_speed", description=__doc__)
    parser.add_argument("size", nargs="?", choices=SIZES, default="small")
    size = parser.parse_args(arguments).size
    print_header(
        "documents",
        "fit, s",
        "update with 20 answers, s (of the fit)",
        "with an audit of 100 too",
        "next document, median ms (most)",
        "updated model",
    )
    try:
        for flags in ([], ["--no-embed"]) if size == "small" else ([],):
            print_task(next(SUITES[SIZES[size]]()), flags)
    except (MissingDataError, CommandError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()

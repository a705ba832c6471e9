"""Time `tfr update` beside the fit that it follows, and the review page's replies."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd

from pipelines.markdown import print_header, print_row
from pipelines.measure import measure
from pipelines.tasks import SUITES, Task
from pipelines.timings.harness import TFR, in_turns, written

PAGE_ANSWERS = 100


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


@dataclass(frozen=True)
class Session:
    seconds: float  # of the fit
    updates: tuple[float, float]
    replies: tuple[list[float], list[float]]


def _session(task: Task, flags: Sequence[str]) -> Session:
    # As a user's target is: without labels.
    unlabelled = replace(task, labelled=np.ones(len(task.target_labels), bool))
    with written(unlabelled) as job, TemporaryDirectory(prefix="tfr-timing-") as folder:
        fit, run = job.fit_into(Path(folder), *flags), Path(folder, "run")
        fill(run / "to_check.csv", task, 20)
        first = measure([*TFR, "update", run])
        measure([*TFR, "audit", run, "--seed", "0"])
        fill(run / "audit.csv", task, 100)
        second = measure([*TFR, "update", run])
        return Session(fit.seconds, (first.seconds, second.seconds), page_seconds(run, task))


def print_updates(suite: str, variants: Sequence[Sequence[str]], repeats: int) -> None:
    """On the suite's first task, with each set of flags."""
    task = next(SUITES[suite]())
    updates = "update with 20 answers, s (of the fit)", "with an audit of 100 too"
    print_header("documents", "fit, s", *updates, "next document, median ms (most)", "updated model")
    for flags in variants:
        (found,) = in_turns(repeats, partial(_session, task, flags))
        print_row(
            f"{len(task.source_labels) + len(task.target_labels):,}"
            + "".join(f", `{flag}`" for flag in flags),
            f"{found.seconds:.1f}",
            *(f"{seconds:.1f} ({seconds / found.seconds:.2f})" for seconds in found.updates),
            *(f"{1000 * median(own):.0f} ({1000 * max(own):.0f})" for own in found.replies),
        )

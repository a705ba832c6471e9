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
from pipelines.stitched import write_stitched
from pipelines.tasks import SUITES
from pipelines.timings.harness import TFR, Job, corpus_job, in_turns, written

PAGE_ANSWERS = 100


def fill(sheet: Path, truth: np.ndarray, classes: np.ndarray, rows: int) -> None:
    """A row that the data leaves unlabelled gets the first class, which costs the same time."""
    table = pd.read_csv(sheet, keep_default_na=False).head(rows)
    labels = truth[table["id"]]
    known = np.where(np.isin(labels, classes), labels, classes[0])
    table.assign(label=known).to_csv(sheet, index=False, lineterminator="\r\n")


def page_seconds(run: Path, truth: np.ndarray) -> tuple[list[float], list[float]]:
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
                name, classes = str(truth[int(state["row"]["id"])]), [own for own, _ in state["classes"]]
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
    rows: int
    seconds: float  # of the fit
    updates: tuple[float, float]
    replies: tuple[list[float], list[float]]


def _session(job: Job, flags: Sequence[str]) -> Session:
    with TemporaryDirectory(prefix="tfr-timing-") as folder:
        fit, run = job.fit_into(Path(folder), *flags), Path(folder, "run")
        classes = np.array(fit.summary["classes"]).astype(job.truth.dtype)
        fill(run / "to_check.csv", job.truth, classes, 20)
        first = measure([*TFR, "update", run])
        measure([*TFR, "audit", run, "--seed", "0"])
        fill(run / "audit.csv", job.truth, classes, 100)
        second = measure([*TFR, "update", run])
        rows = fit.summary["rows"]["source"] + fit.summary["rows"]["target"]
        return Session(rows, fit.seconds, (first.seconds, second.seconds), page_seconds(run, job.truth))


def _print_sessions(job: Job, variants: Sequence[Sequence[str]], repeats: int) -> None:
    updates = "update with 20 answers, s (of the fit)", "with an audit of 100 too"
    print_header("documents", "fit, s", *updates, "next document, median ms (most)", "updated model")
    for flags in variants:
        (found,) = in_turns(repeats, partial(_session, job, flags))
        print_row(
            f"{found.rows:,}" + "".join(f", `{flag}`" for flag in flags),
            f"{found.seconds:.1f}",
            *(f"{seconds:.1f} ({seconds / found.seconds:.2f})" for seconds in found.updates),
            *(f"{1000 * median(own):.0f} ({1000 * max(own):.0f})" for own in found.replies),
        )


def print_updates(repeats: int) -> None:
    task = next(SUITES["work"]())
    # As a user's target is: without labels.
    with written(replace(task, labelled=np.ones(len(task.target_labels), bool))) as job:
        _print_sessions(job, ([], ["--no-embed"]), repeats)


def print_large_updates(rows: int, repeats: int) -> None:
    with corpus_job(partial(write_stitched, rows=rows)) as job:
        _print_sessions(job, (["--no-embed"],), repeats)

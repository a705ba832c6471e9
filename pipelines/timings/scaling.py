"""Large fits on generated corpora: the cost of each stage, and whose processor time it is."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from distributed import Client

from pipelines.markdown import print_header, print_row
from pipelines.stitched import write_stitched
from pipelines.timings.harness import Job, Timing, corpus_job, generated_job, in_turns
from pipelines.timings.plot import draw, stage_names

FLAGS = ("--form", "landmarks", "--graph", "approximate", "--set", "graph_weight=1", "--no-embed")
# By what varies: each fit's documents and classes.
SERIES = {"rows": [(100_000, 2), (300_000, 2), (1_000_000, 2)], "classes": [(100_000, 5), (100_000, 50)]}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def print_series(series: Mapping[str, Sequence[tuple[int, int]]], plot: Path, repeats: int) -> None:
    draw({varied: _print_series(varied, sizes, repeats) for varied, sizes in series.items()}, plot)


def _print_series(varied: str, sizes: Sequence[tuple[int, int]], repeats: int) -> dict[int, Timing]:
    fits: dict[int, Timing] = {}

    def print_totals(rows: int, classes: int, runner: str, own: Timing) -> None:
        seconds, *others = own.cells
        times = f"{own.seconds / next(iter(fits.values())).seconds:.2f}"
        recall = ", ".join(f"{share:.2f}" for share in (own.summary.get("graph_recall") or {}).values())
        print_row(f"{rows:,} documents, {classes} classes, {runner}", seconds, times, *others, recall)

    print_header(f"by {varied}", "seconds", "times the first", "peak memory, GiB", "accuracy", "graph recall")
    for rows, classes in sizes:
        with generated_job(rows, classes) as job:
            (fit,) = in_turns(repeats, partial(job.fit, "--workers", "2", *FLAGS))
        fits[rows if varied == "rows" else classes] = fit
        print_totals(rows, classes, "2 workers", fit)
    if varied == "rows":
        with generated_job(*sizes[0]) as job:
            print_totals(*sizes[0], "plain script", in_turns(repeats, partial(job.script, "plain"))[0])
    print()
    print_header(f"seconds (peak GiB) by {varied}", *(f"{size:,}" for size in fits))
    for name in stage_names(fits.values()):
        costs = (fit.stages.get(name) for fit in fits.values())
        print_row(name, *(f"{cost[0]:.1f} ({cost[1]:.2f})" if cost else "" for cost in costs))
    print()
    return fits


def print_stitched(sizes: Sequence[int], repeats: int) -> None:
    print_header("documents", "method", "seconds", "peak memory, GiB", "accuracy")
    for rows in sizes:
        with corpus_job(partial(write_stitched, rows=rows)) as job:
            script, fit = job.against("plain", repeats, "--no-embed")
        print_row(f"{rows:,}", "`pipelines.plain`", *script.cells)
        print_row("", "`tfr fit --no-embed`", *fit.cells)


@dataclass(frozen=True)
class Shares:
    fit: Timing
    scheduler: float  # processor seconds
    workers: float

    @property
    def seconds(self) -> float:
        return self.fit.seconds


@contextmanager
def _cluster(folder: Path, workers: int) -> Iterator[tuple[Path, list[psutil.Process]]]:
    """Its scheduler file, and its processes, the scheduler's first."""
    file, environment = folder / "scheduler.json", os.environ | ONE_THREAD
    worker = ["distributed.cli.dask_worker", "--nthreads", "1", "--no-nanny", f"--local-directory={folder}"]
    with ExitStack() as stack:
        processes = []
        for words in (["distributed.cli.dask_scheduler", "--port", "0"], *[worker] * workers):
            command = [sys.executable, "-m", *words, "--scheduler-file", str(file), *LOCAL]
            process = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
            stack.callback(stack.enter_context(process).kill)
            processes.append(psutil.Process(process.pid))
        with Client(scheduler_file=str(file)) as client:
            client.wait_for_workers(workers, timeout=120)
        yield file, processes


def _on_cluster(job: Job, workers: int) -> Shares:
    with (
        TemporaryDirectory(prefix="tfr-cluster-") as folder,
        _cluster(Path(folder), workers) as (file, running),
    ):
        before = [sum(own.cpu_times()[:2]) for own in running]
        fit = job.fit("--scheduler", str(file), *FLAGS)
        spent = [sum(own.cpu_times()[:2]) - start for own, start in zip(running, before, strict=True)]
    return Shares(fit, spent[0], sum(spent[1:]))


def print_shares(sizes: Sequence[int], workers: Sequence[int], repeats: int) -> None:
    shares = "processor seconds", "driver, %", "scheduler, %"
    print_header("documents", "workers", "seconds", *shares, "driver, GiB", "accuracy")
    for rows in sizes:
        with generated_job(rows, 4) as job:
            found = in_turns(repeats, *(partial(_on_cluster, job, count) for count in workers))
        for count, own in zip(workers, found, strict=True):
            total, (seconds, *others) = own.fit.processor_seconds + own.scheduler + own.workers, own.fit.cells
            parts = (f"{100 * part / total:.0f}" for part in (own.fit.processor_seconds, own.scheduler))
            print_row(f"{rows:,}", str(count), seconds, f"{total:.1f}", *parts, *others)

"""Large fits of stitched sentences: the cost of each stage, and whose processor time it is."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from dask.system import CPU_COUNT
from distributed import Client

from pipelines.markdown import print_header, print_row
from pipelines.stitched import write_stitched
from pipelines.timings.harness import Job, Timing, corpus_job, in_turns
from pipelines.timings.plot import draw

EVERY_ROW = ("--fit-rows", "all")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def print_series(sizes: Sequence[int], plot: Path, repeats: int) -> None:
    series: dict[str, dict[int, Timing]] = {"by default": {}, "with --fit-rows all": {}}
    print_header("documents", "method", "seconds", "times the script", "peak memory, GiB", "accuracy")
    for rows in sizes:
        with corpus_job(partial(write_stitched, rows=rows)) as job:
            # The last takes too long to repeat.
            timings = [*job.against("plain", repeats, "--no-embed"), job.fit("--no-embed", *EVERY_ROW)]
        names = {"pipelines.plain": f"{rows:,}", "tfr fit --no-embed": "", " ".join(EVERY_ROW): ""}
        for (name, title), own in zip(names.items(), timings, strict=True):
            seconds, *others = own.cells
            print_row(title, f"`{name}`", seconds, f"{own.seconds / timings[0].seconds:.2f}", *others)
        for fits, own in zip(series.values(), timings[1:], strict=True):
            fits[rows] = own
    draw(series, plot)


@dataclass(frozen=True)
class Shares:
    fit: Timing
    scheduler: float  # processor seconds
    workers: float

    @property
    def seconds(self) -> float:
        return self.fit.seconds

    @property
    def cells(self) -> list[str]:
        total, (seconds, *others) = self.fit.processor_seconds + self.scheduler + self.workers, self.fit.cells
        parts = (f"{100 * part / total:.1f}" for part in (self.fit.processor_seconds, self.scheduler))
        return [seconds, f"{total:.0f}", *parts, *others]

    def foretold(self, workers: int) -> float:
        """Amdahl's law, from a run on one worker: only that worker's processor time is divided."""
        return self.seconds - self.workers + self.workers / workers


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


def _on_cluster(job: Job, workers: int, *flags: str) -> Shares:
    with (
        TemporaryDirectory(prefix="tfr-cluster-") as folder,
        _cluster(Path(folder), workers) as (file, running),
    ):
        before = [sum(own.cpu_times()[:2]) for own in running]
        fit = job.fit("--scheduler", str(file), "--no-embed", *flags)
        spent = [sum(own.cpu_times()[:2]) - start for own, start in zip(running, before, strict=True)]
    return Shares(fit, spent[0], sum(spent[1:]))


def print_shares(sizes: Sequence[int], every_row: int, repeats: int) -> None:
    """On two workers. The last fit is on every row."""
    shares = "processor seconds", "driver, %", "scheduler, %"
    print_header("documents", "seconds", *shares, "driver, GiB", "accuracy")
    for rows, flags in (*((own, ()) for own in sizes), (every_row, EVERY_ROW)):
        with corpus_job(partial(write_stitched, rows=rows)) as job:
            (found,) = in_turns(repeats, partial(_on_cluster, job, 2, *flags))
        print_row(f"{rows:,}" + f", `{' '.join(flags)}`" * bool(flags), *found.cells)


def print_workers(rows: int, counts: Sequence[int], repeats: int) -> None:
    """Measured as far as the machine has cores. `counts` begins with 1."""
    measured = [count for count in counts if count <= CPU_COUNT]
    with corpus_job(partial(write_stitched, rows=rows)) as job:
        found = in_turns(repeats, *(partial(_on_cluster, job, count) for count in measured))
    print_header(
        f"workers, for {rows:,} documents",
        "seconds",
        "times as fast",
        "by the model: seconds",
        "times as fast",
    )
    for count, own in zip_longest(counts, found):
        both = (own and own.seconds, found[0].foretold(count))
        cells = ((f"{each:.0f}", f"{found[0].seconds / each:.1f}") if each else ("", "") for each in both)
        print_row(str(count), *chain(*cells))

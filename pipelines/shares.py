"""Where a large fit's processor time goes: to the driver, the scheduler or the workers."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import psutil
from distributed import Client

from pipelines.generated import Corpus, write_corpus
from pipelines.markdown import print_header, print_row
from pipelines.measure import Measurement, measure
from pipelines.scaling import TFR_OPTIONS

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@dataclass(frozen=True)
class Shares:
    """Processor seconds."""

    driver: float
    scheduler: float
    workers: float
    command: Measurement
    accuracy: float
    stages: list[dict]

    @property
    def total(self) -> float:
        return self.driver + self.scheduler + self.workers


@contextmanager
def cluster(
    folder: Path, workers: int, variables: dict[str, str]
) -> Iterator[tuple[Path, list[psutil.Process]]]:
    """Its scheduler file, and its processes, the scheduler's first."""
    file, environment = folder / "scheduler.json", os.environ | ONE_THREAD | variables
    worker = [
        "distributed.cli.dask_worker",
        "--nthreads",
        "1",
        "--no-nanny",
        "--local-directory",
        str(folder),
    ]
    with ExitStack() as stack:
        processes = []
        for words in (["distributed.cli.dask_scheduler", "--port", "0"], *[worker] * workers):
            command = [sys.executable, "-P", "-m", *words, "--scheduler-file", str(file), *LOCAL]
            process = stack.enter_context(
                subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            processes.append(psutil.Process(process.pid))
        with Client(scheduler_file=str(file)) as client:
            client.wait_for_workers(workers, timeout=120)
        yield file, processes


def run(corpus: Corpus, workers: int, checkout: Path | None) -> Shares:
    """A checkout from before the sentence encoder has no flag to leave it out."""
    variables = {"PYTHONPATH": str(checkout)} if checkout else {}
    has_encoder = not checkout or (checkout / "tfr_dist/views/defaults.py").exists()
    flags = [flag for flag in TFR_OPTIONS if has_encoder or flag != "--no-embed"]
    with (
        TemporaryDirectory(prefix="tfr-shares-") as scratch,
        cluster(Path(scratch), workers, variables) as (file, processes),
    ):
        out = Path(scratch, "run")
        before, children = [sum(own.cpu_times()[:2]) for own in processes], sum(os.times()[2:4])
        fit: list[str | Path] = [
            "fit",
            corpus.source,
            corpus.target,
            "--out",
            out,
            "--scheduler",
            file,
            *flags,
        ]
        command = measure([sys.executable, "-P", "-m", "tfr_dist", *fit], variables)
        driver = sum(os.times()[2:4]) - children
        scheduler, *others = (
            sum(own.cpu_times()[:2]) - start for own, start in zip(processes, before, strict=True)
        )
        table = pd.read_csv(out / "predictions.csv", usecols=["id", "prediction"])
        accuracy = 100 * (table["prediction"] == corpus.target_labels[table["id"]]).mean()
        stages = json.loads((out / "summary.json").read_bytes())["stages"]
    return Shares(driver, scheduler, sum(others), command, accuracy, stages)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.shares", description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[300_000], metavar="N")
    parser.add_argument("--classes", type=int, default=4, metavar="N")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2], metavar="N")
    parser.add_argument(
        "--baseline", type=Path, metavar="FOLDER", help="another checkout, to run beside this one"
    )
    parser.add_argument("--repeats", type=int, default=1, metavar="N", help="the run of median time is shown")
    parser.add_argument("--stages", action="store_true", help="also print each stage's time")
    options = parser.parse_args(arguments)
    print_header(
        "documents",
        "workers",
        "seconds",
        "processor seconds",
        "driver, %",
        "scheduler, %",
        "driver, GiB",
        "accuracy",
    )
    cases = [(count, None) for count in options.workers] + [(options.workers[-1], options.baseline)] * bool(
        options.baseline
    )
    for rows in options.rows:
        with TemporaryDirectory(prefix="tfr-corpus-") as folder:
            corpus = write_corpus(Path(folder), rows, options.classes)
            # The cases take turns, so that a change in the machine's load falls on all.
            turns = [[run(corpus, *case) for case in cases] for _ in range(options.repeats)]
            for (workers, checkout), *runs in zip(cases, *turns, strict=True):
                found = sorted(runs, key=lambda own: own.command.seconds)[len(runs) // 2]
                print_row(
                    f"{rows:,}" + ", baseline" * bool(checkout),
                    str(workers),
                    f"{found.command.seconds:.1f}",
                    f"{found.total:.1f}",
                    *(f"{100 * own / found.total:.0f}" for own in (found.driver, found.scheduler)),
                    f"{found.command.peak_bytes / 2**30:.2f}",
                    f"{found.accuracy:.1f}",
                )
                if options.stages:
                    print(
                        *(f"{own['stage']}: {own['seconds']:.1f}" for own in found.stages),
                        sep="; ",
                        file=sys.stderr,
                    )


if __name__ == "__main__":
    main()

"""Time TFR against two short scripts, files to files, and against skada's transfer component analysis."""

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from pipelines.datasets import MissingDataError
from pipelines.markdown import print_header, print_row
from pipelines.measure import CommandError, Measurement, measure
from pipelines.plain import read_table
from pipelines.tasks import SUITES, Task
from tfr_dist import TFR
from tfr_dist.baselines import TCA
from tfr_dist.views.pretrained import ENGLISH

COMPARISONS = ("work", "files", "skada", "reviews")


def compare_with_script(task: Task, repeats: int, script: str, flags: Sequence[str] = ()) -> None:
    """`script` is a module of `pipelines`."""
    script_runs, tfr_runs = [], []
    with TemporaryDirectory(prefix="tfr-speed-") as scratch:
        folder = Path(scratch)
        files, script_output = task.write(folder), folder / "script.csv"
        # The two take turns, so that a change in the machine's load falls on both.
        for repeat in range(repeats):
            run = folder / f"run-{repeat}"
            cache = cache_with_model_alone(folder / f"cache-{repeat}", flags)
            script_runs.append(
                measure([sys.executable, "-m", f"pipelines.{script}", *files, "--out", script_output])
            )
            tfr_runs.append(
                measure([sys.executable, "-m", "tfr_dist", "fit", *files, "--out", run, *flags], cache)
            )
        script_accuracy, tfr_accuracy = (
            accuracy_in(task, script_output),
            accuracy_in(task, run / "predictions.csv"),
        )

    rows = len(task.source_labels) + len(task.target_labels)
    print_header(
        f"{task.name}, {rows:,} documents",
        f"seconds, median of {repeats}",
        "times the script",
        "peak memory, GiB",
        "accuracy",
    )
    script_seconds = median(run.seconds for run in script_runs)
    _print_runs(f"`pipelines.{script}`", script_runs, script_seconds, script_accuracy)
    _print_runs(f"`{' '.join(['tfr fit', *flags])}`", tfr_runs, script_seconds, tfr_accuracy)
    print()


def cache_with_model_alone(folder: Path, flags: Sequence[str]) -> dict[str, str]:
    """The environment of a machine that has run the encoder before, but not on these documents."""
    environment = {"TFR_CACHE": str(folder)}
    if "--no-embed" not in flags:
        load = f"from tfr_dist.views import Embedding; Embedding({ENGLISH!r}, backend='bert').identity()"
        measure([sys.executable, "-c", load], environment)
    return environment


def accuracy_in(task: Task, predictions: Path) -> float:
    correct = read_table(predictions)["prediction"].to_numpy() == task.target_labels.astype(str)
    return 100 * task.scored(correct).mean()


def _print_runs(name: str, runs: Sequence[Measurement], script_seconds: float, accuracy: float) -> None:
    seconds = median(run.seconds for run in runs)
    gibibytes = max(run.peak_bytes for run in runs) / 2**30
    print_row(
        name, f"{seconds:.1f}", f"{seconds / script_seconds:.2f}", f"{gibibytes:.2f}", f"{accuracy:.1f}"
    )


def shifted_domains(rows_per_side: int = 2000, features: int = 100) -> Task:
    """Two overlapping Gaussian classes, both moved by the same offset in the target."""
    generator = np.random.default_rng(0)
    class_means = generator.normal(scale=0.25, size=(2, features))
    offset = generator.normal(scale=0.5, size=features)
    labels = generator.integers(2, size=(2, rows_per_side))
    source, target = class_means[labels] + generator.normal(size=(2, rows_per_side, features))
    return Task("shifted Gaussians", source, labels[0], target + offset, labels[1])


def compare_with_skada(task: Task, repeats: int) -> None:
    try:
        from skada import TransferComponentAnalysisAdapter
    except ImportError:
        sys.exit("The comparison with skada needs that package: pip install -e '.[bench]'")

    rows = np.vstack(task.matrices())
    # In skada's convention, which TFR shares, a negative domain is the target and -1 masks a label.
    domain = np.repeat([1, -1], [len(task.source_labels), len(task.target_labels)])
    labels = np.concatenate([task.source_labels, np.full(len(task.target_labels), -1)])

    def seconds_to_fit(estimator_type: Callable) -> float:
        start = perf_counter()
        estimator_type().fit(rows, labels, sample_domain=domain)
        return perf_counter() - start

    # skada's defaults are a Gaussian kernel and as many components as features.
    same_work = partial(TCA, kernel="gaussian", n_components=rows.shape[1])
    makers: dict[str, Callable] = {
        "skada's `TransferComponentAnalysisAdapter()`": TransferComponentAnalysisAdapter,
        "`TFR()`": TFR,
        f'`TCA(kernel="gaussian", n_components={rows.shape[1]})`': same_work,
        "`TCA()`": TCA,
    }
    medians = np.median([list(map(seconds_to_fit, makers.values())) for _ in range(repeats)], axis=0)
    print_header(
        f"`fit` on {len(rows):,} generated rows of {rows.shape[1]} features",
        f"seconds, median of {repeats}",
        "times faster than skada",
    )
    for name, seconds in zip(makers, medians, strict=True):
        print_row(name, f"{seconds:.2f}", f"{medians[0] / seconds:.1f}")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.speed", description=__doc__)
    parser.add_argument("comparison", nargs="?", choices=COMPARISONS, help="default: files and skada")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="runs of each side (default: 3)")
    options = parser.parse_args(arguments)
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")

    try:
        if options.comparison == "work":
            # Tweets, and the suite's longest documents.
            for task in islice(SUITES["work"](), 0, 5, 4):
                compare_with_script(task, options.repeats, "encoder_script")
        if options.comparison in (None, "files"):
            compare_with_script(next(SUITES["newsgroups"]()), options.repeats, "plain", ["--no-embed"])
        if options.comparison == "reviews":
            compare_with_script(next(SUITES["reviews-108k"]()), options.repeats, "plain")
        if options.comparison in (None, "skada"):
            compare_with_skada(shifted_domains(), options.repeats)
    except (MissingDataError, CommandError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()

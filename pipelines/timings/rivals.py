"""Time TFR against two short scripts, files to files, and against skada's transfer component analysis."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np

from pipelines.markdown import print_header, print_row
from pipelines.tasks import QUESTIONS, SUITES, Task
from pipelines.timings.harness import Timing, in_turns, written
from pipelines.timings.plot import draw_accuracy
from tfr_dist import TFR
from tfr_dist.baselines import TCA


def compare_with_script(task: Task, repeats: int, script: str, *flags: str) -> None:
    with written(task) as job:
        timings = job.against(script, repeats, *flags)
    _print_timings(task, repeats, "script", [f"pipelines.{script}", " ".join(["tfr fit", *flags])], timings)


def _print_timings(task: Task, repeats: int, first: str, names: list[str], timings: list[Timing]) -> None:
    title = f"{task.name}, {len(task.source_labels) + len(task.target_labels):,} documents"
    print_header(title, f"seconds, median of {repeats}", f"times the {first}", "peak memory, GiB", "accuracy")
    for name, own in zip(names, timings, strict=True):
        seconds, *others = own.cells
        print_row(f"`{name}`", seconds, f"{own.seconds / timings[0].seconds:.2f}", *others)
    print()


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


def print_work(repeats: int) -> None:
    """On tweets, and on long documents."""
    long = next(own for own in SUITES["wide"]() if own.name.startswith("nyc_jobs"))
    for task in (next(SUITES["work"]()), long):
        compare_with_script(task, repeats, "encoder_script")


def print_best(repeats: int) -> None:
    """On short documents with many classes, where the question and its options add the most."""
    task = next(SUITES["work"]())
    flags = "--quality", "best", "--question", QUESTIONS[task.name.partition(",")[0]]
    with written(task) as job:
        _print_timings(
            task,
            repeats,
            "default",
            ["tfr fit", "tfr fit --quality best"],
            in_turns(repeats, job.fit, partial(job.fit, *flags)),
        )


def print_small(repeats: int) -> None:
    compare_with_script(next(SUITES["newsgroups"]()), repeats, "plain", "--no-embed")
    compare_with_skada(shifted_domains(), repeats)


def print_reviews(budgets: Sequence[str], plot: Path, repeats: int) -> None:
    """Without the encoder, by default, and with these larger budgets."""
    task = next(SUITES["reviews-108k"]())
    variants = [["--no-embed"], [], *(["--token-budget", own] for own in budgets)]
    with written(task) as job:
        runs = [partial(job.script, "plain"), *(partial(job.fit, *flags) for flags in variants)]
        script, *fits = in_turns(repeats, *runs)
    names = [" ".join(["tfr fit", *flags]) for flags in variants]
    _print_timings(task, repeats, "script", ["pipelines.plain", *names], [script, *fits])
    draw_accuracy(
        script, {" ".join(flags) or "default": own for flags, own in zip(variants, fits, strict=True)}, plot
    )

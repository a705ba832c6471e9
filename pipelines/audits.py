"""Whether an audit's intervals and routes hold, however it is answered. The data's own labels answer."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pipelines.answers import Job
from pipelines.datasets import MissingDataError
from pipelines.markdown import print_header, print_row
from pipelines.tasks import SUITES
from tfr_dist import Review
from tfr_dist.evaluation.audit import Audit, checkpoints
from tfr_dist.evaluation.routing import Routing
from tfr_dist.labels.classes import ClassGuesses

ROWS, ROUTING_ROWS, PRECISION = 100, 300, 0.95
# The model learns between looks. From 25 on they include every checkpoint, where alone the bounds narrow.
LOOKS = (25, 38, 50, 75, 100, 150, 200, 300)
PROGRAM_SHARE, PROGRAM_ACCURACY = 0.45, 0.77
SIMULATED_ROWS, SIMULATED_DRAWS = 10_000, 100
MEASURES = ["accuracy", "shares", "precision", "recall"]

Look = tuple[Audit, np.ndarray]  # with each row's true class
Case = Callable[[Job, Review, int], Iterable[Any]]  # it pauses at each look


def planned(job: Job, review: Review, seed: int, rows: int = ROWS) -> Iterator[None]:
    job.answer(review, review.audit(rows, seed=seed)["id"])
    yield


def after_suggestions(job: Job, review: Review, seed: int) -> Iterator[None]:
    job.answer(review, review.to_check()["id"])
    yield from planned(job, review, seed)


def skipping(job: Job, review: Review, seed: int) -> Iterator[None]:
    rows = review.audit(ROWS, seed=seed)["id"].to_numpy()
    job.answer(review, rows[job.labels(review)[rows] == job.truth[rows]])
    yield


def sorting(job: Job, review: Review, seed: int) -> Iterator[None]:
    rows = review.audit(ROWS, seed=seed)["id"].to_numpy()
    job.answer(review, rows[np.argsort(job.truth[rows], kind="stable")[: ROWS // 2]])
    yield


def looking(job: Job, review: Review, seed: int) -> Iterator[None]:
    for more in np.diff([0, *LOOKS]).tolist():
        job.answer(review, review._answers.draw(more, review._state, seed, is_planned=False))
        yield


def _run_program(job: Job, review: Review, seed: int) -> None:
    """On rows that have no answer yet."""
    random, open_rows = np.random.default_rng([seed, 1]), np.flatnonzero(~review._state.is_answered)
    rows = random.choice(open_rows, round(PROGRAM_SHARE * len(open_rows)), replace=False)
    job.answer(review, rows, np.flatnonzero(random.random(len(rows)) > PROGRAM_ACCURACY).tolist(), seed)


def after_program(job: Job, review: Review, seed: int) -> Iterator[None]:
    _run_program(job, review, seed)
    yield from planned(job, review, seed, ROUTING_ROWS)


def before_program(job: Job, review: Review, seed: int) -> Iterator[None]:
    job.answer(review, review.audit(ROWS, seed=seed)["id"])
    _run_program(job, review, seed)
    yield


def runs(jobs: Sequence[Job], case: Case, draws: int) -> Iterator[tuple[str, list[Look]]]:
    for at, job in enumerate(jobs):
        truth = np.array([job.first._batch.targets.codes[str(label)] for label in job.truth])
        for seed in range(at * draws, (at + 1) * draws):
            review = job.afresh()
            yield job.name, [(review._state.audit, truth) for _ in case(job, review, seed)]


def simulated(error_rate: float) -> Iterator[tuple[str, list[Look]]]:
    """A model that is sure of every row, errs one way and learns nothing, so only checkpoints matter."""
    random, rows = np.random.default_rng(0), np.arange(SIMULATED_ROWS)
    given = (rows >= 0.4 * SIMULATED_ROWS).astype(int)
    truth = given.copy()
    truth[random.choice(rows[given == 1], round(error_rate * SIMULATED_ROWS), replace=False)] = 0
    doubts = random.uniform(0.004, 0.006, SIMULATED_ROWS)
    guesses = ClassGuesses(np.arange(2), np.abs(np.eye(2)[given] - doubts[:, None]))
    for _ in range(SIMULATED_DRAWS):
        order = random.permutation(SIMULATED_ROWS)
        samples = (order[:size] for size in checkpoints(ROWS, ROUTING_ROWS) if size >= LOOKS[0])
        yield "", [(Audit(guesses, truth, np.isin(rows, own), own, ROWS), truth) for own in samples]


def _delivered(audit: Audit) -> np.ndarray:
    return np.where(audit.is_answered, audit.answers, audit.labels)


def _judged(audit: Audit, truth: np.ndarray) -> Iterator[dict[str, Any]]:
    """Each estimate beside the truth."""
    estimates, labels = audit.estimates(), _delivered(audit)
    yield {"measure": "accuracy", "class": "", "true": np.mean(labels == truth), **estimates["accuracy"]}
    for code, name in enumerate(estimates["shares"]):
        is_true, is_given = truth == code, labels == code
        hits = {"shares": is_true, "precision": is_true[is_given], "recall": is_given[is_true]}
        for measure, own in hits.items():
            if len(own):
                yield {"measure": measure, "class": name, "true": own.mean(), **estimates[measure][name]}


def print_intervals(title: str, found: Iterable[tuple[str, list[Look]]]) -> None:
    """An interval holds if it holds at every look. Its width is that of the last."""
    table = pd.DataFrame(
        own | {"task": task, "run": run}
        for run, (task, looks) in enumerate(found)
        for look in looks
        for own in _judged(*look)
    ).astype(dict.fromkeys(["value", "low", "high"], float))
    table["holds"] = table["true"].between(table["low"] - 1e-9, table["high"] + 1e-9) | table["low"].isna()
    table["width"], table["off"] = table["high"] - table["low"], (table["value"] - table["true"]).abs()
    ends = table.groupby(["measure", "task", "run", "class"]).agg(
        {"holds": "all", "width": "last", "off": "last"}
    )
    means = 100 * ends.groupby(["measure", "task"]).mean().groupby("measure").mean()
    shown, off = ends.loc["accuracy", "off"].notna().mean(), means.loc["accuracy", "off"]
    cells = (f"{means.loc[own, 'holds']:.1f} ({means.loc[own, 'width']:.1f})" for own in MEASURES)
    print_row(title, str(table["run"].nunique()), *cells, f"{100 * shown:.0f}", f"{off:.1f}" if shown else "")


def print_routes(title: str, found: Iterable[tuple[str, list[Look]]]) -> None:
    """A promise is false if it is at any look. The rows are those of the last."""
    figures: list[list[Any]] = []
    for _, looks in found:
        is_false = False
        for audit, truth in looks:
            unread = Routing.of(audit, np.zeros(len(truth), bool), PRECISION).is_auto & ~audit.is_answered
            is_false |= np.sum((audit.labels == truth)[unread]) < PRECISION * unread.sum()
        figures.append([is_false, unread.any(), unread.sum() / max(np.sum(~audit.is_answered), 1)])
    print_row(title, str(len(figures)), *(f"{100 * own:.1f}" for own in np.mean(figures, axis=0)))


def print_tables(jobs: Sequence[Job], draws: int) -> None:
    some = -(-draws // 4)
    looked, sure = list(runs(jobs, looking, some)), list(simulated(0.056))
    programmed = list(runs(jobs, after_program, some))
    print_header("intervals that hold (width)", "audits", *MEASURES, "accuracy has a value", "off by")
    print_intervals(f"{ROWS} rows, as planned", runs(jobs, planned, draws))
    for title, case in {
        "the same, after 100 suggested rows": after_suggestions,
        "every mistake skipped": skipping,
        "sorted by class, and half answered": sorting,
        "followed by a program's labels": before_program,
    }.items():
        print_intervals(title, runs(jobs, case, some))
    print_intervals(f"{ROUTING_ROWS} rows, after a program's labels", programmed)
    print_intervals(f"looking, up to {LOOKS[-1]} rows", looked)
    print_intervals("looking, a sure model with 1.5 % errors", simulated(0.015))
    print_intervals("looking, a sure model with 5.6 % errors", sure)
    print()
    print_header(
        f"routing at {PRECISION}", "audits", "false promises", "audits that route", "unread rows routed"
    )
    print_routes(
        f"{ROUTING_ROWS} rows, as planned", runs(jobs, partial(planned, rows=ROUTING_ROWS), 2 * some)
    )
    print_routes("the same, after a program's labels", programmed)
    print_routes(f"looking, up to {LOOKS[-1]} rows", looked)
    print_routes("looking, a sure model with 5.6 % errors", sure)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.audits", description=__doc__)
    parser.add_argument("--suite", choices=SUITES, default="work")
    parser.add_argument("--draws", type=int, default=16, metavar="N", help="of each task's planned audit")
    options = parser.parse_args(arguments)
    if options.draws < 1:
        parser.error("--draws must be 1 or more")
    try:
        jobs = [Job.of(task) for task in SUITES[options.suite]()]
    except MissingDataError as error:
        sys.exit(str(error))
    print_tables(jobs, options.draws)


if __name__ == "__main__":
    main()

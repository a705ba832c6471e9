"""What answers gain, and whether an audit's intervals and promises hold. The data's own labels answer."""

import argparse
import sys
import warnings
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from pipelines.datasets import MissingDataError
from pipelines.markdown import print_header, print_row
from pipelines.tasks import SUITES, Task
from tfr_dist import TFR, Review, TFRWarning
from tfr_dist.review.answers import Answers
from tfr_dist.runs.demo import write_demo_corpus

ROUNDS, ROUND = 5, 20
AUDIT_ROWS, ROUTING_ROWS, PRECISION = 100, 300, 0.95
PARTS = ("rounds", "wrong", "audit", "routing")


def afresh(first: Review) -> Review:
    review = copy(first)
    review._begin(first._start, Answers(len(first._start.ids)))
    return review


@dataclass(frozen=True)
class Job:
    """A fitted task, which can be reviewed many times over."""

    name: str
    first: Review
    truth: np.ndarray

    @classmethod
    def of(cls, task: Task) -> "Job":
        inputs = task.source, task.source_labels, task.target
        with warnings.catch_warnings(action="ignore", category=TFRWarning):
            return cls(task.name, Review(TFR().fit(*inputs, report=False), *inputs), task.target_labels)

    def afresh(self) -> Review:
        return afresh(self.first)

    def answer(self, review: Review, rows: Any, wrong: Sequence[int] = (), seed: int = 0) -> None:
        """The rows at the positions `wrong` get another class."""
        rows, random = np.asarray(rows), np.random.default_rng(seed)
        labels = self.truth[rows].astype(object)
        for at in wrong:
            labels[at] = random.choice([own for own in review._start.targets.names if own != labels[at]])
        review.answer(dict(zip(rows.tolist(), labels, strict=True)))

    def labels(self, review: Review) -> np.ndarray:
        return review._standing.guesses.labels

    def accuracy(self, review: Review) -> float:
        return float(np.mean(self.labels(review) == self.truth))

    def after_rounds(self, how: str, seed: int = 0, rounds: int = ROUNDS) -> Review:
        review, random = self.afresh(), np.random.default_rng(seed)
        for turn in range(rounds):
            rows = review.audit(ROUND, seed=seed) if how == "random" else review.to_check().head(ROUND)
            wrong = random.choice(len(rows), len(rows) // 10, replace=False) if how == "noisy" else ()
            self.answer(review, rows["id"], list(wrong), ROUNDS * seed + turn)
        return review


def print_rounds(jobs: Sequence[Job], draws: int) -> None:
    print_header("answers", "accuracy on all rows")
    seeds = range(min(draws, 10))
    print_row("none", f"{100 * np.mean([job.accuracy(job.afresh()) for job in jobs]):.1f}")
    for title, how, own in (
        ("five rounds of 20 suggested rows", "suggested", [0]),
        ("the same, with one in ten wrong", "noisy", seeds),
        ("100 random rows", "random", seeds),
    ):
        scores = [job.accuracy(job.after_rounds(how, seed)) for job in jobs for seed in own]
        print_row(title, f"{100 * np.mean(scores):.1f}")
    gains: dict[bool, list[float]] = {True: [], False: []}
    for job in jobs:
        review = job.after_rounds("suggested", rounds=1)
        for _ in range(2 * ROUNDS):
            before, last = job.accuracy(review), review._standing.last_round
            job.answer(review, review.to_check()["id"].head(ROUND))
            gains[bool(last and last["pays"])].append(100 * (job.accuracy(review) - before))
    print()
    print_header("an update says that more answers", "rounds", "points that the next 20 gain")
    for title, own_gains in (("still pay", gains[True]), ("add little", gains[False])):
        print_row(title, str(len(own_gains)), f"{np.mean(own_gains):.2f}")


def print_wrong(jobs: Sequence[Job], draws: int) -> None:
    print_header("one wrong answer, alone", "points lost, on average", "at worst")
    for title, own in (("the suite", jobs), ("the demo", [Job.of(_demo())])):
        losses = []
        for job in own:
            random, before = np.random.default_rng(0), job.accuracy(job.afresh())
            rows = [*job.first.to_check()["id"].head(draws // 2), *random.choice(len(job.truth), draws // 2)]
            for row in rows:
                job.answer(review := job.afresh(), [row], [0], row)
                losses.append(100 * (before - job.accuracy(review)))
        print_row(title, f"{np.mean(losses):.2f}", f"{max(losses):.2f}")


def _demo() -> Task:
    with TemporaryDirectory() as folder:
        source, target = map(pd.read_csv, write_demo_corpus(Path(folder)))
    return Task(
        "demo", list(source.text), source.label.to_numpy(), list(target.text), target.label.to_numpy()
    )


def _audited(job: Job, rows: int, draws: int, order: str) -> Iterator[Review]:
    """`order` says where five rounds of suggested rows come, if anywhere."""
    suggested = job.after_rounds("suggested").answers() if order == "after" else None
    for seed in range(draws):
        review = job.afresh()
        if suggested is not None:
            job.answer(review, suggested["id"])
        job.answer(review, review.audit(rows, seed=seed)["id"])
        for _ in range(ROUNDS * (order == "before")):
            job.answer(review, review.to_check()["id"].head(ROUND))
        yield review


def _judged(job: Job, review: Review) -> Iterator[dict[str, Any]]:
    """Each estimate beside the truth."""
    estimates, labels, truth = review.estimates(), job.labels(review), job.truth
    audited = truth[review._standing.audit.rows]
    yield {"measure": "accuracy", "true": np.mean(labels == truth), **estimates["accuracy"]}
    for own in review._start.targets.names:
        is_true, is_given, name = truth == own, labels == own, str(own)
        yield {
            "measure": "shares",
            "true": is_true.mean(),
            "alone": np.mean(audited == own),
            **estimates["shares"][name],
        }
        for measure, among, hit in (("precision", is_given, is_true), ("recall", is_true, is_given)):
            if among.any():
                yield {"measure": measure, "true": hit[among].mean(), **estimates[measure][name]}


def print_audit(jobs: Sequence[Job], draws: int) -> None:
    print_header(f"an audit of {AUDIT_ROWS}", "measure", "covered", "in the worst task", "width", "off by")
    for order, count in (("alone", draws), ("after", draws // 4), ("before", draws // 4)):
        table = pd.DataFrame(
            found | {"task": job.name, "draw": draw}
            for job in jobs
            for draw, review in enumerate(_audited(job, AUDIT_ROWS, count, order))
            for found in _judged(job, review)
        )
        table["covered"] = table["true"].between(table["low"] - 1e-9, table["high"] + 1e-9)
        table["width"], table["off"] = table["high"] - table["low"], (table["value"] - table["true"]).abs()
        for measure, own in table.groupby("measure", sort=False):
            tasks = 100 * own.groupby("task")[["covered", "width", "off"]].mean()
            figures = (
                tasks["covered"].mean(),
                tasks["covered"].min(),
                tasks["width"].mean(),
                tasks["off"].mean(),
            )
            print_row(
                order + " 100 suggested rows" * (order != "alone"),
                str(measure),
                *(f"{figure:.1f}" for figure in figures),
            )
        if order == "alone":
            shares = table[table["measure"] == "shares"]
            distances = [
                50 * (shares[own] - shares["true"]).abs().sum() / (len(jobs) * count)
                for own in ("value", "alone")
            ]
    print(
        f"\nTotal variation of the shares: {distances[0]:.2f}, and from the audit alone {distances[1]:.2f}."
    )


def print_routing(jobs: Sequence[Job], draws: int) -> None:
    print_header(
        f"precision {PRECISION}, an audit of {ROUTING_ROWS}",
        "promise held",
        "draws that route",
        "unread rows routed",
        "the most that could be",
    )
    table = []
    for job in jobs:
        found = []
        for review in _audited(job, ROUTING_ROWS, draws, "alone"):
            standing, is_right = review._standing, job.labels(review) == job.truth
            unread = ~standing.is_answered
            routed = is_right[standing.routing(PRECISION).is_auto & unread]
            ranked = is_right[unread][np.argsort(-standing.guesses.confidence[unread])]
            passing = np.flatnonzero(np.cumsum(ranked) >= PRECISION * np.arange(1, len(ranked) + 1))
            held = routed.sum() >= PRECISION * len(routed)
            found.append(
                [
                    held,
                    len(routed) > 0,
                    len(routed) / unread.sum(),
                    (passing.max(initial=-1) + 1) / unread.sum(),
                ]
            )
        table.append(100 * np.mean(found, axis=0))
        print_row(job.name, *(f"{figure:.1f}" for figure in table[-1]))
    print_row("all", *(f"{figure:.1f}" for figure in np.mean(table, axis=0)))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.answers", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--suite", choices=SUITES, default="work")
    parser.add_argument("--draws", type=int, default=200, metavar="N", help="for each task (default: 200)")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part named {min(unknown)}")
    try:
        jobs = [Job.of(task) for task in SUITES[options.suite]()]
    except MissingDataError as error:
        sys.exit(str(error))
    for name, show in zip(PARTS, (print_rounds, print_wrong, print_audit, print_routing), strict=True):
        if name in (options.parts or PARTS):
            show(jobs, options.draws)
            print()


if __name__ == "__main__":
    main()

"""What answers gain, by how they came. The data's own labels answer."""

import argparse
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np

from pipelines.datasets import MissingDataError
from pipelines.markdown import print_header, print_row
from pipelines.tasks import SUITES, Task
from tfr_dist import TFR, Review, TFRWarning
from tfr_dist.review.learning import Origin
from tfr_dist.review.state import ReviewState

ROUNDS, ROUND = 5, 20
# Without an origin, the review hands the rows out, and judges how the answers came.
KINDS = {
    "20 suggested": Origin.SUGGESTED,
    "20 of an audit": Origin.AUDIT,
    "20 picked at random": Origin.PICKED,
    "20 picked, all of one class": Origin.PICKED,
    "20 picked, all mistakes": Origin.PICKED,
    "up to 20 of `to_check.csv`, only one class": None,
    "up to 20 of an audit of 100, only mistakes": None,
    "half of all rows, picked at random": Origin.PICKED,
    "half of all mistakes, picked": Origin.PICKED,
}


def afresh(first: Review) -> Review:
    review = copy(first)
    review._begin(first._target)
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
            labels[at] = random.choice([own for own in review._batch.targets.names if own != labels[at]])
        review.answer(dict(zip(rows.tolist(), labels, strict=True)))

    def labels(self, review: Review) -> np.ndarray:
        return review._state.guesses.labels

    def accuracy(self, review: Review) -> float:
        return float(np.mean(self.labels(review) == self.truth))

    def state(self, labels: Mapping[int, Any], origin: Origin) -> ReviewState:
        given = {int(row): str(label) for row, label in labels.items()}
        return ReviewState(self.first._batch, given, dict.fromkeys(given, origin))

    def points(self, state: ReviewState) -> float:
        return 100 * float(np.mean(state.guesses.labels == self.truth))

    def gain(self, rows: Any, origin: Origin) -> float:
        after = self.state({row: self.truth[row] for row in rows}, origin)
        return self.points(after) - self.points(self.first._state)

    def selective_gain(self, kind: str, seed: int) -> float:
        review, names = self.afresh(), np.unique(self.truth)
        if "audit" in kind:
            rows = review.audit(100, seed=seed)["id"].to_numpy()
            rows = rows[self.truth[rows] != self.labels(review)[rows]]
        else:
            rows = review.to_check()["id"].to_numpy()
            rows = rows[self.truth[rows] == names[seed % len(names)]]
        self.answer(review, rows[:ROUND])
        return self.points(review._state) - self.points(self.first._state)

    def gains(self, kind: str, draws: int) -> list[float]:
        if (origin := KINDS[kind]) is None:
            return [self.selective_gain(kind, seed) for seed in range(min(draws, 2))]
        return [self.gain(rows, origin) for rows in self.choices(kind, draws)]

    def choices(self, kind: str, draws: int) -> Iterator[np.ndarray]:
        """Of rows to answer. The large ones vary little, and are drawn once."""
        state, truth = self.first._state, self.truth
        names, counts = np.unique(truth, return_counts=True)
        classes = np.random.default_rng(0).permutation(names[counts >= min(ROUND, counts.max())])
        for seed in range(1 if "half" in kind or "suggested" in kind else draws):
            rows = np.random.default_rng(seed).permutation(len(truth))
            if "suggested" in kind:
                rows = state.to_check
            elif "one class" in kind:
                rows = rows[truth[rows] == classes[seed % len(classes)]]
            elif "mistakes" in kind:
                rows = rows[truth[rows] != state.guesses.labels[rows]]
            yield rows[: len(rows) // 2 if "half" in kind else ROUND]

    def rounds(self, count: int, wrong: int = 0, seed: int = 0) -> Iterator[ReviewState]:
        """After each round of suggested rows, of which `wrong` get another class."""
        state, labels, random = self.first._state, dict[int, Any](), np.random.default_rng(seed)
        for _ in range(count):
            rows = state.to_check[:ROUND]
            labels |= {row: self.truth[row] for row in rows}
            for row in random.choice(rows, wrong, replace=False):
                labels[row] = random.choice([own for own in state.targets.names if own != labels[row]])
            yield (state := self.state(labels, Origin.SUGGESTED))


def print_kinds(suites: Mapping[str, Sequence[Job]], draws: int) -> None:
    print_header("points gained from true answers (in the worst task)", *(f"`{name}`" for name in suites))
    for kind in KINDS:
        gains = [[fmean(job.gains(kind, draws)) for job in jobs] for jobs in suites.values()]
        print_row(kind, *(f"{fmean(own):+.1f} ({min(own):+.1f})" for own in gains))


def print_rounds(name: str, jobs: Sequence[Job], draws: int) -> None:
    runs = [[(job.points(own), own.last_round) for own in job.rounds(2 * ROUNDS)] for job in jobs]
    noisy = [
        job.points([*job.rounds(ROUNDS, ROUND // 10, seed)][-1]) for job in jobs for seed in range(draws)
    ]
    none = fmean(job.points(job.first._state) for job in jobs)
    audits = [
        job.gain(np.random.default_rng(seed).permutation(len(job.truth))[: ROUNDS * ROUND], Origin.AUDIT)
        for job in jobs
        for seed in range(draws)
    ]
    print_header(f"answers on `{name}`", "accuracy")
    print_row("none", f"{none:.1f}")
    print_row("five rounds of 20 suggested rows", f"{fmean(run[ROUNDS - 1][0] for run in runs):.1f}")
    print_row("the same, with one in ten wrong", f"{fmean(noisy):.1f}")
    print_row("an audit of 100", f"{none + fmean(audits):.1f}")
    print()
    print_header("an update says that more answers", "rounds", "points that the next 20 gain")
    for title, pays in (("should still help", True), ("add little", False)):
        gains = [
            after - before
            for run in runs
            for (before, last), (after, _) in pairwise(run)
            if last and last["pays"] == pays
        ]
        print_row(title, str(len(gains)), f"{fmean(gains):.2f}" if gains else "")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.answers", description=__doc__)
    parser.add_argument(
        "--suites",
        nargs="+",
        choices=SUITES,
        default=["work", "wide", "small-source"],
        metavar="SUITE",
        help="rounds of answers are played on the first (default: work wide small-source)",
    )
    parser.add_argument("--draws", type=int, default=5, metavar="N", help="for each task (default: 5)")
    options = parser.parse_args(arguments)
    try:
        suites = {name: [Job.of(task) for task in SUITES[name]()] for name in options.suites}
    except MissingDataError as error:
        sys.exit(str(error))
    print_kinds(suites, options.draws)
    print()
    print_rounds(*next(iter(suites.items())), options.draws)


if __name__ == "__main__":
    main()

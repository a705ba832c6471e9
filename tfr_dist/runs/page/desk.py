"""What all the page's tabs share: the answers, their keys, and the model that learns. It knows no HTTP."""

import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import RLock
from typing import Any

import numpy as np

from tfr_dist.evaluation import wording
from tfr_dist.evaluation.report import Summary
from tfr_dist.labels.base import Targets, to_numbers
from tfr_dist.labels.spelling import meaning
from tfr_dist.numerics.arrays import UNKNOWN
from tfr_dist.review.answers import name_of_person
from tfr_dist.review.batch import LabelledBatch
from tfr_dist.review.explanation import explain
from tfr_dist.review.state import ReviewState
from tfr_dist.runs.claims import Claims
from tfr_dist.runs.folder import CLAIMS
from tfr_dist.runs.reviewed import RunReview

DIGITS, OTHER_KEY = "1234567890", "."
LEADING_DIGIT = re.compile(r"\d(?!,?\d|\.0*[1-9])", re.ASCII)

AUDIT, USEFUL, RECHECK, SHARED = "audit", "useful", "recheck", "shared"
MOST_RIVALS = 3


class Keys:
    """A class keeps its key. Of more than ten, the source's commonest have one, and the rest are typed."""

    def __init__(self, targets: Targets, other: int = UNKNOWN) -> None:
        names = [str(name) for name in targets.outputs]
        rows = np.bincount(targets.labels, minlength=len(targets.names))
        sizes = (rows @ targets.vectors(np.arange(len(rows))))[: len(names)]
        commonest = np.argsort(-sizes, kind="stable")[: len(DIGITS)]
        self._keys: dict[str, str] = {} if other == UNKNOWN else {names[other]: OTHER_KEY}
        # Where 12 is a class, the key 1 must not answer.
        self._is_typed = not np.isnan(to_numbers(np.array(names, object))).any() and not all(
            re.fullmatch(r"-?\d", meaning(name)) for name in names
        )
        self._give([*filter(LEADING_DIGIT.match, names), *(names[at] for at in sorted(commonest))])

    def of(self, names: Sequence[str]) -> list[tuple[str, str | None]]:
        """A new class takes a key that is still free."""
        self._give(names)
        return [(name, self._keys.get(name)) for name in names]

    def _give(self, names: Sequence[str]) -> None:
        """As far as it is free, "0" and "0 stars" get the key 0."""
        if self._is_typed:
            return
        own = [(name, name[0]) for name in sorted(names, key=len) if LEADING_DIGIT.match(name)]
        for name, key in [*own, *((name, key) for name in names for key in DIGITS)]:
            if name not in self._keys and key not in self._keys.values():
                self._keys[name] = key


class Desk:
    """An answer is written at once. The model catches up on another thread, so the next row need not wait."""

    def __init__(self, review: RunReview, person: str | None = None) -> None:
        self._review, self.answers, self.person = review, review._answers, name_of_person(person)
        self._claims = Claims(review._folder.location / CLAIMS, self.person)
        self._claims.release()
        self.lock, self._learner = RLock(), ThreadPoolExecutor(1)
        self._keys = Keys(self.batch.targets, getattr(self.batch.predictor.readout, "other", UNKNOWN))
        review._take_in()
        self._learned = _worked_out(self.state)

    @property
    def batch(self) -> LabelledBatch:
        return self._review._batch

    @property
    def state(self) -> ReviewState:
        """With every answer so far, from any tab or process."""
        with self.lock:
            return self._review._state

    def learn(self) -> None:
        self._learner.submit(self._learn)

    def classes(self) -> list[tuple[str, str | None]]:
        """Or tags, each with its key."""
        return self._keys.of([str(name) for name in self.state.targets.outputs])

    def candidates(self, kind: str, without: Collection[int]) -> list[int]:
        """The rows of that kind, the first to show first."""
        if others := self._claims.of_others():
            without = {*without, *self.answers.rows_at(np.array(others)).tolist()}
        now, learned, log = self.state, self._learned, self.answers
        if kind == RECHECK:
            unchanged = [row for row in learned.doubtful if now.given.get(row) == learned.given.get(row)]
            rows = [
                row for row in unchanged if row not in now.revisited and not log.is_shared(row, self.person)
            ]
        elif kind == SHARED:
            # Suggested rows are the hardest, so those of the audit tell more of the rest.
            asked = [row for row in [*now.sample.drawn, *now.given] if log.is_shared(row, self.person)]
            rows = [row for row in asked if len(log.history[row]) == 1 and not log.seconds.get(row)]
        elif kind == USEFUL:
            found = learned.suggestions(without=without) if without else learned.to_check
            rows = [row for row in found[~now.is_answered[found]] if row not in now.sample.drawn]
        else:
            rows = [*now.sample.waiting(now)]
            if all(row in without for row in rows):
                # One at a time, since the intervals assume the worst of a drawn row without an answer.
                rows = [*self.answers.draw(len(rows) + 1, now, is_planned=False)]
        return [int(row) for row in rows if row not in without]

    def claim(self, row: int) -> bool:
        """False if another person is being shown it."""
        return not self.person or self._claims.take(int(self.batch.places(np.array([row]))[0]))

    def release(self, row: int) -> None:
        if self.person:
            self._claims.release(int(self.batch.places(np.array([row]))[0]))

    def document(self, row: int) -> dict[str, Any]:
        columns = list(self.batch.documents(np.array([row]))[0].items())
        return {"row": row, "id": str(self.batch.ids.iloc[row]), "columns": columns}

    def guess(self, row: int) -> dict[str, Any]:
        """By all the answers but the row's own. A number is one that the source could have."""
        learned = self._learned
        guess = learned.held_out[[row]]
        label, values, names = str(guess.brief(guess.values)[0]), guess.values, list(map(str, guess.outputs))
        if (snapped := self.batch.targets.snapped(label)) != label:
            label, values = snapped, np.array([float(snapped)])
        likeliest = [names[at] for at in np.argsort(-guess.expected()[0, : len(names)], kind="stable")]
        tags = [names[at] for at in np.flatnonzero(values[0])] if values.ndim == 2 else []
        is_supported = bool(wording.figure(learned.estimates["accuracy"]))
        return {
            "guess": label,
            "confidence": float(guess.chance_of(values)[0]) if is_supported else None,
            "tags": tags,
            "rivals": [name for name in likeliest if name not in (label, *tags)][:MOST_RIVALS],
            "answer": self.answers.labels.get(row),
            "opinions": learned.votes.said(row, names) if learned.votes else [],
        }

    def reasons(self, row: int) -> dict[str, Any]:
        found = explain(self._learned, row, held_out=True)
        nearest = [near | {"label": str(near["label"])} for near in found["nearest"]]
        return {"nearest": nearest, "sides": wording.sides(found)}

    def progress(self) -> dict[str, Any]:
        """Waits until the model has learned from every answer so far."""
        state, precision = self._learner.submit(self._learn).result(), self.answers.precision
        estimates, audit, guesses = state.estimates, state.audit_summary, state.guesses
        shares = estimates.get("shares", {})
        figures = [
            (name, wording.figure(shares[name]))
            for name in wording.largest_first(guesses.shares(guesses.values), shares)
        ]
        opinions = [
            (f"Right in {name}", wording.figure(own["accuracy"]))
            for name, own in estimates.get("opinions", {}).items()
        ]
        return {
            "rows": state.batch.size,
            "answers": int(np.sum(state.own_answers != UNKNOWN)),
            "doubtful": len(state.doubtful),
            "audited": audit["rows"],
            "accuracy": estimates["accuracy"],
            "right": wording.right(self.batch.targets.task, getattr(guesses, "tolerance", None)),
            "basis": wording.basis(audit, estimates["accuracy"], "answer ten audit rows"),
            "measures": wording.measures(estimates) + [own for own in opinions if own[1]],
            "shares": [(name, figure) for name, figure in figures if figure],
            "routing": "" if precision is None else wording.routing(state.routing(precision).summary()),
            "team": wording.team(self._team()),
            "payoff": wording.payoff({"learns": state.learns, "last_round": state.last_round}),
        }

    def save(self) -> Summary:
        with self.lock:
            return self._review.update()

    def close(self) -> None:
        self._learner.shutdown(cancel_futures=True)
        self._claims.release()

    def _team(self) -> dict[str, Any] | None:
        with self.lock:
            return self.answers.team().get("reviewers")

    def _learn(self) -> ReviewState:
        self._learned = _worked_out(self.state)
        return self._learned


def _worked_out(state: ReviewState) -> ReviewState:
    """It keeps what it has computed."""
    _ = state.to_check, state.doubtful, state.estimates, state.last_round
    return state

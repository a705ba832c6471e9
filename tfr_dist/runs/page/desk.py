"""What the page shows next, and what it does with each key. It knows nothing of HTTP."""

from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle
from threading import Lock
from typing import Any

import numpy as np

from tfr_dist.data.checked import Speller
from tfr_dist.errors import InputError
from tfr_dist.evaluation import wording
from tfr_dist.evaluation.report import Summary
from tfr_dist.numerics.arrays import UNKNOWN
from tfr_dist.review.explanation import explain
from tfr_dist.review.origins import Origin
from tfr_dist.review.standing import Standing
from tfr_dist.runs.reviewed import RunReview

AUDIT, USEFUL, RECHECK = "audit", "useful", "recheck"
# The kinds of row that take turns.
MIXES = {
    "both": (AUDIT, USEFUL) * 4 + (RECHECK,),
    AUDIT: (AUDIT,),
    USEFUL: (USEFUL,) * 8 + (RECHECK,),
    RECHECK: (RECHECK,),
}
DRAWN_AT_ONCE = 10
MOST_GUESSES = 10


class Desk:
    """An answer is written at once. The model catches up on another thread, so the next row need not wait."""

    def __init__(self, review: RunReview) -> None:
        self._review, self._start, self._answers = review, review._start, review._answers
        self._lock, self._learner = Lock(), ThreadPoolExecutor(1)
        self._mix, self._turns = "both", cycle(MIXES["both"])
        self._skipped: set[int] = set()
        self._done: list[
            tuple[int, str, bool, str | None]
        ] = []  # a row, its kind, whether it was skipped, and its answer before
        self._shown: tuple[int, str] | None = None
        review._take_in([])
        self._learned = _worked_out(review._standing)
        self._learning: Future[None] | None = None

    def state(self) -> dict[str, Any]:
        with self._lock:
            self._shown = self._shown or self._next()
            return {
                "task": self._start.targets.task,
                "classes": [str(name) for name in self._review._standing.targets.outputs],
                "mix": self._mix,
                "can_undo": bool(self._done),
                "row": self._row(),
            }

    def answer(self, row: int, label: object, confirmed: Collection[object] = ()) -> None:
        """A label of None skips the row. A new one that may be a slip is queried, unless `confirmed`."""
        with self._lock:
            if self._shown is None or self._shown[0] != row:
                raise InputError("That document was dealt with in another tab. Here is the next one.")
            before = self._answers.labels.get(row)
            if label is None:
                self._skipped.add(row)
            elif not isinstance(label, str | list) or not str(label).strip():
                raise InputError("That is no label.")
            else:
                self._answers.give(
                    {row: Speller(self._review._standing.targets, confirmed).spell(label, "You gave")},
                    how=Origin.AUDIT if self._shown[1] == AUDIT else Origin.SUGGESTED,
                )
            self._done.append((*self._shown, label is None, before))
            self._shown, self._learning = None, self._learner.submit(self._learn)

    def undo(self) -> None:
        with self._lock:
            if not self._done:
                return
            row, _, was_skipped, before = self._done[-1]
            if was_skipped:
                self._skipped.discard(row)
            else:
                self._answers.restore(row, before)
            self._shown, self._learning = self._done.pop()[:2], self._learner.submit(self._learn)

    def choose(self, mix: str) -> None:
        if mix not in MIXES:
            raise InputError(f"The mix must be one of {', '.join(MIXES)}.")
        with self._lock:
            self._mix, self._turns, self._shown = mix, cycle(MIXES[mix]), None

    def progress(self) -> dict[str, Any]:
        """Waits until the model has learned from every answer so far."""
        if self._learning:
            self._learning.result()
        standing, precision = self._learned, self._answers.precision
        return {
            "rows": len(standing.answers),
            "answers": int(np.sum(standing.own_answers != UNKNOWN)),
            "doubtful": len(standing.doubtful),
            "audit": standing.audit_summary,
            "accuracy": standing.estimates["accuracy"],
            "right": wording.right(self._start.targets.task, getattr(standing.guesses, "tolerance", None)),
            "measures": wording.measures(standing.estimates),
            "shares": list(standing.estimates.get("shares", {}).items()),
            "last_round": standing.last_round,
            "routing": None if precision is None else standing.routing(precision).summary(),
        }

    def why(self, row: int) -> dict[str, Any]:
        if self._shown is None or self._shown[0] != row or self._shown[1] == AUDIT:
            raise InputError("An audit row is answered without sight of the model's reasons.")
        found = explain(self._learned, row, held_out=True)
        nearest = [near | {"label": str(near["label"])} for near in found["nearest"]]
        return {"nearest": nearest, "sides": wording.sides(found)}

    def save(self) -> Summary:
        with self._lock:
            return self._review.update()

    def close(self) -> None:
        self._learner.shutdown(cancel_futures=True)

    def _learn(self) -> None:
        with self._lock:
            standing = self._review._standing
        self._learned = _worked_out(standing)

    def _next(self) -> tuple[int, str] | None:
        for _ in MIXES[self._mix]:
            kind = next(self._turns)
            if rows := [int(row) for row in self._candidates(kind) if row not in self._skipped]:
                return rows[0], kind
        return None

    def _candidates(self, kind: str) -> Any:
        now, learned = self._review._standing, self._learned
        if kind == RECHECK:
            unchanged = [row for row in learned.doubtful if now.given.get(row) == learned.given.get(row)]
            return [row for row in unchanged if row not in now.revisited]
        if kind == USEFUL:
            rows = learned.suggestions(without=self._skipped) if self._skipped else learned.to_check
            return rows[~now.is_answered[rows] & ~np.isin(rows, [*now.sample.drawn])]
        waiting = [row for row in now.sample.waiting(now) if row not in self._skipped]
        return waiting or self._answers.draw(len(self._skipped) + DRAWN_AT_ONCE, now, is_planned=False)

    def _row(self) -> dict[str, Any] | None:
        if self._shown is None:
            return None
        (row, kind), start = self._shown, self._start
        shown = {
            "row": row,
            "kind": kind,
            "id": str(start.ids.iloc[row]),
            "columns": list(start.documents(np.array([row]))[0].items()),
        }
        if kind == AUDIT:
            return shown
        guess = self._learned.held_out[[row]]
        chances, names = guess.expected()[0], list(map(str, guess.outputs))
        return shown | {
            "guess": str(guess.brief(guess.values)[0]),
            "confidence": float(guess.confidence[0]),
            "tags": [names[at] for at in np.flatnonzero(guess.values[0])] if guess.values.ndim == 2 else [],
            "likeliest": [
                names[at] for at in np.argsort(-chances[: len(names)], kind="stable")[:MOST_GUESSES]
            ],
            "answer": self._answers.labels.get(row),
        }


def _worked_out(standing: Standing) -> Standing:
    """It keeps what it has computed."""
    _ = standing.to_check, standing.doubtful, standing.estimates, standing.last_round
    return standing

"""One tab of the page: the row that it shows, what it has skipped, and what it can undo."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice
from typing import Any

from tfr_dist.errors import InputError
from tfr_dist.labels.reading import Speller
from tfr_dist.labels.tags import NO_TAGS
from tfr_dist.review.learning import ANSWERS_A_GAP, Origin
from tfr_dist.runs.page.desk import AUDIT, RECHECK, SHARED, USEFUL, Desk

SKIPPED = "skipped"
# The kinds of row that take turns.
MIXES = {
    "both": (AUDIT, USEFUL) * 4 + (RECHECK,),
    AUDIT: (AUDIT,),
    SKIPPED: (SKIPPED,),
    USEFUL: (USEFUL,) * 8 + (RECHECK,),
    RECHECK: (RECHECK,),
}
# A second look keeps the origin of the first.
ORIGINS = {AUDIT: Origin.AUDIT, USEFUL: Origin.SUGGESTED, RECHECK: None, SHARED: None}
# A skipped audit row returns after so many others, and twice as many for each further skip.
FIRST_WAIT = 10
RECENT_TURNS = 20
SHARED_EVERY = 10  # turns, for a person with a name

Held = tuple[str, Origin] | None  # a row's answer


@dataclass(frozen=True)
class Turn:
    row: int
    kind: str
    before: Held
    after: Held = None  # None if it was skipped
    is_second: bool = False  # it stands beside another person's answer


class Tab:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._mix, self._kinds = desk, "both", cycle(MIXES["both"])
        self._shown: Turn | None = None
        self._done: list[Turn] = []

    def state(self) -> dict[str, Any]:
        desk = self._desk
        with desk.lock:
            classes = desk.classes()
            if self._shown is None or self._held(self._shown.row) != self._shown.before:
                self._put_away()
                self._shown = self._next()
            desk.learn()
            return {
                "task": desk.batch.targets.task,
                "classes": classes,
                "mix": self._mix,
                "row": self._shown and self._row(self._shown),
                "last": self._last(self._done[-1]) if self._done else None,
            }

    def answer(self, row: int, label: object, confirmed: Collection[object] = ()) -> None:
        """A label of None skips the row. A new one that may be a slip is queried, unless `confirmed`."""
        desk = self._desk
        with desk.lock:
            targets, turn = desk.state.targets, self._shown
            # Another person's answer meanwhile is no reason to lose this one.
            is_late = turn and self._held(row) != turn.before and desk.answers.person_of(row) == desk.person
            if turn is None or turn.row != row or is_late:
                raise InputError("That document has been dealt with already, perhaps in another tab.")
            if label is not None:
                if not isinstance(label, str | list) or not str(label).strip():
                    raise InputError("That is no label.")
                spelled = Speller(targets, confirmed).spell(label, "You gave")
                log, how = desk.answers, self._origin(turn.kind)
                count = len(log.seconds.get(row, ()))
                log.give({row: spelled}, how=how, person=desk.person, is_blind=turn.kind != RECHECK)
                is_second = len(log.seconds.get(row, ())) > count
                turn = replace(turn, after=(spelled, log.origins[row]), is_second=is_second)
            self._done.append(turn)
            self._put_away()

    def undo(self) -> None:
        desk = self._desk
        with desk.lock:
            if not self._done:
                return
            desk.answers.refresh()
            turn = self._done[-1]
            if turn.after and self._held(turn.row) != turn.after and not turn.is_second:
                self._done.pop()
                raise InputError("That answer has since been changed elsewhere, so it was not undone.")
            if turn.after:
                desk.answers.restore(turn.row, turn.before and turn.before[0], desk.person)
            self._put_away()
            self._shown = Turn(turn.row, self._done.pop().kind, self._held(turn.row))
            desk.claim(turn.row)

    def choose(self, mix: str) -> None:
        if mix not in MIXES:
            raise InputError(f"The mix must be one of {', '.join(MIXES)}.")
        with self._desk.lock:
            self._mix, self._kinds = mix, cycle(MIXES[mix])
            self._put_away()

    def why(self, row: int) -> dict[str, Any]:
        if (turn := self._shown) is None or turn.row != row or turn.kind in (AUDIT, SHARED):
            raise InputError("An audit row is answered without sight of the model's reasons.")
        return self._desk.reasons(row)

    def _put_away(self) -> None:
        if self._shown:
            self._desk.release(self._shown.row)
        self._shown = None

    def _origin(self, kind: str) -> Origin | None:
        """Someone who skips many suggestions is picking among them. One skip is no sign of that."""
        skipped = [turn.after is None for turn in self._done if turn.kind == USEFUL][-RECENT_TURNS:]
        is_picking = ANSWERS_A_GAP * (sum(skipped) - 1) > len(skipped) - sum(skipped)
        return Origin.PICKED if kind == USEFUL and is_picking else ORIGINS[kind]

    def _held(self, row: int) -> Held:
        answers = self._desk.answers
        return (answers.labels[row], answers.origins[row]) if row in answers.labels else None

    def _skips(self, kind: str) -> dict[int, list[int]]:
        """By row, how many turns ago each skip was. The row skipped last comes last."""
        ages: dict[int, list[int]] = {}
        for at, turn in enumerate(self._done, 1):
            if turn.kind == kind and turn.after is None:
                ages[turn.row] = [*ages.pop(turn.row, ()), len(self._done) - at]
        return ages

    def _candidates(self, kind: str) -> list[int]:
        if kind == SKIPPED:
            now = self._desk.state
            waiting = set(now.sample.waiting(now))
            return [row for row in self._skips(AUDIT) if row in waiting]
        aside = {
            row
            for row, ages in self._skips(kind).items()
            if kind != AUDIT or ages[-1] < FIRST_WAIT * 2 ** (len(ages) - 1)
        }
        return self._desk.candidates(kind, aside)

    def _next(self) -> Turn | None:
        """When nothing else is left, skipped audit rows need not wait."""
        mix = MIXES[self._mix]
        is_due = bool(self._desk.person) and len(self._done) % SHARED_EVERY == SHARED_EVERY - 1
        for kind in chain([SHARED] * is_due, islice(self._kinds, len(mix)), [SKIPPED] * (AUDIT in mix)):
            if (row := next(filter(self._desk.claim, self._candidates(kind)), None)) is not None:
                return Turn(row, AUDIT if kind == SKIPPED else kind, self._held(row))
        return None

    def _row(self, turn: Turn) -> dict[str, Any]:
        """An audit row shows neither the model's guess nor an answer that came in a file."""
        shown = self._desk.document(turn.row) | {"kind": turn.kind}
        if turn.kind in (AUDIT, SHARED):
            return shown | {"was_skipped": turn.row in self._skips(AUDIT)}
        return shown | self._desk.guess(turn.row)

    def _last(self, turn: Turn) -> dict[str, Any]:
        return self._desk.document(turn.row) | {"answer": turn.after and (turn.after[0] or NO_TAGS)}

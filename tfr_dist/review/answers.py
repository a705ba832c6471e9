"""All that the user has said of the target, as a log that only grows."""

import json
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import chain
from typing import Any

import numpy as np

from tfr_dist.errors import InputError
from tfr_dist.evaluation.audit import share_of
from tfr_dist.numerics.arrays import Array
from tfr_dist.review.learning import Learning, Origin, answered_top
from tfr_dist.review.opinions import Opinions, by_name
from tfr_dist.review.sample import Sample
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.records import digest

SECOND_LOOKS = "to_recheck"
# Of the files that a folder of version 2 names, those whose rows were answered one at a time.
ASKED_FOR = ("", "to_check.csv", "to_recheck.csv", "review/answers.csv")
# A batch may hold this share of rows that we never handed out, and still be the reply to those that we did.
STRAY_SHARE = 0.1
# With more such rows than this, it is no correction either, but labels from elsewhere.
MOST_CORRECTIONS = 20
LONGEST_NAME = 60


def name_of_person(person: object) -> str | None:
    if person is None:
        return None
    if not (isinstance(person, str) and 0 < len(person.strip()) <= LONGEST_NAME and person.isprintable()):
        raise InputError(f"`person` must be a name of up to {LONGEST_NAME} letters, not {person!r}.")
    return person.strip()


@dataclass(frozen=True)
class Entry:
    origin: str = ""  # the file that the answers were read from, if any
    answers: Sequence[tuple[int, str | None]] = ()  # a row's position and written label; None takes it back
    drawn: Sequence[int] = ()  # rows added to the audit's random sample
    precision: float | None = None  # asked for from now on
    out_format: str | None = None  # likewise
    how: Origin | None = Origin.PICKED  # the answers came. A folder of version 2 does not say
    is_planned: bool = False  # the user has set out to answer the sample as far as it is now drawn
    suggested: Sequence[int] = ()  # a list of rows handed out as worth checking
    sheet: str = ""  # which of our sheets the file is a copy of, and of which edition
    digests: Sequence[str] = ()  # of each answer's document
    person: str | None = None  # who gave the answers
    is_disputed: bool = False  # other answers contradict these, so they do not count
    is_blind: bool = False  # given without sight of any other answer, and so replacing none that we asked for
    is_undo: bool = False  # these answers are earlier ones, put back
    opinions_of: str = ""  # the name under which these opinions go. With none, its earlier ones are withdrawn
    opinions: Sequence[tuple[int, str]] = ()  # by row, as answers are. A blank is a reply that named no class

    def moved(self, positions: Callable[[Array], Array]) -> "Entry":
        """With each row at another position."""

        def rows(own: Sequence[int]) -> list[int]:
            return list(positions(np.array(own, int)).tolist())

        answers, opinions = (
            list(zip(rows([row for row, _ in own]), (label for _, label in own), strict=True))
            for own in (self.answers, self.opinions)
        )
        drawn, suggested = rows(self.drawn), rows(self.suggested)
        return replace(self, answers=answers, opinions=opinions, drawn=drawn, suggested=suggested)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Answer:
    label: str | None  # None once withdrawn
    how: Origin = Origin.PICKED
    file: str = ""
    digest: str = ""
    person: str | None = None
    is_confirmed: bool = False  # at a second look


@dataclass
class Answers:
    """In a folder, each entry is a file that appears whole or not at all, so no lock is needed."""

    size: int  # of the target
    folder: Location | None = None
    precision: float | None = None
    out_format: str | None = None
    digests_of: Callable[[Array], list[str]] = lambda _: []
    # The folder names a row by its place in the target, and all the rest by its position in the batch.
    places_of: Callable[[Array], Array] = lambda rows: rows
    rows_at: Callable[[Array], Array] = lambda places: places
    labels: dict[int, str] = field(default_factory=dict)  # by row, the newest last
    origins: dict[int, Origin] = field(default_factory=dict)  # of those labels
    revisited: set[int] = field(default_factory=set)
    withdrawn: set[int] = field(default_factory=set)  # rows for which the fit's own answer counts no more
    history: dict[int, list[Answer]] = field(default_factory=dict)  # without those that were undone
    seconds: dict[int, list[Answer]] = field(default_factory=dict)  # blind, to rows that had an answer
    sample: Sample = field(default_factory=Sample)
    suggested: set[int] = field(default_factory=set)
    opinions: list[Opinions] = field(default_factory=list)
    entries: list[tuple[int, Entry]] = field(default_factory=list)  # with their numbers
    edition: int = 0  # the highest of those
    # By row, and by how long its history then was.
    _disputes: dict[tuple[int, int], list[Answer]] = field(default_factory=dict)
    _files: dict[str, tuple[int, Entry]] = field(default_factory=dict)

    def refresh(self) -> bool:
        """Reads the entries that another process has added, and says whether there were any."""
        if self.folder is None:
            return False
        new = [
            name
            for name in self.folder.names()
            if name.endswith(".json") and name[0] != "." and name not in self._files
        ]
        for name in new:
            try:
                stored = {"how": None} | json.loads((self.folder / name).read_bytes())
                entry = Entry(**{own.name: stored[own.name] for own in fields(Entry) if own.name in stored})
                self._check(entry)
                numbered = int(name[:8]) if name[:8].isdigit() else self.edition, entry.moved(self.rows_at)
                self._take(*numbered)
            except InputError:  # it is not the entry that is damaged
                raise
            except (ValueError, TypeError) as error:
                raise InputError(
                    f"{self.folder / name} is damaged. It holds one batch of answers: fix it, or remove it "
                    "and give those again."
                ) from error
            self._files[name] = numbered
        if new and (names := sorted(self._files)) != list(self._files):
            self._take_again(names)
        return bool(new)

    def _take_again(self, names: Sequence[str]) -> None:
        """Two processes wrote at once. All must come to the same answers, so the names set the order."""
        settings = self.precision, self.out_format, self.digests_of, self.places_of, self.rows_at
        again = Answers(self.size, self.folder, *settings)
        again._files = {name: self._files[name] for name in names}
        for numbered in again._files.values():
            again._take(*numbered)
        vars(self).update(vars(again))

    def add(self, entry: Entry) -> None:
        self.refresh()
        if entry.answers:
            entry = replace(entry, digests=self.digests_of(np.array([row for row, _ in entry.answers])))
        if self.folder is not None:
            name = f"{self.edition + 1:08}-{uuid.uuid4().hex[:8]}.json"
            stored = asdict(entry.moved(self.places_of))
            (self.folder / name).write_bytes(json.dumps(stored).encode(), durable=True)
            self._files[name] = self.edition + 1, entry
        self._take(self.edition + 1, entry)

    def give(
        self,
        labels: Mapping[int, str | None],
        origin: str = "",
        how: Origin | None = None,
        *,
        sheet: str = "",
        person: str | None = None,
        is_disputed: bool = False,
        is_blind: bool = False,
    ) -> None:
        """A row that has an answer keeps that one's origin, unless it is now answered as an audit."""
        if answers := [(int(row), label) for row, label in labels.items()]:
            how = how or Origin.PICKED
            entry = Entry(origin, answers, how=how, sheet=sheet, person=person)
            self.add(replace(entry, is_disputed=is_disputed, is_blind=is_blind))

    def hear(self, opinions: Opinions) -> None:
        """Those that it has heard before are not logged again."""
        self.refresh()
        known = own.labels if (own := by_name(self.opinions).get(opinions.name)) else {}
        news = [(int(row), label) for row, label in opinions.labels.items() if known.get(row) != label]
        if news or (known and not opinions.labels):
            how = Origin.SUGGESTED if opinions.is_asked else Origin.PICKED
            self.add(Entry(how=how, opinions_of=opinions.name, opinions=news))

    def restore(self, row: int, label: str | None, person: str | None = None) -> None:
        """Undoes the row's newest answer. The one before, which had this label, is back as it was."""
        self.add(Entry(answers=[(int(row), label)], is_undo=True, person=person))

    def person_of(self, row: int) -> str | None:
        return self.history[row][-1].person if row in self.labels else None

    def is_shared(self, row: int, person: str | None) -> bool:
        """Whether its answer is another person's."""
        return self.person_of(row) not in (None, person)

    def persons_column(self, rows: Array) -> dict[str, list[str | None]]:
        persons = list(map(self.person_of, rows.tolist()))
        return {"person": persons} if any(persons) else {}

    def team(self) -> dict[str, Any]:
        """The summary's entry on who has answered, and on how often two of them agree."""
        every = [*(self.history[row][-1] for row in self.labels), *chain(*self.seconds.values())]
        if not (counts := Counter(own.person for own in every if own.person)):
            return {}
        pairs = [(self.history[row][0], own[0]) for row, own in self.seconds.items() if own]
        alike = [one.label == other.label for one, other in pairs if one.person != other.person]
        found = {"answers": dict(counts), "shared": len(alike), "agreement": share_of(sum(alike), len(alike))}
        return {"reviewers": found}

    def suggest(self, rows: Array) -> None:
        if len(rows) and rows.tolist() not in self._lists:
            self.add(Entry(suggested=rows.tolist()))

    @property
    def _lists(self) -> list[Sequence[int]]:
        return [entry.suggested for _, entry in self.entries if entry.suggested]

    @property
    def drawn(self) -> Set[int]:
        return self.sample.drawn.keys()

    def draw(
        self, count: int, learning: Learning, seed: int | None = None, *, is_planned: bool = True
    ) -> Array:
        """The sample's first `count` waiting rows. It grows as far as need be, and never loses a row."""
        self.refresh()
        if rows := self.sample.further(count, learning, self._seed(learning) if seed is None else seed):
            self.add(Entry(drawn=rows, is_planned=is_planned))
        return self.sample.waiting(learning)[:count]

    def _seed(self, learning: Learning) -> int:
        """No label enters it. Answered rows do, or a fit that was given an audit would draw it again."""
        known = sorted(self.drawn) or np.flatnonzero(learning.is_answered).tolist()
        ends = np.flatnonzero(learning.batch.is_own)[[0, -1]]
        return int(digest(learning.batch.digests_of(ends), self.size, known), 16)

    def as_of(self, edition: int) -> "Answers":
        earlier = Answers(self.size)
        for number, entry in self.entries:
            if number <= edition:
                earlier._take(number, entry)
        return earlier

    def origins_of(self, rows: Collection[int], to_check: Array) -> dict[int, Origin]:
        """For a batch that does not say how it came. `to_check` is what we suggest now."""
        offered = self.suggested | {*to_check.tolist()}
        if self._strays({*rows} - offered) > STRAY_SHARE * len(rows):
            return dict.fromkeys(rows, Origin.PICKED)
        answered, lists = {*self.labels, *rows}, [*map(np.array, self._lists), to_check]
        in_turn = {row for own in lists for row in answered_top(own, answered).tolist()}
        is_all_suggested = offered.issuperset(rows) and not self.drawn >= {*rows}
        return {
            row: Origin.AUDIT
            if row in self.drawn and not is_all_suggested
            else (Origin.SUGGESTED if row in in_turn else Origin.PICKED)
            for row in rows
        }

    def protected_from(self, labels: Mapping[int, str | None]) -> set[int]:
        """Answers that we asked for are taken as true, so labels in bulk must not inherit their origin."""
        if self._strays(labels) <= MOST_CORRECTIONS:
            return set()
        return {
            row
            for row, label in labels.items()
            if self._was_asked(row) and label not in (None, self.labels[row])
        }

    def _was_asked(self, row: int) -> bool:
        return self.origins.get(row, Origin.PICKED) != Origin.PICKED

    def _strays(self, rows: Collection[int]) -> int:
        return sum(not (row in self.drawn or row in self.suggested or self._was_asked(row)) for row in rows)

    @property
    def conflicts(self) -> dict[int, list[Answer]]:
        """By row, the answers that do not count until a further one settles it."""
        return {
            row: held
            for (row, count), held in self._disputes.items()
            if count == len(self.history.get(row, ()))
        }

    def _check(self, entry: Entry) -> None:
        if not all(isinstance(label, str | None) for _, label in [*entry.answers, *entry.opinions]):
            raise ValueError("a label is not text")
        rows = [*dict(entry.answers), *dict(entry.opinions), *entry.drawn, *entry.suggested]
        if not all(0 <= row < self.size for row in rows):
            raise ValueError("a row is not in the target")

    def _take(self, number: int, entry: Entry) -> None:
        for (row, label), own in zip(entry.answers, entry.digests or [""] * len(entry.answers), strict=True):
            how = Origin(entry.how or (Origin.AUDIT if row in self.drawn else Origin.PICKED))
            answer, past = Answer(label, how, entry.origin, own, entry.person), self.history.get(row, [])
            if entry.is_disputed:
                self._disputes.setdefault((row, len(past)), []).append(answer)
            elif entry.is_blind and row in self.labels and (self._was_asked(row) or how != Origin.AUDIT):
                self.seconds.setdefault(row, []).append(answer)
                if label != self.labels[row]:
                    self._disputes.setdefault((row, len(past)), []).append(answer)
            elif entry.is_undo and self.seconds.get(row) and self._undo_shared(row, entry.person):
                continue
            elif entry.is_undo:
                alike = [at for at, earlier in enumerate(past[:-1]) if earlier.label == label]
                self._settle(row, past[: alike[-1] + 1] if alike else [answer] * (label is not None))
            else:
                self._settle(row, [*past, self._following(row, answer, entry)])
                if label is None and entry.origin:
                    self.withdrawn.add(row)
        # Version 2 does not say whether a draw was planned, but its page first drew ten rows to answer.
        was_asked_for = entry.how is None and sum(row not in self.labels for row in entry.drawn) > 10
        self.sample.extend(entry.drawn, entry.is_planned or was_asked_for)
        # Version 2 did not ask again for a drawn row that had its answer, but counted that one.
        for row in self.labels.keys() & entry.drawn if entry.how is None else ():
            if (answer := self.history[row][-1]).file in ASKED_FOR:
                self._settle(row, [replace(answer, how=Origin.AUDIT)])
        if entry.opinions_of:
            heard = Opinions(entry.opinions_of, dict(entry.opinions), entry.how == Origin.SUGGESTED)
            if not heard.is_asked:
                self.sample.note_opinions(heard.labels, self.size, len(self.opinions))
            self.opinions.append(heard)
        self.suggested.update(entry.suggested)
        self.precision = entry.precision or self.precision
        self.out_format = entry.out_format or self.out_format
        self.entries.append((number, entry))
        self.edition = max(self.edition, number)

    def _undo_shared(self, row: int, person: str | None) -> bool:
        """Either person's answer goes, and the other's stays. False if it is a later one that is undone."""
        past, seconds = self.history[row], self.seconds[row]
        own = [answer for answer in seconds if answer.person == person]
        if len(past) > 1 and (past[-1].person == person or not own):
            return False
        seconds.remove(gone := own[-1] if own else seconds[0])
        if not own:
            self._settle(row, [replace(gone, how=past[0].how)])
        held = self._disputes.pop((row, len(past)), [])
        if held := [answer for answer in held if answer is not gone and answer.label != self.labels.get(row)]:
            self._disputes[row, len(past)] = held
        return True

    def _following(self, row: int, answer: Answer, entry: Entry) -> Answer:
        if row not in self.labels:
            return answer
        # Any other file only repeats it.
        looks_again = not entry.origin or (entry.sheet or entry.origin).startswith(SECOND_LOOKS)
        return replace(
            answer,
            how=answer.how if answer.how == Origin.AUDIT else self.origins[row],
            person=answer.person or (self.person_of(row) if answer.label == self.labels[row] else None),
            is_confirmed=answer.label == self.labels[row] and (looks_again or row in self.revisited),
        )

    def _settle(self, row: int, history: list[Answer]) -> None:
        now = history[-1] if history else Answer(None, self.origins.get(row, Origin.PICKED))
        self.history[row] = history
        if now.label != self.labels.get(row):
            self.labels.pop(row, None)
        if now.label is None:
            self.origins.pop(row, None)
        else:
            self.labels[row], self.origins[row] = now.label, now.how
        (self.revisited.add if now.is_confirmed else self.revisited.discard)(row)
        self.sample.note(row, now.label, now.how)

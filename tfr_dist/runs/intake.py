"""From sheets and files to the log: which cells are news, how they came, and which contradict each other."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tfr_dist.labels.base import Targets
from tfr_dist.labels.reading import add_answers
from tfr_dist.review.answers import Answer, Answers
from tfr_dist.review.batch import LabelledBatch
from tfr_dist.review.learning import Origin, answered_top
from tfr_dist.review.state import ReviewState
from tfr_dist.review.target import Target
from tfr_dist.runs.folder import ANSWERS, AUDIT, CONFLICTS, TO_CHECK, TO_RECHECK
from tfr_dist.runs.jobs import ReadOptions
from tfr_dist.runs.outputs import Written, forms_of, kind_of
from tfr_dist.runs.sheets import Cell, Sheet
from tfr_dist.runtime.paths import Location

SHEETS = (ANSWERS, TO_CHECK, TO_RECHECK, AUDIT, CONFLICTS)
QUESTIONS = tuple(map(kind_of, SHEETS[1:]))
# These show a row's answer. Any other file would replace a named person's unseen.
WITH_ANSWERS = tuple(map(kind_of, (ANSWERS, TO_RECHECK, CONFLICTS)))


class Said(NamedTuple):
    """What one cell says of a row."""

    label: str | None  # None if the row has gone from the list of answers
    sheet: str  # the same for every copy of one edition of our sheets; for any other file, its name
    how: Origin = Origin.PICKED


@dataclass
class Intake:
    """A cell counts once, or a sheet that is read again would undo every later correction."""

    target: Target
    log: Answers
    written: Written
    new_classes: Collection[object]
    _listed: dict[int, dict[int, str]] = field(default_factory=dict)  # by edition

    @property
    def batch(self) -> LabelledBatch:
        return self.target.batch

    def take(self, run: Location, sheets: Sequence[str], files: Sequence[str], reading: ReadOptions) -> int:
        """All are read before any is taken. Returns how many answers in `files` have been replaced since."""
        ours = {
            run / form: (form, name) for name in sheets for form in forms_of(name) if (run / form).exists()
        }
        theirs = {Location.of(file): file for file in files if Location.of(file) not in ours}
        plain = ReadOptions(encoding=reading.target_encoding or reading.encoding)
        read = [(*own, Sheet.read(place.url, plain, may_be_blank=True)) for place, own in ours.items()]
        read += [(str(place), "", Sheet.read(file, reading)) for place, file in theirs.items()]
        for _, _, sheet in read:
            sheet.admit_to(self.target)
        said, targets = {}, ReviewState.of(self.batch, self.log).targets
        for file, name, sheet in read:
            said[file] = self._spelled(file, name, sheet, targets)
            targets = targets.including(own.label for own in said[file].values() if own.label is not None)
        self._give(said)
        now, conflicts = self._now(), self.log.conflicts
        given = (pair for place in theirs for pair in said[str(place)].items())
        return sum(now.get(row) != own.label and row not in conflicts for row, own in given)

    def _spelled(self, file: str, name: str, sheet: Sheet, targets: Targets) -> dict[int, Said]:
        """`name` is that of our sheet, if the file lies in its place."""
        cells, kind = sheet.cells_of(self.batch), kind_of(name)
        editions = [own.edition for own in sheet.stamps if own and own.kind == kind]
        edition = max(editions, default=self.written.edition)
        # That of any row which the user has added.
        usual = f"{kind}-{edition}" if editions or name == ANSWERS else name or file
        sources = [f"{cell.stamp.kind}-{cell.stamp.edition}" if cell.stamp else usual for cell in cells]
        # What has been said before was queried then.
        known = [
            *self.written.answers.values(),
            *(own.label for held in self._conflicts.values() for own in held),
        ]
        for source in dict.fromkeys(sources):
            known += [*(label for _, label in self._heard[source]), *self._listed_in(source).values()]
        targets = targets.including(sorted({label for label in known if label is not None}))
        pairs = [(cell.place, cell.label) for cell in cells]
        labels = add_answers({}, self.batch.ids, targets, pairs, sheet.name, self.new_classes)
        said = {
            cell.place.row: Said(labels[cell.place.row], source, self._origin(cell, name, bool(editions)))
            for cell, source in zip(cells, sources, strict=True)
        }
        if not (name or any(sheet.stamps)):
            # It may still be the reply to one of our sheets, cut down to its ids and labels.
            origins = self.log.origins_of(said, ReviewState.of(self.batch, self.log).to_check)
            return {row: own._replace(how=origins[row]) for row, own in said.items()}
        if name != ANSWERS:
            return self._in_turn(said)
        now = self._now()
        gone = [row for row, label in self._listed_in(usual).items() if now.get(row) == label]
        return {row: Said(None, usual) for row in gone if row not in said} | said

    def _in_turn(self, said: dict[int, Said]) -> dict[int, Said]:
        """Suggested rows that were answered among many gaps count as picked.

        The list is worked out again, since the sheet may have been sorted, or have lost its blank rows.
        """
        answered = {*self.log.labels, *said}
        for sheet in {own.sheet for own in said.values() if own.how == Origin.SUGGESTED}:
            number = sheet.partition("-")[2]
            edition = int(number) if number.isdecimal() else self.written.edition
            top = answered_top(
                ReviewState.of(self.batch, self.log.as_of(edition)).to_check, answered
            ).tolist()
            said |= {
                row: own._replace(how=Origin.PICKED)
                for row, own in said.items()
                if (own.sheet, own.how) == (sheet, Origin.SUGGESTED) and row not in top
            }
        return said

    def _origin(self, cell: Cell, name: str, has_stamps: bool) -> Origin:
        row = cell.place.row
        kind = cell.stamp.kind if cell.stamp else "" if has_stamps else kind_of(name)
        if kind == kind_of(AUDIT) and row in self.log.drawn:
            return Origin.AUDIT
        if kind == kind_of(TO_CHECK) and (cell.stamp or cell.has_guess):
            return Origin.SUGGESTED
        held = {own.how for own in self._conflicts.get(row, ()) if kind == kind_of(CONFLICTS)}
        return next((how for how in Origin if how in held), Origin.PICKED)

    def _give(self, said: dict[str, dict[int, Said]]) -> None:
        news = {
            file: {row: own for row, own in cells.items() if self._is_news(file, row, own)}
            for file, cells in said.items()
        }
        by_row = defaultdict[int, list[Said]](list)
        for row, own in (pair for cells in news.values() for pair in cells.items()):
            by_row[row] += [own] * (own.label is not None)
        batches = defaultdict[tuple[bool, str, str, Origin], dict[int, str | None]](dict)
        for file, cells in news.items():
            # Of the list of answers, only the edits are the user's batch. Our other sheets asked for theirs.
            theirs = {
                row: own.label
                for row, own in said[file].items()
                if not own.sheet.startswith(QUESTIONS) and (row in cells or not self._listed_in(own.sheet))
            }
            protected = self.log.protected_from(theirs)
            for row, own in cells.items():
                # An audit must not lose just the rows on which another file disagrees.
                rivals = [other for other in by_row[row] if other.how == Origin.AUDIT] or by_row[row]
                differs = own.label is not None and any(other.label != own.label for other in rivals)
                is_unseen = not own.sheet.startswith(WITH_ANSWERS) and self.log.person_of(row) is not None
                differs |= is_unseen and own.label not in (None, self.log.labels[row])
                batches[differs or row in protected, file, own.sheet, own.how][row] = own.label
        # A conflict lasts until the row's next answer, so those that count go first.
        for (is_disputed, file, sheet, how), labels in sorted(batches.items(), key=lambda own: own[0][0]):
            self.log.give(labels, file, how, sheet=sheet, is_disputed=is_disputed)

    def _is_news(self, file: str, row: int, said: Said) -> bool:
        if (file, said.sheet, row) in self._last:
            return self._last[file, said.sheet, row] != said.label
        is_listed = said.label is not None and self._listed_in(said.sheet).get(row) == said.label
        return not is_listed and (row, said.label) not in self._heard[said.sheet]

    def _listed_in(self, sheet: str) -> dict[int, str]:
        """What that edition of the list of answers held. Nothing for any other sheet."""
        kind, _, number = sheet.partition("-")
        if kind != kind_of(ANSWERS) or not number.isdecimal():
            return {}
        if (edition := int(number)) == self.written.edition:
            return self.written.answers
        if edition not in self._listed:
            self._listed[edition] = ReviewState.of(self.batch, self.log.as_of(edition)).listed
        return self._listed[edition]

    def _now(self) -> dict[int, str]:
        return ReviewState.of(self.batch, self.log).listed

    @cached_property
    def _conflicts(self) -> dict[int, list[Answer]]:
        return self.log.conflicts

    @cached_property
    def _last(self) -> dict[tuple[str, str, int], str | None]:
        """By file, sheet and row."""
        return {
            (entry.origin, entry.sheet or entry.origin, row): label
            for _, entry in self.log.entries
            for row, label in entry.answers
        }

    @cached_property
    def _heard(self) -> dict[str, set[tuple[int, str | None]]]:
        """By sheet, all that its copies have said."""
        heard = defaultdict[str, set[tuple[int, str | None]]](set)
        for _, entry in self.log.entries:
            heard[entry.sheet or entry.origin].update(dict(entry.answers).items())
        return heard

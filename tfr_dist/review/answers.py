"""All that the user has said of the target, as a log that only grows."""

import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields

from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array
from tfr_dist.review.learning import Learning
from tfr_dist.review.origins import Origin
from tfr_dist.review.sample import Sample
from tfr_dist.runtime.paths import Location

SUGGESTIONS, SECOND_LOOKS = "to_check.csv", "to_recheck.csv"  # as origins


@dataclass(frozen=True)
class Entry:
    origin: str = ""  # the file that the answers were read from, if any
    answers: Sequence[
        tuple[int, str | None]
    ] = ()  # a target row's position, and its written label; None takes it back
    drawn: Sequence[int] = ()  # rows added to the audit's random sample
    precision: float | None = None  # asked for from now on
    out_format: str | None = None  # likewise
    is_emptied: bool = False  # that file has been written anew, so whatever it holds next is news
    how: Origin | None = None  # the answers came
    is_planned: bool = False  # the user has set out to answer the sample as far as it is now drawn


@dataclass
class Answers:
    """In a folder, each entry is a file that appears whole or not at all, so no lock is needed."""

    size: int  # of the target
    folder: Location | None = None
    labels: dict[int, str] = field(default_factory=dict)  # by row, the newest last
    by_origin: dict[str, dict[int, str | None]] = field(default_factory=dict)  # what each sheet last said
    revisited: set[int] = field(default_factory=set)
    origins: dict[int, Origin] = field(default_factory=dict)  # of those labels
    sample: Sample = field(default_factory=Sample)
    precision: float | None = None
    out_format: str | None = None
    _files: set[str] = field(default_factory=set)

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
                stored = json.loads((self.folder / name).read_bytes())
                self._take(
                    Entry(**{own.name: stored[own.name] for own in fields(Entry) if own.name in stored})
                )
            except (ValueError, TypeError) as error:
                raise InputError(
                    f"{self.folder / name} is damaged. It holds one batch of answers: mend it, or remove it "
                    "and give those again."
                ) from error
            self._files.add(name)
        return bool(new)

    def add(self, entry: Entry) -> None:
        if self.folder is not None:
            self.refresh()
            last = max((int(name[:8]) for name in self._files if name[:8].isdigit()), default=0)
            name = f"{last + 1:08}-{uuid.uuid4().hex[:8]}.json"
            (self.folder / name).write_bytes(json.dumps(asdict(entry)).encode(), durable=True)
            self._files.add(name)
        self._take(entry)

    def give(self, labels: Mapping[int, str], origin: str = "", how: Origin | None = None) -> None:
        if labels:
            self.add(Entry(origin, [(int(row), label) for row, label in labels.items()], how=how))

    def restore(self, row: int, label: str | None) -> None:
        """Puts back an earlier answer, or none. Unlike giving it again, that confirms nothing."""
        self.add(Entry(answers=[(row, None), *[(row, label)] * (label is not None)]))

    def draw(
        self, count: int, learning: Learning, seed: int | None = None, *, is_planned: bool = True
    ) -> Array:
        """The sample's first `count` waiting rows. It grows as far as need be, and never loses a row."""
        self.refresh()
        if rows := self.sample.further(count, learning, seed):
            self.add(Entry(drawn=rows, is_planned=is_planned))
        return self.sample.waiting(learning)[:count]

    def _take(self, entry: Entry) -> None:
        labels = entry.answers
        if not all(isinstance(label, str | None) for _, label in labels):
            raise ValueError("a label is not text")
        if not all(0 <= row < self.size for row in [*dict(labels), *entry.drawn]):
            raise ValueError("a row is not in the target")
        for row, label in labels:
            if label is None or self.labels.get(row) != label:
                self.revisited.discard(row)
                self.labels.pop(row, None)
                self.labels |= {} if label is None else {row: label}
            elif entry.origin in ("", SECOND_LOOKS):  # any other file only repeats it
                self.revisited.add(row)
            self.by_origin.setdefault(entry.origin, {})[row] = label
            is_audit = row in self.sample.drawn and entry.origin != SUGGESTIONS
            how = Origin(entry.how or (Origin.AUDIT if is_audit else Origin.PICKED))
            self.origins[row] = how
            self.sample.note(row, label, Origin.SUGGESTED if entry.origin == SUGGESTIONS else how)
        if entry.is_emptied:
            self.by_origin.pop(entry.origin, None)
        self.sample.extend(entry.drawn, entry.is_planned)
        self.precision = entry.precision or self.precision
        self.out_format = entry.out_format or self.out_format

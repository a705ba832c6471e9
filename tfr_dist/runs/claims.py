"""What the processes that share a run keep one another from: a row on show, and the writing of its files."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from tfr_dist.errors import InputError
from tfr_dist.runs.status import Status, from_stored
from tfr_dist.runtime.paths import Location

# After which a row that someone was shown goes to another.
CLAIM_SECONDS = 300
PAUSE_SECONDS, WRITING_SECONDS = 0.05, 1


@dataclass(frozen=True)
class Claims:
    """One person's, on rows by their place in the target. A lost claim only makes two people share a row."""

    folder: Location
    person: str | None  # someone without a name only heeds the others'

    def of_others(self) -> list[int]:
        found = ((int(name), self._holder(name)) for name in self.folder.names() if name.isdecimal())
        return [place for place, holder in found if holder not in (None, self.person)]

    def take(self, place: int) -> bool:
        file, claim = self.folder / str(place), json.dumps([self.person, time.time()]).encode()
        if file.create(claim):
            return True
        if is_free := self._holder(str(place)) in (None, self.person):
            file.write_bytes(claim)
        return is_free

    def release(self, *places: int) -> None:
        """Without any, all of them."""
        for name in map(str, places) if places else self.folder.names():
            if self.person and self._holder(name) == self.person:
                (self.folder / name).remove()

    def _holder(self, name: str) -> str | None:
        file = self.folder / name
        with suppress(FileNotFoundError):
            try:
                person, since = json.loads(file.read_bytes())
            except ValueError:  # it is being written
                person, since = "", file.filesystem.modified(file.path).timestamp()
            return str(person) if time.time() - since < CLAIM_SECONDS else None
        return None


@contextmanager
def alone(lock: Location) -> Iterator[None]:
    """Waits for the process that holds it, unless that has died. A folder that is read-only needs none."""
    with suppress(InputError):
        while not lock.create(Status.of_this_process().encode()):
            if _is_abandoned(lock):
                lock.remove()
            time.sleep(PAUSE_SECONDS)
    try:
        yield
    finally:
        with suppress(OSError):
            lock.remove()


def _is_abandoned(lock: Location) -> bool:
    with suppress(FileNotFoundError):
        try:
            return not from_stored(Status, json.loads(lock.read_bytes())).is_alive()
        except ValueError:
            return bool(time.time() - lock.filesystem.modified(lock.path).timestamp() > WRITING_SECONDS)
    return False

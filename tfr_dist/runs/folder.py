"""A run's folder, and the scratch store that goes with it."""

import json
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from tfr_dist.blocks.plan import Plan
from tfr_dist.errors import InputError, RefusedError, redact
from tfr_dist.execution.progress import Progress
from tfr_dist.runs.heartbeat import Heartbeat
from tfr_dist.runs.status import FOLDER as STATUS
from tfr_dist.runs.status import StatusFiles
from tfr_dist.storage.blocks import BlockStore
from tfr_dist.storage.locations import Location

PREDICTIONS = "predictions.csv"
MODEL = "model.tfr"
SUMMARY = "summary.json"
REPORT = "report.html"
TO_CHECK = "to_check.csv"
BLOCKS = "blocks"
STARTED = f"{STATUS}/started.json"


@dataclass(frozen=True)
class RunFolder:
    location: Location

    @classmethod
    def at(cls, out: str) -> "RunFolder":
        return cls(Location.of(out))

    @property
    def status(self) -> StatusFiles:
        return StatusFiles(self.location)

    @property
    def is_finished(self) -> bool:
        return (self.location / SUMMARY).exists()

    @property
    def has_started(self) -> bool:
        return (self.location / STARTED).exists()

    def check_free(self, resume: bool) -> None:
        if not (self.location.names() or self.location.filesystem.isfile(self.location.url)):
            return
        is_run = self.status.latest() > 0
        if not (resume and is_run):
            go_on = " To go on with the run in it, add --resume." if is_run and not self.is_finished else ""
            raise InputError(
                f"{self.location} already exists. Choose another --out, or remove it first.{go_on}"
            )

    @contextmanager
    def claimed(self, progress: Progress, resume: bool, then: str = "finished") -> Iterator[Heartbeat]:
        """Holds the folder against other runs. An attempt that is refused leaves nothing behind."""
        self.check_free(resume)
        is_new, attempt = not self.location.exists(), self.status.claim()
        try:
            with Heartbeat(self.status, attempt, progress).beating(then) as heartbeat:
                yield heartbeat
        except (InputError, RefusedError):
            if attempt == 1 and self.location.names() == [STATUS]:
                (self.location if is_new else self.location / STATUS).remove()
            elif attempt > 1:
                self.status.cancel_request(attempt).remove()
                self.status.file(attempt).remove()
            raise

    def confirm(self, fingerprint: str, details: dict[str, Any]) -> dict[str, Any]:
        """Notes what the run started from, and returns the first attempt's `details`."""
        if not self.has_started:
            self.write_json(STARTED, {"fingerprint": fingerprint, **details})
        started = self.read_json(STARTED)
        if started.get("fingerprint") != fingerprint:
            raise InputError(
                f"{self.location} holds a run on other data, settings or another version of tfr_dist, so it "
                "cannot be resumed with these. Repeat its command, or choose another --out."
            )
        return dict(started)

    def confirm_plan(self, fingerprint: str, make_plan: Callable[[], Plan]) -> Plan:
        """A resumed run keeps its first plan: with other free memory, a new one could choose other blocks."""
        details = {} if self.has_started else {"plan": asdict(make_plan())}
        return Plan(**self.confirm(fingerprint, details)["plan"])

    def read_json(self, name: str) -> Any:
        try:
            return json.loads((self.location / name).read_bytes())
        except ValueError as error:
            raise InputError(f"{self.location / name} is damaged. Remove it, and resume again.") from error

    def write_json(self, name: str, content: Any) -> None:
        (self.location / name).write_bytes(redact(json.dumps(content, indent=2, ensure_ascii=False)).encode())

    def clear(self, *names: str) -> None:
        """Removes these outputs of an attempt that did not finish, and whatever it left half written."""
        for name in self.location.names():
            if name in names or name.endswith(".partial"):
                (self.location / name).remove()

    def scratch_location(self, store: str | None) -> Location:
        """Under `store` the run gets a subfolder of its own, so that removing it can harm nothing else."""
        own = uuid.uuid5(uuid.NAMESPACE_URL, redact(self.location.url)).hex[:12]
        return Location.of(store) / f"tfr-{own}" if store else self.location / BLOCKS

    @contextmanager
    def scratch(self, store: str | None, keep: bool) -> Iterator[BlockStore]:
        """The blocks outlast a crash, for --resume."""
        blocks = self.scratch_location(store)
        is_new = not blocks.exists()
        try:
            yield BlockStore.create(blocks)
        except (InputError, RefusedError):
            if is_new and not keep:
                blocks.remove()
            raise
        if not keep:
            blocks.remove()

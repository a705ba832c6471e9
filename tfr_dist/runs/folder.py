"""A run's folder, and the scratch store that goes with it."""

import json
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from tfr_dist.data.files.write import write_table
from tfr_dist.errors import InputError, RefusedError, ResourceError, redact
from tfr_dist.runs.jobs import Job
from tfr_dist.runs.status import STATUS as STATUS
from tfr_dist.runs.status import SUMMARY as SUMMARY
from tfr_dist.runs.status import Heartbeat, Status, StatusFiles
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.progress import Progress, Stopwatch
from tfr_dist.runtime.records import code_identity
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Workspace

# Folders without a version have version 1. docs/explanation/architecture.md states the format.
FOLDER_VERSION = 3

PREDICTIONS = "predictions.csv"
MODEL = "model.tfr"
REPORT = "report.html"
TO_CHECK = "to_check.csv"
TO_RECHECK = "to_recheck.csv"
AUDIT = "audit.csv"
CONFLICTS = "conflicts.csv"
DOUBTS = "doubts.csv"
SEGMENTS = "segments.csv"
COMPARISON, COMPARISON_PLOT = "comparison.csv", "comparison.png"
REVIEW = "review"
ANSWERS = f"{REVIEW}/answers.csv"
LOG = f"{REVIEW}/log"
CLAIMS, LOCK = f"{REVIEW}/claims", f"{REVIEW}/.lock"
TARGET_FILE = f"{REVIEW}/target.txt"
WEIGHTS = "weights.csv"
BLOCKS = "blocks"
STARTED = f"{STATUS}/started.json"

# The parts of a summary that an update works out afresh, and may leave out.
DERIVED = ("scores", "routing", "update", "reviewers")

# A job that writes one file keeps its status beside it.
BESIDE = ".run"
CANCEL_SECONDS = 30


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
            go_on = (
                " To go on with the run in it, add `resume=True`." if is_run and not self.is_finished else ""
            )
            raise InputError(
                f"{self.location} already exists. Choose another `out`, or remove it first.{go_on}"
            )

    @contextmanager
    def claimed(self, job: Job, progress: Progress, then: str = "finished") -> Iterator[Heartbeat]:
        """Holds the folder against other runs. An attempt that is refused leaves nothing behind."""
        self.check_free(job.resume or not job.writes_folder)
        is_new, attempt = not self.location.exists(), self.status.claim()
        try:
            with Heartbeat(job, self.status, attempt, progress).beating(then) as heartbeat:
                yield heartbeat
        except (InputError, RefusedError):
            if attempt == 1 and self.location.names() == [STATUS]:
                (self.location if is_new else self.location / STATUS).remove()
            elif attempt > 1:
                self.status.cancel_request(attempt).remove()
                self.status.file(attempt).remove()
            raise

    def fill(
        self, job: Job, progress: Progress, work: Callable[[Workspace], dict[str, Any] | None]
    ) -> dict[str, Any]:
        """`work` writes the results and returns their summary, or None if it finds them there already."""
        if self._is_from_other_code():
            summary = self.read_json(SUMMARY)
            note = (
                f"Another version of tfr_dist finished {self.location}. It is left as it is, and was not "
                "compared with these inputs."
            )
            return dict(summary, warnings=[*summary.get("warnings", ()), note])
        stopwatch = Stopwatch(progress)
        with self.scratch(job.store, job.keep_blocks) as store:
            if (summary := work(replace(Workspace.on(store, stopwatch), checkpoints=True))) is None:
                return dict(self.read_json(SUMMARY))
            summary |= {"folder_version": FOLDER_VERSION, "stages": stopwatch.stop()}
            if job.keep_blocks:
                summary["blocks"] = str(store.location)
            self.write_json(SUMMARY, summary)
        return dict(summary)

    def _is_from_other_code(self) -> bool:
        """Only a finished one passes, as other code may compute other blocks and checkpoints."""
        if not self.has_started or self.read_json(STARTED).get("code") == code_identity():
            return False
        if not self.is_finished:
            raise InputError(
                f"{self.location} holds an unfinished run of another version of tfr_dist, so it cannot be "
                "resumed. Finish it with that version, or start again with another `out`."
            )
        return True

    def confirm(self, fingerprint: str, details: dict[str, Any]) -> dict[str, Any]:
        """Notes what the run started from, and returns the first attempt's `details`."""
        if not self.has_started:
            origin = {"folder_version": FOLDER_VERSION, "code": code_identity(), "fingerprint": fingerprint}
            self.write_json(STARTED, origin | details)
        started = self.read_json(STARTED)
        if started.get("fingerprint") != fingerprint:
            raise InputError(
                f"{self.location} holds a run on other data or settings, so it cannot be resumed with these. "
                "Repeat its command, or choose another `out`."
            )
        return dict(started)

    def write_table(self, name: str, table: pa.Table) -> None:
        write_table((self.location / name).url, [table], replace=True)

    def read_json(self, name: str) -> Any:
        try:
            return json.loads((self.location / name).read_bytes())
        except ValueError as error:
            raise InputError(f"{self.location / name} is damaged. Remove it, and resume again.") from error

    def write_json(self, name: str, content: Any) -> None:
        (self.location / name).write_bytes(json.dumps(content, indent=2, ensure_ascii=False).encode())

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
        """The blocks outlast a crash, for a resumed run."""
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


def folder_of(job: Job) -> RunFolder:
    return RunFolder.at(job.out if job.writes_folder else job.out + BESIDE)


def find_run(run: str) -> tuple[RunFolder, int]:
    for folder in (RunFolder.at(run), RunFolder.at(run + BESIDE)):
        if attempt := folder.status.latest():
            return folder, attempt
    raise InputError(f"There is no run at {run}. Give what was given to --out.")


def cancel(run: str) -> Status:
    """Asks the driver to stop, and returns the status in which it ended."""
    folder, attempt = find_run(run)
    if folder.status.read(attempt).state == "running":
        folder.status.cancel_request(attempt).write_bytes(b"cancel")
    deadline = time.monotonic() + CANCEL_SECONDS
    while (status := folder.status.read(attempt)).state == "running":
        if time.monotonic() > deadline:
            raise ResourceError(
                f"The driver (process {status.pid} on {status.host}) has been asked to stop, but has not "
                f"answered in {CANCEL_SECONDS} seconds. Look again with tfr status."
            )
        time.sleep(0.2)
    return status

"""What can be measured on its own. Each has one stored record, which tells whether it is stale."""

import hashlib
import os
import shlex
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from statistics import fmean
from tempfile import NamedTemporaryFile
from typing import Any

from pipelines import markdown, records, scores, spots
from pipelines.datasets import READ_LOG, data_file
from pipelines.digests import Script, digest, task_digest
from pipelines.records import Record
from pipelines.tasks import QUESTIONS, SUITES, Task

# These have nothing to gain, so no adaptation is their yardstick too.
WITH_UNADAPTED = ("harms", "no-shift")


class Present:
    """What the package answers now, and what the data holds. Each is found once, when first asked for."""

    def __init__(self) -> None:
        self.spot = cache(spots.run)
        self.suite = cache(lambda name: digest(*((own.name, task_digest(own)) for own in SUITES[name]())))
        self.file = cache(_file_digest)


def _file_digest(name: str) -> str:
    return hashlib.sha256(data_file(name).read_bytes()).hexdigest()[:12]


class Measurement(ABC):
    is_dated = False

    def __init__(self, name: str, script: Script, suites: Sequence[str], checks: Sequence[str] = ()) -> None:
        self.name, self.script, self.suites, self.checks = name, script, suites, checks
        self.path = records.path_of(name)

    def stored(self) -> Record:
        return records.read(self.path)

    def basis(self, present: Present) -> Record:
        """What the figures depend on."""
        return {
            "script": self.script.digest,
            "suites": {suite: present.suite(suite) for suite in self.suites},
            "spots": {name: present.spot(name) for name in self.checks},
        }

    def why_stale(self, present: Present) -> str | None:
        if not (record := self.stored()):
            return "it has not been measured"
        if self.is_dated:
            return None
        if record["script"] != self.script.digest:
            return "its script changed"
        if record["suites"] != {suite: present.suite(suite) for suite in self.suites} or any(
            present.file(name) != own for name, own in record.get("files", {}).items()
        ):
            return "its data changed"
        return self._moved(record, present.spot)

    def _moved(self, record: Record, spot: Callable[[str], Record]) -> str | None:
        for name in self.checks:
            stored = record["spots"].get(name)
            if moved := spots.difference(stored, spot(name)) if stored else "is new":
                return f"the spot check '{name}' {moved}"
        return None

    def measure(self, head: Record) -> None:
        """`head` has the provenance and the basis."""
        start = time.monotonic()
        figures = self._figures(head)
        with records.exclusively():
            records.write(self.path, {"seconds": round(time.monotonic() - start)} | head | figures)

    @abstractmethod
    def _figures(self, head: Record) -> Record: ...


class _ByTask(Measurement):
    """Each task's figures are kept as they come, and replace the stored ones when the suite is whole."""

    @abstractmethod
    def of_task(self, task: Task) -> Record: ...

    def _still_holds(self, record: Record, head: Record) -> bool:
        return record.get("script") == head["script"]

    def measure(self, head: Record) -> None:
        super().measure(head)
        self.path.with_suffix(".partial").unlink(missing_ok=True)

    def _figures(self, head: Record) -> Record:
        partial = self.path.with_suffix(".partial")
        tasks: dict[str, Record] = {}
        for record in (self.stored(), records.read(partial)):
            tasks |= record["tasks"] if self._still_holds(record, head) else {}
        names = []
        for task in SUITES[self.suites[0]]():
            names.append(task.name)
            if tasks.get(task.name, {}).get("data") != (data := task_digest(task)):
                tasks[task.name] = self.of_task(task) | {"data": data}
                records.write(partial, head | {"tasks": tasks})
        return {"tasks": {name: tasks[name] for name in names}}


class Fits(_ByTask):
    def __init__(self, suite: str, settings: dict[str, Any]) -> None:
        name = " ".join(["accuracy", suite, *(f"{key}={value}" for key, value in sorted(settings.items()))])
        script = Script("pipelines.scores", "tfr_figures")
        super().__init__(name, script, [suite], spots.of_suite(suite, settings))
        self.settings = settings

    def of_task(self, task: Task) -> Record:
        is_best = self.settings.get("quality") == "best"
        asked = {"question": QUESTIONS.get(task.name.partition(",")[0])} if is_best else {}
        return scores.tfr_figures(task, asked | self.settings, unadapted=self.suites[0] in WITH_UNADAPTED)

    def _still_holds(self, record: Record, head: Record) -> bool:
        is_same = super()._still_holds(record, head) and record["package"] == head["package"]
        # A library may have changed.
        return is_same and not self._moved(record, head["spots"].__getitem__)


class Plain(_ByTask):
    def __init__(self, suite: str) -> None:
        super().__init__(f"plain {suite}", Script("pipelines.scores", "plain_score"), [suite])

    def of_task(self, task: Task) -> Record:
        """The stored figures, if they are of this script and this data."""
        record = self.stored()
        kept = record["tasks"].get(task.name, {}) if record.get("script") == self.script.digest else {}
        return kept if kept.get("data") == task_digest(task) else scores.plain_score(task)


class EncoderScript(Measurement):
    """Its mean over a suite. It needs sentence-transformers."""

    def __init__(self, suite: str) -> None:
        super().__init__(f"encoder_script {suite}", Script("pipelines.scores", "encoder_score"), [suite])

    def mean(self) -> Record:
        found = [scores.encoder_score(task) for task in SUITES[self.suites[0]]()]
        return {name: round(fmean(own[name] for own in found), 3) for name in found[0]}

    def _figures(self, head: Record) -> Record:
        return {"mean": self.mean()}


class Printed(Measurement):
    """The tables that any script prints. `name` is its command after "python -m pipelines."."""

    def __init__(self, name: str) -> None:
        self.words = shlex.split(f"pipelines.{name}")
        script, checks = Script(self.words[0]), spots.of_script(name)
        suites = SUITES.keys() & self.words or SUITES.keys() & script.strings
        super().__init__(name, script, sorted(suites) if checks else [], checks)
        self.is_dated = not checks

    def _figures(self, head: Record) -> Record:
        with NamedTemporaryFile("r") as log:
            printed = subprocess.run(
                [sys.executable, "-m", *self.words],
                cwd=records.ROOT,
                env=os.environ | {READ_LOG: log.name},
                stdout=subprocess.PIPE,
                text=True,
                check=True,
            ).stdout
            files = {name: _file_digest(name) for name in sorted(set(log.read().splitlines()))}
        return {"files": files, "printed": markdown.parse(printed)}

"""The results of finished trials, one file each, which a resumed sweep reads back."""

import io
import json
import zlib
from dataclasses import asdict, dataclass
from zipfile import BadZipFile

import numpy as np

from tfr_dist.blocks.plan import Plan
from tfr_dist.storage.locations import Location
from tfr_dist.sweeps.trials import Result

DAMAGE = (BadZipFile, zlib.error, EOFError, ValueError, KeyError, RuntimeError)


@dataclass(frozen=True)
class Journal:
    location: Location
    sweep: str  # the fingerprint of its data and grid

    def write(self, task: str, trial: int, result: Result) -> None:
        """A failure is not kept, so that a resumed sweep tries it again."""
        if result.plan is not None:
            details = json.dumps(
                {"sweep": self.sweep, "plan": asdict(result.plan), "measures": result.measures}
            )
            with self._file(task, trial).writing() as stream:
                np.savez_compressed(stream, details=details, **result.predicted)  # type: ignore[arg-type]

    def read(self, task: str, trial: int) -> Result | None:
        """None if it is missing, is another sweep's, or fails the zip's checksums."""
        try:
            arrays = dict(np.load(io.BytesIO(self._file(task, trial).read_bytes())))
            details = json.loads(arrays.pop("details").item())
        except (FileNotFoundError, *DAMAGE):
            return None
        if details["sweep"] != self.sweep:
            return None
        return Result(Plan(**details["plan"]), arrays, details["measures"])

    def _file(self, task: str, trial: int) -> Location:
        return self.location / task / f"{trial}.npz"

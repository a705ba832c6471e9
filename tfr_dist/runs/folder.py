"""A run's folder, and the scratch store that goes with it."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tfr_dist.errors import InputError
from tfr_dist.storage.blocks import BlockStore
from tfr_dist.storage.locations import Location

PREDICTIONS = "predictions.csv"
MODEL = "model.tfr"
SUMMARY = "summary.json"


@dataclass(frozen=True)
class RunFolder:
    location: Location

    @classmethod
    def unused(cls, out: str) -> "RunFolder":
        location = Location.of(out)
        if location.names() or location.filesystem.isfile(location.url):
            raise InputError(f"{out} already exists. Choose another --out, or remove it first.")
        return cls(location)

    def write_json(self, name: str, content: Any) -> None:
        (self.location / name).write_bytes(json.dumps(content, indent=2, ensure_ascii=False).encode())

    @contextmanager
    def scratch(self, store: str | None, keep: bool) -> Iterator[BlockStore]:
        """Under `store` the run gets a subfolder of its own, so that removing it can harm nothing else."""
        blocks = Location.of(store) / f"tfr-{uuid.uuid4().hex[:12]}" if store else self.location / "blocks"
        is_new = not self.location.exists()
        try:
            yield BlockStore.create(blocks)
        finally:
            if not keep:
                blocks.remove()
            if is_new and not self.location.names():
                self.location.remove()

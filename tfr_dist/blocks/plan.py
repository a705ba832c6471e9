"""The plan: form, block size, memory and disk, settled and checked before any heavy work."""

from dataclasses import dataclass

import psutil
from dask.utils import format_bytes

from tfr_dist.errors import ResourceError
from tfr_dist.execution.workspace import Workspace

TILE_ROWS = 2048
SMALL_TILE_ROWS = 1024
DENSE_ROWS = 10_000
# A factorisation pays once it serves many columns. With fewer classes, conjugate gradients are quicker.
DENSE_CLASSES = 4
ALWAYS_DENSE_ROWS = 2000


@dataclass(frozen=True)
class Shape:
    n_source: int
    n_target: int
    n_classes: int
    raw_bytes: int
    feature_bytes: int  # an estimate, for text
    n_bases: int

    @property
    def size(self) -> int:
        return self.n_source + self.n_target

    @property
    def suits_dense_solver(self) -> bool:
        return self.size <= (DENSE_ROWS if self.n_classes >= DENSE_CLASSES else ALWAYS_DENSE_ROWS)


@dataclass(frozen=True)
class Resources:
    driver_memory: int
    disk: int | None

    @classmethod
    def of(cls, workspace: Workspace) -> "Resources":
        from distributed.system import MEMORY_LIMIT  # heeds a container's limit

        return cls(
            min(psutil.virtual_memory().available, MEMORY_LIMIT), workspace.store.location.free_bytes()
        )


@dataclass(frozen=True)
class Plan:
    solver: str
    block_rows: int
    driver_memory: int
    disk: int

    def check(self, resources: Resources, advice: str) -> "Plan":
        if self.driver_memory > resources.driver_memory:
            raise ResourceError(
                f"This job needs about {format_bytes(self.driver_memory)} of memory on the driver, which has "
                f"{format_bytes(resources.driver_memory)} free. {advice}"
            )
        if resources.disk is not None and self.disk > resources.disk:
            raise ResourceError(
                f"This job needs about {format_bytes(self.disk)} of disk for its blocks, and the store has "
                f"{format_bytes(resources.disk)} free. Point --store (store= in Python) at a larger disk."
            )
        return self


def plan_tiles(shape: Shape, solver: str, block_rows: int | None, matrices: float, entry_bytes: int) -> Plan:
    """`matrices` counts the N x N matrices that the driver holds at once."""
    matrix_bytes = entry_bytes * shape.size**2
    return Plan(
        solver,
        # A few large tiles would leave cores idle.
        block_rows or (TILE_ROWS if shape.size > 2.5 * TILE_ROWS else SMALL_TILE_ROWS),
        int(matrices * matrix_bytes) + shape.feature_bytes,
        shape.raw_bytes + 2 * shape.feature_bytes + int(0.6 * shape.n_bases * matrix_bytes),
    )

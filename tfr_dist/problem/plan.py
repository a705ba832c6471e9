"""The plan, with every choice that depends on the size of a job. It is checked before any heavy work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dask.utils import format_bytes

from tfr_dist.errors import RefusedError
from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Kernel, Linear
from tfr_dist.kernels.neighbours import search_bytes
from tfr_dist.runtime.workspace import Resources

# Landmarks are as quick from here on, and on text as accurate. Narrow Gaussians need tiles for longer.
MOST_TILED_DOCUMENTS, MOST_TILED_ROWS = 4000, 20_000
MOST_EXACT_GRAPH_ROWS = 20_000
# A factorisation costs N^3, and conjugate gradients N c or more, so the two meet at a multiple of sqrt(c).
DENSE_ROWS_A_ROOT, MOST_DENSE_ROWS = 1415, 10_000
# With more features for each row, the solver is quicker with the rows as its unknowns.
FEATURES_A_ROW = 2
# With fewer bytes of features, a product takes no longer than its messages would.
LEAST_SPREAD_BYTES = 2**26
# Rows of a domain whose leave-one-out predictions come from one inverse. More are split, or sampled.
MOST_INVERTED_ROWS = 3000
# From twice this many rows on, the kernel weights start from those of a sample.
WEIGHT_SAMPLE_ROWS = 1500
# Of the target's different rows. More make the model little better, and the fit much slower.
MOST_FITTED_ROWS = 50_000
# Of a large target, the random rows that a review holds in memory.
REVIEWED_ROWS = 20_000
# The default budget of an encoder: so many tokens, or that share of them all.
ENCODER_TOKENS, ENCODER_SHARE = 1_700_000, 0.05
# That of characters alone. On a small share of the rows they gain little, so it fades to nothing.
CHARACTER_TOKENS, MOST_TOKENS_WITH_CHARACTERS = 5_000_000, 40_000_000
FITTED_ROWS_A_TRIED_ROW = 4  # a cascade tries its threshold on rows that it has not learned from
FEWEST_SECOND_ROWS = 100  # of each domain, whatever the budget

TILE_ROWS = 2048
SMALL_TILE_ROWS = 1024
SMALLEST_BLOCK_ROWS = 64
SHARD_ROWS = 8192
STORED_SHARD_ROWS = 32_768  # of a large target
SHARD_BYTES = 2**24
# What a task holds for each byte of input in a shard, and for each entry of the block that it makes.
TASK_BYTES_PER_RAW_BYTE = 20
TASK_BYTES_PER_ENTRY = 24
# What the driver holds: N x c float64 arrays, and bytes for each row.
SOLVER_ARRAYS = 22
ROW_BYTES = 600
LABELLED_ARRAYS = 6  # for the rows that are only labelled
# And width x c arrays, where the solver has a weight for each feature.
WEIGHT_ARRAYS = 12
STACKING = 1.5  # joining a factor's shards takes half as much again, for a moment


@dataclass(frozen=True)
class JobSize:
    n_source: int
    n_target: int
    n_classes: int
    raw_bytes: int
    feature_bytes: int  # an estimate, for text
    n_bases: int
    width: int  # of the widest view; an estimate, for text

    @property
    def size(self) -> int:
        return self.n_source + self.n_target

    @property
    def suits_dense_solver(self) -> bool:
        return self.size <= min(DENSE_ROWS_A_ROOT * self.n_classes**0.5, MOST_DENSE_ROWS)

    def suits_tiles(self, *, needs_them_longer: bool) -> bool:
        return self.size <= (MOST_TILED_ROWS if needs_them_longer else MOST_TILED_DOCUMENTS)

    @property
    def graph(self) -> str:
        return "exact" if self.n_target <= MOST_EXACT_GRAPH_ROWS else "approximate"

    @property
    def solver_bytes(self) -> int:
        """Scores for every row, and partial sums for every feature."""
        return 8 * SOLVER_ARRAYS * self.size * (self.n_classes - 1) + 40 * self.width * self.n_classes

    @property
    def stored_bytes(self) -> int:
        """The input, its features before and after weighting, and a mean for each."""
        return self.raw_bytes + 2 * self.feature_bytes + 8 * self.width

    def task_bytes(self, rows: int, columns: int) -> int:
        rows, columns = min(rows, self.size), min(columns, self.size)
        return int(
            rows * (TASK_BYTES_PER_RAW_BYTE * self.raw_bytes / self.size + TASK_BYTES_PER_ENTRY * columns)
        )

    def block_rows(self, preferred: int, columns: int, resources: "Resources") -> int:
        """Halved until a shard of long documents is small, and a task leaves its worker room."""
        rows = preferred
        while rows > SMALLEST_BLOCK_ROWS and (
            min(rows, self.size) * self.raw_bytes > SHARD_BYTES * self.size
            or 2 * self.task_bytes(rows, columns) > resources.worker_memory
        ):
            rows //= 2
        return rows


@dataclass(frozen=True)
class Plan:
    form: str
    solver: str
    block_rows: int
    driver_memory: int
    worker_memory: int
    disk: int
    graph: str = "exact"
    landmarks: int = 0
    resident_bytes: int = 0  # the part of driver_memory that may hold features, panels or kernel rows
    spread_bytes: int = 0  # what a cluster's workers may hold of them, for the solver to run there
    placement: str = ""  # who holds the kernel between products: "driver", "workers", or only the "store"
    held_panels: int = 0  # of those with weight; any others are read from the store for each product
    unknowns: str = ""  # of the solver: "rows" or "features"
    most_features: int = 0  # that it takes as unknowns
    # How the rows of each domain are predicted without their own labels: "one by one", or in "parts".
    source_held_out: str = ""
    target_held_out: str = ""
    weight_sample: int = 0  # rows on which the kernel weights are learned first

    def with_widths(self, features: Features, kernels: Sequence[Kernel]) -> "Plan":
        """Placed by the views' true sizes, which for text were estimates until the terms were counted."""
        if self.form != "landmarks":
            return self
        linear = [kernel.base for kernel in kernels if isinstance(kernel, Linear)]
        width = sum(features.matrix(base).width for base in linear)
        n_bytes = sum(features.summary(base).n_bytes for base in linear)
        return self._placed(features.layout.size, width, n_bytes, len(kernels) - len(linear))

    def with_labelled(self, rest: JobSize) -> "Plan":
        """With room for the rows that the fit does not learn from."""
        held = rest.size * (ROW_BYTES + 8 * LABELLED_ARRAYS * rest.n_classes)
        return replace(
            self,
            driver_memory=self.driver_memory + held,
            disk=self.disk + rest.raw_bytes + rest.feature_bytes,
        )

    def with_rounds(self, shape: JobSize) -> "Plan":
        """With TFR's other choices, which are the same in either form."""
        source, target = (
            "one by one" if rows <= MOST_INVERTED_ROWS else "parts"
            for rows in (shape.n_source, shape.n_target)
        )
        sample = WEIGHT_SAMPLE_ROWS if shape.size >= 2 * WEIGHT_SAMPLE_ROWS else 0
        return replace(self, source_held_out=source, target_held_out=target, weight_sample=sample)

    def _placed(self, size: int, width: int, n_bytes: int, n_panels: int) -> "Plan":
        """`width` and `n_bytes` are those of the linear kernels' features."""
        is_wide = width + n_panels * self.landmarks > self.most_features
        # The workers need the features as unknowns, so very many are better off on the driver.
        on_workers = self.spread_bytes and not (is_wide and STACKING * n_bytes <= self.resident_bytes)
        room = (self.spread_bytes if on_workers else self.resident_bytes) - STACKING * n_bytes
        held = min(n_panels, int(room // (STACKING * 4 * size * self.landmarks))) if n_panels else 0
        if room < 0 or not (n_bytes or held):
            return replace(self, placement="store", held_panels=0, unknowns="rows")
        unknowns = "features" if on_workers or not is_wide else "rows"
        return replace(
            self, placement="workers" if on_workers else "driver", held_panels=held, unknowns=unknowns
        )

    def shortfall(self, resources: Resources, advice: str) -> str | None:
        """What does not fit, in words. `advice` says how to need less of the driver's memory."""
        if self.driver_memory > resources.driver_memory:
            return (
                f"This job needs about {format_bytes(self.driver_memory)} of memory on the driver, which has "
                f"{format_bytes(resources.driver_memory)} free. {advice}"
            )
        if self.worker_memory > resources.worker_memory:
            return (
                f"Each task of this job needs about {format_bytes(self.worker_memory)} of memory, and a "
                f"worker's thread has {format_bytes(resources.worker_memory)}. Use a smaller `block_rows`, "
                "`n_landmarks` or `max_features`, or fewer workers."
            )
        if resources.disk is not None and self.disk > resources.disk:
            fewer = ", or lower `n_landmarks`" if self.landmarks else ""
            return (
                f"This job needs about {format_bytes(self.disk)} of disk for its blocks, and the store has "
                f"{format_bytes(resources.disk)} free. Point `store` at a larger disk{fewer}."
            )
        return None

    def check(self, resources: Resources, advice: str) -> "Plan":
        if problem := self.shortfall(resources, advice):
            raise RefusedError(problem)
        return self


def plan_tiles(
    shape: JobSize,
    resources: Resources,
    solver: str,
    block_rows: int | None,
    matrices: float,
    entry_bytes: int,
) -> Plan:
    """`matrices` counts the N x N matrices that the driver holds at once."""
    matrix_bytes = entry_bytes * shape.size**2
    # A few large tiles would leave cores idle.
    preferred = TILE_ROWS if shape.size > 2.5 * TILE_ROWS else SMALL_TILE_ROWS
    rows = block_rows or shape.block_rows(preferred, preferred, resources)
    return Plan(
        "tiles",
        solver,
        rows,
        int(matrices * matrix_bytes) + shape.feature_bytes + shape.solver_bytes,
        shape.task_bytes(rows, rows),
        shape.stored_bytes + int(0.6 * shape.n_bases * matrix_bytes),
    )


def plan_landmarks(
    shape: JobSize, resources: Resources, block_rows: int | None, landmarks: int, n_kernels: int, graph: str
) -> Plan:
    """`n_kernels` and the shape's bases count only the kernels that need a panel."""
    landmarks = min(landmarks, shape.size) if n_kernels else 0
    rows = block_rows or shape.block_rows(SHARD_ROWS, landmarks, resources)
    panel_bytes = 4 * shape.size * landmarks
    needed = (
        shape.solver_bytes
        + shape.size * (ROW_BYTES + 8 * (1 + n_kernels) * (shape.n_classes - 1))
        + 16 * n_kernels * landmarks**2
    )
    useful = int(STACKING * (2 * shape.feature_bytes + n_kernels * panel_bytes))
    weight_bytes = 8 * WEIGHT_ARRAYS * (shape.n_classes - 1)
    on_workers, spare = min(useful, resources.cluster_memory // 2), max(0, resources.driver_memory - needed)
    spread = (
        on_workers >= max(LEAST_SPREAD_BYTES, min(useful, spare // 3)) and weight_bytes * shape.width <= spare
    )
    most_features = min(FEATURES_A_ROW * shape.size, spare // (2 * weight_bytes))
    if not spread:
        needed += weight_bytes * min(shape.width + n_kernels * landmarks, most_features)
    resident = min(useful, max(0, resources.driver_memory - needed) // 3)
    task_bytes = (
        shape.task_bytes(rows, landmarks) + 40 * landmarks**2 + 24 * shape.width * (shape.n_classes - 1)
    )
    plan = Plan(
        "landmarks",
        "iterative",
        rows,
        needed + max(resident, spread * weight_bytes * shape.width),
        max(task_bytes, search_bytes(shape.n_target) * (graph == "approximate")),
        shape.stored_bytes + shape.n_bases * panel_bytes + 8 * n_kernels * landmarks**2,
        graph,
        landmarks,
        resident,
        on_workers * spread,
        most_features=most_features,
    )
    return plan._placed(shape.size, shape.width, shape.feature_bytes, n_kernels)


def plan_on_driver(
    shape: JobSize, resources: Resources, block_rows: int | None, form: str, memory: int
) -> Plan:
    """For a method whose workers only vectorise and score, and which needs `memory` on the driver."""
    rows = block_rows or shape.block_rows(SHARD_ROWS, 0, resources)
    task_bytes = shape.task_bytes(rows, 0) + 24 * shape.width * (shape.n_classes - 1)
    return Plan(form, "", rows, memory, task_bytes, shape.stored_bytes, graph="")

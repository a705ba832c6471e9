"""Which form, solver and graph a TFR fit uses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tfr_dist.errors import InputError
from tfr_dist.kernels.formulas import Kernel, Linear
from tfr_dist.kernels.spec import group_by_base
from tfr_dist.methods.plan import JobSize, Plan, plan_landmarks, plan_tiles
from tfr_dist.runtime.workspace import Resources, memory_bytes

MOST_TILED_ROWS = 20_000
MOST_EXACT_GRAPH_ROWS = 20_000


@dataclass(frozen=True)
class FormChoices:
    """What the user has fixed. "auto" and None leave a choice to the plan."""

    form: str
    solver: str
    graph: str
    n_landmarks: int
    block_rows: int | None
    memory: int | str | None

    def __post_init__(self) -> None:
        if self.form == "landmarks" and self.solver == "dense":
            raise InputError('The dense solver and embedding="metric" need tiles: leave form at "auto".')
        memory_bytes(self.memory)

    def plan(self, shape: JobSize, resources: Resources, kernels: Sequence[Kernel]) -> Plan:
        resources = resources.within(self.memory)
        if self.form == "tiles" or self.solver == "dense":
            advice = "Leave `form` and `solver` at auto, which need no N x N matrix."
            return self._tiles(shape, resources).check(resources, advice)
        if self.form == "auto" and shape.size <= MOST_TILED_ROWS:
            tiles = self._tiles(shape, resources)
            if tiles.shortfall(resources, "") is None:
                return tiles
        by_size = "exact" if shape.n_target <= MOST_EXACT_GRAPH_ROWS else "approximate"
        graph = by_size if self.graph == "auto" else self.graph
        curved = [kernel for kernel in kernels if not isinstance(kernel, Linear)]
        shape = replace(shape, n_bases=len(group_by_base(curved)))
        plan = plan_landmarks(shape, resources, self.block_rows, self.n_landmarks, len(curved), graph)
        advice = "Raise `memory`, lower `n_landmarks` or `max_features`, or fit on a sample of the rows."
        return plan.check(resources, advice)

    def _tiles(self, shape: JobSize, resources: Resources) -> Plan:
        dense = self.solver == "dense" or (self.solver == "auto" and shape.suits_dense_solver)
        solver, matrices = ("dense", 2) if dense else ("iterative", 1)
        plan = plan_tiles(shape, resources, solver, self.block_rows, matrices, 4)
        return replace(plan, graph="approximate") if self.graph == "approximate" else plan

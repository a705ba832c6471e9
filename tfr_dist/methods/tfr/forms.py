"""Which form, solver and graph a TFR fit uses. "auto" and None in its settings leave a choice to the plan."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from tfr_dist.kernels.formulas import Kernel, Linear, group_by_base
from tfr_dist.methods.plan import (
    MOST_EXACT_GRAPH_ROWS,
    MOST_TILED_DOCUMENTS,
    MOST_TILED_ROWS,
    JobSize,
    Plan,
    plan_landmarks,
    plan_tiles,
)
from tfr_dist.runtime.workspace import Resources


class FormSettings(Protocol):
    form: str
    solver: str
    graph: str
    embedding: str
    n_landmarks: int
    block_rows: int | None
    memory: int | str | None


def choose_form(
    given: FormSettings, size: JobSize, resources: Resources, kernels: Sequence[Kernel], is_text: bool
) -> Plan:
    """`is_text` says that the kernels are the default ones, on chosen views or on terms."""
    resources, needs_dense = (
        resources.within(given.memory),
        given.solver == "dense" or given.embedding == "metric",
    )
    dense = needs_dense or (given.solver == "auto" and size.suits_dense_solver)
    tiles = plan_tiles(
        size, resources, "dense" if dense else "iterative", given.block_rows, 2 if dense else 1, 4
    )
    graph = "approximate" if given.graph == "approximate" else "exact"
    tiles = replace(tiles, graph=graph, placement="driver", unknowns="rows")
    if given.form == "tiles" or needs_dense:
        return tiles.check(resources, "Leave `form` and `solver` at auto, which need no N x N matrix.")
    curved = [kernel for kernel in kernels if not isinstance(kernel, Linear)]
    is_small = dense or size.size <= (MOST_TILED_DOCUMENTS if is_text or not curved else MOST_TILED_ROWS)
    if given.form == "auto" and is_small and tiles.shortfall(resources, "") is None:
        return tiles
    by_size = "exact" if size.n_target <= MOST_EXACT_GRAPH_ROWS else "approximate"
    graph = by_size if given.graph == "auto" else given.graph
    size = replace(size, n_bases=len(group_by_base(curved)))
    plan = plan_landmarks(size, resources, given.block_rows, given.n_landmarks, len(curved), graph)
    return plan.check(
        resources, "Raise `memory`, lower `n_landmarks` or `max_features`, or fit on a sample of the rows."
    )

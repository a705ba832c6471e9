"""Building, across all workers, the blocks that a task's trials will find in the store."""

from collections.abc import Iterable
from contextlib import suppress

from tfr_dist.blocks.features import Features
from tfr_dist.blocks.plan import Plan
from tfr_dist.execution.workspace import Workspace
from tfr_dist.inputs.domains import TrainingData
from tfr_dist.inputs.vectorising import vectorise
from tfr_dist.numerics.graphs import NEIGHBOUR_LIST_LENGTH
from tfr_dist.sweeps.candidates import model_for
from tfr_dist.sweeps.grid import Candidate


def build_shared(workspace: Workspace, data: TrainingData, trials: Iterable[tuple[Candidate, Plan]]) -> None:
    """This only saves time: a trial makes any block that it lacks."""
    features: dict[tuple[int, int], Features] = {}
    built = set()
    for candidate, plan in trials:
        model, layout = model_for(candidate, data.views), (plan.block_rows, candidate.seed)
        listed = max(getattr(model, "n_neighbors", 0), NEIGHBOUR_LIST_LENGTH)
        kernels = repr(getattr(model, "kernels", None))
        blocks = (type(model), kernels, listed, layout, plan.form, plan.graph, plan.landmarks)
        if blocks in built:
            continue
        built.add(blocks)
        # The trials that an error concerns will meet it again, and record it.
        with suppress(Exception):
            if layout not in features:
                features[layout] = vectorise(workspace, data, *layout)[0]
            model._build_shared(features[layout], data, plan)

"""A sweep's trials: each is a whole fit inside one worker's thread, on the store's shared blocks."""

import io
import json
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from statistics import fmean
from time import perf_counter
from zipfile import BadZipFile

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from tfr_dist.errors import InputError, RefusedError, explain, redact
from tfr_dist.fit import fit, plan_fit, seed_of
from tfr_dist.kernels.features import Features
from tfr_dist.methods.base import Method
from tfr_dist.models import METHODS, method_for
from tfr_dist.numerics.arrays import Array
from tfr_dist.problem.plan import Plan
from tfr_dist.problem.preparation import Problem
from tfr_dist.review.state import ReviewState
from tfr_dist.runs.status import from_stored
from tfr_dist.runs.sweep.grid import UNADAPTED, Grid, Setup, require_known
from tfr_dist.runs.sweep.tasks import Workload, method_of, stitch
from tfr_dist.runtime.executors import Threads
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.workspace import Resources, Workspace

SET_ELSEWHERE = {
    "random_state": "seeds",
    "store": "the sweep's own `store`",
    **dict.fromkeys(("views", "category", "number"), "the task's column keys"),
}
# These leave the function that is minimised as it is.
SAME_OBJECTIVE = ("kernels", "learn_weights", "step", "solver", "init", "max_iter", "block_rows", "memory")

# Dask pauses a worker at 80 % of its memory.
USABLE_MEMORY = 0.7

DAMAGE = (BadZipFile, zlib.error, EOFError, ValueError, KeyError, RuntimeError)


def check_setups(grid: Grid) -> None:
    kinds = list(dict.fromkeys(task.reading.task for task in grid.tasks))
    for setup, kind in product(grid.setups, kinds):
        require_known([setup.method], METHODS, "tfr_dist", "method")
        where = f"[methods.{setup.method}]"
        for name in setup.settings.keys() & SET_ELSEWHERE:
            raise InputError(f"{where} cannot set {name}. Use {SET_ELSEWHERE[name]}.")
        known = method_for(setup.method, kind)[0]().get_params(deep=False).keys() - SET_ELSEWHERE
        require_known(setup.settings, sorted(known), where, "setting")
        try:
            method_of(setup, kind)
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
    adapting = (setup for setup in grid.setups if setup.method != UNADAPTED)
    if grid.criterion == "objective" and len({_objective_of(setup, kinds[0]) for setup in adapting}) != 1:
        raise InputError(
            'criterion = "objective" compares only trials of one method at equal penalties. '
            f"Vary nothing but seeds, {', '.join(SAME_OBJECTIVE)}, or leave criterion out."
        )


def _objective_of(setup: Setup, task: str | None) -> str:
    method = method_of(setup, task)
    ignored = (*SAME_OBJECTIVE, *SET_ELSEWHERE)
    return repr([type(method), *(value for name, value in method.settings.items() if name not in ignored)])


@dataclass(frozen=True)
class TrialResult:
    """What is kept of a trial. A failed one has only its error."""

    plan: Plan | None = None
    predicted: dict[str, Array] = field(default_factory=dict)  # by role, the values of its guesses
    measures: dict[str, float] = field(default_factory=dict)
    error: str | None = None

    @classmethod
    def failed(cls, error: BaseException) -> "TrialResult":
        return cls(error=explain(error, has_settings=True) or redact(f"{type(error).__name__}: {error}"))

    @classmethod
    def of_folds(cls, folds: Array, results: Sequence["TrialResult"]) -> "TrialResult":
        """Each row's label comes from the fold that held it out."""
        if failure := next((result for result in results if result.error), None):
            return failure
        labels = stitch(folds, [result.predicted["target"] for result in results])
        measures = {name: fmean(result.measures[name] for result in results) for name in results[0].measures}
        return cls(results[0].plan, {"target": labels, "validation": labels}, measures)


def plan_trial(setup: Setup, workload: Workload, resources: Resources) -> Plan:
    """The trial is its own driver, so all of it must fit one thread's memory."""
    memory = int(USABLE_MEMORY * resources.worker_memory)
    try:
        own = replace(resources, driver_memory=memory, worker_memory=memory)
        return plan_fit(*workload.prepared(setup), own)
    except RefusedError as error:
        raise RefusedError(f"{error} In a sweep, a trial's driver is one thread of a worker.") from error


def build_shared(workspace: Workspace, fits: Iterable[tuple[Problem, Method, Plan]]) -> None:
    """Has all the workers make the blocks that these fits will look for. This only saves time."""
    features: dict[tuple[object, ...], Features] = {}
    built = set()
    for problem, method, plan in fits:
        data = problem.data
        layout = plan.block_rows, seed_of(method), len(data.source), len(data.target), repr(data.views)
        blocks = type(method), repr(method.shared_settings), layout, plan.form, plan.graph, plan.landmarks
        if blocks in built:
            continue
        built.add(blocks)
        # A fit makes any block that it lacks, so those that an error concerns will meet it again.
        with suppress(Exception):
            if layout not in features:
                features[layout] = data.vectorise(workspace, *layout[:2])[0]
            method.build_shared(data, features[layout], plan)


def run_trial(workload: Workload, setup: Setup, plan: Plan) -> TrialResult:
    start, (problem, method) = perf_counter(), workload.prepared(setup)
    fitted = fit(problem, method, plan, Workspace(workload.store, Threads(1)).cached())
    predictor = fitted.batch.predictor
    features = {role: rows.features(predictor) for role, rows in workload.held_out.items()}
    guesses = {"target": ReviewState(fitted.batch).guesses}
    guesses |= {role: predictor.guesses(own) for role, own in features.items()}
    measures = guesses["target"].criteria() | {"seconds": round(perf_counter() - start, 3)}
    if history := fitted.learned.diagnostics.history:
        measures["objective"] = float(history[-1]["objective"])
    predicted = {
        role: own.values.astype(np.int16) if own.values.dtype.kind == "i" else own.values
        for role, own in guesses.items()
    }
    if workload.nearest is not None:
        source, target = np.split(problem.spread(fitted.features, False), [len(problem.given.source)])
        predicted["nearest"] = pairwise_distances_argmin(
            features["test"], source if workload.nearest == "source" else target
        )
    return TrialResult(plan, predicted, measures)


@dataclass(frozen=True)
class Journal:
    location: Location
    sweep: str  # the fingerprint of its data and grid

    def write(self, task: str, trial: int, result: TrialResult) -> None:
        """A failure is not kept, so that a resumed sweep tries it again."""
        if result.plan is not None:
            details = json.dumps(
                {"sweep": self.sweep, "plan": asdict(result.plan), "measures": result.measures}
            )
            with self._file(task, trial).writing() as stream:
                np.savez_compressed(stream, details=details, **result.predicted)  # type: ignore[arg-type]

    def read(self, task: str, trial: int) -> TrialResult | None:
        """None if it is missing, is another sweep's, or fails the zip's checksums."""
        try:
            arrays = dict(np.load(io.BytesIO(self._file(task, trial).read_bytes())))
            details = json.loads(arrays.pop("details").item())
        except (FileNotFoundError, *DAMAGE):
            return None
        if details["sweep"] != self.sweep:
            return None
        return TrialResult(from_stored(Plan, details["plan"]), arrays, details["measures"])

    def _file(self, task: str, trial: int) -> Location:
        return self.location / task / f"{trial}.npz"

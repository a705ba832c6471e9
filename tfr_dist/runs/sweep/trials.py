"""A sweep's trials: each is a whole fit inside one worker's thread, on the store's shared blocks."""

import io
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from statistics import fmean
from time import perf_counter
from zipfile import BadZipFile

import numpy as np
from scipy.stats import entropy
from sklearn.metrics import pairwise_distances_argmin

from tfr_dist.errors import InputError, RefusedError, explain, redact
from tfr_dist.evaluation.guesses import ClassGuesses, Guesses
from tfr_dist.methods.base import Adapter
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.pipeline import fit_dataset, plan_fit
from tfr_dist.methods.plan import Plan
from tfr_dist.methods.result import Diagnostics
from tfr_dist.models import METHODS, make_model, method_for
from tfr_dist.numerics.arrays import Array
from tfr_dist.runs.status import from_stored
from tfr_dist.runs.sweep.grid import UNADAPTED, Grid, Setup, require_known
from tfr_dist.runs.sweep.tasks import Problem, stitch
from tfr_dist.runtime.executors import Threads
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.workspace import Resources, Workspace
from tfr_dist.views.base import View

SET_ELSEWHERE = {
    "random_state": "seeds",
    "store": "the sweep's own `store`",
    "views": "the task's column keys",
}
# These leave the function that is minimised as it is.
SAME_OBJECTIVE = ("kernels", "learn_weights", "step", "solver", "init", "max_iter", "block_rows", "memory")

# Dask pauses a worker at 80 % of its memory.
USABLE_MEMORY = 0.7

DAMAGE = (BadZipFile, zlib.error, EOFError, ValueError, KeyError, RuntimeError)


def model_for(setup: Setup, views: Mapping[str, View] | None, task: str | None) -> Adapter:
    return make_model(setup.method, setup.settings | {"views": views, "random_state": setup.seed}, task)


def prepare(setup: Setup, problem: Problem) -> tuple[Adapter, Dataset]:
    task = problem.data.targets.task
    data = problem.data_for(model_for(setup, None, task))
    return model_for(setup, None if data.choice else data.views, task), data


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
            model_for(setup, None, kind)
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
    adapting = (setup for setup in grid.setups if setup.method != UNADAPTED)
    if grid.criterion == "objective" and len({_objective_of(setup, kinds[0]) for setup in adapting}) != 1:
        raise InputError(
            'criterion = "objective" compares only trials of one method at equal penalties. '
            f"Vary nothing but seeds, {', '.join(SAME_OBJECTIVE)}, or leave criterion out."
        )


def _objective_of(setup: Setup, task: str | None) -> str:
    model = model_for(setup, None, task)
    ignored = (*SAME_OBJECTIVE, *SET_ELSEWHERE)
    settings = model.get_params(deep=False)
    return repr([type(model), *(value for name, value in settings.items() if name not in ignored)])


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


@dataclass(frozen=True)
class TrialFit:
    model: Adapter
    diagnostics: Diagnostics
    guesses: dict[str, Guesses]  # by role
    nearest: Array | None = None  # for each test row, the nearest row of the domain that was asked for


def plan_trial(setup: Setup, problem: Problem, resources: Resources) -> Plan:
    """The trial is its own driver, so all of it must fit one thread's memory."""
    memory = int(USABLE_MEMORY * resources.worker_memory)
    try:
        own = replace(resources, driver_memory=memory, worker_memory=memory)
        return plan_fit(*prepare(setup, problem), own, report=False)
    except RefusedError as error:
        raise RefusedError(f"{error} In a sweep, a trial's driver is one thread of a worker.") from error


def fit_setup(problem: Problem, setup: Setup, plan: Plan) -> TrialFit:
    model, data = prepare(setup, problem)
    workspace = Workspace(problem.store, Threads(1)).cached()
    candidate = fit_dataset(model, data, workspace, plan, report=False).adapted
    features = {role: rows.features(model.predictor_) for role, rows in problem.held_out.items()}
    held_out = {role: model.predictor_.guesses(own) for role, own in features.items()}
    fitted = TrialFit(model, candidate.learned.diagnostics, {"target": candidate.guesses, **held_out})
    if problem.nearest is None:
        return fitted
    source, target = np.split(candidate.embedding, [len(problem.data.source)])
    known = source if problem.nearest == "source" else target
    return replace(fitted, nearest=pairwise_distances_argmin(features["test"], known))


def run_trial(problem: Problem, setup: Setup, plan: Plan) -> TrialResult:
    start = perf_counter()
    fitted = fit_setup(problem, setup, plan)
    target = fitted.guesses["target"]
    measures = {"confidence": float(target.confidence.mean()), "seconds": round(perf_counter() - start, 3)}
    if is_classes := isinstance(target, ClassGuesses):
        chances = target.expected()
        measures["information"] = float(entropy(chances.mean(axis=0)) - entropy(chances, axis=1).mean())
        measures["largest_share"] = float(fitted.model.target_shares_.max())
    if history := fitted.diagnostics.history:
        measures["objective"] = float(history[-1]["objective"])
    predicted = {
        role: own.values.astype(np.int16) if is_classes else own.values
        for role, own in fitted.guesses.items()
    }
    if fitted.nearest is not None:
        predicted["nearest"] = fitted.nearest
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

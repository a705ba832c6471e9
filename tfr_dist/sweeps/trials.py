"""One trial: a whole fit inside one worker's thread, on the store's shared blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from time import perf_counter

import numpy as np
from scipy.stats import entropy
from sklearn.metrics import pairwise_distances_argmin

from tfr_dist.arrays import Array
from tfr_dist.blocks.plan import Plan, Resources
from tfr_dist.errors import RefusedError, explain, redact
from tfr_dist.estimator.adapter import DomainAdapter
from tfr_dist.execution.executors import Threads
from tfr_dist.execution.workspace import Workspace
from tfr_dist.inputs.domains import TrainingData
from tfr_dist.sweeps.candidates import model_for
from tfr_dist.sweeps.folds import stitch
from tfr_dist.sweeps.grid import Candidate
from tfr_dist.sweeps.tasks import Problem

# Dask pauses a worker at 80 % of its memory.
USABLE_MEMORY = 0.7


@dataclass(frozen=True)
class Result:
    """What is kept of a trial. A failed one has only its error."""

    plan: Plan | None = None
    predicted: dict[str, Array] = field(default_factory=dict)  # by role, each row's class position
    measures: dict[str, float] = field(default_factory=dict)
    error: str | None = None

    @classmethod
    def failed(cls, error: BaseException) -> "Result":
        return cls(error=explain(error) or redact(f"{type(error).__name__}: {error}"))

    @classmethod
    def of_folds(cls, folds: Array, results: Sequence["Result"]) -> "Result":
        """Each row's label comes from the fold that held it out."""
        if failure := next((result for result in results if result.error), None):
            return failure
        labels = stitch(folds, [result.predicted["target"] for result in results])
        measures = {name: fmean(result.measures[name] for result in results) for name in results[0].measures}
        return cls(results[0].plan, {"target": labels, "validation": labels}, measures)


@dataclass(frozen=True)
class Fitted:
    model: DomainAdapter
    probabilities: dict[str, Array]  # by role
    nearest: Array | None = None  # for each test row, the nearest row of the domain that was asked for


def plan_trial(candidate: Candidate, data: TrainingData, resources: Resources) -> Plan:
    """The trial is its own driver, so all of it must fit one thread's memory."""
    memory = int(USABLE_MEMORY * resources.worker_memory)
    try:
        own = replace(resources, driver_memory=memory, worker_memory=memory)
        return model_for(candidate, data.views)._plan(data, own)
    except RefusedError as error:
        raise RefusedError(f"{error} In a sweep, a trial's driver is one thread of a worker.") from error


def fit_candidate(problem: Problem, candidate: Candidate, plan: Plan) -> Fitted:
    model = model_for(candidate, problem.data.views)
    outcome = model._fit_data(Workspace(problem.store, Threads(1)).cached(), problem.data, plan)
    features = {role: rows.features(model.predictor_) for role, rows in problem.held_out.items()}
    held_out = {role: model.predictor_.answer("predict_proba", own) for role, own in features.items()}
    fitted = Fitted(model, {"target": outcome.target_probabilities, **held_out})
    if problem.nearest is None:
        return fitted
    source, target = np.split(outcome.embedding, [len(problem.data.source)])
    known = source if problem.nearest == "source" else target
    return replace(fitted, nearest=pairwise_distances_argmin(features["test"], known))


def run_trial(problem: Problem, candidate: Candidate, plan: Plan) -> Result:
    start = perf_counter()
    fitted = fit_candidate(problem, candidate, plan)
    target = fitted.probabilities["target"]
    measures = {
        "information": float(entropy(target.mean(axis=0)) - entropy(target, axis=1).mean()),
        "confidence": float(target.max(axis=1).mean()),
        "largest_share": float(fitted.model.target_shares_.max()),
        "seconds": round(perf_counter() - start, 3),
    }
    if history := getattr(fitted.model, "history_", None):
        measures["objective"] = float(history[-1]["objective"])
    predicted = {role: own.argmax(axis=1).astype(np.int16) for role, own in fitted.probabilities.items()}
    if fitted.nearest is not None:
        predicted["nearest"] = fitted.nearest
    return Result(plan, predicted, measures)

"""The one fit, which Python, the command line and sweeps all call."""

import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tfr_dist.errors import InputError
from tfr_dist.evaluation.review import rows_to_check
from tfr_dist.kernels.banks.features import Features
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.findings import Findings
from tfr_dist.methods.linear_svm import svm_bytes
from tfr_dist.methods.plan import Plan
from tfr_dist.methods.predictor import Predictor, empty_documents_note
from tfr_dist.methods.result import Candidate, FitResult
from tfr_dist.runtime.records import fingerprint
from tfr_dist.runtime.workspace import Resources, Workspace
from tfr_dist.views.base import Encoder

if TYPE_CHECKING:
    from tfr_dist.methods.base import DomainAdapter

COLLAPSE_SHARE = 0.97


def fit_fingerprint(model: "DomainAdapter", data: Dataset) -> str:
    settings = {name: value for name, value in model.get_params(deep=False).items() if name != "store"}
    return fingerprint(type(model).__name__, settings, data.fingerprint())


def plan_fit(model: "DomainAdapter", data: Dataset, resources: Resources, *, report: bool) -> Plan:
    """How the fit will run. Refuses one that cannot."""
    if data.is_checked.any() and not model._takes_checked():
        raise InputError(
            'Only TFR with embedding="scores", the default, and no adaptation learn from checked rows.'
        )
    plan = model._plan(data, resources)
    if not report:
        return plan
    # The two models take turns with the memory. Short of it, the unadapted one trains on fewer rows.
    room = resources.within(model.get_params(deep=False).get("memory")).driver_memory
    return replace(plan, driver_memory=max(plan.driver_memory, min(svm_bytes(data.size()), room)))


def fit_dataset(
    model: "DomainAdapter", data: Dataset, workspace: Workspace, plan: Plan, *, report: bool
) -> FitResult:
    """Fits `model` in place. With `report`, it also fits the unadapted model and compares the two."""
    features, encoders = data.vectorise(workspace, plan.block_rows, _seed(model))
    if _reads_text(data) and features.empty_rows()[: len(data.source)].all():
        raise InputError(
            f"Every document in {data.source.table.name} is empty or has no usable term. "
            "Is it the right column?"
        )
    if not report:
        return FitResult(_fit_candidate(model, data, features, encoders, plan))
    # The quick one first, so that no failure of it can cost the long one.
    unadapted = _fit_candidate(model._unadapted(), data, features, encoders, plan)
    adapted = _fit_candidate(model, data, features, encoders, plan)
    return FitResult(adapted, unadapted, Findings.gather(data, features, plan, adapted, unadapted))


def build_shared(workspace: Workspace, data: Dataset, fits: Iterable[tuple["DomainAdapter", Plan]]) -> None:
    """Has all the workers make the blocks that these fits will look for. This only saves time."""
    features: dict[tuple[int, int], Features] = {}
    built = set()
    for model, plan in fits:
        layout = plan.block_rows, _seed(model)
        blocks = type(model), repr(model._shared_settings()), layout, plan.form, plan.graph, plan.landmarks
        if blocks in built:
            continue
        built.add(blocks)
        # A fit makes any block that it lacks, so those that an error concerns will meet it again.
        with suppress(Exception):
            if layout not in features:
                features[layout] = data.vectorise(workspace, *layout)[0]
            model._build_shared(features[layout], data, plan)


def _seed(model: "DomainAdapter") -> int:
    return secrets.randbits(32) if model.random_state is None else int(model.random_state)


def _reads_text(data: Dataset) -> bool:
    return any(view.reads_text for view in data.views.values())


def _fit_candidate(
    model: "DomainAdapter", data: Dataset, features: Features, encoders: Mapping[str, Encoder], plan: Plan
) -> Candidate:
    learned, classes, is_checked = model._learn(features, data, plan), data.classes, data.is_checked
    scores = learned.head.scores(learned.embedding[len(data.source) :])
    probabilities = learned.head.probabilities(scores)
    probabilities[is_checked] = np.eye(len(classes))[data.checked[is_checked]]
    candidate = Candidate(model, learned, probabilities, rows_to_check(scores, ~is_checked))
    model.predictor_, model.classes_ = (
        Predictor(encoders, learned.feature_map, learned.head, classes),
        classes,
    )
    model.n_features_in_ = sum(encoder.width for encoder in encoders.values())
    model.n_empty_ = int(features.empty_rows().sum()) if _reads_text(data) else 0
    model.transduction_, model.target_proba_ = classes[candidate.labels], probabilities
    model.target_shares_ = np.bincount(candidate.labels, minlength=len(classes)) / max(1, len(scores))
    model.to_check_ = data.target.ids.take(candidate.to_check).to_numpy()
    model.warnings_ = _notes(model, data) + data.targets.notes() + learned.notes
    return candidate


def _notes(model: "DomainAdapter", data: Dataset) -> list[str]:
    notes = []
    if data.n_unlabelled:
        notes.append(f"Source rows without a label, left out: {data.n_unlabelled:,}.")
    if model.n_empty_:
        notes.append(empty_documents_note(model.n_empty_, "the source or target"))
    largest = int(model.target_shares_.argmax())
    if model.target_shares_[largest] >= COLLAPSE_SHARE and len(data.target) > 1:
        notes.append(
            f"The class {data.classes.tolist()[largest]!r} takes {model.target_shares_[largest]:.1%} of "
            f"the target. Unless you expect that, the fit has collapsed: {model._collapse_advice}."
        )
    return notes

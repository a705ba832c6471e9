"""The one fit, which Python, the command line and sweeps all call."""

import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tfr_dist.errors import InputError
from tfr_dist.evaluation.review import rows_to_check
from tfr_dist.kernels.banks.features import Features
from tfr_dist.methods.copies import FittedRows
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.findings import Findings
from tfr_dist.methods.linear_svm import svm_bytes
from tfr_dist.methods.plan import Plan
from tfr_dist.methods.predictor import Predictor, empty_documents_note
from tfr_dist.methods.result import Candidate, FitResult
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.records import fingerprint
from tfr_dist.runtime.workspace import Resources, Workspace
from tfr_dist.views.base import Encoder

if TYPE_CHECKING:
    from tfr_dist.methods.base import DomainAdapter

COLLAPSE_SHARE = 0.97
# A share in the target, as a part of that in the source.
LOPSIDED, VANISHED = 0.25, 0.05


def fit_fingerprint(model: "DomainAdapter", data: Dataset) -> str:
    settings = {name: value for name, value in model.get_params(deep=False).items() if name != "store"}
    return fingerprint(type(model).__name__, settings, data.fingerprint())


def plan_fit(model: "DomainAdapter", data: Dataset, resources: Resources, *, report: bool) -> Plan:
    """How the fit will run. Refuses one that cannot."""
    if data.is_checked.any() and not model._takes_checked():
        raise InputError(
            'Only TFR with embedding="scores", the default, and no adaptation learn from checked rows.'
        )
    data = model._fitted_rows(data).data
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
    rows = model._fitted_rows(data)
    features, encoders = rows.data.vectorise(workspace, plan.block_rows, _seed(model))
    if data.reads_text and features.empty_rows()[: len(rows.data.source)].all():
        raise InputError(
            f"Every document in {data.source.table.name} is empty or has no usable term. "
            "Is it the right column?"
        )
    rows = replace(rows, data=rows.data.with_views({name: data.views[name] for name in encoders}))
    fit = partial(_fit_candidate, data, rows, features, encoders, plan)
    if not report:
        return FitResult(fit(model), rows, features)
    # The quick one first, so that no failure of it can cost the long one.
    unadapted = fit(model._unadapted(rows.data))
    adapted = fit(model)
    return FitResult(
        adapted, rows, features, unadapted, Findings.gather(data, features, plan, adapted, unadapted)
    )


def build_shared(workspace: Workspace, fits: Iterable[tuple["DomainAdapter", Dataset, Plan]]) -> None:
    """Has all the workers make the blocks that these fits will look for. This only saves time."""
    features: dict[tuple[object, ...], Features] = {}
    built = set()
    for model, data, plan in fits:
        own = model._fitted_rows(data).data
        layout = plan.block_rows, _seed(model), len(own.source), len(own.target), repr(own.views)
        blocks = type(model), repr(model._shared_settings()), layout, plan.form, plan.graph, plan.landmarks
        if blocks in built:
            continue
        built.add(blocks)
        # A fit makes any block that it lacks, so those that an error concerns will meet it again.
        with suppress(Exception):
            if layout not in features:
                features[layout] = own.vectorise(workspace, *layout[:2])[0]
            model._build_shared(features[layout], own, plan)


def _seed(model: "DomainAdapter") -> int:
    return secrets.randbits(32) if model.random_state is None else int(model.random_state)


def _fit_candidate(
    data: Dataset,
    rows: FittedRows,
    features: Features,
    encoders: Mapping[str, Encoder],
    plan: Plan,
    model: "DomainAdapter",
) -> Candidate:
    learned, classes, is_checked = model._learn(features, rows.data, plan), data.classes, data.is_checked
    model.predictor_ = Predictor(encoders, learned.feature_map, learned.head, classes, learned.of_empty)
    is_empty = rows.spread(features.empty_rows(), True) & data.reads_text
    embedding = rows.spread(learned.embedding, False)
    if is_empty.any():
        embedding[is_empty] = model.predictor_.features_of_nothing()
    model.n_empty_, is_empty = int(is_empty.sum()), is_empty[len(data.source) :]
    scores = learned.head.scores(embedding[len(data.source) :])
    probabilities = learned.head.probabilities(scores)
    probabilities[is_checked] = np.eye(len(classes))[data.checked[is_checked]]
    worth_asking = (
        ~is_checked & ~is_empty & ~pd.Series(rows.positions[len(data.source) :]).duplicated().to_numpy()
    )
    candidate = Candidate(
        model, learned, embedding, probabilities, is_empty, rows_to_check(scores, worth_asking)
    )
    model.classes_, model.views_, model.target_empty_ = classes, dict(rows.data.views), is_empty
    model.n_features_in_ = sum(encoder.width for encoder in encoders.values())
    model.transduction_, model.target_proba_ = classes[candidate.labels], probabilities
    model.target_shares_ = np.bincount(candidate.labels, minlength=len(classes)) / max(1, len(scores))
    model.to_check_ = data.target.ids.take(candidate.to_check).to_numpy()
    model.checked_ = dict(
        zip(data.target.ids[is_checked], classes[data.checked[is_checked]].tolist(), strict=True)
    )
    model.warnings_ = _notes(model, data) + data.targets.notes() + learned.notes
    return candidate


def _notes(model: "DomainAdapter", data: Dataset) -> list[str]:
    notes = list(data.choice.notes) if data.choice else []
    if data.n_unlabelled:
        notes.append(f"Source rows without a label, left out: {data.n_unlabelled:,}.")
    if model.n_empty_:
        notes.append(empty_documents_note(model.n_empty_, "the source or target"))
    return notes + _share_notes(model, data)


def has_collapsed(found: Array, usual: Array) -> bool:
    """Whether one class takes nearly all of the target, though not of the source. Both are shares."""
    largest = found.argmax()
    return bool(found[largest] >= COLLAPSE_SHARE and 1 - found[largest] < LOPSIDED * (1 - usual[largest]))


def _share_notes(model: "DomainAdapter", data: Dataset) -> list[str]:
    """Shares that are far from the source's, unless the user has given them."""
    labels = model.target_proba_[~model.target_empty_].argmax(axis=1)
    if len(labels) < 2 or getattr(model, "target_prior", "auto") != "auto":
        return []
    names, found, usual = (
        data.classes.tolist(),
        np.bincount(labels, minlength=len(data.classes)) / len(labels),
        np.bincount(data.labels) / len(data.labels),
    )
    largest = int(found.argmax())
    if has_collapsed(found, usual):
        return [
            f"The class {names[largest]!r} takes {found[largest]:.1%} of the target. Unless you expect "
            f"that, the fit has collapsed: {model._collapse_advice}."
        ]
    # A class that is small in the source, or a small target, can miss out by chance.
    is_expected = (usual >= 0.5 / len(names)) & (VANISHED * usual * len(labels) >= 1)
    lost = np.flatnonzero(is_expected & (found < VANISHED * usual))
    if not len(lost):
        return []
    label = lost[usual[lost].argmax()]
    return [
        f"The class {names[label]!r} has {usual[label]:.0%} of the source, but gets {found[label]:.1%} of "
        f"the target. Unless you expect that, the fit has missed it: {model._collapse_advice}."
    ]

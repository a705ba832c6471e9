"""The one fit, which Python, the command line and sweeps all call."""

import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tfr_dist.data.table import request_for, requested_names
from tfr_dist.data.targets import Classes
from tfr_dist.errors import InputError
from tfr_dist.evaluation.review import answered_top
from tfr_dist.kernels.features import Features
from tfr_dist.kernels.maps import Similarity, rows_of
from tfr_dist.methods.copies import FittedRows, shared_by_copies
from tfr_dist.methods.correction import GROWING_ROWS, MOST_TEACHING_ANSWERS, Update
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.findings import Findings
from tfr_dist.methods.linear_svm import class_scores, svm_bytes
from tfr_dist.methods.plan import Plan
from tfr_dist.methods.predictor import Predictor, empty_documents_note, fitted_attributes, target_attributes
from tfr_dist.methods.result import Candidate, FitResult, Learned
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.runtime.records import fingerprint
from tfr_dist.runtime.workspace import Resources, Workspace
from tfr_dist.views.base import Encoder

if TYPE_CHECKING:
    from tfr_dist.methods.base import Adapter

COLLAPSE_SHARE = 0.97
# A share in the target, as a part of that in the source.
LOPSIDED, VANISHED = 0.25, 0.05


def fit_fingerprint(model: "Adapter", data: Dataset) -> str:
    settings = {name: value for name, value in model.get_params(deep=False).items() if name != "store"}
    return fingerprint(type(model).__name__, settings, data.fingerprint())


def plan_fit(model: "Adapter", data: Dataset, resources: Resources, *, report: bool) -> Plan:
    """How the fit will run. Refuses one that cannot."""
    if data.is_checked.any() and not model._takes_checked():
        raise InputError(
            'Only TFR with embedding="scores", the default, and no adaptation learn from checked rows.'
        )
    if data.weights is not None and not model._takes_checked():
        raise InputError("Only TFR and no adaptation weigh rows. For this method, a weight must be 0 or 1.")
    data = model._fitted_rows(data.without_new_classes()).data
    plan = model._plan(data, resources)
    if not report:
        return plan
    # The two models take turns with the memory. Short of it, the unadapted one trains on fewer rows.
    room = resources.within(model.get_params(deep=False).get("memory")).driver_memory
    return replace(plan, driver_memory=max(plan.driver_memory, min(svm_bytes(data.size()), room)))


def fit_dataset(
    model: "Adapter", data: Dataset, workspace: Workspace, plan: Plan, *, report: bool
) -> FitResult:
    """Fits `model` in place. With `report`, it also fits the unadapted model and compares the two."""
    rows = model._fitted_rows(data.without_new_classes())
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


def build_shared(workspace: Workspace, fits: Iterable[tuple["Adapter", Dataset, Plan]]) -> None:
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


def _seed(model: "Adapter") -> int:
    return secrets.randbits(32) if model.random_state is None else int(model.random_state)


def _fit_candidate(
    data: Dataset,
    rows: FittedRows,
    features: Features,
    encoders: Mapping[str, Encoder],
    plan: Plan,
    model: "Adapter",
) -> Candidate:
    learned, is_checked, n_source = model._learn(features, rows.data, plan), data.is_checked, len(data.source)
    predictor = Predictor(encoders, learned.feature_map, learned.head, rows.data.classes, learned.of_empty)
    is_empty = rows.spread(features.empty_rows(), True) & data.reads_text
    model.n_empty_ = int(is_empty.sum())
    is_distinct = ~is_empty[n_source:] & ~pd.Series(rows.positions[n_source:]).duplicated().to_numpy()

    def candidate_of(predictor: Predictor, learned: Learned, told: Array) -> Candidate:
        embedding = rows.spread(learned.embedding, False)
        if is_empty.any():
            embedding[is_empty] = predictor.features_of_nothing()
        scores = learned.head.scores(embedding[n_source:])
        guesses = learned.head.guess(scores, predictor.classes)
        is_told = told != UNKNOWN
        guesses = guesses.answered(is_told, data.targets.values(told[is_told]))
        to_check = guesses.to_check(scores, is_distinct & ~is_told)
        return Candidate(model, learned, embedding, guesses, is_empty[n_source:], to_check)

    candidate = candidate_of(predictor, learned, np.full(len(is_checked), UNKNOWN))
    if is_checked.any():
        predictor, learned = _with_answers(predictor, candidate, data, rows, features)
        codes = {row: data.checked[row] for row in np.flatnonzero(is_checked).tolist()}
        candidate = candidate_of(predictor, learned, shared_by_copies(rows.positions[n_source:], codes))
    guesses = candidate.guesses
    for name, value in (fitted_attributes(predictor, guesses) | target_attributes(guesses)).items():
        setattr(model, name, value)
    model.views_, model.target_empty_, model.sources_ = (
        dict(rows.data.views),
        candidate.is_empty,
        list(data.sources),
    )
    if not (data.source.table.bare or data.source.table.files):
        model.feature_names_in_ = np.array(requested_names(request_for(data.source.keys.values())), object)
    model.n_features_in_ = sum(encoder.width for encoder in encoders.values())
    model.to_check_ = data.target.ids.take(candidate.to_check).to_numpy()
    answers = data.targets.shown(data.checked[is_checked]).tolist()
    model.checked_ = dict(zip(data.target.ids[is_checked], answers, strict=True))
    model.warnings_ = _notes(model, data) + data.targets.notes() + learned.notes
    return candidate


def _with_answers(
    predictor: Predictor, first: Candidate, data: Dataset, rows: FittedRows, features: Features
) -> tuple[Predictor, Learned]:
    """The checked rows teach the finished fit, as later answers do."""
    learned, positions = first.learned, rows.positions[len(data.source) :]
    answers, told = np.full(len(learned.embedding), UNKNOWN), data.is_checked & ~first.is_empty
    answers[positions[told]] = data.checked[told]
    suggested = positions[answered_top(first.to_check, np.flatnonzero(told).tolist())]
    others = np.setdiff1d(positions[~first.is_empty], positions[told])
    sample = np.r_[
        features.sample(others, GROWING_ROWS), features.sample(positions[told], MOST_TEACHING_ANSWERS)
    ]
    if not len(sample := np.unique(sample)):
        sample = np.arange(len(rows.data.source), len(answers))
    # In an order that the rows' contents fix, as the update draws on the first.
    order = np.argsort(features.ranks[sample])
    views, sample = rows_of(features.take(sample), order), sample[order]
    scores, is_picked = learned.head.scores(learned.embedding[sample]), ~np.isin(sample, suggested)
    update = Update.of(
        predictor, data.targets, Similarity.within(views), views, scores, answers[sample], is_picked
    )
    embedding = update.widening.scores(learned.embedding) + class_scores(update.added, features)
    return update.predictor, replace(learned, head=update.predictor.readout, embedding=embedding)


def _notes(model: "Adapter", data: Dataset) -> list[str]:
    notes = [*(data.choice.notes if data.choice else ()), *data.notes]
    if data.n_unlabelled:
        notes.append(f"Source rows without a label, left out: {data.n_unlabelled:,}.")
    if model.n_empty_:
        notes.append(empty_documents_note(model.n_empty_, "the source or target"))
    return notes + (_share_notes(model, data) if isinstance(data.targets, Classes) else [])


def has_collapsed(found: Array, usual: Array) -> bool:
    """Whether one class takes nearly all of the target, though not of the source. Both are shares."""
    largest = found.argmax()
    return bool(found[largest] >= COLLAPSE_SHARE and 1 - found[largest] < LOPSIDED * (1 - usual[largest]))


def _share_notes(model: "Adapter", data: Dataset) -> list[str]:
    """Shares that are far from the source's, unless the user has given them."""
    labels = model.target_proba_[~model.target_empty_].argmax(axis=1)
    if len(labels) < 2 or getattr(model, "target_prior", "auto") != "auto":
        return []
    names, found, usual = (
        data.classes.tolist(),
        np.bincount(labels, minlength=len(data.classes)) / len(labels),
        np.bincount(data.labels, minlength=len(data.classes)) / len(data.labels),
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

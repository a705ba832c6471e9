"""The one way from a prepared problem to labels, which Python, the command line and sweeps all take."""

import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tfr_dist._version import __version__
from tfr_dist.data.domain import RawColumn, read_segments
from tfr_dist.data.table import request_for, requested_names
from tfr_dist.errors import InputError
from tfr_dist.evaluation.report import Summary
from tfr_dist.kernels.features import Features
from tfr_dist.methods.base import Learned, Method
from tfr_dist.methods.unadapted import LinearSVM, svm_bytes
from tfr_dist.model.predictor import Predictor, empty_documents_note, is_empty
from tfr_dist.numerics.arrays import Matrix
from tfr_dist.problem.dataset import Dataset, Supervision
from tfr_dist.problem.plan import SHARD_ROWS, TEACHER_SOURCE_ROWS, TEACHER_TARGET_ROWS, Plan
from tfr_dist.problem.preparation import Problem
from tfr_dist.problem.views import Choice
from tfr_dist.review.batch import FittedCorpus, LabelledBatch, Records
from tfr_dist.review.findings import before_and_after
from tfr_dist.review.learning import Origin, answered_top
from tfr_dist.review.state import ReviewState
from tfr_dist.runtime.shards import Layout
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Resources, Workspace
from tfr_dist.views.base import Encoder, View

ADAPTATIONS = {
    "cautious": "Adapted cautiously: the labels stay near those that the source alone gives.",
    "strong": "Adapted strongly: the labels follow the target's own groups.",
}


@dataclass(frozen=True)
class Fit:
    method: Method
    learned: Learned
    batch: LabelledBatch  # with the checked rows' answers in it
    attributes: dict[str, Any]  # the estimator's
    # Only if it was compared with no adaptation.
    unadapted: "Fit | None" = None
    facts: Summary = field(default_factory=dict)  # the summary's entries that no answer changes


def plan_fit(problem: Problem, method: Method, resources: Resources, *, compare: bool = False) -> Plan:
    """How the fit will run. Refuses one that cannot."""
    if problem.given.answers and not method.takes_answers:
        raise InputError(
            'Only TFR with embedding="scores", the default, and no adaptation learn from checked rows.'
        )
    if problem.given.weights is not None and not method.takes_answers:
        raise InputError("Only TFR and no adaptation weigh rows. For this method, a weight must be 0 or 1.")
    plan = method.plan(problem.data, resources)
    if not compare:
        return plan
    # The two models take turns with the memory. Short of it, the unadapted one trains on fewer rows.
    room = resources.within(method.settings.get("memory")).driver_memory
    return replace(plan, driver_memory=max(plan.driver_memory, min(svm_bytes(problem.data.size()), room)))


def fit(problem: Problem, method: Method, plan: Plan, workspace: Workspace, *, compare: bool = False) -> Fit:
    """With `compare`, it also fits the unadapted model, and gathers all that a report needs."""
    data = problem.data
    features, encoders = data.vectorise(workspace, plan.block_rows, seed_of(method))
    if data.reads_text and features.empty_rows()[: len(data.source)].all():
        raise InputError(
            f"Every document in {data.source.table.name} is empty or has no usable term. "
            "Is it the right column?"
        )
    problem = replace(problem, data=data.with_views({name: data.views[name] for name in encoders}))
    learn = partial(_learn, problem, features, encoders, plan)
    if not compare:
        return learn(method)
    svm = LinearSVM(
        views=dict(problem.data.views), block_rows=method.block_rows, random_state=method.random_state
    )
    # The quick one first, so that no failure of it can cost the long one.
    unadapted = learn(method.unadapted() or svm)
    adapted = learn(method)
    workspace.progress.begin("Comparing with no adaptation")
    batch = replace(
        adapted.batch,
        unadapted=ReviewState(unadapted.batch).guesses.values,
        scatters=before_and_after(
            adapted.batch.corpus, problem.data, adapted.learned.head.transformed(adapted.learned.embedding)
        ),
    )
    return replace(adapted, batch=batch, unadapted=unadapted, facts=_facts(adapted, problem.given, plan))


def label(predictor: Predictor, problem: Problem, workspace: Workspace, records: Records) -> LabelledBatch:
    """A batch from a model that is fitted already. Its own encoders read the rows, which go to `records`."""
    data = problem.data
    layout = Layout.even(len(data.source), len(data.target), SHARD_ROWS)
    for domain in data.domains:
        domain.stage(workspace)

    def encode(view: str, store: BlockStore, shard: int) -> Matrix:
        values = read_segments(RawColumn(data.domains, view).shards(layout)[shard], store)
        predictor.encoders[view].accept(values, data.domains[shard in layout.target_shards].table)
        return predictor.encoders[view].encode(values)

    readers = {view: partial(encode, view) for view in predictor.encoders}
    corpus = FittedCorpus.of(workspace, data, layout, readers).kept(records, workspace.progress)
    features, empty = zip(*((predictor.features(own), is_empty(own)) for own in corpus.shards()), strict=True)
    return LabelledBatch.of(predictor, problem, corpus, np.concatenate(features), np.concatenate(empty))


def seed_of(method: Method) -> int:
    return secrets.randbits(32) if method.random_state is None else int(method.random_state)


def _learn(
    problem: Problem, features: Features, encoders: Mapping[str, Encoder], plan: Plan, method: Method
) -> Fit:
    given, data, workspace = problem.given, problem.data, features.workspace
    taught, notes = _distilled(data, method, workspace)
    learned = method.learn(replace(data, supervision=[*data.supervision, *taught]), features, plan)
    predictor = Predictor(encoders, learned.feature_map, learned.head, data.classes, learned.of_empty)
    readers = {name: matrix.read for name, matrix in features.views.items()}
    corpus, empty = FittedCorpus.of(workspace, data, features.layout, readers), features.empty_rows()
    batch = _answered(LabelledBatch.of(predictor, problem, corpus, learned.embedding, empty), given.answers)
    state, n_empty = ReviewState(batch), int(problem.spread(empty, True).sum()) * data.reads_text
    attributes = {
        **learned.attributes,
        **state.attributes,
        "views_": dict(data.views),
        "sources_": list(given.sources),
        "target_empty_": batch.is_empty,
        "n_empty_": n_empty,
        "n_features_in_": sum(encoder.width for encoder in encoders.values()),
        "warnings_": [*_notes(given, method, state, n_empty), *dict.fromkeys([*notes, *learned.notes])],
    }
    if not (given.source.table.bare or given.source.table.files):
        names = requested_names(request_for(given.source.keys.values()))
        attributes["feature_names_in_"] = np.array(names, object)
    return Fit(method, learned, batch, attributes)


def _distilled(data: Dataset, method: Method, workspace: Workspace) -> tuple[list[Supervision], list[str]]:
    """In a large corpus, a fit on a sample with the costly views supervises the others. With its warnings."""
    if not (data.choice and data.choice.sampled and method.preparation.wish):
        return [], []
    # The classes take turns, so that the rarest is in the sample.
    turns = pd.Series(data.source.digests).groupby(data.targets.strata).rank(method="first")
    in_source = np.sort(np.lexsort((data.source.digests, turns))[:TEACHER_SOURCE_ROWS])
    if not len(in_target := data.target.sample(TEACHER_TARGET_ROWS)):
        return [], []
    sample = data.keep(in_source, in_target).with_choice(Choice({**data.views, **data.choice.sampled}))
    problem = Problem.of(sample, drops_copies=True)
    teacher = fit(problem, method, plan_fit(problem, method, Resources.of(workspace)), workspace)
    expected = ReviewState(teacher.batch).guesses.expected()
    return [Supervision(in_target, expected, 1, "the sentence encoder")], teacher.learned.notes


def _answered(batch: LabelledBatch, answers: Mapping[int, str]) -> LabelledBatch:
    """Checked rows are the first update. They count as suggested as far as a review would have asked them."""
    if not answers or batch.digests is None:
        return batch
    suggested = answered_top(ReviewState(batch).to_check, answers).tolist()
    # By content, so that the order of the file does not matter.
    digests = batch.digests.values
    given = {row: answers[row] for row in sorted(answers, key=lambda row: (digests[row], row))}
    return ReviewState(batch, given, dict.fromkeys(suggested, Origin.SUGGESTED)).as_batch()


def _notes(data: Dataset, method: Method, state: ReviewState, n_empty: int) -> list[str]:
    notes = data.warnings
    if data.n_unlabelled:
        notes.append(f"Source rows without a label, left out: {data.n_unlabelled:,}.")
    if n_empty:
        notes.append(empty_documents_note(n_empty, "the source or target"))
    targets, written = replace(state.targets, labels=data.labels), state.guesses[~state.batch.is_empty]
    if len(written) > 1 and method.share_advice:
        notes += written.share_notes(targets.values(data.labels), method.share_advice)
    return notes + targets.notes()


def _facts(fitted: Fit, data: Dataset, plan: Plan) -> Summary:
    attributes, diagnostics, state = fitted.attributes, fitted.learned.diagnostics, ReviewState(fitted.batch)
    rows = {"source": len(data.source), "target": len(data.target), "source_without_label": data.n_unlabelled}
    return {
        "version": __version__,
        "method": fitted.method.name,
        "task": data.targets.task,
        "rows": rows | {"empty": attributes["n_empty_"]},
        "features": attributes["n_features_in_"],
        "views": {name: view.describe() for name, view in attributes["views_"].items()},
        "choices": choices_of(data, attributes["views_"], diagnostics.adaptation),
        "sources": attributes["sources_"],
        **state.guesses.spread("source", state.targets.values(data.labels)),
        **asdict(diagnostics),
        "warnings": attributes["warnings_"],
        "plan": asdict(fitted.learned.plan or plan),
    }


def choices_of(data: Dataset, views: Mapping[str, View], adaptation: str | None) -> list[str]:
    """What the fit settled for itself, in sentences."""
    sentences = data.remarks
    if data.choice:
        ways = "; ".join(dict.fromkeys(view.describe() for view in views.values()))
        sentences.append(f"Read the documents by: {ways}.")
        sentences += data.choice.remarks
        sentences += [
            f"The corpus is large, so {way} read a sample, whose pseudo-labels trained the other views."
            for way in dict.fromkeys(view.describe() for view in data.choice.sampled.values())
        ]
    return sentences + ([ADAPTATIONS[adaptation]] if adaptation in ADAPTATIONS else [])

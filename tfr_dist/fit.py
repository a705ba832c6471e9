"""The one way from a prepared problem to labels, which Python, the command line and sweeps all take."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from tfr_dist._version import __version__
from tfr_dist.data.table import request_for, requested_names
from tfr_dist.errors import InputError
from tfr_dist.evaluation.report import Summary
from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Views
from tfr_dist.kernels.maps import FeatureMap
from tfr_dist.methods.base import Learned, Method
from tfr_dist.methods.cascade import CascadeFit, LabelledRows, read_again, with_findings_of
from tfr_dist.methods.unadapted import LinearSVM, svm_bytes
from tfr_dist.model.drift import Profile
from tfr_dist.model.predictor import Predictor, empty_documents_note
from tfr_dist.numerics.arrays import Array
from tfr_dist.problem.dataset import Dataset, Supervision
from tfr_dist.problem.plan import Plan
from tfr_dist.problem.preparation import DISTINCT, Problem
from tfr_dist.review.batch import LabelledBatch
from tfr_dist.review.corpus import FittedCorpus, Records
from tfr_dist.review.findings import before_and_after
from tfr_dist.review.learning import Origin, answered_top
from tfr_dist.review.other import with_other
from tfr_dist.review.state import ReviewState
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
    features: Array  # of each row of the batch's corpus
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
    if problem.given.n_descriptions and not method.takes_descriptions:
        raise InputError("Only the default method learns from `classes`, or without a labelled source.")
    if problem.given.other is not None and not method.takes_answers:
        raise InputError('`other` needs TFR with embedding="scores", the default, or no adaptation.')
    plan = method.plan(problem.data, resources)
    if problem.rest:
        within = resources.within(method.settings.get("memory"))
        plan = plan.with_labelled(problem.rest.size()).check(
            within, "`tfr fit` labels any number from files."
        )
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
    rest = [problem.rest.encode(encoders, workspace, "Reading the other rows")] if problem.rest else []
    learn = partial(_learn, problem, [features, *rest], encoders, plan)
    if not compare:
        return learn(method)
    svm = LinearSVM(
        views=dict(problem.data.views), block_rows=method.block_rows, random_state=method.random_state
    )
    # The quick one first, so that no failure of it can cost the long one.
    unadapted = learn(method.unadapted() or svm, has_cascade=False)
    adapted = learn(method)
    workspace.progress.begin("Comparing with no adaptation")
    batch = replace(
        adapted.batch,
        unadapted=ReviewState(unadapted.batch).guesses.values,
        scatters=before_and_after(
            adapted.batch.corpus, problem.data, adapted.learned.head.transformed(adapted.features)
        ),
    )
    return replace(adapted, batch=batch, unadapted=unadapted, facts=_facts(adapted, problem, plan))


def label(predictor: Predictor, problem: Problem, workspace: Workspace, records: Records) -> LabelledBatch:
    """A batch from a model that is fitted already. Its own encoders read the rows, which go to `records`."""
    # Here, since this process may still hold the encoder's vectors of them.
    data, here = problem.data, workspace.on_driver()
    encoded = data.encode(predictor.encoders, here, "Reading the documents")
    features, empty = encoded.mapped(predictor.features), encoded.empty_rows()
    if cascade := predictor.cascade:
        first, rows = encoded.mapped(cascade.first.apply), slice(len(data.source), None)
        own, empty[rows] = cascade.finished(
            first[rows], empty[rows], partial(read_again, cascade.second, [data], here)
        )
        features[rows] = encoded.mapped(predictor.feature_map.apply)[rows] + own @ cascade.widening
    corpus = FittedCorpus.of([(data, encoded)]).kept(records, workspace.progress)
    return LabelledBatch.of(predictor, problem, corpus, features, empty)


def seed_of(method: Method) -> int:
    return secrets.randbits(32) if method.random_state is None else int(method.random_state)


def _learn(
    problem: Problem,
    parts: Sequence[Features],
    encoders: Mapping[str, Encoder],
    plan: Plan,
    method: Method,
    *,
    has_cascade: bool = True,
) -> Fit:
    """`parts` are those of the problem."""
    given, data, workspace = problem.given, problem.data, parts[0].workspace
    empty = np.concatenate([own.empty_rows() for own in parts])

    def learn(*taught: Supervision) -> Learned:
        return method.learn(replace(data, supervision=[*data.supervision, *taught]), parts[0], plan)

    cascading, teacher = None, None
    if has_cascade and (stage := problem.second):
        sample = Problem.of(stage.sample, DISTINCT)
        second = fit(sample, method, plan_fit(sample, method, Resources.of(workspace)), workspace)
        theirs = second.features[len(sample.data.source) :]
        read = LabelledRows(second.batch.predictor, theirs, second.batch.is_empty)
        cascading, teacher = CascadeFit.of(problem.parts, stage, read, empty, workspace), second.learned
    learned = with_findings_of(teacher, cascading.taught(learn)) if cascading and teacher else learn()
    predictor = Predictor(encoders, learned.feature_map, learned.head, data.classes, learned.of_empty)
    features = np.concatenate(
        [learned.embedding, *(own.mapped(learned.feature_map.apply) for own in parts[1:])]
    )
    if cascading:
        rows = slice(len(data.source), None)
        cascade, features[rows], empty[rows] = cascading.finished(learned, features[rows])
        predictor = replace(predictor, feature_map=FeatureMap((), 0 * features[0]), cascade=cascade)
    if data.other is not None:
        predictor, features = with_other(
            predictor, features, len(data.source), data.answerable, str(data.other)
        )
    corpus = FittedCorpus.of(list(zip(problem.parts, parts, strict=True)))
    batch = _answered(LabelledBatch.of(predictor, problem, corpus, features, empty), given.answers)
    state, is_empty = ReviewState(batch), problem.spread(empty, True)
    # Those of a large target are counted as it is labelled.
    n_empty = int(is_empty[: len(given.source) if given.sampled else None].sum()) * data.reads_text
    attributes = {
        **learned.attributes,
        **state.attributes,
        **data.scheme.stored(),
        "profile_": parts[0].mapped(_profile)[parts[0].layout.target_shards].sum(axis=0),
        "views_": dict(data.views),
        "sources_": list(given.sources),
        "target_empty_": batch.is_empty,
        "n_empty_": n_empty,
        "n_features_in_": sum(encoder.width for encoder in encoders.values()),
        "warnings_": [*_notes(given, method, state, n_empty), *learned.notes],
    }
    if not (given.source.table.bare or given.source.table.files):
        names = requested_names(request_for(given.source.keys.values()))
        attributes["feature_names_in_"] = np.array(names, object)
    return Fit(method, learned, batch, attributes, features)


def _profile(views: Views) -> Array:
    return Profile.of(views).sums[None]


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
        notes.append(empty_documents_note(n_empty, "the source" if data.sampled else "the source or target"))
    targets, written = replace(state.targets, labels=data.labels), state.guesses[~state.batch.is_empty]
    if len(written) > 1 and method.share_advice and data.n_labelled and data.other is None:
        notes += written.share_notes(targets.values(data.labels), method.share_advice)
    return notes + targets.notes()


def _facts(fitted: Fit, problem: Problem, plan: Plan) -> Summary:
    data = problem.given
    attributes, diagnostics, state = fitted.attributes, fitted.learned.diagnostics, ReviewState(fitted.batch)
    rows = {
        "source": data.n_labelled,
        "target": data.n_target,
        "source_without_label": data.n_unlabelled,
    }
    return {
        "version": __version__,
        "method": fitted.method.name,
        "task": data.targets.task,
        "is_large": bool(data.sampled),
        "rows": rows | {"empty": attributes["n_empty_"]},
        "features": attributes["n_features_in_"],
        "views": {name: view.describe() for name, view in attributes["views_"].items()},
        "choices": choices_of(problem, attributes["views_"], diagnostics.adaptation),
        "sources": attributes["sources_"],
        **state.guesses.spread("source", state.targets.values(data.labels[: data.n_labelled])),
        **asdict(diagnostics),
        "warnings": attributes["warnings_"],
        "plan": asdict(fitted.learned.plan or plan),
    }


def choices_of(problem: Problem, views: Mapping[str, View], adaptation: str | None) -> list[str]:
    """What the fit settled for itself, in sentences."""
    data, sentences = problem.given, problem.given.remarks
    if data.choice:
        ways = "; ".join(dict.fromkeys(view.describe() for view in views.values()))
        sentences.append(f"Read the documents by: {ways}.")
        sentences += data.choice.remarks
    if second := problem.second:
        costly = (view.describe() for name, view in second.sample.views.items() if name not in data.views)
        sentences.append(
            f"Read a sample, and about {second.share:.0%} of the target where the labels were least sure, "
            f"again by: {'; '.join(dict.fromkeys(costly))}. A larger `token_budget` reads more."
        )
    if count := data.n_descriptions:
        sentences.append(f"Compared the documents with the names and descriptions of {count:,} classes.")
    if data.other is not None:
        sentences.append(
            f"Documents that fit no class get {data.other!r}. Answer some suggested rows to set how many."
        )
    if problem.rest:
        count = len(problem.data.target)
        sentences.append(f"Learned from {count:,} of the target's rows. `fit_rows` sets how many.")
    return sentences + ([ADAPTATIONS[adaptation]] if adaptation in ADAPTATIONS else [])

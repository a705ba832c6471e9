"""What a fit shows its user: the summary and the report. Once gathered, they need no store."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from tfr_dist._version import __version__
from tfr_dist.data.domain import Segment
from tfr_dist.evaluation.estimates import Audit
from tfr_dist.evaluation.report import Document, Examples, Scatter, Summary, fit_page, one_line, scatter_of
from tfr_dist.evaluation.review import rows_that_changed
from tfr_dist.evaluation.scores import Scorer
from tfr_dist.kernels.banks.features import Features
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.plan import Plan
from tfr_dist.methods.result import Candidate
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.executors import thread_pools
from tfr_dist.runtime.records import unpack_strings
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views.base import View

EXCERPT_LETTERS = 500
ROWS_A_DOMAIN = 350
# A shard is read whole, so a large corpus is sampled from a few, evenly spaced.
SHARDS_A_DOMAIN = 12
ADAPTATIONS = {
    "cautious": "Adapted cautiously: the labels stay near those that the source alone gives.",
    "strong": "Adapted strongly: the labels follow the target's own groups.",
}


@dataclass(frozen=True)
class Findings:
    facts: Summary  # all of the summary that needs no target label
    classes: Array
    labels: dict[str, Array]  # by candidate, the position of each target row's class
    is_checked: Array
    examples: Examples
    scatters: tuple[Scatter, ...]

    @classmethod
    def gather(
        cls, data: Dataset, features: Features, plan: Plan, adapted: Candidate, unadapted: Candidate
    ) -> "Findings":
        features.workspace.progress.begin("Comparing with no adaptation")
        model, names = adapted.model, [str(name) for name in data.classes]

        def shares(labels: Array) -> dict[str, float]:
            counts = np.bincount(labels, minlength=len(names))
            return dict(zip(names, (counts / len(labels)).tolist(), strict=True))

        guesses = Audit(adapted.probabilities, data.checked)
        facts = {
            "version": __version__,
            "method": model._method_name(),
            "rows": {
                "source": len(data.source),
                "target": len(data.target),
                "source_without_label": data.n_unlabelled,
                "checked": int(data.is_checked.sum()),
                "empty": model.n_empty_,
            },
            "features": model.n_features_in_,
            "views": {name: view.describe() for name, view in model.views_.items()},
            "choices": choices_of(data, model.views_, adapted.learned.diagnostics.adaptation),
            "classes": names,
            "source_shares": shares(data.labels),
            "target_shares": shares(adapted.labels),
            "unadapted_shares": shares(unadapted.labels),
            "agreement": float(np.mean(adapted.labels == unadapted.labels)),
            "estimates": guesses.estimates(names),
            "audit": guesses.summary(),
            **asdict(adapted.learned.diagnostics),
            "warnings": model.warnings_,
            "plan": asdict(plan),
        }
        labels = {"adapted": adapted.labels, "unadapted": unadapted.labels}
        examples = _examples(features.workspace, data, adapted, unadapted.labels)
        scatters = _before_and_after(features, adapted.learned.embedding)
        return cls(facts, data.classes, labels, data.is_checked, examples, scatters)

    def summary(self, truth: Array | None) -> Summary:
        """`truth` holds the target's own labels, which serve only for the scores."""
        summary, scored = deepcopy(self.facts), ~self.is_checked
        if truth is None:
            return summary
        scorers = {
            name: Scorer(self.classes).add(truth[scored], own[scored]) for name, own in self.labels.items()
        }
        if rows := scorers["adapted"].rows:
            summary["scores"] = {"rows": rows} | {name: scorer.scores() for name, scorer in scorers.items()}
            summary["warnings"] += scorers["adapted"].notes("Target rows")
        return summary

    def page(self, summary: Summary, *, in_folder: bool) -> bytes:
        return fit_page(summary, self.examples, self.scatters, in_folder)


def choices_of(data: Dataset, views: Mapping[str, View], adaptation: str | None) -> list[str]:
    """What the fit settled for itself, in sentences."""
    sentences = []
    if data.choice:
        ways = "; ".join(dict.fromkeys(view.describe() for view in views.values()))
        sentences.append(f"Read the documents by: {ways}.")
        sentences += [
            f"The corpus is large, so {way} read a sample, and taught the rest."
            for way in dict.fromkeys(view.describe() for view in data.choice.sampled.values())
        ]
    return sentences + ([ADAPTATIONS[adaptation]] if adaptation else [])


def _examples(workspace: Workspace, data: Dataset, adapted: Candidate, unadapted: Array) -> Examples:
    labels, confidence, classes = adapted.labels, adapted.probabilities.max(axis=1), data.classes.tolist()
    to_check, changed = adapted.to_check.tolist(), rows_that_changed(labels != unadapted, confidence).tolist()
    rows = sorted({*to_check, *changed})
    ids, texts = data.target.ids.take(rows), _excerpts(workspace, data, rows)
    documents = {
        row: Document(name, classes[labels[row]], float(confidence[row]), classes[unadapted[row]], text)
        for row, name, text in zip(rows, ids.to_numpy(object, na_value=None), texts, strict=True)
    }
    return Examples([documents[row] for row in to_check], [documents[row] for row in changed])


def _excerpts(workspace: Workspace, data: Dataset, rows: list[int]) -> list[str | None]:
    """The start of each row's text columns. The workers cut them, so no long document travels."""
    few, columns = data.target.keep(np.array(rows, int)), []
    for view in {view.column: name for name, view in data.views.items() if view.reads_text}.values():
        tasks = [partial(_read_starts, segment) for segment in few.segments(view, 0, len(rows))]
        columns.append([text for texts in workspace.map(None, tasks) for text in texts])
    if not columns:
        return [None] * len(rows)
    return [" | ".join(filter(None, parts)) for parts in zip(*columns, strict=True)]


def _read_starts(segment: Segment, store: BlockStore) -> list[str]:
    texts = unpack_strings(store.read(segment.block.name)).take(segment.rows).to_pylist()
    return [one_line(text, EXCERPT_LETTERS) for text in texts]


def _before_and_after(features: Features, embedding: Array) -> tuple[Scatter, Scatter]:
    layout = features.layout
    rows = np.concatenate([_sample(features, layout.source_shards), _sample(features, layout.target_shards)])
    views = [matrix.take(features.workspace, rows) for matrix in features.views.values()]
    is_target = rows >= layout.n_source
    # On a busy machine, threads make this small problem many times slower.
    with thread_pools().limit(limits=1):
        return scatter_of(views, is_target), scatter_of([embedding[rows]], is_target)


def _sample(features: Features, shards: range) -> Array:
    spaced = np.linspace(shards[0], shards[-1], min(len(shards), SHARDS_A_DOMAIN)).round().astype(int)
    return features.sample(np.r_[tuple(map(features.layout.rows, spaced))], ROWS_A_DOMAIN)

"""What a fit shows its user: the summary and the report. Once gathered, they need no store."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import pandas as pd

from tfr_dist._version import __version__
from tfr_dist.data.domain import Segment
from tfr_dist.evaluation.estimates import Audit
from tfr_dist.evaluation.guesses import Guesses, NumberGuesses
from tfr_dist.evaluation.report import Examples, Scatter, Summary, fit_page, one_line, scatter_of
from tfr_dist.kernels.features import Features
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
    guesses: Guesses
    unadapted: Array  # in the form of the guesses' values
    is_checked: Array
    examples: Examples
    scatters: tuple[Scatter, ...]

    @classmethod
    def gather(
        cls, data: Dataset, features: Features, plan: Plan, adapted: Candidate, unadapted: Candidate
    ) -> "Findings":
        features.workspace.progress.begin("Comparing with no adaptation")
        model, guesses, other = adapted.model, adapted.guesses, unadapted.guesses.values
        audit = Audit.of_fit(guesses, data.is_checked)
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
            "task": data.targets.task,
            "sources": list(data.sources),
            **compared(guesses, other, data.targets.values(data.labels)),
            "estimates": audit.estimates(),
            "audit": audit.summary(),
            **asdict(adapted.learned.diagnostics),
            "warnings": model.warnings_,
            "plan": asdict(plan),
        }
        examples = Examples.of(guesses, other, adapted.to_check, partial(_excerpts, features.workspace, data))
        scatters = _before_and_after(features, model.predictor_.transformed(adapted.learned.embedding))
        return cls(facts, guesses, other, data.is_checked, examples, scatters)

    def summary(self, truth: Array | None) -> Summary:
        """`truth` holds the target's own labels, which serve only for the scores."""
        summary, scored = deepcopy(self.facts), ~self.is_checked
        if truth is None:
            return summary
        both = {"adapted": self.guesses.values, "unadapted": self.unadapted}
        scorers = {name: self.guesses.scorer().add(truth[scored], own[scored]) for name, own in both.items()}
        if rows := scorers["adapted"].rows:
            summary["scores"] = {"rows": rows} | {name: scorer.scores() for name, scorer in scorers.items()}
        summary["warnings"] += scorers["adapted"].notes("Target rows")
        return summary

    def page(self, summary: Summary, *, in_folder: bool) -> bytes:
        return fit_page(summary, self.examples, self.scatters, in_folder)


def compared(guesses: Guesses, unadapted: Array, source: Array) -> Summary:
    """The summary's entries on how the labels are spread, beside the unadapted ones and the source's."""
    sides = {"source": source, "target": guesses.values, "unadapted": unadapted}
    facts: Summary = {"classes": [str(name) for name in guesses.outputs]}
    facts |= {f"{side}_shares": guesses.shares(values) for side, values in sides.items()}
    if isinstance(guesses, NumberGuesses):
        facts |= {f"{side}_mean": float(values.mean()) for side, values in sides.items()}
        facts["tolerance"] = guesses.tolerance
    return facts | {"agreement": float(np.mean(~guesses.differs(unadapted)))}


def choices_of(data: Dataset, views: Mapping[str, View], adaptation: str | None) -> list[str]:
    """What the fit settled for itself, in sentences."""
    sentences = data.remarks
    if data.choice:
        ways = "; ".join(dict.fromkeys(view.describe() for view in views.values()))
        sentences.append(f"Read the documents by: {ways}.")
        sentences += [
            f"The corpus is large, so {way} read a sample, and taught the rest."
            for way in dict.fromkeys(view.describe() for view in data.choice.sampled.values())
        ]
    return sentences + ([ADAPTATIONS[adaptation]] if adaptation in ADAPTATIONS else [])


def _excerpts(workspace: Workspace, data: Dataset, rows: Array) -> tuple[pd.Series, list[str | None]]:
    """With the start of each row's text columns. The workers cut them, so no long document travels."""
    few, columns = data.target.keep(rows), []
    for view in {view.column: name for name, view in data.views.items() if view.reads_text}.values():
        tasks = [partial(_read_starts, segment) for segment in few.segments(view, 0, len(rows))]
        columns.append([text for texts in workspace.map(None, tasks) for text in texts])
    texts = [" | ".join(filter(None, parts)) for parts in zip(*columns, strict=True)]
    return data.target.ids.take(rows), [*texts] if columns else [None] * len(rows)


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

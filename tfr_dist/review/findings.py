"""What a fit shows its user: the summary and the report. Once gathered, they need no store."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tfr_dist.evaluation.report import Examples, Scatter, Summary, fit_page, one_line, scatter_of
from tfr_dist.labels.base import Guesses, Scorer
from tfr_dist.numerics.arrays import Array
from tfr_dist.problem.dataset import Dataset
from tfr_dist.review.corpus import Corpus
from tfr_dist.review.state import ReviewState
from tfr_dist.runtime.executors import thread_pools

EXCERPT_LETTERS = 500
ROWS_A_DOMAIN = 350
# A shard is read whole, so a large corpus is sampled from a few, evenly spaced.
SHARDS_A_DOMAIN = 12


@dataclass(frozen=True)
class Findings:
    facts: Summary  # all of the summary that needs no target label
    guesses: Guesses
    unadapted: Array  # in the form of the guesses' values
    is_checked: Array
    examples: Examples
    scatters: tuple[Scatter, ...]

    @classmethod
    def of(cls, fitted: Summary, state: ReviewState) -> "Findings":
        """`fitted` has the summary's entries that no answer changes."""
        batch, guesses, is_answered = state.batch, state.guesses, state.is_answered
        assert batch.unadapted is not None
        unadapted = guesses.translated(batch.unadapted, batch.targets.outputs).copy()
        unadapted[is_answered] = guesses.values[is_answered]

        def read(rows: Array) -> tuple[pd.Series, list[str | None]]:
            texts = batch.texts(rows, " | ")
            return batch.ids.take(rows), [text and one_line(text, EXCERPT_LETTERS) for text in texts]

        classes = list(map(str, guesses.outputs))
        facts = fitted | {
            "rows": fitted["rows"] | {"checked": int(is_answered.sum())},
            "classes": classes,
            "source_shares": dict.fromkeys(classes, 0.0) | fitted["source_shares"],
            **guesses.compared(unadapted),
            "estimates": state.estimates,
            "audit": state.audit_summary,
        }
        examples = Examples.of(guesses, unadapted, state.to_check, read)
        return cls(facts, guesses, unadapted, is_answered, examples, batch.scatters)

    def summary(self, truth: Array | None) -> Summary:
        """`truth` holds the target's own labels, which serve only for the scores."""
        summary, scored = deepcopy(self.facts), ~self.is_checked
        if truth is None:
            return summary
        both = {"adapted": self.guesses.values, "unadapted": self.unadapted}
        scorers = {name: self.guesses.scorer().add(truth[scored], own[scored]) for name, own in both.items()}
        return with_scores(summary, scorers)

    def page(self, summary: Summary, *, in_folder: bool) -> bytes:
        return fit_page(summary, self.examples, self.scatters, in_folder)


def with_scores(summary: Summary, scorers: Mapping[str, Scorer]) -> Summary:
    if rows := scorers["adapted"].rows:
        summary["scores"] = {"rows": rows} | {name: scorer.scores() for name, scorer in scorers.items()}
    summary["warnings"] += scorers["adapted"].notes("Target rows")
    return summary


def before_and_after(corpus: Corpus, data: Dataset, embedding: Array) -> tuple[Scatter, Scatter]:
    """A sample of the fitted rows, by their views and by their learned features."""
    digests = np.r_[data.source.digests, data.target.digests]
    bounds = [bound for bound in corpus.bounds if bound <= len(digests)]
    split, sample = list(bounds).index(corpus.n_source), []
    for first, last in ((0, split - 1), (split, len(bounds) - 2)):
        spaced = np.unique(np.linspace(first, last, SHARDS_A_DOMAIN).round().astype(int))
        rows = np.concatenate([np.arange(bounds[at], bounds[at + 1]) for at in spaced])
        sample.append(np.sort(rows[np.argsort(digests[rows], kind="stable")[:ROWS_A_DOMAIN]]))
    rows = np.concatenate(sample)
    views, is_target = [*corpus.vectors(rows).values()], rows >= corpus.n_source
    # On a busy machine, threads make this small problem many times slower.
    with thread_pools().limit(limits=1):
        return scatter_of(views, is_target), scatter_of([embedding[rows]], is_target)

"""Labels from a language model, a rule or an old system: how far each is trusted, and what they teach."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from tfr_dist.errors import InputError
from tfr_dist.labels.base import Targets
from tfr_dist.labels.classes import LargestScore
from tfr_dist.labels.reading import opinions_by_row, pairs_of
from tfr_dist.numerics.arrays import UNKNOWN, Array, Matrix, to_dense
from tfr_dist.review.batch import LabelledBatch, shared_by_copies
from tfr_dist.review.correction import GROWING_ROWS, MOST_TEACHING_ANSWERS, OVERLAP_ROWS, Update
from tfr_dist.review.taught import Taught, sampled, with_others
from tfr_dist.runtime.records import digest

# docs/reference/constants.md has the reason for each.
USUAL_TRUST, USUAL_TRUST_ROWS, CLASS_TRUST_ROWS = 0.5, 2, 10
TRUSTS = np.linspace(0.005, 0.975, 98)
UNPROVEN, MOST_ODDS = 3, 4
ECHO_RAMP, ECHO_ROWS = (0.15, 0.4), 2000

TESTED_ROWS, STANDARD_ERRORS = 300, 4
MOST_REMEMBERED = 3


@dataclass(frozen=True, eq=False)
class Opinions:
    """Some that came together."""

    name: str  # of whoever holds them
    labels: Mapping[int, str]  # by row. Without any, the earlier ones of that name are withdrawn
    is_asked: bool = False  # we chose the rows, and so not for their labels


def require_learning(learns: bool) -> None:
    if not learns:
        raise InputError(
            'Only TFR with embedding="scores", the default, and no adaptation learn from opinions.'
        )


def read_opinions(
    named: Mapping[str, Any], ids: pd.Series, index: pd.Index | None, targets: Targets
) -> tuple[list[Opinions], list[str]]:
    """From mappings in Python, with warnings."""
    found = {
        name: opinions_by_row(ids, targets, pairs_of(own, index, name), name) for name, own in named.items()
    }
    notes = [note for _, own in found.values() for note in own]
    return [Opinions(name, labels) for name, (labels, _) in found.items()], notes


def by_name(opinions: Sequence[Opinions]) -> dict[str, Opinions]:
    """Those that count now. A row's later opinion replaces its earlier one."""
    labels, is_asked = dict[str, dict[int, str]](), dict[str, bool]()
    for own in opinions:
        if own.labels:
            labels.setdefault(own.name, {}).update(own.labels)
            is_asked[own.name] = own.is_asked and is_asked.get(own.name, True)
        else:
            labels.pop(own.name, None)
    return {name: Opinions(name, own, is_asked[name]) for name, own in labels.items()}


@dataclass(frozen=True)
class Votes:
    """A row for each of the batch's, and a column for each name."""

    names: list[str]
    is_asked: list[bool]
    given: Array  # a class's position, or UNKNOWN
    codes: Array  # the same, but a document's copies share the newest

    @classmethod
    def of(cls, opinions: Sequence[Opinions], batch: LabelledBatch, targets: Targets) -> "Votes | None":
        if not (named := by_name(opinions)):
            return None
        given = np.full((len(batch.ids), len(named)), UNKNOWN)
        codes, is_blank = given.copy(), batch.positions == UNKNOWN
        for at, own in enumerate(named.values()):
            known = {row: targets.codes[label] for row, label in own.labels.items() if label in targets.codes}
            given[[*known], at] = [*known.values()]
            newest = {batch.positions[row]: row for row in known}.values()
            codes[:, at] = shared_by_copies(batch.positions, {row: known[row] for row in newest})
        codes[is_blank] = given[is_blank]
        return cls(list(named), [own.is_asked for own in named.values()], given, codes)

    @cached_property
    def has_any(self) -> Array:
        return np.asarray((self.codes != UNKNOWN).any(axis=1))

    def flags(self, width: int) -> Matrix:
        """A column for each name and each of so many classes."""
        rows, names = np.nonzero((self.codes != UNKNOWN) & (self.codes < width))
        shape = len(self.codes), len(self.names) * width
        return sparse.csr_array((np.ones(len(rows)), (rows, names * width + self.codes[rows, names])), shape)

    def disagree_with(self, values: Array) -> Array:
        return np.asarray(((self.codes != UNKNOWN) & (self.codes != values[:, None])).any(axis=1))

    def said(self, row: int, written: Sequence[str]) -> list[tuple[str, str]]:
        pairs = zip(self.names, self.codes[row], strict=True)
        return [(name, written[code]) for name, code in pairs if code != UNKNOWN]

    def taught(self, batch: LabelledBatch) -> Taught:
        """Answers do not change it, so the batch remembers it."""
        memory, key = batch.memory, digest(self.codes, self.is_asked)
        if (found := memory.get(key)) is None:
            if len(memory) >= MOST_REMEMBERED:
                memory.clear()
            found = memory[key] = _with_checked(batch, self, _advised(batch, self))
        return found


def _advised(batch: LabelledBatch, votes: Votes) -> Taught:
    """A row's scores are what the other rows' opinions make of it, and then the weight of its own."""
    taught, evidence = Taught(batch.predictor, batch.scores), _evidence(batch, votes)
    teachers = sampled(batch, evidence.any(axis=1) & (batch.checked == UNKNOWN), MOST_TEACHING_ANSWERS)
    if len(teachers):
        is_random = np.array(
            [
                not own and _is_random(batch, codes)
                for own, codes in zip(votes.is_asked, votes.codes.T, strict=True)
            ]
        )
        is_picked = ~(votes.codes[teachers][:, is_random | votes.is_asked] != UNKNOWN).any(axis=1)
        rows = with_others(batch, teachers, GROWING_ROWS if is_picked.any() else OVERLAP_ROWS)
        update = Update.of_opinions(
            batch.predictor,
            batch.similarity,
            batch.corpus.vectors(batch.positions[rows]),
            batch.scores[rows],
            evidence[teachers],
            is_picked,
            calibrates=bool(is_random.any()) and not batch.has_source,
        )
        taught = taught.after(update, batch, teachers, None)
    # Only answers can show how often the opinions and the model are wrong together.
    head, scores = (
        replace(cast(LargestScore, taught.predictor.readout), is_calibrated=False),
        taught.scores.copy(),
    )
    if not batch.has_source:
        # Like documents get the same wrong opinion, so their agreement is no proof.
        head, rows = head.softened(UNPROVEN), np.flatnonzero(evidence.any(axis=1))
        # Nor can they overrule a row's own.
        room = head.unit * evidence[rows].max(axis=1) / 2
        scores[rows] *= (room / np.maximum(np.ptp(scores[rows], axis=1), room))[:, None]
    scores += head.unit * (evidence - evidence.mean(axis=1, keepdims=True))
    return taught._replace(predictor=replace(taught.predictor, readout=head), scores=scores)


def _with_checked(batch: LabelledBatch, votes: Votes, taught: Taught) -> Taught:
    """The fit has learned from the checked rows' documents, which leaves what they show of the opinions."""
    checked = shared_by_copies(
        batch.positions, {int(row): batch.checked[row] for row in np.flatnonzero(batch.checked != UNKNOWN)}
    )
    if not len(teachers := sampled(batch, (checked != UNKNOWN) & votes.has_any, MOST_TEACHING_ANSWERS)):
        return taught
    rows, flags = with_others(batch, teachers, GROWING_ROWS), votes.flags(batch.targets.width)
    is_teacher = np.arange(len(rows)) < len(teachers)
    update = Update.of(
        taught.predictor,
        batch.targets,
        replace(batch.similarity, scales=dict.fromkeys(batch.similarity.scales, 0)),
        batch.corpus.vectors(batch.positions[rows]),
        taught.scores[rows],
        np.where(is_teacher, checked[rows], UNKNOWN),
        is_teacher,
        flags[rows],
    )
    return taught.after(update, batch, teachers, flags)


def _evidence(batch: LabelledBatch, votes: Votes) -> Array:
    """For each row and class, the log of the factor by which the row's opinions raise its odds."""
    width, is_used = batch.scores.shape[1], batch.is_first_copy & ~batch.is_empty
    chances = batch.predictor.readout.probabilities(batch.scores)
    shares = (chances[batch.is_own].sum(axis=0) + 1) / (batch.is_own.sum() + width)
    evidence, count = np.zeros_like(chances), np.zeros((len(chances), 1))
    for codes in votes.codes.T:
        rows = np.flatnonzero((codes != UNKNOWN) & (codes < width))
        said, is_judge = codes[rows], is_used[rows]
        if batch.has_source:
            trust = trust_by_class(said[is_judge], (chances[rows, said] / shares[said])[is_judge], width)
            # Mistakes that the model finds plausible look just like the truth.
            logs = np.minimum(np.log1p(trust / (1 - trust) / shares), np.log(MOST_ODDS))
            logs *= np.interp(_echo(batch, codes, chances), ECHO_RAMP, (1, 0))
        else:  # names alone are too weak to judge anything
            logs = np.log1p(USUAL_TRUST / (1 - USUAL_TRUST) / shares)
        evidence[rows, said] += logs[said]
        count[rows] += 1
    # Two opinions of one document err together more often than not.
    return np.asarray(evidence / np.sqrt(np.maximum(count, 1)))


def _echo(batch: LabelledBatch, codes: Array, chances: Array) -> float:
    """From 0 to 1, how far these opinions side with a plain model of the source against ours.

    An old system that learned from like rows does, and knows nothing that the fit does not.
    """
    corpus, view = batch.corpus, batch.corpus.views[0]
    if not len(rows := sampled(batch, codes != UNKNOWN, ECHO_ROWS)):
        return 0
    source = np.random.default_rng(0).permutation(corpus.n_source - batch.n_descriptions)[:ECHO_ROWS]
    theirs, ours = (corpus.vectors(own)[view] for own in (source, batch.positions[rows]))
    among, truth = to_dense(theirs @ theirs.T), batch.targets.vectors(batch.targets.labels[source])
    scale = among.diagonal().mean() or 1
    weights = np.linalg.solve(among / scale + 1 + np.eye(len(source)), truth)
    plain = (ours @ (theirs.T @ weights) / scale + weights.sum(axis=0)).argmax(axis=1)
    differs = plain != chances[rows].argmax(axis=1)
    expected = chances[rows, plain][differs]
    excess = np.sum((codes[rows] == plain)[differs]) - expected.sum() - np.sqrt(expected @ (1 - expected))
    return float(excess / max(np.sum(1 - expected), 1))


def trust_by_class(said: Array, lifts: Array, width: int) -> Array:
    """The chance that an opinion for each class is knowledge, and not a guess that ignores the document.

    A lift is the model's probability of an opinion, over that class's share. Guesses have 1 on average.
    """
    logs = np.array([np.bincount(said, np.log1p(trust * (lifts - 1)), width) for trust in TRUSTS])

    def mean(logs: Array, usual: float, rows: float) -> Array:
        prior = (rows * usual - 1) * np.log(TRUSTS) + (rows * (1 - usual) - 1) * np.log1p(-TRUSTS)
        return np.asarray(TRUSTS @ softmax(logs + prior[:, None], axis=0))

    overall = float(mean(logs.sum(axis=1, keepdims=True), USUAL_TRUST, USUAL_TRUST_ROWS)[0])
    return mean(logs, overall, CLASS_TRUST_ROWS)


def _is_random(batch: LabelledBatch, codes: Array) -> bool:
    """Whether the rows with an opinion could be a random sample. Those that a rule fires on are alike."""
    rows = sampled(batch, codes != UNKNOWN, TESTED_ROWS)
    if len(np.unique(codes[rows])) < 2:
        return False
    among = batch.similarity.among(batch.corpus.vectors(batch.positions[rows]))
    pairs = among[np.triu_indices(len(rows), 1)]
    return bool(pairs.sum() <= STANDARD_ERRORS * np.linalg.norm(pairs))

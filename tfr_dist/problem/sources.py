"""Several sources: how well each one's labels can be learned, and which would only mislead."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from tfr_dist.data.identity import BLANK
from tfr_dist.kernels.maps import Similarity
from tfr_dist.numerics.arrays import Array, centred
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import SMALL_TILE_ROWS
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views.base import view_weights

# docs/explanation/method.md, "Several sources", has the reason for each.
ROWS_A_SOURCE, MOST_ROWS, TARGET_ROWS = 500, 4000, 200
FEWEST_ROWS = 30
POOR_SHARE = 0.5
STANDARD_ERRORS = 2
CLASH_STANDARD_ERRORS = 3.5


def appraised(data: Dataset, workspace: Workspace) -> Dataset:
    """With what a sample shows of each source, and without the rows of poor ones."""
    if data.origins is None:
        return data
    trial = _Trial.of(data, workspace)
    sources = [source | trial.facts(at) for at, source in enumerate(data.sources)]
    notes = [f"{source['name']} has no labelled row." for source in sources if not source["rows"]]
    for at in trial.poor:
        sources[at]["used"] = False
        notes.append(
            f"{sources[at]['name']} was left out: its labels have much less to do with its documents than "
            "those of the other sources. Were its rows sorted apart from their labels?"
        )
    clashes = trial.clashes()
    for at in trial.sound:
        rivals = [other for other in trial.sound if (min(at, other), max(at, other)) in clashes]
        if len(rivals) >= 2 and 2 * len(rivals) > len(trial.sound):
            sources[at]["used"], output = False, clashes[min(at, rivals[0]), max(at, rivals[0])]
            notes.append(
                f"{sources[at]['name']} was left out: the other sources agree, and it uses "
                f"{_named(data, output)} in the opposite way. Are its labels swapped?"
            )
    notes += [
        f"{sources[one]['name']} and {sources[other]['name']} use {_named(data, output)} in opposite ways. "
        "Both were kept. Fix the wrong one, or leave it out."
        for (one, other), output in clashes.items()
        if sources[one]["used"] and sources[other]["used"]
    ]
    if not any(source["used"] for source in sources):  # they all contradict one another
        sources = [source | {"used": source["rows"] > 0} for source in sources]
        notes = ["The sources all use their labels in different ways. All were kept. Make them agree."]
    return replace(data.with_sources(sources), notes=[*notes, *_apart(data, sources), *data.notes])


def _apart(data: Dataset, sources: list[dict[str, Any]]) -> list[str]:
    """Of a source that has no class or tag in common with the largest, or another scale."""
    labels = {at: data.labels[data.origins == at] for at, source in enumerate(sources) if source["used"]}
    largest, notes = max(labels, key=lambda at: len(labels[at])), []
    for at in sorted(labels.keys() - {largest}):
        names = f"{sources[at]['name']} and {sources[largest]['name']}"
        own, other = (data.targets.vectors(np.unique(labels[each])) for each in (at, largest))
        if len(data.classes):
            if not ((own > 0).any(axis=0) & (other > 0).any(axis=0)).any():
                notes.append(
                    f"{names} have no label in common. If they mean the same things, name them alike."
                )
        elif len(labels[at]) >= FEWEST_ROWS:
            shared = min(own.max(), other.max()) - max(own.min(), other.min())
            if 3 * shared < np.ptp(np.r_[own, other]):
                ranges = " and ".join(f"{each.min():g} to {each.max():g}" for each in (own, other))
                notes.append(f"{names} seem to use different scales: {ranges}. Bring them to one.")
    return notes


def _named(data: Dataset, output: int) -> str:
    return f"the label {data.classes.tolist()[output]!r}" if len(data.classes) else "its scale"


@dataclass(frozen=True)
class _Trial:
    """A small ridge regression on each source's sample, tried on its own rows and on the others'."""

    truths: dict[int, Array]  # by source, centred; without those that are too small or too uniform to judge
    told: dict[tuple[int, int], Array]  # by teacher and pupil, centred; no row has taught itself
    nearest: Array  # for each source, the share of the target's sample whose nearest row is its

    @classmethod
    def of(cls, data: Dataset, workspace: Workspace) -> "_Trial":
        sample = _sample(data)
        assert sample.origins is not None
        features, _ = sample.vectorise(workspace, SMALL_TILE_ROWS, 0)
        views, size = features.take(np.arange(features.layout.size)), len(sample.source)
        among, vectors = (
            Similarity.within(views).weighted(view_weights(sample.views)).among(views),
            sample.targets.vectors(sample.labels),
        )
        rows = {at: np.flatnonzero(sample.origins == at) for at in range(len(data.sources))}
        rows = {
            at: own
            for at, own in rows.items()
            if len(own) >= FEWEST_ROWS and np.ptp(vectors[own], axis=0).any()
        }
        truths = {at: centred(vectors[own]) for at, own in rows.items()}
        told: dict[tuple[int, int], Array] = {}
        for teacher, own in rows.items():
            block = centred(centred(among[np.ix_(own, own)]).T)
            inverse = np.linalg.inv(block + np.eye(len(own)))
            coefficients = inverse @ truths[teacher]
            told |= {
                (teacher, pupil): centred(among[np.ix_(rows[pupil], own)] @ coefficients) for pupil in rows
            }
            told[teacher, teacher] = centred(truths[teacher] - coefficients / inverse.diagonal()[:, None])
        nearest = sample.origins[(among[size:, :size] - among.diagonal()[:size] / 2).argmax(axis=1)]
        return cls(truths, told, np.bincount(nearest, minlength=len(data.sources)) / max(1, len(nearest)))

    def facts(self, source: int) -> dict[str, Any]:
        others = [self._correlation(teacher, source) for teacher in self.sound if teacher != source]
        is_judged = source in self.truths
        return {
            "consistency": self._correlation(source, source) if is_judged else None,
            "agreement": max(others) if is_judged and others else None,
            "nearest": float(self.nearest[source]),
        }

    @cached_property
    def poor(self) -> list[int]:
        """Those whose labels are clearly not foretold half as well as the best one's."""
        best = {
            pupil: max(self._correlation(teacher, pupil) for teacher in self.truths) for pupil in self.truths
        }
        doubt = {pupil: STANDARD_ERRORS / np.sqrt(len(truth)) for pupil, truth in self.truths.items()}
        proven = max((best[pupil] - doubt[pupil] for pupil in best), default=0)
        return [pupil for pupil in best if max(best[pupil], 0) + doubt[pupil] / 2 < POOR_SHARE * proven]

    @cached_property
    def sound(self) -> list[int]:
        return [source for source in self.truths if source not in self.poor]

    def clashes(self) -> dict[tuple[int, int], int]:
        """For pairs of sources, an output on which each foretells the other far worse than chance."""
        found = {}
        for one, other in combinations(self.sound, 2):
            worst = np.maximum(self._standard_errors(one, other), self._standard_errors(other, one))
            if worst.min() < -CLASH_STANDARD_ERRORS:
                found[one, other] = int(worst.argmin())
        return found

    def _correlation(self, teacher: int, pupil: int) -> float:
        if pupil not in self.truths:
            return 0
        told, truth = self.told[teacher, pupil], self.truths[pupil]
        return float(np.vdot(told, truth) / (np.linalg.norm(told) * np.linalg.norm(truth) or 1))

    def _standard_errors(self, teacher: int, pupil: int) -> Array:
        """Each output's correlation, as a multiple of what chance gives."""
        told, truth = self.told[teacher, pupil], self.truths[pupil]
        lengths = np.linalg.norm(told, axis=0) * np.linalg.norm(truth, axis=0)
        return np.sqrt(len(truth)) * (told * truth).sum(axis=0) / np.where(lengths > 1e-9, lengths, np.inf)


def _sample(data: Dataset) -> Dataset:
    """Without copies, which would foretell one another. It is small enough for every view."""
    rows = pd.DataFrame({"origin": data.origins, "digest": data.source.digests})
    rows = rows[~data.is_description]
    rows = rows[~rows.duplicated() & (rows["digest"] != BLANK)].sort_values("digest", kind="stable")
    in_source = rows.groupby("origin").head(min(ROWS_A_SOURCE, MOST_ROWS // len(data.sources))).index
    return data.keep(np.sort(in_source), np.union1d(data.target.sample(TARGET_ROWS), [0]))

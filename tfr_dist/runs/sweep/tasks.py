"""A task's files, read once for all its trials. What a trial sees is kept apart from the scoring labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

from tfr_dist.data.domain import Domain
from tfr_dist.data.table import Batch, Table, request_for
from tfr_dist.data.targets import Classes, Targets
from tfr_dist.errors import InputError
from tfr_dist.evaluation.scores import NumberScorer, Scorer, TagScorer, scorer_for
from tfr_dist.methods.base import Adapter
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.predictor import Predictor, answer_batch
from tfr_dist.methods.sources import appraised
from tfr_dist.numerics.arrays import Array
from tfr_dist.runs.inputs import TaskFiles, open_target
from tfr_dist.runs.sweep.grid import Task
from tfr_dist.runtime.records import fingerprint
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views.base import bind_columns
from tfr_dist.views.defaults import Choice


@dataclass(frozen=True)
class HeldOut:
    """Test or validation rows, without their labels."""

    table: Table
    batches: list[Batch]

    @classmethod
    def of(cls, domain: Domain) -> Self:
        return cls(domain.table.header, list(domain.table.batches(request_for(domain.keys.values()))))

    def features(self, predictor: Predictor) -> Array:
        keys = bind_columns(predictor.views, self.table)
        embed = partial(answer_batch, Predictor.unchanged, keys, self.table, predictor)
        return np.concatenate([embed(batch).values for batch in self.batches])


@dataclass(frozen=True)
class Problem:
    """What travels to a trial's worker."""

    store: BlockStore
    data: Dataset
    held_out: dict[str, HeldOut]
    nearest: str | None = None
    choices: Mapping[bool | str, Choice] = field(default_factory=dict)  # by `embed`, if no view was named

    def data_for(self, model: Adapter) -> Dataset:
        """With the views that a lone fit of this model would have."""
        if not (self.choices and model._chooses_views()):
            return self.data
        return self.data.with_choice(self.choices[model.embed])


@dataclass(frozen=True)
class Truth:
    labels: Array
    targets: Targets
    of_neighbours: Array | None = None  # where a prediction is a row, each row's class

    @classmethod
    def among(cls, labels: Array, neighbours: Array) -> Self:
        """The neighbours' labels need not be the source's classes."""
        codes, classes = pd.factorize(np.r_[labels, neighbours.astype(object)])
        return cls(labels, Classes(classes, codes), codes[len(labels) :])

    def scored(self, predicted: Array | None = None) -> Scorer | TagScorer | NumberScorer:
        """Without predictions, it serves only to count the labels."""
        predicted = self.targets.values(np.zeros(len(self.labels), int)) if predicted is None else predicted
        chosen = predicted if self.of_neighbours is None else self.of_neighbours[predicted]
        return scorer_for(self.targets).add(self.labels, chosen)


@dataclass(frozen=True)
class ReadTask:
    name: str
    problem: Problem
    fingerprint: str
    ids: dict[str, pd.Series]  # by role: target, test or validation
    truths: dict[str, Truth]  # of the roles that have labels
    folds: Array | None = None  # for each source row, the fold that holds it out

    def parts(self) -> dict[str, Problem]:
        """What each trial is fitted on, by name: the task itself, or each of its folds."""
        if self.folds is None:
            return {self.name: self.problem}
        bare = replace(self.problem, held_out={}, nearest=None)
        return {
            f"{self.name}/{fold}": replace(bare, data=bare.data.holding_out(self.folds == fold))
            for fold in np.unique(self.folds)
        }

    def foreign_label_notes(self) -> list[str]:
        truths = {} if "nearest" in self.truths else self.truths
        return [
            note for role, own in truths.items() for note in own.scored().notes(f"{self.name}: {role} rows")
        ]


class OpenTask:
    """Its columns have been checked. No row has been read yet."""

    def __init__(self, task: Task) -> None:
        self.name, self.folds = task.name, task.folds
        self.names_views, self.embed = task.reading.names_views, task.reading.embed_setting
        reading = task.reading if self.embed is None else replace(task.reading, embed=None)
        self.files = TaskFiles.open(
            [task.files["source"], *task.more_sources], task.files.get("target"), reading
        )
        roles = [role for role in ("test", "validation") if role in task.files]
        self.held_out = {role: open_target(task.files[role], reading, self.files.views) for role in roles}
        if "validation" in roles:
            self.held_out["validation"].require(reading.target_label or self.files.label, "label")

    def read(self, workspace: Workspace, nearest: str | None, models: Sequence[Adapter]) -> ReadTask:
        files, data = self.files, self.files.read(workspace)
        data = replace(data, views={name: view.portable(workspace) for name, view in data.views.items()})
        choices = self._choices(workspace, data, models)
        if any(model._judges_sources() for model in models):
            # For every trial, so that they can be compared.
            judged = appraised(data.with_choice(next(iter(choices.values()))) if choices else data, workspace)
            is_cut = len(judged.source) < len(data.source)
            data = replace(data.with_sources(judged.sources), notes=judged.notes)
            if is_cut:
                choices = self._choices(workspace, data, models)
        others = {
            role: files.read_domain(workspace, table, table.find(files.target_id or "id"))
            for role, table in self.held_out.items()
        }
        domains = {"target": data.target} | others
        labels = {role: data.truth(domain) for role, domain in domains.items()}
        truths = {
            role: Truth(own, data.targets)
            for role, own in labels.items()
            if own is not None and pd.notna(own).any()
        }
        if "validation" in others and not ("validation" in truths and truths["validation"].scored().rows):
            raise InputError(
                f"No row of {self.held_out['validation'].name} is labelled with a class of the source, "
                "so it cannot choose a model. Label some, or leave validation out."
            )
        if nearest:
            known = labels["target"] if nearest == "target" else data.classes[data.labels]
            if known is None or labels["test"] is None:
                raise InputError(
                    f"{self.name}: nearest needs a label column in the {nearest} and the test files."
                )
            truths["nearest"] = Truth.among(labels["test"], known)
        if self.folds:
            truths["validation"] = Truth(data.targets.names[data.labels], data.targets)
        held_out = {str(role): HeldOut.of(own) for role, own in others.items()}
        problem = Problem(workspace.store, data, held_out, nearest, choices)
        readings = [own.fingerprint() for own in (data, *map(data.with_choice, choices.values()))]
        contents = {role: [own.blocks(view) for view in files.views] for role, own in others.items()}
        identity = fingerprint(self.name, readings, contents, self.folds, nearest)
        ids = {role: domain.ids for role, domain in domains.items()}
        return ReadTask(
            self.name, problem, identity, ids, truths, assign_folds(data, self.folds) if self.folds else None
        )

    def _choices(
        self, workspace: Workspace, data: Dataset, models: Sequence[Adapter]
    ) -> dict[bool | str, Choice]:
        """They are made here, because a worker may be unable to fetch an encoder."""
        if self.names_views or not data.reads_text:
            return {}
        choices = {}
        for embed in dict.fromkeys(model.embed for model in models if model._chooses_views()):
            choice = data.with_chosen_views(
                self.embed if embed == "auto" and self.embed is not None else embed
            ).choice
            assert choice is not None
            choices[embed] = choice.portable(workspace)
        return choices


def assign_folds(data: Dataset, count: int) -> Array:
    """For each row, the fold that holds it out."""
    sizes = np.bincount(data.targets.strata)
    if len(data.labels) < count:
        raise InputError(f"{data.source.table.name} has too few rows for {count} folds.")
    if sizes.min() < count:
        raise InputError(
            f"The class {data.classes.tolist()[sizes.argmin()]!r} has {sizes.min()} rows in "
            f"{data.source.table.name}, which is too few for {count} folds."
        )
    folds = np.empty(len(data.labels), int)
    for fold, (_, held) in enumerate(
        StratifiedKFold(count, shuffle=True, random_state=0).split(folds, data.targets.strata)
    ):
        folds[held] = fold
    return folds


def stitch(folds: Array, predictions: Sequence[Array]) -> Array:
    joined = np.empty((len(folds), *predictions[0].shape[1:]), predictions[0].dtype)
    joined[np.argsort(folds, kind="stable")] = np.concatenate(predictions)
    return joined

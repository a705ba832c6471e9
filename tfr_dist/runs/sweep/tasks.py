"""A task's files, read once for all its trials. What a trial sees is kept apart from the scoring labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

from tfr_dist.data.domain import Domain
from tfr_dist.data.table import Batch, Table, request_for
from tfr_dist.errors import InputError
from tfr_dist.labels.base import Scorer, Targets
from tfr_dist.labels.classes import Classes
from tfr_dist.methods.base import Method
from tfr_dist.model.predictor import Predictor, answer_batch
from tfr_dist.models import make_method
from tfr_dist.numerics.arrays import Array
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.preparation import Preparation, Problem, foretell, prepare
from tfr_dist.problem.views import Choice, Wish
from tfr_dist.runs.inputs import TaskFiles, open_target
from tfr_dist.runs.sweep.grid import Setup, Task
from tfr_dist.runtime.records import fingerprint
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views.base import bind_columns


def method_of(setup: Setup, task: str | None) -> Method:
    return make_method(setup.method, setup.settings | {"random_state": setup.seed}, task)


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
class Workload:
    """What travels to a trial's worker."""

    store: BlockStore
    data: Dataset
    reading: dict[str, Any]  # as a model remembers it
    held_out: dict[str, HeldOut]
    nearest: str | None = None
    choices: Mapping[Wish | None, Choice] = field(default_factory=dict)  # if no view was named

    def prepared(self, setup: Setup) -> tuple[Problem, Method]:
        """With the views that a lone fit would have."""
        data, method = self.data, method_of(setup, self.data.targets.task)
        if choice := self.choices.get(method.preparation.wish):
            data = data.with_choice(choice)
        else:
            method = replace(method, views=data.views)
        return Problem.of(data, method.preparation), method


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

    def scored(self, predicted: Array | None = None) -> Scorer:
        """Without predictions, it serves only to count the labels."""
        predicted = self.targets.values(np.zeros(len(self.labels), int)) if predicted is None else predicted
        chosen = predicted if self.of_neighbours is None else self.of_neighbours[predicted]
        return self.targets.scorer().add(self.labels, chosen)


@dataclass(frozen=True)
class ReadTask:
    name: str
    workload: Workload
    fingerprint: str
    ids: dict[str, pd.Series]  # by role: target, test or validation
    truths: dict[str, Truth]  # of the roles that have labels
    folds: Array | None = None  # for each source row, the fold that holds it out

    def parts(self) -> dict[str, Workload]:
        """What each trial is fitted on, by name: the task itself, or each of its folds."""
        if self.folds is None:
            return {self.name: self.workload}
        bare = replace(self.workload, held_out={}, nearest=None)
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

    def read(self, workspace: Workspace, nearest: str | None, setups: Sequence[Setup]) -> ReadTask:
        files, data = self.files, self.files.read(workspace)
        data = replace(data, views={name: view.portable(workspace) for name, view in data.views.items()})
        wishes = [method_of(setup, files.reading.task).preparation for setup in setups]
        # Sources are judged once for all the trials, so that those can be compared.
        if data.origins is not None and (judge := next((own for own in wishes if own.judges_sources), None)):
            judged = prepare(
                data, Preparation(self._wish(judge.wish, data), judges_sources=True), workspace
            ).given
            data = replace(data.with_sources(judged.sources), notes=judged.notes)
        # Views are chosen here, because a worker may be unable to fetch an encoder.
        choices = {
            wish: data.choose_views(own).portable(workspace)
            for wish in dict.fromkeys(own.wish for own in wishes)
            if (own := self._wish(wish, data)) is not None
        }
        for wish, choice in choices.items():
            foretell(data.with_choice(choice), wish, workspace)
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
        workload = Workload(workspace.store, data, files.reading.stored(), held_out, nearest, choices)
        readings = [own.fingerprint() for own in (data, *map(data.with_choice, choices.values()))]
        contents = {role: [own.blocks(view) for view in files.views] for role, own in others.items()}
        identity = fingerprint(self.name, readings, contents, self.folds, nearest)
        ids = {role: domain.ids for role, domain in domains.items()}
        return ReadTask(
            self.name, workload, identity, ids, truths, assign_folds(data, self.folds) if self.folds else None
        )

    def _wish(self, wish: Wish | None, data: Dataset) -> Wish | None:
        """A trial's, as the task's own keys leave it. None if no views are to be chosen."""
        if wish is None or self.names_views or not data.reads_text:
            return None
        is_open = wish.embed == "auto" and wish.quality == "fast" and self.embed is not None
        return replace(wish, embed=bool(self.embed)) if is_open else wish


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

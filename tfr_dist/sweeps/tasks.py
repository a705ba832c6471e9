"""A task's files, read once for all its trials. What a trial sees is kept apart from the scoring labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr_dist.arrays import Array
from tfr_dist.corpus.batch import Batch
from tfr_dist.corpus.files import Corpus, open_corpus
from tfr_dist.corpus.staging import Key
from tfr_dist.errors import InputError
from tfr_dist.estimator.predictor import Predictor
from tfr_dist.execution.workspace import Workspace
from tfr_dist.inputs.columns import bind_columns, request_for
from tfr_dist.inputs.domains import Domain, TrainingData
from tfr_dist.inputs.rows import Rows
from tfr_dist.runs.reading import TaskFiles, shared_rows
from tfr_dist.storage.blocks import BlockStore
from tfr_dist.storage.records import fingerprint
from tfr_dist.sweeps.folds import assign_folds, hold_out
from tfr_dist.sweeps.grid import Task


@dataclass(frozen=True)
class HeldOut:
    """Test or validation rows, without their labels."""

    rows: Rows
    keys: Mapping[str, Key]
    batches: list[Batch]

    @classmethod
    def of(cls, domain: Domain) -> Self:
        request = request_for(domain.keys.values())
        batches = [batch for piece in domain.rows.pieces for batch in piece.batches(request)]
        return cls(replace(domain.rows, pieces=()), domain.keys, batches)

    def features(self, predictor: Predictor) -> Array:
        return np.concatenate([predictor.embed(batch, self.keys, self.rows)[0] for batch in self.batches])


@dataclass(frozen=True)
class Problem:
    """What travels to a trial's worker."""

    store: BlockStore
    data: TrainingData
    held_out: dict[str, HeldOut]
    nearest: str | None = None


@dataclass(frozen=True)
class Truth:
    rows: Array  # a mask of those with a label
    classes: Array  # for each of them its class's position; -1 if the source lacks the class
    of_neighbours: Array | None = None  # where a prediction is a row, each row's class

    @classmethod
    def of(cls, labels: Array, classes: Array) -> Self:
        rows = ~pd.isna(labels)
        return cls(rows, pd.Index([str(name) for name in classes]).get_indexer(labels[rows]))

    @classmethod
    def among(cls, labels: Array, neighbours: Array) -> Self:
        """The neighbours' labels need not be the source's classes."""
        rows, codes = ~pd.isna(labels), pd.factorize(np.r_[labels, neighbours.astype(object)])[0]
        return cls(rows, codes[: len(labels)][rows], codes[len(labels) :])

    def accuracy(self, predicted: Array) -> float:
        predicted = predicted if self.of_neighbours is None else self.of_neighbours[predicted]
        return float(np.mean(predicted[self.rows] == self.classes))


@dataclass(frozen=True)
class ReadTask:
    name: str
    problem: Problem
    fingerprint: str
    ids: dict[str, pa.ChunkedArray]  # by role: target, test or validation
    truths: dict[str, Truth]  # of the roles that have labels
    folds: Array | None = None  # for each source row, the fold that holds it out

    def parts(self) -> dict[str, Problem]:
        """What each trial is fitted on, by name: the task itself, or each of its folds."""
        if self.folds is None:
            return {self.name: self.problem}
        return {
            f"{self.name}/{fold}": Problem(
                self.problem.store, hold_out(self.problem.data, self.folds == fold), {}
            )
            for fold in np.unique(self.folds)
        }

    def foreign_label_notes(self) -> list[str]:
        return [
            f"{self.name}: {role} rows whose label is no class of the source: {count:,}. They count as wrong."
            for role, truth in self.truths.items()
            if "nearest" not in self.truths and (count := int((truth.classes < 0).sum()))
        ]


@dataclass(frozen=True)
class OpenTask:
    """Its columns have been checked. No row has been read yet."""

    name: str
    files: TaskFiles
    held_out: dict[str, Corpus]
    folds: int

    @classmethod
    def open(cls, task: Task) -> Self:
        files = TaskFiles.open(task.files["source"], task.files.get("target"), task.reading)
        held_out: dict[str, Corpus] = {
            role: open_corpus(task.files[role], encoding=task.reading.encoding)
            for role in ("test", "validation")
            if role in task.files
        }
        for corpus in held_out.values():
            bind_columns(files.views, Rows.of_corpus(corpus))
        if "validation" in held_out:
            held_out["validation"].require(files.source_label, "the task's label key")
        return cls(task.name, files, held_out, task.folds)

    def read(self, workspace: Workspace, nearest: str | None) -> ReadTask:
        files, data = self.files, self.files.read(workspace)
        ids, labels = {"target": files.target_ids(data)}, {"target": files.target_labels(data)}
        held_out, contents = {}, []
        for role, corpus in self.held_out.items():
            id_column, label = corpus.find(files.target_id or "id"), corpus.find(files.source_label)
            domain = Domain.read(
                workspace,
                shared_rows(workspace, corpus),
                files.views,
                id_column=id_column,
                label_column=label,
            )
            held_out[role] = HeldOut.of(domain)
            ids[role] = domain.ids() if id_column else pa.chunked_array([np.arange(len(domain))])
            labels[role] = domain.labels() if label else None
            contents += [role, *(block.name for view in files.views for block in domain.blocks(view))]
        truths = {
            role: Truth.of(own, data.classes)
            for role, own in labels.items()
            if own is not None and pd.notna(own).any()
        }
        if "validation" in held_out and not (
            "validation" in truths and max(truths["validation"].classes) >= 0
        ):
            raise InputError(
                f"No row of {self.held_out['validation'].location} is labelled with a class of the source, "
                "so it cannot choose a model. Label some, or leave validation out."
            )
        problem = Problem(workspace.store, data, held_out, nearest)
        identity = fingerprint(self.name, data.fingerprint(), contents, self.folds, nearest)
        if nearest:
            known = labels["target"] if nearest == "target" else data.classes[data.labels]
            if known is None or labels["test"] is None:
                raise InputError(
                    f"{self.name}: nearest needs a label column in the {nearest} and the test files."
                )
            truths["nearest"] = Truth.among(labels["test"], known)
        if not self.folds:
            return ReadTask(self.name, problem, identity, ids, truths)
        truths = {"validation": Truth(np.ones(len(data.labels), bool), data.labels), **truths}
        return ReadTask(self.name, problem, identity, ids, truths, assign_folds(data, self.folds))

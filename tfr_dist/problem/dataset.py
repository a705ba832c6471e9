"""All that a fit may read: the domains' rows, the source's labels, and what is known of the target."""

import pickle
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from tfr_dist.data.domain import Domain, RawColumn, Segment, read_segments
from tfr_dist.data.stored import Sampled
from tfr_dist.data.table import Table, listed, loosely
from tfr_dist.errors import InputError
from tfr_dist.kernels.features import Features
from tfr_dist.labels.base import Targets
from tfr_dist.labels.classes import Classes
from tfr_dist.labels.reading import add_answers
from tfr_dist.labels.scheme import Scheme
from tfr_dist.labels.spelling import without
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.problem.plan import SHARD_ROWS, JobSize
from tfr_dist.problem.views import Choice, Wish, choose_views
from tfr_dist.runtime.executors import Threads
from tfr_dist.runtime.records import Record, digest, fingerprint, pack_matrix
from tfr_dist.runtime.shards import Layout, ShardedMatrix
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import BlockSpec, Workspace, as_delayed
from tfr_dist.views.base import Encoder, View, named_apart
from tfr_dist.views.parts import documents_per_task
from tfr_dist.views.terms import NoTermsError

# More than this are not told apart.
MOST_SOURCES = 50


@dataclass(frozen=True)
class Supervision:
    """What a model or a rule says of some target rows. A fit learns from it, and no audit counts it."""

    rows: Array  # by position in the target
    values: Array  # for each, the probability of every class or tag, or a number
    weight: float  # of each, as a multiple of a source row's
    origin: str

    def moved(self, positions: Array) -> "Supervision":
        """To each row's new position. A row whose position is UNKNOWN is dropped."""
        kept = positions[self.rows] != UNKNOWN
        return replace(self, rows=positions[self.rows[kept]], values=self.values[kept])

    def onto(self, outputs: Array, fewer: Array) -> "Supervision":
        """Without the classes or tags that are gone."""
        return (
            self
            if len(fewer) == len(outputs)
            else replace(self, values=self.values[:, np.isin(outputs, fewer)])
        )


@dataclass(frozen=True)
class Dataset:
    views: Mapping[str, View]
    source: Domain  # all the sources, one after another
    target: Domain
    targets: Targets
    n_unlabelled: int = 0  # source rows left out
    answers: Mapping[int, str] = field(default_factory=dict)  # the user's, by target row
    supervision: Sequence[Supervision] = ()
    copies: Array | int = 1  # how many of the user's rows each target row stands for
    sampled: Sampled | None = None  # if the target's rows are a few of a large file's
    choice: Choice | None = None  # if the fit chose the views
    origins: Array | None = None  # with several sources, each row's position among them
    sources: Sequence[dict[str, Any]] = ()  # what is known of each, as the summary has it
    notes: Sequence[str] = ()
    weights: Array | None = None  # how much each source row counts, if not all alike
    missing: Collection[str] = ()  # what a file's cell holds if the row has no label
    scheme: Scheme = field(default_factory=Scheme)
    other: Any = None  # the scheme's, as the source spells it
    n_descriptions: int = 0  # the source's last rows

    @classmethod
    def of(
        cls,
        views: Mapping[str, View],
        source: Domain,
        labels: Array,
        target: Domain,
        kind: type[Targets] = Classes,
        origins: tuple[Array, Sequence[str]] | None = None,
    ) -> "Dataset":
        """`origins` has each source row's position among the sources, and their names.

        That of a class's description is UNKNOWN.
        """
        labelled = kind.is_labelled(labels)
        targets = kind.of(labels[labelled], source.table.name)
        data = cls(views, source.keep(labelled), target, targets, int((~labelled).sum()))
        if origins is None:
            return data
        own, names = origins[0][labelled], origins[1]
        data = replace(data, n_descriptions=int(np.sum(own == UNKNOWN)))
        if not 1 < len(names) <= MOST_SOURCES:
            return data
        sizes = np.bincount(own[own != UNKNOWN], minlength=len(names)).tolist()
        sources = [
            {"name": name, "rows": size, "used": size > 0} for name, size in zip(names, sizes, strict=True)
        ]
        return replace(data, origins=own, sources=sources)

    @property
    def domains(self) -> tuple[Domain, ...]:
        """In the order of their rows in every matrix. The target is last."""
        return self.source, self.target

    @property
    def n_labelled(self) -> int:
        """The labelled documents, which descriptions are not."""
        return len(self.source) - self.n_descriptions

    @property
    def is_description(self) -> Array:
        return np.arange(len(self.source)) >= self.n_labelled

    @property
    def answerable(self) -> Targets:
        """With the class of the documents that fit no other."""
        targets = self.targets.including([] if self.other is None else [str(self.other)])
        return replace(targets, former=self.scheme.renamed)

    @property
    def n_target(self) -> int:
        """With the rows that a sample lacks."""
        return self.sampled.size if self.sampled else len(self.target)

    @property
    def remarks(self) -> list[str]:
        """On columns that were chosen for the user, or that both domains have and no view reads."""
        tables = [part.table for domain in self.domains for part in domain.parts or [domain]]
        remarks = list(dict.fromkeys(remark for table in tables for remark in table.remarks))
        in_target = set(map(loosely, self.target.unread))
        if unread := [name for name in self.source.unread if loosely(name) in in_target]:
            remarks.append(
                f"Columns not used: {listed(unread)}. To use one, name it with `category` or `number`."
            )
        return remarks

    @property
    def warnings(self) -> list[str]:
        """Those that need no fit."""
        of_views = [view.notes(RawColumn(self.domains, name)) for name, view in self.views.items()]
        return [*(self.choice.notes if self.choice else ()), *self.notes, *chain(*of_views)]

    @property
    def classes(self) -> Array:
        return self.targets.outputs

    @property
    def labels(self) -> Array:
        return self.targets.labels

    @property
    def reads_text(self) -> bool:
        return any(view.reads_text for view in self.views.values())

    def keep(self, in_source: Array, in_target: Array) -> "Dataset":
        """Each is a mask, or ascending positions. Answers and supervision name rows, so they are dropped."""
        origins, weights = (None if own is None else own[in_source] for own in (self.origins, self.weights))
        return replace(
            self,
            source=self.source.keep(in_source),
            target=self.target.keep(in_target),
            targets=self.targets.keep(in_source),
            answers={},
            supervision=(),
            copies=1,
            sampled=None,
            origins=origins,
            weights=weights,
            n_descriptions=int(self.is_description[in_source].sum()),
        )

    def of_source(self, kept: Array) -> "Dataset":
        """With only these source rows, and the labels that they have."""
        data = self.keep(kept, np.arange(len(self.target)))
        targets = data.targets.afresh()
        supervision = [own.onto(self.classes, targets.outputs) for own in self.supervision]
        known: dict[str, Any] = {"answers": self.answers, "supervision": supervision, "sampled": self.sampled}
        return replace(data, targets=targets, **known)

    def truth(self, domain: Domain) -> Array | None:
        """The labels that a file of the target has. Only scores may read them."""
        if (cells := domain.labels()) is None:
            return None
        labels = without(self.targets.from_file(cells) if self.targets.has_blanks else cells, self.missing)
        return self.scheme.relabelled(labels, type(self.targets))

    def with_sources(self, sources: Sequence[dict[str, Any]]) -> "Dataset":
        """Without the rows of those that are not used, and the labels that only they have."""
        if self.origins is None or len(sources) != len(self.sources):
            return self
        kept = np.array([source["used"] for source in sources])[self.origins] | self.is_description
        return replace(self if kept.all() else self.of_source(kept), sources=sources)

    def with_outputs(self, outputs: Array) -> "Dataset":
        """Those of a fitted model, which may have had answers with new ones."""
        targets = self.targets.including(map(str, outputs))
        if list(map(str, targets.outputs)) != list(map(str, outputs)):
            raise InputError(
                f"The labels of {self.source.table.name} are not those that the model was fitted on."
            )
        return replace(self, targets=targets)

    def choose_views(self, wish: Wish) -> Choice:
        """In place of the words of each text column. The views of other columns stay."""
        # A few descriptions are no sample of the documents' language or length.
        source = self.source.keep(~self.is_description) if self.n_labelled else self.target
        labels = self.targets.keep(~self.is_description if self.n_labelled else np.zeros(len(source), int))
        texts = {
            view.column: RawColumn((source, self.target), name)
            for name, view in self.views.items()
            if view.reads_text
        }
        others = {name: view for name, view in self.views.items() if not view.reads_text}
        choice = choose_views(texts, labels, wish)
        return replace(choice, views=choice.views | named_apart(others, choice.views))

    def with_choice(self, choice: Choice) -> "Dataset":
        return replace(self.with_views(choice.views), choice=choice)

    def with_views(self, views: Mapping[str, View]) -> "Dataset":
        """Each must read a column that one of the present views has read."""
        reader = {view.column: name for name, view in self.views.items()}
        source, target = (
            replace(domain, keys={name: domain.keys[reader[view.column]] for name, view in views.items()})
            for domain in self.domains
        )
        return replace(self, views=views, source=source, target=target)

    def with_answers(
        self, answers: Iterable[tuple[object, object]], name: str, new_classes: Collection[object] = ()
    ) -> "Dataset":
        given = add_answers(self.answers, self.target.ids, self.answerable, answers, name, new_classes)
        return replace(self, answers=given)

    def holding_out(self, held: Array) -> "Dataset":
        """These source rows become the target, so the fit sees them without their labels."""
        source, target = self.source.keep(~held), self.source.keep(held)
        return Dataset(self.views, source, target, self.targets.keep(~held))

    def fingerprint(self) -> str:
        """Of all that a fit may read, which the target's labels are not."""
        views = {name: view.identity() for name, view in self.views.items()}
        blocks = [[block.name for block in domain.blocks(view)] for domain in self.domains for view in views]
        kept = [domain.kept for domain in self.domains]
        return fingerprint(
            views,
            blocks,
            *kept,
            self.targets.names.tolist(),
            self.labels,
            self.weights,
            sorted(self.answers.items()),
            *self.scheme.stored().values(),
            *(part for own in self.supervision for part in (own.rows, own.values, own.weight)),
        )

    def size(self, n_bases: int = 0) -> JobSize:
        columns = [RawColumn(self.domains, name) for name in self.views]
        n_bytes, widths = zip(*(self.views[column.view].estimate(column) for column in columns), strict=True)
        counts = len(self.source), len(self.target), self.targets.n_unknowns + 1
        raw_bytes = sum(column.n_bytes for column in columns)
        return JobSize(*counts, raw_bytes, int(sum(n_bytes)), n_bases, max(widths))

    def vectorise(
        self, workspace: Workspace, block_rows: int, seed: int
    ) -> tuple[Features, dict[str, Encoder]]:
        layout = Layout.even(len(self.source), len(self.target), block_rows)
        for domain in self.domains:
            domain.stage(workspace)
        matrices, encoders = {}, {}
        for name, view in self.views.items():
            column = RawColumn(self.domains, name, lambda rows: self.targets.vectors(self.labels[rows]))
            origin = [digest(part.block.name, part.rows) for own in column.shards(layout) for part in own]
            matrix = ShardedMatrix(
                f"features/{fingerprint(view.identity(), layout, origin, self.labels)}", layout, width=0
            )
            try:
                encoders[name] = view.fit(workspace, column, matrix)
            except NoTermsError:
                # Nobody asked for a chosen view, so the fit goes on while another is left.
                if self.choice and (encoders or name != list(self.views)[-1]):
                    continue
                raise
            matrices[name] = replace(matrix, width=encoders[name].width)
        return Features(workspace, matrices, seed), encoders

    def encode(self, encoders: Mapping[str, Encoder], workspace: Workspace, stage: str) -> Features:
        """By views that are fitted already."""
        embedding = workspace.for_encoder() if any(own.suits_gpu for own in encoders.values()) else workspace
        is_slow = any(encoder.view.cost for encoder in encoders.values())
        rows = documents_per_task(on_gpu=embedding.executor.cards > 0) if is_slow else SHARD_ROWS
        layout = Layout.even(len(self.source), len(self.target), rows)
        for domain in self.domains:
            domain.stage(workspace)
        matrices, specs = {}, {True: list[BlockSpec](), False: list[BlockSpec]()}
        for name, encoder in encoders.items():
            shards = RawColumn(self.domains, name).shards(layout)
            origin = [digest(part.block.name, part.rows) for own in shards for part in own]
            identity = fingerprint(np.frombuffer(pickle.dumps(encoder), np.uint8), layout, origin)
            matrices[name] = ShardedMatrix(f"features/{identity}", layout, encoder.width)
            shared = as_delayed(encoder if isinstance(workspace.executor, Threads) else encoder.portable())
            for at, own in enumerate(shards):
                table = self.domains[at in layout.target_shards].table.header
                specs[encoder.suits_gpu].append(
                    BlockSpec(matrices[name].block_name(at), partial(_encoded, own, table), (shared,))
                )
        workspace.build(stage, specs[False])
        embedding.build(stage, specs[True])
        return Features(workspace, matrices, 0)


def _encoded(segments: Sequence[Segment], table: Table, store: BlockStore, encoder: Encoder) -> Record:
    encoder.accept(values := read_segments(segments, store), table)
    return pack_matrix(encoder.encode(values))

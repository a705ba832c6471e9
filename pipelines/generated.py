"""Seeded two-domain text corpora of any size, written a row group at a time. See benchmarks/data.md."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

VOCABULARY_SIZE = 100_000
MEAN_WORDS = 60
SUBTOPICS = 8
LIST_WORDS = 50
# The commonest words belong to no list, as in real text.
FUNCTION_WORDS = 1_000
# The chance that a word comes from the domain's, the shared class, the own class or the subtopic list.
LIST_SHARES = (0.05, 0.03, 0.06, 0.12)
MOST_GROUP_ROWS = 20_000
FEWEST_GROUPS = 4


@dataclass(frozen=True, eq=False)
class Corpus:
    """The source file has the columns id, text and label; the target file only id and text."""

    source: Path
    target: Path
    target_labels: np.ndarray  # by id, which counts from 0


@dataclass(frozen=True, eq=False)
class _WordLists:
    """Word numbers; the last axis runs over a list."""

    domain: np.ndarray
    shared: np.ndarray  # by class
    own: np.ndarray  # by class
    subtopic: np.ndarray  # by class and subtopic


def write_corpus(folder: Path, rows: int, classes: int = 2, seed: int = 0) -> Corpus:
    source_rows = rows // 5
    if not 2 <= classes <= source_rows:
        raise ValueError(
            f"A corpus needs at least 2 classes and 5 rows a class; got {classes} classes and {rows} rows."
        )
    generator = np.random.default_rng(seed)
    source_lists, target_lists = _draw_lists(generator, classes)
    source_labels, target_labels = (
        generator.permutation(np.arange(size) % classes) for size in (source_rows, rows - source_rows)
    )
    folder.mkdir(parents=True, exist_ok=True)
    corpus = Corpus(folder / "source.parquet", folder / "target.parquet", target_labels)
    _write_domain(corpus.source, generator, source_lists, source_labels, with_labels=True)
    _write_domain(corpus.target, generator, target_lists, target_labels, with_labels=False)
    return corpus


def _draw_lists(generator: np.random.Generator, classes: int) -> tuple[_WordLists, _WordLists]:
    def lists(*shape: int) -> np.ndarray:
        return generator.integers(FUNCTION_WORDS, VOCABULARY_SIZE, (*shape, LIST_WORDS))

    shared = lists(classes)
    source, target = (
        _WordLists(lists(), shared, lists(classes), lists(classes, SUBTOPICS)) for _ in range(2)
    )
    return source, target


def _write_domain(
    path: Path, generator: np.random.Generator, lists: _WordLists, labels: np.ndarray, *, with_labels: bool
) -> None:
    vocabulary = pa.array([f"w{number}" for number in range(VOCABULARY_SIZE)])

    def draw(group: np.ndarray) -> pa.Array:
        offsets, words = _draw_documents(generator, lists, group)
        return pc.binary_join(pa.ListArray.from_arrays(offsets, vocabulary.take(words)), " ")

    group_rows = int(np.clip(len(labels) // FEWEST_GROUPS, 1, MOST_GROUP_ROWS))
    write_documents(path, labels, draw, group_rows, with_labels=with_labels)


def write_documents(
    path: Path,
    labels: np.ndarray,
    draw: Callable[[np.ndarray], pa.Array],
    group_rows: int,
    *,
    with_labels: bool,
) -> None:
    """One file of a `Corpus`. `draw` makes the texts for a row group's labels."""
    columns = {"id": pa.int64(), "text": pa.string()} | ({"label": pa.int64()} if with_labels else {})
    schema = pa.schema(columns)
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, len(labels), group_rows):
            group = labels[start : start + group_rows]
            table = pa.table({"id": start + np.arange(len(group)), "text": draw(group), "label": group})
            writer.write_table(table.select(schema.names))


def _draw_documents(
    generator: np.random.Generator, lists: _WordLists, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where each document starts, and the word numbers of all of them, end to end."""
    lengths = generator.integers(MEAN_WORDS // 2, 3 * MEAN_WORDS // 2 + 1, len(labels))
    label = np.repeat(labels, lengths)
    subtopic = np.repeat(generator.integers(SUBTOPICS, size=len(labels)), lengths)
    place = _zipf(generator, LIST_WORDS, len(label))
    candidates = (
        lists.domain[place],
        lists.shared[label, place],
        lists.own[label, place],
        lists.subtopic[label, subtopic, place],
        _zipf(generator, VOCABULARY_SIZE, len(label)),
    )
    kind = np.searchsorted(np.cumsum(LIST_SHARES), generator.random(len(label)))
    return np.append(0, lengths.cumsum()), np.choose(kind, candidates)


def _zipf(generator: np.random.Generator, ranks: int, size: int) -> np.ndarray:
    # The logarithm of the rank is uniform, so a rank's chance falls as 1 / rank.
    return np.minimum(((ranks + 1) ** generator.random(size)).astype(np.int64), ranks) - 1

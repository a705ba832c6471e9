"""Seeded corpora of any size from the sentences of 20 Newsgroups, on which a worse model scores less."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipelines.datasets import load_posts
from pipelines.generated import MOST_GROUP_ROWS, Corpus, write_documents

SOURCE_ROWS = 20_000
SENTENCE_END = r"(?<=[.!?])\s+"
# Shorter ones are greetings, and longer ones tables or encoded files.
FEWEST_WORDS, MOST_WORDS = 5, 40


def write_stitched(folder: Path, rows: int, seed: int = 0, source_rows: int = SOURCE_ROWS) -> Corpus:
    """`rows` counts both domains. The source does not depend on it."""
    if rows <= source_rows:
        raise ValueError(f"A corpus needs more than the source's {source_rows:,} rows; got {rows:,}.")
    posts, generator = load_posts(), np.random.default_rng(seed)
    is_source = posts["id"].str.startswith("train")
    folder.mkdir(parents=True, exist_ok=True)
    source, target = folder / "source.parquet", folder / "target.parquet"
    _write_domain(source, generator, posts[is_source], source_rows, with_labels=True)
    labels = _write_domain(target, generator, posts[~is_source], rows - source_rows, with_labels=False)
    return Corpus(source, target, labels)


def _write_domain(
    path: Path, generator: np.random.Generator, posts: pd.DataFrame, rows: int, *, with_labels: bool
) -> np.ndarray:
    """Returns the labels: each group's place in the alphabet."""
    sentences = _sentences(posts)
    texts, sizes = pa.array(sentences["text"].tolist()), sentences.groupby("group").size().to_numpy()
    firsts, labels = np.cumsum(sizes) - sizes, generator.permutation(np.arange(rows) % len(sizes))

    def draw(own: np.ndarray) -> pa.Array:
        groups = np.array([own, own, generator.integers(len(sizes), size=len(own))])
        drawn = generator.permuted(firsts[groups] + generator.integers(sizes[groups]), axis=0)
        return pc.binary_join_element_wise(*map(texts.take, drawn), " ")

    write_documents(path, labels, draw, MOST_GROUP_ROWS, with_labels=with_labels)
    return labels


def _sentences(posts: pd.DataFrame) -> pd.DataFrame:
    """In the order of their groups."""
    split = posts["text"].astype(object).str.split(SENTENCE_END, regex=True)
    sentences = posts.assign(text=split).explode("text", ignore_index=True)
    words = sentences["text"].str.split()
    kept = sentences.assign(text=words.str.join(" "))[words.str.len().between(FEWEST_WORDS, MOST_WORDS)]
    return kept.sort_values("group", kind="stable")

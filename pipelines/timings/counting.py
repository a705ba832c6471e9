"""Time the counting of terms against scikit-learn's, in memory and on one thread."""

from collections.abc import Callable, Sequence
from time import perf_counter

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from pipelines.datasets import load_film_reviews
from pipelines.markdown import print_header, print_row
from tfr_dist.views import Characters, Words

# As many as a large fit counts in one task.
DOCUMENTS = 8192


def _seconds(count: Callable[[Sequence[str]], object], documents: Sequence[str]) -> float:
    start = perf_counter()
    count(documents)
    return perf_counter() - start


def print_counting(repeats: int) -> None:
    reviews = load_film_reviews()["text"].head(DOCUMENTS).tolist()
    rivals = (
        (Words(), CountVectorizer()),
        (Words(ngrams=2), CountVectorizer(ngram_range=(1, 2))),
        (Characters(), CountVectorizer(analyzer="char", ngram_range=(1, 4))),
    )
    print_header(
        f"{len(reviews):,} film reviews",
        f"seconds, median of {repeats}",
        "`CountVectorizer`",
        "times as fast",
    )
    for view, vectorizer in rivals:
        counts = view.read, vectorizer.fit_transform
        own, other = np.median(
            [[_seconds(count, reviews) for count in counts] for _ in range(repeats)], axis=0
        )
        print_row(view.describe(), f"{own:.2f}", f"{other:.2f}", f"{other / own:.1f}")

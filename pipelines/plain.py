"""What one would write without adaptation: read, TF-IDF, a linear SVM, write.

It is the yardstick for speed, so it imports nothing that such a script would not.
"""

import argparse
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC


def vectorizer(ngrams: int) -> TfidfVectorizer:
    return TfidfVectorizer(sublinear_tf=True, min_df=2, max_df=0.5, ngram_range=(1, ngrams))


def tfidf(
    source: Sequence[str], target: Iterable[str], ngrams: int = 1
) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """Source and target features, with the vocabulary and its weights taken from both."""
    features = vectorizer(ngrams).fit_transform([*source, *target])
    return features[: len(source)], features[len(source) :]


def read_table(path: Path) -> pd.DataFrame:
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def label(source: Sequence[str], labels: np.ndarray, target: Sequence[str]) -> np.ndarray:
    source_features, target_features = tfidf(source, target)
    return LinearSVC().fit(source_features, labels).predict(target_features)


def run_script(
    labeller: Callable[..., np.ndarray], name: str, arguments: Sequence[str] | None = None
) -> None:
    parser = argparse.ArgumentParser(prog=f"python -m pipelines.{name}")
    parser.add_argument("source", type=Path, help="CSV or Parquet with the columns text and label")
    parser.add_argument("target", type=Path, help="CSV or Parquet with the columns id and text")
    parser.add_argument("--out", type=Path, required=True, help="the CSV of predictions to write")
    options = parser.parse_args(arguments)

    source, target = read_table(options.source), read_table(options.target)
    predictions = labeller(source["text"].tolist(), source["label"].to_numpy(), target["text"].tolist())
    pd.DataFrame({"id": target["id"], "prediction": predictions}).to_csv(options.out, index=False)


if __name__ == "__main__":
    run_script(label, "plain")

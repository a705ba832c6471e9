"""Read the benchmark data sets from the folder named by TFR_DATA, laid out as in docs/data.md."""

import os
import re
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import fetch_20newsgroups

Matrix: TypeAlias = np.ndarray | sparse.csr_matrix

JOB_SIDE_ROWS = 1000
# The variable that names a file in which to list the data that a script reads.
READ_LOG = "TFR_DATA_READ_LOG"

EMAIL_ADDRESS = re.compile(r"[\w.%+-]+@[\w-]+(?:\.[\w-]+)+")
SUBJECT_HEADER = re.compile(r"^Subject:[ \t]*(.*)$", re.MULTILINE)


class MissingDataError(Exception):
    """A data set is not where the benchmarks look for it."""


def data_file(name: str) -> Path:
    folder = os.environ.get("TFR_DATA")
    if not folder:
        raise MissingDataError(
            f"This task needs {name}. Set TFR_DATA to the folder that holds it; see docs/data.md."
        )
    path = Path(folder) / name
    if not path.is_file():
        raise MissingDataError(
            f"{path} does not exist. Check TFR_DATA; docs/data.md says where the data comes from."
        )
    if log := os.environ.get(READ_LOG):
        with open(log, "a", encoding="utf-8") as stream:
            print(name, file=stream)
    return path


def load_matrix(name: str) -> tuple[Matrix, np.ndarray]:
    """The rows and labels of a dense or a sparse .npz file."""
    path = data_file(name)
    with np.load(path) as arrays:
        rows = arrays["X"] if "X" in arrays else sparse.csr_matrix(sparse.load_npz(path))
        return rows, arrays["y"]


def load_reviews() -> pd.DataFrame:
    """Amazon reviews sorted by id, with the columns id, domain, label and text."""
    path = data_file("amazon_sentiment/reviews.parquet")
    return pd.read_parquet(path, columns=["id", "domain", "label", "text"]).sort_values("id")


def load_job_side(corpus: str, domain: str) -> pd.DataFrame:
    """One side of a real job: a domain's first rows, which come shuffled, with id, text and label."""
    rows = pd.read_parquet(data_file(f"work/{corpus}.parquet"))
    return rows[rows["domain"] == domain].head(JOB_SIDE_ROWS)


def load_film_reviews() -> pd.DataFrame:
    """IMDB reviews sorted by id, with the columns id, label and text. A label of -1 means none."""
    return pd.read_parquet(data_file("imdb/reviews.parquet"), columns=["id", "label", "text"]).sort_values(
        "id"
    )


def load_posts() -> pd.DataFrame:
    """20 Newsgroups sorted by id, with the columns id, group and text. Downloaded if TFR_DATA is not set."""
    if os.environ.get("TFR_DATA"):
        posts = pd.read_parquet(data_file("20newsgroups/posts.parquet"))
    else:
        posts = _download_posts()
    return posts.sort_values("id")


def _download_posts() -> pd.DataFrame:
    try:
        download = fetch_20newsgroups(subset="all", shuffle=False)
    except OSError as error:
        raise MissingDataError(
            f"Could not download 20 Newsgroups ({error}). Set TFR_DATA to a local copy; see docs/data.md."
        ) from error
    records = []
    for filename, message in zip(download.filenames, download.data, strict=True):
        split_folder, group, number = Path(filename).parts[-3:]
        split = split_folder.removeprefix("20news-bydate-")
        records.append((f"{split}/{group}/{number}", group, _subject_and_body(message)))
    return pd.DataFrame(records, columns=["id", "group", "text"])


def _subject_and_body(message: str) -> str:
    # Other headers and e-mail addresses identify the group or the author rather than the topic.
    headers, _, body = message.partition("\n\n")
    subject = SUBJECT_HEADER.search(headers)
    return EMAIL_ADDRESS.sub("user@example.org", f"{subject[1] if subject else ''}\n{body}")

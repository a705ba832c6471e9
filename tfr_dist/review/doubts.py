"""The source's likeliest label errors: rows whose label the other rows speak against."""

import numpy as np
import pandas as pd

from tfr_dist.errors import InputError
from tfr_dist.kernels.maps import BLOCK_ENTRIES, Similarity
from tfr_dist.labels.base import Targets
from tfr_dist.numerics.arrays import UNKNOWN, Array, squared_distances
from tfr_dist.review.batch import LabelledBatch
from tfr_dist.views.base import view_weights

# A larger source is judged in random parts of at most this size.
MOST_ROWS_TOGETHER = 5000
RIDGE = 1.0  # what each row's own similarity is, on average


def doubts(batch: LabelledBatch, count: int) -> pd.DataFrame:
    """Up to so many, the likeliest first. A copy is judged by its own label."""
    if not batch.has_source:
        raise InputError("This fit had no labelled source, so there is no label to doubt.")
    if batch.source_rows is None:
        raise InputError(
            "This run does not hold its source's ids, as an earlier version wrote it. Name its inputs once: "
            "give `source` and `target` to an update."
        )
    rows, targets = batch.source_rows(), batch.targets
    rows = rows[rows["position"] != UNKNOWN]
    positions, labels = rows["position"].to_numpy(), rows["label"].to_numpy()
    told = _held_out(batch)[positions]
    suggested = _nearest(targets, told)
    own, rival = (np.square(targets.vectors(codes) - told).sum(axis=1) for codes in (labels, suggested))
    order = np.argsort(rival - own, kind="stable")[: min(count, int(np.sum(rival < own)))]
    documents = batch.corpus.texts(positions[order])
    table = pd.DataFrame(
        {
            "id": rows["id"].to_numpy()[order],
            "label": targets.brief(labels[order]),
            "suggested": targets.brief(suggested[order]),
        }
    )
    if rows["file"].nunique() > 1:
        table["file"] = rows["file"].to_numpy()[order]
    return (
        table.assign(text=[batch.joined(own, "\n\n") for own in documents]) if batch.corpus.columns else table
    )


def _nearest(targets: Targets, scores: Array) -> Array:
    """Of the labels that the source has, the nearest to each row's scores."""
    known = np.unique(targets.labels)
    parts = np.array_split(scores, 1 + len(scores) * len(known) // BLOCK_ENTRIES)
    vectors = targets.vectors(known)
    return known[
        np.concatenate([squared_distances(own, vectors, np.float64).argmin(axis=1) for own in parts])
    ]


def _held_out(batch: LabelledBatch) -> Array:
    """For each source row of the corpus, a ridge regression's scores, which have not seen its label."""
    count = batch.corpus.n_source - batch.n_descriptions
    told, order = np.zeros((count, batch.targets.width)), np.random.default_rng(0).permutation(count)
    for rows in np.array_split(order, -(-count // MOST_ROWS_TOGETHER)):
        vectors, truth = batch.corpus.vectors(rows), batch.targets.vectors(batch.targets.labels[rows])
        among = Similarity.within(vectors).weighted(view_weights(batch.predictor.views)).among(vectors)
        # The constant leaves the intercept nearly free.
        inverse, mean = np.linalg.inv(among + 1 + RIDGE * np.eye(len(rows))), truth.mean(axis=0)
        told[rows] = truth - inverse @ (truth - mean) / inverse.diagonal()[:, None]
    return told

"""What answers teach: a ridge regression of the model's errors on them, added to its scores."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from tfr_dist.kernels.formulas import Linear
from tfr_dist.kernels.maps import FeatureMap, LinearTerm
from tfr_dist.numerics.arrays import Array, sparse_inner
from tfr_dist.review.corpus import Corpus, Views

# docs/method.md, "Answers", has the experiment behind each.
RIDGE = 1.0
INTERCEPT = 0.1
HALF_TRUST_ANSWERS = 10
MOST_TEACHING_ANSWERS = 5000


@dataclass(frozen=True)
class Correction:
    feature_map: FeatureMap
    held_out: Array  # for each answered row, what the other answers alone add to its scores

    @classmethod
    def of(cls, corpus: Corpus, rows: Array, errors: Array) -> "Correction":
        """`errors` are what the scores of these rows of the corpus lack."""
        views = corpus.vectors(rows)
        system = _similarities(corpus, views) + INTERCEPT
        # A few answers cannot outvote a wrong one among them, so they count for little.
        system[np.diag_indices_from(system)] += RIDGE + (HALF_TRUST_ANSWERS / len(rows)) ** 2
        inverse = linalg.inv(system, overwrite_a=True, check_finite=False)
        coefficients = inverse @ errors
        return cls(
            similarity_map(corpus, views, coefficients, INTERCEPT),
            errors - coefficients / inverse.diagonal()[:, None],
        )


def similarity_map(corpus: Corpus, views: Views, coefficients: Array, intercept: float = 0) -> FeatureMap:
    """From a row to the sum of its similarities to `views`, each times its coefficients."""
    total = coefficients.sum(axis=0)
    terms, offset = [], intercept * total
    for name, rows in views.items():
        weights = corpus.scales[name] * (rows.T @ coefficients - np.outer(corpus.means[name], total))
        terms.append(LinearTerm(Linear(view=name), weights))
        offset = offset - corpus.means[name] @ weights
    return FeatureMap(tuple(terms), offset)


def _similarities(corpus: Corpus, views: Views) -> Array:
    total = np.zeros(())
    for name, rows in views.items():
        mean = corpus.means[name]
        if sparse.issparse(rows):
            along = rows @ mean - mean @ mean / 2
            block = sparse_inner(rows, rows) - along - along[:, None]
        else:
            block = (rows - mean) @ (rows - mean).T
        total = total + corpus.scales[name] * block
    return total

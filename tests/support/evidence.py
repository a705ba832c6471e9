"""Tickets whose labels are often wrong, and opinions of them."""

from copy import copy
from functools import cache

import numpy as np
import pandas as pd

from tests.support.reviews import CLASSES, tickets
from tfr_dist import TFR, Review

SOURCE, TARGET = tickets(240, "mail", 0), tickets(500, "chat", 1)
TRUTH = TARGET.set_index("id").label
INPUTS = SOURCE[["id", "text"]], SOURCE.label, TARGET[["id", "text"]]
FIT = ("fit", "source.csv", "target.csv", "--no-embed", "--out", "run")


@cache
def _first():
    return Review(TFR(embed=False).fit(*INPUTS, report=False), *INPUTS)


def fresh_review():
    review = copy(_first())
    review._begin(review._target)
    return review


def opinions(right, share=1.0, seed=0, truth=TRUTH):
    """On a random share of the rows. The wrong ones have another class."""
    random, codes = np.random.default_rng(seed), pd.Index(CLASSES).get_indexer(truth)
    codes += (random.random(len(codes)) > right) * random.integers(1, 3, len(codes))
    return pd.Series(np.array(CLASSES)[codes % 3], truth.index).sample(frac=share, random_state=seed)


def accuracy(review, rows=TRUTH.index):
    return (review.predictions().set_index("id").prediction[rows] == TRUTH[rows]).mean()

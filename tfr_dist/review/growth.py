"""Which rows belong to a class or a tag that only answers name."""

import numpy as np
from scipy.sparse.linalg import eigsh

from tfr_dist.numerics.arrays import UNKNOWN, Array, unit_length

# docs/explanation/answers.md or docs/reference/constants.md has the reason for each.
GROWING_ROUNDS = 3
SEEDS_SAY = 0.25
LEAST_FOUND = 0.6
CLEAR_LEAD = 0.5
THEMES = 50
MOST_TAGGED = 0.25


def class_members(among: Array, old: Array, answers: Array, grows: Array) -> Array:
    """Flags, for each row and each class that `grows`. `old` is the class that the model gives a row.

    An answered row joins as any other does, so that an audit can judge the result.
    """
    return _grown(_by_theme(among), old, answers, grows)[:, None] == np.arange(len(grows))


def tag_members(among: Array, seeds: Array) -> Array:
    """Flags, for each column of `seeds`: the rows that resemble those answers more than most of them do.

    A tag is a few words and no group of documents, so a ridge regression tells its answers from other rows.
    """
    inverse, centred = np.linalg.inv(among + np.eye(len(among))), seeds - seeds.mean(axis=0)
    held_out = centred - inverse @ centred / inverse.diagonal()[:, None]
    members = held_out > np.nanmedian(np.where(seeds, held_out, np.nan), axis=0)
    # By chance half of all rows would.
    return members & (members.mean(axis=0) < MOST_TAGGED)


def _by_theme(among: Array) -> Array:
    """Cosines in the leading components. Otherwise a short document, near nothing, joins any class."""
    if len(among) <= 2 * THEMES or not among.any():
        return among
    values, vectors = eigsh(among, THEMES, v0=np.random.default_rng(0).standard_normal(len(among)))
    points = unit_length(vectors * np.sqrt(np.maximum(values, 0)))
    return points @ points.T


def _grown(among: Array, old: Array, answers: Array, grows: Array) -> Array:
    """A row joins a class if that class's mean, without the row itself, is the nearest."""
    is_answered, own, classes = answers != UNKNOWN, among.diagonal()[:, None], np.arange(len(grows))
    seeds, labels, found = answers[:, None] == classes, np.where(is_answered, answers, old), []
    for _ in range(GROWING_ROUNDS):
        within = labels[:, None] == classes
        weights = within / np.maximum(within.sum(axis=0), 1)
        weights[:, grows] += SEEDS_SAY * (seeds[:, grows] / seeds[:, grows].sum(axis=0) - weights[:, grows])
        along = (among @ weights - own * weights) / np.maximum(1 - weights, 1e-9)
        nearness = along - (weights * along).sum(axis=0) / 2
        leads = nearness - nearness[:, np.unique(old)].max(axis=1, keepdims=True)
        nearest = np.where(grows, leads, -np.inf).argmax(axis=1)
        joined = np.where(grows[nearest] & (leads[np.arange(len(old)), nearest] > 0), nearest, UNKNOWN)
        found.append((seeds & (joined == answers)[:, None]).sum(axis=0) / np.maximum(seeds.sum(axis=0), 1))
        for label in np.flatnonzero(grows):
            # Half of the class leads by more than its median answer, so twice as many are about all of it.
            lead, usual = leads[:, label], np.median(leads[seeds[:, label], label])
            beyond = np.argsort(-lead, kind="stable")[2 * np.sum(lead >= usual) :]
            joined[beyond[(joined[beyond] == label) & (lead[beyond] < CLEAR_LEAD * usual)]] = UNKNOWN
        labels = np.where(is_answered, answers, np.where(joined == UNKNOWN, old, joined))
    # Answers that do not find one another, as those of a class for "other" may not, find nothing.
    holds = grows & ((found[0] + found[-1]) / 2 > LEAST_FOUND)
    return joined if (holds == grows).all() else _grown(among, old, answers, holds)

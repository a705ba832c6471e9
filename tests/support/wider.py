"""Small jobs with tags, ratings and topics, whose words say what the label is."""

import numpy as np
import pandas as pd

from tests.support.reviews import _opaque

TAGS = ("billing", "delivery", "fault", "urgent")


def _table(domain, words, labels, random):
    texts = [_opaque([*own, *(f"{domain}filler{at}" for at in random.integers(40, size=3))]) for own in words]
    return pd.DataFrame(
        {"id": [f"{domain}-{at}" for at in range(len(texts))], "text": texts, "label": labels}
    )


def tagged(rows, domain, seed, tags=TAGS):
    """One cue in ten is lost, and about a quarter of the rows have no tag."""
    random = np.random.default_rng(seed)
    sets = [[tag for tag in tags if random.random() < 0.3] for _ in range(rows)]
    words = [
        [f"{tag}{at}" for tag in own if random.random() < 0.9 for at in random.integers(4, size=2)]
        for own in sets
    ]
    return _table(domain, words, [";".join(own) for own in sets], random)


def rated(rows, domain, seed):
    random = np.random.default_rng(seed)
    stars = random.integers(1, 6, rows)
    words = [
        [f"{'good' if random.random() < (own - 1) / 4 else 'bad'}{at}" for at in random.integers(8, size=8)]
        for own in stars
    ]
    return _table(domain, words, stars, random)


def topics(rows, domain, seed, classes=("billing", "delivery")):
    """The classes are clear groups."""
    random = np.random.default_rng(seed)
    labels = random.choice(classes, rows)
    return _table(
        domain, [[f"{own}{at}" for at in random.integers(25, size=8)] for own in labels], labels, random
    )

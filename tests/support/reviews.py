"""A job whose labels are often wrong, and which answers can mend."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.tables import read_csv

CLASSES = ("billing", "delivery", "fault")


def tickets(rows, domain, seed, classes=CLASSES):
    """A shared cue is often another class's. The domain's own words are sure, but scattered over many."""
    random = np.random.default_rng(seed)
    labels = random.choice(classes, rows)
    texts = [
        _opaque(
            [
                *(
                    f"{label if random.random() < 0.6 else random.choice(classes)}cue{random.integers(3)}"
                    for _ in range(2)
                ),
                *(f"{domain}{label}{number}" for number in random.integers(15, size=1)),
                *(f"filler{number}" for number in random.integers(60, size=4)),
            ]
        )
        for label in labels
    ]
    return pd.DataFrame({"id": [f"{domain}-{at}" for at in range(rows)], "text": texts, "label": labels})


def _opaque(words):
    """So that their letters give nothing away."""
    return " ".join(hashlib.sha256(word.encode()).hexdigest()[:6] for word in words)


def fill(sheet, truth, rows=None):
    """Answers the first rows of a sheet, and returns their ids."""
    table = read_csv(sheet)
    table.loc[table.index[:rows], "label"] = table.id[:rows].map(truth)
    table.to_csv(sheet, index=False)
    return table.id[:rows].tolist()


def write_answers(name, answers):
    pd.Series(answers, name="label").rename_axis("id").to_csv(name)


def labels_in(run):
    return read_csv(Path(run, "predictions.csv")).set_index("id").prediction


def other_than(label):
    return next(name for name in CLASSES if name != label)

"""A summary's numbers, cut down to what a page can show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

MOST_CONFUSED_CLASSES = 10


@dataclass(frozen=True)
class Curve:
    title: str
    step: str
    pattern: str  # for printing a value
    values: list[float]

    @property
    def points(self) -> list[tuple[float, float]]:
        """Each coordinate from 0 to 1."""
        low, span = min(self.values), np.ptp(self.values)
        last = len(self.values) - 1
        return [(at / last, (value - low) / span if span else 0.5) for at, value in enumerate(self.values)]


def curves(history: Sequence[Mapping[str, Any]]) -> list[Curve]:
    """Those with at least two points."""
    steps = [entry["objective"] for entry in history if entry["stage"] == "weights"]
    rounds = [entry["changed"] for entry in history if "changed" in entry]
    both = (
        Curve("Objective, while the weights are learned", "step", "{:.5g}", steps),
        Curve("Target labels that changed", "round", "{:.1%}", rounds),
    )
    return [curve for curve in both if len(curve.values) > 1 and np.isfinite(curve.values).all()]


@dataclass(frozen=True)
class Confusion:
    names: list[str]
    counts: list[list[int]]  # with a last row and column for all other classes, if there are any


def confusions(scores: Mapping[str, Any]) -> dict[str, Confusion]:
    """For both models, on the same classes: those with the most rows."""
    tables = {model: scores[model]["confusion"] for model in ("adapted", "unadapted")}
    sizes = {given: 0 for table in tables.values() for row in table.values() for given in row}
    sizes |= {true: sum(row.values()) for true, row in tables["adapted"].items()}
    names = sorted(sorted(sizes, key=lambda name: (-sizes[name], name))[:MOST_CONFUSED_CLASSES])
    place, size = {name: at for at, name in enumerate(names)}, len(names) + (len(sizes) > len(names))
    shown = {}
    for model, table in tables.items():
        counts = [[0] * size for _ in range(size)]
        for true, row in table.items():
            for given, count in row.items():
                counts[place.get(true, -1)][place.get(given, -1)] += count
        shown[model] = Confusion(names, counts)
    return shown

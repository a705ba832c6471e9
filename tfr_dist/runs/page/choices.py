"""Which key answers which class or tag."""

import re
from collections.abc import Sequence

import numpy as np

from tfr_dist.labels.base import Targets, to_numbers
from tfr_dist.labels.spelling import meaning

DIGITS = "1234567890"
LEADING_DIGIT = re.compile(r"\d(?!,?\d|\.0*[1-9])", re.ASCII)


class Keys:
    """A class keeps its key. Of more than ten, the source's commonest have one, and the rest are typed."""

    def __init__(self, targets: Targets) -> None:
        names = [str(name) for name in targets.outputs]
        rows = np.bincount(targets.labels, minlength=len(targets.names))
        sizes = (rows @ targets.vectors(np.arange(len(rows))))[: len(names)]
        commonest = np.argsort(-sizes, kind="stable")[: len(DIGITS)]
        self._keys: dict[str, str] = {}
        # Where 12 is a class, the key 1 must not answer.
        self._is_typed = not np.isnan(to_numbers(np.array(names, object))).any() and not all(
            re.fullmatch(r"-?\d", meaning(name)) for name in names
        )
        self._give([*filter(LEADING_DIGIT.match, names), *(names[at] for at in sorted(commonest))])

    def of(self, names: Sequence[str]) -> list[tuple[str, str | None]]:
        """A new class takes a key that is still free."""
        self._give(names)
        return [(name, self._keys.get(name)) for name in names]

    def _give(self, names: Sequence[str]) -> None:
        """As far as it is free, "0" and "0 stars" get the key 0."""
        if self._is_typed:
            return
        own = [(name, name[0]) for name in sorted(names, key=len) if LEADING_DIGIT.match(name)]
        for name, key in [*own, *((name, key) for name in names for key in DIGITS)]:
            if name not in self._keys and key not in self._keys.values():
                self._keys[name] = key

"""What one key can answer: a class or a tag, or the nearest number on the source's scale."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from tfr_dist.data.spelling import meaning
from tfr_dist.data.targets import Numbers, Targets, number_text, to_numbers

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


@dataclass(frozen=True)
class Scale:
    """The widest even steps on which all the source's numbers lie, such as whole stars or halves."""

    first: Fraction
    step: Fraction

    @classmethod
    def of(cls, targets: Numbers) -> Self:
        first, *others = map(Fraction, targets.written)
        gaps = [other - first for other in others]
        unit = math.lcm(*(gap.denominator for gap in gaps))
        return cls(first, Fraction(math.gcd(*(int(gap * unit) for gap in gaps)), unit))

    def nearest(self, number: str) -> str:
        return number_text(float(self.first + round((Fraction(number) - self.first) / self.step) * self.step))

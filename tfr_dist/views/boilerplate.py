"""Lines and sentences that many documents of a domain share, such as a footer or a template."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
import regex

from tfr_dist.data.domain import EXCERPTS_A_BATCH, RawColumn
from tfr_dist.data.passages import is_much, passages_of, without_passages
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.records import fingerprint
from tfr_dist.views.base import stored

# The first is the share from which a word is dropped. The second catches each of a project's few templates.
USUAL_SHARE, COMMON_SHARE, FEWEST_DOCUMENTS = 0.5, 0.05, 10
# Of a passage's presence, that the classes must explain. By chance, they explain about none.
TELLING_VARIANCE = 0.1
# A passage that more documents than this have tells no classes apart, whatever its words.
NEARLY_ALL = 0.9
WORD = regex.compile(r"\p{Han}|[\p{L}\p{M}\p{N}]+")


@stored
@dataclass(frozen=True, repr=False)
class Boilerplate:
    """The digests of passages, so that a saved model holds none of their text."""

    usual: tuple[int, ...] = ()  # no view reads these
    common: tuple[int, ...] = ()  # an encoder skips these where it cannot read everything

    def __repr__(self) -> str:
        own = self.usual, self.common
        return f"Boilerplate({fingerprint(own) if any(own) else ''})"

    @classmethod
    def of(cls, column: RawColumn, labels: Array) -> "Boilerplate":
        """From a sample of each domain. `labels` are the source's."""
        samples = [domain.excerpts(column.view, EXCERPTS_A_BATCH) for domain in column.domains]
        sides = [[excerpt.passages for excerpt in sample.values()] for sample in samples]
        usual, common = (
            np.unique(np.concatenate([_shared(side, share) for side in sides]))
            for share in (USUAL_SHARE, COMMON_SHARE)
        )
        classes, starts = labels[list(samples[0])], [[own.start for own in side.values()] for side in samples]
        spelled = {digest: text for start in chain(*starts) for text, digest in passages_of(start)}
        source_words = list(map(_words, starts[0]))

        def is_idle(digest: int) -> bool:
            having = [np.array([digest in own for own in side], float) for side in sides]
            signs = [having[0]]
            # The source may say the same in other words.
            if max(own.mean() for own in having if len(own)) <= NEARLY_ALL:
                words = _words(spelled.get(digest, ""))
                signs.append(np.array([len(words & own) for own in source_words], float))
            return not any(_tells(own, classes) for own in signs)

        idle = list(filter(is_idle, usual.tolist()))
        return cls(*(tuple(own) if is_much(own) else () for own in (idle, common.tolist())))

    @cached_property
    def _sets(self) -> tuple[frozenset[int], frozenset[int]]:
        return frozenset(self.usual), frozenset(self.common)

    def without_usual(self, document: str) -> str:
        return without_passages(document, self._sets[0])

    def without_common(self, document: str) -> str:
        return without_passages(document, self._sets[1])


NO_BOILERPLATE = Boilerplate()


def _shared(documents: Sequence[Array], share: float) -> Array:
    digests, counts = np.unique(np.concatenate([np.zeros(0, np.int64), *documents]), return_counts=True)
    return digests[(counts > share * len(documents)) & (counts >= FEWEST_DOCUMENTS)]


def _words(text: str) -> set[str]:
    return set(WORD.findall(text.casefold()))


def _tells(has_it: Array, classes: Array) -> bool:
    """Whether the classes explain much of how far documents have a passage, such as a fixed reply."""
    freedom = len(classes) - len(np.unique(classes))
    if not freedom:
        return bool(has_it.any() and not has_it.all())
    within = has_it - pd.Series(has_it).groupby(classes).transform("mean").to_numpy()
    return bool(within @ within / freedom < (1 - TELLING_VARIANCE) * has_it.var(ddof=1))

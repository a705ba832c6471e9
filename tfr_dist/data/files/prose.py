"""Which columns could hold the documents, as opposed to ids, dates, numbers or categories."""

import re
from collections.abc import Iterable, Mapping
from statistics import mean

from tfr_dist.data.table import RESERVED, TEXT_COLUMN

_LETTERS_JUDGED = 300
_FEWEST_WORDS = 2.5  # on average; a person's name has two
_MOST_CATEGORY_WORDS = 6
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han leave no spaces. Two of their letters count as a word.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{2}")
_WORD = re.compile(r"[^\W\d_]\S*")


def count_words(cell: str) -> int:
    rest, unspaced = _UNSPACED.subn(" ", cell[:_LETTERS_JUDGED])
    return unspaced + len(_WORD.findall(rest))


def prose_columns(samples: Mapping[str, Iterable[object]]) -> tuple[str, ...]:
    """From each column's first cells. None is needed if one is called "text"."""
    if not lacks_text(samples):
        return ()
    is_alone = sum(name.strip().casefold() not in RESERVED for name in samples) == 1
    return tuple(name for name, cells in samples.items() if _is_prose(cells, is_alone=is_alone))


def lacks_text(names: Iterable[str]) -> bool:
    return all(name.strip().casefold() != TEXT_COLUMN for name in names)


def _is_prose(cells: Iterable[object], *, is_alone: bool) -> bool:
    texts = [cell[:_LETTERS_JUDGED] for cell in cells if isinstance(cell, str) and cell.strip()]
    joined = "".join(texts)
    words = mean(map(count_words, texts)) if texts else 0
    # However a date is spelled, it is short, and a quarter of it is digits.
    if words <= _MOST_CATEGORY_WORDS and 4 * sum(map(str.isdigit, joined)) >= len(joined):
        return False
    if 2 * len(set(texts)) <= len(texts):
        return words > _MOST_CATEGORY_WORDS
    return words >= _FEWEST_WORDS or (is_alone and words > 1)

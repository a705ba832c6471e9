"""From a row's labels in any usual form to one cell: a class, a number, or tags with ";" between them."""

import ast
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfr_dist.data.table import TAG_SEPARATOR, UNREAD, listed, loosely
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array

# Only a cell that starts with one of these can hold a list.
BRACKETS = ("[", "{", "(", "<")
LEAST_SCORE, TOP_ROWS = 0.5, 500
_LABEL_STUDIO = ("choices", "taxonomy", "rating")
_LONGEST_LIST = 2**16  # characters
_UNKNOWN = ("?", "na", "n/a", "nan", "null")
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "x", "✓", "checked"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "", "unchecked"), 0.0),
    **dict.fromkeys(("-1", "-1.0", *_UNKNOWN), math.nan),
}
# An item, and the space that NumPy prints in place of a comma.
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\w.]+|\])(\s+(?=['"\w\[-]))?""")
_UNQUOTED = re.compile(r"[\[{]([^\[\]{}'\":;]*)[\]}]")
_ANGLES = re.compile(r"(?!<NA>)(<[^<>;]+>)+")
_INTERVAL = re.compile(r"[\[(][-+.\de]+, ?[-+.\de]+[\])]")

Where = Callable[[int], str]  # how a message names a row


@dataclass
class Labelling:
    """Of one file, batch by batch. Its first rows have a say in the form of each, as a few could mislead."""

    task: str = "classes"
    _top: list[list[Any]] = field(default_factory=list)  # by column

    def cells(
        self, columns: Sequence[Any], titles: Sequence[str] | None, is_unread: Array, where: Where
    ) -> pa.Array:
        """Null where a row has no label. Only columns that stand side by side have `titles`."""
        found = columns[0]
        if titles or not _are_plain(found):
            own = [cells if isinstance(cells, list) else cells.to_pylist() for cells in columns]
            top = self._top if len(self._top) == len(own) else [[] for _ in own]
            rows, ahead = [first + cells for first, cells in zip(top, own, strict=True)], len(top[0])
            self._top = [cells[:TOP_ROWS] for cells in rows]
            read: Any = cells_across if titles else cells_of
            found = read(
                [*zip(titles, rows, strict=True)] if titles else rows[0],
                self.task,
                lambda at: where(max(0, at - ahead)),
            )[ahead:]
        cells = pc.if_else(is_unread, UNREAD, pa.array(found, pa.large_string()).cast(pa.string()))
        return pc.if_else(pc.is_in(cells, pa.array(["", *[UNREAD] * (self.task != "tags")])), None, cells)


def cells_of(values: Iterable[Any], task: str, where: Where) -> list[str | None]:
    """Of one column. A missing value stays None, and an empty list becomes ""."""
    rows = [unpacked(value, task) for value in values]
    if task == "tags":
        rows = _by_position(rows, where)
    return [_cell(row, task, where, at) for at, row in enumerate(rows)]


def cells_across(columns: Sequence[tuple[str, Sequence[Any]]], task: str, where: Where) -> list[str]:
    """Of named columns. Each holds labels, or else flags for the label that it is named after."""
    if task == "number":
        raise InputError(f"{where(0)} has labels in {len(columns)} columns. A number is in one column.")
    repeats, scores = Counter(loosely(name) for name, _ in columns), []
    for name, values in columns:
        cells = [cell or "" for cell in cells_of(values, task, where)]
        filled = [cell for cell in cells if cell and cell.lower() not in _UNKNOWN]
        if len(set(filled)) == 1 and re.fullmatch(r"[1-9]\d?", filled[0]):  # a survey's code for the option
            cells, filled = ["1" if cell == filled[0] else cell for cell in cells], ["1"]
        if repeats[loosely(name)] == 1 and 2 * sum(_flag(cell) is not None for cell in filled) > len(filled):
            scores.append([{name.strip(): _required_flag(*own, name, where)} for own in enumerate(cells)])
        else:
            scores.append([{cell: 1.0} if cell and cell.lower() not in _UNKNOWN else {} for cell in cells])
    rows = [[pair for own in row for pair in own.items()] for row in zip(*scores, strict=True)]
    words = sorted({label for row in rows for label, _ in row})
    if len(repeats) > 1 and len(words) <= 2 and any(len(dict(row)) < len(row) for row in rows):
        raise InputError(f"{where(0)}: the columns of labels hold only {listed(words)}. Write 1 and 0.")
    return [_chosen(dict(row), task, where, at) for at, row in enumerate(rows)]


def named_classes(numbers: Iterable[Any], names: list[str] | None, where: Where) -> list[str]:
    """Class numbers as cells. Hugging Face writes -1 for no label."""
    cells = []
    for at, own in enumerate(numbers):
        codes = own if isinstance(own, list | np.ndarray) else [own]
        if any(code is None or code < 0 for code in codes):
            cells.append(UNREAD)
        elif names and (last := max(codes, default=0)) >= len(names):
            raise InputError(f"{where(at)} has the class number {last}, but its file has no name for that.")
        else:
            cells.append(TAG_SEPARATOR.join(names[code] if names else str(code) for code in codes))
    return cells


def chosen_cell(choices: Any) -> str:
    """Of what an annotator chose. A taxonomy's choices are paths, and a span is no label."""
    paths = choices if isinstance(choices, list) else [] if choices is None else [choices]
    names = (
        "/".join(map(str, path)) if isinstance(path, list) else str(path)
        for path in paths
        if type(path) is not tuple
    )
    return TAG_SEPARATOR.join(names)


def _are_plain(cells: Any) -> bool:
    """Whether they are text, and none can hold a list. That spares most files a loop over their rows."""
    if isinstance(cells, list) or not pa.types.is_large_string(cells.type):
        return False
    may_be_list = pc.or_(
        pc.is_in(pc.utf8_slice_codeunits(cells, 0, 1), pa.array(BRACKETS)), pc.equal(cells, "set()")
    )
    return not pc.any(may_be_list).as_py()


def agreed(answers: Iterable[str], task: str) -> str:
    """Of several annotators' cells, the commonest. A tie, or no answer, leaves the row unread."""
    tags = (sorted({tag.strip() for tag in own.split(TAG_SEPARATOR)}) for own in answers)
    votes = Counter(TAG_SEPARATOR.join(own) for own in tags if task == "tags" or any(own)).most_common(2)
    return votes[0][0] if len(votes) == 1 or (votes and votes[0][1] > votes[1][1]) else UNREAD


def unpacked(value: Any, task: str) -> Any:
    """A list, an object, a text or None, whether it came as such or was written into a cell."""
    if isinstance(value, str):
        value = value.strip()
        value = "[]" if (value, task) == ("set()", "tags") else value
        may_be_list = value.startswith(BRACKETS) and len(value) <= _LONGEST_LIST
        return _written(value, task == "tags") if may_be_list else value
    if isinstance(value, Mapping):
        return value
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    return None if pd.isna(value) else _text(value)


def are_scores(fields: Mapping[str, Any]) -> bool:
    """As in spaCy's `cats`."""
    return all(_flag(_text(own)) is not None for own in fields.values())


@lru_cache(maxsize=4096)
def _written(cell: str, as_tags: bool) -> Any:
    """As JSON, Python or NumPy write it. Without quotes, a cell could be the name of one class."""
    if as_tags and _ANGLES.fullmatch(cell):
        return cell[1:-1].split("><")
    if not as_tags and _INTERVAL.fullmatch(cell):
        return cell
    for parse in (json.loads, _python_value):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(cell)
            for one in value if isinstance(value, list) and len(value) == 1 else [value]:
                if isinstance(one, dict) and len(one) == 1 and next(iter(one)) in _LABEL_STUDIO:
                    return chosen_cell(*one.values())
            if isinstance(value, dict) and are_scores(value):
                return value
            if isinstance(value, list | tuple | set) and not any(isinstance(own, dict) for own in value):
                return list(value)
    return inside[1].split(",") if as_tags and (inside := _UNQUOTED.fullmatch(cell)) else cell


def _python_value(cell: str) -> Any:
    plain = re.sub(r"np\.\w+\(('[^']*'|[\w.]+)\)", r"\1", cell)
    return ast.literal_eval(_ITEM.sub(lambda found: found[1] + "," * bool(found[2]), plain))


def _by_position(rows: list[Any], where: Where) -> list[Any]:
    """Lists of flags name their tags by place, from 0. Lists of tags' numbers would differ in length."""
    lists = {at: row for at, row in enumerate(rows) if isinstance(row, list) and row}
    flags = {}
    for at, row in lists.items():
        flags[at] = [_flag(text) if len(text := _text(own)) > 1 or text.isdigit() else None for own in row]
        if None in flags[at]:
            return rows
    widths = Counter(map(len, lists.values()))
    if len(widths) > 1 and max(widths) > 2:
        usual = widths.most_common(1)[0][0]
        odd = next(at for at, row in lists.items() if len(row) != usual)
        raise InputError(
            f"{where(odd)}: the list of 0 and 1 has length {len(lists[odd])}, not {usual}. "
            "Give every row one place for each tag."
        )
    if len(widths) != 1 or 1 in widths:
        return rows
    return [dict(enumerate(flags[at])) if at in flags else row for at, row in enumerate(rows)]


def _cell(row: Any, task: str, where: Where, at: int) -> str | None:
    if row is None or isinstance(row, str):
        return row
    if isinstance(row, Mapping):
        scores = {str(name): _required_flag(at, _text(own), name, where) for name, own in row.items()}
        return _chosen(scores, task, where, at)
    if any(isinstance(own, Mapping | list | tuple | np.ndarray) for own in row):
        raise InputError(
            f"{where(at)}: the label holds spans or nested lists. Give labels of whole documents."
        )
    return TAG_SEPARATOR.join(filter(None, map(_text, row)))


def _chosen(scores: Mapping[str, float], task: str, where: Where, at: int) -> str:
    if any(map(math.isnan, scores.values())):
        return UNREAD
    least = LEAST_SCORE if task == "tags" else max(scores.values(), default=0)
    chosen = [name for name, score in scores.items() if score >= least and score > 0]
    if len(chosen) > 1 and task != "tags":
        raise InputError(
            f"{where(at)} has several labels: {listed(chosen)}. For tags, use `task='tags'`. "
            "Otherwise give `label` a single column with one label in each row."
        )
    return TAG_SEPARATOR.join(chosen)


def _text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return "" if value is None else str(value).strip()


def _flag(text: str) -> float | None:
    """From 0 to 1, or NaN if it says that nobody knows. None if it is no flag or score."""
    if (word := text.lower()) in _FLAGS:
        return _FLAGS[word]
    with suppress(ValueError):
        return score if 0 <= (score := float(word.replace(",", "."))) <= 1 else None
    return None


def _required_flag(at: int, text: str, name: object, where: Where) -> float:
    if (flag := _flag(text)) is None:
        raise InputError(
            f"{where(at)} has {text[:40]!r} for the label {name!r}. Write 1 or 0, or a score between them."
        )
    return flag

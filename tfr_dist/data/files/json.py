"""JSON objects as rows, from lines or from an array. A field inside another has a dotted name."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from operator import attrgetter
from typing import Any, NamedTuple

import pyarrow as pa

from tfr_dist.data.cells import are_scores
from tfr_dist.data.files import tools, whole
from tfr_dist.data.files.columns import LABEL_COLUMN, Kind, Preview, commonest, prose_columns
from tfr_dist.data.files.file import LINE_CHARACTERS, SCAN_BYTES, File, ParsingError, document_too_long
from tfr_dist.data.files.header import chunked, first_rows, is_wanted
from tfr_dist.data.files.whole import Typed
from tfr_dist.data.table import (
    TEXT_COLUMN,
    UNREAD,
    ColumnNames,
    Request,
    listed,
    loosely,
    requested_names,
)
from tfr_dist.errors import InputError

MOST_DEPTH = 100
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")
# What may stand there, outside an array and inside one. Arrays may follow one another.
_GAPS = re.compile(r",?(\[\])*\[?"), re.compile(r",?(\](\[\])*\[?)?")
_LONGEST_TOKEN = 16  # of those that are not strings or numbers
# An object is a tuple of pairs, so that a key given twice is noticed, and a number is `Typed` text.
# ijson and Arrow refuse the NaN that Python writes, and respell numbers.
_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple,
    parse_int=Typed,
    parse_float=Typed,
    parse_constant=lambda word: None if word == "NaN" else Typed(word),
    strict=False,
)
_length = attrgetter("length")


class _Record(NamedTuple):
    line: int
    length: int
    pairs: tuple[tuple[str, Any], ...]
    within: str = ""  # the name of the list that holds it, in the file's only object
    is_unread: bool = False  # as a labelling tool says


class _Unclear(NamedTuple):
    """Stands for the label once an export has shown answers to several questions."""

    columns: list[str]


def preview(file: File) -> Preview:
    head = first_rows(_rows(file), _length)
    values: dict[str, list[Any]] = {}
    for record in head:
        for key, value in record.pairs:
            if type(value) is not tuple:  # an object's fields are the columns
                values.setdefault(key, []).append(value)
    kinds = {key: commonest(map(_kind, seen)) for key, seen in values.items()}
    doubt = ""
    if len(head) == 1 and any(isinstance(value, list | tuple) for _, value in head[0].pairs):
        doubt = (
            "It holds one object, which is one row. If the rows are inside that, save them as an array of "
            "objects, as pandas does with orient='records'."
        )
    remarks = tuple(
        f"{file.name} has spans, or answers to several questions, in {key!r}. "
        f"Those rows are unlabelled. For other labels, name a column with {file.parsing.spelled('label')}."
        for key, seen in values.items()
        if loosely(key) == LABEL_COLUMN and _is_optional(key, file) and any(map(_is_no_label, seen))
    )
    remarks += tuple(f"Of {file.name}, the list {own.within!r} was read." for own in head[:1] if own.within)
    return Preview(kinds, bool(head), () if doubt else prose_columns(values), doubt, remarks)


def tables(file: File, request: Request | None) -> Iterator[pa.Table]:
    return _whole_rows(file) if request is None else _requested(file, request)


def cuts(file: File, step: int) -> Iterator[int]:
    return file.line_starts(step) if _is_in_lines(file) else iter(())


def _requested(file: File, request: Request) -> Iterator[pa.Table]:
    label, vector_names = request.label or "", {name for group in request.vectors for name in group}
    labels, beside = [label] * bool(label), tools.companions(label) if label else []
    if "," in label:
        known = ColumnNames(preview(file.whole).columns, file.name)
        labels = [known.names[at] for at in known.of_label(label)] or labels
    names = list(dict.fromkeys([*requested_names(replace(request, label=None)), *labels]))
    never_seen, chunk, is_optional = set(names), None, _is_optional(label, file)

    @lru_cache(maxsize=64)
    def positions_among(keys: tuple[str, ...]) -> dict[str, int]:
        find = ColumnNames(keys, file.name).find
        positions = {name: at for name in (*names, *beside) if (at := find(name)) is not None}
        never_seen.difference_update(positions)
        return positions

    def cells_in(record: _Record) -> Iterator[tuple[str, Any]]:
        yield from ((name, UNREAD) for name in labels if record.is_unread)
        for name, position in positions_among(tuple(key for key, _ in record.pairs)).items():
            value = record.pairs[position][1]
            if name in labels and _is_no_label(value) and not name.endswith(tools.RESPONSES):
                value = None if is_optional else value
            elif isinstance(value, list | tuple) and (name in labels or name not in names):
                value = _as_json(value)
            yield name, _cell(value, name in vector_names, name, record, file)

    for chunk in chunked(_rows(file), _length):
        rows = [dict(cells_in(record)) for record in chunk]
        _refuse_absent(never_seen & vector_names, file)
        columns = {name: _array([row.get(name) for row in rows]) for name in {*names}.union(*rows)}
        yield pa.table(columns or {"": pa.nulls(len(chunk))})
    if chunk and never_seen:  # a row may leave a key out, so only the whole file shows that none has it
        for record in _rows(file.whole) if file.start or file.stop else ():
            positions_among(tuple(key for key, _ in record.pairs))
            if not never_seen:
                break
        _refuse_absent(never_seen, file)


def _whole_rows(file: File) -> Iterator[pa.Table]:
    """The objects' own keys, so that what was nested stays so."""
    for chunk in chunked(_records(file), _length):
        rows = [whole.numbered(record.pairs) for record in chunk]
        keys = dict.fromkeys(key for row in rows for key in row)
        columns = [[_typed(row.get(key)) for row in rows] for key in keys]
        table = whole.typed_table([name for name, _ in keys], columns)
        yield table if keys else pa.table({"": pa.nulls(len(chunk))}).select([])


def _records(file: File) -> Iterator[_Record]:
    read = _from_lines if _is_in_lines(file.whole) else _from_array
    top = list(islice(records := read(file), 0 if file.start else 2))
    is_alone = len(top) == 1 and (file.stop is None or len(list(islice(read(file.whole), 2))) == 1)
    yield from _rows_inside(top[0], file) if is_alone else chain(top, records)


def _rows_inside(only: _Record, file: File) -> list[_Record]:
    """A saved reply of a web service is one object, with the rows in a list."""
    fields, parsing = dict((*only.pairs, *_nested(only.pairs))), file.parsing
    lists = [name for name, own in fields.items() if isinstance(own, list) and {*map(type, own)} <= {tuple}]
    is_row = any(is_wanted(name, parsing) for name in fields) or tools.answers(only.pairs, parsing.task)
    if not lists or (is_row and parsing.sheet not in lists):
        return [only]
    if len(names := [parsing.sheet] if parsing.sheet in lists else [*filter(fields.get, lists)]) > 1:
        advice = f"Name one with {parsing.spelled('sheet')}."
        raise ParsingError(f"{file.name} has several lists of rows: {listed(names)}.", advice)
    rows = [(own, name) for name in names for own in fields[name]]
    return [_Record(only.line, only.length // len(rows), *row) for row in rows]


def _is_in_lines(file: File) -> bool:
    """And not an array, or objects that spread over several lines."""
    with file.open_text() as text:
        start = text.read(4096).lstrip()
    if "\0" in start[:4]:
        raise file.not_text()
    return not re.match(r"\[|\{(.*[\[{,])?[ \t]*[\r\n]", start)


def _from_lines(file: File) -> Iterator[_Record]:
    for number, line in enumerate(file.lines(), start=1):
        if line.isspace():
            continue
        try:
            value = _DECODER.decode(line)
        except json.JSONDecodeError as error:
            raise _malformed(file, number, error.msg) from error
        except RecursionError:
            raise _too_deep(file, number) from None
        yield _record(value, line, number, file)


def _from_array(file: File) -> Iterator[_Record]:
    """Or from indented objects. Only enough text is held for the decoder to see one whole object."""
    text, at, line, depth = "", 0, 1, 0
    with file.open_text() as stream:
        while True:
            gap = _BETWEEN_OBJECTS.match(text, at)[0]  # type: ignore[index]
            start, inside = at + len(gap), depth + gap.count("[") - gap.count("]")
            first_line = line + gap.count("\n")
            if inside > MOST_DEPTH:
                raise _too_deep(file, first_line)
            if inside not in (0, 1):
                raise _malformed(file, first_line, "an array, or a stray bracket")
            if not _GAPS[depth].fullmatch("".join(gap.split())):
                raise _malformed(file, first_line, "a stray comma or bracket")
            try:
                value, end = _DECODER.raw_decode(text, start)
            except RecursionError:
                raise _too_deep(file, first_line) from None
            except json.JSONDecodeError as error:
                if len(text) - at >= LINE_CHARACTERS:
                    raise document_too_long(f"{file.name}, line {line}") from None
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(text) - _LONGEST_TOKEN
                if is_cut and (more := stream.read(max(SCAN_BYTES, len(text) - at))):  # doubling the text
                    text, at = text[at:] + more, 0
                    continue
                if start == len(text) and not inside:
                    return
                cause = "the file ends inside the array" if start == len(text) else error.msg
                raise _malformed(file, line + text.count("\n", at, error.pos), cause) from error
            if depth and not gap.strip():
                raise _malformed(file, first_line, "a comma is missing")
            yield _record(value, source := text[start:end], first_line, file)
            at, line, depth = end, first_line + source.count("\n"), inside


def _record(value: Any, source: str, line: int, file: File) -> _Record:
    if source.count("[") + source.count("{") > MOST_DEPTH and _is_deeper(value, MOST_DEPTH):
        raise _too_deep(file, line)
    if not isinstance(value, tuple):
        raise _malformed(file, line, "an array or a bare value")
    return _Record(line, len(source), value)


def _is_deeper(value: Any, depth: int) -> bool:
    inside = value if isinstance(value, list) else (own for _, own in value)
    return not depth or any(_is_deeper(own, depth - 1) for own in inside if isinstance(own, list | tuple))


def _too_deep(file: File, line: int) -> InputError:
    return InputError(f"{file.name}, line {line}: the JSON is nested over {MOST_DEPTH} deep. Flatten it.")


def _malformed(file: File, line: int, cause: str) -> InputError:
    return InputError(
        f"{file.name}, line {line}: not a complete JSON object ({cause}). Each row must be one {{...}}, "
        "on a line of its own or in one array."
    )


def _rows(file: File) -> Iterator[_Record]:
    questions: dict[str, None] = {}
    for record in _records(file):
        if not any(type(value) is tuple for _, value in record.pairs):
            yield record
            continue
        added, is_read = dict(_nested(record.pairs)), True
        if (found := tools.answers(record.pairs, file.parsing.task)) is not None:
            text, columns, is_read = found
            questions |= dict.fromkeys(columns)
            label = next(iter(columns.values()), None if is_read else UNREAD)
            added |= {LABEL_COLUMN: _Unclear(list(questions)) if len(questions) > 1 else label, **columns}
            added |= {
                name: added[key] for name, key in ((TEXT_COLUMN, text), ("id", "data.id")) if key in added
            }
        own = [
            pair for pair in record.pairs if pair[0] != "id" or "id" not in added
        ]  # the user's, not the tool's
        keys = dict(own)
        pairs = (*own, *(pair for pair in added.items() if pair[0] not in keys))
        yield record._replace(pairs=pairs, is_unread=not is_read)


def _nested(pairs: tuple[tuple[str, Any], ...], path: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in pairs:
        if path:
            yield path + key, value
        if type(value) is tuple:
            yield from _nested(value, f"{path}{key}.")


def _is_optional(label: str, file: File) -> bool:
    return file.parsing.label_optional and not file.parsing.is_named(label)


def _is_no_label(value: Any) -> bool:
    """Several questions' answers, an object that holds no scores, or a list of spans."""
    if isinstance(value, tuple):
        return isinstance(value, _Unclear) or not are_scores(dict(value))
    return isinstance(value, list) and any(isinstance(item, list | tuple) for item in value)


def _refuse_absent(names: set[str], file: File) -> None:
    if names:
        ColumnNames(preview(file.whole).columns, file.name).require(min(names))


def _kind(value: Any) -> Kind | None:
    if value is None:
        return None
    if isinstance(value, list) and all(item is None or isinstance(item, Typed) for item in value):
        return "vector" if value else None
    return "number" if isinstance(value, Typed | bool) else "text"


def _typed(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else Typed(_as_json(value))


def _as_json(value: Any) -> str:
    """With its numbers as they were typed."""
    if isinstance(value, tuple):
        return "{" + ", ".join(f"{_as_json(key)}: {_as_json(own)}" for key, own in value) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_json, value)) + "]"
    return value if isinstance(value, Typed) else json.dumps(value, ensure_ascii=False)


def _cell(value: Any, is_vector: bool, name: str, record: _Record, file: File) -> Any:
    """A single value becomes what a CSV cell would hold, so that both formats follow the same rules."""
    if value is None or isinstance(value, str) or (is_vector and isinstance(value, list)):
        return value
    if isinstance(value, bool):
        return str(int(value)) if is_vector else str(value).lower()
    if isinstance(value, _Unclear):
        raise ParsingError(
            f"{file.name} has answers to several questions: {listed(value.columns)}.",
            f"Name one with {file.parsing.spelled('label')}.",
        )
    fields = value if isinstance(value, tuple) else ()
    inside = [f"{name}.{key}" for key, own in fields if not _is_no_label(own)]
    raise InputError(
        f"{file.name}, line {record.line}: {name!r} holds a list or an object, where one value is needed."
        + (f" Its fields are: {listed(inside)}." if inside else "")
    )


def _array(cells: list[Any]) -> pa.Array:
    if all(isinstance(cell, list) for cell in cells):
        with suppress(pa.ArrowException, UnicodeEncodeError):
            return pa.array(cells, pa.list_(pa.string()))
    # Lists among other values, or of other things than numbers, are judged row by row as text.
    texts = [f"[{','.join(map(str, cell))}]" if isinstance(cell, list) else cell for cell in cells]
    return whole.text_array(texts)

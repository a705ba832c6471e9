"""The objects in a JSON file, one at a time: from its lines, or from an array of any length."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from tfr_dist.data.files.file import LINE_CHARACTERS, SCAN_BYTES, File, document_too_long
from tfr_dist.errors import InputError

MOST_DEPTH = 100
_SPACE = re.compile(r"\s*")
_LONGEST_TOKEN = 16  # of those that are not strings or numbers

# An object is a tuple of pairs, so that a key given twice is noticed.
Pairs = tuple[tuple[str, Any], ...]


class Number(str):
    """As typed: an id or a label must not pass through a float."""

    __slots__ = ()


# ijson would stream an array for us, but refuses the NaN that Python writes, and respells numbers.
_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple,
    parse_int=Number,
    parse_float=Number,
    parse_constant=lambda word: None if word == "NaN" else Number(word),
    strict=False,
)


class Record(NamedTuple):
    line: int
    length: int
    pairs: Pairs


def records(file: File) -> Iterator[Record]:
    return _from_lines(file) if is_in_lines(file.whole) else _from_values(file)


def is_in_lines(file: File) -> bool:
    """And not an array, or objects that spread over several lines."""
    with file.open_text() as text:
        start = text.read(4096).lstrip()
    if "\0" in start[:4]:
        raise file.wrong_encoding()
    return not re.match(r"\[|\{\s*?[\r\n]", start)


def as_json(value: Any) -> str:
    """With its numbers as they were typed."""
    if isinstance(value, tuple):
        return "{" + ", ".join(f"{as_json(key)}: {as_json(own)}" for key, own in value) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_json, value)) + "]"
    return value if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)


def _from_lines(file: File) -> Iterator[Record]:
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


def _from_values(file: File) -> Iterator[Record]:
    with file.open_text() as text:
        window = _Window(text, file)
        while window.peek():
            if not window.skip("["):
                yield window.record()
            elif not window.skip("]"):
                yield window.record()
                while window.skip(","):
                    yield window.record()
                if not window.skip("]"):
                    cause = "a comma is missing" if window.peek() else "the file ends inside the array"
                    raise _malformed(file, window.line, cause)


class _Window:
    """Holds just enough of the text for the decoder to see one whole value."""

    def __init__(self, stream: IO[str], file: File) -> None:
        self._stream, self._file = stream, file
        self._text, self._at, self.line = "", 0, 1

    def peek(self) -> str:
        """The next character that is not a space, or none at the end."""
        while True:
            self._move(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def skip(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def record(self) -> Record:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN
                line = self.line + self._text.count("\n", self._at, error.pos)
                if not (is_cut and self._extend()):
                    raise _malformed(self._file, line, error.msg) from error
            except RecursionError:
                raise _too_deep(self._file, self.line) from None
            else:
                record = _record(value, self._text[self._at : end], self.line, self._file)
                self._move(end)
                return record

    def _move(self, end: int) -> None:
        self.line += self._text.count("\n", self._at, end)
        self._at = end

    def _extend(self) -> bool:
        held = len(self._text) - self._at
        if held >= LINE_CHARACTERS:
            raise document_too_long(f"{self._file.name}, line {self.line}")
        more = self._stream.read(max(SCAN_BYTES, held))  # doubling, as each try starts over
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)


def _record(value: Any, source: str, line: int, file: File) -> Record:
    if source.count("[") + source.count("{") > MOST_DEPTH and _is_too_deep(value):
        raise _too_deep(file, line)
    if not isinstance(value, tuple):
        raise _malformed(file, line, "an array or a bare value")
    return Record(line, len(source), value)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MOST_DEPTH):
        inside = (
            own if isinstance(one, list) else own[1]
            for one in level
            if isinstance(one, list | tuple)
            for own in one
        )
        if not (level := [own for own in inside if isinstance(own, list | tuple)]):
            return False
    return True


def _too_deep(file: File, line: int) -> InputError:
    return InputError(f"{file.name}, line {line}: the JSON is nested over {MOST_DEPTH} deep. Flatten it.")


def _malformed(file: File, line: int, cause: str) -> InputError:
    return InputError(
        f"{file.name}, line {line}: not a complete JSON object ({cause}). Each row must be one {{...}}, "
        "on a line of its own or in one array."
    )

"""Dividing one large file into parts that together hold exactly its rows."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise

from tfr_dist.data.files import delimited, jsonlines, parquet
from tfr_dist.data.files.file import File
from tfr_dist.data.files.formats import reader_for
from tfr_dist.errors import InputError

_CUTS: dict[object, Callable[[File, int], Iterable[int]]] = {
    delimited: delimited.cuts,
    jsonlines: jsonlines.cuts,
    parquet: parquet.cuts,
}


def split(file: File, part_bytes: int) -> list[File]:
    """The parts in order, or only the file itself."""
    find_cuts = _CUTS.get(reader_for(file))
    if find_cuts is None or file.compression or file.size is None or file.size < 2 * part_bytes:
        return [file]
    try:
        cuts = [cut for cut in find_cuts(file, part_bytes) if cut != file.size]
    except InputError:  # reported in its turn, when the file is read
        return [file]
    if not cuts:
        return [file]
    return [replace(file, start=start or 0, stop=stop) for start, stop in pairwise([None, *cuts, None])]

"""The files given to --checked."""

from contextlib import suppress

import pyarrow as pa

from tfr_dist.corpus.batch import Request
from tfr_dist.corpus.files import Corpus, open_corpus
from tfr_dist.corpus.files.file import WrongEncodingError
from tfr_dist.errors import InputError
from tfr_dist.runs.jobs import Reading


def read_answers(location: str, reading: Reading) -> list[tuple[object, object]]:
    """Pairs of an id and a label."""
    # to_check.csv is written in UTF-8, whatever the encoding of the run's inputs.
    for encoding in dict.fromkeys(["utf-8", reading.encoding]):
        with suppress(WrongEncodingError):
            return _pairs(open_corpus(location, encoding=encoding), reading)
    raise InputError(f"{location} is not UTF-8 text. Save it as CSV UTF-8.")


def ids_as_written(ids: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Parquet ids keep their type, and Python would spell some of them otherwise than to_check.csv does."""
    try:
        return ids.cast(pa.large_string()).fill_null("")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"--checked needs ids that are text or numbers, not {ids.type}.") from error


def _pairs(corpus: Corpus, reading: Reading) -> list[tuple[object, object]]:
    request = Request(id=_column(corpus, reading.id, "id"), label=_column(corpus, reading.label, "label"))
    answers: list[tuple[object, object]] = []
    for piece in corpus.pieces:
        for batch in piece.batches(request):
            assert batch.ids is not None
            assert batch.labels is not None
            answers += zip(ids_as_written(batch.ids).to_pylist(), batch.labels.to_pylist(), strict=True)
    if all(label is None for _, label in answers):
        raise InputError(
            f"No row of {corpus.location} has a label. Fill in its {request.label!r} column first."
        )
    return answers


def _column(corpus: Corpus, own: str | None, usual: str) -> str:
    """The run's own name comes first, unless to_check.csv uses that name for something else."""
    names = (usual, own) if (own or "").lower() in ("prediction", "confidence", "text") else (own, usual)
    found = next(filter(None, map(corpus.find, filter(None, names))), None)
    if found is None:
        raise InputError(
            f"{corpus.location} has no column {own or usual!r}. A file of checked rows needs an id and a "
            "label for each, as in to_check.csv."
        )
    return found

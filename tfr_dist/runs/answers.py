"""The files given to --checked."""

from tfr_dist.corpus.batch import Request
from tfr_dist.corpus.files import open_corpus
from tfr_dist.errors import InputError
from tfr_dist.runs.jobs import Reading


def read_answers(location: str, reading: Reading) -> list[tuple[object, object]]:
    """Pairs of an id and a label, under the names in to_check.csv or those of the run's own columns."""
    corpus = open_corpus(location, encoding=reading.encoding)
    request = Request(
        id=corpus.find("id") or corpus.require(reading.id or "id", "--id"),
        label=corpus.find("label") or corpus.require(reading.label or "label", "--label"),
    )
    answers: list[tuple[object, object]] = []
    for piece in corpus.pieces:
        for batch in piece.batches(request):
            assert batch.ids is not None
            assert batch.labels is not None
            answers += zip(batch.ids.to_pylist(), batch.labels.to_pylist(), strict=True)
    if all(label is None for _, label in answers):
        raise InputError(f"No row of {location} has a label. Fill in its {request.label!r} column first.")
    return answers

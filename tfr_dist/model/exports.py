"""A model's sentence encoders inside its file, so that it predicts without a network."""

import hashlib
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import IO

from tfr_dist.errors import InputError
from tfr_dist.model.predictor import Predictor
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.records import digest
from tfr_dist.views.embedding import EmbeddingEncoder
from tfr_dist.views.pretrained import LIBRARY

FOLDER = "parcels/"


def parcels_of(predictor: Predictor) -> dict[str, bytes]:
    """By their names in the file: one for each network, however many views share it."""
    encoders = {_name(own): own for own in predictor.all_encoders if isinstance(own, EmbeddingEncoder)}
    return {name: own.network().parcel(False) for name, own in encoders.items()}


def with_parcels(predictor: Predictor, file: Location) -> Predictor:
    """Their bytes stay in the file, since a running network has its own copy."""

    def carrying(encoder: EmbeddingEncoder) -> EmbeddingEncoder:
        # The file's word for what a parcel holds must not reach the cache of embeddings.
        with _member(file, name := _name(encoder)) as stream:
            found = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
        return encoder.carrying(partial(_read, file, name, found), found)

    return _with_encoders(predictor, carrying)


@contextmanager
def _member(file: Location, name: str) -> Iterator[IO[bytes]]:
    try:
        with file.filesystem.open(file.path) as stream, zipfile.ZipFile(stream) as archive:
            if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:  # it could be of any size
                raise KeyError(name)
            with archive.open(name) as member:
                yield member
    except (FileNotFoundError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{file} is gone, or has lost its encoder. Export the model again.") from error


def _read(file: Location, name: str, expected: str) -> bytes:
    with _member(file, name) as stream:
        parcel = stream.read()
    if hashlib.sha256(parcel).hexdigest() != expected:
        raise InputError(f"{file} has changed since it was loaded. Load it again.")
    return parcel


def _with_encoders(predictor: Predictor, change: Callable[[EmbeddingEncoder], EmbeddingEncoder]) -> Predictor:
    encoders = {
        name: change(own) if isinstance(own, EmbeddingEncoder) else own
        for name, own in predictor.encoders.items()
    }
    cascade = predictor.cascade
    cascade = cascade and replace(cascade, second=_with_encoders(cascade.second, change))
    return replace(predictor, encoders=encoders, cascade=cascade)


def _name(encoder: EmbeddingEncoder) -> str:
    if encoder.recipe.backend == LIBRARY:
        raise InputError(
            f"{encoder.origin} runs in sentence-transformers, whose files may hold code, so a model file "
            "cannot hold it. Copy the encoder to the host instead: see docs/reference/views.md."
        )
    return FOLDER + digest(encoder.fingerprint, encoder.recipe.backend, encoder.recipe.quantise)

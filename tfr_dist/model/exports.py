"""A model's sentence encoders inside its file, so that it predicts without a network."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from tfr_dist.errors import InputError
from tfr_dist.model.predictor import Predictor
from tfr_dist.numerics.arrays import Array
from tfr_dist.runtime.records import digest
from tfr_dist.views.embedding import EmbeddingEncoder
from tfr_dist.views.pretrained import LIBRARY


def parcels_of(predictor: Predictor) -> dict[str, Array]:
    """One for each network, however many views share it."""
    encoders = {_name(own): own for own in predictor.all_encoders if isinstance(own, EmbeddingEncoder)}
    return {name: np.frombuffer(own.network().parcel(False), np.uint8) for name, own in encoders.items()}


def with_parcels(predictor: Predictor, parcels: Mapping[str, Array]) -> Predictor:
    contents = {name: own.tobytes() for name, own in parcels.items()}
    # The file's word for what a parcel holds must not reach the cache of embeddings.
    digests = {name: hashlib.sha256(own).hexdigest() for name, own in contents.items()}
    return _with_encoders(predictor, lambda own: own.carrying(contents[_name(own)], digests[_name(own)]))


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
    return digest(encoder.fingerprint, encoder.recipe.backend, encoder.recipe.quantise)

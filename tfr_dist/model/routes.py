"""Routes for new rows, under the promise that an audit of the model's own target gave."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from tfr_dist.data.memory import as_table
from tfr_dist.data.table import request_for
from tfr_dist.errors import InputError, TFRWarning
from tfr_dist.model.drift import FEWEST_ROWS, LEAST_DISTANCE, LEAST_MIX_DISTANCE, Profile
from tfr_dist.model.predictor import AnsweredBatch, Predictor, answer_batch, empty_documents_note
from tfr_dist.numerics.arrays import Array
from tfr_dist.views.base import bind_columns, suited

# By the attribute that holds the target's profile. A model of format 1 or 2 has neither.
WATCHED = {"profile_": LEAST_DISTANCE, "mix_": LEAST_MIX_DISTANCE}


@dataclass
class Routes:
    """It sees a file's rows in their order. Once they have drifted, no further row passes."""

    attributes: Mapping[str, Any]  # the model's
    seen: dict[str, Profile] = field(default_factory=dict)
    has_drifted: bool = False

    @property
    def promise(self) -> Mapping[str, float] | None:
        """The "precision", and the "threshold" of confidence that gives it."""
        found = self.attributes.get("routing_")
        return found if found and found["threshold"] is not None else None

    def watch(self, batches: Iterable[AnsweredBatch]) -> None:
        for batch in (own for own in batches if own.profile):
            guesses = self.attributes["predictor_"].guesses(batch.values[~batch.is_empty])
            for name, own in zip(WATCHED, (batch.profile, Profile.of_guesses(guesses)), strict=True):
                assert own
                self.seen[name] = self.seen[name] + own if name in self.seen else own
        for name, own in self.seen.items():
            if (usual := self.attributes.get(name)) is not None:
                self.has_drifted |= own.differs_from(Profile(usual), WATCHED[name])

    def is_auto(self, confidence: Array, is_empty: Array) -> Array | None:
        """None for a model without a threshold."""
        if not self.promise:
            return None
        return (confidence > self.promise["threshold"]) & ~is_empty & (not self.has_drifted)

    def notes(self, rows: str, remedy: str) -> list[str]:
        effect = (
            f"The promise of {100 * self.promise['precision']:g}% precision does not hold for them, so they "
            "are routed to review."
            if self.promise
            else "Their labels and shares may be less accurate."
        )
        note = f"The rows of {rows} show drift: they are unlike those that the model was made for. {effect}"
        return [f"{note} To adapt to them, {remedy}"] * self.has_drifted


def predictions_of(attributes: Mapping[str, Any], X: Any) -> pd.DataFrame:
    """Of rows in memory, as `tfr predict` writes them."""
    predictor, routes = attributes["predictor_"], Routes(attributes)
    table = suited(predictor.views, as_table(X, "X"))
    if table.lazy_heights:
        raise InputError("predictions() takes rows in memory. For lazy ones use predict(), or tfr predict.")
    keys = bind_columns(predictor.views, table)
    request = request_for(keys.values(), id_column=table.column_for("id"))
    batches = list(table.batches(request))
    answer = Predictor.unchanged if sum(own.size for own in batches) < FEWEST_ROWS else None
    parts = [answer_batch(answer, keys, table, predictor, batch) for batch in batches]
    routes.watch(parts)
    guesses = predictor.guesses(np.concatenate([predictor.no_rows, *(own.values for own in parts)]))
    is_empty = np.concatenate([np.zeros(0, bool), *(own.is_empty for own in parts)])
    notes = [*table.remarks, *routes.notes("X", "use next_run, or fit again.")]
    for note in notes + [empty_documents_note(int(is_empty.sum()), "X")] * bool(is_empty.any()):
        warnings.warn(note, TFRWarning, stacklevel=3)
    positions = pd.Series(np.arange(len(guesses)))
    frame = guesses.table(positions, None, routes.is_auto(guesses.confidence, is_empty)).to_pandas()
    if request.id and parts:
        return frame.assign(id=np.concatenate([own.ids for own in parts]))
    return frame if table.index is None else frame.assign(id=table.index.to_flat_index())

"""Labels that the user has changed in a file of predictions, which an update replaces."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from tfr_dist.data.checked import plain_id, unguarded
from tfr_dist.data.spelling import meaning
from tfr_dist.data.targets import to_numbers
from tfr_dist.errors import InputError
from tfr_dist.evaluation.guesses import ClassGuesses, Guesses, TagGuesses
from tfr_dist.runs.delivery import Delivery, Written
from tfr_dist.runs.jobs import ReadOptions
from tfr_dist.runs.sheets import Sheet

# A spreadsheet saves a number as it shows it.
ROUNDING = 1e-3


def notes_on_edits(delivery: Delivery, last: Written, guesses: Guesses, reading: ReadOptions) -> list[str]:
    """They are not taken as answers: a file that was only sorted or filled down would teach nonsense."""
    notes, start = [], delivery.start
    reading = ReadOptions(id=(reading.target_id or reading.id) if delivery.keeps_columns else None)
    for name, (kept, is_certain) in delivery.edited.items():
        then = (
            replace(guesses, outputs=last.outputs)
            if isinstance(guesses, ClassGuesses | TagGuesses)
            else guesses
        )
        # An update that was killed has left the newer labels.
        ours = then.cells(last.values), guesses.cells(guesses.values)
        changed = {}
        with suppress(InputError):
            sheet = Sheet.read(kept.url, reading, label=("tfr_prediction", "prediction"))
            changed = {
                cell.place.row: unguarded(cell.label)
                for cell in sheet.cells(start.ids, start.digests_of)
                if not any(_is_same(cell.label, own[cell.place.row]) for own in ours)
            }
        if changed:
            file = delivery.keep("edits.csv", changed)
            advice = (
                f"The labels that you changed ({len(changed):,}) are in {file}. To make answers of them, "
                "give that file to an update."
            )
        else:
            advice = "To make answers of labels in it, give an update a file of their id and label."
        if changed or is_certain:
            notes.append(f"{name} had been edited, and is written anew. Yours is kept as {kept}. {advice}")
    return notes


def _is_same(cell: str, value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(np.isclose(to_numbers(np.array([cell], object))[0], value, rtol=ROUNDING))
    return cell == value or plain_id(meaning(unguarded(cell))) == plain_id(meaning(str(value)))

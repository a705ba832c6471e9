"""How an answer came, which settles what it may teach and what it may measure."""

from enum import StrEnum


class Origin(StrEnum):
    AUDIT = "audit"  # to a random row, shown without the model's guess
    SUGGESTED = "suggested"  # to a row that the model chose, without knowing its label
    PICKED = "picked"  # to a row that the user chose, perhaps for its label or for being wrong

"""The few things about a labelling that deserve a warning."""

from tfr_dist.methods.tfr.constants import FEW_ANSWERS
from tfr_dist.numerics.arrays import UNKNOWN, Array


def few_answers(checked: Array) -> list[str]:
    if not 0 < (count := int((checked != UNKNOWN).sum())) < min(FEW_ANSWERS, len(checked)):
        return []
    return [
        f"Checked rows: only {count}. With so few, one wrong answer can relabel all the rows that resemble "
        f"it. Answer at least {FEW_ANSWERS}."
    ]

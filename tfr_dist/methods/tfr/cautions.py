"""The few things about a labelling that deserve a warning."""

from collections.abc import Sequence

import numpy as np

from tfr_dist.methods.tfr.constants import FEW_ROWS, NOTABLE_CHANGE
from tfr_dist.numerics.arrays import Array

UNRELATED = (
    "The target is unlike the source: little of what tells the source's classes apart appears in it. Its "
    "labels are unsure, and may mean nothing. Are these the right files? An audit will show."
)


def near_copies(signatures: Array) -> list[str]:
    """Exact copies are left out of a fit, but these differ in a number or a name."""
    most = np.unique(signatures.astype(np.float32), return_counts=True)[1].max(initial=0)
    if most < max(FEW_ROWS, NOTABLE_CHANGE * len(signatures)):
        return []
    return [
        f"{most:,} target rows have the same words, as automatic replies do, and may have pulled other rows' "
        "labels their way. Fit on a target with only one of them, and predict the rest."
    ]


def rival_labellings(rivals: Sequence[Array], classes: Array) -> list[str]:
    """Only rivals with other class shares are named, since those are what a user can judge."""
    if len(rivals) < 2:
        return []
    one, other = (np.bincount(each, minlength=len(classes)) / len(each) for each in rivals)
    gaps = np.abs(other - one)
    if gaps.max() < NOTABLE_CHANGE:
        return []
    # Two classes have the same gap, and the smaller one shows it better.
    label = min(np.flatnonzero(np.isclose(gaps, gaps.max())), key=one.__getitem__)
    return [
        f"Two labellings suit the target about equally. The class {classes.tolist()[label]!r} gets "
        f"{one[label]:.0%} of it in one, and {other[label]:.0%} in the other. To settle it, answer the "
        "rows suggested for checking, or give the shares with `target_prior`."
    ]

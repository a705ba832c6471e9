"""What a TFR fit tells its user about how far it can be trusted."""

from tfr_dist.arrays import UNKNOWN, Array
from tfr_dist.transfer.labelling import LabellingRule

# A class is rare below this part of an equal share.
RARE_PART = 0.3
FEW_ANSWERS = 10
REMEDY = (
    "It helps to give the shares with --target-prior, or to answer rows of to_check.csv and pass --checked "
    "(in Python: target_prior=, to_check_, checked=)."
)


def share_cautions(rule: LabellingRule, classes: Array, shares: Array) -> list[str]:
    if rule.known_shares is not None:
        return []
    if rule.is_weak:
        return [
            "Similar source rows often have different labels, so the target says little about its own class "
            f"shares. They were kept as the unadapted fit gives them, and the gain may be small. {REMEDY}"
        ]
    rarest = int(shares.argmin())
    if shares[rarest] * len(shares) < RARE_PART:
        return [
            f"The class {classes.tolist()[rarest]!r} gets only {shares[rarest]:.1%} of the target. "
            f"A rare class is the hardest to find without labels. {REMEDY}"
        ]
    return []


def answer_cautions(checked: Array) -> list[str]:
    if not 0 < (count := int((checked != UNKNOWN).sum())) < min(FEW_ANSWERS, len(checked)):
        return []
    return [
        f"Checked rows: only {count}. With so few, one wrong answer can relabel all the rows that resemble "
        f"it. Answer at least {FEW_ANSWERS}."
    ]

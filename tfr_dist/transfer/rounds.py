"""The labelling rounds: match class means on the current labels, solve, and label again."""

import numpy as np

from tfr_dist.arrays import Array
from tfr_dist.transfer.labelling import LabellingRule, shares_of
from tfr_dist.transfer.weights import WeightSearch

MAX_ROUNDS = 10
# With weak evidence, later rounds mostly reinforce their own errors.
WEAK_ROUNDS = 2
SETTLED_SHARE = 0.001


def run_rounds(search: WeightSearch, homophily: float, known_shares: Array | None) -> LabellingRule:
    """Takes `search` from its solution without mean matching to the last round's."""
    objective, solution = search.objective, search.solution
    scores = objective.target_scores(solution)
    rule = LabellingRule(homophily, known_shares, shares_of(scores), objective.labels[objective.n_source :])
    if not rule.keeps_unadapted_shares:
        # The full MMD assumes equal class shares, and with none a small class can be swallowed: go halfway.
        solution = search.solve(objective.domain_matching(), solution)
        scores = (scores + objective.target_scores(solution)) / 2
    labelling = rule.label(scores)
    for _ in range(WEAK_ROUNDS if rule.is_weak else MAX_ROUNDS):
        matching = objective.class_matching(labelling.labels, labelling.weights)
        solution = search.solve(matching, solution)
        previous, labelling = labelling, rule.label(objective.target_scores(solution))
        changed = float(np.mean(previous.labels != labelling.labels))
        search.history.append(
            {"stage": "round", "objective": objective.value(matching, solution), "changed": changed}
        )
        if changed < SETTLED_SHARE:
            break
    search.move_to(matching, solution)
    return rule

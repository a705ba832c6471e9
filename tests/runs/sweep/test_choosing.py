import numpy as np
import pandas as pd

from tfr_dist.runs.sweep.results import agreements, choose


def trials(statuses, **columns):
    return pd.DataFrame({"status": statuses, "method": ["tfr", "tfr", "none"], **columns})


def test_agreement_is_with_the_majority_and_a_tie_counts_for_both():
    votes = np.array([[0, 0, 1, 0], [0, 1, 1, 1], [1, 1, 0, 2]])
    assert agreements(list(votes)) == [0.75, 1.0, 0.5]


def test_a_collapsed_trial_loses_and_no_adaptation_can_win():
    assert choose(trials(["collapsed", "ok", "ok"], confidence=[1, 0.6, 0.7]), "confidence") == 2


def test_the_lowest_objective_wins():
    assert choose(trials(["ok"] * 3, objective=[2, 1, np.nan]), "objective") == 1


def test_no_adaptation_is_the_last_resort():
    assert choose(trials(["collapsed"] * 3, confidence=[1, 1, 0.5]), "confidence") == 2
    assert choose(trials(["failed"] * 3, confidence=[np.nan] * 3), "confidence") is None


def test_validation_decides_and_the_criterion_breaks_its_ties():
    table = trials(["ok"] * 3, agreement=[0.7, 0.8, 0.9], validation_accuracy=[0.9, 0.9, 0.5])
    assert choose(table, "agreement") == 1

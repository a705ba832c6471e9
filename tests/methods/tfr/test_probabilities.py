"""Probabilities follow the source's shares as far as the domains are alike, and say when they mean little."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pipelines.tasks import long_tail
from tfr_dist import TFR
from tfr_dist.baselines import NoAdaptation
from tfr_dist.kernels import Linear
from tfr_dist.methods.tfr.cautious import HeldOutRidge
from tfr_dist.runs.demo import write_demo_corpus


def drawn(counts, seed, gap=2.0, width=40):
    """Round Gaussians, whose means are the same for every seed."""
    labels = np.repeat(np.arange(len(counts)), counts)
    means = np.random.default_rng(99).standard_normal((len(counts), width)) * gap / np.sqrt(width)
    return means[labels] + np.random.default_rng(seed).standard_normal((len(labels), width)), labels


def fitted(source, labels, target, **arguments):
    return TFR([Linear()], alpha=20, adaptation="cautious").fit(source, labels, target, **arguments)


def test_a_long_tail_without_a_shift_is_labelled_as_well_as_by_no_adaptation():
    task = long_tail(40)
    model = TFR(embed=False).fit(task.source, task.source_labels, task.target)
    accuracy = np.mean(model.transduction_ == task.target_labels)
    assert accuracy >= model.unadapted_.score(task.target, task.target_labels) - 0.01
    assert model.target_confidence_.mean() == pytest.approx(accuracy, abs=0.06)
    largest = model.classes_.tolist().index("queue 0")
    assert model.target_proba_[:, largest].mean() == pytest.approx(
        np.mean(task.target_labels == "queue 0"), abs=0.05
    )


def test_the_sources_shares_count_only_in_a_like_domain():
    source, (target, _) = drawn((450, 50), 0, gap=1), drawn((450, 50), 1, gap=1)
    moved = target + 5 * np.eye(40)[0]
    assert fitted(*source, target).target_shares_[0] > 0.9
    assert_allclose(fitted(*source, moved).predictor_.readout.bias, 0)


def test_documents_that_both_files_hold_do_not_hide_that_they_are_alike():
    source, (target, _) = drawn((450, 50), 0, gap=1), drawn((180, 20), 1, gap=1)
    for rows in (np.r_[source[0], target], source[0]):
        assert fitted(*source, rows).target_shares_[0] > 0.9


def test_a_class_that_has_become_rare_gets_fewer_false_labels():
    source, (target, truth) = drawn((200, 200), 0), drawn((570, 30), 1)
    still = TFR([Linear()], alpha=20, mmd_weight=0, adaptation="cautious").fit(*source, target)
    assert fitted(*source, target).score(target, truth) > still.score(target, truth) + 0.01


@pytest.mark.parametrize(("n_classes", "each", "within"), [(30, 30, 0.05), (30, 5, 0.1)])
def test_confidence_holds_for_many_classes_and_few_rows(n_classes, each, within):
    source, (target, truth) = drawn([each] * n_classes, 0, gap=4), drawn([30] * n_classes, 1, gap=4)
    model = TFR([Linear()]).fit(*source, target)
    assert model.target_confidence_.mean() == pytest.approx(model.score(target, truth), abs=within)


def test_one_row_a_class_gives_probabilities_but_no_estimate():
    source, (target, truth) = drawn([1] * 20, 0, gap=4), drawn([30] * 20, 1, gap=4)
    model = TFR([Linear()]).fit(*source, target)
    assert model.score(target, truth) / 2 < model.target_confidence_.mean() < model.score(target, truth)
    assert model.summary()["estimates"]["accuracy"]["value"] is None


def test_faint_scores_are_sure_where_the_targets_groups_bear_them_out(tmp_path):
    source, target = map(pd.read_csv, write_demo_corpus(tmp_path))
    model = TFR(embed=False).fit(source.text, source.label, target.text)
    assert model.target_confidence_.mean() > model.score(target.text, target.label) - 0.06 > 0.9
    assert not any("unlike the source" in note for note in model.warnings_)


def test_an_uncalibrated_method_gives_no_estimate():
    model = NoAdaptation().fit(*drawn((50, 50), 0), drawn((50, 50), 1)[0])
    assert model.summary()["estimates"]["accuracy"]["value"] is None


@pytest.mark.slow
@pytest.mark.parametrize("adaptation", ["auto", "strong"])
def test_an_unrelated_target_is_called_so_and_is_unsure(adaptation):
    task, random = long_tail(2), np.random.default_rng(0)
    other = [text.upper().encode().hex(" ", 4) for text in long_tail(2, seed=1).target]
    # A word of the source's turns up here and there, by chance.
    target = [f"{text} {random.choice(' '.join(task.source).split())}" for text in other]
    model = TFR(embed=False, adaptation=adaptation).fit(task.source, task.source_labels, target)
    assert any("unlike the source" in note for note in model.warnings_)
    assert model.target_confidence_.mean() < 0.6
    assert model.summary()["estimates"]["accuracy"]["value"] is None


def test_a_fold_is_predicted_as_by_a_fit_without_it():
    rows, values = np.random.default_rng(0).standard_normal((2, 12, 5))
    block, ridges, folds = rows @ rows.T, np.linspace(0.5, 2, 12), np.arange(12) % 3
    found = HeldOutRidge(block, ridges).predict_by_folds(values, folds)
    for own in folds[:3, None] == folds:
        system = block[np.ix_(~own, ~own)] + 1 + np.diag(ridges[~own])
        assert_allclose(found[own], (block[np.ix_(own, ~own)] + 1) @ np.linalg.solve(system, values[~own]))

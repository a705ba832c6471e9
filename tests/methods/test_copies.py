"""Copies and empty documents change nothing for the other rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.fixtures.problems import blurred_documents
from tfr_dist import TFR
from tfr_dist.views import Words

TEXTS = blurred_documents()
SOURCE, LABELS, TARGET = TEXTS.Xs, TEXTS.ys.tolist(), TEXTS.Xt


@pytest.fixture(scope="module", params=["cautious", "strong"])
def fit(request):
    def fit(source=SOURCE, labels=LABELS, target=TARGET, checked=None, **settings):
        model = TFR(adaptation=request.param, embed=False, **settings)
        return model.fit(source, labels, target, checked=checked, report=False)

    return fit


@pytest.fixture(scope="module")
def clean(fit):
    return fit()


def test_copies_in_the_target_share_one_answer_and_are_asked_about_once(fit, clean):
    model = fit(target=[*TARGET, *[TARGET[3]] * 100])
    assert_allclose(model.target_proba_, clean.target_proba_[[*range(len(TARGET)), *[3] * 100]], atol=1e-4)
    assert sorted(model.to_check_) == list(range(len(TARGET)))


def test_copies_in_the_source_count_once_with_their_commonest_label(fit, clean):
    model = fit([*SOURCE, *[SOURCE[0]] * 41], [*LABELS, *[LABELS[0]] * 40, LABELS[1]])
    assert_allclose(model.target_proba_, clean.target_proba_, atol=1e-4)


def test_empty_rows_are_marked_and_get_the_targets_shares(fit, clean):
    model, empty = (
        fit([*SOURCE, ""], [*LABELS, LABELS[0]], [*TARGET, *["", " \n"] * 20]),
        slice(len(TARGET), None),
    )
    assert_allclose(model.target_proba_[: len(TARGET)], clean.target_proba_, atol=1e-4)
    assert_array_equal(model.target_empty_, np.arange(len(TARGET) + 40) >= len(TARGET))
    assert_allclose(
        model.target_proba_[empty], np.tile(clean.target_proba_.mean(axis=0), (40, 1)), atol=0.005
    )
    assert_allclose(model.predict_proba([""]), model.target_proba_[-1:])
    assert max(model.to_check_) < len(TARGET)


def test_given_shares_describe_the_file_with_its_copies(fit):
    shares = dict.fromkeys(sorted(set(LABELS)), 0.25) | {TEXTS.yt[0]: 0.5}
    model = fit(target=[*TARGET, *[TARGET[0]] * 8], target_prior=shares)
    assert_allclose(model.target_shares_, list(shares.values()))


@pytest.mark.slow
def test_the_true_shares_of_a_file_full_of_copies_do_not_mislead_the_rounds(fit):
    truth = pd.Series([*TEXTS.yt, *[TEXTS.yt[0]] * 200])
    prior = truth.value_counts(normalize=True).to_dict()
    plain = fit(target_prior=truth[: len(TARGET)].value_counts(normalize=True).to_dict())
    model = fit(target=[*TARGET, *[TARGET[0]] * 200], target_prior=prior)
    assert_allclose(model.target_proba_[: len(TARGET)], plain.target_proba_, atol=0.1)


def test_many_near_copies_are_mentioned(fit, clean):
    model = fit(target=[*TARGET, *(f"{TARGET[0]} #{1000 + number}" for number in range(40))])
    assert any("41 target rows have the same words" in note for note in model.warnings_)
    assert not any("same words" in note for note in clean.warnings_)


def test_empty_rows_are_no_sign_of_a_collapse(fit):
    assert not any("collapsed" in note for note in fit(target=[*TARGET, *[""] * 2000]).warnings_)


def test_a_checked_copy_keeps_its_answer(fit):
    model = fit(target=[*TARGET, TARGET[0], TARGET[0]], checked={0: LABELS[1], len(TARGET): LABELS[2]})
    assert model.transduction_[[0, len(TARGET)]].tolist() == LABELS[1:3]


def test_rows_that_a_fit_leaves_out_do_not_count_in_its_plan():
    source, labels = [f"note {row} " + "word " * 200 for row in range(20)], np.arange(20) % 2
    target = [f"post {row} " + "word " * 200 for row in range(40)]
    plain, padded = (
        TFR(views={"words": Words()}).fit(source, labels, own).summary()["plan"]["disk"]
        for own in (target, target * 50 + [""] * 500)
    )
    assert padded == pytest.approx(plain, rel=0.05)


@pytest.mark.slow
def test_the_copies_of_a_checked_row_share_its_answer_and_teach_once():
    target, wrong = [*TARGET, *[TARGET[0]] * 30], next(own for own in LABELS if own != TEXTS.yt[0])
    one, every = (
        TFR(embed=False).fit(SOURCE, LABELS, target, checked=dict.fromkeys(rows, wrong))
        for rows in ([0], [0, *range(len(TARGET), len(target))])
    )
    assert set(one.transduction_[len(TARGET) :]) == {wrong}
    assert_allclose(every.target_proba_, one.target_proba_, atol=1e-4)

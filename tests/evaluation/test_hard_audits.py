"""Users who look again and again, skip and sort, and models that are too sure."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import hypergeom

from tests.evaluation.test_estimates import audited, holds, population
from tfr_dist.evaluation.audit import Audit
from tfr_dist.evaluation.routing import Routing
from tfr_dist.labels.classes import ClassGuesses
from tfr_dist.labels.numbers import NumberGuesses
from tfr_dist.labels.tags import TagGuesses

SIZE = 2000
ROWS = np.arange(SIZE)


def sure_of_classes():
    """It gives the odd rows class 1. At an error the truth is 0."""
    probabilities = np.abs(np.eye(2)[ROWS % 2] - 0.005)
    return ClassGuesses(np.arange(2), probabilities), lambda is_wrong: np.where(is_wrong, 0, ROWS % 2)


def sure_of_tags():
    given = np.tile([True, True, False, False], (SIZE, 1))
    guesses = TagGuesses(np.arange(4), np.abs(given - 0.005), given)
    return guesses, lambda is_wrong: given ^ is_wrong[:, None]


def sure_of_numbers():
    values = 1.0 + 4 * (ROWS % 2)
    guesses = NumberGuesses(values, np.full(SIZE, 0.01), 1, (1, 5), (1, 5))
    return guesses, lambda is_wrong: np.where(is_wrong, 1, values)


# With the true figure, when so many of the unread rows are wrong.
FIGURES = {
    "accuracy": (sure_of_classes, lambda found: found["accuracy"], lambda wrong, left: 1 - left / SIZE),
    "share": (sure_of_classes, lambda found: found["shares"]["0"], lambda wrong, left: 0.5 + wrong / SIZE),
    "micro_f1": (sure_of_tags, lambda found: found["micro_f1"], lambda wrong, left: 1 - left / SIZE),
    "error": (sure_of_numbers, lambda found: found["mean_absolute_error"], lambda _, left: 4 * left / SIZE),
    "mean": (sure_of_numbers, lambda found: found["mean"], lambda wrong, left: 3 - 4 * wrong / SIZE),
}


def with_errors(model, rows, errors, plan):
    """An audit of the first rows, in which so many odd ones are wrong."""
    guesses, truth = model()
    return Audit(guesses, truth((ROWS % 2 == 1) & (2 * errors > ROWS)), rows > ROWS, ROWS[:rows], plan)


def chance_of_ever(wrong, is_misled, looks, most):
    """Exactly, over all orders of the rows: that a count of errors at one of the looks misleads.

    `is_misled` has that for each look and count. Counts past `most` are taken to mislead.
    """
    counts, chances, before = np.arange(most + 1), np.eye(most + 1)[0], 0
    for look, row in zip(looks, is_misled, strict=True):
        left = np.maximum(wrong - counts, 0)[:, None]
        steps = hypergeom.pmf(counts - counts[:, None], SIZE - before, left, look - before)
        chances, before = chances @ steps * ~np.array(row), look
    return 1 - chances.sum()


@pytest.mark.parametrize("name", FIGURES)
def test_a_sure_model_is_covered_however_the_user_stops(name):
    (model, pick, true), looks, most = FIGURES[name], (25, 30, 60, 90), 12
    found = [
        [pick(with_errors(model, look, errors, 30).estimates()) for errors in range(most + 1)]
        for look in looks
    ]
    for wrong in range(4, 120, 6):
        misled = [
            [not holds(own, true(wrong, wrong - seen)) for seen, own in enumerate(row)] for row in found
        ]
        assert chance_of_ever(wrong, misled, looks, most) <= 0.05


@pytest.mark.parametrize("name", FIGURES)
def test_an_audit_that_meets_few_errors_allows_for_those_it_missed(name):
    model, pick, true = FIGURES[name]
    found = [pick(with_errors(model, 100, errors, 100).estimates()) for errors in range(9)]
    for wrong in range(4, 300, 4):
        missed = [not holds(own, true(wrong, wrong - seen)) for seen, own in enumerate(found)]
        assert hypergeom.pmf(range(9), SIZE, wrong, 100) @ missed <= 0.05


@pytest.mark.slow
def test_looking_until_rows_pass_rarely_makes_a_false_promise():
    """All over the ranking 10.5 % of the labels are wrong, so any promise of 90 % is false."""
    guesses, random, promised = sure_of_classes()[0], np.random.default_rng(0), []
    truth = np.where(2 * ROWS % 19 < 2, 1 - guesses.values, guesses.values)
    for _ in range(100):
        order = random.permutation(SIZE)
        looks = (
            Audit(guesses, truth, np.isin(ROWS, order[:at]), order[:at], 100)
            for at in (50, 75, 100, 150, 200, 300)
        )
        promised.append(any(Routing.of(audit, np.zeros(SIZE, bool), 0.9).unread for audit in looks))
    assert np.mean(promised) <= 0.05


def width(estimate):
    return estimate["high"] - estimate["low"]


def test_answers_past_the_plan_never_widen_the_interval_much_and_at_last_narrow_it():
    truth, probabilities = population(5000)
    widths = [
        width(replace(audited(truth, probabilities, range(rows)), plan=100).estimates()["accuracy"])
        for rows in (100, 101, 110, 150, 199, 200, 400)
    ]
    assert (np.diff(widths) < 0.002).all()
    assert widths[-1] < 0.8 * widths[0]


def test_a_planned_audit_is_hardly_wider_than_a_single_look_would_be():
    truth, probabilities = population(10**4)
    audit = audited(truth, probabilities, range(100))
    errors, totals = audit.is_wrong.sum(), np.arange(0, 10**4, 10)
    tails = hypergeom.cdf(errors, 10**4, totals, 100), hypergeom.sf(errors - 1, 10**4, totals, 100)
    assert width(audit.estimates()["accuracy"]) < 1.1 * np.ptp(totals[np.minimum(*tails) > 0.025]) / 10**4


@pytest.mark.parametrize("name", FIGURES)
def test_skipping_every_mistake_leaves_bounds_that_hold_and_no_value(name):
    model, pick, true = FIGURES[name]
    guesses, truth = model()
    is_wrong = ROWS % 4 == 1
    found = pick(Audit(guesses, truth(is_wrong), (ROWS < 100) & ~is_wrong, ROWS[:100]).estimates())
    assert found["value"] is None
    assert holds(found, true(SIZE / 4, SIZE / 4))


def test_half_of_a_sorted_sheet_gives_no_value_and_its_top_half_does():
    truth, probabilities = population()
    whole = audited(truth, probabilities, range(100))
    rows = np.arange(1000)
    by_class, from_top = (
        replace(whole, is_answered=np.isin(rows, own[:50])) for own in (np.argsort(truth[:100]), rows)
    )
    found = by_class.estimates()["shares"]["a"]
    assert found["value"] is None
    assert holds(found, np.mean(truth == 0))
    assert by_class.summary()["rows"] == from_top.summary()["rows"] == 50
    assert from_top.summary()["blank"] == 0
    assert from_top.estimates()["shares"]["a"]["value"] == pytest.approx(np.mean(truth == 0), abs=0.15)


def test_a_few_blanks_leave_the_value():
    whole = audited(*population(), range(100))
    audit = replace(whole, is_answered=whole.is_answered & (np.arange(1000) % 30 != 7))
    found, before = audit.estimates()["accuracy"], whole.estimates()["accuracy"]
    assert found["value"] == pytest.approx(before["value"], abs=0.04)
    assert width(found) == pytest.approx(width(before) + 0.04, abs=0.01)


def test_a_promise_is_withdrawn_when_later_answers_speak_against_it():
    guesses, truth = sure_of_classes()
    order = np.random.default_rng(0).permutation(SIZE)
    answers = truth(np.isin(ROWS, order[100:]))
    first, later = (
        Routing.of(Audit(guesses, answers, np.isin(ROWS, own), own, 100), np.zeros(SIZE, bool), 0.9).unread
        for own in (order[:100], order[:180])
    )
    assert (first, later) == (SIZE - 100, 0)


def test_a_good_model_is_not_made_perfect_by_skipping_its_few_mistakes():
    guesses, truth = sure_of_classes()
    is_wrong = ROWS % 26 == 1
    audit = Audit(guesses, truth(is_wrong), (ROWS < 100) & ~is_wrong, ROWS[:100])
    assert audit.summary()["blank"] == 4
    assert audit.estimates()["accuracy"]["value"] is None

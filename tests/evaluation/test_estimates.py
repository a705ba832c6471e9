from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import hypergeom

from tfr_dist import InputError
from tfr_dist.evaluation.audit import Audit, most_hits
from tfr_dist.evaluation.routing import Routing
from tfr_dist.labels.classes import ClassGuesses
from tfr_dist.numerics.arrays import UNKNOWN

NAMES = ["a", "b", "c"]


def population(size=1000, sharpness=2.0, boast=1.0, seed=0):
    """True classes, and probabilities that are right about them unless they boast."""
    random = np.random.default_rng(seed)
    scores = sharpness * random.standard_normal((size, 3)) + [1, 0, -2]
    return (scores + random.gumbel(size=scores.shape)).argmax(axis=1), softmax(boast * scores, axis=1)


def audit_of(probabilities, answers, rows=()):
    return Audit(
        ClassGuesses(np.array(NAMES), probabilities), answers, answers != UNKNOWN, np.asarray(rows, int)
    )


def audited(truth, probabilities, rows, also=()):
    answers = np.full(len(truth), UNKNOWN)
    answers[[*rows, *also]] = truth[[*rows, *also]]
    return audit_of(probabilities, answers, rows)


def draws(truth, probabilities, rows, count, also=()):
    for seed in range(count):
        yield audited(truth, probabilities, np.random.default_rng(seed).permutation(len(truth))[:rows], also)


def delivered(audit):
    return np.where(audit.is_answered, audit.answers, audit.guesses.values)


def holds(estimate, true):
    return estimate["low"] - 1e-9 <= true <= estimate["high"] + 1e-9


@given(st.integers(0, 20), st.integers(0, 20), st.integers(0, 60))
def test_the_bound_is_the_last_count_that_the_sample_does_not_rule_out(hits, misses, rest):
    sampled, size = hits + misses, hits + misses + rest
    possible = [
        own
        for own in range(hits, hits + rest + 1)
        if not sampled or hypergeom.cdf(hits, size, own, sampled) > 0.025
    ]
    assert most_hits(*np.array([[hits], [sampled], [size]]), 0.025) == [max(possible)]


def test_without_an_audit_the_values_are_the_models_own_and_have_no_bounds():
    probabilities = np.array([[0.8, 0.2, 0], [0.6, 0.4, 0], [0.1, 0.9, 0], [0.5, 0.5, 0]])
    found = audit_of(probabilities, np.array([UNKNOWN, UNKNOWN, UNKNOWN, 1])).estimates()
    assert found["accuracy"] == {"value": pytest.approx(3.3 / 4), "low": None, "high": None}
    assert found["shares"]["a"]["value"] == pytest.approx(1.5 / 4)
    assert found["precision"]["a"]["value"] == pytest.approx(1.4 / 2)
    assert found["recall"]["a"]["value"] == pytest.approx(1.4 / 1.5)
    assert found["precision"]["c"]["value"] is None


@pytest.mark.slow
@pytest.mark.parametrize("hardest", [0, 200])
def test_the_intervals_cover_though_the_model_boasts_and_the_hardest_rows_were_answered(hardest):
    truth, probabilities = population(boast=3)
    covered, errors = [], []
    for audit in draws(truth, probabilities, 100, 100, np.argsort(probabilities.max(axis=1))[:hardest]):
        found, labels = audit.estimates(), delivered(audit)
        errors.append(found["accuracy"]["value"] - np.mean(labels == truth))
        covered.append([holds(found["accuracy"], np.mean(labels == truth))])
        for label, name in enumerate(NAMES):
            covered[-1] += [
                holds(found["shares"][name], np.mean(truth == label)),
                holds(found["precision"][name], np.mean(truth[labels == label] == label)),
                holds(found["recall"][name], np.mean(labels[truth == label] == label)),
            ]
    assert np.mean(covered, axis=0).min() >= 0.92
    assert abs(np.mean(errors)) < 0.01
    assert found["accuracy"]["high"] - found["accuracy"]["low"] < 0.19


def test_a_good_model_sharpens_the_shares():
    truth, probabilities = population(sharpness=5)
    ours, alone = np.transpose(
        [
            (audit.estimates()["shares"]["a"]["value"], np.mean(truth[audit.rows] == 0))
            for audit in draws(truth, probabilities, 100, 40)
        ]
    ) - np.mean(truth == 0)
    assert np.abs(ours).mean() < 0.7 * np.abs(alone).mean()


def test_skipping_the_hard_rows_cannot_flatter_the_interval():
    truth, probabilities = population()
    whole = audited(truth, probabilities, range(200))
    answers = np.where(whole.guesses.values == truth, whole.answers, UNKNOWN)
    found = audit_of(probabilities, answers, whole.rows).estimates()
    assert found["accuracy"]["low"] < np.mean(whole.guesses.values == truth) < 0.9


@given(st.integers(1, 40), st.integers(0, 40), st.integers(0, 1000))
def test_every_estimate_lies_within_its_bounds_and_a_census_is_exact(rows, rest, seed):
    truth, probabilities = population(rows + rest, seed=seed)
    found = audited(truth, probabilities, range(rows)).estimates()
    for own in [found.pop("accuracy"), *(each for by_class in found.values() for each in by_class.values())]:
        if own["value"] is not None:
            assert 0 <= own["low"] <= own["value"] + 1e-9 <= own["high"] + 2e-9 <= 1 + 3e-9
            assert rest or own["low"] == pytest.approx(own["high"])
    assert sum(own["value"] for own in found["shares"].values()) == pytest.approx(1)


def routed(audit, precision):
    return Routing.of(audit, np.zeros(len(audit.answers), bool), precision)


@pytest.mark.slow
@pytest.mark.parametrize(("boast", "least_routed"), [(1, 0.4), (3, 0.3)])
def test_the_promise_of_a_route_holds(boast, least_routed):
    truth, probabilities = population(3000, sharpness=4, boast=boast)
    unread = [
        routed(audit, 0.9).is_auto & ~audit.is_answered for audit in draws(truth, probabilities, 300, 100)
    ]
    is_right = probabilities.argmax(axis=1) == truth
    assert np.mean([is_right[own].sum() >= 0.9 * own.sum() for own in unread]) >= 0.95
    assert np.mean(unread) > least_routed


def test_a_model_that_is_sure_and_wrong_routes_nothing():
    truth, probabilities = population(sharpness=9)
    routing = routed(audited((truth + 1) % 3, probabilities, range(300)), 0.9)
    assert (routing.unread, routing.is_auto.sum(), routing.more_audit_rows) == (0, 300, None)


def test_the_audit_that_is_asked_for_is_about_enough():
    truth, probabilities = population(5000, sharpness=6)
    more = routed(audited(truth, probabilities, []), 0.95).more_audit_rows
    assert 59 <= more <= 400
    assert np.mean([routed(audit, 0.95).unread > 0 for audit in draws(truth, probabilities, more, 20)]) >= 0.5


def test_an_empty_document_is_never_routed():
    truth, probabilities = population(sharpness=30)
    is_empty = np.arange(1000) >= 990
    routing = Routing.of(audited(truth, probabilities, range(300)), is_empty, 0.8)
    assert routing.is_auto.tolist() == (~is_empty).tolist()


@pytest.mark.parametrize("precision", [0, 1, 95, float("nan"), "high", True])
def test_a_precision_is_a_share(precision):
    with pytest.raises(InputError, match="between 0 and 1"):
        routed(audited(*population(10), []), precision)


@pytest.mark.slow
@pytest.mark.parametrize("sharpness", [2, 40])
def test_an_audit_of_a_few_held_rows_covers_the_whole_target(sharpness):
    """A very sure model knows the held rows' shares better than those rows tell the target's."""
    size, held, drawn, trials = 100_000, 2000, 500, 150
    truth, probabilities = population(size, sharpness)
    is_right, covered, broken = probabilities.argmax(axis=1) == truth, [], 0
    for seed in range(trials):
        rows = np.random.default_rng(seed).choice(size, held, replace=False)
        counts = np.where(np.arange(held) < drawn, 1, (size - drawn) / (held - drawn))
        audit = replace(audited(truth[rows], probabilities[rows], np.arange(drawn)), stands_for=counts)
        found, labels = audit.estimates(), probabilities.argmax(axis=1)
        labels[rows[:drawn]] = truth[rows[:drawn]]
        covered.append(
            [
                holds(found["accuracy"], np.mean(labels == truth)),
                holds(found["shares"]["a"], np.mean(truth == 0)),
                holds(found["precision"]["c"], np.mean(truth[labels == 2] == 2)),
                holds(found["recall"]["c"], np.mean(labels[truth == 2] == 2)),
            ]
        )
        passes = probabilities.max(axis=1) > Routing.of(audit, np.zeros(held, bool), 0.9).threshold
        broken += bool(passes.any() and is_right[passes].mean() < 0.9)
    assert np.mean(covered, axis=0).min() >= 0.94
    assert broken <= 0.05 * trials


def test_a_class_that_the_held_rows_miss_is_not_known_by_its_answered_rows():
    truth, probabilities = population(400)
    probabilities[:, 2], truth[:2] = 0, 2
    probabilities[:2] = np.eye(3)[2]
    audit = audited(truth, probabilities, np.arange(2, 102), also=[0, 1])
    assert audit.estimates()["precision"]["c"]["high"] == 1
    whole, sampled = (
        replace(audit, stands_for=np.where(audit.is_answered, 1, each)).estimates()["precision"]["c"]["low"]
        for each in (1, 1000)
    )
    assert (whole, sampled < 0.1) == (1, True)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tfr_dist import InputError
from tfr_dist.methods.tfr.shares import bias_for_shares, resolve_prior

CLASSES, LABELS = np.array(["a", "b"]), np.array([0, 1, 1, 1])


@given(
    st.integers(0, 1000),
    st.lists(st.integers(0, 60), min_size=2, max_size=10).filter(any),
    st.sampled_from([0, 1, 10]),
)
def test_the_bias_gives_each_class_its_count(seed, counts, separation):
    random, size = np.random.default_rng(seed), sum(counts)
    scores = random.standard_normal((size, len(counts)))
    scores += separation * np.eye(len(counts))[random.integers(len(counts), size=size)]
    labels = (scores + bias_for_shares(scores, np.array(counts) / size)).argmax(axis=1)
    assert np.bincount(labels, minlength=len(counts)).tolist() == counts


def test_equal_rows_are_not_left_on_a_boundary():
    scores = np.repeat(np.random.default_rng(0).standard_normal((40, 3)), 5, axis=0)
    shares = np.array([0.51, 0.31, 0.18])
    biased = scores + bias_for_shares(scores, shares)
    assert_allclose(np.bincount(biased.argmax(axis=1)), 200 * shares, atol=5)
    assert np.diff(np.sort(biased), axis=1)[:, -1].min() > 1e-5


def test_priors_resolve_to_shares_in_class_order():
    assert resolve_prior("auto", CLASSES, LABELS) is None
    assert_allclose(resolve_prior("source", CLASSES, LABELS), [0.25, 0.75])
    assert_allclose(resolve_prior({"b": 0.33, "a": 0.66}, CLASSES, LABELS), [2 / 3, 1 / 3])


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("uniform", "target_prior"),
        ([0.5, 0.5], "target_prior"),
        (np.array([0.5, 0.5]), "target_prior"),
        ({"a": 1}, "each of the classes"),
        ({"a": 0.5, "b": 0.3, "c": 0.2}, "each of the classes"),
        ({"a": 20, "b": 80}, "sum to 100"),
        ({"a": -0.5, "b": 1.5}, "target_prior of 'a'"),
        ({"a": float("nan"), "b": 1}, "target_prior of 'a'"),
    ],
)
def test_bad_priors_are_refused(prior, message):
    with pytest.raises(InputError, match=message):
        resolve_prior(prior, CLASSES, LABELS)

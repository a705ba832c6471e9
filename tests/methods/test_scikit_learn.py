"""The estimators among scikit-learn's and skada's tools."""

import os
import pickle
from importlib import import_module

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.fixtures.problems import blobs, documents
from tfr_dist import TFR, InputError

NUMBERS, TEXT = blobs(), documents()


@pytest.fixture
def skada():
    # Importing skada turns metadata routing on, which must not reach other tests.
    with sklearn.config_context(enable_metadata_routing=True):
        # CI must have it, so that these tests cannot be skipped there unnoticed.
        yield (import_module if os.environ.get("CI") else pytest.importorskip)("skada")


def test_a_clone_has_the_settings_and_no_fit(on_text, tmp_path):
    copy = clone(on_text)
    assert copy.get_params() == on_text.get_params()
    with pytest.raises(NotFittedError):
        copy.predict(TEXT.Xt)
    with pytest.raises(NotFittedError):
        copy.save(tmp_path / "model.tfr")


def test_a_pickled_model_answers_the_same(on_text):
    assert_array_equal(pickle.loads(pickle.dumps(on_text)).transform(TEXT.Xt), on_text.transform(TEXT.Xt))


def test_a_second_fit_forgets_the_first(on_text, on_numbers):
    model = pickle.loads(pickle.dumps(on_text)).fit(*NUMBERS.training)
    assert_array_equal(model.predict_proba(NUMBERS.Xt), on_numbers.predict_proba(NUMBERS.Xt))


@pytest.mark.usefixtures("with_kernels")
def test_a_failed_fit_does_not_leave_half_of_each_model(on_numbers):
    model = pickle.loads(pickle.dumps(on_numbers)).set_params(kernels=[lambda X, Z: X])
    with pytest.raises(InputError):
        model.fit(*NUMBERS.training)
    with pytest.raises(NotFittedError):
        model.predict(NUMBERS.Xt)


def test_a_pipeline_routes_sample_domain():
    X, y, domain = NUMBERS.stacked()
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), TFR()).fit(X, y, sample_domain=domain)
        assert pipeline.score(NUMBERS.Xt, NUMBERS.yt) > 0.9


@pytest.mark.parametrize("after", [[], [LogisticRegression(C=1e4)]], ids=["last", "before a classifier"])
@pytest.mark.slow
def test_inside_a_skada_pipeline(skada, new_model, on_numbers, after):
    X, y, domain = NUMBERS.stacked()
    pipeline = skada.make_da_pipeline(new_model(), *after)
    pipeline.fit(X, np.where(domain < 0, -1, y), sample_domain=domain)
    assert np.mean(pipeline.predict(NUMBERS.Xs) == NUMBERS.ys) > 0.9
    assert_allclose(pipeline[0].get_estimator().transform(X), on_numbers.transform(X))

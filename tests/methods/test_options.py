"""Views, kernels of one's own, and the settings that only some methods have."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.fixtures.problems import blobs, documents
from tfr_dist import TFR, InputError, TFRWarning
from tfr_dist.kernels import Gaussian, Linear
from tfr_dist.methods.tfr import fit, weights
from tfr_dist.views import Vectors, Words

NUMBERS, TEXT = blobs(), documents()


def inner_product(X, Z):
    return X @ Z.T


def test_word_pairs_tell_apart_what_words_cannot():
    texts = [
        f"{pair} on day{row // 2 % 4}" for row, pair in enumerate(["dog bites man", "man bites dog"] * 12)
    ]
    labels = ["dull", "news"] * 12
    model = TFR(views={"pairs": Words(ngrams=2)}).fit(texts[:16], labels[:16], texts[16:])
    assert model.predict(["Man bites dog!", "Dog bites man."]).tolist() == ["news", "dull"]


@pytest.mark.slow
def test_a_frame_may_hold_text_and_numbers_in_any_order(new_model):
    source = pd.DataFrame({"body": TEXT.Xs, "vector": list(NUMBERS.Xs)})
    target = pd.DataFrame({"vector": list(NUMBERS.Xt), "body": TEXT.Xt}, index=range(24, 0, -1))
    views = {"words": Words("body"), "numbers": Vectors("vector")}
    model = new_model(views=views).fit(source, TEXT.ys, target)
    if hasattr(model, "kernels_"):
        assert {kernel.view for kernel in model.kernels_} == set(views)
    assert model.score(source[["vector", "body"]], TEXT.ys) > 0.9
    with pytest.raises(InputError, match="Pass a data frame"):
        TFR(views={"a": Words("title"), "b": Words("body")}).fit(*TEXT.training)


@pytest.mark.slow
@pytest.mark.parametrize("problem", [NUMBERS, TEXT], ids=["dense", "sparse"])
@pytest.mark.usefixtures("with_kernels")
def test_a_callable_answers_as_the_built_in_kernel(new_model, problem):
    own, built_in = (
        new_model(kernels=[kernel, Gaussian(1)]).fit(*problem.training)
        for kernel in (inner_product, Linear())
    )
    assert_allclose(own.predict_proba(problem.Xt), built_in.predict_proba(problem.Xt), atol=5e-3)


@pytest.mark.usefixtures("with_kernels")
def test_a_callable_that_returns_features_is_told_the_shape(new_model):
    with pytest.raises(InputError, match=r"returned shape \(\d+, 5\).*return shape \(\d+, \d+\)"):
        new_model(kernels=[lambda X, Z: X]).fit(*NUMBERS.training)


@pytest.mark.usefixtures("with_kernels")
def test_save_refuses_a_callable_and_writes_nothing(new_model, tmp_path):
    model = new_model(kernels=[inner_product]).fit(*NUMBERS.training)
    with pytest.raises(InputError, match="inner_product is a callable"):
        model.save(tmp_path / "model.tfr")
    assert not list(tmp_path.iterdir())


def test_more_components_than_the_rank_give_finite_features():
    features = TFR([Linear()], embedding="metric", n_components=500).fit_transform(*NUMBERS.training)
    assert features.dtype.kind == "f"
    assert np.isfinite(features).all()


def test_a_tolerance_out_of_reach_ends_with_the_gap(monkeypatch):
    for module in (fit, weights):
        monkeypatch.setattr(module, "GAP_TOLERANCE", -1.0)
    with pytest.warns(TFRWarning, match="stopped at a gap of"):
        TFR([Linear(), Linear(), Gaussian(1e6)]).fit(*NUMBERS.training)


@pytest.mark.slow
def test_unlabelled_source_rows_are_left_out_and_counted():
    with pytest.warns(TFRWarning, match="without a label, left out: 3"):
        model = TFR().fit(TEXT.Xs, [None, " ", np.nan, *TEXT.ys[3:]], TEXT.Xt)
    without = TFR().fit(TEXT.Xs[3:], TEXT.ys[3:], TEXT.Xt)
    assert_allclose(model.transform(TEXT.Xt), without.transform(TEXT.Xt))

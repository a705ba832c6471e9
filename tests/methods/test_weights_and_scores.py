"""Sample weights, scores beside placeholders, and data frames in and out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

from tests.support.wider import topics
from tfr_dist import TFR, InputError, MKLClassifier, TFRRegressor, TFRWarning
from tfr_dist.baselines import TCA, NoAdaptation
from tfr_dist.kernels import Linear

RANDOM = np.random.default_rng(0)
Y = np.arange(120) % 2
X = RANDOM.standard_normal((120, 2)) + Y[:, None]
SOURCE, TARGET = topics(40, "mail", 0), topics(20, "chat", 1)


@pytest.mark.parametrize(
    "model", [TFR([Linear()]), NoAdaptation(), TFRRegressor([Linear()])], ids=lambda own: type(own).__name__
)
def test_a_row_of_no_weight_is_left_out_and_heavy_rows_pull(model):
    def predicted(rows=slice(None), **options):
        model.fit(X[:80][rows], Y[:80][rows], X[80:], report=False, **options)
        return model.transform(X[80:])[:, -1]

    assert_allclose(
        predicted(sample_weight=3.0 * (np.arange(80) >= 20)), predicted(slice(20, None)), atol=1e-6
    )
    assert predicted(sample_weight=1 + 2 * Y[:80]).mean() > predicted().mean() + 0.1


@pytest.mark.parametrize(
    ("model", "weights"), [(TFR(), -Y), (TFR(), Y * np.nan), (TFR(), [1, 2]), (TCA(), 1 + Y)]
)
def test_bad_weights_are_refused(model, weights):
    with pytest.raises(InputError, match="weigh"):
        model.fit(X, Y, X, sample_weight=weights)


@pytest.mark.parametrize("placeholder", [-1, np.nan])
def test_a_search_scores_only_rows_with_a_label(placeholder):
    domain = np.where(np.arange(120) % 4 < 2, 1, -1)
    rows, y = X + 5 * Y[:, None], np.where(domain > 0, Y, placeholder)
    search = GridSearchCV(TFR([Linear()]), {"alpha": [1]}, cv=KFold(2)).fit(rows, y, sample_domain=domain)
    assert search.best_score_ == 1


def test_a_placeholder_that_is_a_class_is_told_by_the_domain():
    signs, rows, domain = 2 * Y - 1, X + 5 * Y[:, None], np.repeat([1, -1], 60)
    y = np.where(domain > 0, signs, -1)
    model = NoAdaptation().fit(rows, y, sample_domain=domain)
    assert (model.score(rows, y), model.score(rows, y, sample_domain=domain)) == (0.75, 1)
    assert (model.predict(rows, sample_domain=domain) == signs).all()


def test_a_pipeline_gives_named_columns():
    pipeline = make_pipeline(NoAdaptation(), LogisticRegression()).set_output(transform="pandas")
    frame = pd.DataFrame(X, columns=["a", "b"], index=range(5, 125))
    pipeline.fit(frame, Y, noadaptation__Xt=frame)
    features = pipeline[:-1].transform(frame)
    assert list(features) == pipeline[:-1].get_feature_names_out().tolist() == ["z0", "z1"]
    assert features.index.equals(frame.index)
    assert pipeline[0].feature_names_in_.tolist() == ["a", "b"]


def test_a_frames_only_column_of_documents_is_used():
    source, target = SOURCE.rename(columns={"text": "review"}), TARGET.rename(columns={"text": "comment"})
    model = NoAdaptation().fit(source, source.label, target)
    assert (model.transduction_ == TARGET.label).all()
    assert "taken from 'review'" in model.summary()["choices"][0]
    with pytest.warns(TFRWarning, match="taken from 'comment'"):
        model.predict(target)


def test_the_svm_says_what_to_do_with_text():
    with pytest.raises(InputError, match="Vectorise it"):
        MKLClassifier().fit(SOURCE.text, SOURCE.label)

"""The budget of tokens, and the rows that a fit learns from."""

from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.cli.conftest import tfr as tfr
from tests.support.wider import rated, tagged, topics
from tfr_dist import TFR, InputError, Review, TFRRegressor, TFRTagger, load, open_run
from tfr_dist.methods.tfr.labelling import LabellingRule
from tfr_dist.views.embedding import EmbeddingEncoder

STEMS = {"billing": ["invoice", "refund", "payment"], "delivery": ["parcel", "courier", "shipping"]}


def misspelt(rows, seed):
    """Two in five have a telling word that no other has, so only their characters show the class."""
    random = np.random.default_rng(seed)
    labels = random.choice([*STEMS], rows)
    texts = [
        " ".join(
            [
                random.choice(STEMS[label]) + (f"x{seed}x{at}" if random.random() < 0.4 else ""),
                *(f"filler{number}" for number in random.integers(30, size=4)),
            ]
        )
        for at, label in enumerate(labels)
    ]
    return pd.DataFrame({"text": texts, "label": labels})


def tokens(*tables):
    return int(sum((table.text.str.len() / 4 + 4).sum() for table in tables))


SOURCE, TARGET = misspelt(300, 0), misspelt(900, 1)
TOKENS = tokens(SOURCE, TARGET)


def fit(**settings):
    return TFR(**{"embed": False} | settings).fit(SOURCE.text, SOURCE.label, TARGET.text, report=False)


def accuracy(model):
    return np.mean(model.transduction_ == TARGET.label)


@pytest.fixture(scope="module")
def cascade():
    return fit(token_budget=int(0.7 * TOKENS), fit_rows=500)


def test_the_rows_that_words_cannot_tell_are_read_again(cascade, monkeypatch):
    monkeypatch.setattr("tfr_dist.problem.budget.CHARACTER_TOKENS", 10)
    monkeypatch.setattr("tfr_dist.problem.budget.MOST_TOKENS_WITH_CHARACTERS", 100)
    assert list(cascade.views_) == ["words"]
    assert accuracy(fit()) < 0.85  # in so large a corpus, characters are left out
    assert accuracy(cascade) > 0.97


def test_strong_adaptation_by_the_second_model_is_reported(cascade, monkeypatch):
    choose, fits = LabellingRule._choose, count()

    def strong_at_first(rule):
        is_second_model = next(fits) == 0
        return choose(
            replace(rule, settings=replace(rule.settings, adaptation="strong")) if is_second_model else rule
        )

    assert cascade.adaptation_ == "cautious"
    monkeypatch.setattr(LabellingRule, "_choose", strong_at_first)
    assert fit(token_budget=int(0.7 * TOKENS), fit_rows=500).adaptation_ == "strong"


@pytest.mark.parametrize("n_words", [1, 4])
def test_a_document_with_no_known_word_is_read_by_its_characters(n_words):
    def unique(table, step):
        stems = table.label.map({name: own[0] for name, own in STEMS.items()})
        words = [
            " ".join(f"{stem}y{step}y{at}y{turn}" for turn in range(n_words)) for at, stem in enumerate(stems)
        ]
        return table.text.where(table.index % step > 0, words)

    source, target = unique(SOURCE, 1 if n_words == 1 else 5), unique(TARGET, 1 if n_words == 1 else 10)
    budget = tokens(*(own.to_frame() for own in (source, target))) // 2
    model = TFR(embed=False, token_budget=budget).fit(source, SOURCE.label, target, report=False)
    assert not model.target_empty_.any()
    assert np.mean((model.transduction_ == TARGET.label)[::10]) > 0.95
    assert_allclose(model.predict_proba(target), model.target_proba_, atol=1e-4)


def test_the_saved_model_reads_the_same_rows_again(cascade, tmp_path):
    cascade.save(tmp_path / "model.tfr")
    assert_allclose(load(tmp_path / "model.tfr").predict_proba(TARGET.text), cascade.target_proba_, atol=1e-4)


@pytest.mark.slow
def test_just_past_the_budget_little_changes():
    within, past = fit(token_budget=TOKENS + 1), fit(token_budget=TOKENS - 10)
    assert (list(within.views_), list(past.views_)) == (["words", "characters"], ["words"])
    assert np.mean(within.transduction_ == past.transduction_) > 0.99
    assert np.abs(within.target_confidence_ - past.target_confidence_).mean() < 0.02


def test_a_review_agrees_with_the_fit_and_its_model_with_the_answers(cascade):
    review = Review(cascade, SOURCE.text, SOURCE.label, TARGET.text)
    assert_allclose(review.predictions().filter(like="p_"), cascade.target_proba_, atol=1e-4)
    row = int(np.flatnonzero(TARGET.text.str.contains("x1x"))[0])
    assert review.explain(row)["words_for"][0]["word"] == TARGET.text[row].split()[0]
    review.answer({**TARGET.label[:20], 20: "other"})
    expected = review.predictions().filter(like="p_")[21:]
    assert_allclose(review.updated_model().predict_proba(TARGET.text[21:]), expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.4, 0.6, 0.9])
@pytest.mark.parametrize("from_shards", [False, True])
def test_the_encoder_keeps_to_its_budget_and_reads_no_row_twice(share, from_shards, tfr, monkeypatch):
    monkeypatch.setattr("tfr_dist.runs.large.REVIEWED_ROWS", 300 if from_shards else 1000)
    texts, read = [], EmbeddingEncoder.read
    monkeypatch.setattr(EmbeddingEncoder, "read", lambda own, rows: (texts.extend(rows), read(own, rows))[1])
    SOURCE.to_csv("source.csv", index=False)
    (target := TARGET.drop_duplicates("text")).to_csv("target.csv", index=False)
    budget = int(share * TOKENS)
    said = tfr("fit", "source.csv", "target.csv", "--out", "run", "--token-budget", budget, "--fit-rows", 400)
    assert "again by: characters; the sentence encoder" in said
    assert len(texts) == len(set(texts))
    assert tokens(pd.DataFrame({"text": texts})) <= 1.1 * budget
    assert tokens(pd.DataFrame({"text": texts})) >= 0.85 * budget
    tfr("predict", "run/model.tfr", "target.csv", "--out", "again.csv")
    assert_allclose(pd.read_csv("again.csv").confidence, open_run("run").predictions().confidence, atol=1e-4)
    assert len(pd.read_csv("again.csv")) == len(target)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "make"), [(TFRTagger, tagged), (TFRRegressor, rated)])
def test_tags_and_numbers_lose_little_in_a_cascade(kind, make):
    source, target = make(300, "mail", 0), make(600, "chat", 1)
    whole, part = (
        kind(token_budget=int(share * tokens(source, target))).fit(source.text, source.label, target.text)
        for share in (2, 0.6)
    )
    assert part.predictor_.cascade
    assert part.score(target.text, target.label) > whole.score(target.text, target.label) - 0.05
    assert_allclose(
        part.predictor_.guesses(part.transform(target.text)).confidence, part.target_confidence_, atol=1e-4
    )


def test_given_shares_count_the_copies_of_a_document_that_a_sample_would_miss():
    source, target = topics(200, "mail", 0), topics(1000, "chat", 1)
    copied = target[target.label == "billing"].head(3)
    target = pd.concat([target, *[copied] * 500])
    shares = target.label.value_counts(normalize=True).to_dict()
    model = TFR(embed=False, fit_rows=150, target_prior=shares).fit(source.text, source.label, target.text)
    assert np.mean(model.transduction_ == target.label) > 0.97


@pytest.mark.parametrize(
    "settings",
    [{"fit_rows": 0}, {"fit_rows": "some"}, {"token_budget": 2.5}, {"token_budget": 9, "embed": True}],
    ids=str,
)
def test_a_wrong_size_is_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        fit(**settings)

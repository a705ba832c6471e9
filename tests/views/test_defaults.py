"""Which views a fit chooses for documents."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.fixtures.problems import documents
from tfr_dist import TFR, InputError
from tfr_dist.kernels import Linear
from tfr_dist.problem.views import _is_foreign
from tfr_dist.views import Characters, Embedding, Words
from tfr_dist.views.pretrained import ENGLISH, MULTILINGUAL

PROBLEM = documents()
IN_ENGLISH = (
    "please send me a refund because the invoice for this month was charged twice on my card",
    "where is the parcel that the courier should have delivered to our house last week",
)
IN_GERMAN = (
    "bitte erstatten Sie mir das Geld weil die Rechnung für diesen Monat doppelt abgebucht wurde",
    "wo bleibt das Paket das der Bote schon letzte Woche zu unserem Haus bringen sollte",
)


def write(sentences, count=90, seed=0, separator=" "):
    """Documents on two topics, each a random two thirds of its topic's sentence, with their labels."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 2
    pieces = [sentence.split() for sentence in sentences]
    return [separator.join(word for word in pieces[k] if random.random() < 0.67) for k in labels], labels


def fit(source=IN_ENGLISH, target=IN_ENGLISH, **settings):
    return TFR(**settings).fit(*write(source), write(target, seed=1)[0])


def test_short_english_documents_get_words_letters_and_the_english_encoder():
    model = fit()
    assert list(map(type, model.views_.values())) == [Words, Characters, Embedding]
    assert model.views_["embedding"].model == ENGLISH
    assert model.kernel_weights_.min() > 0
    assert ENGLISH in model.summary()["choices"][0]
    assert not model.warnings_


def test_long_documents_are_not_read_by_their_letters():
    long = [" ".join([sentence] * 8) for sentence in IN_ENGLISH]
    assert list(fit(long, long, embed=False).views_) == ["words"]


@pytest.mark.slow
@pytest.mark.parametrize("sides", [(IN_ENGLISH, IN_GERMAN), (IN_GERMAN, IN_ENGLISH), (IN_GERMAN, IN_GERMAN)])
def test_another_language_on_either_side_gets_the_multilingual_encoder(sides):
    assert fit(*sides).views_["embedding"].model == MULTILINGUAL


def test_without_an_encoder_a_target_in_another_language_is_named():
    assert any("another language" in note for note in fit(target=IN_GERMAN, embed=False).warnings_)
    assert not fit(IN_GERMAN, IN_GERMAN, embed=False).warnings_


def test_chinese_needs_no_setting():
    sentences = (
        "请 退款 这个 月 的 发票 重复 扣费 银行 账单",
        "快递 包裹 上周 没有 送到 我们 家里 物流 太慢",
    )
    (source, labels), (target, truth) = (write(sentences, seed=seed, separator="") for seed in (0, 1))
    model = TFR(embed=False).fit(source, labels, target)
    assert list(model.views_) == ["characters"]
    assert (model.transduction_ == truth).all()


def test_hindi_gives_what_its_copy_in_latin_codes_gives():
    hindi = ("कीमत पैसे वापसी रसीद भुगतान है मेरा", "डाकिया सामान देरी पहुँचा डिब्बा है मेरा")
    codes = {word: f"code{at}" for at, word in enumerate(" ".join(hindi).split())}
    latin = [" ".join(map(codes.get, sentence.split())) for sentence in hindi]
    own, coded = (fit(text, text, views={"words": Words()}).target_proba_ for text in (hindi, latin))
    assert_allclose(own, coded, atol=1e-3)  # the held-out folds follow the documents' digests


@pytest.mark.parametrize("settings", [{"kernels": [Linear()]}, {"embedding": "metric"}], ids=str)
def test_settings_that_meant_words_still_do(settings):
    assert list(fit(**settings).views_.values()) == [Words("text")]


def test_an_encoder_cannot_be_insisted_on_beside_named_views():
    with pytest.raises(InputError, match="name the encoder"):
        fit(views={"words": Words()}, embed=True)


@pytest.mark.parametrize(("n_foreign", "counts"), [(1, False), (5, False), (40, True)])
def test_a_few_foreign_rows_among_unclear_ones_do_not_choose_the_encoder(n_foreign, counts):
    codes = [f"POS {4000 + at} TX-{at}" for at in range(200 - n_foreign)]
    rows = codes + [f"{IN_GERMAN[0]} {at}" for at in range(n_foreign)]
    assert _is_foreign(rows) == counts


def test_a_handful_of_documents_all_foreign_do():
    assert _is_foreign([*IN_GERMAN, *[""] * 50])


@pytest.mark.slow
def test_the_encoder_reads_every_row_of_a_large_corpus_if_it_is_insisted_on(monkeypatch):
    monkeypatch.setattr("tfr_dist.problem.budget.ENCODER_TOKENS", 100)
    assert "embedding" not in fit().views_
    assert "embedding" in fit(embed=True).views_


@pytest.mark.parametrize(("is_topical", "ngrams"), [(True, 1), (False, 2)])
def test_without_an_encoder_long_documents_on_topics_are_read_by_single_words(is_topical, ngrams):
    random, labels = np.random.default_rng(0), np.arange(80) % 2
    topics = labels if is_topical else random.permutation(labels)
    words = [f"{first}{second}{third}" for first in "ab" for second in "cdefg" for third in "hijklmnopq"]
    texts = [
        " ".join(random.choice(words[50 * topic : 50 * topic + 50], 4).tolist() * 25) for topic in topics
    ]
    assert TFR(embed=False).fit(texts, labels, texts[:30], report=False).views_["words"].ngrams == ngrams

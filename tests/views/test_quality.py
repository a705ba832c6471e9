"""The best quality: a larger encoder, and an instruction-tuned model."""

import json
import re

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.fixtures.commands import attempt, tfr, write_inputs
from tests.fixtures.problems import documents
from tests.views.test_defaults import IN_ENGLISH, IN_GERMAN, write
from tfr_dist import TFR, InputError, Review, TFRRegressor, TFRTagger, TFRWarning, load
from tfr_dist.runtime.progress import roughly
from tfr_dist.views import Words
from tfr_dist.views.instructed import Instructed, with_options
from tfr_dist.views.network import OnnxNetwork
from tfr_dist.views.pretrained import ENGLISH, INSTRUCTED, LARGE_ENGLISH, LARGE_MULTILINGUAL, MULTILINGUAL

TEXT = documents()


def test_it_asks_the_question_with_the_class_names_and_a_saved_model_does_too(tmp_path):
    model = TFR(quality="best", question="Where is this?").fit(*TEXT.training)
    views = model.views_
    assert [own.model for own in views.values() if own.cost] == [ENGLISH, LARGE_ENGLISH, *[INSTRUCTED] * 2]
    assert views["instructed decoder"].question == "Where is this?\nOPTIONS: café, garden, harbour"
    assert_array_equal(model.transduction_, TEXT.yt)
    model.save(tmp_path / "model.tfr")
    assert_allclose(load(tmp_path / "model.tfr").predict_proba(TEXT.Xt), model.target_proba_, atol=1e-4)
    review = Review(model, *TEXT.training)
    review.answer({0: TEXT.yt[0]})
    assert review.explain(1)["words_for"][0]["word"].startswith(TEXT.yt[1])


def test_each_document_passes_each_network_once_even_without_a_cache(monkeypatch):
    monkeypatch.setenv("TFR_CACHE_SIZE", "0")
    asked, embed = [], OnnxNetwork.embed
    monkeypatch.setattr(OnnxNetwork, "embed", lambda self, texts: asked.extend(texts) or embed(self, texts))
    TFR(quality="best").fit(*TEXT.training)
    count, trials = len(TEXT.Xs) + len(TEXT.Xt), 8
    assert sum("OPTIONS" in text for text in asked) == count + trials


def test_the_question_survives_a_long_document_whose_end_is_read():
    ((text, _),) = Instructed(question="Why?").passages("first " + "word " * 5000 + "last", 512)
    assert re.fullmatch(r"first .{500,700}last\n\nWhy\?", text)


def test_only_the_commonest_classes_are_listed():
    assert with_options("Why?", [f"queue_{at:02}" for at in range(40, 0, -1)]).endswith(
        ", ".join(f"queue {at}" for at in range(29, 41))
    )


@pytest.mark.slow
def test_tags_are_listed_and_numbers_are_not():
    tags = TFRTagger(quality="best").fit(TEXT.Xs, [[own, "any"] for own in TEXT.ys], TEXT.Xt, report=False)
    assert tags.views_["instructed decoder"].question.endswith("any, café, garden, harbour")
    numbers = TFRRegressor(quality="best", question="How long?")
    numbers.fit(TEXT.Xs, list(map(len, TEXT.ys)), TEXT.Xt, report=False)
    assert numbers.views_["instructed decoder"].question == "How long?"


def test_another_language_gets_both_multilingual_encoders_and_no_question():
    with pytest.warns(TFRWarning, match="reads only English"):
        model = TFR(quality="best", question="Why?").fit(*write(IN_ENGLISH), write(IN_GERMAN, seed=1)[0])
    assert [own.model for own in model.views_.values() if own.cost] == [MULTILINGUAL, LARGE_MULTILINGUAL]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"question": "Why?"}, "Give both"),
        ({"quality": "best", "question": " "}, "a line of text"),
        ({"quality": "best", "embed": False}, "cannot go with"),
        ({"quality": "best", "views": {"words": Words()}}, "whose views and kernels the fit chooses"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        TFR(**settings).fit(*TEXT.training)


def test_numbers_have_no_best_quality():
    with pytest.raises(InputError, match="these rows are numbers"):
        TFR(quality="best").fit([[0], [1]], ["a", "b"], [[1]])


@pytest.mark.slow
def test_the_command_gives_its_time_before_it_embeds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)
    command = "fit source.csv target.csv --quality best --question 'Where is this?'"
    said = attempt(f"{command} --out run").stderr
    assert said.index("will take less than a minute") < said.index("Embedding documents")
    assert "will take" in attempt(f"{command} --dry-run").stderr
    assert (
        INSTRUCTED in json.loads((tmp_path / "run/summary.json").read_text())["views"]["instructed decoder"]
    )
    assert "Wrote 24 rows" in tfr("predict run/model.tfr target.csv --out again.csv")
    assert (
        "--quality best reads with encoders, so it cannot go with --no-embed"
        in attempt(f"{command} --no-embed --out no").output
    )


def test_times_are_given_roughly():
    assert list(map(roughly, (70, 400, 10_000))) == ["about a minute", "about 7 minutes", "about 3 hours"]

"""Long documents, and boilerplate."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.fixtures.networks import MAX_TOKENS, write_network
from tests.fixtures.problems import blurred_documents, documents
from tfr_dist import TFR, Review, load
from tfr_dist.data.passages import end_of_start, excerpts_of
from tfr_dist.views import Embedding

TEXT = documents()
FOOTER = "\nThis message is confidential, garden1 garden2 garden3. If it is not for you, then delete it."


def filler(seed, count):
    return " ".join(f"common{own}" for own in np.random.default_rng(seed).integers(8, size=count))


@given(st.integers(1, 3000), st.integers(8, 200), st.integers(1, 5), st.sampled_from(["word ", "包"]))
def test_excerpts_reach_the_end_at_a_bounded_cost(length, tokens, count, word):
    document = word * length + "end"
    found = list(excerpts_of(document, tokens, count))
    assert bool(found) == (length >= tokens)
    assert sum(share for _, share in found) <= 1 + 1e-9
    assert sum(len(text) for text, _ in found) <= end_of_start(document, tokens) + count * len(word)
    assert not found or found[-1][0].endswith("nd")


def test_an_excerpt_of_logs_counts_for_next_to_nothing():
    rests = (
        "It fails (often), doesn't it? ",
        "包裹 1.5 公斤一直没有送到我们家里来,请你们快一点查一下原因。",
        "at lib/core.js:12 in do_work() ",
    )
    prose, chinese, logs = (next(excerpts_of("word " * 40 + rest * 50, 40, 1))[1] for rest in rests)
    assert min(prose, chinese) > 0.7 > 0.05 > logs


def test_a_document_s_end_counts_and_its_start_counts_for_more(tmp_path):
    write_network(tmp_path)
    encoder, head = Embedding(tmp_path).identity(), "garden1 " * MAX_TOKENS
    start, end, both = encoder.embed([head, "harbour1", head + "harbour1 " * 500])
    assert both @ start > both @ end > start @ end + 0.2
    assert_allclose(
        Embedding(tmp_path, excerpts=0).identity().embed([head + "harbour1 " * 500])[0], start, atol=1e-6
    )


def test_the_default_encoder_alone_finds_the_telling_part_after_filler(tmp_path):
    source, target = (
        [f"{filler(at, 140)} {text}" for at, text in enumerate(own)] for own in (TEXT.Xs, TEXT.Xt)
    )
    model = TFR(views={"meaning": Embedding("intfloat/e5-small-v2", backend="bert")}).fit(
        source, TEXT.ys, target
    )
    model.save(tmp_path / "model.tfr")
    assert_array_equal(model.transduction_, TEXT.yt)
    assert_array_equal(load(tmp_path / "model.tfr").predict(target), TEXT.yt)


def test_a_source_of_short_documents_shows_which_part_of_long_ones_is_like_it(tmp_path):
    write_network(tmp_path)
    problem = documents(60, 60)
    target = [
        f"{['letter1 ', 'diary1 ', 'common1 '][at % 7 % 3] * 84}{text}" for at, text in enumerate(problem.Xt)
    ]
    model = TFR(views={"meaning": Embedding(tmp_path, max_tokens=84, excerpts=3)}).fit(
        problem.Xs, problem.ys, target, report=False
    )
    start, *_, end = model.predictor_.encoders["meaning"].weights
    assert end > 2 * start


@pytest.mark.parametrize("is_last", [True, False])
def test_the_source_shows_where_in_a_document_the_telling_part_lies(is_last, tmp_path):
    write_network(tmp_path)
    problem, random = documents(90, 60), np.random.default_rng(0)

    def among_others(text):
        """The rest is on a topic too, but on any."""
        parts = [" ".join(random.choice(problem.Xs, 9)), text]
        return " ".join(parts if is_last else parts[::-1])

    source, target = (list(map(among_others, own)) for own in (problem.Xs, problem.Xt))
    model = TFR(views={"meaning": Embedding(tmp_path, max_tokens=84 if is_last else 14, excerpts=3)}).fit(
        source, problem.ys, target, report=False
    )
    weights = model.predictor_.encoders["meaning"].weights
    assert np.argmax(weights) == (3 if is_last else 0)
    assert sorted(weights)[-2] < 0.1 * max(weights)
    assert np.mean(model.predict(target) == problem.yt) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("form", ["{text}{footer}", "{footer}\n{text}"])
def test_a_footer_or_a_banner_on_the_target_changes_nothing(form, tmp_path):
    problem = blurred_documents()
    target = [form.format(text=text, footer=FOOTER) for text in problem.Xt]
    model, plain = TFR().fit(problem.Xs, problem.ys, target), TFR().fit(*problem.training)
    assert_allclose(model.target_proba_, plain.target_proba_, atol=0.02)
    assert "boilerplate" in " ".join(model.summary()["choices"])
    model.save(tmp_path / "model.tfr")
    assert_allclose(load(tmp_path / "model.tfr").predict_proba(target), model.target_proba_, atol=1e-4)


def test_a_fixed_reply_that_tells_the_class_is_no_boilerplate():
    labels = np.where(np.arange(120) % 4, "refund", "parcel")
    replies = {"refund": "I would like to have my money back.", "parcel": "Nothing has been delivered yet."}
    rows = [f"{replies[label]} {filler(at, 5)}" for at, label in enumerate(labels)]
    model = TFR(embed=False).fit(rows[:60], labels[:60], rows[60:])
    assert not model.views_["words"].boilerplate.usual
    assert_array_equal(model.transduction_, labels[60:])


def test_a_fixed_reply_that_only_the_target_has_is_judged_by_its_words():
    said = {"refund": "please refund my money", "parcel": "the parcel is late"}
    labels = np.where(np.arange(200) % 5 < np.repeat([1, 3], 100), "refund", "parcel")
    source = [f"{said[label]} {filler(at, 5)}" for at, label in enumerate(labels[:100])]
    said["refund"] = "Please cancel the order and refund all of my money.\n"
    said["parcel"] = ""
    target = [f"{said[label]}{filler(100 + at, 5)}" for at, label in enumerate(labels[100:])]
    model = TFR(embed=False).fit(source, labels[:100], target)
    assert not model.views_["words"].boilerplate.usual
    assert np.mean(model.transduction_ == labels[100:]) > 0.95


def test_a_notice_on_two_thirds_of_the_target_is_boilerplate_and_explains_nothing():
    problem, notice = blurred_documents(), "\nThis message is confidential, and only for its addressee."
    target = [text + notice * bool(at % 3) for at, text in enumerate(problem.Xt)]
    assert TFR(embed=False).fit(problem.Xs, problem.ys, target).views_["words"].boilerplate.usual
    inputs = problem.Xs, problem.ys, [text + FOOTER for text in problem.Xt]
    found = Review(TFR(embed=False).fit(*inputs), *inputs).explain(1)
    words = {own["word"] for own in (*found["words_for"], *found["words_against"])}
    assert words
    assert words <= set(problem.Xt[1].lower().split())


def test_the_encoder_skips_a_template_only_where_it_cannot_read_everything():
    template = f"Steps {filler(0, 200)}.\n"
    target = [(template if at % 2 else "") + text for at, text in enumerate(documents(n_target=48).Xt)][:-2]
    short = "I have searched all of the other reports for this one.\n"
    target = [short + text if at % 4 == 0 else text for at, text in enumerate(target)]
    view = TFR().fit(TEXT.Xs, TEXT.ys, target).views_["embedding"]
    assert view.passages(template + short + "garden1", 128) == [("garden1", 1)]
    assert view.passages(short + "garden1", 128) == [(short + "garden1", 1)]

"""TF-IDF is scikit-learn's, however the corpus is cut."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

from tests.fixtures.problems import documents
from tfr_dist.problem.arguments import read_arguments
from tfr_dist.runtime.workspace import open_workspace
from tfr_dist.views import Characters, Words, terms

ODD = ["Straße İstanbul NAÏVE don't x a_b 42", "東京 naïve, straße; İstanbul\na_b 42 don't 東京", "?!"]
TEXT = documents()
# With ten rows in a shard, the last holds only empty documents.
SOURCE, TARGET = TEXT.Xs, [*TEXT.Xt, *ODD, *[""] * 13]


def vectorised(view, block_rows, source=SOURCE, target=TARGET):
    with open_workspace(None) as workspace:
        data = read_arguments(
            workspace, {"words": view}, source, np.arange(len(source)) % 2, target, None, None
        )
        features, encoders = data.vectorise(workspace, block_rows, seed=0)
        return encoders["words"], features.views["words"].take(workspace, np.arange(features.layout.size))


@pytest.mark.parametrize("block_rows", [10, 1000])
@pytest.mark.parametrize(
    "view", [Words(marks=False), Words(ngrams=2), Words(ngrams=3, min_df=1, max_df=0.2)], ids=repr
)
def test_terms_and_weights_equal_scikit_learns(view, block_rows):
    reference = TfidfVectorizer(
        sublinear_tf=True, ngram_range=(1, view.ngrams), min_df=view.min_df, max_df=view.max_df
    )
    if view.marks:
        # In lower case, İ is an i and a combining dot.
        reference.set_params(token_pattern=r"\w[\w\u0307]+")
    expected = reference.fit_transform(SOURCE + TARGET)
    encoder, matrix = vectorised(view, block_rows)
    assert encoder.terms.to_pylist() == reference.get_feature_names_out().tolist()
    assert_allclose(matrix.toarray(), expected.toarray(), atol=1e-6)
    new = ["garden1 garden1 unheard CAFÉ2", "", "unheard"]
    assert_allclose(encoder.encode(pa.array(new)).toarray(), reference.transform(new).toarray(), atol=1e-6)


ASCII = "".join(map(chr, range(128)))


@given(st.lists(st.text(ASCII) | st.text("aB_1 \n-") | st.text("aÉß東 .\u00a0\ud800")), st.integers(1, 3))
@example([], 2)
@example(["", " ", "a", "é"], 3)
@example([f"aa{letter}bb {letter}" for letter in ASCII], 2)
@example(["aa a bb", "cc", "", "dd é ée"], 2)
def test_each_document_has_the_words_and_runs_that_scikit_learn_finds(texts, ngrams):
    found, counts = Words(ngrams=ngrams).count(texts)
    names, analyse = found.to_pylist(), TfidfVectorizer(ngram_range=(1, ngrams)).build_analyzer()

    assert len(set(names)) == len(names)
    rows = [
        {name: count for name, count in zip(names, row, strict=True) if count} for row in counts.toarray()
    ]
    assert rows == [Counter(analyse(text)) for text in texts]


@pytest.mark.parametrize("block_rows", [10, 1000])
@pytest.mark.parametrize(
    "view", [Characters(), Characters(ngrams=1), Characters(ngrams=6, min_df=1)], ids=repr
)
def test_character_runs_and_weights_equal_scikit_learns(view, block_rows, monkeypatch):
    monkeypatch.setattr(terms, "DOCUMENTS_AT_ONCE", 7)
    source = [*SOURCE, "今天天气很好。", "天气 \t 不好𠮷😀\0", "東京は晴れ𠮷😀\0", "は"]
    reference = TfidfVectorizer(
        analyzer="char",
        sublinear_tf=True,
        ngram_range=(1, view.ngrams),
        min_df=view.min_df,
        max_df=view.max_df,
    )
    expected = reference.fit_transform(source + TARGET)
    encoder, matrix = vectorised(view, block_rows, source)
    assert encoder.terms.to_pylist() == reference.get_feature_names_out().tolist()
    assert_allclose(matrix.toarray(), expected.toarray(), atol=1e-6)
    new = ["明天天气 GARDEN1", "", "ж"]
    assert_allclose(encoder.encode(pa.array(new)).toarray(), reference.transform(new).toarray(), atol=1e-6)


@pytest.mark.parametrize("block_rows", [1, 1000])
def test_max_features_keeps_the_terms_in_most_documents_then_the_first(block_rows):
    view = Words(max_features=2, min_df=1, max_df=1)
    encoder, _ = vectorised(view, block_rows, ["zz cc aa aa aa aa", "zz bb"], ["zz cc bb"])
    assert encoder.terms.to_pylist() == ["bb", "zz"]


@given(
    st.lists(
        st.lists(st.sampled_from(["aa", "bb", "cc", "Éé", "x", "unknown", "-"]), max_size=5).map(" ".join)
    )
)
def test_new_documents_have_the_terms_that_a_fit_would_count(texts):
    known = ["aa", "aa aa", "aa bb", "bb cc", "cc", "éé aa"]
    encoder = terms.TextEncoder(Words(ngrams=2), pa.array(known, pa.large_string()), np.ones(len(known)))
    expected = TfidfVectorizer(vocabulary=known, ngram_range=(1, 2), sublinear_tf=True, use_idf=False)
    found = encoder.encode(pa.array(texts, pa.large_string())).toarray()
    assert_allclose(found, expected.fit_transform([*texts, ""]).toarray()[:-1], atol=1e-6)

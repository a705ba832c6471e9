"""The graph built from safetensors, against BERT's formulas in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import erf, softmax

from tests.fixtures.networks import MAX_TOKENS, VOCABULARY, write_bert, write_network, write_settings
from tests.fixtures.problems import documents
from tfr_dist import TFR, InputError, ResourceError, load
from tfr_dist.views import bert, network, pretrained
from tfr_dist.views.embedding import Embedding, EmbeddingEncoder
from tfr_dist.views.pretrained import Recipe

TEXT = documents()
UNEVEN = [" ".join(text.split()[: 1 + 5 * row % 14]) for row, text in enumerate(TEXT.Xs)]


def encoder_of(folder, **settings):
    return EmbeddingEncoder.of(Embedding(folder, excerpts=0, **settings))


def token_states(weights, ids, first):
    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    words, places, kinds = (
        weights[f"embeddings.{n}_embeddings.weight"] for n in ("word", "position", "token_type")
    )
    x = norm(words[ids] + places[first : first + len(ids)] + kinds[0], "embeddings")
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        heads = [
            np.split(linear(x, f"{layer}.attention.self.{n}"), 3, axis=1) for n in ("query", "key", "value")
        ]
        mixed = np.hstack([softmax(q @ k.T / 2, axis=1) @ v for q, k, v in zip(*heads, strict=True)])
        x = norm(x + linear(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = linear(x, f"{layer}.intermediate.dense")
        x = norm(x + linear(wide * (1 + erf(wide / 2**0.5)) / 2, f"{layer}.output.dense"), f"{layer}.output")
    return x


def by_hand(weights, texts, first=0, limit=MAX_TOKENS, pool=np.mean):
    tokens = [[VOCABULARY.index(word) for word in text.split()[:limit]] for text in texts]
    rows = np.array([pool(token_states(weights, ids, first), axis=0) for ids in tokens])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("kind", "prefix", "first"), [("bert", "", 0), ("bert", "bert.", 0), ("xlm-roberta", "roberta.", 2)]
)
def test_the_exact_graph_follows_the_formulas(kind, prefix, first, tmp_path):
    weights = write_bert(tmp_path, prefix=prefix, model_type=kind)
    assert_allclose(
        encoder_of(tmp_path, quantise=False).embed(UNEVEN), by_hand(weights, UNEVEN, first), atol=1e-5
    )


def test_the_quantised_graph_is_close_and_ignores_the_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("TFR_CACHE_SIZE", "0")
    exact, encoder = by_hand(write_bert(tmp_path), UNEVEN), encoder_of(tmp_path)
    rows = encoder.embed(UNEVEN)
    assert 1e-4 < np.abs(rows - exact).max() < 0.03
    assert_array_equal(rows, [encoder.embed([text])[0] for text in UNEVEN])


def test_settings_are_obeyed_and_saved(tmp_path):
    weights = write_bert(tmp_path / "net")
    view = Embedding(tmp_path / "net", prompt="diary3 ", pooling="max", max_tokens=5, quantise=False)
    TFR(views={"e": view}).fit(*TEXT.training).save(tmp_path / "model.tfr")
    model = load(tmp_path / "model.tfr")
    encoder = model.predictor_.encoders["e"]
    assert model.views == {"e": view}
    assert encoder.recipe == Recipe("max", 5, prompt="diary3 ", backend="bert", quantise=False)
    # A network that appears later does not take the place of the pinned one.
    write_network(tmp_path / "net")
    expected = by_hand(weights, [f"diary3 {text}" for text in UNEVEN], limit=5, pool=np.max)
    assert_allclose(encoder.embed(UNEVEN), expected, atol=1e-5)


def test_a_models_default_prompt_is_used(tmp_path):
    write_bert(tmp_path)
    named = {"prompts": {"a": "diary1 ", "b": "diary2 "}, "default_prompt_name": "b"}
    write_settings(tmp_path, {"config_sentence_transformers.json": named})
    assert encoder_of(tmp_path).recipe.prompt == "diary2 "
    write_settings(tmp_path, {"1_Pooling/config.json": {"include_prompt": False}})
    with pytest.raises(InputError, match="without the prompt"):
        encoder_of(tmp_path)


def test_the_graph_is_built_once_for_each_set_of_weights(tmp_path, monkeypatch):
    builds, build = [], bert.build_graph
    monkeypatch.setattr(bert, "build_graph", lambda *given: builds.append(given) or build(*given))
    fingerprints = []
    for seed, quantise, expected in [(0, True, 1), (0, True, 1), (0, False, 2), (1, True, 3)]:
        network._load.cache_clear()
        write_bert(tmp_path, seed)
        fingerprints.append(encoder_of(tmp_path, quantise=quantise).fingerprint)
        assert len(builds) == expected
    assert fingerprints[0] == fingerprints[1] != fingerprints[3]


@pytest.mark.parametrize(
    "files",
    [
        {"config.json": {"model_type": "mpnet"}},
        {"config.json": {"model_type": "bert", "hidden_act": "relu"}},
        {"config.json": {"model_type": "bert", "position_embedding_type": "alibi"}},
        {"modules.json": [{"type": "sentence_transformers.models.Dense"}]},
    ],
)
def test_another_architecture_is_sent_to_the_extra(files, tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "find_spec", lambda _: None)
    write_bert(tmp_path)
    write_settings(tmp_path, files)
    with pytest.raises(ResourceError, match=r"pip install 'tfr_dist\[sentence-transformers\]'"):
        encoder_of(tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_tokens": 21}, "reads at most 20"),
        ({"max_tokens": 2}, "`max_tokens` must be"),
        ({"pooling": "last"}, "`pooling` must be"),
        ({"prompt": 1}, "`prompt` must be"),
        ({"quantise": "no"}, "`quantise` must be"),
        ({"backend": "torch"}, "`backend` must be"),
        ({"backend": "onnx", "quantise": True}, "`quantise` needs"),
        ({"backend": "onnx"}, "needs tokenizer.json and one of"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message, tmp_path):
    write_bert(tmp_path)
    with pytest.raises(InputError, match=message):
        encoder_of(tmp_path, **settings)

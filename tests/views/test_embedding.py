"""The embedding view, on a tiny model in a folder and on MiniLM by name."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.fixtures.networks import MAX_TOKENS, VOCABULARY, WIDTH, write_network
from tests.fixtures.problems import documents
from tfr_dist import TFR, InputError, load
from tfr_dist.problem.arguments import read_arguments
from tfr_dist.runtime.workspace import open_workspace
from tfr_dist.views.embedding import Embedding, EmbeddingEncoder

TEXT = documents()
UNEVEN = [" ".join(text.split()[: 1 + 5 * row % 14]) for row, text in enumerate(TEXT.Xs)]
POOLS = {
    "mean_tokens": lambda states: states.mean(axis=0),
    "max_tokens": lambda states: states.max(axis=0),
    "cls_token": lambda states: states[0],
}


def stored_rows(folder, block_rows=1000, store=None):
    with open_workspace(store) as workspace:
        data = read_arguments(
            workspace, {"e": Embedding(folder, excerpts=0)}, UNEVEN, TEXT.ys, [*TEXT.Xt, " "], None, None
        )
        assert data.size(1).width == WIDTH
        features, _ = data.vectorise(workspace, block_rows, seed=0)
        return features.views["e"].take(workspace, np.arange(features.layout.size))


def by_hand(table, pooling="mean_tokens"):
    tokens = [[VOCABULARY.index(word) for word in text.split()[:MAX_TOKENS]] for text in UNEVEN + TEXT.Xt]
    rows = np.array([POOLS[pooling](table[ids]) for ids in tokens])
    return np.vstack([rows / np.linalg.norm(rows, axis=1, keepdims=True), np.zeros(WIDTH)])


@pytest.mark.parametrize("block_rows", [12, 1000])
@pytest.mark.parametrize("pooling", POOLS)
def test_rows_are_cut_and_pooled_as_the_model_says(pooling, block_rows, tmp_path, monkeypatch):
    monkeypatch.setattr("tfr_dist.views.parts.DOCUMENTS_PER_TASK", 11)
    table = write_network(tmp_path, pooling=pooling)
    assert_allclose(stored_rows(tmp_path, block_rows), by_hand(table, pooling), atol=1e-6)


def test_a_kept_store_is_not_reused_for_other_weights(tmp_path):
    for seed in (0, 1):
        table = write_network(tmp_path / "net", seed)
        assert_allclose(stored_rows(tmp_path / "net", store=tmp_path / "store"), by_hand(table), atol=1e-6)


def test_a_saved_model_takes_its_own_weights_and_no_others(tmp_path):
    write_network(tmp_path / "net")
    TFR(views={"e": Embedding(tmp_path / "net")}).fit(*TEXT.training).save(tmp_path / "model.tfr")
    model = load(tmp_path / "model.tfr")
    assert_array_equal(model.predict(TEXT.Xt), TEXT.yt)
    write_network(tmp_path / "net", seed=1)
    with pytest.raises(InputError, match="other weights"):
        model.predict(TEXT.Xt)


def test_a_relative_folder_is_found_from_elsewhere_and_after_a_move(tmp_path, monkeypatch):
    write_network(tmp_path / "old/net")
    monkeypatch.chdir(tmp_path / "old")
    encoder = EmbeddingEncoder.of(Embedding("net"))
    monkeypatch.chdir(tmp_path)
    expected = encoder.embed(TEXT.Xt)
    monkeypatch.chdir((tmp_path / "old").rename(tmp_path / "new"))
    assert_array_equal(encoder.embed(TEXT.Xt), expected)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.onnx", "cut short", "does not run as"),
        ("tokenizer.json", "{}", "does not run as"),
        ("1_Pooling/config.json", "[1", "not a JSON object"),
        ("1_Pooling/config.json", '{"pooling_mode_lasttoken": true}', "pools by"),
    ],
)
def test_a_model_that_cannot_be_used_is_explained(name, content, message, tmp_path):
    write_network(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        EmbeddingEncoder.of(Embedding(tmp_path))


@pytest.mark.parametrize(("name", "message"), [("", "needs tokenizer"), ("absent", "not a folder")])
def test_a_folder_without_a_model_is_explained(name, message, tmp_path):
    with pytest.raises(InputError, match=message):
        EmbeddingEncoder.of(Embedding(tmp_path / name))


@pytest.mark.slow
@pytest.mark.parametrize("owner", ["", "sentence-transformers/"])
def test_minilm_by_each_of_its_names(owner, real_encoders):
    encoder = EmbeddingEncoder.of(Embedding(f"{owner}all-MiniLM-L6-v2"))
    assert (encoder.width, encoder.recipe.pooling, encoder.recipe.max_tokens) == (384, "mean", 256)
    texts = ["My parcel never arrived.", "The delivery is missing.", "Owls hunt at night. " * 200]
    parcel, delivery, owls = encoder.embed(texts)
    assert parcel @ delivery > 0.3 + parcel @ owls
    assert_allclose(encoder.embed(texts[:1])[0], parcel, atol=1e-5)

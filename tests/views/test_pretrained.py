"""What a model's folder says about how to run it, and what its fingerprint covers."""

import hashlib
import warnings

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper

from tests.fixtures.commands import attempt, tfr, write_inputs
from tests.fixtures.networks import MAX_TOKENS, WIDTH, move_weights_out, write_network, write_settings
from tests.fixtures.problems import documents
from tfr_dist import TFR, InputError, TFRWarning, load
from tfr_dist.problem.arguments import read_arguments
from tfr_dist.runtime.workspace import open_workspace
from tfr_dist.views.embedding import Embedding, EmbeddingEncoder
from tfr_dist.views.pretrained import Recipe

TEXT = documents()


def encoder_of(folder):
    return EmbeddingEncoder.of(Embedding(folder))


@pytest.mark.parametrize(
    ("own", "stated", "config", "expected"),
    [
        ({"max_seq_length": 256}, 512, {"max_position_embeddings": 512}, 256),
        ({"transformer_task": "feature-extraction"}, 8192, {"max_position_embeddings": 8192}, 8192),
        ({"do_lower_case": False}, 10**30, {"max_position_embeddings": 514, "model_type": "roberta"}, 512),
        ({"do_lower_case": False}, 10**30, {}, 512),
        ({}, 8192, {"max_position_embeddings": 8192}, 512),
        ({}, 512, {"max_position_embeddings": 64}, 64),
    ],
)
def test_the_token_limit(own, stated, config, expected, tmp_path):
    write_network(tmp_path)
    files = {"sentence_bert_config.json": own, "tokenizer_config.json": {"model_max_length": stated}}
    write_settings(tmp_path, files | {"config.json": config})
    assert encoder_of(tmp_path).recipe.max_tokens == expected


@pytest.mark.parametrize(
    ("mode", "expected"), [("mean_sqrt_len_tokens", "mean"), ("cls",) * 2, (["max"], "max")]
)
def test_the_newer_spelling_of_pooling(mode, expected, tmp_path):
    write_network(tmp_path)
    write_settings(tmp_path, {"1_Pooling/config.json": {"pooling_mode": mode}})
    assert encoder_of(tmp_path).recipe.pooling == expected


@pytest.mark.parametrize(("lower", "token"), [(True, 9), (False, 0)])
def test_documents_are_lower_cased_if_the_model_says_so(lower, token, tmp_path):
    table = write_network(tmp_path)
    write_settings(tmp_path, {"sentence_bert_config.json": {"do_lower_case": lower}})
    assert_allclose(
        encoder_of(tmp_path).embed(["GARDEN0"])[0], table[token] / np.linalg.norm(table[token]), atol=1e-6
    )


def test_a_network_may_ask_for_positions(tmp_path):
    table = write_network(tmp_path)
    model = onnx.load(tmp_path / "model.onnx")
    model.graph.input.append(
        helper.make_tensor_value_info("position_ids", TensorProto.INT64, ["rows", "tokens"])
    )
    model.graph.node[0].input[1] = "position_ids"
    onnx.save(model, tmp_path / "model.onnx")
    expected = np.array([table[:3].sum(axis=0), table[0]])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert_allclose(encoder_of(tmp_path).embed(["a b c", "a"]), expected, atol=1e-6)


def test_a_network_that_scales_by_its_batch_gets_one_document_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setenv("TFR_CACHE_SIZE", "0")
    write_network(tmp_path)
    model = onnx.load(tmp_path / "model.onnx")
    model.graph.node[0].output[0] = "exact"
    rounded = ["steps", "scale", "zero"]
    model.graph.node.append(helper.make_node("DynamicQuantizeLinear", ["exact"], rounded))
    model.graph.node.append(helper.make_node("DequantizeLinear", rounded, ["states"]))
    onnx.save(model, tmp_path / "model.onnx")
    encoder = encoder_of(tmp_path)
    assert_array_equal(encoder.embed(TEXT.Xt), [encoder.embed([text])[0] for text in TEXT.Xt])


@pytest.mark.parametrize(("last", "n_warnings"), [("Dense", 1), ("Normalize", 0)])
def test_a_layer_that_is_not_run_is_named(last, n_warnings, tmp_path):
    write_network(tmp_path)
    modules = [{"type": f"sentence_transformers.models.{kind}"} for kind in ("Transformer", "Pooling", last)]
    write_settings(tmp_path, {"modules.json": modules})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TFRWarning)
        encoder_of(tmp_path)
    assert sum(f"not run: {last}" in str(warning.message) for warning in caught) == n_warnings


def test_weights_under_any_name_are_fingerprinted(tmp_path):
    write_network(tmp_path)
    move_weights_out(tmp_path / "model.onnx", "weights.bin")
    encoder = encoder_of(tmp_path)
    (-np.fromfile(tmp_path / "weights.bin", np.float32)).tofile(tmp_path / "weights.bin")
    with pytest.raises(InputError, match="other weights"):
        encoder.verify()
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(InputError, match=r"lacks some of its network's weights: weights\.bin"):
        encoder.verify()


@pytest.mark.parametrize("weights", [None, "model.onnx_data", "weights.bin"])
def test_a_fingerprint_of_format_1_still_holds(weights, tmp_path):
    write_network(tmp_path)
    if weights:
        move_weights_out(tmp_path / "model.onnx", weights)
    paths = [*sorted(tmp_path.glob("model.onnx*")), tmp_path / "tokenizer.json"]
    old = hashlib.sha256(b"".join(hashlib.sha256(path.read_bytes()).digest() for path in paths)).hexdigest()
    saved = EmbeddingEncoder(Embedding(tmp_path), str(tmp_path), old, Recipe("mean", MAX_TOKENS), WIDTH)
    assert_array_equal(saved.embed(TEXT.Xt), encoder_of(tmp_path).embed(TEXT.Xt))
    assert (encoder_of(tmp_path).fingerprint == old) == (weights != "weights.bin")


def test_checkpoints_and_blocks_follow_the_weights(tmp_path):
    def fit(seed, store):
        write_network(tmp_path / "net", seed)
        model = TFR(views={"e": Embedding(tmp_path / "net")}, store=tmp_path / store).fit(*TEXT.training)
        with open_workspace(None) as workspace:
            data = read_arguments(workspace, model.views, *TEXT.training, None, None)
            return model.method_type(**model.get_params()).fingerprint(data), model.decision_function(TEXT.Xt)

    (old_name, old), (name, kept), (fresh_name, fresh) = fit(0, "kept"), fit(1, "kept"), fit(1, "fresh")
    assert old_name != name == fresh_name
    assert_array_equal(kept, fresh)
    assert not np.allclose(old, fresh)


@pytest.mark.parametrize(
    ("name", "files", "prompt"),
    [
        ("e5-folder", {}, "query: "),
        ("multilingual-E5-large", {}, "query: "),
        ("models--intfloat--e5-base-v2/snapshots/f52b", {}, "query: "),
        ("copy", {"README.md": 'Each input text should start with "query: " or "passage: ".'}, "query: "),
        ("multilingual-e5-large-instruct", {}, ""),
        ("base5", {}, ""),
        (
            "other",
            {"config_sentence_transformers.json": '{"prompts": {"Classification": "task: "}}'},
            "task: ",
        ),
    ],
)
def test_a_named_model_gets_its_own_prompt(name, files, prompt, tmp_path):
    write_network(folder := tmp_path / name)
    for file, content in files.items():
        (folder / file).write_text(content)
    assert Embedding(folder).identity().recipe.prompt == prompt


def test_flags_give_the_prompt_and_the_length(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)
    write_network(tmp_path / "e5")
    tfr("fit source.csv target.csv --out run --embed ./e5 --prompt '' --max-tokens 9 --kernels linear")
    recipe = load("run/model.tfr").predictor_.encoders["embedding"].recipe
    assert (recipe.prompt, recipe.max_tokens) == ("", 9)
    assert "need a named encoder" in attempt("fit source.csv target.csv --out no --max-tokens 9").output


@pytest.mark.parametrize("rows", [slice(None), slice(20, 21)], ids=["always", "for one word"])
def test_an_encoder_whose_vectors_are_not_finite_is_named(rows, tmp_path):
    table, model = write_network(tmp_path), onnx.load(tmp_path / "model.onnx")
    table[rows] = np.nan
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(InputError, match=f"{tmp_path.name} gives vectors that are not finite"):
        TFR(views={"meaning": Embedding(tmp_path)}).fit(*TEXT.training)

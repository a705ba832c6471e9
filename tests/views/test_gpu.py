"""The code for a GPU, on PyTorch's CPU device, against the graphs that the processor runs."""

import subprocess
import sys
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file, save_file

from pipelines.tasks import SUITES
from tests.fixtures.cards import fake_cards, fake_cards_in_children, require
from tests.fixtures.networks import VOCABULARY, WIDTH, write_bert, write_network, write_t5
from tests.fixtures.problems import documents
from tfr_dist import TFR, InputError, ResourceError, TFRWarning, load, using_device
from tfr_dist.views.embedding import Embedding
from tfr_dist.views.instructed import Instructed
from tfr_dist.views.network import OnnxNetwork
from tfr_dist.views.pretrained import ENGLISH, LIBRARY

pytestmark = pytest.mark.slow
TEXT = documents()
SIZES = {"hidden_size": WIDTH, "intermediate_size": 20, "vocab_size": len(VOCABULARY)}
# Of every length, in no order. Some are cut short, and one has no token.
TEXTS = [" ".join(VOCABULARY[at : at + 7 * at % 17]) for at in range(1, 30)]
SWEEP = """
tasks = [{name = "one", source = "source.csv", target = "target.csv", test = "target.csv"}]
columns = {embed = "./net", no_words = true}
"""


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    require("torch", "transformers")
    from tfr_dist.views import gpu

    fake_cards(monkeypatch)
    monkeypatch.setattr(gpu, "BATCH_TOKENS", 64)
    return gpu


@pytest.fixture
def bert(tmp_path):
    write_bert(tmp_path / "net", **SIZES)
    return Embedding(tmp_path / "net")


def on_both(view, texts=TEXTS):
    """The processor's rows, the card's, and the network that made the latter."""
    with using_device("cpu"):
        network = view.identity().network()
        expected = network.run(texts)
    return expected, network.run(texts), network.loaded()


def batches_of(running, before=lambda shape: None):
    shapes = []

    def note(_, inputs):
        before(inputs[0].shape)
        shapes.append(tuple(inputs[0].shape))

    running.model.register_forward_pre_hook(note)
    return shapes


@pytest.mark.parametrize(
    ("pooling", "config"),
    [("mean", {}), ("cls", {"prefix": "bert."}), ("max", {}), ("mean", {"model_type": "xlm-roberta"})],
)
def test_padded_batches_in_half_precision_give_the_graph_s_vectors(pooling, config, tmp_path):
    write_bert(tmp_path, **SIZES, **config)
    expected, rows, running = on_both(Embedding(tmp_path, pooling=pooling, quantise=False))
    assert str(running.model.dtype) == "torch.float16"
    assert_allclose(rows, expected, atol=3e-3)


def test_batches_are_sorted_and_full(bert):
    network = bert.identity().network()
    shapes = batches_of(network.loaded())
    network.run(["café1 " * 2] * 40 + ["café1 " * 8] * 8)
    assert shapes == [(8, 8), (32, 2), (8, 2)]


def test_t5_runs_where_float16_would_overflow(tmp_path):
    write_t5(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    weights["encoder.block.0.layer.1.DenseReluDense.wo.weight"] *= 2e5
    bias = "{}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
    weights[bias.format("decoder")] = weights[bias.format("encoder")].copy()  # the graph has no use for it
    save_file(weights, tmp_path / "model.safetensors")
    expected, rows, _ = on_both(Instructed(tmp_path, quantise=False), TEXTS[:16])
    assert_allclose(rows, expected, atol=0.02)


def test_a_bert_that_overflows_goes_on_in_full_precision(tmp_path):
    weights = write_bert(tmp_path, **SIZES)
    for name in ("intermediate", "output"):
        weights[f"encoder.layer.0.{name}.dense.weight"] *= 1000
    save_file(weights, tmp_path / "model.safetensors")
    expected, rows, running = on_both(Embedding(tmp_path, quantise=False))
    assert str(running.model.dtype) == "torch.float32"
    assert_allclose(rows, expected, atol=3e-3)


def test_a_missing_weight_is_not_made_up(tmp_path):
    weights = write_bert(tmp_path, **SIZES)
    del weights["encoder.layer.1.output.dense.weight"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"encoder\.layer\.1\.output\.dense\.weight"):
        Embedding(tmp_path).identity()


def test_batches_are_halved_until_they_fit_and_then_memory_is_named(bert):
    import torch

    def allocate(shape):
        if shape.numel() > room:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB. GPU 0 has little")

    network, room = bert.identity().network(), 20
    expected, shapes = network.run(TEXTS), batches_of(network.loaded(), allocate)
    assert_allclose(network.run(TEXTS), expected, atol=2e-3)
    assert max(rows for rows, _ in shapes) > 1
    room = 5
    with pytest.raises(ResourceError, match=r"The GPU is out of memory \(.*2 GiB\)"):
        network.run(TEXTS)


def test_a_model_too_large_for_the_card_is_not_blamed_on_its_files(bert, monkeypatch):
    def fail(*_):
        raise RuntimeError("CUDA error: out of memory\nCUDA kernel errors might be reported later")

    monkeypatch.setattr("transformers.BertModel.to", fail)
    with pytest.raises(ResourceError, match="The GPU is out of memory"):
        bert.identity()


def test_the_cache_keeps_the_devices_apart(bert):
    expected, rows, _ = on_both(bert)
    network = bert.identity().network()
    assert not np.array_equal(rows, expected)
    assert_array_equal(network.embed(TEXTS), rows)
    with using_device("cpu"):
        assert_array_equal(network.embed(TEXTS), expected)


@pytest.mark.parametrize(("fits", "predicts"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_model_from_one_device_predicts_on_the_other(fits, predicts, bert, tmp_path):
    with using_device(fits):
        model = TFR(views={"e": bert}).fit(*TEXT.training)
        model.save(tmp_path / "model.tfr")
        expected = model.predict_proba(TEXT.Xt)
    with using_device(predicts):
        found = load(tmp_path / "model.tfr").predict_proba(TEXT.Xt)
    assert 0 < np.abs(found - expected).max() < 0.02


def test_a_card_s_tasks_are_large(bert, tmp_path, monkeypatch):
    monkeypatch.setattr("tfr_dist.views.parts.DOCUMENTS_PER_TASK", 7)
    counts = {}
    for device in ("cuda", "cpu"):
        with using_device(device):
            TFR(views={"e": bert}, store=tmp_path / device).fit(*TEXT.training)
        counts[device] = len(list((tmp_path / device).glob("embeddings/**/part-*")))
    assert counts["cuda"] == 2 < counts["cpu"]


def test_a_model_s_own_onnx_network_stays_on_the_processor(tmp_path):
    write_network(tmp_path)
    with using_device("cuda"), pytest.warns(TFRWarning, match="own ONNX network, and so on the processor"):
        encoder = Embedding(tmp_path).identity()
    assert not encoder.suits_gpu
    assert isinstance(encoder.network().loaded(), OnnxNetwork)


@pytest.mark.parametrize(
    ("command", "written"),
    [
        ("fit source.csv target.csv --embed ./net --no-words --out run", "run/predictions.csv"),
        ("predict model.tfr target.csv --out out.csv", "out.csv"),
        # Its test rows are embedded on a processor, by a graph that is built from the card's parcel.
        ("sweep sweep.toml --out run", "run/chosen/one/test-predictions.csv"),
    ],
)
def test_only_one_local_worker_touches_the_card(command, written, bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": TEXT.Xs, "label": TEXT.ys}).to_csv("source.csv", index=False)
    pd.DataFrame({"text": TEXT.Xt}).to_csv("target.csv", index=False)
    (tmp_path / "sweep.toml").write_text(SWEEP)
    with using_device("cpu"):
        TFR(views={"e": bert}).fit(*TEXT.training).save("model.tfr")
    monkeypatch.setenv("TFR_CACHE_SIZE", "0")
    users = fake_cards_in_children(monkeypatch, tmp_path / "site", "3,-1")  # CUDA stops at the -1
    subprocess.run([sys.executable, "-m", "tfr_dist", *command.split(), "--workers", "2"], check=True)
    assert pd.read_csv(written)["prediction"].tolist() == TEXT.yt.tolist()
    assert users("torch") == users("transformers") == ["3"]


def test_the_library_runs_in_half_precision(real_encoders):
    require("sentence_transformers")
    expected, rows, running = on_both(Embedding(ENGLISH, backend=LIBRARY), TEXTS[:3])
    assert str(running.model[0].auto_model.dtype) == "torch.float16"
    assert 0 < np.abs(rows - expected).max() < 2e-3


def test_the_real_encoder_agrees_with_its_graph(real_encoders, data_dir, gpu, monkeypatch):
    monkeypatch.setattr(gpu, "BATCH_TOKENS", 512)
    (task,) = islice(SUITES["work"](), 1)
    view, target = Embedding(ENGLISH, backend="bert"), list(task.target[:60])
    with using_device("cpu"):
        model = TFR(views={"e": view}).fit(list(task.source[:300]), task.source_labels[:300], target)
        expected, labels = view.identity().embed(target), model.predict(target)
    rows, middle = view.identity().embed(target), expected.mean(axis=0)
    assert 0.995 < (rows * expected).sum(axis=1).min() < 0.99999
    # The cosines of any two of its vectors are high, so the shift is compared with their spread.
    assert (
        np.linalg.norm(rows.mean(axis=0) - middle) < 0.05 * np.linalg.norm(expected - middle, axis=1).mean()
    )
    assert len(set(labels)) > 3
    assert np.mean(model.predict(target) == labels) >= 0.9

"""Models by name, from a hub that moves on, refuses and fails."""

import builtins
import os
import shutil
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import pandas as pd
import pytest
from click.testing import CliRunner
from huggingface_hub import constants
from numpy.testing import assert_array_equal

from tests.fixtures.hub import new_process
from tests.fixtures.networks import MAX_TOKENS, move_weights_out, write_bert, write_network, write_settings
from tests.fixtures.problems import documents
from tfr_dist import TFR, InputError, ResourceError, TFRWarning, load
from tfr_dist.cli import main
from tfr_dist.views import network, pretrained
from tfr_dist.views.embedding import Embedding, EmbeddingEncoder
from tfr_dist.views.hub import HubError, HubUnreachableError
from tfr_dist.views.pretrained import Recipe

TEXT = documents()
FIRST_TOKEN = Recipe("cls", MAX_TOKENS)


def new_machine():
    shutil.rmtree(constants.HF_HUB_CACHE)
    new_process()


@pytest.fixture
def net(tmp_path):
    write_network(tmp_path / "net", pooling="cls_token")
    return tmp_path / "net"


def encoder_of(name, **settings):
    return EmbeddingEncoder.of(Embedding(name, **settings))


@pytest.mark.parametrize("failing", ["1_Pooling", "sentence_bert_config", "/api/"])
def test_an_outage_is_not_taken_for_a_missing_file(failing, hub, net):
    hub.publish("acme/net", net)
    hub.faults[failing] = (503,)
    with pytest.raises(HubUnreachableError, match="HTTP 503"):
        encoder_of("acme/net")
    hub.faults.clear()
    assert encoder_of("acme/net").recipe == FIRST_TOKEN


def test_a_hub_that_never_answers_is_given_up(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.2)
    hub.faults["/"] = None
    with pytest.raises(HubUnreachableError, match="cannot be reached"):
        encoder_of("net")
    assert len(hub.requests) <= 2


@pytest.mark.slow
@pytest.mark.parametrize("hiccups", [[(429,)], [(503,), (500,), (429,)], [None]], ids=str)
def test_a_fault_that_passes_costs_a_default_fit_nothing(hiccups, hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1 if None in hiccups else 60)
    write_bert(tmp_path / "bert", max_position_embeddings=128)
    hub.publish(pretrained.ENGLISH, tmp_path / "bert")
    hub.hiccups += hiccups
    assert "embedding" in TFR().fit(*TEXT.training, report=False).views_
    assert hub.pauses == [1, 2, 4][: len(hiccups)]


@pytest.mark.parametrize(("asked", "pause"), [("30", 30), ("86400", 60), ("Fri, 1 Jan 2027 00:00:00 GMT", 1)])
def test_a_rate_limit_sets_the_pause(asked, pause, hub, net):
    hub.publish("acme/net", net)
    hub.hiccups, hub.retry_after = [(429,)], asked
    assert encoder_of("acme/net").recipe == FIRST_TOKEN
    assert hub.pauses == [pause]


@pytest.mark.parametrize("fault", [(429,), (403,)], ids=str)
def test_a_fault_that_lasts_stops_a_default_fit(fault, hub):
    hub.faults["/"] = fault
    with pytest.raises(HubError, match=rf"HTTP {fault[0]}.*`embed=False`"):
        TFR().fit(*TEXT.training)
    assert len(hub.requests) == (4 if fault == (429,) else 1)


def test_offline_the_advice_names_the_missing_file_and_no_folder_with_a_token(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(
        HubUnreachableError, match=r"lacks tokenizer.json .*/huggingface/hub/models--acme--net "
    ):
        encoder_of("acme/net")
    assert not hub.pauses


@pytest.mark.parametrize("name", [pretrained.ENGLISH, "acme/bert"])
def test_a_whole_download_serves_offline(name, hub, tmp_path, monkeypatch):
    write_bert(tmp_path / "bert")
    if name == pretrained.ENGLISH:  # with every file that the real one has, it needs no list of them
        write_settings(tmp_path / "bert", {"modules.json": []})
    commit = hub.publish(name, tmp_path / "bert")
    snapshot = Path(huggingface_hub.snapshot_download(name, endpoint=hub.url))
    if name == pretrained.ENGLISH:
        shutil.rmtree(snapshot.parents[1] / "trees")
    new_process()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert encoder_of(name, backend="bert").revision == commit


@pytest.mark.parametrize("name", ["acme/net", "sentence-transformers/net"])
def test_a_model_fetched_once_needs_no_hub(name, hub, net, monkeypatch):
    hub.publish(name, net)
    online = encoder_of(name)
    new_process()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert encoder_of(name) == online
    assert online.recipe == FIRST_TOKEN


@pytest.mark.parametrize("has_list", [True, False])
def test_a_half_fetched_model_is_refused_offline_and_completed_online(has_list, hub, net, monkeypatch):
    hub.publish("acme/net", net)
    snapshot = Path(huggingface_hub.snapshot_download("acme/net", endpoint=hub.url, ignore_patterns="1_*"))
    if not has_list:
        shutil.rmtree(snapshot.parents[1] / "trees")
    new_process()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(HubUnreachableError, match="lacks" + " 1_Pooling" * has_list):
        encoder_of("acme/net")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    assert encoder_of("acme/net").recipe == FIRST_TOKEN


def test_a_name_without_an_owner_is_one_of_sentence_transformers(hub, net):
    hub.publish("sentence-transformers/net", net)
    assert encoder_of("net").origin == "sentence-transformers/net"
    assert all("sentence-transformers/net" in path for path in hub.requests)


def test_a_network_that_does_not_say_how_it_pools_is_warned_of_and_keeps_a_saved_recipe(hub, net):
    expected = encoder_of(net).embed(TEXT.Xt)
    shutil.rmtree(net / "1_Pooling")
    hub.publish("acme/net", net)
    with pytest.warns(TFRWarning, match="does not say how it pools"):
        encoder = encoder_of("acme/net")
    assert encoder.recipe.pooling == "mean"
    assert_array_equal(replace(encoder, view=Embedding("net"), recipe=FIRST_TOKEN).embed(TEXT.Xt), expected)


@pytest.mark.parametrize("fault", [(403, "GatedRepo"), (401, "GatedRepo"), (403,)])
def test_a_gated_model_says_so(fault, hub, net):
    hub.publish("acme/net", net)
    hub.faults["/resolve/"] = fault
    with pytest.raises(HubError, match="gated or private, ask for access"):
        encoder_of("acme/net")


def test_a_refusal_is_no_outage_once_some_files_are_here(hub, net):
    commit = hub.publish("acme/net", net)
    huggingface_hub.hf_hub_download("acme/net", "tokenizer.json", endpoint=hub.url)
    hub.faults["acme/net"] = (403,)
    with pytest.raises(HubError, match="refuses access"):
        encoder_of("acme/net", revision=commit)
    assert not hub.pauses


def test_a_saved_model_needs_its_files_offline_but_not_their_list(hub, net, monkeypatch):
    monkeypatch.setattr(pretrained, "has_library", lambda: True)
    (net / "modules.json").write_text("[]")
    commit, encoder = hub.publish("acme/net", net), encoder_of("acme/net")
    files = pretrained.find_files("acme/net", commit, pretrained.LIBRARY)
    recipe = replace(encoder.recipe, backend=pretrained.LIBRARY)
    saved = replace(encoder, recipe=recipe, fingerprint=files.fingerprint())
    shutil.rmtree(files.folder.parents[1] / "trees")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    new_process()
    assert saved.network().fingerprint == files.fingerprint()
    (files.folder / "1_Pooling/config.json").unlink()
    new_process()
    with pytest.raises(HubUnreachableError):
        replace(saved).network()


@pytest.mark.parametrize("name", ["acme/absent", "no such name"])
def test_a_wrong_name_is_no_outage(name, hub):
    with pytest.raises(HubError, match="Hugging Face has no"):
        encoder_of(name)


def test_a_saved_model_fetches_its_own_commit_on_another_machine(hub, net, tmp_path):
    first = hub.publish("acme/net", net)
    model = TFR(views={"e": Embedding("acme/net")}).fit(*TEXT.training)
    model.save(tmp_path / "model.tfr")
    expected = model.predict_proba(TEXT.Xt)
    write_network(net, seed=1)
    second = hub.publish("acme/net", net)
    new_machine()
    assert_array_equal(load(tmp_path / "model.tfr", embed="acme/net").predict_proba(TEXT.Xt), expected)
    assert encoder_of("acme/net").revision == second
    named = encoder_of("acme/net", revision=first)
    assert (named.revision, named.fingerprint) == (first, model.predictor_.encoders["e"].fingerprint)
    with pytest.raises(HubError, match="at the revision v9"):
        encoder_of("acme/net", revision="v9")
    with pytest.raises(InputError, match="is a folder"):
        encoder_of(net, revision=first)


def test_a_model_file_alone_has_no_strange_network_fetched(hub, net, tmp_path, monkeypatch):
    def predict(out, *flags):
        return CliRunner().invoke(main, ["predict", "model.tfr", "new.csv", "--out", out, *flags])

    monkeypatch.chdir(tmp_path)
    hub.publish("acme/net", net)
    TFR(views={"e": Embedding("acme/net")}).fit(*TEXT.training).save("model.tfr")
    pd.DataFrame({"text": TEXT.Xt}).to_csv("new.csv", index=False)
    new_machine()
    write_network(net, seed=1)
    hub.publish("acme/net", net)
    encoder_of("acme/net")  # another commit of it does not count
    hub.requests.clear()
    with pytest.raises(InputError, match="embed='acme/net'"):
        load("model.tfr").predict(TEXT.Xt)
    assert "--embed acme/net" in predict("out.csv").stderr
    assert "reads with acme/net" in predict("out.csv", "--embed", "acme/other").stderr
    assert not hub.requests
    assert predict("out.csv", "--embed", "acme/net").exit_code == 0
    new_process()
    assert predict("again.csv").exit_code == 0
    assert pd.read_csv("again.csv").prediction.tolist() == TEXT.yt.tolist()


def test_a_default_encoder_is_fetched_unasked_but_no_graph_under_its_name(hub, net, tmp_path):
    write_bert(tmp_path / "bert", max_position_embeddings=128)
    shutil.copy(net / "model.onnx", tmp_path / "bert")
    hub.publish(pretrained.ENGLISH, tmp_path / "bert")
    default, graph = (encoder_of(pretrained.ENGLISH, backend=own) for own in ("bert", "onnx"))
    new_machine()
    with pytest.raises(InputError, match="name it once"):
        graph.verify()
    assert default.embed(TEXT.Xt).any()


def test_the_runtime_starts_without_telemetry(net, monkeypatch):
    seen, real = [], builtins.__import__

    def spy(name, *arguments, **options):
        if name == "onnxruntime":
            seen.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
        return real(name, *arguments, **options)

    encoder_of(net)  # so that the library is not first imported without the variable
    network._load.cache_clear()
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setattr(builtins, "__import__", spy)
    encoder_of(net)
    assert set(seen) == {"1"}


@pytest.mark.parametrize("name", ["model.onnx_data", "weights.bin"])
def test_weights_beside_the_network_are_fetched(name, hub, net):
    expected = encoder_of(net).embed(TEXT.Xt)
    (net / "onnx").mkdir()
    move_weights_out((net / "model.onnx").rename(net / "onnx/model.onnx"), name)
    hub.publish("acme/net", net)
    assert_array_equal(encoder_of("acme/net").embed(TEXT.Xt), expected)


def test_a_known_model_gets_its_prompt_and_length_on_every_backend(hub, net, tmp_path):
    write_bert(tmp_path / "bert")
    hub.publish(pretrained.ENGLISH, tmp_path / "bert")
    built = Recipe("mean", 128, prompt="query: ", backend="bert", quantise=True)
    assert encoder_of(pretrained.ENGLISH).recipe == built
    assert encoder_of(pretrained.ENGLISH, prompt="", max_tokens=9).recipe == replace(
        built, prompt="", max_tokens=9
    )
    shutil.copy(net / "model.onnx", tmp_path / "bert")
    hub.publish(pretrained.ENGLISH, tmp_path / "bert")
    new_machine()
    assert encoder_of(pretrained.ENGLISH).recipe == Recipe("mean", 128, prompt="query: ")
    assert encoder_of(pretrained.ENGLISH, backend="bert").recipe == built


def test_a_built_model_fetched_once_needs_no_hub(hub, tmp_path, monkeypatch):
    write_bert(tmp_path / "bert")
    hub.publish("sentence-transformers/bert", tmp_path / "bert")
    online = encoder_of("bert")
    new_process()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert encoder_of("bert") == online


def test_weights_that_cannot_run_are_not_fetched(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "find_spec", lambda _: None)
    write_bert(tmp_path / "t5", model_type="t5")
    hub.publish("acme/t5", tmp_path / "t5")
    with pytest.raises(ResourceError, match=r"tfr_dist\[sentence-transformers\]"):
        encoder_of("acme/t5")
    assert not [path for path in hub.requests if "safetensors" in path]


def test_a_model_that_cannot_be_stored_says_so(hub, net, monkeypatch):
    hub.publish("acme/net", net)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(net / "model.onnx/hub"))
    with pytest.raises(HubError, match="HF_HOME"):
        encoder_of("acme/net")

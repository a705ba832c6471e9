"""A worker with no hub, no model and no cache gives the driver's answers."""

import dask.dataframe as dd
import pandas as pd
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from tests.fixtures.networks import move_weights_out, write_bert, write_network
from tests.fixtures.problems import documents
from tfr_dist import TFR, load, sweep
from tfr_dist.cli import main
from tfr_dist.runtime.workspace import open_workspace
from tfr_dist.views import Embedding

pytestmark = pytest.mark.slow
TEXT = documents()


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    alone = {
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_CACHE": str(tmp_path_factory.mktemp("none")),
        "TFR_CACHE_SIZE": "0",
    }
    with LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None, env=alone
    ) as cluster:
        yield cluster.scheduler_address


def publish(hub, folder, seed, kind="bert"):
    """Each test has its own seed, so that the worker cannot have kept the network from another."""
    if kind == "bert":
        write_bert(folder, seed)
    else:
        write_network(folder, seed)
        move_weights_out(folder / "model.onnx", "weights.bin")
    hub.publish("acme/net", folder)
    return {"e": Embedding("acme/net")}


@pytest.mark.parametrize("kind", ["bert", "onnx"])
def test_a_fit_sends_the_network_through_the_store(kind, hub, scheduler, tmp_path):
    views = publish(hub, tmp_path / "net", 1, kind)
    with Client(scheduler):
        model = TFR(views=views).fit(*TEXT.training)
    assert_allclose(
        model.predict_proba(TEXT.Xt), TFR(views=views).fit(*TEXT.training).predict_proba(TEXT.Xt), atol=1e-5
    )


def test_a_damaged_network_in_the_store_is_sent_again(hub, scheduler, tmp_path):
    view = publish(hub, tmp_path / "net", 2)["e"]
    with Client(scheduler):
        with open_workspace(tmp_path / "store") as workspace:
            view.portable(workspace)
        (chunk,) = (tmp_path / "store/networks").glob("*/parcel/c.0")
        chunk.write_bytes(chunk.read_bytes()[::-1])
        assert_array_equal(
            TFR(views={"e": view}, store=tmp_path / "store").fit(*TEXT.training).transduction_, TEXT.yt
        )


def test_predict_sends_it_with_the_model(hub, scheduler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tfr_dist.cli.jobs.start_importing", lambda _: None)
    TFR(views=publish(hub, tmp_path / "net", 3)).fit(*TEXT.training).save("model.tfr")
    pd.DataFrame({"text": TEXT.Xt}).to_csv("new.csv", index=False)
    result = CliRunner().invoke(
        main, ["predict", "model.tfr", "new.csv", "--out", "out.csv", "--scheduler", scheduler]
    )
    assert result.exit_code == 0, result.output
    assert pd.read_csv("out.csv").iloc[:, 1].tolist() == TEXT.yt.tolist()


def test_a_lazy_prediction_takes_it_along(hub, scheduler, tmp_path):
    model = TFR(views=publish(hub, tmp_path / "net", 4)).fit(*TEXT.training)
    with Client(scheduler):
        lazy = model.predict_proba(dd.from_pandas(pd.DataFrame({"text": TEXT.Xt}), 2)).compute()
    assert_allclose(lazy, model.predict_proba(TEXT.Xt), atol=1e-6)


def test_a_sweeps_trials_read_it_from_the_store(hub, scheduler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    publish(hub, tmp_path / "net", 5)
    pd.DataFrame({"text": TEXT.Xs, "label": TEXT.ys}).to_csv("source.csv", index=False)
    pd.DataFrame({"text": TEXT.Xt}).to_csv("target.csv", index=False)
    task = {"name": "one", "source": "source.csv", "target": "target.csv", "test": "target.csv"}
    with Client(scheduler):
        sweep({"tasks": [task], "columns": {"embed": "acme/net", "no_words": True}}, "run")
    (saved,) = tmp_path.glob("run/*/one/model.tfr")
    assert_array_equal(load(saved).predict(TEXT.Xt), TEXT.yt)


def test_the_best_quality_and_a_table_s_columns_need_nothing_on_a_worker(scheduler):
    source, target = (
        pd.DataFrame({"text": own, "plan": [text[0] for text in own], "paid": list(map(len, own))})
        for own in (TEXT.Xs, TEXT.Xt)
    )
    model = TFR(quality="best", category="plan", number="paid")
    alone = model.fit(source, TEXT.ys, target).target_proba_
    with Client(scheduler):
        assert_allclose(model.fit(source, TEXT.ys, target).target_proba_, alone, atol=1e-3)
        assert_array_equal(model.predict(dd.from_pandas(target, 2)).compute(), TEXT.yt)

"""Choosing the device, and sending an encoder's tasks to the cards. None of this needs PyTorch."""

import os
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster, Worker, get_worker

from tests.fixtures.cards import fake_cards
from tfr_dist import InputError, ResourceError, TFRWarning, using_device
from tfr_dist.cli import main
from tfr_dist.errors import ClusterError
from tfr_dist.runtime import devices, executors, watch
from tfr_dist.runtime.cluster import connect
from tfr_dist.runtime.executors import Cluster, Threads
from tfr_dist.runtime.workspace import BlockSpec, open_workspace

SOURCE = "text,label\nrefund me,bill\nwrong invoice,bill\nlate parcel,post\nlost parcel,post\n"


@pytest.fixture(autouse=True)
def no_choice(monkeypatch):
    monkeypatch.delenv(devices.SETTING)


def test_a_block_overrides_the_variable_and_restores_it(monkeypatch):
    with using_device("cpu"):
        assert devices.requested_device() == "cpu"
    assert devices.requested_device() == "auto"
    monkeypatch.setenv("TFR_DEVICE", "cuda")
    with pytest.raises(KeyError), using_device("cpu"):
        raise KeyError
    assert devices.requested_device() == "cuda"


def test_an_unknown_device_is_refused(monkeypatch):
    with pytest.raises(InputError, match="auto, cpu, cuda, not 'gpu'"), using_device("gpu"):
        pass
    monkeypatch.setenv("TFR_DEVICE", "0")
    with pytest.raises(InputError, match="TFR_DEVICE must be"):
        devices.requested_device()


@pytest.mark.parametrize(
    ("visible", "device", "cards"),
    [(None, "auto", ["0", "1"]), ("5,GPU-3a,-1,2", "cuda", ["5", "GPU-3a"]), (None, "cpu", [])],
)
def test_cards_keep_the_names_that_a_batch_queue_gave_them(visible, device, cards, monkeypatch):
    fake_cards(monkeypatch, 2)
    if visible:
        monkeypatch.setenv(devices.VISIBLE, visible)
    with using_device(device):
        assert devices.local_cards() == cards


@pytest.mark.parametrize(("status", "expected"), [(0, 3), (100, 0)])
def test_the_driver_is_asked_for_its_cards(status, expected, monkeypatch):
    def count(reference):
        reference._obj.value = 3
        return 0

    driver = SimpleNamespace(cuInit=lambda _: status, cuDeviceGetCount=count)
    monkeypatch.setattr(devices.ctypes, "CDLL", lambda _: driver)
    assert devices.count_cards.__wrapped__() == expected


def test_a_pytorch_is_judged_without_importing_it(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "find_spec", lambda _: None)
    assert "tfr_dist[gpu]" in devices.missing_software()
    monkeypatch.setattr(devices, "find_spec", lambda _: SimpleNamespace(origin=tmp_path / "__init__.py"))
    (tmp_path / "version.py").write_text("cuda = None")
    assert "built without CUDA" in devices.missing_software()
    (tmp_path / "version.py").write_text("cuda = '12.8'")
    assert devices.missing_software() is None


def test_a_card_that_fails_its_trial_is_left_alone_or_refused(monkeypatch):
    def ones(*_, **__):
        raise RuntimeError("The NVIDIA driver is too old.\nFor debugging consider this")

    fake_cards(monkeypatch)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(ones=ones))
    with pytest.warns(TFRWarning, match=r"on the processor.*\(The NVIDIA driver is too old\)"):
        assert Threads(2).for_encoder() == Threads(2)
    with using_device("cuda"), pytest.raises(ResourceError, match="too old"):
        Threads(2).for_encoder()


@pytest.mark.parametrize(
    "command",
    ["fit s.csv s.csv", "fit s.csv s.csv --workers 2", "mkl s.csv", "predict m s.csv", "transform m s.csv"],
)
def test_cuda_without_a_card_says_what_to_install_and_writes_nothing(command, tmp_path, monkeypatch):
    fake_cards(monkeypatch, 0)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tfr_dist.cli.jobs.start_importing", lambda _: None)
    (tmp_path / "s.csv").write_text(SOURCE)
    result = CliRunner().invoke(main, [*command.split(), "--out", "out.csv", "--device", "cuda"])
    assert result.exit_code == 1
    assert "--device cuda cannot be met" in result.output
    assert "tfr_dist[gpu]" in result.output
    assert os.listdir() == ["s.csv"]


@pytest.mark.slow
def test_without_a_card_pytorch_is_never_imported():
    script = (
        "import sys; from tfr_dist import TFR; texts = ['refund me', 'refund it', 'late post', 'lost post'];"
        "TFR(n_neighbors=1).fit(texts, [0, 0, 1, 1], ['refund', 'post']);"
        "sys.exit('torch' in sys.modules or 'onnxruntime' not in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {devices.VISIBLE: ""})


def works():
    return None


def lacks_pytorch():
    return "PyTorch is missing."


def place(*_):
    time.sleep(0.01)  # so that the idle worker would take some
    return get_worker().name, devices.owns_card()


def place_as_block(store):
    name, owns_card = place()
    return {"place": np.array([name == "card", owns_card])}


@pytest.fixture
def cluster(monkeypatch):
    """In this process: a plain worker, and one that declares a GPU."""
    monkeypatch.setattr(executors, "card_fault", works)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, memory_limit=0, **options) as own:
        spec = {**own.new_spec["options"], "resources": {"GPU": 1}}
        own.worker_spec["card"] = {"cls": Worker, "options": spec}
        own.scale(2)
        with Client(own) as client:
            client.wait_for_workers(2)
            yield client


def remove_card(client):
    client.sync(client.cluster.workers["card"].close)


def test_only_an_encoder_s_tasks_get_the_card(cluster):
    with open_workspace(None) as workspace:
        embedding, blocks = workspace.for_encoder(), [BlockSpec(f"b{at}", place_as_block) for at in range(8)]
        assert set(embedding.map(None, [place] * 8, "shared")) == {("card", True)}
        assert set(embedding.executor.stream(place, None, range(8))) == {("card", True)}
        assert all(own["place"].all() for own in embedding.build(None, blocks, ["place"]))
        assert set(workspace.map(None, [place] * 16)) == {("card", False), (0, False)}


def test_a_driver_with_workers_leaves_its_own_card_alone(cluster, monkeypatch):
    fake_cards(monkeypatch)
    monkeypatch.setattr(devices, "card_fault", works)
    assert not devices.owns_card()


def test_without_workers_one_thread_feeds_the_card(monkeypatch):
    fake_cards(monkeypatch)
    monkeypatch.setattr(devices, "card_fault", works)
    assert Threads(4).for_encoder() == Threads(1, cards=1)


def test_cpu_uses_every_worker_and_no_card(cluster):
    with using_device("cpu"), open_workspace(None) as workspace:
        assert set(workspace.for_encoder().map(None, [place] * 16)) == {("card", False), (0, False)}


def test_a_cluster_without_cards_serves_auto_and_refuses_cuda(cluster):
    remove_card(cluster)
    assert list(Cluster(cluster).for_encoder().stream(place, None, [1])) == [(0, False)]
    with using_device("cuda"), pytest.raises(ResourceError, match="Dask resource GPU=1"):
        Cluster(cluster).check(None)


def test_a_worker_that_cannot_use_its_card_is_named(cluster, monkeypatch):
    monkeypatch.setattr(executors, "card_fault", lacks_pytorch)
    with pytest.warns(TFRWarning, match="On the worker tcp://127.0.0.1:.*PyTorch is missing"):
        assert not Cluster(cluster).for_encoder().cards
    with using_device("cuda"), pytest.raises(ResourceError, match="PyTorch is missing"):
        Cluster(cluster).check(None)


def test_the_wait_for_a_lost_card_ends(cluster, monkeypatch):
    monkeypatch.setattr(watch, "LOOK_SECONDS", 0.02)
    monkeypatch.setenv("TFR_CLUSTER_WAIT", "0.1s")
    embedding = Cluster(cluster).for_encoder()
    remove_card(cluster)
    with pytest.raises(ClusterError, match="No worker with a GPU is left"):
        list(embedding.stream(place, None, [1]))


@pytest.mark.slow
def test_local_workers_get_a_card_each_and_the_rest_none(monkeypatch):
    def own(dask_worker):
        return dask_worker.name, os.environ["CUDA_VISIBLE_DEVICES"], dask_worker.state.total_resources

    fake_cards(monkeypatch, 2)
    monkeypatch.setenv(devices.VISIBLE, "4,7")
    with connect(None, 3) as client:
        assert sorted(client.run(own).values()) == [(0, "4", {"GPU": 1}), (1, "7", {"GPU": 1}), (2, "", {})]
    assert os.environ[devices.VISIBLE] == "4,7"

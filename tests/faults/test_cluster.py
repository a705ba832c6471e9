"""A cluster that loses its workers or its scheduler, or that has another Python."""

import gc
import logging
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Timer

import dask
import pytest
from distributed import Client, Event, LocalCluster, Status, versions

from tests.faults.dask_processes import started_cluster
from tests.faults.pausing import paused_at
from tests.runs.harness import (
    PATIENCE_SECONDS,
    assert_same_predictions,
    descendant,
    execute,
    fit_flags,
    fit_job,
    has_ended,
    tfr,
    wait_for,
)
from tfr_dist import InputError
from tfr_dist.errors import ClusterError
from tfr_dist.runs.folder import RunFolder
from tfr_dist.runtime import watch
from tfr_dist.runtime.executors import Cluster
from tfr_dist.runtime.progress import Progress, listening
from tfr_dist.runtime.workspace import as_task

STAGE = "Computing kernel blocks"
CALLS = {
    "compute": lambda executor: executor.compute([task := as_task(int)], [task], lambda: None),
    "stream": lambda executor: list(executor.stream(max, 1, [2])),
    "spread": lambda executor: list(executor.spread({"one": int})),
    "fetch": lambda executor: executor.fetch(executor.hold([(int,), (float,)])),
}


@pytest.fixture
def local(monkeypatch):
    """In this process, and watched closely."""
    monkeypatch.setattr(watch, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(watch, "SILENT_LOOKS", 10**6)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=0, processes=False, memory_limit=0, scheduler_kwargs={"dashboard": False}, **options
    ) as cluster:
        yield cluster


def resize(cluster, workers):
    cluster.scale(workers)
    wait_for(lambda: len(cluster.scheduler.workers) == len(cluster.workers) == workers)


class Told(Progress):
    def __init__(self, then=lambda: None):
        self.notices, self.then = [], then

    def notice(self, trouble):
        self.notices.append(trouble)
        if trouble:
            self.then()


@pytest.mark.parametrize("call", CALLS)
def test_every_kind_of_wait_ends_without_workers(local, call, monkeypatch):
    monkeypatch.setenv("TFR_CLUSTER_WAIT", "0.1s")
    with Client(local) as client, listening(Told()) as told, pytest.raises(ClusterError, match="No worker"):
        CALLS[call](Cluster(client))
    assert told.notices == ["No worker is left. The run ends if that lasts 0.1 seconds."]


@pytest.mark.parametrize("call", CALLS)
def test_a_wait_that_is_given_up_leaves_no_traceback_in_the_log(local, call, monkeypatch, caplog):
    monkeypatch.setenv("TFR_CLUSTER_WAIT", "0.1s")
    with Client(local) as client, pytest.raises(ClusterError, match="No worker"):
        CALLS[call](Cluster(client))
    gc.collect()  # asyncio reports a task that nobody awaited when it is collected
    logging.getLogger("asyncio").error("Another task failed", exc_info=ValueError())
    assert "Client._gather" not in caplog.text
    assert "Another task failed" in caplog.text


@pytest.mark.parametrize("call", CALLS)
def test_every_kind_of_wait_names_a_lost_scheduler(local, call, monkeypatch):
    lose = partial(local.sync, local.scheduler.close)
    with Client(local.scheduler_address, timeout=1) as client:
        for _ in ("while waiting", "before the call"):
            with listening(Told(lose)), pytest.raises(ClusterError, match="scheduler was lost"):
                CALLS[call](Cluster(client))
    # As it closes, the cluster looks for its scheduler too.
    monkeypatch.setitem(dask.config.get("distributed.comm.timeouts"), "connect", "10ms")


def test_a_scheduler_that_is_silent_is_given_up(local, monkeypatch):
    monkeypatch.setenv("TFR_CLUSTER_WAIT", "0")
    monkeypatch.setattr(watch, "SILENT_LOOKS", 2)
    with Client(local) as client, pytest.MonkeyPatch.context() as patch:
        patch.setitem(local.scheduler.handlers, "identity", lambda **_: local.scheduler.finished())
        with pytest.raises(ClusterError, match="The scheduler does not answer"):
            CALLS["compute"](Cluster(client))


def test_a_scheduler_that_is_only_busy_is_waited_for(local, monkeypatch):
    async def no_connection(self):
        raise OSError("Timed out trying to connect")

    with Client(local) as client, listening(Told(partial(local.scale, 1))) as told:
        monkeypatch.setattr(watch.Watch, "_look", no_connection)
        assert CALLS["compute"](Cluster(client)) == [0]
    assert told.notices == ["The scheduler does not answer. The run ends if that lasts 10 minutes.", None]


def test_held_values_are_made_again_when_every_worker_is_replaced(local):
    resize(local, 1)
    with Client(local) as client, ThreadPoolExecutor(1) as pool:
        executor = Cluster(client)
        homes = executor.homes(2)
        held = executor.hold([(int, "1"), (int, "2")], homes)
        assert executor.fetch(held) == [1, 2]
        resize(local, 0)
        later = executor.hold([(abs, own) for own in held], homes)
        wait_for(lambda: local.scheduler.unrunnable)
        resize(local, 1)
        assert executor.homes(1)[0] not in homes
        try:
            assert pool.submit(executor.fetch, later).result(PATIENCE_SECONDS) == [1, 2]
        finally:
            client.cancel(later)


def set_status(cluster, status):
    (worker,) = cluster.workers.values()
    worker.loop.add_callback(setattr, worker, "status", status)
    wait_for(lambda: cluster.scheduler.workers[worker.address].status == status)


@pytest.mark.parametrize("call", CALLS)
def test_every_kind_of_wait_ends_while_the_workers_are_paused(local, call, monkeypatch):
    monkeypatch.setenv("TFR_CLUSTER_WAIT", "0.1s")
    resize(local, 1)
    set_status(local, Status.paused)
    with Client(local) as client, pytest.raises(ClusterError, match="paused for lack of memory"):
        CALLS[call](Cluster(client))


def test_a_pause_that_ends_is_waited_for(local):
    resize(local, 1)
    set_status(local, Status.paused)
    with Client(local) as client, listening(Told(partial(set_status, local, Status.running))) as told:
        assert CALLS["compute"](Cluster(client)) == [0]
    assert "memory" in told.notices[0]
    assert told.notices[-1] is None


@pytest.mark.slow
def test_a_paused_worker_may_finish_a_long_task(local, monkeypatch):
    monkeypatch.setenv("TFR_CLUSTER_WAIT", "0")
    resize(local, 1)
    with Client(local) as client:
        executor, event = Cluster(client), Event()
        held = executor.hold([(event.wait,)])
        (worker,) = local.scheduler.workers.values()
        wait_for(lambda: worker.metrics.get("task_counts", {}).get("executing"))
        set_status(local, Status.paused)
        Timer(0.3, event.set).start()
        assert executor.fetch(held) == [True]


def test_the_first_worker_may_take_any_time(local, monkeypatch):
    monkeypatch.setattr(watch, "DEFAULT_SECONDS", 0)
    with Client(local) as client, listening(Told(partial(local.scale, 1))) as told:
        Cluster(client).check(None)
    assert told.notices == ["No worker has joined yet. Waiting.", None]


@pytest.mark.parametrize("setting", ["soon", "-5s", "5 parsecs", "nan"])
def test_a_wrong_wait_is_refused_before_any_work(local, setting, monkeypatch):
    monkeypatch.setenv("TFR_CLUSTER_WAIT", setting)
    with Client(local) as client, pytest.raises(InputError, match="TFR_CLUSTER_WAIT must be a time"):
        Cluster(client).check(None)


class Deserted(Told):
    def __init__(self, cluster, then=lambda: None):
        super().__init__(then)
        self.cluster = cluster

    def begin(self, stage, total=None):
        if stage == STAGE and not self.notices:
            resize(self.cluster, 0)


@pytest.mark.slow
def test_the_status_says_that_no_worker_is_left_until_one_comes_back(local, tickets, undisturbed, tmp_path):
    def come_back():
        wait_for(lambda: "Waiting: No worker is left. The run ends if that lasts 10 minutes." in status())
        resize(local, 1)

    status, expected = partial(tfr, "status", tmp_path), undisturbed()
    resize(local, 1)
    with Client(local):
        execute(fit_job(tickets, tmp_path), deserted := Deserted(local, come_back))
    assert deserted.notices[1:] == [None]
    assert "Waiting:" not in status()
    assert_same_predictions(tmp_path, expected)


@pytest.mark.slow
def test_only_a_command_that_can_resume_is_told_to(local, tickets, undisturbed, tmp_path, monkeypatch):
    monkeypatch.setenv("TFR_CLUSTER_WAIT", "0")
    scheduler = ("--scheduler", local.scheduler_address)
    model = undisturbed() / "model.tfr"
    said = tfr("predict", model, tickets[1], "--out", tmp_path / "a.csv", *scheduler, exit_code=1)
    assert "To try again, repeat the command." in said
    assert "--resume" not in said
    assert "with --resume" in tfr("fit", *tickets, "--out", tmp_path / "run", *scheduler, exit_code=1)


@pytest.mark.parametrize("command", ["fit", "submit"])
@pytest.mark.parametrize("role", ["scheduler", "worker"])
def test_another_python_is_refused_before_it_gets_any_code(local, role, command, tickets, tmp_path):
    resize(local, 1)
    (worker,) = local.workers.values()
    other, received = versions.get_versions(), []
    other["host"] = other["host"] | {"python": "3.99.1.final.0"}
    odd = {"scheduler": local.scheduler, "worker": worker}[role]
    odd.handlers["versions"] = lambda packages: other
    local.scheduler.handlers["run_function"] = worker.handlers["run"] = lambda **code: received.append(code)
    fit, scheduler = ("fit", *tickets, "--out", tmp_path / "run"), ("--scheduler", local.scheduler_address)
    said = tfr(*((*fit, *scheduler) if command == "fit" else ("submit", *scheduler, *fit)), exit_code=1)
    assert f"The {role} {odd.address} has Python 3.99. This machine has Python 3." in said
    assert (received, worker.state.executed_count) == ([], 0)
    assert not (tmp_path / "run").exists()


def assert_brief(said, cause):
    """Apart from the stages."""
    lines = [line for line in said.splitlines() if line and not line.endswith(" ...")]
    assert len(lines) <= 3, said
    assert cause in said
    assert "with --resume" in lines[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("victim", "stop", "cause"),
    [
        ("first_worker", signal.SIGKILL, "No worker is left, after a wait of 2 seconds"),
        ("scheduler", signal.SIGKILL, "scheduler was lost"),
        ("scheduler", signal.SIGTERM, "scheduler was lost"),
    ],
)
def test_a_failing_cluster_gets_a_few_lines(victim, stop, cause, tickets, undisturbed, tmp_path, monkeypatch):
    monkeypatch.setenv("TFR_CLUSTER_WAIT", "2s")
    run = tmp_path / "run"
    fit = ("fit", *tickets, "--out", run, *fit_flags())
    with (
        started_cluster(tmp_path) as cluster,
        paused_at(STAGE, *fit, "--scheduler", cluster.address) as driver,
    ):
        getattr(cluster, victim).send_signal(stop)
        getattr(cluster, victim).wait(PATIENCE_SECONDS)
        said = driver.communicate("go on\n", PATIENCE_SECONDS)[1]
    assert driver.returncode == 1
    assert_brief(said, cause)
    assert re.search(f"State: failed.*{cause}.*--resume", tfr("status", run, exit_code=1), re.DOTALL)
    tfr(*fit, "--resume")
    assert_same_predictions(run, undisturbed())


@pytest.mark.slow
def test_a_submitted_run_waits_as_long_as_its_submitter_says(tickets, tmp_path, monkeypatch):
    run = tmp_path / "run"
    with started_cluster(tmp_path) as cluster:
        cluster.first_worker.kill()
        wait_for(lambda: not cluster.workers())
        monkeypatch.setenv("TFR_CLUSTER_WAIT", "1s")
        tfr("submit", "--scheduler", cluster.address, "fit", *tickets, "--out", run)
        wait_for(lambda: RunFolder.at(str(run)).status.read(1).state == "failed")
    assert "after a wait of 1 second." in tfr("status", run, exit_code=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stage", "flags"), [(STAGE, ()), (STAGE, ("--workers", 2)), ("Starting workers", ("--workers", 1))]
)
def test_ctrl_c_gets_a_few_lines_from_all_processes(stage, flags, tickets, tmp_path):
    with paused_at(stage, "fit", *tickets, "--out", tmp_path, *fit_flags(), *flags) as driver:
        children = descendant(driver.pid).children(recursive=True)
        os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
        driver.wait(PATIENCE_SECONDS)
        said = driver.stderr.read()
    assert driver.returncode == 1
    assert_brief(said, "Stopped.")
    wait_for(lambda: all(map(has_ended, children)))
    assert re.search("State: cancelled.*--resume", tfr("status", tmp_path), re.DOTALL)

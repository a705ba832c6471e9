"""A laptop, a scheduler and workers that share nothing but the installed code and an S3 server."""

import io
import os
import shutil

import pandas as pd
import pytest

from tests.cluster.hosts import SUBNET, Network
from tests.faults.pausing import paused_at

STORE_PORT, SCHEDULER_PORT = 5000, 8786
SETTINGS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_ENDPOINT_URL": f"http://{SUBNET}.1:{STORE_PORT}",
    "AWS_DEFAULT_REGION": "us-east-1",
    "HF_HUB_OFFLINE": "1",
    # How soon a silent host counts as gone.
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "12s",
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "10s",
    "TFR_CLUSTER_WAIT": "3s",
}
FIT = ("fit", "source.csv", "target.csv", "--block-rows", 100)
SECONDS = 300
AWAIT_THE_END = """
import sys, time
from tfr_dist.runs.folder import find_run

folder, attempt = find_run(sys.argv[1])
while folder.status.read(attempt).state == "running":
    time.sleep(1)
"""


class Campus:
    def __init__(self, site, hidden):
        self.site, self.network = site, Network(site.stack, site.folder, hidden, SETTINGS)
        self.store, self.head, self.laptop = map(self.network.host, ("store", "head", "laptop"))
        self.scheduler = ("--scheduler", f"tcp://{self.head.address}:{SCHEDULER_PORT}")
        self.serve(self.store, "Running on", "moto.server", "-H", self.store.address, "-p", STORE_PORT)
        self.s3("mkdir('runs')")
        self.dask(self.head, "Scheduler at", "scheduler", "--port", SCHEDULER_PORT)

    def serve(self, host, sign, *command):
        log = self.site.folder / f"server-{len(self.site.servers)}.log"
        self.site.start(*host.python("-m", *command))
        self.site.wait_until(lambda: sign in log.read_text())

    def dask(self, host, sign, role, *flags):
        private = ("--host", host.address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        self.serve(host, sign, f"distributed.cli.dask_{role}", *private, *flags)

    def worker(self, name):
        host = self.network.host(name)
        flags = ("--no-nanny", "--nthreads", 1, "--death-timeout", SECONDS)
        self.dask(host, "Registered to", "worker", self.scheduler[1], *flags)
        # Cut off, it may end by itself. The site still stops it, but no longer expects it to live.
        self.site.may_end.append(self.site.servers[-1])
        return host

    def run(self, host, *arguments):
        result = self.site.run(*host.python(*arguments))
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def tfr(self, *arguments, on=None):
        return self.run(on or self.laptop, "-m", "tfr_dist", *arguments)

    def s3(self, call):
        return self.run(self.laptop, "-c", f"import s3fs; print(s3fs.S3FileSystem().{call})")

    def assert_same(self, key, file):
        found = pd.read_csv(io.StringIO(self.s3(f"read_text('runs/{key}')")))
        pd.testing.assert_frame_equal(found, pd.read_csv(self.laptop.disk / file), atol=1e-3)

    def fit_losing(self, host, stage, out):
        """The scheduler still counts on the host when it hands out that stage's tasks."""
        with paused_at(stage, *FIT, *self.scheduler, "--out", out, through=self.laptop.shell) as driver:
            host.unplug()
            said = driver.communicate("go on\n", SECONDS)[1]
        assert "Traceback" not in said
        return driver.returncode, said


@pytest.mark.cluster
def test_a_runs_whole_life_on_hosts_that_fail(site, corpus, tmp_path_factory):
    campus = Campus(site, tmp_path_factory.getbasetemp())
    laptop, scheduler = campus.laptop, campus.scheduler
    first, second = campus.worker("node1"), campus.worker("node2")
    for file in corpus:
        shutil.copy(file, laptop.disk)
    for driver in (laptop, campus.head):  # the workers have no encoder, and no way to fetch one
        shutil.copytree(os.environ["HF_HUB_CACHE"], driver.disk / "hub")
    assert site.run(*first.shell, "/bin/cat", laptop.home / "source.csv", corpus[0]).stdout == ""
    campus.tfr(*FIT, "--out", "alone")

    code, said = campus.fit_losing(first, "Embedding documents", "s3://runs/fit")
    assert code == 0, said
    campus.assert_same("fit/predictions.csv", "alone/predictions.csv")
    assert list(second.disk.glob("cache/*.sqlite")), "The worker that was left embedded nothing."

    campus.tfr("predict", "s3://runs/fit/model.tfr", "target.csv", "--out", "s3://runs/new.csv", *scheduler)
    campus.tfr("predict", "alone/model.tfr", "target.csv", "--out", "new.csv")
    campus.assert_same("new.csv", "new.csv")

    code, said = campus.fit_losing(second, "Computing kernel blocks", "s3://runs/resumed")
    assert code == 1
    assert "No worker is left" in said
    assert "--resume" in said
    third = campus.worker("node3")
    campus.tfr("submit", *scheduler, *FIT, "--out", "s3://runs/resumed", "--resume")
    campus.run(laptop, "-c", AWAIT_THE_END, "s3://runs/resumed")
    status = campus.tfr("status", "s3://runs/resumed", on=third)
    assert "State: finished" in status
    assert "on head" in status
    campus.assert_same("resumed/predictions.csv", "alone/predictions.csv")
    assert not list(third.disk.glob("cache/*.sqlite")), "The documents were embedded again."

    # Against the fit's labels, so that an update which did nothing would show.
    answers = pd.read_csv(laptop.disk / "alone/predictions.csv").head(10)
    labels = pd.read_csv(corpus[0])["label"].unique()
    answers["label"] = [next(other for other in labels if other != own) for own in answers["prediction"]]
    for host in (laptop, campus.head):
        answers[["id", "label"]].to_csv(host.disk / "answers.csv", index=False)
    campus.tfr("update", "s3://runs/fit", "answers.csv", on=campus.head)
    campus.tfr("update", "alone", "answers.csv")
    campus.assert_same("fit/predictions.csv", "alone/predictions.csv")
    assert pd.read_csv(laptop.disk / "alone/predictions.csv")["prediction"].head(10).equals(answers["label"])

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from distributed import Client

from tests.runs.fixtures import tickets, undisturbed  # noqa: F401
from tests.runs.harness import wait_for

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    """A scheduler and workers as Dask's own commands start them, in a folder of their own."""

    def __init__(self, folder):
        self.folder, self.file, self.log = folder, folder / "scheduler.json", folder / "log"

    @contextmanager
    def process(self, role, *flags, cwd=None):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--scheduler-file", self.file]
        with (
            self.log.open("a") as log,
            subprocess.Popen([*command, *LOOPBACK, *flags], cwd=cwd or self.folder, stderr=log) as process,
        ):
            try:
                yield process
            finally:
                process.kill()

    def workers(self):
        return set(self.client.nthreads())

    @contextmanager
    def worker(self, cwd=None):
        before = self.workers()
        flags = ("--no-nanny", "--nthreads", "1", "--local-directory", self.folder)
        with self.process("worker", *flags, cwd=cwd) as process:
            (process.address,) = wait_for(lambda: self.workers() - before)
            yield process
        wait_for(lambda: self.workers() == before)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    with ExitStack() as stack:
        stack.enter_context(cluster.process("scheduler", "--port", "0"))
        wait_for(lambda: cluster.file.exists() and cluster.file.read_text().endswith("}"))
        cluster.address = json.loads(cluster.file.read_text())["address"]
        cluster.client = stack.enter_context(Client(cluster.address, set_as_default=False))
        cluster.first_worker = stack.enter_context(cluster.worker())
        yield cluster

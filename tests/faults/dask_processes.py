"""A real scheduler and real workers, each a process that a test may end."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from distributed import Client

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
        if self.scheduler.poll() is None:
            wait_for(lambda: self.workers() == before)


@contextmanager
def started_cluster(folder):
    cluster = Cluster(folder)
    with ExitStack() as stack:
        cluster.scheduler = stack.enter_context(cluster.process("scheduler", "--port", "0"))
        wait_for(lambda: cluster.file.exists() and cluster.file.read_text().endswith("}"))
        cluster.address = json.loads(cluster.file.read_text())["address"]
        cluster.client = stack.enter_context(Client(cluster.address, set_as_default=False))
        cluster.first_worker = stack.enter_context(cluster.worker())
        yield cluster

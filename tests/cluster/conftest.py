import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import Client

from tests.fixtures.commands import shared_scheduler, tfr
from tfr_dist.runs.demo import write_demo_corpus
from tfr_dist.runs.folder import find_run

SET_UPS = Path(__file__).parents[2] / "cluster"
PATIENCE_SECONDS = 300


class Site:
    """Real processes that share an environment. Their output is kept, and they end with the test."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        self.servers, self.may_end = [], []
        self.printed = []

    def start(self, *command):
        with (self.folder / f"server-{len(self.servers)}.log").open("w") as log:
            server = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.servers.append(server)
        self.stack.callback(self.stop, server)
        return server

    def stop(self, server):
        if server.poll() is not None:
            return
        children = psutil.Process(server.pid).children(recursive=True)
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(20)
        server.kill()
        server.wait()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def set_up(self, script, *arguments, through=()):
        """Starts one of the scripts in cluster/, and returns its scheduler file."""
        file = self.folder / "scheduler.json"
        self.start(*through, sys.executable, SET_UPS / script, *arguments)
        self.wait_until(lambda: file.exists() and file.read_text())
        return file

    def run(self, *command):
        return subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    def tfr(self, *arguments, succeeds=True):
        result = self.run(sys.executable, "-m", "tfr_dist", *arguments)
        self.printed.append(result.stdout + result.stderr)
        assert (result.returncode == 0) == succeeds, self.printed[-1]
        assert "Traceback" not in self.printed[-1]
        return " ".join(self.printed[-1].split())

    def wait_for_run(self, run):
        # Polling with the command would spend the cores on imports.
        folder, attempt = find_run(run if "://" in run else str(self.folder / run))
        self.wait_until(lambda: folder.status.read(attempt).state != "running")
        assert "finished" in self.tfr("status", run).lower()

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert all(server.poll() is None or server in self.may_end for server in self.servers), (
                self.logs()
            )
            assert time.monotonic() < deadline, self.logs()
            time.sleep(0.2)

    def wait_for_port(self, port):
        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        self.wait_until(listens)

    @staticmethod
    def listening_addresses(scheduler_file):
        def own():
            return {link.laddr.ip for link in psutil.Process().net_connections() if link.status == "LISTEN"}

        with Client(scheduler_file=str(scheduler_file), set_as_default=False) as client:
            return client.run_on_scheduler(own).union(*client.run(own).values())

    def logs(self):
        return "\n".join(path.read_text() for path in sorted(self.folder.rglob("*.log")))

    @staticmethod
    def free_port():
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return probe.getsockname()[1]

    @staticmethod
    def program(name):
        found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
        return found or pytest.fail(f"{name} is not installed; see cluster/README.md")


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        yield Site(tmp_path, stack)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return write_demo_corpus(tmp_path_factory.mktemp("corpus"), rows=90)


@pytest.fixture(scope="session")
def check_predictions(corpus, tmp_path_factory):
    """Compares a predictions file with that of a fit on this process's threads."""
    out = tmp_path_factory.mktemp("reference") / "run"
    with shared_scheduler() as address:
        tfr(shlex.join(["fit", *map(str, corpus), "--out", str(out), "--scheduler", address]))
    expected = pd.read_csv(out / "predictions.csv")
    assert len(expected) == 90
    # The source has no errors, so its steep softmax magnifies the float32 solve's rounding 150 times.
    return lambda file: pd.testing.assert_frame_equal(pd.read_csv(file), expected, atol=0.02)

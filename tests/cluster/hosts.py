"""Several hosts on this machine: each has its own network, name and disk. None is joined to the machine's."""

import shutil
import subprocess
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.runs.harness import ROOT

SUBNET = "10.77.0"
# The host's folder covers the one that holds all hosts' folders, so equal paths name different files.
ENTER = 'hostname "$1" && mount --bind "$2" "$3" && cd "$3" && shift 3 && exec "$@"'


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True)


@dataclass(frozen=True)
class Host:
    name: str
    namespace: str
    address: str
    disk: Path  # as the test sees it
    home: Path  # as the host does
    settings: dict

    @property
    def shell(self):
        """What goes before a command to run it there, with nothing of this process's environment."""
        own = {"HOME": self.home, "TMPDIR": self.home, "PYTHONPATH": ROOT, "HF_HUB_CACHE": self.home / "hub"}
        own["TFR_CACHE"] = self.home / "cache"  # which shows whether the host embedded anything
        variables = [f"{name}={value}" for name, value in (own | self.settings).items()]
        enter = ["unshare", "--mount", "--uts", "sh", "-c", ENTER, "sh", self.name, self.disk, self.home]
        return [*map(str, ["ip", "netns", "exec", self.namespace, *enter, "env", "-i", *variables])]

    def python(self, *arguments):
        return [*self.shell, sys.executable, *map(str, arguments)]

    def unplug(self):
        """As in a power cut, nobody is told."""
        ip("-n", self.namespace, "link", "set", "eth0", "down")


class Network:
    """A switch, in a namespace of its own."""

    def __init__(self, stack, folder, hidden, settings):
        self.stack, self.folder, self.hidden, self.settings = stack, folder, hidden, settings
        self.prefix, self.count = f"tfr-{uuid.uuid4().hex[:8]}", 0
        if missing := [name for name in ("ip", "unshare", "hostname") if not shutil.which(name)]:
            pytest.skip(f"Several hosts need Linux, with {' and '.join(missing)}")
        try:
            self.switch = self._namespace("switch")
            ip("-n", self.switch, "link", "add", "bridge0", "up", "type", "bridge")
            ip("netns", "exec", self.switch, "unshare", "--mount", "--uts", "true")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"This machine refuses namespaces: {error.stderr.strip()}")

    def _namespace(self, name):
        ip("netns", "add", namespace := f"{self.prefix}-{name}")
        self.stack.callback(ip, "netns", "delete", namespace)
        ip("-n", namespace, "link", "set", "lo", "up")
        return namespace

    def host(self, name):
        """The first has the address that ends in 1."""
        self.count += 1
        namespace, port, address = self._namespace(name), f"port{self.count}", f"{SUBNET}.{self.count}"
        ip("-n", self.switch, "link", "add", port, "type", "veth", "peer", "eth0", "netns", namespace)
        ip("-n", self.switch, "link", "set", port, "master", "bridge0", "up")
        ip("-n", namespace, "address", "add", f"{address}/24", "dev", "eth0")
        ip("-n", namespace, "link", "set", "eth0", "up")
        (disk := self.folder / name).mkdir()
        return Host(name, namespace, address, disk, self.hidden, self.settings)

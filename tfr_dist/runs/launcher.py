"""Starting a process of ours. `launch_driver` runs inside the scheduler, so the cluster waits for it."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Mapping
from typing import Any


def start_module(name: str, environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    """Out of reach of this terminal's Ctrl-C.

    It takes its orders through a pipe, since a URL may hold credentials and anyone can list arguments.
    """
    flags = 0
    if sys.platform == "win32":  # which ignores `start_new_session`
        flags = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP
    return subprocess.Popen(
        [sys.executable, "-m", name],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, **environment, "PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,
        creationflags=flags,
    )


def launch_driver(job: bytes, attempt: int, environment: Mapping[str, str], dask_scheduler: Any) -> None:
    security = dask_scheduler.security
    # The driver is a client. Where this host has no client certificate, the scheduler's own serves.
    role = "client" if security.tls_client_cert else "scheduler"
    tls = {
        "tls_ca_file": security.tls_ca_file,
        "tls_client_cert": getattr(security, f"tls_{role}_cert"),
        "tls_client_key": getattr(security, f"tls_{role}_key"),
    }
    driver = start_module("tfr_dist.runs.submit", environment)
    order = pickle.dumps((job, attempt, dask_scheduler.address, tls))
    threading.Thread(target=driver.communicate, args=(order,), daemon=True).start()

"""What runs inside the scheduler. It must be brief, since the whole cluster waits for it."""

import os
import pickle
import subprocess
import sys
import threading
from typing import Any


def launch_driver(job: bytes, attempt: int, dask_scheduler: Any) -> None:
    security = dask_scheduler.security
    # The driver is a client. Where this host has no client certificate, the scheduler's own serves.
    role = "client" if security.tls_client_cert else "scheduler"
    tls = {
        "tls_ca_file": security.tls_ca_file,
        "tls_client_cert": getattr(security, f"tls_{role}_cert"),
        "tls_client_key": getattr(security, f"tls_{role}_key"),
    }
    driver = subprocess.Popen(
        [sys.executable, "-m", "tfr_dist.runs.driver"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,
    )
    # Through a pipe, since a URL may hold credentials and anyone can list a process's arguments.
    order = pickle.dumps((job, attempt, dask_scheduler.address, tls))
    threading.Thread(target=driver.communicate, args=(order,), daemon=True).start()

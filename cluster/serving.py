"""What the set-up scripts share: keeping a cluster up behind a scheduler file."""

import json
import time
from contextlib import suppress
from pathlib import Path

import click
from distributed.deploy import Cluster

from tfr_dist.runtime.signals import interruptible

LOOPBACK = "127.0.0.1"
PRIVATE_HTTP = f"{LOOPBACK}:0"

scheduler_file_option = click.option(
    "--scheduler-file",
    type=click.Path(dir_okay=False, path_type=Path),
    default="scheduler.json",
    show_default=True,
    help="A new file for the scheduler's address. Give it to tfr as --scheduler.",
    callback=lambda _context, _option, path: _unused(path),
)


def _unused(path: Path) -> Path:
    if path.exists():
        raise click.BadParameter(f"{path} exists. Remove it if its cluster has stopped, or name another.")
    if not path.parent.is_dir():
        raise click.BadParameter(f"There is no folder {path.parent}.")
    return path


def worker_binding(scheduler_host: str) -> dict[str, str]:
    """Dask's workers listen on every interface unless told otherwise, even beside a private scheduler."""
    host = {"host": LOOPBACK} if scheduler_host in (LOOPBACK, "localhost") else {}
    return {"dashboard_address": PRIVATE_HTTP, **host}


def serve(cluster: Cluster, scheduler_file: Path) -> None:
    """Until Ctrl-C or `kill`. The file appears once a worker has joined."""
    with suppress(KeyboardInterrupt), interruptible(), cluster:
        click.echo(f"Waiting for a worker to join {cluster.scheduler_address}")
        cluster.wait_for_workers(1)
        try:
            scheduler_file.write_text(json.dumps({"address": cluster.scheduler_address}))
            click.echo(f"Ready. Pass --scheduler {scheduler_file} to tfr. Ctrl-C stops the cluster.")
            while True:
                time.sleep(3600)
        finally:
            scheduler_file.unlink(missing_ok=True)

"""A scheduler on SCHEDULER_HOST and workers on each of WORKER_HOSTS, started over SSH."""

import sys
from pathlib import Path

import click
from distributed import SSHCluster
from serving import PRIVATE_HTTP, scheduler_file_option, serve, worker_binding


@click.command(help=__doc__)
@click.argument("scheduler_host")
@click.argument("worker_hosts", nargs=-1, required=True)
@click.option("--workers", type=click.IntRange(1), default=1, show_default=True, help="On each host.")
@click.option("--memory", default="4GiB", show_default=True, help="For each worker.")
@click.option("--python", default=sys.executable, help="The hosts' Python.  [default: this one's path]")
@click.option("--ssh-config", type=click.Path(exists=True), help="[default: ~/.ssh/config]")
@scheduler_file_option
def main(
    scheduler_host: str,
    worker_hosts: tuple[str, ...],
    workers: int,
    memory: str,
    python: str,
    ssh_config: str | None,
    scheduler_file: Path,
) -> None:
    cluster = SSHCluster(
        [scheduler_host, *worker_hosts],
        connect_options={"config": [ssh_config]} if ssh_config else {},
        scheduler_options={"host": scheduler_host, "port": 0, "dashboard_address": PRIVATE_HTTP},
        worker_options={
            "n_workers": workers,
            "nthreads": 1,
            "memory_limit": memory,
            **worker_binding(scheduler_host),
        },
        remote_python=python,
    )
    serve(cluster, scheduler_file)


if __name__ == "__main__":
    main()

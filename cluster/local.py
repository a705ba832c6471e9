"""A lasting cluster on this machine."""

from pathlib import Path

import click
import dask
from dask.system import CPU_COUNT
from distributed import LocalCluster
from serving import LOOPBACK, PRIVATE_HTTP, scheduler_file_option, serve

from tfr_dist.runtime.cluster import LOCAL_SETTINGS, start_importing


@click.command(help=__doc__)
@click.option("--workers", type=click.IntRange(1), default=CPU_COUNT, help="[default: one a core]")
@scheduler_file_option
def main(workers: int, scheduler_file: Path) -> None:
    dask.config.set(LOCAL_SETTINGS)
    start_importing(())
    cluster = LocalCluster(
        n_workers=workers, threads_per_worker=1, host=LOOPBACK, dashboard_address=PRIVATE_HTTP
    )
    serve(cluster, scheduler_file)


if __name__ == "__main__":
    main()

"""A scheduler on this machine, and workers in Slurm jobs."""

from pathlib import Path

import click
from dask_jobqueue import SLURMCluster
from serving import PRIVATE_HTTP, scheduler_file_option, serve, worker_binding


@click.command(help=__doc__)
@click.option("--host", required=True, help="This machine's name or address, as the nodes reach it.")
@click.option("--jobs", type=click.IntRange(1), default=2, show_default=True)
@click.option("--cores", type=click.IntRange(1), default=4, show_default=True, help="For each job.")
@click.option("--memory", default="16GiB", show_default=True, help="For each job.")
@click.option("--walltime", default="04:00:00", show_default=True)
@click.option("--partition")
@click.option("--account")
@scheduler_file_option
def main(
    host: str,
    jobs: int,
    cores: int,
    memory: str,
    walltime: str,
    partition: str | None,
    account: str | None,
    scheduler_file: Path,
) -> None:
    cluster = SLURMCluster(
        name="tfr",
        job_name="tfr",
        cores=cores,
        processes=cores,
        memory=memory,
        walltime=walltime,
        queue=partition,
        account=account,
        worker_extra_args=[
            f"--{name.replace('_', '-')}={value}" for name, value in worker_binding(host).items()
        ],
        log_directory="slurm-logs",
        scheduler_options={"host": host, "dashboard_address": PRIVATE_HTTP},
    )
    cluster.scale(jobs=jobs)
    serve(cluster, scheduler_file)


if __name__ == "__main__":
    main()

"""tfr predict and tfr transform"""

from typing import Any

import click

from tfr_dist.cli.jobs import run_job
from tfr_dist.cli.options import cluster_options, column_options, take_reading, together
from tfr_dist.cli.output import print_findings, say
from tfr_dist.runs.jobs import ApplyJob

_apply_options = together(
    click.argument("model"),
    click.argument("input"),
    click.option("--out", required=True, metavar="FILE", help="A new .csv, .tsv or .parquet file."),
    column_options,
    cluster_options,
    click.help_option("-h", "--help"),
)


@click.command()
@_apply_options
def predict(**flags: Any) -> None:
    """Label the rows of INPUT with a saved MODEL."""
    _apply("predict", **flags)


@click.command()
@_apply_options
def transform(**flags: Any) -> None:
    """Write the features that a saved MODEL gives the rows of INPUT."""
    _apply("transform", **flags)


def _apply(verb: str, workers: int | None, scheduler: str | None, **flags: Any) -> None:
    reading = take_reading(flags)
    job = ApplyJob(verb, reading=reading, **flags)
    summary = run_job(job, workers, scheduler)
    say(f"Wrote {summary['rows']:,} rows to {job.out}.")
    print_findings(summary)

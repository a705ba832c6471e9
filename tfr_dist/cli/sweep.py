"""tfr sweep"""

from typing import Any

import click

from tfr_dist.cli.jobs import run_job
from tfr_dist.cli.options import run_options
from tfr_dist.cli.output import print_files, say
from tfr_dist.runs.sweep.grid import SweepJob, read_grid


@click.command()
@click.argument("file", metavar="SWEEP.toml")
@click.option("--out", required=True, metavar="RUN", help="A new folder for the results.")
@run_options
def sweep(file: str, workers: int | None, scheduler: str | None, **flags: Any) -> None:
    """Try a grid of methods and settings, and choose a model for each task.

    The choice reads no target labels. They serve only for the reported accuracy.
    """
    job = SweepJob(read_grid(file), **flags)
    summary = run_job(job, workers, scheduler)
    say(f"Trials: {summary['trials']:,}, of which {summary['failed']:,} failed.")
    for task, chosen in summary["chosen"].items():
        settings = "".join(f" {name}={value}" for name, value in chosen["settings"].items())
        scores = "".join(
            f", {name.replace('_', ' ')} {share:.1%}" for name, share in chosen["scores"].items()
        )
        say(f"{task}: chose {chosen['method']}{settings} by {chosen['by']}{scores}")
    for note in summary["warnings"]:
        say(f"Warning: {note}")
    print_files(job.out, summary)

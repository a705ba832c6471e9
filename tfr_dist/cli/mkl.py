"""tfr mkl"""

from typing import Any

import click

from tfr_dist.cli.options import method_options, run_options, take_reading, take_settings, view_options
from tfr_dist.cli.printing import print_files, print_findings, say
from tfr_dist.cli.running import run_job
from tfr_dist.runs.jobs import MKLJob

SETTING_FLAGS = ("kernels", "memory", "p", "C", "lam", "tol", "solver", "class_weight")


@click.command()
@click.argument("train")
@click.option("--out", required=True, metavar="RUN", help="A new folder for the results.")
@view_options
@click.option("--p", type=float, help="The norm on the weights, from 1 up. Lower is sparser.  [default: 2]")
@click.option("--C", "C", type=float, help="The penalty on errors.  [default: 100]")
@click.option("--lam", type=float, help="The penalty on the weights.  [default: 1]")
@click.option("--tol", type=float, help="The relative duality gap to reach.  [default: 0.001]")
@click.option("--solver", type=click.Choice(["auto", "smo", "newton"]))
@click.option("--class-weight", type=click.Choice(["balanced"]), help="Make every class count equally.")
@method_options
@run_options
def mkl(workers: int | None, scheduler: str | None, **flags: Any) -> None:
    """Train a multiple kernel SVM on the labelled TRAIN. It adapts to no target."""
    reading, settings = take_reading(flags), take_settings(flags, SETTING_FLAGS)
    job = MKLJob(settings=settings, reading=reading, **flags)
    summary = run_job(job, workers, scheduler)
    say(f"Trained on {summary['rows']['source']:,} rows. Support vectors: {summary['support_rows']:,}.")
    say(f"Dual objective {summary['dual_objective']:.6g}, at a gap of {summary['duality_gap']:.1e}.")
    print_findings(summary)
    print_files(job.out, summary)
